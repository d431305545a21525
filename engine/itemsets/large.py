"""One view's large itemsets with their exact counts: all that rules are made from."""

import numpy as np

from rulefeed.engine.itemsets.buffers import EMPTY, Buffers
from rulefeed.engine.itemsets.header import Header
from rulefeed.engine.itemsets.miner import Found
from rulefeed.engine.kernels.arrays import Ints
from rulefeed.engine.roles import PLAIN, Roles
from rulefeed.engine.settings import Thresholds


class LargeItemsets:
    """Invariant, once every owner's itemsets are tracked: each large one is in `buffers`, and each count is exact."""

    live = False  # whether it can follow a batch

    def __init__(self, students: int, support: Ints, roles: Roles, thresholds: Thresholds) -> None:
        self.roles, self.thresholds, self.forward = roles, thresholds, roles.context is not None
        self._set_students(students)
        self.header, self.buffers = Header(support, roles, self.lower), Buffers()
        self.buffers.counts[EMPTY] = self.total
        self.touched = np.array(self.header.owners, np.int32)  # the owners that the last batch reached

    def track(self, found: Found) -> None:
        self.buffers.graft(found, len(self.header))

    def count(self, sides: Ints) -> Ints:
        """For rows of rules' sides or of itemsets, the count of all their items together if it is large, else 0."""
        counts = self.buffers.lookup(sides, self.header.ranks(sides))
        return counts * (counts >= self.large)

    def large_items(self) -> int:
        """How many items could be a rule's consequent."""
        is_large, context = self.header.support >= self.large, self.roles.context
        return int(np.count_nonzero(is_large if context is None else is_large & (context > PLAIN)))

    def _set_students(self, students: int) -> None:
        """`large` and `lower` are the least counts of a large and a pre-large itemset."""
        self.students, self.total = students, students * self.roles.layers
        # A forward rule's support is a share of its own context.
        self.large = self.lower = self.thresholds.large(0 if self.forward else students, self.roles.layers)
