"""The textbook's rules, from cold: every confident split of a large itemset, with one item as the consequent.

A watchlist gives the same rules. But it first makes a record of each, to judge it by further tests and to follow it
through batches, and on dense data that takes longer than mining.
"""

import numpy as np

from rulefeed.engine.itemsets.buffers import EMPTY, Trie
from rulefeed.engine.itemsets.large import LargeItemsets
from rulefeed.engine.kernels.arrays import Ints
from rulefeed.engine.kernels.jit import kernel, unsigned
from rulefeed.engine.results import Rules, scale
from rulefeed.engine.rules.criteria import Criteria, confidence_test, criteria_of
from rulefeed.engine.rules.lattice import MARKS, Lattice, Needs, link
from rulefeed.engine.vocabulary import Vocabulary


def textbook_rules(view: str, itemsets: LargeItemsets, items: Vocabulary) -> Rules | None:
    """`None` if the settings ask for more than that, or if so many rules might pass a limit."""
    settings, buffers, contexts = itemsets.thresholds.settings, itemsets.buffers, itemsets.contexts()
    is_filtered = settings.antecedents or settings.consequents or itemsets.roles.rivals
    if not settings.all_rules or settings.max_consequent > 1 or is_filtered:
        return None
    splits = int(buffers.trie.length[: buffers.size].sum(dtype=np.int64))
    if splits * buffers.longest > 4 * settings.max_itemsets:
        return None
    criteria = criteria_of(itemsets.thresholds, itemsets.large, contexts.support)
    lattice = Lattice(np.zeros((buffers.size, buffers.longest), np.int32), np.zeros(buffers.size, MARKS))
    nodes = np.arange(1, buffers.size, dtype=np.int32)
    link(buffers.trie, lattice, Needs(criteria.large, criteria.confidence, False), contexts.of, nodes)
    sides, counts = np.empty((splits, buffers.longest), np.int32), np.empty((splits, 4), np.int32)
    size = _list_confident(buffers.trie, lattice.subsets, itemsets.names, criteria, sides, counts)
    if (unit := scale(view) // itemsets.roles.layers) > 1:
        counts[:size] *= unit
    return Rules(view, sides[:size], counts[:size], items)


@kernel
def _list_confident(trie: Trie, subsets: Ints, names: Ints, criteria: Criteria, sides: Ints, counts: Ints) -> int:
    """Fill rows of `Rules.sides` and `Rules.counts`, and return their number. There is room for every split."""
    size = 0
    for node in range(1, len(subsets)):
        length, both = int(trie.length[node]), np.int64(trie.counts[node])
        for right in range(length if length > 1 else 0):  # the consequent's position
            left = np.int64(trie.counts[unsigned(subsets[node, right])])
            if not confidence_test(int(both), int(left), criteria)[0]:
                continue
            ancestor = node
            for position in range(length - 1, -1, -1):
                item, ancestor = trie.nodes[unsigned(ancestor)]["item"], trie.nodes[unsigned(ancestor)]["parent"]
                sides[size, position] = -names[unsigned(item)] if position == right else names[unsigned(item)]
                if position == right:
                    counts[size, 2] = trie.counts[unsigned(trie.single[unsigned(item)])]
            for position in range(length, sides.shape[1]):
                sides[size, position] = 0
            counts[size, 0], counts[size, 1], counts[size, 3] = both, left, trie.counts[EMPTY]
            size += 1
    return size
