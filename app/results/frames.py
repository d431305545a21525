"""Rules, deltas and checkpoints as polars frames, with the fields that every machine format has, and back."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import polars as pl

from rulefeed.engine.findings import fields
from rulefeed.engine.findings.fields import PARTS
from rulefeed.engine.kernels.arrays import Flags, Ints, Longs, Words, stacked
from rulefeed.engine.results import Checkpoint, Deltas, Op, Rules, scale
from rulefeed.engine.rules.measures import COUNTS
from rulefeed.engine.vocabulary import Vocabulary
from rulefeed.results import arrow
from rulefeed.results.arrow import Names
from rulefeed.results.columns import FINDING_FIELDS, KINDS, Joined, is_finding, joined
from rulefeed.results.columns import SIDES as SIDES

OPS = {op: op.name.lower() if op <= Op.CHANGED else "removed" for op in Op}
_OP_NAMES = Names(["", *OPS.values()])
_REASONS = Names(["", *(op.name.lower() for op in Op)])
_PLAIN, _WHOLE = 1, 2  # the bits of a row's shape: it is no finding, and its counts are whole in a column of decimals


def rule_frame(rules: Rules, measures: Sequence[str] = ()) -> pl.DataFrame:
    """One view's rules, as they are stored."""
    return joined_frame(joined([rules]), rules.ids(), measures, with_findings=rules.view == fields.NAME)


def joined_frame(rules: Joined, ids: Words, measures: Sequence[str], *, with_findings: bool) -> pl.DataFrame:
    return arrow.frame(rules.columns(ids, measures) | (rules.finding_columns() if with_findings else {}))


def delta_frame(parts: Sequence[Deltas], order: Longs | None, measures: Sequence[str]) -> pl.DataFrame:
    """Deltas in that order, or else as they are. Every batch has the same columns, those of findings included."""
    rules, part = joined([each.rules for each in parts]), np.arange(len(parts)).repeat(list(map(len, parts)))
    op = stacked([each.op for each in parts] or [np.zeros(0, np.uint8)])
    seq = np.concatenate([np.zeros(0, np.int64), *(each.seq for each in parts)], dtype=np.int64)
    if order is not None:
        rules, part, op, seq = rules.take(order), part.take(order), op.take(order), seq.take(order)
    terms = [each.term for each in parts]
    has_term = np.array([term is not None for term in terms])[part] if None in terms else None
    return arrow.frame(
        {
            "op": _OP_NAMES.column(op),
            "seq": arrow.numbers(seq),
            "batch": arrow.numbers(np.array([each.batch for each in parts], np.int64).take(part)),
            "term": arrow.few_names(*(term or "" for term in terms)).column(part, has_term),
            **rules.columns(rules.ids(), measures),
            "reason": _REASONS.column(op, op > Op.CHANGED.value),
            **rules.finding_columns(),
        }
    )


def checkpoint_frame(checkpoint: Checkpoint) -> pl.DataFrame:
    """The record that ends a batch for subscribers."""
    schema = {"op": pl.String, "state": pl.String, "seq": pl.Int64, "batch": pl.Int64, "term": pl.String}
    more = {"time": pl.String(), "suspended": pl.List(pl.String)}
    record = {"op": "checkpoint", **checkpoint._asdict(), "suspended": list(checkpoint.suspended)}
    return pl.DataFrame([record], {**schema, **more})


def uniform_parts(frame: pl.DataFrame) -> Iterator[tuple[Longs, pl.DataFrame]]:
    """The frame's rows by their shape as JSON, each part with its rows' numbers.

    Only a finding has the fields of one. Counts are whole numbers, even beside a view that makes the columns decimals.
    """
    findings, whole = is_finding(frame), whole_rows(frame)
    shapes = np.zeros(len(frame), np.uint8)
    if findings is not None:
        shapes[~findings] |= _PLAIN
    if whole is not None:
        shapes[whole] |= _WHOLE
    for shape in np.flatnonzero(np.bincount(shapes)).tolist():
        rows = np.flatnonzero(shapes == shape)
        part = frame if len(rows) == len(frame) else frame[rows]
        if shape & _PLAIN:
            part = pl.DataFrame([column for column in part if column.name not in FINDING_FIELDS])
        yield rows, part.cast(dict.fromkeys(degrees(part), pl.Int64)) if shape & _WHOLE else part


def degrees(frame: pl.DataFrame) -> list[str]:
    """The columns that are decimals in a view with degrees: every count, but not the total."""
    return [name for name in frame.columns if "count" in name]


def rows(frame: pl.DataFrame) -> Iterator[dict[str, Any]]:
    """The rows as JSON objects."""
    parts: list[Iterator[dict[str, Any]]] = []
    source = np.zeros(len(frame), np.uint8)
    for numbers, part in uniform_parts(frame):
        source[numbers] = len(parts)
        parts.append(part.iter_rows(named=True))
    return (next(parts[place]) for place in source.tolist())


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
        stored = np.rint(counts[span] * scale(view)).astype(np.int32)
        if view == fields.NAME:
            stored = np.hstack([stored, _finding_counts(frame[span])])
        parts.append(Deltas(Rules(view, sides[span], stored, items), op[span], seq[span], batch, term))
    return parts


def snapshot_of(frame: pl.DataFrame, now: Checkpoint) -> list[Deltas]:
    """The last deltas of the current rules as one batch of additions, with a part for each view."""
    added = frame.with_columns(op=pl.lit("added"), batch=now.batch, term=pl.lit(now.term, pl.String))
    return deltas_of(added.sort("view", "seq"))


def whole_rows(frame: pl.DataFrame) -> Flags | None:
    """If the frame mixes views so that whole counts have become decimals, which rows those are."""
    if "view" not in frame.columns or "count" not in frame.columns or frame["count"].dtype != pl.Float64:
        return None
    return (
        frame["view"].is_in([view for view in frame["view"].unique() if scale(view) == 1]).fill_null(False).to_numpy()
    )


def _finding_counts(findings: pl.DataFrame) -> Ints:
    """The further columns of `Rules.counts`, in the order of `fields`."""
    kind = pl.col("kind").replace_strict(KINDS, range(len(KINDS)))
    parts = (pl.col("expected") * PARTS).round(), ((pl.col("excess_high") - pl.col("excess")) * PARTS).round()
    return findings.select(kind, *parts).cast(pl.Int32).to_numpy(order="c")
