"""Findings from cold, against a polars script that makes the same table of sums and runs Mantel's test on it.

The script does less: it has no correction, no test beside rivals and no baseline for a shift.
"""

import polars as pl

import rulefeed
from benchmarks.risks import POINTS
from benchmarks.timing import best, heading, ms, row
from benchmarks.workloads import campus


def script(records):
    """`kind`, `course`, `factor`, `size`, `dfw` and `z` for each group with 10 DFWs. The records are in term order."""
    tenths = {grade: round(10 * points) for grade, points in POINTS.items()}
    rows = records.lazy().select(
        pl.col("student", "course").cast(pl.Categorical),
        "term",
        rank=pl.col("term").rle_id().cast(pl.UInt8),
        points=pl.col("grade").replace_strict(tenths, return_dtype=pl.Int32),
    )
    terms = rows.group_by("student", "rank").agg(pl.sum("points"), pl.len()).sort("rank")
    points, results = ((pl.col(name).cum_sum() - pl.col(name)).over("student") for name in ("points", "len"))
    stratum = (1 + 17 * ((results > 5).cast(int) + (results > 12)) + 4 * points // (10 * results)).fill_null(0)
    takers = (
        rows.filter(pl.struct("student", "course").is_first_distinct())
        .join(terms.select("student", "rank", stratum=stratum.cast(pl.UInt8)), on=["student", "rank"])
        .with_columns(dfw=pl.col("points") < 17)
        .collect()
        .lazy()
    )
    others = takers.select("student", factor="course", then="rank", got="points")
    members = {
        "earlier": takers.join(others.filter(pl.col("got") < 25), on="student").filter(pl.col("then") < pl.col("rank")),
        "together": takers.join(others, left_on=["student", "rank"], right_on=["student", "then"]),
        "shift": takers.with_columns(factor="term"),
    }
    wholes = takers.group_by("course", "stratum").agg(takers=pl.len(), mean=pl.mean("points"), spread=pl.var("points"))
    size, all_takers = pl.col("size"), pl.col("takers")
    tests = [
        each.group_by("course", "factor", "stratum")
        .agg(pl.sum("dfw", "points"), size=pl.len())
        .join(wholes, on=["course", "stratum"])
        .group_by("course", "factor")
        .agg(
            pl.sum("size", "dfw"),
            z=(size * pl.col("mean") - pl.col("points")).sum()
            / (pl.col("spread") * size * (1 - size / all_takers)).sum().sqrt(),
        )
        .filter(pl.col("dfw") >= 10)
        .with_columns(pl.col("course", "factor").cast(pl.String), kind=pl.lit(kind))
        for kind, each in members.items()
    ]
    return pl.concat(pl.collect_all(tests))


def main():
    heading("Findings from cold", "Students", "Findings", "rulefeed", "polars", "Times faster", "Target")
    for students in (5000, 50_000):
        records = campus(students)
        own, found = best(lambda records=records: rulefeed.mine(records, view="findings").to_polars(), 4)
        theirs, tested = best(lambda records=records: script(records), 4)
        both = found.join(tested, on=["kind", "course", "factor"]).filter(
            count=pl.col("dfw"), antecedent_count=pl.col("size")
        )
        assert len(both) == len(found) > 0
        row(f"{students:,}", len(found), ms(own), ms(theirs), f"{theirs / own:.1f}", 5)
