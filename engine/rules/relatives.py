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

from rulefeed.engine.itemsets.buffers import EMPTY, ITEM, PARENT, Trie
from rulefeed.engine.itemsets.large import LargeItemsets
from rulefeed.engine.kernels.arrays import Bytes, Flags, Floats, Ints, Longs, Words, grown
from rulefeed.engine.kernels.jit import claim, in_parallel, inner_kernel, kernel
from rulefeed.engine.results import Op
from rulefeed.engine.roles import Kin
from rulefeed.engine.rules.lattice import ANTECEDENT, ITEMSET, MOST_SLACK, ROUNDED_DOWN, Lattice, Watched
from rulefeed.engine.settings import exact
from rulefeed.engine.vocabulary import Vocabulary

_BLOCK = 1024


class _Index(NamedTuple):
    """The tracked itemsets by key. A key is the sum of its items' hashes, so changing an item is two additions."""

    hashes: Words  # by name
    keys: Words  # by node
    slots: Ints  # nodes, by open addressing; at most half are taken


class _Test(NamedTuple):
    kin: Kin  # by name
    eligible: Flags  # by name
    large: int
    ratios: Floats  # the least confidence, improvement and interest: a numerator and a denominator each
    odometer: Floats


class Relatives:
    def __init__(self, itemsets: LargeItemsets, items: Vocabulary) -> None:
        self._itemsets, self._items = itemsets, items
        settings = itemsets.thresholds.settings
        least = itemsets.thresholds.confidence, exact(settings.min_improvement), exact(settings.min_interest)
        self._ratios = np.array([ratio.as_integer_ratio() for ratio in least], float)
        self._index = _Index(items.hashes(), np.zeros(1, np.uint64), np.zeros(0, np.int32))
        self._indexed = self._named = 0

    def objections(self, lattice: Lattice, watched: Watched, rules: Ints, eligible: Flags) -> Bytes:
        """For each of these watched rules, the `Op` that says which kind of relative explains it, or else 0."""
        self._catch_up()
        test = _Test(self._kin, eligible, self._itemsets.large, self._ratios, lattice.odometer)
        failed = np.zeros(len(rules), np.uint8)
        arguments = self._itemsets.buffers.trie, self._index, watched, test, rules, failed
        in_parallel(_screen, *arguments, worth_it=len(rules) > 4 * _BLOCK)
        return failed

    def _catch_up(self) -> None:
        roles, buffers = self._itemsets.roles, self._itemsets.buffers
        if self._named < len(roles.shown):
            assert roles.kin
            item_of = np.zeros(roles.shown.max() + 1, np.int32)
            item_of[roles.shown] = np.arange(len(roles.shown))
            self._kin, self._named = Kin(*(names[item_of] for names in roles.kin)), len(roles.shown)
        _, keys, slots = self._index
        if len(slots) < 2 * buffers.size:
            slots, self._indexed = np.zeros(1 << (3 * buffers.size).bit_length(), np.int32), 1
        self._index = _Index(self._items.hashes(), grown(keys, buffers.size), slots)
        _add(buffers.trie, self._itemsets.header.shown, self._index, self._indexed, buffers.size)
        self._indexed = buffers.size


@kernel
def _add(trie: Trie, names: Ints, index: _Index, first: int, end: int) -> None:
    for node in range(first, end):
        index.keys[node] = index.keys[trie.node[node, PARENT]] + index.hashes[names[trie.node[node, ITEM]]]
        index.slots[_slot(index, index.keys[node])] = node


@inner_kernel
def _slot(index: _Index, key: np.uint64) -> int:
    """Where the node of that key is, or would go."""
    last = len(index.slots) - 1
    slot = np.int64(key) & last
    while index.slots[slot] != EMPTY and index.keys[index.slots[slot]] != key:
        slot = (slot + 1) & last
    return int(slot)


@inner_kernel
def _node(index: _Index, key: np.uint64) -> int:
    return int(index.slots[_slot(index, key)])


@kernel
def _screen(
    worker: int, tasks: Longs, trie: Trie, index: _Index, watched: Watched, test: _Test, rules: Ints, failed: Bytes
) -> None:
    while True:
        start = claim(tasks) * _BLOCK
        if start >= len(rules):
            return
        for at, rule in enumerate(rules[start : start + _BLOCK]):
            failed[start + at] = _objection(trie, index, watched, test, rule)


@inner_kernel
def _objection(trie: Trie, index: _Index, watched: Watched, test: _Test, rule: int) -> int:
    """A rule that an interval explains sleeps until that one's rule may be too weak to."""
    count, node, antecedent = trie.counts, watched.rule[rule, ITEMSET], watched.rule[rule, ANTECEDENT]
    both, left = float(count[node]), float(count[antecedent])
    confidence, improvement, interest = test.ratios[0], test.ratios[1], test.ratios[2]
    for side in watched.sides[rule]:
        name = abs(side)
        intervals = test.kin.wider if side > 0 else test.kin.narrower
        for other in intervals[name]:
            if other == 0:
                break
            theirs, their_left = _relative(trie, index, test, node, antecedent, side, other)
            gain = both * count[their_left] - count[theirs] * left
            if theirs != EMPTY and (gain <= 0 or gain * improvement[1] < improvement[0] * left * count[their_left]):
                needed = max(both / left - improvement[0] / improvement[1], confidence[0] / confidence[1])
                slack = min(1 - max(needed * count[their_left], test.large) / count[theirs] - 1e-12, MOST_SLACK)
                watched.clocks[rule, 0], watched.clocks[rule, 1] = 2 * theirs, 2 * their_left
                watched.wake[rule] = (test.odometer[2 * theirs] + test.odometer[2 * their_left] + slack) * ROUNDED_DOWN
                return Op.IMPROVEMENT.value
        parent = test.kin.parent[name]
        if parent:
            theirs, their_left = _relative(trie, index, test, node, antecedent, side, parent)
            if theirs != EMPTY:
                own, above = count[_node(index, index.hashes[name])], count[_node(index, index.hashes[parent])]
                least = interest[0] * count[theirs]
                by_support = both * above * interest[1] >= least * own
                by_confidence = side > 0 and both * count[their_left] * interest[1] >= least * left
                if not (by_support or by_confidence):
                    return Op.INTEREST.value
    return 0


@inner_kernel
def _relative(
    trie: Trie, index: _Index, test: _Test, node: int, antecedent: int, side: int, other: int
) -> tuple[int, int]:
    """The itemset and the antecedent of the rule with `other` in the place of `side`, or `EMPTY` if it is weak."""
    change, confidence = index.hashes[other] - index.hashes[abs(side)], test.ratios[0]
    theirs = _node(index, index.keys[node] + change)
    if theirs == EMPTY or trie.counts[theirs] < test.large or not test.eligible[other]:
        return EMPTY, EMPTY
    left = _node(index, index.keys[antecedent] + change) if side > 0 else antecedent
    return theirs * (trie.counts[theirs] * confidence[1] >= confidence[0] * trie.counts[left]), left
