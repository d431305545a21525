"""A view's rules with their exact counts, as keyed tables of which a batch changes few rows.

One new student moves the total of every rule, and one new grade the consequent's count of thousands. So a rule does
not hold its counts. It names the four itemsets that they are the counts of, and each of those is stored once.
"""

from typing import NamedTuple, Protocol

import numpy as np

from rulefeed.engine.kernels.arrays import Flags, Ints, Longs, distinct, grown
from rulefeed.engine.results import Rules


class Keyed(NamedTuple):
    """Rows of a table of integers, each with a distinct key. A row of zeros stands for a row that is gone."""

    keys: Longs
    values: Ints  # a row for each key
    whole: bool = False  # These are all of the table's rows, and not only those that changed.


NO_ROWS = Keyed(np.zeros(0, np.int64), np.zeros((0, 1), np.int32), whole=True)


class ExactCounts(NamedTuple):
    """If `itemsets` is empty, `counts` holds the counts themselves. Otherwise it holds keys of `itemsets`."""

    sides: Keyed  # by rule, as in `Rules`
    counts: Keyed  # by rule
    itemsets: Keyed  # by itemset: its count


def written_out(rules: Rules) -> ExactCounts:
    """Whole tables in which each rule has its own counts. This suits a view with few rules."""
    keys = np.arange(len(rules))
    return ExactCounts(Keyed(keys, rules.sides, whole=True), Keyed(keys, rules.counts, whole=True), NO_ROWS)


def counts_of(tables: ExactCounts) -> Ints:
    """The counts of each rule of whole tables whose keys ascend."""
    keys, values, _ = tables.itemsets
    if not len(keys):
        return tables.counts.values
    by_itemset = np.zeros(keys[-1] + 1, np.int32)
    by_itemset[keys] = values[:, 0]
    return by_itemset.take(tables.counts.values)


class NumberedRules(Protocol):
    """Rules by row, and itemsets by node. Both keep their numbers for as long as this object lives."""

    @property
    def moved(self) -> Ints:
        """The distinct nodes whose counts the last batch may have changed."""

    @property
    def flipped(self) -> Ints:
        """The rows that the last batch added or removed."""

    def holding(self) -> Ints:
        """The rows of the rules that hold."""

    def holds(self, rows: Ints) -> Flags: ...

    def sides(self, rows: Ints) -> Ints: ...

    def nodes(self, rows: Ints) -> Ints:
        """For each rule, the nodes of its itemset, its antecedent, its consequent and its total."""

    def counts(self, nodes: Ints) -> Ints:
        """The count of each node, as a rule reports it."""


class CountTracker:
    """Turns what each batch did to a view's rules into the rows of `ExactCounts` that changed."""

    def __init__(self, rules: NumberedRules) -> None:
        self._rules = rules
        self._is_stored: Flags | None = None  # by node: whether a rule has used it since the tables were last whole

    def changes(self, whole: bool) -> ExactCounts:
        """Call this once after each batch. The first call gives whole tables, whatever is asked."""
        rules = self._rules
        if whole or self._is_stored is None:
            return self._whole()
        rows, moved = rules.flipped, rules.moved
        is_stored = self._is_stored = grown(self._is_stored, int(moved.max(initial=0)) + 1)
        due = moved.compress(is_stored.take(moved))
        sides = nodes = NO_ROWS.values
        if len(rows):
            holds = rules.holds(rows)[:, None]
            sides, nodes = rules.sides(rows) * holds, rules.nodes(rows) * holds
            is_stored = self._is_stored = grown(is_stored, int(nodes.max()) + 1)
            new = distinct(nodes[~is_stored[nodes]])
            is_stored[new], due = True, np.append(due, new)
        keys = rows.astype(np.int64)
        return ExactCounts(Keyed(keys, sides), Keyed(keys, nodes), self._itemsets(due, whole=False))

    def _whole(self) -> ExactCounts:
        rows = self._rules.holding()
        keys, nodes = rows.astype(np.int64), self._rules.nodes(rows)
        self._is_stored = is_stored = np.zeros(int(nodes.max(initial=0)) + 1, bool)
        is_stored[nodes] = True
        itemsets = self._itemsets(np.flatnonzero(is_stored).astype(np.int32), whole=True)
        return ExactCounts(Keyed(keys, self._rules.sides(rows), whole=True), Keyed(keys, nodes, whole=True), itemsets)

    def _itemsets(self, nodes: Ints, whole: bool) -> Keyed:
        return Keyed(nodes.astype(np.int64), self._rules.counts(nodes)[:, None], whole)
