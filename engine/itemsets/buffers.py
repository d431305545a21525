"""The buffers: the exact counts of all tracked itemsets, large and pre-large, of every length, in one trie.

A node is its parent's itemset and one earlier item, so the subtree of a single item holds the itemsets that it owns.
Node 0 is the empty set, and its count is the total. A node keeps its number, and stays counted even if it falls small,
until the view is mined afresh; rules can therefore point to nodes.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rulefeed.engine.itemsets import miner
from rulefeed.engine.itemsets.changes import GAINED, KEPT, LOST, NO_CELL, Changes
from rulefeed.engine.itemsets.miner import Found
from rulefeed.engine.kernels.arrays import Bytes, Ints, Longs, Words, grown
from rulefeed.engine.kernels.jit import WORKERS, claim, in_parallel, inner_kernel, kernel, popcount, prefetch, unsigned

EMPTY = 0
"""The node of the empty set. It also ends every list of nodes."""

NODE = np.dtype([("item", np.int32), ("parent", np.int32), ("child", np.int32), ("sibling", np.int32)])

_AT_ONCE = 32  # baskets in one walk
_OWNERS_PER_TASK = 4
_BEFORE, _SHIFT = np.uint64(2**_AT_ONCE - 1), np.uint64(_AT_ONCE)
_MASKS = np.dtype([("holds", np.uint64), ("changed_earlier", np.uint64)])


class Trie(NamedTuple):
    """Invariant: a parent's number is lower than its children's, which are chained in ascending order of item."""

    nodes: NDArray[np.void]  # of `NODE`
    counts: Ints  # by node
    length: Bytes  # by node
    single: Ints  # by owner: the node of that item alone


class _Walk(NamedTuple):
    """A row of scratch space for each worker.

    A mask is a set of the changed baskets of one walk. Bit `b` is a basket before the batch, and bit `b + 32` after.
    """

    masks: NDArray[np.void]  # by item: the baskets that hold it, and those in which an earlier item changed. 0 at rest.
    queue: Ints  # the nodes to visit
    holders: Words  # by place in the queue: the baskets that hold that node's itemset
    moved: Ints  # the nodes whose counts were changed
    moves: Longs  # how many there were, even if they did not all fit


class Buffers:
    def __init__(self) -> None:
        self.trie = Trie(np.zeros(1, NODE), np.zeros(1, np.int32), np.zeros(1, np.uint8), np.zeros(0, np.int32))
        self.size = 1
        self.longest = 1
        self._walk: _Walk | None = None

    @property
    def counts(self) -> Ints:
        return self.trie.counts[: self.size]

    def graft(self, found: Found, items: int) -> None:
        """Track the itemsets that a rescan found, if they are not tracked yet. All items are below `items`."""
        _, starts, ends = found.spans.T
        nodes, counts, length, single = self.trie
        room = self.size + int((ends - starts).sum())
        self.trie = Trie(grown(nodes, room), grown(counts, room), grown(length, room), grown(single, items))
        known, self.size = self.size, _graft(self.trie, self.size, found)
        self.longest = int(self.trie.length[known : self.size].max(initial=self.longest))

    def recount(self, changes: Changes) -> list[Ints]:
        """Bring every count up to date from the batch alone. Returns the nodes that may have moved."""
        room, items, walk = len(self.trie.counts), len(self.trie.single), self._walk
        if walk is None or walk.queue.shape[1] != room or walk.masks.shape[1] != items:
            queue, moved = np.empty((2, WORKERS, room), np.int32)
            masks, holders = np.zeros((WORKERS, items), _MASKS), np.empty((WORKERS, room), np.uint64)
            walk = self._walk = _Walk(masks, queue, holders, moved, np.zeros(WORKERS, np.int64))
        walk.moves[:] = 0
        work = len(changes.cells) * self.size // max(len(changes.heads), 1)
        in_parallel(_recount, self.trie, changes, walk, worth_it=work > 200_000)
        sizes = walk.moves.tolist()
        if max(sizes) >= room:
            return [np.arange(1, self.size, dtype=np.int32)]
        return [moved[:size] for moved, size in zip(walk.moved, sizes, strict=True)]

    def lookup(self, paths: Ints) -> Ints:
        """The count of each itemset, or 0 if it is not tracked. A row has its items from the owner down, then -1s."""
        counts = np.zeros(len(paths), np.int32)
        _lookup(self.trie, np.ascontiguousarray(paths), counts)
        return counts


@inner_kernel
def child_from(trie: Trie, child: int, item: int) -> int:
    """This child or a later sibling, whichever has the item, or else `EMPTY`."""
    while child != EMPTY and trie.nodes[child]["item"] != item:
        child = trie.nodes[child]["sibling"]
    return child


@kernel
def _graft(trie: Trie, size: int, found: Found) -> int:
    """Merge each run of found siblings into its parent's children. A row's count is overwritten by its node."""
    nodes = trie.nodes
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
                child = nodes[parent]["child"] if previous == EMPTY else nodes[previous]["sibling"]
                while child != EMPTY and nodes[child]["item"] < item:
                    previous, child = child, nodes[child]["sibling"]
            if child == EMPTY or nodes[child]["item"] != item:
                nodes[size]["item"], nodes[size]["parent"], nodes[size]["sibling"] = item, parent, child
                trie.counts[size], trie.length[size] = rows[row, miner.COUNT], trie.length[parent] + 1
                child, size = size, size + 1
                if parent == EMPTY:
                    trie.single[item] = child
                elif previous == EMPTY:
                    nodes[parent]["child"] = child
                else:
                    nodes[previous]["sibling"] = child
            rows[row, miner.COUNT] = previous = child
    return size


@kernel
def _recount(worker: int, tasks: Longs, trie: Trie, changes: Changes, walk: _Walk) -> None:
    """For each owner, walk its subtree with up to 32 of its changed baskets at a time."""
    cells, masks, moves = changes.cells, walk.masks[worker], 0
    while True:
        first = claim(tasks) * _OWNERS_PER_TASK
        if first >= len(changes.owners):
            break
        for owner in changes.owners[first : first + _OWNERS_PER_TASK]:
            head = changes.heads[owner]
            while head != NO_CELL:
                rest = _set_masks(cells, head, masks)
                moves = _walk_subtree(trie, trie.single[owner], walk, worker, moves)
                while head != rest:
                    for earlier in range(cells[head]["start"], head + 1):
                        mask = masks[unsigned(cells[unsigned(earlier)]["item"])]
                        mask["holds"] = mask["changed_earlier"] = 0
                    head = cells[head]["next"]
    walk.moves[worker] = moves


@inner_kernel
def _set_masks(cells: NDArray[np.void], head: int, masks: NDArray[np.void]) -> int:
    """Set the masks of the items in the next 32 baskets of a chain. Returns the rest of the chain."""
    for basket in range(_AT_ONCE):
        bit, changed = 1 << basket, 0
        for earlier in range(cells[head]["start"], head + 1):
            mask, held = masks[unsigned(cells[unsigned(earlier)]["item"])], cells[unsigned(earlier)]["held"]
            mask["holds"] |= np.uint64(bit * ((held & LOST) | (held & GAINED) << (_AT_ONCE - 1)))
            mask["changed_earlier"] |= np.uint64(changed)
            changed |= bit * (held != KEPT)
        head = cells[head]["next"]
        if head == NO_CELL:
            break
    return head


@inner_kernel
def _walk_subtree(trie: Trie, root: int, walk: _Walk, worker: int, moves: int) -> int:
    """Go breadth first. A basket is followed into a node only if the node holds a changed item, or a child can."""
    nodes, masks = trie.nodes, walk.masks[worker]
    queue, holders, moved = walk.queue[worker], walk.holders[worker], walk.moved[worker]
    queue[0], holders[0] = root, masks[nodes[root]["item"]]["holds"]
    head, tail = 0, 1
    while head < tail:
        parent, baskets = queue[head], holders[head]
        head += 1
        before, after = baskets & _BEFORE, baskets >> _SHIFT
        trie.counts[parent] += popcount(after) - popcount(before)
        moved[min(moves, len(moved) - 1)] = parent
        moves += before != after
        child = nodes[parent]["child"]
        while child != EMPTY:
            for own in range(child, len(nodes)):  # Siblings mostly lie side by side, so no read waits for the last.
                node = nodes[unsigned(own)]
                mask = masks[unsigned(node["item"])]
                shared = baskets & mask["holds"]
                followed = (shared ^ shared >> _SHIFT) & _BEFORE
                followed |= mask["changed_earlier"] * np.uint64(node["child"] != EMPTY)
                shared &= followed | followed << _SHIFT
                if shared:
                    queue[tail], holders[tail] = own, shared
                    tail += 1
                    prefetch(nodes[node["child"] :])
                    prefetch(trie.counts[own:])
                if node["sibling"] != own + 1:
                    break
            child = node["sibling"]
    return moves


@kernel
def _lookup(trie: Trie, paths: Ints, counts: Ints) -> None:
    for row in range(len(paths)):
        node = trie.single[paths[row, 0]] if paths[row, 0] >= 0 else EMPTY
        for item in paths[row, 1:]:
            if item >= 0 and node != EMPTY:
                node = child_from(trie, trie.nodes[node]["child"], item)
        counts[row] = 0 if node == EMPTY else trie.counts[node]
