"""Tuned membership functions, with their fitness before and after."""

import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import orjson

from rulefeed.engine.analyses.learning import genetic
from rulefeed.engine.views.membership import Regions
from rulefeed.results import exports, pictures


class Fitness(NamedTuple):
    fitness: float  # large / suitability
    large: int  # regions that are large 1-itemsets
    suitability: float  # 1 for each course, and more where its regions overlap too far or leave gaps


@dataclass(frozen=True)
class Tuned:
    """Functions for each course that has enough results. The other courses keep evenly spaced ones."""

    even: Regions = field(repr=False)
    courses: dict[str, Regions] = field(repr=False)  # those with the most results first
    before: Fitness
    after: Fitness
    history: list[float] = field(repr=False)  # the fitness after each generation
    sample: genetic.Sample = field(repr=False)

    @property
    def functions(self) -> dict[str, Any]:
        """What the setting `membership` takes."""
        return {**self.even, **self.courses}

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the file that `--membership` reads, with a line for each course."""
        lines = (b"  %s: %s" % (orjson.dumps(name), orjson.dumps(each)) for name, each in self.functions.items())
        with exports.replacing(Path(path)) as file:
            file.write(b"{\n%s\n}\n" % b",\n".join(lines))

    def plot(self, path: str | os.PathLike[str]) -> None:
        """Draw the largest courses' results under their functions, before and after, and the fitness over time."""
        pictures.check(path)
        from rulefeed.analyses.tuning.drawing import figure_of

        pictures.save(figure_of(self.sample, self.even, self.courses, [self.before.fitness, *self.history]), path)
