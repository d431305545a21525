"""`rules` and `verify`: reading a state without changing it."""

import polars as pl

from rulefeed.api import mining
from rulefeed.cli.options import Named, takes
from rulefeed.cli.output import Order, Output
from rulefeed.cli.parameters import Measures, State
from rulefeed.cli.showing import show_rules
from rulefeed.cli.terminal import progress, say
from rulefeed.results.display import counted
from rulefeed.results.filters import Filter


@takes(filters=Filter, order=Order, output=Output, without=["op"])
def rules(*, state: State, measures: Measures = None, filters: Named, order: Named, output: Named) -> None:
    ordering, destination = Order(**order), Output(**output).sparing(state)
    with progress("Reading"):
        current = mining.stored_rules(state, Filter(**filters).view or None)
    show_rules(current.with_measures(measures or ()), filters, ordering, destination)


@takes(output=Output)
def verify(*, state: State, output: Named) -> int:
    destination = Output(**output).sparing(state)
    with progress("Mining from scratch"):
        views = mining.verify(state)
    if not destination.is_table:
        destination.write([pl.DataFrame(views, orient="row")])
    wrong = [view for view in views if view.missing or view.extra or view.stale]
    for view in views if destination.is_table else ():
        verdict = "equal to a mine from scratch"
        if view in wrong:
            verdict = f"NOT equal: {view.missing:,} missing, {view.extra:,} extra, {view.stale:,} out of tolerance"
        say(f"{view.view}: {counted(view.rules, 'rule')}, {verdict}")
    return 1 if wrong else 0
