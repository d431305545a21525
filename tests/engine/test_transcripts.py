"""What events do to the records, in cases worked by hand."""

import pytest

import rulefeed

ENROLLED, GONE = [("", True)], []


def event(kind, at=None, **fields):
    time = at and f"2024-09-{at:02}T12:00:00"
    return {"type": kind, "student": "S1", "course": "MATH101", "term": "Fall 2024", "time": time, **fields}


def erase_student(at=None):
    return event("erase", at, course=None, term=None)


CASES = {
    "a repeat changes nothing": ([event("enrol"), event("enrol"), event("drop")], GONE),
    "a grade outlives a drop": ([event("enrol"), event("grade", grade="W"), event("drop")], [("W", False)]),
    "a grade may come first": ([event("grade", grade="B"), event("enrol")], [("B", True)]),
    "a correction": ([event(None, grade="F"), event("grade", grade="B")], [("B", True)]),
    "an empty grade clears": ([event(None, grade="F"), event("grade", grade="")], ENROLLED),
    "a row with no grade does not": ([event(None, grade="F"), event(None, grade="")], [("F", True)]),
    "a late event is ignored": ([event("drop", 2), event("enrol", 1)], GONE),
    "a tie goes to the later": ([event("drop", 2), event("enrol", 2)], ENROLLED),
    "registers have their own times": ([event("grade", 5, grade="A"), event("enrol", 1)], [("A", True)]),
    "untimed applies and keeps the time": ([event("drop", 5), event("enrol"), event("drop", 4)], ENROLLED),
    "a swap": ([event("enrol", section="1"), event("enrol", section="2"), event("drop", section="1")], ENROLLED),
    "a drop of all sections": ([event("enrol", section="1"), event("enrol", section="2"), event("drop")], GONE),
    "even of one not yet seen": ([event("drop", 3), event("enrol", 2, section="1")], GONE),
    "erasing an attempt": ([event(None, grade="A"), event("erase")], GONE),
    "older events stay erased": ([event(None, 1, grade="A"), erase_student(3), event(None, 2, grade="B")], GONE),
    "newer ones do not": ([erase_student(3), event("enrol", 4)], ENROLLED),
    "an erasure takes a row that is dated later": ([event("enrol", 4), erase_student(3)], GONE),
    "even after a later erasure": ([erase_student(5), event("enrol"), erase_student(3)], GONE),
    "and so does that of an attempt": ([event(None, 4, grade="A"), event("erase", 3), event("enrol", 3)], GONE),
    "a section's drop takes an enrolment with none": ([event("enrol"), event("drop", section="1")], GONE),
    "even an older one that comes later": ([event("drop", 2, section="1"), event("enrol", 1)], GONE),
    "but not a swap": ([event("enrol"), event("enrol", section="2"), event("drop", section="1")], ENROLLED),
    "two spellings of a term": ([event("enrol", term="FA24"), event("drop")], GONE),
}


@pytest.mark.parametrize(("events", "expected"), CASES.values(), ids=CASES)
@pytest.mark.parametrize("reopening", [False, True])
def test_events(tmp_path, events, expected, reopening):
    for batch in [[each] for each in events] if reopening else [events]:
        with rulefeed.Engine(tmp_path / "state.db", ["courses"]) as engine:
            engine.apply(batch)
            attempts = engine.attempts()
    assert attempts.select("grade", "enrolled").rows() == expected
