"""Rules of 500,000 students on a cluster of two executors, against MLlib's FPGrowth on the same cluster.

MLlib has no limit on length, so neither side has one. It gets its baskets ready-made, cached in memory, and Kryo.
"""

import os
import sys
import tempfile
from pathlib import Path
from threading import Timer

from pyspark.ml.fpm import FPGrowth
from pyspark.sql import SparkSession

import rulefeed
from benchmarks.timing import heading, row, seconds
from benchmarks.workloads import EVERYDAY, baskets, campus, results

STUDENTS = 500_000
SUPPORTS = (0.02,)
PATIENCE = 150  # seconds after which MLlib is stopped, and its time is only a lower bound


def mllib(frame, total, workload):
    """The seconds that it takes and its rules, or `None` for those if it was stopped."""
    least = (workload.large(total) - 0.5) / total  # It rounds the count up.
    growth = FPGrowth(itemsCol="item", minSupport=least, minConfidence=workload.min_confidence)
    alarm = Timer(PATIENCE, frame.sparkSession.sparkContext.cancelAllJobs)
    alarm.start()
    try:
        taken, rules = seconds(lambda: growth.fit(frame).associationRules.toArrow())
        return taken, sides(rules, total)
    except Exception:
        if not alarm.finished.wait(5):
            raise
        return PATIENCE, None
    finally:
        alarm.cancel()


def own(source, workload, total, **options):
    taken, rules = seconds(lambda: rulefeed.mine(source, **workload.settings, **options).to_polars())
    return taken, sides(rules.to_arrow(), total)


def sides(rules, total):
    columns = (rules[name].to_pylist() for name in ("antecedent", "consequent", "support"))
    return {(frozenset(left), right): round(share * total) for left, [right], share in zip(*columns, strict=True)}


def main():
    os.environ |= {"PYSPARK_PYTHON": sys.executable, "SPARK_LOCAL_IP": "127.0.0.1"}
    options = {"spark.executor.memory": "6g", "spark.driver.memory": "2g", "spark.log.level": "OFF"}
    options |= {"spark.serializer": "org.apache.spark.serializer.KryoSerializer"}
    options |= {"spark.ui.enabled": "false", "spark.ui.showConsoleProgress": "false"}
    builder = SparkSession.builder.master("local-cluster[2,1,6144]").config(map=options)
    with tempfile.TemporaryDirectory() as folder, builder.getOrCreate() as spark:
        parquet, lists = (str(Path(folder, name)) for name in ("rows.parquet", "baskets.parquet"))
        campus(STUDENTS).write_parquet(parquet)
        baskets(results(campus(STUDENTS))).to_frame().write_parquet(lists, row_group_size=10_000)
        ready = spark.read.parquet(lists).repartition(8).cache()
        total, few = ready.count(), ready.limit(5000).repartition(2).cache()
        workloads = [EVERYDAY._replace(min_support=support, max_length=0, all_rules=True) for support in SUPPORTS]
        # This also loads both sides' code before the clock starts.
        assert mllib(few, 5000, workloads[-1])[1] == own(few, workloads[-1], 5000)[1]

        columns = "Support", "Rules", "MLlib", "rulefeed's input", "rulefeed", "Ratio (target 3× from the same baskets)"
        heading(f"Spark, {STUDENTS:,} students", *columns)
        on_spark = {"spark": spark, "view": "grades"}
        jobs = {
            "The same baskets": (ready, {}),
            "Rows in Parquet": (parquet, on_spark),
            "Rows in Parquet, without Spark": (parquet, {"view": "grades"}),
        }
        for workload in workloads:
            found = {name: own(source, workload, total, **options) for name, (source, options) in jobs.items()}
            theirs, expected = mllib(ready, total, workload)
            _, local = found["Rows in Parquet, without Spark"]
            assert local and expected in (None, local)
            over = "over " * (expected is None)
            for name, (taken, rules) in found.items():
                assert rules == local
                times = f"{over}{theirs:.1f} s", name, f"{taken:.1f} s", f"**{over}{theirs / taken:.1f}×**"
                row(workload.min_support, f"{len(rules):,}", *times)
