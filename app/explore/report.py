"""A page or two that can be sent on: one HTML file that loads nothing, and gives away no small group's grades."""

from collections.abc import Iterable
from datetime import date
from html import escape
from importlib.resources import files
from string import Template

import numpy as np
import polars as pl

from rulefeed.advising.catalogue import Catalogue
from rulefeed.advising.courses import CELLS, bottlenecks
from rulefeed.advising.reasons import ASSOCIATIONS
from rulefeed.engine.findings import fields
from rulefeed.engine.results import Rules
from rulefeed.engine.rules.measures import measure
from rulefeed.explore.overview import attention, this_term
from rulefeed.explore.wording import statement
from rulefeed.results.display import RULE, Row, counted, percent, printable
from rulefeed.results.sentences import finding_words
from rulefeed.results.tables import RuleTable

ROWS = 5
_BAR = 7  # the length of 100% in em, which leaves room for the longest label

_KINDS = {  # a heading, and what the section holds
    "shift": ("What changed in {term}", "Courses that went much worse, or much better, than before."),
    "earlier": ("Where a weak earlier result carries over", "One course's result raises the risk in a later one."),
    "together": ("Courses that go badly in the same term", "Students who take both at once do worse in the second."),
    "attribute": ("Groups of students who do worse", "They do worse in one course than similar students."),
}


def report(catalogue: Catalogue, title: str, rows: int = ROWS) -> str:
    """This term's shifts, the bottlenecks, and the strongest findings."""
    least, term = catalogue.least, this_term(catalogue)
    courses = bottlenecks(catalogue).filter(pl.col("graded") - pl.col("dfw") >= least)
    sections = [_bottlenecks(courses, rows)]
    if fields.NAME in catalogue.now.views:
        found = attention(catalogue)
        shifts, *others = (
            _findings(heading.format(term=term or "the last term"), about, found[kind], least, rows)
            for kind, (heading, about) in _KINDS.items()
            if kind != "attribute" or catalogue.attributes
        )
        sections = [shifts, *sections, *others]
    else:
        sections.append(_risks(catalogue, rows))
    students = counted(catalogue.students, "student") if catalogue.students else f"Fewer than {least:,} students"
    scope = f"{students} in {counted(len(catalogue.numbers), 'course')}" + (
        f", with results up to {term}" if term else ""
    )
    page = Template(files("rulefeed.explore").joinpath("report.html").read_text("utf-8"))
    texts = {"title": title, "scope": scope, "date": str(date.today()), "least": f"{least:,}", "caveat": ASSOCIATIONS}
    return page.substitute({name: _text(text) for name, text in texts.items()}, sections="\n".join(sections))


def _bottlenecks(courses: pl.DataFrame, rows: int) -> str:
    first = courses.head(rows)
    note = "The courses that lose the most students: those who had DFW in them, and never enrolled again."
    lines = ([_text(cell(course)) for cell in CELLS.values()] for course in first.iter_rows(named=True))
    return _section("Bottlenecks", note if len(first) else "No course has enough results.", _table(CELLS, lines))


def _findings(heading: str, about: str, findings: RuleTable, least: int, rows: int) -> str:
    safe = RuleTable([_discreet(part, least) for part in findings.parts])
    shown = safe.top(rows, "excess").to_polars()
    items = "".join(f"<li><p>{_sentence(row)}</p>{_gauge(row)}" for row in shown.iter_rows(named=True))
    note = _tally("finding", len(shown), len(safe), len(findings), least)
    return _section(heading, f"{about} {note}", items and f"<ul>{items}</ul>")


def _risks(catalogue: Catalogue, rows: int) -> str:
    """For a state that keeps no findings. These rules do not allow for the students' standing."""
    risks = catalogue.rules("outcomes").filter(risks=True)
    safe = RuleTable([_discreet(part, catalogue.least) for part in risks.parts])
    shown, columns = safe.top(rows, "confidence_low").to_polars(), ("Confidence", "Base rate")
    lines = (
        [_text(statement(rule, catalogue.attributes)), *(RULE[name](rule) for name in columns)]
        for rule in shown.iter_rows(named=True)
    )
    note = _tally("rule", len(shown), len(safe), len(risks), catalogue.least)
    note += " This state has no findings view, so these do not allow for standing."
    return _section("What raises the risk of DFW in a later course", note, _table(["Rule", *columns], lines))


def _discreet(rules: Rules, least: int) -> Rules:
    """Without the rules that have too few exceptions, in the rule or in its base rate.

    "10 of 10 failed" would give away ten grades. The count itself is never under `least`.
    """
    exceptions = measure("antecedent_count", rules) - measure("count", rules)
    others = measure("total", rules) - measure("consequent_count", rules)
    return rules.take(np.minimum(exceptions, others) >= least)


def _tally(noun: str, shown: int, safe: int, found: int, least: int) -> str:
    if not found:
        return "Nothing stands out."
    note = f"The {shown:,} largest of {counted(found, noun)}." if 0 < shown < found else f"{counted(found, noun)}."
    return note + (f" {found - safe:,} masked, for having fewer than {least:,} exceptions." if found > safe else "")


def _sentence(finding: Row) -> str:
    pieces = map(_text, finding_words(finding))
    return "".join(f"<b>{piece}</b>" if place % 2 else piece for place, piece in enumerate(pieces))


def _gauge(finding: Row) -> str:
    """Two bars on a scale of 0 to 100%: the rate of DFW, and the rate that was expected."""
    rate, usual = (finding[name] / finding["antecedent_count"] for name in ("count", "expected"))
    bars = (("worse" if rate > usual else "better", rate, ""), ("usual", usual, " expected"))
    spans = (
        f'<span><i class="{kind}" style="width: {_BAR * share:.2f}em"></i>{percent(share)}{label}</span>'
        for kind, share, label in bars
    )
    return f'<div aria-hidden="true">{"".join(spans)}</div>'


def _section(heading: str, note: str, body: str) -> str:
    return f'<section><h2>{_text(heading)}</h2><p class="note">{_text(note)}</p>{body}</section>'


def _table(headings: Iterable[str], lines: Iterable[list[str]]) -> str:
    """The cells are markup already."""

    def row(tag: str, cells: Iterable[str]) -> str:
        return "<tr>" + "".join(f"<{tag}>{cell}</{tag}>" for cell in cells) + "</tr>\n"

    body = "".join(row("td", cells) for cells in lines)
    return body and f"<table>{row('th', headings)}{body}</table>"


def _text(text: str) -> str:
    return escape(printable(text))
