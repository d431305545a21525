"""`report`: one HTML file to send on."""

import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter
from cyclopts.validators import Number

from rulefeed.advising.catalogue import Catalogue
from rulefeed.cli.options import Named, takes
from rulefeed.cli.output import spare
from rulefeed.cli.parameters import State
from rulefeed.cli.terminal import notice, progress
from rulefeed.engine.errors import SettingsError
from rulefeed.engine.options import Options, option
from rulefeed.explore import report as reports
from rulefeed.results import exports


@dataclass(frozen=True)
class Page(Options):
    title: str = option("Courses and results", "The heading.")


@takes(page=Page)
def report(
    *,
    state: State,
    output: Annotated[Path | None, Parameter(help="The .html file. Default: standard output.")] = None,
    top: Annotated[int, Parameter(help="Rows in each table.", validator=Number(gte=1, lte=10_000))] = reports.ROWS,
    page: Named,
) -> None:
    spare(output, state)
    if output.suffix.lower() not in (".html", ".htm") if output else sys.stdout.isatty():
        raise SettingsError("A report is an HTML file. Name it with --output report.html.")
    with progress("Reading"):
        html = reports.report(Catalogue.of(state), Page(**page).title, top).encode(errors="backslashreplace")
    if output:
        with exports.replacing(output) as file:
            file.write(html)
        notice(f"Wrote {output}.")
    else:
        sys.stdout.buffer.write(html)
