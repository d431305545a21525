"""Events from dicts and frames, as `Engine.apply` and Kafka messages give them."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from rulefeed.connectors.columns.layout import FIELDS, layout_of, named_columns
from rulefeed.connectors.events import debezium
from rulefeed.connectors.events.parsing import Parsed, empty_rows, parse
from rulefeed.connectors.feedback import notices
from rulefeed.connectors.formats.json_records import Flat
from rulefeed.connectors.formats.table import Table, from_frame, from_records, is_frame
from rulefeed.connectors.reading import Reading, split
from rulefeed.connectors.values.cells import BadValue, Fault, cleaners
from rulefeed.engine.errors import InputError
from rulefeed.engine.events import Events, Kind, concatenated
from rulefeed.engine.settings import Settings

_EXAMPLE = '{"student": "S1", "course": "MATH101", "term": "Fall 2024", "grade": "B+"}'


def to_events(records: Any, settings: Settings, reading: Reading) -> Events:
    """The events of dicts or a frame. Raises `InputError` if any is bad."""
    if is_frame(records):
        parsed = parse_table(from_frame(records), settings, reading)
    elif isinstance(records, Iterable) and not isinstance(records, str | bytes):
        parsed = parse_records([records] if isinstance(records, Mapping) else list(records), settings, reading)
    else:
        raise InputError(f"Events are a list of dicts or a frame, not {type(records).__name__}.")
    if parsed.bad:
        others = f" ({len(parsed.bad):,} of the events are bad.)" if len(parsed.bad) > 1 else ""
        raise InputError(f"The event at index {min(parsed.bad)} is bad: {parsed.bad[min(parsed.bad)]}{others}")
    notices.tell_stream(parsed.layouts)
    return parsed.events


def parse_table(table: Table, settings: Settings, reading: Reading) -> Parsed:
    """Rows under one header. A row with nothing in it is passed over."""
    parsed = parse(table, layout_of(table, reading, records=False, attributes=settings.attributes), cleaners(settings))
    if not parsed.bad:
        return parsed
    empty = empty_rows(table)
    return parsed._replace(bad={row: fault for row, fault in parsed.bad.items() if not empty[row]})


def parse_records(records: Sequence[Any], settings: Settings, reading: Reading) -> Parsed:
    """Records that each name their own fields. How one is read does not depend on the others in its batch."""
    if isinstance(records, Flat):
        return _parse_alike(from_frame(records.frame()), settings, reading)
    if {dict}.issuperset(map(type, records)) and (keys := set[str]().union(*records)).issubset(FIELDS):
        return _parse_alike(from_records(records, tuple(sorted(keys))), settings, reading)

    rows, origin, bad = _unwrapped(records, reading)
    shapes: dict[tuple[Any, ...], list[int]] = {}
    for place, row in enumerate(rows):
        shapes.setdefault(tuple(row), []).append(place)
    parts = [
        _parse_alike(_table(rows, places, shape), settings, reading).within(np.array(places))
        for shape, places in shapes.items()
    ]
    parsed = parts[0] if len(parts) == 1 else _interleaved(parts)
    parsed = parsed.within(np.array(origin, np.int64))
    return parsed._replace(bad=parsed.bad | bad)


def _parse_alike(table: Table, settings: Settings, reading: Reading) -> Parsed:
    try:
        layout = layout_of(table, reading, records=True, attributes=settings.attributes)
    except InputError as error:
        bad = dict.fromkeys(range(table.size), _misfit(error))
        where = tuple(f"{name}={value}" for name, value in split(reading.where) if named_columns(name, table.names))
        if len(where) == len(reading.where):
            return Parsed(concatenated([]), np.zeros(0, np.int64), bad, [], [])
        # A student's erasure need not have the fields that --where looks at.
        events, places, *_ = _parse_alike(table, settings, replace(reading, where=where))
        erases = (events.kind == Kind.ERASE) & ~events.course.given()
        for place in places[erases].tolist():
            del bad[place]
        return Parsed(events.take(erases), places[erases], bad, [], [])
    return parse(table, layout, cleaners(settings))


def _unwrapped(records: Sequence[Any], reading: Reading) -> tuple[list[dict[str, Any]], list[int], dict[int, Fault]]:
    """The rows that `records` hold, the record that each came from, and the records that hold none."""
    rows: list[dict[str, Any]] = []
    origin: list[int] = []
    bad = {}
    after_change = False
    for position, given in enumerate(records):
        record = dict(given) if type(given) is not dict and isinstance(given, Mapping) else given
        is_change = isinstance(record, dict) and debezium.is_change(record)
        if is_change:
            try:
                rows += debezium.rows_of(record, reading)
            except BadValue as error:
                bad[position] = error.fault
            except InputError as error:
                bad[position] = _misfit(error)
            origin += [position] * (len(rows) - len(origin))
        elif isinstance(record, dict):
            rows.append(record)
            origin.append(position)
        elif isinstance(record, Fault):
            bad[position] = record
        elif not (record is None and after_change):  # the tombstone that follows a delete
            bad[position] = Fault("it is not an object", f"An event looks like {_EXAMPLE}")
        after_change = is_change
    return rows, origin, bad


def _interleaved(parts: list[Parsed]) -> Parsed:
    rows = np.concatenate([np.zeros(0, np.int64), *(part.rows for part in parts)])
    order = np.argsort(rows, kind="stable")
    return Parsed(
        concatenated([part.events for part in parts]).take(order),
        rows[order],
        {row: fault for part in parts for row, fault in part.bad.items()},
        [layout for part in parts for layout in part.layouts],
        [spelling for part in parts for spelling in part.spellings],
    )


def _table(rows: list[dict[str, Any]], places: list[int], keys: tuple[Any, ...]) -> Table:
    return from_records([rows[place] for place in places], tuple(key for key in keys if isinstance(key, str)))


def _misfit(error: InputError) -> Fault:
    return Fault("its fields do not make an event", str(error))
