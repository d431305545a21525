"""A batch as signed rows: its students' attempts before it count -1, and those after it count 1.

Most of a student's rows are the same on both sides. They cancel, so that a sum does work only for what has changed.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rulefeed.engine.kernels.arrays import Ints, Longs, Words, offsets
from rulefeed.engine.kernels.jit import kernel
from rulefeed.engine.records.attempts import Attempts

Signs = NDArray[np.int8]

CHUNK = 2**19
"""About so many keys are made at a time, which bounds the memory of a count from scratch."""

_BLOCK = 2**14  # rows, whose copies stay in the processor's cache


def both_sides(before: Attempts, after: Attempts) -> Attempts:
    """One table that has each student twice: first all as they were, and then all as they are."""
    starts = np.concatenate([before.starts[:-1], after.starts + before.starts[-1]])
    return Attempts(starts, *map(np.concatenate, zip(before[1:], after[1:], strict=True)))  # type: ignore[arg-type]


def in_parts(before: Attempts, after: Attempts, rows: int) -> list[tuple[slice, Attempts, Attempts]]:
    """A batch, some students at a time, who have about so many rows together: which they are, and both their sides."""
    students = len(after.starts) - 1
    step = max(students * rows // (len(before.term) + len(after.term) + 1), 1)
    if step >= students:
        return [(slice(None), before, after)]
    parts = (slice(first, first + step) for first in range(0, students, step))
    return [(part, _students(before, part), _students(after, part)) for part in parts]


def _students(attempts: Attempts, part: slice) -> Attempts:
    starts = attempts.starts[part.start : part.stop + 1]
    return Attempts(starts - starts[0], *(column[starts[0] : starts[-1]] for column in attempts[1:]))  # type: ignore[arg-type]


def signs(starts: Longs, *traits: NDArray[Any]) -> Signs:
    """For each row of a table with both sides: -1 or 1, or 0 if its student has those `traits` on the other too."""
    found = np.ones(starts[-1], np.int8)
    found[: starts[len(starts) // 2]] = -1
    _cancel(starts, fingerprints(*traits), found)
    return found


def fingerprints(*traits: NDArray[Any]) -> Words:
    """64 bits for each row of these columns of integers. Like a rule's id, they stand for the row."""
    words = np.empty(len(traits[0]), np.uint64)
    for start in range(0, len(words), _BLOCK):
        _mix(np.array([trait[start : start + _BLOCK] for trait in traits], np.int64), words[start : start + _BLOCK])
    return words


def by_course(course: Ints, rows: Longs, work: Longs | Ints) -> Iterator[Longs]:
    """These rows in chunks of whole courses. `work` has by row the most keys that it makes.

    A course's keys come again and again, so in this order they are found in the processor's cache.
    """
    if (work := work[rows]).sum() <= CHUNK:
        yield rows
        return
    order = np.argsort(course[rows].astype(np.min_scalar_type(course.max())), kind="stable")
    firsts = np.flatnonzero(np.diff(course[rows := rows[order]], prepend=-1))
    chunks = offsets(work[order])[firsts] // CHUNK
    yield from np.split(rows, firsts[1:][np.diff(chunks) > 0])


@kernel
def _mix(traits: Longs, words: Words) -> None:
    """Each trait passes through SplitMix64's finaliser together with those before it."""
    for row in range(len(words)):
        word = np.uint64(0)
        for trait in range(len(traits)):
            word += np.uint64(traits[trait, row]) + np.uint64(0x9E3779B97F4A7C15)
            word = (word ^ (word >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
            word = (word ^ (word >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
            word ^= word >> np.uint64(31)
        words[row] = word


@kernel
def _cancel(starts: Longs, words: Words, found: Signs) -> None:
    """Both sides mostly have their rows in one order, so each search starts after the last match and wraps round."""
    students = len(starts) // 2
    for student in range(students):
        first, end = starts[students + student], starts[students + student + 1]
        at = first
        for row in range(starts[student], starts[student + 1]):
            for _ in range(end - first):
                other, at = at, at + 1 if at + 1 < end else first
                if words[other] == words[row] and found[other]:
                    found[row] = found[other] = 0
                    break
