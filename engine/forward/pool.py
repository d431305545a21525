"""The cases of a view that looks forward, as a mine from scratch sees them: on this machine, or spread over many.

What a course owns depends only on its own cases, so the courses can be dealt out to groups that are searched apart.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from rulefeed.engine.baskets import Baskets, Cases
from rulefeed.engine.itemsets.groups import Portion, united
from rulefeed.engine.itemsets.miner import Found
from rulefeed.engine.kernels.arrays import Ints, offsets

Search = Callable[[Cases, Ints], Found]
"""Finds what some courses own, in cases that include all of theirs."""


class CasePool(Protocol):
    students: int  # who have any case
    support: Ints  # by item: the cases that it owns, or for a past item its holders in the context of everyone

    def spread(self, search: Search, courses: Ints) -> Iterable[Found]:
        """What `search` finds for each group of these courses."""


class LocalCases:
    def __init__(self, cases: Cases, items: int, everyone: int = 0) -> None:
        self.cases, self.students, self.support = cases, cases.students(), cases.support(items)
        if everyone:
            self.support += cases.holders(everyone, items)

    def spread(self, search: Search, courses: Ints) -> Iterable[Found]:
        return [search(self.cases, courses)]


class CasePortion(NamedTuple):
    """Cases in few bytes, to be sent to another machine."""

    pasts: Portion
    owner: NDArray[Any]


def case_portions(cases: Cases, group_of: Ints, groups: int) -> Iterator[CasePortion]:
    """The cases of each group. `group_of` is by owner."""
    (items, starts, ends), group, small = cases.pasts, group_of[cases.owner], np.min_scalar_type(len(group_of))
    for each in range(groups):
        own = np.flatnonzero(group == each)
        sizes = ends[own] - starts[own]
        first = offsets(sizes)
        places = np.arange(first[-1]) + (starts[own] - first[:-1]).repeat(sizes)
        yield CasePortion(Portion(items[places].astype(small), sizes), cases.owner[own].astype(small))


def united_cases(parts: Sequence[CasePortion]) -> Cases:
    """One group's cases, as if they were all one student's."""
    pasts: Baskets = united([part.pasts for part in parts])
    owner = np.concatenate([np.zeros(0, np.int32), *(part.owner for part in parts)], dtype=np.int32)
    return Cases(pasts, owner, np.array([0, len(owner)], np.int32))
