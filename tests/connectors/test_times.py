import random
from datetime import UTC, datetime, timedelta

import polars as pl
import pytest

from rulefeed.connectors.values import cells, times

ODD = [None, "", "NA", 0, "0", 7, " 12 ", "1.5", "2024-09-01", "2024-09-01t10:00:00z", "2024-09-01 10:00:00 UTC"]
BAD = [
    "2024-02-30T10:00:00Z",
    "2024-09-01T10:00:60",
    "1969-01-01T00:00:00",
    -5,
    10**30,
    "2999-01-01T00:00:00Z",
    "\ud800",
]


def moments():
    chance = random.Random(0)
    return [datetime(2001, 1, 1) + timedelta(microseconds=chance.randrange(7 * 10**14)) for _ in range(6000)]


def rows(values):
    return [{"student": "S1", "course": "C1", "time": value} for value in values]


def test_many_times_are_read_as_each_is_alone(read):
    ends = ["", "Z", "+05:30", "-11:00", "999Z"]
    values = [each.isoformat("T "[at % 2]) + ends[at % 5] for at, each in enumerate(moments())]
    values += [value[:19] for value in values[:50]] + [1_700_000_000_123, "1700000000124", *ODD]
    assert read(rows(values), "time") == [(cells.time(value),) for value in values]
    assert len(times.split_usual(times.Encoded(range(len(values)), values))[1].values) <= len(ODD) + 1


@pytest.mark.parametrize("bad", BAD, ids=ascii)
def test_a_bad_time_among_many_is_refused(read, bad):
    assert "index 6000: the time" in read.refusal(rows([*(each.isoformat() for each in moments()), bad]))


@pytest.mark.parametrize("zone", [None, "UTC", "Asia/Kolkata"])
def test_a_column_of_timestamps(read, zone):
    column = pl.Series([*moments(), None])
    frame = pl.DataFrame(
        {"student": "S1", "course": "C1", "time": column.dt.convert_time_zone(zone) if zone else column}
    )
    assert read(frame, "time") == [(cells.time(each and each.replace(tzinfo=UTC)),) for each in column]
