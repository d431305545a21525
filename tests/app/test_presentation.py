"""What findings, and forward and fuzzy views, need of the tables and the screen."""

import csv
import json
from pathlib import Path

import jsonschema
import numpy as np
import polars as pl
import pytest

import rulefeed
from rulefeed.demo.campus import campus, planted
from rulefeed.engine.findings.fields import Kind
from rulefeed.engine.results import Rules
from rulefeed.engine.vocabulary import Vocabulary
from rulefeed.live.topic_log import parsed
from rulefeed.results import display, exports, frames
from rulefeed.results.tables import DeltaTable, RuleTable

BOTH = "records.csv --view grades --view fuzzy"


def test_an_outcomes_rule_is_shown_beside_the_base_rate_of_its_course(shell, records):
    [rule] = shell.records("mine records.csv --view outcomes --risks --top 1")
    takers = records.filter(course=rule["consequent"][0].removesuffix("=DFW"))
    grades = takers.unique("student", keep="first")["grade"]
    failed = grades.is_in(["D", "F", "W"]).sum()
    assert rule["base_rate"] == failed / len(grades)
    screen = shell.ok("mine records.csv --view outcomes --risks --top 1").out
    assert f"({failed}/{len(grades)})" in screen
    assert "among the takers of each course" in screen


@pytest.mark.parametrize("view", ["outcomes", "next"])
def test_an_empty_forward_view_says_why(shell, records, view):
    for option in ("--min-support 0.999", "--min-count 900"):
        assert option in shell.ok(f"mine records.csv --view {view} {option}").err
    records.drop("term").write_csv("undated.csv")
    assert "two terms" in shell.ok(f"mine undated.csv --view {view}").err


def test_fuzzy_counts_are_decimals_and_others_stay_whole_beside_them(shell, records):
    apart = {
        rule["id"]: rule for view in ("grades", "fuzzy") for rule in shell.records(f"mine records.csv --view {view}")
    }
    assert any(rule["count"] % 1 for rule in apart.values())
    assert {rule["total"] for rule in apart.values()} <= set(range(590, 601))
    mixed = [
        shell.records(f"mine {BOTH}"),
        json.loads(shell.ok(f"mine {BOTH} --format json").out),
        list(map(vars, rulefeed.mine(records, view=["grades", "fuzzy"]))),
    ]
    for rules in mixed:
        assert {rule["id"]: rule for rule in rules} == apart
        assert {(rule["view"], type(rule["count"])) for rule in rules} == {("grades", int), ("fuzzy", float)}
    for command in ("mine", "replay"):
        rows = csv.DictReader(shell.ok(f"{command} {BOTH} --format csv").out.splitlines())
        assert {(row["view"], "." in row["antecedent_count"]) for row in rows} == {("grades", False), ("fuzzy", True)}
    shell.ok(f"replay {BOTH} --output deltas.parquet")
    assert pl.read_parquet("deltas.parquet")["count"].to_list() == [
        row["count"] for row in shell.records(f"replay {BOTH}")
    ]
    least = [rule for rule in mixed[0] if rule["count"] >= 30]
    assert list(map(vars, rulefeed.mine(records, view=["grades", "fuzzy"]).filter(min_count=30))) == least != mixed[0]


def test_fuzzy_rules_read_as_sentences(shell):
    rows = "".join(
        f"{student},Databases,{score}\n{student},Data Structures,75\n" for student, score in enumerate([90, 85])
    )
    Path("scores.csv").write_text(f"student,course,grade\n{rows}")
    Path("regions.json").write_text('{"Middle": [[70, 1], [80, 1], [81, 0]], "High": [[80, 0], [90, 1]]}')
    options = "scores.csv --view fuzzy --scale percent --membership regions.json --case-sensitive --min-count 1"
    screen = shell.ok(f"replay {options} --all-rules --min-confidence 0.9").out
    assert "Databases is High ⇒ Data Structures is Middle  100% (1.5/1.5)" in screen
    closed = shell.records(f"itemsets {options} --kind closed")
    assert [(len(each["items"]), each["count"], each["support"]) for each in closed] == [(1, 2, 1), (2, 1.5, 0.75)]


def test_a_course_finds_its_intervals(records):
    rules = rulefeed.mine(records, view="ranges", max_length=2)
    expected = [rule for rule in rules if any(item[:7] == "MATH101" for item in rule.antecedent + rule.consequent)]
    assert list(rules.filter(course="math 101")) == expected != []
    assert 0 < len(rules.filter(course="MATH101>=B")) < len(expected)


@pytest.fixture(scope="module")
def troubled():
    """A campus with findings of every kind."""
    return campus(1500, programmes=3, terms=8, effects=planted(programmes=3, terms=8)).drop("programme")


@pytest.mark.parametrize(
    ("kind", "item", "expected", "opening", "ending"),
    [
        (
            Kind.EARLIER,
            "MATH101<=C",
            48.4,
            "After a C or worse in MATH101",
            "24% of similar students: 34 more than the 48",
        ),
        (Kind.EARLIER, "MATH101=DFW", 48.4, "After DFW in MATH101", "24% of similar students: 34 more than the 48"),
        (
            Kind.TOGETHER,
            "CS101",
            48.4,
            "Taken in the same term as CS101",
            "24% of similar students: 34 more than the 48",
        ),
        (Kind.ATTRIBUTE, "a=Y", 48.4, "Among students with a=Y", "24% of similar students: 34 more than the 48"),
        (Kind.SHIFT, "term=FA26", 115.6, "In FA26", "58% in its previous offerings: 34 fewer than the 116"),
    ],
)
def test_a_finding_reads_as_one_sentence(kind, item, expected, opening, ending):
    counts = np.array([[82, 200, 300, 1000, kind, round(1000 * expected), 12_000]], np.int32)
    table = RuleTable([Rules("findings", np.array([[-2, 1]], np.int32), counts, Vocabulary([item, "PHYS201=DFW"]))])
    [finding] = table
    assert display.sentence(vars(finding)) == (
        f"{opening}, 41% (82/200) had DFW in PHYS201, against {ending} expected (95% interval 22 to 46)."
    )
    assert (finding.course, finding.kind, finding.expected) == ("PHYS201", kind.name.lower(), expected)
    assert [finding.excess_low, finding.excess, finding.excess_high] == pytest.approx([70, 82, 94] - np.array(expected))
    assert len(table.filter(risks=True)) == (expected < 82)
    named = finding.factor if kind in (Kind.EARLIER, Kind.TOGETHER) else None
    assert table.rule_items()["course"].to_list() == [named, "PHYS201"]


def test_findings_come_first_by_the_size_of_their_excess(troubled):
    table = rulefeed.mine(troubled, view=["grades", "findings", "outcomes"], attributes="first_gen")
    rules = list(table)
    assert rules == sorted(rules, key=lambda r: (not r.kind, -abs(r.excess or r.lift), -r.count, r.id))
    assert {"earlier", "attribute", None} <= {rule.kind for rule in rules}
    assert all(("excess" in vars(rule)) == (rule.view == "findings") for rule in rules)
    assert list(table[:40]) == rules[:40]
    assert list(table.filter(risks=True)) == [rule for rule in rules if rule.kind and rule.excess > 0]
    assert {rule.view for rule in table.filter(view=["grades", "outcomes"]).filter(risks=True)} == {"outcomes"}
    assert list(table.filter(kind=["shift", "attribute"])) == [r for r in rules if r.kind in ("shift", "attribute")]
    items = table.rule_items()
    assert len(items) == sum(len(rule.antecedent + rule.consequent) for rule in rules)
    assert set(items["course"].drop_nulls()) <= set(troubled["course"])
    assert set(items.filter(pl.col("course").is_null())["item"].str.head(5)) <= {"first", "term="}


def test_findings_go_to_json_and_back_beside_other_views(troubled):
    with rulefeed.Engine(views=["findings", "grades", "fuzzy"], attributes="first_gen") as engine:
        frame = engine.apply(troubled).to_polars()
        assert engine.apply([]).to_polars().columns == frame.columns
    lines = exports.json_lines(frame).splitlines()
    assert list(map(json.loads, lines)) == list(frames.rows(frame))
    assert DeltaTable(frames.deltas_of(parsed(lines))).to_polars().equals(frame)
    schema = json.loads((Path(__file__).parents[2] / "docs/schemas/delta.schema.json").read_text())
    for row in frames.rows(frame.unique(["view", "kind"])):
        jsonschema.validate(row, schema)


def test_the_screen_leads_with_findings_and_top_is_for_each_view(shell, troubled):
    troubled.write_csv("troubled.csv")
    views = "troubled.csv --view next --view findings --view outcomes"
    tables = shell.ok(f"mine {views} --top 2").out.strip().split("\n\n")
    assert [table.split(":")[0] for table in tables] == ["findings", "next", "outcomes"]
    assert [len(table.splitlines()) for table in tables] == [4, 6, 6]  # with the headings, and what is left out
    assert len(shell.records(f"mine {views} --top 2")) == 2
    assert {rule["kind"] for rule in shell.records("mine troubled.csv --kind earlier")} == {"earlier"}
    assert "together" in shell.refusal("mine troubled.csv --kind apart")
    risks = shell.ok(f"mine {views} --risks").out
    assert "similar students" in risks and "outcomes" not in risks


def test_a_rule_and_its_mirror_image_share_a_row(shell):
    Path("baskets.dat").write_text("a b\n" * 6 + "a\n" * 2 + "c d\n" * 2 + "d\n" * 6)
    _, _, _, *rows = shell.ok("mine baskets.dat --min-count 2 --all-rules").out.strip().splitlines()
    assert [row.split() for row in rows] == [
        ["b", "a", "100%", "(6/6)", "50%", "(8/16)", "2.00", "75%"],
        ["c", "d", "100%", "(2/2)", "50%", "(8/16)", "2.00"],
    ]
    assert len(shell.records("mine baskets.dat --min-count 2 --all-rules")) == 3


def test_with_no_findings_it_says_why(shell):
    rows = "".join(f"S{student},MATH101,Fall 2020,{'F' if student < 7 else 'A'}\n" for student in range(30))
    Path("few.csv").write_text(f"student,course,term,grade\n{rows}")
    assert "only 7 DFWs in these records" in shell.ok("mine few.csv --view findings").err
    Path("few.csv").write_text("student,course,term,grade\n" + rows.replace(",F\n", ",B\n"))
    assert "nobody has a D" in shell.ok("mine few.csv --view findings").err
