"""Itemsets in their order, and as a frame. Only a mine makes them, so Numba is loaded already.

Items are numbered in alphabetical order from 1, and each row of `members` ascends and is padded with 0. Rows in the
order of their numbers are therefore in the order of their names.
"""

from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from rulefeed.engine.kernels.arrays import Ints, Longs, Words, offsets
from rulefeed.engine.kernels.jit import allocating_kernel, claim, in_parallel, inner_kernel, kernel, prefetch, unsigned
from rulefeed.engine.results import Itemsets
from rulefeed.results.arrow import Names

Members = NDArray[Any]

_MANY = 10_000  # rows, which are worth a second core
_BLOCK = 4096  # rows in one task of writing names
_BUCKETS = 256
_SHORT = 8  # A stretch of up to so many rows is sorted by insertion.


class Sorted(NamedTuple):
    """By place in the order of the table."""

    rows: Ints
    lengths: Ints


def in_order(members: Members, counts: Ints) -> Sorted:
    """By falling count, and then alphabetically."""
    shortfall = counts.max(initial=0) - counts
    shortfall = shortfall.astype(np.min_scalar_type(shortfall.max(initial=0)))  # NumPy counts 16 bits into order.
    rows = np.argsort(shortfall, kind="stable").astype(np.int32)
    shortfall = shortfall.take(rows)
    runs = np.concatenate([[0], np.flatnonzero(shortfall[1:] != shortfall[:-1]) + 1, [len(rows)]])
    out, items, spare = Sorted(rows, np.empty_like(rows)), np.empty_like(rows), np.empty_like(rows)
    in_parallel(_sort_runs, members, runs, items, spare, out, worth_it=len(rows) > _MANY)
    return out


def itemset_frame(itemsets: Itemsets) -> pl.DataFrame:
    """Every itemset, in order."""
    rows, lengths = in_order(itemsets.members, itemsets.count)
    names, bounds, count = Names(itemsets.items.names), offsets(lengths), itemsets.count.take(rows)
    views = np.empty((bounds[-1], 2), np.uint64)
    in_parallel(_write_names, itemsets.members, rows, bounds, names.views, views, worth_it=len(rows) > _MANY)
    return pl.DataFrame(
        {
            "items": names.lists(views, bounds),
            "count": pl.Series(count.astype(np.int64) if itemsets.scale == 1 else count / itemsets.scale),
            "support": pl.Series(count / max(itemsets.total, 1)),
        }
    )


@allocating_kernel
def _sort_runs(worker: int, tasks: Longs, members: Members, runs: Longs, items: Ints, spare: Ints, out: Sorted) -> None:
    """Sort `out.rows` within each run, by a radix sort that starts from the first column.

    `pending` has the stretches that are yet to be sorted: the start, the end, and the first column in which their rows
    may differ. `items` and `spare` are room to work in, by place.
    """
    rows, width = out.rows, members.shape[1]
    pending, ends = np.empty(((8 * width + 1) * _BUCKETS, 3), np.int32), np.empty(_BUCKETS + 1, np.int32)
    while True:
        run = claim(tasks)
        if run >= len(runs) - 1:
            return
        pending[0, 0], pending[0, 1], pending[0, 2], waiting = runs[run], runs[run + 1], 0, 1
        while waiting:
            waiting -= 1
            start, end, column = pending[waiting, 0], pending[waiting, 1], pending[waiting, 2]
            if end - start <= _SHORT or column == width:
                _insert_each(members, rows[start:end], column)
                continue
            buckets, is_exact = _distribute(members, column, rows[start:end], items[start:end], spare[start:end], ends)
            for bucket in range(buckets):
                first, past = start + (ends[bucket - 1] if bucket else 0), start + ends[bucket]
                if past - first > 1:
                    pending[waiting, 0], pending[waiting, 1], pending[waiting, 2] = first, past, column + is_exact
                    waiting += 1
        for place in range(runs[run], runs[run + 1]):
            length = 0
            for item in members[unsigned(rows[place])]:
                length += item != 0
            out.lengths[place] = length


@kernel
def _distribute(members: Members, column: int, rows: Ints, items: Ints, spare: Ints, ends: Ints) -> tuple[int, bool]:
    """Put the rows into buckets by the item in one column. `ends` gets where each bucket ends.

    Returns the number of buckets, and whether each has one item. If the items lie far apart, it has a range of them.
    """
    least, most = 2**31, 0
    for place in range(len(rows)):
        items[place] = item = members[unsigned(rows[place]), unsigned(column)]
        least, most = min(least, item), max(most, item)
    if least == most:
        ends[0] = len(rows)
        return 1, True
    shift = 0
    while (most - least) >> shift >= min(_BUCKETS, 2 * len(rows)):
        shift += 1
    buckets = ((most - least) >> shift) + 1
    for bucket in range(buckets + 1):
        ends[bucket] = 0
    for place in range(len(rows)):
        items[place], spare[place] = (items[place] - least) >> shift, rows[place]
        ends[unsigned(items[place] + 1)] += 1
    for bucket in range(buckets):
        ends[bucket + 1] += ends[bucket]
    for place in range(len(rows)):
        bucket = unsigned(items[place])
        rows[unsigned(ends[bucket])] = spare[place]
        ends[bucket] += 1
    return buckets, shift == 0


@inner_kernel
def _insert_each(members: Members, rows: Ints, first_column: int) -> None:
    for place in range(1, len(rows)):
        row, at = rows[place], place
        while at and _precedes(members[unsigned(row)], members[unsigned(rows[at - 1])], first_column):
            rows[at] = rows[at - 1]
            at -= 1
        rows[at] = row


@inner_kernel
def _precedes(one: Members, other: Members, first_column: int) -> bool:
    for column in range(first_column, len(one)):
        if one[unsigned(column)] != other[unsigned(column)]:
            return bool(one[unsigned(column)] < other[unsigned(column)])
    return False


@kernel
def _write_names(
    worker: int, tasks: Longs, members: Members, rows: Ints, bounds: Longs, names: Words, out: Words
) -> None:
    """Copy the view of each item's name, which is two words, from `names`."""
    while True:
        first = claim(tasks) * _BLOCK
        if first >= len(rows):
            return
        for place in range(first, min(first + _BLOCK, len(rows))):
            prefetch(members[unsigned(rows[min(place + 8, len(rows) - 1)])])
            row, start = members[unsigned(rows[place])], bounds[place]
            for column in range(bounds[place + 1] - start):
                item, cell = unsigned(row[column]), unsigned(start + column)
                out[cell, 0], out[cell, 1] = names[item, 0], names[item, 1]
