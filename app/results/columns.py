"""The rules of several views as one set of arrays, and the columns of a frame from those.

Every live batch is read this way, so the number of calls does not grow with the views. No kernel is used: a reader of
a state must not wait for Numba.
"""

from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from rulefeed.engine.findings import fields
from rulefeed.engine.findings.fields import EXPECTED, KIND, MARGIN, PARTS, Kind, factor_of
from rulefeed.engine.kernels.arrays import Bytes, Flags, Ints, Longs, Words, offsets, stacked
from rulefeed.engine.kernels.jit import meanwhile
from rulefeed.engine.results import Rules, scale
from rulefeed.engine.rules.measures import COUNTS, MEASURES, USUAL, counts_of
from rulefeed.engine.vocabulary import Vocabulary
from rulefeed.results import arrow
from rulefeed.results.arrow import Names

Columns = dict[str, pl.Series]

SIDES = ("antecedent", "consequent")
FINDING_FIELDS = pl.Schema(
    dict.fromkeys(("course", "kind", "factor"), pl.String)
    | dict.fromkeys(("expected", "excess", "excess_low", "excess_high"), pl.Float64)
)
KINDS = [kind.name.lower() for kind in Kind]

_MANY = 10_000  # rules, which are worth a second core
_NARROW = 8  # items in a row, up to which sorting by whole columns beats sorting each row


class Joined(NamedTuple):
    """By rule, but for `views` and `items`. The arrays are those of `Rules`."""

    views: list[str]
    view: Bytes  # a place in `views`
    ids: Words
    sides: Ints
    counts: Ints
    items: Vocabulary

    def take(self, rows: NDArray[np.integer[Any]]) -> "Joined":
        arrays = (array.take(rows, axis=0) for array in (self.view, self.ids, self.sides, self.counts))
        return Joined(self.views, *arrays, self.items)  # type: ignore[arg-type, call-arg]

    def in_students(self) -> NDArray[Any]:
        """Each rule's count, in a form that compares across views."""
        scales = self._scales()
        return self.counts[:, 0] if isinstance(scales, int) else self.counts[:, 0] / scales

    def columns(self, measures: Sequence[str]) -> Columns:
        """The fields of every rule. A measure with no finite value, as conviction can be, is null."""
        sides: Columns = {}
        with meanwhile(lambda: sides.update(self._sides()), worth_it=len(self.ids) > _MANY):
            names = {"id": arrow.hexadecimal(self.ids), "view": _view_names(*self.views).column(self.view)}
            figures = self._figures(measures)
        return names | sides | figures

    def finding_columns(self) -> Columns:
        """The further fields of findings. They are null in other views."""
        if fields.NAME not in self.views:
            return {name: nothing.new_from_index(0, len(self.ids)) for name, nothing in _NULLS.items()}
        is_finding = self.view == self.views.index(fields.NAME)
        rows, names = np.flatnonzero(is_finding), self.items.names
        sides, kinds = self.sides.take(rows, axis=0), self.counts[:, KIND]
        courses = [names[item].removesuffix("=DFW") for item in (-sides.min(axis=1)).tolist()]
        factors = map(factor_of, kinds[rows].tolist(), map(names.__getitem__, sides.max(axis=1).tolist()))
        words, places = Names([*KINDS, *courses, *factors]), is_finding.cumsum() + (len(KINDS) - 1)
        excess, margin = excess_parts(self.counts), self.counts[:, MARGIN]
        texts = (words.column(each, is_finding) for each in (places, kinds, places + len(rows)))
        numbers = (self.counts[:, EXPECTED], excess, excess - margin, excess + margin)
        figures = (arrow.decimals(each / PARTS, is_finding) for each in numbers)
        return dict(zip(FINDING_FIELDS, [*texts, *figures], strict=True))

    def _scales(self) -> int | Longs:
        """What one student adds to each rule's counts: 1 for all, unless some view has degrees."""
        scales = np.array([scale(view) for view in self.views], np.int64)
        return 1 if (scales == 1).all() else scales.take(self.view)

    def _figures(self, measures: Sequence[str]) -> Columns:
        counts = counts_of(self.counts, self._scales())
        has_degrees = not isinstance(counts.scale, int)
        columns = {}
        for name, values in zip(COUNTS, counts[: len(COUNTS)], strict=True):
            values = values / counts.scale if has_degrees else values
            columns[name] = pl.Series(values if has_degrees and name != "total" else values.astype(np.int64))
        for name in (*USUAL, *measures):
            if name not in columns:
                columns[name] = arrow.decimals(values := MEASURES[name](counts), np.isfinite(values))
        return columns

    def _sides(self) -> Columns:
        """Each item gets a key that sorts it into its place in the row: the antecedent's, the consequent's, none."""
        is_used = np.zeros(2 * len(self.items.names), bool)  # A negated item indexes from the end.
        is_used[self.sides] = True
        used = np.flatnonzero(is_used[1 : len(self.items.names)] | is_used[: len(self.items.names) : -1]) + 1
        used = np.array(sorted(used.tolist(), key=self.items.names.__getitem__), np.int64)
        names, size = Names([self.items.names[item] for item in used.tolist()]), len(used)
        key = np.full(len(is_used), 2 * size, np.min_scalar_type(2 * size))
        key[used], key[-used] = np.arange(size), np.arange(size, 2 * size)
        by_column = _each_row_sorted(key.take(self.sides.T))
        by_row, views = by_column.T.ravel(), np.concatenate([names.views, names.views])
        columns = {}
        for side, first in zip(SIDES, (0, size), strict=True):
            # Unsigned keys below `first` wrap round, so one comparison tests both ends of the range.
            lengths = (by_column - first < size).sum(axis=0, dtype=np.uint16)
            keys = by_row.take(np.flatnonzero(by_row - first < size))
            columns[side] = names.lists(views.take(keys, axis=0), offsets(lengths))
        return columns


def joined(parts: Sequence[Rules]) -> Joined:
    """The parts' rows end to end. An empty part is left out, or one of `fuzzy` would make every count a decimal."""
    if not (parts := [part for part in parts if len(part)]):
        ids, nothing = np.zeros(0, np.uint64), np.zeros((0, len(COUNTS)), np.int32)
        return Joined([], np.zeros(0, np.uint8), ids, nothing, nothing, Vocabulary())
    items, sides = parts[0].items, [part.sides for part in parts]
    if any(part.items is not items for part in parts):
        items = Vocabulary()
        sides = [np.sign(part.sides) * items.numbers(part.items.names)[np.abs(part.sides)] for part in parts]
    views = list(dict.fromkeys(part.view for part in parts))
    view = np.array([views.index(part.view) for part in parts], np.uint8).repeat(list(map(len, parts)))
    ids, counts = stacked([part.ids() for part in parts]), stacked([part.counts for part in parts])
    return Joined(views, view, ids, stacked(sides), counts, items)


def excess_parts(counts: Ints) -> Longs:
    """By how much each finding's count passes what was expected, in parts of a student."""
    return counts[:, 0] * np.int64(PARTS) - counts[:, EXPECTED]


def is_finding(frame: pl.DataFrame) -> Flags | None:
    """Which rows are findings, if the frame has their fields."""
    if not {"view", *FINDING_FIELDS} <= set(frame.columns):
        return None
    return (frame["view"] == fields.NAME).fill_null(False).to_numpy()


_NULLS = {name: pl.Series([None], dtype=kind) for name, kind in FINDING_FIELDS.items()}


@cache
def _view_names(*views: str) -> Names:
    return Names(views)


def _each_row_sorted(by_column: NDArray[Any]) -> NDArray[Any]:
    """`by_column[c, r]` is column `c` of row `r`. Narrow rows are sorted all at once, by swapping neighbours."""
    if (width := len(by_column)) > _NARROW:
        return np.sort(by_column, axis=0)
    for turn in range(width):
        left, right = by_column[turn % 2 : -1 : 2], by_column[turn % 2 + 1 :: 2]
        left[:], right[:] = np.minimum(left, right), np.maximum(left, right)
    return by_column
