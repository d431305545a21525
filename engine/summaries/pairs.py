"""Pairs of courses that one student has, as keys and amounts for the `pairs` summary."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from rulefeed.engine.kernels.arrays import Ints, Longs
from rulefeed.engine.kernels.jit import kernel
from rulefeed.engine.records.attempts import NONE, Attempts
from rulefeed.engine.summaries.changes import Signs, by_course
from rulefeed.engine.summaries.tables import COLUMNS

_BOTH, _FORWARD, _BACKWARD, _FORWARD_NEXT, _BACKWARD_NEXT = range(len(COLUMNS["pairs"]))


class _Courses(NamedTuple):
    """Arrays by row of attempts, of which a student has one for each course."""

    start: Longs  # the student's first row
    end: Longs
    course: Ints
    rank: Ints
    previous: Ints  # the rank of the student's term before this one, or NONE
    sign: Signs


def signed_pairs(courses: Attempts, previous: Ints, sign: Signs) -> Iterator[tuple[Longs, Signs]]:
    """Each pair in which a row has a sign, once. `courses` has a student's first attempt at each course alone."""
    sizes = np.diff(courses.starts)
    start, end = courses.starts[:-1].repeat(sizes), courses.starts[1:].repeat(sizes)
    columns, work = _Courses(start, end, courses.course, courses.rank, previous, sign), end - start
    for rows in by_course(courses.course, np.flatnonzero(sign), work):
        most = work[rows].sum()
        keys, amounts = np.empty(most, np.int64), np.empty((most, len(COLUMNS["pairs"])), np.int8)
        size = _list_pairs(columns, rows, keys, amounts)
        yield keys[:size], amounts[:size]


@kernel
def _list_pairs(courses: _Courses, rows: Longs, keys: Longs, amounts: Signs) -> int:
    """If both rows of a pair have a sign, the one with the smaller course lists it. Returns the number of pairs."""
    size = 0
    for row in rows:
        sign = courses.sign[row]
        for partner in range(courses.start[row], courses.end[row]):
            is_own = courses.course[row] <= courses.course[partner]
            one, other = (row, partner) if is_own else (partner, row)
            early, late = courses.rank[one], courses.rank[other]
            keys[size] = np.int64(courses.course[one]) << 32 | courses.course[other]
            amounts[size, _BOTH] = sign
            amounts[size, _FORWARD] = sign * ((early != NONE) & (early < late))
            amounts[size, _BACKWARD] = sign * ((late != NONE) & (late < early))
            amounts[size, _FORWARD_NEXT] = sign * ((early != NONE) & (early == courses.previous[other]))
            amounts[size, _BACKWARD_NEXT] = sign * ((late != NONE) & (late == courses.previous[one]))
            size += is_own | (courses.sign[partner] == 0)
    return size
