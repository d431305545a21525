"""Mining from scratch: of files, frames and baskets, or of the records in a state."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from rulefeed.api.keywords import split
from rulefeed.api.loading import State, records
from rulefeed.api.stored import Views
from rulefeed.connectors.spark import is_spark_frame
from rulefeed.engine.errors import SettingsError
from rulefeed.engine.records.transcripts import Transcripts
from rulefeed.engine.results import Published
from rulefeed.engine.rules.measures import measure_names
from rulefeed.engine.scratch import KINDS, AnySource, disagreements, mine_itemsets, mine_rules, plain_source, sources_of
from rulefeed.engine.settings import Settings
from rulefeed.engine.views import DEFAULT_VIEWS, VIEWS, view_names
from rulefeed.extras import require
from rulefeed.results.tables import ItemsetTable, RuleTable
from rulefeed.state.reader import Reader


class Verified(NamedTuple):
    """How one view's rules compare with a mine from scratch. All is well if the four counts of faults are 0."""

    view: str
    rules: int
    missing: int  # mined, but not published
    extra: int  # published, but not mined
    stale: int  # published with measures beyond the tolerance
    inexact: int  # missing, extra or with another count among the rules that readers get
    suspended: str | None  # why the view has no rules for now


def mine(
    source: Any = None,
    *,
    view: Views = None,
    until: str | None = None,
    measures: str | Iterable[str] = (),
    spark: Any = None,
    **options: Any,
) -> RuleTable:
    """The rules of `source`, mined from scratch.

    `source` is a path or several, a polars, pandas or Spark frame, event dicts, or baskets (lists of items, a polars
    list Series, or a Spark frame of one such column). `until` stops after that term. `measures` adds columns. With
    `spark`, a master's URL or a session, Spark reads the paths. `options` are the settings and the reading options.
    """
    views, measures = None if view is None else view_names(view), measure_names(measures)
    with _read(source, None, spark, views, until, options) as (settings, sources):
        return _rules(sources, settings).with_measures(measures)


def itemsets(
    source: Any = None,
    *,
    state: State | None = None,
    view: str = "courses",
    kind: str = "all",
    until: str | None = None,
    spark: Any = None,
    **options: Any,
) -> ItemsetTable:
    """The large itemsets of one view of `source`, or of the records in a `state`. The rest is as in `mine`.

    `kind` is `all`, `closed` (every larger itemset has a smaller count) or `maximal` (none is large). The last two
    have no limit on length unless `max_length` is named, and it then leaves out the longer ones.
    """
    if kind not in KINDS:
        raise SettingsError(f"--kind is one of {', '.join(KINDS)}, not {kind!r}.")
    if len(views := view_names(view)) > 1:
        raise SettingsError("Itemsets are mined for one view at a time. Name one.")
    if kind != "all" and options.get("max_length") is None:
        options["max_length"] = 0
    with _read(source, state, spark, views, until, options) as (settings, [one]):
        found, summary = mine_itemsets(one, VIEWS[one.view].thresholds(settings, rules=False), kind)
    return ItemsetTable(found, [summary])


def rules_of(transcripts: Transcripts, views: Iterable[str], settings: Settings) -> RuleTable:
    return _rules(sources_of(transcripts, views, settings), settings)


def verify(path: State) -> list[Verified]:
    """Mine a state's records from scratch, and compare the rules with those that it has published and stored."""
    with Reader(path) as reader, reader.transaction():
        now, views, transcripts, published = reader.current(), reader.views, reader.transcripts(), reader.published()
    verdicts = []
    for view in views:
        stored = now.rules(view)
        # A suspended view would be refused by a mine too, and has no rules.
        [mined] = (
            [stored.take(slice(0))] if view in now.suspended else rules_of(transcripts, [view], now.settings).parts
        )
        inexact = sum(disagreements(mined, Published(stored, np.zeros(0, np.int64)), tolerance=0))
        wrong = disagreements(mined, published.get(view), now.settings.tolerance)
        verdicts.append(Verified(view, len(mined), *wrong, inexact, now.suspended.get(view)))
    return verdicts


@contextmanager
def _read(
    source: Any,
    state: State | None,
    spark: Any,
    views: tuple[str, ...] | None,
    until: str | None,
    options: dict[str, Any],
) -> Iterator[tuple[Settings, Iterable[AnySource]]]:
    named, reading = split(options)
    if spark is not None or is_spark_frame(source):
        if state is not None:
            raise SettingsError("A state is read on one machine. Leave out --spark, or give files.")
        require("spark")
        from rulefeed.connectors.spark.sources import sources

        with sources(source, spark, views, until, settings := Settings().changed(named), reading) as spread:
            yield settings, spread
        return
    settings, found = records(source, state, until, named, reading, views)
    if isinstance(found, Transcripts):
        yield settings, sources_of(found, views or DEFAULT_VIEWS, settings)
    else:
        yield settings, [plain_source(*found, settings)]


def _rules(sources: Iterable[AnySource], settings: Settings) -> RuleTable:
    mined = [mine_rules(source, VIEWS[source.view].thresholds(settings)) for source in sources]
    return RuleTable([rules for rules, _ in mined], [summary for _, summary in mined])
