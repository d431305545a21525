"""Membership functions learnt by a genetic algorithm, after Hong, Chen, Wu and Lee (2006).

A chromosome has for each course its triangles in ascending order, each a centre and a half-width. The outermost two
stay at 1 beyond their centres, so that the best result is never less High than a lower one. Fitness is the number of
large 1-itemsets over the suitability: the sum over courses of a penalty for overlap, from 0, and one for gaps, from 1.
"""

import math
from collections.abc import Iterator
from itertools import combinations
from typing import NamedTuple

import numpy as np

from rulefeed.engine.kernels.arrays import Floats, Ints
from rulefeed.engine.views.membership import cardinalities

CENTRE, WIDTH = range(2)
_BLEND = 0.35  # of the max-min-arithmetical crossover
_NARROWEST = 0.02  # of the range


class Sample(NamedTuple):
    """Each distinct result in each course, and how many students have it."""

    courses: Ints  # numbered from 0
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
    points[..., 0] = np.round(centre + width * [-1, 0, 1], 9)
    points[..., 1, 1] = points[..., 0, 0, 1] = points[..., -1, 2, 1] = 1
    return points


def scored(chromosomes: Floats, sample: Sample) -> Scores:
    points, counts = breakpoints(chromosomes), np.zeros(chromosomes.shape[:-1])
    cardinalities(points, sample.courses, sample.values, sample.holders, sample.steps, counts)
    left, right, width = points[..., 0, 0], points[..., 2, 0], chromosomes[..., WIDTH]
    overlap = np.zeros(chromosomes.shape[:2])
    for one, other in combinations(range(chromosomes.shape[2]), 2):
        shared = np.minimum(right[..., one], right[..., other]) - np.maximum(left[..., one], left[..., other])
        overlap += np.maximum(shared / np.minimum(width[..., one], width[..., other]) - 1, 0)
    reached, resumed = np.maximum.accumulate(right, -1), np.minimum.accumulate(left[..., ::-1], -1)[..., ::-1]
    gaps, (low, high) = (resumed[..., 1:] - reached[..., :-1]).clip(0).sum(axis=-1), sample.span
    coverage = (high - low) / (high - low - gaps)
    return Scores((counts >= sample.large).sum(axis=-1, dtype=float), overlap + coverage, np.sqrt(counts).sum(axis=-1))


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
        population = np.take_along_axis(population, fittest[..., None, None], axis=0)
        scores = np.take_along_axis(scores, fittest[None], axis=1)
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
    within = chromosomes.clip([low, _NARROWEST * (high - low)], [high, high - low])
    ordered = np.take_along_axis(within, within[..., CENTRE].argsort(stable=True)[..., None], axis=-2)
    return np.round(ordered, 3 - math.floor(math.log10(high - low)))
