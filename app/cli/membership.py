"""`tune-membership`: learn the fuzzy view's functions, and write the file that `--membership` reads."""

import shlex
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from rulefeed.analyses.tuning import learning
from rulefeed.cli.options import Named, Only, takes
from rulefeed.cli.output import check_plot, spare
from rulefeed.cli.parameters import Files
from rulefeed.cli.terminal import progress, say
from rulefeed.connectors.reading import Reading
from rulefeed.engine.errors import SettingsError
from rulefeed.engine.settings import Settings
from rulefeed.results.display import counted

_LINE = "{:<14} {:>8} {:>14} {:>12}"


@takes(evolution=learning.Evolution, settings=Only(Settings, learning.SETTINGS), reading=Reading)
def tune_membership(
    files: Files,
    /,
    *,
    output: Annotated[Path, Parameter(help="The JSON file to write.")] = Path("membership.json"),
    plot: Annotated[Path | None, Parameter(help="Draw the functions before and after: .png, .svg or .pdf.")] = None,
    evolution: Named,
    settings: Named,
    reading: Named,
) -> None:
    check_plot(plot, *files)
    spare(output, *files)
    for path in filter(None, (output, plot)):
        if path.is_dir() or not path.parent.is_dir():
            raise SettingsError(f"Cannot write {path}. Name a file in a folder that exists.")
    with progress("Evolving", learning.Evolution(**evolution).generations) as advance:
        tuned = learning.tune_membership(files, progress=advance, **evolution, **settings, **reading)
    tuned.save(output)
    say(_LINE.format(counted(len(tuned.courses), "course"), "Fitness", "Large regions", "Suitability"), style="bold")
    for name, (fitness, large, suitability) in {"Evenly spaced": tuned.before, "Tuned": tuned.after}.items():
        say(_LINE.format(name, f"{fitness:.3f}", f"{large:,}", f"{suitability:,.2f}"))
    if plot:
        tuned.plot(plot)
    say(f"To use them: --view fuzzy --membership {shlex.quote(str(output))}", style="dim")
