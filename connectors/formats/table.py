"""Raw rows, whatever they came from, with each column as its distinct values and a code per row."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import count, repeat
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from rulefeed.connectors.spark import is_spark_frame
from rulefeed.engine.errors import InputError
from rulefeed.engine.kernels.arrays import Ints

if TYPE_CHECKING:
    import polars as pl

UNUSABLE = object()
"""Stands for a truth value, a list or the like, none of which any field takes."""

_SMALL = 2_000  # Below this many rows, Python encodes a column faster than polars or pandas does.
_LONG = 100_000  # From this many rows, threads pay for themselves.
_HUGE = 4_000_000  # From this many rows, the memory that Arrow would keep for later is worth giving back.
_PLAIN = {str, type(None)}
_FACTORISED = {"str", "string", "category", "int32", "int64", "float64"}
"""The types of pandas column that `factorize` can number. In a column of objects, it would take True for 1."""


class Encoded(NamedTuple):
    """Row `i` holds `values[codes[i]]`, as it was given."""

    codes: Ints
    values: list[Any]


class Joined(tuple[Any, ...]):
    """The cells of several columns that make one value, such as a subject and a number."""


class Pairs(tuple[tuple[Any, Any], ...]):
    """A mapping's entries, in a form that can be hashed."""

    @classmethod
    def of(cls, mapping: Mapping[Any, Any]) -> "Pairs":
        return cls(
            (name, str(value).lower() if isinstance(value, bool) else _hashable(value, nested=True))
            for name, value in mapping.items()
        )


class Table(NamedTuple):
    """Rows under a header. Columns are encoded on demand, since an export has many that are never read."""

    names: tuple[str, ...]
    size: int
    column: Callable[[str], Encoded]

    def each(self, columns: Iterable[Sequence[str]]) -> Iterable[Encoded]:
        """Each group of `columns` as one. A column is encoded on one core, so long ones are encoded in threads."""
        if self.size < _LONG:
            return map(self.joined, columns)
        with ThreadPoolExecutor() as pool:
            return list(pool.map(self.joined, columns))

    def joined(self, names: Sequence[str]) -> Encoded:
        """One column as it is, or several as one column of `Joined` values."""
        if len(names) == 1:
            return self.column(names[0])
        codes, values = np.zeros(self.size, np.int64), [Joined()]
        for column in map(self.column, names):
            width = len(column.values)
            pairs, codes = np.unique(codes * width + column.codes, return_inverse=True)
            values = [Joined((*values[pair // width], column.values[pair % width])) for pair in pairs.tolist()]
        return Encoded(codes.astype(np.int32), values)


def is_frame(source: object) -> bool:
    """Whether `source` is a polars or pandas frame, told without importing either."""
    return any(kind.__name__ in ("DataFrame", "LazyFrame") for kind in type(source).__mro__)


def from_frame(frame: Any) -> Table:
    """A polars or pandas frame. A named pandas index counts as columns."""
    if is_spark_frame(frame):
        raise InputError("Only mine and itemsets take a Spark frame. Give this one a local frame, or files.")
    if hasattr(frame, "iloc"):
        if any(name is not None and name not in frame.columns for name in frame.index.names):
            frame = frame.reset_index(allow_duplicates=True)
        names = distinct_names(list(map(str, frame.columns)))
        return Table(names, len(frame), lambda name: _encode_pandas(frame.iloc[:, names.index(name)]))
    if type(frame).__name__ == "LazyFrame":
        frame = frame.collect()
    return Table(tuple(frame.columns), frame.height, lambda name: encode_series(frame.get_column(name)))


def from_records(records: Sequence[dict[str, Any]], names: tuple[str, ...]) -> Table:
    return Table(names, len(records), lambda name: encode(list(map(dict.get, records, repeat(name)))))


def distinct_names(header: Sequence[str | None]) -> tuple[str, ...]:
    """A name for each column: a blank one is numbered, and a repeated one gains an underscore."""
    names: dict[str, None] = {}
    for place, cell in enumerate(header, 1):
        name = (cell or "").strip() or f"(column {place})"
        while name in names:
            name += "_"
        names[name] = None
    return tuple(names)


def encode(cells: list[Any]) -> Encoded:
    """`cells` by their distinct values, in order of first appearance."""
    try:
        encoded = _encode(cells)
        # True equals 1, so a dict gives both one code. Cells with truth values are encoded again, marked.
        if _PLAIN.issuperset(map(type, encoded.values)) or {bool, np.bool_}.isdisjoint(map(type, cells)):
            return encoded
    except TypeError:
        pass
    return _encode(list(map(_hashable, cells)))


def encode_series(series: "pl.Series") -> Encoded:
    """`series` by its distinct values, in order of first appearance."""
    import polars as pl
    import pyarrow as pa

    dtype = series.dtype
    if dtype == pl.Float32:  # As a Python float, its 3.7 would become 3.700000047.
        return encode_series(series.cast(pl.String))
    if isinstance(dtype, pl.Datetime) and series.n_unique() >= _SMALL:  # Too many to be terms: these are times.
        series = series.dt.convert_time_zone("UTC").dt.to_string("%Y-%m-%dT%H:%M:%S%.fZ")
    elif len(series) < _SMALL or not (dtype.is_integer() or dtype in (pl.String, pl.Categorical, pl.Enum)):
        return encode(series.to_list())
    # Arrow needs one pass, where polars would find the distinct values and then look them up.
    parts = pa.chunked_array(series.cast(pl.String).fill_null("")).dictionary_encode().chunks
    codes: Any = np.concatenate([np.from_dlpack(part.indices) for part in parts])  # `to_numpy` would import pandas.
    values = pl.Series(parts[-1].dictionary).to_list()  # The parts share one dictionary.
    if len(codes) >= _HUGE:
        del parts
        pa.default_memory_pool().release_unused()
    return Encoded(codes, values)


def _encode_pandas(column: Any) -> Encoded:
    if len(column) < _SMALL or column.dtype.name.lower() not in _FACTORISED:
        return encode(column.to_numpy(object, na_value=None).tolist())
    codes, distinct = column.factorize(use_na_sentinel=False)
    encoded = encode(distinct.to_series().to_numpy(object, na_value=None).tolist())
    return Encoded(encoded.codes[codes], encoded.values)


def _encode(cells: list[Any]) -> Encoded:
    code: defaultdict[Any, int] = defaultdict(count().__next__)
    return Encoded(np.fromiter(map(code.__getitem__, cells), np.int32, len(cells)), list(code))


def _hashable(cell: Any, nested: bool = False) -> Any:
    """`cell`, or what stands for it as a dict's key: `Pairs` for a mapping, and `UNUSABLE` for what no field takes."""
    try:
        hash(cell)
    except TypeError:
        return Pairs.of(cell) if isinstance(cell, Mapping) and not nested else UNUSABLE
    return UNUSABLE if isinstance(cell, bool | np.bool_) else cell
