"""One summary's sums, and which of its rows have changed."""

from typing import NamedTuple

import numpy as np

from rulefeed.engine.kernels.arrays import Bytes, Ints, Longs, grown
from rulefeed.engine.kernels.jit import inner_kernel, kernel, unsigned
from rulefeed.engine.rules.counts import Keyed
from rulefeed.engine.summaries.tally import Index, Tally

_TOUCHED, _SHOWN = 1, 2


class Sums(NamedTuple):
    """A table, for kernels."""

    tally: Index
    marks: Bytes  # by row: whether it is among the `touched`, and whether readers have it
    touched: Ints  # the number of rows that have been added to since the last changes were taken, and then those rows


class Table:
    """A tally that notes its changes. Readers get a row if it has any sum, and its first is at least `least`."""

    def __init__(self, columns: int, least: int) -> None:
        self._tally, self._least = Tally(columns), least
        self._sums = Sums(self._tally.index, np.zeros(0, np.uint8), np.zeros(1, np.int32))

    def with_room(self, new_keys: int) -> Sums:
        index, (_, marks, touched) = self._tally.with_room(new_keys), self._sums
        self._sums = Sums(index, grown(marks, len(index.keys)), grown(touched, len(index.keys) + 1))
        return self._sums

    def add(self, keys: Longs, amounts: Ints) -> None:
        rows = self._tally.add(keys, amounts)
        _touch_all(self.with_room(0), rows)

    def changes(self, whole: bool) -> Keyed:
        most = len(self._tally) if whole else self._sums.touched[0]
        keys, values = np.empty(most, np.int64), np.empty((most, self._sums.tally.sums.shape[1]), np.int32)
        size = _list_changes(self._sums, self._least, whole, keys, values)
        return Keyed(keys[:size], values[:size], whole)


@inner_kernel
def touch(sums: Sums, row: int) -> None:
    """Note that a row may have changed."""
    if not sums.marks[unsigned(row)] & _TOUCHED:
        sums.marks[unsigned(row)] |= _TOUCHED
        sums.touched[0] += 1
        sums.touched[sums.touched[0]] = row


@kernel
def _touch_all(sums: Sums, rows: Ints) -> None:
    for row in rows:
        touch(sums, row)


@kernel
def _list_changes(sums: Sums, least: int, whole: bool, keys: Longs, values: Ints) -> int:
    """A row that readers have, and should have no longer, is listed as zeros. Returns the size of the list."""
    size = 0
    for at in range(len(keys)):
        row = unsigned(at if whole else sums.touched[at + 1])
        own, any_bits = sums.tally.sums[row], 0
        for amount in own:
            any_bits |= amount
        is_shown = any_bits != 0 and own[0] >= least
        if is_shown or (sums.marks[row] & _SHOWN and not whole):
            keys[size] = sums.tally.keys[row]
            for column in range(len(own)):
                values[size, column] = own[column] * is_shown
            size += 1
        sums.marks[row] = _SHOWN * is_shown
    sums.touched[0] = 0
    return size
