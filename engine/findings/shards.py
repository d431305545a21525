"""Findings of students who are spread over shards. Every sum adds across shards, so they equal those of one machine."""

from collections.abc import Callable, Iterable
from copy import deepcopy
from functools import partial
from typing import Any

import numpy as np

from rulefeed.engine.findings.groups import DFW, SIZE, Census, Strata
from rulefeed.engine.findings.offerings import Offerings
from rulefeed.engine.findings.scratch import Findings, all_takers, fill
from rulefeed.engine.findings.takers import members
from rulefeed.engine.kernels.arrays import Ints, Longs
from rulefeed.engine.records.attempts import AttemptTable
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
        due = [np.zeros(0, np.int64)]
        for groups, sums, students in ask(partial(_census, self._offerings)):
            due.append(self._judge.census.add(groups, sums[:, SIZE], sums[:, DFW]))
            self._students += students
        self._judge.track(np.concatenate(due))

    def _recount(self, strata: Strata) -> None:
        for filled in self._ask(partial(_strata, self._offerings, deepcopy(strata))):
            strata.cells += filled.cells
            strata.shared += filled.shared


def _offerings(table: AttemptTable) -> Offerings:
    (offerings := Offerings(table.settings)).add_students(table, table.everyone())
    return offerings


def _census(offerings: Offerings, table: AttemptTable) -> tuple[Longs, Ints, int]:
    takers, census = all_takers(table, table.everyone()), Census(table.settings.min_count)
    sign = offerings.count(takers.offerings()).view(np.int8)
    for chunk in members(takers, sign):
        census.count(chunk, takers, sign)
    return census.tally.keys, census.tally.sums, int(np.count_nonzero(np.diff(takers.starts)))


def _strata(offerings: Offerings, empty: Strata, table: AttemptTable) -> Strata:
    fill(strata := deepcopy(empty), all_takers(table, table.everyone()), offerings)
    return strata
