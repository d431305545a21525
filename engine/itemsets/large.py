"""One view's tracked itemsets with their exact counts: all that rules are made from."""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np

from rulefeed.engine.itemsets.buffers import EMPTY, Buffers
from rulefeed.engine.itemsets.contexts import NO_CONTEXT, Contexts
from rulefeed.engine.itemsets.header import OUTSIDE, Header
from rulefeed.engine.itemsets.miner import Found
from rulefeed.engine.kernels.arrays import Flags, Ints
from rulefeed.engine.roles import Roles
from rulefeed.engine.settings import Thresholds


class Census(NamedTuple):
    """The two numbers of a whole view that the tests of any one rule depend on."""

    students: int
    large_items: int  # that could be a rule's consequent


class TrackedItemsets(ABC):
    """Invariant: each count in `buffers` is exact, and a rule that holds has its itemset there with all its subsets."""

    live = False  # whether it can follow a batch
    census: Census | None = None  # that of the whole view, if these are the itemsets of a part of its records
    students: int  # who have any item
    large: int  # the least count of a large itemset
    lower: int  # the least count of a pre-large one

    def __init__(self, roles: Roles, thresholds: Thresholds) -> None:
        self.roles, self.thresholds, self.buffers = roles, thresholds, Buffers()

    @property
    @abstractmethod
    def names(self) -> Ints:
        """By item of the buffers: the number of its name."""

    @abstractmethod
    def contexts(self) -> Contexts: ...

    def large_items(self) -> int:
        """How many large items could be a rule's consequent."""
        return self.census.large_items if self.census else int(np.count_nonzero(self.consequents() >= self.large))

    @abstractmethod
    def consequents(self) -> Ints:
        """The count of each item that could be one."""

    @abstractmethod
    def paths(self, sides: Ints) -> Ints:
        """For rows of rules' sides, the paths that `Buffers.lookup` takes."""

    def track(self, found: Found) -> None:
        self.buffers.graft(found, len(self.names))

    def track_if_large(self, sides: Ints) -> bool:
        """Track these rules' large itemsets, so that it can be told why they fail. Returns whether any was new."""
        return False

    def are_large(self, sides: Ints) -> Flags:
        """For rows of rules' sides, whether all their items together are tracked and large."""
        return self.buffers.lookup(self.paths(sides)) >= self.large


class LargeItemsets(TrackedItemsets):
    """Those of a view of whole transcripts. Every large itemset is tracked, and the buffers' items are header ranks."""

    def __init__(self, students: int, support: Ints, roles: Roles, thresholds: Thresholds) -> None:
        super().__init__(roles, thresholds)
        self._set_students(students)
        self.header = Header(support, roles, self.lower)

    @property
    def names(self) -> Ints:
        return self.header.shown

    def contexts(self) -> Contexts:
        return Contexts(np.full(len(self.header), NO_CONTEXT, np.int32), self.thresholds.settings.max_consequent)

    def consequents(self) -> Ints:
        return self.header.support

    def paths(self, sides: Ints) -> Ints:
        ranks = self.roles.by_name(self.header.rank, np.abs(sides), OUTSIDE)
        ranks[((ranks == OUTSIDE) & (sides != 0)).any(axis=1)] = OUTSIDE
        return np.sort(ranks)[:, ::-1]

    def _set_students(self, students: int) -> None:
        self.students = students
        self.buffers.counts[EMPTY] = self.total = students * self.roles.layers
        self.large = self.lower = self.thresholds.large(students, self.roles.layers)
