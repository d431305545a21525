"""The array types that kernels share, and how their tables grow."""

from collections.abc import Sequence
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

Flags = NDArray[np.bool_]
Bytes = NDArray[np.uint8]
Ints = NDArray[np.int32]
Longs = NDArray[np.int64]
Words = NDArray[np.uint64]
Floats = NDArray[np.float64]

Array = TypeVar("Array", bound=NDArray[Any])


def grown(array: Array, rows: int, columns: int = 0) -> Array:
    """`array` if it has room for `rows` (and `columns`), else a zero-padded copy with as much again to spare.

    The spare rows of a large array take no memory until they are written.
    """
    if rows <= len(array) and (array.ndim == 1 or columns <= array.shape[1]):
        return array
    length = len(array) if rows <= len(array) else 2 * rows
    larger = np.zeros((length, *(max(columns, width) for width in array.shape[1:])), array.dtype)
    as_bytes(larger)[tuple(map(slice, array.shape))] = as_bytes(array)
    return larger  # type: ignore[return-value]


def as_bytes(array: NDArray[Any]) -> NDArray[Any]:
    """Each record as one element, which NumPy copies several times as fast as its fields."""
    return array.view(np.dtype((np.void, array.itemsize))) if array.dtype.names else array


def stacked(parts: Sequence[Array]) -> Array:
    """One or more arrays end to end. Narrower rows are padded with 0."""
    if len(parts) == 1:
        return parts[0]
    width = max(part.shape[-1] for part in parts)
    return np.concatenate([grown(part, len(part), width) for part in parts])  # type: ignore[return-value]


def offsets(sizes: NDArray[np.integer[Any]]) -> Longs:
    """Where each of a row of blocks starts, and last where they all end."""
    starts = np.zeros(len(sizes) + 1, np.int64)
    np.cumsum(sizes, out=starts[1:])
    return starts


def where(flags: Flags) -> Ints:
    return np.flatnonzero(flags).astype(np.int32)


def distinct(numbers: Array) -> Array:
    """Sorted, and once each. `np.unique` takes several times as long."""
    numbers = np.sort(numbers)  # type: ignore[assignment]
    is_first = np.ones(len(numbers), bool)
    np.not_equal(numbers[1:], numbers[:-1], out=is_first[1:])
    return numbers[is_first]  # type: ignore[return-value]
