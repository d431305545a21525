"""One view's baskets on the executors, searched a group of owners at a time."""

from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from rulefeed.connectors.spark.stages import Stage
from rulefeed.engine.baskets import Cases
from rulefeed.engine.errors import LimitError
from rulefeed.engine.forward import pool as forward
from rulefeed.engine.forward.pool import CasePortion, LocalCases, case_portions, united_cases
from rulefeed.engine.itemsets.groups import GROUP_ENTRIES, Portion, owner_groups, portions, united
from rulefeed.engine.itemsets.header import Header
from rulefeed.engine.itemsets.miner import Found
from rulefeed.engine.itemsets.pool import LocalPool, Part, Search
from rulefeed.engine.kernels.arrays import Ints
from rulefeed.engine.options import MOST
from rulefeed.engine.results import scale
from rulefeed.engine.scratch import Source
from rulefeed.engine.vocabulary import Vocabulary


class Held(NamedTuple):
    """A shard's baskets. Each shard numbers its nodes as it meets them, and a node has its items in a row."""

    nodes: list[str]
    baskets: Any  # `Baskets`, or in a view that looks forward `Cases`


class Tally(NamedTuple):
    nodes: list[str]
    support: Ints
    students: int
    size: int  # the baskets that are not empty, or the items of all the cases


def held(source: Source, nodes: Vocabulary) -> tuple[Held, Tally]:
    pool = source.pool
    if isinstance(pool, LocalCases):
        _, starts, ends = pool.cases.pasts
        return Held(nodes.names, pool.cases), Tally(
            nodes.names, pool.support, pool.students, int((ends - starts).sum())
        )
    assert isinstance(pool, LocalPool)
    return Held(nodes.names, pool.baskets), Tally(nodes.names, pool.support, pool.students, pool.baskets.students(1))


class _Shards:
    """`source` has the items of all the shards, and `nodes` their numbering."""

    def __init__(self, shards: Stage[Held, Tally], source: Source, nodes: Vocabulary) -> None:
        self._shards, self._nodes, self._slots = shards, nodes, len(source.roles.shown) // len(nodes)
        self.students = sum(tally.students for tally in shards.notes)
        if self.students > (most := MOST // scale(source.view)):
            raise LimitError(f"The view {source.view} counts {most:,} students at most. Mine a part, with --where.")
        self.support = np.zeros(len(source.roles.shown), np.int32)
        for tally in shards.notes:
            self.support[_renumbering(nodes, self._slots, tally.nodes)] += tally.support


class SparkPool(_Shards):
    def spread(self, search: Search[Part], header: Header, *, whole: bool) -> Iterable[Part]:
        tallies, renumbering = self._shards.notes, partial(_renumbering, self._nodes, self._slots)
        groups = owner_groups(header, sum(tally.size for tally in tallies), least=len(tallies))

        def split(shard: Held) -> Iterator[Portion]:
            items = renumbering(shard.nodes)[shard.baskets.items]
            return portions(shard.baskets._replace(items=items), header, groups, whole)

        def work(group: int, pieces: list[Portion]) -> tuple[Part, None]:
            return search(united(pieces), header, groups[group]), None

        if not tallies:
            return [work(0, [])[0]]
        return self._shards.regrouped(len(groups), split, work).loads()


class SparkCases(_Shards):
    def spread(self, search: forward.Search, courses: Ints) -> Iterable[Found]:
        """The courses come with the largest first, so dealing them out in turn makes groups of about one size."""
        tallies, renumbering = self._shards.notes, partial(_renumbering, self._nodes, self._slots)
        groups = min(max(len(tallies), sum(tally.size for tally in tallies) // GROUP_ENTRIES + 1), len(courses))
        by_node = np.zeros(len(self._nodes), np.int32)
        by_node[courses // self._slots] = np.arange(len(courses)) % groups
        group_of = by_node.repeat(self._slots)

        def split(shard: Held) -> Iterator[CasePortion]:
            (pasts, owner, first), item = shard.baskets, renumbering(shard.nodes)
            return case_portions(Cases(pasts._replace(items=item[pasts.items]), item[owner], first), group_of, groups)

        def work(group: int, pieces: list[CasePortion]) -> tuple[Found, None]:
            return search(united_cases(pieces), courses[group::groups].copy()), None

        if not tallies:
            return [work(0, [])[0]]
        return self._shards.regrouped(groups, split, work).loads()


def _renumbering(nodes: Vocabulary, slots: int, own: list[str]) -> Ints:
    """By a shard's number for an item: everyone's."""
    return np.add.outer(nodes.numbers(own) * slots, np.arange(slots), dtype=np.int32).ravel()
