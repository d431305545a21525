import subprocess
import sys
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import rulefeed

pytest.importorskip("sklearn")

STUDENTS = [f"S{number:04}" for number in range(400)]
FAILS = np.random.default_rng(0).random(400) < 0.3
NOISE = np.random.default_rng(1).random(400) < 0.5


def results(course, term, fails):
    return pl.DataFrame({"student": STUDENTS, "course": course, "term": term, "grade": np.where(fails, "F", "A")})


def asked(tree):
    return " ".join(condition for rule in tree for condition in rule.antecedent)


def test_an_earlier_result_that_decides_the_outcome_is_found():
    rows = pl.concat([results("M1", "2020", FAILS), results("N1", "2020", NOISE), results("P2", "2021", FAILS)])
    tree = rulefeed.tree(rows, target="p2=dfw")
    assert (tree.accuracy, tree.auc) == (1, 1)
    assert tree.baseline == pytest.approx(1 - FAILS.mean(), abs=0.01)
    assert "M1" in asked(tree)
    assert sorted((rule.consequent, rule.confidence) for rule in tree) == [(["P2=DFW"], 0), (["P2=DFW"], 1)]
    assert (sum(tree["antecedent_count"]), sum(tree["held_out_antecedent_count"])) == (300, 100)
    assert sum(tree["count"]) + sum(tree["held_out_count"]) == FAILS.sum()


def test_nothing_from_the_outcomes_term_or_later_is_used():
    honest = [results("N1", "2020", NOISE), results("P2", "2021", FAILS)]
    telling = [results(course, term, FAILS) for course, term in [("SAME1", "2021"), ("LATE1", "2022"), ("NONE1", "")]]
    telling += [results("N1", "2022", FAILS), results("P2", "2022", ~FAILS).filter(FAILS)]
    telling += [results("P2", "2020", FAILS).with_columns(grade=pl.lit("I")).filter(FAILS)]
    tree = rulefeed.tree(pl.concat(honest + telling), target="P2")
    assert tree.to_polars().equals(rulefeed.tree(pl.concat(honest), target="P2").to_polars())
    assert tree.auc < 0.65


def test_a_column_is_predicted_from_the_first_terms_of_those_who_had_as_many():
    """Leavers have no second term, and the outcome's column has a name that would be read as the grade."""
    rows = pl.concat([results("N1", "2020", NOISE), results("M2", "2021", NOISE).filter(~FAILS | NOISE)])
    outcomes = pl.DataFrame({"student": STUDENTS, "result": np.where(FAILS, "F", "P")})
    tree = rulefeed.tree(rows.drop("grade").join(outcomes, on="student"), target="result")
    assert (len(tree), tree.auc) == (1, 0.5)
    later = rulefeed.tree(rows, target="result", outcomes=outcomes, first_terms=2)
    assert "did not take" not in asked(later)
    assert sum(later["antecedent_count"]) + sum(later["held_out_antecedent_count"]) == (~FAILS | NOISE).sum()


def test_an_outcome_that_came_within_the_first_terms_is_left_out():
    rows = pl.concat([results("N1", "Spring 2020", NOISE), results("N2", "Fall 2020", NOISE)])
    when = np.resize(["SU20", "FA20", "Spring 2021", "Fall 2023"], 400)
    degrees = pl.DataFrame({"student": STUDENTS, "degree": "yes", "when": when}).head(200)
    tree = rulefeed.tree(
        rows, target="degree=yes", outcomes=degrees, outcome_term="when", otherwise="no", first_terms=2
    )
    assert sum(tree["count"]) + sum(tree["held_out_count"]) == 100
    assert sum(tree["antecedent_count"]) + sum(tree["held_out_antecedent_count"]) == 300


@pytest.mark.parametrize(("site", "other", "asked_for"), [(1001.0, 1002.0, "1001"), ("Gießen", "Ulm", "gießen")])
def test_where_picks_the_same_rows_of_the_outcomes_as_of_the_records(site, other, asked_for):
    rows = results("M1", "2020", FAILS).with_columns(site=pl.lit(site))
    ours = pl.DataFrame({"student": STUDENTS, "left": np.where(FAILS, "yes", "no"), "site": site})
    theirs = pl.DataFrame({"student": [STUDENTS[0], ""], "left": "unknown", "site": other})
    tree = rulefeed.tree(rows, target="left", outcomes=pl.concat([ours, theirs]), where={"site": asked_for})
    assert tree.to_polars().equals(rulefeed.tree(rows, target="left", outcomes=ours).to_polars())


def test_counts_of_a_few_students_are_left_out(shell):
    """Of 370 students with an A, 6 go on to fail. All 30 others do."""
    number = np.arange(400)
    pl.concat([results("M1", "2020", number < 30), results("P2", "2021", number < 36)]).write_csv("rows.csv")
    line = "tree rows.csv --target P2=DFW --max-depth 1"
    (safe, risky), (shown_safe, shown_risky) = (
        sorted(shell.records(f"{line} --min-count {least}"), key=lambda rule: -rule["antecedent_count"])
        for least in (1, 10)
    )
    assert 0 < safe["count"] < 10 and 0 < safe["held_out_count"] < 10 and risky["held_out_antecedent_count"] < 10
    assert shown_safe == safe | dict.fromkeys(["count", "support", "confidence", "lift", "held_out_count"])
    assert shown_risky == risky | dict.fromkeys(["held_out_count", "held_out_antecedent_count"])
    ran = shell.ok(f"{line} --plot tree.svg")
    for text in (ran.out, Path("tree.svg").read_text()):
        assert f"under 10 of {safe['antecedent_count']}" in text
        assert f"({safe['count']}/" not in text
    assert "too few" in ran.out and "--min-count" in ran.err


def test_the_command_prints_draws_and_exports(shell, records):
    records.sample(fraction=1, shuffle=True, seed=0).write_csv("shuffled.csv")
    shell.ok("replay records.csv --state campus.db --view courses")
    options = "--target MATH102 --min-count 25 --max-depth 5"
    rules = shell.records(f"tree records.csv {options}")
    assert rules == shell.records(f"tree shuffled.csv {options}") == shell.records(f"tree --state campus.db {options}")
    assert min(rule["antecedent_count"] for rule in rules) >= 25
    assert rules != shell.records(f"tree records.csv {options} --seed 1")
    screen = shell.ok(f"tree records.csv {options} --plot tree.svg").out
    assert f"majority baseline {rules[0]['tree_baseline']:.1%}" in screen
    assert "MATH101" in screen
    assert "MATH101" in Path("tree.svg").read_text().replace("&gt;", ">")
    shell.ok(f"tree records.csv {options} --output rules.xlsx")
    assert len(pl.read_excel("rules.xlsx")) == len(rules)


@pytest.mark.parametrize(
    ("options", "remedy"),
    [
        ("rows.csv --target Z9", "neither a course nor a column"),
        ("rows.csv --target P2=B", "two outcomes"),
        ("rows.csv --target name", "two outcomes"),
        ("rows.csv --target grade", "rows.csv, line 402: grade differs"),
        ("rows.csv --target name --column grade=name", "cannot also be read"),
        ("rows.csv --target P2 --first-terms 2", "no column"),
        ("rows.csv --target P2 --holdout 1", "--holdout"),
        ("rows.csv --target P2 --plot tree.bmp", ".png"),
        ("rows.csv --target P2 --plot nowhere/tree.png", "Cannot write"),
        ("rows.csv --target left --outcomes rows.csv", "no column 'left'"),
        ("rows.csv --target P2 --where course=Z9", "no records"),
        ("termless.csv --target name", "--first-terms 0"),
    ],
)
def test_refusals_name_a_remedy_and_no_student(shell, options, remedy):
    rows = pl.concat([results("M1", "2020", FAILS), results("P2", "2021", ~FAILS)]).with_columns(name="student")
    rows.write_csv("rows.csv")
    rows.drop("term").write_csv("termless.csv")
    message = shell.refusal(f"tree {options}")
    assert remedy in message
    assert "S0" not in message


def test_early_assessments_predict_oulads_final_result(data, tmp_path):
    script = Path(__file__).parents[2] / "examples" / "oulad_tree.py"
    ran = subprocess.run([sys.executable, script, data, "BBB", tmp_path / "tree.png"], capture_output=True, text=True)
    assert ran.returncode == 0, ran.stderr
    accuracy, baseline = (float(word.strip("%),")) for word in ran.stdout.splitlines()[-1].split() if "%" in word)
    assert accuracy > baseline + 5
