"""`advise`: courses to consider next, and the risks in them."""

from typing import Annotated

from cyclopts import Parameter

from rulefeed.advising import adviser
from rulefeed.advising.advice import why_words
from rulefeed.advising.reasons import ASSOCIATIONS
from rulefeed.advising.typed import listing
from rulefeed.cli.options import Named, takes
from rulefeed.cli.output import Output
from rulefeed.cli.parameters import State
from rulefeed.cli.showing import announce
from rulefeed.cli.terminal import notice, progress, say
from rulefeed.engine.errors import SettingsError
from rulefeed.results.display import Row, counted, percent


@takes(output=Output)
def advise(
    *,
    state: State,
    student: Annotated[str | None, Parameter(help="A student of the state.")] = None,
    taken: Annotated[str | None, Parameter(help="A transcript: 'MATH101=B,PHYS101=DFW,CS101'.")] = None,
    everyone: Annotated[bool, Parameter(name="--all", help="Every student of the last year, to --output.")] = False,
    planned: Annotated[str | None, Parameter(help="Give only the risks in these courses: 'MATH201,CS201'.")] = None,
    offered: Annotated[
        str | None, Parameter(help="Suggest only among these courses. Default: those of the last year.")
    ] = None,
    top: Annotated[int, Parameter(help="Courses to suggest to a student.")] = adviser.TOP,
    output: Named,
) -> None:
    destination = Output(**output).sparing(state)
    if everyone and destination.is_table:
        raise SettingsError("Advice for --all is too long for the screen. Add --output advice.csv.")
    with progress("Reading"):
        advice = adviser.advise(
            state, student=student, taken=taken, everyone=everyone, planned=planned, offered=offered, top=top
        )
    if advice.understood:
        announce(f"Understood: {listing(list(advice.understood))}", destination)
    if not len(advice):
        notice("No evidence: nothing that is offered and not yet taken usually comes next. --planned gives any risk.")
    if destination.is_table:
        for row in advice.to_polars().iter_rows(named=True):
            _show(row)
        say(ASSOCIATIONS, style="dim")
        return
    destination.write([advice.shaped_for(destination.machine_format)])
    if everyone:
        notice(
            f"Advised {counted(advice['student'].n_unique(), 'student')}, of those who took anything in the last year."
        )
    notice(ASSOCIATIONS)


def _show(row: Row) -> None:
    remarks = ["a retake"] * row["retake"] + ["usually follows a course not yet taken"] * (row["ready"] is False)
    course = row["course"] + f" ({', '.join(remarks)})" * bool(remarks)
    say(f"{row['rank']}. {course}: {percent(row['risk'])} risk of DFW", style="bold")
    for flag in row["flags"]:
        say(f"   Note: {flag}", style="yellow")
    for rule in row["rules"][:1]:
        say(f"   Why:  {''.join(why_words(rule))}")
    say(*(f"   {'' if place else 'Risk:':5} {reason}" for place, reason in enumerate(row["reasons"])), "")
