"""The search for closed and maximal itemsets below a node whose baskets are bitmaps. `condensed` has the terms."""

from typing import NamedTuple

import numpy as np

from rulefeed.engine.kernels.arrays import Ints, Longs, Words
from rulefeed.engine.kernels.jit import allocating_kernel, inner_kernel, kernel, popcount

CELLS, ITEMSETS, LONGEST = range(
    3
)  # the fields of `Cells.sizes`: cells used, itemsets found, and their greatest length
FIRST, AT, END, DEPTH = range(4)  # the fields of `_Stack.frames`


class Goal(NamedTuple):
    floor: int
    length: int
    maximal: bool
    spans: Ints  # by rank; two items clash if theirs overlap. It has no rows if none do.
    handing: int  # what it costs to hand on one item of a path, in words of a bitmap


class Cells(NamedTuple):
    """The itemsets found, end to end in `cells`: each is its count, its length and its items.

    `sizes` goes on counting when the cells are full. Outside a worker, both arrays have a row for each worker.
    """

    cells: Ints
    sizes: Longs
    limit: int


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


@allocating_kernel
def stack_for(bitmaps: Words, items: Ints, itemset: Ints, longest: int) -> _Stack:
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
    copy(itemset, stack.itemset)
    stack.frames[0, DEPTH] = len(itemset)
    return stack


@kernel
def search(stack: _Stack, root: int, blockers: Ints, others: Ints, goal: Goal, found: Cells) -> None:
    """Depth first from the baskets of bitmap `root`. A candidate takes those after it along, and then blocks them."""
    frames, held, level = stack.frames, stack.held, 0
    _intersect(stack.bitmaps[root], stack.bitmaps[root], held[0])
    depth, count = frames[0, DEPTH], _shared(held[0], held[0])
    while not is_full(found):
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
    stack: _Stack, level: int, inherited: tuple[Ints, Ints], depth: int, count: int, goal: Goal, found: Cells
) -> bool:
    """Emit a node's itemset if it is wanted. If there is more to find below it, fill in its level and say so."""
    (blockers, others), held, itemset = inherited, stack.held[level], stack.itemset
    members, counts, is_closed = stack.members[level], stack.counts[level], True

    # 1. A perfect blocker ends the branch.
    for blocker in blockers[::-1]:
        if _covers(stack.bitmaps[blocker], held) and fits(stack.items[blocker], itemset[:depth], goal):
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
                emit(itemset[:depth], shared, goal, found)
            return False
    elif (at == end or counts[end - 1] < count) and (
        is_closed or not _is_blocked(stack, held, blockers, depth, count, goal)
    ):
        emit(itemset[:depth], count, goal, found)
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
def _together(stack: _Stack, held: Words, candidates: Ints, together: Words, goal: Goal) -> int:
    """Find the baskets that hold all the candidates too. Returns their number if that is a large itemset, else 0."""
    _intersect(held, held, together)
    for place, member in enumerate(candidates):
        _intersect(together, stack.bitmaps[member], together)
        if _shared(together, together) < goal.floor or not _fits_members(stack, member, candidates[:place], goal):
            return 0
    return _shared(together, together)


@inner_kernel
def _is_blocked(stack: _Stack, held: Words, blockers: Ints, depth: int, least: int, goal: Goal) -> bool:
    """Whether a blocker extends the itemset and keeps at least that count."""
    for blocker in blockers[::-1]:
        if _shared(held, stack.bitmaps[blocker]) >= least and fits(stack.items[blocker], stack.itemset[:depth], goal):
            return True
    return False


@inner_kernel
def _clash(item: int, other: int, goal: Goal) -> bool:
    spans = goal.spans
    return len(spans) > 0 and item != other and spans[item, 0] < spans[other, 1] and spans[other, 0] < spans[item, 1]


@inner_kernel
def fits(item: int, others: Ints, goal: Goal) -> bool:
    for place in range(len(others) if len(goal.spans) else 0):  # noqa: SIM110, as Numba has no generator expressions
        if _clash(item, others[place], goal):
            return False
    return True


@inner_kernel
def _fits_members(stack: _Stack, member: int, others: Ints, goal: Goal) -> bool:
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
def copy(source: Ints, target: Ints) -> None:
    for place in range(len(source)):
        target[place] = source[place]


@inner_kernel
def emit(itemset: Ints, count: int, goal: Goal, found: Cells) -> None:
    if len(itemset) <= goal.length:
        cells, sizes, start = found.cells, found.sizes, found.sizes[CELLS]
        sizes[CELLS] += 2 + len(itemset)
        sizes[ITEMSETS] += 1
        sizes[LONGEST] = max(sizes[LONGEST], len(itemset))
        if sizes[CELLS] <= len(cells):
            cells[start], cells[start + 1] = count, len(itemset)
            copy(itemset, cells[start + 2 :])


@inner_kernel
def is_full(found: Cells) -> bool:
    itemsets = found.sizes[ITEMSETS]
    return bool(itemsets > found.limit or itemsets * (found.sizes[LONGEST] + 2) > len(found.cells))
