"""`tree`: a decision tree and its rule set for one outcome."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from rulefeed.analyses.trees import decision
from rulefeed.analyses.trees.targets import Timing
from rulefeed.cli.options import Named, Only, takes
from rulefeed.cli.output import Output, check_plot
from rulefeed.cli.parameters import OptionalState
from rulefeed.cli.showing import print_rows
from rulefeed.cli.terminal import notice, progress, say
from rulefeed.connectors.reading import Reading
from rulefeed.engine.settings import RECORD_SETTINGS, Settings
from rulefeed.extras import require


@takes(growing=(decision.Growing, Timing), settings=Only(Settings, RECORD_SETTINGS), reading=Reading, output=Output)
def tree(
    files: Annotated[list[str] | None, Parameter(help="Transcripts or events; - is standard input.")] = None,
    /,
    *,
    target: Annotated[
        str, Parameter(help="A course or a column. With a value, as in PHYS201=DFW: that against all others.")
    ],
    outcomes: Annotated[Path | None, Parameter(help="A table of students that holds the target's column.")] = None,
    state: OptionalState = None,
    plot: Annotated[Path | None, Parameter(help="Draw the tree in this file: .png, .svg or .pdf.")] = None,
    growing: Named,
    settings: Named,
    reading: Named,
    output: Named,
) -> None:
    require("tree")
    destination = Output(**output).sparing(state, outcomes, *files or ())
    check_plot(plot, state, outcomes, *files or ())
    with progress("Growing"):
        grown = decision.tree(files, target=target, outcomes=outcomes, state=state, **growing, **settings, **reading)
    if plot:
        grown.draw(plot)
        notice(f"Drew the tree in {plot}.")
    if destination.is_table:
        say(grown.heading, style="bold")
        say(*grown.outline(), "")
        print_rows(grown, len(grown))
        say(grown.verdict, style="bold")
    else:
        notice(f"{grown.heading}. {grown.verdict}.")
    if len(grown) == 1:
        notice("Nothing known before the outcome splits these students. Lower --min-count, or add earlier records.")
    if grown.hides_counts:
        notice("Counts of fewer students than --min-count are left out.")
    destination.export(grown)
