"""Rules of 500,000 students on a cluster of two executors, against MLlib's FPGrowth on the same cluster.

MLlib has no limit on length, so neither side has one. It gets its baskets ready-made, and cached in memory.
"""

import os
import sys
import tempfile
from pathlib import Path

from pyspark.ml.fpm import FPGrowth
from pyspark.sql import SparkSession

import rulefeed
from benchmarks.timing import heading, row, seconds
from benchmarks.workloads import EVERYDAY, baskets, campus, results

STUDENTS = 500_000
SETTINGS = EVERYDAY._replace(min_support=0.005, max_length=0, all_rules=True)


def mllib(frame, total):
    least = (SETTINGS.large(total) - 0.5) / total  # It rounds the count up.
    model = FPGrowth(itemsCol="item", minSupport=least, minConfidence=SETTINGS.min_confidence).fit(frame)
    return model.associationRules.toArrow()


def own(source, **options):
    return rulefeed.mine(source, **SETTINGS.settings, **options)


def sides(rules, total):
    columns = (rules[name].to_pylist() for name in ("antecedent", "consequent", "support"))
    return {(frozenset(left), right): round(share * total) for left, [right], share in zip(*columns, strict=True)}


def main():
    os.environ |= {"PYSPARK_PYTHON": sys.executable, "SPARK_LOCAL_IP": "127.0.0.1"}
    options = {"spark.executor.memory": "6g", "spark.driver.memory": "2g", "spark.log.level": "OFF"}
    options |= {"spark.ui.enabled": "false", "spark.ui.showConsoleProgress": "false"}
    builder = SparkSession.builder.master("local-cluster[2,1,6144]").config(map=options)
    with tempfile.TemporaryDirectory() as folder, builder.getOrCreate() as spark:
        parquet, csv, lists = (str(Path(folder, name)) for name in ("rows.parquet", "rows.csv", "baskets.parquet"))
        campus(STUDENTS).write_parquet(parquet)
        campus(STUDENTS).write_csv(csv)
        baskets(results(campus(STUDENTS))).to_frame().write_parquet(lists, row_group_size=10_000)
        ready = spark.read.parquet(lists).repartition(8).cache()
        total, few = ready.count(), ready.limit(20_000).repartition(2)
        mllib(few, 20_000), own(few)  # Both sides' code is loaded before the clock starts.

        theirs, expected = seconds(lambda: mllib(ready, total))
        heading(f"Spark, {STUDENTS:,} students", "Input", "Rules", "MLlib", "rulefeed", "Ratio", "Target")
        for name, job in {
            "The same cached baskets": lambda: own(ready),
            "Rows, from Parquet": lambda: own(parquet, spark=spark, view="grades"),
            "Rows, from CSV": lambda: own(csv, spark=spark, view="grades"),
            "Rows, from Parquet, without Spark": lambda: own(parquet, view="grades"),
        }.items():
            taken, rules = seconds(job)
            assert sides(rules.to_polars().to_arrow(), total) == sides(expected, total)
            row(name, f"{len(rules):,}", f"{theirs:.1f} s", f"{taken:.1f} s", f"**{theirs / taken:.1f}×**", "2×")
