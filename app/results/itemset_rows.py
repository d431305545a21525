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
from rulefeed.results import arrow

Members = NDArray[Any]

_MANY = 10_000  # rows, which are worth a second core
_BLOCK = 4096  # rows in one task
_BUCKETS = 256
_SHORT = 8  # A stretch of up to so many rows is sorted by insertion.


class Sorted(NamedTuple):
    """By place in the order of the table."""

    rows: Ints
    counts: Longs
    lengths: Ints


def in_order(members: Members, counts: Ints) -> Sorted:
    """By falling count, and then alphabetically.

    NumPy sorts plain numbers far faster than a kernel sorts rows. So each row becomes one number, of three fields: how
    far its count is below the greatest, as much of its alphabetical place as fits, and its row. A kernel settles ties.
    """
    greatest, is_large = int(counts.max(initial=0)), len(counts) > _MANY
    row_bits = len(counts).bit_length()
    name_bits = 63 - row_bits - (greatest - int(counts.min(initial=greatest))).bit_length()
    keys, lengths = np.empty(len(counts), np.int64), np.empty(len(counts), np.int32)
    in_parallel(_fill_keys, members, counts, greatest, name_bits, row_bits, keys, lengths, worth_it=is_large)
    keys.sort()
    rows = np.bitwise_and(keys, (1 << row_bits) - 1, out=np.empty_like(lengths), casting="unsafe")
    keys >>= row_bits
    in_parallel(_sort_ties, members, keys, rows, *np.empty((2, len(rows)), np.int32), worth_it=is_large)
    keys >>= name_bits
    return Sorted(rows, np.subtract(greatest, keys, out=keys), lengths.take(rows))


def itemset_frame(itemsets: Itemsets) -> pl.DataFrame:
    """Every itemset, in order."""
    rows, count, lengths = in_order(itemsets.members, itemsets.count)
    names, bounds = arrow.Names(itemsets.items.names), offsets(lengths)
    views = np.empty((bounds[-1], 2), np.uint64)
    in_parallel(_write_names, itemsets.members, rows, bounds, names.views, views, worth_it=len(rows) > _MANY)
    return arrow.frame(
        {
            "items": names.lists(views, bounds),
            "count": arrow.numbers(count if itemsets.scale == 1 else count / itemsets.scale),
            "support": arrow.numbers(count / max(itemsets.total, 1)),
        }
    )


@kernel
def _fill_keys(
    worker: int,
    tasks: Longs,
    members: Members,
    counts: Ints,
    greatest: int,
    name_bits: int,
    row_bits: int,
    keys: Longs,
    lengths: Ints,
) -> None:
    """The alphabetical place is that among all sets of the items up to `name_bits`. A later item counts as that one.

    After any prefix, `2 ** (name_bits - item)` sets go on with an item. A set comes after its own prefixes, and after
    the sets that go on from one of those with an item that it skips.
    """
    while True:
        first = claim(tasks) * _BLOCK
        if first >= len(keys):
            return
        for row in range(first, min(first + _BLOCK, len(keys))):
            place, length, following = 0, 0, 1 << name_bits  # the sets that begin with the prefix so far
            for item in members[unsigned(row)]:
                own = 1 << max(name_bits - item, 0)
                place += (1 + following - 2 * own) * ((item != 0) & (following > 1))
                following, length = own, length + (item != 0)
            keys[row] = ((greatest - counts[row]) << name_bits | place) << row_bits | row
            lengths[row] = length


@allocating_kernel
def _sort_ties(worker: int, tasks: Longs, members: Members, keys: Longs, rows: Ints, items: Ints, spare: Ints) -> None:
    """Sort the rows within each run of equal keys. A task has the runs that start in its block."""
    pending, ends = np.empty((len(rows) // 2 + 1, 3), np.int32), np.empty(_BUCKETS + 1, np.int32)
    while True:
        first = claim(tasks) * _BLOCK
        if first >= len(keys):
            return
        for start in range(first, min(first + _BLOCK, len(keys) - 1)):
            if keys[start] == keys[start + 1] and (start == 0 or keys[start] != keys[start - 1]):
                end = start + 2
                while end < len(keys) and keys[end] == keys[start]:
                    end += 1
                _sort(members, rows[start:end], items[start:end], spare[start:end], pending, ends)


@kernel
def _sort(members: Members, rows: Ints, items: Ints, spare: Ints, pending: Ints, ends: Ints) -> None:
    """A radix sort that starts from the first column. `items` and `spare` are room to work in, beside `rows`.

    `pending` has the stretches that are yet to be sorted: the start, the end, and the first column in which their rows
    may differ. They have two rows at least, and do not overlap.
    """
    pending[0, 0], pending[0, 1], pending[0, 2], waiting = 0, len(rows), 0, 1
    while waiting:
        waiting -= 1
        start, end, column = pending[waiting, 0], pending[waiting, 1], pending[waiting, 2]
        if end - start <= _SHORT or column == members.shape[1]:
            _insert_each(members, rows[start:end], column)
            continue
        buckets, is_exact = _distribute(members, column, rows[start:end], items[start:end], spare[start:end], ends)
        for bucket in range(buckets):
            first, past = start + (ends[bucket - 1] if bucket else 0), start + ends[bucket]
            if past - first > 1:
                pending[waiting, 0], pending[waiting, 1], pending[waiting, 2] = first, past, column + is_exact
                waiting += 1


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
