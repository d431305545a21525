"""The header table: which items are in the FUFP-tree, and in which order."""

import numpy as np

from rulefeed.engine.baskets import Baskets
from rulefeed.engine.itemsets import miner
from rulefeed.engine.kernels.arrays import Ints, grown, where
from rulefeed.engine.roles import Roles

OUTSIDE = -1
"""The rank of an item that is not in the header."""


class Header:
    """Items by falling count when the tree was built, then those that came later. Their places are their ranks."""

    def __init__(self, support: Ints, roles: Roles, least: int) -> None:
        self.roles, self.support = roles, support  # by item, inside the header or not
        self.rank = np.full(len(self.support), OUTSIDE, np.int32)
        self.items = np.zeros(0, np.int32)  # by rank
        by_support = np.argsort(-self.support[1:], kind="stable").astype(np.int32) + 1
        self.append(by_support[: np.count_nonzero(self.support[1:] >= least)])

    def __len__(self) -> int:
        return len(self.items)

    @property
    def owners(self) -> range:
        return range(len(self))

    @property
    def counts(self) -> Ints:
        """By rank."""
        return self.support.take(self.items)

    def learn(self, roles: Roles) -> None:
        """Take in the roles of new items."""
        known, items = len(self.support), len(roles.shown)
        self.roles, self.support = roles, grown(self.support, items)[:items]
        self.rank = np.append(self.rank, np.full(items - known, OUTSIDE, np.int32))

    def append(self, items: Ints) -> None:
        self.rank[items] = np.arange(len(self), len(self) + len(items))
        self.items = np.append(self.items, items)
        self.lineage, self.shown = self.roles.lineage[self.items], self.roles.shown[self.items]

    def outsiders(self, least: int) -> Ints:
        """The items outside the header whose count is at least that."""
        return where((self.support >= least) & (self.rank == OUTSIDE))

    def paths(self, baskets: Baskets) -> Baskets:
        """Some baskets, as sorted ranks."""
        return miner.project(baskets, self.rank)[0]
