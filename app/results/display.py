"""Results as a person reads them. Users' text is never taken for markup or for terminal escapes."""

import html
import re
from collections.abc import Callable, Iterable
from functools import partial
from io import StringIO
from typing import TYPE_CHECKING

from rich import box
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from rulefeed.engine.findings import fields
from rulefeed.results.sentences import Row as Row
from rulefeed.results.sentences import finding_words, group_words
from rulefeed.results.sentences import percent as percent

if TYPE_CHECKING:
    from polars import DataFrame

UNLIMITED_WIDTH = 10_000  # Text that is not for a terminal keeps each row on one line.
_CONTROLS = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")
_WORDS = {"Change", "View", "If", "Then", "Items", "Term", "Course", "Later courses"}  # The other columns hold numbers.
_SENTENCE = "{If} ⇒ {Then}  {Confidence}, base rate {Base rate}, lift {Lift}"

Cells = dict[str, Callable[[Row], str]]


def printable(text: str) -> str:
    """`text` with control characters, which could move the cursor or reverse the line, spelled out."""
    return _CONTROLS.sub(lambda control: ascii(control[0])[1:-1], text)


def counted(number: float, noun: str) -> str:
    return f"{amount(number)} {noun}{'' if number == 1 else 's'}"


def amount(count: float) -> str:
    """A count. A fuzzy one has the decimals that it needs."""
    return f"{count:,.2f}".rstrip("0").removesuffix(".")


def share(part: float, whole: float) -> str:
    """A percentage with the counts behind it."""
    return f"{percent(part / whole)} ({amount(part)}/{amount(whole)})"


def side(view: str, items: Iterable[str]) -> str:
    """One side of a rule. Fuzzy items read as a sentence: `Databases is High and Algebra is Low`."""
    if view == "fuzzy":
        return printable(" and ".join(" is ".join(item.rsplit("=", 1)) for item in items))
    return printable(" & ".join(items))


def change(delta: Row) -> str:
    return f"{delta['op']} ({delta['reason']})" if delta["reason"] else str(delta["op"])


RULE: Cells = {
    "If": lambda rule: side(rule["view"], rule["antecedent"]),
    "Then": lambda rule: side(rule["view"], rule["consequent"]),
    "Confidence": lambda rule: share(rule["count"], rule["antecedent_count"]),
    "Base rate": lambda rule: share(rule["consequent_count"], rule["total"]),
    "Lift": lambda rule: f"{rule['lift']:.2f}",
}
_ITEMSET: Cells = {
    "Items": lambda itemset: printable(" & ".join(itemset["items"])),
    "Support": lambda itemset: share(itemset["count"], round(itemset["count"] / itemset["support"])),
}


def sentence(rule: Row) -> str:
    """A rule or a finding on one line."""
    if rule.get("kind"):
        return printable("".join(finding_words(rule)))
    cells = {heading: cell(rule) for heading, cell in RULE.items()}
    return _SENTENCE.format_map(cells)


def briefly(*states: Row) -> str:
    """A finding on a short line. Given it before and after a change, a figure that differs is shown both ways."""
    rates, expected = (" → ".join(dict.fromkeys(map(cell, states))) for cell in (RULE["Confidence"], _expected))
    return printable(f"{''.join(group_words(states[-1]))}, DFW in {states[-1]['course']}: {rates}, expected {expected}")


def moved(before: Row, after: Row) -> str:
    """A changed rule on one line, with each figure that differs as it was and as it is."""
    if after.get("kind"):
        return briefly(before, after)
    cells = {heading: " → ".join(dict.fromkeys([cell(before), cell(after)])) for heading, cell in RULE.items()}
    return _SENTENCE.format_map(cells)


def cells_of(frame: "DataFrame", measures: Iterable[str] = ()) -> Cells:
    """The columns of rules, deltas or itemsets, with these measures even if they are not usually shown."""
    if "items" in frame.columns:
        return dict(_ITEMSET)
    cells: Cells = {"Change": change} if "op" in frame.columns else {}
    if frame["view"].n_unique() > 1:
        cells["View"] = lambda rule: rule["view"]
    cells |= RULE
    if "excess" in frame.columns and fields.NAME in frame["view"]:
        cells["Expected"] = lambda rule: _expected(rule) if rule["kind"] else ""
        cells["Excess"] = lambda rule: f"{rule['excess']:+,.0f}" if rule["kind"] else ""
    for name in measures:
        cells.setdefault(name.replace("_", " ").capitalize(), partial(_number, name))
    return cells


def grid(frame: "DataFrame", cells: Cells | None = None) -> Table:
    """Rows for a terminal."""
    cells = cells or cells_of(frame)
    columns = (
        Column(heading, overflow="fold") if heading in _WORDS else Column(heading, justify="right", no_wrap=True)
        for heading in cells
    )
    table = Table(*columns, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for row in frame.iter_rows(named=True):
        table.add_row(*(Text(cell(row)) for cell in cells.values()))
    return table


def bulleted(text: str) -> Table:
    """An entry of a list. A terminal wraps it between words, and under its own start."""
    entry = Table.grid(Column(no_wrap=True), Column(overflow="fold"), padding=(0, 1))
    entry.add_row("-", Text(text))
    return entry


def as_text(frame: "DataFrame", caption: str, cells: Cells | None = None) -> str:
    page = StringIO()
    Console(file=page, width=UNLIMITED_WIDTH, color_system=None, force_jupyter=False).print(grid(frame, cells))
    return page.getvalue() + caption


def as_html(frame: "DataFrame", caption: str, cells: Cells | None = None) -> str:
    cells = cells or cells_of(frame)
    styles = [f'style="text-align: {"left" if heading in _WORDS else "right"}"' for heading in cells]

    def line(tag: str, texts: Iterable[str]) -> str:
        pairs = zip(styles, map(html.escape, texts), strict=True)
        return "<tr>" + "".join(f"<{tag} {style}>{text}</{tag}>" for style, text in pairs) + "</tr>"

    body = "".join(line("td", (cell(row) for cell in cells.values())) for row in frame.iter_rows(named=True))
    return f"<table><caption>{html.escape(caption)}</caption>{line('th', cells)}{body}</table>"


def _expected(finding: Row) -> str:
    return percent(finding["expected"] / finding["antecedent_count"])


def _number(name: str, rule: Row) -> str:
    if (value := rule[name]) is None:
        return "infinite"
    return amount(value) if name.endswith(("count", "total")) else f"{value:.3g}"
