"""Pre-FUFP (Lin, Hong and Lu, 2009): one view's large itemsets, kept exact as its baskets change."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from rulefeed.engine.baskets import Baskets, tally
from rulefeed.engine.errors import LimitError
from rulefeed.engine.itemsets import miner
from rulefeed.engine.itemsets.bound import SafetyBound, shares_for
from rulefeed.engine.itemsets.changes import ALL_OWNERS, changes_between
from rulefeed.engine.itemsets.fufp import FUFPTree
from rulefeed.engine.itemsets.large import LargeItemsets
from rulefeed.engine.kernels.arrays import Ints, grown, where
from rulefeed.engine.roles import Roles
from rulefeed.engine.settings import Thresholds, exact

_SMALL_JOB = 1000
_SAMPLE = 64  # One owner in so many.


@dataclass
class Rescans:
    """Owners rescanned so far, and the baskets read for them."""

    items: int = 0
    rows: int = 0


class PreFUFP(LargeItemsets):
    """It starts by mining `baskets`, `roles.layers` for each student in turn.

    Only if `live` does it keep the tree and the pre-large itemsets that `update` needs.
    """

    def __init__(self, baskets: Baskets, roles: Roles, thresholds: Thresholds, rescans: Rescans, live: bool) -> None:
        self.rescans, self.live = rescans, live
        self._halvings = 0  # of the room under the large count, since pre-large itemsets passed the limit
        super().__init__(baskets.students(roles.layers), baskets.support(len(roles.shown)), roles, thresholds)
        header, self.tree = self.header, FUFPTree()
        self.bound = SafetyBound(thresholds.length, shares_for(baskets) if live else 0)
        self._floors = np.zeros(0, np.int32)  # by owner: its last rescan tracked every itemset with this count
        limit = thresholds.settings.max_itemsets
        self._room = miner.room(limit)  # It is kept for rescans, as fresh pages would cost more than most of them.
        paths, bases = miner.project(baskets, header.rank)
        if live:
            self.tree.build(paths, len(header))
            if len(header) > _SAMPLE**2:
                self._try_a_sample()
        self._rescan(np.arange(len(header), dtype=np.int32), bases, miner.room(limit))
        self._first_students, self._first_size = self.students, self.buffers.size

    def update(
        self, roles: Roles, students: Ints, before: Baskets, after: Baskets, everyone: Callable[[], Baskets]
    ) -> list[Ints]:
        """Take in new baskets for these students. Returns the buffers' nodes that moved."""
        header, layers, known = self.header, roles.layers, self.buffers.size
        if roles is not self.roles:
            self.roles = roles
            header.learn(roles)

        # 1. Count single items, inside the header or not.
        tally(before, header.support, -1)
        tally(after, header.support, 1)
        self._set_students(self.students + after.students(layers) - before.students(layers))

        # 2. Update the tree, the tracked counts and the bound from the batch alone.
        changes = changes_between(before, after, header.rank, len(header), ALL_OWNERS)
        student, layer = np.divmod(changes.baskets, np.int32(layers))
        self.tree.replace(students[student] * np.int32(layers) + layer, changes.paths, len(header))
        moved = self.buffers.recount(changes)
        self.bound.record(changes)

        # 3. Rescan where an untracked itemset may now be large. A smaller total lowers the bar for every item.
        self._rescan_tree(np.append(where(self.ceilings() >= self.large), self._admit(everyone)))
        return [*moved, np.arange(known, self.buffers.size, dtype=np.int32)]

    def is_stale(self) -> bool:
        """Whether mining afresh is due, to sort the header again and cut out what has fallen small."""
        return bool(
            self.buffers.size > min(2 * self._first_size + 10 * _SMALL_JOB, self.thresholds.settings.max_itemsets + 1)
            or self.students > 2 * self._first_students + _SMALL_JOB
            or np.count_nonzero(self.header.counts < self.lower) > len(self.header) // 2 + _SMALL_JOB // 10
        )

    def ceilings(self) -> Ints:
        """By owner: the most that any of its untracked itemsets can count."""
        owners = len(self.header)
        ceilings: Ints = np.minimum(self._floors[:owners] - 1 + self.bound.moves[:owners], self.header.counts)
        return ceilings

    def room(self) -> int:
        """The gains that any owner can take before a rescan is due."""
        return self.large - 1 - int(self.ceilings().max(initial=0))

    def owners(self) -> int:
        return int(np.count_nonzero(self.header.counts))

    def tree_nodes(self) -> int:
        return len(self.tree)

    def _set_students(self, students: int) -> None:
        super()._set_students(students)
        settings = self.thresholds.settings
        if self.live and settings.lower_support is None:
            self.lower = math.ceil(0.75 * self.large)
        elif self.live and settings.lower_support is not None:
            self.lower = min(max(math.ceil(exact(settings.lower_support) * self.total), 1), self.large)

    def _admit(self, everyone: Callable[[], Baskets]) -> Ints:
        """Append the pre-large items to the header, and return their ranks.

        Only this needs the records, so it waits until one of them is large.
        """
        header = self.header
        if not len(header.outsiders(self.large)):
            return np.zeros(0, np.int32)
        entering, known = header.outsiders(self.lower), len(header)
        header.append(entering)
        items, starts, ends = everyone()
        places = np.flatnonzero((header.rank >= known).take(items))
        holders = where(np.searchsorted(places, starts) < np.searchsorted(places, ends))
        self.tree.replace(holders, header.paths(Baskets(items, starts[holders], ends[holders])), len(header))
        return header.rank[entering]

    def _new_floors(self, owners: Ints) -> Ints:
        """A frequent item gains fast and is dear to rescan, so it gets more room under the large count."""
        floors = np.full(len(owners), self.lower, np.int32)
        if self.live and self.thresholds.settings.lower_support is None:
            room = np.minimum(0.25 * np.cbrt(self.header.counts[owners] / self.large), 0.7)
            floors[:] = np.ceil(self.large * (1 - room))
        return np.asarray(self.large - ((self.large - floors) >> self._halvings), np.int32)

    def _rescan_tree(self, owners: Ints) -> None:
        if len(owners):
            self._rescan(owners, self.tree.bases(owners, self.header.counts[owners]), self._room)

    def _try_a_sample(self) -> None:
        """Learn early if the floors are far too low: a whole mine that passes the limit can take many seconds."""
        owners = np.arange(0, len(self.header), _SAMPLE, dtype=np.int32)
        room = miner.room(2 * self.thresholds.settings.max_itemsets // _SAMPLE)
        try:
            self._mine(owners, self.tree.bases(owners, self.header.counts[owners]), room)
        except LimitError:  # Only the whole mine can tell.
            self._halvings = 0

    def _mine(self, owners: Ints, bases: miner.Bases, room: Ints) -> tuple[miner.Found, Ints]:
        """Returns the owners' floors too."""
        job = miner.Job(bases, owners, self._new_floors(owners), self.header.lineage, self.thresholds.length)
        try:
            return miner.mine(job, room), job.floors
        except LimitError:  # The pre-large threshold changes cost only, so it must not be what is refused.
            if job.floors.min() == self.large:
                raise
        self._halvings += 1
        return self._mine(owners, bases, room)

    def _rescan(self, owners: Ints, bases: miner.Bases, room: Ints) -> None:
        header, (found, floors) = self.header, self._mine(owners, bases, room)
        self.track(found)
        self._floors = grown(self._floors, len(header))
        self._floors[owners] = floors
        self.bound.make_room(len(header))
        self.bound.reset(owners)
        self.rescans.items += len(owners)
        self.rescans.rows += int(bases.first[-1] - bases.first[0])
