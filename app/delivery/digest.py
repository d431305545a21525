"""The net change in a state's findings since some point, short enough to read."""

import html
import os
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import polars as pl

from rulefeed.delivery.notify import Notifier
from rulefeed.delivery.since import Comparison, Since, compared
from rulefeed.engine.errors import SettingsError
from rulefeed.engine.findings.fields import NAME
from rulefeed.engine.results import Rules
from rulefeed.results import exports
from rulefeed.results.display import Row, briefly, printable
from rulefeed.results.tables import Ordered, RuleTable
from rulefeed.state.reader import Reader

TOP = 10  # findings under each heading, and twice as many shifts
PAGES = {".txt": "text", ".html": "html", ".htm": "html"}

_COUNTS = ("count", "antecedent_count", "expected")  # A finding has changed if one of these has.
_FIGURES = (*_COUNTS, "excess")
_HEADINGS = (
    "New shifts in one term",
    "New findings",
    "Changed, the most unexpected first",
    "No longer found, as they stood",
)
_KEY = (
    "DFW is a D, an F or a withdrawal. Expected is the rate of students of similar standing.",
    "For a shift, it comes from the course's previous offerings. These are associations, not causes.",
)


class _Section(NamedTuple):
    heading: str
    lines: list[str]
    left_out: int


class Digest(Ordered):
    """A row for each finding that was `added`, `changed` or `removed` on balance. `text` and `html` show the first."""

    noun = "change"

    def __init__(self, frame: pl.DataFrame, point: str, seq: int, top: int) -> None:
        super().__init__(frame)
        self.point, self.seq, self._top = printable(point), seq, top

    @property
    def title(self) -> str:
        added, changed, removed = (int((self["op"] == op).sum()) for op in ("added", "changed", "removed"))
        tally = f"{added:,} new, {changed:,} changed, {removed:,} gone" if len(self) else "no change"
        return f"Findings since {self.point}: {tally}"

    def text(self) -> str:
        blocks = [
            "\n".join([heading, *(f"- {line}" for line in lines), *[f"  and {left_out:,} more"] * bool(left_out)])
            for heading, lines, left_out in self._sections()
        ]
        return "\n\n".join([self.title, *blocks, self._footer()]) + "\n"

    def html(self) -> str:
        """A page with no script, style sheet or picture, so that it shows in a mail as well."""
        title = html.escape(self.title)
        head = f'<!doctype html>\n<html lang="en">\n<head><meta charset="utf-8"><title>{title}</title></head>\n'
        return (
            f'{head}<body style="font-family: sans-serif; line-height: 1.4">\n{self._repr_html_()}\n</body>\n</html>\n'
        )

    def write(self, path: str | os.PathLike[str], *, flat: bool = False) -> None:
        """Save it as a page, in .txt or .html, or save every row in any format of a table."""
        if page := PAGES.get(Path(path).suffix.lower()):
            with exports.replacing(Path(path)) as file:
                file.write((self.html() if page == "html" else self.text()).encode())
        else:
            super().write(path, flat=flat)

    def __repr__(self) -> str:
        return self.text()

    def _repr_html_(self) -> str:
        blocks = [f"<h2>{html.escape(self.title)}</h2>"]
        for heading, lines, left_out in self._sections():
            entries = "".join(f"<li>{html.escape(line)}</li>\n" for line in lines)
            blocks.append(
                f"<h3>{heading}</h3>\n<ul>\n{entries}</ul>" + f"\n<p>and {left_out:,} more</p>" * bool(left_out)
            )
        return "\n".join([*blocks, f"<p><small>{html.escape(self._footer())}</small></p>"])

    def _sections(self) -> Iterable[_Section]:
        for (place,), rows in self.to_polars().group_by(_section(), maintain_order=True):
            shown = rows.head(self._top * (2 if place == 0 else 1))
            lines = list(map(_line, shown.iter_rows(named=True)))
            yield _Section(f"{_HEADINGS[place]} ({len(rows):,})", lines, len(rows) - len(shown))

    def _footer(self) -> str:
        return "\n".join(
            [*_KEY * bool(len(self)), f"This goes up to seq {self.seq}, from which the next digest can go on."]
        )


def digest(
    state: str | os.PathLike[str],
    since: Since | None = None,
    *,
    top: int | None = None,
    notify: str | Iterable[str] = (),
) -> Digest:
    """What has changed in a state's findings since a `seq`, a time or a term. One that came and went is left out.

    By default that is the start of the latest term. `top` is how many are shown under each heading.
    `notify` sends it to one Apprise URL, or to several.
    """
    if top is not None and (type(top) is not int or top < 1):
        raise SettingsError(f"`top` is a whole number from 1, not {top!r}.")
    notifier = Notifier(notify) if notify else None
    with Reader(state) as reader:
        comparison = compared(reader, since)
    made = Digest(_changes(comparison), comparison.point, comparison.now.checkpoint.seq, top or TOP)
    if notifier:
        notifier.send(made.title, made.text(), made.html())
    return made


def _changes(comparison: Comparison) -> pl.DataFrame:
    """A removed finding has its earlier figures in the usual fields too, as a delta does."""
    before, after, exact = map(_frame, (comparison.before, comparison.after, comparison.now.rules(NAME)))
    same = before.join(after, on=["id", *_COUNTS], how="semi")
    rows = pl.concat(
        [
            exact.join(same, on="id", how="anti").with_columns(
                op=pl.when(pl.col("id").is_in(before["id"].implode()))
                .then(pl.lit("changed"))
                .otherwise(pl.lit("added"))
            ),
            before.join(exact, on="id", how="anti").with_columns(op=pl.lit("removed")),
        ]
    ).join(before.select("id", pl.col(_FIGURES).name.suffix("_before")), on="id", how="left")
    # A finding's excess grows with every term in which it holds, so the news is the part that its earlier rate would
    # not have given.
    foreseen = pl.col("excess_before") * pl.col("antecedent_count") / pl.col("antecedent_count_before")
    size = (pl.col("excess") - pl.when(op="changed").then(foreseen).otherwise(0)).abs()
    ordered: pl.DataFrame = rows.select("op", pl.exclude("op")).sort(_section(), -size, "id")
    return ordered


def _frame(findings: Rules) -> pl.DataFrame:
    return RuleTable([findings], views=[NAME]).to_polars()


def _section() -> pl.Expr:
    """The place of each row's heading."""
    by_op = pl.col("op").replace_strict({"added": 1, "changed": 2, "removed": 3})
    return pl.when(op="added", kind="shift").then(0).otherwise(by_op).alias("section")


def _line(row: Row) -> str:
    before = {**row, **{name: row[f"{name}_before"] for name in _COUNTS}}
    return briefly(before, row) if row["op"] == "changed" else briefly(row)
