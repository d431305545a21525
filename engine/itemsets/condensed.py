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
from rulefeed.engine.itemsets.header import Header
from rulefeed.engine.itemsets.listing import Limits, Listed
from rulefeed.engine.kernels.arrays import Ints, Longs, Words, offsets
from rulefeed.engine.kernels.jit import WORKERS, allocating_kernel, claim, in_parallel, inner_kernel, kernel, popcount

CELLS, ITEMSETS, LONGEST = range(3)
FIRST, AT, END, DEPTH = range(4)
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


class _Goal(NamedTuple):
    floor: int
    length: int
    maximal: bool
    spans: Ints  # by rank; two items clash if theirs overlap. It has no rows if none do.
    handing: int


class _Found(NamedTuple):
    """An itemset takes cells for its count, its length and its items. `sizes` goes on counting when they are full."""

    cells: Ints
    sizes: Longs
    limit: int


class _Members(NamedTuple):
    """The blockers of a node, then from `split` on its candidates."""

    items: Ints
    counts: Ints
    split: int


class _Stack(NamedTuple):
    """A search over bitmaps. By level: the node's baskets, and its members as rows of `bitmaps`, with their counts.

    A level's `frames` row says that its blockers are from `FIRST` to `AT`, its candidates from there to `END`, and
    its itemset the first `DEPTH` of `itemset`.
    """

    bitmaps: Words
    items: Ints  # by row of `bitmaps`
    itemset: Ints
    held: Words
    members: Ints
    counts: Ints
    frames: Longs


def mine(limits: Limits, names: Ints, baskets: Baskets, header: Header, owners: range, *, maximal: bool) -> Listed:
    floor, length, limit = limits
    ranked, bases = miner.project(baskets, header.rank, header.counts)
    end = np.zeros(len(ranked.items), np.int32)
    np.maximum.at(end, ranked.starts, ranked.ends)  # An empty basket starts where the next does.
    paths = _Paths(ranked.items, end, bases.paths.starts, bases.first, np.zeros((0, 0), np.uint64))
    everyone = ranked.starts[ranked.starts < ranked.ends]
    if len(header) * len(everyone) < DENSE * len(paths.of):
        paths = paths._replace(bitmaps=_bitmaps(paths, everyone, np.arange(len(header), dtype=np.int32), len(header)))
    goal = _Goal(floor, length or len(header), maximal, _spans(header.lineage), HANDING)
    room = _CELLS_PER_ITEMSET * min(limit, 2**27) + 2**20
    cells, sizes = np.empty((WORKERS, room), np.int32), np.zeros((WORKERS, 16), np.int64)  # a cache line apart
    found, span = _Found(cells, sizes, limit), (owners.start, owners.stop)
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
def _mine(worker: int, tasks: Longs, paths: _Paths, owners: tuple[int, int], goal: _Goal, everyones: _Found) -> None:
    """While baskets are sparse, a node hands each candidate its paths. Items after its last are the blockers."""
    found, ranks = _Found(everyones.cells[worker], everyones.sizes[worker], everyones.limit), len(paths.first) - 1
    tally, place = np.zeros(ranks, np.int32), np.full(ranks, -1, np.int32)
    items, counts = np.empty(2 * ranks + 1, np.int32), np.empty(ranks, np.int32)
    while True:
        owner = owners[1] - 1 - claim(tasks)
        if owner < owners[0]:
            return
        nodes = [(paths.of[paths.first[owner] : paths.first[owner + 1]], np.full(1, owner, np.int32))]
        if len(paths.bitmaps) and _COMMON * len(nodes[0][0]) > 64 * paths.bitmaps.shape[1]:
            every = np.arange(ranks).astype(np.int32)
            _search(
                _stack(paths.bitmaps, every, nodes.pop()[1], ranks),
                owner,
                every[owner + 1 :],
                every[:owner],
                goal,
                found,
            )
        while nodes and not _is_full(found):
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
                stack = _stack(_bitmaps(paths, base, place, size + 1), members.items, itemset, longest)
                _search(stack, size, rows[:split], rows[split:], goal, found)
                place[itemset[-1]] = -1
            else:
                if size == 0 if goal.maximal else is_closed:
                    _emit(itemset, len(base), goal, found)
                if split < size and len(itemset) < goal.length:
                    bases, ends = np.empty(handed, np.int32), np.empty(size, np.int64)
                    _hand_on(paths, base, place, members, bases, ends)
                    for member in range(split, size):
                        if items[member] >= lowest:
                            child = np.empty(len(itemset) + 1, np.int32)
                            _copy(itemset, child)
                            child[-1] = items[member]
                            nodes.append((bases[ends[member] - counts[member] : ends[member]], child))
            for item in members.items:
                place[item] = -1


@kernel
def _count(
    paths: _Paths, base: Ints, itemset: Ints, goal: _Goal, tally: Ints, items: Ints, counts: Ints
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
            if tally[item] >= goal.floor and (item > itemset[-1]) == are_blockers and _fits(item, itemset, goal):
                items[size], counts[size] = item, tally[item]
                size += 1
    for item in seen[:distinct]:
        tally[item] = 0
    return split, size, entries, longest


@kernel
def _survey(members: _Members, count: int, goal: _Goal) -> tuple[int, bool, int]:
    """The last item that all itemsets below must have, whether none is perfect, and the candidates' summed counts."""
    lowest, is_closed, handed = 0, True, 0
    for member, item in enumerate(members.items):
        handed += members.counts[member] * (member >= members.split)
        if members.counts[member] == count:
            is_closed = False
            if item > lowest and _fits(item, members.items[members.split :], goal):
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


@allocating_kernel
def _stack(bitmaps: Words, items: Ints, itemset: Ints, longest: int) -> _Stack:
    levels = longest - len(itemset) + 2
    stack = _Stack(
        bitmaps,
        items,
        np.empty(longest, np.int32),
        np.empty((levels, bitmaps.shape[1]), np.uint64),
        np.empty((levels, len(items)), np.int32),
        np.empty((levels, len(items)), np.int32),
        np.empty((levels, 4), np.int64),
    )
    _copy(itemset, stack.itemset)
    stack.frames[0, DEPTH] = len(itemset)
    return stack


@kernel
def _search(stack: _Stack, root: int, blockers: Ints, others: Ints, goal: _Goal, found: _Found) -> None:
    """Depth first from the baskets of bitmap `root`. A candidate takes those after it along, and then blocks them."""
    frames, held, level = stack.frames, stack.held, 0
    _intersect(stack.bitmaps[root], stack.bitmaps[root], held[0])
    depth, count = frames[0, DEPTH], _shared(held[0], held[0])
    while not _is_full(found):
        if not _visit(stack, level, (blockers, others), depth, count, goal, found):
            level -= 1
        while level >= 0 and frames[level, AT] == frames[level, END]:
            level -= 1
        if level < 0:
            return
        at, depth = frames[level, AT], frames[level, DEPTH] + 1
        member, count = stack.members[level, at], stack.counts[level, at]
        blockers = stack.members[level, frames[level, FIRST] : at]
        others = stack.members[level, at + 1 : frames[level, END]]
        stack.itemset[depth - 1] = stack.items[member]
        _intersect(held[level], stack.bitmaps[member], held[level + 1])
        frames[level, AT] += 1
        level += 1


@inner_kernel
def _visit(
    stack: _Stack, level: int, inherited: tuple[Ints, Ints], depth: int, count: int, goal: _Goal, found: _Found
) -> bool:
    """Emit a node's itemset if it is wanted. If there is more to find below it, fill in its level and say so."""
    (blockers, others), held, itemset = inherited, stack.held[level], stack.itemset
    members, counts, is_closed = stack.members[level], stack.counts[level], True

    # 1. A perfect blocker ends the branch.
    for blocker in blockers[::-1]:
        if _covers(stack.bitmaps[blocker], held) and _fits(stack.items[blocker], itemset[:depth], goal):
            if _fits_members(stack, blocker, others, goal):
                return False
            is_closed = False

    # 2. Take in the perfect candidates, and sort the rest by rising count, which keeps the branches small.
    at = end = len(blockers)
    last = itemset[depth - 1]
    for other in others:
        shared = _shared(held, stack.bitmaps[other])
        if shared < goal.floor or _clash(stack.items[other], last, goal):
            continue
        if shared == count and _fits_members(stack, other, others, goal):
            itemset[depth] = stack.items[other]
            depth += 1
            continue
        slot, end = end, end + 1
        while slot > at and counts[slot - 1] > shared:
            members[slot], counts[slot] = members[slot - 1], counts[slot - 1]
            slot -= 1
        members[slot], counts[slot] = other, shared

    # 3. Emit. If all the candidates are large together, nothing else below can be maximal.
    if goal.maximal:
        together = stack.held[level + 1]
        shared = _together(stack, held, members[at:end], together, goal)
        if shared:
            for member in members[at:end]:
                itemset[depth] = stack.items[member]
                depth += 1
            if not _is_blocked(stack, together, blockers, depth, goal.floor, goal):
                _emit(itemset[:depth], shared, goal, found)
            return False
    elif (at == end or counts[end - 1] < count) and (
        is_closed or not _is_blocked(stack, held, blockers, depth, count, goal)
    ):
        _emit(itemset[:depth], count, goal, found)
    if at == end or depth >= goal.length:
        return False

    # 4. Pass the blockers down. Counting them first pays if several branches will read them.
    first = at
    for blocker in blockers[::-1]:
        if end - at < 3 or _shared(held, stack.bitmaps[blocker]) >= goal.floor:
            first -= 1
            members[first] = blocker
    frame = stack.frames[level]
    frame[FIRST], frame[AT], frame[END], frame[DEPTH] = first, at, end, depth
    return True


@inner_kernel
def _together(stack: _Stack, held: Words, candidates: Ints, together: Words, goal: _Goal) -> int:
    """Find the baskets that hold all the candidates too. Returns their number if that is a large itemset, else 0."""
    _intersect(held, held, together)
    for place, member in enumerate(candidates):
        _intersect(together, stack.bitmaps[member], together)
        if _shared(together, together) < goal.floor or not _fits_members(stack, member, candidates[:place], goal):
            return 0
    return _shared(together, together)


@inner_kernel
def _is_blocked(stack: _Stack, held: Words, blockers: Ints, depth: int, least: int, goal: _Goal) -> bool:
    """Whether a blocker extends the itemset and keeps at least that count."""
    for blocker in blockers[::-1]:
        if _shared(held, stack.bitmaps[blocker]) >= least and _fits(stack.items[blocker], stack.itemset[:depth], goal):
            return True
    return False


@inner_kernel
def _clash(item: int, other: int, goal: _Goal) -> bool:
    spans = goal.spans
    return len(spans) > 0 and item != other and spans[item, 0] < spans[other, 1] and spans[other, 0] < spans[item, 1]


@inner_kernel
def _fits(item: int, others: Ints, goal: _Goal) -> bool:
    for place in range(len(others) if len(goal.spans) else 0):  # noqa: SIM110, as Numba has no generator expressions
        if _clash(item, others[place], goal):
            return False
    return True


@inner_kernel
def _fits_members(stack: _Stack, member: int, others: Ints, goal: _Goal) -> bool:
    for place in range(len(others) if len(goal.spans) else 0):
        if _clash(stack.items[member], stack.items[others[place]], goal):
            return False
    return True


@inner_kernel
def _shared(one: Words, other: Words) -> int:
    count = 0
    for word in range(len(one)):
        count += popcount(one[word] & other[word])
    return count


@inner_kernel
def _covers(cover: Words, held: Words) -> bool:
    word = 0
    while word < len(held) and not held[word] & ~cover[word]:
        word += 1
    return word == len(held)


@inner_kernel
def _intersect(one: Words, other: Words, both: Words) -> None:
    for word in range(len(one)):
        both[word] = one[word] & other[word]


@inner_kernel
def _copy(source: Ints, target: Ints) -> None:
    for place in range(len(source)):
        target[place] = source[place]


@inner_kernel
def _emit(itemset: Ints, count: int, goal: _Goal, found: _Found) -> None:
    if len(itemset) <= goal.length:
        cells, sizes, start = found.cells, found.sizes, found.sizes[CELLS]
        sizes[CELLS] += 2 + len(itemset)
        sizes[ITEMSETS] += 1
        sizes[LONGEST] = max(sizes[LONGEST], len(itemset))
        if sizes[CELLS] <= len(cells):
            cells[start], cells[start + 1] = count, len(itemset)
            _copy(itemset, cells[start + 2 :])


@inner_kernel
def _is_full(found: _Found) -> bool:
    itemsets = found.sizes[ITEMSETS]
    return bool(itemsets > found.limit or itemsets * (found.sizes[LONGEST] + 2) > len(found.cells))


@kernel
def _unpack(cells: Ints, sizes: Longs, shown: Ints, members: Ints, counts: Ints) -> None:
    row = 0
    for worker in range(len(cells)):
        at = 0
        while at < sizes[worker, CELLS]:
            counts[row], length = cells[worker, at], cells[worker, at + 1]
            for place in range(length):
                members[row, place] = shown[cells[worker, at + 2 + place]]
            row, at = row + 1, at + 2 + length
