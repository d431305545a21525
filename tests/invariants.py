"""What must hold inside the engine after every batch."""

from collections import Counter

import oracle

from rulefeed.engine.itemsets import buffers, fufp


def check(live):
    """Compare a view's structures with its baskets. The oracle's rules show that those are right."""
    items, starts, ends = live.view.baskets(live.view.transcripts.everyone())
    baskets = [items[start:end].tolist() for start, end in zip(starts, ends, strict=True)]
    itemsets, header = live.itemsets, live.itemsets.header
    support = Counter(item for basket in baskets for item in basket)
    assert header.support.tolist() == [support[item] for item in range(len(header.support))]
    assert not len(header.outsiders(itemsets.large))
    rank = header.rank.tolist()
    paths = [sorted(rank[item] for item in basket if rank[item] >= 0) for basket in baskets]
    check_tree(itemsets, paths)
    check_buffers(itemsets, paths)


def check_tree(itemsets, paths):
    """The tree is the FP-tree of the paths, and its links agree."""
    expected = Counter(tuple(path[:depth]) for path in paths for depth in range(1, len(path) + 1))

    up, node, header, _, _ = (array.tolist() for array in itemsets.tree.nodes)
    found, nodes_of, pending = {}, {}, [(fufp.ROOT, ())]
    while pending:
        parent, path = pending.pop()
        for child in _chain(node, node[parent][fufp.CHILD], fufp.SIBLING):
            item = up[child][fufp.ITEM]
            assert (up[child][fufp.PARENT], node[child][fufp.DEPTH]) == (parent, len(path) + 1)
            assert (*path, item) not in found
            found[(*path, item)] = node[child][fufp.COUNT]
            nodes_of.setdefault(item, set()).add(child)
            pending.append((child, (*path, item)))
    assert found == expected
    assert len(itemsets.tree) == len(expected)
    for item in range(len(itemsets.header)):
        linked = [each for first in header[item][fufp.FIRST_LINK :] for each in _chain(node, first, fufp.LINK)]
        assert set(linked) == nodes_of.get(item, set())
        assert header[item][fufp.PATH_ITEMS] == sum(node[each][fufp.DEPTH] - 1 for each in linked)


def check_buffers(itemsets, paths):
    """Tracked counts are exact, and no untracked itemset is large or above its owner's bound."""
    tracked = [frozenset()]
    for node in itemsets.buffers.trie.node[1 : itemsets.buffers.size].tolist():
        tracked.append(tracked[node[buffers.PARENT]] | {node[buffers.ITEM]})
    header, ceilings = itemsets.header, itemsets.bound.ceilings(len(itemsets.header)).tolist()
    lines = [[group for group in line if group] for line in header.lineage.tolist()]

    def clash(item, other):
        a, b = lines[item], lines[other]
        return a and b and a[: len(b)] == b[: len(a)]

    true = {frozenset(): itemsets.total, **oracle.itemsets(paths, 1, itemsets.thresholds.length, clash)}
    assert itemsets.buffers.counts.tolist() == [true.get(itemset, 0) for itemset in tracked]
    assert len(set(tracked)) == len(tracked)
    for itemset in true.keys() - set(tracked):
        if max(itemset) >= header.first_owner:
            assert true[itemset] <= min(ceilings[max(itemset)], itemsets.large - 1)


def _chain(node, first, following):
    chain = [first] if first else []
    while chain and (after := node[chain[-1]][following]):
        assert node[after][following + 1] == chain[-1]
        chain.append(after)
    return chain
