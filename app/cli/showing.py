"""Rules, itemsets and deltas on the screen, under a heading that says what they were mined with."""

from collections.abc import Mapping
from itertools import groupby
from operator import itemgetter
from typing import Any

from rulefeed.cli.emptiness import why_empty
from rulefeed.cli.output import SCREEN_ROWS, Order, Output
from rulefeed.cli.terminal import draw, flag, notice, say
from rulefeed.engine.results import Summary
from rulefeed.engine.views import VIEWS
from rulefeed.results.display import RULE, Row, amount, change, counted, grid, moved, sentence
from rulefeed.results.tables import DeltaTable, ItemsetTable, RuleTable, Table

_COLOURS = {"added": "green", "changed": "yellow", "removed": "red"}


def show_rules(
    mined: RuleTable, filters: Mapping[str, Any], order: Order, output: Output, rows: int = SCREEN_ROWS
) -> None:
    passing = mined.filter(**filters).sort(order.sort)
    if len(mined) and not len(passing):
        notice(f"None of the {counted(len(mined), 'rule')} passes {' with '.join(map(flag, filters))}.")
    chosen = passing[: order.top] if order.top else passing
    for summary in mined.summaries:
        found, kept, shown = (table.filter(view=summary.view) for table in (mined, passing, chosen))
        if output.is_table and len(passing) and len(found) and not len(kept):
            continue  # The filters are about another view.
        _describe(summary, found, output)
        if output.is_table:
            print_rows(shown[: order.top or rows], len(kept))
    output.export(chosen)


def show_itemsets(mined: ItemsetTable, order: Order, output: Output) -> None:
    _describe(mined.summaries[0], mined, output)
    if output.is_table:
        print_rows(mined[: order.top or SCREEN_ROWS], len(mined))
    output.export(mined[: order.top] if order.top else mined)


def describe_views(mined: RuleTable, output: Output) -> None:
    for summary in mined.summaries:
        _describe(summary, mined.filter(view=summary.view), output)


def say_changes(
    deltas: DeltaTable, indent: str = "", *, measured: bool = False, before: Mapping[str, Row] | None = None
) -> None:
    """A line for each delta, with the table's further measures if `measured`. `before` has changed rules by id."""
    frame = deltas.to_polars()
    cells = deltas.cells(frame) if measured else {}
    measures = {name: cell for name, cell in cells.items() if name not in ("Change", "View", "Expected", "Excess", *RULE)}

    def line(delta: Row) -> str:
        figures = "".join(f", {name.lower()} {cell(delta)}" for name, cell in measures.items())
        rule = moved(before[delta["id"]], delta) if before and delta["id"] in before else sentence(delta)
        return f"{indent}{change(delta)} in {delta['view']}: {rule}{figures}"

    for op, run in groupby(frame.iter_rows(named=True), itemgetter("op")):
        say(*map(line, run), style=_COLOURS[op])


def announce(heading: str, output: Output) -> None:
    """Above a table it is part of the results. Beside any other format it is a notice."""
    if output.is_table:
        say(heading, style="bold")
    else:
        notice(heading)


def print_rows(shown: Table, of: int) -> None:
    frame = shown.to_polars()
    if len(shown) or not of:
        draw(grid(frame, shown.cells(frame)))
    if left_out := of - len(shown):
        say(f"{left_out:,} more not shown. --top N shows more, and --output FILE writes all.", style="dim")
    say()


def _describe(summary: Summary, found: RuleTable | ItemsetTable, output: Output) -> None:
    """Say what a view was mined with, and if nothing came out, why."""
    if summary.suspended:
        notice(f"{summary.view} is suspended: {summary.suspended}")
        return
    thresholds = summary.thresholds
    among = counted(summary.total, "student")
    if VIEWS[summary.view].among_takers:
        among = f"the takers of each course, from {among}"
    limits = [f"count at least {amount(summary.large)}"]
    if VIEWS[summary.view].forward and thresholds.support:
        limits.append(f"support at least {float(thresholds.support) * 100:g}%")
    if isinstance(found, RuleTable):
        limits.append(f"confidence at least {float(thresholds.confidence) * 100:g}%")
    limits.append(f"max length {thresholds.length or 'unlimited'}")
    announce(f"{summary.view}: {counted(len(found), found.noun)} among {among} ({', '.join(limits)})", output)
    if not len(found):
        notice(f"No {found.noun}s in {summary.view}: {why_empty(summary, found.noun)}")
