"""Memory, ten times the students, and the first compilation, each in a process of its own."""

import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.timing import RULEFEED, heading, process, row
from benchmarks.workloads import DEEP, campus
from rulefeed.engine.views import DEFAULT_VIEWS

LIVE = """
import sys, polars as pl, rulefeed
rows = pl.read_parquet(sys.argv[1])
with rulefeed.Engine(sys.argv[2], **{settings}) as engine:
    engine.apply(rows.head(-20_000))
    for batch in rows.tail(20_000).iter_slices(100):
        engine.apply(batch)
"""
RESTARTED = """
import os, sys, polars as pl, rulefeed
rows = pl.scan_parquet(sys.argv[1]).tail(20_000).collect().with_columns(pl.col("grade").shuffle(0))
with rulefeed.Engine(sys.argv[2]) as engine:
    for batch in rows.iter_slices(100):
        engine.apply(batch)
    print(int(open("/proc/self/statm").read().split()[1]) * os.sysconf("SC_PAGESIZE"))
"""


def main():
    heading("Scale", "Job", "Students", "Time", "Peak memory", "Target")
    with tempfile.TemporaryDirectory(dir=".") as folder:

        def report(job, students, command, target, **environment):
            taken, peak = process(command, **environment)
            row(job, f"{students:,}", f"{taken:.2f} s", f"{peak / 1e9:.2f} GB", target)

        def state(name):
            return Path(folder, f"{name}.db")

        for students, target in ((50_000, ""), (500_000, "12 times the time, 3 GB")):
            file = Path(folder, f"{students}.csv")
            campus(students).write_csv(file)
            campus(students).write_parquet(file.with_suffix(".parquet"))
            report("`replay`, defaults", students, [*RULEFEED, "replay", file, "--state", state(students)], target)
        script = LIVE.format(settings=DEEP.settings | {"views": ["grades"]})
        live = [sys.executable, "-c", script, Path(folder, "50000.parquet"), state("deep")]
        report("`Engine`: history, then 200 batches, deep", 50_000, live, "1 GB")

        campus(2000).write_csv(small := Path(folder, "small.csv"))
        first = [*RULEFEED, "replay", small, "--batch-size", 1000]
        report("First `replay`, compiling", 2000, first, "", NUMBA_CACHE_DIR=str(Path(folder, "cache")))
        report("The same again", 2000, first, "", NUMBA_CACHE_DIR=str(Path(folder, "cache")))
        per_student(folder)
        at_rest(folder)


def at_rest(folder):
    """What an engine holds once it has opened a replay's state, and has taken 200 batches of corrections."""
    heading("Memory of a service", "At 50,000", "At 500,000", "For each further student", "Target")
    commands = (
        [sys.executable, "-c", RESTARTED, f"{folder}/{n}.parquet", f"{folder}/{n}.db"] for n in (50_000, 500_000)
    )
    small, large = (int(subprocess.check_output(command)) for command in commands)
    row(f"{small / 1e9:.2f} GB", f"{large / 1e9:.2f} GB", f"{(large - small) / 450_000 / 1e3:.1f} kB", "5 kB")


def per_student(folder):
    """What each student beyond the first 50,000 adds."""
    columns = "Job", "Views", "At 50,000", "At 500,000", "Memory per student", "Time per student"
    heading("Cost per student", *columns)

    def mine(file, views):
        return [*RULEFEED, "mine", file, *(f"--view={view}" for view in views)]

    def live(file, views):
        return [sys.executable, "-c", LIVE.format(settings={"views": views}), file, f"{file}{len(views)}.db"]

    for name, job in {"`mine`": mine, "`Engine`": live}.items():
        for label, views in {"`grades`": ["grades"], "the defaults": DEFAULT_VIEWS}.items():
            small, large = (process(job(Path(folder, f"{n}.parquet"), views)) for n in (50_000, 500_000))
            taken, peak = ((more - less) / 450_000 for less, more in zip(small, large, strict=True))
            both = (f"{each:.1f} s, {most / 1e9:.2f} GB" for each, most in (small, large))
            row(name, label, *both, f"{peak / 1e3:.1f} kB", f"{taken * 1e6:.0f} µs")
