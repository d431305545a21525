"""`rules` and `verify`: reading a state without changing it."""

import polars as pl

from rulefeed.api import stored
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
        current = stored.rules(state, view=Filter(**filters).view or None)
    show_rules(current.with_measures(measures or ()), filters, ordering, destination)


@takes(output=Output)
def verify(*, state: State, output: Named) -> int:
    from rulefeed.api import mining  # `rules` shares this module, and must not wait for the miner to be imported.

    destination = Output(**output).sparing(state)
    with progress("Mining from scratch"):
        views = mining.verify(state)
    if not destination.is_table:
        destination.write([pl.DataFrame(views, schema_overrides={"suspended": pl.String}, orient="row")])
    wrong = [view for view in views if view.missing or view.extra or view.stale or view.inexact]
    for view in views if destination.is_table else ():
        verdict = f"suspended. {view.suspended}" if view.suspended else "equal to a mine from scratch"
        if view in wrong:
            faults = f"{view.missing:,} missing, {view.extra:,} extra, {view.stale:,} out of tolerance"
            verdict = f"NOT equal: {faults}, {view.inexact:,} wrong as stored"
        say(f"{view.view}: {counted(view.rules, 'rule')}, {verdict}")
    return 1 if wrong else 0
