"""Advice as a table."""

import polars as pl

from rulefeed.advising.reasons import ASSOCIATIONS
from rulefeed.advising.typed import Entry
from rulefeed.results import display, exports
from rulefeed.results.tables import Ordered


def why_words(rule: display.Row) -> list[str]:
    """The sentence for one of a course's `rules`, in pieces. Every second piece is the name of a course."""
    [before], [course] = rule["antecedent"], rule["consequent"]
    figure = display.share(rule["count"], rule["antecedent_count"])
    if before == f"{course}=DFW":
        return ["Of those who went on after DFW in ", course, f", {figure} took it again."]
    return ["Of those who went on after ", before, f", {figure} took ", course, " in their next term."]


class Advice(Ordered):
    """A row for each course, the best first.

    `understood` has the entries of a typed transcript. `unknown` has the named courses that the records lack.
    """

    noun = "course"

    def __init__(self, frame: pl.DataFrame, understood: tuple[Entry, ...], unknown: tuple[str, ...]) -> None:
        super().__init__(frame)
        self.understood, self.unknown = understood, unknown

    def cells(self, frame: pl.DataFrame) -> display.Cells:
        cells: display.Cells = {}
        if "student" in frame.columns:
            cells["Student"] = lambda row: display.printable(row["student"])
        return cells | {
            "Course": lambda row: display.printable(row["course"]) + " (retake)" * row["retake"],
            "Risk": lambda row: display.percent(row["risk"]),
            "Why": lambda row: display.printable(
                "".join(why_words(row["rules"][0])) if row["rules"] else " ".join(row["flags"])
            ),
        }

    def shaped_for(self, format: str) -> pl.DataFrame:
        """A format that cannot nest gets the sentences as text, and columns for the strongest rule of each kind."""
        if format not in exports.SPREADSHEETS:
            return self.to_polars()
        strongest = (
            pl.col(f"{kind}s").list.first().struct.field(name).alias(f"{kind}_{name}")
            for kind in ("rule", "risk")
            for name in ("id", "antecedent", "count", "antecedent_count")
        )
        texts = pl.col(pl.Boolean).cast(pl.String), pl.col("reasons", "flags").list.join(" ")
        return self.to_polars().with_columns(texts).select(pl.exclude("rules", "risks", "note"), *strongest, "note")

    def _caption(self) -> str:
        return f"{super()._caption()}. {ASSOCIATIONS if len(self) else 'There is no evidence for any course.'}"
