"""A state's courses and terms, read from its summaries. Nothing here mines or loads a record.

Only a name that `min_count` students hold is ever given out, since a rarer one may be a student's id that was typed in
the wrong column. In the frames a count under `min_count` is null, and so is any figure that would give it away.
"""

import re
from collections import Counter
from difflib import get_close_matches
from functools import cached_property
from os import PathLike
from typing import Any, NamedTuple, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from rulefeed.api.stored import rule_table
from rulefeed.engine.errors import SettingsError
from rulefeed.engine.findings.offerings import are_complete
from rulefeed.engine.kernels.arrays import Flags, Floats, Ints
from rulefeed.engine.lists import entries
from rulefeed.engine.records import terms
from rulefeed.engine.records.courses import aliases, canonical, folded
from rulefeed.engine.summaries.standing import STRATA
from rulefeed.engine.summaries.tables import COLUMNS, is_complete
from rulefeed.engine.summaries.tally import joined_key, split_key
from rulefeed.results.tables import RuleTable
from rulefeed.state.reader import Reader, Snapshot

_DATED = re.compile(r"\d{4}")
_YEAR = re.compile(r"(?:19|20)\d\d")


class UnknownCourse(SettingsError):
    pass


def did_you_mean(near: list[str]) -> str:
    return f"Did you mean {' or '.join(near)}?" if near else ""


class Sums(NamedTuple):
    """One of the summaries, by ascending key. `engine/summaries/tables.py` says what its keys and columns hold."""

    course: Ints  # the first number of each key
    second: Ints
    columns: dict[str, Ints]

    def rows_of(self, course: int) -> slice:
        return slice(*np.searchsorted(self.course, np.array([course, course + 1], self.course.dtype)))


class Catalogue:
    """It never changes, so threads may share it. Each part is worked out when it is first needed.

    Courses and terms have the numbers that the summaries use. Results are those of first attempts, in the offerings
    that *count*: those inside the window in which most students have a grade.
    """

    def __init__(self, now: Snapshot) -> None:
        self.now, self.settings, self.least = now, now.settings, now.settings.min_count
        self.attributes, self._aliases = entries(now.settings.attributes), aliases(now.settings)
        self.names = pl.Series("course", [self._aliases.get(name, name) for name in now.names("course")])
        self.term_names = now.names("term")

    @classmethod
    def of(cls, state: str | PathLike[str]) -> Self:
        with Reader(state) as reader:
            return cls(reader.current())

    def sums(self, name: str) -> Sums:
        keys, values, _ = self.now.table(name)
        columns = values.reshape(-1, len(COLUMNS[name])).T
        return Sums(*split_key(keys), dict(zip(COLUMNS[name], columns, strict=True)))

    def rules(self, *views: str) -> RuleTable:
        """The rules of those of these views that the state keeps."""
        kept = [view for view in views if view in self.now.views]
        return rule_table(self.now, kept) if kept else RuleTable([])

    # Terms

    @cached_property
    def ranks(self) -> Ints:
        """By term: its place in time, or -1 if that is not known. Such a term is neither earlier nor later."""
        return np.array(terms.known_ranks(self.term_names, self.settings.term_order), np.int32)

    @cached_property
    def terms(self) -> dict[str, int]:
        """The number of each term that may be shown, the earliest first."""
        _, term, columns = self.sums("terms")
        common = term[(columns["students"] >= self.least) & (term > 0)]
        return {self.term_names[number]: number for number in sorted(common.tolist(), key=self.ranks.__getitem__)}

    @cached_property
    def dated_terms(self) -> list[int]:
        """Those of `terms` that have a place in time."""
        return [number for number in self.terms.values() if self.ranks[number] >= 0]

    @property
    def latest_term(self) -> str | None:
        return self.term_names[self.dated_terms[-1]] if self.dated_terms else None

    @cached_property
    def graded_terms(self) -> list[int]:
        """Those of `dated_terms` in which most students have their grades."""
        _, term, columns = self.offerings
        pending, marked = (np.bincount(term, columns[name], len(self.term_names)) for name in ("pending", "marked"))
        return [number for number in self.dated_terms if is_complete(pending[number], marked[number])]

    @cached_property
    def terms_a_year(self) -> int:
        """The most terms that name one year, and at least 2. A code such as 2248 has its season last."""
        dated = (term for term in self.terms if _DATED.search(term))
        return max([2, *Counter(year[0] if (year := _YEAR.search(term)) else term[:-1] for term in dated).values()])

    # Courses

    @cached_property
    def pairs(self) -> Sums:
        return self.sums("pairs")

    @cached_property
    def takers(self) -> Ints:
        """By course: its students, or 0 if they are too few. Course 0 has all students."""
        one, other, columns = self.pairs
        takers, own = np.zeros(len(self.names), np.int32), np.flatnonzero(one == other)
        takers[one[own]] = columns["both"][own]
        return takers

    @property
    def students(self) -> int | None:
        return int(self.takers[0]) or None

    @cached_property
    def numbers(self) -> dict[str, int]:
        """The number of each course that may be shown."""
        shown = np.flatnonzero(self.takers[1:]) + 1
        return dict(zip(self.names.gather(shown), shown.tolist(), strict=True))

    def known(self, typed: str) -> str | None:
        """The name of a course that may be shown, however it was typed, if there is just one such."""
        name = typed if typed in self.numbers else canonical(typed, self.settings.case_sensitive)
        if (name := self._aliases.get(name, name)) in self.numbers:
            return name
        alike = self._by_folded_name.get(folded(name), [])
        return alike[0] if len(alike) == 1 else None

    def found(self, typed: str) -> str:
        """As `known`. A course that too few hold is refused in the same words as one that is absent."""
        if (name := self.known(typed)) is None:
            remedy = did_you_mean(self.near(typed)) or "Check its spelling."
            raise UnknownCourse(
                f"The records have no course {typed!r}, or too few took it for it to be shown. {remedy}"
            )
        return name

    def near(self, typed: str) -> list[str]:
        """Up to three courses that may have been meant. Swapped characters are the usual slip, so those come alone."""
        wanted = folded(typed)
        close = get_close_matches(wanted, self._by_folded_name, 20, 0.7)
        swapped = [spelling for spelling in close if sorted(spelling) == sorted(wanted)]
        return [name for spelling in swapped or close for name in self._by_folded_name[spelling]][:3]

    def containing(self, text: str) -> list[str]:
        """The courses that a search for this text finds."""
        wanted = folded(text)
        return [name for spelling, names in self._by_folded_name.items() if wanted in spelling for name in names]

    @cached_property
    def _by_folded_name(self) -> dict[str, list[str]]:
        names: dict[str, list[str]] = {}
        for name in self.numbers:
            names.setdefault(folded(name), []).append(name)
        return names

    # Results

    @cached_property
    def offerings(self) -> Sums:
        return self.sums("offerings")

    @cached_property
    def inside(self) -> Flags:
        """By row of `offerings`: whether it is inside the window."""
        _, term, columns = self.sums("terms")
        return np.isin(self.offerings.second, term[columns["inside"] > 0])

    @cached_property
    def counted(self) -> Flags:
        """By row of `offerings`: whether its results count."""
        course, term, columns = self.offerings
        return self.inside & are_complete(course, term, columns["pending"], columns["marked"], self.ranks)

    @cached_property
    def standings(self) -> "Standings":
        course, cell, columns = self.sums("standings")
        term, stratum = np.divmod(cell, STRATA)
        # Both tables are sorted by course and term, and each row here belongs to an offering.
        opens = np.flatnonzero(np.diff(course, prepend=-1) | np.diff(term, prepend=-1))
        keys = joined_key(self.offerings.course, self.offerings.second)
        offering = np.searchsorted(keys, joined_key(course[opens], term[opens])).repeat(
            np.diff(opens, append=len(term))
        )
        counts = self.counted[offering]
        graded, dfw = columns["graded"] * counts, columns["dfw"] * counts
        rates = np.bincount(stratum, dfw, STRATA) / np.bincount(stratum, graded, STRATA).clip(1)
        return Standings(course, offering, stratum, graded, dfw, rates)

    @cached_property
    def expected(self) -> Floats:
        """By row of `offerings`: the DFWs that its takers would have had at the campus's rates for their standings."""
        standings = self.standings
        each = standings.graded * standings.rates[standings.stratum]
        return np.bincount(standings.offering, each, len(self.counted)).astype(float)

    @cached_property
    def offered(self) -> Flags:
        """By course: whether anyone took it in the last year. Without dated terms, every course is offered."""
        if not (recent := self.dated_terms[-self.terms_a_year :]):
            return self.takers > 0
        return self.by_course(np.isin(self.offerings.second, recent)) > 0

    def by_course(self, values: NDArray[Any]) -> Floats:
        """Add up values that are by row of `offerings`."""
        return np.bincount(self.offerings.course, values, len(self.names)).astype(float)

    def masked(self, *names: str) -> pl.Expr:
        """These columns as whole numbers, null where they are under `min_count`."""
        return pl.when(pl.col(names) >= self.least).then(pl.col(names).cast(pl.Int64))


class Standings(NamedTuple):
    """First attempts by offering and stratum of standing, sorted by course. Those that do not count are 0."""

    course: Ints
    offering: NDArray[np.intp]  # a row of `Catalogue.offerings`
    stratum: Ints
    graded: Ints
    dfw: Ints
    rates: Floats  # by stratum: the share of DFW on the whole campus
