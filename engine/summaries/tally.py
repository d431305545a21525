"""Sums by key, in a hash table that only grows."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rulefeed.engine.kernels.arrays import Ints, Longs
from rulefeed.engine.kernels.jit import inner_kernel, kernel, prefetch, unsigned

ABSENT = -1
_AHEAD = 12  # Keys lie far apart in memory, so each is asked for this many turns before it is needed.


def joined_key(high: NDArray[Any] | int, low: NDArray[Any] | int) -> Longs:
    """One key for two numbers from 0 to 2^31."""
    return np.asarray(np.left_shift(high, 32, dtype=np.int64) | low)


def split_key(keys: Longs) -> tuple[Ints, Ints]:
    return (keys >> 32).astype(np.int32), keys.astype(np.int32)


class Index(NamedTuple):
    """A tally, for kernels. A key's row is in the first slot, from its hash on, that holds it or is `ABSENT`.

    The number of slots is a power of two, and at most half are taken.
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
def _home(index: Index, key: int) -> int:
    """Fibonacci hashing: the high bits of the product depend on every bit of the key."""
    mixed = np.uint64(key ^ (key >> 29)) * np.uint64(0x9E3779B97F4A7C15)
    return unsigned(np.int64(mixed >> np.uint64(32)) & (len(index.slots) - 1))


@inner_kernel
def _slot(index: Index, key: int) -> int:
    """Where the key's row is, or would go."""
    slot = _home(index, key)
    while index.slots[slot] != ABSENT and index.keys[unsigned(index.slots[slot])] != key:
        slot = unsigned((np.int64(slot) + 1) & (len(index.slots) - 1))
    return slot


@inner_kernel
def found_row(index: Index, key: int) -> int:
    """`ABSENT` if the key has none."""
    return int(index.slots[_slot(index, key)])


@inner_kernel
def row_of(index: Index, key: int) -> int:
    """A new key gets one. The index must have room for it."""
    slot = _slot(index, key)
    if index.slots[slot] == ABSENT:
        index.slots[slot], index.keys[index.size[0]] = index.size[0], key
        index.size[0] += 1
    return int(index.slots[slot])


@inner_kernel
def look_ahead(index: Index, keys: Longs, at: int) -> None:
    """Start to load the slot of a key that is far ahead of `keys[at]`, and the likely row of one that is nearer."""
    if at + 2 * _AHEAD < len(keys):
        prefetch(index.slots[_home(index, keys[at + 2 * _AHEAD]) :])
        row = unsigned(max(index.slots[_home(index, keys[at + _AHEAD])], 0))
        prefetch(index.keys[row:])
        prefetch(index.sums[row])


@kernel
def _find(index: Index, keys: Longs, rows: Ints) -> None:
    for at, key in enumerate(keys):
        rows[at] = found_row(index, key)


@kernel
def _add(index: Index, keys: Longs, amounts: Ints, rows: Ints) -> None:
    for at, key in enumerate(keys):
        look_ahead(index, keys, at)
        rows[at] = row = row_of(index, key)
        for column in range(amounts.shape[1]):
            index.sums[unsigned(row), column] += amounts[at, column]
