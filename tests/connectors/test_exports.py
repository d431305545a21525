"""Exports of learning platforms, gradebooks, and tables of several institutions."""

from collections import Counter
from pathlib import Path

import pytest

import rulefeed

CASES = Path(__file__).parents[1] / "cases" / "exports"


def test_canvas_goes_by_the_base_role_and_knows_concluded(read):
    assert read([CASES / "canvas-custom-role.csv"], "student") == [("S1",), ("S2",)]
    assert read([CASES / "canvas-concluded.csv"], "kind student") == [("row", "S1")]


def test_a_role_that_is_not_known_is_asked_about(read):
    by_id = [CASES / "canvas-role-id.csv"]
    assert "the role is unknown: '3' × 2, '4' × 1. Name each role that is a student's" in read.refusal(by_id)
    assert read(by_id, "kind student", where="role_id=3") == [("row", "S1"), ("drop", "S2")]
    for header in ["user_id,course_id", "userSourcedId,classSourcedId"]:
        text = f"{header},role,status\nS1,M,student,active\nS2,M,Dual Credit Student,active\nT1,M,teacher,active\n"
        assert "line 3: the role is unknown: 'Dual Credit Student' × 1" in read.refusal(text)
        assert read(text, "student", where=["role=student", "role=dual credit student"]) == [("S1",), ("S2",)]


@pytest.mark.parametrize("options", [{}, {"gradebook": True}, {"preset": "canvas"}], ids=str)
def test_a_canvas_gradebook_has_students_by_id(read, options):
    rows = read([CASES / "canvas-gradebook.csv"], "student grade", scale="percent", **options)
    assert rows == [("11", "95"), ("11", "55"), ("12", "50"), ("12", "92"), ("13", "70"), ("13", "80")]


def test_a_canvas_gradebook_gives_points_as_percentages_and_has_rows_that_are_no_students(read):
    text = """Student,ID,SIS User ID,SIS Login ID,Section,Quiz (1),Essay (2),Current Score,Final Grade
,,,,,Manual Posting,,,
    Points Possible,,,,,10.00,50.00,(read only),(read only)
"Doe, Sam",11,s1,sam,A,9.00,EX,90,A
"Roe, Kim",12,s2,kim,A,N/A,55.00,110,A
"Student, Test",13,,x,A,1.00,1.00,3,F
"""
    assert read(text, "student course grade", scale="percent") == [("11", "QUIZ (1)", "90"), ("12", "ESSAY (2)", "100")]


def test_names_are_not_taken_for_ids_beside_a_column_of_ids(read):
    text = "Student,ID,Course\nSam Doe,11,M\nSam Doe,12,N\n"
    assert "--column student=ID or --column student=Student" in read.refusal(text)
    assert read(text, "student", column="student=ID") == [("11",), ("12",)]


def test_a_gradebook_s_row_of_totals_is_no_student(read):
    assert read("student,MATH101,PHYS101\nS1,80,\nAverage,80,70\n", "student", scale="percent") == [("S1",)]


def test_a_table_of_zeros_and_ones_is_pointed_to_one_hot(read, tmp_path):
    (marks := tmp_path / "marks.csv").write_text("student,MATH101,PHYS101\nS1,1,0\nS2,1,1\nS3,0,1\n")
    assert "--input-format one-hot" in read.refusal([marks])
    assert "one-hot" not in read.refusal("student,MATH101,PHYS101\nS1,3,0\nS2,1,1\n", scale="gpa4")
    found = rulefeed.itemsets(marks, input_format="one-hot", min_count=1).to_polars()
    assert sorted(found["count"]) == [1, 2, 2]


def test_zeros_in_a_gradebook_with_no_empty_cell_are_asked_about(read):
    book = [CASES / "zero-for-not-taken.csv"]
    assert "add --absent 0" in read.refusal(book, scale="gpa4")
    taken = Counter(course for (course,) in read(book, "course", scale="gpa4", absent=0))
    assert taken == {"MATH165": 2, "MATH166": 1, "MATH265": 1}
    assert len(read(book, scale="gpa4", absent="")) == 9
    assert len(read("student,MATH101,PHYS101\nS1,0,\nS2,0,70\n", scale="percent")) == 3
    assert read("student,MATH101,PHYS101\nS1,-,A\n", "course", absent="-") == [("PHYS101",)]
    assert "--absent is for" in read.refusal("student,course\nS1,M\n", absent="0")


def test_chinese_headers(read):
    rows = read([CASES / "chinese-gbk.csv"], encoding="gbk", scale="percent", grade_map="良好=B")
    assert rows[2:] == [("1001", "PH101", "2019-2020 2", "良好"), ("1002", "MA101", "2020-2021 1", "88")]


TWO = "institution,student,course\nNorth,1,M\nNorth,2,M\nSouth,1,N\nSouth,2,M\n"


def test_ids_that_recur_across_institutions_are_asked_about(read):
    refusal = read.refusal(TWO)
    assert "--column student=institution+student" in refusal
    assert "--where institution=NAME" in refusal
    assert read.refusal(TWO, where=["institution=North", "institution=South"]) == refusal
    assert len(set(read(TWO, "student", column="student=institution+student"))) == 4
    assert len(read(TWO, where="institution=North")) == 2
    assert len(read(TWO, ignore="institution")) == 4
    assert len(read(TWO.replace("South,", "South,9"))) == 4
    for name in ("North", "South"):
        Path(f"{name}.jsonl").write_text(f'{{"institution": "{name}", "student": 1, "course": "M"}}')
    assert "recur" in read.refusal([Path("North.jsonl"), Path("South.jsonl")])


def test_one_student_may_take_courses_at_two_sites_but_not_the_same_attempt(read):
    assert len(read("campus,student,course\nNorth,1,M\nOnline,1,N\n")) == 2
    assert "'campus'" in read.refusal(TWO.replace("institution", "campus"))
