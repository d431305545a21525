"""A group against the other takers of its course, stratum by stratum.

The test is Mantel's (1963), on grade points: they say much more than DFW or not. The size is told in DFWs.
Every figure is summed over the strata in one order, so the same counts always give the same floats.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rulefeed.engine.findings.cells import DFW, POINTS, SIZE, SQUARES
from rulefeed.engine.kernels.arrays import Floats, Ints
from rulefeed.engine.kernels.jit import inner_kernel, kernel

COMPARISON = np.dtype(
    [
        ("size", np.int32),
        ("dfw", np.int32),
        ("z", np.float64),  # how far the group's points lie below the others', in standard errors
        ("p", np.float64),  # the chance of that
        ("shortfall", np.float64),  # how far they lie below those of all takers, in tenths of a point for each member
        ("noise", np.float64),  # the variance that `shortfall` has by chance
        ("excess", np.float64),  # the DFWs beyond those expected
        ("variance", np.float64),  # that of `excess`
    ]
)
"""If a group's points are not below the others', or plainly too little to matter, `z` is 0 and `p` is 1."""

Comparisons = NDArray[Any]

_MEAN, _SPREAD, _SKEW, _EACH = range(
    4
)  # of all takers in a stratum: three moments of their points, and 1 / their number

_ANYWAY = 0.5
"""In tenths of a point, how much groups differ for reasons that standing misses, such as a programme's easier marking.

It is added to the standard error. Otherwise any trace of that would be significant in a large course.
"""

_BEST, _ROUNDING = 40, 1e-6


class Overlapping(NamedTuple):
    """Blocks, for each group that is to be compared among takers who are alike in a rival group too."""

    group: Ints
    rival: Ints
    whole: Ints
    shared: Ints  # a block of the overlaps


def compare(cells: Ints, groups: Ints, wholes: Ints, most_p: float, out: Comparisons) -> None:
    """Fill in `out` at each of these blocks. `wholes` has beside each the block of all who are compared.

    It is quickest if a course's groups are side by side. The excess is left at 0 unless the chance is `most_p` at most.
    """
    _compare_blocks(cells, groups, wholes, most_p, np.empty((cells.shape[1], 4)), out)


def compare_beside(cells: Ints, shared: Ints, blocks: Overlapping) -> Comparisons:
    """Each stratum is split in two: those in the rival group, and the rest."""
    out, strata = np.empty(len(blocks.group), COMPARISON), 2 * cells.shape[1]
    _compare_split(cells, shared, blocks, np.empty((2, strata, 4), np.int32), np.empty((strata, 4)), out)
    return out


@kernel
def _compare_blocks(cells: Ints, groups: Ints, wholes: Ints, most_p: float, moments: Floats, out: Comparisons) -> None:
    for at, group in enumerate(groups):
        if at == 0 or wholes[at] != wholes[at - 1]:
            _find_moments(cells[wholes[at]], moments)
        _compare(cells[group], cells[wholes[at]], moments, most_p, out[group])


@kernel
def _compare_split(
    cells: Ints, shared: Ints, blocks: Overlapping, split: Ints, moments: Floats, out: Comparisons
) -> None:
    """`split` has room for a group and a whole of twice the strata."""
    strata = cells.shape[1]
    for at in range(len(out)):
        group, rival, whole = cells[blocks.group[at]], cells[blocks.rival[at]], cells[blocks.whole[at]]
        both = shared[blocks.shared[at]]
        for stratum in range(strata):
            for total in range(4):
                split[0, stratum, total], split[1, stratum, total] = both[stratum, total], rival[stratum, total]
                split[0, strata + stratum, total] = group[stratum, total] - both[stratum, total]
                split[1, strata + stratum, total] = whole[stratum, total] - rival[stratum, total]
        _find_moments(split[1], moments)
        _compare(split[0], split[1], moments, 1.0, out[at])


@inner_kernel
def _find_moments(whole: Ints, moments: Floats) -> None:
    """The third is that of a shortfall, were the points a beta distribution with this mean and variance."""
    for stratum in range(len(whole)):
        takers = whole[stratum, SIZE]
        if takers:
            mean = whole[stratum, POINTS] / takers
            spread = (whole[stratum, SQUARES] - mean * whole[stratum, POINTS]) / max(takers - 1, 1)
            moments[stratum, _MEAN], moments[stratum, _SPREAD], moments[stratum, _EACH] = mean, spread, 1 / takers
            moments[stratum, _SKEW] = 2 * spread**2 * (2 * mean - _BEST) / (mean * (_BEST - mean) + spread + _ROUNDING)


@inner_kernel
def _compare(group: Ints, whole: Ints, moments: Floats, most_p: float, out: Any) -> None:
    """`whole` includes `group`."""
    size = dfw = 0
    shortfall = variance = third_moment = weight = noise = 0.0
    for stratum in range(len(group)):
        members = group[stratum, SIZE]
        if members:
            share, spread = members * moments[stratum, _EACH], moments[stratum, _SPREAD]
            size, dfw = size + members, dfw + group[stratum, DFW]
            shortfall += members * moments[stratum, _MEAN] - group[stratum, POINTS]
            weight += members * (1 - share)
            variance += members * (1 - share) * spread
            third_moment += members * (1 - share) * (1 - 2 * share) * moments[stratum, _SKEW]
            noise += spread * members
    out["size"], out["dfw"], out["z"], out["p"], out["excess"], out["variance"] = size, dfw, 0, 1, 0, 0
    out["shortfall"], out["noise"] = shortfall / max(size, 1), noise / max(size, 1) ** 2
    full_variance = variance + (_ANYWAY * weight) ** 2
    is_hopeless = most_p < _BEYOND_ONE_AND_A_HALF and shortfall**2 < 1.5**2 * full_variance
    if shortfall > _ROUNDING and variance > _ROUNDING and not is_hopeless:
        out["z"] = _normal_score(shortfall, full_variance, third_moment)
        out["p"] = math.erfc(out["z"] / math.sqrt(2)) / 2
    if out["p"] <= most_p:
        out["excess"], out["variance"] = excess_of(group, whole)


_BEYOND_ONE_AND_A_HALF = 0.066  # standard errors, as a chance


@inner_kernel
def _normal_score(shortfall: float, variance: float, third_moment: float) -> float:
    """Most grades are good and a few are far worse, so a small group falls short more often than a normal curve has it.

    The cube root of Wilson and Hilferty (1931) takes that skew out.
    """
    z, skew = shortfall / math.sqrt(variance), third_moment / variance**1.5
    return float(min(6 / skew * ((1 + skew * z / 2) ** (1 / 3) - 1) + skew / 6, z)) if skew > _ROUNDING else z


@inner_kernel
def excess_of(group: Ints, whole: Ints) -> tuple[float, float]:
    """The DFWs beyond the others' rate, and the variance of that.

    That rate is steadied by one more taker, who has the stratum's own. So a stratum with few others says little, and
    one with none says nothing.
    """
    excess = variance = 0.0
    for stratum in range(len(group)):
        members, takers = group[stratum, SIZE], whole[stratum, SIZE]
        if 0 < members < takers:
            others, rate = takers - members, whole[stratum, DFW] / takers
            excess += group[stratum, DFW] - members * (whole[stratum, DFW] - group[stratum, DFW] + rate) / (others + 1)
            weight = members * (1 - members / (takers * (others + 1)))
            variance += weight**2 * rate * (1 - rate) * takers / (takers - 1) * (1 / members + 1 / others)
    return excess, variance
