import io
import json
import sys
from pathlib import Path

import polars as pl
import pytest

import rulefeed
from rulefeed.demo.campus import campus
from rulefeed.engine.rules.measures import COUNTS

RISK = "'MATH101=DFW => MATH102=DFW'"
EVERY_RULE = {"min_count": 8, "min_support": 0, "min_confidence": 0, "all_rules": True}


@pytest.fixture(scope="module")
def transcripts():
    """In no order, with some rows that have no term and some that have no band."""
    frame, row = campus(300, programmes=2, terms=5).sample(fraction=1, shuffle=True, seed=0), pl.int_range(pl.len())
    return frame.with_columns(
        term=pl.when(row % 97 > 0).then("term"), grade=pl.when(row % 7 > 0).then("grade").otherwise(pl.lit("I"))
    )


@pytest.fixture
def state(shell, records):
    shell.ok("replay records.csv --state campus.db")
    return "campus.db"


@pytest.mark.parametrize(
    ("view", "settings"),
    [
        ("courses", {"max_length": 3, "max_consequent": 2, "aliases": "MATH111=MATH101"}),
        ("grades", {"retakes": "last"}),
        ("grades", {"window": 2}),
        ("grades", {"subjects": True, "max_length": 2}),
        ("ranges", {"max_length": 2}),
        ("fuzzy", {"max_length": 2}),
        ("outcomes", {}),
        ("outcomes", {"window": 3, "attributes": "programme"}),
        ("next", {"attributes": "programme"}),
    ],
)
def test_each_terms_counts_are_those_of_a_mine_until_then(transcripts, view, settings, tmp_path):
    settings = EVERY_RULE | settings
    with rulefeed.Engine(state := tmp_path / "state.db", [view], **settings) as engine:
        engine.apply(transcripts)
        rules = engine.rules().sort("count")
    terms = ["Fall 2015", "Spring 2016", "Fall 2016", "Spring 2017", "Fall 2017"]
    mined = [rulefeed.mine(transcripts, view=view, until=term, **settings).to_polars() for term in terms]
    for rule in rules[:: len(rules) // 5]:
        history = rulefeed.history(state, rule)
        for row, term, then in zip(history, terms, mined, strict=True):
            if expected := then.filter(id=rule.id).to_dicts():
                assert vars(row) == {"term": term, **expected[0]}
            else:
                assert (row.count, row.support, row.confidence, row.lift, row.leverage) == (None,) * 5
        assert all(count is None or count >= 8 for name in COUNTS for count in history[name])


def test_a_rule_is_named_by_its_id_its_text_or_its_json(shell, state):
    rule = shell.records(f"rules --state {state} --risks")[0]
    terms = shell.records(f"history {rule['id']} --state {state}")
    assert terms[-1] == {"term": "Spring 2018", **rule}
    text = f"{' & '.join(rule['antecedent'])} ⇒ {rule['consequent'][0]}".lower()
    assert shell.records(f"history '{text}' --state {state} --view outcomes") == terms
    assert list(map(vars, rulefeed.history(state, rule))) == terms


def test_the_table_the_chart_and_the_picture(shell, state, monkeypatch):
    line = f"history {RISK} --state {state} --view outcomes"
    first, *_, last = shell.records(line)
    ran = shell.ok(f"{line} --plot risk.svg --measures p_value")
    assert first["count"] is None
    assert "--min-count" in ran.err
    assert f"({last['count']}/{last['antecedent_count']})" in ran.out
    assert "P value" in ran.out
    bar = ran.out.splitlines()[-2].removeprefix("Spring 2018 ")
    assert (len(bar), bar.index("|")) == (round(50 * last["confidence"]), round(50 * last["base_rate"]))
    assert f"of {last['antecedent_count']}" in Path("risk.svg").read_text()
    monkeypatch.setattr(sys, "stdout", plain := io.TextIOWrapper(io.BytesIO(), "ascii"))
    shell.ok(line)
    assert b"\\" not in plain.buffer.getvalue()


def test_two_terms_compared(shell, state):
    old, new = ({rule["id"]: rule for rule in shell.records(f"mine records.csv --until {t}")} for t in ("FA16", "FA17"))
    changes = rulefeed.compare(state, "FA16", "Fall 2017")
    assert set(changes.only("appeared")["id"]) == new.keys() - old.keys() != set()
    assert set(changes.only("vanished")["id"]) == old.keys() - new.keys() != set()
    shifts = {key: new[key]["confidence"] - old[key]["confidence"] for key in old.keys() & new.keys()}
    moved = [key for key, shift in shifts.items() if abs(shift) > 0.02 * old[key]["confidence"]]
    assert changes.only("moved")["id"].to_list() == sorted(moved, key=lambda key: (-abs(shifts[key]), key)) != []
    assert all(row.count_before == old[row.id]["count"] for row in changes.only("moved"))
    line = f"history --state {state} --before FA16 --after FA17"
    assert shell.records(f"{line} --top 2") == list(map(vars, changes.top(2)))
    assert len(changes.top(2)) == 6
    assert all("MATH101" in json.dumps(row) for row in shell.records(f"{line} --course math101 --view next"))
    assert "moved from Fall 2017 to Spring 2018" in shell.ok(f"history --state {state}").out


def test_refusals(shell, state):
    for options, remedy in [
        (RISK, "grades or outcomes"),
        ("MATH101", "=>"),
        ("0123456789abcdef", "No current rule"),
        ("'MATH101 => NONE9'", "no item 'NONE9'"),
        ("'MATH101 => MATH101' --view courses", "twice"),
        ("'MATH101 => MATH102 & MATH201' --view next", "one item on the right"),
        (f"{RISK} --view grades --plot risk.txt", ".png"),
        (f"{RISK} --view grades --plot missing/risk.png", "Cannot write"),
        (f"{RISK} --before FA16", "Leave them out"),
        ("--plot risk.png", "one rule"),
        ("--before 1999", "Fall 2015"),
        ("--before FA17 --after FA16", "earlier"),
        ("--top 0", "--top"),
    ]:
        assert remedy in shell.refusal(f"history --state {state} {options}")
    Path("plain.dat").write_text("a b\n")
    shell.ok("replay plain.dat --state plain.db")
    assert "no terms" in shell.refusal("history 'a => b' --state plain.db")
    assert "no two terms" in shell.refusal("history --state plain.db")


@pytest.mark.parametrize("settings", [{}, {"window": 2, "attributes": "programme"}, {"views": "ranges"}])
def test_the_rules_that_a_writer_left_give_the_same_answers_as_a_mine(transcripts, settings, tmp_path):
    def answers():
        return rulefeed.compare(state).to_polars(), rulefeed.advise(state, everyone=True).to_polars()

    with rulefeed.Engine(state := tmp_path / "state.db", min_count=5, max_length=2, alpha=1, **settings) as engine:
        engine.apply(transcripts)
        mined = answers()
    assert all(len(one) and one.equals(other) for one, other in zip(mined, answers(), strict=True))
