"""What a batch did to the baskets, arranged by the owners whose itemsets it can have moved."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rulefeed.engine.baskets import Baskets
from rulefeed.engine.kernels.arrays import Ints
from rulefeed.engine.kernels.jit import allocating_kernel, inner_kernel, popcount, unsigned

LOST, GAINED, KEPT = 1, 2, 3
"""When a basket held an item. The low bit says before the batch, and the high bit after."""

NO_CELL = 0
CELL = np.dtype(
    [
        ("item", np.int32),
        ("held", np.int32),  # LOST, GAINED or KEPT
        ("start", np.int32),  # the first cell of its basket
        ("changed", np.int32),  # the last earlier cell of its basket that is not KEPT
        ("next", np.int32),  # the next cell in its owner's chain
    ]
)


class Changes(NamedTuple):
    """Each changed basket has a run of cells, one for each item that it held before or after, in ascending order.

    An owner's itemsets hold only earlier items, so a basket can have moved them only if the owner's cell or an earlier
    one is not `KEPT`. Invariant: exactly those cells of an owner are chained from its head.
    """

    cells: NDArray[np.void]  # of `CELL`
    owners: Ints  # those that have a chain
    heads: Ints  # by item
    baskets: Ints  # the places of the baskets that changed
    paths: Baskets  # for each of those, the items that it holds now, in ascending order


class Owned(NamedTuple):
    """By basket: its one owner, which comes after all its items, and when the basket held that owner."""

    owner: Ints
    held: Ints


ALL_OWNERS = Owned(np.zeros(0, np.int32), np.zeros(0, np.int32))
"""Every item owns the itemsets in which it comes last."""


@allocating_kernel
def changes_between(before: Baskets, after: Baskets, rank: Ints, ranks: int, owned: Owned) -> Changes:
    """Compare the same baskets at two times. Each item becomes its `rank`, below `ranks`, and -1 leaves it out."""
    count, room = len(before.starts), 1 + len(owned.owner)
    for basket in range(count):
        room += before.ends[basket] - before.starts[basket] + after.ends[basket] - after.starts[basket]
    cells, owners, heads = np.empty(room, CELL), np.empty(ranks, np.int32), np.zeros(ranks, np.int32)
    baskets, bounds, items = np.empty(count, np.int32), np.zeros(count + 1, np.int32), np.empty(room, np.int32)
    held, is_held = np.zeros(ranks, np.uint8), np.zeros(ranks // 64 + 1, np.int64)  # The second has a bit for each.
    has_word = np.zeros(len(is_held) // 64 + 1, np.int64)  # a bit for each word of `is_held` that is not 0
    cells[NO_CELL]["item"] = 0
    has_one_owner, size, chains, changed, path = len(owned.owner) > 0, 1, 0, 0, 0
    for basket in range(count):
        if not has_one_owner and is_same(before, basket, after, basket):
            continue
        for side, when in ((before, LOST), (after, GAINED)):
            for at in range(side.starts[basket], side.ends[basket]):
                item = rank[unsigned(side.items[at])]
                if item >= 0:
                    held[item] |= when
                    is_held[item >> 6] |= 1 << (item & 63)
                    has_word[item >> 12] |= 1 << (item >> 6 & 63)

        # Reading the bits in order sorts the items.
        start = size
        for group in range(len(has_word)):
            while has_word[group]:
                word = 64 * group + _lowest_bit(has_word[group])
                item = 64 * word + _lowest_bit(is_held[word])
                cells[size]["item"], cells[size]["held"], items[path] = item, held[item], item
                size, path = size + 1, path + (held[item] != LOST)
                held[item] = 0
                is_held[word] &= is_held[word] - 1
                has_word[group] &= has_word[group] - (is_held[word] == 0)
        if has_one_owner:
            cells[size]["item"], cells[size]["held"] = owned.owner[basket], owned.held[basket]
            size += 1

        last_changed = NO_CELL
        for at in range(start, size):
            cell = cells[at]
            cell["changed"], last_changed = last_changed, last_changed if cell["held"] == KEPT else at
            if last_changed != NO_CELL and (at == size - 1 or not has_one_owner):
                if heads[cell["item"]] == NO_CELL:
                    owners[chains] = cell["item"]
                    chains += 1
                cell["start"], cell["next"] = start, heads[cell["item"]]
                heads[cell["item"]] = at
        baskets[changed], bounds[changed + 1] = basket, path
        changed += 1
    paths = Baskets(items[:path], bounds[:changed], bounds[1 : changed + 1])
    return Changes(cells[:size], owners[:chains], heads, baskets[:changed], paths)


@inner_kernel
def _lowest_bit(word: int) -> int:
    return popcount(np.uint64((word & -word) - 1))


@inner_kernel
def is_same(these: Baskets, one: int, those: Baskets, other: int) -> bool:
    """Whether two baskets have the same items in the same order."""
    size = these.ends[one] - these.starts[one]
    if size != those.ends[other] - those.starts[other]:
        return False
    differences = 0
    for at in range(size):
        differences |= these.items[these.starts[one] + at] ^ those.items[those.starts[other] + at]
    return differences == 0
