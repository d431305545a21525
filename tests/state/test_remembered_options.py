"""Two institutions whose students have the same ids."""

import lzma
from pathlib import Path

import polars as pl
import pytest

import rulefeed

ROWS = pl.DataFrame(
    {"institution": school, "student": f"S{number}", "course": course, "term": "Fall 2015", "grade": "A"}
    for school in ("North", "South")
    for number in range(5)
    for course in (f"{school}1", "MATH101")
)
JOINED, NORTH = {"column": "student=institution+student"}, {"where": "institution=North"}


def students(state="s.db", rows=(), **options):
    with rulefeed.Engine(state, **options) as engine:
        engine.apply(rows)
        return engine.attempts()["student"].n_unique(), len(engine.attempts())


@pytest.fixture(autouse=True)
def file(shell):
    ROWS.write_csv("rows.csv")
    ROWS.with_columns(grade=pl.lit("B")).write_csv("later.csv")


@pytest.mark.parametrize(
    ("option", "expected"), [("--column student=institution+student", (10, 20)), ("--where institution=North", (5, 10))]
)
def test_a_later_run_that_names_none_reads_rows_as_before(shell, option, expected):
    shell.ok(f"replay rows.csv --state s.db --view courses {option}")
    shell.ok("replay rows.csv --state s.db --min-count 3")
    shell.ok("replay later.csv --state s.db")
    assert students(rows=ROWS) == expected


@pytest.mark.parametrize(
    ("first", "second"),
    [(JOINED, {"column": "student=student"}), (NORTH, {"where": "institution=South"}), ({}, JOINED)],
)
def test_a_change_that_the_records_cannot_honour_is_refused(first, second):
    before = students(rows=ROWS if first else ROWS.head(10).drop("institution"), views="courses", **first)
    with pytest.raises(rulefeed.SettingsError, match="new state"):
        students(rows=ROWS, **second)
    assert students() == before


def test_a_source_without_the_filtered_column_feeds_the_same_state():
    students(rows=ROWS, views="courses", **NORTH)
    assert students(rows=[{"student": "S9", "course": "MATH101"}]) == (6, 11)
    assert students(rows=ROWS) == (6, 11)


def test_a_state_with_no_records_is_not_bound():
    students(rows=ROWS, views="courses", **NORTH)
    assert students(rows=[{"type": "erase", "student": f"S{n}", "institution": "North"} for n in range(5)]) == (0, 0)
    assert students(rows=ROWS, where="institution=South") == (5, 10)


def test_a_migrated_state_learns_the_options_that_are_first_named():
    Path("s.db").write_bytes(lzma.decompress(Path(__file__).with_name("format_1.db.xz").read_bytes()))
    before, _ = students(rows=[{"student": "PLAIN", "course": "MATH101"}], views="courses")
    assert students(rows=ROWS, **JOINED)[0] == students(rows=ROWS)[0] == before + 10


def test_a_later_input_from_another_institution_with_the_same_ids_is_asked_about(shell):
    north, south = ROWS.partition_by("institution")
    north.write_csv("north.csv")
    south.write_csv("south.csv")
    shell.ok("replay north.csv --state s.db --view courses")
    for line in ("replay south.csv --state s.db", "replay south.csv --state s.db --dry-run"):
        assert "already has 5 of these student id(s)" in shell.refusal(line)
    with pytest.raises(rulefeed.InputError, match="student=institution\\+student"):
        students(rows=south)
    assert students(rows=north) == (5, 10)

    east = north.with_columns(institution=pl.lit("East"), student="E" + pl.col("student"))
    assert students(rows=east) == students(rows=east) == (10, 20)
    shell.ok("replay south.csv --state s.db --ignore institution")
    assert students() == (10, 25)


def test_a_student_may_come_from_one_site_and_later_from_another():
    north, south = ROWS.rename({"institution": "campus"}).partition_by("campus")
    students(rows=north, views="courses")
    assert students(rows=south) == (5, 15)
