"""Saving matplotlib figures."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rulefeed import extras
from rulefeed.engine.errors import SettingsError
from rulefeed.results.exports import replacing

if TYPE_CHECKING:
    from matplotlib.figure import Figure

FORMATS = (".png", ".svg", ".pdf")


def check(path: str | os.PathLike[str]) -> None:
    """Refuse, before the work is done, a picture that could not be saved."""
    if Path(path).suffix.lower() not in FORMATS:
        raise SettingsError(f"The name {Path(path).name!r} gives no picture format. End it in {', '.join(FORMATS)}.")
    extras.require("plot")


def save(figure: "Figure", path: str | os.PathLike[str], **options: Any) -> None:
    with replacing(Path(path)) as file:
        figure.savefig(file, format=Path(path).suffix.lower()[1:], dpi=150, **options)
