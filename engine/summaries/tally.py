"""Sums by key, in a hash table that only grows."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rulefeed.engine.kernels.arrays import Ints, Longs
from rulefeed.engine.kernels.jit import inner_kernel, kernel, prefetch, unsigned

ABSENT = -1
_AHEAD = 8  # Keys lie far apart in memory, so each is asked for this many turns before it is needed.


def joined_key(high: NDArray[Any] | int, low: NDArray[Any] | int) -> Longs:
    """One key for two numbers from 0 to 2^31."""
    return np.asarray(np.left_shift(high, 32, dtype=np.int64) | low)


def split_key(keys: Longs) -> tuple[Ints, Ints]:
    return (keys >> 32).astype(np.int32), keys.astype(np.int32)


class _Index(NamedTuple):
    """Open addressing. A key's row is in the first slot, from its hash on, that holds it or is `ABSENT`.

    The number of slots is a power of two, and at most half are taken.
    """

    slots: Ints
    keys: Longs  # by row


class Tally:
    """Each key has a row of sums, which start as 0. Rows are numbered in the order in which their keys were met."""

    def __init__(self, columns: int) -> None:
        self._index = _Index(np.full(16, ABSENT, np.int32), np.zeros(8, np.int64))
        self._sums, self._size = np.zeros((8, columns), np.int32), 0

    def __len__(self) -> int:
        return self._size

    @property
    def keys(self) -> Longs:
        return self._index.keys[: self._size]

    @property
    def sums(self) -> Ints:
        return self._sums[: self._size]

    def find(self, keys: Longs) -> Ints:
        """The row of each key, or `ABSENT`."""
        _find(self._index, keys, rows := np.empty(len(keys), np.int32))
        return rows

    def rows(self, keys: Longs) -> Ints:
        """The row of each key. A new key gets one."""
        rows, done = np.empty(len(keys), np.int32), 0
        while True:
            placed, self._size = _place(self._index, self._size, keys[done:], rows[done:])
            if (done := done + placed) == len(keys):
                return rows
            self._grow()

    def add(self, keys: Longs, amounts: NDArray[np.int8] | Ints) -> Ints:
        """Add a row of `amounts` to the first sums of each key. Returns the keys' rows."""
        rows = self.rows(keys)
        _add(self._sums, rows, amounts)
        return rows

    def _grow(self) -> None:
        keys, room = self.keys, 2 * len(self._sums)
        self._index = _Index(np.full(2 * room, ABSENT, np.int32), np.empty(room, np.int64))
        sums, self._sums = self._sums, np.zeros((room, self._sums.shape[1]), np.int32)
        self._sums[: len(sums)] = sums
        _place(self._index, 0, keys, np.empty(len(keys), np.int32))


@inner_kernel
def _home(index: _Index, key: int) -> int:
    """Fibonacci hashing: the high bits of the product depend on every bit of the key."""
    mixed = np.uint64(key ^ (key >> 29)) * np.uint64(0x9E3779B97F4A7C15)
    return int(np.int64(mixed >> np.uint64(32)) & (len(index.slots) - 1))


@inner_kernel
def _slot(index: _Index, keys: Longs, at: int) -> int:
    """Where the row of `keys[at]` is, or would go."""
    if at + _AHEAD < len(keys):
        prefetch(index.slots[_home(index, keys[at + _AHEAD]) :])
    slot = _home(index, keys[at])
    while index.slots[unsigned(slot)] != ABSENT and index.keys[unsigned(index.slots[unsigned(slot)])] != keys[at]:
        slot = (slot + 1) & (len(index.slots) - 1)
    return slot


@kernel
def _find(index: _Index, keys: Longs, rows: Ints) -> None:
    for at in range(len(keys)):
        rows[at] = index.slots[_slot(index, keys, at)]


@kernel
def _place(index: _Index, size: int, keys: Longs, rows: Ints) -> tuple[int, int]:
    """Stops when the index is full. Returns the number of keys done, and the index's new size."""
    for at in range(len(keys)):
        slot = _slot(index, keys, at)
        if index.slots[slot] == ABSENT:
            if size == len(index.keys):
                return at, size
            index.slots[slot], index.keys[size] = size, keys[at]
            size += 1
        rows[at] = index.slots[slot]
    return len(keys), size


@kernel
def _add(sums: Ints, rows: Ints, amounts: NDArray[np.int8] | Ints) -> None:
    for at, row in enumerate(rows):
        for column in range(amounts.shape[1]):
            sums[unsigned(row), column] += amounts[at, column]
