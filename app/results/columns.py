"""The rules of several views as one set of arrays, and the columns of a frame from those.

Every live batch is read this way, so the number of calls does not grow with the views. No kernel is used: a reader of
a state must not wait for Numba.
"""

from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import polars as pl
import pyarrow as pa
from numpy.typing import NDArray

from rulefeed.engine.findings import fields
from rulefeed.engine.findings.fields import EXPECTED, KIND, MARGIN, PARTS, Kind, factor_of
from rulefeed.engine.kernels.arrays import Bytes, Flags, Ints, Longs, Words, offsets, stacked
from rulefeed.engine.kernels.jit import meanwhile
from rulefeed.engine.results import Rules, scale
from rulefeed.engine.rules.measures import COUNTS, MEASURES, USUAL, Counts, counts_of
from rulefeed.engine.vocabulary import Vocabulary
from rulefeed.results import arrow
from rulefeed.results.alphabet import Alphabet, alphabet_of
from rulefeed.results.arrow import Columns, Names

SIDES = ("antecedent", "consequent")
FINDING_FIELDS = pl.Schema(
    dict.fromkeys(("course", "kind", "factor"), pl.String)
    | dict.fromkeys(("expected", "excess", "excess_low", "excess_high"), pl.Float64)
)
KINDS = [kind.name.lower() for kind in Kind]

_MANY = 10_000  # rules, which are worth a second core
_NARROW = 8  # items in a row, up to which sorting by whole columns beats sorting each row


class Sides(NamedTuple):
    """The items of rules as the keys of an `Alphabet`. Each row ascends."""

    keys: NDArray[np.unsignedinteger[Any]]
    lengths: NDArray[np.uint16]  # by side, then by rule
    alphabet: Alphabet
    items: Vocabulary

    def names(self, rows: Longs, column: int) -> list[str]:
        """Of the item in one column of these rules."""
        by_place = self.alphabet.items
        return [self.items.names[item] for item in by_place.take(self.keys[rows, column], mode="wrap").tolist()]

    def columns(self, rows: Longs) -> Columns:
        keys, names, size = self.keys.take(rows, axis=0).ravel(), self.alphabet.names, len(self.alphabet.items)
        columns = {}
        for side, first, lengths in zip(SIDES, (0, size), self.lengths, strict=True):
            places = keys - first  # Unsigned keys below `first` wrap round, so one comparison tests both ends.
            views = names.views.take(places.take(np.flatnonzero(places < size)), axis=0)
            columns[side] = names.lists(views, offsets(lengths.take(rows)))
        return columns


class Joined(NamedTuple):
    """By rule, but for `views`. A method that takes `rows` gives the fields of those rules, in that order."""

    views: list[str]
    view: Bytes  # a place in `views`
    ids: Words
    sides: Sides
    counts: Ints  # as in `Rules`

    def comparable_counts(self) -> NDArray[np.integer[Any]]:
        """Each rule's count, as a whole number on one scale for all the views."""
        scales = self._scales(self.view)
        return (
            self.counts[:, 0] if isinstance(scales, int) else self.counts[:, 0] * (np.max(scales, initial=1) // scales)
        )

    def columns(self, rows: Longs, measures: Sequence[str]) -> Columns:
        """The fields that every rule has. A measure with no finite value, as conviction can be, is null."""
        sides: Columns = {}
        with meanwhile(lambda: sides.update(self.sides.columns(rows)), worth_it=len(rows) > _MANY):
            view = self.view.take(rows)
            names = {"id": arrow.hexadecimal(self.ids.take(rows)), "view": _view_names(*self.views).column(view)}
            figures = _figures(counts_of(self.counts.take(rows, axis=0), self._scales(view)), measures)
        return names | sides | figures

    def finding_columns(self, rows: Longs) -> Columns:
        """The further fields of findings. They are null in other views."""
        if fields.NAME not in self.views:
            text, number = pa.nulls(len(rows), pa.string_view()), pa.nulls(len(rows), pa.float64())
            return {name: text if kind == pl.String else number for name, kind in FINDING_FIELDS.items()}
        is_finding, counts = self.view.take(rows) == self.views.index(fields.NAME), self.counts.take(rows, axis=0)
        findings, kinds = rows[is_finding], counts[:, KIND]
        factors = map(factor_of, kinds[is_finding].tolist(), self.sides.names(findings, 0))
        courses = [name.removesuffix("=DFW") for name in self.sides.names(findings, 1)]
        words, places = Names([*KINDS, *courses, *factors]), is_finding.cumsum() + (len(KINDS) - 1)
        texts = (words.column(each, is_finding) for each in (places, kinds, places + len(courses)))
        excess, margin = excess_parts(counts), counts[:, MARGIN]
        numbers = (counts[:, EXPECTED], excess, excess - margin, excess + margin)
        figures = (arrow.numbers(each / PARTS, is_finding) for each in numbers)
        return dict(zip(FINDING_FIELDS, [*texts, *figures], strict=True))

    def _scales(self, view: Bytes) -> int | Longs:
        """What one student adds to the counts of rules of these views: just 1, unless some view has degrees."""
        scales = list(map(scale, self.views))
        return np.take(scales, view) if max(scales, default=1) > 1 else 1


def joined(parts: Sequence[Rules]) -> Joined:
    """The parts' rows end to end. An empty part is left out, or one of `fuzzy` would make every count a decimal."""
    parts = [part for part in parts if len(part)]
    views, sizes = list(dict.fromkeys(part.view for part in parts)), list(map(len, parts))
    sides: list[Sides] = []
    with meanwhile(lambda: sides.append(_sides(parts)), worth_it=sum(sizes) > _MANY):
        view = np.array([views.index(part.view) for part in parts], np.uint8).repeat(sizes)
        ids = stacked([part.ids() for part in parts] or [np.zeros(0, np.uint64)])
        counts = stacked([part.counts for part in parts] or [np.zeros((0, len(COUNTS)), np.int32)])
    return Joined(views, view, ids, sides[0], counts)


def _sides(parts: Sequence[Rules]) -> Sides:
    items, blocks = parts[0].items if parts else Vocabulary(), [part.sides for part in parts]
    if any(part.items is not items for part in parts):
        items = Vocabulary()
        blocks = [np.sign(part.sides) * items.numbers(part.items.names)[np.abs(part.sides)] for part in parts]
    alphabet, sides = alphabet_of(items), stacked(blocks or [np.zeros((0, 0), np.int32)])
    by_column, size = _each_row_sorted(alphabet.keys.take(sides).T.copy()), len(alphabet.items)
    lengths = np.array([(by_column - first < size).sum(axis=0, dtype=np.uint16) for first in (0, size)])
    return Sides(by_column.T.copy(), lengths, alphabet, items)


def _figures(counts: Counts, measures: Sequence[str]) -> Columns:
    columns, has_degrees = {}, not isinstance(counts.scale, int)
    for name, values in zip(COUNTS, (counts.both, counts.antecedent, counts.consequent, counts.total), strict=True):
        values = values / counts.scale if has_degrees else values
        columns[name] = arrow.numbers(values if has_degrees and name != "total" else values.astype(np.int64))
    for name in (*USUAL, *measures):
        if name not in columns:
            columns[name] = arrow.numbers(values := MEASURES[name](counts), np.isfinite(values))
    return columns


def excess_parts(counts: Ints) -> Longs:
    """By how much each finding's count passes what was expected, in parts of a student."""
    return counts[:, 0] * np.int64(PARTS) - counts[:, EXPECTED]


def is_finding(frame: pl.DataFrame) -> Flags | None:
    """Which rows are findings, if the frame has their fields."""
    if not {"view", *FINDING_FIELDS} <= set(frame.columns):
        return None
    return (frame["view"] == fields.NAME).fill_null(False).to_numpy()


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
