"""Sums by stratum. A *block* has those of one group, or of the overlap of two groups: a cell for each stratum."""

from typing import NamedTuple

import numpy as np

from rulefeed.engine.findings.factors import factor_in, unpacked
from rulefeed.engine.findings.members import Members
from rulefeed.engine.findings.takers import Takers
from rulefeed.engine.kernels.arrays import Flags, Ints, Longs
from rulefeed.engine.kernels.jit import inner_kernel, kernel, prefetch, unsigned
from rulefeed.engine.summaries.standing import STRATA
from rulefeed.engine.summaries.tally import ABSENT

SIZE, DFW, POINTS, SQUARES = range(4)
"""The sums of a cell. Points are in tenths, so the squares of a million takers fit."""

_AHEAD = 48  # Cells lie far apart in memory, so each is asked for this many turns before it is needed.


def empty_blocks(blocks: int) -> Ints:
    return np.zeros((blocks, STRATA, 4), np.int32)


class Overlaps(NamedTuple):
    """A block for each of some pairs of groups of one course. `one` ascends, and has the smaller key of each pair."""

    one: Longs
    other: Longs
    cells: Ints

    @classmethod
    def of(cls, pairs: Longs) -> "Overlaps":
        """Empty blocks for these rows of two groups."""
        one, other = np.unique(np.sort(pairs), axis=0).T.copy()
        return cls(one, other, empty_blocks(len(one)))

    def joined(self, others: "Overlaps") -> "Overlaps":
        places = np.searchsorted(self.one, others.one)
        one, other = np.insert(self.one, places, others.one), np.insert(self.other, places, others.other)
        return Overlaps(one, other, np.insert(self.cells, places, others.cells, axis=0))

    def add(self, takers: Takers) -> None:
        """The takers of their courses must be listed with all their factors."""
        if len(self.one):
            _add_to_overlaps(self, takers, np.zeros(takers.factor_count, bool))


@inner_kernel
def overlap_of(overlaps: Overlaps, group: int, rival: int) -> int:
    """Its block, or `ABSENT`."""
    one, other = min(group, rival), max(group, rival)
    for block in range(first_from(overlaps.one, one), first_from(overlaps.one, one + 1)):
        if overlaps.other[block] == other:
            return block
    return ABSENT


@inner_kernel
def first_from(ascending: Longs, least: int) -> int:
    """The place of the first number that is at least `least`."""
    low, high = 0, len(ascending)
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if ascending[middle] < least else (low, middle)
    return low


@kernel
def _add_to_overlaps(overlaps: Overlaps, takers: Takers, has_factor: Flags) -> None:
    first = 0
    while first < len(overlaps.one):
        course = overlaps.one[first] >> 32
        end = first_from(overlaps.one, course + 1 << 32)
        for taker in takers.rows[takers.starts[course] : takers.starts[course + 1]]:
            for at in range(taker["start"], taker["end"]):
                has_factor[takers.factors[at]] = True
            for block in range(first, end):
                if has_factor[factor_in(overlaps.one[block])] and has_factor[factor_in(overlaps.other[block])]:
                    add_result(overlaps.cells, block, taker["result"])
            for at in range(taker["start"], taker["end"]):
                has_factor[takers.factors[at]] = False
        first = end


@kernel
def add_members(cells: Ints, blocks: Ints, members: Members) -> None:
    """`blocks` is by group, and only those above 0 are blocks. The members are used up: they make room for a list."""
    size = 0
    for at in range(len(members.place)):
        block = blocks[unsigned(members.place[at])]
        members.place[unsigned(size)], members.result[unsigned(size)] = block, members.result[at]
        size += block > 0
    for at in range(size):
        later = unsigned(min(at + _AHEAD, size - 1))
        prefetch(cells[unsigned(members.place[later]), unsigned(unpacked(members.result[later])[1])])
        add_result(cells, members.place[at], members.result[at])


@inner_kernel
def add_result(cells: Ints, block: int, result: int) -> None:
    sign, stratum, points, dfw = unpacked(result)
    cell = cells[unsigned(block), unsigned(stratum)]
    cell[SIZE] += sign
    cell[DFW] += sign * dfw
    cell[POINTS] += sign * points
    cell[SQUARES] += sign * points * points
