"""The test behind `alpha`: Webb's significant rules (2007), with layered critical values (2008).

A rule must beat, by Fisher's one-sided exact test, each rule with one antecedent item less and the rule with
none. Rules of k items share alpha / 2^(k − 1) equally among all that the large items could form. Both depend on
the current counts alone, and the test is exact at any count.
"""

import math
from typing import NamedTuple

import numpy as np

from rulefeed.engine.itemsets.buffers import EMPTY, Trie
from rulefeed.engine.itemsets.large import LargeItemsets
from rulefeed.engine.kernels.arrays import Bytes, Floats, Ints, Longs
from rulefeed.engine.kernels.jit import claim, in_parallel, inner_kernel, kernel
from rulefeed.engine.results import Op
from rulefeed.engine.rules.lattice import ANTECEDENT, ITEMSET, Lattice, Watched

_BLOCK = 1024


class _Test(NamedTuple):
    critical: Floats  # by length: the log of the largest p-value that passes
    log_factorial: Floats
    layers: int
    forward: bool


class Significance:
    def __init__(self, alpha: float) -> None:
        self._log_alpha = math.log(alpha) if alpha else -math.inf
        self._critical = self._log_factorial = np.zeros(0)

    def recalibrate(self, itemsets: LargeItemsets, splits: Longs) -> bool:
        """Set the critical values, and say whether they moved. An itemset of n items has `splits[n]` rules.

        The number of large items is rounded up to four leading bits, so that they seldom do.
        """
        items = itemsets.large_items()
        step = 1 << max(items.bit_length() - 4, 0)
        items = math.ceil(items / step) * step
        tested = (2**length * math.comb(items, length) * rules // 2 for length, rules in enumerate(splits.tolist()))
        old, self._critical = self._critical, np.array([self._log_alpha - math.log(max(n, 1)) for n in tested])
        return not np.array_equal(old, self._critical)

    def objections(self, itemsets: LargeItemsets, lattice: Lattice, watched: Watched, rules: Ints) -> Bytes:
        """For each of these watched rules, `SIGNIFICANCE` if chance explains it, and else 0."""
        if len(self._log_factorial) < itemsets.students + 4:
            self._log_factorial = np.append(0, np.log(np.arange(1, 2 * itemsets.students + 4)).cumsum())
        test = _Test(self._critical, self._log_factorial, itemsets.roles.layers, itemsets.forward)
        failed = np.zeros(len(rules), np.uint8)
        arguments = itemsets.buffers.trie, lattice.subsets, watched, test, rules, failed
        in_parallel(_screen, *arguments, worth_it=len(rules) > 4 * _BLOCK)
        return failed


@kernel
def _screen(
    worker: int, tasks: Longs, trie: Trie, subsets: Ints, watched: Watched, test: _Test, rules: Ints, failed: Bytes
) -> None:
    count = trie.counts
    while True:
        start = claim(tasks) * _BLOCK
        if start >= len(rules):
            return
        for at, rule in enumerate(rules[start : start + _BLOCK]):
            node, antecedent = watched.rule[rule, ITEMSET], watched.rule[rule, ANTECEDENT]
            marked, place = watched.consequent[rule], int(test.forward)  # A context comes first in an antecedent.
            among = subsets[marked, 0] if test.forward else EMPTY
            for position in range(-1, trie.length[node] if trie.length[antecedent] > place + 1 else 0):
                if position >= 0:
                    if watched.sides[rule, position] < 0:
                        continue
                    marked, among, place = subsets[node, position], subsets[antecedent, place], place + 1
                limit = test.critical[trie.length[node]]
                if not _is_unlikely(count[node], count[antecedent], count[marked], count[among], limit, test):
                    failed[start + at] = Op.SIGNIFICANCE.value
                    break


@inner_kernel
def _is_unlikely(hits: int, drawn: int, marked: int, total: int, limit: float, test: _Test) -> bool:
    """Whether the log of the chance is at most `limit` that `drawn` of `total` hold `hits` or more of `marked`."""
    misses, others, neither, f = drawn - hits, marked - hits, total - marked - drawn + hits, test.log_factorial
    if test.layers > 1:  # The test counts whole students, each cell rounded against the rule.
        hits, misses = hits // test.layers, -(-misses // test.layers)
        neither, others = neither // test.layers, -(-others // test.layers)
    if hits * neither <= misses * others:
        return False
    margins = f[hits + misses] + f[others + neither] + f[hits + others] + f[misses + neither]
    room = limit - margins + f[hits] + f[misses] + f[others] + f[neither] + f[hits + misses + others + neither]
    if room < 0 or room > 22:  # The tail has under e^22 terms, and none is above the first.
        return bool(room > 0)
    left, term = math.exp(room) - 1, 1.0
    for more in range(min(misses, others)):
        ratio = (misses - more) * (others - more) / ((hits + more + 1) * (neither + more + 1))
        if left < 0 or term * ratio < left * (1 - ratio):  # Ratios fall, so the rest is under a geometric series.
            break
        term *= ratio
        left -= term
    return left >= 0
