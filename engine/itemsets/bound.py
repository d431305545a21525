"""The safety bound: for each owner, the most that any of its itemsets can have risen since its last rescan.

An itemset rises only when a basket gains one of its items and then holds all of them, the owner included. That gives
two limits on the rise, and the lesser one holds (docs/algorithm.md has the proof):

- the changes that left a basket holding the owner, and gave it the owner or an earlier item;
- the changes that gave a basket the owner, plus those that gave a holder of the owner each other item of the
  itemset. It has at most length − 1 others, so the largest length − 1 of these counters are enough.

Items share counters by their number modulo `_SHARES`. That can only raise a counter, so the bound stays safe. With
losses in the place of gains, the same argument bounds how far an itemset can have fallen.
"""

import numpy as np
from numpy.typing import NDArray

from rulefeed.engine.itemsets.changes import GAINED, KEPT, NO_CELL, Changes
from rulefeed.engine.kernels.arrays import Ints, grown
from rulefeed.engine.kernels.jit import inner_kernel, kernel

_SHARES = 64
_LIMITS = np.dtype([("by_change", np.int32), ("by_item", np.int32)])


class SafetyBound:
    """It bounds rises if its `direction` is `GAINED`, and falls if that is `LOST`. A `length` of 0 is any."""

    def __init__(self, length: int, direction: int = GAINED) -> None:
        self._others, self._direction = length - 1 if length else _SHARES, direction
        self._limits = np.zeros(0, _LIMITS)  # by owner
        self._counters = np.zeros((0, _SHARES), np.int32)  # by owner and share
        self.moves: Ints = np.zeros(0, np.int32)
        """By owner: the bound."""

    def make_room(self, owners: int) -> None:
        self._limits, self._counters = grown(self._limits, owners), grown(self._counters, owners)
        self.moves = grown(self.moves, owners)

    def reset(self, owners: Ints) -> None:
        """These owners have just been rescanned."""
        owners = owners[self._limits["by_change"][owners] > 0]  # Writing zeros over zeros would take memory.
        for table in self._tables():
            table[owners] = 0

    def record(self, changes: Changes) -> None:
        _record(changes, self._direction, self._others, *self._tables())

    def _tables(self) -> tuple[NDArray[np.void], Ints, Ints]:
        return self._limits, self._counters, self.moves


@kernel
def _record(
    changes: Changes, direction: int, others: int, limits: NDArray[np.void], counters: Ints, moves: Ints
) -> None:
    cells = changes.cells
    for owner in changes.owners:
        own, at = limits[owner], changes.heads[owner]
        while at != NO_CELL:
            counts = cells[at]["held"] == direction
            own["by_item"] += counts
            if cells[at]["held"] == KEPT:
                for earlier in range(cells[at]["start"], at):
                    if cells[earlier]["held"] == direction:
                        counts = True
                        own["by_item"] += _raise(counters[owner], cells[earlier]["item"] % _SHARES, others)
            own["by_change"] += counts
            at = cells[at]["next"]
        moves[owner] = min(own["by_change"], own["by_item"])


@inner_kernel
def _raise(counters: Ints, share: int, largest: int) -> bool:
    """Add 1 to a counter. Returns whether that raised the sum of the `largest` counters."""
    counters[share] += 1
    value, as_large = counters[share], 0
    for other in range(_SHARES):
        as_large += counters[other] >= value
    return as_large <= largest
