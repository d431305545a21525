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


def test_a_later_value_is_not_applied_to_an_earlier_course():
    def left_of(course):
        return {item for rule in engine.rules() if rule.consequent == [f"{course}=B"] for item in rule.antecedent}

    rows = [ENROL | {"course": course, "term": term, "grade": "B"} for term, course in enumerate("XYZ", 1)]
    with rulefeed.Engine(views="outcomes", attributes="mode", min_count=1, max_length=2, all_rules=True) as engine:
        engine.apply([*rows, profile(mode="evening") | {"term": 2}])
        assert (left_of("X"), left_of("Y"), left_of("Z")) == (
            set(),
            {"X=B", "mode=evening"},
            {"X=B", "Y=B", "mode=evening"},
        )
        engine.apply([profile(mode="day"), profile(mode=None) | {"term": 3}])
        assert (left_of("X"), left_of("Y"), left_of("Z")) == ({"mode=day"}, {"X=B", "mode=evening"}, {"X=B", "Y=B"})
        engine.apply([profile(mode=None)])
        assert (left_of("X"), left_of("Y")) == (set(), {"X=B"})


def test_oulads_earlier_attempts_count_as_they_stood(data):
    """Whoever fails and comes back has one earlier attempt afterwards. Applied backwards, that gives 37 DFWs of 41.

    Of those 41 attempts, 18 were DFW, but only five were their student's first in the records.
    """
    options = {"view": "outcomes", "attributes": "num_of_prev_attempts", "min_count": 1, "all_rules": True}
    columns = {"student": "id_student", "course": "code_module", "term": "code_presentation", "grade": "final_result"}
    rows = pl.read_csv(data / "oulad_studentInfo.csv.gz").select("num_of_prev_attempts", **columns)
    rules = rulefeed.mine(rows, grade_map="Distinction=A,Pass=B,Fail=DFW,Withdrawn=DFW", max_length=2, **options)
    (rule,) = [each for each in rules if each.antecedent + each.consequent == ["num_of_prev_attempts=1", "AAA=DFW"]]
    first = rows.filter(course="AAA").sort("term").unique("student", keep="first").filter(num_of_prev_attempts=1)
    assert (
        (rule.count, rule.antecedent_count) == (first["grade"].is_in(["Fail", "Withdrawn"]).sum(), len(first)) == (1, 5)
    )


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
