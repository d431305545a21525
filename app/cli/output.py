"""Where results go, in what form, and in what order."""

import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from rulefeed.cli.terminal import notice
from rulefeed.engine.errors import SettingsError
from rulefeed.engine.options import Options, option
from rulefeed.engine.rules.measures import MEASURES
from rulefeed.results import exports, pictures
from rulefeed.results.display import counted
from rulefeed.results.flat import flattened
from rulefeed.results.tables import BY_EXCESS, RuleTable, Table

FORMATS = ("table", "jsonl", "json", "csv")
SCREEN_ROWS = 15  # per view
ROWS_BESIDE_FINDINGS = 5  # for each of the other views


@dataclass(frozen=True)
class Output(Options):
    one_off = True

    format: str | None = option(None, "The form of the results.", choices=FORMATS, hint="--output FILE writes others.")
    output: Path | None = option(  # noqa: RUF009
        None, f"Write every row to a file: .{', .'.join(exports.WRITERS)}.", path=True
    )
    flat: bool = option(False, "Join each list of names in one cell, as CSV does, in JSON and Parquet too.")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.output and self.format not in (None, written := exports.format_of(self.output)):
            raise SettingsError(f"--output {self.output} is written as {written}. Leave out --format.")

    @property
    def is_table(self) -> bool:
        return not self.output and self.format in (None, "table")

    @property
    def machine_format(self) -> str:
        """The format in which `write` writes."""
        return exports.format_of(self.output) if self.output else self.format or "jsonl"

    def sparing(self, *inputs: str | Path | None) -> Self:
        """This output, unless it would replace one of the command's own inputs."""
        spare(self.output, *inputs)
        return self

    def write(self, frames: exports.Frames) -> None:
        if self.flat and self.machine_format not in exports.SPREADSHEETS:  # Those are always flat.
            frames = map(flattened, frames)
        if self.output:
            exports.save(frames, self.output)
        else:
            exports.WRITERS[self.machine_format](frames, sys.stdout.buffer)

    def export(self, table: Table) -> None:
        """Write every row, unless the results are for the screen."""
        if not self.is_table:
            self.write([table.shaped_for("csv" if self.flat else self.machine_format)])
        if self.output:
            notice(f"Wrote {counted(len(table), table.noun)} to {self.output}.")


@dataclass(frozen=True)
class Order(Options):
    one_off = True

    sort: str = option(
        BY_EXCESS,
        "Largest first, or the smallest p_value. excess gives findings by its size, and then other rules by lift. "
        f"Or one of {', '.join(MEASURES)}, count.",
    )
    top: int | None = option(
        None, f"Only the first rows; on the screen, of each view. Default: all, and there up to {SCREEN_ROWS}.", least=1
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        RuleTable([]).sort(self.sort)


def spare(output: Path | None, *inputs: str | Path | None) -> None:
    if output and output.resolve() in {Path(path).resolve() for path in inputs if path}:
        raise SettingsError(f"The output would replace the input {output}. Name another file.")


def check_plot(plot: Path | None, *inputs: str | Path | None) -> None:
    """Refuse, before the work, a picture that could not be drawn or would replace an input."""
    if plot:
        pictures.check(plot)
        spare(plot, *inputs)
