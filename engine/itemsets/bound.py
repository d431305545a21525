"""The safety bound: for each owner, the most that any of its itemsets can have risen since its last rescan.

An itemset rises only when a basket gains one of its items and then holds all of them, the owner included. That gives
two limits on the rise, and the lesser one holds (docs/algorithm.md has the proof):

- the changes that left a basket holding the owner, and gave it the owner or an earlier item;
- the changes that gave the owner to a holder of some one other item of the itemset, plus those that gave a holder of
  the owner each other item. It has at most length − 1 others, so the largest of the first counters and the largest
  length − 1 of the second are enough.

Items share counters by the low bits of their numbers. That can only raise a counter, so the bound stays safe. With
losses in the place of gains, the same argument bounds how far an itemset can have fallen.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rulefeed.engine.baskets import Baskets
from rulefeed.engine.itemsets.changes import GAINED, KEPT, NO_CELL, Changes
from rulefeed.engine.itemsets.miner import LONGEST
from rulefeed.engine.kernels.arrays import Flags, Ints, grown
from rulefeed.engine.kernels.jit import inner_kernel, kernel, prefetch, unsigned

_AHEAD, _NO_ITEMS = 8, np.zeros(0, bool)
_FULL = 2**16 - 1  # A counter stays at this, and its limit is then of no use.
_SUMS = np.dtype(
    [
        ("changes", np.int32),  # the first limit
        ("own", np.int32),  # the changes that gave a basket the owner
        ("beside", np.int32),  # the largest counter of `Counters.beside`
        ("others", np.int32),  # the sum of `Counters.largest`
    ]
)


class Counters(NamedTuple):
    """By owner, since its last rescan."""

    moves: Ints  # the bound on each itemset of two items or more
    sums: NDArray[np.void]  # of `_SUMS`
    beside: NDArray[np.uint16]  # by share: how often the owner came to a holder of such an item
    others: NDArray[np.uint16]  # by share: how often such an item came to a holder of the owner
    largest: Ints  # the values of the largest of `others`, in falling order


def shares_for(baskets: Baskets) -> int:
    """Enough counters that few of one basket's items share one, within a limit on their memory."""
    mean = int((baskets.ends - baskets.starts).sum()) // max(len(baskets.starts), 1)
    return min(max(8 << mean.bit_length(), 256), 4096)


class SafetyBound:
    """It bounds rises if its `direction` is `GAINED`, and falls if that is `LOST`.

    A `length` of 0 is any. `shares` is a power of 2, or 0 if no batch will be recorded.
    """

    def __init__(self, length: int, shares: int, direction: int = GAINED) -> None:
        by_share, largest = np.zeros((0, shares), np.uint16), np.zeros((0, max((length or LONGEST) - 1, 1)), np.int32)
        self.counters = Counters(np.zeros(0, np.int32), np.zeros(0, _SUMS), by_share, by_share, largest)
        self._direction = direction

    @property
    def moves(self) -> Ints:
        return self.counters.moves

    def make_room(self, owners: int) -> None:
        if owners > len(self.moves):
            self.counters = Counters._make(grown(table, owners) for table in self.counters)

    def reset(self, owners: Ints) -> None:
        """These owners have just been rescanned."""
        _reset(self.counters, owners)

    def record(self, changes: Changes, is_exempt: Flags = _NO_ITEMS) -> None:
        """An itemset that has an exempt item may have moved by the owner's own count more than the bound says."""
        _record(self.counters, changes, self._direction, is_exempt)


@kernel
def _reset(counters: Counters, owners: Ints) -> None:
    for owner in owners:
        sums = counters.sums[owner]
        if sums["changes"]:  # Writing zeros over zeros would take memory.
            counters.moves[owner] = sums["changes"] = sums["own"] = sums["beside"] = sums["others"] = 0
            for share in range(counters.others.shape[1]):
                counters.beside[owner, share] = counters.others[owner, share] = 0
            for place in range(counters.largest.shape[1]):
                counters.largest[owner, place] = 0


@kernel
def _record(counters: Counters, changes: Changes, direction: int, is_exempt: Flags) -> None:
    cells, mask = changes.cells, counters.others.shape[1] - 1
    for turn, owner in enumerate(changes.owners):
        soon = changes.owners[min(turn + _AHEAD, len(changes.owners) - 1)]
        prefetch(counters.sums[soon:])
        prefetch(counters.largest[soon])
        prefetch(counters.others[soon, cells[cells[changes.heads[soon]]["changed"]]["item"] & mask :])
        sums, at = counters.sums[owner], changes.heads[owner]
        while at != NO_CELL:
            counts = cells[at]["held"] == direction
            sums["own"] += counts
            if counts:
                for earlier in range(cells[at]["start"], at):
                    item = cells[unsigned(earlier)]["item"]
                    if cells[unsigned(earlier)]["held"] & direction and not (len(is_exempt) and is_exempt[item]):
                        sums["beside"] = max(sums["beside"], _raise(counters.beside[owner], item & mask))
            elif cells[at]["held"] == KEPT:
                earlier = cells[at]["changed"]
                while earlier != NO_CELL:
                    if cells[earlier]["held"] == direction:
                        value, counts = _raise(counters.others[owner], cells[earlier]["item"] & mask), True
                        sums["others"] += _enter(counters.largest[owner], value)
                    earlier = cells[earlier]["changed"]
            sums["changes"] += counts
            at = cells[at]["next"]
        by_item = sums["own"] if sums["beside"] == _FULL else min(sums["own"], sums["beside"])
        is_full = counters.largest[owner, 0] == _FULL
        counters.moves[owner] = sums["changes"] if is_full else min(sums["changes"], by_item + sums["others"])


@inner_kernel
def _raise(counters: NDArray[np.uint16], share: int) -> int:
    counters[unsigned(share)] = value = min(counters[unsigned(share)] + 1, _FULL)
    return int(np.int64(value))


@inner_kernel
def _enter(largest: Ints, value: int) -> bool:
    """A counter has risen by 1 to this value. Returns whether that has raised one of the largest."""
    place = 0
    while place < len(largest) and largest[place] >= value:
        place += 1
    if place < len(largest):
        largest[place] = value
    return place < len(largest)
