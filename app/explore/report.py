"""One HTML file that can be sent on: it loads nothing, runs nothing, and gives away no small group's grades."""

from collections.abc import Iterable
from datetime import date
from html import escape
from importlib.resources import files
from string import Template

import numpy as np
import polars as pl

from rulefeed.engine.results import Rules
from rulefeed.engine.rules.measures import measure
from rulefeed.engine.views import VIEWS
from rulefeed.explore import drawing
from rulefeed.explore.catalogue import Catalogue
from rulefeed.explore.network import Network
from rulefeed.explore.wording import ASSOCIATIONS, UNGRADED, statement
from rulefeed.results.display import RULE, counted, printable, share
from rulefeed.results.tables import RuleTable

ROWS = 15


def report(catalogue: Catalogue, title: str, rows: int = ROWS) -> str:
    """The risks, the hardest courses, the strongest rules of each view, and the network."""
    views = catalogue.stored.rules(catalogue.stored.views)
    network, least = catalogue.network, catalogue.settings.min_count
    sections = [
        _rules("What raises the risk of DFW in a later course", catalogue.risks, "confidence_low", catalogue, rows),
        _hardest(catalogue, rows),
        *(_rules(VIEWS[part.view].title, part, "leverage", catalogue, rows) for part in views.parts),
        _network(network, rows),
    ]
    students = f"{catalogue.students:,}" if catalogue.students >= least else f"Under {least:,}"
    figures = {"students": students, "courses": f"{len(network.courses):,}", "rules": f"{len(views):,}"}
    page = Template(files("rulefeed.explore").joinpath("report.html").read_text("utf-8"))
    return page.substitute(
        figures, title=_text(title), date=date.today(), least=least, caveat=ASSOCIATIONS, sections="\n".join(sections)
    )


def _discreet(rules: Rules, least: int) -> Rules:
    """Without the rules about results that have too few exceptions, in the rule or in its base rate.

    "10 of 10 failed" would give away ten grades. The count itself is never under `least`.
    """
    if rules.view in UNGRADED:
        return rules
    exceptions = measure("antecedent_count", rules) - measure("count", rules)
    others = measure("total", rules) - measure("consequent_count", rules)
    return rules.take(np.minimum(exceptions, others) >= least)


def _rules(heading: str, rules: Rules, by: str, catalogue: Catalogue, rows: int) -> str:
    safe = _discreet(rules, least := catalogue.settings.min_count)
    shown = RuleTable([safe]).top(rows, by).to_polars()
    columns = ("Confidence", "Base rate", "Lift")
    lines = (
        [statement(rule, catalogue.attributes), *(RULE[name](rule) for name in columns)]
        for rule in shown.iter_rows(named=True)
    )
    note = f"{len(shown):,} of {counted(len(rules), 'rule')}." if len(rules) else "No evidence: no rule passes."
    if masked := len(rules) - len(safe):
        note += f" {masked:,} masked, for having fewer than {least:,} exceptions."
    return _section(heading, note, _table(["Rule", *columns], lines))


def _hardest(catalogue: Catalogue, rows: int) -> str:
    least = catalogue.settings.min_count
    safe = catalogue.listing().filter(pl.col("graded") - pl.col("dfw") >= least)
    shown = safe.sort(-pl.col("dfw_rate"), "course").head(rows).select("course", "dfw", "graded")
    lines = ([course, share(dfw, graded)] for course, dfw, graded in shown.iter_rows())
    note = f"First attempts, in courses where at least {least:,} got DFW and at least {least:,} did not."
    return _section("The highest rates of DFW", note, _table(["Course", "DFW"], lines))


def _network(network: Network, rows: int) -> str:
    clusters = network.clusters.head(rows).iter_rows()
    body = f"<figure>{drawing.svg(network)}</figure>" if len(network.links) else ""
    body += _table(
        ["Cluster", "Students on a typical link"], ([", ".join(names), f"{count:,}"] for _, names, count in clusters)
    )
    if len(network.isolated):
        names = _text(", ".join(network.isolated["course"].sort()))
        body += f"<details><summary>{counted(len(network.isolated), 'isolated course')}</summary>{names}</details>"
    note = f"{counted(len(network.links), 'link')}, by the share of those who took either course that took both."
    return _section("Courses that share their students", note, body)


def _section(heading: str, note: str, body: str) -> str:
    return f"<section><h2>{_text(heading)}</h2><p>{_text(note)}</p>{body}</section>"


def _table(headings: list[str], lines: Iterable[list[str]]) -> str:
    def row(tag: str, cells: list[str]) -> str:
        return "<tr>" + "".join(f"<{tag}>{_text(cell)}</{tag}>" for cell in cells) + "</tr>\n"

    body = "".join(row("td", cells) for cells in lines)
    return body and f"<table>{row('th', headings)}{body}</table>"


def _text(text: str) -> str:
    return escape(printable(text))
