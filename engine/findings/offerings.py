"""Which offerings' results count."""

from typing import NamedTuple

import numpy as np

from rulefeed.engine.kernels.arrays import Flags, Floats, Ints, Longs, grown
from rulefeed.engine.kernels.jit import inner_kernel, kernel, unsigned
from rulefeed.engine.records.attempts import FIRST, NONE, Attempts, AttemptTable
from rulefeed.engine.records.window import Window
from rulefeed.engine.settings import Settings
from rulefeed.engine.summaries.changes import Signs, without_rows
from rulefeed.engine.summaries.tables import is_complete, progress
from rulefeed.engine.summaries.tally import Index, Tally, row_of

_PENDING, _MARKED = range(2)


class Arrivals(NamedTuple):
    """Attempts that are new in their offerings. A few that were there already may be among them."""

    offering: Ints  # its row
    student: Ints  # the place among the students who were given


def are_complete(course: Ints, term: Ints, pending: Ints, marked: Ints, ranks: Ints) -> Flags:
    """By offering. One whose few takers all withdrew is known to be over once its course has been graded again.

    This is for readers of a state, who must not wait for Numba. `_settle` states the same rule for the findings.
    """
    complete = is_complete(pending, marked)
    if len(withdrawn := np.flatnonzero(~complete & (pending == 0))):
        rank, last = ranks.take(term), np.full(course.max() + 1, NONE, np.int32)
        np.maximum.at(last, course, np.where(complete, rank, NONE))
        complete[withdrawn] = rank[withdrawn] < last[course[withdrawn]]
    return complete


class Offerings:
    """An offering counts if it is complete, and inside the window. It is known by its row of the tally."""

    def __init__(self, settings: Settings) -> None:
        self.tally, self.window = Tally(2), Window(settings, FIRST)
        self.counted: Signs = np.zeros(0, np.int8)
        """By offering: 1 if it counted when `settle` was last called, and else 0."""

    def add_students(self, table: AttemptTable, attempts: Attempts) -> Arrivals:
        return self.follow(table, without_rows(attempts), attempts)

    def follow(self, table: AttemptTable, before: Attempts, after: Attempts) -> Arrivals:
        self.window.count(before, -1)
        self.window.count(after, 1)
        most = len(after.course)
        index = self.tally.with_room(min(most, len(table.courses) * len(table.ranks) - len(self.tally)))
        found = Arrivals(np.empty(most, np.int32), np.empty(most, np.int32))
        size = _follow(index, before, after, table.dfw, table.values, found)
        return Arrivals(found.offering[:size], found.student[:size])

    def absorb(self, other: "Offerings") -> None:
        """Add the sums of other students."""
        self.tally.add(other.tally.keys, other.tally.sums)
        holders = other.window.holders
        self.window.holders = grown(self.window.holders, len(holders))
        self.window.holders[: len(holders)] += holders

    def settle(self, table: AttemptTable) -> None:
        """Judge every offering by what has been added."""
        self.counted, last = np.empty(len(self.tally), np.int8), np.full(len(table.courses), NONE, np.int32)
        _settle(self.tally.index, table.ranks, self.window.inside(table.ranks), last, self.counted)

    def are_of(self, courses: Longs) -> Flags:
        """By offering."""
        return np.isin(self.tally.keys >> 32, courses, kind="table")


@inner_kernel
def offering_key(attempts: Attempts, row: int) -> int:
    return int(np.int64(attempts.course[row]) << 32 | attempts.term[row])


@kernel
def _follow(index: Index, before: Attempts, after: Attempts, dfw: int, values: Floats, out: Arrivals) -> int:
    """Rows are paired from both ends of a transcript. Those that are left between have gone or come. Gives the size."""
    size = 0
    for student in range(len(after.starts) - 1):
        old, old_end = before.starts[student], before.starts[student + 1]
        new, new_end = after.starts[student], after.starts[student + 1]
        while old < old_end and new < new_end:
            if offering_key(before, old) == offering_key(after, new):
                was, now, old, new = old, new, old + 1, new + 1
            elif offering_key(before, old_end - 1) == offering_key(after, new_end - 1):
                was, now = old_end, new_end = old_end - 1, new_end - 1
            else:
                break
            if before.grade[was] != after.grade[now]:
                _count(index, before, was, -1, dfw, values)
                _count(index, after, now, 1, dfw, values)
        for row in range(old, old_end):
            _count(index, before, row, -1, dfw, values)
        for row in range(new, new_end):
            out.offering[size], out.student[size] = _count(index, after, row, 1, dfw, values), student
            size += 1
    return size


@inner_kernel
def _count(index: Index, attempts: Attempts, row: int, step: int, dfw: int, values: Floats) -> int:
    """Returns the row's offering."""
    offering, (is_pending, is_marked) = row_of(index, offering_key(attempts, row)), progress(attempts, row, dfw, values)
    index.sums[unsigned(offering), _PENDING] += step * is_pending
    index.sums[unsigned(offering), _MARKED] += step * is_marked
    return offering


@kernel
def _settle(index: Index, ranks: Ints, inside: Flags, last: Ints, counted: Signs) -> None:
    """`are_complete`, for a kernel. `last` gets for each course the rank of its last offering that is graded."""
    for row in range(len(counted)):
        course, term = unsigned(index.keys[row] >> 32), unsigned(index.keys[row] & 0xFFFFFFFF)
        counted[row] = index.sums[row, _MARKED] > index.sums[row, _PENDING]
        if counted[row]:
            last[course], counted[row] = max(last[course], ranks[term]), inside[term]
    for row in range(len(counted)):
        if not counted[row] and index.sums[row, _PENDING] == 0:
            course, term = index.keys[row] >> 32, index.keys[row] & 0xFFFFFFFF
            counted[row] = inside[term] and ranks[term] < last[course]
