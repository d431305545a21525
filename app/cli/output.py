"""Where results go and in what form, and how a table of rules or itemsets is put on the screen."""

import sys
from dataclasses import dataclass, field
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from rulefeed.cli.options import Named
from rulefeed.cli.terminal import draw, notice, say
from rulefeed.engine.declared import option
from rulefeed.engine.errors import SettingsError
from rulefeed.engine.results import Op, Summary
from rulefeed.engine.rules.measures import MEASURES, USUAL
from rulefeed.engine.views import VIEWS
from rulefeed.engine.views.forward import Forward
from rulefeed.results import exports
from rulefeed.results.display import amount, change, counted, grid, sentence
from rulefeed.results.tables import DeltaTable, ItemsetTable, RuleTable, Table

FORMATS = ("table", "jsonl", "json", "csv")
SCREEN_ROWS = 15  # per view
_COLOURS = {"added": "green", "changed": "yellow", "removed": "red"}

Measures = Annotated[
    list[str] | None,
    Parameter(
        help="More measures, between commas: all, confidence_interval, or any of "
        f"{', '.join(name for name in MEASURES if name not in USUAL)}."
    ),
]


@dataclass
class Output:
    format: str | None = field(default=None, metadata={"help": "The form of the results.", "choices": FORMATS})
    output: Path | None = field(
        default=None, metadata={"help": f"Write every row to a file: .{', .'.join(exports.WRITERS)}."}
    )

    def __post_init__(self) -> None:
        if self.format not in (None, *FORMATS):
            raise SettingsError(
                f"--format is one of {', '.join(FORMATS)}, not {self.format!r}. --output FILE writes others."
            )
        if self.output and self.format not in (None, written := exports.format_of(self.output)):
            raise SettingsError(f"--output {self.output} is written as {written}. Leave out --format.")

    @property
    def is_table(self) -> bool:
        return not self.output and self.format in (None, "table")

    def sparing(self, *inputs: str | Path | None) -> "Output":
        """This output, unless it would replace one of the command's own inputs."""
        spare(self.output, *inputs)
        return self

    def write(self, frames: exports.Frames) -> None:
        if self.output:
            exports.save(frames, self.output)
        else:
            exports.WRITERS[self.format or "jsonl"](frames, sys.stdout.buffer)


@dataclass
class Order:
    sort: str = field(
        default="lift",
        metadata={"help": "By a measure: largest first, or the smallest p_value.", "choices": (*MEASURES, "count")},
    )
    top: int | None = field(
        default=None, metadata={"help": f"Only the first rows. Default: all, and in a table {SCREEN_ROWS} a view."}
    )

    def __post_init__(self) -> None:
        RuleTable([]).sort(self.sort)
        if self.top is not None and self.top < 1:
            raise SettingsError(f"--top is a number of rows from 1, not {self.top}.")


def spare(output: Path | None, *inputs: str | Path | None) -> None:
    if output and output.resolve() in {Path(path).resolve() for path in inputs if path}:
        raise SettingsError(f"The output would replace the input {output}. Name another file.")


def show_rules(mined: RuleTable, filters: Named, order: Order, output: Output, rows: int = SCREEN_ROWS) -> None:
    passing = mined.filter(**filters).sort(order.sort)
    if len(mined) and not len(passing):
        notice(f"None of the {counted(len(mined), 'rule')} passes {' with '.join(map(option, filters))}.")
    chosen = passing[: order.top] if order.top else passing
    for summary in mined.summaries:
        found, kept, shown = (table.filter(view=summary.view) for table in (mined, passing, chosen))
        if output.is_table and len(passing) and len(found) and not len(kept):
            continue  # The filters are about another view.
        _describe(summary, found, output)
        if output.is_table:
            print_rows(shown[: order.top or rows], len(kept))
    export(chosen, output)


def show_itemsets(mined: ItemsetTable, order: Order, output: Output) -> None:
    _describe(mined.summaries[0], mined, output)
    if output.is_table:
        print_rows(mined[: order.top or SCREEN_ROWS], len(mined))
    export(mined[: order.top] if order.top else mined, output)


def describe_views(mined: RuleTable, output: Output) -> None:
    for summary in mined.summaries:
        _describe(summary, mined.filter(view=summary.view), output)


def say_changes(deltas: DeltaTable, indent: str = "") -> None:
    """A line for each delta."""
    for op, run in groupby(deltas.to_polars().iter_rows(named=True), itemgetter("op")):
        lines = (f"{indent}{change(delta)} in {delta['view']}: {sentence(delta)}" for delta in run)
        say(*map(spelled, lines), style=_COLOURS[op])


def spelled(line: str) -> str:
    """The line with its arrows and bars in ASCII, if standard output cannot take them as they are."""
    return line if "⇒".encode(sys.stdout.encoding, "ignore") else line.replace("⇒", "=>").replace("█", "#")


def _describe(summary: Summary, found: RuleTable | ItemsetTable, output: Output) -> None:
    """Say what a view was mined with, and if nothing came out, why."""
    thresholds = summary.thresholds
    among = counted(summary.total, "student")
    if summary.view == "outcomes":
        among = f"the takers of each course, from {among}"
    heading = f"{summary.view}: {counted(len(found), found.noun)} among {among}"
    limits = [f"count at least {amount(summary.large)}"]
    if _looks_forward(summary) and thresholds.support:
        limits.append(f"support at least {float(thresholds.support) * 100:g}%")
    if isinstance(found, RuleTable):
        limits.append(f"confidence at least {float(thresholds.confidence) * 100:g}%")
    limits.append(f"max length {thresholds.length or 'unlimited'}")
    if output.is_table:
        say(f"{heading} ({', '.join(limits)})", style="bold")
    else:
        notice(f"{heading} ({', '.join(limits)})")
    if not len(found):
        notice(f"No {found.noun}s in {summary.view}: {_why_empty(summary, found.noun)}")


def _looks_forward(summary: Summary) -> bool:
    return issubclass(VIEWS[summary.view], Forward)


def _why_empty(summary: Summary, noun: str) -> str:
    thresholds, settings = summary.thresholds, summary.thresholds.settings
    if not summary.total:
        return f"no record counts in this view, so nothing reaches --min-count {settings.min_count}."
    if thresholds.length == 1 and noun == "rule":
        return "a rule has two items at least. Raise --max-length."
    # In a view that looks forward, each rule has a total of its own, and fails on support apart from the others.
    own_support = f"--min-support {float(thresholds.support):g}" * (_looks_forward(summary) and thresholds.support > 0)
    match summary.emptied_by:
        case Op.SUPPORT | Op.CONFIDENCE if _looks_forward(summary):
            limits = [f"--min-count {settings.min_count}", f"--min-confidence {float(thresholds.confidence):g}"]
            return (
                f"nothing in an earlier term leads to anything in a later one at {' with '.join(limits)}. "
                "The records need two terms at least; if they have them, lower one of these."
            )
        case Op.IMPROVEMENT if own_support:
            return f"none passes both {own_support} and --min-improvement {settings.min_improvement:g}. Lower one."
        case Op.SETTINGS if noun == "itemset":
            return f"each is longer than --max-length {thresholds.length}. Raise it, or leave it out."
        case Op.SETTINGS:
            return "each has an item that --antecedents or --consequents does not allow. Allow more."
        case Op.CONFIDENCE:
            return f"none reaches --min-confidence {float(thresholds.confidence):g}. Lower it."
        case Op.IMPROVEMENT:
            least = settings.min_improvement
            return f"none beats its simpler rules by --min-improvement {least:g}. Lower it, or use --all-rules."
        case Op.INTEREST:
            return f"a rule a level up predicts each, at --min-interest {settings.min_interest:g}. Lower it."
        case Op.REGION:
            return "each has a region that is not its course's strongest. Use --regions all."
        case Op.SIGNIFICANCE:
            return f"chance could explain each, at --alpha {settings.alpha:g}. To see them, use --alpha 1."
    binding = f"--min-count {settings.min_count}"
    if summary.large > settings.min_count:
        binding = f"--min-support {float(thresholds.support):g}"
    return f"none is held by {counted(summary.large, 'student')}, as {binding} asks. Lower it."


def print_rows(shown: Table, of: int) -> None:
    frame = shown.to_polars()
    if len(shown) or not of:
        draw(grid(frame, shown.cells(frame)))
    if left_out := of - len(shown):
        say(f"{left_out:,} more not shown. --top N shows more, and --output FILE writes all.", style="dim")
    say()


def export(table: Table, output: Output) -> None:
    if not output.is_table:
        output.write([table.to_polars()])
    if output.output:
        notice(f"Wrote {counted(len(table), table.noun)} to {output.output}.")
