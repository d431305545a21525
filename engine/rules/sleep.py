"""Rules sleep until a batch can have changed their verdicts. docs/algorithm.md has the proof.

A node's *drift* is the sum of all the relative moves of its count. Each test that a rule is put to reads the rule's own
two counts and two others. With its verdict it gives its *slack*: how much those four may drift, in all, before the
verdict can change. A *guard* holds the four nodes, and the limit that their drifts reach when the slack is used up.

A rule that fails needs the guards of one failed test, and a rule that holds those of all its tests. The first guard is
in the rule's row, and the further ones in a table of their own.

Drifts are whole numbers, `_UNIT` to 1, and wrap around at 2^32. Every guard is read after every batch, and a batch adds
far less than 2^31 to it, so the sign of a difference is never in doubt.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rulefeed.engine.kernels.arrays import Ints, Longs, Words, grown
from rulefeed.engine.kernels.jit import claim, in_parallel, inner_kernel, kernel, prefetch, unsigned
from rulefeed.engine.rules.watched import GUARD, Watched

ANY_SLACK = 0.9
"""The most slack that a test may have. A greater move of one count is recorded as 1, which is more."""

NOTE = np.dtype([("first", np.int32), ("second", np.int32), ("slack", np.float64)])
"""What one test says: the two other nodes that it read, and its slack."""

_UNIT = 2**24
_MOST_GUARDS = 32  # A rule that needs more is cheaper to judge in every batch.
_UNTRACKED = 2**16  # Itemsets that have no node share so many drifts, which come before those of the nodes.
_BLOCK, _AHEAD = 16_384, 32
_FURTHER = np.dtype(
    [
        ("rule", np.int32),  # -1 while the guard is not in use
        ("next", np.int32),  # the same rule's next guard, or 0
        *GUARD.descr,
    ]
)


class Drifts(NamedTuple):
    """Invariant: a node's drift has grown by at least |log(new count / old count)|, or by 1, in each batch."""

    by_node: NDArray[np.uint32]  # from `_UNTRACKED` on
    counted: Ints  # by node: its count when its drift was last brought up to date
    shared: int  # that of the large count, which every guard includes
    further: NDArray[np.void]  # of `_FURTHER`, from row 1 on
    next_further: Longs  # for `claim`: its first unused row


class Sleep:
    """One view's drifts and further guards."""

    def __init__(self, counts: Ints) -> None:
        by_node = np.zeros(_UNTRACKED + len(counts), np.uint32)
        self.drifts = Drifts(by_node, counts.copy(), 0, np.zeros(1, _FURTHER), np.array([1, 1]))

    def make_room(self, nodes: int, new_rules: int) -> None:
        """A rule that finds no room for its further guards stays awake, and gets it in the next batch."""
        by_node, counted, shared, further, next_further = self.drifts
        wanted = int(next_further[0])
        if wanted > len(further):
            next_further[0] = len(further)
        further = grown(further, wanted + new_rules + _MOST_GUARDS)
        self.drifts = Drifts(grown(by_node, _UNTRACKED + nodes), grown(counted, nodes), shared, further, next_further)

    def record(self, counts: Ints, moved: Ints) -> None:
        """Add the moves of these distinct nodes to their drifts."""
        _record(self.drifts, counts, moved)

    def record_large(self, old: int, new: int) -> None:
        """The large count has moved. Tests measure from half a unit under it, where no count can lie."""
        step = min(abs(new - old) * _UNIT * 2 // (2 * min(old, new) - 1) + 1, _UNIT)
        self.drifts = self.drifts._replace(shared=(self.drifts.shared + step) % 2**32)

    def record_arrivals(self, keys: Words) -> None:
        """The itemsets with these keys have just got nodes. This wakes the rules that counted on their having none."""
        self.drifts.by_node[keys % _UNTRACKED] += _UNIT

    def wake_by_further_guards(self, watched: Watched) -> None:
        used = min(int(self.drifts.next_further[0]), len(self.drifts.further))
        if used > 1:
            block = min(_BLOCK, used // 4 + 1)
            in_parallel(_read_further, self.drifts, watched.guards, used, block, worth_it=used > 4 * _BLOCK)


@kernel
def _record(drifts: Drifts, counts: Ints, moved: Ints) -> None:
    for at, node in enumerate(moved):
        soon = moved[min(at + _AHEAD, len(moved) - 1)]
        prefetch(drifts.counted[soon:])
        prefetch(drifts.by_node[_UNTRACKED + soon :])
        new, old = counts[node], drifts.counted[node]
        least = max(min(new, old), 1)
        drifts.by_node[_UNTRACKED + node] += min((abs(new - old) * _UNIT + least - 1) // least, _UNIT)
        drifts.counted[node] = new


@inner_kernel
def gap(one: float, other: float) -> float:
    """A drift that is too small to carry one of two quantities past the other: |log(one / other)| or a little less."""
    return abs(one - other) / max(one, other, 1e-300)


@inner_kernel
def untracked(key: np.uint64) -> int:
    """What stands in a note for an itemset that has no node."""
    return int(np.int64(key % np.uint64(_UNTRACKED))) - _UNTRACKED


@inner_kernel
def note(notes: NDArray[np.void], noted: int, first: int, second: int, slack: float) -> int:
    """Add a note to so many. Returns their new number."""
    notes[noted]["first"], notes[noted]["second"], notes[noted]["slack"] = first, second, slack
    return noted + 1


@inner_kernel
def is_awake(drifts: Drifts, guard: np.void) -> bool:
    return bool(np.int32(_total(drifts, guard) - np.int64(guard["limit"])) > 0)


@inner_kernel
def put_to_sleep(drifts: Drifts, watched: Watched, rule: int, notes: NDArray[np.void], noted: int) -> None:
    """Give a rule a guard for each of the first `noted` notes. It keeps the rows of further guards that it has had."""
    guard, further = watched.guards[rule], drifts.further
    _set(drifts, guard, notes[0])
    previous, row, done = 0, watched.rules[rule]["further"], 1
    while row or done < noted <= _MOST_GUARDS:
        if not row:
            row = claim(drifts.next_further)
            if row >= len(further):
                break
            if previous:
                further[previous]["next"] = row
            else:
                watched.rules[rule]["further"] = row
        further[row]["rule"] = -1
        if done < noted:
            other = further[row]
            other["rule"], other["itemset"], other["antecedent"] = rule, guard["itemset"], guard["antecedent"]
            _set(drifts, other, notes[done])
            done += 1
        previous, row = row, further[row]["next"]
    if done < noted:
        _wake(drifts, guard)


@inner_kernel
def _set(drifts: Drifts, guard: np.void, test: np.void) -> None:
    guard["first"], guard["second"] = test["first"], test["second"]
    renew(drifts, guard, test["slack"])


@inner_kernel
def renew(drifts: Drifts, guard: np.void, slack: float) -> None:
    """The slack is rounded down, and a unit more. With none, the rule wakes as soon as any of the four counts moves."""
    guard["limit"] = _total(drifts, guard) + max(int(min(slack, ANY_SLACK) * _UNIT) - 1, 0)


@inner_kernel
def _wake(drifts: Drifts, guard: np.void) -> None:
    guard["limit"] = _total(drifts, guard) - 1


@inner_kernel
def _total(drifts: Drifts, guard: np.void) -> int:
    by_node = drifts.by_node
    of_rule = by_node[unsigned(_UNTRACKED + guard["itemset"])] + by_node[unsigned(_UNTRACKED + guard["antecedent"])]
    of_others = by_node[unsigned(_UNTRACKED + guard["first"])] + by_node[unsigned(_UNTRACKED + guard["second"])]
    return int(np.int64(of_rule + of_others)) + drifts.shared


@kernel
def _read_further(worker: int, tasks: Longs, drifts: Drifts, guards: NDArray[np.void], used: int, block: int) -> None:
    while True:
        start = 1 + claim(tasks) * block
        if start >= used:
            break
        for row in range(start, min(start + block, used)):
            further = drifts.further[unsigned(row)]
            if is_awake(drifts, further) and further["rule"] >= 0:
                _wake(drifts, guards[further["rule"]])
