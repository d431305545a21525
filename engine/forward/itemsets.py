"""The tracked itemsets of a view that looks forward: mined from scratch, and kept exact as its cases change."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from rulefeed.engine.baskets import Baskets, Cases
from rulefeed.engine.errors import LimitError
from rulefeed.engine.forward import search
from rulefeed.engine.forward.allowance import UNLIMITED, Screen
from rulefeed.engine.forward.store import CaseStore, differences_between
from rulefeed.engine.itemsets import miner
from rulefeed.engine.itemsets.bound import SafetyBound
from rulefeed.engine.itemsets.changes import GAINED, LOST, changes_between
from rulefeed.engine.itemsets.contexts import NO_CONTEXT, Contexts
from rulefeed.engine.itemsets.large import TrackedItemsets
from rulefeed.engine.itemsets.prefufp import Rescans
from rulefeed.engine.kernels.arrays import Ints, distinct, grown, offsets, where
from rulefeed.engine.roles import Roles
from rulefeed.engine.rules import significance
from rulefeed.engine.settings import Thresholds, exact

_LONGEST = 39  # A rule with so many items on the left has more subsets than any limit allows.
_NO_TEST = np.zeros(0)


class ForwardItemsets(TrackedItemsets):
    """The buffers' items are the view's own. `support` counts the cases of each owner."""

    def __init__(self, students: int, support: Ints, roles: Roles, thresholds: Thresholds) -> None:
        super().__init__(roles, thresholds)
        assert roles.targets
        self.students, self.support, self.targets = students, support, roles.targets
        self.large = self.lower = thresholds.large(0, 1)  # `min_support` is a share of each context.
        settings = thresholds.settings
        self._is_screened = self.targets.among_takers and not settings.all_rules and settings.alpha < 1
        self._longest = min(thresholds.length - 1, _LONGEST) if thresholds.length else _LONGEST
        self._set_roles(roles)

    @property
    def names(self) -> Ints:
        return self.roles.shown

    def contexts(self) -> Contexts:
        return Contexts(self._contexts, 1, has_targets=True, support=self.thresholds.support)

    def consequents(self) -> Ints:
        return self.support.take(self._all_targets)

    def paths(self, sides: Ints) -> Ints:
        items, bands = np.arange(len(self.names), dtype=np.int32), self.targets.bands
        past = self.roles.by_name(np.where(items % self.targets.slots < bands, items, -1), np.abs(sides), -1)
        is_known = ((past >= 0) | (sides == 0)).all(axis=1)
        target = np.where(is_known, np.where(sides < 0, past + bands, -1).max(axis=1, initial=-1), -1)
        return np.column_stack([target, np.sort(np.where(sides > 0, past, -1))[:, ::-1]])

    def track(self, found: miner.Found) -> None:
        super().track(found)
        if self.census and (everyone := self.everyone()) and (node := self.buffers.trie.single[everyone]):
            self.buffers.counts[node] = self.census.students

    def everyone(self) -> int | None:
        """The context of everyone, if the view has that."""
        return None if self.targets.among_takers else self.targets.slots - 1

    def courses(self, first_item: int = 0) -> Ints:
        """What `search` takes for each course, and for everyone, from some item on. Those with most cases are first."""
        bands, slots = self.targets.bands, self.targets.slots
        courses = np.arange(first_item + bands, len(self.names), slots, dtype=np.int32)
        if first_item == 0 and not self.targets.among_takers:
            courses[0] = slots - 1
        return courses[np.argsort(-self.support[courses], kind="stable")]

    def searcher(self) -> Callable[[Cases, Ints], miner.Found]:
        """A function that finds what some courses own, in cases that include all of theirs, and allows for nothing."""
        return partial(_search_once, self._plan(self._screen(self.large_items(), live=False)), self._limit())

    def _set_roles(self, roles: Roles) -> None:
        self.roles, (bands, among_takers), slots = roles, self.targets, self.targets.slots
        course, slot = np.divmod(np.arange(len(roles.shown), dtype=np.int32), np.int32(slots))
        is_target = (slot >= bands) & (slot < 2 * bands)
        self._all_targets = where(is_target)
        self._contexts = np.where(is_target, course * slots * among_takers + slots - 1, NO_CONTEXT).astype(np.int32)

    def _screen(self, large_items: int, live: bool) -> Screen:
        """The critical values are those of so many large items. A longer rule's may be the looser, and then counts."""
        margin = self.large - self.lower
        if not self._is_screened:
            return Screen(self.large, margin, _NO_TEST, _NO_TEST, live)
        alpha, lengths = self.thresholds.settings.alpha, range(1, self._longest + 3)
        critical = significance.critical_values(alpha, significance.rounded_up(large_items), self.contexts(), lengths)
        critical[-1] = critical[-2]  # It is only there in case no rule is allowed at all.
        loosest = np.maximum.accumulate(critical[::-1])[::-1].copy()
        return Screen(self.large, margin, loosest, significance.log_factorials(), live)

    def _plan(self, screen: Screen) -> search.Plan:
        return search.Plan(self.targets, len(self.names), screen, self._longest)

    def _limit(self) -> int:
        return self.thresholds.settings.max_itemsets


def _search_once(plan: search.Plan, limit: int, cases: Cases, courses: Ints) -> miner.Found:
    return search.search(plan, CaseStore(cases, plan.items, spare=False).filed, courses, miner.room(limit))[0]


class LiveForwardItemsets(ForwardItemsets):
    """It starts by mining everyone's `cases`. Only if `live` does it allow for the changes that `update` brings.

    Invariant: no target's itemsets have risen or fallen by more than it was allowed when it was last searched.
    """

    def __init__(self, cases: Cases, roles: Roles, thresholds: Thresholds, rescans: Rescans, live: bool) -> None:
        self._store = CaseStore(cases, len(roles.shown), spare=live)
        super().__init__(cases.students(), self._store.filed.size, roles, thresholds)
        self.live, self.rescans, self._allows = live, rescans, live
        self._bounds = SafetyBound(thresholds.length, GAINED), SafetyBound(thresholds.length, LOST)
        self._allowed = np.zeros((0, 2), np.int32)  # by target: its gains and its losses
        self._room = miner.room(self._limit())
        self._fewest_items = -1  # The searches so far hold as long as there are so many large items.
        if live:
            self.lower = self._lower()
        if live and (everyone := self.everyone()):
            items, starts, ends = cases.pasts
            self._track_all_items(Baskets(items, starts[cases.owner == everyone], ends[cases.owner == everyone]))
        self._take_in_items(0)
        self._room = miner.room(self._limit())  # This frees the pages that the first search has used.
        self._first_size = self.buffers.size

    def update(
        self, roles: Roles, students: Ints, before: Cases, after: Cases, everyone: Callable[[], Cases]
    ) -> list[Ints]:
        """Take in new cases for these students. Returns the buffers' nodes that moved."""
        known, known_items = self.buffers.size, len(self.names)
        if roles is not self.roles:
            self._set_roles(roles)
            if self.everyone():
                self._track_all_items(search.ANY_ITEMS)
            self._take_in_items(known_items)

        # 1. Update the store, the tracked counts and the bounds from the batch alone.
        items = len(self.names)
        differences = differences_between(students, before, after, self.targets, items)
        self.students += after.students() - before.students()
        self._store.update(differences, self.targets)
        if self._store.is_littered():
            self._store = CaseStore(everyone(), items, spare=True)
            self.support = self._store.filed.size
        changes = changes_between(differences.before, differences.after, self._same_items, items, differences.owned)
        moved, owners = self.buffers.recount(changes), changes.owners

        # 2. Search the courses that have a target whose allowance is used up.
        rises, falls = self._bounds
        rises.record(changes)
        is_due = rises.moves.take(owners) > self._allowed[:, 0].take(owners)
        if self._is_screened:
            falls.record(changes)
            is_due |= falls.moves.take(owners) > self._allowed[:, 1].take(owners)
        if len(due := owners[is_due]):
            self._rescan(self._courses_of(due))
        return [*moved, np.arange(known, self.buffers.size, dtype=np.int32)]

    def track_if_large(self, sides: Ints) -> bool:
        paths, known = self.paths(sides), self.buffers.size
        paths = paths[paths[:, 0] >= 0]
        if not self._is_screened or not len(paths):
            return False
        items, slots = np.int64(len(self.names)), self.targets.slots
        pairs = distinct((paths[:, :1] // slots * items + paths[:, 1:])[paths[:, 1:] >= 0])
        course, sizes = np.unique(pairs // items, return_counts=True)
        bounds = offsets(sizes).astype(np.int32)
        only = Baskets((pairs % items).astype(np.int32), bounds[:-1], bounds[1:])
        screen, courses = (
            Screen(self.large, 0, _NO_TEST, _NO_TEST, False),
            self._courses_of(course.astype(np.int32) * slots),
        )
        try:
            self.track(search.search(self._plan(screen), self._store.filed, courses, self._room, only)[0])
        except LimitError:  # Only the reasons for their removal would have been better.
            return False
        return self.buffers.size > known

    def is_stale(self) -> bool:
        """Whether the view must be mined afresh, as the test has grown looser than assumed, or had better be."""
        most = min(2 * self._first_size + 100_000, self._limit() + 1)
        return self.buffers.size > most or (self._is_screened and self.large_items() < self._fewest_items)

    def room(self) -> int:
        """The gains that any target can take before a search is due."""
        return int((self._allowed[:, 0] - self._bounds[0].moves)[self._all_targets].min())

    def owners(self) -> int:
        return int(np.count_nonzero(self.support))

    def tree_nodes(self) -> int:
        return 0

    def _lower(self) -> int:
        """Single items are few, so more of them can be tracked."""
        if (share := self.thresholds.settings.lower_support) is not None:
            return min(max(math.ceil(exact(share) * self.students), 1), self.large)
        return math.ceil(self.large * (0.4 if self._longest == 1 else 0.7))

    def _courses_of(self, owners: Ints) -> Ints:
        return (distinct(owners // self.targets.slots) * self.targets.slots + self.targets.bands).astype(np.int32)

    def _track_all_items(self, baskets: Baskets) -> None:
        """Track each past item in the context of everyone, which is searched only once. `baskets` count new ones."""
        items = np.append(self.targets.slots - 1, np.arange(self.targets.slots, len(self.names), self.targets.slots))
        rows = np.zeros((1, len(items), 3), np.int32)
        rows[0, :, miner.ITEM], rows[0, :, miner.COUNT] = items, baskets.support(len(self.names))[items]
        rows[0, 0, miner.PARENT], rows[0, 0, miner.COUNT] = -1, len(baskets.starts)
        self.track(miner.Found(rows, np.array([[0, 0, len(items) if self._longest else 1]])))

    def _take_in_items(self, known: int) -> None:
        items = len(self.names)
        self._store.make_room(items)
        self.support, self._same_items = self._store.filed.size, np.arange(items, dtype=np.int32)
        for bound in self._bounds:
            bound.make_room(items)
        self._allowed = grown(self._allowed, items)
        self._allowed[known:items] = UNLIMITED  # Contexts stay so.
        self._rescan(self.courses(known))

    def _rescan(self, courses: Ints) -> None:
        if (fewest := self.large_items() * (3 if self.live else 4) // 4) > self._fewest_items:
            self._fewest_items, self._current_screen = fewest, self._screen(fewest, self._allows)
        try:
            found, allowed = search.search(self._plan(self._current_screen), self._store.filed, courses, self._room)
        except LimitError:  # The allowance changes cost only, so it must not be what is refused.
            if not self._allows:
                raise
            self._allows, self._current_screen = False, self._current_screen._replace(is_live=False)
            self._rescan(courses)
            return
        self.track(found)
        targets = np.add.outer(courses, np.arange(self.targets.bands, dtype=np.int32)).ravel()
        self._allowed[targets, 0], self._allowed[targets, 1] = allowed.gains.ravel(), allowed.losses.ravel()
        if everyone := self.everyone():
            self._allowed[everyone] = UNLIMITED
        for bound in self._bounds[: 1 + self._is_screened]:
            bound.reset(targets)
        self.rescans.items += len(targets)
        self.rescans.rows += int(self.support.take(targets).sum())
