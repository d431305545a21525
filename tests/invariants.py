"""What must hold inside the engine after every batch."""

from collections import Counter

import numpy as np
import oracle

from rulefeed.engine.itemsets import fufp
from rulefeed.engine.live_view import LiveView


def check(live):
    """Compare a view's structures with its baskets. The oracle's rules show that those are right."""
    if not isinstance(live, LiveView) or live.suspended:
        return
    itemsets, watchlist, _ = live._mined
    baskets = live.view.everyone(live.view.table.everyone())
    if live.view.forward:
        check_cases(itemsets, baskets)
    else:
        check_baskets(itemsets, _listed(baskets))
    check_sleepers(watchlist)


def check_baskets(itemsets, baskets):
    header = itemsets.header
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
    tree = itemsets.tree.nodes
    up, nodes, header = (_records(table) for table in (tree.up, tree.records, tree.header))
    found, nodes_of, pending = {}, {}, [(fufp.ROOT, ())]
    while pending:
        parent, path = pending.pop()
        for child in _chain(tree.siblings, nodes[parent]["child"]):
            item = up[child]["item"]
            assert (up[child]["parent"], nodes[child]["depth"]) == (parent, len(path) + 1)
            assert (*path, item) not in found
            found[(*path, item)] = nodes[child]["count"]
            nodes_of.setdefault(item, set()).add(child)
            pending.append((child, (*path, item)))
    assert found == expected
    assert len(itemsets.tree) == len(expected)
    for item in range(len(itemsets.header)):
        linked = [each for first in tree.first_links[item].tolist() for each in _chain(tree.links, first)]
        assert set(linked) == nodes_of.get(item, set())
        assert header[item]["path_items"] == sum(nodes[each]["depth"] - 1 for each in linked)


def check_buffers(itemsets, paths):
    """Tracked counts are exact, and no untracked itemset is large or above its owner's bound."""
    tracked, ceilings = _tracked(itemsets), itemsets.ceilings().tolist()
    lines = [[group for group in line if group] for line in itemsets.header.lineage.tolist()]

    def clash(item, other):
        a, b = lines[item], lines[other]
        return a and b and a[: len(b)] == b[: len(a)]

    true = {frozenset(): itemsets.total, **oracle.itemsets(paths, 1, itemsets.thresholds.length, clash)}
    assert itemsets.buffers.counts.tolist() == [true.get(itemset, 0) for itemset in tracked]
    for itemset in true.keys() - set(tracked):
        assert true[itemset] <= min(ceilings[max(itemset)], itemsets.large - 1)


def check_cases(itemsets, cases):
    """The store has each target's cases, and tracked counts are exact."""
    (bands, among_takers), slots, filed = itemsets.targets, itemsets.targets.slots, itemsets._store.filed
    pasts = {}
    for owner, past in zip(cases.owner.tolist(), map(frozenset, _listed(cases.pasts)), strict=True):
        for each in (owner, owner - owner % slots + 2 * bands)[: 1 + among_takers]:
            pasts.setdefault(each, []).append(past)
    for target in itemsets.all_targets.tolist():
        own = filed.cases[filed.start[target] :][: filed.size[target]].tolist()
        stored = Counter(frozenset(filed.items[start:end].tolist()) for _, start, end in own)
        assert stored == Counter(pasts.get(target, []))
    for itemset, count in zip(_tracked(itemsets)[1:], itemsets.buffers.counts[1:].tolist(), strict=True):
        [owner] = (item for item in itemset if item % slots >= bands)
        assert count == sum(itemset - {owner} <= past for past in pasts.get(owner, []))


def check_sleepers(watchlist):
    """No rule is watched twice, and waking them all brings no news."""
    assert len(np.unique(watchlist.nodes(np.arange(watchlist.size)), axis=0)) == watchlist.size
    asleep, watched, drifts = watchlist._asleep, watchlist._watched, watchlist._sleep.drifts
    kept = [(table, table.copy()) for table in (*watched, drifts.further, drifts.next_further)]
    watchlist._asleep = 0
    assert not len(watchlist._verdicts()[0])
    watchlist._asleep, watchlist._sleep.drifts = asleep, drifts
    for table, copy in kept:  # The rules sleep on as they were, or this check would hide what it looks for.
        table[:] = copy


def _tracked(itemsets):
    tracked = [frozenset()]
    for node in _records(itemsets.buffers.trie.nodes[1 : itemsets.buffers.size]):
        tracked.append(tracked[node["parent"]] | {node["item"]})
    assert len(set(tracked)) == len(tracked)
    return tracked


def _listed(baskets):
    return [baskets.items[start:end].tolist() for start, end in zip(baskets.starts, baskets.ends, strict=True)]


def _records(table):
    return [dict(zip(table.dtype.names, row, strict=True)) for row in table.tolist()]


def _chain(links, first):
    chain = [first] if first else []
    while chain and (after := int(links[chain[-1]]["next"])):
        assert links[after]["previous"] == chain[-1]
        chain.append(after)
    return chain
