"""A group against the other takers of its course, stratum by stratum.

The test is Mantel's (1963), on grade points: they say much more than DFW or not. The size is told in DFWs.
Every figure is summed over the strata in one order, so the same counts always give the same floats.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rulefeed.engine.findings.cells import DFW, POINTS, SIZE, SQUARES
from rulefeed.engine.findings.factors import KINDS, SHIFT, kind_of
from rulefeed.engine.findings.groups import END, Tracked
from rulefeed.engine.kernels.arrays import Ints
from rulefeed.engine.kernels.jit import inner_kernel, kernel, prefetch
from rulefeed.engine.summaries.standing import STRATA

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

MOMENTS = np.dtype([("stratum", np.uint64), *((name, np.float64) for name in ("mean", "spread", "skew", "each"))])
"""Of all the takers in a stratum that has any: three moments of their points, and 1 / their number."""

_ANYWAY = 0.5
"""In tenths of a point, how much groups differ for reasons that standing misses, such as a programme's easier marking.

It is added to the standard error. Otherwise any trace of that would be significant in a large course.
"""

_BEST, _ROUNDING = 40, 1e-6
_BEYOND_ONE_AND_A_HALF = 0.066  # A shortfall of under 1.5 standard errors has a greater chance than this.
_AHEAD = 8  # Blocks lie far apart in memory, so each is asked for this many turns early, four cells to a cache line.


def compare_moved(tracked: Tracked, most_p: float, out: Comparisons) -> Ints:
    """Fill in `out` at each block that has moved, or whose course's has. Returns the courses of the second sort.

    An offering gets only what `_sum_up` gives. The excess is left at 0 unless the chance is `most_p` at most.
    """
    courses, blocks = np.empty(len(tracked.courses), np.int32), np.empty(len(out), np.int32)
    return courses[: _compare_moved(tracked, most_p, blocks, np.empty(STRATA, MOMENTS), out, courses)]


@kernel
def _compare_moved(
    tracked: Tracked, most_p: float, blocks: Ints, room: NDArray[Any], out: Comparisons, courses: Ints
) -> int:
    size = listed = 0
    for number, course in enumerate(tracked.courses):
        if course["is_moved"]:
            is_all, blocks[listed], courses[size] = tracked.is_moved[course["whole"]], course["whole"], number
            course["is_moved"] = tracked.is_moved[course["whole"]] = False
            listed, size = listed + 1, size + is_all
            for block in (course["offerings"], course["groups"]):
                while block != END:
                    blocks[listed] = block
                    listed += is_all | tracked.is_moved[block]
                    tracked.is_moved[block], block = False, tracked.next[block]

    cells, whole, moments = tracked.cells, END, room[:0]
    for at, block in enumerate(blocks[:listed]):
        later = blocks[min(at + _AHEAD, listed - 1)]
        prefetch(out[later:])
        for stratum in range(0, STRATA, 4):
            prefetch(cells[later, stratum])
        kind = kind_of(tracked.keys[block])
        if kind == KINDS:
            whole, moments = block, room[: _find_moments(cells[block], room)]
        if kind in (KINDS, SHIFT):
            _sum_up(cells[block], moments, out[block])
        else:
            _compare(cells[block], cells[whole], moments, most_p, out[block])
    return size


@inner_kernel
def compare_beside(
    group: Ints, rival: Ints, both: Ints, whole: Ints, split: Ints, room: NDArray[Any], out: Any
) -> None:
    """Each stratum is split in two: those in the rival group, and the rest. `split` has room for two such blocks."""
    for stratum in range(STRATA):
        for total in range(4):
            split[0, stratum, total], split[1, stratum, total] = both[stratum, total], rival[stratum, total]
            split[0, STRATA + stratum, total] = group[stratum, total] - both[stratum, total]
            split[1, STRATA + stratum, total] = whole[stratum, total] - rival[stratum, total]
    _compare(split[0], split[1], room[: _find_moments(split[1], room)], 1.0, out)


@inner_kernel
def _find_moments(whole: Ints, room: NDArray[Any]) -> int:
    """Returns how many strata have takers. The third moment is that of a shortfall, were the points a beta variable."""
    size = 0
    for stratum in range(len(whole)):
        room[size]["stratum"] = stratum
        size += whole[stratum, SIZE] != 0
    for own in room[:size]:
        takers, points = whole[own["stratum"], SIZE], whole[own["stratum"], POINTS]
        mean = points / takers
        spread = (whole[own["stratum"], SQUARES] - mean * points) / max(takers - 1, 1)
        own["mean"], own["spread"], own["each"] = mean, spread, 1 / takers
        own["skew"] = 2 * spread**2 * (2 * mean - _BEST) / (mean * (_BEST - mean) + spread + _ROUNDING)
    return size


@inner_kernel
def _sum_up(group: Ints, moments: NDArray[Any], out: Any) -> float:
    """Fill in a comparison as if it showed nothing. Returns the shortfall of the whole group."""
    size = dfw = 0
    shortfall = noise = 0.0
    for own in moments:
        cell = group[own["stratum"]]
        size, dfw = size + cell[SIZE], dfw + cell[DFW]
        shortfall += cell[SIZE] * own["mean"] - cell[POINTS]
        noise += own["spread"] * cell[SIZE]
    out["size"], out["dfw"], out["z"], out["p"], out["excess"], out["variance"] = size, dfw, 0, 1, 0, 0
    out["shortfall"], out["noise"] = shortfall / max(size, 1), noise / max(size, 1) ** 2
    return shortfall


@inner_kernel
def _compare(group: Ints, whole: Ints, moments: NDArray[Any], most_p: float, out: Any) -> None:
    """`whole` includes `group`."""
    shortfall = _sum_up(group, moments, out)
    if shortfall > _ROUNDING:
        variance = third_moment = weight = 0.0
        for own in moments:
            members = group[own["stratum"], SIZE]
            share = members * own["each"]
            weight += members * (1 - share)
            variance += members * (1 - share) * own["spread"]
            third_moment += members * (1 - share) * (1 - 2 * share) * own["skew"]
        full_variance = variance + (_ANYWAY * weight) ** 2
        is_hopeless = most_p < _BEYOND_ONE_AND_A_HALF and shortfall**2 < 1.5**2 * full_variance
        if variance > _ROUNDING and not is_hopeless:
            out["z"] = _normal_score(shortfall, full_variance, third_moment)
            out["p"] = math.erfc(out["z"] / math.sqrt(2)) / 2
    if out["p"] <= most_p:
        out["excess"], out["variance"] = excess_of(group, whole)


@inner_kernel
def _normal_score(shortfall: float, variance: float, third_moment: float) -> float:
    """Most grades are good and a few are far worse, so a small group falls short more often than a normal curve has it.

    The cube root of Wilson and Hilferty (1931) takes that skew out.
    """
    z, skew = shortfall / math.sqrt(variance), third_moment / variance**1.5
    return float(min(6 / skew * ((1 + skew * z / 2) ** (1 / 3) - 1) + skew / 6, z)) if skew > _ROUNDING else z


@kernel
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
