"""Many times at once. Each event may have its own, so cleaning the distinct values one by one saves nothing."""

import time

import numpy as np
import polars as pl

from rulefeed.connectors.formats.table import Encoded
from rulefeed.engine.events import NO_TIME
from rulefeed.engine.kernels.arrays import Longs

_MANY = 5000
_ISO = r"(?-u)^\d{4}-\d\d-\d\d[T ]([01]\d|2[0-3]):[0-5]\d:[0-5]\d(\.\d{1,9})?(Z|[+-][01]\d:[0-5]\d)?$"


def split_usual(column: Encoded) -> tuple[Longs | int, Encoded]:
    """Each row's time, if it is in the past and in a usual form, and the column with only the other values left."""
    if len(column.values) < _MANY or not {str, int, type(None)}.issuperset(map(type, column.values)):
        return NO_TIME, column
    try:
        known = _milliseconds(pl.Series(column.values, dtype=pl.String, strict=False))
    except UnicodeError:  # Half of a surrogate pair, which is no time.
        return NO_TIME, column
    others = np.flatnonzero(known == NO_TIME)
    places = np.zeros(len(known), np.int32)
    places[others] = np.arange(1, len(others) + 1)
    return known[column.codes], Encoded(places[column.codes], [None, *map(column.values.__getitem__, others.tolist())])


def _milliseconds(text: pl.Series) -> Longs:
    """By places in the text, which is several times as fast as a format with a fraction and a zone."""
    cell = pl.first()

    def number(digits: pl.Expr) -> pl.Expr:
        return digits.cast(pl.Int64, strict=False)

    def part(start: int, length: int = 2) -> pl.Expr:
        return number(cell.str.slice(start, length))

    day = cell.str.head(10).str.to_date("%Y-%m-%d", strict=False).dt.epoch("ms")
    fraction = number(cell.str.slice(19).str.extract(r"^\.(\d{1,3})").str.pad_end(3, "0")).fill_null(0)
    zone = (part(-5) * 60 + part(-2)) * number(cell.str.slice(-6, 1) + "1")
    minutes = part(11) * 60 + part(14) - pl.when(cell.str.slice(-6, 1).is_in(["+", "-"])).then(zone).otherwise(0)
    iso = day + (minutes * 60 + part(17)) * 1000 + fraction
    moment = pl.when(cell.str.contains(_ISO)).then(iso).when(cell.str.contains("^[0-9]+$")).then(number(cell))
    usual = pl.when(moment.is_between(NO_TIME + 1, time.time() * 1000)).then(moment).otherwise(NO_TIME)
    return text.to_frame().lazy().select(usual).collect().to_series().to_numpy()
