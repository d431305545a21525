"""Click paths: the ways that visitors take through a site or a learning platform."""

from dataclasses import dataclass
from typing import Any

from rulefeed.analyses.patterns.limits import Basis, Shape
from rulefeed.analyses.patterns.table import PathTable
from rulefeed.api.keywords import split
from rulefeed.connectors.formats.logs import LogReading, read_clicks
from rulefeed.connectors.reading import FILE_OPTIONS
from rulefeed.engine.analyses.sequences.visits import forward_references, split_visits, timed_pages
from rulefeed.engine.errors import SettingsError
from rulefeed.engine.options import Options, option, refuse_others
from rulefeed.engine.settings import Settings
from rulefeed.engine.views.base import View

DURATIONS = {
    "Short": [[20, 1], [70, 0]],
    "Middle": [[20, 0], [70, 1], [80, 1], [130, 0]],
    "Long": [[80, 0], [130, 1]],
}
"""Hong's regions, in seconds on a page."""

SETTINGS = ("membership", "resolution", "max_itemsets")


@dataclass(frozen=True)
class Browsing(Options):
    fuzzy: bool = option(False, "Mine pages with the time spent on them, such as /notes=Long, over whole visits.")
    timeout: int = option(30, "Minutes without a request that end a visit.", least=1)
    min_support: float = option(
        View.min_support,
        "Least share of references, or with --fuzzy of visits.",
        share=True,
        hint="For a number of them, use --min-count.",
    )
    max_length: int | None = option(None, "Most pages in a path; 0 is no limit. Default 0, or with --fuzzy 3.", least=0)
    min_count: float = option(
        Settings.min_count,
        "Least number of references, or with --fuzzy the least sum of the visits' degrees.",
        span=(0.01, 1e9),
    )


def paths(source: Any = None, **options: Any) -> PathTable:
    """The frequent click paths in access logs or tables of page views: paths, a frame, dicts or a query.

    Each visit is cut into maximal forward references, and a path is a run of pages in those. With `fuzzy`, it is
    pages with their durations in the order of a visit, and may skip pages. `options` are those of `rulefeed paths`.
    """
    shape, browsing, log_reading = Shape.taken(options), Browsing.taken(options), LogReading.taken(options)
    refuse_others(options, (*SETTINGS, *FILE_OPTIONS), "Paths have")
    named, reading = split(options)
    settings = Settings().changed({"membership": DURATIONS}).changed(named)
    if not browsing.fuzzy and (named.get("membership") or named.get("resolution")):
        raise SettingsError("--membership and --resolution describe durations. Add --fuzzy.")

    visits = split_visits(read_clicks(source, log_reading, reading), 60 * browsing.timeout)
    if browsing.fuzzy:
        found, unit, length, gap = timed_pages(visits, settings), "timed visit", View.itemset_length, 0
    else:
        found, unit, length, gap = forward_references(visits), "forward reference", 0, 1
    length = length if browsing.max_length is None else browsing.max_length
    basis = Basis(found.total, unit, browsing.min_count, browsing.min_support, length, gap)
    return PathTable(found, basis, shape, settings.max_itemsets)
