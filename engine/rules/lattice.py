"""Which splits of the large itemsets are watched.

A rule is a split of a large itemset. Each large itemset is linked to its subsets of one item less, so any simpler rule
is a few steps away. An item's position in an itemset is its depth in the trie, and a set of positions is a bit mask.
A target (see `Contexts`) is always at position 0, and taking it out of an itemset leaves its context in its place.

Each antecedent has a *need*: the count that makes a rule confident even after the antecedent has lost a margin. A split
is watched once its itemset has reached that need. So an unwatched split cannot be confident before its itemset has
risen to its antecedent's need, or its antecedent has lost the margin.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rulefeed.engine.itemsets.buffers import EMPTY, Trie, child_from
from rulefeed.engine.kernels.arrays import Ints, Longs
from rulefeed.engine.kernels.jit import inner_kernel, kernel, prefetch
from rulefeed.engine.rules.watched import Watched

NEVER = 2**31 - 1
_AHEAD = 32
MARKS = np.dtype(
    [
        ("need", np.int32),  # as an antecedent
        ("level", np.int32),  # as an itemset: one more than the highest count at which its splits were looked at
        ("due", np.int32),  # the least need among its unwatched splits
    ]
)


class Lattice(NamedTuple):
    """By node, and all 0 until the node is first large and is linked.

    Invariant: a split is watched exactly when its antecedent's need is under its itemset's level.
    """

    subsets: Ints  # by position: the node without that item
    marks: NDArray[np.void]  # of `MARKS`


class Needs(NamedTuple):
    """What needs are made from."""

    large: int
    confidence: tuple[int, int]  # a numerator and a denominator
    has_margin: bool  # A view that will follow no batch needs none.


@inner_kernel
def _need(count: int, needs: Needs) -> int:
    """The margin is a twelfth of the count and 3 more. A need that any large itemset meets is 0."""
    numerator, denominator = needs.confidence
    least = int(count) - (3 + int(count) // 12) * needs.has_margin
    need = (least * numerator + denominator - 1) // denominator
    return need if need > needs.large else 0


@kernel
def find_due(counts: Ints, marks: NDArray[np.void], needs: Needs, moved: Ints, due: Ints) -> tuple[int, bool]:
    """List the moved nodes that have a split to watch. Returns their number, and whether any has lost its margin."""
    numerator, denominator = needs.confidence
    size, has_fallen = 0, False
    for at, node in enumerate(moved):
        prefetch(marks[moved[min(at + _AHEAD, len(moved) - 1)] :])
        due[size] = node
        size += counts[node] >= max(needs.large, marks[node]["due"])
        has_fallen |= counts[node] * numerator <= (marks[node]["need"] - 1) * denominator
    return size, has_fallen


@kernel
def renew_margins(counts: Ints, marks: NDArray[np.void], needs: Needs) -> None:
    """Lower each need so that its antecedent has a whole margin again."""
    for node, count in enumerate(counts):
        if marks[node]["need"]:
            marks[node]["need"] = min(marks[node]["need"], _need(count, needs))


@kernel
def link(trie: Trie, lattice: Lattice, needs: Needs, contexts: Ints, nodes: Ints) -> bool:
    """Link large nodes, in ascending order. Returns False if a subset of one is not tracked."""
    records, subsets, previous = trie.nodes, lattice.subsets, EMPTY
    for node in nodes:
        if lattice.marks[node]["level"]:
            continue
        item, parent, last = records[node]["item"], records[node]["parent"], int(trie.length[node]) - 1

        # The subsets of an earlier sibling are earlier siblings of this node's, so the search can start at them.
        follows = previous != EMPTY and records[previous]["parent"] == parent and records[previous]["item"] < item
        for position in range(last):
            if subsets[parent, position] == EMPTY:
                subsets[node, position] = trie.single[item]
            else:
                start = subsets[previous, position] if follows else records[subsets[parent, position]]["child"]
                subsets[node, position] = child_from(trie, start, item)
                if subsets[node, position] == EMPTY:
                    return False
        subsets[node, last] = trie.single[contexts[item]] if last == 0 and contexts[item] >= 0 else parent
        lattice.marks[node]["need"], previous = _need(trie.counts[node], needs), node
    return True


@inner_kernel
def without(subsets: Ints, node: int, length: int, positions: int) -> int:
    """The node of an itemset less its items at some positions."""
    for position in range(length - 1, -1, -1):
        if positions >> position & 1:
            node = subsets[node, position]
    return node


class Splitting(NamedTuple):
    """What `watch` needs besides the trie and the lattice."""

    names: Ints  # by item
    splits: Longs  # by length: how many splits an itemset has. They are taken in order of the consequent's size.
    old_needs: Ints  # by node, if the needs have just been lowered, and else empty


@kernel
def watch(trie: Trie, lattice: Lattice, how: Splitting, nodes: Ints, watched: Watched, size: int) -> tuple[int, int]:
    """Watch the splits of `nodes` that have reached their need, until `watched` is full.

    Returns the number of nodes done, and the new number of rules.
    """
    marks = lattice.marks
    for done, node in enumerate(nodes):
        length, due, right, right_size = int(trie.length[node]), NEVER, 1, 1
        if size + how.splits[length] > len(watched.rules):
            return done, size
        old_level = marks[node]["level"]
        level = max(old_level, trie.counts[node] + 1)
        for _ in range(how.splits[length]):
            antecedent = without(lattice.subsets, node, length, right)
            need = marks[antecedent]["need"]
            old_need = how.old_needs[antecedent] if len(how.old_needs) else need
            if need >= level:
                due = min(due, need)
            elif old_need >= old_level and antecedent != EMPTY:  # A context leaves nothing, and is no consequent.
                _add(trie, lattice.subsets, how.names, (node, antecedent, right), watched, size)
                size += 1
            right = right << 1 if right_size == 1 else _next_with_as_many_bits(right)
            if right >> length:
                right_size += 1
                right = (1 << right_size) - 1
        marks[node]["level"], marks[node]["due"] = level, due
    return len(nodes), size


@inner_kernel
def _add(trie: Trie, subsets: Ints, names: Ints, split: tuple[int, int, int], watched: Watched, row: int) -> None:
    node, antecedent, right = split
    guard, rule, length = watched.guards[row], watched.rules[row], int(trie.length[node])
    guard["itemset"], guard["antecedent"], rule["right"] = node, antecedent, right
    rule["consequent"] = consequent = without(subsets, node, length, ~right)
    rule["context"] = without(subsets, consequent, int(trie.length[consequent]), -1)
    for position in range(length - 1, -1, -1):
        name, node = names[trie.nodes[node]["item"]], trie.nodes[node]["parent"]
        watched.sides[row, position] = -name if right >> position & 1 else name


@inner_kernel
def _next_with_as_many_bits(mask: int) -> int:
    lowest = mask & -mask
    return ((mask ^ (mask + lowest)) >> 2) // lowest | (mask + lowest)
