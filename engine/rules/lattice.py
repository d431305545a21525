"""Kernels that make rules of tracked itemsets, and judge them.

A rule is a split of a large itemset, stored as three nodes of the buffers: the itemset, the antecedent and the
consequent. Each large itemset is linked to its subsets of one item less, so any simpler rule is a few steps away.
An item's position in an itemset is its depth in the trie, and a set of positions is a bit mask.

A target (see `Roles`) is always at position 0. Taking it out of an itemset leaves its context in its place.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rulefeed.engine.itemsets.buffers import CHILD, EMPTY, ITEM, PARENT, SIBLING, Trie
from rulefeed.engine.kernels.arrays import Bytes, Floats, Ints, Longs
from rulefeed.engine.kernels.jit import claim, inner_kernel, kernel, prefetch, unsigned
from rulefeed.engine.results import Op

NEED, DUE, FIRST_RULE, SEEN = range(4)
ITEMSET, ANTECEDENT, NEXT_RULE, SENT = 0, 1, 2, 4
UNLINKED = 0
NEVER = 2**31 - 1
QUIET = 0  # a verdict besides those of `Op`: there is nothing to send
STANDS = 255  # another: nothing, unless a later test removes the rule
BLOCK, _FEW = 8192, 256
_ROUNDING = 1e-12  # A move of exactly the tolerance, such as 50 to 51, is not beyond it.
ROUNDED_DOWN = 1 - 1e-6
MOST_SLACK = 0.9  # An odometer counts a greater change as 1.


class Lattice(NamedTuple):
    """By node. A split is watched exactly when its antecedent's NEED is under its itemset's DUE.

    NEED is the count that makes a rule confident even after its antecedent has lost a margin. So an unwatched split
    cannot be confident before its itemset's count is DUE, or its antecedent has lost that margin.
    """

    subsets: Ints  # by position: the node without that item
    marks: Ints  # NEED, DUE, and for `wakeups` FIRST_RULE and SEEN
    odometer: Floats  # two for each node; see `wakeups`


class Watched(NamedTuple):
    """By watched rule. A node's rules are chained by 2 × rule + 1 where it is the itemset, + 2 the antecedent."""

    rule: Ints  # its two nodes, its NEXT_RULE in their chains, and the four counts last SENT (0s if unpublished)
    consequent: Ints
    clocks: Ints  # the two odometers that it sleeps by; see `wakeups`
    wake: NDArray[np.float32]
    sides: Ints  # item numbers by position, negated in the consequent
    seq: Longs


class Verdicts(NamedTuple):
    """The rules that need attention: `sizes[b]` of them from the start of block `b` on."""

    rules: Ints
    ops: Bytes
    sizes: Longs


class Tests(NamedTuple):
    large: int
    support: tuple[int, int]  # numerator and denominator; only a context's total is tested against it
    confidence: tuple[int, int]
    improvement: tuple[int, int]
    tolerance: float
    all_rules: bool
    screened: bool  # later tests follow
    forward: bool  # rules end in targets
    unit: int  # what one basket adds to a count that is sent


@kernel
def alarms(trie: Trie, lattice: Lattice, tests: Tests, moved: Ints, due: Ints, fallen: Ints) -> tuple[int, int]:
    """Sort out the moved nodes that are `due`, and those that have `fallen` past their margin. Returns how many."""
    dues = falls = 0
    for node in moved:
        if trie.counts[node] >= max(tests.large, lattice.marks[node, DUE]):
            due[dues] = node
            dues += 1
        if _has_fallen(trie, lattice, tests, node):
            fallen[falls] = node
            falls += 1
    return dues, falls


@inner_kernel
def _has_fallen(trie: Trie, lattice: Lattice, tests: Tests, node: int) -> bool:
    numerator, denominator = tests.confidence
    return bool(trie.counts[node] * numerator <= (lattice.marks[node, NEED] - 1) * denominator)


@kernel
def link(trie: Trie, lattice: Lattice, tests: Tests, contexts: Ints, nodes: Ints, live: bool) -> None:
    """Link large nodes, in ascending order. Their subsets are large too, and so are in the trie.

    `contexts` has by header rank the rank of a target's context, and else -1.
    """
    node, subsets, previous = trie.node, lattice.subsets, EMPTY
    numerator, denominator = tests.confidence
    for own in nodes:
        if lattice.marks[own, DUE] != UNLINKED:
            continue
        item, parent, last = node[own, ITEM], node[own, PARENT], trie.length[own] - 1
        follows = previous != EMPTY and node[previous, PARENT] == parent and node[previous, ITEM] < item
        for position in range(last):
            if subsets[parent, position] == EMPTY:
                subset = trie.single[item]
            else:
                subset = subsets[previous, position] if follows else node[subsets[parent, position], CHILD]
                while node[subset, ITEM] != item and subset != EMPTY:
                    subset = node[subset, SIBLING]
            subsets[own, position] = subset
        subsets[own, last] = trie.single[contexts[item]] if last == 0 and contexts[item] >= 0 else parent
        previous = own
        count = trie.counts[own] - (3 + trie.counts[own] // 12) * live
        need = (count * numerator + denominator - 1) // denominator
        lattice.marks[own, NEED] = need if need > tests.large else 0


@inner_kernel
def _without(subsets: Ints, node: int, length: int, positions: int) -> int:
    for position in range(length - 1, -1, -1):
        if positions >> position & 1:
            node = subsets[node, position]
    return node


@kernel
def watch(
    trie: Trie, lattice: Lattice, tests: Tests, names: Ints, splits: Longs, nodes: Ints, watched: Watched, size: int
) -> tuple[int, int]:
    """Watch the splits of `nodes` that have come due, or whose antecedent has fallen.

    An itemset of n items has `splits[n]` of them, taken in order of the consequent's size. Stops when `watched` is
    full, and returns the number of nodes done and its new size.
    """
    marks = lattice.marks
    for done, node in enumerate(nodes):
        length, due, right, right_size = trie.length[node], NEVER, 1, 1
        if size + splits[length] > len(watched.seq):
            return done, size
        for _ in range(splits[length]):
            antecedent = _without(lattice.subsets, node, length, right)
            need = marks[antecedent, NEED]
            if need >= marks[node, DUE] and antecedent != EMPTY:
                if need > trie.counts[node] and not _has_fallen(trie, lattice, tests, antecedent):
                    due = min(due, need)
                else:
                    watched.consequent[size] = _without(lattice.subsets, node, length, ~right)
                    _add(trie, marks, names, node, antecedent, right, watched, size)
                    size += 1
            right = right << 1 if right_size == 1 else _next_with_as_many_bits(right)
            if right >> length:
                right_size += 1
                right = (1 << right_size) - 1
        marks[node, DUE] = due
    return len(nodes), size


@inner_kernel
def _add(
    trie: Trie, marks: Ints, names: Ints, node: int, antecedent: int, right: int, watched: Watched, rule: int
) -> None:
    row = watched.rule[rule]
    row[ITEMSET], row[NEXT_RULE], marks[node, FIRST_RULE] = node, marks[node, FIRST_RULE], 2 * rule + 1
    row[ANTECEDENT], row[NEXT_RULE + 1] = antecedent, marks[antecedent, FIRST_RULE]
    marks[antecedent, FIRST_RULE] = 2 * rule + 2
    for position in range(trie.length[node] - 1, -1, -1):
        name, node = names[trie.node[node, ITEM]], trie.node[node, PARENT]
        watched.sides[rule, position] = -name if right >> position & 1 else name


@inner_kernel
def _next_with_as_many_bits(mask: int) -> int:
    lowest = mask & -mask
    return ((mask ^ (mask + lowest)) >> 2) // lowest | (mask + lowest)


@kernel
def judge(
    worker: int, tasks: Longs, trie: Trie, lattice: Lattice, tests: Tests, watched: Watched, out: Verdicts
) -> None:
    """Give the rules that are awake their verdicts on support, confidence, improvement and tolerance."""
    odometer, of_total = lattice.odometer, lattice.odometer[2 * EMPTY]
    while True:
        block = claim(tasks)
        if block >= len(out.sizes):
            return
        start = block * BLOCK
        rules, ops = out.rules[start : start + BLOCK], out.ops[start : start + BLOCK]
        consequents, clocks, wakes = watched.consequent[start:], watched.clocks[start:], watched.wake[start:]
        awake = size = 0
        if _sleeps_by_consequent(tests):
            for at in range(len(rules)):
                if odometer[unsigned(2 * consequents[at])] + of_total >= wakes[at]:
                    rules[awake] = start + at
                    awake += 1
        else:
            for at in range(len(rules)):
                if odometer[unsigned(clocks[at, 0])] + odometer[unsigned(clocks[at, 1])] >= wakes[at]:
                    rules[awake] = start + at
                    awake += 1
        for rule in rules[:awake]:  # With no branch to guess wrong, these cache misses overlap.
            prefetch(trie.counts[watched.rule[rule, ITEMSET] :])
            prefetch(trie.counts[watched.rule[rule, ANTECEDENT] :])
        for at in range(awake):
            verdict = _verdict(trie, lattice, tests, watched, rules[at])
            if verdict != QUIET:
                rules[size], ops[size] = rules[at], verdict
                size += 1
        out.sizes[block] = size


@inner_kernel
def _sleeps_by_consequent(tests: Tests) -> bool:
    """Whether every rule does. The longest lists are these, and they are spared the reading and writing of clocks."""
    return tests.all_rules and not tests.forward


@inner_kernel
def _counts(trie: Trie, lattice: Lattice, tests: Tests, watched: Watched, rule: int) -> tuple[int, int, int, int]:
    count, consequent = trie.counts, watched.consequent[rule]
    total = count[lattice.subsets[consequent, 0] if tests.forward else EMPTY]
    return count[watched.rule[rule, ITEMSET]], count[watched.rule[rule, ANTECEDENT]], count[consequent], total


@inner_kernel
def _verdict(trie: Trie, lattice: Lattice, tests: Tests, watched: Watched, rule: int) -> int:
    """Also sets when the rule wakes. Any simpler rule can flip one that improves on them all, so that stays awake."""
    both, left, right, total = _counts(trie, lattice, tests, watched, rule)
    sent = watched.rule[rule, SENT:]
    published, slack, verdict = sent[0] > 0, 0.0, QUIET
    if both < tests.large or both * tests.support[1] < tests.support[0] * total:
        slack, verdict = np.inf, Op.SUPPORT.value * published
    elif both * tests.confidence[1] < tests.confidence[0] * left:
        slack, verdict = np.inf, Op.CONFIDENCE.value * published
    elif not tests.all_rules and not _improves(trie, lattice, tests, watched, rule):
        return Op.IMPROVEMENT.value if published else QUIET
    else:
        drift = _drift(sent, both, left, right, total, tests) if published else np.inf
        if drift > tests.tolerance + _ROUNDING:
            drift, verdict = 0, Op.CHANGED.value if published else Op.ADDED.value
        elif tests.screened:
            verdict = STANDS
        if tests.all_rules and not tests.screened:
            slack = max((tests.tolerance - drift) / (1 + tests.tolerance), 0.5 / total)  # No tick is smaller.
    if tests.forward:
        _sleep(lattice, tests, watched, rule, 2 * watched.consequent[rule] + 1, 2 * EMPTY + 1, 0.5)
    else:
        _sleep(lattice, tests, watched, rule, 2 * watched.consequent[rule], 2 * EMPTY, slack)
    return verdict


@inner_kernel
def _sleep(lattice: Lattice, tests: Tests, watched: Watched, rule: int, clock: int, other: int, slack: float) -> None:
    if not _sleeps_by_consequent(tests):
        watched.clocks[rule, 0], watched.clocks[rule, 1] = clock, other
    watched.wake[rule] = (lattice.odometer[clock] + lattice.odometer[other] + slack) * ROUNDED_DOWN


@inner_kernel
def _improves(trie: Trie, lattice: Lattice, tests: Tests, watched: Watched, rule: int) -> bool:
    """Whether the rule beats each one with the same consequent and less on the left, in exact integers.

    If not, it sleeps until the first that it does not beat may have lost enough confidence.
    """
    node, count = watched.rule[rule, ITEMSET], trie.counts
    length, left = trie.length[node], 0
    for position in range(length):
        left |= (watched.sides[rule, position] > 0) << position
    numerator, denominator = tests.improvement
    both, antecedent, dropped = count[node], count[watched.rule[rule, ANTECEDENT]], left
    while dropped:
        simpler = _without(lattice.subsets, node, length, dropped)
        simpler_left = _without(lattice.subsets, node, length, dropped | ~left)
        simpler_both, simpler_antecedent = count[simpler], count[simpler_left]
        gain, scale = both * simpler_antecedent - simpler_both * antecedent, antecedent * simpler_antecedent
        if gain <= 0 or _is_less(gain, scale, numerator, denominator):
            slack = 1 - (both / antecedent - numerator / denominator) * simpler_antecedent / simpler_both
            _sleep(lattice, tests, watched, rule, 2 * simpler, 2 * simpler_left, min(slack - _ROUNDING, MOST_SLACK))
            return False
        dropped = (dropped - 1) & left
    return True


@inner_kernel
def _is_less(top: int, bottom: int, numerator: int, denominator: int) -> bool:
    """Whether one fraction is under another, exactly. Floats decide unless it is close: the products could overflow."""
    left, right = float(top) * denominator, float(bottom) * numerator
    if abs(left - right) > _ROUNDING * right:
        return left < right
    whole, rest = divmod(np.uint64(bottom), np.uint64(denominator))
    beyond = top - numerator * int(np.int64(whole))
    return bool(beyond < 0 or min(beyond, denominator) * denominator < numerator * np.int64(rest))


@inner_kernel
def _drift(sent: Ints, both: int, left: int, right: int, total: int, tests: Tests) -> float:
    """The largest relative move of support, confidence and lift. With no tolerance, any change in a count is 1."""
    if tests.tolerance == 0:
        unit = tests.unit
        same = both * unit == sent[0] and left * unit == sent[1] and right * unit == sent[2] and total * unit == sent[3]
        return 0.0 if same else 1.0
    support, confidence = both * sent[3] / (sent[0] * total), both * sent[1] / (sent[0] * left)
    lift = confidence * (total * sent[2] / (sent[3] * right))
    return float(max(abs(support - 1), abs(confidence - 1), abs(lift - 1)))


@kernel
def gather(out: Verdicts) -> int:
    """Close the gaps between the blocks. Returns the number of verdicts."""
    size = 0
    for block in range(len(out.sizes)):
        for at in range(block * BLOCK, block * BLOCK + out.sizes[block]):
            out.rules[size], out.ops[size] = out.rules[at], out.ops[at]
            size += 1
    return size


class Report(NamedTuple):
    """A row of sides and of counts for each of `rules`. If they are being sent, their `ops` and the first `seq`."""

    rules: Ints
    sides: Ints
    counts: Ints
    ops: Bytes
    seq: int


@kernel
def report(
    worker: int, tasks: Longs, trie: Trie, lattice: Lattice, tests: Tests, watched: Watched, out: Report
) -> None:
    """Fill in the counts as they are now, and remember those that are sent. A removal gets those last sent."""
    while True:
        start = claim(tasks) * _FEW
        if start >= len(out.rules):
            return
        for rule in out.rules[start : start + _FEW]:
            prefetch(watched.sides[rule])
            prefetch(watched.seq[rule:])
            prefetch(trie.counts[watched.rule[rule, ITEMSET] :])
            prefetch(trie.counts[watched.rule[rule, ANTECEDENT] :])
        for row in range(start, min(start + _FEW, len(out.rules))):
            rule, counts = out.rules[row], out.counts[row]
            for position in range(out.sides.shape[1]):
                out.sides[row, position] = watched.sides[rule, position]
            for column, count in enumerate(_counts(trie, lattice, tests, watched, rule)):
                counts[column] = count * tests.unit
            if len(out.ops):
                sent, watched.seq[rule] = watched.rule[rule, SENT:], out.seq + row
                for column in range(4):
                    if out.ops[row] <= Op.CHANGED.value:
                        sent[column] = counts[column]
                    else:
                        counts[column], sent[column] = sent[column], 0
