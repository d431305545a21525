"""JSON files: one array of events, or JSON Lines."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

import orjson
import polars as pl

from rulefeed.connectors.columns.layout import FIELDS
from rulefeed.connectors.events import debezium
from rulefeed.connectors.values.cells import Fault
from rulefeed.engine.errors import InputError

_SAMPLE = 1000  # The lines that give the columns of a table, and their types.
_CHANGE_KEYS = {"op", "payload"}  # A record with one of these may be a database's change event.


class Records(NamedTuple):
    """JSON values, with a `Fault` in the place of a line that is not JSON."""

    values: Sequence[Any]
    lines: Sequence[int]
    unit: str  # What `lines` counts.
    unreadable: dict[int, str]  # The lines that are not JSON, by their places in `values`.


@dataclass(frozen=True)
class Flat(Sequence[Any]):
    """JSON Lines that are a table, and so need not be held as a Python dict each."""

    lines: pl.Series
    table: pl.DataFrame

    def __len__(self) -> int:
        return len(self.lines)

    def __getitem__(self, place: Any) -> Any:
        return orjson.loads(self.lines[place])

    def __iter__(self) -> Iterator[Any]:
        return map(orjson.loads, self.lines)

    def frame(self) -> pl.DataFrame:
        return self.table


def read_json(data: bytes) -> Records:
    """The values in `data`, which is UTF-8 with line feeds."""
    if table := as_table(data):
        return table
    try:
        whole = orjson.loads(data)
    except orjson.JSONDecodeError as error:
        records = _line_by_line(text := data.decode())
        if 0 in records.unreadable and text.lstrip().partition("\n")[0].rstrip().endswith(("[", "{", ",")):
            raise InputError(f"Line {error.lineno:,} is not valid JSON. Was the file cut short?") from None
        return records
    values = _records_in(whole)
    return Records(values, range(1, len(values) + 1), "event", {})


def read_arrays(data: bytes) -> list[Any]:
    """The baskets of one array of arrays, or of a line for each array."""
    try:
        if re.match(rb"\s*\[\s*\[", data):
            return list(orjson.loads(data))
        return [orjson.loads(line) for line in data.split(b"\n") if line.strip()]
    except orjson.JSONDecodeError:
        raise InputError('It is not JSON like [["tea", "jam"], ["tea"]]. Was the file cut short?') from None


def as_table(data: bytes) -> Records | None:
    """The records, if each line is an object of text and numbers, and all have the same keys or only an event's own.

    Arrow refuses a key or a type that the first lines do not have.
    """
    import pyarrow as pa  # It is slow to import, and commands that read a state have no use for it.
    from pyarrow import json as arrow_json

    if not data.startswith(b"{"):
        return None
    numbered = pl.read_lines(data, row_index_name="number", row_index_offset=1).filter(pl.col("line") != "")
    lines = numbered["line"]
    if len(lines) < 2 or not (lines.str.starts_with("{") & lines.str.ends_with("}")).all():
        return None
    with suppress(orjson.JSONDecodeError, pa.ArrowException):
        sample = list(map(orjson.loads, lines[:_SAMPLE]))
        keys = list(dict.fromkeys(key for record in sample for key in record))
        if not keys or not _CHANGE_KEYS.isdisjoint(keys) or debezium.is_flattened(keys):
            return None
        schema = pa.schema((key, _arrow_type({type(record.get(key)) for record in sample})) for key in keys)
        options = arrow_json.ParseOptions(explicit_schema=schema, unexpected_field_behavior="error")
        table = pl.DataFrame(arrow_json.read_json(pa.BufferReader(data), parse_options=options))
        # Arrow gives null for a missing key too. Which other keys a record has can change how it is read.
        doubtful = () if set(keys).issubset(FIELDS) else (key for key in keys if table[key].has_nulls())
        if len(table) == len(lines) and all(lines.str.contains(f'"{key}":', literal=True).all() for key in doubtful):
            return Records(Flat(lines, table), numbered["number"].to_list(), "line", {})
    return None


def _arrow_type(types: set[type]) -> str:
    return "float64" if float in types else "int64" if int in types else "string"


def _line_by_line(text: str) -> Records:
    values, lines, unreadable = list[Any](), list[int](), {}
    for number, line in enumerate(text.split("\n"), 1):
        if line.strip():
            try:
                value = orjson.loads(line)
            except orjson.JSONDecodeError:
                unreadable[len(values)] = line
                value = Fault("it is not valid JSON", "Each line holds one event, or an array of them.")
            values += _records_in(value)
            lines += [number] * (len(values) - len(lines))
    return Records(values, lines, "line", unreadable)


def _records_in(value: Any) -> list[Any]:
    """An array holds records, unless it is the key and the value of one message of a database's changes."""
    match value:
        case [dict() as key, change] if change is None or debezium.is_change(change):
            return value if debezium.is_change(key.get("payload", key)) else [debezium.Keyed(key, change)]
    return value if isinstance(value, list) else [value]
