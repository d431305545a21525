"""The tracked itemsets of a view that looks forward, and the plan by which they are searched for."""

from collections.abc import Callable
from functools import partial

import numpy as np

from rulefeed.engine.baskets import Cases
from rulefeed.engine.forward.allowance import UNTESTED_OWN_GAINS, unscreened
from rulefeed.engine.forward.search import Plan, search
from rulefeed.engine.forward.store import CaseStore
from rulefeed.engine.itemsets import miner
from rulefeed.engine.itemsets.contexts import NO_CONTEXT, Contexts
from rulefeed.engine.itemsets.large import TrackedItemsets
from rulefeed.engine.kernels.arrays import Ints, where
from rulefeed.engine.roles import Roles
from rulefeed.engine.rules import significance
from rulefeed.engine.settings import Thresholds

_LONGEST = 39  # A rule with so many items on the left has more subsets than any limit allows.


class ForwardItemsets(TrackedItemsets):
    """The buffers' items are the view's own. `support` is as a `CasePool` has it."""

    def __init__(self, students: int, support: Ints, roles: Roles, thresholds: Thresholds) -> None:
        super().__init__(roles, thresholds)
        assert roles.targets
        self.students, self.support, self.targets = students, support, roles.targets
        self.large = self.lower = thresholds.large(0, 1)  # `min_support` is a share of each context.
        settings = thresholds.settings
        self.limit = settings.max_itemsets
        self.longest = min(thresholds.length - 1, _LONGEST) if thresholds.length else _LONGEST  # antecedent
        self.is_screened = self.targets.among_takers and not settings.all_rules and settings.alpha < 1
        """Whether the search leaves out the rules that chance explains."""
        self._set_roles(roles)

    @property
    def names(self) -> Ints:
        return self.roles.shown

    def contexts(self) -> Contexts:
        return Contexts(self._contexts, 1, has_targets=True, support=self.thresholds.support)

    def consequents(self) -> Ints:
        return self.support.take(self.all_targets)

    def paths(self, sides: Ints) -> Ints:
        items, bands = np.arange(len(self.names), dtype=np.int32), self.targets.bands
        past = self.roles.by_name(np.where(items % self.targets.slots < bands, items, -1), np.abs(sides), -1)
        is_known = ((past >= 0) | (sides == 0)).all(axis=1)
        target = np.where(is_known, np.where(sides < 0, past + bands, -1).max(axis=1, initial=-1), -1)
        return np.column_stack([target, np.sort(np.where(sides > 0, past, -1))[:, ::-1]])

    def everyone(self) -> int:
        """The context of everyone, or 0 if the view has none."""
        return self.targets.everyone

    def courses(self, first_item: int = 0) -> Ints:
        """What `search` takes for each course, and for everyone, from some item on. Those with most cases are first."""
        courses = np.arange(first_item + self.targets.bands, len(self.names), self.targets.slots, dtype=np.int32)
        if first_item == 0 and self.everyone():
            courses[0] = self.everyone()
        return courses[np.argsort(-self.support[courses], kind="stable")]

    def searcher(self) -> Callable[[Cases, Ints], miner.Found]:
        """A function that finds what some courses own, in cases that include all of theirs, and allows for nothing."""
        holders = self.support if self.everyone() else self.support[:0]
        return partial(_search_once, self.plan(self.large_items(), holders, allows=False), self.limit)

    def plan(self, large_items: int, holders: Ints, allows: bool) -> Plan:
        """The search assumes at least so many large items, and by past item so many holders among everyone."""
        screen = unscreened(self.large)._replace(
            margin=self.large - self.lower, confident=self.confident_counts(holders), allows=allows
        )
        if allows and self.longest == 1:
            screen = screen._replace(popular=self.large + (UNTESTED_OWN_GAINS + 1) * screen.margin)
        if self.is_screened:
            lengths, items = range(1, max(self.longest, 1) + 2), significance.rounded_up(large_items)
            critical = significance.critical_values(self.thresholds.settings.alpha, items, self.contexts(), lengths)
            loosest = np.maximum.accumulate(critical[::-1])[::-1].copy()  # A longer rule's may be the looser.
            screen = screen._replace(critical=loosest, factorials=significance.log_factorials())
        return Plan(self.targets, len(self.names), screen, self.longest, np.zeros(len(self.names), np.uint8))

    def confident_counts(self, antecedents: Ints) -> Ints:
        """The least count of a confident rule, for each of these counts of its antecedent."""
        numerator, denominator = self.thresholds.confidence.as_integer_ratio()
        return (-(-antecedents.astype(np.int64) * numerator // denominator)).astype(np.int32)

    def _set_roles(self, roles: Roles) -> None:
        self.roles, (bands, among_takers), slots = roles, self.targets, self.targets.slots
        course, slot = np.divmod(np.arange(len(roles.shown), dtype=np.int32), np.int32(slots))
        is_target = (slot >= bands) & (slot < 2 * bands)
        self.all_targets = where(is_target)
        self._contexts = np.where(is_target, course * slots * among_takers + slots - 1, NO_CONTEXT).astype(np.int32)


def _search_once(plan: Plan, limit: int, cases: Cases, courses: Ints) -> miner.Found:
    return search(plan, CaseStore(cases, plan.items, spare=False).filed, courses, miner.room(limit)).found
