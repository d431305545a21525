"""Membership functions learnt by a genetic algorithm, after Hong, Chen, Wu and Lee (2006).

A chromosome has for each course its triangles in ascending order, each a centre and a half-width. The outermost two
stay at 1 beyond their centres, so that the best result is never less High than a lower one. Fitness is the number of
large 1-itemsets over the suitability: the sum over courses of a penalty for overlap, from 0, and one for gaps, from 1.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from rulefeed.engine.kernels.arrays import Floats, Ints, Longs, offsets
from rulefeed.engine.kernels.jit import WORKERS, claim, in_parallel, inner_kernel, kernel
from rulefeed.engine.views.membership import level_of

CENTRE, WIDTH = range(2)
_BLEND = 0.35  # of the max-min-arithmetical crossover
_NARROWEST = 0.02  # of the range
_PRECISION = 1e9  # Breakpoints are rounded to nine decimals.
_MANY_VALUES = 20_000


class Sample(NamedTuple):
    """Each distinct result in each course, and how many students have it."""

    courses: Ints  # numbered from 0, in ascending order
    values: Floats
    holders: Ints
    steps: int  # from degree 0 to degree 1
    large: int  # the least count of a large region, in steps

    @property
    def span(self) -> tuple[float, float]:
        return float(self.values.min()), float(self.values.max())


class Scores(NamedTuple):
    """By chromosome and course."""

    large: Floats
    suitability: Floats
    balance: Floats  # It only breaks ties: towards regions of equal counts that leave no result half covered.

    def pooled(self) -> "Scores":
        """All courses as one."""
        return Scores(*(each.sum(axis=1, keepdims=True) for each in self))

    def fitness(self) -> Floats:
        return np.round(self.large / self.suitability, 9)


def evenly_spaced(sample: Sample, regions: int) -> Floats:
    """One chromosome."""
    centres, width = np.linspace(*sample.span, regions, retstep=True)
    triangles = np.column_stack([centres, np.full(regions, width)])
    return _repaired(np.tile(triangles, (1, sample.courses.max() + 1, 1, 1)), sample)


def breakpoints(chromosomes: Floats) -> Floats:
    """Each triangle as three breakpoints."""
    centre, width = chromosomes[..., CENTRE, None], chromosomes[..., WIDTH, None]
    points = np.zeros((*chromosomes.shape[:-1], 3, 2))
    points[..., 0] = np.rint((centre + width * [-1, 0, 1]) * _PRECISION) / _PRECISION
    points[..., 1, 1] = points[..., 0, 0, 1] = points[..., -1, 2, 1] = 1
    return points


def scored(chromosomes: Floats, sample: Sample) -> Scores:
    scores = Scores(*np.empty((3, *chromosomes.shape[:2])))
    starts, points = offsets(np.bincount(sample.courses)), breakpoints(np.zeros((WORKERS, *chromosomes.shape[2:])))
    is_large = len(chromosomes) * len(sample.values) > _MANY_VALUES
    in_parallel(_score, chromosomes, sample, sample.span, starts, points, scores, worth_it=is_large)
    return scores


@kernel
def _score(
    worker: int,
    tasks: Longs,
    chromosomes: Floats,
    sample: Sample,
    span: tuple[float, float],
    starts: Longs,
    room: Floats,
    out: Scores,
) -> None:
    """A task is a chromosome. `starts` has where each course's results begin, and `room` each worker's breakpoints."""
    points, length = room[worker], span[1] - span[0]
    while True:
        which = claim(tasks)
        if which >= len(chromosomes):
            return
        for course, triangles in enumerate(chromosomes[which]):
            large, balance = 0, 0.0
            for region, triangle in enumerate(triangles):
                for corner in range(3):
                    points[region, corner, 0] = _rounded(triangle[CENTRE] + triangle[WIDTH] * (corner - 1), _PRECISION)
                count = 0
                for at in range(starts[course], starts[course + 1]):
                    count += sample.holders[at] * level_of(points[region], sample.values[at], sample.steps)
                large, balance = large + (count >= sample.large), balance + math.sqrt(count)
            out.large[which, course], out.balance[which, course] = large, balance
            out.suitability[which, course] = _overlap(points, triangles) + length / (length - _gaps(points))


@inner_kernel
def _overlap(points: Floats, triangles: Floats) -> float:
    """By how much each two regions share more than the narrower one's half-width."""
    overlap = 0.0
    for one in range(len(points)):
        for other in range(one + 1, len(points)):
            shared = min(points[one, 2, 0], points[other, 2, 0]) - max(points[one, 0, 0], points[other, 0, 0])
            overlap += max(shared / min(triangles[one, WIDTH], triangles[other, WIDTH]) - 1, 0)
    return overlap


@inner_kernel
def _gaps(points: Floats) -> float:
    """The length of the values that lie between regions, and in none."""
    gaps, reached = 0.0, -math.inf
    for region in range(1, len(points)):
        reached, resumed = max(reached, points[region - 1, 2, 0]), math.inf
        for later in range(region, len(points)):
            resumed = min(resumed, points[later, 0, 0])
        gaps += max(resumed - reached, 0)
    return gaps


@inner_kernel
def _rounded(number: float, scale: float) -> float:
    return float(np.rint(number * scale) / scale)


def evolve(sample: Sample, regions: int, size: int, separately: bool, seed: int) -> Iterator[Floats]:
    """The fittest chromosome of each generation, without end. None is worse than the evenly spaced one.

    If courses evolve `separately`, each has a population and a fitness of its own.
    """
    random, even = np.random.default_rng(seed), evenly_spaced(sample, regions)
    courses = even.shape[1]
    offspring = np.concatenate([even, _squeezed(even.repeat(size, axis=0), sample, random)])
    population, scores = even[:0], np.zeros((3, 0, courses if separately else 1))
    while True:
        offspring = _repaired(offspring, sample)
        own = scored(offspring, sample)
        population = np.concatenate([population, offspring])
        scores = np.concatenate([scores, own if separately else own.pooled()], axis=1)
        ranked = Scores(*scores)
        fittest = np.lexsort([-ranked.balance, -ranked.fitness()], axis=0)[:size]
        population = population.reshape(-1, regions, 2).take(fittest * courses + np.arange(courses), axis=0)
        scores = scores.reshape(3, -1).take(fittest * scores.shape[2] + np.arange(scores.shape[2]), axis=1)
        yield population[:1]

        mothers, fathers = population[random.integers(size, size=(2, math.ceil(size / 4)))]
        blends = [_BLEND * mothers + (1 - _BLEND) * fathers, _BLEND * fathers + (1 - _BLEND) * mothers]
        offspring = np.concatenate([*blends, np.minimum(mothers, fathers), np.maximum(mothers, fathers)])
        mutating = random.random(offspring.shape) < 1 / (2 * regions * (1 if separately else courses))
        offspring += mutating * random.uniform(-1, 1, offspring.shape) * offspring[..., WIDTH, None]


def _squeezed(even: Floats, sample: Sample, random: np.random.Generator) -> Floats:
    """Evenly spaced triangles again, each course's over a random part of the range. They have no penalty."""
    low, high = sample.span
    start, end = np.sort(random.uniform(low, high, (2, *even.shape[:2], 1)), axis=0)
    squeezed = (even - [low, 0]) * ((end - start) / (high - low))[..., None]
    squeezed[..., CENTRE] += start
    return np.asarray(squeezed)


def _repaired(chromosomes: Floats, sample: Sample) -> Floats:
    """Within the range, in ascending order, and rounded to what a person would write."""
    low, high = sample.span
    repaired = chromosomes.copy()
    _clip_and_sort(repaired.reshape(-1, *repaired.shape[2:]), low, high)
    return np.round(repaired, 3 - math.floor(math.log10(high - low)))


@kernel
def _clip_and_sort(courses: Floats, low: float, high: float) -> None:
    for triangles in courses:
        for region, triangle in enumerate(triangles):
            centre, width = min(max(triangle[CENTRE], low), high), max(triangle[WIDTH], _NARROWEST * (high - low))
            while region and triangles[region - 1, CENTRE] > centre:
                triangles[region, CENTRE], triangles[region, WIDTH] = triangles[region - 1]
                region -= 1
            triangles[region, CENTRE], triangles[region, WIDTH] = centre, min(width, high - low)
