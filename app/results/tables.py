"""The results that users hold. Making a table costs nothing: order and text come when someone reads it."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from copy import copy
from dataclasses import replace
from os import PathLike
from pathlib import Path
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any, Generic, Self, TypeVar, overload

import numpy as np
import polars as pl
from numpy.typing import NDArray

from rulefeed.engine.errors import SettingsError
from rulefeed.engine.kernels.arrays import Flags, Floats, Ints, Longs, offsets
from rulefeed.engine.results import Deltas, Itemsets, Op, Rules, Summary
from rulefeed.engine.rules.measures import COUNTS, MEASURES, measure_names, rank
from rulefeed.engine.vocabulary import Vocabulary
from rulefeed.extras import require
from rulefeed.results import display, exports, frames
from rulefeed.results.filters import Filter
from rulefeed.results.forks import fork_safe

if TYPE_CHECKING:
    import pandas as pd

PREVIEW = 10  # rows in a table's repr
_NO_RULES = Rules("", np.zeros((0, 0), np.int32), np.zeros((0, 4), np.int32), Vocabulary())


class Record(SimpleNamespace):
    """A row of a table. Its attributes are the JSON fields, and `vars(record)` is the JSON object.

    These are the fields of a rule, and then those that a delta adds. Other tables have others.
    """

    id: str
    view: str
    antecedent: list[str]
    consequent: list[str]
    count: float
    antecedent_count: float
    consequent_count: float
    total: int
    support: float
    confidence: float
    lift: float
    op: str
    seq: int
    batch: int
    term: str | None
    reason: str | None


class Table(ABC):
    """Rows in a fixed order that does not depend on how or when they were mined."""

    noun: str
    summaries: Sequence[Summary]  # what each view was mined with, where that is known

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def _order(self, first: int) -> Longs:
        """Where the first rows are stored."""

    @abstractmethod
    def _only(self, rows: Longs) -> Self:
        """The table of these stored rows."""

    @abstractmethod
    def _frame(self) -> pl.DataFrame:
        """Every row, as stored."""

    def cells(self, frame: pl.DataFrame) -> display.Cells:
        """How a person is shown these rows of the table."""
        return display.cells_of(frame)

    @fork_safe
    def to_polars(self) -> pl.DataFrame:
        return self._frame()[self._order(len(self))]

    @fork_safe
    def to_pandas(self) -> "pd.DataFrame":
        require("pandas")
        frame = self.to_polars()
        lists = [name for name, kind in frame.schema.items() if kind == pl.List]
        # Arrow would give an array in each cell, which compares and prints badly.
        plain = frame.with_columns(pl.lit(None).alias(name) for name in lists).to_pandas()
        return plain.assign(**{name: frame[name].to_list() for name in lists})

    def shaped_for(self, format: str) -> pl.DataFrame:
        """Its rows as a file of that format holds them. A spreadsheet has no lists of lists."""
        return self.to_polars()

    @fork_safe
    def write(self, path: str | PathLike[str]) -> None:
        """Save every row, in the format of the extension: csv, json, jsonl, parquet or xlsx."""
        exports.save([self.shaped_for(exports.format_of(Path(path)))], Path(path))

    def __iter__(self) -> Iterator[Record]:
        return (Record(**row) for row in frames.rows(self.to_polars()))

    @overload
    def __getitem__(self, key: int) -> Record: ...
    @overload
    def __getitem__(self, key: slice) -> Self: ...
    @overload
    def __getitem__(self, key: str) -> pl.Series: ...
    def __getitem__(self, key: int | slice | str) -> Record | Self | pl.Series:
        """A record by position, a table by slice, or a column by name."""
        if isinstance(key, str):
            return self.to_polars()[key]
        if not isinstance(key, slice):
            row = range(len(self))[key]
            return next(iter(self[row : row + 1]))
        start, stop, step = key.indices(len(self))
        if step < 0:
            raise ValueError("A table keeps its order. Use to_polars().reverse() to read it backwards.")
        return self._only(self._order(stop)[start::step])

    @fork_safe
    def __repr__(self) -> str:
        frame = self[:PREVIEW].to_polars()
        return display.as_text(frame, self._caption(), self.cells(frame))

    @fork_safe
    def _repr_html_(self) -> str:
        frame = self[:PREVIEW].to_polars()
        return display.as_html(frame, self._caption(), self.cells(frame))

    def _caption(self) -> str:
        left_out = f"; {len(self) - PREVIEW:,} not shown" if len(self) > PREVIEW else ""
        return display.counted(len(self), self.noun) + left_out


class Ordered(Table):
    """A frame that is already in order."""

    def __init__(self, frame: pl.DataFrame) -> None:
        self._rows, self.summaries = frame, ()

    def __len__(self) -> int:
        return len(self._rows)

    def to_polars(self) -> pl.DataFrame:
        return self._rows.clone()

    def _order(self, first: int) -> Longs:
        return np.arange(first)

    def _only(self, rows: Longs) -> Self:
        table = copy(self)
        table._rows = pl.DataFrame([column[rows] for column in self._rows])
        return table

    def _frame(self) -> pl.DataFrame:
        return self._rows


Part = TypeVar("Part", Rules, Deltas)


class _RuleRows(Table, Generic[Part]):
    """Rules or deltas, in parts of one view each. Ties in a measure go to the larger count, then the id."""

    _by: str | None = None
    _measures: tuple[str, ...] = ()

    def __init__(self, parts: Sequence[Part], summaries: Sequence[Summary] = ()) -> None:
        self.parts: Sequence[Part] = parts
        self.summaries = summaries

    @abstractmethod
    def _rules(self) -> list[Rules]: ...

    def __len__(self) -> int:
        return sum(map(len, self.parts))

    def cells(self, frame: pl.DataFrame) -> display.Cells:
        return display.cells_of(frame, self._measures)

    def with_measures(self, measures: str | Iterable[str]) -> Self:
        """The same rows, with a column for each of these measures too, or for `all`."""
        table = copy(self)
        table._measures = measure_names([*self._measures, *measure_names(measures)])
        return table

    def sort(self, by: str) -> Self:
        """The same rows with a measure or a count, its largest value first; or the smallest, of `p_value`."""
        if len(names := measure_names(by)) != 1:
            raise SettingsError(f"--sort takes one of {', '.join([*MEASURES, *COUNTS])}, not {by!r}.")
        table = self.with_measures(names)
        [table._by] = names
        return table

    def top(self, rows: int, by: str | None = None) -> Self:
        """The first rows, by a measure or in the table's own order."""
        return (self if by is None else self.sort(by))[:rows]

    def filter(self, **conditions: Any) -> Self:
        """The rows that meet every condition.

        `view`, `course` and `op` take a name, or a list of which any will do. `max_length`, `min_count`,
        `min_support`, `min_confidence` and `min_lift` take a number. `risks=True` keeps the rules of `outcomes`
        that raise the risk of DFW.
        """
        return self._where(Filter(**conditions).passes)

    def _where(self, passes: Callable[[Part], Flags]) -> Self:
        table = copy(self)
        table.parts = [part.take(passes(part)) for part in self.parts]
        return table

    def _only(self, rows: Longs) -> Self:
        chosen = np.zeros(len(self), bool)
        chosen[rows] = True
        masks = iter(np.split(chosen, offsets(np.array([len(part) for part in self.parts]))[1:]))
        return self._where(lambda _: next(masks))

    def _order(self, first: int) -> Longs:
        parts = self._rules() or [_NO_RULES]
        key = np.concatenate([rank(self._by or "lift", part) for part in parts])
        rows = contenders(key, first)
        few = self._only(rows)._rules() or [_NO_RULES]
        count = np.concatenate([rank("count", part) for part in few])
        ids = np.concatenate([part.ids() for part in few])
        return rows[_ascending(key[rows], count, ids)[:first]]


class RuleTable(_RuleRows[Rules]):
    """Rules, by falling lift until `sort` says otherwise."""

    noun = "rule"

    def _rules(self) -> list[Rules]:
        return list(self.parts)

    def _frame(self) -> pl.DataFrame:
        return _stacked(frames.rule_frame(part, self._measures) for part in _filled(self.parts, _NO_RULES))

    def to_mlxtend(self) -> "pd.DataFrame":
        """A pandas frame with the columns of mlxtend's `association_rules`, sides as frozensets."""
        same = ["support", "confidence", "lift", "leverage", "conviction", "jaccard", "certainty", "kulczynski"]
        rules = self.with_measures([*same, "zhang"]).to_pandas()
        return rules.assign(
            antecedents=rules["antecedent"].map(frozenset),
            consequents=rules["consequent"].map(frozenset),
            zhangs_metric=rules["zhang"],
            conviction=rules["conviction"].fillna(np.inf),
            **{f"{side} support": rules[f"{side}_count"] / rules["total"] for side in frames.SIDES},
        )[["antecedents", "consequents", "antecedent support", "consequent support", *same, "zhangs_metric"]]


class DeltaTable(_RuleRows[Deltas]):
    """Deltas, by `seq` until `sort` says otherwise."""

    noun = "delta"

    def _rules(self) -> list[Rules]:
        return [part.rules for part in self.parts]

    def tally(self) -> dict[str, int]:
        """How many are `added`, `changed` and `removed`."""
        added, changed = (sum(np.count_nonzero(part.op == op) for part in self.parts) for op in (Op.ADDED, Op.CHANGED))
        return {"added": int(added), "changed": int(changed), "removed": int(len(self) - added - changed)}

    def _order(self, first: int) -> Longs:
        if self._by or not self.parts:
            return super()._order(first)
        return np.argsort(np.concatenate([part.seq for part in self.parts]), kind="stable")[:first]

    def _frame(self) -> pl.DataFrame:
        nothing = Deltas(_NO_RULES, np.zeros(0, np.uint8), np.zeros(0, np.int64), 0, None)
        return _stacked(frames.delta_frame(part, self._measures) for part in _filled(self.parts, nothing))


class ItemsetTable(Table):
    """Itemsets by falling count, then in alphabetical order."""

    noun = "itemset"

    def __init__(self, itemsets: Itemsets, summaries: Sequence[Summary] = ()) -> None:
        self.itemsets, self.summaries = itemsets, summaries

    def __len__(self) -> int:
        return len(self.itemsets)

    def _order(self, first: int) -> Longs:
        key = -self.itemsets.count
        rows = contenders(key, first)
        places, _ = frames.alphabetical(self.itemsets.members[rows], self.itemsets.items)
        return rows[_ascending(key[rows], *places.T)[:first]]

    def _only(self, rows: Longs) -> Self:
        table, itemsets = copy(self), self.itemsets
        table.itemsets = replace(itemsets, members=itemsets.members[rows], count=itemsets.count[rows])
        return table

    def _frame(self) -> pl.DataFrame:
        return frames.itemset_frame(self.itemsets)

    def to_mlxtend(self) -> "pd.DataFrame":
        """A pandas frame with the columns of mlxtend's `fpgrowth`, which its `association_rules` takes."""
        itemsets = self.to_pandas()
        return itemsets.assign(itemsets=itemsets["items"].map(frozenset))[["support", "itemsets"]]


def _filled(parts: Sequence[Part], nothing: Part) -> list[Part]:
    """The parts that have rows. An empty one of `fuzzy` would still make every count a decimal."""
    return [part for part in parts if len(part)] or [nothing]


def _stacked(parts: Iterable[pl.DataFrame]) -> pl.DataFrame:
    return pl.concat(parts, how="vertical_relaxed")


def contenders(key: Floats | Ints, first: int) -> Longs:
    """The rows that could be among the first by ascending `key`, ties included."""
    if not first:
        return np.zeros(0, np.int64)
    return np.flatnonzero(key <= np.partition(key, first - 1)[first - 1])


@fork_safe
def _ascending(*keys: NDArray[Any]) -> Longs:
    """The order of rows by these keys. Polars sorts by several keys much faster than NumPy does."""
    frame = pl.DataFrame({str(place): key for place, key in enumerate(keys)})
    return frame.select(pl.arg_sort_by(frame.columns)).to_series().to_numpy().astype(np.int64)
