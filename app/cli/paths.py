"""`paths`: click paths in a web or learning-platform log."""

from typing import Annotated

from cyclopts import Parameter

from rulefeed.analyses.patterns import clicks
from rulefeed.analyses.patterns.limits import Shape
from rulefeed.cli.options import Named, Only, takes
from rulefeed.cli.output import Order, Output
from rulefeed.cli.patterns import show_patterns
from rulefeed.cli.terminal import progress
from rulefeed.connectors.formats.logs import LogReading
from rulefeed.connectors.reading import FILE_OPTIONS, Reading
from rulefeed.engine.settings import Settings


@takes(
    patterns=(clicks.Browsing, Shape, Only(Settings, clicks.SETTINGS)),
    reading=(LogReading, Only(Reading, FILE_OPTIONS)),
    order=Order,
    output=Output,
    without=["sort"],
    helps={"membership": "A JSON file of regions, in seconds on a page. Default: Short, Middle and Long."},
)
def paths(
    logs: Annotated[list[str], Parameter(help="Access logs of Apache, nginx or IIS, or tables of page views.")],
    /,
    *,
    patterns: Named,
    reading: Named,
    order: Named,
    output: Named,
) -> None:
    ordering, destination = Order(**order), Output(**output).sparing(*logs)
    with progress("Mining"):
        found = clicks.paths(logs, **patterns, **reading)
    show_patterns(found, ordering, destination)
