"""Findings as users get them: planted effects come out, and what only looks like an effect does not."""

import runpy
from pathlib import Path

import polars as pl
import pytest

import rulefeed
from rulefeed.demo.campus import Effect, campus, planted, prerequisites

SIZES = {"programmes": 6, "terms": 12}
EFFECTS = planted(11, **SIZES)
RECORDS = campus(12_000, 11, effects=EFFECTS, **SIZES).drop("programme")
LAST = RECORDS["term"][-1]
PERCENT = {"A": 96, "A-": 92, "B+": 88, "B": 85, "B-": 81, "C+": 78, "C": 75, "C-": 71, "D": 65, "F": 45}


def found(records, **settings):
    table = rulefeed.mine(records, view="findings", **settings)
    return {Effect(row.kind, row.course, row.factor): row for row in table}


def offerings(*rates, size=200):
    """One course, with a term for each DFW rate."""
    return [
        {
            "student": f"{year}-{number}",
            "course": "MATH101",
            "term": f"Fall {year}",
            "grade": "FB"[number >= rate * size],
        }
        for year, rate in enumerate(rates, 2010)
        for number in range(size)
    ]


@pytest.mark.parametrize("scale", ["letter", "percent"])
def test_the_planted_effects_come_out_and_little_else(scale):
    marks = pl.col("grade").replace({} if scale == "letter" else PERCENT)
    findings = found(RECORDS.with_columns(marks), scale=scale, attributes="first_gen").keys()
    earlier = {finding for finding in findings if finding.kind == "earlier"}
    true = earlier & {Effect("earlier", later, first) for first, later in prerequisites()}
    assert len(true) >= max(0.9 * len(earlier), 75)
    assert len(findings & set(EFFECTS)) >= 12 and len(findings - earlier - set(EFFECTS)) <= 2


def test_ability_alone_makes_hardly_any():
    records = campus(12_000, 11, carry_over=0, **SIZES)
    assert len(found(records)) <= 1 < 50 < len(rulefeed.mine(records, view="outcomes").filter(risks=True))


def test_the_counts_are_those_of_first_attempts():
    kind, course, factor = effect = next(effect for effect in EFFECTS if effect.kind == "together")
    firsts = RECORDS.unique(["student", "course"], keep="first").with_columns(
        dfw=pl.col("grade").is_in(["D", "F", "W"])
    )
    takers = firsts.filter(course=course)
    beside = takers.join(firsts.filter(course=factor), on=["student", "term"], how="semi")
    row = found(RECORDS)[effect]
    assert (row.count, row.antecedent_count) == (beside["dfw"].sum(), len(beside))
    assert (row.consequent_count, row.total) == (takers["dfw"].sum(), len(takers))
    assert (row.antecedent, row.consequent, kind) == ([factor], [f"{course}=DFW"], "together")
    assert row.excess == pytest.approx(row.count - row.expected) and 0 < row.excess_low < row.excess < row.excess_high


@pytest.mark.parametrize("with_enrolments", [True, False])
def test_a_term_with_only_its_withdrawals_changes_nothing(with_enrolments):
    is_known = (pl.col("term") != LAST) | (pl.col("grade") == "W")
    under_way = RECORDS.with_columns(pl.when(is_known).then("grade")) if with_enrolments else RECORDS.filter(is_known)
    assert len(under_way.filter(term=LAST, grade="W", course="MATH102")) >= 10
    assert found(under_way) == found(RECORDS.filter(pl.col("term") != LAST))


@pytest.mark.parametrize(
    ("rates", "shifts"),
    [
        ([0.25, 0.26, 0.24, 0.25, 0.27, 0.55], {2015: 1}),
        ([0.25, 0.26, 0.24, 0.25, 0.55, 0.25, 0.24], {2014: 1}),  # The return is no news.
        ([0.67, 0.65, 0.68, 0.66, 0.22, 0.23, 0.21], {2014: -1}),  # Nor is a redesign that lasts.
        ([0.2, 0.5, 0.25, 0.55, 0.15, 0.45, 0.55], {}),  # This course varies anyway.
    ],
)
def test_a_shift_is_reported_once_and_only_beyond_the_usual_spread(rates, shifts):
    findings = found(offerings(*rates)).values()
    assert {int(row.factor[-4:]): 1 if row.excess > 0 else -1 for row in findings} == shifts


def test_the_findings_of_2013_hold_in_2014_on_oulad(data):
    example = runpy.run_path(str(Path(__file__).resolve().parents[2] / "examples" / "oulad_findings.py"))
    counted = example["checked"](data / "oulad_studentInfo.csv.gz").filter(pl.col("antecedent_count_2014") > 0)
    assert len(counted) >= 10 and (counted["count_2014"] > counted["expected_2014"]).all()
