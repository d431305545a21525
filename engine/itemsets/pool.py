"""One view's baskets as a mine from scratch sees them: on this machine, or spread over many.

The itemsets of a header item depend only on the baskets that hold it. So the owners can be cut into groups, and each
group searched on its own, as in parallel FP-growth (Li, Wang, Zhang, Zhang and Chang, 2008).
"""

from collections.abc import Callable, Iterable
from typing import Protocol, TypeVar

from rulefeed.engine.baskets import Baskets
from rulefeed.engine.itemsets.header import Header
from rulefeed.engine.kernels.arrays import Ints
from rulefeed.engine.roles import Roles

Part = TypeVar("Part")
Search = Callable[[Baskets, Header, range], Part]
"""Finds what a range of owners own, in baskets that include all their holders."""


class Pool(Protocol):
    students: int  # who have any item
    support: Ints  # by item

    def spread(self, search: Search[Part], header: Header, *, whole: bool) -> Iterable[Part]:
        """What `search` finds for each group of owners. Unless baskets stay `whole`, later items may be cut off."""


class LocalPool:
    """All the baskets are here, and all the owners are one group."""

    def __init__(self, baskets: Baskets, roles: Roles) -> None:
        self.baskets, self.students = baskets, baskets.students(roles.layers)
        self.support = baskets.support(len(roles.shown))

    def spread(self, search: Search[Part], header: Header, *, whole: bool) -> Iterable[Part]:
        return [search(self.baskets, header, header.owners)]
