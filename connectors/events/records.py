"""Events from dicts and frames, as `Engine.apply` and Kafka messages give them."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl

from rulefeed.connectors.columns.layout import CHANGE_TYPE, FIELDS, fitted_to, layout_of
from rulefeed.connectors.events import debezium, erasures, institutions
from rulefeed.connectors.events.parsing import Matches, Parsed, empty_rows, in_sequence, parse
from rulefeed.connectors.feedback import notices
from rulefeed.connectors.formats.json_records import Flat
from rulefeed.connectors.formats.table import Encoded, Table, encode_series, from_frame, from_records, is_frame
from rulefeed.connectors.reading import Reading, split
from rulefeed.connectors.values.cells import BadValue, Fault, cleaners
from rulefeed.engine.errors import InputError
from rulefeed.engine.events import Events, Kind, concatenated
from rulefeed.engine.settings import Settings


def to_events(records: Any, settings: Settings, reading: Reading) -> Events:
    return parse_batch(records, settings, reading).events


def parse_batch(records: Any, settings: Settings, reading: Reading) -> Parsed:
    """Dicts or a frame, taken whole. Raises `InputError` if any is bad."""
    if is_frame(records):
        parsed = parse_table(from_frame(records), settings, reading)
    elif isinstance(records, Iterable) and not isinstance(records, str | bytes):
        parsed = parse_records([records] if isinstance(records, Mapping) else list(records), settings, reading)
    else:
        raise InputError(f"Events are a list of dicts or a frame, not {type(records).__name__}.")
    if parsed.bad:
        others = f" ({len(parsed.bad):,} of the events are bad.)" if len(parsed.bad) > 1 else ""
        raise InputError(f"The event at index {min(parsed.bad)} is bad: {parsed.bad[min(parsed.bad)]}{others}")
    institutions.check(parsed.origins)
    notices.tell_stream(parsed.layouts)
    return parsed


def parse_table(table: Table, settings: Settings, reading: Reading) -> Parsed:
    """Rows under one header. A row with nothing in it is passed over."""
    if debezium.is_flattened(table.names):  # Change events that a sink wrote to a file.
        columns = [map(values.__getitem__, codes.tolist()) for codes, values in map(table.column, table.names)]
        rows = [dict(zip(table.names, row, strict=True)) for row in zip(*columns, strict=True)]
        return parse_records(rows, settings, reading)
    parsed = parse(table, layout_of(table, reading, records=False, attributes=settings.attributes), cleaners(settings))
    if not parsed.bad:
        return parsed
    empty = empty_rows(table)
    return parsed._replace(bad={row: fault for row, fault in parsed.bad.items() if not empty[row]})


def parse_records(records: Sequence[Any], settings: Settings, reading: Reading) -> Parsed:
    """Records that each name their own fields. How one is read does not depend on the others in its batch."""
    if isinstance(records, Flat) and not debezium.is_flattened((frame := records.frame()).columns):
        return _parse_alike(_keeping_nulls(frame), settings, reading)
    if {dict}.issuperset(map(type, records)) and (keys := set[str]().union(*records)).issubset(FIELDS):
        return _parse_alike(from_records(records, tuple(sorted(keys))), settings, reading)

    is_plain = {dict}.issuperset(map(type, records)) and not any(map(debezium.is_change, records))
    rows, origin, bad = (records, range(len(records)), {}) if is_plain else _unwrapped(records, reading)
    shapes: dict[tuple[Any, ...], list[int]] = {}
    for place, row in enumerate(rows):
        shapes.setdefault(tuple(row), []).append(place)
    parts = [
        _parse_alike(_table(rows, places, shape), settings, reading).within(np.array(places))
        for shape, places in shapes.items()
    ]
    parsed = parts[0] if len(parts) == 1 else _interleaved(parts, not any(CHANGE_TYPE in shape for shape in shapes))
    parsed = parsed.within(np.array(origin, np.int64))
    return parsed._replace(bad=parsed.bad | bad)


def _parse_alike(table: Table, settings: Settings, reading: Reading) -> Parsed:
    try:
        layout = layout_of(table, reading, records=True, attributes=settings.attributes)
    except InputError as error:
        bad = dict.fromkeys(range(table.size), _misfit(error))
        if (fitted := fitted_to(table.names, reading)) != reading:  # An erasure is told what it lacks.
            lacking, _ = split([pair for pair in reading.where if pair not in fitted.where])[0]
            events, places, *_ = _parse_alike(table, settings, fitted)
            bad |= dict.fromkeys(places[events.kind == Kind.ERASE].tolist(), erasures.unscoped(lacking))
        return Parsed(concatenated([]), np.zeros(0, np.int64), bad, [], [])
    return parse(table, layout, cleaners(settings))


def _keeping_nulls(frame: pl.DataFrame) -> Table:
    """Records as a table in which a missing field stays apart from empty text, which `encode_series` would join."""

    def column(name: str) -> Encoded:
        cells = frame[name].replace("", " ") if frame[name].dtype == pl.String else frame[name]
        codes, values = encode_series(cells)
        return Encoded(codes, [None if value == "" else value for value in values] if cells.has_nulls() else values)

    return Table(tuple(frame.columns), frame.height, column)


def _unwrapped(records: Sequence[Any], reading: Reading) -> tuple[list[dict[str, Any]], list[int], dict[int, Fault]]:
    """The rows that `records` hold, the record that each came from, and the records that hold none."""
    rows: list[dict[str, Any]] = []
    origin: list[int] = []
    bad = {}
    for position, record in debezium.in_order(records):
        try:
            if debezium.is_change(record):
                rows += debezium.rows_of(record, reading)
            elif isinstance(record, Mapping):
                rows.append(record if type(record) is dict else dict(record))
            else:
                bad[position] = record if isinstance(record, Fault) else debezium.NOT_AN_OBJECT
        except BadValue as error:
            bad[position] = error.fault
        except InputError as error:
            bad[position] = _misfit(error)
        origin += [position] * (len(rows) - len(origin))
    return rows, origin, bad


def _interleaved(parts: list[Parsed], by_sequence: bool) -> Parsed:
    """In the order of their rows. If `by_sequence`, those that have a sequence field are then put in its order."""
    rows = np.concatenate([np.zeros(0, np.int64), *(part.rows for part in parts)])
    events, order = concatenated([part.events for part in parts]), rows.argsort(kind="stable")
    if by_sequence and any(part.sequence is not None for part in parts):
        each = [np.full_like(part.rows, -1) if part.sequence is None else part.sequence for part in parts]
        numbers = np.concatenate(each)[order]
        order = order[in_sequence(events.take(order), numbers, is_fixed=numbers < 0)]
    return Parsed(
        events.take(order),
        rows[order],
        {row: fault for part in parts for row, fault in part.bad.items()},
        [layout for part in parts for layout in part.layouts],
        [spelling for part in parts for spelling in part.spellings],
        matches=Matches(*map(sum, zip(*(part.matches for part in parts), strict=True))),
        origins=tuple(origins for part in parts for origins in part.origins),
    )


def _table(rows: Sequence[dict[str, Any]], places: list[int], keys: tuple[Any, ...]) -> Table:
    return from_records([rows[place] for place in places], tuple(key for key in keys if isinstance(key, str)))


def _misfit(error: InputError) -> Fault:
    return Fault("its fields do not make an event", str(error))
