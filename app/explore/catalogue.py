"""A state's courses: who took each, how they did, what came before and after, and whether it is still offered."""

import re
from collections import Counter
from functools import cached_property
from os import PathLike
from typing import NamedTuple, Self

import numpy as np
import polars as pl

from rulefeed.api.mining import rules_of
from rulefeed.engine.errors import InputError
from rulefeed.engine.kernels.arrays import Ints
from rulefeed.engine.lists import entries
from rulefeed.engine.records import courses, terms
from rulefeed.engine.records.grades import Grading
from rulefeed.engine.records.transcripts import TERM
from rulefeed.engine.results import Rules, joined
from rulefeed.engine.settings import Settings
from rulefeed.engine.views.choice import Choice
from rulefeed.engine.vocabulary import Vocabulary
from rulefeed.explore.stored import Stored

_DATED = re.compile(r"\d{4}")
_YEAR = re.compile(r"(?:19|20)\d\d")


class Attempted(NamedTuple):
    """An entry for each course of each student, with the students in order."""

    student: Ints  # a place among those asked for
    course: Ints
    band: Ints
    row: Ints  # in the transcripts


def attempted(choice: Choice, students: Ints) -> Attempted:
    (cells, starts, ends), rows = choice(students)
    course, band = np.divmod(cells, np.int32(len(choice.bands)))
    return Attempted(np.arange(len(students), dtype=np.int32).repeat(ends - starts), course, band, rows)


class Catalogue:
    """Courses are numbered as in `courses`, after aliases. Results are those of first attempts, as in `outcomes`."""

    def __init__(self, stored: Stored) -> None:
        settings, transcripts = stored.settings, stored.transcripts
        self.stored, self.settings, self.transcripts = stored, settings, transcripts
        self.attributes, self.grading = entries(settings.attributes), Grading(settings)
        self.dfw = self.grading.bands.index("DFW")
        self._aliases = courses.aliases(settings)
        self.unordered: InputError | None = None
        try:
            terms.ranks(transcripts.terms.names, settings.term_order)
        except InputError as error:  # A state of `courses` alone takes any terms. Nothing in it is then earlier.
            self.unordered, transcripts.terms = error, Vocabulary()
            transcripts.registers.rows[:, TERM] = 0

        choice, taken = self._everyone(settings, None, "any")
        self.courses = choice.courses
        self.students = int(np.count_nonzero(np.bincount(taken.student)))
        self.takers = self._by_course(taken.course)

        choice, self._results = self._everyone(settings, self.grading, "first")
        self._times = self._when(choice, self._results)
        self.graded = self._by_course(self._results.course)
        self.failed = self._by_course(self._results.course[self._results.band == self.dfw])

        _, recent = self._everyone(settings.changed({"window": _terms_a_year(transcripts.terms.names)}), None, "any")
        self.offered = self._by_course(recent.course if len(recent.course) else taken.course) > 0

    @classmethod
    def of(cls, state: str | PathLike[str]) -> Self:
        return cls(Stored(state))

    def spelled(self, typed: str) -> str:
        """The name that a course has here, however it was typed."""
        name = typed if typed in self.courses else courses.canonical(typed, self.settings.case_sensitive)
        return self._aliases.get(name, name)

    @cached_property
    def frame(self) -> pl.DataFrame:
        """A row for each course number. A count under `min_count` is null, and so is a rate that would give it away."""
        counts = {"students": self.takers, "graded": self.graded, "dfw": self.failed}
        return (
            pl.DataFrame({"course": self.courses.names, "offered": self.offered, **counts})
            .with_columns(pl.when(pl.col(name) >= self.settings.min_count).then(name) for name in counts)
            .with_columns(dfw_rate=pl.col("dfw") / pl.col("graded"))
        )

    @cached_property
    def paths(self) -> Rules:
        """Every `next` rule of two items that `min_count` students hold. What all take has no lift, yet is advice."""
        every_pair = {"min_support": 0, "min_confidence": 0, "max_length": 2, "all_rules": True}
        settings = self.settings.changed({**every_pair, "antecedents": "", "consequents": ""})
        return rules_of(self.transcripts, ["next"], settings).parts[0]

    @cached_property
    def risks(self) -> Rules:
        """The `outcomes` rules that raise a risk of DFW, under the state's settings."""
        return self.stored.rules(["outcomes"]).filter(risks=True).parts[0]

    def paths_with_retakes(self) -> Rules:
        """`paths`, and `X=DFW ⇒ X` for each course that `min_count` students took again after failing it."""
        choice, last = self._everyone(self.settings, None, "last")
        latest = pl.DataFrame({"student": last.student, "course": last.course, "last": self._when(choice, last)})
        failures = pl.DataFrame({**self._results._asdict(), "first": self._times}).filter(band=self.dfw)
        again = failures.join(latest, on=["student", "course"]).filter(pl.col("first").is_between(0, "last", "left"))
        count = self._by_course(again["course"].to_numpy())
        usual = np.flatnonzero(count >= self.settings.min_count)
        items, names = Vocabulary(self.paths.items.names[1:]), [self.courses.names[course] for course in usual]
        sides = np.column_stack([items.numbers([f"{name}=DFW" for name in names]), -items.numbers(names)])
        counts = np.column_stack([count, self.failed, self.takers, np.full_like(count, self.students)])
        return joined([Rules("next", sides, counts[usual], items), self.paths])

    def _everyone(self, settings: Settings, grading: Grading | None, retakes: str) -> tuple[Choice, Attempted]:
        choice = Choice(settings, self.transcripts, grading, retakes)
        choice.start_over()
        return choice, attempted(choice, self.transcripts.everyone())

    def _when(self, choice: Choice, attempts: Attempted) -> Ints:
        ranks: Ints = choice.term_ranks[self.transcripts.registers.rows[attempts.row, TERM]]
        return ranks

    def _by_course(self, course: Ints) -> Ints:
        return np.bincount(course, minlength=len(self.courses)).astype(np.int32)


def _terms_a_year(names: list[str]) -> int:
    """The most terms that name one year, and at least 2. A code such as 2248 has its season last."""
    years = (year[0] if (year := _YEAR.search(term)) else term[:-1] for term in names if _DATED.search(term))
    return max([2, *Counter(years).values()])
