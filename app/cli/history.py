"""`history`: one rule term by term or by an attribute, or what changed between two terms."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from rulefeed.cli.options import Named, takes
from rulefeed.cli.output import SCREEN_ROWS, Order, Output, check_plot
from rulefeed.cli.parameters import Measures, State
from rulefeed.cli.showing import announce, print_rows
from rulefeed.cli.terminal import notice, progress, say
from rulefeed.engine.errors import SettingsError
from rulefeed.results.display import counted
from rulefeed.results.term_tables import CHANGES, Comparison, History
from rulefeed.timeline import history as timeline

Rule = Annotated[
    str | None,
    Parameter(
        help="A rule's id, or the rule in quotes: 'MATH101=DFW => MATH102=DFW'. With none, two terms are compared."
    ),
]


@takes(output=Output)
def history(
    rule: Rule = None,
    /,
    *,
    state: State,
    view: Annotated[
        list[str] | None, Parameter(help="The rule's view, or those to compare. Default: the state's.")
    ] = None,
    per_term: Annotated[bool, Parameter(help="Count each term's takers alone, and not all so far.")] = False,
    by: Annotated[str | None, Parameter(help="Count the students with each value of this attribute.")] = None,
    plot: Annotated[Path | None, Parameter(help="Also draw the rule's history to a .png, .svg or .pdf file.")] = None,
    before: Annotated[str | None, Parameter(help="The earlier term. Default: the one before --after.")] = None,
    after: Annotated[str | None, Parameter(help="The later term. Default: the last.")] = None,
    course: Annotated[list[str] | None, Parameter(help="Compare only rules with this course. May be repeated.")] = None,
    top: Annotated[int | None, Parameter(help="Only the first rules that appeared, vanished and moved.")] = None,
    measures: Measures = None,
    output: Named,
) -> None:
    destination = Output(**output).sparing(state)
    if rule is None:
        if plot or per_term or by:
            raise SettingsError("--plot, --per-term and --by are for one rule. Name it: history 'MATH101 => MATH102'.")
        Order(top=top)  # A bad one is refused before the work.
        with progress("Mining"):
            changes = timeline.compare(state, before, after, view=view, course=course or (), measures=measures or ())
        _show_changes(changes, top, destination)
        return
    if before or after or course or top is not None:
        raise SettingsError("--before, --after, --course and --top compare two terms. Leave them out, or the rule.")
    check_plot(plot, state)
    with progress("Counting"):
        terms = timeline.history(state, rule, view=view, measures=measures or (), per_term=per_term, by=by)
    if plot:
        terms.plot(plot)
        notice(f"Drew the history to {plot}.")
    _show_terms(terms, destination)


def _show_terms(terms: History, output: Output) -> None:
    if output.is_table:
        say(terms.title, style="bold")
        print_rows(terms, len(terms))
        say(*terms.chart())
        say(terms.legend, style="dim")
    if terms["count"].has_nulls():
        notice("Counts under the state's --min-count are left out.")
    output.export(terms)


def _show_changes(changes: Comparison, top: int | None, output: Output) -> None:
    for change in CHANGES:
        rules = changes.only(change)
        announce(f"{counted(len(rules), 'rule')} {change} from {changes.before} to {changes.after}", output)
        if output.is_table and rules:
            print_rows(rules[: top or SCREEN_ROWS], len(rules))
    output.export(changes.top(top) if top else changes)
