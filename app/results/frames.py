"""Columns of integers as polars frames, with the fields that every machine format has."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from rulefeed.engine.kernels.arrays import Ints
from rulefeed.engine.results import Checkpoint, Deltas, Itemsets, Op, Rules, scale
from rulefeed.engine.rules.measures import COUNTS, USUAL, measure
from rulefeed.engine.vocabulary import Vocabulary

SIDES = ("antecedent", "consequent")
OPS = {op: op.name.lower() if op <= Op.CHANGED else "removed" for op in Op}
_OP_NAMES = pl.Series([None, *OPS.values()])
_REASONS = pl.Series([None, *(op.name.lower() if op > Op.CHANGED else None for op in Op)])


def rule_frame(rules: Rules, measures: Sequence[str] = ()) -> pl.DataFrame:
    digits = np.frombuffer(rules.ids().astype(">u8").tobytes().hex().encode(), "S16")
    return pl.DataFrame(
        {
            "id": pl.Series(digits).cast(pl.String),
            "view": _repeated(rules.view, len(rules)),
            "antecedent": _name_lists(np.maximum(rules.sides, 0), rules.items),
            "consequent": _name_lists(np.maximum(-rules.sides, 0), rules.items),
            **figures(rules, measures),
        }
    )


def figures(rules: Rules, measures: Sequence[str] = ()) -> dict[str, pl.Series]:
    """The counts, the usual measures and any others. One with no finite value, as conviction can be, is null."""
    columns = {}
    for name in dict.fromkeys([*COUNTS, *USUAL, *measures]):
        values = measure(name, rules)
        if name in COUNTS and (scale(rules.view) == 1 or name == "total"):
            columns[name] = pl.Series(values.astype(np.int64))
        else:
            columns[name] = pl.Series(np.where(np.isfinite(values), values, np.nan), nan_to_null=True)
    return columns


def degrees(frame: pl.DataFrame) -> list[str]:
    """The columns that are decimals in a view with degrees: every count, but not the total."""
    return [name for name in frame.columns if "count" in name]


def whole_rows(frame: pl.DataFrame) -> pl.Expr | None:
    """If the frame mixes views so that whole counts have become decimals, which rows those are."""
    if "view" not in frame.columns or frame.schema.get("count") != pl.Float64:
        return None
    whole = [view for view in frame["view"].unique() if scale(view) == 1]
    return pl.col("view").is_in(whole) if whole else None


def rows(frame: pl.DataFrame) -> Iterator[dict[str, Any]]:
    """The rows as JSON objects."""
    mixed = degrees(frame) if whole_rows(frame) is not None else []
    for row in frame.iter_rows(named=True):
        if mixed and scale(row["view"]) == 1:
            row |= {name: int(row[name]) for name in mixed if row[name] is not None}
        yield row


def delta_frame(deltas: Deltas, measures: Sequence[str] = ()) -> pl.DataFrame:
    """This is made for every live batch, so it avoids expressions: each is a trip through polars' threads."""
    return pl.DataFrame(
        {
            "op": _OP_NAMES[deltas.op],
            "seq": deltas.seq,
            "batch": np.full(len(deltas), deltas.batch, np.int64),
            "term": _repeated(deltas.term, len(deltas)),
            **rule_frame(deltas.rules, measures).to_dict(),
            "reason": _REASONS[deltas.op],
        }
    )


def checkpoint_frame(checkpoint: Checkpoint) -> pl.DataFrame:
    """The record that ends a batch for subscribers."""
    schema = {"op": pl.String, "state": pl.String, "seq": pl.Int64, "batch": pl.Int64, "term": pl.String}
    schema |= {"time": pl.String, "suspended": pl.List(pl.String)}
    return pl.DataFrame([{"op": "checkpoint", **checkpoint._asdict(), "suspended": [*checkpoint.suspended]}], schema)


def deltas_of(frame: pl.DataFrame) -> list[Deltas]:
    """The inverse of `delta_frame`: a part for each run of rows that have one view and batch."""
    items = Vocabulary()
    blocks = []
    for side, sign in zip(SIDES, (1, -1), strict=True):
        sizes, names = frame[side].list.len().to_numpy(), frame[side].explode().drop_nulls()
        block = np.zeros((len(frame), sizes.max(initial=0)), np.int32)
        block[np.arange(block.shape[1]) < sizes[:, None]] = sign * items.numbers(names.to_list())
        blocks.append(block)
    sides, counts = np.hstack(blocks), frame.select(COUNTS).to_numpy(order="c")
    named = pl.coalesce("reason", "op").replace_strict({op.name.lower(): int(op) for op in Op}, return_dtype=pl.UInt8)
    op, seq = frame.select(named).to_series().to_numpy(), frame["seq"].to_numpy()
    runs = frame.with_row_index().filter(pl.struct("view", "batch").rle_id().is_first_distinct())
    spans = (slice(*span) for span in pairwise([*runs["index"], len(frame)]))
    parts = []
    for span, (view, batch, term) in zip(spans, runs.select("view", "batch", "term").iter_rows(), strict=True):
        rules = Rules(view, sides[span], np.rint(counts[span] * scale(view)).astype(np.int32), items)
        parts.append(Deltas(rules, op[span], seq[span], batch, term))
    return parts


def snapshot_of(frame: pl.DataFrame, now: Checkpoint) -> list[Deltas]:
    """The last deltas of the current rules as one batch of additions, with a part for each view."""
    added = frame.with_columns(op=pl.lit("added"), batch=now.batch, term=pl.lit(now.term, pl.String))
    return deltas_of(added.sort("view", "seq"))


def itemset_frame(itemsets: Itemsets) -> pl.DataFrame:
    return pl.DataFrame(
        {
            "items": _name_lists(itemsets.members, itemsets.items),
            "count": itemsets.count.astype(np.int64) if itemsets.scale == 1 else itemsets.count / itemsets.scale,
            "support": itemsets.count / max(itemsets.total, 1),
        }
    )


def alphabetical(members: NDArray[np.integer[Any]], items: Vocabulary) -> tuple[Ints, list[str]]:
    """The names that `members` uses, sorted, and each row as ascending places among them, padded with -1."""
    used = np.flatnonzero(np.bincount(members.ravel(), minlength=1)[1:]) + 1
    numbers = sorted(used.tolist(), key=items.names.__getitem__)
    place = np.full(len(items.names), -1, np.int32)
    place[numbers] = np.arange(len(numbers))
    places = np.sort(place[members].view(np.uint32), axis=1)  # Unsigned, the padding sorts last.
    return places.view(np.int32), [items.names[number] for number in numbers]


def _repeated(text: str | None, rows: int) -> pl.Series:
    return pl.Series([text], dtype=pl.String).new_from_index(0, rows)


def _name_lists(members: NDArray[np.integer[Any]], items: Vocabulary) -> pl.Series:
    if not members.size:
        return pl.Series(dtype=pl.List(pl.String))
    places, names = alphabetical(members, items)
    sizes = (places >= 0).sum(axis=1)
    places = places[:, : sizes.max()]
    padded = pl.Series(names)[places.ravel()].reshape(places.shape)
    lists = pl.col("names").arr.to_list().list.head("size")
    return pl.DataFrame({"names": padded, "size": sizes}).select(lists).to_series()
