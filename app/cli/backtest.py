"""`backtest`: how well the risks foretold a state's own last terms."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from rulefeed.advising import backtest as trials
from rulefeed.cli.options import Named, takes
from rulefeed.cli.output import Output, check_plot
from rulefeed.cli.parameters import State
from rulefeed.cli.showing import print_rows
from rulefeed.cli.terminal import notice, progress, say


@takes(trial=trials.Trial, output=Output)
def backtest(
    *,
    state: State,
    plot: Annotated[Path | None, Parameter(help="Also draw the results to a .png, .svg or .pdf file.")] = None,
    trial: Named,
    output: Named,
) -> None:
    destination = Output(**output).sparing(state)
    check_plot(plot, state)
    with progress("Foretelling"):
        scores = trials.backtest(state, **trial)
    if plot:
        scores.plot(plot)
        notice(f"Drew the results to {plot}.")
    if destination.is_table:
        say("Each term's risks, made from the terms before it", style="bold")
        print_rows(scores, len(scores))
        say(
            "AUC is the chance that a result with DFW had a higher risk than one without: 0.5 is chance.",
            "Worst tenth is the largest gap, in points, between a tenth of the risks and what happened.",
            "Right is the share of the alerts that ended in DFW. In brackets: the same by the course's rate alone.",
            style="dim",
        )
    destination.export(scores)
