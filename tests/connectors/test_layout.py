"""Finding columns, presets, gradebooks and --where."""

from pathlib import Path

import pytest

from rulefeed.cli import main

ROW = [("S1", "MATH101", "Fall 2024", "A")]
EVERYTHING = "kind student course grade section"


@pytest.mark.parametrize(
    "text",
    [
        "Student ID,Subject,Catalog Nbr,Semester,Final Grade\nS1,MATH, 101,FA24,A",
        "ID,EMPLID,Course Title,Course Code,Term,Score,Grade\n9,S1,Calculus,MATH101,FA24,93,A",
        "student,Subject,Course,Year,Semester,grade\nS1,MATH,101.0,2024,Fall,A",
        "student,Subject,Course,Year,Semester,grade\nS1,Mathematics,MATH101,1,FA24,A",
        "Mã SV,Mã học phần,Học kỳ,Điểm\nS1,MATH101,FA24,A",
    ],
)
def test_usual_names_with_a_notice(read, caplog, text):
    assert read(text) == ROW
    assert "in.csv: reading student=" in caplog.text


def test_named_columns(read):
    text = "Report\nwho,a,b,when,x+y,grade\nS1,MATH,101,FA24,A,?"
    assert read(text, column={"student": "WHO", "course": "a+b", "term": "when", "grade": "x+y"}) == ROW
    assert read("student,course,grade\nS1,M,?", "grade", column="grade=") == [("",)]
    assert read("student,a,b\nS1,6,01\nS1,60,1", "course", column="course=a+b") == [("6 01",), ("60 1",)]


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("Student ID,EMPLID,course\n1,2,M", {}, "--column 'student=Student ID' or --column student=EMPLID"),
        ("student,course,grade,grade\n1,M,A,B", {}, "--column grade=grade or --column grade=grade_"),
        ("student,course,subject,catalog\n1,M,A,1", {}, "course=subject+catalog or --column course=course"),
        ("who,what\n1,M", {}, "The columns are 'who', 'what'. Name it with --column student=NAME"),
        ("student,what,grade\n1,M,A", {}, "--column course=NAME"),
        ("type,student,what\nerase,1,M", {}, "--column course=NAME"),
        ("student,course\n1,M", {"column": "grade=mark"}, "not there: 'mark'. The columns are 'student', 'course'"),
        ('{"student": 1, "course": "M"}', {"column": "grade=mark", "name": "a.jsonl"}, "no event has: 'mark'"),
        ("student,course\n1,M", {"where": "campus=N"}, "--where names a column that is not there"),
        ("student,course\n1,M", {"column": "pupil=student"}, "no role 'pupil'"),
        ("student,course\n1,M", {"column": "student"}, "ROLE=NAME"),
        ("student,course\n1,M", {"preset": "sap"}, "banner, peoplesoft"),
        ("student,subject,catalog\n1,MATH,", {}, "a part of the course is blank"),
        ("type,student,course\nenroled,1,M", {}, "the type is unknown"),
        ("type,student,course,note\ndropped,1,M,x", {}, "the type is unknown"),
    ],
)
def test_doubt_is_refused_with_what_to_type(read, text, options, message):
    assert message in read.refusal(text, **options)


def test_a_type_column_makes_a_stream_unless_it_means_something_else(read, caplog):
    assert read.load("type,student,course\ndrop,S1,M").in_file_order
    assert not read.load("type,student,course,hours\nLecture,S1,M,3").in_file_order
    assert "the column 'type' is not read" in caplog.text


def test_a_column_of_roles_is_pointed_out_until_it_is_used(read, caplog):
    text = "student,course,Role\nS1,M,Student\nT1,M,Teacher"
    assert read(text, "student", where="Role=student") == [("S1",)]
    assert "not read" not in caplog.text
    assert len(read(text)) == 2
    assert "--where Role=student" in caplog.text


def test_a_status_column_is_pointed_out_and_read_on_request(read, caplog):
    text = "student,course,Status\nS1,M,Dropped\nS2,M,Late"
    assert read(text, "kind") == [("row",), ("row",)]
    assert "--column status=Status" in caplog.text
    assert "the status is unknown: 'Late' × 1" in read.refusal(text, column="status=Status")
    assert read(text, "kind", column="status=Status", status={"late": "enrolled"}) == [("drop",), ("row",)]


def test_banner(read):
    text = """SFRSTCR_PIDM,SFRSTCR_TERM_CODE,SFRSTCR_RSTS_CODE,SFRSTCR_CRN,SSBSECT_SUBJ_CODE,SSBSECT_CRSE_NUMB,\
SHRTCKG_GRDE_CODE_FINAL,SHRTCKG_SEQ_NO
1,202410,RE,11,MATH,101,B,10
1,202410,RE,11,MATH,101,I,9
2,202410,DD,11,MATH,101,,
3,202410,WL,11,MATH,101,,
4,202410,WC,11,MATH,101,,
5,202410,DW,11,MATH,101,W,
"""
    assert read(text, "kind student grade") == [
        ("drop", "2", ""),
        ("row", "4", "W"),
        ("grade", "5", "W"),
        ("row", "1", "I"),
        ("row", "1", "B"),
    ]


def test_peoplesoft_w_is_wait_listed(read):
    text = """EMPLID,STRM,SUBJECT,CATALOG_NBR,CLASS_NBR,STDNT_ENRL_STATUS,CRSE_GRADE_OFF
01,2248,MATH,  101,7,E," "
01,2248,MATH,  101,8,D," "
02,2248,MATH,  101,7,W," "
"""
    assert read(text, EVERYTHING) == [("row", "01", "MATH101", "", "7"), ("drop", "01", "MATH101", "", "8")]
    assert read(text, "student", status="W=enrolled")[-1] == ("02",)


@pytest.mark.parametrize(
    ("header", "gone"), [("user_id,course_id", "deleted"), ("userSourcedId,classSourcedId", "tobedeleted")]
)
def test_canvas_and_oneroster_leave_teachers_out(read, header, gone):
    text = f"{header},role,status\nS1,M,student,active\nT1,M,teacher,on leave\nS2,M,student,{gone}\n"
    assert read(text, "kind student") == [("row", "S1"), ("drop", "S2")]


def test_where_keeps_some_rows_and_overlooks_faults_in_the_others(read, caplog):
    text = "student,course,grade,campus,level\nS1,M,A,North,1\nS2,M,?,South,1\nS3,M,A,East,1.0\nS4,M,A,East,2\n"
    assert read(text, "student", where={"Campus": ["north", "East"], "level": 1}) == [("S1",), ("S3",)]
    assert read(text, where="campus=West") == []
    assert "No row passes --where" in caplog.text


def test_a_gradebook_has_a_column_per_course(read):
    text = "Student ID,Name,math 101,PHYS101\nS1,Ann,A,\nS2,Bo,NaN,\nS3,Cy,W,B\n"
    assert read(text, "student course grade") == [
        ("S1", "MATH101", "A"),
        ("S3", "MATH101", "W"),
        ("S3", "PHYS101", "B"),
    ]
    assert "line 4: the grade is unknown" in read.refusal(text.replace("W,B", "W,?"))

    titled = "student,term,Algebra,Drawing,Rank\nS1,FA24,A,,1\n"
    assert "--gradebook" in read.refusal(titled)
    assert read(titled, gradebook=True, ignore="rank") == [("S1", "ALGEBRA", "Fall 2024", "A")]


def test_inspect_shows_the_reading_and_the_problems(read, capsys):
    Path("a.csv").write_text("EMPLID,Course,Term,Grade,x\nzed,M,FA24,A,\nzed,M,FA24,B,\nzed,N,SP24,I,\nyan,M,FA24,Q,\n")
    assert main(["inspect", "a.csv"]) == 2
    shown = capsys.readouterr().out
    assert "student=EMPLID, course=Course, term=Term, grade=Grade\n  not read: x" in shown
    assert "3 rows; 1 student, 2 courses" in shown
    assert "Spring 2024 (1), Fall 2024 (2)" in shown
    assert "B: B (1)\n  no band: I (1)" in shown
    assert "1 attempt with different grades" in shown
    assert "line 5: the grade is unknown: 'Q'" in shown
    assert "zed" not in shown
    assert main(["inspect", "a.csv", "--grade-map", "Q=DFW"]) == 0


def test_published_files_need_no_preprocessing(data, read):
    midfield = read(data / "midfield_toy_course.csv")
    assert (len(midfield), midfield[0][1:]) == (5812, ("EDCI2984", "19881", "C"))
    oulad = data / "oulad_studentInfo.csv.gz"
    assert "'Distinction' × 3,024" in read.refusal(oulad)
    results = read(oulad, grade_map="Distinction=A,Pass=Pass,Fail=DFW,Withdrawn=DFW")
    assert (len(results), results[0][1:]) == (32593, ("AAA", "2013J", "Pass"))


def test_a_subject_or_a_year_completes_each_value_that_needs_it(read):
    text = "student,Subject,Course,Year,Semester\n1,MATH,101,2023,01\n1,PHYS,H101,2024,01\n1,CS,CS200,2024,02\n"
    assert read(text, "course term") == [("MATH101", "2023-01"), ("PHYSH101", "2024-01"), ("CS200", "2024-02")]


def test_a_year_alone_is_no_term_and_a_subject_alone_is_a_fault(read):
    assert read("student,course,Year,Semester\n1,A,2023,Fall\n1,B,2024,\n", "term") == [("Fall 2023",), ("",)]
    assert "part of the course" in read.refusal("type,student,Subject,Course\nenrol,1,CS,CS200\nerase,1,CS,\n")


def test_an_event_without_the_named_field_keeps_its_own(read):
    erase = {"type": "erase", "student": "S1", "course": "MATH101"}
    assert read([erase], "kind course", column="course=abbrev+number") == [("erase", "MATH101")]
    half = {"type": "erase", "student": "S1", "abbrev": "MATH"}
    assert "abbrev+number" in read.refusal([half], column="course=abbrev+number")


def test_where_refuses_an_event_that_lacks_its_field(read):
    assert "campus" in read.refusal([{"student": "S1", "course": "C1"}], where="campus=N")


def test_a_grade_under_an_unknown_name_does_not_clear_the_grade(read):
    assert "--column grade=" in read.refusal([{"type": "grade", "student": "S1", "course": "C1", "grd": "A"}])


def test_a_header_of_student_ids_is_not_shown(read):
    assert "S1001" not in read.refusal("Course,Term,S1001,S1002\nMATH101,FA24,A,B\n")


def test_skip_bad_replaces_only_a_list_of_bad_rows(read, tmp_path):
    (tmp_path / "fall.csv").write_text("student,course\n1,A\n")
    assert "write over it" in read.refusal("student,course\n2,B\n", skip_bad="fall.csv")
    assert (tmp_path / "fall.csv").read_text() == "student,course\n1,A\n"
    (tmp_path / "bad.csv").touch(0o664)
    assert read("student,course\n2,B\n,C\n", skip_bad="bad.csv") == read("student,course\n2,B\n", skip_bad="bad.csv")
    assert (tmp_path / "bad.csv").stat().st_mode & 0o777 == 0o600
