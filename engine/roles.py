"""What a view tells the miner about its items."""

from typing import NamedTuple

import numpy as np

from rulefeed.engine.kernels.arrays import Flags, Ints

PLAIN, CONTEXT = 0, -1


class Kin(NamedTuple):
    """By item: the names of those whose rules may explain its own. 0 is none, and pads the rows."""

    parent: Ints  # the same result, a level up the taxonomy
    wider: Ints  # intervals of the same course
    narrower: Ints


class Roles(NamedTuple):
    """Arrays by item. An item's entries never change, but the arrays grow as items appear.

    No itemset has two items whose rows of `lineage` agree as far as the shorter goes. A row names groups from the
    widest down, such as a faculty, a subject and a course, and is padded with 0. A row of 0s clashes with nothing.

    In a view that looks forward, each rule ends in a *target*, and is counted among the baskets that hold the
    target's *context*: `PHYS201=DFW` among the takers of PHYS201. Such a view has a `context` array, which gives a
    target's context item, `CONTEXT` for a context, and `PLAIN` for the items that antecedents are made of.
    """

    shown: Ints  # the number of its name in the vocabulary
    lineage: Ints
    context: Ints | None = None
    width: int = 1  # baskets per student
    layered: bool = False  # a student's baskets are nested layers, and count as one student together
    kin: Kin | None = None
    rivals: int = 0  # Of each run of so many items, only the one with the largest count may be shown.

    def strongest(self, support: Ints) -> Flags:
        """By item: whether it is the first of its rivals with their largest count."""
        return np.asarray(support.reshape(-1, self.rivals).argmax(axis=1)[:, None] == np.arange(self.rivals)).ravel()

    @property
    def layers(self) -> int:
        return self.width if self.layered else 1


def plain_roles(items: int) -> Roles:
    return Roles(np.arange(items, dtype=np.int32), np.zeros((items, 0), np.int32))
