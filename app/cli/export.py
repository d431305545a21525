"""`export`: a state's results into a SQL database."""

from typing import Annotated

from cyclopts import Parameter

from rulefeed import exporting
from rulefeed.cli.options import Named, takes
from rulefeed.cli.output import Output
from rulefeed.cli.parameters import Measures, State
from rulefeed.cli.terminal import progress, say
from rulefeed.results.display import counted


@takes(destination=exporting.Destination, output=Output)
def export(
    *,
    state: State,
    measures: Measures = None,
    force: Annotated[bool, Parameter(help="Drop a table of the same name that is not an earlier export.")] = False,
    destination: Named,
    output: Named,
) -> None:
    summary = Output(**output).sparing(state)
    with progress("Exporting"):
        written = exporting.export(state, measures=measures or (), force=force, **destination)
    if summary.is_table:
        say(*(f"{each.table}: {counted(each.rows, 'row')}" for each in written))
    summary.export(written)
