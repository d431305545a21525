"""The last so many terms, to which `window` confines the counts."""

import numpy as np

from rulefeed.engine.kernels.arrays import Flags, Ints, Longs, distinct, grown
from rulefeed.engine.records.attempts import Attempts
from rulefeed.engine.settings import Settings


class Window:
    """It ends at the latest term that `min_count` students hold, so that one mistyped term cannot empty it.

    A student holds a term by an attempt there that has the `mark`, or by any attempt if the mark is 0.
    """

    def __init__(self, settings: Settings, mark: int) -> None:
        self._length, self._least, self._mark = settings.window, settings.min_count, mark
        self.holders: Longs = np.zeros(0, np.int64)
        """By term. They are counted only if there is a window."""

    def count(self, attempts: Attempts, step: int) -> None:
        """Add these students to the holders of their terms, or with a `step` of -1 take them away."""
        if not self._length or not len(attempts.term):
            return
        held = attempts.where(attempts.marked(self._mark)) if self._mark else attempts
        known = int(attempts.term.max()) + 1
        self.holders = grown(self.holders, known)
        terms = distinct(held.holders().astype(np.int64) * known + held.term) % known
        self.holders[:known] += step * np.bincount(terms, minlength=known)

    def inside(self, ranks: Ints) -> Flags:
        """By term, given the terms' ranks."""
        if not self._length:
            return np.ones(len(ranks), bool)
        holders = grown(self.holders, len(ranks))[: len(ranks)]
        occupied = np.sort(ranks[(holders > 0) & (ranks >= 0)])
        end = ranks[holders >= self._least].max(initial=-1)
        return np.isin(ranks, (occupied[occupied <= end] if end >= 0 else occupied)[-self._length :])
