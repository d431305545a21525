"""The FUFP-tree of Hong, Lin and Wu (2008): an FP-tree that is updated in place.

Items are header ranks, and a basket is the path of its ranks in ascending order. The header's order stays
fixed for the life of a tree, so a basket that changes touches its own path and nothing else.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rulefeed.engine.baskets import Baskets
from rulefeed.engine.itemsets.miner import Bases
from rulefeed.engine.kernels.arrays import Ints, Longs, grown, offsets
from rulefeed.engine.kernels.jit import WORKERS, Task, claim, in_parallel, inner_kernel, kernel

ROOT = 0
"""The node of the empty path. It also ends every list of nodes."""

_CHAINS = 8  # An item's nodes are linked in several chains, so that a rescan waits for several cache misses at once.
_CLIMBERS = 256

_UP = np.dtype([("item", np.int32), ("parent", np.int32)])
_NODE = np.dtype([("count", np.int32), ("depth", np.int32), ("child", np.int32)])
_NEIGHBOURS = np.dtype([("next", np.int32), ("previous", np.int32)])
_HEADER = np.dtype(
    [
        ("top", np.int32),  # the item's node under the root
        ("path_items", np.int32),  # the items above all its nodes, which make its pattern base
    ]
)
_USAGE = np.dtype(
    [
        ("end", np.int64),  # the first node that has never been used
        ("free", np.int64),  # the first node that was cut. The others are chained from it by `links`.
        ("in_use", np.int64),
    ]
)


class Nodes(NamedTuple):
    """Invariant: a node's count is the number of baskets whose paths pass through it, and is never 0."""

    up: NDArray[np.void]  # of `_UP`, by node. It is all that a climb to the root reads.
    records: NDArray[np.void]  # of `_NODE`, by node
    siblings: NDArray[np.void]  # of `_NEIGHBOURS`, by node: its place among its parent's children
    links: NDArray[np.void]  # of `_NEIGHBOURS`, by node: its place in a chain of its item's nodes
    header: NDArray[np.void]  # of `_HEADER`, by item
    first_links: Ints  # by item: the first node of each chain
    leaf: Ints  # by basket: the node at which its path ends
    usage: NDArray[np.void]  # one `_USAGE`


class FUFPTree:
    def __init__(self) -> None:
        tables = (np.zeros(1, fields) for fields in (_UP, _NODE, _NEIGHBOURS, _NEIGHBOURS, _HEADER))
        first_links, leaf = np.zeros((1, _CHAINS), np.int32), np.zeros(0, np.int32)
        self._nodes = Nodes._make([*tables, first_links, leaf, np.array([(1, ROOT, 0)], _USAGE)])
        self._replacing: Task[None] | None = None

    @property
    def nodes(self) -> Nodes:
        """Once the last `replace` is done."""
        replacing, self._replacing = self._replacing, None
        if replacing:
            replacing.result()
        return self._nodes

    def __len__(self) -> int:
        """The number of nodes, without the root."""
        return int(self.nodes.usage[0]["in_use"])

    def build(self, paths: Baskets, items: int) -> None:
        """Fill an empty tree with every basket's sorted path."""
        self._make_room(len(paths.starts), len(paths.items), items)
        behind, waiting = np.empty(len(paths.starts), np.int32), np.zeros(len(paths.items) + 1, np.int32)
        _build(self.nodes, paths, waiting, behind, np.zeros(items, np.int32))
        room = int(self.nodes.usage[0]["end"]) * 9 // 8  # Paths share many nodes, so far fewer were needed.
        self._nodes = Nodes._make([*(table[:room].copy() for table in self.nodes[:4]), *self.nodes[4:]])

    def replace(self, baskets: Ints, paths: Baskets, items: int) -> None:
        """Insert, modify or delete baskets: each gets a new sorted path, which may be empty.

        Most batches do not read the tree, so a spare core does this while they go on.
        """
        self._make_room(int(baskets.max(initial=0)) + 1, len(paths.items), items)
        self._replacing = Task(_replace, self.nodes, baskets, paths)

    def bases(self, owners: Ints, counts: Ints) -> Bases:
        """The conditional pattern bases of header items, given their counts. A path of count n is n baskets."""
        self._make_room(0, 0, int(owners.max(initial=0)) + 1)
        first, room = offsets(counts), offsets(self.nodes.header["path_items"][owners])
        starts, ends = np.empty((2, first[-1]), np.int32)
        bases = Bases(Baskets(np.empty(room[-1], np.int32), starts, ends), first)
        climbers = np.empty((WORKERS, 2, _CLIMBERS + 2 * _CHAINS), np.int32)
        in_parallel(_read_bases, self.nodes, owners, room, bases, climbers, worth_it=first[-1] > 4000)
        return bases

    def _make_room(self, baskets: int, new_nodes: int, items: int) -> None:
        nodes = self.nodes
        room = int(nodes.usage[0]["end"]) + new_nodes
        if room > len(nodes.up) or items > len(nodes.header) or baskets > len(nodes.leaf):
            sizes = room, room, room, room, items, items, baskets, 1
            self._nodes = Nodes._make(map(grown, nodes, sizes))


@kernel
def _build(nodes: Nodes, paths: Baskets, waiting: Ints, behind: Ints, newest: Ints) -> None:
    """Each node in turn hands its baskets on, so no list of children is searched: in a large tree those are long.

    `waiting` has by node one of its baskets + 1, and `behind` chains the rest. `newest` has each item's last node.
    """
    records = nodes.records
    for basket in range(len(behind)):
        behind[basket], waiting[ROOT] = waiting[ROOT], basket + 1
    parent = ROOT
    while parent < nodes.usage[0]["end"]:
        following = waiting[parent]
        while following:
            basket, following = following - 1, behind[following - 1]
            rest = paths.items[paths.starts[basket] + records[parent]["depth"] : paths.ends[basket]]
            if len(rest) == 0 or records[parent]["count"] == 1:  # No other basket shares the rest.
                last = parent
                for item in rest:
                    last = _new_child(nodes, last, item)
                    records[last]["count"] = 1
                nodes.leaf[basket] = last
                continue
            child = newest[rest[0]]
            if child == ROOT or nodes.up[child]["parent"] != parent:
                newest[rest[0]] = child = _new_child(nodes, parent, rest[0])
            records[child]["count"] += 1
            behind[basket], waiting[child] = waiting[child], basket + 1
        parent += 1


@kernel
def _replace(nodes: Nodes, baskets: Ints, paths: Baskets) -> None:
    """Counts change only below the last node that the old path and the new one share."""
    up, records = nodes.up, nodes.records
    for at, basket in enumerate(baskets):
        path = paths.items[paths.starts[at] : paths.ends[at]]
        fork = climber = nodes.leaf[basket]
        for depth in range(records[fork]["depth"] - 1, -1, -1):
            differs = depth >= len(path) or up[climber]["item"] != path[depth]
            climber = up[climber]["parent"]
            if differs:
                fork = climber
        climber = nodes.leaf[basket]
        while climber != fork:
            records[climber]["count"] -= 1
            if records[climber]["count"] == 0:
                _cut(nodes, climber)
            climber = up[climber]["parent"]
        for item in path[records[fork]["depth"] :]:
            climber = _child(nodes, climber, item)
            records[climber]["count"] += 1
        nodes.leaf[basket] = climber


@inner_kernel
def _child(nodes: Nodes, parent: int, item: int) -> int:
    """The child of `parent` for `item`, made if it is missing."""
    child = nodes.header[item]["top"] if parent == ROOT else nodes.records[parent]["child"]
    while child != ROOT and nodes.up[child]["item"] != item:
        child = nodes.siblings[child]["next"]
    return _new_child(nodes, parent, item) if child == ROOT else int(child)


@inner_kernel
def _new_child(nodes: Nodes, parent: int, item: int) -> int:
    usage, above, header = nodes.usage[0], nodes.records[parent], nodes.header[item]
    child = usage["free"]
    if child == ROOT:
        child = usage["end"]
        usage["end"] += 1
    else:
        usage["free"] = nodes.links[child]["next"]
    usage["in_use"] += 1
    nodes.up[child]["item"], nodes.up[child]["parent"], nodes.records[child]["depth"] = item, parent, above["depth"] + 1
    above["child"] = _push(nodes.siblings, above["child"], child)
    nodes.first_links[item, child % _CHAINS] = _push(nodes.links, nodes.first_links[item, child % _CHAINS], child)
    header["path_items"] += above["depth"]
    if parent == ROOT:
        header["top"] = child
    return int(child)


@inner_kernel
def _cut(nodes: Nodes, child: int) -> None:
    """Free a node that has no children left."""
    item, parent = nodes.up[child]["item"], nodes.up[child]["parent"]
    usage, above, header = nodes.usage[0], nodes.records[parent], nodes.header[item]
    above["child"] = _unlink(nodes.siblings, above["child"], child)
    nodes.first_links[item, child % _CHAINS] = _unlink(nodes.links, nodes.first_links[item, child % _CHAINS], child)
    header["path_items"] -= above["depth"]
    if parent == ROOT:
        header["top"] = ROOT
    nodes.links[child]["next"], usage["free"] = usage["free"], child
    usage["in_use"] -= 1


@inner_kernel
def _push(neighbours: NDArray[np.void], head: int, new: int) -> int:
    """Put `new` first in a doubly linked list. Returns its head."""
    neighbours[new]["next"], neighbours[head]["previous"] = head, new
    return new


@inner_kernel
def _unlink(neighbours: NDArray[np.void], head: int, old: int) -> int:
    after, before = neighbours[old]["next"], neighbours[old]["previous"]
    if old == head:
        return int(after)
    neighbours[before]["next"], neighbours[after]["previous"] = after, before
    return head


@kernel
def _read_bases(
    worker: int, tasks: Longs, nodes: Nodes, owners: Ints, room: Longs, bases: Bases, scratch: Ints
) -> None:
    """Follow each owner's node links, and copy the path above each node into the owner's `room`."""
    records, paths = nodes.records, bases.paths
    links, climbers, places = scratch[worker, 0, :_CHAINS], scratch[worker, 0, _CHAINS:], scratch[worker, 1]
    while True:
        task = claim(tasks)
        if task >= len(owners):
            return
        for chain in range(_CHAINS):
            links[chain] = nodes.first_links[owners[task], chain]
        size, path, waiting = room[task], bases.first[task], 0
        while path < bases.first[task + 1]:
            for chain, link in enumerate(links):
                if link != ROOT:
                    start, size = size, size + records[link]["depth"] - 1
                    climbers[waiting], places[waiting] = nodes.up[link]["parent"], start
                    waiting += size > start
                    for _ in range(records[link]["count"]):
                        paths.starts[path], paths.ends[path] = start, size
                        path += 1
                    links[chain] = nodes.links[link]["next"]
            if waiting >= _CLIMBERS or path == bases.first[task + 1]:
                _climb(nodes.up, climbers, places, waiting, paths.items)
                waiting = 0


@inner_kernel
def _climb(up: NDArray[np.void], climbers: Ints, places: Ints, waiting: int, items: Ints) -> None:
    """Take all climbers to the root a step at a time: no step waits for the one before it, and none branches."""
    while waiting:
        for at in range(waiting):
            items[places[at]], climbers[at] = up[climbers[at]]["item"], up[climbers[at]]["parent"]
        climbing, waiting = waiting, 0
        for at in range(climbing):
            climber, place = climbers[at], places[at]
            climbers[waiting], places[waiting] = climber, place + 1
            waiting += climber != ROOT
