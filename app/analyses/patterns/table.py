"""Sequential patterns as a table."""

import math
from copy import copy
from typing import Self

import numpy as np
import polars as pl

from rulefeed.analyses.patterns.limits import Basis, Shape
from rulefeed.engine.analyses.sequences.search import KINDS, Search, mine
from rulefeed.engine.analyses.sequences.steps import COUNT, IS_OF_KIND, Sequences
from rulefeed.engine.kernels.arrays import Flags, Ints, Longs
from rulefeed.results import display
from rulefeed.results.tables import Table, contenders

_ARROW, _AND = " → ", " & "


class SequenceTable(Table):
    """Patterns by falling count, then in alphabetical order.

    The miner spells a pattern in *keys*. An item's key is twice its number, plus 1 if it is the first of its step.
    """

    noun, field = "pattern", "steps"
    summaries = ()
    marks_maximal = False  # Whether all patterns come with a column that says which are maximal.
    _step_text = pl.element().list.join(_AND)

    def __init__(self, sequences: Sequences, basis: Basis, shape: Shape, limit: int) -> None:
        self.basis, self.shape, self._scale = basis, shape, sequences.scale
        self.is_fuzzy = sequences.degrees is not None
        marks = self.marks_maximal and shape.kind == "all"
        kind = KINDS.index("maximal" if marks else shape.kind)
        search = Search(math.ceil(basis.large * self._scale), basis.length, basis.gap, kind, marks)
        self._patterns = patterns = mine(sequences, search, limit)
        self._rows = np.arange(len(patterns.rows)) if marks else np.flatnonzero(patterns.rows[:, IS_OF_KIND])
        self.found = len(self._rows)  # The number of patterns before any filter.
        if shape.min_steps > 1:
            self._rows = self.longer(shape.min_steps)._rows

    def __len__(self) -> int:
        return len(self._rows)

    @property
    def items(self) -> list[str]:
        """The frequent items."""
        return self._patterns.names

    def longer(self, steps: int) -> Self:
        """The patterns of at least so many steps."""
        return self._weighing(np.tile(np.array([0, 1], np.int32), len(self.items)), steps)

    def holding(self, wanted: Flags) -> Self:
        """The patterns with any of the `items` that are wanted."""
        return self._weighing(wanted.repeat(2).astype(np.int32), 1)

    def shaped_for(self, format: str) -> pl.DataFrame:
        """The rows. A format that cannot nest gets each pattern as text, in which an item with a sign is quoted."""
        if format not in ("csv", "xlsx"):
            return self.to_polars()
        names = pl.Series(self.items, dtype=pl.String)
        names = names.zip_with(~names.str.contains('[&→"]'), '"' + names.str.replace_all('"', '""') + '"')
        steps = pl.col(self.field).list.eval(self._step_text)
        return self._named(names).with_columns(steps.list.join(_ARROW))[self._order(len(self)), :]

    def cells(self, frame: pl.DataFrame) -> display.Cells:
        return {"Items": lambda row: display.printable(self._written(row)), "Support": self._support}

    def _written(self, row: display.Row) -> str:
        return _ARROW.join(_AND.join(step) for step in row["steps"])

    def _support(self, row: display.Row) -> str:
        return display.share(row["count"], self.basis.total)

    def _weighing(self, weights: Ints, least: int) -> Self:
        """The patterns whose keys have `weights` that add up to at least `least`."""
        return self._only(np.flatnonzero(self._patterns.summed(weights)[self._rows] >= least))

    def _only(self, rows: Longs) -> Self:
        table = copy(self)
        table._rows = self._rows[rows]
        return table

    def _order(self, first: int) -> Longs:
        key = -self._patterns.rows[self._rows, COUNT]
        rows = contenders(key, first)
        keys, starts = self._patterns.spelled(self._rows[rows])
        frame = pl.DataFrame({"count": key[rows], "keys": _lists(pl.Series(keys), starts)})
        return rows.take(frame.select(pl.arg_sort_by("count", "keys")).to_series().to_numpy()[:first])

    def _frame(self) -> pl.DataFrame:
        return self._named(pl.Series(self.items, dtype=pl.String))

    def _named(self, names: pl.Series) -> pl.DataFrame:
        """Every row as stored, with these names for the `items`."""
        keys, starts = self._patterns.spelled(self._rows)
        count = self._patterns.rows[self._rows, COUNT].astype(np.int64)
        return pl.DataFrame(
            {
                self.field: self._nested(names.gather(keys >> 1), keys, starts),
                "count": count / self._scale if self.is_fuzzy else count,
                "support": count / (self._scale * max(self.basis.total, 1)),
            }
        )

    def _nested(self, items: pl.Series, keys: Ints, starts: Longs) -> pl.Series:
        """The items of all patterns, cut into steps and then into patterns."""
        step_starts = np.append(np.flatnonzero(keys & 1), len(keys))
        return _lists(_lists(items, step_starts), np.searchsorted(step_starts, starts))


class PathTable(SequenceTable):
    """Click paths. Each step is one page."""

    noun, field = "path", "pages"
    marks_maximal = True
    _step_text = pl.element()

    def cells(self, frame: pl.DataFrame) -> display.Cells:
        maximal: display.Cells = {"Maximal": lambda row: "yes" * row["maximal"]} if "maximal" in frame.columns else {}
        return super().cells(frame) | maximal

    def _written(self, row: display.Row) -> str:
        return _ARROW.join(row["pages"])

    def _named(self, names: pl.Series) -> pl.DataFrame:
        maximal = pl.Series("maximal", self._patterns.rows[self._rows, IS_OF_KIND] > 0)
        return super()._named(names).with_columns([maximal] if self.shape.kind == "all" else [])

    def _nested(self, items: pl.Series, keys: Ints, starts: Longs) -> pl.Series:
        return _lists(items, starts)


def _lists(values: pl.Series, starts: Longs) -> pl.Series:
    """`values` cut at `starts` into lists, none of them empty."""
    owner = pl.Series(np.arange(len(starts) - 1).repeat(np.diff(starts))).set_sorted()
    frame = pl.DataFrame({"owner": owner, "values": values})
    return frame.group_by("owner", maintain_order=True).agg("values")["values"]
