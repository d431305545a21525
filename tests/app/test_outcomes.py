"""`outcomes` finds what the campus planted, and not what chance makes."""

import runpy
from pathlib import Path

import polars as pl
import pytest

import rulefeed
from rulefeed.demo.campus import campus, prerequisites

EXAMPLES = Path(__file__).resolve().parents[2] / "examples"


@pytest.fixture(scope="module")
def transcripts():
    return campus(seed=3).drop("programme")


def test_the_planted_prerequisites_are_found(transcripts):
    risks = rulefeed.mine(transcripts, view="outcomes").filter(risks=True, max_length=2).to_polars()
    pairs = risks.select(pl.col("antecedent", "consequent").list.first().str.strip_suffix("=DFW"), "confidence")
    found, planted = set(pairs.drop("confidence").rows()), set(prerequisites())
    assert len(found & planted) > 0.8 * len(planted)
    # Ability links all results, but the surest sign of failing a course is to have failed its prerequisite.
    strongest = pairs.sort("confidence").unique("consequent", keep="last").drop("confidence").rows()
    chained = [pair for pair in strongest if pair[1] in {course for _, course in planted}]
    assert len(planted.intersection(chained)) > 0.8 * len(chained)


def test_grades_shuffled_within_each_course_give_at_most_five_rules(transcripts):
    shuffled = transcripts.with_columns(pl.col("grade").shuffle(0).over("course"))
    assert len(rulefeed.mine(shuffled, view="outcomes")) <= 5


def test_oulads_rules_of_2013_hold_in_2014(data, monkeypatch):
    monkeypatch.syspath_prepend(EXAMPLES)
    example = runpy.run_path(str(EXAMPLES / "oulad_holdout.py"))
    events = example["grade_events"](data / "oulad_studentAssessment.csv.gz", data / "oulad_assessments.csv")
    for figures in example["report"](example["check"](events)).iter_rows(named=True):
        assert figures["seen in 2014"] > 200
        assert 0 < figures["median shift"] < 0.05
        assert figures["above base rate"] > 0.99
