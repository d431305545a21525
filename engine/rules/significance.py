"""Fisher's exact test, and that of `alpha`: Webb's significant rules (2007), with layered critical values (2008).

A rule must beat, by Fisher's one-sided exact test, each rule with one antecedent item less and the rule with none.
Rules of k items share alpha / 2^(k − 1) equally among all that the large items could form. Both depend on the current
counts alone, and the test is exact at any count.

A *table* has four cells: the hits, who hold the antecedent and the consequent; the misses, who hold the antecedent
alone; the others, who hold the consequent alone; and those who hold neither. Its p-value can only fall as the hits or
neither grow, and only rise as the misses or the others do. So one corner of a box of tables speaks for the whole box.
"""

import math
from collections.abc import Iterable
from functools import cache

import numpy as np

from rulefeed.engine.itemsets.contexts import Contexts
from rulefeed.engine.kernels.arrays import Floats
from rulefeed.engine.kernels.jit import inner_kernel, kernel

Table = tuple[int, int, int, int]

_MARGINS = 1 / 8, 1 / 32, 1 / 128  # the shares by which the counts are tried to move, widest first


def rounded_up(items: int) -> int:
    """The number of large items that the test assumes. It has four leading bits, so that it seldom changes."""
    step = 1 << max(items.bit_length() - 4, 0)
    return math.ceil(items / step) * step


def critical_values(alpha: float, items: int, contexts: Contexts, lengths: Iterable[int]) -> Floats:
    """For a rule of each length, the log of the largest p-value that passes."""
    tested = (2**length * math.comb(items, length) * contexts.ways_to_split(length) // 2 for length in lengths)
    return np.array([math.log(alpha) - math.log(max(rules, 1)) if alpha else -math.inf for rules in tested])


@cache
def log_factorials() -> Floats:
    """Those of the usual counts. Looking one up is ten times as quick as computing it."""
    return np.append(0, np.log(np.arange(1, 2**16)).cumsum(dtype=np.longdouble)).astype(float)


def log_p_values(cells: Floats) -> Floats:
    """The log of the p-value of each column of hits, misses, others and neither."""
    logs = np.empty(cells.shape[1])
    _log_p_values(cells.astype(np.int64), log_factorials(), logs)
    return logs


@kernel
def _log_p_values(cells: np.ndarray, factorials: Floats, logs: Floats) -> None:
    """Terms fall away from the mean, so below it the other tail is the one to sum."""
    for column in range(len(logs)):
        table = hits, misses, others, neither = cells[0, column], cells[1, column], cells[2, column], cells[3, column]
        if hits == 0 or neither == 0:
            logs[column] = 0
        elif hits * neither > misses * others:
            logs[column] = _log_chance(table, factorials) + math.log(_tail(table))
        else:
            table = misses + 1, hits - 1, neither - 1, others + 1
            logs[column] = math.log1p(-math.exp(_log_chance(table, factorials)) * _tail(table))


@inner_kernel
def is_significant(table: Table, critical: float, factorials: Floats) -> bool:
    """Whether the hits are above their mean, with a p-value whose log is at most `critical`."""
    hits, misses, others, neither = table
    if hits <= 0 or neither <= 0 or hits * neither <= misses * others:
        return False
    room = critical - _log_chance(table, factorials)
    if room < 0:
        return False
    # Each term of the tail is a smaller share of the one before, so the tail is under a geometric series.
    ratio = misses * others / ((hits + 1) * (neither + 1))
    return room * (1 - ratio) >= ratio or room >= math.log(_tail(table))


@inner_kernel
def _log_chance(table: Table, factorials: Floats) -> float:
    """The log of the chance of exactly this table, given its margins."""
    hits, misses, others, neither = table
    log = -_log_factorial(hits + misses + others + neither, factorials)
    log += _log_factorial(hits + misses, factorials) - _log_factorial(hits, factorials)
    log += _log_factorial(misses + neither, factorials) - _log_factorial(misses, factorials)
    log += _log_factorial(hits + others, factorials) - _log_factorial(others, factorials)
    return log + _log_factorial(others + neither, factorials) - _log_factorial(neither, factorials)


@inner_kernel
def _log_factorial(number: int, factorials: Floats) -> float:
    return float(factorials[number]) if number < len(factorials) else math.lgamma(number + 1)


@inner_kernel
def _tail(table: Table) -> float:
    """The chance of so many hits or more, as a multiple of the chance of exactly so many."""
    hits, misses, others, neither = table
    tail = term = 1.0
    while term > 1e-17 * tail:
        term *= misses * others / ((hits + 1) * (neither + 1))
        hits, misses, others, neither, tail = hits + 1, misses - 1, others - 1, neither + 1, tail + term
    return tail


@inner_kernel
def verdict_at(counts: Table, margin: float, layers: int, critical: float, factorials: Floats) -> bool:
    """The test's verdict after the counts have moved by a share, in the rule's favour, or if negative against it.

    `counts` are those of the rule's itemset and antecedent, and those of the simpler rule's. Each cell moves by that
    share of the largest count that it is made from. The test counts whole students, each cell rounded against the rule.
    """
    both, left, marked, among = counts
    hits, misses = both + int(margin * both), max(left - both - int(margin * left), 0)
    others, neither = max(marked - both - int(margin * marked), 0), among - marked - left + both + int(margin * among)
    if layers > 1:
        hits, misses, others, neither = hits // layers, -(-misses // layers), -(-others // layers), neither // layers
    return is_significant((hits, misses, others, neither), critical, factorials)


@inner_kernel
def slack_of(passes: bool, counts: Table, layers: int, critical: float, factorials: Floats) -> float:
    """How far the four counts may drift before that verdict can change."""
    for margin in _MARGINS:
        if verdict_at(counts, -margin if passes else margin, layers, critical, factorials) == passes:
            return margin / (1 + margin)
    return 0.0
