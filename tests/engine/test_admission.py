"""Events that the records cannot take are all refused at once, before anything changes."""

from unittest import mock

import polars as pl
import pytest

import rulefeed
from rulefeed.engine.core import Core
from rulefeed.engine.errors import RefusedEvents
from rulefeed.engine.records import admission
from rulefeed.engine.records.transcripts import MAX_ATTEMPTS


def row(term="Fall 2024", course="MATH101", student="S1", **fields):
    return {"student": student, "course": course, "term": term, **fields}


def refused(engine, events):
    """The reasons. The engine is not built again, and takes the rest of the batch."""
    with mock.patch.object(Core, "__init__", side_effect=AssertionError):
        before = engine.attempts()
        with pytest.raises(RefusedEvents) as refusal:
            engine.apply(events)
        assert engine.attempts().equals(before)
        engine.apply([event for position, event in enumerate(events) if position not in refusal.value.reasons])
    assert "S1" not in str(refusal.value)
    return refusal.value.reasons


def test_an_odd_term_is_the_bad_one_whichever_comes_first():
    with rulefeed.Engine(views=["grades"]) as engine:
        assert list(refused(engine, [row("TBD")])) == [0]
        assert list(refused(engine, [row("9999"), row(), row("Spring 2025"), row("soon")])) == [0, 3]
        assert sorted(engine.attempts()["term"]) == ["Fall 2024", "Spring 2025"]


def test_a_flood_of_odd_terms_does_not_outvote_one_that_students_hold():
    with rulefeed.Engine(views=["grades"]) as engine:
        engine.apply([row("T1", student=student) for student in range(10)])
        flood = [row(f"{2000 + number}-{number % 9}", student=number) for number in range(90)]
        assert list(refused(engine, [*flood, row("T2")])) == list(range(90))


@pytest.mark.parametrize("odd", ["TBD", "9999"])
def test_a_state_that_holds_an_odd_first_term_gets_going(tmp_path, odd):
    with rulefeed.Engine(tmp_path / "s.db", ["courses"]) as engine:
        engine.apply([row(odd, grade="A")])
    with rulefeed.Engine(tmp_path / "s.db", ["outcomes"], min_count=2, all_rules=True) as engine:
        engine.apply([row(student=student, grade="F") for student in "ab"])
    with rulefeed.Engine(tmp_path / "s.db") as engine:
        later = [row("Spring 2025", "MATH102", student, grade="F") for student in "ab"]
        assert list(refused(engine, [row(odd, "PHYS101"), *later, row(odd, type="erase")])) == [0]
        assert [(rule.antecedent, rule.count) for rule in engine.rules()] == [(["MATH101=DFW"], 2)]
        assert odd not in engine.attempts()["term"]


def test_records_of_a_single_term_need_no_order():
    with rulefeed.Engine(views=["grades"]) as engine:
        engine.apply([row("current", student=student) for student in range(10)])
        engine.apply([row("current")])
        assert len(engine.attempts()) == 11


@pytest.mark.parametrize(("field", "what"), [("course", "attempts"), ("section", "sections")])
def test_only_the_events_past_a_students_limit_are_refused(field, what):
    with rulefeed.Engine(views=["courses"]) as engine:
        full = [row(**{field: f"C{number}"}) for number in range(MAX_ATTEMPTS + 2)]
        reasons = refused(engine, full)
        assert list(reasons) == [MAX_ATTEMPTS, MAX_ATTEMPTS + 1]
        assert f"more than 10,000 {what}" in reasons[MAX_ATTEMPTS]
        regrade, drop = full[0] | {"grade": "A"}, full[1] | {"type": "drop", "time": "2024-01-01"}
        assert list(refused(engine, [regrade, full[-1], row(student="S2"), drop])) == [1]
        engine.apply([{"type": "erase", "student": "S1"}, full[-1]])
        assert len(engine.attempts()) == 2


def test_each_refused_event_has_its_own_reason():
    with rulefeed.Engine(views=["next"]) as engine, mock.patch.object(admission, "MAX_COURSES", 203):
        crowd = [row(term, f"C{term}") for term in range(1, 202)]
        reasons = refused(engine, [row("TBD", "X"), *crowd, *(row(1, course, "S2") for course in "ABC")])
        assert list(reasons) == [0, 201, 204]
        assert "place in time" in reasons[0] and "more than 200 terms" in reasons[201] and "203 courses" in reasons[204]


def test_an_erasure_that_would_miss_its_attempt_for_lack_of_a_term_is_refused():
    def erase(course, term=None):
        return row(term, course, type="erase")

    with rulefeed.Engine(views=["courses"], attributes="programme") as engine:
        engine.apply([row(), row(course="ART101", student="S2"), {"student": "S1", "attributes": {"programme": "CS"}}])
        reasons = refused(engine, [erase("MATH101"), row(course="PHYS101"), erase("PHYS101"), erase("ART101")])
        assert list(reasons) == [0, 2] and "Name the term" in reasons[0]
        engine.apply([erase("MATH101", "Fall 2024")])
        engine.apply([row(None, "PHYS101")])
        engine.apply([erase("PHYS101")])  # Beside attempts with no term, it means one of those.
        assert sorted(row[:3] for row in engine.attempts().rows()) == [
            ("S1", "PHYS101", "Fall 2024"),
            ("S2", "ART101", "Fall 2024"),
        ]


def test_a_drop_that_would_miss_its_enrolment_for_lack_of_a_term_is_refused():
    enrolment = {"student": "S1", "course": "MATH101", "term": "Fall 2024"}
    drop = {"type": "drop", "student": "S1", "course": "MATH101"}
    with rulefeed.Engine(views=["courses"]) as engine:
        engine.apply([enrolment])
        reasons = refused(engine, [drop | {"course": "ART101"}, drop])
        assert list(reasons) == [1] and "the drop names no term" in reasons[1]
        engine.apply([drop | {"term": "Fall 2024"}])
        engine.apply([enrolment | {"term": None}])
        engine.apply([drop])
        assert engine.attempts().is_empty()


@pytest.mark.parametrize(
    ("removal", "name"),
    [
        (row(None, type="retract"), "retract"),
        ({"op": "d", "before": row(None, grade=None), "after": None}, "retract"),
        (row(None, type="grade", grade=None), "grade"),
    ],
)
def test_any_removal_that_would_miss_its_attempt_for_lack_of_a_term_is_refused(removal, name):
    with rulefeed.Engine(views=["courses"]) as engine:
        engine.apply([row(grade="A")])
        assert f"the {name} names no term" in refused(engine, [removal])[0]
        engine.apply([row(None, grade="B")])
        engine.apply([removal])
        assert engine.attempts().filter(grade="B").is_empty()


def test_a_refusal_counts_the_records_that_the_caller_gave():
    profile = {"type": "profile", "student": "S1", "attributes": {"programme": "CS", "cohort": 2024, "mode": "full"}}
    with rulefeed.Engine(views=["grades"]) as engine:
        with pytest.raises(RefusedEvents, match=r"^Event 3: .*\(2 of the events"):
            engine.apply([profile, row(), row("TBD"), profile | {"term": "TBD"}])
        assert list(refused(engine, [profile, row(), row("TBD")])) == [2]


def test_a_refusal_names_the_right_row_when_sequence_numbers_reorder_them():
    with rulefeed.Engine(column="sequence=n") as engine:
        engine.apply([row(student=f"S{number}", n=1) for number in range(12)])
        assert list(refused(engine, [row(n=3), row(course="ART101", n=2), row("TBD", n=1)])) == [2]


def test_sequence_numbers_order_records_that_have_different_fields():
    with rulefeed.Engine(column="sequence=n") as engine:
        engine.apply([row(n=2, grade="A"), row(n=1, grade="C", section="1")])
        assert "C" not in engine.attempts()["grade"]


@pytest.mark.parametrize(
    ("later", "grades"),
    [
        ({"type": "erase", "student": "S1"}, []),
        (row(type="erase"), []),
        (row(type="retract"), []),
        (row(type="grade", grade="A"), ["A"]),
    ],
)
def test_a_record_with_no_sequence_field_applies_after_the_numbered_ones_before_it(later, grades):
    with rulefeed.Engine(column="sequence=n") as engine:
        engine.apply([row(n=5, grade="F"), later])
        assert engine.attempts()["grade"].to_list() == grades


def test_an_erasure_with_a_blank_sequence_number_keeps_its_place_among_its_students_rows():
    rows = [
        row(n=5, grade="F"),
        row(student="S2", n=2, grade="A"),
        {"type": "erase", "student": "S1"},
        row(student="S2", n=1, grade="C"),
        row(course="ART101", n=1, grade="B"),
    ]
    for events in (rows, pl.DataFrame(rows)):
        with rulefeed.Engine(column="sequence=n") as engine:
            engine.apply(events)
            kept = engine.attempts().sort("student")["student", "course", "grade"].rows()
            assert kept == [("S1", "ART101", "B"), ("S2", "MATH101", "A")]
