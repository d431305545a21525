"""Dead letters in the state, and their retry. These need no broker."""

import random
import time
from pathlib import Path
from unittest.mock import Mock

import orjson
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import rulefeed
from rulefeed.connectors.formats import json_records
from rulefeed.connectors.kafka import messages
from rulefeed.connectors.kafka.sink import letter_record
from rulefeed.engine.records import transcripts
from rulefeed.service.intake import Intake, retry
from rulefeed.state import dead_letters
from rulefeed.state.writer import Writer

ATTEMPT = {"student": "Z9876543", "course": "MATH101", "term": "Fall 2024"}
BAD = ATTEMPT | {"grade": "Merit"}
ERASE = {"type": "erase", "student": "Z9876543"}


def take(engine, *values, sent=True, key=None):
    """Commit messages as the service does, and give their dead letters."""
    values = [value if isinstance(value, bytes | None) else orjson.dumps(value) for value in values]
    chunk = [("t", 0, at, key, value) for at, value in enumerate(values)]
    reader = messages.MessageReader(engine.settings, engine.reading)
    Intake(reader, [chunk[:2], chunk[2:]], 10**6).commit(engine, {}, backfill=False)
    letters = [orjson.loads(note) | {"value": value} for note, value in engine.dead_letters.unsent()]
    if sent:
        engine.dead_letters.mark_sent()
    return letters


def attempts(engine):
    return sorted(engine.attempts().rows())


def leftovers(engine):
    sql = engine._store._database.sql
    tables = "unsent", "held", "letter_students", "later_writes"
    return [row for table in tables for row in sql.execute(f"SELECT * FROM {table}")]


@pytest.fixture
def state(tmp_path):
    return tmp_path / "campus.db"


def opened(state, **options):
    return rulefeed.Engine(state, ["grades"], **options)


def stream(chance):
    """Events on few registers, timed or not, with two grades that are unknown at first."""
    latest = 1
    for step in range(60):
        event = {"student": chance.choice("XY"), "course": chance.choice(["A1", "B1"]), "term": "Fall 2024"}
        event["type"] = chance.choice([None, None, "grade", "grade", "grade", "enrol", "drop", "erase"])
        event["section"] = chance.choice([None, None, "1", "2"])
        if event["type"] in (None, "grade"):
            event["grade"] = chance.choice(["A", "C", None, "Merit", "Merit", "Honours"])
        if chance.random() < 0.5:
            latest = max(latest, moment := step + chance.randint(1, 30))
            event["time"] = moment
        if chance.random() < 0.02:  # An erasure takes all of a student's letters, so it is no older than they are.
            event = {"type": "erase", "student": event["student"], "time": chance.choice([None, latest])}
        yield event


@pytest.mark.parametrize("seed", range(40))
def test_after_retries_the_records_are_as_if_no_message_had_failed(state, seed):
    events, chance = list(stream(random.Random(seed))), random.Random(seed)
    stages = {"": events[:25], "Honours=A": events[25:50], "Honours=A,Merit=B": events[50:]}
    for grade_map, part in stages.items():
        with opened(state, grade_map=grade_map) as engine:
            cut = chance.randrange(len(part))
            take(engine, *part[:cut], [])
            retry(engine, {})
            take(engine, part[cut:])
    with opened(state) as engine, opened(None, grade_map=grade_map) as direct:
        direct.apply(events)
        assert attempts(engine) == attempts(direct)
        assert leftovers(engine) == []


def test_a_newer_write_from_python_or_a_file_stands(state):
    with opened(state) as engine:
        take(engine, BAD, BAD | {"course": "PHYS101"})
        engine.apply([ATTEMPT | {"type": "grade", "grade": "F"}])
    with opened(state, grade_map="Merit=B") as engine:
        retry(engine, {})
        assert [(row[1], *row[4:]) for row in attempts(engine)] == [("MATH101", "F", True), ("PHYS101", "Merit", True)]


@pytest.mark.parametrize("erase", [ERASE, ERASE | {"time": 5}])
def test_an_erasure_reaches_every_copy_in_the_state(state, erase):
    unreadable = [b'{"student": "Z9876543", ', {"who": "Z9876543"}, {"op": "u", "after": BAD, "before": None}]
    with opened(state) as engine:
        for batch in range(8):
            others = [
                BAD | {"student": f"S{batch}-{at}", "grade": "Honours" if at % 2 else "Merit"} for at in range(90)
            ]
            take(engine, *others[:45], BAD, *others[45:], ATTEMPT)
    with opened(state, grade_map="Honours=A") as engine:
        retry(engine, {})
        take(engine, *unreadable, sent=False)
    assert b"Z9876543" in state.read_bytes()
    with opened(state, grade_map="Honours=A,Merit=B") as engine:
        engine.apply([erase])
        assert not any(b"Z9876543" in file.read_bytes() for file in Path(state.parent).iterdir())
        assert [value for _, value in engine.dead_letters.unsent()] == [None] * 3
        retry(engine, {})
        assert engine.attempts()["student"].n_unique() == 8 * 90


def test_a_letter_about_a_student_who_was_not_followed_is_not_applied(state):
    with opened(state) as engine:
        take(engine, BAD | {"who": "S2"})
        engine.apply([ATTEMPT | {"student": "S2", "grade": "F"}])
    with opened(state, grade_map="Merit=B", column="student=who") as engine:
        assert retry(engine, {}) is None
        assert len(engine.dead_letters) == 1


def test_later_writes_do_not_pile_up_and_go_when_their_letter_expires():
    with opened(None) as engine:
        take(engine, BAD)
        for moment in range(1, 20):
            take(engine, ATTEMPT | {"grade": "A", "time": moment})
        assert len(leftovers(engine)) == 3
        assert engine.dead_letters.expire(time.time() - 60) == 0
        assert engine.dead_letters.expire(time.time() + 60) == 1
        assert leftovers(engine) == []


def test_a_letter_keeps_its_key_for_its_retry(state):
    """Outside the key, a deleted row has fillers: only the key says that section 0 is no section."""
    row, key = {"who": "S1", "course": "MATH101", "term": "Fall 2024"}, b'{"who":"S1","course":"","term":""}'
    with opened(state) as engine:
        engine.apply([ATTEMPT | {"student": "S1", "section": 1}, ATTEMPT | {"student": "S2"}])
        take(engine, {"op": "d", "before": row | {"section": 0}}, key=key, sent=False)
        take(engine, None, key=orjson.dumps(row | {"who": "S2"}), sent=False)
        published = [orjson.loads(letter_record("t", *letter)[2]) for letter in engine.dead_letters.unsent()]
    assert published[0]["key"] == key.decode() and published[1]["value"] is None
    with opened(state, column="student=who") as engine:
        retry(engine, {})
        assert engine.stats()["students"] == 0


def test_the_tombstone_after_a_delete_is_no_letter_though_it_comes_in_the_next_chunk():
    with opened(None) as engine:
        changes = {"op": "c", "after": ATTEMPT}, {"op": "d", "before": ATTEMPT}
        assert take(engine, *changes, None, key=b'{"id": 7}') == []
        assert len(take(engine, None, key=b'{"id": 8}')) == 1


def test_bad_terms_and_a_full_student_are_refused_in_one_pass(monkeypatch):
    full = [ATTEMPT | {"course": f"C{number}"} for number in range(transcripts.MAX_ATTEMPTS)]
    odd = [ATTEMPT | {"student": "S1", "term": f"Term x{number}y"} for number in range(500)]
    with rulefeed.Engine(None, ["next"]) as engine:
        take(engine, full, [ATTEMPT | {"student": f"S{number}"} for number in range(20)])
        monkeypatch.setattr(Writer, "load", lambda *_: pytest.fail("The engine was built again."))
        monkeypatch.setattr(engine, "commit", commit := Mock(wraps=engine.commit))
        letters = take(engine, odd, [ATTEMPT | {"course": f"D{number}"} for number in range(5)])
        assert (len(letters), commit.call_count) == (505, 2)
        assert "x1y" not in letters[0]["reason"]


def test_held_letters_are_bounded(monkeypatch):
    monkeypatch.setattr(dead_letters, "MAX_HELD_BYTES", 3 * len(orjson.dumps(BAD)))
    with opened(None) as engine:
        assert len(take(engine, *[BAD] * 5)) == 5
        assert len(engine.dead_letters) == 3


def test_one_bad_element_spares_the_rest_of_its_array():
    deep = b'{"x":' + b"[" * 500 + b"]" * 500 + b"}"
    with opened(None) as engine:
        letters = take(engine, [ATTEMPT, 7, BAD], [1, 2, 3], b"[" + deep + b"]")
        assert [(each["offset"], each["index"]) for each in letters] == [(0, 1), (0, 2), (1, None), (2, 0)]
        assert orjson.loads(letters[1]["value"]) == BAD
        assert len(attempts(engine)) == 1


def test_events_that_the_records_refuse_are_retried_too(state):
    with opened(state) as engine:
        [letter] = take(engine, ATTEMPT, ATTEMPT | {"term": "Trinity"})
        assert "--term-order" in letter["reason"]
        assert retry(engine, {}) is None
    with opened(state, term_order="Fall 2024,Trinity") as engine:
        retry(engine, {})
        assert len(attempts(engine)) == 2


def test_a_student_with_too_many_attempts(state):
    most = transcripts.MAX_ATTEMPTS
    with opened(state) as engine:
        letters = take(engine, BAD, [ATTEMPT | {"course": f"C{number}"} for number in range(most + 2)])
        assert [letter["index"] for letter in letters] == [None, most, most + 1]
    with opened(state, grade_map="Merit=B") as engine:
        assert retry(engine, {}) is None
        assert len(attempts(engine)) == most


def test_a_record_that_breaks_the_parser_is_set_apart(monkeypatch):
    parse = messages.parse_records

    def fragile(records, *options):
        assert BAD not in records
        return parse(records, *options)

    monkeypatch.setattr(messages, "parse_records", fragile)
    with opened(None) as engine:
        [letter] = take(engine, [*(ATTEMPT | {"student": at} for at in range(5)), BAD, ATTEMPT])
        assert (letter["index"], len(attempts(engine))) == (5, 6)


ODD = [
    *(orjson.dumps(ATTEMPT | fields) for fields in ({"grade": ""}, {"grade": None}, {"term": None}, {"type": "drop"})),
    *(orjson.dumps(each) for each in (BAD, ERASE, ERASE | {"course": ""}, ATTEMPT | {"student": 7}, [BAD, BAD], {})),
    *(b'{"student": %s, "course": "M"}' % cell for cell in (b'"\xff"', b'"\\ud800"', b'"\\udc00"', b"NaN", b'"a\rb"')),
    b'{"student": "A", "student": "B", "course": "M"}',
    b'{"student": "A", "course": "M"}{"student": "B", "course": "M"}',
    b'{"student": "A", "course": "M"}\n{"student": "B", "course": "M"}',
    b'{"student": "A", "course": "M"}\r',
    b'{"student": "A", "course": "M", "time": 1725192000000999999}',
    b'{"student": "A", "course": "M", "time": 1725192000.5}',
    b'{"student": "A", "course": "M", "time": NaN}',
    b'{"student": "A", "course": "M\0"}',
    b"\r",
    b"",
    None,
]


@pytest.mark.parametrize("time", [1725192000, 1725192000.5])
@pytest.mark.parametrize("key", [b"S1", orjson.dumps(ATTEMPT)])
def test_a_message_is_read_alike_in_a_small_chunk_and_in_a_large_one(monkeypatch, key, time):
    usual = orjson.dumps(ATTEMPT | {"grade": "A", "type": None, "time": time})
    monkeypatch.setattr(json_records, "_SAMPLE", 1)

    def read(values, many):
        monkeypatch.setattr(messages, "_MANY", many)
        with opened(None) as engine:
            reader = messages.MessageReader(engine.settings, engine.reading)
        chunk = messages.Decoded([("t", 0, at, key, value) for at, value in enumerate(values)], reader)
        return list(messages.encoded(chunk.events)), chunk.places.tolist(), chunk.bad

    assert (messages._as_rows([("t", 0, 0, key, usual)] * 5000) is not None) == (key == b"S1" and time % 1 == 0)
    for odd in ODD:
        assert read([usual, odd, usual], 2) == read([usual, odd, usual], 100), odd


KEYS = st.sampled_from([*ATTEMPT, "type", "grade", "time", "section", "op", "before", "after", "payload", "schema", ""])
SCALARS = st.sampled_from([None, True, "", "u", "d", "erase", "A", "S1", "2024", 1e308, -1]) | st.text(max_size=5)
VALUES = st.recursive(SCALARS, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=6))


@settings(max_examples=60, deadline=None)
@given(st.lists(VALUES | st.binary(max_size=20), min_size=1, max_size=6))
def test_no_message_stops_the_intake(values):
    with opened(None) as engine:
        take(engine, *values, ATTEMPT | {"term": None})
        retry(engine, {})
        assert ATTEMPT["student"] in engine.attempts()["student"]
