"""From a table to events: the one path that files, frames, dicts and messages share."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from shlex import quote
from typing import Any, NamedTuple, TypeVar

import numpy as np
import polars as pl

from rulefeed.connectors.columns.layout import CHANGE_TYPE, Layout, is_partial
from rulefeed.connectors.columns.names import catalogue, matching
from rulefeed.connectors.events import erasures, gradebooks, profiles
from rulefeed.connectors.events.institutions import Origins
from rulefeed.connectors.formats.table import Encoded, Table, encode
from rulefeed.connectors.values import cells, discretion, times
from rulefeed.connectors.values.cells import BadValue, Cleaners, Fault, is_among, rows_where
from rulefeed.engine.errors import LimitError
from rulefeed.engine.events import Column, Events, Kind, concatenated
from rulefeed.engine.kernels.arrays import Flags, Ints, Longs, offsets
from rulefeed.engine.records import term_labels
from rulefeed.engine.records.courses import MAX_COURSES

Clean = TypeVar("Clean")

_NO_COURSE = Fault("the course is blank", "Only an erase or a profile may leave it out.")
_NO_GRADE = Fault("no field is known to be the grade", 'Name it with --column grade=NAME, or send "grade": null.')
_NO_ATTRIBUTES = Fault("the profile has no attributes", 'Add them, as in "attributes": {"programme": "CS"}')


class Matches(NamedTuple):
    """The rows, good or bad, that `where` kept and passed over. An erasure that is exempt from it is in neither."""

    kept: int = 0
    passed_over: int = 0


class Parsed(NamedTuple):
    events: Events
    rows: Longs  # The row that each event came from.
    bad: dict[int, Fault]  # By row.
    layouts: list[Layout]
    spellings: list[Any]  # The courses as they were given.
    sequence: Longs | None = None  # By event, if a column of that role put them in order.
    matches: Matches = Matches()
    origins: tuple[Origins, ...] = ()

    def within(self, origin: Longs) -> "Parsed":
        """The same, for rows that were made from the rows `origin`. One bad piece spoils its whole origin."""
        origins = tuple(each.within(origin) for each in self.origins)
        moved = self._replace(rows=origin[self.rows], bad={}, origins=origins)
        return moved.spoiled({int(origin[row]): fault for row, fault in self.bad.items()})

    def spoiled(self, faults: dict[int, Fault]) -> "Parsed":
        """With more bad rows, and without their events."""
        if not faults:
            return self
        good = ~np.isin(self.rows, list(faults))
        sequence = None if self.sequence is None else self.sequence[good]
        return self._replace(
            events=self.events.take(good), rows=self.rows[good], bad=faults | self.bad, sequence=sequence
        )


def check_course_count(courses: int) -> None:
    if courses > MAX_COURSES:
        raise LimitError(f"There are more than {MAX_COURSES:,} courses. Check the course column.")


def parse(table: Table, layout: Layout, cleaners: Cleaners) -> Parsed:
    """The events of the good rows, and the fault of each bad one. Each distinct value is cleaned once."""
    if layout.gradebook:
        long, long_layout, origin = gradebooks.unpivoted(table, layout, layout.gradebook, cleaners.percent)
        parsed = parse(long, long_layout, cleaners).within(origin)
        parsed = parsed._replace(bad={row: gradebooks.with_advice(fault) for row, fault in parsed.bad.items()})
        # A student or a course with no grade at all is in no event.
        return parsed._replace(events=parsed.events.take(slice(None)), layouts=[layout])

    raw = _raw_fields(table, layout)
    spellings = raw["course"].values if "course" in raw else []
    check_course_count(len(spellings))
    fields = _Fields(raw, table.size)
    events, attributes = _events(fields, table, layout, cleaners)
    rows = np.arange(table.size)
    is_filtered = layout.scope or layout.where or layout.role_column or "status" in raw
    if not (fields.bad or attributes or is_filtered or "sequence" in raw):
        return Parsed(events, rows, {}, [layout], spellings, origins=_origins(table, layout, events, rows))

    wanted, matches = _wanted(fields, table, layout, events)
    if "status" in raw:
        status = fields.text("status", partial(_meaning, layout.statuses))
        wanted &= ~(_holding(status, "ignored") & (events.kind == Kind.ROW))
        events = _with_status(events, status)
    sequence = fields.numbers("sequence", cells.sequence, np.int64)
    bad = _discreet({row: fault for row, fault in fields.bad.items() if wanted[row]}, events.student)
    wanted[list(bad)] = False
    rows = rows[wanted]
    origins = _origins(table, layout, events, rows)
    order = rows
    if "sequence" in raw and CHANGE_TYPE not in table.names:  # Changes to a database are in order already.
        order = rows[in_sequence(events.take(rows), sequence[rows])]
    events, places = _with_profiles(events, order, attributes) if attributes else (events.take(order), slice(None))
    numbers = sequence[order][places] if "sequence" in raw else None
    return Parsed(events, order[places], bad, [layout], spellings, numbers, matches, origins)


def in_sequence(events: Events, numbers: Longs, is_fixed: Flags | bool = False) -> Longs:
    """The order of events by their sequence numbers, in which a blank is 0.

    An erasure with no number, and an event that `is_fixed`, keeps its place among its student's events. Otherwise it
    would come before the rows that it is meant for.
    """
    is_fixed = is_fixed | (events.kind == Kind.ERASE.value) & (numbers == 0)
    if not is_fixed.any():
        return numbers.argsort(kind="stable")
    student = pl.Series(events.student.values, dtype=pl.String).gather(events.student.codes)
    frame, fixed = pl.DataFrame({"student": student, "fixed": is_fixed}), pl.col("fixed").cast(pl.Int64)
    stretch = frame.select((2 * fixed.cum_sum() - fixed).over("student")).to_series()  # A fixed event has its own.
    return np.lexsort([numbers, stretch.to_numpy()])


def empty_rows(table: Table) -> Flags:
    empty = np.ones(table.size, bool)
    for name in table.names:
        if empty.any():
            empty &= rows_where(table.column(name), cells.is_blank)
    return empty


class _Fields:
    """Cleans raw columns, and keeps the first fault of each row."""

    def __init__(self, raw: dict[str, Encoded], size: int) -> None:
        self.raw, self._size = raw, size
        self.bad: dict[int, Fault] = {}

    def text(self, role: str, clean: Callable[[Any], str]) -> Column:
        if role not in self.raw:
            return Column(np.zeros(self._size, np.int32), [""])
        return Column(*self._cleaned(self.raw[role], clean, ""))

    def students(self) -> Column:
        codes, values = self.raw["student"]
        return Column(codes, values) if cells.are_plain_ids(values) else self.text("student", cells.student)

    def numbers(self, role: str, clean: Callable[[Any], int], dtype: type) -> Any:
        """They are 0 where there is none. Zeros that are never written take no memory."""
        if role not in self.raw:
            return np.zeros(self._size, dtype)
        codes, values = self._cleaned(self.raw[role], clean, 0)
        return np.array(values, dtype).take(codes)

    def times(self) -> Any:
        if "time" in self.raw and (moments := times.read_alike(self.raw["time"].values)) is not None:
            return moments.take(self.raw["time"].codes)
        return self.numbers("time", times.read, np.int64)

    def attributes(self, table: Table, layout: Layout) -> list[Encoded]:
        """For each column that gives attributes, a tuple of `name=value` in each row. The object's column is last."""
        cleaners: list[tuple[str, Callable[[Any], tuple[str, ...]]]] = [
            (column, partial(profiles.from_cell, name)) for name, column in layout.attributes.items()
        ]
        cleaners += [(layout.profile, profiles.from_object)] if layout.profile else []
        absent: tuple[str, ...] = ()
        return [Encoded(*self._cleaned(table.column(column), clean, absent)) for column, clean in cleaners]

    def blame(self, rows: Flags, fault: Fault, quoting: Encoded | None = None) -> None:
        places = np.flatnonzero(rows).tolist()
        faults = dict.fromkeys(places, fault)
        if quoting:
            faults = {row: fault._replace(value=str(quoting.values[quoting.codes[row]] or "")) for row in places}
        self.bad = faults | self.bad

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


def _raw_fields(table: Table, layout: Layout) -> dict[str, Encoded]:
    """The cells of each role. A subject or a year completes the courses or terms that need it."""
    raw = dict(zip(layout.columns, table.each(layout.columns.values()), strict=True))
    for role, qualifier in layout.qualifiers.items():
        if layout.columns[role][0] == qualifier:
            whole = [value if is_partial(role, value[-1]) else value[-1] for value in raw[role].values]
            raw[role] = raw[role]._replace(values=whole)
    if "time" in raw and not layout.records:
        raw["time"] = raw["time"]._replace(values=times.from_spreadsheet(raw["time"].values))
    names = layout.columns.get("term", ())
    if len(names) == 2 and len(years := matching(catalogue()["usual"]["year"], names)) == 1:
        spelt = partial(_with_year, names.index(years[0]), bool(matching(catalogue()["academic_year"], years)))
        raw["term"] = raw["term"]._replace(values=list(map(spelt, raw["term"].values)))
    return raw


def _with_year(place: int, is_academic: bool, value: Any) -> Any:
    """A year and a part of it as one term. `place` says which of the two is the year."""
    with suppress(BadValue):
        if isinstance(value, tuple) and all(parts := [cells.code(part, "term") for part in value]):
            return term_labels.with_year(parts[place], parts[1 - place], is_academic) or value
    return value


def _events(fields: _Fields, table: Table, layout: Layout, cleaners: Cleaners) -> tuple[Events, list[Encoded]]:
    """An event for every row, good or bad, and the attributes that the rows give."""
    kind = fields.numbers("type", cleaners.kind, np.uint8)
    student, course = fields.students(), fields.text("course", cleaners.course)
    attributes = fields.attributes(table, layout)
    if "" in course.values:
        blank = _holding(course, "")
        if attributes:  # A row with attributes is a profile if it has no course: in its table, or beside their object.
            has_some = rows_where(attributes[-1], bool) if layout.profile else "course" not in fields.raw
            kind[blank & (kind == Kind.ROW) & has_some] = Kind.PROFILE
        fields.blame(blank & (kind != Kind.ERASE) & (kind != Kind.PROFILE), _NO_COURSE)
    if layout.unread and "grade" not in fields.raw and CHANGE_TYPE not in table.names:  # It may have another name.
        fields.blame(kind == Kind.GRADE, _NO_GRADE)
    if not attributes and np.count_nonzero(kind == Kind.PROFILE.value):
        fields.blame(kind == Kind.PROFILE, _NO_ATTRIBUTES)
    events = Events(
        kind,
        student,
        course,
        fields.text("term", cleaners.term),
        fields.text("grade", cleaners.grade),
        fields.text("section", cleaners.section),
        fields.times(),
    )
    if np.count_nonzero(kind == Kind.ERASE.value):
        for rows, fault in erasures.ambiguous(table, layout, events):
            fields.blame(rows, fault)
    return events, attributes


def _wanted(fields: _Fields, table: Table, layout: Layout, events: Events) -> tuple[Flags, Matches]:
    """The rows that pass `where`, and that a preset takes for a student's.

    A student's erasure is held back only by a filter that says whose records these are. Any erasure that leaves
    such a filter's cell blank is let through, to be refused.
    """
    is_erasure = events.kind == Kind.ERASE
    of_student = is_erasure & _holding(events.course, "")
    kept, wanted = np.ones(table.size, bool), np.ones(table.size, bool)
    for name, values in layout.where.items():
        column = table.column(name)
        passes = rows_where(column, partial(is_among, values))
        kept &= passes
        wanted &= passes | (is_erasure & rows_where(column, cells.is_blank) if name in layout.scope else of_student)
    matches = Matches(int(kept.sum()), int((~wanted).sum())) if layout.where else Matches()
    if layout.role_column:
        name, students, others = layout.role_column
        column = table.column(name)
        wanted &= ~rows_where(column, partial(is_among, others)) | of_student
        remedy = f"Name each role that is a student's, as in --where {quote(f'{name}=ROLE')}. The rest are left out."
        unknown = ~rows_where(column, partial(is_among, students)) & ~of_student
        fields.blame(unknown, Fault("the role is unknown", remedy), column)
    return wanted, matches


def _origins(table: Table, layout: Layout, events: Events, rows: Longs) -> tuple[Origins, ...]:
    return tuple(
        Origins(name, layout.columns["student"], table.column(name), events, rows) for name in layout.institutions
    )


def _holding(column: Column, value: str) -> Flags:
    return rows_where(column, value.__eq__)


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


def _discreet(bad: dict[int, Fault], student: Column) -> dict[int, Fault]:
    """`bad`, without the values that could be a student's id."""
    if not (quoting := [row for row, fault in bad.items() if fault.value]):
        return bad
    values = Column(*encode([bad[row].value for row in quoting]))
    shown = discretion.showable(values, student._replace(codes=student.codes[quoting]), discretion.is_mark)
    return {row: fault if fault.value in shown else fault._replace(value="") for row, fault in bad.items()}
