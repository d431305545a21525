"""`advise`: courses to consider next, and the risks in them."""

from collections.abc import Collection
from typing import Annotated

from cyclopts import Parameter

from rulefeed.advising import adviser
from rulefeed.cli.options import Named, takes
from rulefeed.cli.output import Output
from rulefeed.cli.parameters import State
from rulefeed.cli.terminal import notice, progress, say
from rulefeed.engine.errors import SettingsError
from rulefeed.explore.wording import ASSOCIATIONS, statement
from rulefeed.results.display import RULE, Row, counted, percent


@takes(output=Output)
def advise(
    *,
    state: State,
    student: Annotated[str | None, Parameter(help="A student of the state.")] = None,
    taken: Annotated[str | None, Parameter(help="A transcript: 'MATH101=B,PHYS101=DFW,CS101'.")] = None,
    everyone: Annotated[bool, Parameter(name="--all", help="Every student of the state, to --output.")] = False,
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
    if not len(advice):
        notice("No evidence: no rule leads to a course that is offered and not yet passed. --offered names others.")
    if destination.is_table:
        for row in advice.to_polars().iter_rows(named=True):
            _show(row, advice.attributes)
        say(ASSOCIATIONS, style="dim")
        return
    destination.write([advice.shaped_for(destination.machine_format)])
    if everyone:
        notice(f"Advised {counted(advice['student'].n_unique(), 'student')}. For any others there is no evidence.")
    notice(ASSOCIATIONS)


def _show(row: Row, attributes: Collection[str]) -> None:
    def cited(label: str, rule: Row) -> str:
        figures = f"{RULE['Confidence'](rule)}, base rate {RULE['Base rate'](rule)}"
        return f"   {label:5} {statement(rule, attributes)}: {figures}"

    remarks = ["a retake"] * row["retake"] + ["usually follows a course not yet taken"] * (row["ready"] is False)
    say(f"{row['rank']}. {row['course']}" + f" ({', '.join(remarks)})" * bool(remarks), style="bold")
    for rule in row["rules"]:
        say(cited("Why:", rule))
    for rule in row["risks"]:
        say(cited("Risk:", rule), style="yellow")
    if not row["risks"]:
        usual = f" Of all who take it, {percent(row['base_risk'])} get DFW." if row["base_risk"] else ""
        say(f"   Risk: no evidence for this transcript.{usual}")
    say()
