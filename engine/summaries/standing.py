"""A student's standing before a term: the mean grade points of all earlier results, and how many those are.

Students are compared within a *stratum*: the mean in quarters of a grade point, crossed with whether it rests on up to
5, up to 12, or more results. Those with no earlier result, as in a first term or after a transfer, have stratum 0.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rulefeed.engine.kernels.arrays import Floats, Ints, Longs
from rulefeed.engine.kernels.jit import inner_kernel
from rulefeed.engine.records.attempts import NONE, Attempts

DEPTHS = (5, 12)
QUARTERS = 17  # from 0 to 4 grade points
STRATA = 1 + (len(DEPTHS) + 1) * QUARTERS


class Standing(NamedTuple):
    points: NDArray[Any]  # the sum, in tenths
    results: NDArray[Any]

    def strata(self) -> Ints:
        quarter = 4 * self.points // (10 * self.results.clip(1))
        return np.where(self.results, 1 + self.depth() * QUARTERS + quarter, 0).astype(np.int32)

    def depth(self) -> Ints:
        return np.searchsorted(DEPTHS, self.results).astype(np.int32)

    def mean(self) -> Floats:
        """In grade points; 0 with no results."""
        return np.asarray(self.points / (10 * self.results.clip(1)))


class Sessions(NamedTuple):
    """A session is what one student has in one term. Session `s` has the rows from `starts[s]` to `starts[s + 1]`."""

    starts: Longs
    first: Longs  # by session: its student's first row that has a term, or else its own first row
    is_last: NDArray[np.bool_]  # by session: it has a term, and its student has no later one

    def by_row(self, values: NDArray[Any]) -> NDArray[Any]:
        """Each session's value, for each of its rows."""
        return values.repeat(np.diff(self.starts))

    def earlier(self, values: NDArray[Any], dtype: type = np.int64) -> NDArray[Any]:
        """By session: the sum of `values`, which are by row, over its student's earlier terms."""
        totals: NDArray[Any] = np.zeros(len(values) + 1, dtype)
        np.cumsum(values, dtype=dtype, out=totals[1:])
        return np.asarray(totals[self.starts[:-1]] - totals[self.first])


@inner_kernel
def stratum_of(points: int, results: int) -> int:
    """`Standing.strata`, for a kernel."""
    depth = (results > DEPTHS[0]) + (results > DEPTHS[1])
    return 1 + depth * QUARTERS + 4 * points // (10 * results) if results else 0


def sessions_of(attempts: Attempts) -> Sessions:
    rows = len(attempts.term)
    opens_student, opens_session = np.zeros((2, rows + 1), bool)
    opens_student[attempts.starts] = True
    np.not_equal(attempts.term[1:], attempts.term[:-1], out=opens_session[1:-1])
    starts = np.flatnonzero(opens_session | opens_student)
    is_undated = attempts.rank[starts[:-1]] == NONE
    has_no_past = opens_student[starts[:-1]] | is_undated
    has_no_past[1:] |= is_undated[:-1]
    first = np.maximum.accumulate(starts[:-1] * has_no_past)
    return Sessions(starts, first, opens_student[starts[1:]] & ~is_undated)


def standing_before(attempts: Attempts, sessions: Sessions) -> Standing:
    """By session. Retakes count like any other result."""
    return Standing(sessions.earlier(attempts.points.clip(0)), sessions.earlier(attempts.points != NONE))
