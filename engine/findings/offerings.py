"""Which offerings' results count."""

import numpy as np

from rulefeed.engine.kernels.arrays import Flags, Ints, Longs, grown
from rulefeed.engine.records.attempts import FIRST, NONE, Attempts, AttemptTable
from rulefeed.engine.records.window import Window
from rulefeed.engine.settings import Settings
from rulefeed.engine.summaries.changes import Signs
from rulefeed.engine.summaries.tables import is_complete, progress
from rulefeed.engine.summaries.tally import Tally, joined_key, split_key


def are_complete(course: Ints, term: Ints, pending: Ints, marked: Ints, ranks: Ints) -> Flags:
    """By offering. One whose few takers all withdrew is known to be over once its course has been graded again."""
    complete = is_complete(pending, marked)
    if len(withdrawn := np.flatnonzero(~complete & (pending == 0))):
        rank, last = ranks.take(term), np.full(course.max() + 1, NONE, np.int32)
        np.maximum.at(last, course, np.where(complete, rank, NONE))
        complete[withdrawn] = rank[withdrawn] < last[course[withdrawn]]
    return complete


class Offerings:
    """An offering counts if it is complete, and inside the window."""

    def __init__(self, settings: Settings) -> None:
        self.tally, self.window = Tally(2), Window(settings, FIRST)
        self._counts: Flags = np.zeros(1, bool)  # by row of the tally, and then False for an offering that has none
        self._counted_before = self._counts

    def add_students(self, table: AttemptTable, attempts: Attempts) -> None:
        self.add(table, attempts, np.ones(len(attempts.course), np.int8))
        self.window.count(attempts, 1)

    def absorb(self, other: "Offerings") -> None:
        """Add the sums of other students."""
        rows, holders = self.tally.rows(other.tally.keys), other.window.holders
        self.tally.sums[rows] += other.tally.sums
        self.window.holders = grown(self.window.holders, len(holders))
        self.window.holders[: len(holders)] += holders

    def add(self, table: AttemptTable, attempts: Attempts, sign: Signs) -> None:
        if not sign.all():
            attempts, sign = attempts.where(sign != 0), sign[sign != 0]
        amounts = np.column_stack([flags * sign for flags in progress(table, attempts)])
        self.tally.add(joined_key(attempts.course, attempts.term), amounts)

    def count(self, offerings: Longs) -> Flags:
        """Whether each counted when `settle` was last called."""
        return self._flags(self._counts, offerings)

    def counted_before(self, offerings: Longs) -> Flags:
        """Whether each counted until then."""
        return self._flags(self._counted_before, offerings)

    def settle(self, ranks: Ints) -> Longs:
        """Judge every offering by what has been added. Returns those that have begun or ceased to count."""
        keys, old = self.tally.keys, np.zeros(len(self.tally), bool)
        old[: len(self._counts) - 1] = self._counts[:-1]
        pending, marked = self.tally.sums.T
        new = are_complete(*split_key(keys), pending, marked, ranks)
        if not (inside := self.window.inside(ranks)).all():
            new &= inside[keys.astype(np.int32)]
        self._counted_before, self._counts = self._counts, np.append(new, False)
        return keys.compress(old != new)

    def _flags(self, by_row: Flags, offerings: Longs) -> Flags:
        return by_row[np.minimum(self.tally.find(offerings), len(by_row) - 1)]
