"""Mining from scratch: the same miner and the same rules, with no tree and nothing pre-large."""

from typing import NamedTuple

import numpy as np

from rulefeed.engine.arrays import Floats, Ints
from rulefeed.engine.baskets import Baskets, tally
from rulefeed.engine.errors import SettingsError
from rulefeed.engine.itemsets import condensed
from rulefeed.engine.itemsets.header import Header
from rulefeed.engine.itemsets.listing import all_itemsets
from rulefeed.engine.itemsets.prefufp import PreFUFP, Rescans
from rulefeed.engine.results import Itemsets, Op, Published, Rules, Summary, scale, summary_of
from rulefeed.engine.roles import Roles
from rulefeed.engine.rules.watchlist import Watchlist
from rulefeed.engine.settings import Settings, Thresholds
from rulefeed.engine.views.base import View
from rulefeed.engine.views.taxonomy import Hierarchy
from rulefeed.engine.vocabulary import Vocabulary

KINDS = ("all", "closed", "maximal")


class Source(NamedTuple):
    """One view's baskets, and how to read them."""

    view: str
    baskets: Baskets
    roles: Roles
    items: Vocabulary
    plain: bool = True  # The baskets were given as they are, and have yet to meet the taxonomy.


def source_of(view: View) -> Source:
    baskets = view.everyone()
    return Source(view.name, baskets, view.roles, view.items, plain=False)


def prepared(source: Source, settings: Settings, *, rules: bool) -> Source:
    """With ancestors in plain baskets. For itemsets, item 0 takes the place of each region that is not a strongest."""
    baskets, roles = source.baskets, source.roles
    if source.plain and (hierarchy := Hierarchy(settings, source.items)).taxonomy:
        baskets = hierarchy.extended(baskets, np.zeros_like(baskets.items), np.zeros(len(baskets.items))).nodes
        roles = hierarchy.roles(np.arange(len(source.items), dtype=np.int32), source.items)
    if roles.rivals and not rules:
        tally(baskets, support := np.zeros(len(roles.shown), np.int32), 1)
        baskets = baskets._replace(items=baskets.items * roles.strongest(support)[baskets.items])
    return source._replace(baskets=baskets, roles=roles, plain=False)


def mine_itemsets(source: Source, thresholds: Thresholds, kind: str = "all") -> tuple[Itemsets, Summary]:
    """A limit on length leaves out longer closed or maximal itemsets. It does not make their subsets so."""
    if source.roles.context is not None:
        raise SettingsError(f"The view {source.view} has rules but no itemsets. Use `mine`, or another --view.")
    source = prepared(source, thresholds.settings, rules=False)
    students, layers = source.baskets.students(source.roles.width), source.roles.layers
    large, limit = thresholds.large(students, layers), thresholds.settings.max_itemsets
    header = Header(source.baskets, source.roles, large)
    if kind == "all":
        members, counts = all_itemsets(source.baskets, header, large, thresholds.length, limit)
    else:
        members, counts = condensed.mine(source.baskets, header, large, thresholds.length, kind == "maximal", limit)
    emptied_by = None if len(members) else Op.SETTINGS if len(header) else Op.SUPPORT
    summary = summary_of(source.view, students, large, layers, thresholds, emptied_by)
    whole = scale(source.view)
    return Itemsets(members, counts * (whole // layers), students * whole, source.items, whole), summary


def mine_rules(source: Source, thresholds: Thresholds) -> tuple[Rules, Summary]:
    source = prepared(source, thresholds.settings, rules=True)
    mined = PreFUFP(source.baskets, source.roles, thresholds, Rescans(), live=False)
    watchlist = Watchlist(source.view, mined, source.items)
    rules, _ = watchlist.publish(seq=1)
    return rules, watchlist.summary()


def disagreements(mined: Rules, published: Published | None, tolerance: float) -> tuple[int, int, int]:
    """How many rules are mined but not published, published but not mined, and published out of tolerance."""
    if published is None:
        return len(mined), 0, 0
    _, own, other = np.intersect1d(mined.ids(), published.rules.ids(), return_indices=True)
    now, sent = mined.counts[own], published.rules.counts[other]
    moved = abs(_measures(now) / _measures(sent) - 1) > tolerance + 1e-9 if tolerance else now != sent
    return len(mined) - len(own), len(published.rules) - len(own), int(moved.any(axis=1).sum())


def _measures(counts: Ints) -> Floats:
    both, left, right, total = counts.T.astype(float)
    return np.column_stack([both / total, both / left, both * total / (left * right)])
