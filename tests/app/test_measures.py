import csv
from fractions import Fraction
from itertools import product

import numpy as np
import pytest

import rulefeed
from rulefeed.engine.results import Rules
from rulefeed.engine.rules.measures import MEASURES, measure
from rulefeed.engine.vocabulary import Vocabulary

TEXTBOOK = {"min_count": 1, "min_support": 0, "min_confidence": 0, "all_rules": True}
# Every table with these cells, the degenerate ones included.
TABLES = np.array([cells for cells in product([0, 1, 3, 40, 2500], repeat=4) if cells[0]])


def with_cells(cells, view="courses"):
    hits, misses, others, _ = cells.T
    counts = np.column_stack([hits, hits + misses, hits + others, cells.sum(axis=1)]).astype(np.int32)
    return Rules(view, np.zeros((len(cells), 0), np.int32), counts, Vocabulary())


def test_measures_agree_with_mlxtend():
    patterns = pytest.importorskip("mlxtend.frequent_patterns")
    chance = np.random.default_rng(0)
    held = chance.random((200, 6)) * chance.uniform(0.5, 1.5, (200, 1)) < [0.1, 0.3, 0.5, 0.7, 0.9, 2]
    baskets = [[item for item, has in zip("abcdef", row, strict=True) if has] for row in held]
    with np.errstate(invalid="ignore"):
        large = rulefeed.itemsets(baskets, min_count=1, max_length=0).to_mlxtend()
        theirs = patterns.association_rules(large, len(baskets), min_threshold=0)
    ours = rulefeed.mine(baskets, max_length=0, max_consequent=5, **TEXTBOOK).to_mlxtend()
    both = ours.merge(theirs, on=["antecedents", "consequents"], suffixes=("", "'"))
    assert len(both) == len(ours) == len(theirs) > 500
    for name in ours.columns[2:]:
        np.testing.assert_allclose(both[name], both[f"{name}'"], atol=1e-12, err_msg=name)


def test_measures_agree_with_scipy():
    stats = pytest.importorskip("scipy.stats")
    distance = pytest.importorskip("scipy.spatial.distance")
    ours = {name: measure(name, with_cells(TABLES)) for name in MEASURES}
    assert not np.isnan(list(ours.values())).any()
    for row, (a, b, c, d) in enumerate(TABLES.tolist()):
        odds, p_value = stats.fisher_exact([[a, b], [c, d]], alternative="greater")
        low, high = stats.binomtest(a, a + b).proportion_ci(method="wilson")
        theirs = {
            "odds_ratio": 1 if np.isnan(odds) else odds,
            "p_value": p_value,
            "confidence_low": low,
            "confidence_high": high,
            "cosine": 1 - distance.cosine([1, 1, 0], [1, 0, 1], [a, b, c]),
            "j_measure": (a + b) / (a + b + c + d) * stats.entropy([a, b], [a + c, b + d], base=2),
        }
        for name, value in theirs.items():
            assert ours[name][row] == pytest.approx(value, rel=1e-8, abs=1e-300 if name == "p_value" else 1e-15), name


def test_degrees_count_as_students():
    for name in (*MEASURES, "count"):
        fuzzy, crisp = (measure(name, rules) for rules in (with_cells(100 * TABLES, "fuzzy"), with_cells(TABLES)))
        np.testing.assert_allclose(fuzzy, crisp, atol=1e-15, err_msg=name)
    rounded = measure("p_value", with_cells(np.array([[990, 110, 210, 1290]]), "fuzzy"))
    assert rounded == measure("p_value", with_cells(np.array([[9, 2, 3, 12]])))


@pytest.mark.parametrize(
    ("count", "antecedent", "consequent", "lift", "j_measure"),
    [
        (1, 1, 10, "267.8", 0.003012),
        (1, 1, 200, "13.39", 0.001398),
        (1, 1, 1, "2678", 0.004252),
        (60, 100, 200, "8.034", 0.049279),
        (60, 200, 100, "8.034", 0.043321),
        (2, 300, 400, "1339/30000", 0.021547),
        (103, 206, 1339, "1", 0),
        (50, 50, 2678, "1", 0),
        (1339, 1339, 1339, "2", 0.5),
    ],
)
def test_worked_cases_of_the_j_measure(count, antecedent, consequent, lift, j_measure):
    baskets = [["x", "y"]] * count + [["x"]] * (antecedent - count) + [["y"]] * (consequent - count)
    rules = rulefeed.mine(baskets + [["z"]] * (2678 - len(baskets)), measures="j-measure", **TEXTBOOK)
    [rule] = [rule for rule in rules if rule.antecedent == ["x"]]
    assert (rule.lift, round(rule.j_measure, 6)) == (float(Fraction(lift)), j_measure)


def test_the_j_measure_at_confidence_zero():
    assert measure("j_measure", with_cells(np.array([[0, 100, 200, 2378]]))).round(6) == 0.004181


def test_p_values_too_small_for_a_float_keep_their_order():
    baskets = [["a", "b"]] * 3000 + [["a"], ["b"]] * 600 + [["c", "d"]] * 2500 + [["e"]] * 3000
    rules = rulefeed.mine(baskets).sort("p_value")
    assert rules["p_value"].to_list() == [0] * 4
    assert rules["count"].to_list() == [2500, 2500, 3000, 3000]


def test_commands_take_any_measure(shell, records):
    shell.ok("replay records.csv --state campus.db")
    rules = shell.records("mine records.csv --measures all --sort j_measure --top 9")
    everything = list(map(vars, rulefeed.mine(records).with_measures(MEASURES)))
    assert [rule["j_measure"] for rule in rules] == sorted(rule["j_measure"] for rule in everything)[:-10:-1]
    assert all(rule in everything for rule in rules)
    assert shell.records("rules --state campus.db --measures all --sort j_measure --top 9") == rules
    assert shell.records("mine records.csv --sort p-value")[0]["p_value"] == min(rule["p_value"] for rule in everything)
    heading = next(csv.reader(shell.ok("replay records.csv --measures zhang,cosine --format csv").out.splitlines()))
    assert heading[heading.index("conviction") :][1:4] == ["zhang", "cosine", "reason"]
    screen = shell.ok("rules --state campus.db --measures confidence_interval --measures leverage").out
    assert all(column in screen for column in ("Base rate", "Confidence low", "Confidence high", "Leverage"))
    assert "jaccard" in shell.refusal("mine records.csv --measures jacard")
    assert "--sort takes one" in shell.refusal("mine records.csv --sort all")
