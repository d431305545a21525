from fractions import Fraction

import numpy as np
import pytest

import rulefeed
from rulefeed.demo.campus import campus
from rulefeed.results.display import share

TEXTBOOK = {"min_count": 1, "min_confidence": 0, "all_rules": True}


@pytest.fixture(scope="module")
def transcripts():
    return campus(600, programmes=3, terms=6)


@pytest.fixture(scope="module")
def rules(transcripts):
    return rulefeed.mine(transcripts, min_count=20, all_rules=True)


def test_a_record_has_the_json_fields_and_measures_from_its_counts():
    baskets = [["b", "a", "c"]] * 3 + [["a", "b"]] * 2 + [["c"]] + [["d"]] * 4
    mined = rulefeed.mine(baskets, max_length=3, **TEXTBOOK)
    [rule] = [rule for rule in mined if (rule.antecedent, rule.consequent) == (["a", "b"], ["c"])]
    assert vars(rule) == {
        "id": f"{int(rule.id, 16):016x}",
        "view": "courses",
        "antecedent": ["a", "b"],
        "consequent": ["c"],
        "count": 3,
        "antecedent_count": 5,
        "consequent_count": 4,
        "total": 10,
        "support": 0.3,
        "confidence": 0.6,
        "base_rate": 0.4,
        "lift": 1.5,
        "leverage": 0.1,
        "conviction": 1.5,
    }


def test_the_order_does_not_depend_on_the_order_of_the_records(transcripts, rules):
    shuffled = transcripts.sample(fraction=1, shuffle=True, seed=0)
    assert rulefeed.mine(shuffled, min_count=20, all_rules=True).to_polars().equals(rules.to_polars())
    assert rulefeed.itemsets(shuffled).to_polars().equals(rulefeed.itemsets(transcripts).to_polars())


@pytest.mark.parametrize("by", ["lift", "confidence", "count"])
def test_the_top_rows_are_the_first_of_a_full_sort(rules, by):
    expected = sorted(rules, key=lambda rule: (-getattr(rule, by), -rule.count, rule.id))
    assert {rule.view for rule in expected} == {"findings", "grades", "courses", "outcomes", "next"}
    assert list(rules.sort(by)) == expected
    assert list(rules.top(7, by)) == expected[:7]


def test_indexing(transcripts, rules):
    for table in (rules, rulefeed.itemsets(transcripts, min_count=100)):
        rows = list(table)
        assert (table[3], table[-1]) == (rows[3], rows[-1])
        assert list(table[2:20:3]) == rows[2:20:3]
        assert table["count"].to_list() == [row.count for row in rows]
        assert not table[:0]
        with pytest.raises(IndexError):
            table[len(table)]
        with pytest.raises(ValueError, match="backwards"):
            table[::-1]


@pytest.mark.parametrize(
    ("conditions", "passes"),
    [
        ({"view": "grades"}, lambda rule: rule.view == "grades"),
        ({"course": "math 101"}, lambda rule: "MATH101" in str(rule.antecedent + rule.consequent)),
        ({"course": ["MATH101=A", "MATH10"]}, lambda rule: "MATH101=A" in rule.antecedent + rule.consequent),
        ({"max_length": 2, "min_count": 40}, lambda rule: len(rule.antecedent) == 1 and rule.count >= 40),
        ({"min_confidence": 0.6}, lambda rule: Fraction(rule.count, rule.antecedent_count) >= Fraction(3, 5)),
        ({"min_lift": 3, "min_support": 0.05}, lambda rule: rule.lift >= 3 and rule.count * 20 >= rule.total),
        ({"risks": True}, lambda rule: rule.view == "findings" and rule.excess > 0),
        (
            {"risks": True, "view": "outcomes"},
            lambda rule: rule.view == "outcomes" and "=DFW" in rule.consequent[0] and rule.confidence > rule.base_rate,
        ),
    ],
)
def test_filters(rules, conditions, passes):
    expected = list(filter(passes, rules))
    assert 0 < len(expected) < len(rules)
    assert list(rules.filter(**conditions)) == expected


def test_pandas_frames():
    baskets = [["a", "b"], ["a", "b"], ["b"]]
    mined = rulefeed.mine(baskets, **TEXTBOOK)
    assert sorted(mined.to_pandas()["antecedent"]) == [["a"], ["b"]]
    rule = mined.to_mlxtend().set_index("antecedents").loc[[frozenset("a")]].iloc[0]
    assert (rule["consequents"], rule["antecedent support"], rule["consequent support"]) == ({"b"}, 2 / 3, 1)
    assert rule["conviction"] == np.inf
    assert rulefeed.itemsets(baskets, min_count=3).to_mlxtend().values.tolist() == [[1.0, frozenset("b")]]


def test_previews_keep_names_as_text_and_count_what_they_leave_out(rules):
    assert f"{len(rules) - 10:,} not shown" in repr(rules)
    assert f"{len(rules) - 10:,} not shown" in rules._repr_html_()
    odd = rulefeed.mine([["<b>x", "[red]y\x1b[2J"]], **TEXTBOOK)
    assert "&lt;b&gt;x" in odd._repr_html_()
    assert "<b>" not in odd._repr_html_()
    assert "[red]y\\x1b[2J" in repr(odd)


def test_a_share_is_not_rounded_to_none_or_all():
    assert [share(*pair) for pair in [(120, 200), (1, 250), (249, 250), (9999, 10000), (5, 5)]] == [
        "60% (120/200)",
        "0.4% (1/250)",
        "99.6% (249/250)",
        "99.990% (9,999/10,000)",
        "100% (5/5)",
    ]
