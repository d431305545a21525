"""Which items may stand on each side of a rule: the user's patterns, and the strongest regions."""

import re
from fnmatch import translate

import numpy as np

from rulefeed.engine.itemsets.large import LargeItemsets, TrackedItemsets
from rulefeed.engine.kernels.arrays import Bytes, Flags
from rulefeed.engine.lists import entries
from rulefeed.engine.records.courses import course_of, folded
from rulefeed.engine.results import Op
from rulefeed.engine.vocabulary import Vocabulary


class ItemFilter:
    """Invariant, after `refresh`: the two tables cover every name, unless nothing is ever barred."""

    def __init__(self, itemsets: TrackedItemsets, items: Vocabulary) -> None:
        self._itemsets, self._items = itemsets, items
        settings = itemsets.thresholds.settings
        self._patterns = Patterns(settings.antecedents), Patterns(settings.consequents)
        self.barred: Bytes = np.zeros(0, np.uint8)
        """By name on the left, and by negated name on the right: the `Op` that bars it from there, or 0."""
        self.is_weaker: Flags = np.zeros(0, bool)
        """By name: whether it is a region that is not the strongest of its course just now."""

    def refresh(self) -> bool:
        """Catch up with a batch. Returns whether that changed anything for the names that were known."""
        itemsets, old = self._itemsets, self.is_weaker
        roles = itemsets.roles
        if not roles.rivals and (len(old) == len(self._items) or not any(self._patterns)):
            return False
        self.is_weaker = np.zeros(len(self._items), bool)
        if roles.rivals:
            assert isinstance(itemsets, LargeItemsets)
            self.is_weaker[roles.shown] = ~roles.strongest(itemsets.header.support)
            self.is_weaker[0] = False
        left, right = (
            np.where(patterns.allowed(self._items), self.is_weaker * Op.REGION, Op.SETTINGS)
            for patterns in self._patterns
        )
        self.barred = np.concatenate([left, right[:0:-1]]).astype(np.uint8)
        return not np.array_equal(old, self.is_weaker[: len(old)])


class Patterns:
    """Wildcard patterns for an item or its course, without regard to case or spaces. `!` excludes."""

    def __init__(self, text: str) -> None:
        patterns = list(map(folded, entries(text)))
        self._wanted = [re.compile(translate(each)) for each in patterns if not each.startswith("!")]
        self._barred = [re.compile(translate(each[1:])) for each in patterns if each.startswith("!")]
        self._allowed = np.ones(1, bool)

    def __bool__(self) -> bool:
        return bool(self._wanted or self._barred)

    def allowed(self, items: Vocabulary) -> Flags:
        """By name."""
        if new := items.names[len(self._allowed) :]:
            self._allowed = np.append(self._allowed, list(map(self._allows, new)))
        return self._allowed

    def _allows(self, item: str) -> bool:
        names = folded(item), folded(course_of(item))
        wanted, barred = (
            any(pattern.match(name) for pattern in patterns for name in names)
            for patterns in (self._wanted, self._barred)
        )
        return (wanted or not self._wanted) and not barred
