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
_NEEDS = {"Base rate": "consequent_count", "Expected": "difference", "Excess": "difference"}


class History(Ordered):
    """A rule in each term, earliest first, or among the students with each value of an attribute, or both.

    A row has `term` and `held`, or `attribute` and `value`; the rule's fields; and 95% intervals for the confidence and
    for its `difference` from that of the other students, which `verdict` puts in words.
    """

    noun = "term"

    def __init__(self, frame: pl.DataFrame, measures: Sequence[str], *, per_term: bool, min_count: int) -> None:
        super().__init__(frame)
        rule, self._measures, self._min_count = frame.row(0, named=True), measures, min_count
        self.title = f"{rule['view']}: {display.RULE['If'](rule)} ⇒ {display.RULE['Then'](rule)}"
        self.is_cumulative = not per_term and "value" not in rule
        self._is_finding = "expected" in rule
        self._yardstick = "Expected" if self._is_finding else "Base rate"
        if "term" not in rule:
            self.noun = "group"

    def cells(self, frame: pl.DataFrame) -> display.Cells:
        left_out = {"If", "Then", "Confidence"} | ({"Base rate", "Lift"} if self._is_finding else set())
        left_out |= set() if self.is_cumulative else {"Lift", "Excess"}
        cells: display.Cells = {"Group" if "value" in frame.columns else "Term": _label}
        cells |= {"Confidence": self._confidence, "95% interval": _or_blank(_interval, "confidence_high", "-")}
        for heading, cell in display.cells_of(frame, self._measures).items():
            if heading not in left_out:
                cells[heading] = _or_blank(cell, _NEEDS.get(heading, "count"), "-")
        if self.is_cumulative:
            return cells | {"Held": lambda row: "yes" if row["held"] else "no"}
        return cells | {"Difference": _or_blank(_difference, "difference", "-"), "Verdict": lambda row: row["verdict"]}

    def chart(self) -> list[str]:
        """A line for each row, with a mark at the base rate, or at the rate that a finding expects.

        The confidence is a bar, or for groups apart a point inside its interval.
        """
        rows = self._rows.to_dicts()
        width = max(len(_label(row)) for row in rows)
        lines = [f"{'':{width}} {'0%':<{BAR // 2}}{'50%':<{BAR // 2}}100%"]
        for row in rows:
            bar, confidence = [" "] * (BAR + 1), row["confidence"]
            if self.is_cumulative:
                bar[: round(BAR * (confidence or 0))] = "█" * round(BAR * (confidence or 0))
            elif row["confidence_high"] is not None:
                low, high = round(BAR * row["confidence_low"]), round(BAR * row["confidence_high"]) + 1
                bar[low:high] = "-" * (high - low)
            if (mark := _yardstick(row)) is not None:
                bar[round(BAR * mark)] = "|"
            if not self.is_cumulative and confidence is not None:
                bar[round(BAR * confidence)] = "█"
            lines.append(f"{_label(row):{width}} {''.join(bar)}".rstrip())
        return lines

    @property
    def legend(self) -> str:
        """What the chart shows."""
        mark = "the rate of similar students" if self._is_finding else "the base rate"
        if self.is_cumulative:
            return f"The bar is the confidence, and | {mark}, from the records up to each term."
        others = "similar students" if self._is_finding else "the others"
        return f"█ is the confidence inside its interval, and | {mark}. The difference is from {others}, in points."

    def plot(self, path: str | PathLike[str]) -> None:
        """Draw the confidence with its interval and its counts, beside the base rate, to a .png, .svg or .pdf file."""
        pictures.check(path)
        from matplotlib.figure import Figure
        from matplotlib.ticker import PercentFormatter

        rows, places = self._rows.to_dicts(), np.arange(len(self))
        confidence, low, high = self._rows.select("confidence", "confidence_low", "confidence_high").to_numpy().T
        line = "" if "value" in rows[0] else "-"
        figure = Figure(figsize=(float(np.clip(2 + 0.55 * len(self), 7, 30)), 4.5), layout="constrained")
        axes = figure.subplots()
        axes.vlines(places, low, high, color="C0", alpha=0.35, linewidth=5, label="95% interval")
        axes.plot(places, confidence, f"o{line}", color="C0", label="Confidence", clip_on=False)
        if self.is_cumulative and (lapses := np.flatnonzero(~self._rows["held"].to_numpy())).size:
            axes.plot(lapses, confidence[lapses], "o", color="C0", markerfacecolor="white", label="Did not hold")
        marks = np.array(list(map(_yardstick, rows)), float)
        axes.plot(places, marks, f"s{line * 2}", color="dimgrey", markersize=4, label=self._yardstick)
        for place, row in enumerate(rows):
            if row["count"] is not None:
                counts = f"{display.amount(row['count'])}\nof {display.amount(row['antecedent_count'])}"
                axes.annotate(counts, (place, high[place]), (0, 4), textcoords="offset points", ha="center", fontsize=7)
        axes.set_title(self.title.replace("$", r"\$"), pad=24, wrap=True)
        axes.set_xticks(places, list(map(_label, rows)), rotation=45, ha="right", parse_math=False)
        axes.set(xlim=(-0.5, len(self) - 0.5), ylim=(0, 1))
        axes.yaxis.set_major_formatter(PercentFormatter(1))
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(axis="y", alpha=0.3)
        figure.legend(loc="outside lower center", ncols=4, frameon=False)
        pictures.save(figure, path)

    def _confidence(self, row: display.Row) -> str:
        if row["count"] is not None:
            return display.RULE["Confidence"](row)
        students = row["antecedent_count"]
        return "-" if students is None else f"under {self._min_count:,} of {display.amount(students)}"


class Comparison(Ordered):
    """The rules that appeared and that vanished, the largest first; then those that moved, the furthest first.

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


def _label(row: display.Row) -> str:
    parts = [f"{row['attribute']}={row['value']}" if row["value"] else "(others)"] if "value" in row else []
    return display.printable(", ".join(parts + ([row["term"]] if "term" in row else [])))


def _yardstick(row: display.Row) -> float | None:
    if "expected" not in row:
        return row["base_rate"] and float(row["base_rate"])
    return None if row["difference"] is None else float(row["expected"] / row["antecedent_count"])


def _interval(row: display.Row) -> str:
    return f"{row['confidence_low']:.0%} to {row['confidence_high']:.0%}"


def _difference(row: display.Row) -> str:
    middle, low, high = (round(100 * row[f"difference{end}"]) for end in ("", "_low", "_high"))
    return f"{middle:+} ({low:+} to {high:+})"
