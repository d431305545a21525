"""From the records to a sample of results, and through the genetic algorithm to tuned functions."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction
from itertools import islice
from typing import Any

import numpy as np
import polars as pl

from rulefeed.analyses.tuning.tuned import Fitness, Tuned
from rulefeed.api.keywords import split
from rulefeed.api.loading import transcripts_of
from rulefeed.engine.analyses.learning import genetic
from rulefeed.engine.errors import InputError, SettingsError
from rulefeed.engine.kernels.arrays import Floats
from rulefeed.engine.lists import entries
from rulefeed.engine.options import Options, option
from rulefeed.engine.records.attempts import AttemptTable
from rulefeed.engine.settings import RECORD_SETTINGS
from rulefeed.engine.views.fuzzy import Fuzzy
from rulefeed.engine.views.membership import MAX_REGIONS, Regions, layers
from rulefeed.engine.views.plain import Grades
from rulefeed.engine.vocabulary import Vocabulary

SETTINGS = (
    *RECORD_SETTINGS,
    "min_support",
    "min_count",
    "window",
    "retakes",
    "resolution",
    "taxonomy",
    "subjects",
    "rollup",
)


@dataclass(frozen=True)
class Evolution(Options):
    labels: str = option("Low,Middle,High", "The regions' names, worst first.")
    method: str = option(
        "separate", "Evolve each course on its own, or all in one chromosome.", choices=("separate", "joint")
    )
    population: int = option(40, "Chromosomes in a generation.", span=(2, 1000))
    generations: int = option(200, "How long to evolve.", span=(1, 1_000_000))
    seed: int = option(0, "The same seed gives the same functions. Default 0.", least=0)

    def __post_init__(self) -> None:
        super().__post_init__()
        names = self.names
        if not 2 <= len(set(names)) == len(names) <= MAX_REGIONS or "=" in "".join(names):
            raise SettingsError(f"--labels takes 2 to {MAX_REGIONS} different names, such as 'Low,Middle,High'.")

    @property
    def names(self) -> list[str]:
        return entries(self.labels)


def tune_membership(source: Any = None, *, progress: Callable[[int], object] | None = None, **options: Any) -> Tuned:
    """Learn membership functions for each course of `source`, which is what `mine` takes.

    `options` are `labels`, `method`, `population`, `generations` and `seed`, the settings and the reading options.
    `min_support` and `min_count` say what is large. `progress` is called with 1 after each generation.
    """
    evolution = Evolution.taken(options)
    settings, transcripts = transcripts_of(source, None, None, *split(options))
    view = Grades(AttemptTable(settings, transcripts), Vocabulary())
    courses, sample = _sampled(view)

    labels = evolution.names[:: 1 if view.table.grading.higher_is_better else -1]
    best = even = genetic.evenly_spaced(sample, len(labels))
    generations = genetic.evolve(sample, len(labels), evolution.population, evolution.method != "joint", evolution.seed)
    history = []
    for best in islice(generations, evolution.generations):
        history.append(_fitness(best, sample).fitness)
        if progress:
            progress(1)
    tuned = dict(zip(courses, _regions(best, labels), strict=True))
    return Tuned(_regions(even, labels)[0], tuned, _fitness(even, sample), _fitness(best, sample), history, sample)


def _sampled(view: Grades) -> tuple[list[str], genetic.Sample]:
    """The courses that have enough results for a large region, those with the most first, and their results."""
    settings, steps = view.settings, layers(view.settings)
    view.place_window(everyone := view.table.everyone())
    (nodes, starts, ends), _, values, _ = view.results(everyone)
    students = np.arange(len(starts)).repeat(ends - starts)
    results = pl.DataFrame({"student": students, "course": pl.Series(view.nodes.names).gather(nodes), "value": values})
    results = results.drop_nans("value")
    least = max(Fraction(settings.min_count), Fuzzy.thresholds(settings).support * results["student"].n_unique())
    results = results.with_columns(takers=pl.len().over("course")).filter(pl.col("takers") >= math.ceil(least))
    if results["value"].n_unique() < 2:
        raise InputError(
            f"No course has {math.ceil(least):,} results with numbers that differ. "
            "Check --scale, or lower --min-count and --min-support."
        )
    counted = results.group_by("takers", "course", "value").len().sort(-pl.col("takers").cast(int), "course", "value")
    codes, holders = (
        column.cast(pl.Int32).to_numpy(writable=True) for column in (counted["course"].rle_id(), counted["len"])
    )
    sample = genetic.Sample(codes, counted["value"].to_numpy(writable=True), holders, steps, math.ceil(least * steps))
    return counted["course"].unique(maintain_order=True).to_list(), sample


def _fitness(chromosome: Floats, sample: genetic.Sample) -> Fitness:
    scores = genetic.scored(chromosome, sample).pooled()
    return Fitness(scores.fitness().item(), int(scores.large.item()), round(scores.suitability.item(), 9))


def _regions(chromosome: Floats, labels: list[str]) -> list[Regions]:
    """By course. The outermost regions need only two breakpoints."""
    return [
        dict(zip(labels, [first[1:], *inner, last[:-1]], strict=True))
        for first, *inner, last in genetic.breakpoints(chromosome)[0].tolist()
    ]
