"""How a batch changes the `pairs` summary: the pairs of courses that students have.

A pair is counted with the later of its two rows. So the rows that a student's transcript starts with, before the first
that the batch changed, need no work at all. The others are taken course by course, since one course's partners fit a
plain table in the processor's cache.
"""

from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rulefeed.engine.kernels.arrays import Flags, Ints, Longs
from rulefeed.engine.kernels.jit import inner_kernel, kernel, prefetch, unsigned
from rulefeed.engine.records.attempts import FIRST_TAKEN, NONE, Attempts
from rulefeed.engine.summaries.changes import chunk_edges
from rulefeed.engine.summaries.sums import Table
from rulefeed.engine.summaries.tables import COLUMNS

_BOTH, _FORWARD, _BACKWARD, _FORWARD_NEXT, _BACKWARD_NEXT = range(len(COLUMNS["pairs"]))
_UNORDERED, _EARLIER, _JUST_BEFORE, _LISTED = range(4)
_AHEAD = 24  # The rows of one course lie far apart in memory, so each is asked for this many turns before it is needed.

_ROW = np.dtype([("course", np.int32), ("turn", np.int32)])
"""The first attempt at a course inside the window. `turn` counts the student's terms from 2; 0 is no term."""

_CHANGE = np.dtype([("start", np.int32), ("row", np.int32), ("sign", np.int32)])
"""A row that has gone or come. Its partners are the rows from `start` on, up to itself."""


class _Changed(NamedTuple):
    """A student has a run of `rows` before the batch, and another after it, each in order of time."""

    rows: NDArray[Any]  # of `_ROW`
    changes: NDArray[Any]  # of `_CHANGE`. Course `c` has those from `starts[c]` to `starts[c + 1]`.
    starts: Longs
    work: Longs  # by course: at least as many as the pairs that the courses before it change


def count_pairs(before: Attempts, after: Attempts, inside: Flags, courses: int, pairs: Table) -> None:
    """`inside` is by term."""
    most = len(before.course) + len(after.course)
    changed = _Changed(np.empty(most, _ROW), np.empty(most, _CHANGE), *np.zeros((2, courses + 1), np.int64))
    if students := _list_changes(before, after, inside, np.empty(most, _CHANGE), changed):
        pairs.add(np.zeros(1, np.int64), np.array([[students]], np.int32))
    partners, others = np.zeros((courses, 4), np.int32), np.empty(courses + 1, np.int32)
    for first, end in pairwise(chunk_edges(changed.work)):
        if room := int(changed.work[end] - changed.work[first]):
            keys, amounts = np.empty(room, np.int64), np.empty((room, len(COLUMNS["pairs"])), np.int32)
            size = _list_pairs(changed, first, end, partners, others, keys, amounts)
            pairs.add(keys[:size], amounts[:size])


@kernel
def _list_changes(before: Attempts, after: Attempts, inside: Flags, unsorted: NDArray[Any], out: _Changed) -> int:
    """Fill `out`, whose `starts` and `work` begin as 0. Returns by how many those with any course have grown."""
    rows = out.rows
    used = size = students = 0
    for student in range(len(after.starts) - 1):
        middle = _list_run(before, student, inside, rows, used)
        end = _list_run(after, student, inside, rows, middle)
        students += (end > middle) - (middle > used)
        old, new = used, middle
        while old < middle and new < end and _are_alike(rows[old], rows[new]):
            old, new = old + 1, new + 1
        for start, first, last, sign in ((used, old, middle, -1), (middle, new, end, 1)):
            for row in range(first, last):
                change, course, size = unsorted[size], unsigned(rows[row]["course"]), size + 1
                change["start"], change["row"], change["sign"] = start, row, sign
                out.starts[course] += 1
                out.work[course] += row - start + 1
        used = end if old < middle or new < end else used

    work = 0
    for course in range(len(out.starts)):
        out.starts[course] += out.starts[course - 1] if course else 0
        out.work[course], work = work, work + min(out.work[course], len(out.work))
    for change in unsorted[:size]:
        course = unsigned(rows[change["row"]]["course"])
        out.starts[course] -= 1
        out.changes[unsigned(out.starts[course])] = change
    return students


@inner_kernel
def _list_run(attempts: Attempts, student: int, inside: Flags, out: NDArray[Any], end: int) -> int:
    rank, turn = NONE, 1
    for row in range(unsigned(attempts.starts[student]), unsigned(attempts.starts[student + 1])):
        rank, turn, own = attempts.rank[row], turn + (attempts.rank[row] != rank), out[unsigned(end)]
        own["course"], own["turn"] = attempts.course[row], turn * (rank != NONE)
        end += (attempts.marks[row] & FIRST_TAKEN != 0) & inside[unsigned(attempts.term[row])]
    return end


@inner_kernel
def _are_alike(one: Any, other: Any) -> bool:
    return bool(one["course"] == other["course"] and one["turn"] == other["turn"])


@kernel
def _list_pairs(
    changed: _Changed, first: int, end: int, partners: Ints, others: Ints, keys: Longs, amounts: Ints
) -> int:
    """Returns the number of keys. `partners` has sums for one course, by the other and when it was taken, from 0."""
    rows, changes, size = changed.rows, changed.changes[: changed.starts[-1]], 0
    for course in range(first, end):
        met = 0
        for at in range(changed.starts[course], changed.starts[course + 1]):
            later = changes[min(at + _AHEAD, len(changes) - 1)]
            prefetch(rows[later["start"] :])
            prefetch(rows[(later["start"] + later["row"]) // 2 :])
            prefetch(rows[later["row"] :])
            change = changes[at]
            turn, sign = rows[change["row"]]["turn"], change["sign"]
            for row in range(unsigned(change["start"]), unsigned(change["row"] + 1)):
                other, then = unsigned(rows[row]["course"]), rows[row]["turn"]
                partners[other, unsigned(((then != 0) & (then != turn)) + (then == turn - 1))] += sign
                others[unsigned(met)] = other
                met, partners[other, _LISTED] = met + 1 - partners[other, _LISTED], 1
        for other in others[:met]:
            size += _move(course, other, partners[other], keys[size:], amounts[size])
    return size


@inner_kernel
def _move(course: int, other: int, own: Ints, key: Longs, amounts: Ints) -> int:
    """Move one partner's sums to the list. Returns 0 if they have cancelled, and else 1."""
    unordered, earlier, just_before = own[_UNORDERED], own[_EARLIER] + own[_JUST_BEFORE], own[_JUST_BEFORE]
    own[_UNORDERED] = own[_EARLIER] = own[_JUST_BEFORE] = own[_LISTED] = 0
    key[0], amounts[_BOTH] = min(course, other) << 32 | max(course, other), unordered + earlier
    amounts[_FORWARD], amounts[_FORWARD_NEXT] = earlier * (other < course), just_before * (other < course)
    amounts[_BACKWARD], amounts[_BACKWARD_NEXT] = earlier * (other > course), just_before * (other > course)
    return int(unordered | earlier | just_before != 0)
