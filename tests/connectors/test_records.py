"""Events as dicts, and Debezium's changes."""

import random
from datetime import date, datetime
from decimal import Decimal

import numpy as np
import pytest

from rulefeed.connectors.events import parsing
from rulefeed.connectors.events.records import parse_records, to_events
from rulefeed.connectors.reading import Reading
from rulefeed.engine.errors import InputError, LimitError
from rulefeed.engine.records.transcripts import Transcripts
from rulefeed.engine.settings import Settings

GOOD = {"student": 1, "course": "M", "term": "FA24"}
DEFAULTS = Settings(), Reading()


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


def test_times(read):
    same = [
        86_400_000,
        "86400000",
        8.64e7,
        "1970-01-02",
        "1970-01-02T02:00+02:00",
        date(1970, 1, 2),
        datetime(1970, 1, 2),
    ]
    events = to_events([GOOD | {"time": time} for time in [*same, None, "", 0]], *DEFAULTS)
    assert events.time.tolist() == [86_400_000] * len(same) + [0, 0, 1]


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
        ({"time": 1_700_000_000_000_000}, "in the future"),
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


def after_changes(*changes, **settings):
    events = to_events(list(changes), Settings(**settings), Reading())
    transcripts = Transcripts()
    transcripts.apply(events, *transcripts.register(events))
    return sorted(transcripts.frame().select("course", "section", "grade", "enrolled").rows())


def change(op, before=None, after=None, at=1):
    return {"op": op, "before": before, "after": after, "ts_ms": at}


GRADED = GOOD | {"grade": "A"}


@pytest.mark.parametrize(
    ("then", "left"),
    [
        ([change("u", None, GOOD | {"grade": "B"}, 6)], [("M", "", "B", True)]),
        ([change("u", GOOD, GOOD | {"grade": None}, 6)], [("M", "", "", True)]),
        ([change("u", GRADED, GRADED | {"course": "N"}, 6)], [("N", "", "A", True)]),
        ([change("u", GOOD, GOOD | {"room": 4}, 6)], [("M", "", "A", True)]),
        ([change("d", GOOD, None, 6), None, {"schema": None, "payload": None}], []),
        ([{"payload": change("d", GRADED, None, 4)}], [("M", "", "A", True)]),
    ],
    ids=["regraded", "ungraded", "new key", "table without grades", "deleted by key", "late delete"],
)
def test_debezium(then, left):
    assert after_changes(change("r", None, GRADED, 5), *then) == left


def test_debezium_deleting_the_old_section_is_a_swap():
    old, new = GOOD | {"section": 1, "grade": None}, GRADED | {"section": 2}
    left = after_changes(change("c", None, old), change("c", None, new), change("d", old))
    assert left == [("M", "", "A", False), ("M", "2", "", True)]


def test_debezium_decimals_are_decoded_by_the_schema():
    decimal = {"field": "grade", "name": "org.apache.kafka.connect.data.Decimal", "parameters": {"scale": "1"}}
    schema = {"fields": [{"field": "after", "fields": [decimal]}]}
    message = {"schema": schema, "payload": change("c", None, GOOD | {"grade": "A1c="})}
    assert after_changes(message, scale="percent") == [("M", "", "85.5", True)]


@pytest.mark.parametrize(
    "bad",
    [change("d", {"student": 1}), change("d"), change("t"), change("u", GRADED, GOOD | {"grade": "Z"})],
    ids=["key without a course", "no row", "truncate", "bad after"],
)
def test_debezium_a_bad_change_does_nothing_at_all(bad):
    events, _, reasons, *_ = parse_records([bad], *DEFAULTS)
    assert (len(events), len(reasons)) == (0, 1)


def test_a_stream_is_warned_once_of_an_unread_status(caplog):
    for _ in range(2):
        to_events([GOOD | {"seat_status": "dropped"}], *DEFAULTS)
    assert caplog.text.count("'seat_status' is not read") == 1
