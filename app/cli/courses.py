"""`courses`: the bottlenecks."""

from rulefeed.advising import courses as bottlenecks
from rulefeed.cli.options import Named, takes
from rulefeed.cli.output import SCREEN_ROWS, Order, Output
from rulefeed.cli.parameters import State
from rulefeed.cli.showing import print_rows
from rulefeed.cli.terminal import progress, say

_LEGEND = (
    "DFW is a D, an F or a withdrawal at the first attempt. Expected is the campus's rate for students of the same "
    "standing, and excess the DFWs beyond that. A weak result in a course raises the risk in its later courses."
)


@takes(
    order=Order, output=Output, without=["sort"], helps={"top": f"Only the first courses. A table has {SCREEN_ROWS}."}
)
def courses(*, state: State, order: Named, output: Named) -> None:
    top, destination = Order(**order).top, Output(**output).sparing(state)
    with progress("Reading"):
        table = bottlenecks.courses(state)
    if destination.is_table:
        say("Courses, by how many of their DFW students never came back", style="bold")
        print_rows(table[: top or SCREEN_ROWS], len(table))
        say(_LEGEND, style="dim")
    destination.export(table[:top])
