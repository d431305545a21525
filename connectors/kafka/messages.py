"""Messages as events and events as messages. Whatever a message holds, reading it never raises."""

import re
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Any

import numpy as np
import orjson
import polars as pl

from rulefeed.connectors.columns.layout import layout_of
from rulefeed.connectors.events import debezium
from rulefeed.connectors.events.records import parse_records
from rulefeed.connectors.feedback import notices
from rulefeed.connectors.formats.table import from_records
from rulefeed.connectors.reading import Reading
from rulefeed.connectors.values import cells
from rulefeed.connectors.values.cells import BadValue, Fault
from rulefeed.engine.errors import InputError
from rulefeed.engine.events import NO_TIME, Events, Kind, concatenated
from rulefeed.engine.kernels.arrays import Longs
from rulefeed.engine.settings import Settings

MAX_MESSAGE = 2**20
MAX_LETTER = 2**16
"""Bytes of a bad record that its dead letter keeps. Escaped for JSON, they still fit any ordinary topic."""

_TOO_LARGE = Fault(f"the message is larger than {MAX_MESSAGE:,} bytes", "Send fewer events in each.")
_NOT_JSON = Fault("the message is not JSON, or is nested too deeply", "Send UTF-8 JSON: an event, or an array of them.")
_NO_OBJECT = Fault("the array holds no event", "An event is a JSON object.")
_UNREADABLE = Fault("rulefeed failed to read it", "If it is a proper event, report this as a bug.")
_WORD = re.compile(r'(?<=")[^"]+(?=")|[^\s"\',:;=|{}\[\]]+')


class Decoded:
    """The records of some messages, numbered from 0: one for each message, or for each element of an array.

    `places` has the record that each of `events` came from, and `bad` the faults of the others. A message with no
    value, such as the tombstone that follows Debezium's delete, has no records.
    """

    def __init__(self, values: Sequence[bytes | None], settings: Settings, reading: Reading) -> None:
        self._values, self._reading = values, reading
        self._starts: list[int] = []
        self._opened: tuple[int, Any] = -1, None
        records: list[Any] = []
        for value in values:
            self._starts.append(len(records))
            if type(record := _loaded(value)) is list:
                records += record
            else:
                records.append(record)
        self.size = len(records)
        self.events, self.places, self.bad = _sifted(records, settings, reading)

    def fruitful(self) -> list[int]:
        """The message that each event came from."""
        return (np.searchsorted(self._starts, self.places, "right") - 1).tolist()  # type: ignore[no-any-return]

    def record(self, place: int) -> tuple[int, int | None, Any, bytes]:
        """Which message a record is in, its index if that is an array, the record, and its bytes."""
        message = bisect_right(self._starts, place) - 1
        value = self._values[message] or b""
        if self._opened[0] != message:
            self._opened = message, _loaded(value)
        if not isinstance(record := self._opened[1], list):
            return message, None, record, value
        index = place - self._starts[message]
        try:
            return message, index, record[index], orjson.dumps(record[index])
        except orjson.JSONEncodeError:  # orjson reads deeper than it writes.
            return message, index, _NOT_JSON, value

    def students(self, record: Any, value: bytes) -> set[str]:
        """Who a bad record is about. If its student field is not known, that is anyone whom a word in it could name."""
        named: list[Any] = []
        with suppress(Exception):  # The record may be one that breaks the parser.
            rows = [record] if isinstance(record, dict) else []
            if rows and debezium.is_change(record):
                rows = debezium.rows_of(record, self._reading)
            for row in rows:
                if columns := _student_columns(tuple(row), self._reading):
                    named += from_records([row], columns).joined(columns).values
        return set(_ids(named)) or set(_ids(_WORD.findall(value.decode(errors="replace"))))


def check(settings: Settings, reading: Reading) -> None:
    """Raise the error of options under which no record could be read, so that no record is blamed for it."""
    parse_records([{"student": "S1", "course": "C1"}], settings, reading)


def encoded(events: Events) -> Iterator[tuple[bytes, bytes]]:
    """A key and a value for each event. Fields that it does not have are left out."""
    kinds = ["" if kind == Kind.ROW else kind.name.lower() for kind in Kind]
    names = ("student", "course", "term", "grade", "section")
    text = {name: pl.Series(values).gather(codes) for name, (codes, values) in zip(names, events.columns, strict=True)}
    frame = pl.DataFrame({"type": pl.Series(kinds).gather(events.kind), **text, "time": events.time})
    for row in frame.iter_rows(named=True):
        fields = {name: value for name, value in row.items() if value not in ("", NO_TIME)}
        if row["type"] == "profile":
            name, _, value = fields.pop("section").partition("=")
            fields["attributes"] = {name: value or None}
        yield row["student"].encode(), orjson.dumps(fields)


def _loaded(value: bytes | None) -> Any:
    if value is None:
        return []
    if len(value) > MAX_MESSAGE:
        return _TOO_LARGE
    try:
        record = orjson.loads(value)
    except orjson.JSONDecodeError:
        return _NOT_JSON
    if type(record) is list and record and dict not in map(type, record):
        return _NO_OBJECT
    return record


def _sifted(records: list[Any], settings: Settings, reading: Reading) -> tuple[Events, Longs, dict[int, Fault]]:
    """If a record makes the parser itself fail, it is found by halving, so that it cannot stop the feed."""
    try:
        parsed = parse_records(records, settings, reading)
        notices.tell_stream(parsed.layouts)
        return parsed[:3]
    except MemoryError:
        raise
    except Exception:
        check(settings, reading)
    if len(records) == 1:
        return concatenated([]), np.zeros(0, np.int64), {0: _UNREADABLE}
    half = len(records) // 2
    left, left_places, left_bad = _sifted(records[:half], settings, reading)
    right, right_places, right_bad = _sifted(records[half:], settings, reading)
    bad = left_bad | {place + half: fault for place, fault in right_bad.items()}
    return concatenated([left, right]), np.append(left_places, right_places + half), bad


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
