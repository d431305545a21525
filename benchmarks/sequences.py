"""`rulefeed.sequences` against rusket's PrefixSpan, and against SPMF if RULEFEED_SPMF names its jar.

rusket's steps are single items, so it gets the campus with a step for each attempt. SPMF gets a step for each term too.
Beside SPMF both sides are whole processes, which read the same file and write their patterns to another.
"""

import os
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl
import rusket

import rulefeed
from benchmarks.timing import RULEFEED, best, heading, ms, process, row
from benchmarks.workloads import campus, results

# A step for each; the items; the least count; the most items in a pattern.
WORKLOADS = [
    ("attempt", "courses", 250, 3),
    ("attempt", "courses", 1000, 5),
    ("attempt", "grades", 100, 3),
    ("term", "courses", 250, 3),
    ("term", "grades", 100, 3),
]


def sequences(step, view):
    """A Series with each student's steps. Items are numbers, as both peers need."""
    rows = campus().with_columns(item="course") if view == "courses" else results(campus())
    rows = rows.with_row_index("attempt").with_columns(pl.col("item").rank("dense"))
    steps = rows.group_by("student", step, maintain_order=True).agg(pl.col("item").sort())
    return steps.group_by("student", maintain_order=True).agg("item")["item"]


def with_rusket(series, count, length):
    """It gets its own array form, built outside the clock."""
    starts = np.append(0, series.list.len().cum_sum()).astype(np.uintp)
    items = series.explode().explode().to_numpy().astype(np.uint32)
    taken, frame = best(rusket.PrefixSpan((starts, items), count, length).mine)
    pairs = zip(frame["sequence"], frame["support"], strict=True)
    return taken, {tuple((item,) for item in pattern): support for pattern, support in pairs}


def with_spmf(jar, series, count, length):
    """Its time, rulefeed's for the same job, and its patterns."""
    with TemporaryDirectory() as folder:
        given, found = Path(folder, "in.txt"), Path(folder, "out.txt")
        lines = ("".join(f"{' '.join(map(str, step))} -1 " for step in steps) + "-2\n" for steps in series.to_list())
        given.write_text("".join(lines))
        share = f"{(count - 0.5) / len(series):.12f}"
        command = ["java", "-jar", jar, "run", "PrefixSpan", given, found, share, str(length)]
        limits = "--min-support=0", f"--min-count={count}", f"--max-length={length}"
        own = [*RULEFEED, "sequences", given, "--input-format=spmf", *limits, "--output", Path(folder, "own.csv")]
        times = [min(process(each)[0] for _ in range(2)) for each in (command, own)]
        patterns = (line.split(" -1 ") for line in found.read_text().splitlines())
        return *times, {
            tuple(tuple(sorted(map(int, step.split()))) for step in steps): int(support.removeprefix("#SUP:"))
            for *steps, support in patterns
        }


def main():
    jar = os.environ.get("RULEFEED_SPMF")
    rulefeed.sequences([[["a"]]], min_count=1).to_polars()  # Kernels are compiled or loaded outside the clock.
    in_memory, from_files = [], []
    for step, view, count, length in WORKLOADS:
        series = sequences(step, view)
        mine = partial(rulefeed.sequences, series, min_support=0, min_count=count, max_length=length)
        own, frame = best(lambda mine=mine: mine().to_polars())
        found = {tuple(tuple(sorted(map(int, step))) for step in steps): n for steps, n, _ in frame.iter_rows()}
        case = step, view, f"{count:,}", length, f"{len(found):,}"
        if step == "attempt":
            theirs, expected = with_rusket(series, count, length)
            assert found == expected, "rusket"
            in_memory.append((case, theirs, own))
        if jar:
            theirs, own, expected = with_spmf(jar, series, count, length)
            assert found == expected, "SPMF"
            from_files.append((case, theirs, own))
    for title, peer, timed in (("in memory", "rusket", in_memory), ("as whole processes", "SPMF", from_files)):
        heading(
            f"Sequences, {title}", "Step", "Items", "Count", "Length", "Patterns", peer, "rulefeed", "Ratio (target 2×)"
        )
        for case, theirs, own in timed:
            row(*case, ms(theirs), ms(own), f"**{theirs / own:.1f}×**")
