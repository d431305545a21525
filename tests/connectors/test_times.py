"""An event's time, in each form that senders write it."""

import random
from datetime import UTC, date, datetime, timedelta

import polars as pl
import pytest

import rulefeed
from rulefeed.connectors.values import times

NOON = 1_725_192_000  # 2024-09-01T12:00:00Z


def rows(values):
    return [{"student": "S1", "course": "C1", "time": value} for value in values]


def test_one_moment_in_every_unit_and_spelling(read):
    numbers = [NOON, NOON * 10**3, NOON * 10**6, NOON * 10**9 + 999, float(NOON), 20240901120000, 202409011200]
    texts = ["2024-09-01T12:00:00Z", "2024-09-01 14:00+02:00", " 2024-09-01t12:00:00 UTC", datetime(2024, 9, 1, 12)]
    assert set(read(rows([*numbers, *map(str, numbers), *texts]), "time")) == {(NOON * 10**6,)}
    assert set(read(rows([20240901, "2024-09-01", date(2024, 9, 1)]), "time")) == {((NOON - 43_200) * 10**6,)}
    assert read(rows([NOON + 0.25, "2024-09-01T12:00:00.000007Z"]), "time") == [
        (NOON * 10**6 + 250_000,),
        (NOON * 10**6 + 7,),
    ]


def test_a_table_s_column_of_spreadsheet_day_numbers(read):
    header = "student,course,time\n"
    assert read(header + "S1,C1,45536.5\nS2,C1,\n", "time") == [(NOON * 10**6,), (0,)]
    assert read(header + "S1,C1,2024/09/01 12:00\n", "time") == [(NOON * 10**6,)]
    assert read(header + "S1,C1,45536\nS2,C1,7\n", "time") == [(45_536_000,), (7000,)]


def test_blanks_are_untimed_and_small_numbers_only_order_events(read):
    assert read(rows([None, "", "NA", 0, 1, " 12 "]), "time") == [(0,), (0,), (0,), (1,), (1000,), (12_000,)]


@pytest.mark.parametrize(
    "bad",
    ["2024-02-30T10:00:00Z", "1969-01-01", -5, 10**30, "2999-01-01", "\ud800", NOON * 10, NOON * 100, 2 * 10**8],
    ids=ascii,
)
def test_a_time_that_is_no_plausible_date_is_refused(read, bad):
    assert "index 1: the time" in read.refusal(rows([NOON, bad]))


def test_a_regrade_timed_in_seconds_follows_one_timed_in_iso():
    attempt = {"type": "grade", "student": "S1", "course": "C1"}
    with rulefeed.Engine(views=["courses"]) as engine:
        engine.apply([attempt | {"grade": "F", "time": "2024-09-01T11:00Z"}, attempt | {"grade": "B", "time": NOON}])
        assert engine.attempts()["grade"].to_list() == ["B"]


@pytest.mark.parametrize("moment", [1, 5000, 10**14, 2 * 10**14, NOON * 10**6, NOON * 10**6 + 1])
def test_a_written_time_reads_back(moment):
    assert times.read(times.written(moment)) == moment


@pytest.mark.parametrize("zone", [None, "UTC", "Asia/Kolkata"])
def test_a_long_column_of_timestamps(read, zone):
    chance = random.Random(0)
    offsets = [chance.randrange(7 * 10**14) for _ in range(2500)]
    start = datetime(2001, 1, 1)
    column = pl.Series([*(start + timedelta(microseconds=offset) for offset in offsets), None])
    frame = pl.DataFrame(
        {"student": "S1", "course": "C1", "time": column.dt.convert_time_zone(zone) if zone else column}
    )
    first = int(start.replace(tzinfo=UTC).timestamp()) * 10**6
    assert read(frame, "time") == [*((first + offset,) for offset in offsets), (0,)]


@pytest.mark.parametrize(
    "usual", ["2024-09-01T12:00:00Z", "2024-09-01 12:00:00.25", NOON, str(NOON * 10**3), NOON * 10**9 + 999]
)
def test_a_column_is_read_as_each_of_its_times_would_be(usual):
    column = [usual] * 1000
    assert times.read_alike([None, *column]).tolist() == [0] + [times.read(usual)] * 1000
    iso = ["2024-09-01", "2024-09-01T12", "2024-09-01T12:00+0530", "2024-09-01T12:00:00.1234567-03", "2024-02-30"]
    iso += ["2024-09-01T23:59:60", "2024-09-01T24:00:00Z", "2024-09-01T12:00+24:00", "2024-09-01Z", "2024-9-1"]
    edges = ["1970-01-01T00:00:00Z", "1969-12-31", "2999-01-01T00:00Z", 3 * 10**9, 10**30, NOON + 0.5, True]
    for other in [*iso, *edges, "", " ", "NA", "0x66D45740", f"+{NOON}", NOON, NOON * 10**6, 20240901, 7, -7]:
        for values in ([*column, other], [other, *column]):
            if (moments := times.read_alike(values)) is not None:
                assert moments.tolist() == list(map(times.read, values)), other
