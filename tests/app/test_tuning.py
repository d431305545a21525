import runpy
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import rulefeed
from rulefeed.engine.analyses.learning import genetic

QUICK = {"scale": "percent", "min_support": 0.2, "generations": 30}


@pytest.fixture
def scores():
    """Scores crowd into a part of the scale that differs by course, so evenly spaced regions fit badly."""
    chance = np.random.default_rng(0)
    centres = {"HARD1": 30, "EASY1": 85, "MID1": 55}
    frames = [
        pl.DataFrame(
            {"student": range(300), "course": course, "grade": chance.normal(centre, 5, 300).clip(0, 100).round()}
        )
        for course, centre in centres.items()
    ]
    return pl.concat([*frames, frames[0].head(3).with_columns(course=pl.lit("TINY1"))])


@pytest.mark.parametrize("method", ["separate", "joint"])
def test_tuning_gives_more_large_regions_and_the_miner_agrees(scores, method):
    tuned = rulefeed.tune_membership(scores, method=method, **QUICK)
    assert tuned.after.fitness > tuned.before.fitness
    assert tuned.courses.keys() == {"HARD1", "EASY1", "MID1"}
    for functions, fitness in [(tuned.even, tuned.before), (tuned.functions, tuned.after)]:
        large = rulefeed.itemsets(
            scores, view="fuzzy", membership=functions, scale="percent", min_support=0.2, max_length=1
        )
        assert len(large) == fitness.large


def test_the_seed_decides(scores):
    first, again, other = (rulefeed.tune_membership(scores, seed=seed, **QUICK).functions for seed in (1, 1, 2))
    assert first == again != other


def test_high_stays_the_better_end(scores):
    german = scores.with_columns(grade=5 - pl.col("grade") / 25)
    regions = rulefeed.tune_membership(german, **QUICK | {"scale": "german"}).courses["MID1"]
    assert regions["High"][0][0] < regions["Low"][-1][0]


@pytest.mark.parametrize(
    ("triangles", "suitability"),
    [([[0, 10], [10, 10]], 1), ([[4, 4], [6, 4]], 1.5), ([[2, 2], [8, 2]], 1.25)],
    ids=["partition", "overlap of 6 on a half-width of 4", "gap of 2 in 10"],
)
def test_the_penalties(triangles, suitability):
    sample = genetic.Sample(np.zeros(2, np.int32), np.array([0.0, 10.0]), np.ones(2, np.int32), 10, 10)
    scores = genetic.scored(np.array([[triangles]], float), sample)
    assert (scores.large.item(), scores.suitability.item()) == (2, suitability)


def test_the_command_writes_what_mine_reads(shell, scores):
    scores.write_csv("scores.csv")
    ran = shell.ok("tune-membership scores.csv --scale percent --labels Weak,Strong --generations 5 --plot both.png")
    assert "Evenly spaced" in ran.out
    assert Path("both.png").read_bytes().startswith(b"\x89PNG")
    found = shell.records("itemsets scores.csv --view fuzzy --scale percent --membership membership.json")
    assert {item.partition("=")[2] for each in found for item in each["items"]} == {"Weak", "Strong"}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--output scores.csv", "would replace"),
        ("--output missing/m.json", "folder that exists"),
        ("--plot both.doc", ".png"),
        ("--labels Only", "--labels"),
        ("--population 0", "--population"),
        ("--min-count 1000", "No course has 1,000 results"),
    ],
)
def test_refusals(shell, scores, options, message):
    scores.write_csv("scores.csv")
    assert message in shell.refusal(f"tune-membership scores.csv --scale percent {options}")


def test_oulad(data):
    example = runpy.run_path(str(Path(__file__).parents[2] / "examples" / "oulad.py"))
    events = example["grade_events"](data / "oulad_studentAssessment.csv.gz", data / "oulad_assessments.csv")
    tuned = rulefeed.tune_membership(events, scale="percent", generations=20)
    assert tuned.after.fitness > 1.2 * tuned.before.fitness
