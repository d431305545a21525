"""What a batch did to the baskets, arranged by the header items whose itemsets it can have moved."""

from typing import NamedTuple

import numpy as np

from rulefeed.engine.baskets import Baskets
from rulefeed.engine.kernels.arrays import Ints, where
from rulefeed.engine.kernels.jit import kernel

ITEM, SIDE, START, NEXT = range(4)
LOST, GAINED, KEPT = 1, 2, 3  # The low bit says that the item was held before, the high bit after.
NONE = -1


class Changes(NamedTuple):
    """The items of each basket before and after, merged in ascending order, one cell each.

    A cell has its item, its `SIDE`, and the `START` of its basket's cells. An item's itemsets hold only earlier
    items, so they can have moved only if its cell or an earlier one changed. Such cells of `owners[k]` are
    chained from `heads[k]` by `NEXT`.
    """

    cells: Ints
    owners: Ints
    heads: Ints


def changes_between(before: Baskets, after: Baskets, first_owner: int, items: int) -> Changes:
    """Both hold the same baskets, as sorted header ranks below `items`."""
    cells = np.empty((len(before.items) + len(after.items), 4), np.int32)
    heads = np.full(items, NONE, np.int32)
    cells = cells[: _merge(before, after, cells, heads)]
    owners = where(heads[first_owner:] != NONE) + first_owner
    return Changes(cells, owners, heads[owners])


@kernel
def _merge(before: Baskets, after: Baskets, cells: Ints, heads: Ints) -> int:
    size, past_all = 0, len(heads)
    for basket in range(len(before.starts)):
        old, new, start, changed = before.starts[basket], after.starts[basket], size, False
        while old < before.ends[basket] or new < after.ends[basket]:
            old_item = before.items[old] if old < before.ends[basket] else past_all
            new_item = after.items[new] if new < after.ends[basket] else past_all
            item = min(old_item, new_item)
            old, new = old + (old_item == item), new + (new_item == item)
            side = LOST * (old_item == item) + GAINED * (new_item == item)
            cells[size, ITEM], cells[size, SIDE], cells[size, START] = item, side, start
            changed |= side != KEPT
            if changed:
                cells[size, NEXT], heads[item] = heads[item], size
            size += 1
    return size
