"""Baskets in layers, for items that are held to a degree, and items that are added to every layer."""

import numpy as np

from rulefeed.engine.baskets import MAX_ENTRIES, Baskets
from rulefeed.engine.errors import LimitError
from rulefeed.engine.kernels.arrays import Bytes, Flags, Ints
from rulefeed.engine.kernels.jit import kernel


def layered(nodes: Baskets, levels: Bytes, layers: int) -> Baskets:
    """Nested baskets for each student: the item in slot `s` of the `k`th node is in the first `levels[k, s]`.

    The least of some items' levels is then the number of baskets that hold them all. A student's items are stored
    once, by falling level, and each basket is a stretch from their start.
    """
    if int(levels.sum(dtype=np.int64)) + len(nodes.starts) * layers > MAX_ENTRIES:
        raise LimitError("The baskets would be too large. Use a coarser `resolution`, or fewer regions or `bands`.")
    starts, ends = np.empty((2, len(nodes.starts) * layers), np.int32)
    baskets = Baskets(np.empty(np.count_nonzero(levels), np.int32), starts, ends)
    _stack(nodes, levels, np.empty(layers + 1, np.int32), baskets)
    return baskets


@kernel
def _stack(nodes: Baskets, levels: Bytes, places: Ints, out: Baskets) -> None:
    """A counting sort for each student."""
    layers, slots, size = len(places) - 1, levels.shape[1], 0
    for student in range(len(nodes.starts)):
        start, first, end = size, nodes.starts[student], nodes.ends[student]
        for level in range(layers + 1):
            places[level] = 0
        for at in range(first, end):
            for slot in range(slots):
                places[levels[at, slot]] += 1
        for level in range(layers, 0, -1):
            places[level], size = size, size + places[level]
            out.starts[student * layers + level - 1], out.ends[student * layers + level - 1] = start, size
        for at in range(first, end):
            for slot in range(slots):
                if levels[at, slot]:
                    out.items[places[levels[at, slot]]] = nodes.items[at] * slots + slot
                    places[levels[at, slot]] += 1


def with_extras(baskets: Baskets, extras: Ints, layers: int) -> Baskets:
    """Add a row of `extras`, but for its 0s, to each of a student's baskets that is in use.

    All layers of a student who has any item are in use, so that an extra has the degree 1.
    """
    sizes = baskets.ends - baskets.starts
    in_use = (sizes[::layers] > 0).repeat(layers)
    items = np.empty(sizes.sum() + np.count_nonzero(in_use) * extras.shape[1], np.int32)
    bounds = np.zeros(len(sizes) + 1, np.int32)
    _extend(baskets, extras, layers, in_use, items, bounds)
    return Baskets(items[: bounds[-1]], bounds[:-1], bounds[1:])


@kernel
def _extend(baskets: Baskets, extras: Ints, layers: int, in_use: Flags, items: Ints, bounds: Ints) -> None:
    size = 0
    for basket in range(len(baskets.starts)):
        for item in baskets.items[baskets.starts[basket] : baskets.ends[basket]]:
            items[size] = item
            size += 1
        if in_use[basket]:
            for item in extras[basket // layers]:
                items[size] = item
                size += item != 0
        bounds[basket + 1] = size
