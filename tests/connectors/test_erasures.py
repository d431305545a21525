"""An erasure that could mean more than one thing is refused."""

import json

import pytest

ERASE = {"type": "erase", "student": "S1"}


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        *(({name: value}, "but no course") for name, value in [("term", "FA24"), ("section", 2), ("grade", "A")]),
        *(({"course": blank}, "reads as empty") for blank in ["", " ", "NA", "N/A", "NULL", "None"]),
        *((field, "unread field") for field in [{"catalog_nbr": "101"}, {"crs": "M1"}, {"what": "MATH101"}]),
        ({"attempt": {"course": "M1", "term": "FA24"}}, "unread field"),
        ({"attributes": {"first_gen": "Y"}}, "has attributes"),
    ],
    ids=str,
)
def test_an_erasure_of_less_than_a_student_needs_a_course(read, fields, cause):
    assert cause in read.refusal([ERASE | fields])


def test_a_student_is_erased_by_leaving_the_course_out(read):
    assert read([ERASE, ERASE | {"course": None, "term": None, "reason": "request"}], "kind") == [("erase",)] * 2
    assert read([ERASE | {"request": {"by": "registry", "course": None}, "attributes": {}}], "kind") == [("erase",)]
    assert read("type,student,course,term\nerase,S1,,\n", "kind") == [("erase",)]
    assert "reads as empty" in read.refusal("type,student,course,term\nerase,S1,NA,\n")
    assert "but no course" in read.refusal("type,student,course,term\nerase,S1,,FA24\n")


def test_a_long_file_tells_an_empty_course_from_none(read):
    lines = [{"type": "enrol", "student": f"S{number}", "course": "C1"} for number in range(2500)] + [ERASE]
    assert read("\n".join(map(json.dumps, lines)), "kind", name="a.jsonl")[-1] == ("erase",)
    text = "\n".join(map(json.dumps, [*lines, ERASE | {"course": ""}]))
    assert "line 2502: the erase has a course that reads as empty" in read.refusal(text, name="a.jsonl")


@pytest.mark.parametrize(
    "source",
    [[ERASE], [ERASE | {"campus": None}], [ERASE | {"course": "C1"}], "type,student,course,campus\nerase,S1,C1,\n"],
    ids=str,
)
def test_under_where_an_erasure_must_say_whose_student_it_is(read, source):
    assert "Add its 'campus'" in read.refusal(source, where="campus=N")


def test_where_holds_back_the_erasure_of_a_namesake_elsewhere(read):
    text = "type,student,course,campus\nerase,S1,,N\nerase,S2,,S\n"
    assert read(text, "student", where="campus=N") == [("S1",)]
    assert read(text, "student", where="type=grade") == [("S1",), ("S2",)]


def test_an_erasure_needs_every_part_of_a_joined_id(read):
    assert "part of the erased student" in read.refusal([ERASE | {"uni": ""}], column="student=uni+student")
