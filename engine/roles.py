"""What a view tells the miner about its items."""

from typing import NamedTuple

import numpy as np

from rulefeed.engine.kernels.arrays import Flags, Ints


class Kin(NamedTuple):
    """By item: the names of those whose rules may explain its own. 0 is none, and pads the rows."""

    parent: Ints  # the same result, a level up the taxonomy
    wider: Ints  # intervals of the same course
    narrower: Ints


class Targets(NamedTuple):
    """The items of a view that looks forward. A course has a past item for each band, a target for each, and a context.

    Unless rules are counted `among_takers`, all targets have the context of course 0, which is everyone.
    """

    bands: int
    among_takers: bool

    @property
    def slots(self) -> int:
        return 2 * self.bands + 1

    @property
    def everyone(self) -> int:
        """The context of everyone, or 0 if there is none."""
        return 0 if self.among_takers else 2 * self.bands


class Roles(NamedTuple):
    """Arrays by item. An item's entries never change, but the arrays grow as items appear.

    No itemset has two items whose rows of `lineage` agree as far as the shorter goes. A row names groups from the
    widest down, such as a faculty, a subject and a course, and is padded with 0. A row of 0s clashes with nothing.
    """

    shown: Ints  # the number of its name in the vocabulary
    lineage: Ints
    layers: int = 1  # A student has so many nested baskets, which count as one student together.
    kin: Kin | None = None
    rivals: int = 0  # Of each run of so many items, only the one with the largest count may be shown.
    targets: Targets | None = None

    def strongest(self, support: Ints) -> Flags:
        """By item: whether it is the first of its rivals with their largest count."""
        return np.asarray(support.reshape(-1, self.rivals).argmax(axis=1)[:, None] == np.arange(self.rivals)).ravel()

    def by_name(self, values: Ints, names: Ints, missing: int) -> Ints:
        """Look up `values`, which are by item, by the items' names. Items whose value is `missing` are passed over."""
        table = np.full(max(self.shown.max(), names.max(initial=0)) + 1, missing, np.int32)
        items = np.flatnonzero((self.shown > 0) & (values != missing))
        table[self.shown[items]] = values[items]
        return table[names]


def plain_roles(items: int) -> Roles:
    return Roles(np.arange(items, dtype=np.int32), np.zeros((items, 0), np.int32))
