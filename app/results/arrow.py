"""Frames made straight from NumPy arrays, in Arrow's layout, which polars takes without a copy.

A cell of text is a *view* of 16 bytes. A column of names is then one `take` from a small table of views, which is
several times quicker than any operation on strings.
"""

from collections.abc import Sequence
from copy import copy
from functools import lru_cache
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
_FOUR_DIGITS = np.frombuffer(np.arange(1 << 16, dtype=">u2").data.hex().encode(), np.uint32)
_TEXTS = pa.string_view()
_LISTS = pa.large_list(_TEXTS)
_PACKED_TEXTS = pa.large_string()
_NUMBERS = {"f": pa.float64(), "i": pa.int64()}

Columns = dict[str, pa.Array]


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

    def followed_by(self, names: Sequence[str]) -> "Names":
        more = Names(names)
        pointers = more.views.view(_LONG).ravel()
        pointers["offset"][pointers["length"] > _INLINE] += len(self._data)
        more.views, more._data = np.concatenate([self.views, more.views]), self._data + more._data
        return more

    def at(self, places: Longs) -> "Names":
        """Those at these places, in that order."""
        chosen = copy(self)
        chosen.views = self.views.take(places, axis=0)
        return chosen

    def column(self, places: NDArray[np.integer[Any]], present: Flags | None = None) -> pa.Array:
        """The name at each place, and null where it is not `present`."""
        return _texts(self.views.take(places, axis=0), self._data, present)

    def lists(self, views: Words, bounds: Longs) -> pa.Array:
        """Row `k` is the names from `bounds[k]` to `bounds[k + 1]` of `views`, which are rows of `self.views`."""
        buffers, texts = [None, pa.py_buffer(bounds)], _texts(views, self._data)
        return pa.Array.from_buffers(_LISTS, len(bounds) - 1, buffers, children=[texts])


@lru_cache(maxsize=64)
def few_names(*names: str) -> Names:
    """Those that batch after batch needs again, such as its views."""
    return Names(names)


def hexadecimal(words: Words) -> pa.Array:
    """Each number as 16 digits."""
    digits = _FOUR_DIGITS.take(words.astype(">u8").view(">u2"))
    starts = np.arange(0, digits.nbytes + 1, _DIGITS, dtype=np.int64)
    return pa.Array.from_buffers(_PACKED_TEXTS, len(words), [None, pa.py_buffer(starts), pa.py_buffer(digits)])


def numbers(values: Floats | Longs, present: Flags | None = None) -> pa.Array:
    """The values, which must be contiguous, and null where they are not `present`."""
    return pa.Array.from_buffers(_NUMBERS[values.dtype.kind], len(values), [_validity(present), pa.py_buffer(values)])


def frame(columns: Columns) -> pl.DataFrame:
    """All the columns go over in one call of Arrow's C interface. Given a batch itself, polars would look it over."""
    arrays = list(columns.values())
    kind = _struct(tuple(columns), tuple(array.type.id for array in arrays))
    rows = pa.Array.from_buffers(kind, len(arrays[0]), [None], children=arrays)
    return pl.Series(SimpleNamespace(__arrow_c_array__=rows.__arrow_c_array__)).struct.unnest()


@lru_cache(maxsize=64)
def _struct(names: tuple[str, ...], kinds: tuple[int, ...]) -> pa.DataType:
    """The type of a row. Its columns' types come as their ids, since the types themselves are slow to hash."""
    by_id = {kind.id: kind for kind in (_TEXTS, _LISTS, _PACKED_TEXTS, *_NUMBERS.values())}
    return pa.struct(zip(names, map(by_id.get, kinds), strict=True))


def _texts(views: NDArray[Any], data: bytes, present: Flags | None = None) -> pa.Array:
    buffers = [_validity(present), pa.py_buffer(views), pa.py_buffer(data)]
    return pa.Array.from_buffers(_TEXTS, len(views), buffers)


def _validity(present: Flags | None) -> pa.Buffer | None:
    if present is None or np.count_nonzero(present) == len(present):
        return None
    return pa.py_buffer(np.packbits(present, bitorder="little"))
