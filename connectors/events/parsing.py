"""From a table to events: the one path that files, frames, dicts and messages share."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple, TypeVar

import numpy as np

from rulefeed.connectors.columns.layout import CHANGE_TYPE, Layout, is_partial
from rulefeed.connectors.events import profiles
from rulefeed.connectors.formats.table import Encoded, Table
from rulefeed.connectors.values import cells, times
from rulefeed.connectors.values.cells import BadValue, Cleaners, Fault
from rulefeed.engine.errors import LimitError
from rulefeed.engine.events import NO_TIME, Column, Events, Kind, concatenated
from rulefeed.engine.kernels.arrays import Flags, Ints, Longs, offsets
from rulefeed.engine.records.courses import MAX_COURSES

Clean = TypeVar("Clean")

_NO_COURSE = Fault("the course is blank", "Only an erase or a profile may leave it out.")
_NO_GRADE = Fault("no field is known to be the grade", 'Name it with --column grade=NAME, or send "grade": null.')
_NO_ATTRIBUTES = Fault("the profile has no attributes", 'Add them, as in "attributes": {"programme": "CS"}')


class Parsed(NamedTuple):
    events: Events
    rows: Longs  # the row that each event stands in the place of
    bad: dict[int, Fault]  # by row
    layouts: list[Layout]
    spellings: list[Any]  # the courses as they were given
    sequence: Longs | None = None  # by event, if a column of that role put them in order

    def within(self, origin: Longs) -> "Parsed":
        """The same, for rows that were made from the rows `origin`. One bad piece spoils its whole origin."""
        rows = origin[self.rows]
        bad = {int(origin[row]): fault for row, fault in self.bad.items()}
        if not bad:
            return self._replace(rows=rows)
        good = ~np.isin(rows, list(bad))
        sequence = None if self.sequence is None else self.sequence[good]
        return self._replace(events=self.events.take(good), rows=rows[good], bad=bad, sequence=sequence)


def parse(table: Table, layout: Layout, cleaners: Cleaners) -> Parsed:
    """The events of the good rows, and the fault of each bad one. Each distinct value is cleaned once."""
    if layout.gradebook:
        long, long_layout, origin = _unpivoted(table, layout)
        parsed = parse(long, long_layout, cleaners).within(origin)
        # A student or a course with no grade at all is in no event.
        return parsed._replace(events=parsed.events.take(slice(None)), layouts=[layout])

    raw = dict(zip(layout.columns, table.each(layout.columns.values()), strict=True))
    for role, qualifier in layout.qualifiers.items():
        if layout.columns[role][0] == qualifier:
            whole = [value if is_partial(role, value[-1]) else value[-1] for value in raw[role].values]
            raw[role] = raw[role]._replace(values=whole)
    spellings = raw["course"].values if "course" in raw else []
    if len(spellings) > MAX_COURSES:
        raise LimitError(f"There are more than {MAX_COURSES:,} courses. Check the course column.")
    usual_times: Longs | int = NO_TIME
    if "time" in raw:
        usual_times, raw["time"] = times.split_usual(raw["time"])
    fields = _Fields(raw, table.size)
    kind = fields.numbers("type", cleaners.kind, Kind.ROW, np.uint8)
    student, course = fields.text("student", cells.student), fields.text("course", cleaners.course)
    given = fields.attributes(table, layout)
    if "" in course.values:
        if given:  # A row with attributes is a profile if it has no course: in its table, or beside their object.
            untyped = _holding(course, "") & (kind == Kind.ROW)
            kind[untyped & (_rows_where(given[-1], bool) if layout.profile else "course" not in raw)] = Kind.PROFILE
        fields.blame(_holding(course, "") & (kind < Kind.ERASE), _NO_COURSE)
    if layout.unread and "grade" not in raw and CHANGE_TYPE not in table.names:  # It may be under another name.
        fields.blame(kind == Kind.GRADE, _NO_GRADE)
    is_profile = kind == Kind.PROFILE
    if not given and is_profile.any():
        fields.blame(is_profile, _NO_ATTRIBUTES)
    events = Events(
        kind,
        student,
        course,
        fields.text("term", cleaners.term),
        fields.text("grade", cleaners.grade),
        fields.text("section", cleaners.section),
        fields.numbers("time", cells.time, NO_TIME, np.int64) + usual_times,
    )
    rows = np.arange(table.size)
    if not (fields.bad or given or layout.where or "status" in raw or "sequence" in raw):
        return Parsed(events, rows, {}, [layout], spellings)

    wanted = _wanted(table, layout, erases=(kind == Kind.ERASE) & _holding(course, ""))
    if "status" in raw:
        status = fields.text("status", partial(_meaning, layout.statuses))
        wanted &= ~(_holding(status, "ignored") & (kind == Kind.ROW))
        events = _with_status(events, status)
    sequence = fields.numbers("sequence", cells.sequence, 0, np.int64)
    bad = _unattributed({row: fault for row, fault in fields.bad.items() if wanted[row]}, student)
    wanted[list(bad)] = False
    rows = rows[wanted]
    order = rows[np.argsort(sequence[rows], kind="stable")]
    events, places = _with_profiles(events, order, given) if given else (events.take(order), slice(None))
    return Parsed(
        events, rows[places], bad, [layout], spellings, sequence[order][places] if "sequence" in raw else None
    )


def empty_rows(table: Table) -> Flags:
    empty = np.ones(table.size, bool)
    for name in table.names:
        if empty.any():
            empty &= _rows_where(table.column(name), cells.is_blank)
    return empty


class _Fields:
    """Cleans raw columns, and keeps the first fault of each row."""

    def __init__(self, raw: dict[str, Encoded], size: int) -> None:
        self._raw, self._size = raw, size
        self.bad: dict[int, Fault] = {}

    def text(self, role: str, clean: Callable[[Any], str]) -> Column:
        if role not in self._raw:
            return Column(np.zeros(self._size, np.int32), [""])
        return Column(*self._cleaned(self._raw[role], clean, ""))

    def numbers(self, role: str, clean: Callable[[Any], int], absent: int, dtype: type) -> Any:
        if role not in self._raw:
            return np.full(self._size, absent, dtype)
        codes, values = self._cleaned(self._raw[role], clean, absent)
        return np.array(values, dtype)[codes]

    def attributes(self, table: Table, layout: Layout) -> list[Encoded]:
        """For each column that gives attributes, a tuple of `name=value` in each row. The object's column is last."""
        cleaners: list[tuple[str, Callable[[Any], tuple[str, ...]]]] = [
            (column, partial(profiles.from_cell, name)) for name, column in layout.attributes.items()
        ]
        cleaners += [(layout.profile, profiles.from_object)] if layout.profile else []
        absent: tuple[str, ...] = ()
        return [Encoded(*self._cleaned(table.column(column), clean, absent)) for column, clean in cleaners]

    def blame(self, rows: Flags, fault: Fault) -> None:
        self.bad = dict.fromkeys(np.flatnonzero(rows).tolist(), fault) | self.bad

    def _cleaned(self, raw: Encoded, clean: Callable[[Any], Clean], absent: Clean) -> tuple[Ints, list[Clean]]:
        with suppress(BadValue):
            return raw.codes, list(map(clean, raw.values))
        values, faults = [absent] * len(raw.values), {}
        for code, value in enumerate(raw.values):
            try:
                values[code] = clean(value)
            except BadValue as error:
                faults[code] = error.fault
        rows = np.flatnonzero(np.isin(raw.codes, list(faults)))
        self.bad = dict(zip(rows.tolist(), map(faults.__getitem__, raw.codes[rows].tolist()), strict=True)) | self.bad
        return raw.codes, values


def _wanted(table: Table, layout: Layout, erases: Flags) -> Flags:
    """The rows that pass `where`. A student's erasure is held back only if it says that it is for another scope."""
    wanted = np.ones(table.size, bool)
    for name, values in layout.where.items():
        column = table.column(name)
        exempt = erases & _rows_where(column, cells.is_blank) if name in layout.scope else erases
        wanted &= _rows_where(column, partial(is_among, values)) | exempt
    return wanted


def _rows_where(column: Column | Encoded, test: Callable[[Any], bool]) -> Flags:
    return np.fromiter(map(test, column.values), bool, len(column.values))[column.codes]


def _holding(column: Column, value: str) -> Flags:
    return _rows_where(column, value.__eq__)


def is_among(values: set[str], value: Any) -> bool:
    if isinstance(value, str) and value.strip().casefold() in values:
        return True
    with suppress(BadValue):
        return cells.code(value, "value").casefold() in values
    return False


def _meaning(statuses: dict[str, str], value: Any) -> str:
    code = cells.text(value, "status")
    if code.casefold() not in statuses:
        remedy = "Say what each means with --status CODE=enrolled (or withdrawn, dropped, ignored)."
        raise BadValue("the status is unknown", remedy, code)
    return statuses[code.casefold()]


def _with_status(events: Events, status: Column) -> Events:
    """A dropped row is a drop, unless it has a grade, which stays. A withdrawn one without a grade has a W."""
    row, ungraded = events.kind == Kind.ROW, _holding(events.grade, "")
    dropped = row & _holding(status, "dropped")
    kind = np.where(dropped, np.where(ungraded, Kind.DROP, Kind.GRADE), events.kind).astype(np.uint8)
    codes = np.where(row & ungraded & _holding(status, "withdrawn"), len(events.grade.values), events.grade.codes)
    return replace(events, kind=kind, grade=Column(codes.astype(np.int32), [*events.grade.values, "W"]))


def _with_profiles(events: Events, order: Longs, given: list[Encoded]) -> tuple[Events, Longs]:
    """The events at `order`, each followed by one for each attribute that it gives, and their places in `order`."""
    kind = events.kind[order]
    places = [np.flatnonzero(kind != Kind.PROFILE)]
    parts = [events.take(order[places[0]])]
    for codes, values in given:
        sizes = np.array(list(map(len, values)), np.int64)
        counts = sizes[codes[order]] * (kind != Kind.ERASE)
        places.append(place := np.arange(len(order)).repeat(counts))
        pair = offsets(sizes)[codes[order[place]]] + np.arange(len(place)) - offsets(counts)[place]
        pairs = Column(pair.astype(np.int32), [each for value in values for each in value]).take(slice(None))
        absent, profile = Column(np.zeros(len(place), np.int32), [""]), np.full(len(place), Kind.PROFILE, np.uint8)
        parts.append(replace(events.take(order[place]), kind=profile, course=absent, grade=absent, section=pairs))
    together = np.concatenate(places)
    merged = np.argsort(together, kind="stable")
    return concatenated(parts).take(merged), together[merged]


def _unattributed(bad: dict[int, Fault], student: Column) -> dict[int, Fault]:
    """`bad`, without any value that is also a student's id."""
    ids = {fault.value for fault in bad.values()}.intersection(student.values)
    return {row: fault._replace(value="") if fault.value in ids else fault for row, fault in bad.items()}


def _unpivoted(table: Table, layout: Layout) -> tuple[Table, Layout, Longs]:
    """A gradebook with a row for each cell that is filled, and the row that each came from."""
    rows, codes, grades = [], [], list[Any]()
    for column in map(table.column, layout.gradebook):
        rows.append(np.flatnonzero(~_rows_where(column, cells.is_blank)))
        codes.append(column.codes[rows[-1]] + len(grades))
        grades += column.values
    order = np.argsort(np.concatenate(rows), kind="stable")
    origin = np.concatenate(rows)[order]
    courses = np.arange(len(rows), dtype=np.int32).repeat([len(filled) for filled in rows])
    made = {
        "(course)": Encoded(courses[order], [name.rstrip("_") for name in layout.gradebook]),
        "(grade)": Encoded(np.concatenate(codes)[order], grades),
    }

    def long_column(name: str) -> Encoded:
        if name in made:
            return made[name]
        wide = table.column(name)
        return Encoded(wide.codes[origin], wide.values)

    columns = layout.columns | {"course": ("(course)",), "grade": ("(grade)",)}
    return (
        Table(table.names, len(origin), long_column),
        replace(layout, columns=columns, gradebook=()),
        origin,
    )
