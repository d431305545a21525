"""How a batch changes the pairs of courses that students have, as keys and amounts for the `pairs` summary.

A pair is counted with the later of its two rows. So the rows that a student's transcript starts with, before the first
that the batch changed, need no work at all.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from rulefeed.engine.kernels.arrays import Flags, Ints, Longs
from rulefeed.engine.kernels.jit import inner_kernel, kernel, unsigned
from rulefeed.engine.records.attempts import FIRST_TAKEN, NONE, Attempts
from rulefeed.engine.summaries.changes import Signs, by_course
from rulefeed.engine.summaries.tables import COLUMNS

_BOTH, _FORWARD, _BACKWARD, _FORWARD_NEXT, _BACKWARD_NEXT = range(len(COLUMNS["pairs"]))


class _Courses(NamedTuple):
    """A row for the first attempt at each course inside the window.

    A student has a run of them before the batch, and another after it, each in order of time.
    """

    course: Ints
    rank: Ints
    previous: Ints  # the rank of the student's term before this one, or NONE
    place: Ints  # in its run
    sign: Signs  # -1 before and 1 after, or 0 while both runs are the same so far


class _Partners(NamedTuple):
    """Sums for the one course that is being worked on, by the other course of a pair. They are 0 between courses."""

    both: Ints
    earlier: Ints  # the other was taken in an earlier term
    just_before: Ints  # in the student's previous term
    is_listed: Flags
    listed: Ints  # the others that have been met


def changed_pairs(before: Attempts, after: Attempts, inside: Flags, known: int) -> Iterator[tuple[Longs, Ints]]:
    """`inside` is by term, and `known` is the number of courses."""
    most, columns = len(before.course) + len(after.course), len(COLUMNS["pairs"])
    courses = _Courses(*np.empty((4, most), np.int32), np.zeros(most, np.int8))  # type: ignore[call-arg]
    if students := _list_courses(before, after, inside, courses):
        yield np.zeros(1, np.int64), np.array([[students]], np.int32)
    partners = _Partners(*np.zeros((3, known), np.int32), np.zeros(known, bool), np.empty(known, np.int32))  # type: ignore[call-arg]
    for rows in by_course(courses.course, np.flatnonzero(courses.sign), courses.place):
        if len(rows):
            room = courses.place[rows].sum() + len(rows)
            keys, amounts = np.empty(room, np.int64), np.empty((room, columns), np.int32)
            size = _list_pairs(courses, rows, partners, keys, amounts)
            yield keys[:size], amounts[:size]


@kernel
def _list_courses(before: Attempts, after: Attempts, inside: Flags, out: _Courses) -> int:
    """Fill `out`, whose signs start as 0. Returns by how many the students who have any course have grown."""
    size = students = 0
    for student in range(len(after.starts) - 1):
        middle = _list_run(before, student, inside, out, size)
        end = _list_run(after, student, inside, out, middle)
        students += (end > middle) - (middle > size)
        old, new = size, middle
        while old < middle and new < end and _are_alike(out, old, new):
            old, new = old + 1, new + 1
        for row in range(old, middle):
            out.sign[row] = -1
        for row in range(new, end):
            out.sign[row] = 1
        size = end if old < middle or new < end else size
    return students


@inner_kernel
def _list_run(attempts: Attempts, student: int, inside: Flags, out: _Courses, start: int) -> int:
    end, rank, previous = start, NONE, NONE
    for row in range(attempts.starts[student], attempts.starts[student + 1]):
        if attempts.rank[row] != rank:
            rank, previous = attempts.rank[row], rank
        out.course[end], out.rank[end], out.previous[end] = attempts.course[row], rank, previous
        out.place[end] = end - start
        end += (attempts.marks[row] & FIRST_TAKEN != 0) & inside[attempts.term[row]]
    return end


@inner_kernel
def _are_alike(courses: _Courses, one: int, other: int) -> bool:
    is_same_time = courses.rank[one] == courses.rank[other] and courses.previous[one] == courses.previous[other]
    return bool(is_same_time and courses.course[one] == courses.course[other])


@kernel
def _list_pairs(courses: _Courses, rows: Longs, partners: _Partners, keys: Longs, amounts: Ints) -> int:
    """Rows of one course that come together are summed before they are listed. Returns the number of keys."""
    size = met = 0
    for at, row in enumerate(rows):
        own, sign, rank, previous = courses.course[row], courses.sign[row], courses.rank[row], courses.previous[row]
        for partner in range(row - courses.place[row], row + 1):
            other, then = unsigned(courses.course[unsigned(partner)]), courses.rank[unsigned(partner)]
            if not partners.is_listed[other]:
                partners.is_listed[other], partners.listed[met] = True, other
                met += 1
            partners.both[other] += sign
            partners.earlier[other] += sign * ((then != NONE) & (then != rank))
            partners.just_before[other] += sign * ((then != NONE) & (then == previous))
        if at + 1 == len(rows) or courses.course[rows[at + 1]] != own:
            for other in partners.listed[:met]:
                size = _list_pair(own, other, partners, keys, amounts, size)
            met = 0
    return size


@inner_kernel
def _list_pair(own: int, other: int, partners: _Partners, keys: Longs, amounts: Ints, size: int) -> int:
    """Move one partner's sums to the list, unless they have cancelled."""
    both, earlier, just_before = partners.both[other], partners.earlier[other], partners.just_before[other]
    partners.both[other] = partners.earlier[other] = partners.just_before[other] = partners.is_listed[other] = 0
    is_forward = other < own
    keys[size], amounts[size, _BOTH] = np.int64(min(own, other)) << 32 | max(own, other), both
    amounts[size, _FORWARD], amounts[size, _BACKWARD] = earlier * is_forward, earlier * (not is_forward)
    amounts[size, _FORWARD_NEXT], amounts[size, _BACKWARD_NEXT] = (
        just_before * is_forward,
        just_before * (not is_forward),
    )
    return size + int(both != 0 or earlier != 0 or just_before != 0)
