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

from rulefeed.engine.errors import SettingsError
from rulefeed.engine.findings import fields
from rulefeed.engine.kernels.arrays import Flags, Floats, Longs, Words, offsets, stacked
from rulefeed.engine.lists import entries
from rulefeed.engine.results import Deltas, Itemsets, Op, Rules, Summary
from rulefeed.engine.rules.measures import COUNTS, MEASURES, measure_names, rank
from rulefeed.extras import require
from rulefeed.results import display, exports, frames, itemset_rows
from rulefeed.results.columns import Joined, excess_parts, joined
from rulefeed.results.filters import Filter
from rulefeed.results.flat import flattened, rule_items
from rulefeed.results.forks import fork_safe, is_forked
from rulefeed.results.ordering import ascending
from rulefeed.results.ordering import contenders as contenders

if TYPE_CHECKING:
    import pandas as pd

PREVIEW = 10  # rows in a table's repr
BY_EXCESS = "excess"
"""The default order: findings by the size of their excess, and after them other rules by falling lift."""
_BEYOND_ANY_LIFT = 2.0**40


class Record(SimpleNamespace):
    """A row of a table. Its attributes are the JSON fields, and `vars(record)` is the JSON object.

    These are the fields of a rule, those that a delta adds, and those of a finding, which are `None` in other views.
    Other tables have others.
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
    course: str | None = None
    kind: str | None = None
    factor: str | None = None
    expected: float | None = None
    excess: float | None = None
    excess_low: float | None = None
    excess_high: float | None = None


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

    def _frame(self) -> pl.DataFrame:
        """Every row, as stored. A table has either this or an `_ordered_frame` of its own."""
        raise NotImplementedError

    def _ordered_frame(self) -> pl.DataFrame:
        return self._frame()[self._order(len(self))]

    def cells(self, frame: pl.DataFrame) -> display.Cells:
        """How a person is shown these rows of the table."""
        return display.cells_of(frame)

    @fork_safe
    def to_polars(self, *, flat: bool = False) -> pl.DataFrame:
        """The rows. If `flat`, no cell holds a list: names are joined by ` & `, as a database table needs."""
        return flattened(self.shaped_for("csv")) if flat else self._ordered_frame()

    @fork_safe
    def to_pandas(self, *, flat: bool = False) -> "pd.DataFrame":
        """As `to_polars`. With `flat=True`, the frame's `to_sql` works."""
        require("pandas")
        frame = self.to_polars(flat=flat)
        lists = [name for name, kind in frame.schema.items() if kind == pl.List]
        # Arrow would give an array in each cell, which compares and prints badly.
        plain = frame.with_columns(pl.lit(None).alias(name) for name in lists).to_pandas()
        return plain.assign(**{name: frame[name].to_list() for name in lists})

    def shaped_for(self, format: str) -> pl.DataFrame:
        """Its rows as a file of that format holds them. A spreadsheet has no lists of lists."""
        return self.to_polars()

    @fork_safe
    def write(self, path: str | PathLike[str], *, flat: bool = False) -> None:
        """Save every row, in the format of the extension: csv, json, jsonl, parquet or xlsx."""
        format = exports.format_of(Path(path))
        is_flattened_here = flat and format not in exports.SPREADSHEETS  # Their writers always do it.
        exports.save([self.to_polars(flat=True) if is_flattened_here else self.shaped_for(format)], Path(path))

    def __iter__(self) -> Iterator[Record]:
        if is_forked():
            return iter(_records(self))
        return (Record(**row) for row in frames.rows(self.to_polars()))

    @overload
    def __getitem__(self, key: int) -> Record: ...
    @overload
    def __getitem__(self, key: slice) -> Self: ...
    @overload
    def __getitem__(self, key: str) -> pl.Series: ...
    @fork_safe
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


@fork_safe
def _records(table: Table) -> list[Record]:
    return list(table)


class Ordered(Table):
    """A frame that is already in order."""

    def __init__(self, frame: pl.DataFrame) -> None:
        self._rows, self.summaries = frame, ()

    def __len__(self) -> int:
        return len(self._rows)

    def _order(self, first: int) -> Longs:
        return np.arange(first)

    def _only(self, rows: Longs) -> Self:
        table = copy(self)
        table._rows = pl.DataFrame([column[rows] for column in self._rows])
        return table

    def _ordered_frame(self) -> pl.DataFrame:
        return self._rows.clone()


Part = TypeVar("Part", Rules, Deltas)


class _RuleRows(Table, Generic[Part]):
    """Rules or deltas, in parts of one view each. Ties in a measure go to the larger count, then the id."""

    _by: str | None = None
    _measures: tuple[str, ...] = ()

    def __init__(self, parts: Sequence[Part], summaries: Sequence[Summary] = (), views: Sequence[str] = ()) -> None:
        """`views` are those that were mined, if some of them may have no part."""
        self.parts: Sequence[Part] = parts
        self.summaries = summaries
        self.views = tuple(dict.fromkeys([*views, *(rules.view for rules in self._rules())]))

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
        """The same rows with a measure or a count, its largest value first; or the smallest, of `p_value`.

        `excess` puts findings first, by the size of their excess, and then other rules by falling lift.
        """
        names = () if by == BY_EXCESS else measure_names(by)
        if by != BY_EXCESS and len(names) != 1:
            raise SettingsError(f"--sort takes one of {', '.join([BY_EXCESS, *MEASURES, *COUNTS])}, not {by!r}.")
        table = self.with_measures(names)
        table._by = names[0] if names else by
        return table

    @property
    def order(self) -> str:
        """The measure that it is sorted by."""
        return self._by or BY_EXCESS

    def top(self, rows: int, by: str | None = None) -> Self:
        """The first rows, by a measure or in the table's own order."""
        return (self if by is None else self.sort(by))[:rows]

    def filter(self, **conditions: Any) -> Self:
        """The rows that meet every condition.

        `view`, `course`, `kind` and `op` take a name, or a list of which any will do. `max_length`, `min_count`,
        `min_support`, `min_confidence` and `min_lift` take a number. `risks=True` keeps the findings that raise
        the risk of DFW; or if that view is not among those chosen, the rules of `outcomes` that do.
        """
        wanted = Filter(**conditions)
        views = tuple(view for view in self.views if view in wanted.view) if wanted.view else self.views
        table = self.where(lambda part: wanted.passes(part, wanted.view or views))
        table.views = views
        return table

    def where(self, passes: Callable[[Part], Flags]) -> Self:
        """The rows of each part that a function flags."""
        table = copy(self)
        table.parts = [part.take(passes(part)) for part in self.parts]
        return table

    def _only(self, rows: Longs) -> Self:
        chosen = np.zeros(len(self), bool)
        chosen[rows] = True
        masks = iter(np.split(chosen, offsets(np.array([len(part) for part in self.parts]))[1:]))
        return self.where(lambda _: next(masks))

    def _order(self, first: int) -> Longs:
        rows = contenders(key := self._key(), first)
        rules = joined(self._only(rows)._rules())
        return rows[_by_key(key[rows], rules, rules.ids())[:first]]

    def _key(self) -> Floats:
        """By stored row: least for the first."""
        return np.concatenate([np.zeros(0), *(_rank(self.order, part) for part in self._rules())])


class RuleTable(_RuleRows[Rules]):
    """Findings by the size of their excess, and then other rules by falling lift, until `sort` says otherwise."""

    noun = "rule"

    def _rules(self) -> list[Rules]:
        return list(self.parts)

    def _ordered_frame(self) -> pl.DataFrame:
        rules = joined(self.parts)
        order = _by_key(self._key(), rules, ids := rules.ids())
        with_findings = fields.NAME in self.views
        return frames.joined_frame(rules.take(order), ids.take(order), self._measures, with_findings=with_findings)

    @fork_safe
    def rule_items(self) -> pl.DataFrame:
        """A row for each item of each rule: `id`, `view`, `side`, `item` and its `course`, if it has one."""
        attributes = {name for summary in self.summaries for name in entries(summary.thresholds.settings.attributes)}
        return rule_items(self.to_polars(), attributes)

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
        if self._by:
            return super()._order(first)
        return self._seq().argsort(kind="stable")[:first]

    def _ordered_frame(self) -> pl.DataFrame:
        seq = self._seq()
        is_in_order = not (self._by or np.count_nonzero(seq[1:] < seq[:-1]))  # as those of a live batch are
        return frames.delta_frame(self.parts, None if is_in_order else self._order(len(seq)), self._measures)

    def _seq(self) -> Longs:
        return stacked([part.seq for part in self.parts] or [np.zeros(0, np.int64)])


class ItemsetTable(Table):
    """Itemsets by falling count, then in alphabetical order."""

    noun = "itemset"

    def __init__(self, itemsets: Itemsets, summaries: Sequence[Summary] = ()) -> None:
        self.itemsets, self.summaries = itemsets, summaries

    def __len__(self) -> int:
        return len(self.itemsets)

    def _order(self, first: int) -> Longs:
        rows = contenders(-self.itemsets.count, first)
        return rows[itemset_rows.in_order(self.itemsets.members[rows], self.itemsets.count[rows]).rows[:first]]

    def _only(self, rows: Longs) -> Self:
        table, itemsets = copy(self), self.itemsets
        table.itemsets = replace(itemsets, members=itemsets.members[rows], count=itemsets.count[rows])
        return table

    def _ordered_frame(self) -> pl.DataFrame:
        return itemset_rows.itemset_frame(self.itemsets)

    def to_mlxtend(self) -> "pd.DataFrame":
        """A pandas frame with the columns of mlxtend's `fpgrowth`, which its `association_rules` takes."""
        itemsets = self.to_pandas()
        return itemsets.assign(itemsets=itemsets["items"].map(frozenset))[["support", "itemsets"]]


def _rank(by: str, rules: Rules) -> Floats:
    if by == BY_EXCESS and rules.view == fields.NAME and len(rules):
        return -_BEYOND_ANY_LIFT - np.abs(excess_parts(rules.counts))
    return rank("lift" if by == BY_EXCESS else by, rules)


def _by_key(key: Floats, rules: Joined, ids: Words) -> Longs:
    """Ties go to the larger count of students, and then to the smaller id."""
    count = rules.comparable_counts()
    greatest = int(count.max(initial=1))
    bits = greatest.bit_length()  # The start of the id shares a key with the count, which saves a round of sorting.
    return ascending(key, (greatest - count).astype(np.uint64) << 64 - bits | ids >> bits, ids)
