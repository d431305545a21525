"""Many times at once. Each event may have its own, so cleaning the distinct values one by one saves nothing."""

import time

import numpy as np
import polars as pl

from rulefeed.connectors.table import Encoded
from rulefeed.engine.arrays import Longs
from rulefeed.engine.events import NO_TIME

_MANY = 5000
_ISO = r"(?-u)^\d{4}-\d\d-\d\d[T ]\d\d:\d\d:[0-5]\d(\.\d{1,9})?(Z|[+-][01]\d:[0-5]\d)?$"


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
    cell = pl.first()
    iso = pl.when(cell.str.contains(_ISO)).then(cell.str.replace(" ", "T", literal=True))
    forms = ("%Y-%m-%dT%H:%M:%S%.f%#z", "%Y-%m-%dT%H:%M:%S%.f")
    written = (iso.str.to_datetime(form, time_unit="us", strict=False, cache=False).dt.epoch("ms") for form in forms)
    moment = pl.coalesce(pl.when(cell.str.contains("^[0-9]+$")).then(cell.cast(pl.Int64, strict=False)), *written)
    usual = pl.when(moment.is_between(NO_TIME + 1, time.time() * 1000)).then(moment).otherwise(NO_TIME)
    return text.to_frame().lazy().select(usual).collect().to_series().to_numpy()
