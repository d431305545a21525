"""The header table: which items are in the FUFP-tree, and in which order."""

from copy import copy
from typing import Self

import numpy as np

from rulefeed.engine.baskets import Baskets
from rulefeed.engine.itemsets import miner
from rulefeed.engine.kernels.arrays import Ints, grown, where
from rulefeed.engine.roles import PLAIN, Roles

OUTSIDE = -1
"""The rank of an item that is not in the header."""


class Header:
    """Items by falling count when the tree was built, then those that came later. Their places are their ranks.

    In a view that looks forward only targets and contexts own itemsets, so they must come last. All of its items
    are in the header, and spare ranks (held by item 0) are left for plain items to come.
    """

    def __init__(self, support: Ints, roles: Roles, least: int) -> None:
        self.roles, self.support = roles, support  # by item, inside the header or not
        self.rank = np.full(len(self.support), OUTSIDE, np.int32)
        self.items = np.zeros(0, np.int32)  # by rank
        self.first_owner = self._first_spare = 0
        by_support = np.argsort(-self.support[1:], kind="stable").astype(np.int32) + 1
        if roles.context is None:
            self.append(by_support[: np.count_nonzero(self.support[1:] >= least)])
        else:
            plain = int(np.count_nonzero(roles.context == PLAIN))
            self.first_owner = plain + plain // 8 + 64
            self.items = np.zeros(self.first_owner, np.int32)
            self._place(by_support)

    def __len__(self) -> int:
        return len(self.items)

    @property
    def owners(self) -> range:
        return range(self.first_owner, len(self))

    @property
    def counts(self) -> Ints:
        """By rank."""
        return self.support[self.items]

    def learn(self, roles: Roles) -> bool:
        """Take in the roles of new items. False if the spare ranks cannot hold them."""
        known, items = len(self.support), len(roles.shown)
        if items == known:
            return True
        self.roles, self.support = roles, grown(self.support, items)[:items]
        self.rank = np.append(self.rank, np.full(items - known, OUTSIDE, np.int32))
        return roles.context is None or self._place(np.arange(known, items, dtype=np.int32))

    def append(self, items: Ints) -> None:
        self.rank[items] = np.arange(len(self), len(self) + len(items))
        self.items = np.append(self.items, items)
        self.lineage, self.shown = self.roles.lineage[self.items], self.roles.shown[self.items]

    def outsiders(self, least: int) -> Ints:
        """The items outside the header whose count is at least that."""
        return where((self.support >= least) & (self.rank == OUTSIDE))

    def contexts(self) -> Ints:
        """By rank: the rank of a target's context, and else `OUTSIDE`."""
        if self.roles.context is None:
            return np.full(len(self), OUTSIDE, np.int32)
        return self.rank.take(self.roles.context[self.items].clip(PLAIN))  # Item 0 is never in the header.

    def paths(self, baskets: Baskets) -> Baskets:
        """Some baskets, as sorted ranks."""
        return miner.project(baskets, self.rank, baskets.support(len(self.rank))[self.items])[0]

    def counting(self, baskets: Baskets) -> Self:
        """The same order, with the counts of these baskets."""
        header = copy(self)
        header.support = baskets.support(len(self.rank))
        return header

    def ranks(self, sides: Ints) -> Ints:
        """The rank of each item in rows of rules' sides or of itemsets."""
        shown, context = self.roles.shown, self.roles.context
        names = max(shown.max(), np.abs(sides).max(initial=0)) + 1
        ranks = np.full(2 * names, OUTSIDE, np.int32)  # A negated name indexes from the end.
        left, right = (shown > 0,) * 2 if context is None else (context == PLAIN, context > PLAIN)
        ranks[shown[left]], ranks[-shown[right]] = self.rank[left], self.rank[right]
        return ranks[sides]

    def _place(self, items: Ints) -> bool:
        assert self.roles.context is not None
        is_plain = self.roles.context[items] == PLAIN
        start, end = self._first_spare, self._first_spare + int(is_plain.sum())
        if end > self.first_owner:
            return False
        self.items[start:end], self.rank[items[is_plain]] = items[is_plain], np.arange(start, end)
        self._first_spare = end
        self.append(items[~is_plain])
        return True
