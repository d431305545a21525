"""The findings' sums, for every group.

Nearly all groups are a handful of takers, so a group only lists its members' results until it could make a finding. It
is *tracked* from then on: its results go into a block of sums by stratum. That is once it has `least` DFWs, for an
offering once it has as many takers, and for all of a course's takers from the start.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rulefeed.engine.findings.cells import DFW, SIZE, Overlaps, add_members, add_result, empty_blocks
from rulefeed.engine.findings.factors import KINDS, SHIFT, factor_in, kind_of
from rulefeed.engine.findings.members import Members
from rulefeed.engine.kernels.arrays import Flags, Ints, Longs, grown
from rulefeed.engine.kernels.jit import inner_kernel, kernel, prefetch, unsigned
from rulefeed.engine.records.attempts import AttemptTable, Shorts
from rulefeed.engine.summaries.tally import ABSENT, Tally

END = 0
"""It ends a chain of blocks or a list of nodes, so neither block 0 nor node 0 is used."""

_PLACE = 2  # After a group's size and DFWs comes its block, or else the first node of its list, negated.

COURSE = np.dtype(
    [
        ("members", np.int64, KINDS + 1),  # by kind, with `EVERYONE` last: those of its groups of `least` or more
        ("whole", np.int32),  # the block of all its takers
        ("offerings", np.int32),  # the first block of a chain of its offerings, in order of time
        ("groups", np.int32),  # the first block of a chain of its other groups
        ("is_moved", np.bool_),  # whether any of its blocks is
    ],
    align=True,
)


class Tracked(NamedTuple):
    """The groups that have blocks."""

    cells: Ints  # by block
    keys: Longs  # by block: its group
    next: Ints  # by block: the one after it in its chain
    is_moved: Flags  # by block: whether it has had a member added or taken away since it was last compared
    courses: NDArray[Any]  # of `COURSE`


class _Lists(NamedTuple):
    """The results of the other groups. One that is taken away is listed again, negated, which needs no search."""

    result: Shorts  # by node
    next: Ints  # by node


class Use(NamedTuple):
    blocks: int = 1
    nodes: int = 1
    cancelled: int = 0  # the nodes that take a result away
    members: int = 0
    dfw: int = 0  # of all takers


class Groups:
    def __init__(self, table: AttemptTable, attempts: int) -> None:
        """It starts with the room that so many attempts usually need. What is never written takes no memory."""
        self._table, self._census, self.use, blocks = table, Tally(3), Use(), attempts // 16 + 1
        self._lists = _Lists(np.zeros(0, np.int16), np.zeros(0, np.int32))
        keys, following, is_moved = (np.zeros(blocks, kind) for kind in (np.int64, np.int32, bool))
        self.tracked = Tracked(empty_blocks(blocks), keys, following, is_moved, np.zeros(0, COURSE))
        self.overlaps = Overlaps.of(np.zeros((0, 2), np.int64))

    def blocks(self, groups: Longs) -> Ints:
        """`END` for one that is not tracked. It knows only the groups that `count` has met."""
        rows = self._census.find(groups)
        return np.where(rows == ABSENT, END, self._census.index.sums[rows, _PLACE].clip(END))

    def count(self, members: Members) -> None:
        rows = self._census.add(members.groups, members.sums)
        nodes = self.use.nodes + len(members.place) + 1
        self._lists = _Lists(grown(self._lists.result, nodes), grown(self._lists.next, nodes))
        self._count(members, self._census.index.sums, rows, keeps_lists=True)

    def count_for_good(self, members: Members) -> None:
        """These are all the members that their groups will ever have, so the groups that are not tracked are let go."""
        self._count(members, members.sums, np.arange(len(members.groups), dtype=np.int32), keeps_lists=False)

    def _count(self, members: Members, sums: Ints, rows: Ints, keeps_lists: bool) -> None:
        places, unread = np.empty(len(rows), np.int32), np.empty((len(rows), 2), np.int32)
        census = _Census(sums, rows, places, unread, self._table.settings.min_count, self._table.ranks, keeps_lists)
        done = 0
        while done < len(rows):
            self._make_room()
            done, self.use = _count(self.tracked, self._lists, self.use, census, members, done)

    def _make_room(self) -> None:
        """For every course, and for one more block."""
        (cells, keys, following, is_moved, courses), blocks = self.tracked, self.use.blocks + 1
        self.tracked = Tracked(
            grown(cells, blocks),
            grown(keys, blocks),
            grown(following, blocks),
            grown(is_moved, blocks),
            grown(courses, len(self._table.courses)),
        )


class _Census(NamedTuple):
    sums: Ints  # They include the members that are being counted.
    rows: Ints  # by group of those members: its row of `sums`
    places: Ints  # likewise: room for its `_PLACE`
    unread: Ints  # room for each new block, and the next node that is to go into it
    least: int
    ranks: Ints
    keeps_lists: bool


@kernel
def _count(tracked: Tracked, lists: _Lists, use: Use, census: _Census, members: Members, start: int) -> tuple[int, Use]:
    """Go through the groups from `start` on, until there is no room for a block. Returns how far it got.

    The members themselves are counted once all their groups are done.
    """
    (blocks, nodes, cancelled, all_members, dfw), least, places = use, census.least, census.places
    at = start
    while at < len(places) and blocks < len(tracked.keys):
        own, group = census.sums[unsigned(census.rows[at])], members.groups[at]
        course, kind, was = tracked.courses[unsigned(group >> 32)], kind_of(group), own[SIZE] - members.sums[at, SIZE]
        course["members"][unsigned(kind)] += own[SIZE] * (own[SIZE] >= least) - was * (was >= least)
        all_members, dfw = all_members + members.sums[at, SIZE], dfw + members.sums[at, DFW] * (kind == KINDS)
        if own[_PLACE] <= 0 and (kind == KINDS or own[SIZE if kind == SHIFT else DFW] >= least):
            census.unread[blocks - use.blocks, 0], census.unread[blocks - use.blocks, 1] = blocks, -own[_PLACE]
            own[_PLACE] = blocks
            _chain(tracked, blocks, group, census.ranks)
            blocks += 1
        places[at] = own[_PLACE]
        tracked.is_moved[unsigned(max(places[at], END))] = True
        course["is_moved"] |= places[at] > 0
        at += 1
    _read_lists(tracked.cells, lists, census.unread[: blocks - use.blocks])
    if at < len(places):
        return at, Use(blocks, nodes, cancelled, all_members, dfw)

    if census.keeps_lists:
        for at in range(len(members.place)):
            own_place, result = unsigned(members.place[at]), members.result[at]
            place = places[own_place]
            lists.result[unsigned(nodes)], lists.next[unsigned(nodes)] = result, -place
            places[own_place] = place if place > 0 else -nodes
            nodes, cancelled = nodes + (place <= 0), cancelled + ((place <= 0) & (result < 0))
        for at in range(len(places)):
            census.sums[unsigned(census.rows[at]), _PLACE] = places[at]
    add_members(tracked.cells, places, members)
    return len(places), Use(blocks, nodes, cancelled, all_members, dfw)


@inner_kernel
def _read_lists(cells: Ints, lists: _Lists, unread: Ints) -> None:
    """Nodes lie far apart in memory. Taking one from each list in turn lets the processor wait for several at once."""
    size = len(unread)
    while size:
        left, size = size, 0
        for at in range(left):
            block, node = unread[at, 0], unsigned(unread[at, 1])
            if node != END:
                add_result(cells, block, lists.result[node])
                unread[size, 0], unread[size, 1] = block, lists.next[node]
                prefetch(lists.result[unread[size, 1] :])
                prefetch(lists.next[unread[size, 1] :])
                size += 1


@inner_kernel
def _chain(tracked: Tracked, block: int, group: int, ranks: Ints) -> None:
    """Give a new block its group, and its place among those of its course."""
    course, kind, tracked.keys[block] = tracked.courses[group >> 32], kind_of(group), group
    if kind == KINDS:
        course["whole"] = block
    elif kind != SHIFT:
        tracked.next[block], course["groups"] = course["groups"], block
    else:
        previous, later = END, course["offerings"]
        while later != END and ranks[factor_in(tracked.keys[later]) // KINDS] < ranks[factor_in(group) // KINDS]:
            previous, later = later, tracked.next[later]
        tracked.next[block] = later
        if previous == END:
            course["offerings"] = block
        else:
            tracked.next[previous] = block
