"""Mining from scratch: of files, frames and baskets, or of the records in a state."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from rulefeed.api.keywords import split
from rulefeed.api.loading import State, records
from rulefeed.connectors.formats.baskets import check_options
from rulefeed.connectors.spark import is_spark_frame
from rulefeed.engine.errors import SettingsError
from rulefeed.engine.records.transcripts import Transcripts
from rulefeed.engine.rules.measures import measure_names
from rulefeed.engine.scratch import KINDS, Source, disagreements, mine_itemsets, mine_rules, plain_source, sources_of
from rulefeed.engine.settings import Settings
from rulefeed.engine.views import DEFAULT_VIEWS, VIEWS, view_names
from rulefeed.extras import require
from rulefeed.results.tables import ItemsetTable, RuleTable
from rulefeed.state.store import Reader

Views = str | Iterable[str] | None


class Verified(NamedTuple):
    """How one view's published rules compare with a mine from scratch. All is well if the last three are 0."""

    view: str
    rules: int
    missing: int  # mined, but not published
    extra: int  # published, but not mined
    stale: int  # published with measures beyond the tolerance


def mine(
    source: Any,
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


def stored_rules(path: State, views: Views = None) -> RuleTable:
    """The current rules of a state, with exact counts."""
    with Reader(path) as reader:
        names, left = among(views, reader.views), reader.rules_at_closing()
        if all(name in left for name in names):
            return RuleTable([left[name][0] for name in names], [left[name][1] for name in names])
        settings, _, transcripts, _ = reader.contents(with_published=False)
    return rules_of(transcripts, names, settings)


def rules_of(transcripts: Transcripts, views: Iterable[str], settings: Settings) -> RuleTable:
    return _rules(sources_of(transcripts, views, settings), settings)


def verify(path: State) -> list[Verified]:
    """Mine a state's records from scratch, and compare the rules with those that it has published."""
    with Reader(path) as reader:
        settings, views, transcripts, published = reader.contents(with_published=True)
    mined = rules_of(transcripts, views, settings).parts
    return [
        Verified(rules.view, len(rules), *disagreements(rules, published.get(rules.view), settings.tolerance))
        for rules in mined
    ]


def among(views: Views, kept: tuple[str, ...]) -> tuple[str, ...]:
    """The views that the user named, if a state keeps them; all of its views if none was named."""
    names = kept if views is None else view_names(views)
    for name in names:
        if name not in kept:
            raise SettingsError(f"This state keeps {', '.join(kept)}, not {name}. Add the view with `replay --view`.")
    return names


@contextmanager
def _read(
    source: Any,
    state: State | None,
    spark: Any,
    views: tuple[str, ...] | None,
    until: str | None,
    options: dict[str, Any],
) -> Iterator[tuple[Settings, Iterable[Source]]]:
    named, reading = split(options)
    if spark is not None or is_spark_frame(source):
        if state is not None:
            raise SettingsError("A state is read on one machine. Leave out --spark, or give files.")
        require("spark")
        from rulefeed.connectors.spark.sources import sources

        with sources(source, spark, views, until, settings := Settings().changed(named), reading) as spread:
            yield settings, spread
        return
    settings, found = records(source, state, until, named, reading)
    if isinstance(found, Transcripts):
        yield settings, sources_of(found, views or DEFAULT_VIEWS, settings)
    else:
        check_options(reading, views)
        yield settings, [plain_source(*found, settings)]


def _rules(sources: Iterable[Source], settings: Settings) -> RuleTable:
    mined = [mine_rules(source, VIEWS[source.view].thresholds(settings)) for source in sources]
    return RuleTable([rules for rules, _ in mined], [summary for _, summary in mined])
