"""Findings of students who are spread over shards. Every sum adds across shards, so they equal those of one machine."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import numpy as np

from rulefeed.engine.findings.cells import Overlaps, add_members, empty_blocks
from rulefeed.engine.findings.members import Members, members_of
from rulefeed.engine.findings.offerings import Offerings
from rulefeed.engine.findings.scratch import Findings, all_takers
from rulefeed.engine.kernels.arrays import Ints, Longs
from rulefeed.engine.records.attempts import AttemptTable
from rulefeed.engine.summaries.tally import Tally
from rulefeed.engine.vocabulary import Vocabulary

Ask = Callable[[Callable[[AttemptTable], Any]], Iterable[Any]]
"""Calls a function with the table of each shard, and gives the answers. No answer names or numbers a student."""


class ShardedFindings(Findings):
    """`table` has no students. It numbers courses, terms and attributes' values as every shard does."""

    def __init__(self, table: AttemptTable, ask: Ask, items: Vocabulary) -> None:
        super().__init__(table, table.everyone(), items)
        self._ask = ask
        for offerings in ask(_offerings):
            self._offerings.absorb(offerings)
        self._offerings.settle(table)
        census = Tally(3)
        for groups, sums, students in ask(partial(_census, self._offerings)):
            census.add(groups, sums)
            self._students += students
        self._groups.count_for_good(Members(census.keys, census.sums, np.zeros(0, np.int32), np.zeros(0, np.int16)))
        tracked, blocks = self._groups.tracked, self._groups.use.blocks
        for cells in ask(partial(_blocks, self._offerings, tracked.keys[:blocks])):
            tracked.cells[:blocks] += cells

    def _recount(self, fresh: Overlaps) -> None:
        for cells in self._ask(partial(_overlaps, self._offerings, fresh.one, fresh.other)):
            fresh.cells[:] += cells


def _offerings(table: AttemptTable) -> Offerings:
    (offerings := Offerings(table.settings)).add_students(table, table.everyone())
    return offerings


def _census(offerings: Offerings, table: AttemptTable) -> tuple[Longs, Ints, int]:
    """Every group with its size and its DFWs, and the number of students."""
    takers, census = all_takers(table, table.everyone(), offerings), Tally(3)
    for members in members_of(takers):
        census.add(members.groups, members.sums)
    return census.keys, census.sums, takers.students


def _blocks(offerings: Offerings, groups: Longs, table: AttemptTable) -> Ints:
    (blocks := Tally(0)).rows(groups)
    cells = empty_blocks(len(groups))
    for members in members_of(all_takers(table, table.everyone(), offerings)):
        add_members(cells, blocks.find(members.groups), members)
    return cells


def _overlaps(offerings: Offerings, one: Longs, other: Longs, table: AttemptTable) -> Ints:
    (overlaps := Overlaps(one, other, empty_blocks(len(one)))).add(all_takers(table, table.everyone(), offerings))
    return overlaps.cells
