"""The records: each student's attempts, and what an event does to them."""

from dataclasses import dataclass, field
from hashlib import blake2b
from typing import NamedTuple

import numpy as np
import polars as pl

from rulefeed.engine.errors import RefusedEvents
from rulefeed.engine.events import NO_TIME, Column, Events, Kind
from rulefeed.engine.kernels.arrays import Bytes, Flags, Ints, Longs, distinct, grown, offsets
from rulefeed.engine.kernels.jit import inner_kernel, kernel
from rulefeed.engine.records.profiles import Profiles
from rulefeed.engine.vocabulary import Roster, Vocabulary

MAX_ATTEMPTS = 10_000
"""Rows that one student may have. An event searches its student's rows, so this bounds its cost."""

COURSE, TERM, SECTION, GRADE, ENROLLED = range(5)
ENROLLED_AT, GRADED_AT = range(2)
EVERY_SECTION = -1
_SPARE_ROWS = 8


class Registers(NamedTuple):
    """Student `s` has `size[s]` rows from `start[s]` on, in no order.

    An attempt has a row for each section that it is enrolled in. The row of section 0 (none) also holds its
    grade, and that of `EVERY_SECTION` the time of its last drop that named no section. `times` has the last
    write to each row's two registers. A row that holds neither a value nor a time is deleted.
    """

    rows: Ints
    times: Longs
    start: Longs
    size: Ints


class Touched(NamedTuple):
    """What a batch did to the records, for the state to store."""

    students: Ints
    erased: Ints  # those of them with an `erase` event, or with an event from before their erasure
    horizons: dict[bytes, int]


def _no_registers() -> Registers:
    return Registers(np.zeros((0, 5), np.int32), np.zeros((0, 2), np.int64), np.zeros(1, int), np.zeros(1, np.int32))


@dataclass
class Transcripts:
    registers: Registers = field(default_factory=_no_registers)
    students: Roster = field(default_factory=Roster)
    courses: Vocabulary = field(default_factory=Vocabulary)
    terms: Vocabulary = field(default_factory=Vocabulary)
    grades: Vocabulary = field(default_factory=Vocabulary)
    sections: Vocabulary = field(default_factory=Vocabulary)
    secret: bytes = b""
    horizons: dict[bytes, int] = field(default_factory=dict)  # an erased student's keyed hash: when
    profiles: Profiles = field(default_factory=Profiles)

    def __post_init__(self) -> None:
        self._room = self.registers.size.copy()
        self._end = len(self.registers.rows)

    def everyone(self) -> Ints:
        return np.arange(len(self.students.names), dtype=np.int32)

    def register(self, events: Events) -> tuple[Ints, Ints]:
        """The distinct students of a batch, new ones included, and each event's place among them."""
        students, places = np.unique(self.students.numbers(events.student.values), return_inverse=True)
        rows, times, start, size = self.registers
        known = len(self.students.names)
        self.registers = Registers(rows, times, grown(start, known), grown(size, known))
        self._room = grown(self._room, known)
        return students, places.astype(np.int32)[events.student.codes]

    def add(self, events: Events) -> Touched:
        """Write a batch whose students' baskets nobody needs to see beforehand."""
        return self.apply(events, *self.register(events))

    def apply(self, events: Events, students: Ints, places: Ints) -> Touched:
        """Write a batch whose students have been registered."""
        course, term, grade, section = (
            vocabulary.numbers(column.values)[column.codes]
            for vocabulary, column in [
                (self.courses, events.course),
                (self.terms, events.term),
                (self.grades, events.grade),
                (self.sections, _sections(events)),
            ]
        )
        erased = distinct(students[places[events.kind == Kind.ERASE]])
        rows_per_event = 2 if section.any() or (erased.size and events.time.any()) else 1
        self._make_room(students, rows_per_event * np.bincount(places, minlength=len(students)))

        horizon = np.zeros(len(students), np.int64)
        if self.horizons and events.time.any():
            horizon[:] = [self.horizons.get(self._keyed_hash(student), NO_TIME) for student in students]
            is_late = (events.time > NO_TIME) & (events.time < horizon[places])
            erased = distinct(np.append(erased, students[places[is_late]]))
        earlier = horizon.copy()
        self.profiles.apply(events, students, places, earlier)
        batch = _Batch(events.kind, places, course, term, grade, section, events.time)
        stopped = _apply(self.registers, batch, students, horizon)
        if stopped < len(events):
            raise RefusedEvents(
                np.flatnonzero(places[stopped:] == places[stopped]) + stopped,
                f"one student would have more than {MAX_ATTEMPTS:,} attempts. Check the student column",
            )
        moved = {self._keyed_hash(students[at]): int(horizon[at]) for at in np.flatnonzero(horizon > earlier)}
        self.horizons |= moved
        for student in students[~self.held(students) & (students > 0)].tolist():
            self.students.forget(student)
        return Touched(students, erased, moved)

    def held(self, students: Ints) -> Flags:
        """Of whom anything is kept."""
        held: Flags = self.registers.size[students] > 0
        return held | self.profiles.held(students) if self.profiles.columns else held

    def of(self, students: Ints) -> Registers:
        """A packed copy of these students' rows, numbered from 0."""
        size = self.registers.size[students]
        start = offsets(size)
        packed = Registers(np.empty((start[-1], 5), np.int32), np.zeros((start[-1], 2), np.int64), start, size)
        _copy(self.registers, students, packed)
        return packed

    def enrolled(self) -> int:
        """The number of students with an attempt that counts."""
        return int(_count_students(self.registers))

    def frame(self) -> pl.DataFrame:
        """The rows that are enrolled or graded, as text."""
        everyone = self.everyone()
        rows, _, _, size = self.of(everyone)
        columns = {
            "student": (self.students, everyone.repeat(size)),
            "course": (self.courses, rows[:, COURSE]),
            "term": (self.terms, rows[:, TERM]),
            "section": (self.sections, rows[:, SECTION].clip(0)),
            "grade": (self.grades, rows[:, GRADE]),
        }
        text = {name: pl.Series(words.names).gather(numbers) for name, (words, numbers) in columns.items()}
        return pl.DataFrame({**text, "enrolled": rows[:, ENROLLED] > 0}).filter(
            pl.col("enrolled") | (pl.col("grade") != "")
        )

    def _keyed_hash(self, student: int) -> bytes:
        return blake2b(self.students.names[student].encode(), key=self.secret, digest_size=16).digest()

    def _make_room(self, students: Ints, more: Longs) -> None:
        """Move students who may outgrow their room to the end; if that is full, move everyone to new arrays."""
        rows, times, start, size = self.registers
        needed = np.minimum(size[students] + more, MAX_ATTEMPTS + 2)
        cramped = needed > self._room[students]
        if not cramped.any():
            return
        movers = students[cramped]
        self._room[movers] = needed[cramped] + needed[cramped] // 2 + _SPARE_ROWS
        if self._end + self._room[movers].sum() > len(rows):
            movers, self._end = self.everyone(), 0
            length = 2 * int(self._room.sum())
            rows, times = np.empty((length, 5), np.int32), np.zeros((length, 2), np.int64)
        places = self._end + offsets(self._room[movers])
        _copy(self.registers, movers, Registers(rows, times, places, size))
        start[movers], self._end = places[:-1], int(places[-1])
        self.registers = Registers(rows, times, start, size)


def _sections(events: Events) -> Column:
    """Without the attributes that profile events have there."""
    is_profile = events.kind == Kind.PROFILE
    if not is_profile.any():
        return events.section
    codes, values = events.section
    return Column(np.where(is_profile, len(values), codes), [*values, ""]).take(slice(None))


class _Batch(NamedTuple):
    kind: Bytes
    place: Ints
    course: Ints
    term: Ints
    grade: Ints
    section: Ints
    time: Longs


@kernel
def _apply(registers: Registers, batch: _Batch, students: Ints, horizon: Longs) -> int:
    """Apply events in order. Returns how many were applied before a student had too many rows."""
    for event in range(len(batch.kind)):
        kind, place, time = batch.kind[event], batch.place[event], batch.time[event]
        course, term, grade, section = (
            batch.course[event],
            batch.term[event],
            batch.grade[event],
            batch.section[event],
        )
        student = students[place]
        if kind == Kind.PROFILE or _late(time, horizon[place]):
            continue
        if kind == Kind.ERASE and course == 0:
            horizon[place] = max(horizon[place], time)
            _forget(registers, student, time)
        elif kind == Kind.ERASE or (kind == Kind.DROP and section == 0):
            _drop_every_section(registers, student, course, term, time)
        elif kind != Kind.GRADE:
            _write(registers, _row(registers, student, course, term, section), ENROLLED, kind != Kind.DROP, time)
        if kind == Kind.GRADE or (kind == Kind.ROW and grade != 0):
            _write(registers, _row(registers, student, course, term, 0), GRADE, grade, time)
        elif kind == Kind.ERASE and course != 0:
            _write(registers, _row(registers, student, course, term, 0), GRADE, 0, time)
        if kind == Kind.DROP or kind == Kind.ERASE or (kind == Kind.GRADE and grade == 0):
            _delete_blank_rows(registers, student)
        if registers.size[student] > MAX_ATTEMPTS:
            return event
    return len(batch.kind)


@inner_kernel
def _late(time: int, last: int) -> bool:
    return NO_TIME < time < last


@inner_kernel
def _write(registers: Registers, row: int, register: int, value: int, time: int) -> None:
    """The last write wins. An untimed one applies, and keeps the register's time."""
    clock = GRADED_AT if register == GRADE else ENROLLED_AT
    if not _late(time, registers.times[row, clock]):
        registers.rows[row, register] = value
        _stamp(registers, row, clock, max(registers.times[row, clock], time))


@inner_kernel
def _stamp(registers: Registers, row: int, clock: int, time: int) -> None:
    """Most records have no times, and pages of zeros that are never written take no memory."""
    if registers.times[row, clock] != time:
        registers.times[row, clock] = time


@inner_kernel
def _row(registers: Registers, student: int, course: int, term: int, section: int) -> int:
    """That row. If it is missing it is added, as last written by the last drop of every section."""
    rows, start, dropped_at = registers.rows, registers.start[student], NO_TIME
    end = start + registers.size[student]
    for row in range(end - 1, start - 1, -1):
        if rows[row, COURSE] == course and rows[row, TERM] == term:
            if rows[row, SECTION] == section:
                return row
            if rows[row, SECTION] == EVERY_SECTION:
                dropped_at = registers.times[row, ENROLLED_AT]
    registers.size[student] += 1
    rows[end, COURSE], rows[end, TERM], rows[end, SECTION] = course, term, section
    rows[end, GRADE] = rows[end, ENROLLED] = 0
    _stamp(registers, end, ENROLLED_AT, dropped_at)
    _stamp(registers, end, GRADED_AT, NO_TIME)
    return int(end)


@inner_kernel
def _drop_every_section(registers: Registers, student: int, course: int, term: int, time: int) -> None:
    if time != NO_TIME:
        _row(registers, student, course, term, EVERY_SECTION)
    for row in range(registers.start[student], registers.start[student] + registers.size[student]):
        if registers.rows[row, COURSE] == course and registers.rows[row, TERM] == term:
            _write(registers, row, ENROLLED, 0, time)


@inner_kernel
def _forget(registers: Registers, student: int, time: int) -> None:
    """Blank every register that was not written after `time`."""
    for row in range(registers.start[student], registers.start[student] + registers.size[student]):
        for register, clock in ((ENROLLED, ENROLLED_AT), (GRADE, GRADED_AT)):
            if not _late(time, registers.times[row, clock]):
                registers.rows[row, register] = registers.times[row, clock] = 0


@inner_kernel
def _delete_blank_rows(registers: Registers, student: int) -> None:
    rows, times, start = registers.rows, registers.times, registers.start[student]
    for row in range(start + registers.size[student] - 1, start - 1, -1):
        if not (rows[row, GRADE] or rows[row, ENROLLED] or times[row, ENROLLED_AT] or times[row, GRADED_AT]):
            registers.size[student] -= 1
            _copy_row(registers, start + registers.size[student], registers, row)


@kernel
def _count_students(registers: Registers) -> int:
    students = 0
    for student, start in enumerate(registers.start):
        for row in range(start, start + registers.size[student]):
            if registers.rows[row, GRADE] or registers.rows[row, ENROLLED]:
                students += 1
                break
    return students


@inner_kernel
def _copy_row(source: Registers, row: int, target: Registers, place: int) -> None:
    for column in range(5):
        target.rows[place, column] = source.rows[row, column]
    for clock in range(2):
        _stamp(target, place, clock, source.times[row, clock])


@kernel
def _copy(source: Registers, students: Ints, target: Registers) -> None:
    """Copy the rows of `students[k]` to `target.start[k]`."""
    for at, student in enumerate(students):
        for row in range(source.size[student]):
            _copy_row(source, source.start[student] + row, target, target.start[at] + row)
