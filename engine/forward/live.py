"""The tracked itemsets of a view that looks forward, kept exact as its cases change."""

import math
from collections.abc import Callable
from contextlib import suppress

import numpy as np

from rulefeed.engine.baskets import Cases
from rulefeed.engine.errors import LimitError
from rulefeed.engine.forward.allowance import OWN_GAINS, UNLIMITED, UNTESTED_OWN_GAINS, unscreened
from rulefeed.engine.forward.itemsets import ForwardItemsets
from rulefeed.engine.forward.search import Plan, Searched, only_items, search
from rulefeed.engine.forward.store import CaseStore, Filed, differences_between
from rulefeed.engine.itemsets import miner
from rulefeed.engine.itemsets.bound import Counters, SafetyBound, shares_for
from rulefeed.engine.itemsets.changes import GAINED, LOST, changes_between
from rulefeed.engine.itemsets.prefufp import Rescans
from rulefeed.engine.kernels.arrays import Flags, Ints, distinct, grown
from rulefeed.engine.kernels.jit import Task, is_parallel, kernel
from rulefeed.engine.roles import Roles
from rulefeed.engine.settings import Thresholds, exact

_DUE, _SOON_DUE = 1, 2


class LiveForwardItemsets(ForwardItemsets):
    """It starts by mining everyone's `cases`. Only if `live` does it allow for the changes that `update` brings.

    Invariant: no target's itemsets have risen or fallen by more than it was allowed when it was last searched.
    """

    def __init__(self, cases: Cases, roles: Roles, thresholds: Thresholds, rescans: Rescans, live: bool) -> None:
        self._store = CaseStore(cases, len(roles.shown), spare=live)
        super().__init__(cases.students(), self._store.filed.size, roles, thresholds)
        self.live, self._rescans, self._allows = live, rescans, live
        shares = shares_for(cases.pasts) if live else 0
        self._rises, self._falls = (SafetyBound(thresholds.length, shares, each) for each in (GAINED, LOST))
        self._allowed = np.zeros((0, 2), np.int32)  # by owner: its gains and its losses
        self._own_gains = OWN_GAINS if self.is_screened else UNTESTED_OWN_GAINS
        self._room = miner.room(self.limit)
        self._early: Task[Searched | None] | None = None  # a search of the courses that will soon be due
        if live:
            self.lower = self._lower()

        # The searches hold as long as the view has so many large items, and each past item so many holders.
        self._fewest_items = -1
        self._holders = cases.holders(self.everyone(), len(self.names)) if self.everyone() else np.zeros(0, np.int32)
        self._take_in_items(0)
        self._room = miner.room(self.limit)  # This frees the pages that the first search has used.
        self._first_size = self.buffers.size

    def update(
        self, roles: Roles, students: Ints, before: Cases, after: Cases, everyone: Callable[[], Cases]
    ) -> list[Ints]:
        """Take in new cases for these students. Returns the buffers' nodes that moved."""
        known, known_items, items = self.buffers.size, len(self.names), len(roles.shown)
        if self._early and (searched := self._early.result()):
            self._take(searched)
        self._early = None
        if roles is not self.roles:
            self._set_roles(roles)
            self._take_in_items(known_items)

        # 1. Update the store, the tracked counts and the bounds from the batch alone.
        differences = differences_between(students, before, after, self.targets, items)
        self.students += after.students() - before.students()
        self._store.update(differences, self.targets)
        if self._store.is_littered():
            self._store = CaseStore(everyone(), items, spare=True)
            self.support = self._store.filed.size
        changes = changes_between(differences.before, differences.after, self._same_items, items, differences.owned)
        moved = self.buffers.recount(changes)
        self._rises.record(changes, self._is_popular)
        if self.is_screened:
            self._falls.record(changes)

        # 2. Search the courses that have used up an allowance. A spare core searches those that soon will.
        states = np.zeros(items // self.targets.slots, np.uint8)
        counters = self._rises.counters, self._falls.counters
        _rate(changes.owners, *counters, self._allowed, self._own_gains, self.targets.slots, states)
        if len(due := self._courses(states & _DUE != 0)):
            self._search(due)
        if is_parallel(worth_it=True) and len(soon := self._courses(states == _SOON_DUE)):
            self._early = Task(_try_search, self._plan, self._store.filed, soon, self._room)
        return [*moved, np.arange(known, self.buffers.size, dtype=np.int32)]

    def track_if_large(self, sides: Ints) -> bool:
        paths, known = self.paths(sides), self.buffers.size
        paths = paths[paths[:, 0] >= 0]
        if not len(paths) or not (self.is_screened or self.everyone()):
            return False
        course = paths[:, 0] // self.targets.slots
        courses = distinct(course) * self.targets.slots + self.targets.bands
        plan, only = self._plan._replace(screen=unscreened(self.large)), only_items(course, paths[:, 1:])
        with suppress(LimitError):  # Only the reasons for their removal would have been better.
            self.track(search(plan, self._store.filed, courses, self._room, only).found)
        return self.buffers.size > known

    def drop_cases(self) -> None:
        """Free their memory. Nothing can be updated or searched afterwards."""
        del self._store

    def is_stale(self) -> bool:
        """Whether the view must be mined afresh, as a test has grown looser than was assumed, or had better be."""
        if self.is_screened and self.large_items() < self._fewest_items:
            return True
        if self.everyone() and (self.buffers.trie.counts.take(self._item_nodes) < self._fewest_holders).any():
            return True
        return self.buffers.size > min(2 * self._first_size + 100_000, self.limit + 1)

    def room(self) -> int:
        """The gains that any target can take before a search is due."""
        gains, own = self._allowed[self.all_targets, 0].astype(np.int64), self._rises.counters.sums["own"]
        left = np.minimum(gains - self._rises.moves[self.all_targets], self._own_gains * gains - own[self.all_targets])
        return int(left.min())

    def owners(self) -> int:
        return int(np.count_nonzero(self.support))

    def tree_nodes(self) -> int:
        return 0

    def _lower(self) -> int:
        """Where rules have one item on the left and confidence weeds them out, every one that occurs can be tracked."""
        if (share := self.thresholds.settings.lower_support) is not None:
            return min(max(math.ceil(exact(share) * self.students), 1), self.large)
        return math.ceil(self.large * (0.1 if self.longest == 1 and self.everyone() else 0.7))

    def _courses(self, is_chosen: Flags) -> Ints:
        return (is_chosen.nonzero()[0] * self.targets.slots + self.targets.bands).astype(np.int32)

    def _take_in_items(self, known: int) -> None:
        items = len(self.names)
        self._store.make_room(items)
        self.support, self._same_items = self._store.filed.size, np.arange(items, dtype=np.int32)
        self._rises.make_room(items)
        self._falls.make_room(items)
        self._allowed = grown(self._allowed, items)
        self._allowed[known:items] = UNLIMITED  # Contexts stay so.
        if self.everyone():
            self._holders = grown(self._holders, items)[:items]
            self._track_past_items(known)
        self._make_plan()
        self._search(self.courses(known))

    def _track_past_items(self, known: int) -> None:
        """The context of everyone is searched only once, so it gets a node for each past item, however rare."""
        everyone, slots, first_new = self.everyone(), self.targets.slots, self.buffers.size
        items = np.arange(max(known, slots), len(self.names) if self.longest else 0, slots)
        rows = np.zeros((1, 1 + len(items), 3), np.int32)
        rows[0, 0] = -1, everyone, self.support[everyone]
        rows[0, 1:, miner.ITEM], rows[0, 1:, miner.COUNT] = items, self._holders[items]
        self.track(miner.Found(rows, np.array([[0, 0, rows.shape[1]]])))
        if known == 0:
            self._item_nodes = np.arange(first_new + 1, self.buffers.size, dtype=np.int32)
            self._holders //= 2
            self._holders[self.confident_counts(self._holders) <= self.large] = 0  # Nothing need be assumed of these.
            self._fewest_holders = self._holders[items]

    def _make_plan(self) -> None:
        self._fewest_items = max(self._fewest_items, self.large_items() * 3 // 4)
        self._plan = self.plan(self._fewest_items, self._holders, self._allows)
        self._is_popular = self._plan.screen.confident >= self._plan.screen.popular

    def _search(self, courses: Ints) -> None:
        if self.is_screened and self.large_items() > 2 * self._fewest_items + 1:
            self._make_plan()
        try:
            self._take(search(self._plan, self._store.filed, courses, self._room))
        except LimitError:  # The allowance changes cost only, so it must not be what is refused.
            if not self._allows:
                raise
            self._allows = False
            self._make_plan()
            self._search(courses)

    def _take(self, searched: Searched) -> None:
        found, targets, allowed, cases = searched
        self.track(found)
        self._allowed[targets] = allowed
        self._allowed[self.everyone()] = UNLIMITED
        self._rises.reset(targets)
        self._falls.reset(targets)
        self._rescans.items += len(targets)
        self._rescans.rows += cases


def _try_search(plan: Plan, filed: Filed, courses: Ints, rows: Ints) -> Searched | None:
    with suppress(LimitError, MemoryError):  # The search will be made again when it is due.
        return search(plan, filed, courses, rows)
    return None


@kernel
def _rate(
    owners: Ints, rises: Counters, falls: Counters, allowed: Ints, own_gains: int, slots: int, states: np.ndarray
) -> None:
    """Flag the course of each of these owners that has passed an allowance, or used seven eighths of one."""
    for owner in owners:
        gained = max(rises.moves[owner], -(-rises.sums[owner]["own"] // own_gains))
        lost = max(falls.moves[owner], falls.sums[owner]["own"])
        for used, most in ((np.int64(gained), allowed[owner, 0]), (np.int64(lost), allowed[owner, 1])):
            if used > most:
                states[owner // slots] |= _DUE
            elif used > 0 and used >= most - most // 8:
                states[owner // slots] |= _SOON_DUE
