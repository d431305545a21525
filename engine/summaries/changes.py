"""A batch has two sides: its students' attempts before it count -1, and those after it count 1.

Most of a student's rows are the same on both. They cancel, so that a sum does work only for what has changed.
"""

import numpy as np
from numpy.typing import NDArray

from rulefeed.engine.kernels.arrays import Longs
from rulefeed.engine.records.attempts import Attempts

Signs = NDArray[np.int8]

CHUNK = 2**18
"""About so many keys are made at a time, which bounds the memory of a count from scratch."""


def without_rows(attempts: Attempts) -> Attempts:
    """The same students before they had any attempt."""
    return Attempts(np.zeros_like(attempts.starts), *(column[:0] for column in attempts[1:]))  # type: ignore[arg-type]


def in_parts(before: Attempts, after: Attempts, rows: int) -> list[tuple[Attempts, Attempts]]:
    """Both sides of a batch, some students at a time, who have about so many rows together."""
    students = len(after.starts) - 1
    step = max(students * rows // (len(before.term) + len(after.term) + 1), 1)
    if step >= students:
        return [(before, after)]
    return [(_students(before, first, step), _students(after, first, step)) for first in range(0, students, step)]


def _students(attempts: Attempts, first: int, count: int) -> Attempts:
    starts = attempts.starts[first : first + count + 1]
    return Attempts(starts - starts[0], *(column[starts[0] : starts[-1]] for column in attempts[1:]))  # type: ignore[arg-type]


def chunk_edges(work: Longs) -> list[int]:
    """Where to cut the courses into chunks. `work` has for each the keys that those before it make, and then all."""
    cuts = np.flatnonzero(np.diff(work[:-1] // CHUNK)) + 1 if work[-1] > CHUNK else ()
    return [0, *map(int, cuts), len(work) - 1]
