"""Sums by stratum. A *block* has those of one group, or of the overlap of two groups: a cell for each stratum."""

import numpy as np

from rulefeed.engine.findings.takers import EVERYONE, Members, unpacked
from rulefeed.engine.kernels.arrays import Flags, Ints, Longs, grown
from rulefeed.engine.kernels.jit import inner_kernel, kernel, unsigned
from rulefeed.engine.records.attempts import Shorts
from rulefeed.engine.summaries.standing import STRATA
from rulefeed.engine.summaries.tally import ABSENT, Tally, joined_key

SIZE, DFW, POINTS, SQUARES = range(4)
"""The sums of a cell. Points are in tenths, so the squares of a million takers fit."""


def empty_blocks(blocks: int) -> Ints:
    return np.zeros((blocks, STRATA, 4), np.int32)


class Overlaps:
    """A block for each of some pairs of groups, which are known by the numbers of their own blocks."""

    def __init__(self) -> None:
        self._pairs, self.cells = Tally(0), empty_blocks(0)
        self._takes_part: Flags = np.zeros(1, bool)  # by group, and then False for all later ones and for `ABSENT`

    def find(self, one: Ints, other: Ints) -> Ints:
        return self._pairs.find(_pair_keys(one, other))

    def track(self, one: Ints, other: Ints) -> Ints:
        """Returns their blocks. Those that are new start empty."""
        self._takes_part = grown(self._takes_part, np.maximum(one, other).max(initial=0) + 2)
        self._takes_part[one] = self._takes_part[other] = True
        blocks = self._pairs.rows(_pair_keys(one, other))
        self.cells = grown(self.cells, len(self._pairs))
        return blocks

    def count(self, members: Members, blocks: Ints) -> None:
        """`blocks` has that of each member's group."""
        if not len(self._pairs):
            return
        places, takers = np.empty((2, len(blocks)), np.int32)
        size, gap = _list_parts(members.group, blocks, self._takes_part, places, takers), 1
        while len(pairs := np.flatnonzero(takers[gap:size] == takers[: max(size - gap, 0)])):
            shared = self.find(blocks[places[pairs]], blocks[places[pairs + gap]])
            _add_results(self.cells, shared, members.result[places[pairs]])
            gap += 1


class Recount:
    """New blocks for some groups, and for any overlaps of theirs, into which their takers are to be counted."""

    def __init__(self, groups: Longs) -> None:
        self.groups, self.overlaps = Tally(0), Overlaps()
        self.blocks = self.groups.rows(groups)
        self.cells = empty_blocks(len(self.groups))

    def count(self, members: Members) -> None:
        _add_results(self.cells, blocks := self.groups.find(members.group), members.result)
        self.overlaps.count(members, blocks)


def _pair_keys(one: Ints, other: Ints) -> Longs:
    return joined_key(np.minimum(one, other), np.maximum(one, other))


@kernel
def _list_parts(groups: Longs, blocks: Ints, takes_part: Flags, places: Ints, takers: Ints) -> int:
    """List the members whose groups take part in an overlap, each with a number for its taker. Returns how many."""
    size = taker = 0
    for at, block in enumerate(blocks):
        taker += groups[at] & 0xFFFFFFFF == EVERYONE
        places[size], takers[size] = at, taker
        size += takes_part[min(block, len(takes_part) - 1)]
    return size


@kernel
def _add_results(cells: Ints, blocks: Ints, results: Shorts) -> None:
    for at, block in enumerate(blocks):
        if block != ABSENT:
            add_result(cells, block, results[at])


@inner_kernel
def add_result(cells: Ints, block: int, result: int) -> None:
    sign, stratum, points, dfw = unpacked(result)
    cell = cells[unsigned(block), unsigned(stratum)]
    cell[SIZE] += sign
    cell[DFW] += sign * dfw
    cell[POINTS] += sign * points
    cell[SQUARES] += sign * points * points
