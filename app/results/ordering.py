"""The order of rows by several columns of numbers."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from rulefeed.engine.kernels.arrays import Floats, Ints, Longs, Words

_FEW = 1000  # rows, for which NumPy's own sort by several keys is as quick
_SIGN = np.uint64(1 << 63)


def contenders(key: Floats | Ints, first: int) -> Longs:
    """The rows that could be among the first by ascending `key`, ties included."""
    if not first:
        return np.zeros(0, np.int64)
    return np.flatnonzero(key <= np.partition(key, first - 1)[first - 1])


def ascending(*keys: NDArray[Any]) -> Longs:
    """The rows in the order of the first key, with ties in the order of the next, and so on.

    NumPy sorts plain 64-bit numbers far faster than it sorts anything else. So each round packs into one number the
    run of tied rows that a row is in, as many more bits of its key as fit, and its place. Only the rows that are
    still tied go on to the next round.
    """
    if len(keys[0]) <= _FEW:
        return np.lexsort(keys[::-1])
    order = rows = np.arange(len(keys[0]))  # `rows` are the tied ones,
    tied, run = order.copy(), np.zeros(len(order), np.uint64)  # and these their places in `order`, and their runs
    for key in keys:
        unread = key.take(rows)
        while ((unread[1:] != unread[:-1]) & (run[1:] == run[:-1])).any():
            unread = _bits(unread)
            unread -= unread.min()
            place_bits = len(tied).bit_length()
            key_bits = 64 - place_bits - int(run[-1]).bit_length()
            left_over = max(int(unread.max()).bit_length() - key_bits, 0)
            packed = run  # Work in place, or the arrays would outgrow the processor's cache.
            packed <<= key_bits
            packed |= unread >> left_over
            packed <<= place_bits
            packed |= np.arange(len(tied), dtype=np.uint64)
            packed.sort()
            moves = (packed & (1 << place_bits) - 1).view(np.int64)
            order[tied] = rows = rows.take(moves)

            packed >>= place_bits
            opens = np.ones(len(tied) + 1, bool)  # whether a row opens a new run
            np.not_equal(packed[1:], packed[:-1], out=opens[1:-1])
            kept = np.flatnonzero(~(opens[:-1] & opens[1:]))
            tied, rows, run = tied.take(kept), rows.take(kept), opens.take(kept).astype(np.uint64).cumsum()
            unread = unread.take(moves.take(kept))
            unread &= np.uint64((1 << left_over) - 1)
    return order


def _bits(key: NDArray[Any]) -> Words:
    """Unsigned numbers in the same order."""
    if key.dtype.kind == "u":
        return key.astype(np.uint64, copy=False)
    if key.dtype.kind == "f":
        key = (key + 0.0).view(np.int64)  # The sum turns -0 into 0.
        key ^= (key >> 63) & np.iinfo(np.int64).max  # Of negative floats, the larger bits are the smaller number.
    return key.astype(np.int64, copy=False).view(np.uint64) ^ _SIGN
