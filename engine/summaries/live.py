"""The summaries, kept equal to a count from scratch as batches arrive, and what changed in them."""

from collections.abc import Iterable

import numpy as np

from rulefeed.engine.records.attempts import Attempts, AttemptTable
from rulefeed.engine.records.window import Window
from rulefeed.engine.rules.counts import Keyed
from rulefeed.engine.summaries.changes import in_parts, without_rows
from rulefeed.engine.summaries.entries import count_entries
from rulefeed.engine.summaries.pairs import count_pairs
from rulefeed.engine.summaries.sums import Table
from rulefeed.engine.summaries.tables import COLUMNS

_ROWS_FOR_ENTRIES = 2**15  # at a time, since the tables must have room for a new key from each
_ROWS_FOR_PAIRS = 2**21  # at a time. More would be quicker, since they share more pairs, but take more memory.


class Summaries:
    """Invariant: between batches, each table is what `everyone`'s attempts give from scratch."""

    def __init__(self, table: AttemptTable, everyone: Attempts) -> None:
        self._table = table
        self.start_over(everyone)

    def start_over(self, everyone: Attempts) -> None:
        table, settings = self._table, self._table.settings
        self._tables = {
            name: Table(len(columns), settings.min_count * (name == "pairs")) for name, columns in COLUMNS.items()
        }
        self._window = Window(settings, 0)
        self._window.count(everyone, 1)
        self._inside, self._reorderings = self._window.inside(table.ranks), table.reorderings
        self._count(without_rows(everyone), everyone)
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
        for old, new in in_parts(before, after, _ROWS_FOR_ENTRIES):
            count_entries(self._table, old, new, self._tables)
        for old, new in in_parts(before, after, _ROWS_FOR_PAIRS):
            count_pairs(old, new, self._inside, len(self._table.courses), self._tables["pairs"])
