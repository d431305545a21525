"""Pre-FUFP (Lin, Hong and Lu, 2009): one view's large itemsets, kept exact as its baskets change."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from rulefeed.engine.baskets import Baskets, tally
from rulefeed.engine.errors import LimitError
from rulefeed.engine.itemsets import miner
from rulefeed.engine.itemsets.bound import SafetyBound
from rulefeed.engine.itemsets.buffers import EMPTY
from rulefeed.engine.itemsets.changes import changes_between
from rulefeed.engine.itemsets.fufp import FUFPTree
from rulefeed.engine.itemsets.large import LargeItemsets
from rulefeed.engine.itemsets.recent import RecentGains
from rulefeed.engine.kernels.arrays import Ints, where
from rulefeed.engine.kernels.jit import meanwhile
from rulefeed.engine.roles import Roles
from rulefeed.engine.settings import Thresholds, exact

_SMALL_JOB = 1000


@dataclass
class Rescans:
    """Header items rescanned so far, and the baskets read for them."""

    items: int = 0
    rows: int = 0


class PreFUFP(LargeItemsets):
    """It starts by mining `baskets`, `roles.width` for each student in turn.

    Only if `live` does it keep the tree and the pre-large itemsets that `update` needs.
    """

    def __init__(self, baskets: Baskets, roles: Roles, thresholds: Thresholds, rescans: Rescans, live: bool) -> None:
        self.rescans, self.live = rescans, live
        self._is_cramped = False  # Pre-large itemsets have passed the limit, so no rescan looks for them again.
        super().__init__(baskets.students(roles.width), baskets.support(len(roles.shown)), roles, thresholds)
        header, self.tree, self.bound = self.header, FUFPTree(), SafetyBound(thresholds.length)
        limit = thresholds.settings.max_itemsets
        self._room = miner.room(limit)  # Kept for rescans: fresh pages would cost more than most of them.
        self.recent = RecentGains(header, thresholds.length, self._room) if live and self.forward else None
        paths, bases = miner.project(baskets, header.rank, header.counts)
        if live:
            self.tree.build(paths, len(header))
        self._rescan(self.touched, bases.of(header.owners), miner.room(limit))
        self._first_students, self._first_size = self.students, self.buffers.size

    def update(self, students: Ints, before: Baskets, after: Baskets, everyone: Callable[[], Baskets]) -> list[Ints]:
        """Take in new baskets for these students. Returns the buffers' nodes that moved."""
        header, width = self.header, self.roles.width

        # 1. Count single items, inside the header or not.
        tally(before, header.support, -1)
        tally(after, header.support, 1)
        self._set_students(self.students + after.students(width) - before.students(width))

        # 2. Update the tree, the tracked counts and the bound from the batch alone.
        old_paths, paths = header.paths(before), header.paths(after)
        changes = changes_between(old_paths, paths, header.first_owner, len(header))
        slots = np.add.outer(students * width, np.arange(width), dtype=np.int32).ravel()
        with meanwhile(self.tree.replace, slots, paths, len(header)):
            moved, known, self.touched = self.buffers.recount(changes), self.buffers.size, changes.owners
            self.bound.record(changes)
        if self.recent:
            self.recent.record(old_paths, paths)

        # 3. Rescan where an untracked itemset may now be large. A smaller total lowers the bar for every item.
        self._rescan_tree(np.append(self._unsafe(), self._admit(everyone)))
        self.buffers.counts[EMPTY] = self.total
        return [*moved, np.arange(known, self.buffers.size, dtype=np.int32)]

    def learn(self, roles: Roles) -> bool:
        """Before an update, take in new items. False if they can only be taken in by mining afresh."""
        known = len(self.header)
        if roles.width != self.roles.width or not self.header.learn(roles):
            return False
        self.roles = roles
        self._rescan_tree(np.arange(known, len(self.header), dtype=np.int32))
        return True

    def worn(self) -> bool:
        """Whether mining afresh is due, to sort the header again and cut out what has fallen small."""
        small = 0 if self.forward else np.count_nonzero(self.header.counts < self.lower)
        return bool(
            self.buffers.size > min(2 * self._first_size + 10 * _SMALL_JOB, self.thresholds.settings.max_itemsets + 1)
            or self.students > 2 * self._first_students + _SMALL_JOB
            or small > len(self.header) // 2 + _SMALL_JOB // 10
        )

    def room(self) -> int:
        """The gains that any item can take before a rescan is due."""
        return self.large - 1 - int(self._ceilings().max(initial=0))

    def _set_students(self, students: int) -> None:
        super()._set_students(students)
        settings = self.thresholds.settings
        if self.live and settings.lower_support is None:
            self.lower = math.ceil(0.75 * self.large)
        elif self.live and settings.lower_support is not None:
            self.lower = min(max(math.ceil(exact(settings.lower_support) * self.total), 1), self.large)

    def _ceilings(self) -> Ints:
        return np.minimum(self.bound.ceilings(len(self.header)), self.header.counts)

    def _unsafe(self) -> Ints:
        """The header items whose untracked itemsets may include a large one."""
        owners = where(self._ceilings() >= self.large)
        if self.recent and len(owners):
            rises = self.large + 1 - self.bound.floors(owners)
            safe = self.recent.safe(owners, rises, self.buffers.trie)
            self.bound.tighten(owners[safe], rises[safe] - 1)
            return owners[~safe]
        return owners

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

    def _floors(self, owners: Ints) -> Ints:
        """A frequent item gains fast and is dear to rescan, so it gets more room under the large count."""
        if self._is_cramped:
            return np.full(len(owners), self.large, np.int32)
        if not self.live or self.thresholds.settings.lower_support is not None:
            return np.full(len(owners), self.lower, np.int32)
        room = np.minimum(0.25 * np.cbrt(self.header.counts[owners] / self.large), 0.3 if self.forward else 0.7)
        return np.asarray(np.ceil(self.large * (1 - room)), np.int32)

    def _rescan_tree(self, owners: Ints) -> None:
        if len(owners):
            self._rescan(owners, self.tree.bases(owners, self.header.counts[owners]), self._room)

    def _rescan(self, owners: Ints, bases: miner.Bases, room: Ints) -> None:
        header = self.header
        job = miner.Job(bases, owners, self._floors(owners), header.lineage, self.thresholds.length)
        try:
            found = miner.mine(job, room)
        except LimitError:  # The pre-large threshold changes cost only, so it must not be what is refused.
            if job.floors.min() == self.large:
                raise
            job.floors[:], self._is_cramped = self.large, True
            found = miner.mine(job, room)
        self.track(found)
        self.bound.reset(owners, job.floors, len(header))
        if self.recent:
            self.recent.reset(owners)
        self.rescans.items += len(owners)
        self.rescans.rows += int(bases.first[-1] - bases.first[0])
