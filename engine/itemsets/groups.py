"""Groups of owners, and the part of the baskets that each group needs."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np

from rulefeed.engine.arrays import Ints, Longs, distinct, offsets
from rulefeed.engine.baskets import Baskets
from rulefeed.engine.errors import LimitError
from rulefeed.engine.itemsets.header import Header
from rulefeed.engine.views.filling import MAX_ENTRIES

GROUP_ENTRIES = 50_000_000
"""Items in the pattern bases of one group, unless a single owner has more."""


def owner_groups(header: Header, baskets: int, least: int) -> list[range]:
    """Runs of owners whose pattern bases are of about one size: `least` of them or more, if there are the owners."""
    counts = header.counts.astype(float)
    sizes = (counts * counts.cumsum() / max(baskets, 1))[header.first_owner :]  # as if items were independent
    groups = max(least, int(sizes.sum() / GROUP_ENTRIES) + 1)
    cuts = np.searchsorted(sizes.cumsum(), sizes.sum() * np.arange(1, groups) / groups)
    bounds = header.first_owner + distinct(np.append(cuts, [0, len(sizes)]))
    return [range(*span) for span in pairwise(bounds.tolist())] or [header.owners]


def portions(baskets: Baskets, header: Header, groups: Sequence[range], whole: bool) -> Iterator[Baskets]:
    """For each group, the baskets that hold one of its owners. Unless they stay `whole`, they end with the last."""
    ranks, starts, ends = header.paths(baskets)
    starts, ends = starts[starts < ends], ends[starts < ends]
    origins, bounds = np.arange(len(starts)) * len(header), offsets(ends - starts)
    ranks = ranks[_spanned(starts, bounds)]
    cells, items = origins.repeat(ends - starts) + ranks, header.items[ranks]  # The cells ascend.
    for owners in groups:
        first, past = (np.searchsorted(cells, origins + rank) for rank in (owners.start, owners.stop))
        begins = bounds[:-1][first < past]
        kept = offsets((bounds[1:] if whole else past)[first < past] - begins)
        yield _packed(items[_spanned(begins, kept)], kept)


def united(parts: Sequence[Baskets]) -> Baskets:
    """One group's portions, end to end."""
    if sum(len(part.items) for part in parts) > MAX_ENTRIES:
        raise LimitError(f"The holders of one item have more than {MAX_ENTRIES:,} items. Mine a part, with --where.")
    sizes = np.concatenate([part.ends - part.starts for part in parts])
    return _packed(np.concatenate([part.items for part in parts]), offsets(sizes))


def _spanned(starts: Ints | Longs, bounds: Longs) -> Longs:
    """The places in runs that begin at `starts`, and that would lie between `bounds` if they were end to end."""
    return np.asarray((starts - bounds[:-1]).repeat(np.diff(bounds)) + np.arange(bounds[-1]))


def _packed(items: Ints, bounds: Longs) -> Baskets:
    return Baskets(items, bounds[:-1].astype(np.int32), bounds[1:].astype(np.int32))
