"""A student's risk of DFW in a course, and the reasons for it.

It rests on the student's standing, the course, whether it is a retake, and the findings about the student's earlier
results and other courses in that term. A finding about an attribute or a term never enters it.
"""

from typing import NamedTuple

import numpy as np
import polars as pl

from rulefeed.advising.catalogue import Catalogue
from rulefeed.advising.model import RiskModel, logistic
from rulefeed.engine.findings import fields
from rulefeed.engine.findings.scratch import Findings
from rulefeed.engine.kernels.arrays import Flags, Floats, Ints, Longs, offsets
from rulefeed.engine.records.attempts import FIRST, FIRST_TAKEN, NONE, WEAK, Attempts, AttemptTable
from rulefeed.engine.results import Rules
from rulefeed.engine.summaries.standing import Standing
from rulefeed.engine.summaries.tally import joined_key
from rulefeed.engine.vocabulary import Vocabulary
from rulefeed.results.frames import rule_frame
from rulefeed.state.reader import Reader

FUTURE = 2**30
"""The rank of a term that is later than any in the records."""

_STEADYING = 10  # A finding's effect is taken as if so many more of its students had done as expected.
_DIGITS = 6  # Courses are numbered in order of arrival, which must not show in the last digits of a sum over them.


class Prospects(NamedTuple):
    """Courses that students take, or might."""

    student: Ints  # a place among the students of the attempts that come with these
    course: Ints
    rank: Ints


class Forecast(NamedTuple):
    """By prospect, but for the last two, which list the findings that apply, in order of prospect and of strength."""

    course: Ints
    risk: Floats
    is_retake: Flags
    standing: Standing
    prospect: Longs
    finding: Longs


class Forecaster:
    """Fitted to a state as one batch left it. `findings` are needed only if the state does not keep that view."""

    def __init__(self, catalogue: Catalogue, findings: Rules | None = None) -> None:
        self.catalogue, self._model = catalogue, RiskModel(catalogue)
        self._standings = catalogue.sums("standings")
        if findings is None and fields.NAME in catalogue.now.views:
            findings = catalogue.now.rules(fields.NAME)
        nothing = Rules(fields.NAME, np.zeros((0, 2), np.int32), np.zeros((0, fields.COLUMNS), np.int32), Vocabulary())
        frame = rule_frame(nothing if findings is None else findings).filter(
            pl.col("kind").is_in(["earlier", "together"])
        )
        numbers = pl.col("course", "factor").replace_strict(catalogue.numbers, default=0, return_dtype=pl.Int32)
        effect = _log_odds("count") - _log_odds("expected")
        self.findings = frame.with_columns(numbers.name.suffix("_number"), effect=effect).sort(
            "course_number", -pl.col("effect"), "id"
        )
        columns = catalogue.offerings.columns
        self._weak_share = max(columns["weak"][catalogue.counted].sum(), 1) / max(
            columns["graded"][catalogue.counted].sum(), 1
        )

    @classmethod
    def of(cls, reader: Reader) -> "Forecaster":
        catalogue = Catalogue(reader.current())
        if fields.NAME in catalogue.now.views:
            return cls(catalogue)
        table = AttemptTable(catalogue.settings, reader.transcripts(), graded=False)
        return cls(catalogue, Findings(table, table.everyone(), Vocabulary()).mined()[0])

    def forecast(self, past: Attempts, prospects: Prospects, *, are_one_term: bool = False) -> Forecast:
        """Only terms before a prospect's own are read, but for the names of the other courses in that term.

        If `are_one_term`, a student's prospects are to be taken together.
        """
        student, course, rank = prospects
        holder, is_first = past.holders(), past.marked(FIRST)

        # A result with no term comes before nothing but the future.
        moments = joined_key(holder, past.rank + 1)
        start = np.where(rank == FUTURE, past.starts[student], np.searchsorted(moments, joined_key(student, 1)))
        end = np.maximum(np.searchsorted(moments, joined_key(student, rank + 1)), start)

        def earlier(values: Flags | Ints) -> Longs:
            totals = offsets(values.astype(np.int64))
            return np.asarray(totals[end] - totals[start])

        standing = Standing(earlier(past.points.clip(0).astype(np.int32)), earlier(past.points != NONE))
        first_results = _Index(joined_key(holder, past.course), is_first)
        own = first_results.rows(joined_key(student, course))
        is_retake = (start <= own) & (own < end)

        # A row for each finding of each prospect's course.
        about = self.findings["course_number"].to_numpy()
        low, high = np.searchsorted(about, course), np.searchsorted(about, course, side="right")
        sizes = (high - low) * ~is_retake
        prospect = np.arange(len(course)).repeat(sizes)
        finding = np.arange(len(prospect)) + (low - offsets(sizes)[:-1])[prospect]
        factor = joined_key(student[prospect], self.findings["factor_number"].to_numpy()[finding])
        is_earlier = (self.findings["kind"] == "earlier").to_numpy()[finding]

        result = first_results.rows(factor)
        was_weak = (start[prospect] <= result) & (result < end[prospect]) & np.append(past.marked(WEAK), False)[result]
        taken = _Index(joined_key(holder, past.course), past.marked(FIRST_TAKEN)).rows(factor)
        is_beside = (np.append(past.rank, NONE)[taken] == rank[prospect]) & (rank[prospect] != NONE)
        if are_one_term:
            is_beside |= (taken < 0) & np.isin(factor, joined_key(student, course))
        applies = np.where(is_earlier, was_weak, is_beside)

        # The course's rate at this standing already has those with the factor in it, so only the surprise counts.
        share = (self.findings["antecedent_count"] / self.findings["total"]).to_numpy()[finding]
        own_weak_share = (earlier(is_first & past.marked(WEAK)) + self._weak_share) / (earlier(is_first) + 1)
        usual = np.where(is_earlier, np.minimum(share * own_weak_share[prospect] / self._weak_share, 1), share)
        usual *= ~is_earlier | (standing.results[prospect] > 0)
        shifts = self.findings["effect"].to_numpy()[finding] * (applies - usual)
        log_odds = self._model.log_odds(course, standing, is_retake) + np.bincount(prospect, shifts, len(course))
        return Forecast(
            course, logistic(log_odds).round(_DIGITS), is_retake, standing, prospect[applies], finding[applies]
        )

    def rate(self, course: int, is_retake: bool) -> tuple[int, int]:
        """The DFWs among a course's first attempts that count, or among its retakes, and the number of those."""
        catalogue, sums = self.catalogue, self._standings
        counts = catalogue.counted[catalogue.standings.offering[rows := sums.rows_of(course)]]
        dfw, attempts = ("retake_dfw", "retakes") if is_retake else ("dfw", "graded")
        return int(sums.columns[dfw][rows][counts].sum()), int(sums.columns[attempts][rows][counts].sum())


class _Index:
    """Finds the flagged row that has a key."""

    def __init__(self, keys: Longs, is_flagged: Flags) -> None:
        rows = np.flatnonzero(is_flagged)
        self._rows = np.append(rows[np.argsort(keys[rows], kind="stable")], -1)
        self._keys = keys[self._rows[:-1]]

    def rows(self, keys: Longs) -> Longs:
        """-1 where there is none."""
        places = np.searchsorted(self._keys, keys)
        return np.where(np.append(self._keys, -1)[places] == keys, self._rows[places], -1)


def _log_odds(dfw: str) -> pl.Expr:
    """Of a finding's students, had they so many DFWs."""
    usual = (pl.col("expected") + 0.5) / (pl.col("antecedent_count") + 1)
    rate = (pl.col(dfw) + _STEADYING * usual) / (pl.col("antecedent_count") + _STEADYING)
    return (rate / (1 - rate)).log()
