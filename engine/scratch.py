"""Mining from scratch: the same miner and the same rules, with no tree and nothing pre-large."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any, NamedTuple, cast

import numpy as np

from rulefeed.engine.baskets import plain_baskets
from rulefeed.engine.errors import SettingsError
from rulefeed.engine.findings.fields import NAME
from rulefeed.engine.findings.scratch import Findings
from rulefeed.engine.forward.itemsets import ForwardItemsets
from rulefeed.engine.forward.pool import CasePool, LocalCases
from rulefeed.engine.itemsets import condensed, listing
from rulefeed.engine.itemsets.header import Header
from rulefeed.engine.itemsets.large import Census, LargeItemsets
from rulefeed.engine.itemsets.listing import Limits
from rulefeed.engine.itemsets.miner import too_many
from rulefeed.engine.itemsets.pool import LocalPool, Pool
from rulefeed.engine.kernels.arrays import Floats, Ints, Longs, stacked
from rulefeed.engine.records.transcripts import Transcripts
from rulefeed.engine.results import Itemsets, Op, Published, Rules, Summary, scale, summary_of
from rulefeed.engine.roles import Roles, plain_roles
from rulefeed.engine.rules.textbook import textbook_rules
from rulefeed.engine.rules.watchlist import Watchlist
from rulefeed.engine.settings import Settings, Thresholds
from rulefeed.engine.views import BASKET_VIEWS, VIEWS, attempt_table
from rulefeed.engine.views.base import BasketView
from rulefeed.engine.views.taxonomy import Hierarchy
from rulefeed.engine.vocabulary import Vocabulary

KINDS = ("all", "closed", "maximal")


class Source(NamedTuple):
    """One view's baskets, and how to read them."""

    view: str
    pool: Pool | CasePool  # the second in a view that looks forward
    roles: Roles
    items: Vocabulary


class FindingsSource(NamedTuple):
    """Findings come from sums, not from baskets."""

    summed: Callable[[], Findings]
    view: str = NAME


AnySource = Source | FindingsSource


def source_of(view: BasketView[Any], baskets: Any = None) -> Source:
    """Of these baskets of the view, or else of everyone's."""
    baskets = baskets or view.everyone()
    pool = (
        LocalCases(baskets, len(view.roles.shown), view.roles.targets.everyone)
        if view.roles.targets
        else LocalPool(baskets, view.roles)
    )
    return Source(view.name, pool, view.roles, view.items)


def sources_of(transcripts: Transcripts, views: Iterable[str], settings: Settings) -> Iterator[AnySource]:
    items, table = Vocabulary(), attempt_table(settings, transcripts, views := list(views))
    everyone = table.everyone()
    for name in views:
        if name == NAME:
            yield FindingsSource(partial(Findings, table, everyone, items))
        else:
            view = BASKET_VIEWS[name](table, items)
            yield source_of(view, view.everyone(everyone))


def plain_source(starts: Longs, codes: Ints, names: list[str], settings: Settings) -> Source:
    """Baskets that were given as they are, with their items' ancestors. `codes` are places in `names`."""
    items = Vocabulary(names)
    baskets, roles = plain_baskets(starts, codes, len(items)), plain_roles(len(items))
    if (hierarchy := Hierarchy(settings, items)).taxonomy:
        baskets = hierarchy.extended(baskets, np.zeros_like(baskets.items), np.zeros(len(baskets.items))).nodes
        roles = hierarchy.roles(np.arange(len(items), dtype=np.int32), items)
    return Source("courses", LocalPool(baskets, roles), roles, items)


def mine_itemsets(source: AnySource, thresholds: Thresholds, kind: str = "all") -> tuple[Itemsets, Summary]:
    """A limit on length leaves out longer closed or maximal itemsets. It does not make their subsets so."""
    if not isinstance(source, Source) or VIEWS[source.view].forward:
        raise SettingsError(f"The view {source.view} has rules but no itemsets. Use `mine`, or another `view`.")
    view, pool, roles, items = source
    large, most = thresholds.large(pool.students, roles.layers), thresholds.settings.max_itemsets
    header = Header(pool.support * roles.strongest(pool.support) if roles.rivals else pool.support, roles, large)
    lister = listing.all_itemsets if kind == "all" else partial(condensed.mine, maximal=kind == "maximal")
    shown = [items.names[item] for item in header.shown.tolist()]
    items = Vocabulary(sorted(shown))  # Rows of its numbers sort as their names do.
    search = partial(lister, Limits(large, thresholds.length, most), items.numbers(shown))
    members, counts = [], []
    for part in cast(Pool, pool).spread(search, header, whole=kind != "all"):
        members.append(part.members)
        counts.append(part.counts)
        if sum(map(len, counts)) > most:
            raise too_many("itemsets", most)
    unit = scale(view)
    found = Itemsets(stacked(members), stacked(counts) * (unit // roles.layers), pool.students * unit, items, unit)
    emptied_by = None if len(found) else Op.SETTINGS if len(header) else Op.SUPPORT
    return found, summary_of(view, pool.students, large, roles.layers, thresholds, emptied_by)


def census(source: Source, thresholds: Thresholds) -> Census:
    """It takes no mining."""
    return Census(source.pool.students, _untracked(source, thresholds, source.pool.students).large_items())


def mine_rules(source: AnySource, thresholds: Thresholds, whole: Census | None = None) -> tuple[Rules, Summary]:
    """If the source has only some courses of the records, the census of the `whole` gives their rules as they are."""
    if isinstance(source, FindingsSource):
        return source.summed().mined()
    itemsets = _untracked(source, thresholds, whole.students if whole else source.pool.students)
    itemsets.census, most = whole, thresholds.settings.max_itemsets
    if isinstance(itemsets, ForwardItemsets):
        parts = cast(CasePool, source.pool).spread(itemsets.searcher(), itemsets.courses())
    else:
        search = partial(listing.search, Limits(itemsets.large, thresholds.length, most))
        parts = cast(Pool, source.pool).spread(search, itemsets.header, whole=False)
    for found in parts:
        itemsets.track(found)
        if itemsets.buffers.size - 1 > most:
            raise too_many("itemsets", most)
    if isinstance(itemsets, LargeItemsets) and (plain := textbook_rules(source.view, itemsets, source.items)):
        return plain, summary_of(source.view, itemsets.students, itemsets.large, source.roles.layers, thresholds, None)
    watchlist = Watchlist(source.view, itemsets, source.items)
    rules, _ = watchlist.publish(seq=1)
    return rules, watchlist.summary()


def _untracked(source: Source, thresholds: Thresholds, students: int) -> LargeItemsets | ForwardItemsets:
    kind = ForwardItemsets if source.roles.targets else LargeItemsets
    return kind(students, source.pool.support, source.roles, thresholds)


def disagreements(mined: Rules, published: Published | None, tolerance: float) -> tuple[int, int, int]:
    """How many rules are mined but not published, published but not mined, and published out of tolerance."""
    if published is None:
        return len(mined), 0, 0
    _, own, other = np.intersect1d(mined.ids(), published.rules.ids(), return_indices=True)
    now, sent = mined.counts[own], published.rules.counts[other]
    moved = abs(_measures(now) / _measures(sent) - 1) > tolerance + 1e-9 if tolerance else now != sent
    return len(mined) - len(own), len(published.rules) - len(own), int(moved.any(axis=1).sum())


def _measures(counts: Ints) -> Floats:
    both, left, right, total = counts.T[:4].astype(float)
    return np.column_stack([both / total, both / left, both * total / (left * right)])
