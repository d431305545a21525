"""Plain baskets: lists of items, with no students, terms or grades."""

from array import array
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import reduce
from itertools import chain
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

    def renamed(self, new_name: Callable[[str], str]) -> "ItemBaskets":
        """Items that get one name become one item, and those that get an empty name are left out."""
        return from_encoded(np.diff(self.starts), Encoded(self.items, list(map(new_name, self.names))))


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
    sizes = np.fromiter(map(len, baskets), np.int64, len(baskets))
    if type(next(chain.from_iterable(baskets), None)) is int:
        with suppress(TypeError, OverflowError):  # An array takes lists of whole numbers four times faster than polars.
            numbers = array("I")
            for basket in baskets:
                numbers.fromlist(basket)
            return from_encoded(sizes, _encoded(pl.Series(np.frombuffer(numbers, np.uintc))))
    items: list[Any] = reduce(iadd, baskets, [])
    # polars takes items of one type several times faster than a dict can number them.
    if items and type(items[0]) in (int, str):
        with suppress(TypeError, OverflowError, UnicodeError):
            dtype = pl.Int64 if type(items[0]) is int else pl.String
            return from_encoded(sizes, _encoded(pl.Series(items, dtype=dtype)))
    return from_encoded(sizes, encode(items))


def from_series(baskets: pl.Series) -> ItemBaskets:
    if not isinstance(baskets.dtype, pl.List | pl.Array):
        raise InputError(f"A Series of baskets holds lists, not {baskets.dtype}.")
    baskets = baskets.arr.to_list() if isinstance(baskets.dtype, pl.Array) else baskets
    sizes = baskets.list.len().fill_null(0).to_numpy()
    return from_encoded(sizes, _encoded(baskets.explode(empty_as_null=False, keep_nulls=False)))


def grouped(basket: Any, items: Encoded, count: int) -> ItemBaskets:
    """`count` baskets, from the number of the `basket` that each of the `items` is in."""
    order = np.argsort(basket, kind="stable")
    return from_encoded(np.bincount(basket, minlength=count), Encoded(items.codes[order], items.values))


def concatenated(parts: Sequence[ItemBaskets]) -> ItemBaskets:
    if len(parts) == 1:
        return parts[0]
    shifts = offsets(np.array([len(part.names) for part in parts]))
    items = np.concatenate([part.items + np.int32(shift) for part, shift in zip(parts, shifts, strict=False)])
    sizes = np.concatenate([np.diff(part.starts) for part in parts])
    return from_encoded(sizes, Encoded(items, [name for part in parts for name in part.names]))


def is_collection(value: Any) -> bool:
    """Whether `value` holds several things, as a list, a set, an array or a Series does."""
    return (
        isinstance(value, Iterable) and not isinstance(value, str | bytes | Mapping) and getattr(value, "ndim", 1) > 0
    )


def _listed(basket: Any, position: int) -> Any:
    if is_collection(basket):
        return basket.tolist() if isinstance(basket, np.ndarray) else list(basket)
    if basket is None or (isinstance(basket, float) and basket != basket):
        return ()
    raise InputError(f"The basket at index {position} is a {type(basket).__name__}. Give a list of items.")


def _encoded(items: pl.Series) -> Encoded:
    """Small whole numbers need no hashing. If they are very small, each is its own code."""
    if items.dtype.is_integer() and items.dtype not in (pl.Int128, pl.UInt128) and len(items) and not items.has_nulls():
        numbers = items.to_numpy()
        if numbers.min() >= 0 and (greatest := int(numbers.max())) < 4 * len(numbers):
            if greatest < len(numbers) // 100:
                return Encoded(numbers.astype(np.int32), list(map(str, range(greatest + 1))))
            present = np.zeros(greatest + 1, bool)
            present[numbers := numbers.astype(np.intp, copy=False)] = True
            code = np.cumsum(present, dtype=np.int32) - np.int32(1)
            return Encoded(code.take(numbers), list(map(str, np.flatnonzero(present).tolist())))
    return encode_series(items)


def from_encoded(sizes: Any, items: Encoded) -> ItemBaskets:
    """Baskets of these `sizes`, with one name for each item, and without the items that have none."""
    names = items.values if {str}.issuperset(map(type, items.values)) else list(map(item_name, items.values))
    if max(map(len, names), default=0) > MAX_FIELD:
        raise LimitError(f"An item is longer than {MAX_FIELD} characters. Check how items are separated.")
    starts, distinct = offsets(sizes), dict.fromkeys(names)
    if len(distinct) == len(names) and "" not in distinct:
        return ItemBaskets(starts, items.codes, names)
    merged = encode(["", *names])
    codes = merged.codes[1:][items.codes]
    return ItemBaskets(offsets(np.sign(codes))[starts], codes[codes > 0] - np.int32(1), merged.values[1:])


def item_name(item: Any) -> str:
    """It is empty for a missing value."""
    if isinstance(item, str):
        return str(item)
    if item is None or type(item).__name__ == "NAType" or (isinstance(item, Number) and item != item):
        return ""
    if isinstance(item, bool) or not isinstance(item, Number):
        raise InputError(
            "An item is neither text nor a number. Give each basket as a flat list of those. "
            "If each place stands for an item, held or not: --input-format one-hot"
        )
    return str(item).removesuffix(".0")
