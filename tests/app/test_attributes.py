"""Attributes from files and events. The streams' suite covers what they do to rules."""

from pathlib import Path

import orjson
import polars as pl
import pytest

import rulefeed
from rulefeed.connectors.events.records import to_events
from rulefeed.connectors.kafka.messages import encoded
from rulefeed.connectors.reading import Reading
from rulefeed.engine.settings import Settings

ROWS = "student,course,term,Programme\nS1,Y,Fall 2024,CS\nS1,X,Fall 2023,Art\nS2,X,Fall 2023,Art\nS2,Y,Fall 2024,\n"
ENROL = {"student": "S1", "course": "X"}


def profile(**attributes):
    return {"type": "profile", "student": "S1", "attributes": attributes}


def held(source, attributes="programme"):
    found = rulefeed.itemsets(source, min_count=1, max_length=1, attributes=attributes)
    return {each.items[0]: each.count for each in found if "=" in each.items[0]}


def test_the_latest_terms_cell_counts_however_the_file_arrives(shell):
    Path("rows.csv").write_text(ROWS)
    assert held("rows.csv") == {"programme=CS": 1, "programme=Art": 1}
    options = "--view courses --attributes programme --min-count 1 --all-rules"
    mined = shell.records(f"mine rows.csv {options}")
    for state, how in [("a.db", "--batch-size 1"), ("b.db", "--replace-terms")]:
        shell.ok(f"replay rows.csv --state {state} {how} {options}")
        assert sorted(shell.records(f"rules --state {state}"), key=str) == sorted(mined, key=str)


def test_a_file_of_students_and_a_gradebook(shell):
    Path("students.csv").write_text("student,cohort,name\nS1,2024.0,Ann\nS9,2023,Bo\n")
    Path("book.csv").write_text("student,programme,MATH101,PHYS101\nS1,CS,A,B\n")
    assert held(["students.csv", "book.csv"], ["programme", "cohort"]) == {"programme=CS": 1, "cohort=2024": 1}


@pytest.mark.parametrize(
    "source",
    [
        [ENROL, profile(programme="CS", abroad=True)],
        [ENROL, {"student": "S1", "attributes": {"programme": "CS", "abroad": True}}],
        [ENROL | {"programme": "CS", "attributes": {"abroad": True}}],
        pl.DataFrame([ENROL, profile(programme="CS", abroad=True)]),
        pl.DataFrame([ENROL, profile() | {"attributes": '{"programme": "CS", "abroad": true}'}]),
    ],
)
def test_the_forms_of_a_profile(source):
    assert held(source, "programme,abroad") == {"programme=CS": 1, "abroad=true": 1}


def test_a_late_profile_neither_overwrites_a_newer_one_nor_outlives_an_erasure():
    def programmes(*events):
        for event in events:
            engine.apply([event])
        return {item for rule in engine.rules() for item in rule.antecedent} - {"X"}

    with rulefeed.Engine(views="courses", attributes="programme", min_count=1, all_rules=True) as engine:
        late = profile(programme="Art") | {"time": "2024-01-01"}
        assert programmes(ENROL, profile(programme="CS") | {"time": "2024-02-01"}, late) == {"programme=CS"}
        assert programmes({"type": "erase", "student": "S1", "time": "2024-03-01"}, ENROL, late) == set()


def test_a_profile_is_fed_as_it_was_given():
    given = [profile(programme="a=b"), profile(cohort=None)]
    assert [orjson.loads(value) for _, value in encoded(to_events(given, Settings(), Reading()))] == given


@pytest.mark.parametrize(
    ("event", "message"),
    [
        ({"type": "profile", "student": "S1"}, "has no attributes"),
        (profile(programme=["CS"]), "neither text nor a number"),
        (profile(**{"a=b": "c"}), "name of an attribute"),
        (profile(**{f"new{number}": 1 for number in range(64)}), "64 attributes at most"),
    ],
)
def test_a_bad_profile_is_refused(event, message):
    with rulefeed.Engine() as engine:
        engine.apply([profile(programme="CS")])
        with pytest.raises(rulefeed.InputError, match=message):
            engine.apply([event])


def test_attributes_leave_the_disk_with_their_student(tmp_path):
    def on_disk():
        return b"".join(path.read_bytes() for path in tmp_path.iterdir() if not path.name.endswith(("-shm", "-lock")))

    with rulefeed.Engine(tmp_path / "s.db", attributes="programme") as engine:
        engine.apply([profile(email="ann@example.org"), {"type": "erase", "student": "S2"}])
        engine.apply([profile(tutor="Dr Unusual")])
    assert b"ann@example.org" in on_disk() and b"Dr Unusual" in on_disk()
    with rulefeed.Engine(tmp_path / "s.db") as engine:
        engine.apply([{"type": "erase", "student": "S1"}])
    assert b"ann@example.org" not in on_disk() and b"Dr Unusual" not in on_disk()
