import csv
import random
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import sequence_oracle as oracle

import rulefeed
from rulefeed.demo.campus import campus

# Agrawal and Srikant (1995), "Mining Sequential Patterns".
CUSTOMERS = [[[30], [90]], [[10, 20], [30], [40, 60, 70]], [[30, 50, 70]], [[30], [40, 70], [90]], [[90]]]
MAXIMAL = {"30 > 90": 2, "30 > 40 70": 2}
FREQUENT = {"30": 4, "40": 2, "70": 3, "90": 3, "40 70": 2, "30 > 40": 2, "30 > 70": 2} | MAXIMAL


def written(table):
    rows = [row if isinstance(row, dict) else vars(row) for row in table]
    return {" > ".join(map(" ".join, row["steps"])): row["count"] for row in rows}


def counts(table):
    return {tuple(map(tuple, steps)): count for steps, count, _ in table.to_polars().iter_rows()}


def transcript(*rows):
    return pl.DataFrame([row.split(",") for row in rows], ["student", "course", "term", "grade"], orient="row")


def test_the_five_customers_from_spmf_and_from_dated_records(shell):
    lines = [" ".join(f"{' '.join(map(str, step))} -1" for step in steps) + " -2" for steps in CUSTOMERS]
    Path("five.spmf").write_text("# five customers\n" + "\n".join(lines))
    dated = [
        (customer, item, f"1993-06-{10 + day}")
        for customer, steps in enumerate(CUSTOMERS, 1)
        for day, step in enumerate(steps)
        for item in step
    ]
    pl.DataFrame(dated[::-1], ["student", "course", "term"], orient="row").write_csv("five.csv")
    for name in ("five.spmf", "five.csv"):
        assert written(shell.records(f"sequences {name} --min-count 2")) == FREQUENT
        assert written(shell.records(f"sequences {name} --min-count 2 --kind maximal")) == MAXIMAL
    assert shell.records("sequences five.spmf --min-count 2")[0] == {"steps": [["30"]], "count": 4, "support": 0.8}
    assert written(rulefeed.sequences(pl.Series(CUSTOMERS), min_count=2)) == FREQUENT


@pytest.mark.parametrize("seed", range(150))
def test_every_kind_gap_and_length_agrees_with_the_oracle(seed):
    chance = random.Random(seed)
    items = "abcde"[: chance.randint(2, 5)]

    def sequence():
        return [chance.choices(items, k=chance.randint(0, 2)) for _ in range(chance.randint(0, 5))]

    # Variations on one theme give the equal hits and equal counts that the short cuts turn on.
    theme = sequence()
    sequences = [
        [step for step in theme if chance.random() < 0.85] + sequence()[:1] for _ in range(chance.randint(0, 4))
    ]
    sequences += [sequence() for _ in range(chance.randint(1, 4))]
    floor, gap = chance.randint(1, 3), chance.choice([0, 0, 1, 2, 3])
    for length in (0, chance.randint(1, 4)):
        found = oracle.frequent([[dict.fromkeys(step, 1) for step in steps] for steps in sequences], floor, length, gap)
        for kind in ("all", "closed", "maximal"):
            # A limit that the answer just fits shows that no estimate of its size is too high.
            limits = {"min_count": floor, "max_length": length, "max_gap": gap, "max_itemsets": len(found) or 1}
            assert counts(rulefeed.sequences(sequences, kind=kind, **limits)) == oracle.of_kind(found, kind, gap)


def test_courses_of_one_term_are_one_step_and_never_an_order():
    rows = transcript("1,B1,Fall 2024,A", "1,A1,FA24,A", "2,A1,Fall 2024,A", "2,B1,Fall 2024,A", "2,C1,,A")
    assert written(rulefeed.sequences(rows, min_count=1)) == {"A1": 2, "B1": 2, "A1 B1": 2}


def test_retakes_are_steps_in_the_order_of_terms():
    rows = transcript("1,M1,Fall 2024,B", "1,M1,Spring 2024,F", "1,OLD1,Spring 2025,I")
    settings = {"min_count": 1, "kind": "maximal", "aliases": "OLD1=NEW1"}
    assert written(rulefeed.sequences(rows, **settings)) == {"M1 > M1 > NEW1": 1}
    assert written(rulefeed.sequences(rows, view="grades", **settings)) == {"M1=DFW > M1=B": 1}
    assert written(rulefeed.sequences(rows, until="Fall 2024", **settings)) == {"M1 > M1": 1}
    assert written(rulefeed.sequences(rows, window=2, **settings)) == {"M1 > NEW1": 1}


def test_counts_on_the_campus_agree_with_rusket():
    """rusket has no sets, so each term keeps one course."""
    rusket = pytest.importorskip("rusket")
    rows = campus(3000).unique(["student", "term"], keep="first", maintain_order=True).with_row_index()
    peer = rusket.PrefixSpan.from_transactions(
        rows.to_pandas(), user_col="student", time_col="index", item_col="course", min_support=15, max_len=5
    ).mine()
    expected = {tuple((item,) for item in items): n for items, n in zip(peer["sequence"], peer["support"], strict=True)}
    assert len(expected) > 1000
    assert counts(rulefeed.sequences(rows.drop("index"), min_count=15, max_length=5)) == expected


def test_a_shared_curriculum_is_one_closed_pattern_and_too_many_others():
    curriculum = [[f"C{term}{course}" for course in range(5)] for term in range(8)]
    assert counts(rulefeed.sequences([curriculum] * 12, kind="closed")) == {tuple(map(tuple, curriculum)): 12}
    for gap in (0, 1):
        with pytest.raises(rulefeed.LimitError, match=r"more than 20,000,000 patterns.*`max_length`"):
            rulefeed.sequences([curriculum] * 12, max_length=0, max_gap=gap)
    with pytest.raises(rulefeed.LimitError, match="more than 8 patterns"):
        rulefeed.sequences(CUSTOMERS, min_count=2, max_itemsets=8)


def test_patterns_may_be_long():
    steps = [[str(item)] for item in range(300)]
    assert [row.steps for row in rulefeed.sequences([steps] * 4, min_count=4, max_gap=1, kind="maximal")] == [steps]
    assert len(rulefeed.sequences([[["a"]] * 200], min_count=1, max_length=0)) == 200


def test_a_setting_that_would_be_ignored_is_refused():
    with pytest.raises(rulefeed.SettingsError, match="no `retakes`"):
        rulefeed.sequences(CUSTOMERS, retakes="best")


def test_support_is_an_exact_share():
    sequences = [[["a"], ["b"]]] * 7 + [[["c"]]] * 93
    assert "a > b" in written(rulefeed.sequences(sequences, min_count=1, min_support=0.07))
    assert "a > b" not in written(rulefeed.sequences(sequences, min_count=1, min_support=0.071))


def test_a_state_and_shuffled_rows_give_the_same_table(shell, records):
    records.sample(fraction=1, shuffle=True, seed=0).write_csv("shuffled.csv")
    shell.ok("replay records.csv --state campus.db --view courses --min-count 40")
    found = shell.records("sequences --state campus.db --view grades")
    assert found == shell.records("sequences shuffled.csv --view grades --min-count 40")
    assert found == shell.records("sequences --state campus.db --view grades --min-count 1")
    assert len(found) > 20
    until = f"--until '{records['term'][len(records) // 2]}' --min-count 40"
    assert shell.records(f"sequences --state campus.db {until}") == shell.records(f"sequences records.csv {until}")
    assert np.all(np.diff([row["count"] for row in found]) <= 0)


def test_filters_and_the_screen(shell, records):
    every = shell.records("sequences records.csv")
    wanted = [row for row in every if len(row["steps"]) > 2 and any("MATH101" in step for step in row["steps"])]
    assert wanted
    assert shell.records("sequences records.csv --min-steps 3 --course 'math 101'") == wanted
    screen = shell.ok("sequences records.csv").out
    assert "max length 3" in screen
    assert screen.count("%") == 15
    assert f"{len(every) - 15:,} more not shown" in screen
    assert "--min-count 601" in shell.ok("sequences records.csv --min-count 601").err


def test_exports_keep_the_steps(shell):
    table = rulefeed.sequences([[["a", "b"], ["c"]], [["R&D"], ["=1"]]], min_count=1, kind="maximal")
    for name in ("p.csv", "p.xlsx", "p.parquet"):
        table.write(name)
    with Path("p.csv").open(encoding="utf-8") as file:
        cells = [row["steps"] for row in csv.DictReader(file)]
    assert cells == ['"R&D" → =1', "a & b → c"] == pl.read_excel("p.xlsx")["steps"].to_list()
    assert pl.read_parquet("p.parquet").equals(table.to_polars())
    assert table.to_pandas()["steps"][1] == [["a", "b"], ["c"]]


def test_spmf_names_and_faults(shell):
    Path("named.txt").write_text("@CONVERTED_FROM_TEXT\n@ITEM=1=green tea\n@ITEM=-1=|\n1 -1 2 -1 -2\n\n1 1 -1 2 -2\n")
    found = shell.records("sequences named.txt --input-format spmf --min-count 2 --kind closed")
    assert found == [{"steps": [["green tea"], ["2"]], "count": 2, "support": 1.0}]
    Path("cut.spmf").write_text("1 -1 -2\n\n1 -1 2")
    assert "cut.spmf: Line 3 is not a sequence" in shell.refusal("sequences cut.spmf")
    Path("empty.spmf").touch()
    assert shell.ok("sequences empty.spmf --format csv").out == "steps,count,support\n"


@pytest.mark.parametrize(
    ("options", "remedy"),
    [
        ("", "--state"),
        ("termless.csv", "--column term="),
        ("baskets.dat", "--input-format spmf"),
        ("termless.csv --view next", "courses, grades"),
        ("termless.csv --max-gap=-1", "--max-gap"),
        ("termless.csv --kind open", "closed"),
    ],
)
def test_refusals(shell, options, remedy):
    Path("termless.csv").write_text("student,course\n1,A1\n")
    Path("baskets.dat").write_text("1 2\n")
    assert remedy in shell.refusal(f"sequences {options}")
