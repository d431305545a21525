"""Whole inputs, read and checked before anything is applied: files, frames, dicts and baskets."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from hashlib import sha256
from typing import Any, NamedTuple

import orjson
import polars as pl

from rulefeed.connectors.events import profiles
from rulefeed.connectors.events.parsing import Parsed
from rulefeed.connectors.events.records import parse_records, parse_table
from rulefeed.connectors.feedback import notices, problems
from rulefeed.connectors.feedback.problems import BadRows
from rulefeed.connectors.formats import baskets, files
from rulefeed.connectors.formats.baskets import ItemBaskets
from rulefeed.connectors.formats.table import Table, from_frame, is_frame
from rulefeed.connectors.reading import Reading, split
from rulefeed.engine.errors import InputError
from rulefeed.engine.events import Events, concatenated
from rulefeed.engine.records import terms
from rulefeed.engine.settings import Settings

__all__ = ["Input", "ItemBaskets", "Loaded", "from_sheet", "gathered", "load", "read_inputs"]


@dataclass(frozen=True)
class Loaded:
    events: Events
    in_file_order: bool
    """Whether this is a stream of events, and not transcript rows that may go a term at a time."""

    def digest(self) -> str:
        """The same for two inputs only if they give the same events."""
        events = self.events
        columns = events.columns
        digest = sha256(orjson.dumps([self.in_file_order, *(column.values for column in columns)]))
        digest.update(events.kind.tobytes() + events.time.tobytes())
        for column in columns:
            digest.update(column.codes.tobytes())
        return digest.hexdigest()


class Input(NamedTuple):
    """One file, frame or list, with its bad rows set apart."""

    parsed: Parsed
    bad: BadRows


def load(source: Any, settings: Settings, reading: Reading) -> Loaded | ItemBaskets:
    """The events or the baskets of `source`. Bad rows raise `InputError`, unless `reading` skips them.

    `source` is a path, `-` for standard input, several paths, a polars or pandas frame, event dicts, or baskets.
    """
    inputs = read_inputs(source, settings, reading)
    if isinstance(inputs, ItemBaskets):
        return inputs
    for parsed, rows in inputs:
        notices.tell_layouts(rows.source, parsed.layouts)
    problems.settle([rows for _, rows in inputs if rows.faults], reading.skip_bad)
    events = gathered(inputs, settings)
    terms.ranks(events.term.values, settings.term_order)
    if reading.where and not len(events):
        notices.log.warning("No row passes --where.")
    layouts = [layout for parsed, _ in inputs for layout in parsed.layouts]
    in_file_order = any("type" in layout.columns for layout in layouts)
    return Loaded(events if in_file_order else profiles.in_term_order(events, settings), in_file_order)


def gathered(inputs: list[Input], settings: Settings) -> Events:
    """The good events of all `inputs`, with a warning of anything in them that may not be meant."""
    events = concatenated([parsed.events for parsed, _ in inputs])
    spellings = (course for parsed, _ in inputs for course in parsed.spellings)
    notices.tell_doubts(notices.survey(events), spellings, settings)
    return events


def read_inputs(source: Any, settings: Settings, reading: Reading) -> list[Input] | ItemBaskets:
    """Each input of `source` as it is understood, bad rows and all."""
    if is_frame(source):
        return [_frame(from_frame(source), settings, reading)]
    if isinstance(source, pl.Series):
        return _plain([baskets.from_series(source)], reading)
    if isinstance(source, str | os.PathLike | Mapping):
        source = [source]
    if not isinstance(source, Iterable) or isinstance(source, bytes) or hasattr(source, "read"):
        raise InputError(f"The input is a path, a frame, event dicts or baskets, not {type(source).__name__}.")
    given = source if isinstance(source, list) else list(source)
    if given and isinstance(given[0], Mapping):
        return [_records("the events", files.Records(given, range(len(given)), "index", {}), settings, reading)]
    if not given or not all(isinstance(path, str | os.PathLike) for path in given):
        return _plain([baskets.from_lists(given)], reading)

    parts = [_file(os.fspath(path), settings, reading) for path in given]
    inputs = [part for part in parts if isinstance(part, Input)]
    if inputs and len(inputs) < len(parts):
        raise InputError("Files of baskets (.dat) cannot be mixed with files of records. Give one kind.")
    return inputs or _plain([part for part in parts if isinstance(part, ItemBaskets)], reading)


def _plain(parts: list[ItemBaskets], reading: Reading) -> ItemBaskets:
    baskets.check_options(reading)
    return baskets.concatenated(parts)


def _file(path: str, settings: Settings, reading: Reading) -> Input | ItemBaskets:
    name = files.called(path)
    with files.about(name):
        contents = files.read(path, reading)
        if isinstance(contents, ItemBaskets):
            return contents
        if isinstance(contents, files.Records):
            return _records(name, contents, settings, reading)
        return from_sheet(name, contents, settings, reading)


def from_sheet(name: str, sheet: files.Sheet, settings: Settings, reading: Reading) -> Input:
    (frame, lines, broken), unit = sheet
    parsed = parse_table(from_frame(frame), settings, reading)
    rows = {int(lines[row]): row for row in parsed.bad}
    faults = {line: parsed.bad[row] for line, row in rows.items()}
    faults |= {line: fault for line, (fault, _) in broken.items()}

    def held() -> list[Any]:
        records = dict(zip(rows, frame[list(rows.values())].iter_rows(named=True), strict=True))
        return [broken[line][1] if line in broken else records[line] for line in sorted(faults)]

    return Input(parsed, BadRows(name, unit, sorted(faults.items()), held))


def _frame(table: Table, settings: Settings, reading: Reading) -> Input:
    parsed = parse_table(table, settings, reading)

    def held() -> list[Any]:
        columns = {name: table.column(name) for name in table.names}
        return [{name: values[codes[row]] for name, (codes, values) in columns.items()} for row in sorted(parsed.bad)]

    return Input(parsed, BadRows("the frame", "index", sorted(parsed.bad.items()), held))


def _records(name: str, records: files.Records, settings: Settings, reading: Reading) -> Input:
    parsed = parse_records(records.values, settings, reading)
    # One record may leave a field out, but a field that none has is a slip of the pen.
    for role, column in split(reading.column) if parsed.layouts else ():
        if column and not any(role in layout.columns for layout in parsed.layouts):
            raise InputError(f"--column names a field that no event has: {column!r}. Check its spelling.")
    rows = sorted(parsed.bad)
    faults = [(records.lines[row], parsed.bad[row]) for row in rows]
    return Input(
        parsed,
        BadRows(
            name,
            records.unit,
            faults,
            lambda: [records.unreadable.get(row, records.values[row]) for row in rows],
        ),
    )
