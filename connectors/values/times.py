"""An event's time, as microseconds since 1970."""

import re
import time as clock
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from typing import Any

import numpy as np
import polars as pl

from rulefeed.connectors.values import cells
from rulefeed.connectors.values.cells import BadValue
from rulefeed.engine.events import NO_TIME
from rulefeed.engine.kernels.arrays import Longs

SECOND = 1_000_000

MAX_DAYS_AHEAD = 30
"""A later time would shut out every honest write to its register until then."""

_EPOCH, _EPOCH_WITHOUT_ZONE = datetime(1970, 1, 1, tzinfo=UTC), datetime(1970, 1, 1)
_MICROSECOND = timedelta(microseconds=1)
_NUMBER = re.compile(r"-?[0-9]+(\.[0-9]+)?")
_SERIAL, _SERIALS, _SERIAL_EPOCH = re.compile(r"[0-9]{5}([.,][0-9]+)?"), range(36_526, 55_000), datetime(1899, 12, 30)
_COMPACT = re.compile(r"((?:19|20)[0-9]{6})([0-9]{4}|[0-9]{6})?")

_MANY = 1000  # Fewer times are quicker to read one by one.
_COUNTERS = 10**8  # A smaller number is no date in any unit. It still orders events, as so many milliseconds.
_EARLIEST = 315_532_800  # 1980, in seconds. From then until now, the ranges of the four units do not overlap.
_UNITS = [(unit, _EARLIEST * unit, 10 * _EARLIEST * unit) for unit in (10**3, 1, 10**6, 10**9)]  # Ticks in a second.


def read(value: Any) -> int:
    """From ISO 8601, or from seconds, milliseconds, microseconds or nanoseconds since 1970. Blank is `NO_TIME`."""
    moment = _from_number(value) if type(value) is int else _from_text(value)
    if moment is None:
        return NO_TIME
    if moment < 0:
        raise BadValue("the time is before 1970", "Leave it empty where it is not known.")
    if moment > _latest():
        raise BadValue(f"the time is more than {MAX_DAYS_AHEAD} days in the future", "Check the sender's clock.")
    return moment or NO_TIME + 1


def read_alike(values: list[Any]) -> Longs | None:
    """What `read` gives for each, if there are many and all are blank or good times of one form. It is much quicker."""
    if len(values) < _MANY or not {str, int, type(None)}.issuperset(map(type, values)):
        return None
    with suppress(TypeError, ValueError, OverflowError, pl.exceptions.PolarsError):
        texts = pl.Series(values).cast(pl.String).replace(["", " "], None)
        moments = _from_one_form(texts.drop_nulls())
        if moments is not None and moments.min() > NO_TIME and moments.max() <= _latest():
            every = np.full(len(values), NO_TIME, np.int64)
            every[texts.is_not_null().to_numpy()] = moments
            return every
    return None


def from_spreadsheet(values: list[Any]) -> list[Any]:
    """A table's column of times, as dates if all of them are a spreadsheet's day numbers since the year 2000."""
    filled = (value for value in values if not cells.is_blank(value))
    if not all(_SERIAL.fullmatch(text := str(value).strip()) and int(text[:5]) in _SERIALS for value in filled):
        return values
    days = [None if cells.is_blank(value) else float(str(value).replace(",", ".")) for value in values]
    return [day and _SERIAL_EPOCH + timedelta(seconds=round(day * 86_400)) for day in days]


def written(moment: int) -> int | str:
    """A time as a message carries it, so that `read` gives it back. It is in milliseconds if they can say it."""
    if moment == NO_TIME:
        return NO_TIME
    if moment % 1000 == 0 and moment >= _EARLIEST * SECOND:
        return moment // 1000
    return (_EPOCH + moment * _MICROSECOND).isoformat()


def _latest() -> float:
    return (clock.time() + MAX_DAYS_AHEAD * 86_400) * SECOND


def _from_one_form(texts: pl.Series) -> Longs | None:
    """From numbers in one unit, or from ISO 8601 with a zone in all or in none. Arrow refuses any other text."""
    import pyarrow as pa  # It is slow to import.

    if texts.str.contains("^[0-9]+$").all():
        numbers = texts.cast(pl.Int64).to_numpy()
        for unit, least, most in _UNITS:
            if least <= numbers.min() and numbers.max() < most:
                return np.asarray(numbers * (SECOND // unit) if unit <= SECOND else numbers // (unit // SECOND))
        return None
    zone = "UTC" if datetime.fromisoformat(texts[0]).tzinfo else None
    return pl.Series(texts.to_arrow().cast(pa.timestamp("us", zone)).cast(pa.int64())).to_numpy()


def _from_text(value: Any) -> int | None:
    if type(value) is str and len(value) < 40:  # Each event has its own time, so the usual forms are not cleaned first.
        if value.isdecimal():
            return _from_number(int(value))
        if value[4:5] == "-":
            try:
                return _from_iso(value)
            except ValueError:
                pass
    text = cells.text(value, "time")
    if not text or text in cells.NOT_AVAILABLE:
        return None
    if _NUMBER.fullmatch(text):
        return _from_number(Decimal(text) if "." in text else int(text))
    try:
        return _from_iso(text.upper().removesuffix(" UTC").replace("/", "-"))
    except ValueError:
        remedy = "Write it as 2024-09-01T12:00:00Z. If the field means something else: --column time="
        raise BadValue("the time is neither ISO 8601 nor a number", remedy) from None


def _from_iso(text: str) -> int:
    moment = datetime.fromisoformat(text)
    return (moment - (_EPOCH if moment.tzinfo else _EPOCH_WITHOUT_ZONE)) // _MICROSECOND


def _from_number(number: int | Decimal) -> int:
    for unit, least, most in _UNITS:
        if least <= number < most:
            return int(number * SECOND // unit)
    if number < 10**14 and (compact := _COMPACT.fullmatch(str(max(number, 0)))):  # 20240901, or 20240901120000
        with suppress(ValueError):
            return _from_iso(f"{compact[1]}T{compact[2] or '00'}")
    if number < _COUNTERS:
        return int(number * 1000)
    remedy = "A number counts seconds, milliseconds, microseconds or nanoseconds since 1970."
    raise BadValue("the time is a number that is no date from 1980 until now", remedy)
