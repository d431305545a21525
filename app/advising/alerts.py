"""Alerts: the enrolments that have no grade yet, by their risk of DFW. They name students."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from rulefeed.advising.reasons import Explainer
from rulefeed.advising.risks import Forecaster, Prospects
from rulefeed.engine.errors import SettingsError
from rulefeed.engine.kernels.arrays import Ints
from rulefeed.engine.options import Options, option
from rulefeed.engine.records import courses
from rulefeed.engine.records.attempts import AttemptTable
from rulefeed.engine.records.term_labels import canonical
from rulefeed.results import display, exports
from rulefeed.results.tables import Ordered
from rulefeed.state.reader import Reader

MIN_RISK, TOP = 0.5, 200
"""By default an alert is for a student who is likelier to get DFW than not, and there are at most so many."""


@dataclass(frozen=True)
class Alerting(Options):
    min_risk: float | None = option(None, f"Only risks from here up; 0 gives all. Default: {MIN_RISK}.", share=True)


@dataclass(frozen=True)
class Choosing(Options):
    one_off = True

    top: int | None = option(None, f"Only the highest risks. Default: {TOP}, or all with --min-risk.", least=1)
    term: tuple[str, ...] = option((), "Only this term. May be repeated.")
    course: tuple[str, ...] = option((), "Only this course. May be repeated.")


class Alerts(Ordered):
    """A row for each enrolment, the highest risk first.

    They were chosen from so many `considered`, of which so many were `reaching` the `least` risk.
    """

    noun = "alert"

    def __init__(self, frame: pl.DataFrame, considered: int, least: float, reaching: int) -> None:
        super().__init__(frame)
        self.considered, self.least, self.reaching = considered, least, reaching

    def shaped_for(self, format: str) -> pl.DataFrame:
        as_text = [pl.col("reasons").list.join(" ")] if format in exports.SPREADSHEETS else []
        return self.to_polars().with_columns(as_text)

    def cells(self, frame: pl.DataFrame) -> display.Cells:
        return {
            "Student": lambda row: display.printable(row["student"]),
            "Course": lambda row: display.printable(row["course"]),
            "Term": lambda row: display.printable(row["term"] or ""),
            "Risk": lambda row: display.percent(row["risk"]),
            "Course's rate": lambda row: display.percent(row["base_risk"]) if row["base_risk"] else "-",
            "Why": lambda row: display.printable(" ".join(row["reasons"][:-1])),
        }


class Alerter:
    """Gives the alerts of any students as their records now stand, by one fitted model."""

    def __init__(self, forecaster: Forecaster) -> None:
        self.forecaster, self._explainer = forecaster, Explainer(forecaster)

    def alerts(self, table: AttemptTable, students: Iterable[str] | None, min_risk: float) -> pl.DataFrame:
        """Of all students, or of those named. One who is unknown has none."""
        records = table.transcripts
        numbers = (
            records.everyone() if students is None else sorted({records.students.get(name, 0) for name in students})
        )
        past = table(numbers := np.array(numbers, np.int32))
        rows = np.flatnonzero(past.grade == 0)
        prospects = Prospects(past.holders()[rows], past.course[rows], past.rank[rows])
        forecast = self.forecaster.forecast(past, prospects)
        names = {
            "student": _named(records.students.names, numbers[prospects.student]),
            "course": _named(table.courses, prospects.course),
            "term": _named(records.terms.names, past.term[rows]).replace("", None),
        }
        frame = pl.DataFrame({**names, **self._explainer.explained(forecast).to_dict()})
        return frame.filter(forecast.risk >= min_risk).sort(-pl.col("risk"), "student", "course", "term")

    def timely(self, alerts: pl.DataFrame) -> pl.DataFrame:
        """Without the terms before the last graded one, as it is too late to act on them."""
        return alerts.filter(~pl.col("term").is_in(self._past_terms).fill_null(False))

    @cached_property
    def _past_terms(self) -> list[str]:
        catalogue = self.forecaster.catalogue
        last = catalogue.ranks[catalogue.graded_terms[-1]] if catalogue.graded_terms else 0
        return [name for name, rank in zip(catalogue.term_names, catalogue.ranks, strict=True) if 0 <= rank < last]


def alerts(
    state: str | os.PathLike[str],
    *,
    min_risk: float | None = None,
    top: int | None = None,
    term: str | Sequence[str] = (),
    course: str | Sequence[str] = (),
) -> Alerts:
    """The attempts that are enrolled and have no grade yet, with their risks of DFW and the reasons, highest first.

    With neither `min_risk` nor `top`, they are the first 200 of those with a risk of a half or more. Unless `min_risk`
    or a `term` is named, terms before the last graded one are left out, as it is too late to act on them.
    """
    least = Alerting(min_risk).min_risk
    chosen = Choosing.taken({"top": top, "term": term, "course": course})
    with Reader(state) as reader, reader.transaction():
        forecaster, records = Forecaster.of(reader), reader.transcripts()
    catalogue, table = forecaster.catalogue, AttemptTable(forecaster.catalogue.settings, records, graded=False)
    alerter = Alerter(forecaster)
    frame = alerter.alerts(table, None, 0)

    if terms := list(map(canonical, chosen.term)):
        if unknown := [name for name in terms if name not in records.terms]:
            raise SettingsError(f"This state has no term {unknown[0]!r}. Its latest is {catalogue.latest_term}.")
        frame = frame.filter(pl.col("term").is_in(terms))
    elif least is None:
        frame = alerter.timely(frame)
    if chosen.course:
        frame = frame.filter(pl.col("course").is_in([_course(table, forecaster, typed) for typed in chosen.course]))

    if least is None and chosen.top is None:
        least, chosen = MIN_RISK, Choosing(TOP)
    reaching = frame.filter(pl.col("risk") >= (least or 0))
    return Alerts(reaching[: chosen.top], len(frame), least or 0, len(reaching))


def _course(table: AttemptTable, forecaster: Forecaster, typed: str) -> str:
    """Alerts are students' own records, so a course of any size may be named."""
    name = courses.canonical(typed, table.settings.case_sensitive)
    return name if table.number(name) else forecaster.catalogue.found(typed)


def _named(names: list[str], numbers: Ints) -> pl.Series:
    distinct, places = np.unique(numbers, return_inverse=True)
    return pl.Series([names[number] for number in distinct.tolist()], dtype=pl.String).gather(places)
