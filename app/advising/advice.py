"""Advice as a table."""

from collections.abc import Collection

import polars as pl

from rulefeed.explore.wording import ASSOCIATIONS
from rulefeed.results import display
from rulefeed.results.tables import Ordered

_FLAT_FORMATS = ("csv", "xlsx")


class Advice(Ordered):
    """A row for each course, the best first. `unknown` has the typed courses that the records lack."""

    noun = "course"

    def __init__(self, frame: pl.DataFrame, attributes: Collection[str], unknown: tuple[str, ...]) -> None:
        super().__init__(frame)
        self.attributes, self.unknown = attributes, unknown

    def cells(self, frame: pl.DataFrame) -> display.Cells:
        cells: display.Cells = {}
        if "student" in frame.columns:
            cells["Student"] = lambda row: display.printable(row["student"])
        return cells | {
            "Course": lambda row: display.printable(row["course"]) + " (retake)" * row["retake"],
            "Why": lambda row: display.sentence(row["rules"][0]) if row["rules"] else "planned",
            "Risk": lambda row: display.sentence(row["risks"][0]) if row["risks"] else "no evidence",
        }

    def shaped_for(self, format: str) -> pl.DataFrame:
        """The rows. A format that cannot nest gets columns for the strongest rule of each kind."""
        if format not in _FLAT_FORMATS:
            return self.to_polars()
        strongest = (
            pl.col(f"{kind}s").list.first().struct.field(name).alias(f"{kind}_{name}")
            for kind in ("rule", "risk")
            for name in ("id", "antecedent", "count", "antecedent_count")
        )
        flags = pl.col(pl.Boolean).cast(pl.String)
        return self.to_polars().with_columns(flags).select(pl.exclude("rules", "risks", "note"), *strongest, "note")

    def _caption(self) -> str:
        return f"{super()._caption()}. {ASSOCIATIONS if len(self) else 'There is no evidence for any course.'}"
