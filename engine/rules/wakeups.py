"""Which rules a batch can have flipped. The others sleep, and are not judged.

A rule wakes when its itemset or its antecedent moves, unless it is unpublished and only its antecedent rose.

Consequents and the total move in nearly every batch, by too little to matter, so node n has an odometer of its relative
changes, at place 2n. A rule sleeps by two of them, and its `wake` is the sum of their readings at which its verdict
could change; 0 wakes it at once. They are those of its consequent and the total, for the tolerance, or else those of
another rule that explains it, for as long as that does.

In a view that looks forward, all that a rule depends on is owned by its target or by the target's context. The target's
odometer at 2n + 1 goes up by 1 whenever one of those is touched, and a rule that none explains sleeps for half of that.
"""

from rulefeed.engine.itemsets.buffers import Trie
from rulefeed.engine.kernels.arrays import Ints, Longs
from rulefeed.engine.kernels.jit import claim, inner_kernel, kernel, prefetch
from rulefeed.engine.rules.lattice import FIRST_RULE, NEXT_RULE, SEEN, SENT, Lattice, Watched

_BLOCK = 1024


@kernel
def rouse(worker: int, tasks: Longs, trie: Trie, lattice: Lattice, watched: Watched, longest: int, moved: Ints) -> None:
    """Turn the odometers of the moved nodes of up to `longest` items, and wake the rules of all. `moved` is used up."""
    while True:
        start = claim(tasks) * _BLOCK
        if start >= len(moved):
            return
        _rouse(trie, lattice, watched, longest, moved[start : start + _BLOCK])


@inner_kernel
def _rouse(trie: Trie, lattice: Lattice, watched: Watched, longest: int, moved: Ints) -> None:
    """Here a link is doubled, and has 1 added if its node's count fell."""
    marks, links = lattice.marks, moved
    for at, node in enumerate(moved):
        count, seen = trie.counts[node], marks[node, SEEN]
        links[at], marks[node, SEEN] = 2 * marks[node, FIRST_RULE] + (count < seen), count
        if trie.length[node] <= longest:
            lattice.odometer[2 * node] += min(abs(count - seen) / max(min(count, seen), 1), 1)
    while len(links):  # All chains advance together, so that their cache misses overlap.
        size = 0
        for link in links:
            links[size] = link - 2
            size += link > 1
        links = links[:size]
        for link in links:
            prefetch(watched.rule[link >> 2])
        for at, link in enumerate(links):
            rule, is_antecedent, fell = link >> 2, link >> 1 & 1, link & 1
            links[at] = 2 * watched.rule[rule, NEXT_RULE + is_antecedent] + fell
            if fell or not is_antecedent or watched.rule[rule, SENT]:
                watched.wake[rule] = 0
