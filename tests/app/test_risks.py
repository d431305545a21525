"""Alerts and backtests, on a campus whose last term is under way."""

from pathlib import Path

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import roc_auc_score

import rulefeed
from rulefeed.demo.campus import campus, planted

SIZES = {"programmes": 6, "terms": 10}
RECORDS = campus(4000, seed=7, effects=planted(7, **SIZES), **SIZES).drop("programme")
LAST = RECORDS["term"][-1]
IS_DFW = pl.col("grade").is_in(["D", "F", "W"])
UNDER_WAY = RECORDS.with_columns(pl.when(pl.col("term") != LAST).then("grade"))


def stored(path, *batches):
    with rulefeed.Engine(path, "findings", attributes="first_gen") as engine:
        for batch in batches:
            engine.apply(batch)
    return path


@pytest.fixture(scope="module")
def state(tmp_path_factory):
    return stored(tmp_path_factory.mktemp("risks") / "campus.db", UNDER_WAY)


@pytest.fixture(scope="module")
def every(state):
    return rulefeed.alerts(state, min_risk=0).to_polars()


def test_each_open_enrolment_has_a_risk_that_comes_true(every):
    known = every.join(RECORDS, on=["student", "course", "term"]).sort("risk")
    assert len(known) == len(every) == len(RECORDS.filter(term=LAST)) and every["risk"].is_sorted(descending=True)
    for fifth in np.array_split(known.select("risk", IS_DFW).to_numpy(), 5):
        assert fifth[:, 0].mean() == pytest.approx(fifth[:, 1].mean(), abs=0.03)
    dfw = known.select(IS_DFW)
    assert roc_auc_score(dfw, known["risk"]) > 0.75 > 0.68 > roc_auc_score(dfw, known["base_risk"].fill_null(0.1))


def test_a_backtest_gives_the_figures_of_the_alerts_at_the_time(every, tmp_path):
    known = every.join(RECORDS, on=["student", "course", "term"], maintain_order="left").with_columns(dfw=IS_DFW)
    whole, *groups = scores = rulefeed.backtest(stored(tmp_path / "graded.db", RECORDS), last=1, top=100)
    for row, own in zip(scores, [known, *(known.filter(first_gen=value) for value in "NY")], strict=True):
        assert (row.term, row.attempts, row.dfw) == (LAST, len(own), own["dfw"].sum())
        assert (row.auc, row.mean_risk) == pytest.approx((roc_auc_score(own["dfw"], own["risk"]), own["risk"].mean()))
    assert whole.precision == pytest.approx(known["dfw"].head(100).mean(), abs=0.011)
    assert [(row.attribute, row.value) for row in groups] == [("first_gen", "N"), ("first_gen", "Y")]
    assert (
        whole.precision > 1.5 * whole.base_precision and whole.calibration_error < 0.05 and len(whole.calibration) == 10
    )


def test_the_backtest_command_draws_and_refuses(shell, state):
    assert "first_gen=Y" in shell.ok(f"backtest --state {state} --last 1 --plot test.svg").out
    assert "<svg" in Path("test.svg").read_text()
    assert "no attribute 'sex'" in shell.refusal(f"backtest --state {state} --by sex")
    assert "two graded terms" in shell.refusal(f"backtest --state {stored('one.db', RECORDS.head(500))}")


def test_alerts_are_capped_and_chosen(shell, state, every):
    usual = rulefeed.alerts(state).to_polars()
    assert usual.equals(every.head(200)) and usual["risk"].min() >= 0.5
    assert rulefeed.alerts(state, min_risk=0.4).to_polars().equals(every.filter(pl.col("risk") >= 0.4))
    chosen = shell.records(f"alerts --state {state} --top 3 --course 'math 102' --term SP20")
    assert chosen == every.filter(course="MATH102").head(3).to_dicts()
    assert "no term 'Fall 1999'" in shell.refusal(f"alerts --state {state} --term FA99")
    assert every["student"][0] in shell.ok(f"alerts --state {state}").out
    shell.ok(f"alerts --state {state} --output alerts.csv")
    assert Path("alerts.csv").stat().st_mode & 0o077 == 0


def test_a_course_in_the_same_term_raises_the_risk_until_it_is_dropped(shell):
    _, course, beside = next(effect for effect in planted(7, **SIZES) if effect.kind == "together")
    new = [{"student": "NEW", "course": name, "term": LAST} for name in (course, beside)]

    def alert(*events):
        found = rulefeed.alerts(stored("live.db", *events), min_risk=0, course=course)
        return next((row for row in found if row.student == "NEW"), None)

    both, alone = alert(UNDER_WAY, new), alert([new[1] | {"type": "drop"}])
    assert both.risk > 1.5 * alone.risk and f"same term as {beside}" in both.reasons[0] and len(alone.reasons) == 2
    assert alert([{"type": "profile", "student": "NEW", "attributes": {"first_gen": "Y"}}]) == alone
    assert alert([new[0] | {"grade": "B"}]) is None


def test_the_order_of_arrival_does_not_show(every, tmp_path):
    shuffled = UNDER_WAY.sample(fraction=1, shuffle=True, seed=1)
    state = stored(tmp_path / "shuffled.db", shuffled[:50_000], shuffled[50_000:-300], shuffled[-300:])
    assert rulefeed.alerts(state, min_risk=0).to_polars().equals(every)
