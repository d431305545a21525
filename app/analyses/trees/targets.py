"""The outcome that a tree predicts, and which of the records came before it."""

import logging
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from rulefeed.api.loading import State, transcripts_of
from rulefeed.connectors.columns.layout import COURSE_CODE
from rulefeed.connectors.columns.names import plain
from rulefeed.connectors.events.outcomes import read_outcomes
from rulefeed.connectors.reading import Reading, split
from rulefeed.engine.analyses.learning.evidence import nth_terms
from rulefeed.engine.errors import InputError, SettingsError
from rulefeed.engine.kernels.arrays import Flags, Ints, Longs
from rulefeed.engine.options import Options, option
from rulefeed.engine.records import courses, terms
from rulefeed.engine.records.attempts import FIRST, NONE, Attempts, AttemptTable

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

    students: Ints
    outcomes: pl.Series
    known: Attempts  # of all students, by their numbers
    name: str  # of the course or column
    basis: str  # the known attempts, in words
    table: AttemptTable


def cases(
    source: Any, state: State | None, outcomes: Any, name: str, timing: Timing, named: dict[str, Any], reading: Reading
) -> Cases:
    """`name` is a column of `outcomes` or else of the records, or else a course."""
    given = None
    if outcomes is not None:
        given = read_outcomes(outcomes, name, timing.outcome_term, replace(reading, input_format="", sheet=""))
        if given is None:
            raise InputError(f"--outcomes has no column {name!r}. Give --target the name of one.")
    elif source is not None and not _is_piped(source) and (timing != Timing() or not _is_course(name, reading)):
        given = read_outcomes(source, name, timing.outcome_term, reading)
        reading = reading if given is None else _blind(reading, name, timing.outcome_term)
    settings, transcripts = transcripts_of(source, state, None, named, reading)
    table = AttemptTable(settings, transcripts)
    attempts = table.everyone()
    if not len(attempts.rank):
        raise InputError("There are no records to grow a tree on. Check the input, and --where.")
    if attempts.rank.max() == NONE and (given is None or timing.first_terms != 0):
        remedy = "" if given is None else " If they all came before the outcome, say so with --first-terms 0."
        raise InputError(f"No record has a term, so none is known to be earlier. Name --column term=NAME.{remedy}")
    if given is None:
        if timing != Timing():
            raise SettingsError(f"There is no column {name!r} for --first-terms, --outcome-term or --otherwise.")
        found = _of_course(name, table, attempts)
    else:
        found = _of_column(name, given, timing, table, attempts)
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


def _of_course(name: str, table: AttemptTable, attempts: Attempts) -> Cases:
    """The outcome is the first result in the course. What is known are other courses in strictly earlier terms."""
    name = courses.canonical(name, table.settings.case_sensitive)
    name = courses.aliases(table.settings).get(name, name)
    if not table.number(name):
        raise SettingsError(
            f"--target names neither a course nor a column: {name!r}. For one in another file, add --outcomes FILE."
        )
    is_target = attempts.course == table.number(name)
    results = attempts.where(is_target & attempts.marked(FIRST) & (attempts.rank != NONE))
    known = attempts.where(_before(attempts, results.holders(), results.rank) & ~is_target)
    return Cases(results.holders(), pl.Series(table.bands).gather(results.band), known, name, "earlier terms", table)


def _of_column(name: str, given: pl.DataFrame, timing: Timing, table: AttemptTable, attempts: Attempts) -> Cases:
    """Everyone is seen at the same stage. Whoever left before it is left out: the gap would give the outcome away."""
    number = 1 if timing.first_terms is None else timing.first_terms
    if timing.outcome_term and not number:
        raise SettingsError("--first-terms 0 would use records from after --outcome-term. Give a number of terms.")
    holders, roster = attempts.holders(), table.transcripts.students
    everyone = np.unique(holders)
    students, is_known, basis = everyone, np.ones(len(holders), bool), "all the records"
    given = given.with_columns(number=pl.Series([roster.get(id, -1) for id in given["student"]], dtype=pl.Int32))
    if number:
        rows = nth_terms(attempts, number)
        if timing.outcome_term:
            rows = _undecided(rows, given, table, attempts)
        students, is_known = holders[rows], _before(attempts, holders[rows], attempts.rank[rows] + 1)
        basis = "the first term" if number == 1 else f"the first {number} terms"
    if gone := len(everyone) - len(students):
        log.info("Left out %s student(s) who had left, or had their outcome, by the end of %s.", f"{gone:,}", basis)
    given = given.unique("number")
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
    known = attempts.where(is_known & np.isin(holders, students))
    return Cases(students, outcomes.drop_nulls(), known, name, basis, table)


def _undecided(rows: Longs, given: pl.DataFrame, table: AttemptTable, attempts: Attempts) -> Longs:
    """The rows whose student's outcome came in a strictly later term, or has none."""
    held, dated = table.transcripts.terms.names, given.filter(pl.col("term") != "", pl.col("number") >= 0)
    labels = dated["term"].unique().to_list()
    ranks = np.array(terms.ranks([*held, *labels], table.settings.term_order))
    decided = np.full(len(attempts.starts), len(ranks))
    outcome_ranks = ranks[len(held) :][dated["term"].cast(pl.Enum(labels)).to_physical()]
    np.minimum.at(decided, dated["number"].to_numpy(), outcome_ranks)
    undecided: Longs = rows[ranks[attempts.term[rows]] < decided[attempts.holders()[rows]]]
    return undecided


def _before(attempts: Attempts, students: Ints, ranks: Ints) -> Flags:
    """The attempts of these students that are in a term before the rank beside each."""
    limit = np.zeros(len(attempts.starts), np.int32)
    limit[students] = ranks
    before: Flags = (attempts.rank != NONE) & (attempts.rank < limit[attempts.holders()])
    return before
