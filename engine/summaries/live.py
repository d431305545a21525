"""The summaries, kept equal to a count from scratch as batches arrive, and what changed in them."""

from collections.abc import Iterable

import numpy as np

from rulefeed.engine.kernels.arrays import Ints, Longs, grown
from rulefeed.engine.records.attempts import Attempts, AttemptTable
from rulefeed.engine.records.window import Window
from rulefeed.engine.rules.counts import Keyed
from rulefeed.engine.summaries.changes import in_parts
from rulefeed.engine.summaries.entries import ByTable, differences, entries_of
from rulefeed.engine.summaries.pairs import changed_pairs
from rulefeed.engine.summaries.tables import COLUMNS
from rulefeed.engine.summaries.tally import Tally

_ROWS_FOR_ENTRIES = 2**15  # at a time, so that their entries stay in the processor's cache
_ROWS_FOR_PAIRS = 2**21  # at a time. More would be quicker, since they share more pairs, but take more memory.


class _Table:
    """A tally that notes its changes. Readers get a row if it has any sum, and its first is at least `least`."""

    def __init__(self, name: str, least: int = 0) -> None:
        self.tally, self._least = Tally(len(COLUMNS[name])), least
        self._touched, self._shown = np.zeros((2, 0), bool)

    def add(self, keys: Longs, amounts: Ints) -> None:
        rows = self.tally.add(keys, amounts)
        self._touched = grown(self._touched, len(self.tally))
        self._touched[rows] = True

    def changes(self, whole: bool) -> Keyed:
        rows = np.arange(len(self.tally)) if whole else np.flatnonzero(self._touched)
        self._shown = grown(self._shown, len(self.tally))
        sums = self.tally.sums.take(rows, axis=0)
        is_shown = (sums[:, 0] if self._least else np.bitwise_or.reduce(sums, axis=1)) >= max(self._least, 1)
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
        self._count(everyone.where(np.zeros(len(everyone.term), bool)), everyone)
        self._unsent = set(COLUMNS)

    def follow(self, before: Attempts, after: Attempts) -> None:
        """Take in a batch, from its students' attempts."""
        self._window.count(before, -1)
        self._window.count(after, 1)
        old, self._inside = self._inside, self._window.inside(self._table.ranks)
        if self._reorderings != self._table.reorderings or not np.array_equal(old, self._inside[: len(old)]):
            self.start_over(self._table.everyone())
        else:
            self._count(before, after)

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

    def _count(self, before: Attempts, after: Attempts) -> None:
        """Both have the same students."""
        table, tables = self._table, self._tables
        for _, old, new in in_parts(before, after, _ROWS_FOR_ENTRIES):
            for name, was, now in zip(ByTable._fields, entries_of(table, old), entries_of(table, new), strict=True):
                tables[name].add(*differences(was, old.starts, now, new.starts, len(COLUMNS[name])))
        for _, old, new in in_parts(before, after, _ROWS_FOR_PAIRS):
            for keys, amounts in changed_pairs(old, new, self._inside, len(table.courses)):
                tables["pairs"].add(keys, amounts)
