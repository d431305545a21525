"""The inputs and settings that the benchmarks share."""

import math
import os
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

from rulefeed.demo import campus as generator

OULAD = os.environ.get("RULEFEED_OULAD")
BANDS = {"A": "A", "B": "B", "C": "C", "D": "DFW", "F": "DFW", "W": "DFW", "P": "Pass"}


class Workload(NamedTuple):
    name: str
    min_support: float
    min_count: int
    max_length: int
    all_rules: bool
    min_confidence: float = 0.5

    @property
    def settings(self):
        return {name: value for name, value in self._asdict().items() if name != "name"} | {"alpha": 1}

    @property
    def options(self):
        named = (f"--{name.replace('_', '-')}={value}" for name, value in self.settings.items() if name != "all_rules")
        return ["--view=grades", *named, *["--all-rules"] * self.all_rules]

    def large(self, total):
        return max(self.min_count, math.ceil(round(self.min_support * total, 9)))


EVERYDAY = Workload("everyday", 0.002, 10, 3, all_rules=False)
DEEP = Workload("deep", 0, 25, 4, all_rules=True)
WORKLOADS = {workload.name: workload for workload in (EVERYDAY, DEEP)}


@cache
def campus(students=50_000):
    """A seed that the engine was not tuned on."""
    return generator.campus(students, seed=1).drop("programme")


def oulad_file(name):
    """It may be gzipped, and have a prefix."""
    return next(Path(OULAD).glob(f"*{name}.csv*"))


def results(rows):
    """Transcript rows with their items in the `grades` view."""
    band = pl.col("grade").str.head(1).replace_strict(BANDS, default=None)
    return rows.with_columns(item=pl.col("course") + "=" + band).drop_nulls("item")


def baskets(results):
    """A list Series of each student's first results, from rows in term order."""
    first = results.unique(["student", "course"], keep="first")
    return first.group_by("student").agg("item")["item"]


def counts(rules):
    """What two frames of rules must have in common to be equal."""
    return rules.select("id", "count", "antecedent_count", "consequent_count", "total").sort("id")


def stream(rows, events, order):
    """Split the campus into history, its last `events` as live events, and the rows that they add up to.

    Within a term, results come in `random` order, or by `class`. In random order one event in 20 corrects a
    grade from the history instead.
    """
    chance = np.random.default_rng(0)
    rows = rows.with_columns(turn=pl.col("term").rle_id(), draw=chance.random(len(rows)))
    rows = rows.sort("turn", "draw" if order == "random" else pl.col("course").hash(0))
    rows = rows.with_row_index().drop("turn", "draw")
    corrections = events // 20 if order == "random" else 0
    history, live = rows.head(corrections - events), rows.tail(events - corrections)
    corrected = history.sample(corrections, seed=0).with_columns(grade=chance.choice(list("ABCF"), corrections))
    place = np.append(np.linspace(0, 1, len(live)), chance.random(corrections))
    live = pl.concat([live, corrected])[np.argsort(place)]
    final = pl.concat([history, live]).unique("index", keep="last").sort("index")
    return history.drop("index"), live.drop("index").with_columns(type=pl.lit("grade")), final
