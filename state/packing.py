"""Tables of integers as blobs, each column in as few bytes as its range needs.

A blob starts with the number of rows and of columns (0 for a single flat column), then each column's least value and
its bytes per value (0 if all are equal), all as 64-bit integers. The columns follow, as unsigned offsets from their
least values. Everything is little-endian.
"""

import struct
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

_FEW_CELLS = 512
"""A live batch packs dozens of tiny tables. They keep their full width, since narrowing costs more than it saves."""


def pack(table: NDArray[Any]) -> bytes:
    width = table.shape[1] if table.ndim > 1 else 0
    if table.size <= _FEW_CELLS:
        least, sizes = [0] * (width or 1), [table.itemsize] * (width or 1)
        body = [table.T.astype(table.dtype.newbyteorder("<"), copy=False).tobytes()]
    else:
        columns = np.array(table.T, order="C", ndmin=2)
        lows = columns.min(axis=1)
        columns -= lows[:, None]
        spans = columns.view(f"u{columns.itemsize}").max(axis=1).tolist()
        least, sizes = lows.tolist(), [span and np.min_scalar_type(span).itemsize for span in spans]
        body = [column.astype(f"<u{size}").tobytes() for column, size in zip(columns, sizes, strict=True) if size]
    return b"".join([struct.pack(f"<{2 + 2 * len(least)}q", len(table), width, *least, *sizes), *body])


def unpack(blob: bytes, dtype: DTypeLike) -> NDArray[Any]:
    rows, width = struct.unpack_from("<2q", blob)
    columns, at = np.empty((width or 1, rows), dtype), 16 + 16 * (width or 1)
    head = struct.unpack_from(f"<{2 * len(columns)}q", blob, 16)
    least, sizes = head[: len(columns)], head[len(columns) :]
    if min(sizes) == max(sizes) > 0:
        columns[:] = np.frombuffer(blob, f"<u{sizes[0]}", columns.size, at).reshape(columns.shape)
    else:
        for column, size in zip(columns, sizes, strict=True):
            column[:], at = np.frombuffer(blob, f"<u{size}", rows, at) if size else 0, at + rows * size
    if any(least):
        columns += np.array(least, dtype)[:, None]
    return columns.T if width else columns.ravel()
