import re
import runpy
from collections import Counter, defaultdict
from itertools import pairwise
from pathlib import Path

import polars as pl
import pytest
from school import MARKUP, ROWS, TERMS, group

import rulefeed
from rulefeed.advising.adviser import Adviser
from rulefeed.advising.risks import Forecaster
from rulefeed.demo.campus import campus
from rulefeed.state.reader import Reader

HOLDOUT = Path(__file__).resolve().parents[2] / "examples" / "advice_holdout.py"


def stored(rows, state="school.db", views=("findings",), **settings):
    with rulefeed.Engine(state, views=views, **settings) as engine:
        engine.apply(rows)
    return state


def adviser_of(state):
    with Reader(state) as reader:
        return Adviser(Forecaster.of(reader))


@pytest.fixture
def school(shell):
    return stored(ROWS)


@pytest.fixture(scope="module")
def small_campus(tmp_path_factory):
    records = campus(3000, seed=5, programmes=4, terms=14).drop("programme")
    state = stored(records, tmp_path_factory.mktemp("advice") / "campus.db")
    return records, state, adviser_of(state)


def courses(advice):
    return [row.course for row in advice]


def test_a_suggestion_has_its_rule_its_risk_and_their_counts(shell, school):
    [first] = shell.records(f"advise --state {school} --taken 'math 101=C+'")
    [why] = first["rules"]
    assert (first["course"], why["antecedent"], why["count"], why["antecedent_count"]) == (
        "MATH102",
        ["MATH101"],
        52,
        112,
    )
    assert (first["base_risk"], first["ready"]) == (42 / 112, True)
    weak, able = (rulefeed.advise(school, taken=f"MATH101={grade}")[0].risk for grade in "CA")
    assert weak > 0.6 > first["risk"] > 0.4 > able

    text = shell.ok(f"advise --state {school} --taken MATH101=C").out
    assert "Of those who went on after MATH101, 46% (52/112) took MATH102 in their next term." in text
    assert "38% (42/112) ended in DFW" in text and "not causes" in text


@pytest.mark.parametrize(
    ("taken", "expected"),
    [
        ("MATH101=A,MATH102=B", ["MATH201"]),
        ("MATH101=A,MATH102", ["MATH201"]),
        ("MATH101=A,MATH102=dfw", ["MATH102", "MATH201"]),
        ("MATH101=A,MATH102=F,MATH102=C", ["MATH201"]),
        ({"MATH101": "A", "MATH102": None, "MATH201": "B"}, []),
        (["ART101=B"], [MARKUP.upper()]),
        (["ART101=B", MARKUP], []),
    ],
)
def test_only_what_is_still_to_be_passed_is_suggested(school, taken, expected):
    assert courses(rulefeed.advise(school, taken=taken)) == expected


def test_a_needed_retake_comes_first_and_nothing_far_ahead_follows(small_campus):
    records, _, adviser = small_campus
    first, second, *rest = adviser.advise(adviser.typed("MATH101=F"))
    assert (first.course, first.retake, second.course, second.retake) == ("MATH101", True, "MATH102", False)
    assert all(row.course[-3] == "1" for row in rest) and len(rest) == 3

    again = records.filter(~pl.struct("student", "course").is_first_distinct(), course="MATH101")
    assert first.base_risk == again["grade"].is_in(["D", "F", "W"]).mean()
    assert second.risks[0]["factor"] == "MATH101" and "After a C or worse in MATH101" in second.reasons[0]


def test_a_record_of_failures_is_a_high_risk_anywhere(small_campus):
    records, _, adviser = small_campus
    names = records["course"].unique(maintain_order=True).head(25)
    failing, able = (adviser.typed(dict.fromkeys(names, grade)) for grade in "FA")
    assert adviser.advise(failing, planned="BIOL450")[0].risk > 0.7
    assert adviser.advise(able, planned="BIOL450")[0].risk < 0.03


def test_a_retake_under_way_is_not_suggested(shell):
    state = stored([*ROWS, {"student": "PUPIL-weak-0", "course": "MATH102", "term": TERMS[3]}])
    assert "MATH102" in courses(rulefeed.advise(state, student="PUPIL-weak-1"))
    assert "MATH102" not in courses(rulefeed.advise(state, student="PUPIL-weak-0"))


def test_a_course_is_offered_if_it_ran_in_the_last_year_or_is_named(shell):
    state = stored([*ROWS, {"student": "typo", "course": "ART101", "term": "Fall 2042"}])
    assert courses(rulefeed.advise(state, taken="MATH101")) == ["MATH102"]
    assert courses(rulefeed.advise(state, taken="MATH101", offered="old 100")) == ["OLD100"]


def test_planned_courses_get_their_risks_and_flags(shell, school):
    plan = "TINY100,MATH102,MTAH201,MATH201,MATH101"
    ran = shell.ok(f"advise --state {school} --taken MATH101=C --planned {plan} --format csv")
    planned = pl.read_csv(ran.out.encode())
    assert planned["base_risk"].to_list() == [None, 42 / 112, None, None, None]
    assert planned["risk"].is_between(0, 1, "none").all() and not planned["rule_id"].count()
    tiny, usual, misspelt, ahead, passed = planned["flags"]
    assert tiny == "The records have no such course, or too few took it." and not usual
    assert "Did you mean MATH201" in misspelt and "first took MATH102" in ahead and "passed already" in passed
    assert "the records have no TINY100, MTAH201" in ran.err


def test_aliases_count_and_attributes_never_do(shell):
    profiles = [
        {"type": "profile", "student": row["student"], "attributes": {"mode": "night"}}
        for row in group("weak", 30, ["X=A"])
    ]
    state = stored([*ROWS, *profiles], attributes="mode", aliases="MATH100=MATH101")
    assert [rule.factor for rule in rulefeed.rules(state) if rule.kind == "attribute"] == ["mode=night"]
    assert list(rulefeed.advise(state, taken="MATH100=C,mode=night")) == list(rulefeed.advise(state, taken="MATH101=C"))


def test_a_state_without_findings_gives_the_same_advice(shell, small_campus):
    records, state, _ = small_campus
    plain = stored(records, views=["courses"])
    assert list(rulefeed.advise(plain, taken="MATH101=C")) == list(rulefeed.advise(state, taken="MATH101=C"))


def test_no_evidence(shell, school):
    ran = shell.ok(f"advise --state {school} --taken LONE100=A --format json")
    assert ran.out == "[]\n" and "No evidence" in ran.err
    rulefeed.Engine("empty.db").close()
    assert "No evidence" in shell.ok("advise --state empty.db --all --output none.csv").err
    assert pl.read_csv("none.csv").columns[:3] == ["student", "rank", "course"]
    assert 0 < rulefeed.advise("empty.db", planned="MATH101")[0].risk < 1


def test_current_students_get_what_each_would_get_alone(shell, small_campus, monkeypatch):
    monkeypatch.setattr("rulefeed.advising.adviser._ROWS", 10_000)
    records, state, adviser = small_campus
    for name in ("all.parquet", "all.csv"):
        shell.ok(f"advise --state {state} --all --output {name}")
        assert Path(name).stat().st_mode & 0o077 == 0
    everyone = pl.read_parquet("all.parquet")
    assert pl.read_csv("all.csv")["course"].equals(everyone["course"])
    assert everyone.join(records.filter(~pl.col("grade").is_in(["D", "F", "W"])), on=["student", "course"]).is_empty()
    current = set(
        records.filter(pl.col("term").is_in(records["term"].unique(maintain_order=True)[-2:].implode()))["student"]
    )
    assert len(current) / 2 < everyone["student"].n_unique() and set(everyone["student"]) <= current

    for student in everyone["student"].unique(maintain_order=True).gather_every(150):
        rows = records.filter(student=student).select("course", "grade", "term").rows()
        own = rulefeed.advise(state, student=student)
        assert list(own) == list(adviser.advise(adviser.typed(map(" ".join, rows))))
        assert own.to_polars()["course", "risk"].equals(everyone.filter(student=student)["course", "risk"])


def test_the_cited_counts_are_those_of_the_very_next_term(small_campus):
    records, _, adviser = small_campus
    terms, went_on, then = defaultdict(dict), Counter(), Counter()
    for student, course, term, is_first in records.select(
        "student", "course", "term", is_first=pl.struct("student", "course").is_first_distinct()
    ).rows():
        terms[student].setdefault(term, []).extend([course] * is_first)
    for own in map(list, map(dict.values, terms.values())):
        for now, following in pairwise(own):
            went_on.update(now)
            then.update((one, other) for one in now for other in following)
    advice = adviser.advise(adviser.typed("BIOL101=B,BIOL111=A,BIOL102=B,BIOL112=C"), top=8)
    assert courses(advice)[:2] in (["BIOL201", "BIOL211"], ["BIOL211", "BIOL201"]) and len(advice) == 8
    for rule in (rule for row in advice for rule in row.rules):
        [before], [course] = rule["antecedent"], rule["consequent"]
        assert (rule["count"], rule["antecedent_count"]) == (then[before, course], went_on[before])
        assert before in ("BIOL102", "BIOL112")


@pytest.mark.parametrize(
    "text",
    [
        "MATH101=B+,BIOL101=F,CS101",
        "math 101 b+ biol 101 f cs 101",
        "MATH101: B+; BIOL101: F; CS101",
        "MATH101, B+, BIOL101, F, CS101",
        "MATH101 B+\r\n\r\n  BIOL101 (F)\nCS101\n",
        "MATH101\tB+\nBIOL101\tF\nCS101\t",
        "MATH\t101\tCalculus I\tB+\nBIOL\t101\tCells, tissues\tF\nCS101",
        "Course\tTitle\tCredits\tFinal grade\nMATH 101\tCalculus A\t4\tB+\nBIOL 101\tA\t3\tF\nCS 101\tProgramming\t3\t",
        "course,term,grade\nMATH101,Fall 2019,B+\nBIOL101,Fall 2019,F\nCS101,Spring 2020,",
        "Fall 2019\nMATH101 B+\nBIOL101 F\nSpring 2020: CS101",
        "1. MATH-101 - B+\n2. BIOL-101 - F\n• CS-101",
        "MATH101 B+ and BIOL101 F. CS101",
        'Course,Title,Credits,Grade\nMATH101,"Calculus, I",4,B+\nBIOL101,Cells,3,F\nCS101,Programming,3,',
        "Course\tSection\tMidterm grade\tFinal grade\nMATH101\tLEC01\tA\tB+\nBIOL101\tLEC02\tC\tF\nCS101\tLEC01\tB\t",
        "MATH101\tBIOL101\tCS101\nB+\tF\t",
    ],
)
def test_a_transcript_is_understood_however_it_is_typed(small_campus, text):
    understood = small_campus[2].typed(text).understood
    assert [(entry.course, entry.grade) for entry in understood] == [
        ("MATH101", "B+"),
        ("BIOL101", "F"),
        ("CS101", None),
    ]
    assert [entry.term for entry in understood] == (
        ["Fall 2019"] * 2 + ["Spring 2020"] if "Fall" in text else [None] * 3
    )


@pytest.mark.parametrize(
    ("text", "problem", "suggestion"),
    [
        ("MATH101=B, MTAH201=A", "MTAH201", "MATH201"),
        ("math 101 b, mtah 201 a", "mtah 201", "MATH201"),
        ("MATH101 B A", "A", None),
        ("MATH101\tB\tMTAH201", "MTAH201", "MATH201"),
        ("MATH101\tCalculus\t4\tB\nMTAH201\tAlgebra\t4\tA", "MTAH201", "MATH201"),
        ("MATH101 B\nCS101 Programming 3.0 A", "Programming 3.0 A", None),
    ],
)
def test_half_a_transcript_gets_no_advice(small_campus, text, problem, suggestion):
    with pytest.raises(rulefeed.InputError, match="Understood: MATH101 B") as refusal:
        small_campus[2].typed(text)
    [(found, _, suggestions)] = refusal.value.problems
    assert (found, suggestions) == (problem, [suggestion] if suggestion else [])


def test_neither_a_longer_name_nor_an_attribute_swallows_part_of_a_transcript(shell):
    rows = [row | {"mode": "night"} for row in [*ROWS, *group("lab", 20, ["MATH101B=A"])]]
    state = stored(rows, attributes="mode")
    for text in ("MATH101 B, MATH101B A", "MATH101\tB\nMATH 101B\tA", "mode=late night MATH101=B MATH101B=A"):
        understood = rulefeed.advise(state, taken=text).understood
        assert [(entry.course, entry.grade) for entry in understood] == [("MATH101", "B"), ("MATH101B", "A")]


def test_a_plan_needs_no_commas_and_names_only_the_closest_prerequisites(small_campus):
    adviser = small_campus[2]
    near, far = adviser.advise(adviser.typed("MATH101=B"), planned="math 102 and MATH401")
    assert (near.course, near.flags, far.course) == ("MATH102", [], "MATH401")
    assert re.fullmatch(r"It is far ahead: .* first took (MATH3\d\d,? ){3}and \d+ more\.", far.flags[0])


def test_a_course_from_elsewhere_counts_toward_the_standing(small_campus):
    adviser = small_campus[2]
    risks = [adviser.advise(adviser.typed(f"MATH101=B,other={grade},other={grade}"))[0].risk for grade in "AF"]
    assert 2 * risks[0] < risks[1]


@pytest.mark.parametrize(
    ("options", "remedy"),
    [
        ("", "Name one"),
        ("--taken MATH101 --student PUPIL-able-1", "Name one"),
        ("--student PUPIL-nobody", "Check the id"),
        ("--student ''", "Check the id"),
        ("--taken MATH101=Z", "A, B, C, Pass, DFW"),
        ("--taken =B", "MATH101=B"),
        ("--taken TINY100=A", "write 'other'"),
        (f"--taken {'MATH101,' * 2001}", "2,000 words at most"),
        ("--taken MATH101 --top 0", "from 1 to 100"),
        ("--planned ,", "MATH201,PHYS201"),
        ("--all", "--output"),
        ("--all --output school.db", ".csv"),
    ],
    ids=lambda text: text[:30],
)
def test_refusals(shell, school, options, remedy):
    message = shell.refusal(f"advise --state {school} {options}")
    assert remedy in message and "PUPIL" not in message


def test_advice_beats_the_most_popular_courses_on_the_campus():
    records = campus(2000, seed=3, programmes=10, terms=10).drop("programme")
    rates = runpy.run_path(str(HOLDOUT))["hit_rates"](records, records["term"][-1], 5)
    assert rates["rulefeed"][0] > 0.9 > 0.6 > rates["most popular"][0]


def test_advice_beats_the_most_popular_module_on_oulad(data):
    example = runpy.run_path(str(HOLDOUT))
    rates = example["hit_rates"](example["oulad"](data / "oulad_studentInfo.csv.gz"), "2014J", 1)
    assert rates["rulefeed"][0] > 2 * rates["most popular"][0] > 0
