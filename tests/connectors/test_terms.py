"""The order of an input's terms: inferred, shown, refused, or given by a calendar."""

import re
import shlex
from pathlib import Path

import pytest

import rulefeed
from rulefeed.engine.records import terms

CASES = Path(__file__).parents[1] / "cases" / "terms"


def courses_in_order(read, name, **options):
    rows = read([CASES / f"{name}.csv"], "course term", **options)
    order = rulefeed.Engine(views=["courses"], **options).settings.term_order
    rank = terms.ranks([term for _, term in rows], order)
    return [course for _, (course, _) in sorted(zip(rank, rows, strict=True))]


@pytest.mark.parametrize(
    ("name", "options", "courses"),
    [
        ("academic-year", {}, "FIRST1 SECOND2 THIRD3"),
        ("semester-before-year", {}, "FIRST1 SECOND2 THIRD3"),
        ("season-letters", {"term_order": "H,E,A"}, "FIRST1 SECOND2 THIRD3"),
        ("southern", {"term_order": "Autumn,Spring"}, "FIRST1 SECOND2 THIRD3"),
        ("year-of-study", {}, "M101 M102 M201"),
        ("vietnamese-summer", {"scale": "ten"}, "IT001 IT002 IT004 IT003"),
    ],
)
def test_order(read, name, options, courses):
    assert courses_in_order(read, name, **options) == courses.split()


def test_an_academic_year_is_known_in_columns_that_the_user_joins(read):
    labels = read([CASES / "academic-year.csv"], "term", column="term=Semester+Academic Year")
    assert labels == [("Fall AY2023",), ("Spring AY2023",), ("Fall AY2024",)]


def test_the_order_is_shown_in_one_line(shell):
    shown = shell.ok(f"mine {CASES}/southern.csv").err
    assert "Terms in order: Spring 2023, Fall 2023, Fall 2024. If that is wrong, give --terms FILE." in shown
    assert "not read" not in shell.ok(f"inspect {CASES}/academic-year.csv").out


@pytest.mark.parametrize(
    "calendar",
    [
        "Spring 2023,2023-07-24\nAutumn 2023,2023-02-27\nAutumn 2024,2024-02-26\n",
        "\ufeffEnd;Start date;Term\nx;2023/7/24;SP23\nx;2023-02-27 00:00;FA23\n\nx;20240226;FA24\n",
    ],
)
def test_a_calendar_settles_the_order_and_a_state_keeps_it(shell, calendar):
    Path("terms.csv").write_text(calendar)
    right = "Terms in order: Fall 2023, Spring 2023, Fall 2024.\n"
    assert right in shell.ok(f"replay {CASES}/southern.csv --terms terms.csv --view next --state s.db").err
    Path("terms.csv").unlink()
    assert right in shell.ok(f"replay {CASES}/southern.csv --state s.db").err
    Path("more.csv").write_text("student,course,term\nb,X,Fall 2024\nb,Y,Spring 2024\n")
    refused = shell("replay more.csv --state s.db").err
    assert "line 3: the term has no known place in time: 'Spring 2024' × 1" in refused
    assert "calendar that --terms names" in refused
    shell.ok("replay more.csv --state s.db --term-order Autumn,Spring")


@pytest.mark.parametrize("calendar", ["Fall 2023,01/02/2023", "Fall 2023", "FA23,2023-09-01\nFA23,2023-09-02", ""])
def test_a_faulty_calendar_is_refused(shell, calendar):
    Path("terms.csv").write_text(calendar)
    assert "Error: --terms terms.csv: " in shell(f"mine {CASES}/southern.csv --terms terms.csv").err


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ((CASES / "one-odd-term.csv").read_text(), ["Spring/Summer 2003"]),
        ((CASES / "season-letters.csv").read_text(), ["2023A", "2024H", "2024A"]),
        ("student,course,term\na,A,IT1994\na,B,S22004\na,C,FA2002\na,D,SP2003\n", ["IT1994", "S22004"]),
    ],
    ids=["one odd term", "season letters", "several kinds"],
)
def test_only_the_odd_terms_are_bad_rows_and_the_remedy_works_when_typed(shell, text, named):
    Path("a.csv").write_text(text)
    refused = shell("mine a.csv --view next")
    assert (refused.code, re.findall("'([^']*)' × 1", refused.err)) == (2, named)
    shell.ok("mine a.csv --view next " + shlex.join(shlex.split(re.search("--term-order .*", refused.err)[0])))
    assert shell("inspect a.csv").code == 2
    shell.ok("mine a.csv --view next --skip-bad bad.csv")
    assert len(Path("bad.csv").read_text().splitlines()) == 1 + len(named)


def test_dates_that_may_begin_with_the_day_are_offered_no_order(shell):
    Path("a.csv").write_text("student,course,term\na,A,01/09/2023\na,B,08/01/2024\na,C,02/09/2024\n")
    refusal = shell.refusal("mine a.csv --view next")
    assert "--terms FILE" in refusal and "--term-order '" not in refusal


@pytest.mark.parametrize("command", ["mine", "replay", "itemsets"])
def test_a_view_that_needs_no_order_asks_for_none(shell, command):
    shell.ok(f"{command} {CASES}/one-odd-term.csv --view courses")
