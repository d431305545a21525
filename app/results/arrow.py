"""Columns of text made straight from NumPy arrays, in Arrow's layout, which polars takes without a copy.

A cell of text is a *view* of 16 bytes. A column of names is then one `take` from a small table of views, which is
several times quicker than any operation on strings.
"""

from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa
from numpy.typing import NDArray

from rulefeed.engine.kernels.arrays import Flags, Floats, Longs, Words, offsets

_INLINE = 12  # A text of up to so many bytes lies in its view. Of a longer one, the view has the start and the place.
_SHORT = np.dtype([("length", "<i4"), ("text", f"S{_INLINE}")])
_LONG = np.dtype([("length", "<i4"), ("prefix", "S4"), ("buffer", "<i4"), ("offset", "<i4")])
_DIGITS = 16  # of an id


class Names:
    """Some texts, from which columns are made by their places."""

    def __init__(self, names: Sequence[str]) -> None:
        encoded = list(map(str.encode, names))
        views = np.empty(len(encoded), _SHORT)
        views["length"], views["text"] = list(map(len, encoded)), encoded
        self._data = b""
        if len(long := np.flatnonzero(views["length"] > _INLINE)):
            self._data = b"".join(encoded[place] for place in long.tolist())
            pointers = views.view(_LONG)
            pointers["buffer"][long], pointers["offset"][long] = 0, offsets(views["length"][long])[:-1]
        self.views: Words = views.view(np.uint64).reshape(-1, 2)

    def column(self, places: NDArray[np.integer[Any]], present: Flags | None = None) -> pl.Series:
        """The name at each place, and null where it is not `present`."""
        return _series(_texts(self.views.take(places, axis=0), self._data, present))

    def lists(self, views: Words, bounds: Longs) -> pl.Series:
        """Row `k` is the names from `bounds[k]` to `bounds[k + 1]` of `views`, which are rows of `self.views`."""
        buffers, texts = [None, pa.py_buffer(bounds)], _texts(views, self._data)
        return _series(pa.Array.from_buffers(pa.large_list(texts.type), len(bounds) - 1, buffers, children=[texts]))


def hexadecimal(words: Words) -> pl.Series:
    """Each number as 16 digits."""
    if len(words) > (most := 2**31 // _DIGITS - 1):  # A view's offset has 31 bits.
        return hexadecimal(words[:most]).append(hexadecimal(words[most:]))
    digits = words.astype(">u8").data.hex().encode()
    views = np.zeros(len(words), _LONG)
    views["length"], views["offset"] = _DIGITS, np.arange(0, len(digits), _DIGITS, dtype=np.int32)
    views["prefix"].view(np.int32)[:] = np.frombuffer(digits, np.int32)[:: _DIGITS // 4]
    return _series(_texts(views, digits))


def decimals(values: Floats, present: Flags) -> pl.Series:
    """The values, and null where they are not `present`."""
    return _series(pa.Array.from_buffers(pa.float64(), len(values), [_validity(present), pa.py_buffer(values)]))


def _texts(views: NDArray[Any], data: bytes, present: Flags | None = None) -> pa.Array:
    buffers = [_validity(present), pa.py_buffer(views), pa.py_buffer(data)]
    return pa.Array.from_buffers(pa.string_view(), len(views), buffers)


def _validity(present: Flags | None) -> pa.Buffer | None:
    return None if present is None or present.all() else pa.py_buffer(np.packbits(present, bitorder="little"))


def _series(array: pa.Array) -> pl.Series:
    """Through Arrow's C interface. Given the array itself, polars would look it over first."""
    return pl.Series(SimpleNamespace(__arrow_c_array__=array.__arrow_c_array__))
