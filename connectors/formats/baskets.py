"""Plain baskets: lists of items, with no students, terms or grades."""

from collections.abc import Sequence
from contextlib import suppress
from functools import reduce
from numbers import Number
from operator import iadd
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from rulefeed.connectors.formats.table import Encoded, encode, encode_series
from rulefeed.connectors.reading import Reading
from rulefeed.connectors.values.cells import MAX_FIELD
from rulefeed.engine.errors import InputError, LimitError, SettingsError
from rulefeed.engine.kernels.arrays import Ints, Longs, offsets


class ItemBaskets(NamedTuple):
    """Basket `i` holds `items[starts[i]:starts[i + 1]]`, each the place of its name in `names`."""

    starts: Longs
    items: Ints
    names: list[str]


def check_options(reading: Reading, views: tuple[str, ...] | None = None, until: str | None = None) -> None:
    """Refuse what only records could honour."""
    if reading.where or reading.column:
        raise SettingsError("Plain baskets have no columns. Leave out --where and --column.")
    if views not in (None, ("courses",)):
        raise SettingsError("Plain baskets have no terms or grades. Leave out --view.")
    if until is not None:
        raise SettingsError("Plain baskets have no terms. Leave out --until.")


def from_lists(baskets: Sequence[Any]) -> ItemBaskets:
    kinds = set(map(type, baskets))
    if not kinds <= {list, tuple, set, frozenset}:
        baskets = [_listed(basket, position) for position, basket in enumerate(baskets)]
    items: list[Any] = reduce(iadd, baskets, [])
    sizes = np.fromiter(map(len, baskets), np.int64, len(baskets))
    # polars takes items of one type several times faster than a dict can number them.
    if items and type(items[0]) in (int, str):
        with suppress(TypeError, OverflowError, UnicodeError):
            dtype = pl.Int64 if type(items[0]) is int else pl.String
            return _named(sizes, _encoded(pl.Series(items, dtype=dtype)))
    return _named(sizes, encode(items))


def from_series(baskets: pl.Series) -> ItemBaskets:
    if not isinstance(baskets.dtype, pl.List | pl.Array):
        raise InputError(f"A Series of baskets holds lists, not {baskets.dtype}.")
    baskets = baskets.arr.to_list() if isinstance(baskets.dtype, pl.Array) else baskets
    sizes = baskets.list.len().fill_null(0).to_numpy()
    return _named(sizes, _encoded(baskets.explode(empty_as_null=False, keep_nulls=False)))


def from_lines(data: bytes) -> ItemBaskets:
    """A basket a line, with spaces between its items."""
    lines = pl.read_lines(data.rstrip() + b"\n").to_series()
    return from_series(lines.str.extract_all(r"\S+"))


def concatenated(parts: Sequence[ItemBaskets]) -> ItemBaskets:
    if len(parts) == 1:
        return parts[0]
    shifts = offsets(np.array([len(part.names) for part in parts]))
    items = np.concatenate([part.items + np.int32(shift) for part, shift in zip(parts, shifts, strict=False)])
    sizes = np.concatenate([np.diff(part.starts) for part in parts])
    return _named(sizes, Encoded(items, [name for part in parts for name in part.names]))


def _listed(basket: Any, position: int) -> Any:
    if isinstance(basket, pl.Series) or (isinstance(basket, np.ndarray) and basket.ndim == 1):
        return list(basket) if isinstance(basket, pl.Series) else basket.tolist()
    if basket is None or isinstance(basket, list | tuple | set | frozenset):
        return basket or ()
    raise InputError(f"The basket at index {position} is a {type(basket).__name__}. Give a list of items.")


def _encoded(items: pl.Series) -> Encoded:
    """Small whole numbers, the usual items of benchmarks, are numbered by a table instead of by hashing."""
    if items.dtype.is_integer() and len(items) and not items.has_nulls():
        with suppress(pl.exceptions.InvalidOperationError):
            numbers = items.cast(pl.Int64).to_numpy()
            if numbers.min() >= 0 and numbers.max() < 4 * len(numbers):
                present = np.zeros(numbers.max() + 1, bool)
                present[numbers] = True
                code = np.cumsum(present, dtype=np.int32) - np.int32(1)
                return Encoded(code.take(numbers), list(map(str, np.flatnonzero(present).tolist())))
    return encode_series(items)


def _named(sizes: Any, items: Encoded) -> ItemBaskets:
    """The baskets with one name for each item, and without the items that have none."""
    names = items.values if {str}.issuperset(map(type, items.values)) else list(map(_name, items.values))
    if max(map(len, names), default=0) > MAX_FIELD:
        raise LimitError(f"An item is longer than {MAX_FIELD} characters. Check how items are separated.")
    starts, distinct = offsets(sizes), dict.fromkeys(names)
    if len(distinct) == len(names) and "" not in distinct:
        return ItemBaskets(starts, items.codes, names)
    merged = encode(["", *names])
    codes = merged.codes[1:][items.codes]
    return ItemBaskets(offsets(np.sign(codes))[starts], codes[codes > 0] - np.int32(1), merged.values[1:])


def _name(item: Any) -> str:
    if isinstance(item, str):
        return str(item)
    if item is None or type(item).__name__ == "NAType" or (isinstance(item, Number) and item != item):
        return ""
    if not isinstance(item, Number):
        raise InputError("An item is neither text nor a number. Give each basket as a flat list of those.")
    return str(item).removesuffix(".0")
