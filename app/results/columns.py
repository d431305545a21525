"""The rules of several views as one set of arrays, and the columns of a frame from those.

Every live batch is read this way, so the number of calls does not grow with the views. No kernel is used: a reader of
a state must not wait for Numba.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import polars as pl
import pyarrow as pa
from numpy.typing import NDArray

from rulefeed.engine.findings import fields
from rulefeed.engine.findings.fields import EXPECTED, KIND, MARGIN, PARTS, Kind, factor_of
from rulefeed.engine.kernels.arrays import Flags, Ints, Longs, Words, offsets, stacked
from rulefeed.engine.kernels.jit import meanwhile
from rulefeed.engine.results import Rules, rule_ids, scale, view_hashes
from rulefeed.engine.rules.measures import COUNTS, MEASURES, USUAL, Counts, counts_of
from rulefeed.engine.vocabulary import Vocabulary
from rulefeed.results import arrow
from rulefeed.results.alphabet import Alphabet, alphabet_of
from rulefeed.results.arrow import Columns, Names

SIDES = ("antecedent", "consequent")
_FINDING_TEXTS, _FINDING_FIGURES = ("course", "kind", "factor"), ("expected", "excess", "excess_low", "excess_high")
FINDING_FIELDS = pl.Schema(dict.fromkeys(_FINDING_TEXTS, pl.String) | dict.fromkeys(_FINDING_FIGURES, pl.Float64))
KINDS = [kind.name.lower() for kind in Kind]

_MANY = 20_000  # rules, which are worth a second core
_NARROW, _FEW = 8, 400  # Sorting by whole columns beats sorting each row, up to so many items and from so many rows.


class Sides(NamedTuple):
    """The items of rules as the keys of an `Alphabet`: `keys[c, r]` is the `c`th least key of rule `r`."""

    keys: NDArray[np.unsignedinteger[Any]]
    alphabet: Alphabet

    @classmethod
    def of(cls, sides: Ints, items: Vocabulary) -> "Sides":
        alphabet = alphabet_of(items)
        keys = np.empty(sides.shape[::-1], alphabet.keys.dtype)
        for place, column in enumerate(sides.T):
            keys[place] = alphabet.keys[column.astype(np.intp)]
        return cls(_each_row_sorted(keys), alphabet)

    def columns(self) -> Columns:
        size = len(self.alphabet.items)
        right = np.add.reduce(self.keys < size, dtype=np.uint16)
        lefts = self.keys[1:] - size  # A consequent's keys wrap round, so one comparison rules out them and padding.
        left = np.add.reduce(lefts < size, dtype=np.uint16)
        rights = self.keys[: right.max(initial=0)]
        return {"antecedent": self._lists(lefts, left), "consequent": self._lists(rights, right)}

    def _lists(self, places: NDArray[Any], lengths: NDArray[np.uint16]) -> pa.Array:
        """For each rule, the names at those of its `places` that the alphabet has."""
        by_row, names, bounds = places.T.ravel(), self.alphabet.names, offsets(lengths)
        if bounds[-1] < len(by_row):
            by_row = by_row.compress(by_row < len(names.views))
        return names.lists(names.views.take(by_row, axis=0), bounds)


class Joined(NamedTuple):
    """By rule, but for `views` and `items`."""

    views: list[str]
    view: Longs  # a place in `views`
    sides: Ints  # as in `Rules`
    counts: Ints  # likewise
    items: Vocabulary

    def take(self, rows: Longs) -> "Joined":
        sides, counts = self.sides.take(rows, axis=0), self.counts.take(rows, axis=0)
        return Joined(self.views, self.view.take(rows), sides, counts, self.items)

    def ids(self) -> Words:
        return rule_ids(view_hashes(*self.views).take(self.view), self.sides, self.items)

    def comparable_counts(self) -> NDArray[np.integer[Any]]:
        """Each rule's count, as a whole number on one scale for all the views."""
        scales = self._scales()
        return (
            self.counts[:, 0] if isinstance(scales, int) else self.counts[:, 0] * (np.max(scales, initial=1) // scales)
        )

    def columns(self, ids: Words, measures: Sequence[str]) -> Columns:
        """The fields that every rule has. A measure with no finite value, as conviction can be, is null."""
        sides: Columns = {}
        with meanwhile(lambda: sides.update(Sides.of(self.sides, self.items).columns()), worth_it=len(ids) > _MANY):
            names = {"id": arrow.hexadecimal(ids), "view": arrow.few_names(*self.views).column(self.view)}
            figures = _figures(counts_of(self.counts, self._scales()), measures)
        return names | sides | figures

    def finding_columns(self) -> Columns:
        """The further fields of findings. They are null in other views."""
        if fields.NAME not in self.views:
            text, number = pa.nulls(len(self.view), pa.string_view()), pa.nulls(len(self.view), pa.float64())
            return dict.fromkeys(_FINDING_TEXTS, text) | dict.fromkeys(_FINDING_FIGURES, number)
        is_finding, kinds, names = self.view == self.views.index(fields.NAME), self.counts[:, KIND], self.items.names
        sides = self.sides[is_finding]  # A finding has one item on each side.
        factors = map(factor_of, kinds[is_finding].tolist(), map(names.__getitem__, sides.max(axis=1).tolist()))
        courses = [names[-item].removesuffix("=DFW") for item in sides.min(axis=1).tolist()]
        words, places = Names([*KINDS, *courses, *factors]), is_finding.cumsum() + (len(KINDS) - 1)
        texts = (words.column(each, is_finding) for each in (places, kinds, places + len(courses)))
        excess, margin = excess_parts(self.counts), self.counts[:, MARGIN]
        numbers = (self.counts[:, EXPECTED], excess, excess - margin, excess + margin)
        figures = (arrow.numbers(each / PARTS, is_finding) for each in numbers)
        return dict(zip(FINDING_FIELDS, [*texts, *figures], strict=True))

    def _scales(self) -> int | Longs:
        """What one student adds to the counts of each rule: just 1, unless some view has degrees."""
        scales = list(map(scale, self.views))
        return np.take(scales, self.view) if max(scales, default=1) > 1 else 1


def joined(parts: Sequence[Rules]) -> Joined:
    """The parts' rows end to end. An empty part is left out, or one of `fuzzy` would make every count a decimal."""
    parts = [part for part in parts if len(part)]
    views = list(dict.fromkeys(part.view for part in parts))
    view = np.array([views.index(part.view) for part in parts], np.int64).repeat(list(map(len, parts)))
    items, sides = parts[0].items if parts else Vocabulary(), [part.sides for part in parts]
    if any(part.items is not items for part in parts):
        items = Vocabulary()
        sides = [np.sign(part.sides) * items.numbers(part.items.names)[np.abs(part.sides)] for part in parts]
    counts = stacked([part.counts for part in parts] or [np.zeros((0, len(COUNTS)), np.int32)])
    return Joined(views, view, stacked(sides or [np.zeros((0, 0), np.int32)]), counts, items)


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


def _each_row_sorted(by_column: NDArray[Any]) -> NDArray[Any]:
    """`by_column[c, r]` is column `c` of row `r`. Narrow rows are sorted all at once, by swapping neighbours."""
    if (width := len(by_column)) > _NARROW or by_column.shape[1] < _FEW:
        return np.sort(by_column, axis=0)
    for turn in range(width):
        left, right = by_column[turn % 2 : -1 : 2], by_column[turn % 2 + 1 :: 2]
        left[:], right[:] = np.minimum(left, right), np.maximum(left, right)
    return by_column
