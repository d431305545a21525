"""Arguments and options that several commands have."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from rulefeed.engine.options import Options, option
from rulefeed.engine.rules.measures import MEASURES, USUAL
from rulefeed.engine.views import DEFAULT_VIEWS, VIEWS

FILES = Parameter(
    help="Transcripts or events (CSV, TSV, Excel, Parquet, JSON), or baskets; - is standard input. Or use --query."
)
Files = Annotated[list[str], FILES]

State = Annotated[Path, Parameter(help="The state: a SQLite file that `replay` or `run` made.")]
OptionalState = Annotated[Path | None, Parameter(help="Read the records of this state, in place of files.")]
NewState = Annotated[
    Path | None, Parameter(help="The state: a SQLite file, made if it is missing. Default: keep nothing.")
]

Until = Annotated[str | None, Parameter(help="Stop after this term.")]
Measures = Annotated[
    list[str] | None,
    Parameter(
        help="More measures, between commas: all, confidence_interval, or any of "
        f"{', '.join(name for name in MEASURES if name not in USUAL)}."
    ),
]


@dataclass(frozen=True)
class Viewing(Options):
    view: tuple[str, ...] = option(
        (), f"One of {', '.join(VIEWS)}. May be repeated. Default: {', '.join(DEFAULT_VIEWS)}."
    )
