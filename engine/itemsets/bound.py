"""The safety bound: for each header item, the most that any of its untracked itemsets can count.

A rescan of an item tracks all its itemsets that reach its floor, so the others count floor − 1 at most. One of
them rises only when a basket gains one of its items and then holds all of them, the owner included. That gives
two limits on the rise since the rescan, and the lesser one holds (docs/algorithm.md has the proof):

- the changes that left a basket holding the owner, and gave it the owner or an earlier item;
- the changes that gave a basket the owner, plus those that gave a holder of the owner each other item of the
  itemset. It has at most length − 1 others, so the largest length − 1 of these counters are enough.

Items share counters by rank modulo `_SHARES`. That can only raise a counter, so the bound stays safe.
"""

import numpy as np

from rulefeed.engine.itemsets.changes import GAINED, ITEM, LOST, NEXT, NONE, SIDE, START, Changes
from rulefeed.engine.kernels.arrays import Ints, grown
from rulefeed.engine.kernels.jit import inner_kernel, kernel

_SHARES = 64
FLOOR, BY_CHANGE, BY_ITEM = range(3)


class SafetyBound:
    def __init__(self, length: int) -> None:
        self._others = length - 1 if length else _SHARES
        self._owners = np.zeros((0, 3), np.int32)
        self._gains = np.zeros((0, _SHARES), np.int32)

    def reset(self, owners: Ints, floors: Ints, items: int) -> None:
        """These owners have just been rescanned down to their floors. The header has `items` ranks."""
        self._owners, self._gains = grown(self._owners, items), grown(self._gains, items)
        self._owners[owners], self._gains[owners] = 0, 0
        self._owners[owners, FLOOR] = floors

    def floors(self, owners: Ints) -> Ints:
        return self._owners[:, FLOOR].take(owners)

    def tighten(self, owners: Ints, rises: Ints) -> None:
        """No untracked itemset of these owners has risen by more than this since their last rescan."""
        self._owners[owners, BY_CHANGE] = self._owners[owners, BY_ITEM] = rises
        self._gains[owners] = 0

    def record(self, changes: Changes) -> None:
        _record(changes, self._others, self._owners, self._gains)

    def ceilings(self, owners: int) -> Ints:
        """The bound of each of the first `owners` header items."""
        floor, by_change, by_item = self._owners[:owners].T
        ceilings: Ints = floor - 1 + np.minimum(by_change, by_item)
        return ceilings


@kernel
def _record(changes: Changes, others: int, owners: Ints, gains: Ints) -> None:
    cells = changes.cells
    for at, owner in enumerate(changes.owners):
        cell = changes.heads[at]
        while cell != NONE:
            gained = cells[cell, SIDE] == GAINED
            if gained:
                owners[owner, BY_ITEM] += 1
            elif cells[cell, SIDE] != LOST:
                for earlier in range(cells[cell, START], cell):
                    if cells[earlier, SIDE] == GAINED:
                        gained = True
                        owners[owner, BY_ITEM] += _raise(gains[owner], cells[earlier, ITEM] % _SHARES, others)
            owners[owner, BY_CHANGE] += gained
            cell = cells[cell, NEXT]


@inner_kernel
def _raise(counters: Ints, share: int, largest: int) -> bool:
    """Add 1 to a counter. Says whether that raised the sum of the `largest` counters."""
    counters[share] += 1
    value, as_large = counters[share], 0
    for other in range(_SHARES):
        as_large += counters[other] >= value
    return as_large <= largest
