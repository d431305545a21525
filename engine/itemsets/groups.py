"""Groups of owners, and the part of the baskets that each group needs."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rulefeed.engine.baskets import MAX_ENTRIES, Baskets
from rulefeed.engine.errors import LimitError
from rulefeed.engine.itemsets.header import Header
from rulefeed.engine.kernels.arrays import Ints, distinct, offsets
from rulefeed.engine.kernels.jit import kernel, unsigned

GROUP_ENTRIES = 50_000_000
"""Items in one group's baskets, unless a single owner has more. There are no more than its pattern bases have."""


def owner_groups(header: Header, baskets: int, least: int) -> list[range]:
    """Runs of owners whose pattern bases are of about one size: `least` of them or more, if there are the owners."""
    counts = header.counts.astype(float)
    sizes = counts * counts.cumsum() / max(baskets, 1)  # as if items were independent
    groups = max(least, int(sizes.sum() / GROUP_ENTRIES) + 1 if counts.sum() > GROUP_ENTRIES else 1)
    cuts = np.searchsorted(sizes.cumsum(), sizes.sum() * np.arange(1, groups) / groups)
    bounds = distinct(np.append(cuts, [0, len(sizes)]))
    return [range(*span) for span in pairwise(bounds.tolist())] or [header.owners]


class Portion(NamedTuple):
    """Baskets end to end, in few bytes, to be sent to another machine."""

    items: NDArray[Any]
    sizes: Ints


def portions(baskets: Baskets, header: Header, groups: Sequence[range], whole: bool) -> Iterator[Portion]:
    """For each group, the baskets that hold one of its owners. Unless they stay `whole`, they end with the last."""
    paths = header.paths(baskets)
    room = Portion(np.empty_like(paths.items), np.empty_like(paths.starts))
    for owners in groups:
        size, kept = _cut(paths, owners.start, owners.stop, whole, header.items, room)
        yield Portion(room.items[:size].astype(np.min_scalar_type(len(header.rank))), room.sizes[:kept].copy())


def united(parts: Sequence[Portion]) -> Baskets:
    """One group's baskets."""
    if sum(len(part.items) for part in parts) > MAX_ENTRIES:
        raise LimitError(f"The holders of one item have more than {MAX_ENTRIES:,} items. Mine a part, with `where`.")
    nothing = np.zeros(0, np.int32)
    items = np.concatenate([nothing, *(part.items for part in parts)], dtype=np.int32)
    bounds = offsets(np.concatenate([nothing, *(part.sizes for part in parts)])).astype(np.int32)
    return Baskets(items, bounds[:-1], bounds[1:])


@kernel
def _cut(paths: Baskets, first: int, past: int, whole: bool, items: Ints, out: Portion) -> tuple[int, int]:
    """`paths` are sorted ranks, and `items` has the item of each. Returns the numbers of items and of baskets."""
    size = kept = 0
    for path in range(len(paths.starts)):
        start, end = paths.starts[path], paths.ends[path]
        last = end
        while last > start and paths.items[last - 1] >= past:
            last -= 1
        if last > start and paths.items[last - 1] >= first:
            for rank in paths.items[start : end if whole else last]:
                out.items[unsigned(size)] = items[unsigned(rank)]
                size += 1
            out.sizes[kept] = (end if whole else last) - start
            kept += 1
    return size, kept
