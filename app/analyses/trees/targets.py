"""The outcome that a tree predicts, and which of the records came before it."""

import logging
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from rulefeed.api.loading import State, transcripts_of
from rulefeed.connectors.columns.layout import COURSE_CODE, plain
from rulefeed.connectors.events.outcomes import read_outcomes
from rulefeed.connectors.reading import Reading, split
from rulefeed.engine.analyses.learning.evidence import first_results, nth_terms
from rulefeed.engine.errors import InputError, SettingsError
from rulefeed.engine.kernels.arrays import Flags, Longs
from rulefeed.engine.options import Options, option
from rulefeed.engine.records import courses, terms
from rulefeed.engine.records.careers import Careers, careers
from rulefeed.engine.records.transcripts import Transcripts
from rulefeed.engine.settings import Settings

log = logging.getLogger("rulefeed")


@dataclass(frozen=True)
class Timing(Options):
    first_terms: int | None = option(
        None,
        "For a column: predict from each student's first so many terms. Default 1. With 0, all the records count, "
        "so give only those from before the outcome.",
        least=0,
    )
    outcome_term: str = option("", "For a column: another that holds the term in which the outcome became known.")
    otherwise: str = option("", "For a column: the outcome of students who have none. Default: leave them out.")


class Cases(NamedTuple):
    """The students to learn from, in order of their ids, with their outcomes and the attempts that came before."""

    students: Longs
    outcomes: pl.Series
    attempts: Careers
    known: Flags  # by attempt
    name: str  # of the course or column
    basis: str  # the known attempts, in words
    settings: Settings


def cases(
    source: Any, state: State | None, outcomes: Any, name: str, timing: Timing, named: dict[str, Any], reading: Reading
) -> Cases:
    """`name` is a column of `outcomes` or else of the records, or else a course."""
    table = None
    if outcomes is not None:
        table = read_outcomes(outcomes, name, timing.outcome_term, replace(reading, input_format="", sheet=""))
        if table is None:
            raise InputError(f"--outcomes has no column {name!r}. Give --target the name of one.")
    elif source is not None and not _is_piped(source) and (timing != Timing() or not _is_course(name, reading)):
        table = read_outcomes(source, name, timing.outcome_term, reading)
        reading = reading if table is None else _blind(reading, name, timing.outcome_term)
    settings, transcripts = transcripts_of(source, state, None, named, reading)
    attempts = careers(transcripts, replace(settings, window=0), graded=True)
    if not len(attempts.time):
        raise InputError("There are no records to grow a tree on. Check the input, and --where.")
    if not (attempts.time >= 0).any() and (table is None or timing.first_terms != 0):
        remedy = "" if table is None else " If they all came before the outcome, say so with --first-terms 0."
        raise InputError(f"No record has a term, so none is known to be earlier. Name --column term=NAME.{remedy}")
    if table is None:
        if timing != Timing():
            raise SettingsError(f"There is no column {name!r} for --first-terms, --outcome-term or --otherwise.")
        found = _of_course(name, attempts, settings)
    else:
        found = _of_column(name, table, timing, attempts, transcripts, settings)
    order = pl.Series(transcripts.students.names).gather(found.students).arg_sort().to_numpy()
    return found._replace(students=found.students[order], outcomes=found.outcomes.gather(order))


def _is_course(name: str, reading: Reading) -> bool:
    """A gradebook's column may be a course, whose results have terms of their own."""
    return reading.gradebook or bool(COURSE_CODE.fullmatch(name))


def _is_piped(source: Any) -> bool:
    """Standard input can be read only once."""
    return any(isinstance(path, str) and path == "-" for path in (source if isinstance(source, list) else [source]))


def _blind(reading: Reading, column: str, term_column: str) -> Reading:
    """Reading that cannot take the outcome for a grade, a status or a course."""
    for role, names in split(reading.column):
        if plain(column) in map(plain, [names, *names.split("+")]):
            raise SettingsError(f"{column} is the outcome, so it cannot also be read as the {role}. Check --column.")
    return replace(reading, ignore=(*reading.ignore, column, *filter(None, [term_column])))


def _of_course(name: str, attempts: Careers, settings: Settings) -> Cases:
    """The outcome is the first result in the course. What is known are other courses in strictly earlier terms."""
    name = courses.canonical(name, settings.case_sensitive)
    name = courses.aliases(settings).get(name, name)
    if not name or name not in attempts.courses:
        raise SettingsError(
            f"--target names neither a course nor a column: {name!r}. For one in another file, add --outcomes FILE."
        )
    is_target = attempts.course == attempts.courses.index(name)
    rows = first_results(attempts, is_target & (attempts.time >= 0))
    known = _before(attempts, attempts.student[rows], attempts.time[rows]) & ~is_target
    outcomes = pl.Series(attempts.bands).gather(attempts.band[rows])
    return Cases(attempts.student[rows], outcomes, attempts, known, name, "earlier terms", settings)


def _of_column(
    name: str, table: pl.DataFrame, timing: Timing, attempts: Careers, transcripts: Transcripts, settings: Settings
) -> Cases:
    """Everyone is seen at the same stage. Whoever left before it is left out: the gap would give the outcome away."""
    number = 1 if timing.first_terms is None else timing.first_terms
    if timing.outcome_term and not number:
        raise SettingsError("--first-terms 0 would use records from after --outcome-term. Give a number of terms.")
    everyone = np.unique(attempts.student)
    students, known, basis = everyone, np.ones(len(attempts.time), bool), "all the records"
    table = table.with_columns(
        number=pl.Series([transcripts.students.get(id, -1) for id in table["student"]], dtype=pl.Int64)
    )
    if number:
        rows = nth_terms(attempts, number)
        if timing.outcome_term:
            rows = _undecided(rows, attempts, table, transcripts, settings)
        students, known = attempts.student[rows], _before(attempts, attempts.student[rows], attempts.time[rows] + 1)
        basis = "the first term" if number == 1 else f"the first {number} terms"
    if gone := len(everyone) - len(students):
        log.info("Left out %s student(s) who had left, or had their outcome, by the end of %s.", f"{gone:,}", basis)
    given = table.unique("number")
    outcomes = pl.Series(students).replace_strict(
        given["number"], given["outcome"], default=None, return_dtype=pl.String
    )
    if timing.otherwise:
        outcomes = outcomes.fill_null(timing.otherwise)
    elif outcomes.has_nulls():
        log.warning(
            "Left out %s student(s) with no %s. --otherwise VALUE keeps them.", f"{outcomes.null_count():,}", name
        )
    students = students[outcomes.is_not_null().to_numpy()]
    return Cases(
        students, outcomes.drop_nulls(), attempts, known & np.isin(attempts.student, students), name, basis, settings
    )


def _undecided(
    rows: Longs, attempts: Careers, table: pl.DataFrame, transcripts: Transcripts, settings: Settings
) -> Longs:
    """The rows whose student's outcome came in a strictly later term, or has none."""
    held = transcripts.terms.names
    by_time = np.argsort(terms.ranks(held, settings.term_order))[1:]
    labels = list(dict.fromkeys([*held, *table["term"].unique()]))
    ranks = np.array(terms.ranks(labels, settings.term_order))
    dated = table.filter(pl.col("term") != "", pl.col("number") >= 0)
    decided = np.full(len(transcripts.students.names), len(ranks))
    np.minimum.at(decided, dated["number"].to_numpy(), ranks[dated["term"].cast(pl.Enum(labels)).to_physical()])
    undecided: Longs = rows[ranks[by_time][attempts.time[rows]] < decided[attempts.student[rows]]]
    return undecided


def _before(attempts: Careers, students: Longs, times: Any) -> Flags:
    """The attempts of these students that are in a term before their time."""
    limit = np.zeros(attempts.student.max(initial=0) + 1, np.int64)
    limit[students] = times
    before: Flags = (attempts.time >= 0) & (attempts.time < limit[attempts.student])
    return before
