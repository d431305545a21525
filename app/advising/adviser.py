"""Advice: the courses to take next, the risk in each, and the reasons for both."""

import logging
import os
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import polars as pl

from rulefeed.advising.advice import Advice
from rulefeed.advising.catalogue import did_you_mean
from rulefeed.advising.paths import Paths, courses_held
from rulefeed.advising.reasons import ASSOCIATIONS, Explainer, lists
from rulefeed.advising.risks import FUTURE, Forecaster, Prospects
from rulefeed.advising.typed import Entry, Names, Transcript, TranscriptReader, course_names
from rulefeed.engine.errors import InputError, SettingsError
from rulefeed.engine.kernels.arrays import distinct
from rulefeed.engine.kernels.jit import interpreted
from rulefeed.engine.records.attempts import Attempts, AttemptTable
from rulefeed.engine.records.courses import canonical
from rulefeed.engine.records.grades import Grading
from rulefeed.engine.records.transcripts import Transcripts
from rulefeed.engine.rules.measures import COUNTS
from rulefeed.engine.summaries.changes import in_parts
from rulefeed.results.columns import FINDING_FIELDS, SIDES
from rulefeed.results.frames import rule_frame
from rulefeed.state.reader import Reader

TOP, MOST = 5, 100  # courses for one student
CITED = 3  # rules for one course
_LACKING = 3  # prerequisites that a flag names
_ROWS = 250_000  # The students who are advised together have about half so many attempts.

_FIELDS = ("id", "view", *SIDES, *COUNTS, "confidence", "base_rate", "lift")


def advise(
    state: str | os.PathLike[str],
    *,
    student: str | int | None = None,
    taken: Transcript | None = None,
    everyone: bool = False,
    planned: Names | None = None,
    offered: Names | None = None,
    top: int = TOP,
) -> Advice:
    """The courses to take next and the risk in each, for a `student`, for what was `taken`, or for `everyone` current.

    `taken` is text such as `MATH101=B,CS101`, a list of such entries, or a mapping. With `planned` courses, the advice
    has their risks alone. `offered` replaces the courses of the last year as those that may be suggested.
    """
    named = (student is not None) + (taken is not None) + everyone
    if named > 1 or (not named and planned is None):
        raise SettingsError("Advice is for one of --student ID, --taken 'MATH101=B,CS101' and --all. Name one.")
    with Reader(state) as reader, reader.transaction():
        adviser = Adviser(Forecaster.of(reader))
        if everyone:
            whom = adviser.current(reader.transcripts())
        elif student is not None:
            whom = adviser.stored(reader.transcripts([name := str(student).strip()]), name)
        else:
            whom = adviser.typed(taken or ())
    advice = adviser.advise(whom, planned=planned, offered=offered, top=top)
    if advice.unknown:
        logging.getLogger("rulefeed").warning("No evidence: the records have no %s.", ", ".join(advice.unknown))
    return advice


class Advisees(NamedTuple):
    attempts: Attempts
    names: pl.Series | None = None  # only when they are everyone
    understood: tuple[Entry, ...] = ()  # of a typed transcript

    def in_parts(self) -> Iterator["Advisees"]:
        """At least one. A few thousand students at a time are quicker than all at once, and take less memory."""
        first = 0
        for _, attempts in in_parts(self.attempts, self.attempts, _ROWS):
            students = len(attempts.starts) - 1
            yield Advisees(attempts, None if self.names is None else self.names.slice(first, students))
            first += students


class Adviser:
    """It never changes, so threads may share it."""

    def __init__(self, forecaster: Forecaster) -> None:
        self._forecaster, self._catalogue = forecaster, forecaster.catalogue
        self._paths, self._explainer = Paths(self._catalogue), Explainer(forecaster)

    def stored(self, records: Transcripts, student: str) -> Advisees:
        """A student's whole transcript counts, whatever the window."""
        with interpreted():
            attempts = self._table(records)(np.array([records.students.get(student, 0)], np.int32))
        if not len(attempts.course):
            raise InputError("This state has no such student. Check the id, with its case and leading zeros.")
        return Advisees(attempts)

    def current(self, records: Transcripts) -> Advisees:
        """The students who took anything in the last year, or all of them if the records have no terms."""
        catalogue, table = self._catalogue, self._table(records)
        everyone, recent = table.everyone(), catalogue.dated_terms[-catalogue.terms_a_year :]
        students = distinct(everyone.holders()[everyone.rank >= (table.ranks[recent[0]] if recent else -1)])
        names = pl.Series("student", records.students.names).gather(students)
        return Advisees(table(students[names.arg_sort()]), names.sort())

    def typed(self, taken: Transcript) -> Advisees:
        reader = TranscriptReader(self._catalogue)
        understood = reader.read(taken)
        return Advisees(reader.attempts(understood), understood=tuple(understood))

    def advise(
        self, whom: Advisees, *, planned: Names | None = None, offered: Names | None = None, top: int = TOP
    ) -> Advice:
        catalogue = self._catalogue
        if not isinstance(top, int) or not 1 <= top <= MOST:
            raise SettingsError(f"--top is a number of courses from 1 to {MOST}, not {top!r}.")
        if planned is not None and offered is not None:
            raise SettingsError("--planned names the courses already. Leave out --offered.")
        listed = course_names(catalogue, planned or offered or ())
        named = {
            catalogue.known(typed) or canonical(typed, catalogue.settings.case_sensitive): None for typed in listed
        }
        numbers = np.array([catalogue.numbers.get(name, 0) for name in named], np.int32)
        if planned is not None and not 1 <= len(named) <= MOST:
            raise SettingsError(f"--planned lists 1 to {MOST} courses, as in 'MATH201,PHYS201'.")
        is_offered = catalogue.offered if offered is None else np.isin(np.arange(len(catalogue.names)), numbers)
        frames, dfw = [], Grading(catalogue.settings).bands.index("DFW")
        for some in whom.in_parts():
            held = courses_held(some.attempts, dfw).filter(pl.col("course") > 0)
            if planned is not None:
                chosen = self._planned(held, len(some.attempts.starts) - 1, list(named), numbers)
            else:
                chosen = self._paths.suggestions(held, is_offered & (catalogue.takers > 0), top)
                chosen = chosen.with_columns(
                    name=catalogue.names.gather(chosen["course"]), flags=pl.lit([], pl.List(pl.String))
                )
            frames.append(self._explained(some, chosen, held, are_one_term=planned is not None))
            if some.names is not None:
                frames[-1].insert_column(0, some.names.gather(chosen["student"]))
        unknown = tuple(name for name in named if name not in catalogue.numbers)
        return Advice(pl.concat(frames), whom.understood, unknown)

    def _table(self, records: Transcripts) -> AttemptTable:
        return AttemptTable(self._catalogue.settings, records, graded=False)

    def _planned(self, held: pl.DataFrame, students: int, names: list[str], numbers: np.ndarray) -> pl.DataFrame:
        """A row for each student and planned course, with a flag for whatever is odd about the plan."""
        catalogue, keys = self._catalogue, ["student", "course"]
        unknown = [None if number else self._unknown(name) for name, number in zip(names, numbers, strict=True)]
        plan = pl.DataFrame({"course": numbers, "name": names, "unknown": pl.Series(unknown, dtype=pl.String)})
        chosen = pl.DataFrame({"student": np.arange(students, dtype=np.int32)}).join(
            plan, how="cross", maintain_order="left_right"
        )
        # The prerequisites with the fewest takers come first, as they are the closest to the course.
        row, before = self._paths.lacking(held, *chosen[keys].to_numpy().T)
        lacking = chosen[row].with_columns(lacks=catalogue.names.gather(before), takers=catalogue.takers[before])
        lacking = lacking.group_by(keys).agg(pl.col("lacks").sort_by("takers", "lacks"))
        more = pl.col("lacks").list.len().cast(pl.Int64) - _LACKING
        chosen = chosen.join(held, on=keys, how="left", maintain_order="left").join(
            lacking, on=keys, how="left", maintain_order="left"
        )
        flags = pl.concat_list(
            "unknown",
            pl.when("is_passed").then(pl.lit("It is passed already.")),
            pl.when("is_under_way", ~pl.col("is_passed")).then(
                pl.lit("It is on the transcript already, with no grade.")
            ),
            pl.format(
                "It is far ahead: nearly all of its takers first took {}{}.",
                pl.col("lacks").list.head(_LACKING).list.join(", "),
                pl.when(more > 0).then(pl.format(" and {} more", more)).otherwise(pl.lit("")),
            ),
            pl.when(pl.lit(pl.Series(~catalogue.offered)).gather("course") & (pl.col("course") > 0)).then(
                pl.lit("Nobody took it in the last year.")
            ),
        )
        return chosen.select(
            *keys,
            "name",
            ready=pl.lit(None, pl.Boolean),
            rules=pl.lit([], pl.List(pl.UInt32)),
            flags=flags.list.drop_nulls(),
        )

    def _unknown(self, name: str) -> str:
        return (
            f"The records have no such course, or too few took it. {did_you_mean(self._catalogue.near(name))}".strip()
        )

    def _explained(
        self, whom: Advisees, chosen: pl.DataFrame, held: pl.DataFrame, *, are_one_term: bool
    ) -> pl.DataFrame:
        student, course = chosen["student"].to_numpy(), chosen["course"].to_numpy()
        prospects = Prospects(student, course, np.full(len(course), FUTURE, np.int32))
        forecast = self._forecaster.forecast(whom.attempts, prospects, are_one_term=are_one_term)
        findings = self._forecaster.findings.select(*_FIELDS, *FINDING_FIELDS).to_struct()

        cited = chosen.with_row_index().select("index", pl.col("rules").list.head(CITED if whom.names is None else 1))
        owner, rule = cited.explode("rules").drop_nulls().to_numpy().T
        used, places = np.unique(rule, return_inverse=True)
        rules = lists(rule_frame(self._paths.rules.take(used)).select(_FIELDS).to_struct(), owner, places, len(chosen))

        is_failed = chosen.join(held, on=["student", "course"], how="left", maintain_order="left")["is_failed"]
        explained = self._explainer.explained(forecast)
        return chosen.select(
            rank=pl.int_range(1, pl.len() + 1).over("student"),
            course="name",
            retake=is_failed.fill_null(False),
            ready="ready",
            confidence=rules.list.first().struct.field("confidence"),
            risk=explained["risk"],
            base_risk=explained["base_risk"],
            reasons=explained["reasons"],
            flags="flags",
            rules=rules,
            risks=lists(findings, forecast.prospect, forecast.finding, len(chosen)),
            note=pl.repeat(ASSOCIATIONS, len(chosen), dtype=pl.String),
        )
