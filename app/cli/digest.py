"""`digest`: what has changed in the findings."""

import os
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from rulefeed.cli.options import Named, takes
from rulefeed.cli.output import FORMATS, Output, spare
from rulefeed.cli.parameters import State
from rulefeed.cli.terminal import notice, progress, say
from rulefeed.delivery import digest as digests
from rulefeed.delivery.notify import Notifier
from rulefeed.engine.errors import SettingsError
from rulefeed.engine.options import Options, option
from rulefeed.results import exports
from rulefeed.results.display import counted

NOTIFY = "RULEFEED_NOTIFY"


@dataclass(frozen=True)
class Page(Options):
    one_off = True

    format: str | None = option(None, "The form of the digest.", choices=("text", "html", *FORMATS))
    output: Path | None = option(  # noqa: RUF009
        None, "Write it to a file: .txt or .html, or every row in .csv, .json, .jsonl, .parquet or .xlsx.", path=True
    )
    top: int | None = option(None, f"Findings under each heading. Default {digests.TOP}.", least=1)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.output:
            written = digests.PAGES.get(self.output.suffix.lower()) or exports.format_of(self.output)
            if self.format not in (None, written):
                raise SettingsError(f"--output {self.output} is written as {written}. Leave out --format.")


@takes(page=Page)
def digest(
    *,
    state: State,
    since: Annotated[
        str | None,
        Parameter(help="A term, a time (2026-03-01T09:00), an age (7d, 12h) or a seq. Default: the latest term."),
    ] = None,
    notify: Annotated[
        list[str] | None, Parameter(help=f"Send it to this Apprise URL. One with a secret goes in {NOTIFY}.")
    ] = None,
    page: Named,
) -> None:
    wanted, urls = Page(**page), notify or os.environ.get(NOTIFY, "").split()
    spare(wanted.output, state)
    notifier = Notifier(urls) if urls else None
    with progress("Comparing"):
        made = digests.digest(state, since, top=wanted.top)
    if wanted.output:
        made.write(wanted.output)
        notice(f"Wrote the digest to {wanted.output}.")
    elif wanted.format == "html":
        sys.stdout.buffer.write(made.html().encode())
    elif wanted.format in (None, "text", "table"):
        say(*made.text().splitlines())
    else:
        Output(wanted.format).export(made)
    if notifier:
        notifier.send(made.title, made.text(), made.html())
        notice(f"Sent the digest to {counted(len(urls), 'service')}.")
