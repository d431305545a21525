"""Registers: the rows in which the records are kept, and the kernel through which events write them.

A register is a value and the time of its last write. An attempt has two, `enrolled` and `grade`.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rulefeed.engine.events import NO_TIME, Kind
from rulefeed.engine.kernels.arrays import Bytes, Flags, Ints, Longs
from rulefeed.engine.kernels.jit import inner_kernel, kernel, prefetch, unsigned

NAMED = ("course", "term", "section", "grade")
"""The fields of a row that hold the number of a name."""

ROW = np.dtype([(name, np.int32) for name in (*NAMED, "enrolled")])
TIMES = np.dtype([("enrolled", np.int64), ("grade", np.int64)])
USE = np.dtype([("held", np.int64), ("blank", np.int64)])
Structured = NDArray[Any]

EVERY_SECTION = -1
_AHEAD, _ROWS_AHEAD = 8, 48  # Students lie far apart in memory, so their first rows are asked for some events ahead.


class Registers(NamedTuple):
    """Student `s` has `size[s]` rows from `start[s]` on, in no order, and at most one for a course, term and section.

    An attempt has a row for each section that it is enrolled in. The row of section 0 (none) also holds its grade, and
    that of `EVERY_SECTION` the time of its last drop that named no section. A row that holds neither a value nor a time
    is deleted.
    """

    rows: Structured  # of `ROW`
    times: Structured  # of `TIMES`, beside each row: when its two registers were last written
    start: Longs
    size: Ints

    def held(self) -> Flags:
        """The rows that are enrolled or graded. The others only remember when they were cleared."""
        return np.asarray((self.rows["grade"] | self.rows["enrolled"]) > 0)


class Uses(NamedTuple):
    """By the number of a name, a `USE`: how many rows have it. That of the empty name means nothing."""

    course: Structured
    term: Structured
    section: Structured
    grade: Structured


class Writable(NamedTuple):
    """A table's registers, with what the kernel keeps in step with them. Each student has room for the batch."""

    rows: Structured
    times: Structured
    start: Longs
    size: Ints
    kept: Ints  # by student: so many of their first rows are as they were before the batch
    uses: Uses
    timed: bool  # Otherwise all of `times` is 0.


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
        if event + _AHEAD < len(batch.kind) and batch.place[event + _AHEAD] != batch.place[event + _AHEAD - 1]:
            soon = students[batch.place[event + _AHEAD]]
            for row in range(0, min(attempts.size[soon] + 6, _ROWS_AHEAD), 3):
                prefetch(attempts.rows[attempts.start[soon] + row :])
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
                lost |= _set_grade(attempts, student, _row(attempts, student, course, term, 0), 0, time)
            _delete_rows(attempts, student, True)
        elif section == 0 and time == NO_TIME and (grade or kind != Kind.GRADE) and _is_new(attempts, student, course):
            _append(attempts, student, course, term, 0, grade * (kind != Kind.ENROL), kind != Kind.GRADE)
        else:
            row = _row(attempts, student, course, term, 0 if kind == Kind.GRADE else section)
            if kind != Kind.GRADE:
                lost = _set_enrolled(attempts, student, row, 1, time)
            if kind == Kind.GRADE or (kind == Kind.ROW and grade != 0):
                if attempts.rows[row]["section"] != 0:
                    row = _row(attempts, student, course, term, 0)
                lost |= _set_grade(attempts, student, row, grade, time)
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
        own = table.rows[row]["section"]
        if _is_of(table, row, course, term) and (section == 0 or own == 0 or own == section):
            lost |= _set_enrolled(table, student, row, 0, time)
    return lost


@inner_kernel
def _is_enrolled(table: Writable, student: int, course: int, term: int) -> bool:
    sections = 0
    for row in range(table.start[student], table.start[student] + table.size[student]):
        sections += _is_of(table, row, course, term) and table.rows[row]["enrolled"] != 0
    return sections > 0


@inner_kernel
def _erase_attempt(table: Writable, student: int, course: int, term: int, time: int) -> None:
    """Clear its registers whatever their times. They keep the later of the two, so that older events stay out."""
    if time != NO_TIME:
        _row(table, student, course, term, EVERY_SECTION)
        _row(table, student, course, term, 0)
    for row in range(table.start[student], table.start[student] + table.size[student]):
        if _is_of(table, row, course, term):
            _set_enrolled(table, student, row, 0, max(time, table.times[row]["enrolled"]))
            _set_grade(table, student, row, 0, max(time, table.times[row]["grade"]))
    _delete_rows(table, student, True)


@inner_kernel
def _set_attribute(table: Writable, student: int, attribute: int, term: int, value: int, time: int) -> bool:
    """Value 0 clears the attribute in every term. As with a drop of every section, a row keeps the time of that."""
    cleared_at = NO_TIME
    for row in range(table.start[student], table.start[student] + table.size[student]):
        if _is_of(table, row, attribute, 0):
            cleared_at = table.times[row]["enrolled"]
    if _is_before(time, cleared_at):
        return value != 0
    own = _row(table, student, attribute, term, 0)
    lost = _set_grade(table, student, own, value, time)
    if value == 0:
        _set_enrolled(table, student, own, 0, time)
        for row in range(table.start[student], table.start[student] + table.size[student]):
            if table.rows[row]["course"] == attribute:
                lost |= _set_grade(table, student, row, 0, time)
        _delete_rows(table, student, True)
    return lost


@inner_kernel
def _is_before(time: int, other: int) -> bool:
    return NO_TIME < time < other


@inner_kernel
def _is_of(table: Writable, row: int, course: int, term: int) -> bool:
    return bool(table.rows[row]["course"] == course and table.rows[row]["term"] == term)


@inner_kernel
def _set_enrolled(table: Writable, student: int, row: int, value: int, time: int) -> bool:
    """The last write wins. An untimed one applies, and keeps the register's time. True if a new value has lost."""
    own, times = table.rows[row], table.times[row]
    if _is_before(time, times["enrolled"]):
        return bool(value != own["enrolled"])
    _store(table, student, row, value, own["grade"], max(times["enrolled"], time), times["grade"])
    return False


@inner_kernel
def _set_grade(table: Writable, student: int, row: int, value: int, time: int) -> bool:
    """Likewise."""
    own, times = table.rows[row], table.times[row]
    if _is_before(time, times["grade"]):
        return bool(value != own["grade"])
    _store(table, student, row, own["enrolled"], value, times["enrolled"], max(times["grade"], time))
    return False


@inner_kernel
def _store(
    table: Writable, student: int, row: int, enrolled: int, grade: int, enrolled_at: int, graded_at: int
) -> None:
    own = table.rows[row]
    if _stamp(table, row, enrolled_at, graded_at) or enrolled != own["enrolled"] or grade != own["grade"]:
        _count_row(table, row, -1)
        own["enrolled"], own["grade"] = enrolled, grade
        _count_row(table, row, 1)
        table.kept[student] = min(table.kept[student], row - table.start[student])


@inner_kernel
def _stamp(table: Writable, row: int, enrolled_at: int, graded_at: int) -> bool:
    """True if a time has changed. Writing a zero over a zero would make its page take memory."""
    times = table.times[row]
    if times["enrolled"] == enrolled_at and times["grade"] == graded_at:
        return False
    times["enrolled"], times["grade"] = enrolled_at, graded_at
    return True


@inner_kernel
def _row(table: Writable, student: int, course: int, term: int, section: int) -> int:
    """That row. If it is missing it is added, as last written by the last drop of every section."""
    rows, start, dropped_at = table.rows, table.start[student], NO_TIME
    end = start + table.size[student]
    for row in range(end - 1, start - 1, -1):
        if _is_of(table, row, course, term):
            if rows[row]["section"] == section:
                return row
            if rows[row]["section"] == EVERY_SECTION:
                dropped_at = table.times[row]["enrolled"]
    _append(table, student, course, term, section, 0, 0)
    _stamp(table, end, dropped_at, NO_TIME)
    return int(end)


@inner_kernel
def _is_new(table: Writable, student: int, course: int) -> bool:
    """Whether the student has no row for this course, as with most events of a history."""
    row, end = table.start[student], table.start[student] + table.size[student]
    while row < end and table.rows[unsigned(row)]["course"] != course:
        row += 1
    return bool(row == end)


@inner_kernel
def _append(table: Writable, student: int, course: int, term: int, section: int, grade: int, enrolled: int) -> None:
    """Add an untimed row."""
    row = table.start[student] + table.size[student]
    own = table.rows[unsigned(row)]
    own["course"], own["term"], own["section"], own["grade"], own["enrolled"] = course, term, section, grade, enrolled
    table.size[student] += 1
    if table.timed:
        _stamp(table, row, NO_TIME, NO_TIME)
    _count_row(table, row, 1)


@inner_kernel
def _delete_rows(table: Writable, student: int, only_blank: bool) -> None:
    """The student's last row takes the place of each that goes."""
    rows, times, start = table.rows, table.times, table.start[student]
    for row in range(start + table.size[student] - 1, start - 1, -1):
        if not only_blank or not (is_held(rows[row]) or times[row]["enrolled"] or times[row]["grade"]):
            _count_row(table, row, -1)
            table.size[student] -= 1
            table.kept[student] = min(table.kept[student], row - start)
            last = start + table.size[student]
            rows[row] = rows[last]
            _stamp(table, row, times[last]["enrolled"], times[last]["grade"])


@inner_kernel
def _count_row(table: Writable, row: int, step: int) -> None:
    own, uses = table.rows[row], table.uses
    _count_use(uses.course[own["course"]], is_held(own), step)
    _count_use(uses.term[own["term"]], is_held(own), step)
    _count_use(uses.section[max(own["section"], 0)], is_held(own), step)
    _count_use(uses.grade[own["grade"]], is_held(own), step)


@inner_kernel
def _count_use(use: Any, held: bool, step: int) -> None:
    if held:
        use["held"] += step
    else:
        use["blank"] += step


@inner_kernel
def is_held(row: Any) -> bool:
    """`Registers.held`, for a kernel."""
    return bool(row["grade"] | row["enrolled"])


@kernel
def count_uses(table: Writable) -> None:
    for student, start in enumerate(table.start):
        for row in range(start, start + table.size[student]):
            _count_row(table, row, 1)


@kernel
def find_holders(registers: Registers, term: int, students: Ints, found: Ints) -> int:
    """Fill `found` with those of `students` who have an attempt in this term. Returns how many it now has."""
    rows, count = registers.rows, 0
    for student in students:
        for row in range(registers.start[student], registers.start[student] + registers.size[student]):
            if count < len(found) and rows[row]["term"] == term and is_held(rows[row]):
                found[count] = student
                count += 1
                break
        if count == len(found):
            break
    return count
