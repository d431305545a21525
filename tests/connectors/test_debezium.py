"""Debezium's changes. The files are the connector's own output for the tables of `tables.sql`, but for Banner's."""

import gzip
import json
import random
from pathlib import Path

import pytest

from rulefeed.connectors.events.debezium import Keyed
from rulefeed.connectors.events.records import parse_records, to_events
from rulefeed.connectors.reading import Reading
from rulefeed.engine.errors import InputError
from rulefeed.engine.records.transcripts import Transcripts
from rulefeed.engine.settings import Settings

CASES = Path(__file__).parents[1] / "cases" / "debezium"
GOOD = {"student": 1, "course": "M", "term": "FA24"}
GRADED = GOOD | {"grade": "A"}
DEFAULTS = Settings(), Reading()


def messages(name):
    return [json.loads(line) for line in (CASES / f"{name}.jsonl").read_text().splitlines()]


def records_after(*batches, fields="course section grade enrolled", where=(), **settings):
    transcripts = Transcripts()
    for batch in batches:
        transcripts.add(to_events(list(batch), Settings(**settings), Reading(where=where)))
    return sorted(transcripts.frame().select(fields.split()).rows())


def change(op, before=None, after=None, at=1):
    return {"op": op, "before": before, "after": after, "ts_ms": at}


@pytest.mark.parametrize("name", ["natural-key", "flattened", "flattened-no-schema"])
def test_a_delete_removes_the_attempt_and_its_grade(read, name):
    assert set(records_after(messages(name), fields="student")) == {("S2",)}
    transcripts = Transcripts()
    transcripts.add(read.load([CASES / f"{name}.jsonl"]).events)
    assert set(transcripts.frame()["student"]) == {"S2"}


def test_flattened_changes_in_a_table(read):
    text = "student,course,grade,__deleted\nS1,M,F,false\nS2,M,A,false\nS1,M,,true\n"
    transcripts = Transcripts()
    transcripts.add(read.load(text).events)
    assert transcripts.frame()["student"].to_list() == ["S2"]
    assert "neither true nor false" in read.refusal(text.replace("true", "1"))


def test_a_row_replaces_the_last_one_of_its_key_if_that_key_is_its_attempt():
    graded, blank = GRADED | {"time": 5}, GOOD | {"grade": None, "time": 6}
    assert records_after([Keyed(GOOD, graded), Keyed(GOOD, blank)]) == [("M", "", "", True)]
    for key, value in [(GOOD, blank | {"time": 4}), (GOOD, blank | {"type": "enrol"}), ({"student": 1}, blank)]:
        assert records_after([Keyed(key, graded), Keyed(key, value)]) == [("M", "", "A", True)]


def test_a_tombstone_deletes_the_row_that_its_key_names():
    keyed = [Keyed(GOOD, GRADED | {"section": 1}), Keyed(GOOD | {"student": 2}, GRADED | {"student": 2})]
    assert records_after(keyed, [Keyed({"schema": None, "payload": GOOD}, None)], fields="student") == [("2",)]
    with pytest.raises(InputError, match="REPLICA IDENTITY FULL"):
        records_after([Keyed({"enrol_id": 1}, None)])


@pytest.mark.parametrize("has_keys", [False, True])
def test_changes_that_a_surrogate_key_leaves_unknown_are_refused(has_keys):
    values = messages("surrogate-key")
    keyed = [Keyed({"enrol_id": number}, value) for number, value in zip([1, 2, 1, 2], values, strict=True)]
    bad = parse_records(keyed if has_keys else values, *DEFAULTS).bad
    assert sorted(bad) == [2, 3]
    assert all("REPLICA IDENTITY FULL" in fault.remedy for fault in bad.values())


def test_a_reload_within_a_millisecond_keeps_its_order_across_partitions():
    with gzip.open(CASES / "reload-keyed.jsonl.gz") as lines:
        keyed = [Keyed(*json.loads(line)) for line in lines]
    partitions = [[each for each in keyed if each.key["enrol_id"] % 3 == number] for number in range(3)]
    for order in (partitions, partitions[::-1]):
        assert len(set(records_after(*order, fields="student grade"))) == 200

    def coarse(message):
        return Keyed(message.key, message.value and message.value | {"ts_us": None, "ts_ns": None})

    assert len(records_after([coarse(each) for part in partitions for each in part], fields="student")) == 200


def test_the_highest_sequence_number_of_a_snapshot_wins():
    rows = messages("banner-snapshot")
    real = [row | {"ts_ms": row["ts_ms"] + 9 * at, "source": {"ts_ms": row["ts_ms"]}} for at, row in enumerate(rows)]
    for batches in ([rows], [rows[::-1]], [real[:1], real[1:]]):
        assert records_after(*batches, fields="grade") == [("B",)]


def test_decimals_are_decoded_where_their_scale_is_known():
    decimal = {"field": "grade", "name": "org.apache.kafka.connect.data.Decimal", "parameters": {"scale": "1"}}
    row = GOOD | {"grade": "A1c="}
    for message in [
        {"schema": {"fields": [{"field": "after", "fields": [decimal]}]}, "payload": change("c", None, row)},
        {"schema": {"fields": [decimal]}, "payload": row},
        change("c", None, GOOD | {"grade": {"scale": 1, "value": "A1c="}}),
    ]:
        assert records_after([message], scale="percent") == [("M", "", "85.5", True)]


def test_decimals_with_no_schema_are_refused():
    others = [change("c", None, GOOD | {"student": "AYag"}), GOOD | {"course": "ZQ==", "__deleted": "false"}]
    bad = parse_records([*messages("decimals-no-schema"), *others], *DEFAULTS).bad
    assert ["decimal.handling.mode" in fault.remedy for fault in bad.values()] == [True] * 5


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
def test_a_change_to_a_graded_row(then, left):
    assert records_after([change("r", None, GRADED, 5), *then]) == left


def test_deleting_the_old_section_is_a_swap():
    old, new = GOOD | {"section": 1, "grade": None}, GRADED | {"section": 2}
    left = records_after([change("c", None, old), change("c", None, new), change("d", old)])
    assert left == [("M", "", "A", False), ("M", "2", "", True)]


@pytest.mark.parametrize(
    "bad",
    [change("d", {"student": 1}), change("d"), change("t"), change("u", GRADED, GOOD | {"grade": "Z"})],
    ids=["key without a course", "no row", "truncate", "bad after"],
)
def test_a_bad_change_does_nothing_at_all(bad):
    parsed = parse_records([bad], *DEFAULTS)
    assert (len(parsed.events), len(parsed.bad)) == (0, 1)


@pytest.mark.parametrize("form", ["full", "default", "flattened"])
@pytest.mark.parametrize("key_columns", ["student course term", "student course term section"])
def test_the_records_follow_a_table_through_random_changes(form, key_columns):
    """The table has at most one row for an attempt. Outside the key, `default` hides the old row as PostgreSQL does."""
    draw, table, stream = random.Random(1), {}, []
    fillers = {"section": 0, "campus": "", "grade": None}
    for moment in range(1, 400):
        attempt = {"student": draw.randint(1, 9), "course": draw.choice("MN"), "term": "Fall 2024"}
        old = table.pop(place := tuple(attempt.values()), None)
        new = attempt | {"section": draw.randint(1, 2), "campus": "N", "grade": draw.choice(["A", "F", None])}
        if old and "section" in key_columns:
            new["section"] = old["section"]
        elif "section" not in key_columns:
            new["campus"] = draw.choice("NNS")
        op = "c" if old is None else draw.choice("ud")
        key = {name: (old or new)[name] for name in key_columns.split()}
        before = old if form == "full" else (old | fillers | key if op == "d" else None)
        value = change(op, before, None if op == "d" else new, moment)
        if form == "flattened":
            value = (before if op == "d" else new) | {"__deleted": str(op == "d").lower()}
        stream += [Keyed(key, value), *([Keyed(key, None)] if op == "d" else [])]
        table |= {} if op == "d" else {place: new}
    kept = [row for row in table.values() if row["campus"] == "N"]
    found = records_after(stream, fields="student course section grade", where="campus=N")
    expected = [(str(row["student"]), row["course"], str(row["section"]), "") for row in kept]
    expected += [(str(row["student"]), row["course"], "", row["grade"]) for row in kept if row["grade"]]
    assert found == sorted(expected)


def test_fuzz_a_malformed_change_is_a_bad_record_and_never_an_exception():
    draw = random.Random(0)
    names = "student course term section grade campus SHRTCKG_SEQ_NO op before after source ts_ms ts_us lsn payload "
    names += "schema fields scale value __deleted __op"
    plain = [None, "", 0, 1, -1, 1.5, True, "A", "c", "r", "u", "d", "true", "A+k=", [], [1], 10**30]

    def row(depth):
        start = draw.choice([GOOD, change(draw.choice("crud"), GRADED, GRADED), {}])
        extra = draw.sample(names.split(), draw.randint(0, 3))
        return start | {name: row(depth - 1) if depth and draw.random() < 0.4 else draw.choice(plain) for name in extra}

    good = 0
    for _ in range(250):
        batch = [draw.choice([row(2), Keyed(row(1), draw.choice([row(2), row(2), None, 5]))]) for _ in range(6)]
        parsed = parse_records(batch, Settings(), Reading(where=draw.choice([(), "campus=N"])))
        assert parsed.bad.keys().isdisjoint(parsed.rows.tolist())
        good += len(parsed.events)
    assert good > 100
