"""Avro and JSON Schema messages in the Schema Registry's framing: a zero byte, a schema's id, and then the data."""

import re
from collections.abc import Callable
from decimal import Decimal
from functools import partial
from http import HTTPStatus
from io import BytesIO
from typing import Any
from urllib.parse import quote

import fastavro
import orjson

from rulefeed.connectors.kafka import web
from rulefeed.connectors.kafka.options import Connection, RegistryAccess
from rulefeed.connectors.values.cells import Fault
from rulefeed.engine.errors import BrokerError

Decoder = Callable[[bytes], Any]
"""Gives the record in a message's data, or a `Fault`."""

HEADER = 5  # bytes

NO_REGISTRY = Fault("the message is in the Schema Registry's framing", "Name the registry with --schema-registry.")
UNKNOWN_SCHEMA = Fault("the registry does not have the message's schema", "Check --schema-registry.")
UNUSABLE_SCHEMA = Fault("the message's schema cannot be used", "Send JSON Schema, or Avro that is not recursive.")
SCHEMA_FAULTS = (NO_REGISTRY, UNKNOWN_SCHEMA, UNUSABLE_SCHEMA)
_MISFIT = Fault("the message does not fit its schema", "Check its producer.")

_FRAMED = re.compile(b"\0\0(?!\0\0\0)...", re.DOTALL)  # Registries count ids up from 1, and stay far below 2**24.
_NOT_FOUND = (40401, 40402, 40403)  # The registry's own codes for a missing subject, version and schema.


def schema_id(message: bytes) -> int | None:
    """The id of a message's schema, if it is in the registry's framing."""
    return int.from_bytes(message[:HEADER]) if _FRAMED.match(message) else None


class Registry:
    """A schema never changes, so each is fetched once.

    While the registry gives no proper answer, `wait` is called between tries with the reason. It may raise to give up.
    """

    def __init__(self, access: RegistryAccess, connection: Connection, wait: Callable[[BrokerError], None]) -> None:
        self._url, self._wait = access.schema_registry.rstrip("/"), wait
        self._login = access.schema_registry_username, access.schema_registry_password
        self._tls, self._timeout = connection.web_tls(), connection.broker_timeout
        self._decoders: dict[int, Decoder | Fault] = {}

    def decoder(self, schema: int) -> Decoder | Fault:
        """An id that the registry does not have is asked for again the next time, as it may have come since."""
        if schema not in self._decoders:
            if (found := self._get(f"schemas/ids/{schema}")) is None:
                return UNKNOWN_SCHEMA
            self._decoders[schema] = self._decoder_of(found)
        return self._decoders[schema]

    def _decoder_of(self, found: dict[str, Any]) -> Decoder | Fault:
        kind = found.get("schemaType") or "AVRO"
        if kind == "JSON":
            return _from_json
        if kind != "AVRO":
            return UNUSABLE_SCHEMA
        named: dict[str, Any] = {}
        try:
            schema = self._parsed(found, named, set())
            _least_bytes(schema, named, {})
        except (BrokerError, MemoryError):
            raise
        except Exception:  # fastavro has no one type of error for a bad schema.
            return UNUSABLE_SCHEMA
        return partial(_from_avro, schema, "VariableScaleDecimal" in " ".join(named))

    def _parsed(self, found: dict[str, Any], named: dict[str, Any], seen: set[str]) -> Any:
        """An Avro schema. The types that it and its references define are added to `named`."""
        for reference in found.get("references") or ():
            path = f"subjects/{quote(reference['subject'], safe='')}/versions/{int(reference['version'])}"
            if path not in seen:
                seen.add(path)
                self._parsed(self._get(f"{path}?deleted=true") or {}, named, seen)
        return fastavro.parse_schema(orjson.loads(found["schema"]), named)

    def _get(self, path: str) -> dict[str, Any] | None:
        """What the registry has at `path`, or `None` if it says that it has nothing there."""
        while True:
            try:
                status, answer = web.call(f"{self._url}/{path}", self._login, self._tls, self._timeout)
            except OSError as error:
                problem = f"cannot be reached ({error}). Check that it is running, and --schema-registry"
            else:
                if status == HTTPStatus.OK and "schema" in answer:
                    return answer
                if status == HTTPStatus.NOT_FOUND and answer.get("error_code") in _NOT_FOUND:
                    return None
                is_denied = status in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN)
                check = "--schema-registry-username and its password" if is_denied else "--schema-registry"
                problem = f"gave no schema (HTTP {status}). Check {check}"
            self._wait(BrokerError(f"The schema registry at {self._url} {problem}."))


def _from_json(data: bytes) -> Any:
    try:
        return orjson.loads(data)
    except orjson.JSONDecodeError:
        return _MISFIT


def _from_avro(schema: Any, has_variable_decimals: bool, data: bytes) -> Any:
    try:
        record = fastavro.schemaless_reader(stream := BytesIO(data), schema)
        if stream.tell() < len(data):
            return _MISFIT
        return _with_decimals(record) if has_variable_decimals else record
    except Exception:  # Bytes that are not Avro raise all kinds of errors.
        return _MISFIT


def _with_decimals(value: Any) -> Any:
    """Debezium sends a number of no declared scale, such as Oracle's NUMBER, as a record of its scale and digits."""
    if not isinstance(value, dict):
        return value
    if value.keys() == {"scale", "value"} and isinstance(value["value"], bytes):
        return Decimal(f"{int.from_bytes(value['value'], signed=True)}E{-value['scale']}")
    return {name: _with_decimals(each) for name, each in value.items()}


def _least_bytes(schema: Any, named: dict[str, Any], known: dict[str, int | None]) -> int:
    """A lower bound on the size of a value. Raises `ValueError` if a small message could exhaust the reader.

    That is so if a type contains itself, or if an array's items take no bytes. `known` has the bound of each named
    type, and `None` for those that are being measured.
    """
    if isinstance(schema, list):
        return 1 + min(_least_bytes(branch, named, known) for branch in schema)
    if isinstance(schema, str):
        return _least_bytes(named[schema], named, known) if schema in named else int(schema != "null")
    kind = schema["type"]
    if kind in ("record", "error"):
        if (name := schema["name"]) not in known:
            known[name] = None
            known[name] = sum(_least_bytes(field["type"], named, known) for field in schema["fields"])
        if (size := known[name]) is None:
            raise ValueError("The schema is recursive.")
        return size
    if kind == "array" and not _least_bytes(schema["items"], named, known):
        raise ValueError("An array's items take no bytes.")
    if kind == "map":
        _least_bytes(schema["values"], named, known)
    return int(schema["size"]) if kind == "fixed" else int(kind != "null")
