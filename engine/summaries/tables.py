"""What the summaries hold. A key joins two of the transcripts' numbers, and each column counts attempts or students.

A result is an attempt that has a band. A *first* attempt is a student's first result in a course, and a retake is
a later one.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from rulefeed.engine.kernels.arrays import Flags, Floats
from rulefeed.engine.kernels.jit import inner_kernel, unsigned
from rulefeed.engine.records.attempts import Attempts

COLUMNS = {
    # By (0, term).
    "terms": (
        "students",
        "inside",  # 1 if the term is inside the window
    ),
    # By (course, term).
    "offerings": (
        "pending",  # attempts with no grade yet
        "marked",  # attempts with a grade that is not a withdrawal
        "enrolled",  # all attempts
        "graded",  # first attempts
        "dfw",  # of those, the DFWs
        "repeated",  # of those, the ones whose student took the course again
        "left",  # of the DFWs, the ones whose student has nothing in a later term
        "continued",  # students who took the course for the first time, and have something in a later term
        "weak",  # first attempts with a weak result
    ),
    # By (course, term × STRATA + stratum).
    "standings": (
        "graded",
        "dfw",
        "retakes",
        "retake_dfw",
        "short_results",  # the earlier results of those first attempts that have the shortest kind of record
    ),
    # By (one course, another with no smaller number), inside the window. Each counts from where it was first taken.
    # A course is paired with itself for its own students, and course 0 with itself for all students.
    # Readers get only the pairs that `min_count` students hold.
    "pairs": (
        "both",
        "forward",  # the one in an earlier term than the other
        "backward",
        "forward_next",  # the other in the student's very next term
        "backward_next",
    ),
}


@inner_kernel
def progress(attempts: Attempts, row: int, dfw: int, values: Floats) -> tuple[bool, bool]:
    """Whether a row is `pending`, and whether it is `marked`. A DFW with no number in `values` may be a withdrawal."""
    grade = attempts.grade[row]
    return grade == 0, (grade != 0) & ((attempts.band[row] != dfw) | (not np.isnan(values[unsigned(grade)])))


def is_complete(pending: NDArray[Any], marked: NDArray[Any]) -> Flags:
    """Whether an offering's results count: most of those who have not withdrawn have a grade.

    Withdrawals arrive first, so in the middle of a term every result is a DFW.
    """
    return np.asarray(marked > pending)
