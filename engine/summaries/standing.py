"""A student's standing before a term: the mean grade points of all earlier results, and how many those are.

Students are compared within a *stratum*: the mean in quarters of a grade point, crossed with whether it rests on up to
5, up to 12, or more results. Those with no earlier result, as in a first term or after a transfer, have stratum 0.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rulefeed.engine.kernels.arrays import Floats, Ints
from rulefeed.engine.kernels.jit import inner_kernel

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


@inner_kernel
def stratum_of(points: int, results: int) -> int:
    """`Standing.strata`, for a kernel."""
    depth = (results > DEPTHS[0]) + (results > DEPTHS[1])
    return 1 + depth * QUARTERS + 4 * points // (10 * results) if results else 0
