"""All large itemsets of some owners, mined from cold: as the miner finds them, or with a row of items each."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rulefeed.engine.baskets import Baskets
from rulefeed.engine.itemsets import dense
from rulefeed.engine.itemsets.header import Header
from rulefeed.engine.itemsets.miner import COUNT, ITEM, PARENT, Found, Job, mine, project, room
from rulefeed.engine.kernels.arrays import Bytes, Ints, Longs, offsets
from rulefeed.engine.kernels.jit import claim, in_parallel, kernel, unsigned


class Limits(NamedTuple):
    """Which itemsets are wanted."""

    floor: int  # the least count
    length: int  # 0 is any
    most: int  # More itemsets than this are refused.


class Listed(NamedTuple):
    members: NDArray[Any]  # each itemset's names, ascending, and padded with 0
    counts: Ints


def search(limits: Limits, baskets: Baskets, header: Header, owners: range) -> Found:
    if len(header) <= dense.WORD:
        # Room for millions of itemsets comes fresh from the system, which can take longer than mining a few.
        possible = sum(math.comb(len(header), size + 1) for size in range(min(limits.length or dense.WORD, dense.WORD)))
        rows = room(min(limits.most, possible + len(header)))
        return dense.mine(baskets, header.rank, owners, limits.floor, header.lineage, limits.length, rows)
    _, bases = project(baskets, header.rank)
    ranks = np.arange(owners.start, owners.stop, dtype=np.int32)
    job = Job(bases.of(owners), ranks, np.full_like(ranks, limits.floor), header.lineage, limits.length)
    return mine(job, room(limits.most))


def all_itemsets(limits: Limits, names: Ints, baskets: Baskets, header: Header, owners: range) -> Listed:
    """`names` has a number for the item of each rank. Dense data has few, and they take a byte each."""
    found = search(limits, baskets, header, owners)
    first = offsets(found.spans[:, 2] - found.spans[:, 1])
    lengths, counts = np.empty(first[-1], np.uint8), np.empty(first[-1], np.int32)

    def listed(width: int) -> Listed:
        members = np.zeros((first[-1], width), np.uint8 if names.max(initial=0) < 256 else np.int32)
        in_parallel(_list, found, first, lengths, names, Listed(members, counts), worth_it=first[-1] > 50_000)
        return Listed(members, counts)

    listed(0)  # It gives the lengths.
    return listed(lengths.max(initial=1))


@kernel
def _list(worker: int, tasks: Longs, found: Found, first: Longs, lengths: Bytes, names: Ints, out: Listed) -> None:
    """An itemset has its parent's names, and one more. They are left out if `out` has no columns for them."""
    members = out.members
    while True:
        owner = len(found.spans) - 1 - claim(tasks)
        if owner < 0:
            return
        rows, start = found.rows[found.spans[owner, 0]], found.spans[owner, 1]
        for row in range(start, found.spans[owner, 2]):
            place, parent = unsigned(first[owner] + row - start), unsigned(first[owner] + rows[row, PARENT] - start)
            shared = lengths[parent] if row > start else 0
            lengths[place], out.counts[place] = shared + 1, rows[row, COUNT]
            if members.shape[1]:
                larger = names[unsigned(rows[row, ITEM])]  # It is carried along the row, to where it belongs.
                for column in range(shared):
                    name = members[parent, column]
                    members[place, column], larger = min(name, larger), max(name, larger)
                members[place, shared] = larger
