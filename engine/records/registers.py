"""Registers: the rows in which the records are kept, and the kernel through which events write them.

A register is a value and the time of its last write. Copying rows in and out takes no kernel, so a reader of a state
never loads Numba.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rulefeed.engine.events import NO_TIME, Kind
from rulefeed.engine.kernels.arrays import Bytes, Flags, Ints, Longs, distinct, grown, offsets
from rulefeed.engine.kernels.jit import inner_kernel, kernel

COURSE, TERM, SECTION, GRADE, ENROLLED = range(5)
"""The columns of `Registers.rows`."""
ENROLLED_AT, GRADED_AT = range(2)
"""The columns of `Registers.times`."""
BLANK, HELD = range(2)
"""The columns of `Uses`."""

EVERY_SECTION = -1
_SPARE_ROWS = 8


class Registers(NamedTuple):
    """Student `s` has `size[s]` rows from `start[s]` on, in no order, and at most one for a course, term and section.

    An attempt has a row for each section that it is enrolled in. The row of section 0 (none) also holds its grade, and
    that of `EVERY_SECTION` the time of its last drop that named no section. A row that holds neither a value nor a time
    is deleted.
    """

    rows: Ints
    times: Longs  # beside each row: when its two registers were last written
    start: Longs
    size: Ints

    def held(self) -> Flags:
        """The rows that are enrolled or graded. The others only remember when they were cleared."""
        return (self.rows[:, GRADE] | self.rows[:, ENROLLED]) > 0


class Tails(NamedTuple):
    """The ends of some students' rows: the `k`th student keeps `kept[k]` rows, and has `added[k]` of these next."""

    students: Ints
    kept: Ints
    added: Ints
    rows: Ints
    times: Longs | None  # `None` if they are all untimed


class Uses(NamedTuple):
    """A row for each name's number, which counts the blank rows that have it and then the held ones.

    The row of the empty name means nothing.
    """

    course: Longs
    term: Longs
    section: Longs
    grade: Longs


class Writable(NamedTuple):
    """A table's registers, with what the kernel keeps in step with them. Each student has room for the batch."""

    rows: Ints
    times: Longs
    start: Longs
    size: Ints
    kept: Ints  # by student: so many of their first rows are as they were before the batch
    uses: Uses


def _no_registers() -> Registers:
    return Registers(np.zeros((0, 5), np.int32), np.zeros((0, 2), np.int64), np.zeros(1, int), np.zeros(1, np.int32))


@dataclass
class RegisterTable:
    """Registers that can grow: each student's rows lie together, with some room after them."""

    registers: Registers = field(default_factory=_no_registers)
    timed: bool = False  # Most records have no times, and pages of zeros that are never written take no memory.

    def __post_init__(self) -> None:
        self._room, self._kept = self.registers.size.copy(), np.zeros(0, np.int32)
        self._end = len(self.registers.rows)
        self._uses: Uses | None = None

    def admit(self, students: int) -> None:
        """Let the table have so many students. New ones have no rows."""
        rows, times, start, size = self.registers
        self.registers = Registers(rows, times, grown(start, students), grown(size, students))
        self._room = grown(self._room, students)

    def of(self, students: Ints) -> Registers:
        """A packed copy of these students' rows, numbered from 0."""
        _, _, size, rows, times = self.tails(students, np.zeros(len(students), np.int32))
        return Registers(rows, np.zeros((len(rows), 2), np.int64) if times is None else times, offsets(size), size)

    def tails(self, students: Ints, kept: Ints) -> Tails:
        """A copy of these students' rows, but for the first `kept` of each."""
        rows, times, start, size = self.registers
        added = size[students] - kept
        places = _stretches(start[students] + kept, added)
        return Tails(students, kept, added, rows.take(places, 0), times.take(places, 0) if self.timed else None)

    def written(self, students: Ints) -> Tails:
        """What the last batch changed in the rows of its students."""
        return self.tails(students, np.minimum(self._kept[students], self.registers.size[students]))

    def overwrite(self, pieces: Sequence[Tails]) -> None:
        """Put these ends in place, one after another."""
        needed = np.zeros(len(self._room), np.int32)
        for piece in pieces:
            needed[piece.students] = np.maximum(needed[piece.students], piece.kept + piece.added)
        students = distinct(np.concatenate([np.zeros(0, np.int32), *(piece.students for piece in pieces)]))
        self._make_room(students, needed[students], spare=self._end > 0)
        for piece in pieces:
            self.timed |= piece.times is not None
            self._put(piece)

    def begin_batch(self, students: Ints, more: Longs) -> None:
        """Prepare for a batch that gives each student at most `more` rows."""
        self._make_room(students, self.registers.size[students] + more, spare=True)
        self._kept = grown(self._kept, len(self._room))
        self._kept[students] = self.registers.size[students]

    def writable(self, names: Sequence[int]) -> Writable:
        """`names` has the length of each of `Uses`."""
        return Writable(*self.registers, self._kept, self.uses(names))

    def uses(self, names: Sequence[int]) -> Uses:
        """They are counted when first asked for, and the kernel keeps them from then on."""
        if self._uses is None:
            self._uses = Uses(*(np.zeros((size, 2), np.int64) for size in names))
            _count_uses(Writable(*self.registers, self._kept, self._uses))
        self._uses = Uses(*map(grown, self._uses, names))
        return self._uses

    def renumber(self, column: int, old: int, new: int) -> Ints:
        """Give a name another number in every row, as part of a batch. Gives the students who have such a row."""
        rows, _, start, size = self.registers
        places = _stretches(start, size)
        has_it = rows[places, column] == old
        rows[places[has_it], column] = new
        students: Ints = distinct(np.arange(len(size), dtype=np.int32).repeat(size)[has_it])
        self._kept[students], self._uses = 0, None
        return students

    def _make_room(self, students: Ints, needed: NDArray[Any], spare: bool) -> None:
        """Move students who need more room to the end. If that is full, move everyone to new arrays."""
        cramped = needed > self._room[students]
        if not cramped.any():
            return
        rows, times, start, size = self.registers
        movers, needed = students[cramped], needed[cramped]
        self._room[movers] = needed + spare * (needed // 2 + _SPARE_ROWS)
        if self._end + self._room[movers].sum() > len(rows):
            movers, self._end = np.arange(len(size), dtype=np.int32), 0
            length = 2 * int(self._room.sum())
            rows, times = np.empty((length, 5), np.int32), np.zeros((length, 2), np.int64)
        moved = self.tails(movers, np.zeros(len(movers), np.int32))
        places = self._end + offsets(self._room[movers])
        start[movers], self._end = places[:-1], int(places[-1])
        self.registers = Registers(rows, times, start, size)
        self._put(moved)

    def _put(self, piece: Tails) -> None:
        rows, times, start, size = self.registers
        places = _stretches(start[piece.students] + piece.kept, piece.added)
        _whole(rows)[places] = _whole(np.ascontiguousarray(piece.rows))
        if self.timed:
            times[places] = NO_TIME if piece.times is None else piece.times
        size[piece.students] = piece.kept + piece.added


def _stretches(starts: Longs, sizes: Ints) -> Longs:
    """The numbers from each start on, `sizes` of them, end to end."""
    ends = offsets(sizes)
    numbers: Longs = (starts - ends[:-1]).repeat(sizes)
    numbers += np.arange(ends[-1])
    return numbers


def _whole(rows: Ints) -> NDArray[np.void]:
    """Each row as one element, which NumPy copies several times as fast as five numbers."""
    return rows.view(np.dtype((np.void, rows.shape[1] * rows.itemsize)))[:, 0]


class Writes(NamedTuple):
    """A batch of events as numbers. A profile event has its attribute for a course, and its value for a grade."""

    kind: Bytes
    place: Ints  # of its student among the batch's
    course: Ints
    term: Ints
    section: Ints
    grade: Ints
    time: Longs


@kernel
def write(attempts: Writable, profiles: Writable, batch: Writes, students: Ints, erased_at: Longs) -> int:
    """Apply events in order. Returns how many would have changed a register, but were older than its last write.

    `erased_at` has by place the time of the student's latest erasure, before which all events are ignored. An erasure
    itself never loses on time.
    """
    outdated = 0
    for event in range(len(batch.kind)):
        kind, place, time = batch.kind[event], batch.place[event], batch.time[event]
        student, course, term = students[place], batch.course[event], batch.term[event]
        section, grade, lost = batch.section[event], batch.grade[event], False
        if kind == Kind.ERASE and course == 0:
            erased_at[place] = max(erased_at[place], time)
            _delete_rows(attempts, student, False)
            _delete_rows(profiles, student, False)
        elif kind == Kind.ERASE:
            _erase_attempt(attempts, student, course, term, time)
        elif _is_before(time, erased_at[place]):
            lost = True
        elif kind == Kind.PROFILE:
            lost = _set_attribute(profiles, student, course, term, grade, time)
        elif kind == Kind.DROP or kind == Kind.DELETE:
            lost = _drop(attempts, student, course, term, section, time)
            if kind == Kind.DELETE and not _is_enrolled(attempts, student, course, term):
                lost |= _set(attempts, student, _row(attempts, student, course, term, 0), GRADE, 0, time)
            _delete_rows(attempts, student, True)
        else:
            row = _row(attempts, student, course, term, 0 if kind == Kind.GRADE else section)
            if kind != Kind.GRADE:
                lost = _set(attempts, student, row, ENROLLED, 1, time)
            if kind == Kind.GRADE or (kind == Kind.ROW and grade != 0):
                if attempts.rows[row, SECTION] != 0:
                    row = _row(attempts, student, course, term, 0)
                lost |= _set(attempts, student, row, GRADE, grade, time)
                if grade == 0:
                    _delete_rows(attempts, student, True)
        outdated += lost
    return outdated


@inner_kernel
def _drop(table: Writable, student: int, course: int, term: int, section: int, time: int) -> bool:
    """A drop with no section clears them all. One with a section also clears an enrolment that named none."""
    if time != NO_TIME:  # These rows keep the time, for an older enrolment that has yet to arrive.
        _row(table, student, course, term, section if section else EVERY_SECTION)
        if section:
            _row(table, student, course, term, 0)
    lost = False
    for row in range(table.start[student], table.start[student] + table.size[student]):
        own = table.rows[row, SECTION]
        if _is_of(table, row, course, term) and (section == 0 or own == 0 or own == section):
            lost |= _set(table, student, row, ENROLLED, 0, time)
    return lost


@inner_kernel
def _is_enrolled(table: Writable, student: int, course: int, term: int) -> bool:
    sections = 0
    for row in range(table.start[student], table.start[student] + table.size[student]):
        sections += _is_of(table, row, course, term) and table.rows[row, ENROLLED] != 0
    return sections > 0


@inner_kernel
def _erase_attempt(table: Writable, student: int, course: int, term: int, time: int) -> None:
    """Clear its registers whatever their times. They keep the later of the two, so that older events stay out."""
    if time != NO_TIME:
        _row(table, student, course, term, EVERY_SECTION)
        _row(table, student, course, term, 0)
    for row in range(table.start[student], table.start[student] + table.size[student]):
        if _is_of(table, row, course, term):
            _set(table, student, row, ENROLLED, 0, max(time, table.times[row, ENROLLED_AT]))
            _set(table, student, row, GRADE, 0, max(time, table.times[row, GRADED_AT]))
    _delete_rows(table, student, True)


@inner_kernel
def _set_attribute(table: Writable, student: int, attribute: int, term: int, value: int, time: int) -> bool:
    """Value 0 clears the attribute in every term. As with a drop of every section, a row keeps the time of that."""
    cleared_at = NO_TIME
    for row in range(table.start[student], table.start[student] + table.size[student]):
        if _is_of(table, row, attribute, 0):
            cleared_at = table.times[row, ENROLLED_AT]
    if _is_before(time, cleared_at):
        return value != 0
    own = _row(table, student, attribute, term, 0)
    lost = _set(table, student, own, GRADE, value, time)
    if value == 0:
        _set(table, student, own, ENROLLED, 0, time)
        for row in range(table.start[student], table.start[student] + table.size[student]):
            if table.rows[row, COURSE] == attribute:
                lost |= _set(table, student, row, GRADE, 0, time)
        _delete_rows(table, student, True)
    return lost


@inner_kernel
def _is_before(time: int, other: int) -> bool:
    return NO_TIME < time < other


@inner_kernel
def _is_of(table: Writable, row: int, course: int, term: int) -> bool:
    return bool(table.rows[row, COURSE] == course and table.rows[row, TERM] == term)


@inner_kernel
def _set(table: Writable, student: int, row: int, register: int, value: int, time: int) -> bool:
    """The last write wins. An untimed one applies, and keeps the register's time. True if a new value has lost."""
    clock, old = GRADED_AT if register == GRADE else ENROLLED_AT, table.rows[row, register]
    if _is_before(time, table.times[row, clock]):
        return bool(value != old)
    if value != old or time > table.times[row, clock]:
        _count_row(table, row, -1)
        table.rows[row, register] = value
        _count_row(table, row, 1)
        _stamp(table, row, clock, max(table.times[row, clock], time))
        table.kept[student] = min(table.kept[student], row - table.start[student])
    return False


@inner_kernel
def _stamp(table: Writable, row: int, clock: int, time: int) -> None:
    """Writing a zero over a zero would make its page take memory."""
    if table.times[row, clock] != time:
        table.times[row, clock] = time


@inner_kernel
def _row(table: Writable, student: int, course: int, term: int, section: int) -> int:
    """That row. If it is missing it is added, as last written by the last drop of every section."""
    rows, start, dropped_at = table.rows, table.start[student], NO_TIME
    end = start + table.size[student]
    for row in range(end - 1, start - 1, -1):
        if _is_of(table, row, course, term):
            if rows[row, SECTION] == section:
                return row
            if rows[row, SECTION] == EVERY_SECTION:
                dropped_at = table.times[row, ENROLLED_AT]
    table.size[student] += 1
    rows[end, COURSE], rows[end, TERM], rows[end, SECTION] = course, term, section
    rows[end, GRADE] = rows[end, ENROLLED] = 0
    _stamp(table, end, ENROLLED_AT, dropped_at)
    _stamp(table, end, GRADED_AT, NO_TIME)
    _count_row(table, end, 1)
    return int(end)


@inner_kernel
def _delete_rows(table: Writable, student: int, only_blank: bool) -> None:
    """The student's last row takes the place of each that goes."""
    rows, times, start = table.rows, table.times, table.start[student]
    for row in range(start + table.size[student] - 1, start - 1, -1):
        is_blank = not (rows[row, GRADE] or rows[row, ENROLLED] or times[row, ENROLLED_AT] or times[row, GRADED_AT])
        if is_blank or not only_blank:
            _count_row(table, row, -1)
            table.size[student] -= 1
            table.kept[student] = min(table.kept[student], row - start)
            last = start + table.size[student]
            for column in range(5):
                rows[row, column] = rows[last, column]
            for clock in range(2):
                _stamp(table, row, clock, times[last, clock])


@inner_kernel
def _count_row(table: Writable, row: int, step: int) -> None:
    rows, uses = table.rows, table.uses
    kind = HELD if rows[row, GRADE] or rows[row, ENROLLED] else BLANK
    uses.course[rows[row, COURSE], kind] += step
    uses.term[rows[row, TERM], kind] += step
    uses.section[max(rows[row, SECTION], 0), kind] += step
    uses.grade[rows[row, GRADE], kind] += step


@kernel
def _count_uses(table: Writable) -> None:
    for student, start in enumerate(table.start):
        for row in range(start, start + table.size[student]):
            _count_row(table, row, 1)


@kernel
def find_holders(registers: Registers, term: int, students: Ints, found: Ints) -> int:
    """Fill `found` with those of `students` who have an attempt in this term. Returns how many it now has."""
    rows, count = registers.rows, 0
    for student in students:
        for row in range(registers.start[student], registers.start[student] + registers.size[student]):
            if count < len(found) and rows[row, TERM] == term and (rows[row, GRADE] or rows[row, ENROLLED]):
                found[count] = student
                count += 1
                break
        if count == len(found):
            break
    return count
