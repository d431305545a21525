"""The summaries, kept equal to a count from scratch as batches arrive, and what changed in them."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rulefeed.engine.kernels.arrays import Flags, Longs, grown
from rulefeed.engine.records.attempts import FIRST, FIRST_TAKEN, LAST_TAKEN, NONE, WEAK, Attempts, AttemptTable
from rulefeed.engine.records.window import Window
from rulefeed.engine.rules.counts import Keyed
from rulefeed.engine.summaries.changes import Signs, both_sides, signs
from rulefeed.engine.summaries.pairs import signed_pairs
from rulefeed.engine.summaries.standing import STRATA, Sessions, sessions_of, standing_before
from rulefeed.engine.summaries.tables import COLUMNS, progress
from rulefeed.engine.summaries.tally import Tally, joined_key


class _Table:
    """A tally that notes its changes. Readers get a row if it has any sum, and its first is at least `least`."""

    def __init__(self, name: str, least: int = 0) -> None:
        self.tally, self._least = Tally(len(COLUMNS[name])), least
        self._touched, self._shown = np.zeros((2, 0), bool)

    def add(self, keys: Longs, amounts: Signs) -> None:
        rows = self.tally.add(keys, amounts)
        self._touched = grown(self._touched, len(self.tally))
        self._touched[rows] = True

    def count(self, keys: Longs, sign: Signs, *columns: Flags | Signs) -> None:
        """Add each row's columns, times its sign."""
        rows = np.flatnonzero(sign)
        self.add(keys[rows], np.column_stack([column[rows] for column in columns]) * sign[rows, None])

    def changes(self, whole: bool) -> Keyed:
        rows = np.arange(len(self.tally)) if whole else np.flatnonzero(self._touched)
        self._shown = grown(self._shown, len(self.tally))
        sums = self.tally.sums.take(rows, axis=0)
        is_shown = sums[:, 0] >= self._least if self._least else sums.any(axis=1)
        is_news = is_shown if whole else is_shown | self._shown[rows]
        self._shown[rows], self._touched[rows] = is_shown, False
        return Keyed(self.tally.keys[rows[is_news]], sums[is_news] * is_shown[is_news, None], whole)


class Summaries:
    """Invariant: between batches, each table is what `everyone`'s attempts give from scratch."""

    def __init__(self, table: AttemptTable, everyone: Attempts) -> None:
        self._table = table
        self.start_over(everyone)

    def start_over(self, everyone: Attempts) -> None:
        table, settings = self._table, self._table.settings
        self._tables = {name: _Table(name, settings.min_count * (name == "pairs")) for name in COLUMNS}
        self._window = Window(settings, 0)
        self._window.count(everyone, 1)
        self._inside, self._reorderings = self._window.inside(table.ranks), table.reorderings
        self._count(everyone, are_two_sides=False)
        self._unsent = set(COLUMNS)

    def follow(self, before: Attempts, after: Attempts) -> None:
        """Take in a batch, from its students' attempts."""
        self._window.count(before, -1)
        self._window.count(after, 1)
        old, self._inside = self._inside, self._window.inside(self._table.ranks)
        if self._reorderings != self._table.reorderings or not np.array_equal(old, self._inside[: len(old)]):
            self.start_over(self._table.everyone())
        else:
            self._count(both_sides(before, after), are_two_sides=True)

    def changes(self) -> dict[str, Keyed]:
        """The rows that have changed since the last call. The first call gives each table whole."""
        whole, self._unsent = self._unsent, set()
        changes = {name: table.changes(name in whole) for name, table in self._tables.items()}
        terms = changes["terms"]
        terms.values[:, 1] = self._inside[terms.keys] & (terms.values[:, 0] > 0)
        return changes

    def resend(self, names: Iterable[str]) -> None:
        """Let the next `changes` give these tables whole."""
        self._unsent.update(names)

    def whole(self, name: str) -> Keyed:
        """A table with all its rows, small ones too."""
        tally = self._tables[name].tally
        return Keyed(tally.keys, tally.sums, True)

    def _count(self, attempts: Attempts, *, are_two_sides: bool) -> None:
        def sign(rows: Attempts, *traits: NDArray[Any]) -> Signs:
            return signs(rows.starts, *traits) if are_two_sides else np.ones(len(rows.course), np.int8)

        tables, sessions = self._tables, sessions_of(attempts)
        standing = standing_before(attempts, sessions)
        stratum = sessions.by_row(standing.strata())
        is_first, is_dfw = attempts.marked(FIRST), attempts.band == self._table.dfw
        is_retake, is_failure = (attempts.band != NONE) & ~is_first, is_first & is_dfw
        is_dated, is_final = attempts.rank != NONE, sessions.by_row(sessions.is_last)

        offering = joined_key(attempts.course, attempts.term)
        tables["offerings"].count(
            offering,
            sign(attempts, offering, attempts.grade, attempts.marks, is_final),
            *progress(self._table, attempts),
            np.ones_like(is_first),
            is_first,
            is_failure,
            is_failure & is_dated & ~attempts.marked(LAST_TAKEN),
            is_failure & is_final,
            attempts.marked(FIRST_TAKEN) & is_dated & ~is_final,
            is_first & attempts.marked(WEAK),
        )

        cell = joined_key(attempts.course, attempts.term * STRATA + stratum)
        short_results = is_first * sessions.by_row((standing.results * (standing.depth() == 0)).astype(np.int8))
        columns = is_first, is_failure, is_retake, is_retake & is_dfw, short_results
        tables["standings"].count(
            cell, sign(attempts, cell, attempts.band, is_first, short_results) * (is_first | is_retake), *columns
        )

        opens_session = np.zeros(len(is_first), bool)
        opens_session[sessions.starts[:-1]] = True
        tables["terms"].count(joined_key(0, attempts.term), sign(attempts, attempts.term, opens_session), opens_session)

        counts = attempts.marked(FIRST_TAKEN) & self._inside[attempts.term]
        courses, (term, rank) = attempts.where(counts), (each[counts] for each in _previous(attempts, sessions))
        for keys, amounts in signed_pairs(courses, rank, sign(courses, courses.course, courses.term, term)):
            tables["pairs"].add(keys, amounts)
        has_any = (np.diff(courses.starts) > 0).astype(np.int8)
        has_any[: len(has_any) // 2 * are_two_sides] *= -1
        tables["pairs"].add(np.zeros(len(has_any), np.int64), has_any[:, None])


def _previous(attempts: Attempts, sessions: Sessions) -> tuple[NDArray[Any], ...]:
    """By row: the student's term before it, and that term's rank. Both are `NONE` in a first term."""
    starts = sessions.starts[:-1]
    has_past = starts > sessions.first
    return tuple(sessions.by_row(np.where(has_past, each[starts - 1], NONE)) for each in (attempts.term, attempts.rank))
