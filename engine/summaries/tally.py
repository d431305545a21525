"""Sums by key, in a hash table that only grows."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rulefeed.engine.kernels.arrays import Ints, Longs
from rulefeed.engine.kernels.jit import inner_kernel, kernel, prefetch, unsigned

ABSENT = -1
_AHEAD = 32  # Keys lie far apart in memory, so each is asked for well before it is needed.


def joined_key(high: NDArray[Any] | int, low: NDArray[Any] | int) -> Longs:
    """One key for two numbers from 0 to 2^31."""
    return np.asarray(np.left_shift(high, 32, dtype=np.int64) | low)


def split_key(keys: Longs) -> tuple[Ints, Ints]:
    return (keys >> 32).astype(np.int32), keys.astype(np.int32)


class Index(NamedTuple):
    """A tally, for kernels. A key's row is in the first slot, from its hash on, that holds it or is `ABSENT`.

    The room for rows is a power of two, and there are twice as many slots. Above the bits of its row, a slot has a
    *tag*: more bits of the hash, which tell most other keys apart without a look at them.
    """

    slots: Ints
    keys: Longs  # by row
    sums: Ints  # by row
    size: Longs  # one number: the rows in use


class Tally:
    """Each key has a row of sums, which start as 0. Rows are numbered in the order in which their keys were met."""

    def __init__(self, columns: int) -> None:
        self.index = _empty_index(8, columns)

    def __len__(self) -> int:
        return int(self.index.size[0])

    @property
    def keys(self) -> Longs:
        return self.index.keys[: len(self)]

    @property
    def sums(self) -> Ints:
        return self.index.sums[: len(self)]

    def find(self, keys: Longs) -> Ints:
        """The row of each key, or `ABSENT`."""
        _find(self.index, keys, rows := np.empty(len(keys), np.int32))
        return rows

    def rows(self, keys: Longs) -> Ints:
        """The row of each key. A new key gets one."""
        return self.add(keys, np.empty((len(keys), 0), np.int32))

    def add(self, keys: Longs, amounts: Ints) -> Ints:
        """Add a row of `amounts` to the first sums of each key. Returns the keys' rows."""
        _add(self.with_room(len(keys)), keys, amounts, rows := np.empty(len(keys), np.int32))
        return rows

    def with_room(self, new_keys: int) -> Index:
        """The index, for a kernel that may give rows to so many more keys."""
        if (needed := len(self) + new_keys) > len(self.index.keys):
            keys, sums = self.keys, self.sums
            self.index = _empty_index(1 << (needed - 1).bit_length(), sums.shape[1])
            self.add(keys, sums)
        return self.index


def _empty_index(rows: int, columns: int) -> Index:
    slots, sums = np.full(2 * rows, ABSENT, np.int32), np.zeros((rows, columns), np.int32)
    return Index(slots, np.zeros(rows, np.int64), sums, np.zeros(1, np.int64))


@inner_kernel
def _hashed(index: Index, key: int) -> tuple[int, int]:
    """A key's first slot, and its tag. An irrational multiple of each half spreads a grid of keys evenly."""
    high, low = np.uint64(key >> 32), np.uint64(key & 0xFFFFFFFF)
    mixed = np.int64((high * np.uint64(0xC13FA9A902A6328F) + low * np.uint64(0x91E10DA5C79E7B1D)) >> np.uint64(32))
    return int(mixed * len(index.slots) >> 32), int(mixed * len(index.keys) & 0x7FFFFFFF)


@inner_kernel
def _slot(index: Index, key: int) -> int:
    """Where the key's row is, or would go."""
    slot, tag = _hashed(index, key)
    while index.slots[unsigned(slot)] != ABSENT:
        row = index.slots[unsigned(slot)] ^ tag
        if row < len(index.keys) and index.keys[unsigned(row)] == key:
            break
        slot = (slot + 1) & (len(index.slots) - 1)
    return unsigned(slot)


@inner_kernel
def found_row(index: Index, key: int) -> int:
    """`ABSENT` if the key has none."""
    entry = index.slots[_slot(index, key)]
    return ABSENT if entry == ABSENT else int(entry & (len(index.keys) - 1))


@inner_kernel
def row_of(index: Index, key: int) -> int:
    """A new key gets one. The index must have room for it."""
    slot = _slot(index, key)
    if index.slots[slot] == ABSENT:
        index.slots[slot], index.keys[index.size[0]] = _hashed(index, key)[1] | index.size[0], key
        index.size[0] += 1
    return int(index.slots[slot] & (len(index.keys) - 1))


@kernel
def _find(index: Index, keys: Longs, rows: Ints) -> None:
    for at, key in enumerate(keys):
        rows[at] = found_row(index, key)


@kernel
def _add(index: Index, keys: Longs, amounts: Ints, rows: Ints) -> None:
    """A key takes three turns, `_AHEAD` apart: its slot is asked for, then its likely row, and then it is added to."""
    for turn in range(len(keys) + 2 * _AHEAD):
        if turn < len(keys):
            prefetch(index.slots[unsigned(_hashed(index, keys[turn])[0]) :])
        if 0 <= turn - _AHEAD < len(keys):
            slot, tag = _hashed(index, keys[turn - _AHEAD])
            first, second = index.slots[unsigned(slot)], index.slots[unsigned((slot + 1) & (len(index.slots) - 1))]
            likely = unsigned((first if first ^ tag < len(index.keys) else second) & (len(index.keys) - 1))
            prefetch(index.keys[likely:])
            prefetch(index.sums[likely])
        if turn >= 2 * _AHEAD:
            at = unsigned(turn - 2 * _AHEAD)
            rows[at] = row = row_of(index, keys[at])
            for column in range(amounts.shape[1]):
                index.sums[unsigned(row), column] += amounts[at, column]
