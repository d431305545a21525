"""The findings judge offerings in a kernel. Readers of a state must not wait for Numba, so they do it in NumPy."""

import random

import pytest

from rulefeed.connectors.events.records import to_events
from rulefeed.connectors.reading import Reading
from rulefeed.engine.findings.offerings import Offerings, are_complete
from rulefeed.engine.records.attempts import AttemptTable
from rulefeed.engine.records.transcripts import Transcripts
from rulefeed.engine.settings import Settings
from rulefeed.engine.summaries.tally import split_key


@pytest.mark.parametrize("window", [0, 2])
def test_the_findings_and_the_readers_count_the_same_offerings(window):
    chance, settings, records = random.Random(0), Settings(window=window), Transcripts()
    terms, grades = ["", *(f"Fall {year}" for year in range(2020, 2024))], ["A", "F", "W", "W", ""]
    rows = [
        {"student": f"S{at}", "course": f"C{at % 60}", "term": chance.choice(terms), "grade": chance.choice(grades)}
        for at in range(600)
    ]
    events = to_events(rows, settings, Reading())
    records.apply(events, *records.register(events))
    table, offerings = AttemptTable(settings, records), Offerings(settings)
    offerings.add_students(table, table.everyone())
    offerings.settle(table)

    (course, term), (pending, marked) = split_key(offerings.tally.keys), offerings.tally.sums.T
    expected = offerings.window.inside(table.ranks)[term] & are_complete(course, term, pending, marked, table.ranks)
    assert offerings.counted.astype(bool).tolist() == expected.tolist()
    assert set(expected[(pending == 0) & (marked == 0)]) == {True, False}  # those whose takers all withdrew
