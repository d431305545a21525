"""Events as dicts."""

import random
from decimal import Decimal

import numpy as np
import pytest

from rulefeed.connectors.events import parsing
from rulefeed.connectors.events.records import parse_records, to_events
from rulefeed.connectors.reading import Reading
from rulefeed.engine.errors import InputError, LimitError
from rulefeed.engine.settings import Settings

GOOD = {"student": 1, "course": "M", "term": "FA24"}
DEFAULTS = Settings(), Reading()


@pytest.mark.parametrize(
    ("given", "clean"), [(" S2", "S2"), ("12.0", "12"), ("1E+1", None), ("-inf", None), ("S" * 257, None), ("", None)]
)
def test_an_id_is_cleaned_among_others_that_need_no_cleaning(read, given, clean):
    events = parse_records([GOOD | {"student": name} for name in ("a-1@b", given)], *DEFAULTS).events
    assert read.rows(events, "student") == [("a-1@b",), *[(clean,)] * bool(clean)]


def test_numbers_and_text_are_one_student(read):
    ids = [1001, 1001.0, "1001", " 1001.0", np.int64(1001), Decimal(1001), "01001", "s1", "S1"]
    events = to_events([GOOD | {"student": one} for one in ids], *DEFAULTS)
    assert read.rows(events, "student") == [("1001",)] * 6 + [("01001",), ("s1",), ("S1",)]


def test_each_record_names_its_own_fields(read):
    records = [
        {"type": "Enroll", **GOOD, "section": "02"},
        {"EMPLID": 2, "Subject": "M", "Catalog Nbr": 1, "Final Grade": "A", "extra": [1]},
        {"type": "erase", "student": 3},
        {"type": "grade", **GOOD, "grade": None, "student_id": "other"},
    ]
    assert read.rows(to_events(records, *DEFAULTS), "kind student course grade section") == [
        ("enrol", "1", "M", "", "2"),
        ("row", "2", "M1", "A", ""),
        ("erase", "3", "", "", ""),
        ("grade", "1", "M", "", ""),
    ]


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        *(({"student": blank}, "student is blank") for blank in [None, " ", float("nan"), "NULL", "#N/A"]),
        *(({"student": odd}, "neither text nor a number") for odd in [True, [1], {"a": 1}, b"1", (1,)]),
        ({"student": 2.0**60}, "too large to be exact"),
        ({"student": 10**5000}, "longer than"),
        ({"student": "a\ud800"}, "control character"),
        ({"course": ""}, "course is blank"),
        ({"type": "erase", "course": ["M"]}, "neither text nor a number"),
        ({"grade": "Z"}, "grade is unknown \\('Z'\\).*`grade_map`"),
        ({"grade": 3.0}, "`scale`"),
        ({"type": "update"}, "type is unknown"),
        ({"type": "profile", "attributes": ["CS"]}, "the attributes are not an object"),
        ({"time": "2999-01-01"}, "in the future"),
        ({"time": -1}, "before 1970"),
        ({"time": "01/02/2024"}, "neither ISO 8601"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_event_is_named_by_position(change, reason):
    with pytest.raises(InputError, match=f"index 1 is bad: .*{reason}"):
        to_events([GOOD, GOOD | change], *DEFAULTS)


def test_parsing_keeps_the_good_events(read):
    events, positions, bad, *_ = parse_records([None, GOOD, {}, "text", GOOD | {"student": 2}, {"x": 1}], *DEFAULTS)
    assert (read.rows(events, "student"), positions.tolist()) == ([("1",), ("2",)], [1, 4])
    assert sorted(bad) == [0, 2, 3, 5]


def test_too_many_courses(monkeypatch):
    monkeypatch.setattr(parsing, "MAX_COURSES", 2)
    with pytest.raises(LimitError, match="more than 2 courses"):
        to_events([GOOD | {"course": course} for course in "ABC"], *DEFAULTS)


def test_fuzz_a_record_is_read_alike_alone_and_in_a_batch(read):
    draw = random.Random(0)
    keys = ["type", "student", "course", "term", "grade", "section", "time", "EMPLID", "op", "after", "payload", 5]
    values = [None, "", "grade", "erase", "A", "FA24", 1, 1.0, True, -1, 1e400, [], {}, "\0", "u", "d", GOOD, 10**30]

    def record():
        return GOOD | {draw.choice(keys): draw.choice(values) for _ in range(draw.randint(0, 3))}

    fields, kept = "kind student course term grade section time", 0
    for _ in range(300):
        batch = [record() for _ in range(5)]
        together, alone = parse_records(batch, *DEFAULTS), [parse_records([one], *DEFAULTS) for one in batch]
        assert read.rows(together.events, fields) == [row for one in alone for row in read.rows(one.events, fields)]
        assert sorted(together.bad) == [place for place, one in enumerate(alone) if one.bad]
        kept += len(together.events)
    assert 300 < kept < 1500


def test_a_stream_is_warned_once_of_an_unread_status(caplog):
    for _ in range(2):
        to_events([GOOD | {"seat_status": "dropped"}], *DEFAULTS)
    assert caplog.text.count("'seat_status' is not read") == 1


def test_the_rows_that_where_keeps_and_passes_over_are_counted():
    rows = [GOOD | {"campus": "N"}, GOOD | {"campus": "N", "grade": "Z"}, GOOD | {"campus": "S"}, GOOD]
    assert parse_records(rows, Settings(), Reading(where="campus=N")).matches == (2, 1)
    assert parse_records(rows, *DEFAULTS).matches == (0, 0)


def test_only_transcript_rows_are_expected_to_have_the_attributes(read, caplog):
    read([GOOD | {"type": "grade", "grade": "A"}], attributes="first_gen")
    assert "first_gen" not in caplog.text
    read([GOOD], attributes="first_gen")
    assert "does not have: 'first_gen'" in caplog.text
