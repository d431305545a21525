"""Findings of students who are spread over shards. Every sum adds across shards, so they equal those of one machine."""

from collections.abc import Callable, Iterable
from copy import deepcopy
from functools import partial
from typing import Any

import numpy as np

from rulefeed.engine.findings.cells import Recount
from rulefeed.engine.findings.offerings import Offerings
from rulefeed.engine.findings.scratch import Findings, all_takers, fill
from rulefeed.engine.findings.takers import are_dfw, members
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
        self._offerings.settle(table.ranks)
        census = Tally(2)
        for groups, sums, students in ask(partial(_census, self._offerings)):
            rows = census.rows(groups)
            census.sums[rows] += sums
            self._students += students
        self._recount(fresh := Recount(self._groups.load(census.keys, census.sums)))
        self._groups.cells[: len(fresh.cells)] = fresh.cells

    def _recount(self, fresh: Recount) -> None:
        for filled in self._ask(partial(_filled, self._offerings, deepcopy(fresh))):
            fresh.cells += filled.cells
            fresh.overlaps.cells += filled.overlaps.cells


def _offerings(table: AttemptTable) -> Offerings:
    (offerings := Offerings(table.settings)).add_students(table, table.everyone())
    return offerings


def _census(offerings: Offerings, table: AttemptTable) -> tuple[Longs, Ints, int]:
    """Every group with its size and its DFWs, and the number of students."""
    takers, census = all_takers(table, table.everyone()), Tally(2)
    for groups, results in members(takers, offerings.count(takers.offerings()).view(np.int8)):
        census.add(groups, np.column_stack([results > 0, are_dfw(results)]).view(np.int8))
    return census.keys, census.sums, int(np.count_nonzero(np.diff(takers.starts)))


def _filled(offerings: Offerings, empty: Recount, table: AttemptTable) -> Recount:
    fill(fresh := deepcopy(empty), all_takers(table, table.everyone()), offerings)
    return fresh
