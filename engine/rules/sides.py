"""Which items may stand on each side of a rule: the user's patterns, and the strongest regions."""

import re
from fnmatch import translate

import numpy as np

from rulefeed.engine.itemsets.large import LargeItemsets
from rulefeed.engine.kernels.arrays import Bytes, Flags, Ints
from rulefeed.engine.lists import entries
from rulefeed.engine.records.courses import course_of, folded
from rulefeed.engine.results import Op
from rulefeed.engine.vocabulary import Vocabulary


class Sides:
    def __init__(self, itemsets: LargeItemsets, items: Vocabulary) -> None:
        self._itemsets, self._items = itemsets, items
        settings = itemsets.thresholds.settings
        self._patterns = Patterns(settings.antecedents), Patterns(settings.consequents)
        self.restricted = any(self._patterns) or bool(itemsets.roles.rivals)

    def eligible(self) -> Flags:
        """By name: all but the regions that are not the strongest of their course just now."""
        roles, eligible = self._itemsets.roles, np.ones(len(self._items), bool)
        if roles.rivals:
            eligible[roles.shown] = roles.strongest(self._itemsets.header.support)
            eligible[0] = True
        return eligible

    def objections(self, sides: Ints) -> Bytes:
        """For each row of rules' sides, the `Op` that says why an item may not stand there, or else 0."""
        left, right = (
            np.where(patterns.allowed(self._items), np.where(self.eligible(), 0, Op.REGION), Op.SETTINGS)
            for patterns in self._patterns
        )
        either = np.concatenate([left, right[:0:-1]]).astype(np.uint8)  # A negated name indexes from the end.
        failed = np.zeros(len(sides), np.uint8)
        for column in sides.T:
            np.maximum(failed, either[column], out=failed)
        return failed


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
