"""Whole inputs, read and checked before anything is applied: files, frames, dicts and baskets."""

import os
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from hashlib import sha256
from typing import Any, NamedTuple

import numpy as np
import orjson
import polars as pl

from rulefeed.connectors.columns.layout import Layout, NoSuchColumn
from rulefeed.connectors.events import profiles, whole_input
from rulefeed.connectors.events.institutions import Origins
from rulefeed.connectors.events.parsing import Parsed
from rulefeed.connectors.events.records import parse_records, parse_table
from rulefeed.connectors.feedback import notices, problems
from rulefeed.connectors.feedback.problems import BadRows
from rulefeed.connectors.formats import basket_tables, baskets, files
from rulefeed.connectors.formats.baskets import ItemBaskets
from rulefeed.connectors.formats.table import Table, from_frame, is_frame
from rulefeed.connectors.reading import Reading, split
from rulefeed.connectors.values.cells import Fault
from rulefeed.engine.errors import InputError, SettingsError
from rulefeed.engine.events import Events, concatenated
from rulefeed.engine.settings import Settings
from rulefeed.engine.views import VIEWS

__all__ = [
    "Input",
    "ItemBaskets",
    "Loaded",
    "checked",
    "from_sheet",
    "gathered",
    "is_stream",
    "load",
    "queried",
    "read_inputs",
]

QUERY = "the query"
"""What messages call the rows of a query."""


@dataclass(frozen=True)
class Loaded:
    events: Events
    in_file_order: bool
    """Whether this is a stream of events, and not transcript rows that may go a term at a time."""
    origins: tuple[Origins, ...] = ()

    def digest(self) -> str:
        """The same for two inputs only if they give the same events."""
        events = self.events
        columns = events.columns
        digest = sha256(orjson.dumps([self.in_file_order, *(column.values for column in columns)]))
        for numbers in (events.kind, events.time, *(column.codes for column in columns)):
            digest.update(np.ascontiguousarray(numbers).data)
        return digest.hexdigest()


class Input(NamedTuple):
    """One file, frame or list, with its bad rows set apart."""

    parsed: Parsed
    bad: BadRows
    described: Callable[[dict[int, Fault]], BadRows]  # Gives `bad` again, once more faults are known.


def load(
    source: Any,
    settings: Settings,
    reading: Reading,
    views: Iterable[str] | None = None,
    stored: Settings | None = None,
) -> Loaded | ItemBaskets:
    """The events or the baskets of `source`. Bad rows raise `InputError`, unless `reading` skips them.

    `source` is a path, `-` for standard input, several paths, a polars or pandas frame, event dicts, or baskets.
    It is `None` where `reading` names a query.
    Its terms must have a known order, unless `views` are named that all do without one.
    `stored` has the settings of the state that it is for.
    """
    inputs = read_inputs(source, settings, reading)
    if isinstance(inputs, ItemBaskets):
        return inputs
    for parsed, rows, _ in inputs:
        notices.tell_layouts(rows.source, parsed.layouts)
    inputs = checked(inputs, settings, views is None or any(VIEWS[name].needs_order(settings) for name in views))
    problems.settle([each.bad for each in inputs if each.bad.faults], reading.skip_bad)
    events = gathered(inputs, settings, stored)
    notices.tell_terms(events, settings)
    notices.tell_if_none_match(reading, len(events))
    in_file_order = is_stream(layout for parsed, *_ in inputs for layout in parsed.layouts)
    origins = tuple(origins for parsed, *_ in inputs for origins in parsed.origins)
    return Loaded(events if in_file_order else profiles.without_repeats(events), in_file_order, origins)


def is_stream(layouts: Iterable[Layout]) -> bool:
    """Whether an input with these layouts holds events, whose order matters, and not transcript rows."""
    return any("type" in layout.columns for layout in layouts)


def checked(inputs: list[Input], settings: Settings, ordered: bool) -> list[Input]:
    """`inputs`, with the faults that show only when they are taken together."""
    parts = whole_input.checked([each.parsed for each in inputs], settings, ordered)
    return [_input(parsed, each.described) for parsed, each in zip(parts, inputs, strict=True)]


def gathered(inputs: list[Input], settings: Settings, stored: Settings | None = None) -> Events:
    """The good events of all `inputs`, with a warning of anything in them that may not be meant."""
    events = concatenated([parsed.events for parsed, *_ in inputs])
    spellings = (course for parsed, *_ in inputs for course in parsed.spellings)
    notices.tell_doubts(notices.survey(events), spellings, settings, events.student.values, stored)
    return events


def read_inputs(source: Any, settings: Settings, reading: Reading) -> list[Input] | ItemBaskets:
    """Each input of `source`, or the rows of `reading.query`, as it is understood, bad rows and all."""
    parts = _parts(source, settings, reading)
    inputs = [part for part in parts if isinstance(part, Input)]
    if inputs and len(inputs) < len(parts):
        raise InputError("Files of baskets cannot be mixed with files of records. Give one kind.")
    return inputs or baskets.concatenated([part for part in parts if isinstance(part, ItemBaskets)])


def queried(source: Any, reading: Reading) -> files.Sheet | None:
    """The rows of the query, if the options name one in place of a `source`."""
    has_source = source is not None and not (isinstance(source, list) and not source)
    if not reading.query and not reading.database:
        if source is None:
            raise SettingsError("Name the input: files, or --database URL --query SQL.")
        return None
    if has_source:
        raise SettingsError("Records come either from files or from --database and --query. Name one of the two.")
    if not reading.query:
        raise SettingsError("Say what to read from the database, as in --query 'SELECT * FROM grades'.")
    from rulefeed.connectors.sql.queries import rows_of

    with files.about(QUERY):
        return files.Sheet.of_rows(rows_of(reading.database, reading.query))


def _parts(source: Any, settings: Settings, reading: Reading) -> list[Input | ItemBaskets]:
    if sheet := queried(source, reading):
        with files.about(QUERY):
            return [_sheet(QUERY, sheet, settings, reading)]
    if is_frame(source):
        return [_table(source, reading, lambda: _frame(from_frame(source), settings, reading))]
    if isinstance(source, pl.Series):
        return [baskets.from_series(source)]
    if isinstance(source, str | os.PathLike | Mapping):
        source = [source]
    if not isinstance(source, Iterable) or isinstance(source, bytes) or hasattr(source, "read"):
        raise InputError(f"The input is a path, a frame, event dicts or baskets, not {type(source).__name__}.")
    if (matrix := basket_tables.one_hot_matrix(source, reading)) is not None:
        return [matrix]
    given = source if isinstance(source, list) else list(source)
    if given and isinstance(given[0], Mapping):
        return [_records("the events", files.Records(given, range(len(given)), "index", {}), settings, reading)]
    if given and all(isinstance(path, str | os.PathLike) for path in given):
        return [_file(os.fspath(path), settings, reading) for path in given]
    return [baskets.from_lists(given)]


def _file(path: str, settings: Settings, reading: Reading) -> Input | ItemBaskets:
    name = files.called(path)
    with files.about(name):
        contents = files.read(path, reading)
        if isinstance(contents, ItemBaskets):
            return contents
        if isinstance(contents, files.Sheet):
            return _sheet(name, contents, settings, reading)
        if reading.input_format == "one-hot":
            raise InputError("A one-hot table is CSV, Excel or Parquet, not JSON.")
        return _records(name, contents, settings, reading)


def _sheet(name: str, sheet: files.Sheet, settings: Settings, reading: Reading) -> Input | ItemBaskets:
    found = _table(sheet.grid.frame, reading, lambda: from_sheet(name, sheet, settings, reading))
    if isinstance(found, ItemBaskets) and sheet.grid.broken:
        line, (fault, _) = min(sheet.grid.broken.items())
        raise InputError(f"{sheet.unit.capitalize()} {line:,} is bad: {fault}")
    return found


def _table(frame: Any, reading: Reading, as_records: Callable[[], Input]) -> Input | ItemBaskets:
    """A table holds records, unless the user says that it holds baskets or it can hold nothing else."""
    if reading.input_format in basket_tables.SHAPES:
        return basket_tables.read(frame, reading)
    try:
        return as_records()
    except NoSuchColumn as error:
        if reading.column or reading.gradebook:
            raise
        if found := basket_tables.recognised(frame, reading):
            return found
        raise InputError(f"{error}\n{basket_tables.remedy(frame, reading)}".rstrip()) from None


def from_sheet(name: str, sheet: files.Sheet, settings: Settings, reading: Reading) -> Input:
    (frame, lines, broken), unit = sheet
    parsed = parse_table(from_frame(frame), settings, reading)

    def described(bad: dict[int, Fault]) -> BadRows:
        rows = {int(lines[row]): row for row in bad}
        faults = {line: bad[row] for line, row in rows.items()} | {line: fault for line, (fault, _) in broken.items()}

        def held() -> list[Any]:
            records = dict(zip(rows, frame[list(rows.values())].iter_rows(named=True), strict=True))
            return [broken[line][1] if line in broken else records[line] for line in sorted(faults)]

        return BadRows(name, unit, sorted(faults.items()), held)

    return _input(parsed, described)


def _input(parsed: Parsed, described: Callable[[dict[int, Fault]], BadRows]) -> Input:
    return Input(parsed, described(parsed.bad), described)


def _frame(table: Table, settings: Settings, reading: Reading) -> Input:
    def described(bad: dict[int, Fault]) -> BadRows:
        def held() -> list[Any]:
            columns = {name: table.column(name) for name in table.names}
            return [{name: values[codes[row]] for name, (codes, values) in columns.items()} for row in sorted(bad)]

        return BadRows("the frame", "index", sorted(bad.items()), held)

    return _input(parse_table(table, settings, reading), described)


def _records(name: str, records: files.Records, settings: Settings, reading: Reading) -> Input:
    parsed = parse_records(records.values, settings, reading)
    # One record may leave a field out, but a field that none has is a slip of the pen.
    for role, column in split(reading.column) if parsed.layouts else ():
        if column and not any(role in layout.columns for layout in parsed.layouts):
            raise InputError(f"--column names a field that no event has: {column!r}. Check its spelling.")

    def described(bad: dict[int, Fault]) -> BadRows:
        def held() -> list[Any]:
            return [records.unreadable.get(row, records.values[row]) for row in sorted(bad)]

        return BadRows(name, records.unit, [(records.lines[row], bad[row]) for row in sorted(bad)], held)

    return _input(parsed, described)
