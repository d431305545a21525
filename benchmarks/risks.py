"""The risks on a held-out term, beside a logistic regression on GPA and the course's rate; and the time of `alerts`."""

from pathlib import Path
from tempfile import TemporaryDirectory

import polars as pl
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

import rulefeed
from benchmarks.timing import RULEFEED, heading, process, row
from benchmarks.workloads import OULAD, oulad_file
from rulefeed.demo.campus import campus

POINTS = {
    "A": 4.0,
    "A-": 3.7,
    "B+": 3.3,
    "B": 3,
    "B-": 2.7,
    "P": 2.7,
    "C+": 2.3,
    "C": 2,
    "C-": 1.7,
    "D": 1,
    "F": 0,
    "W": 0,
}


def oulad(student_info):
    grade = pl.col("final_result").replace_strict({"Distinction": "A", "Pass": "P", "Fail": "F", "Withdrawn": "W"})
    rows = pl.read_csv(student_info, infer_schema=False)
    return rows.select(student="id_student", course="code_module", term="code_presentation", grade=grade).sort("term")


def regression(records, term):
    """Its AUC on a term, fitted to those before. The records are in term order."""
    rows = records.with_columns(
        rank=pl.col("term").rle_id(), points=pl.col("grade").replace_strict(POINTS, return_dtype=float)
    )
    rows, held_out = rows.with_columns(dfw=pl.col("points") < 1.7), rows.filter(term=term)["rank"][0]
    terms = rows.group_by("student", "rank").agg(pl.sum("points"), pl.len()).sort("rank")
    before = [(pl.col(name).cum_sum() - pl.col(name)).over("student") for name in ("points", "len")]
    rows = rows.join(
        terms.select("student", "rank", gpa=(before[0] / before[1]).fill_nan(None)), on=["student", "rank"]
    )
    rates = rows.filter(pl.col("rank") < held_out).group_by("course").agg(rate=pl.mean("dfw"))
    rows = rows.join(rates, on="course", how="left").with_columns(is_new=pl.col("gpa").is_null())
    rows = rows.with_columns(pl.col("gpa", "rate").fill_null(strategy="mean"))
    past, future = rows.filter(pl.col("rank") < held_out), rows.filter(rank=held_out)
    model = LogisticRegression().fit(past["gpa", "rate", "is_new"], past["dfw"])
    return roc_auc_score(future["dfw"], model.predict_proba(future["gpa", "rate", "is_new"])[:, 1])


def compare(name, records, state):
    with rulefeed.Engine(state, "findings") as engine:
        engine.apply(records)
    for term in rulefeed.backtest(state, last=2):
        aucs = (f"{auc:.4f}" for auc in (term.auc, regression(records, term.term), term.base_auc))
        row(
            name,
            term.term,
            *aucs,
            f"{100 * term.calibration_error:.1f}",
            f"{term.precision:.0%}",
            f"{term.base_precision:.0%}",
        )


def time_alerts(records, state):
    last = records.filter(term=records["term"][-1])
    with rulefeed.Engine(state) as engine:
        engine.apply(last.with_columns(type=pl.lit("grade"), grade=pl.lit("")))
    heading("Alerts", "Command", "Enrolments", "Seconds", "Target")
    for options in (["alerts"], ["alerts", "--min-risk", "0", "--format", "csv"]):
        taken = sorted(process([*RULEFEED, *options, "--state", state])[0] for _ in range(3))[1]
        row(f"`{' '.join(options)}`", f"{len(last):,}", f"{taken:.2f}", 2)


def main():
    """OULAD is included if RULEFEED_OULAD names the folder of its files."""
    aucs = "AUC", "AUC of the regression", "AUC of the course's rate"
    heading("Risks", "Records", "Term", *aucs, "Worst tenth, points", "Right of 200", "By the course's rate")
    with TemporaryDirectory() as folder:
        compare("Campus", records := campus(seed=104).drop("programme"), state := Path(folder, "campus.db"))
        if OULAD:
            compare("OULAD", oulad(oulad_file("studentInfo")), Path(folder, "oulad.db"))
        time_alerts(records, state)
