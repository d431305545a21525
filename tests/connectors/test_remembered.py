"""The reading options that a state remembers."""

from pathlib import Path

import pytest

from rulefeed.state.reader import Reader

TWO = "institution,student,login,course,term\nNorth,1,a,M,FA24\nNorth,2,b,M,SP25\nSouth,1,c,N,FA24\nSouth,2,d,N,SP25\n"


@pytest.fixture
def replay(shell):
    Path("a.csv").write_text(TWO)
    return lambda rest: shell(f"replay --state s.db --view courses {rest}")


def attempts():
    with Reader("s.db") as reader, reader.transaction():
        return sorted(reader.transcripts().frame().select("student", "course").rows())


@pytest.mark.parametrize(
    "options", ["--column student=institution+student", "--where institution=North", "--column student=login"]
)
def test_options_that_are_left_out_still_hold(replay, options):
    assert replay(f"a.csv {options}").code == 0
    first = attempts()
    Path("b.csv").write_text(TWO + TWO.splitlines()[1])
    assert replay("b.csv --min-count 2").code == 0
    assert attempts() == first


@pytest.mark.parametrize(
    ("first", "then"),
    [
        ("--column student=institution+student", "--column student=student"),
        ("--ignore institution", "--column student=institution+student"),
        ("--column student=login", "--column student=student"),
        ("--ignore institution", "--column student=login"),
        ("--ignore institution", "--column course=login"),
        ("--ignore institution", "--column term="),
        ("--where institution=North", "--where institution=South"),
    ],
)
def test_a_change_that_the_records_cannot_honour_is_refused(replay, first, then):
    assert replay(f"a.csv {first}").code == 0
    before, refused = attempts(), replay(f"a.csv {then}")
    assert (refused.code, "into a new state" in refused.err, attempts()) == (2, True, before)


def test_a_filter_on_a_column_with_a_role_holds_for_one_run(replay):
    assert replay("a.csv --column student=institution+student --where institution=North --where term=FA24").code == 0
    assert replay("a.csv --where institution=South").code == 0
    assert attempts() == [("North 1", "M"), ("South 1", "N"), ("South 2", "N")]


@pytest.mark.parametrize("option", ["--column type=", "--ignore type"])
def test_a_type_that_was_left_unread_is_read_in_the_next_input(replay, option):
    Path("b.csv").write_text("type,student,course\nLecture,1,M\nLecture,2,M\n")
    Path("c.csv").write_text("type,student,course\ndrop,1,M\n")
    assert (replay(f"b.csv {option}").code, replay("c.csv").code, attempts()) == (0, 0, [("2", "M")])


def test_an_input_without_the_remembered_columns_is_read_by_its_own(replay):
    assert replay("a.csv --column student=login --where institution=North").code == 0
    assert "--where institution=North, which this state remembers" in replay("a.csv").err
    Path("b.csv").write_text("Student ID,course\nz,P\n")
    assert replay("b.csv").code == 0
    assert attempts() == [("a", "M"), ("b", "M"), ("z", "P")]
    Path("c.csv").write_text("type,student\nerase,a\n")
    assert "Add its 'institution'" in replay("c.csv").err
