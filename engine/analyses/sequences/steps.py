"""Sequences whose steps are sets, and the patterns found in them."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from rulefeed.engine.kernels.arrays import Bytes, Flags, Ints, Longs, offsets
from rulefeed.engine.kernels.jit import kernel

BACK, KEY, COUNT, IS_OF_KIND = range(4)


class Sequences(NamedTuple):
    """Sequence `s` is the steps `first[s]` to `first[s + 1]`, and step `t` is `items[starts[t]:starts[t + 1]]`.

    An item is a place in `names`. Where items are held to `degrees`, in hundredths, those of one step are
    alternatives, and a pattern takes only one of them.
    """

    items: Ints
    starts: Longs
    first: Longs
    names: list[str]
    degrees: Bytes | None = None

    @property
    def total(self) -> int:
        """How many sequences have any item."""
        return int(np.count_nonzero(np.diff(self.starts[self.first])))

    @property
    def scale(self) -> int:
        """What a sequence that fully holds a pattern adds to its count."""
        return 1 if self.degrees is None else 100


def grouped(owners: Ints | Longs, times: Ints | Longs, items: Ints, names: list[str]) -> Sequences:
    """A sequence for each owner, with a step for each time. The rows are in order of owner, and then of time."""
    new_owner = changes(owners)
    starts = np.flatnonzero(new_owner | changes(times))
    first = np.flatnonzero(new_owner[starts])
    return Sequences(items, np.append(starts, len(items)), np.append(first, len(starts)), names)


def changes(values: Ints | Longs) -> Flags:
    """Whether each value differs from the one before it. The first does."""
    differs = np.ones(len(values), bool)
    np.not_equal(values[1:], values[:-1], out=differs[1:])
    return differs


@dataclass(frozen=True)
class Patterns:
    """A forest in preorder. Each row is the pattern that lies `BACK` rows before it (0: none), and one more key.

    A key is twice an item's place in `names`, plus 1 if the item opens a step. `names` are in alphabetical order, and
    so are the items of a step. Not every row is a result: some are only there as prefixes.
    """

    rows: Ints
    names: list[str]

    def spelled(self, chosen: Longs) -> tuple[Ints, Longs]:
        """The keys of the chosen rows' patterns, end to end, and where each pattern starts."""
        starts = offsets(self.summed(np.ones(2 * len(self.names), np.int32))[chosen])
        keys = np.empty(starts[-1], np.int32)
        _spell(self.rows, chosen, starts, keys)
        return keys, starts

    def summed(self, weights: Ints) -> Ints:
        """For each row, the sum of the weights of its pattern's keys."""
        sums = np.empty(len(self.rows), np.int32)
        _sum(self.rows, weights, sums)
        return sums


@kernel
def _sum(rows: Ints, weights: Ints, sums: Ints) -> None:
    for row in range(len(rows)):
        sums[row] = weights[rows[row, KEY]] + (sums[row - rows[row, BACK]] if rows[row, BACK] else 0)


@kernel
def _spell(rows: Ints, chosen: Longs, starts: Longs, keys: Ints) -> None:
    for pattern, row in enumerate(chosen):
        for place in range(starts[pattern + 1] - 1, starts[pattern] - 1, -1):
            keys[place] = rows[row, KEY]
            row -= rows[row, BACK]
