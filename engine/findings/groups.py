"""The findings' sums, for every group.

Nearly all groups are a handful of takers, so a group only lists its members' results until it could make a finding. It
is *tracked* from then on: its results go into a block of sums by stratum. That is once it has `least` DFWs, and for an
offering once it has as many takers.
"""

from typing import NamedTuple

import numpy as np

from rulefeed.engine.findings.cells import DFW, SIZE, Overlaps, add_result, empty_blocks
from rulefeed.engine.findings.fields import Kind
from rulefeed.engine.findings.takers import Members, kind_of, kinds, scrambled, unpacked
from rulefeed.engine.kernels.arrays import Flags, Floats, Ints, Longs, grown
from rulefeed.engine.kernels.jit import inner_kernel, kernel, unsigned
from rulefeed.engine.records.attempts import Shorts
from rulefeed.engine.summaries.tally import ABSENT, Tally

_PLACE = 2  # After a group's size and DFWs comes the first node of its list, or else -1 - its block.
_END = 0  # No list uses node 0.
_PARTS = 2**20


class _Store(NamedTuple):
    """Each node is in one group's list or in the list of free nodes, or else has never been used."""

    result: Shorts  # by node
    next: Ints  # by node
    cells: Ints  # by block
    keys: Longs  # by block: its group
    moves: Longs  # by block: a signed sum of hashes of the results counted since `take_moved`, 0 if they cancel
    members: Longs  # by course and kind, with `EVERYONE` last: the members of its groups of `least` or more


class _Use(NamedTuple):
    nodes: int = 1
    first_free: int = _END
    blocks: int = 0
    dfw: int = 0  # of all takers


class Groups:
    def __init__(self, least: int, takers: int) -> None:
        """It starts with the room that so many takers usually need. What is never written takes no memory."""
        self._census, self._least, self._use, self.overlaps = Tally(3), least, _Use(), Overlaps()
        nodes, blocks = 8 * takers, takers // 16
        self._store = _Store(
            result=np.zeros(nodes, np.int16),
            next=np.zeros(nodes, np.int32),
            cells=empty_blocks(blocks),
            keys=np.zeros(blocks, np.int64),
            moves=np.zeros(blocks, np.int64),
            members=np.zeros((0, len(Kind) + 1), np.int64),
        )

    @property
    def keys(self) -> Longs:
        """By block."""
        return self._store.keys[: self._use.blocks]

    @property
    def cells(self) -> Ints:
        return self._store.cells

    @property
    def dfw(self) -> int:
        return self._use.dfw

    def blocks(self, groups: Longs) -> Ints:
        """`ABSENT` for one that is not tracked."""
        rows = self._census.find(groups)
        places = self._census.sums[rows, _PLACE] * (rows != ABSENT) if len(self._census) else np.zeros_like(rows)
        return np.where(places < 0, -1 - places, ABSENT)

    def take_moved(self) -> Flags:
        """By block: whether it is new, or its sums have changed, since the last call."""
        moved: Flags = self._store.moves[: self._use.blocks] != 0
        self._store.moves[: self._use.blocks][moved] = 0
        return moved

    def shares(self) -> Floats:
        """By kind: the sum, over the groups of `least` takers or more, of their shares of their courses.

        Results have no say in it, so it can weigh their tests. It is summed in integers, so order has none either.
        """
        members = self._store.members[np.flatnonzero(self._store.members[:, -1])]
        return np.asarray((members[:, :-1] * _PARTS // members[:, -1:]).sum(axis=0) / _PARTS)

    def count(self, members: Members) -> None:
        rows, blocks, done = self._census.rows(members.group), np.empty(len(members.group), np.int32), 0
        while done < len(rows):
            self._make_room(members.group, nodes=len(rows), blocks=1)
            done, self._use = _count(
                self._store, self._use, self._census.sums, self._least, members, rows, done, blocks
            )
        self.overlaps.count(members, blocks)

    def load(self, groups: Longs, sums: Ints) -> Longs:
        """Begin from distinct groups whose sizes and DFWs were counted elsewhere. No batch can follow.

        Returns those that are tracked, whose blocks are yet to be filled.
        """
        rows, kind = self._census.rows(groups), kinds(groups)
        tracked = np.flatnonzero(np.where(kind == Kind.SHIFT, sums[:, SIZE], sums[:, DFW]) >= self._least)
        self._make_room(groups, nodes=0, blocks=len(tracked))
        np.add.at(self._store.members, (groups >> 32, kind), sums[:, SIZE] * (sums[:, SIZE] >= self._least))
        self._census.sums[rows[tracked], _PLACE] = -1 - np.arange(len(tracked))
        self._store.keys[: len(tracked)], self._store.moves[: len(tracked)] = groups[tracked], 1
        self._use = _Use(blocks=len(tracked), dfw=int(sums[kind < 0, DFW].sum()))
        return self.keys

    def _make_room(self, groups: Longs, *, nodes: int, blocks: int) -> None:
        (result, following, cells, keys, moves, members), use = self._store, self._use
        nodes, blocks, courses = use.nodes + nodes, use.blocks + blocks, (groups.max(initial=0) >> 32) + 1
        self._store = _Store(
            grown(result, nodes),
            grown(following, nodes),
            grown(cells, blocks),
            grown(keys, blocks),
            grown(moves, blocks),
            grown(members, courses),
        )


@kernel
def _count(
    store: _Store, use: _Use, sums: Ints, least: int, members: Members, rows: Ints, start: int, blocks: Ints
) -> tuple[int, _Use]:
    """Count the members from `start` on, until there is no room for a block. Returns how far it got.

    `rows` has each member's row of `sums`, and `blocks` gets its group's block, or `ABSENT`.
    """
    nodes, first_free, used_blocks, all_dfw = use
    at = start
    while at < len(rows) and used_blocks < len(store.keys):
        own, group, result = sums[unsigned(rows[at])], members.group[at], members.result[at]
        (sign, _, _, dfw), kind, was = unpacked(result), kind_of(group), own[SIZE]
        own[SIZE] += sign
        own[DFW] += sign * dfw
        all_dfw += sign * dfw * (kind < 0)
        store.members[unsigned(group >> 32), kind] += own[SIZE] * (own[SIZE] >= least) - was * (was >= least)

        if own[_PLACE] >= 0 and own[SIZE if kind == Kind.SHIFT.value else DFW] >= least:
            while own[_PLACE] != _END:
                add_result(store.cells, used_blocks, store.result[own[_PLACE]])
                first_free = _unlink(store, own, store.result[own[_PLACE]], first_free)
            own[_PLACE], store.keys[used_blocks], store.moves[used_blocks] = -1 - used_blocks, group, 1
            used_blocks += 1

        blocks[at] = max(-1 - own[_PLACE], ABSENT)
        if own[_PLACE] < 0:
            add_result(store.cells, blocks[at], result)
            store.moves[unsigned(blocks[at])] += sign * scrambled(abs(result))
        elif sign < 0:
            first_free = _unlink(store, own, -result, first_free)
        else:
            node = first_free or nodes
            first_free, nodes = (store.next[node], nodes) if first_free else (_END, nodes + 1)
            store.result[node], store.next[node], own[_PLACE] = result, own[_PLACE], node
        at += 1
    return at, _Use(nodes, first_free, used_blocks, all_dfw)


@inner_kernel
def _unlink(store: _Store, sums: Ints, result: int, first_free: int) -> int:
    """Move a node with this result from a group's list to the front of the free list. Returns that node."""
    previous, node = _END, sums[_PLACE]
    while store.result[node] != result:
        previous, node = node, store.next[node]
    if previous == _END:
        sums[_PLACE] = store.next[node]
    else:
        store.next[previous] = store.next[node]
    store.next[node] = first_free
    return int(node)
