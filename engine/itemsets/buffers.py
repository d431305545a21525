"""The buffers: the exact counts of all large and pre-large itemsets, of every length, in one trie.

A node is its parent's itemset and one earlier header rank, so the subtree of a single item holds the itemsets
that it owns. Node 0 is the empty set, and its count is the total. A node keeps its number, and stays counted
even if it falls small, until the view is mined afresh; rules can therefore point to nodes.
"""

from typing import NamedTuple

import numpy as np

from rulefeed.engine.itemsets import changes as cell
from rulefeed.engine.itemsets import miner
from rulefeed.engine.itemsets.changes import Changes
from rulefeed.engine.itemsets.miner import Found
from rulefeed.engine.kernels.arrays import Bytes, Ints, Longs, Words, grown
from rulefeed.engine.kernels.jit import WORKERS, claim, in_parallel, inner_kernel, kernel, popcount, prefetch, unsigned

EMPTY = 0  # It is also the end of every list.
ITEM, PARENT, CHILD, SIBLING = range(4)
_LOW = np.uint64(0xFFFFFFFF)
_HALF = np.uint64(32)


class Trie(NamedTuple):
    node: Ints  # children are chained by SIBLING in ascending order of ITEM
    counts: Ints
    length: Bytes
    single: Ints  # by header rank: the node of that item alone


class _Scratch(NamedTuple):
    """A row for each worker. Bit `b` of a mask is a changed basket before the batch, and bit `b + 32` after."""

    holders: Words  # by item: the baskets that hold it, and those in which an earlier item changed
    queue: Ints
    masks: Words  # by place in the queue
    moved: Ints
    moved_count: Longs


class Buffers:
    def __init__(self) -> None:
        single = np.zeros(0, np.int32)
        self.trie = Trie(np.zeros((1, 4), np.int32), np.zeros(1, np.int32), np.zeros(1, np.uint8), single)
        self.size = 1
        self.longest = 1
        self._scratch: _Scratch | None = None

    @property
    def counts(self) -> Ints:
        return self.trie.counts[: self.size]

    def graft(self, found: Found, items: int) -> None:
        """Track the itemsets that a rescan found, if they are not tracked yet. The header has `items` ranks."""
        _, starts, ends = found.spans.T
        node, count, length, single = self.trie
        room = self.size + int((ends - starts).sum())
        self.trie = Trie(grown(node, room), grown(count, room), grown(length, room), grown(single, items))
        known, self.size = self.size, _graft(self.trie, self.size, found)
        self.longest = int(self.trie.length[known : self.size].max(initial=self.longest))

    def recount(self, changes: Changes) -> list[Ints]:
        """Bring every count up to date from the batch alone. Returns the nodes that may have moved."""
        room, items = len(self.trie.counts), len(self.trie.single)
        scratch = self._scratch
        if scratch is None or scratch.queue.shape[1] != room or scratch.holders.shape[1] != items:
            queue, moved = np.empty((2, WORKERS, room), np.int32)
            holders, masks = np.zeros((WORKERS, items, 2), np.uint64), np.empty((WORKERS, room), np.uint64)
            scratch = self._scratch = _Scratch(holders, queue, masks, moved, np.zeros(WORKERS, np.int64))
        scratch.moved_count[:] = 0
        work = len(changes.cells) * self.size // max(items, 1)
        in_parallel(_recount, self.trie, changes, scratch, worth_it=work > 200_000)
        if scratch.moved_count.max() >= room:
            return [np.arange(1, self.size, dtype=np.int32)]
        return [moved[:size] for moved, size in zip(scratch.moved, scratch.moved_count, strict=True)]

    def lookup(self, sides: Ints, ranks: Ints) -> Ints:
        """The count of each row of `sides`, given the ranks of its items, or 0 if it is not tracked."""
        counts = np.zeros(len(ranks), np.int32)
        _lookup(self.trie, sides, ranks, counts)
        return counts


@kernel
def _graft(trie: Trie, size: int, found: Found) -> int:
    """Merge each run of found siblings into its parent's children. A row's COUNT is overwritten by its node."""
    node = trie.node
    for task in range(len(found.spans)):
        rows, start, end = found.rows[found.spans[task, 0]], found.spans[task, 1], found.spans[task, 2]
        parent = previous = EMPTY
        for row in range(start, end):
            item = rows[row, miner.ITEM]
            if row == start:
                child = trie.single[item]
            else:
                if rows[row, miner.PARENT] != rows[row - 1, miner.PARENT]:
                    parent, previous = rows[rows[row, miner.PARENT], miner.COUNT], EMPTY
                child = node[parent, CHILD] if previous == EMPTY else node[previous, SIBLING]
                while child != EMPTY and node[child, ITEM] < item:
                    previous, child = child, node[child, SIBLING]
            if child == EMPTY or node[child, ITEM] != item:
                node[size, ITEM], node[size, PARENT], node[size, SIBLING] = item, parent, child
                trie.counts[size], trie.length[size] = rows[row, miner.COUNT], trie.length[parent] + 1
                child, size = size, size + 1
                if parent == EMPTY:
                    trie.single[item] = child
                elif previous == EMPTY:
                    node[parent, CHILD] = child
                else:
                    node[previous, SIBLING] = child
            rows[row, miner.COUNT] = previous = child
    return size


@kernel
def _recount(worker: int, tasks: Longs, trie: Trie, changes: Changes, scratch: _Scratch) -> None:
    """For each owner, walk its subtree with up to 32 of its changed baskets at a time."""
    cells, holders, moved = changes.cells, scratch.holders[worker], 0
    while True:
        task = claim(tasks) * 16
        if task >= len(changes.owners):
            break
        for at in range(task, min(task + 16, len(changes.owners))):
            head = changes.heads[at]
            while head != cell.NONE:
                rest = _mark(cells, head, holders)
                owner = changes.owners[at]
                moved = _walk(trie, trie.single[owner], scratch, worker, moved)
                while head != rest:
                    for earlier in range(cells[head, cell.START], head + 1):
                        holders[cells[earlier, cell.ITEM], 0] = holders[cells[earlier, cell.ITEM], 1] = 0
                    head = cells[head, cell.NEXT]
    scratch.moved_count[worker] = moved


@inner_kernel
def _mark(cells: Ints, head: int, holders: Words) -> int:
    """Set the masks of the items in the next 32 baskets of a chain. Returns the rest of the chain."""
    for basket in range(32):
        before, pending = 1 << basket, 0
        for earlier in range(cells[head, cell.START], head + 1):
            item, side = cells[earlier, cell.ITEM], cells[earlier, cell.SIDE]
            holders[item, 0] |= np.uint64(before * ((side & 1) | (side >> 1) << 32))
            holders[item, 1] |= np.uint64(pending)
            pending |= before * (side != cell.KEPT)
        head = cells[head, cell.NEXT]
        if head == cell.NONE:
            break
    return head


@inner_kernel
def _walk(trie: Trie, root: int, scratch: _Scratch, worker: int, moved: int) -> int:
    """Breadth first. A basket is followed into a node only if the node holds a changed item, or a child can."""
    node, holders = trie.node, scratch.holders[worker]
    queue, masks, report = scratch.queue[worker], scratch.masks[worker], scratch.moved[worker]
    queue[0], masks[0] = root, holders[node[root, ITEM], 0]
    head, tail = 0, 1
    while head < tail:
        parent, mask = queue[head], masks[head]
        head += 1
        before, after = mask & _LOW, mask >> _HALF
        trie.counts[parent] += popcount(after) - popcount(before)
        report[min(moved, len(report) - 1)] = parent
        moved += before != after
        live = (before ^ after) | holders[node[parent, ITEM], 1]
        mask &= live | live << _HALF
        child = node[parent, CHILD] if mask else EMPTY
        while child != EMPTY:
            shared = mask & holders[unsigned(node[unsigned(child), ITEM]), 0]
            if shared:
                queue[tail], masks[tail] = child, shared
                tail += 1
                prefetch(node[node[child, CHILD]])
                prefetch(trie.counts[child:])
            child = node[unsigned(child), SIBLING]
    return moved


@kernel
def _lookup(trie: Trie, sides: Ints, ranks: Ints, counts: Ints) -> None:
    """Go down by the largest rank that is left. An item outside the header has rank -1, and is never reached."""
    for row in range(len(ranks)):
        node, last, left = EMPTY, len(trie.single), 0
        for name in sides[row]:
            left += name != 0
        for depth in range(left):
            item = -1
            for column, rank in enumerate(ranks[row]):
                if item < rank < last and sides[row, column]:
                    item = rank
            if depth == 0:
                node = trie.single[item] if item >= 0 else EMPTY
            elif node != EMPTY:
                node = trie.node[node, CHILD]
                while node != EMPTY and trie.node[node, ITEM] != item:
                    node = trie.node[node, SIBLING]
            last = item
        counts[row] = 0 if left and node == EMPTY else trie.counts[node]
