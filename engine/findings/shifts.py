"""Offerings that went much better or worse than their course's previous ones, for students of the same standing.

Offerings differ by more than chance anyway, with the teacher and the timetable. So each is judged against the spread of
its course's previous offerings, and at least against the spread that is usual on the campus.
"""

import math
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from rulefeed.engine.kernels.arrays import Floats, Ints
from rulefeed.engine.kernels.jit import inner_kernel, kernel

BASELINE = 12
"""An offering is compared with at most so many previous ones."""

_CAMPUS_WEIGHT = 8  # The campus's spread counts as much as so many of a course's own offerings.
_MEDIAN_SQUARE = NormalDist().inv_cdf(0.75) ** 2  # of a standard normal variable
_CLEARLY, _APART = 2.5, 3.5  # standard errors at which a change has lasted or not, and at which one may be a shift
_NONE = -1


class Offerings(NamedTuple):
    """By course, and then in order of time."""

    course: Ints
    shortfall: Floats  # as in a `COMPARISON`
    noise: Floats


class Shifts(NamedTuple):
    """By offering."""

    z: Floats  # how far it lies below its baseline, in standard errors; 0 if it has none
    p: Floats  # the chance of lying so far from it, either way
    baseline: Ints  # a row of the offerings that it is compared with, padded with -1


def shifts_of(offerings: Offerings) -> Shifts:
    size = len(offerings.course)
    shifts = Shifts(np.zeros(size), np.ones(size), np.empty((size, BASELINE), np.int32))
    _follow_courses(offerings, _usual_spread(offerings), np.empty(BASELINE, np.int32), shifts)
    return shifts


def _usual_spread(offerings: Offerings) -> float:
    """The variance beyond chance at which half the steps from one offering to the next are larger than is usual.

    A median pays no heed to the few steps that are shifts.
    """
    course, shortfall, noise = offerings
    steps = (np.diff(shortfall) ** 2 / _MEDIAN_SQUARE - noise[1:] - noise[:-1])[course[1:] == course[:-1]]
    middle = (len(steps) - 1) // 2
    return max(float(np.partition(steps, middle)[middle]) / 2, 0) if len(steps) else 0


@kernel
def _follow_courses(offerings: Offerings, usual: float, baseline: Ints, out: Shifts) -> None:
    """`baseline` has the course's latest `size` offerings at its present level.

    A shift is kept out of it until a later offering tells whether the change has lasted. If it has, the baseline starts
    again from the shift. So neither a redesign nor the return from one bad term is reported twice.
    """
    course, shortfall, noise = offerings
    size, shift = 0, _NONE
    for at in range(len(course)):
        if at == 0 or course[at] != course[at - 1]:
            size, shift = 0, _NONE
        if size:
            level, error, spread = _level(offerings, baseline[:size], usual)
            z = (shortfall[at] - level) / math.sqrt(noise[at] + spread + error + _LEAST_VARIANCE)
            if shift != _NONE:
                gap = shortfall[at] - shortfall[shift]
                z_from_shift = gap / math.sqrt(noise[at] + noise[shift] + 2 * spread + _LEAST_VARIANCE)
                has_lasted = abs(gap) < abs(shortfall[at] - level)
                if abs(z if has_lasted else z_from_shift) < _CLEARLY:
                    continue
                if has_lasted:
                    baseline[0], size, z = shift, 1, z_from_shift
            out.z[at], out.p[at], shift = z, math.erfc(abs(z) / math.sqrt(2)), _NONE
            for place in range(BASELINE):
                out.baseline[at, place] = baseline[place] if place < size else _NONE
            if abs(z) >= _APART:
                shift = at
                continue
        if size == BASELINE:
            size -= 1
            for place in range(size):
                baseline[place] = baseline[place + 1]
        baseline[size] = at
        size += 1


_LEAST_VARIANCE = 1e-6  # Takers may all have one grade.


@inner_kernel
def _level(offerings: Offerings, baseline: Ints, usual: float) -> tuple[float, float, float]:
    """The baseline's mean shortfall, the variance of that mean, and the variance between offerings beyond chance.

    The last is the estimate of DerSimonian and Laird (1986), drawn toward what is usual and never below it.
    """
    weights = squared_weights = total = squares = 0.0
    for at in baseline:
        weight, shortfall = 1 / (offerings.noise[at] + usual + _LEAST_VARIANCE), offerings.shortfall[at]
        weights, squared_weights = weights + weight, squared_weights + weight**2
        total, squares = total + weight * shortfall, squares + weight * shortfall**2
    freedom, further = len(baseline) - 1, 0.0
    if freedom:
        own = (squares - total**2 / weights - freedom) / (weights - squared_weights / weights)
        further = max(own, 0.0) * freedom / (freedom + _CAMPUS_WEIGHT)
    return total / weights, 1 / weights + further * squared_weights / weights**2, usual + further
