"""Messages as events and events as messages. Whatever a message holds, reading it never raises."""

import marshal
import re
from base64 import b64encode
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cache, cached_property, lru_cache
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np
import orjson
import polars as pl

from rulefeed.connectors.columns.layout import layout_of
from rulefeed.connectors.events import debezium
from rulefeed.connectors.events.debezium import Keyed
from rulefeed.connectors.events.institutions import Origins
from rulefeed.connectors.events.records import parse_records
from rulefeed.connectors.feedback import notices
from rulefeed.connectors.formats.json_records import Flat, as_table
from rulefeed.connectors.formats.table import from_records
from rulefeed.connectors.kafka.registry import HEADER, NO_REGISTRY, Registry, schema_id
from rulefeed.connectors.reading import Reading
from rulefeed.connectors.values import cells, times
from rulefeed.connectors.values.cells import BadValue, Fault
from rulefeed.engine.errors import InputError
from rulefeed.engine.events import NO_TIME, Events, Kind, concatenated
from rulefeed.engine.kernels.arrays import Longs
from rulefeed.engine.settings import Settings

Message = tuple[str, int, int, bytes | None, bytes | None]
"""A topic, a partition, an offset, a key and a value."""

MAX_MESSAGE = 2**20
MAX_LETTER = 2**16
"""Bytes of a bad record that its dead letter keeps. Escaped for JSON, they still fit any ordinary topic."""

_TOO_LARGE = Fault(f"the message is larger than {MAX_MESSAGE:,} bytes", "Send fewer events in each.")
_NOT_JSON = Fault("the message is not JSON, or is nested too deeply", "Send UTF-8 JSON: an event, or an array of them.")
_NO_OBJECT = Fault("the array holds no event", "An event is a JSON object.")
_UNREADABLE = Fault("rulefeed failed to read it", "If it is a proper event, report this as a bug.")
_WORD = re.compile(r'(?<=")[^"]+(?=")|[^\s"\',:;=|{}\[\]\0-\x1f]+')
_TOPIC, _KEY, _VALUE = map(itemgetter, (0, 3, 4))
_FIELDS_START = b"{\0"  # A key that has fields is JSON, or has the header of a schema.
_MANY = 5000  # Fewer messages are quicker to read one by one than as a table.
_HAS_KEY = b"\x1e"  # A stored record that has a key is this byte, the key as JSON, a newline and the value.


class BadRecord(NamedTuple):
    """What a dead letter needs of a record."""

    message: Message
    place_in_array: int | None
    stored: bytes  # the record with its key, if that was read, up to `MAX_LETTER` bytes
    is_whole: bool
    is_mendable: bool  # whether other settings could make an event of `stored`
    students: set[str]  # those that it may be about


class MessageReader:
    """Reads chunk after chunk of messages, in the order of each partition."""

    def __init__(self, settings: Settings, reading: Reading, registry: Registry | None = None) -> None:
        self.settings, self.reading, self.registry = settings, reading, registry
        # The key that each partition's last message deleted, if it did. It is empty if it was read before a restart.
        self._deleted: dict[tuple[str, int], bytes] = {}

    @property
    def position(self) -> list[tuple[str, int]]:
        """The partitions whose last message was a delete. The keys are not stored, since they name students."""
        return sorted(self._deleted)

    def seek(self, position: Iterable[tuple[str, int]]) -> None:
        """Go on from where the reading stood at an earlier `position`."""
        self._deleted = {(topic, int(partition)): b"" for topic, partition in position}  # JSON gives lists.

    def is_echo(self, message: Message, record: Keyed) -> bool:
        """Whether this is the tombstone that Debezium sends after a delete, which has nothing to add to it."""
        topic, partition, _, key, _ = message
        deleted = self._deleted.pop((topic, partition), None)
        if key and debezium.is_delete(record.value):
            self._deleted[topic, partition] = key
        return record.value is None and deleted in (key, b"")


class Decoded:
    """The records of some messages, numbered from 0: one for each message, or for each element of an array.

    `places` has the record that each of `events` came from, and `bad` has the faults of the others. `matches` counts
    the rows that `where` kept. A message with no value has no record, unless its key is an object.
    """

    def __init__(self, messages: list[Message], reader: MessageReader) -> None:
        self._settings, self._reading = reader.settings, reader.reading
        self.topics = list(map(_TOPIC, messages))
        # Few are needed again, and as objects they take three times the room. Version 2 does not look for repeats.
        self.packed = marshal.dumps(messages, 2)
        self._decoder = cache(reader.registry.decoder) if reader.registry else lambda _: NO_REGISTRY
        self._opened: tuple[int, Any] = -1, None
        # `_starts` has the first record of each message.
        records, self._starts = _as_rows(messages) or self._records(messages, reader)
        self.size, self.matches = len(records), 0
        self.origins: list[Origins] = []  # the fields that may tell institutions apart
        self.events, self.places, self.bad = self._parsed(records)

    def message_numbers(self, places: Longs | list[int]) -> Longs:
        """The message that each of these records is in."""
        return np.searchsorted(self._starts, places, "right") - 1

    def key_names_its_row(self, number: int) -> bool:
        """Whether a message is one whole row, which a tombstone with the same key would delete."""
        if not isinstance(record := self._record(self._messages[number]), Keyed):
            return False
        row, tombstone = (self._parsed([each])[0] for each in (record, Keyed(record.key, None)))
        if not len(row) or not len(tombstone) or Kind.ENROL in row.kind:
            return False
        return _last_attempt(row) == _last_attempt(tombstone)

    def bad_record(self, place: int) -> BadRecord:
        number = int(self.message_numbers([place])[0])
        message = self._messages[number]
        if self._opened[0] != number:
            self._opened = number, self._record(message)
        record, index, stored = self._opened[1], None, message[4] or b""
        if isinstance(record, list):
            record = record[index := place - int(self._starts[number])]
        is_parsed = isinstance(record, dict | Keyed)
        try:
            if isinstance(record, Keyed):
                stored = _HAS_KEY + _json(record.key) + b"\n" + _json(record.value)
            elif index is not None or (is_parsed and schema_id(stored)):
                stored = _json(record)
            is_whole = len(stored) <= MAX_LETTER
        except orjson.JSONEncodeError:  # orjson reads deeper than it writes. The rest of an array is others' data.
            stored, is_whole = b"", False
        stored = stored[:MAX_LETTER]
        return BadRecord(message, index, stored, is_whole, is_whole and is_parsed, self._students(record, stored))

    @cached_property
    def _messages(self) -> list[Message]:
        messages: list[Message] = marshal.loads(self.packed)
        return messages

    def _records(self, messages: list[Message], reader: MessageReader) -> tuple[list[Any], Longs]:
        records: list[Any] = []
        starts = []
        for message in messages:
            starts.append(len(records))
            if type(record := self._record(message)) is list:
                records += record
            elif type(record) is not Keyed or not reader.is_echo(message, record):
                records.append(record)
        return records, np.array(starts, np.int64)

    def _record(self, message: Message) -> Any:
        """A message's record, a list of records, or the `Fault` that makes it unreadable."""
        _, _, _, key, value = message
        record = None if value is None else self._content(value)
        if type(record) is list:
            return _NO_OBJECT if record and dict not in map(type, record) else record
        may_have_fields = key and key[0] in _FIELDS_START and (record is None or type(record) is dict)
        if key and may_have_fields and type(fields := self._content(key)) is dict:
            return Keyed(fields, record)  # Debezium's flattened deletes have JSON's null in place of no value.
        return [] if value is None else record

    def _content(self, data: bytes) -> Any:
        if len(data) > MAX_MESSAGE:
            return _TOO_LARGE
        if not data or data[0] or not (schema := schema_id(data)):
            try:
                return orjson.loads(data)
            except orjson.JSONDecodeError:
                return _NOT_JSON
        decoder = self._decoder(schema)
        return decoder if isinstance(decoder, Fault) else decoder(data[HEADER:])

    def _parsed(self, records: Sequence[Any], first: int = 0) -> tuple[Events, Longs, dict[int, Fault]]:
        """If a record makes the parser itself fail, it is found by halving, so that it cannot stop the feed."""
        try:
            parsed = parse_records(records, self._settings, self._reading)
            notices.tell_stream(parsed.layouts)
            self.matches += parsed.matches.kept
            self.origins += [each.within(np.arange(first, first + len(records))) for each in parsed.origins]
            return parsed.events, parsed.rows, parsed.bad
        except MemoryError:
            raise
        except Exception:
            check(self._settings, self._reading)
        if len(records) == 1:
            return concatenated([]), np.zeros(0, np.int64), {0: _UNREADABLE}
        records, half = list(records), len(records) // 2
        left, left_places, left_bad = self._parsed(records[:half], first)
        right, right_places, right_bad = self._parsed(records[half:], first + half)
        bad = left_bad | {place + half: fault for place, fault in right_bad.items()}
        return concatenated([left, right]), np.append(left_places, right_places + half), bad

    def _students(self, record: Any, stored: bytes) -> set[str]:
        """Who a bad record is about. If its student field is not known, that is anyone whom a word in it could name."""
        named: list[Any] = []
        with suppress(Exception):  # The record may be one that breaks the parser.
            if debezium.is_change(record):
                rows = debezium.rows_of(record, self._reading)
            else:
                rows = [record.value if isinstance(record, Keyed) else record]
            for row in rows:
                if columns := _student_columns(tuple(row), self._reading):
                    named += from_records([row], columns).joined(columns).values
        return set(_ids(named)) or set(_ids(_WORD.findall(stored.decode(errors="replace"))))


def key_and_value(stored: bytes) -> tuple[bytes | None, bytes | None]:
    """The message that a dead letter has stored."""
    if not stored.startswith(_HAS_KEY + b"{"):
        return None, stored
    key, _, value = stored[1:].partition(b"\n")
    return key, None if value == b"null" else value


def check(settings: Settings, reading: Reading) -> None:
    """Raise the error of options under which no record could be read, so that no record is blamed for it."""
    parse_records([{"student": "S1", "course": "C1"}], settings, reading)


def encoded(events: Events) -> Iterator[tuple[bytes, bytes]]:
    """A key and a value for each event. Fields that it does not have are left out."""
    kinds = [{Kind.ROW: "", Kind.DELETE: "retract"}.get(kind, kind.name.lower()) for kind in Kind]
    names = ("student", "course", "term", "grade", "section")
    text = {name: pl.Series(values).gather(codes) for name, (codes, values) in zip(names, events.columns, strict=True)}
    frame = pl.DataFrame({"type": pl.Series(kinds).gather(events.kind), **text, "time": events.time})
    for row in frame.iter_rows(named=True):
        fields = {name: value for name, value in row.items() if value not in ("", NO_TIME)}
        if "time" in fields:
            fields["time"] = times.written(row["time"])
        if row["type"] == "profile":
            name, _, value = fields.pop("section").partition("=")
            fields["attributes"] = {name: value or None}
        yield row["student"].encode(), orjson.dumps(fields)


def _as_rows(messages: list[Message]) -> tuple[Sequence[Any], Longs] | None:
    """As `Decoded._records`, but with no dict for each, if the values are the rows of a table and no key has fields."""
    if len(messages) < _MANY or not all(values := list(map(_VALUE, messages))) or max(map(len, values)) > MAX_MESSAGE:
        return None
    keys, lines = b"".join(filter(None, map(_KEY, messages))), b"\n".join(values)
    if any(map(keys.__contains__, _FIELDS_START)) or lines.count(b"\n") >= len(values):
        return None
    with suppress(pl.exceptions.PolarsError):  # The values may not be UTF-8.
        rows = (read := as_table(lines)) and read.values
        # In a column that has fractions, a long integer would lose digits.
        if isinstance(rows, Flat) and len(rows) == len(values) and pl.Float64 not in rows.frame().dtypes:
            return rows, np.arange(len(rows))
    return None


def _json(value: Any) -> bytes:
    """Avro has decimals and bytes, which JSON lacks."""
    return orjson.dumps(value, lambda each: b64encode(each).decode() if isinstance(each, bytes) else format(each, "f"))


def _last_attempt(events: Events) -> list[str]:
    return [values[codes[-1]] for codes, values in (events.student, events.course, events.term)]


@lru_cache(maxsize=256)
def _student_columns(names: tuple[str, ...], reading: Reading) -> tuple[str, ...]:
    try:
        return layout_of(from_records([], names), reading, records=True).columns["student"]
    except InputError:
        return ()


def _ids(values: list[Any]) -> Iterator[str]:
    for value in values:
        with suppress(BadValue):
            yield cells.student(value)
