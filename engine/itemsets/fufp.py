"""The FUFP-tree of Hong, Lin and Wu (2008): an FP-tree that is updated in place.

Items are header ranks, and a basket is the path of its ranks in ascending order. The header's order stays
fixed for the life of a tree, so a basket that changes touches its own path and nothing else.
"""

from typing import NamedTuple

import numpy as np

from rulefeed.engine.baskets import Baskets
from rulefeed.engine.itemsets.miner import Bases
from rulefeed.engine.kernels.arrays import Ints, Longs, grown, offsets
from rulefeed.engine.kernels.jit import WORKERS, claim, in_parallel, inner_kernel, kernel

ROOT = 0  # It is also the end of every list.
ITEM, PARENT = range(2)
COUNT, DEPTH, CHILD, SIBLING, PREVIOUS_SIBLING, LINK, PREVIOUS_LINK, WAITING = range(8)
TOP, PATH_ITEMS, FIRST_LINK = range(3)
CHAINS = 8  # An item's nodes are linked in several chains, so that a rescan waits for several cache misses at once.
_CLIMBERS = 256
END, FREE, LIVE = range(3)


class Nodes(NamedTuple):
    up: Ints  # ITEM and PARENT by node; all that a climb reads
    node: Ints  # its count, its depth, and its places in the lists of its parent's children and its item's nodes
    header: Ints  # by item: its node under the root, the items in its pattern base, and the first node of each chain
    leaf: Ints  # by basket: the node at which its path ends
    usage: Longs  # the first node never used, the first free node (they are chained by LINK), nodes in use


class FUFPTree:
    def __init__(self) -> None:
        up, node, header = (np.zeros((1, columns), np.int32) for columns in (2, 8, FIRST_LINK + CHAINS))
        self.nodes = Nodes(up, node, header, np.zeros(0, np.int32), np.array([1, ROOT, 0]))

    def __len__(self) -> int:
        """The number of nodes, without the root."""
        return int(self.nodes.usage[LIVE])

    def build(self, paths: Baskets, items: int) -> None:
        """Fill an empty tree with every basket's sorted path."""
        self._make_room(len(paths.starts), paths, items)
        _build(self.nodes, paths, np.empty(len(paths.starts), np.int32), np.zeros(items, np.int32))

    def replace(self, baskets: Ints, paths: Baskets, items: int) -> None:
        """Insert, modify or delete baskets: each gets a new sorted path, which may be empty."""
        self._make_room(baskets.max(initial=0) + 1, paths, items)
        _replace(self.nodes, baskets, paths)

    def bases(self, owners: Ints, counts: Ints) -> Bases:
        """The conditional pattern bases of header items, given their counts. A path of count n is n baskets."""
        self.nodes = self.nodes._replace(header=grown(self.nodes.header, owners.max(initial=0) + 1))
        first, room = offsets(counts), offsets(self.nodes.header[owners, PATH_ITEMS])
        starts, ends = np.empty((2, first[-1]), np.int32)
        bases = Bases(Baskets(np.empty(room[-1], np.int32), starts, ends), first)
        climbers = np.empty((WORKERS, 2, _CLIMBERS + 2 * CHAINS), np.int32)
        in_parallel(_read_bases, self.nodes, owners, room, bases, climbers, worth_it=first[-1] > 4000)
        return bases

    def _make_room(self, baskets: int, paths: Baskets, items: int) -> None:
        up, node, header, leaf, usage = self.nodes
        room = usage[END] + len(paths.items)
        self.nodes = Nodes(grown(up, room), grown(node, room), grown(header, items), grown(leaf, baskets), usage)


@kernel
def _build(nodes: Nodes, paths: Baskets, behind: Ints, newest: Ints) -> None:
    """Each node in turn hands its baskets on, so no list of children is searched: in a large tree those are long.

    A node's `WAITING` is one of its baskets + 1, and `behind` chains the rest. `newest` has each item's last node.
    """
    up, node = nodes.up, nodes.node
    for basket in range(len(behind)):
        behind[basket], node[ROOT, WAITING] = node[ROOT, WAITING], basket + 1
    parent = ROOT
    while parent < nodes.usage[END]:
        waiting = node[parent, WAITING]
        while waiting:
            basket, waiting = waiting - 1, behind[waiting - 1]
            rest = paths.items[paths.starts[basket] + node[parent, DEPTH] : paths.ends[basket]]
            if len(rest) == 0 or node[parent, COUNT] == 1:  # No other basket shares the rest.
                last = parent
                for item in rest:
                    last = _new_child(nodes, last, item)
                    node[last, COUNT] = 1
                nodes.leaf[basket] = last
                continue
            child = newest[rest[0]]
            if child == ROOT or up[child, PARENT] != parent:
                newest[rest[0]] = child = _new_child(nodes, parent, rest[0])
            node[child, COUNT] += 1
            behind[basket], node[child, WAITING] = node[child, WAITING], basket + 1
        parent += 1


@kernel
def _replace(nodes: Nodes, baskets: Ints, paths: Baskets) -> None:
    """Counts change only below the last node that the old path and the new one share."""
    up, node = nodes.up, nodes.node
    for at, basket in enumerate(baskets):
        path = paths.items[paths.starts[at] : paths.ends[at]]
        fork = climber = nodes.leaf[basket]
        for depth in range(node[fork, DEPTH] - 1, -1, -1):
            differs = depth >= len(path) or up[climber, ITEM] != path[depth]
            climber = up[climber, PARENT]
            if differs:
                fork = climber
        climber = nodes.leaf[basket]
        while climber != fork:
            node[climber, COUNT] -= 1
            if node[climber, COUNT] == 0:
                _cut(nodes, climber)
            climber = up[climber, PARENT]
        for item in path[node[fork, DEPTH] :]:
            climber = _child(nodes, climber, item)
            node[climber, COUNT] += 1
        nodes.leaf[basket] = climber


@inner_kernel
def _child(nodes: Nodes, parent: int, item: int) -> int:
    """The child of `parent` for `item`, made if it is missing."""
    child = nodes.header[item, TOP] if parent == ROOT else nodes.node[parent, CHILD]
    while child != ROOT and nodes.up[child, ITEM] != item:
        child = nodes.node[child, SIBLING]
    return _new_child(nodes, parent, item) if child == ROOT else int(child)


@inner_kernel
def _new_child(nodes: Nodes, parent: int, item: int) -> int:
    up, node, header, _, usage = nodes
    child = usage[FREE]
    if child == ROOT:
        child = usage[END]
        usage[END] += 1
    else:
        usage[FREE] = node[child, LINK]
    usage[LIVE] += 1
    up[child, ITEM], up[child, PARENT] = item, parent
    node[child, DEPTH] = node[parent, DEPTH] + 1
    node[parent, CHILD] = _push(node, node[parent, CHILD], child, SIBLING)
    chain = FIRST_LINK + child % CHAINS
    header[item, chain] = _push(node, header[item, chain], child, LINK)
    header[item, PATH_ITEMS] += node[parent, DEPTH]
    if parent == ROOT:
        header[item, TOP] = child
    return int(child)


@inner_kernel
def _cut(nodes: Nodes, child: int) -> None:
    """Free a node that has no children left."""
    up, node, header, _, usage = nodes
    item, parent = up[child, ITEM], up[child, PARENT]
    node[parent, CHILD] = _unlink(node, node[parent, CHILD], child, SIBLING)
    chain = FIRST_LINK + child % CHAINS
    header[item, chain] = _unlink(node, header[item, chain], child, LINK)
    header[item, PATH_ITEMS] -= node[parent, DEPTH]
    if parent == ROOT:
        header[item, TOP] = ROOT
    node[child, LINK], usage[FREE] = usage[FREE], child
    usage[LIVE] -= 1


@inner_kernel
def _push(node: Ints, head: int, new: int, following: int) -> int:
    """Put `new` first in a doubly linked list, whose back links are in the next column. Returns its head."""
    node[new, following] = head
    node[head, following + 1] = new
    return new


@inner_kernel
def _unlink(node: Ints, head: int, old: int, following: int) -> int:
    after, before = node[old, following], node[old, following + 1]
    if old == head:
        return int(after)
    node[before, following], node[after, following + 1] = after, before
    return head


@kernel
def _read_bases(
    worker: int, tasks: Longs, nodes: Nodes, owners: Ints, room: Longs, bases: Bases, scratch: Ints
) -> None:
    """Follow each owner's node links, and copy the path above each node into the owner's `room`."""
    node, paths = nodes.node, bases.paths
    links, climbers, places = scratch[worker, 0, :CHAINS], scratch[worker, 0, CHAINS:], scratch[worker, 1]
    while True:
        task = claim(tasks)
        if task >= len(owners):
            return
        for chain in range(CHAINS):
            links[chain] = nodes.header[owners[task], FIRST_LINK + chain]
        size, path, waiting = room[task], bases.first[task], 0
        while path < bases.first[task + 1]:
            for chain, link in enumerate(links):
                if link != ROOT:
                    start, size = size, size + node[link, DEPTH] - 1
                    climbers[waiting], places[waiting] = nodes.up[link, PARENT], start
                    waiting += size > start
                    for _ in range(node[link, COUNT]):
                        paths.starts[path], paths.ends[path] = start, size
                        path += 1
                    links[chain] = node[link, LINK]
            if waiting >= _CLIMBERS or path == bases.first[task + 1]:
                _climb(nodes.up, climbers, places, waiting, paths.items)
                waiting = 0


@inner_kernel
def _climb(up: Ints, climbers: Ints, places: Ints, waiting: int, items: Ints) -> None:
    """Take all climbers to the root a step at a time: no step waits for the one before it, and none branches."""
    while waiting:
        for at in range(waiting):
            items[places[at]], climbers[at] = up[climbers[at], ITEM], up[climbers[at], PARENT]
        climbing, waiting = waiting, 0
        for at in range(climbing):
            climber, place = climbers[at], places[at]
            climbers[waiting], places[waiting] = climber, place + 1
            waiting += climber != ROOT
