"""Who has an attempt in each offering."""

from typing import NamedTuple

import numpy as np

from rulefeed.engine.findings.offerings import Arrivals
from rulefeed.engine.kernels.arrays import Ints, Longs, distinct, grown
from rulefeed.engine.kernels.jit import kernel, unsigned


class _Lists(NamedTuple):
    """A linked list of students for each offering."""

    first: Ints  # by offering: a node
    size: Ints  # by offering
    student: Ints  # by node
    next: Ints  # by node


class Rosters:
    """Attempts that are gone stay listed, which only costs time."""

    def __init__(self) -> None:
        self._lists, self._nodes = _Lists(*np.zeros((4, 0), np.int32)), 0

    def __len__(self) -> int:
        return self._nodes

    def add(self, arrivals: Arrivals, students: Ints, offerings: int) -> None:
        """`students` has the numbers of those whose places `arrivals` gives, and there are so many `offerings`."""
        nodes = self._nodes + len(arrivals.student)
        self._lists = _Lists(*map(grown, self._lists, (offerings, offerings, nodes, nodes)))
        _link(self._lists, self._nodes, arrivals, students)
        self._nodes = nodes

    def students(self, offerings: Longs) -> Ints:
        """Of any of these, in order."""
        _walk(self._lists, offerings, found := np.empty(self._lists.size[offerings].sum(), np.int32))
        return distinct(found)


@kernel
def _link(lists: _Lists, nodes: int, arrivals: Arrivals, students: Ints) -> None:
    for at in range(len(arrivals.student)):
        offering, node = unsigned(arrivals.offering[at]), nodes + at
        lists.student[node], lists.next[node] = students[arrivals.student[at]], lists.first[offering]
        lists.first[offering] = node
        lists.size[offering] += 1


@kernel
def _walk(lists: _Lists, offerings: Longs, out: Ints) -> None:
    size = 0
    for offering in offerings:
        node = lists.first[offering]
        for _ in range(lists.size[offering]):
            out[size], node, size = lists.student[node], lists.next[node], size + 1
