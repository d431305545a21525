"""Baskets: sets of items, stored as slices of one array."""

from typing import NamedTuple

import numpy as np

from rulefeed.engine.kernels.arrays import Flags, Ints, Longs
from rulefeed.engine.kernels.jit import allocating_kernel, kernel, prefetch, unsigned

MAX_ENTRIES = 500_000_000
"""Items in all of a view's baskets together."""

_AHEAD = 8  # The baskets of one item lie far apart in memory, so each is asked for this many turns before it is read.


class Baskets(NamedTuple):
    """Basket `b` is `items[starts[b]:ends[b]]`, and holds no item twice."""

    items: Ints
    starts: Ints
    ends: Ints

    def students(self, layers: int) -> int:
        """How many students have any item, if each has `layers` baskets in a row."""
        return int(np.count_nonzero(self.ends[::layers] > self.starts[::layers]))

    def support(self, items: int) -> Ints:
        """How many of the baskets hold each item below `items`."""
        tally(self, counts := np.zeros(items, np.int32), 1)
        return counts


class Cases(NamedTuple):
    """The baskets of a view that looks forward. A case is one owner, a target or a context, with the items before it.

    The `k`th student has the cases from `first[k]` to `first[k + 1]`, and at most one for each course.
    """

    pasts: Baskets
    owner: Ints
    first: Ints

    def students(self) -> int:
        """How many students have any case."""
        return int(np.count_nonzero(self.first[1:] > self.first[:-1]))

    def support(self, items: int) -> Ints:
        """How many of the cases each item below `items` owns."""
        return Baskets(self.owner, self.first[:1], self.first[-1:]).support(items)

    def holders(self, owner: int, items: int) -> Ints:
        """How many of an owner's cases have each item below `items` in their past."""
        own = np.flatnonzero(self.owner == owner)
        return Baskets(self.pasts.items, self.pasts.starts[own], self.pasts.ends[own]).support(items)


def plain_baskets(starts: Longs, codes: Ints, names: int) -> Baskets:
    """The baskets `codes[starts[b]:starts[b + 1]]` without their repeats. An item is its code + 1, below `names`."""
    items, bounds = np.empty(len(codes), np.int32), np.zeros(len(starts), np.int32)
    _copy_distinct(starts, codes, np.full(names, -1, np.int32), items, bounds)
    return Baskets(items[: bounds[-1]], bounds[:-1], bounds[1:])


@kernel
def _copy_distinct(starts: Longs, codes: Ints, holder: Ints, items: Ints, bounds: Ints) -> None:
    size = 0
    for basket in range(len(starts) - 1):
        for code in codes[starts[basket] : starts[basket + 1]]:
            if holder[unsigned(code)] != basket:
                holder[unsigned(code)], items[size] = basket, code + 1
                size += 1
        bounds[basket + 1] = size


@kernel
def tally(baskets: Baskets, counts: Ints, step: int) -> None:
    """Add `step` to an item's count for each basket that holds it."""
    items, starts, ends = baskets
    for basket in range(len(starts)):
        prefetch(items[unsigned(starts[unsigned(min(basket + _AHEAD, len(starts) - 1))]) :])
        for at in range(starts[basket], ends[basket]):
            counts[unsigned(items[unsigned(at)])] += step


@allocating_kernel
def with_only(baskets: Baskets, wanted: Ints, items: int) -> Baskets:
    """A copy that holds only the wanted items. All items are below `items`."""
    is_wanted, bounds = np.zeros(items, np.bool_), np.zeros(len(baskets.starts) + 1, np.int32)
    for item in wanted:
        is_wanted[item] = True
    kept = np.empty(len(baskets.starts) * len(wanted) + 1, np.int32)
    _copy_wanted(baskets, is_wanted, kept, bounds)
    return Baskets(kept, bounds[:-1], bounds[1:])


@kernel
def _copy_wanted(baskets: Baskets, is_wanted: Flags, items: Ints, bounds: Ints) -> None:
    size = 0
    for basket in range(len(baskets.starts)):
        for at in range(baskets.starts[basket], baskets.ends[basket]):
            items[unsigned(size)] = item = baskets.items[unsigned(at)]
            size += is_wanted[unsigned(item)]
        bounds[basket + 1] = size
