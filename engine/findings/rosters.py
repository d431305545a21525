"""Who has an attempt in a course, or in one offering of it."""

from typing import NamedTuple

import numpy as np

from rulefeed.engine.kernels.arrays import Ints


class _Run(NamedTuple):
    """Attempts, sorted by course."""

    course: Ints
    term: Ints
    student: Ints


class Rosters:
    """Attempts that are gone stay listed, which only costs time. Each run of them is under half the one before."""

    def __init__(self) -> None:
        self._runs: list[_Run] = []

    def __len__(self) -> int:
        return sum(len(run.course) for run in self._runs)

    def add(self, course: Ints, term: Ints, student: Ints) -> None:
        parts = [_Run(course, term, student)]
        while self._runs and len(self._runs[-1].course) <= 2 * sum(len(part.course) for part in parts):
            parts.append(self._runs.pop())
        course, term, student = map(np.concatenate, zip(*parts, strict=True))
        order = np.argsort(course.astype(np.min_scalar_type(course.max(initial=0))), kind="stable")
        self._runs.append(_Run(course[order], term[order], student[order]))

    def students(self, course: int, term: int | None = None) -> Ints:
        """A student may come more than once."""
        found, edges = [], np.array([course, course + 1], np.int32)
        for run in self._runs:
            rows = slice(*run.course.searchsorted(edges))
            found.append(run.student[rows] if term is None else run.student[rows][run.term[rows] == term])
        return np.concatenate(found)
