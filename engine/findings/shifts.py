"""Offerings that went much better or worse than their course's previous ones, for students of the same standing.

Offerings differ by more than chance anyway, with the teacher and the timetable. So each is judged against the spread of
its course's previous offerings, and at least against the spread that is usual on the campus.
"""

import math
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from rulefeed.engine.findings.cells import DFW, SIZE, empty_blocks
from rulefeed.engine.findings.comparisons import Comparisons, excess_of
from rulefeed.engine.kernels.arrays import Flags, Floats, Ints
from rulefeed.engine.kernels.jit import inner_kernel, kernel

BASELINE = 12
"""An offering is compared with at most so many previous ones."""

_CAMPUS_WEIGHT = 8  # The campus's spread counts as much as so many of a course's own offerings.
_STEP = (
    0.2  # The usual spread is rounded to this, in tenths of a point, so that few batches change it for every course.
)
_MEDIAN_SQUARE = NormalDist().inv_cdf(0.75) ** 2  # of a standard normal variable
_CLEARLY, _APART = 2.5, 3.5  # standard errors at which a change has lasted or not, and at which one may be a shift
_LEAST_VARIANCE = 1e-6  # Takers may all have one grade.
_NONE = -1


class Series(NamedTuple):
    """Tracked offerings, by course and then in order of time."""

    block: Ints
    course: Ints
    whole: Ints  # the block of all the course's takers


class _Judging(NamedTuple):
    """What the kernels work on. An offering is judged if it has `least` takers, and its course as many DFWs."""

    series: Series
    cells: Ints
    comparisons: Comparisons
    least: int


class Shifts:
    """It turns the comparison of each offering with its whole course into one with its baseline, either way."""

    def __init__(self, least: int, most_p: float) -> None:
        self._least, self._most_p, self._usual = least, most_p, math.nan
        self.takers = 0
        """Of all the offerings that are judged."""

    def judge(self, series: Series, cells: Ints, comparisons: Comparisons, changed: Ints) -> None:
        """`changed` has the course of each offering whose comparison is new."""
        judging, steps = _Judging(series, cells, comparisons, self._least), np.empty(len(series.block))
        size, self.takers = _list_steps(judging, steps)
        usual = _usual_spread(steps[:size])
        due = np.full(series.course[-1] + 1 if len(series.course) else 0, usual != self._usual)
        due[changed], self._usual = True, usual
        _follow_courses(judging, due, usual, self._most_p, np.empty(BASELINE, np.int32), empty_blocks(1)[0])


def _usual_spread(steps: Floats) -> float:
    """The variance beyond chance at which half the steps from one offering to the next are larger than is usual.

    A median pays no heed to the few steps that are shifts.
    """
    middle = (len(steps) - 1) // 2
    variance = max(float(np.partition(steps, middle)[middle]) / 2, 0) if len(steps) else 0
    return (round(math.sqrt(variance) / _STEP) * _STEP) ** 2


@inner_kernel
def _is_judged(judging: _Judging, at: int) -> bool:
    series, _, comparisons, least = judging
    return bool(min(comparisons[series.block[at]]["size"], comparisons[series.whole[at]]["dfw"]) >= least)


@kernel
def _list_steps(judging: _Judging, steps: Floats) -> tuple[int, int]:
    """List the variance beyond chance at which each step would be a median one. Returns how many, and the takers."""
    series, size, takers, last = judging.series, 0, 0, _NONE
    for at in range(len(series.block)):
        if _is_judged(judging, at):
            own = judging.comparisons[series.block[at]]
            if last != _NONE and series.course[last] == series.course[at]:
                previous = judging.comparisons[series.block[last]]
                gap = own["shortfall"] - previous["shortfall"]
                steps[size], size = gap**2 / _MEDIAN_SQUARE - own["noise"] - previous["noise"], size + 1
            last, takers = at, takers + own["size"]
    return size, takers


@kernel
def _follow_courses(judging: _Judging, due: Flags, usual: float, most_p: float, baseline: Ints, pooled: Ints) -> None:
    """`baseline` has the blocks of the course's latest `size` offerings at its present level.

    A shift is kept out of it until a later offering tells whether the change has lasted. If it has, the baseline starts
    again from the shift. So neither a redesign nor the return from one bad term is reported twice.
    """
    series, cells, comparisons, _ = judging
    size, shift = 0, _NONE
    for at, block in enumerate(series.block):
        if not due[series.course[at]]:
            continue
        if at == 0 or series.course[at] != series.course[at - 1]:
            size, shift = 0, _NONE
        own = comparisons[block]
        own["z"], own["p"], own["excess"], own["variance"] = 0, 1, 0, 0
        if not _is_judged(judging, at):
            continue
        if size:
            level, error, spread = _level(comparisons, baseline[:size], usual)
            z = (own["shortfall"] - level) / math.sqrt(own["noise"] + spread + error + _LEAST_VARIANCE)
            if shift != _NONE:
                gap, noise = own["shortfall"] - comparisons[shift]["shortfall"], comparisons[shift]["noise"]
                z_from_shift = gap / math.sqrt(own["noise"] + noise + 2 * spread + _LEAST_VARIANCE)
                has_lasted = abs(gap) < abs(own["shortfall"] - level)
                if abs(z if has_lasted else z_from_shift) < _CLEARLY:
                    continue
                if has_lasted:
                    baseline[0], size, z = shift, 1, z_from_shift
            own["z"], own["p"], shift = z, math.erfc(abs(z) / math.sqrt(2)), _NONE
            if own["p"] <= most_p:
                _pool(cells, block, baseline[:size], pooled)
                own["excess"], own["variance"] = excess_of(cells[block], pooled)
            if abs(z) >= _APART:
                shift = block
                continue
        if size == BASELINE:
            size -= 1
            for place in range(size):
                baseline[place] = baseline[place + 1]
        baseline[size] = block
        size += 1


@inner_kernel
def _pool(cells: Ints, block: int, others: Ints, pooled: Ints) -> None:
    for stratum in range(len(pooled)):
        pooled[stratum, SIZE], pooled[stratum, DFW] = cells[block, stratum, SIZE], cells[block, stratum, DFW]
    for other in others:
        for stratum in range(len(pooled)):
            pooled[stratum, SIZE] += cells[other, stratum, SIZE]
            pooled[stratum, DFW] += cells[other, stratum, DFW]


@inner_kernel
def _level(comparisons: Comparisons, baseline: Ints, usual: float) -> tuple[float, float, float]:
    """The baseline's mean shortfall, the variance of that mean, and the variance between offerings beyond chance.

    The last is the estimate of DerSimonian and Laird (1986), drawn toward what is usual and never below it.
    """
    weights = squared_weights = total = squares = 0.0
    for block in baseline:
        weight, shortfall = 1 / (comparisons[block]["noise"] + usual + _LEAST_VARIANCE), comparisons[block]["shortfall"]
        weights, squared_weights = weights + weight, squared_weights + weight**2
        total, squares = total + weight * shortfall, squares + weight * shortfall**2
    freedom, further = len(baseline) - 1, 0.0
    if freedom:
        own = (squares - total**2 / weights - freedom) / (weights - squared_weights / weights)
        further = max(own, 0.0) * freedom / (freedom + _CAMPUS_WEIGHT)
    return total / weights, 1 / weights + further * squared_weights / weights**2, usual + further
