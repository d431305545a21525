"""`mine` and `itemsets`: from files to results, with no state."""

from typing import Annotated

from cyclopts import Parameter

from rulefeed.api import mining
from rulefeed.cli.options import Named, takes
from rulefeed.cli.output import Order, Output
from rulefeed.cli.parameters import FILES, Files, Measures, OptionalState, Until, Viewing
from rulefeed.cli.showing import show_itemsets, show_rules
from rulefeed.cli.terminal import progress
from rulefeed.connectors.reading import Reading
from rulefeed.engine.settings import Settings
from rulefeed.engine.views import DEFAULT_VIEWS
from rulefeed.results.filters import Filter

_OF_STREAMS = ("tolerance", "lower_support", "log_limit")
_OF_RULES = (
    *("min_confidence", "max_consequent", "min_improvement", "alpha", "all_rules"),
    *("min_interest", "antecedents", "consequents"),
)

Spark = Annotated[
    str | None, Parameter(help="Mine Parquet or CSV paths on this Spark master: 'local[4]', spark://host:7077.")
]


@takes(
    settings=(Viewing, Settings),
    reading=Reading,
    filters=Filter,
    order=Order,
    output=Output,
    without=["op"],
    hidden=_OF_STREAMS,
)
def mine(
    files: Files,
    /,
    *,
    until: Until = None,
    spark: Spark = None,
    measures: Measures = None,
    settings: Named,
    reading: Named,
    filters: Named,
    order: Named,
    output: Named,
) -> None:
    ordering, destination = Order(**order), Output(**output).sparing(*files)
    only = Filter(**filters).only_view(DEFAULT_VIEWS)  # A bad filter is refused here, before the work.
    settings = {"view": only} | settings  # No other view is mined in vain.
    with progress("Mining"):
        rules = mining.mine(files, until=until, spark=spark, measures=measures or (), **settings, **reading)
    show_rules(rules, filters, ordering, destination)


@takes(
    settings=Settings, reading=Reading, order=Order, output=Output, without=["sort"], hidden=(*_OF_STREAMS, *_OF_RULES)
)
def itemsets(
    files: Annotated[list[str] | None, FILES] = None,
    /,
    *,
    state: OptionalState = None,
    view: Annotated[str, Parameter(help="The one view to mine.")] = "courses",
    kind: Annotated[
        str, Parameter(help="all, closed or maximal. The last two have no --max-length by default.")
    ] = "all",
    until: Until = None,
    spark: Spark = None,
    settings: Named,
    reading: Named,
    order: Named,
    output: Named,
) -> None:
    ordering, destination = Order(**order), Output(**output).sparing(*files or (), state)
    with progress("Mining"):
        found = mining.itemsets(
            files, state=state, view=view, kind=kind, until=until, spark=spark, **settings, **reading
        )
    show_itemsets(found, ordering, destination)
