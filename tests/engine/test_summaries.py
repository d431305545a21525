"""After every batch, what a reader has been sent of each summary equals a count in plain Python."""

import random
from collections import defaultdict
from itertools import groupby

import pytest

from rulefeed.connectors.events.records import to_events
from rulefeed.connectors.reading import Reading
from rulefeed.engine.records.attempts import AttemptTable
from rulefeed.engine.records.transcripts import Transcripts
from rulefeed.engine.settings import Settings
from rulefeed.engine.summaries import changes, live
from rulefeed.engine.summaries.live import Summaries
from rulefeed.engine.summaries.standing import STRATA

TERMS = ["", "Fall 2023", "Spring 2024", "Fall 2024", "Spring 2025"]
POINTS = {"A": 40, "B-": 27, "C": 20, "F": 0, "W": 0}


def counted(transcripts, least):
    """By table and key, where a key has names in place of numbers."""
    tables = defaultdict(lambda: defaultdict(list))
    rows = sorted(transcripts.frame().select("student", "course", "term", "grade").rows())
    for _, own in groupby(rows, lambda row: row[0]):
        own = sorted((TERMS.index(term), course, grade) for _, course, term, grade in own)
        dated = sorted({time for time, _, _ in own if time})
        taken = {}
        for time, course, grade in own:
            same = sorted((not when, when, mark) for when, other, mark in own if other == course)
            results = [when for _, when, mark in same if mark in POINTS]
            first, dfw, last = results[:1] == [time], grade in ("F", "W"), time and time == dated[-1]
            taken[course] = same[0][1]
            again = time and any(when > time for _, when, _ in same)
            columns = [not grade, grade not in ("", "W"), 1, first, first and dfw, first and dfw and again]
            columns += [first and dfw and last, time and time == taken[course] and not last]
            columns += [first and grade in ("C", "F", "W")]
            tables["offerings"][course, TERMS[time]].append(columns)
            past = [POINTS[mark] for when, _, mark in own if 0 < when < time and mark in POINTS]
            stratum = past and 1 + 17 * ((len(past) > 5) + (len(past) > 12)) + 4 * sum(past) // (10 * len(past))
            if grade in POINTS:
                cell = course, TERMS[time], stratum or 0
                tables["standings"][cell].append(
                    [first, first and dfw, not first, not first and dfw, first * len(past) * (len(past) <= 5)]
                )
        for time in {time for time, _, _ in own}:
            tables["terms"]["", TERMS[time]].append([1])
        tables["pairs"]["", ""].append([1, 0, 0, 0, 0])
        for one, early in taken.items():
            for other, late in taken.items():
                gap = dated.index(late) - dated.index(early) if early and late else 0
                if transcripts.courses[one] <= transcripts.courses[other]:
                    tables["pairs"][one, other].append([1, gap > 0, gap < 0, gap == 1, gap == -1])
    sums = {
        name: {key: [sum(each) for each in zip(*rows, strict=True)] for key, rows in table.items()}
        for name, table in tables.items()
    }
    sums["pairs"] = {key: row for key, row in sums["pairs"].items() if row[0] >= least}
    sums["terms"] = {key: [*row, 1] for key, row in sums["terms"].items()}
    return sums


def named(name, key, transcripts):
    courses, terms, low = transcripts.courses.names, transcripts.terms.names, key % 2**32
    rest = (
        (terms[low // STRATA], low % STRATA) if name == "standings" else [(courses if name == "pairs" else terms)[low]]
    )
    return courses[key >> 32], *rest


@pytest.mark.parametrize("seed", range(4))
def test_readers_hold_the_sums_of_the_records(seed, monkeypatch):
    monkeypatch.setattr(changes, "CHUNK", 200)
    monkeypatch.setattr(live, "_ROWS_FOR_ENTRIES", 60)
    monkeypatch.setattr(live, "_ROWS_FOR_PAIRS", 150)
    draw, settings, transcripts = random.Random(seed), Settings(min_count=3), Transcripts()
    table, held = AttemptTable(settings, transcripts), defaultdict(dict)
    summaries = Summaries(table, table.everyone())
    for batch in range(25):
        events = [
            {
                "type": draw.choices(["grade", "enrol", "drop", "erase"], [12, 4, 2, 3])[0],
                "student": f"S{draw.randrange(9)}",
                "course": f"C{draw.randrange(8)}",
                "term": draw.choice(TERMS[::-1][: 2 + batch // 3]),
                "grade": draw.choice([*POINTS, "I", ""]),
            }
            for _ in range(draw.choice([1, 5, 60]))
        ]
        events = [event | {"grade": event["grade"] * (event["type"] == "grade")} for event in events]
        events = to_events(
            [event for event in events if event["term"] or event["type"] != "erase"], settings, Reading()
        )
        students, places = transcripts.register(events)
        before = table(students)
        transcripts.apply(events, students, places)
        if batch % 10 == 9:
            summaries = Summaries(table, table.everyone())
        else:
            summaries.follow(before, table(students))

        for name, (keys, values, whole) in summaries.changes().items():
            rows = ({} if whole else held[name]) | dict(zip(keys.tolist(), values.tolist(), strict=True))
            held[name] = {key: row for key, row in rows.items() if any(row)}
        for name, expected in counted(transcripts, 3).items():
            assert {named(name, key, transcripts): row for key, row in held[name].items()} == expected, name
