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
from rulefeed.engine.findings.groups import END, Tracked
from rulefeed.engine.kernels.arrays import Floats, Ints, Longs, grown
from rulefeed.engine.kernels.jit import inner_kernel, kernel, unsigned
from rulefeed.engine.records.attempts import Shorts

BASELINE = 12
"""An offering is compared with at most so many previous ones."""

_CAMPUS_WEIGHT = 8  # The campus's spread counts as much as so many of a course's own offerings.
_GRAIN = 0.2  # in tenths of a point. The usual spread is rounded to this, so that few batches change it.
_GRAINS = 512  # No step is so large: a shortfall lies between -40 and 40.
_MEDIAN_SQUARE = NormalDist().inv_cdf(0.75) ** 2  # of a standard normal variable
_CLEARLY, _APART = 2.5, 3.5  # standard errors at which a change has lasted or not, and at which one may be a shift
_LEAST_VARIANCE = 1e-6  # Takers may all have one grade.


class _Judging(NamedTuple):
    """What the kernels work on. An offering is judged if it has `least` takers, and its course as many DFWs.

    A *step* leads to an offering that is judged from the one before it. Its size is the spread beyond chance at which
    it would be a median one, in grains.
    """

    tracked: Tracked
    comparisons: Comparisons
    least: int
    most_p: float
    step: Shorts  # by block: 1 more than the size of the step to it, or 0 if there is none
    steps: Longs  # by that number: how many offerings have it
    takers: Longs  # by course: those of its offerings that are judged
    baseline: Ints  # room for the blocks of one
    weights: Floats  # and for their weights
    pooled: Ints  # room for a block


class Shifts:
    """It turns the comparison of each offering with its whole course into one with its baseline, either way."""

    def __init__(self, least: int, most_p: float) -> None:
        self._least, self._most_p, self._usual = least, most_p, math.nan
        self._step, self._steps = np.zeros(0, np.int16), np.zeros(_GRAINS, np.int64)
        self._room = np.empty(BASELINE, np.int32), np.empty(BASELINE), empty_blocks(1)[0]
        self.takers: Longs = np.zeros(0, np.int64)
        """By course: those of its offerings that are judged."""

    def judge(self, tracked: Tracked, comparisons: Comparisons, changed: Ints) -> None:
        """`changed` has the courses whose offerings' comparisons are new."""
        self._step, self.takers = grown(self._step, len(comparisons)), grown(self.takers, len(tracked.courses))
        kept = self._step, self._steps, self.takers
        judging = _Judging(tracked, comparisons, self._least, self._most_p, *kept, *self._room)
        self._usual = _judge(judging, changed, self._usual)


@kernel
def _judge(judging: _Judging, changed: Ints, was_usual: float) -> float:
    """Returns the usual variance between offerings. If that has changed, every course is judged again."""
    for course in changed:
        _count_steps(judging, course)
    usual = _usual_variance(judging.steps[1:])
    for at in range(len(changed) if usual == was_usual else len(judging.tracked.courses)):
        _follow_course(judging, changed[at] if usual == was_usual else at, usual)
    return usual


@inner_kernel
def _is_judged(judging: _Judging, course: int, block: int) -> bool:
    whole = judging.comparisons[judging.tracked.courses[course]["whole"]]
    return bool(min(judging.comparisons[block]["size"], whole["dfw"]) >= judging.least)


@inner_kernel
def _count_steps(judging: _Judging, course: int) -> None:
    block, last, judging.takers[course] = judging.tracked.courses[course]["offerings"], END, 0
    while block != END:
        step, own, previous = 0, judging.comparisons[block], judging.comparisons[last]
        if _is_judged(judging, course, block):
            if last != END:
                gap = own["shortfall"] - previous["shortfall"]
                variance = (gap**2 / _MEDIAN_SQUARE - own["noise"] - previous["noise"]) / 2
                step = 1 + round(math.sqrt(max(variance, 0.0)) / _GRAIN)
            last = block
            judging.takers[course] += own["size"]
        judging.steps[judging.step[block]] -= 1
        judging.steps[step] += 1
        judging.step[block], block = step, judging.tracked.next[block]


@inner_kernel
def _usual_variance(steps: Longs) -> float:
    """That of the median step, given how many there are of each size. It pays no heed to the few that are shifts."""
    total = smaller = size = 0
    for count in steps:
        total += count
    while 2 * (smaller + steps[size]) < total:
        smaller, size = smaller + steps[size], size + 1
    return (size * _GRAIN) ** 2


@inner_kernel
def _follow_course(judging: _Judging, course: int, usual: float) -> None:
    """The baseline has the blocks of the course's latest `size` offerings at its present level.

    A shift is kept out of it until a later offering tells whether the change has lasted. If it has, the baseline starts
    again from the shift. So neither a redesign nor the return from one bad term is reported twice.
    """
    tracked, comparisons, baseline, weights = judging.tracked, judging.comparisons, judging.baseline, judging.weights
    size, shift, following = 0, END, tracked.courses[course]["offerings"]
    while following != END:
        block, following = following, tracked.next[following]
        own = comparisons[block]
        own["z"], own["p"], own["excess"], own["variance"] = 0, 1, 0, 0
        if not _is_judged(judging, course, block):
            continue
        if size:
            level, error, spread = _level(comparisons, baseline[:size], weights, usual)
            z = (own["shortfall"] - level) / math.sqrt(own["noise"] + spread + error + _LEAST_VARIANCE)
            if shift != END:
                gap, noise = own["shortfall"] - comparisons[shift]["shortfall"], comparisons[shift]["noise"]
                z_from_shift = gap / math.sqrt(own["noise"] + noise + 2 * spread + _LEAST_VARIANCE)
                has_lasted = abs(gap) < abs(own["shortfall"] - level)
                if abs(z if has_lasted else z_from_shift) < _CLEARLY:
                    continue
                if has_lasted:
                    baseline[0], weights[0], size, z = shift, 1 / (noise + usual + _LEAST_VARIANCE), 1, z_from_shift
            own["z"], own["p"], shift = z, math.erfc(abs(z) / math.sqrt(2)), END
            if own["p"] <= judging.most_p:
                _pool(tracked.cells, block, baseline[:size], judging.pooled)
                own["excess"], own["variance"] = excess_of(tracked.cells[block], judging.pooled)
            if abs(z) >= _APART:
                shift = block
                continue
        if size == BASELINE:
            size -= 1
            for place in range(BASELINE - 1):
                baseline[place], weights[place] = baseline[place + 1], weights[place + 1]
        baseline[size], weights[size] = block, 1 / (own["noise"] + usual + _LEAST_VARIANCE)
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
def _level(comparisons: Comparisons, baseline: Ints, by_place: Floats, usual: float) -> tuple[float, float, float]:
    """The baseline's mean shortfall, the variance of that mean, and the variance between offerings beyond chance.

    The last is the estimate of DerSimonian and Laird (1986), drawn toward what is usual and never below it.
    """
    weights = squared_weights = total = squares = 0.0
    for place, block in enumerate(baseline):
        weight, shortfall = by_place[place], comparisons[unsigned(block)]["shortfall"]
        weights, squared_weights = weights + weight, squared_weights + weight**2
        total, squares = total + weight * shortfall, squares + weight * shortfall**2
    freedom, further = len(baseline) - 1, 0.0
    if freedom:
        own = (squares - total**2 / weights - freedom) / (weights - squared_weights / weights)
        further = max(own, 0.0) * freedom / (freedom + _CAMPUS_WEIGHT)
    return total / weights, 1 / weights + further * squared_weights / weights**2, usual + further
