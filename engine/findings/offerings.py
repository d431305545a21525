"""Which offerings' results count, and who has an attempt in each."""

from collections import defaultdict

import numpy as np

from rulefeed.engine.kernels.arrays import Flags, Ints, Longs, distinct, grown
from rulefeed.engine.records.attempts import FIRST, Attempts, AttemptTable
from rulefeed.engine.records.window import Window
from rulefeed.engine.settings import Settings
from rulefeed.engine.summaries.changes import Signs
from rulefeed.engine.summaries.tables import is_complete, progress
from rulefeed.engine.summaries.tally import Tally, joined_key, split_key

_MOST_PARTS = 32


class Offerings:
    """An offering counts if it is complete, and inside the window."""

    def __init__(self, settings: Settings) -> None:
        self.tally, self.window = Tally(2), Window(settings, FIRST)
        self._counts: Flags = np.zeros(1, bool)  # by row of the tally, and then False for an offering that has none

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
        rows = np.flatnonzero(sign)
        amounts = np.column_stack([flags[rows] for flags in progress(table, attempts)]) * sign[rows, None]
        self.tally.add(joined_key(attempts.course[rows], attempts.term[rows]), amounts)

    def count(self, offerings: Longs) -> Flags:
        """Whether each counted when `settle` was last called."""
        rows = self.tally.find(offerings)
        return self._counts[np.minimum(rows, len(self._counts) - 1)]

    def settle(self, ranks: Ints) -> Longs:
        """Judge every offering by what has been added. Returns those that have begun or ceased to count."""
        keys, old = self.tally.keys, np.zeros(len(self.tally), bool)
        old[: len(self._counts) - 1] = self._counts[:-1]
        new = is_complete(*self.tally.sums.T) & self.window.inside(ranks)[keys.astype(np.int32)]
        self._counts = np.append(new, False)
        return keys[old != new]


class Rosters:
    """By course, the term and the student of each attempt. Those that are gone stay listed, which only costs time."""

    def __init__(self) -> None:
        self._parts: defaultdict[int, list[Longs]] = defaultdict(list)

    def add(self, course: Ints, term: Ints, student: Ints) -> None:
        order = np.argsort(course.astype(np.min_scalar_type(course.max(initial=0))), kind="stable")
        firsts = np.flatnonzero(np.diff(course[order], prepend=-1)).tolist()
        entries = joined_key(term, student)[order]
        for each, start, end in zip(course[order[firsts]].tolist(), firsts, [*firsts[1:], len(order)], strict=False):
            self._parts[each].append(entries[start:end])
            if len(self._parts[each]) > _MOST_PARTS:
                self._parts[each] = [distinct(self._entries(each))]

    def of_course(self, course: int) -> Ints:
        """A student may come more than once."""
        return self._entries(course).astype(np.int32)

    def of_offering(self, course: int, term: int) -> Ints:
        terms, students = split_key(self._entries(course))
        return students[terms == term]

    def _entries(self, course: int) -> Longs:
        parts = self._parts[course]
        if len(parts) != 1:
            parts[:] = [np.concatenate([np.zeros(0, np.int64), *parts])]
        return parts[0]
