import runpy
from pathlib import Path

import polars as pl
import pytest
from school import MARKUP, ROWS, TERMS, group

import rulefeed
from rulefeed.advising.adviser import Adviser
from rulefeed.demo.campus import campus
from rulefeed.explore.catalogue import Catalogue
from rulefeed.results.tables import RuleTable

HOLDOUT = Path(__file__).resolve().parents[2] / "examples" / "advice_holdout.py"


def stored(rows, **settings):
    with rulefeed.Engine("school.db", views=["grades"], **settings) as engine:
        engine.apply(rows)
    return "school.db"


@pytest.fixture
def school(shell):
    return stored(ROWS)


def courses(advice):
    return [row.course for row in advice]


def test_a_suggestion_has_its_rule_its_risk_and_their_counts(shell, school):
    first, second = shell.records(f"advise --state {school} --taken 'math 101=C+'")
    [why], [risk] = first["rules"], first["risks"]
    assert (first["course"], why["antecedent"], why["count"], why["antecedent_count"]) == (
        "MATH102",
        ["MATH101"],
        112,
        112,
    )
    assert (risk["antecedent"], risk["count"], risk["antecedent_count"]) == (["MATH101=C"], 30, 40)
    assert (first["risk"], first["base_risk"], first["ready"]) == (30 / 40, 42 / 112, True)
    assert (second["course"], second["ready"], second["risks"]) == ("MATH201", False, [])
    assert "no evidence" in second["note"]

    text = shell.ok(f"advise --state {school} --taken MATH101=C").out
    assert "Students who got C in MATH101 later got DFW in MATH102: 75% (30/40), base rate 38% (42/112)" in text
    assert "no evidence" in text and "not causes" in text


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


def test_a_retake_has_its_own_rule(shell, school):
    retake = rulefeed.advise(school, taken="MATH102=F")[1]
    assert (retake.course, retake.retake) == ("MATH102", True)
    assert (
        "got DFW in MATH102 later took it again: 29% (12/42)"
        in shell.ok(f"advise --state {school} --taken MATH102=F").out
    )


def test_a_retake_under_way_is_not_suggested(shell):
    state = stored([*ROWS, {"student": "PUPIL-weak-0", "course": "MATH102", "term": TERMS[3]}])
    assert "MATH102" in courses(rulefeed.advise(state, student="PUPIL-weak-1"))
    assert "MATH102" not in courses(rulefeed.advise(state, student="PUPIL-weak-0"))


def test_a_course_is_offered_if_it_ran_in_the_last_year_or_is_named(shell):
    state = stored([*ROWS, {"student": "typo", "course": "ART101", "term": "Fall 2042"}])
    assert courses(rulefeed.advise(state, taken="MATH101")) == ["MATH102", "MATH201"]
    assert courses(rulefeed.advise(state, taken="MATH101", offered="old 100")) == ["OLD100"]


def test_planned_courses_get_their_risks_alone(shell, school):
    ran = shell.ok(f"advise --state {school} --student PUPIL-weak-0 --planned 'TINY100,MATH102,NONE1' --format csv")
    planned = pl.read_csv(ran.out.encode())
    assert planned.select("course", "risk_count", "base_risk", "rule_id").rows() == [
        ("TINY100", None, None, None),
        ("MATH102", 30, 42 / 112, None),
        ("NONE1", None, None, None),
    ]
    assert "the records have no NONE1" in ran.err and "PUPIL" not in ran.out + ran.err


def test_attributes_and_aliases_count(shell):
    profiles = [
        {"type": "profile", "student": row["student"], "attributes": {"mode": "night"}}
        for row in group("weak", 30, ["X=A"])
    ]
    state = stored([*ROWS, *profiles], attributes="mode", aliases="MATH100=MATH101")
    for advice in rulefeed.advise(state, taken="MATH100=A,mode=night"), rulefeed.advise(state, student="PUPIL-weak-0"):
        assert {row.course: row for row in advice}["MATH102"].risks[0]["antecedent"] == ["mode=night"]


def test_no_evidence(shell, school):
    ran = shell.ok(f"advise --state {school} --taken LONE100=A --format json")
    assert ran.out == "[]\n" and "No evidence" in ran.err
    rulefeed.Engine("empty.db").close()
    assert "No evidence" in shell.ok("advise --state empty.db --all --output none.csv").err
    assert pl.read_csv("none.csv").columns[:3] == ["student", "rank", "course"]


def test_everyone_gets_what_each_would_get_and_what_a_plain_search_gives(shell, records):
    state = stored(records)
    for name in ("all.parquet", "all.csv", "all.xlsx", "all.jsonl"):
        shell.ok(f"advise --state {state} --all --output {name}")
    everyone, adviser = pl.read_parquet("all.parquet"), Adviser(Catalogue.of(state))
    assert pl.read_csv("all.csv")["course"].equals(everyone["course"])
    passed = records.filter(~pl.col("grade").is_in(["D", "F", "W"]))
    assert everyone.join(passed, on=["student", "course"]).is_empty()

    risks = list(rulefeed.mine(records, view="outcomes").filter(risks=True))
    assert everyone["risk"].count()
    for student in everyone.drop_nulls("risk")["student"].unique(maintain_order=True).head(15):
        rows = records.filter(student=student).select("course", "grade").rows()
        own = adviser.advise(adviser.stored(student))
        assert list(own) == list(adviser.advise(adviser.typed(map("=".join, rows))))
        assert courses(own) == everyone.filter(student=student)["course"].to_list()
        held = {f"{course}={'DFW' if grade in 'DFW' else grade[0]}" for course, grade in dict(rows[::-1]).items()}
        for row in own:
            applying = {r.id for r in risks if r.consequent == [f"{row.course}=DFW"] and held >= set(r.antecedent)}
            assert {rule["id"] for rule in row.risks} <= applying and len(row.risks) == min(len(applying), 3)


def test_the_ranking_is_that_of_a_plain_sort(shell, records):
    catalogue = Catalogue.of(stored(records))
    adviser, offered = Adviser(catalogue), set(catalogue.listing().filter("offered")["course"])
    paths = RuleTable([catalogue.paths_with_retakes()]).with_measures("confidence_low")
    paths = [(rule.antecedent[0], rule.consequent[0], rule) for rule in paths]
    paths.sort(key=lambda path: (-path[2].confidence_low, path[2].id))
    needs = [(one, then) for one, then, rule in paths if one in offered and rule.count >= 0.9 * rule.consequent_count]
    for seed in range(25):
        taken = dict(records.select("course", "grade").sample(1 + seed % 8, seed=seed).rows())
        failed = {course for course, grade in taken.items() if grade in "DFW"}
        held = {*taken, *(f"{course}=DFW" for course in failed)}
        known = held | {one for one, then in needs if then in taken}
        unready = {then for one, then in needs if one not in known}
        reached = dict.fromkeys(then for one, then, _ in paths if one in held and then in (offered - held) | failed)
        expected = sorted(filter(offered.__contains__, reached), key=unready.__contains__)[:7]
        assert courses(adviser.advise(adviser.typed(taken), top=7)) == expected


@pytest.mark.parametrize(
    ("options", "remedy"),
    [
        ("", "Name one"),
        ("--taken MATH101 --student PUPIL-able-1", "Name one"),
        ("--student PUPIL-nobody", "Check the id"),
        ("--student ''", "Check the id"),
        ("--taken MATH101=Z", "A, B, C, Pass, DFW"),
        ("--taken =B", "MATH101=B"),
        ("--taken MATH101 --top 0", "from 1 to 100"),
        ("--planned ,", "MATH201,PHYS201"),
        ("--all", "--output"),
        ("--all --output school.db", ".csv"),
    ],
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
