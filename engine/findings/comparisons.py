"""A group against the other takers of its course, stratum by stratum.

The test is Mantel's (1963), on grade points: they say much more than DFW or not. The size is told in DFWs.
Every figure is summed over the strata in one order, so the same counts always give the same floats.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rulefeed.engine.findings.groups import DFW, POINTS, SIZE, SQUARES
from rulefeed.engine.kernels.arrays import Ints
from rulefeed.engine.kernels.jit import inner_kernel, kernel

COMPARISON = np.dtype(
    [
        ("size", np.int32),
        ("dfw", np.int32),
        ("z", np.float64),  # how far the group's points lie below the others', in standard errors; 0 if they do not
        ("p", np.float64),  # the chance of that, or 1
        ("shortfall", np.float64),  # how far they lie below those of all takers, in tenths of a point for each member
        ("noise", np.float64),  # the variance that `shortfall` has by chance
        ("excess", np.float64),  # the DFWs beyond those expected. It and its variance are 0 unless `p` is small.
        ("variance", np.float64),
    ]
)
Comparisons = NDArray[Any]

_ANYWAY = 0.5
"""In tenths of a point, how much groups differ for reasons that standing misses, such as a programme's easier marking.

It is added to the standard error. Otherwise any trace of that would be significant in a large course.
"""

_BEST, _ROUNDING = 40, 1e-6


class Overlapping(NamedTuple):
    """Rows of cells, for each group that is to be compared among takers who are alike in a rival group too."""

    group: Ints
    rival: Ints
    whole: Ints
    shared: Ints  # a row of the overlaps' cells


@kernel
def compare(cells: Ints, groups: Ints, wholes: Ints, most_p: float, out: Comparisons) -> None:
    """Fill in `out` at each of these rows of `cells`. `wholes` has beside each the row of all who are compared."""
    for at, group in enumerate(groups):
        _compare(cells[group], cells[wholes[at]], most_p, out[group])


@kernel
def compare_beside(cells: Ints, shared: Ints, rows: Overlapping, split: Ints, out: Comparisons) -> None:
    """Each stratum is split in two: those in the rival group, and the rest. `split` has room for two such groups."""
    strata = cells.shape[1]
    for at in range(len(out)):
        group, rival, whole, both = (
            cells[rows.group[at]],
            cells[rows.rival[at]],
            cells[rows.whole[at]],
            shared[rows.shared[at]],
        )
        for stratum in range(strata):
            for total in range(4):
                split[0, stratum, total], split[1, stratum, total] = both[stratum, total], rival[stratum, total]
                split[0, strata + stratum, total] = group[stratum, total] - both[stratum, total]
                split[1, strata + stratum, total] = whole[stratum, total] - rival[stratum, total]
        _compare(split[0], split[1], 1.0, out[at])


@inner_kernel
def _compare(group: Ints, whole: Ints, most_p: float, out: Any) -> None:
    """`whole` includes `group`."""
    size = dfw = 0
    shortfall = variance = third_moment = weight = noise = 0.0
    for stratum in range(len(group)):
        if group[stratum, SIZE]:
            members, takers = group[stratum, SIZE], whole[stratum, SIZE]
            mean = whole[stratum, POINTS] / takers
            spread = (whole[stratum, SQUARES] - mean * whole[stratum, POINTS]) / max(takers - 1, 1)
            share = members / takers
            size, dfw = size + members, dfw + group[stratum, DFW]
            shortfall += members * mean - group[stratum, POINTS]
            weight += members * (1 - share)
            variance += members * (1 - share) * spread
            third_moment += members * (1 - share) * (1 - 2 * share) * _downward_skew(mean, spread)
            noise += spread * members
    is_below = shortfall > _ROUNDING and variance > _ROUNDING
    out["size"], out["dfw"] = size, dfw
    out["z"] = _normal_score(shortfall, variance + (_ANYWAY * weight) ** 2, third_moment) if is_below else 0.0
    out["p"] = math.erfc(out["z"] / math.sqrt(2)) / 2 if is_below else 1.0
    out["shortfall"], out["noise"] = shortfall / max(size, 1), noise / max(size, 1) ** 2
    out["excess"] = out["variance"] = 0
    if out["p"] <= most_p:
        _sum_excess(group, whole, out)


@inner_kernel
def _downward_skew(mean: float, spread: float) -> float:
    """The third moment of a shortfall in points, were they a beta distribution with this mean and variance."""
    return 2 * spread**2 * (2 * mean - _BEST) / (mean * (_BEST - mean) + spread + _ROUNDING)


@inner_kernel
def _normal_score(shortfall: float, variance: float, third_moment: float) -> float:
    """Most grades are good and a few are far worse, so a small group falls short more often than a normal curve has it.

    The cube root of Wilson and Hilferty (1931) takes that skew out.
    """
    z, skew = shortfall / math.sqrt(variance), third_moment / variance**1.5
    return float(6 / skew * ((1 + skew * z / 2) ** (1 / 3) - 1) + skew / 6) if skew > _ROUNDING else z


@inner_kernel
def _sum_excess(group: Ints, whole: Ints, out: Any) -> None:
    """The group should expect the others' rate. That is steadied by one more taker, who has the stratum's rate.

    So a stratum with few others says little, and one with none says nothing.
    """
    for stratum in range(len(group)):
        members, takers = group[stratum, SIZE], whole[stratum, SIZE]
        if 0 < members < takers:
            others, rate = takers - members, whole[stratum, DFW] / takers
            expected = members * (whole[stratum, DFW] - group[stratum, DFW] + rate) / (others + 1)
            weight = members * (1 - members / (takers * (others + 1)))
            out["excess"] += group[stratum, DFW] - expected
            out["variance"] += weight**2 * rate * (1 - rate) * takers / (takers - 1) * (1 / members + 1 / others)
