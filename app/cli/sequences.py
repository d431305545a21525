"""`sequences`: course paths across terms."""

from typing import Annotated

from cyclopts import Parameter

from rulefeed.analyses.patterns import courses
from rulefeed.analyses.patterns.limits import Shape
from rulefeed.cli.options import Named, Only, takes
from rulefeed.cli.output import Order, Output
from rulefeed.cli.parameters import OptionalState, Until
from rulefeed.cli.patterns import show_patterns
from rulefeed.cli.terminal import progress
from rulefeed.connectors.reading import Reading
from rulefeed.engine.settings import Settings


@takes(
    patterns=(courses.Steps, Shape),
    settings=Only(Settings, courses.SETTINGS),
    reading=Reading,
    order=Order,
    output=Output,
    without=["sort"],
    helps={"input_format": "The format of the input: spmf, or one of `mine`'s. Default: by its extension."},
)
def sequences(
    files: Annotated[list[str] | None, Parameter(help="Transcripts or events, or .spmf files of sequences.")] = None,
    /,
    *,
    state: OptionalState = None,
    until: Until = None,
    course: Annotated[
        list[str] | None,
        Parameter(help="Only patterns with this course, or item such as MATH101=DFW. May be repeated."),
    ] = None,
    patterns: Named,
    settings: Named,
    reading: Named,
    order: Named,
    output: Named,
) -> None:
    ordering, destination = Order(**order), Output(**output).sparing(state, *files or ())
    with progress("Mining"):
        named = patterns | settings | reading
        found = courses.sequences(files, state=state, until=until, course=course or (), **named)
    show_patterns(found, ordering, destination)
