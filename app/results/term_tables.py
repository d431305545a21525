"""A rule's history and a comparison of two terms, as tables, and the history as a chart."""

from collections.abc import Callable, Sequence
from os import PathLike
from typing import Self

import numpy as np
import polars as pl

from rulefeed.engine.errors import SettingsError
from rulefeed.results import display, pictures
from rulefeed.results.tables import Ordered

CHANGES = ("appeared", "vanished", "moved")
BAR = 50  # characters for 100%


class History(Ordered):
    """A row for each term, earliest first: `term`, and the rule's fields."""

    noun = "term"

    def __init__(self, frame: pl.DataFrame, measures: Sequence[str] = ()) -> None:
        super().__init__(frame)
        rule, self._measures = frame.row(0, named=True), measures
        self.title = f"{rule['view']}: {display.RULE['If'](rule)} ⇒ {display.RULE['Then'](rule)}"

    def cells(self, frame: pl.DataFrame) -> display.Cells:
        cells: display.Cells = {"Term": lambda row: display.printable(row["term"])}
        for heading, cell in display.cells_of(frame, self._measures).items():
            if heading not in ("If", "Then"):
                cells[heading] = _or_blank(cell, "consequent_count" if heading == "Base rate" else "count", "-")
        return cells

    def chart(self) -> list[str]:
        """A line for each term: a bar as long as the confidence, with a mark at the base rate."""
        width = max(self._rows["term"].str.len_chars(), default=0)
        lines = [f"{'':{width}} {'0%':<{BAR // 2}}{'50%':<{BAR // 2}}100%"]
        for term, confidence, base_rate in self._rows.select("term", "confidence", "base_rate").iter_rows():
            bar = list(("█" * round(BAR * (confidence or 0))).ljust(BAR + 1))
            if base_rate is not None:
                bar[round(BAR * base_rate)] = "|"
            lines.append(f"{term:{width}} {''.join(bar)}".rstrip())
        return lines

    def plot(self, path: str | PathLike[str]) -> None:
        """Draw the confidence and the base rate, with the counts, to a .png, .svg or .pdf file."""
        pictures.check(path)
        from matplotlib.figure import Figure
        from matplotlib.ticker import PercentFormatter

        rows, places = self._rows, np.arange(len(self))
        figure = Figure(figsize=(float(np.clip(2 + 0.55 * len(self), 7, 30)), 4.5), layout="constrained")
        axes = figure.subplots()
        axes.plot(places, rows["confidence"].to_numpy(), "o-", label="Confidence", clip_on=False)
        axes.plot(places, rows["base_rate"].to_numpy(), "s--", color="dimgrey", markersize=4, label="Base rate")
        for place, row in enumerate(self):
            if row.count is not None:
                counts = f"{display.amount(row.count)}\nof {display.amount(row.antecedent_count)}"
                point = place, row.confidence
                axes.annotate(counts, point, (0, 7), textcoords="offset points", ha="center", fontsize=7)
        axes.set_title(self.title.replace("$", r"\$"), pad=24, wrap=True)
        axes.set_xticks(places, rows["term"], rotation=45, ha="right", parse_math=False)
        axes.set(xlim=(-0.5, len(self) - 0.5), ylim=(0, 1))
        axes.yaxis.set_major_formatter(PercentFormatter(1))
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(axis="y", alpha=0.3)
        figure.legend(loc="outside lower center", ncols=2, frameon=False)
        pictures.save(figure, path)


class Comparison(Ordered):
    """The rules that appeared and that vanished, by falling leverage; then those that moved, the furthest first.

    A row has `change` and the rule's fields. One that moved also has some of them as they were, and the `shift`.
    """

    noun = "change"

    def __init__(self, frame: pl.DataFrame, before: str, after: str, measures: Sequence[str] = ()) -> None:
        super().__init__(frame)
        self.before, self.after, self._measures = before, after, measures

    def only(self, change: str) -> Self:
        """The rules that `appeared`, `vanished` or `moved`."""
        if change not in CHANGES:
            raise SettingsError(f"A change is one of {', '.join(CHANGES)}, not {change!r}.")
        return self._only(np.flatnonzero(self._rows["change"] == change))

    def top(self, rows: int) -> Self:
        """The first rows of each kind of change."""
        return self._only(np.flatnonzero(self._rows.select(pl.int_range(pl.len()).over("change") < rows).to_series()))

    def cells(self, frame: pl.DataFrame) -> display.Cells:
        cells: display.Cells = {"Change": lambda row: row["change"]} if frame["change"].n_unique() > 1 else {}
        cells |= display.cells_of(frame, self._measures)
        if frame["shift"].count():
            cells["Confidence before"] = _or_blank(
                lambda row: display.share(row["count_before"], row["antecedent_count_before"]), "shift", ""
            )
        return cells


def _or_blank(cell: Callable[[display.Row], str], field: str, blank: str) -> Callable[[display.Row], str]:
    return lambda row: blank if row[field] is None else cell(row)
