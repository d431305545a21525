"""Rules that a relative explains. A relative has one item changed: to another interval, or to its parent.

- An interval is explained by a wider one on the left, or a narrower one on the right, unless the rule is above that
  one's confidence by `min_improvement`.
- An item is explained by its parent unless the rule's support or confidence is `min_interest` times what the parent's
  rule predicts (the R-interest of Srikant and Agrawal, 1995).

Only a relative that is itself large and confident explains anything. Whether a smaller one is tracked depends on the
stream's history, and the rules must not.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rulefeed.engine.itemsets.buffers import Trie
from rulefeed.engine.itemsets.large import TrackedItemsets
from rulefeed.engine.kernels.arrays import Flags, Ints, Words, grown
from rulefeed.engine.kernels.jit import inner_kernel, kernel
from rulefeed.engine.results import Op
from rulefeed.engine.roles import Kin
from rulefeed.engine.rules.criteria import Criteria, improvement_test, strength_test, support_test
from rulefeed.engine.rules.keys import MISSING, KeyIndex, expect, find, free_slots, insert
from rulefeed.engine.rules.sleep import ANY_SLACK, gap, note, untracked
from rulefeed.engine.vocabulary import Vocabulary


class Family(NamedTuple):
    """How to find a rule's relatives. All is empty if the view has none."""

    kin: Kin  # by name
    hashes: Words  # by name
    nodes: KeyIndex  # An entry is a node.


class Relatives:
    """Keeps a `Family` up to date with a view's items and tracked itemsets."""

    def __init__(self, itemsets: TrackedItemsets, items: Vocabulary) -> None:
        self._itemsets, self._items = itemsets, items
        no_names, no_rows = np.zeros(0, np.int32), np.zeros((0, 0), np.int32)
        index = KeyIndex(np.zeros(1, np.uint64), no_names)
        self.family = Family(Kin(no_names, no_rows, no_rows), np.zeros(0, np.uint64), index)
        self._indexed = self._known_items = 1

    def catch_up(self) -> Words:
        """Returns the keys of the itemsets that are newly tracked."""
        roles, buffers = self._itemsets.roles, self._itemsets.buffers
        kin, _, (keys, slots) = self.family
        if roles.kin is None or self._itemsets.thresholds.settings.all_rules:
            return keys[:0]
        if self._known_items != len(roles.shown):
            item_of = np.zeros(roles.shown.max() + 1, np.int32)
            item_of[roles.shown] = np.arange(len(roles.shown))
            kin, self._known_items = Kin(*(names[item_of] for names in roles.kin)), len(roles.shown)
        first, end, hashes = self._indexed, buffers.size, self._items.hashes()
        keys, is_full = grown(keys, end), len(slots) < 2 * end
        _set_keys(buffers.trie, hashes[self._itemsets.names], keys, first, end)
        index = KeyIndex(keys, free_slots(end + end // 4) if is_full else slots)
        insert(index, 1 if is_full else first, end)
        self.family, self._indexed = Family(kin, hashes, index), end
        return keys[first:end]

    def most_notes(self) -> int:
        """For one item of a rule."""
        kin = self.family.kin
        return int(max(kin.wider.shape[1], kin.narrower.shape[1])) + 2


@kernel
def _set_keys(trie: Trie, hashes: Words, keys: Words, first: int, end: int) -> None:
    for node in range(first, end):
        keys[node] = keys[trie.nodes[node]["parent"]] + hashes[trie.nodes[node]["item"]]


class Kinship(NamedTuple):
    """All that the test of relatives reads."""

    family: Family
    counts: Ints  # by node
    criteria: Criteria
    is_weaker: Flags  # by name, or empty; see `ItemFilter`


@inner_kernel
def relatives_test(
    kinship: Kinship, rule: np.void, sides: Ints, notes: NDArray[np.void], noted: int
) -> tuple[int, int]:
    """The `Op` that says which kind of relative explains a rule, or 0, and the new number of notes.

    If one does, only the notes of that test are left.
    """
    kin, counts = kinship.family.kin, kinship.counts
    both, left = int(counts[rule["itemset"]]), int(counts[rule["antecedent"]])
    hashes, index = kinship.family.hashes, kinship.family.nodes
    for side in sides:
        for other in (kin.wider if side > 0 else kin.narrower)[abs(side)]:
            if other:
                expect(index, index.keys[rule["itemset"]] + hashes[other] - hashes[abs(side)])
    for side in sides:
        intervals = kin.wider if side > 0 else kin.narrower
        for other in intervals[abs(side)]:
            if other == 0:
                break
            theirs, their_left, is_strong, slack = _relative(kinship, rule, side, other)
            if is_strong:
                four = both, left, int(counts[theirs]), int(counts[their_left])
                improves, margin = improvement_test(four, kinship.criteria)
                if not improves:
                    return Op.IMPROVEMENT.value, note(notes, 0, theirs, their_left, min(slack, margin))
                slack = margin
            noted = note(notes, noted, theirs, their_left, slack)

        parent = kin.parent[abs(side)]
        if parent:
            theirs, their_left, is_strong, slack = _relative(kinship, rule, side, parent)
            if not is_strong:
                noted = note(notes, noted, theirs, their_left, slack)
                continue
            # This test reads six counts, so it takes two guards, each with half of the slack.
            own, above = find(index, hashes[abs(side)]), find(index, hashes[parent])
            six = both, left, int(counts[theirs]), int(counts[their_left]), int(counts[own]), int(counts[above])
            is_interesting, margin = _interest_test(six, side > 0, kinship.criteria)
            slack, noted = (margin / 2, noted) if is_interesting else (min(slack, margin) / 2, 0)
            noted = note(notes, note(notes, noted, theirs, their_left, slack), own, above, slack)
            if not is_interesting:
                return Op.INTEREST.value, noted
    return 0, noted


@inner_kernel
def _relative(kinship: Kinship, rule: np.void, side: int, other: int) -> tuple[int, int, bool, float]:
    """The rule with `other` in the place of `side`.

    Returns its itemset and its antecedent, whether it is strong enough to explain another, and the slack of that.
    """
    _, hashes, index = kinship.family
    change = hashes[other] - hashes[abs(side)]
    key = index.keys[rule["itemset"]] + change
    theirs = find(index, key)
    if theirs == MISSING:
        return untracked(key), untracked(key), False, ANY_SLACK
    if len(kinship.is_weaker) and kinship.is_weaker[other]:
        return theirs, theirs, False, ANY_SLACK
    is_large, slack = support_test(int(kinship.counts[theirs]), kinship.criteria)
    if not is_large:
        return theirs, theirs, False, slack
    left = find(index, index.keys[rule["antecedent"]] + change) if side > 0 else rule["antecedent"]
    is_strong, slack = strength_test(int(kinship.counts[theirs]), int(kinship.counts[left]), kinship.criteria)
    return theirs, left, is_strong, slack


@inner_kernel
def _interest_test(
    counts: tuple[int, int, int, int, int, int], is_left: bool, criteria: Criteria
) -> tuple[bool, float]:
    """The counts are the rule's two, the parent rule's two, and those of the item and of its parent."""
    both, left, theirs, their_left, own, above = counts
    numerator, denominator = criteria.interest
    seen, predicted = float(both) * denominator, float(theirs) * numerator
    by_support, support_slack = seen * above >= predicted * own, gap(seen * above, predicted * own)
    if not is_left:
        return by_support, support_slack
    by_confidence, confidence_slack = seen * their_left >= predicted * left, gap(seen * their_left, predicted * left)
    if by_support or by_confidence:
        return True, max(support_slack * by_support, confidence_slack * by_confidence)
    return False, min(support_slack, confidence_slack)
