"""Rules, itemsets and deltas on the screen, under a heading that says what they were mined with."""

from collections.abc import Callable, Mapping
from itertools import groupby
from operator import itemgetter
from typing import Any

from rulefeed.cli.emptiness import why_empty
from rulefeed.cli.output import ROWS_BESIDE_FINDINGS, SCREEN_ROWS, Order, Output
from rulefeed.cli.terminal import draw, flag, notice, say
from rulefeed.engine.findings import fields
from rulefeed.engine.results import Summary
from rulefeed.engine.views import VIEWS
from rulefeed.results.display import RULE, Cells, Row, amount, bulleted, change, counted, grid, moved, percent, sentence
from rulefeed.results.filters import Filter
from rulefeed.results.mirrors import once_each
from rulefeed.results.tables import DeltaTable, ItemsetTable, RuleTable, Table

_IN_SENTENCES = ("Change", "View", "Expected", "Excess", *RULE)
_COLOURS = {"added": "green", "changed": "yellow", "removed": "red"}


def show_rules(
    mined: RuleTable, filters: Mapping[str, Any], order: Order, output: Output, rows: int | None = None
) -> None:
    """On the screen each view has a table of its own, findings first, and `--top` is the length of each."""
    passing = mined.filter(**filters).sort(order.sort)
    only = Filter(**filters).only_view(passing.views)
    asked_of = [only] if only else passing.views
    if not len(passing) and (candidates := sum(len(part) for part in mined.parts if part.view in asked_of)):
        notice(f"None of the {counted(candidates, 'rule')} passes {' with '.join(map(flag, filters))}.")
    if only and only not in passing.views:
        notice(f"Nothing can pass without the view {fields.NAME}. Add --view {fields.NAME}.")
    for summary in _findings_first(mined):
        found, kept = mined.filter(view=summary.view), passing.filter(view=summary.view)
        if summary.view not in asked_of or (output.is_table and len(found) and not len(kept)):
            continue  # The filters are about another view.
        _describe(summary, found, output)
        if not output.is_table:
            continue
        if summary.view == fields.NAME:
            print_findings(kept[: order.top or rows or SCREEN_ROWS], len(kept))
        else:
            is_second = fields.NAME in passing.views
            _print_rules(kept, order.top or rows or (ROWS_BESIDE_FINDINGS if is_second else SCREEN_ROWS))
    output.export(passing[: order.top] if order.top else passing)


def show_itemsets(mined: ItemsetTable, order: Order, output: Output) -> None:
    _describe(mined.summaries[0], mined, output)
    if output.is_table:
        print_rows(mined[: order.top or SCREEN_ROWS], len(mined))
    output.export(mined[: order.top] if order.top else mined)


def describe_views(mined: RuleTable, output: Output) -> None:
    for summary in _findings_first(mined):
        _describe(summary, mined.filter(view=summary.view), output)


def say_changes(
    deltas: DeltaTable, indent: str = "", *, measured: bool = False, before: Mapping[str, Row] | None = None
) -> None:
    """A line for each delta, with the table's further measures if `measured`. `before` has changed rules by id."""
    frame = deltas.to_polars()
    figures = _with_measures(deltas.cells(frame) if measured else {})

    def line(delta: Row) -> str:
        rule = moved(before[delta["id"]], delta) if before and delta["id"] in before else sentence(delta)
        return f"{indent}{change(delta)} in {delta['view']}: {rule}{figures(delta)}"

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
    if len(shown):
        draw(grid(frame, shown.cells(frame)))
    _say_left_out(of - len(shown))


def print_findings(shown: RuleTable, of: int) -> None:
    """A sentence for each, with any further measures."""
    frame = shown.to_polars()
    measured = _with_measures(shown.cells(frame))
    for finding in frame.iter_rows(named=True):
        draw(bulleted(sentence(finding) + measured(finding).replace(",", "", 1)))
    _say_left_out(of - len(shown))


def _print_rules(rules: RuleTable, rows: int) -> None:
    """One view's first rules. A rule and its mirror image share a row, which has the confidence of both."""
    shown = once_each(rules, rows)
    cells = rules.cells(shown)
    if shown["mirrored"].any():
        cells["Conversely"] = lambda rule: percent(rule["count"] / rule["consequent_count"]) if rule["mirrored"] else ""
    if len(shown):
        draw(grid(shown, cells))
    _say_left_out(len(rules) - len(shown) - int(shown["mirrored"].sum()))


def _say_left_out(rows: int) -> None:
    if rows:
        say(f"{rows:,} more not shown. --top N shows more, and --output FILE writes all.", style="dim")
    say()


def _with_measures(cells: Cells) -> Callable[[Row], str]:
    """What follows a row's sentence: the measures among `cells` that the sentence lacks."""
    measures = {name: cell for name, cell in cells.items() if name not in _IN_SENTENCES}
    return lambda row: "".join(f", {name.lower()} {cell(row)}" for name, cell in measures.items())


def _findings_first(mined: RuleTable) -> list[Summary]:
    return sorted(mined.summaries, key=lambda summary: summary.view != fields.NAME)


def _describe(summary: Summary, found: RuleTable | ItemsetTable, output: Output) -> None:
    """Say what a view was mined with, and if nothing came out, why."""
    if summary.suspended:
        notice(f"{summary.view} is suspended: {summary.suspended}")
        return
    noun = "finding" if summary.view == fields.NAME else found.noun
    announce(f"{summary.view}: {counted(len(found), noun)} among {_basis(summary, noun)}", output)
    if not len(found):
        where = "" if summary.view == fields.NAME else f" in {summary.view}"
        notice(f"No {noun}s{where}: {why_empty(summary, noun)}")


def _basis(summary: Summary, noun: str) -> str:
    thresholds, view = summary.thresholds, VIEWS[summary.view]
    among, limits = counted(summary.total, "student"), [f"count at least {amount(summary.large)}"]
    if summary.view == fields.NAME:
        return f"{among} ({limits[0]}; DFW is a D, an F or a withdrawal)"
    if view.among_takers:
        among = f"the takers of each course, from {among}"
    if view.forward and thresholds.support:
        limits.append(f"support at least {float(thresholds.support) * 100:g}%")
    if noun == "rule":
        limits.append(f"confidence at least {float(thresholds.confidence) * 100:g}%")
    return f"{among} ({', '.join(limits)}, max length {thresholds.length or 'unlimited'})"
