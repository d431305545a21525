"""Closed and maximal itemsets, found without visiting the large itemsets that they stand for.

Items are header ranks, and an itemset belongs to its last item, as in the miner. At a node of the search, the items
that are large together with its itemset are *candidates*, which the branches below may add, or *blockers*, which other
branches add. An item that all of the node's baskets hold is *perfect*. Every closed itemset below a node has its
perfect items, so a perfect candidate is taken in at once, and a perfect blocker ends the branch. That fails only for
an item that clashes with a candidate. Nothing is compared with what has been found, so owners share nothing.
"""

from typing import NamedTuple

import numpy as np

from rulefeed.engine.baskets import Baskets
from rulefeed.engine.errors import LimitError
from rulefeed.engine.itemsets import miner
from rulefeed.engine.itemsets.condensed_search import (
    CELLS,
    ITEMSETS,
    LONGEST,
    Cells,
    Goal,
    copy,
    emit,
    fits,
    is_full,
    search,
    stack_for,
)
from rulefeed.engine.itemsets.header import Header
from rulefeed.engine.itemsets.listing import Limits, Listed
from rulefeed.engine.kernels.arrays import Ints, Longs, Words, offsets
from rulefeed.engine.kernels.jit import WORKERS, allocating_kernel, claim, in_parallel, kernel

DENSE = 16  # Baskets are dense if they hold, on average, one in so many of the large items.
HANDING = 12  # what an item on a path costs when it is handed on, in words of a bitmap
_COMMON = 6  # In dense data, an owner that one basket in so many holds is searched in the bitmaps of all baskets.
_CELLS_PER_ITEMSET = 12  # so that long itemsets reach the limit in about the memory that short ones do


class _Paths(NamedTuple):
    """A path is where a basket starts in `items`. Those that hold a rank are `of[first[rank]:first[rank + 1]]`."""

    items: Ints
    end: Ints  # by path
    of: Ints
    first: Longs
    bitmaps: Words  # by rank, with a bit for each basket. It has no rows unless the baskets are dense.


class _Members(NamedTuple):
    """The blockers of a node, then from `split` on its candidates."""

    items: Ints
    counts: Ints
    split: int


def mine(limits: Limits, names: Ints, baskets: Baskets, header: Header, owners: range, *, maximal: bool) -> Listed:
    floor, length, limit = limits
    ranked, bases = miner.project(baskets, header.rank)
    end = np.zeros(len(ranked.items), np.int32)
    np.maximum.at(end, ranked.starts, ranked.ends)  # An empty basket starts where the next does.
    paths = _Paths(ranked.items, end, bases.paths.starts, bases.first, np.zeros((0, 0), np.uint64))
    everyone = ranked.starts[ranked.starts < ranked.ends]
    if len(header) * len(everyone) < DENSE * len(paths.of):
        paths = paths._replace(bitmaps=_bitmaps(paths, everyone, np.arange(len(header), dtype=np.int32), len(header)))
    goal = Goal(floor, length or len(header), maximal, _spans(header.lineage), HANDING)
    room = _CELLS_PER_ITEMSET * min(limit, 2**27) + 2**20
    cells, sizes = np.empty((WORKERS, room), np.int32), np.zeros((WORKERS, 16), np.int64)  # a cache line apart
    found, span = Cells(cells, sizes, limit), (owners.start, owners.stop)
    in_parallel(_mine, paths, span, goal, found, worth_it=len(paths.of) > 1000)

    itemsets, longest = sizes[:, ITEMSETS].sum(), sizes[:, LONGEST].max()
    if itemsets > limit or itemsets * (longest + 2) > room:
        raise LimitError(
            f"These settings give more {'maximal' if maximal else 'closed'} itemsets than `max_itemsets` {limit:,} has "
            "room for. Raise `min_support` or `min_count`, or set `max_length`. If the machine has the memory, raise "
            "`max_itemsets`."
        )
    members, counts = np.zeros((itemsets, longest), np.int32), np.empty(itemsets, np.int32)
    _unpack(cells, sizes, names, members, counts)
    members -= 1
    members.view(np.uint32).sort(axis=1)  # Unsigned, the padding is now the largest number, and stays last.
    members += 1
    return Listed(members, counts)


def _spans(lineage: Ints) -> Ints:
    """With the rows of `lineage` sorted, the stretch of each item's own narrowest group. Groups nest or are apart."""
    spans = np.zeros((len(lineage) * bool(lineage.any()), 2), np.int32)
    depth = np.count_nonzero(lineage, axis=1)
    for level in range(1, depth.max(initial=0) + 1):
        _, group, sizes = np.unique(lineage[:, :level], axis=0, return_inverse=True, return_counts=True)
        spans[depth == level] = offsets(sizes)[group[depth == level].reshape(-1, 1) + np.arange(2)]
    return spans


@allocating_kernel
def _mine(worker: int, tasks: Longs, paths: _Paths, owners: tuple[int, int], goal: Goal, of_all_workers: Cells) -> None:
    """While baskets are sparse, a node hands each candidate its paths. Items after its last are the blockers."""
    found, ranks = (
        Cells(of_all_workers.cells[worker], of_all_workers.sizes[worker], of_all_workers.limit),
        len(paths.first) - 1,
    )
    tally, place = np.zeros(ranks, np.int32), np.full(ranks, -1, np.int32)
    items, counts = np.empty(2 * ranks + 1, np.int32), np.empty(ranks, np.int32)
    while True:
        owner = owners[1] - 1 - claim(tasks)
        if owner < owners[0]:
            return
        nodes = [(paths.of[paths.first[owner] : paths.first[owner + 1]], np.full(1, owner, np.int32))]
        if len(paths.bitmaps) and _COMMON * len(nodes[0][0]) > 64 * paths.bitmaps.shape[1]:
            every = np.arange(ranks).astype(np.int32)
            search(
                stack_for(paths.bitmaps, every, nodes.pop()[1], ranks),
                owner,
                every[owner + 1 :],
                every[:owner],
                goal,
                found,
            )
        while nodes and not is_full(found):
            base, itemset = nodes.pop()
            split, size, entries, longest = _count(paths, base, itemset, goal, tally, items, counts)
            members = _Members(items[:size], counts[:size], split)
            lowest, is_closed, handed = _survey(members, len(base), goal)
            if lowest > itemset[-1]:
                continue
            for member in range(size):
                place[items[member]] = member
            # Bitmaps cost a pass for every pair of members; handing on costs a few for each path that is handed.
            if (size - split + 1) * size * (len(base) / 64 + 8) < goal.handing * handed * (entries / len(base) + 8):
                place[itemset[-1]], rows = size, np.arange(size).astype(np.int32)
                stack = stack_for(_bitmaps(paths, base, place, size + 1), members.items, itemset, longest)
                search(stack, size, rows[:split], rows[split:], goal, found)
                place[itemset[-1]] = -1
            else:
                if size == 0 if goal.maximal else is_closed:
                    emit(itemset, len(base), goal, found)
                if split < size and len(itemset) < goal.length:
                    bases, ends = np.empty(handed, np.int32), np.empty(size, np.int64)
                    _hand_on(paths, base, place, members, bases, ends)
                    for member in range(split, size):
                        if items[member] >= lowest:
                            child = np.empty(len(itemset) + 1, np.int32)
                            copy(itemset, child)
                            child[-1] = items[member]
                            nodes.append((bases[ends[member] - counts[member] : ends[member]], child))
            for item in members.items:
                place[item] = -1


@kernel
def _count(
    paths: _Paths, base: Ints, itemset: Ints, goal: Goal, tally: Ints, items: Ints, counts: Ints
) -> tuple[int, int, int, int]:
    """Fill in a node's members. Returns their split and number, and the items on all paths and on the longest.

    `tally` is all 0 before and after. The second half of `items` is for those that occur.
    """
    seen, distinct, entries, longest = items[len(tally) :], 0, 0, 0
    for path in base:
        entries, longest = entries + paths.end[path] - path, max(longest, paths.end[path] - path)
        for item in paths.items[path : paths.end[path]]:
            seen[np.uint64(distinct)] = item  # An unsigned index spares the test for a negative one.
            distinct += tally[np.uint32(item)] == 0
            tally[np.uint32(item)] += 1
    for item in itemset:
        tally[item] = 0
    size = split = 0
    for are_blockers in (True, False):
        split = size
        for item in seen[:distinct]:
            if tally[item] >= goal.floor and (item > itemset[-1]) == are_blockers and fits(item, itemset, goal):
                items[size], counts[size] = item, tally[item]
                size += 1
    for item in seen[:distinct]:
        tally[item] = 0
    return split, size, entries, longest


@kernel
def _survey(members: _Members, count: int, goal: Goal) -> tuple[int, bool, int]:
    """The last item that all itemsets below must have, whether none is perfect, and the candidates' summed counts."""
    lowest, is_closed, handed = 0, True, 0
    for member, item in enumerate(members.items):
        handed += members.counts[member] * (member >= members.split)
        if members.counts[member] == count:
            is_closed = False
            if item > lowest and fits(item, members.items[members.split :], goal):
                lowest = item
    return lowest, is_closed, handed


@kernel
def _hand_on(paths: _Paths, base: Ints, place: Ints, members: _Members, bases: Ints, ends: Longs) -> None:
    """Write the paths of each candidate to `bases`, and where they end."""
    size = last = 0
    for member in range(members.split, len(members.items)):
        ends[member], size, last = size, size + members.counts[member], max(last, members.items[member])
    for path in base:
        for item in paths.items[path : paths.end[path]]:
            if item > last:
                break
            if place[item] >= 0:
                bases[ends[place[item]]] = path
                ends[place[item]] += 1


@allocating_kernel
def _bitmaps(paths: _Paths, base: Ints, place: Ints, size: int) -> Words:
    """A bit for each path. Other items have place -1, so their bits go to a spare last bitmap without a branch."""
    bitmaps = np.zeros((size + 1, (len(base) + 63) // 64), np.uint64)
    _fill(paths, base, place, bitmaps)
    return bitmaps


@kernel
def _fill(paths: _Paths, base: Ints, place: Ints, bitmaps: Words) -> None:
    for number, path in enumerate(base):
        word, bit = np.uint64(number >> 6), np.uint64(1 << (number & 63))
        for item in paths.items[path : paths.end[path]]:
            bitmaps[place[np.uint32(item)], word] |= bit


@kernel
def _unpack(cells: Ints, sizes: Longs, names: Ints, members: Ints, counts: Ints) -> None:
    row = 0
    for worker in range(len(cells)):
        at = 0
        while at < sizes[worker, CELLS]:
            counts[row], length = cells[worker, at], cells[worker, at + 1]
            for place in range(length):
                members[row, place] = names[cells[worker, at + 2 + place]]
            row, at = row + 1, at + 2 + length
