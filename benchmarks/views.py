"""Each view's live batches against rulefeed's own cold mine, and fuzzy itemsets against PAMI's FFI-Miner."""

import io
import tempfile
from contextlib import redirect_stdout
from pathlib import Path

import numpy as np
import polars as pl

import rulefeed
from benchmarks.defaults import batch_times, cold_mine, engine_with
from benchmarks.shapes import SHAPES
from benchmarks.timing import best, heading, ms, row, seconds
from benchmarks.workloads import campus, stream
from rulefeed.demo import campus as generator
from rulefeed.engine.views import VIEWS

BATCHES, EVENTS = 200, 100
CASES = [
    *((view, {}) for view in VIEWS),
    ("ranges", {"max_length": 2}),
    ("fuzzy", {"regions": "strongest"}),
    ("grades", {"subjects": True}),
    ("grades", {"attributes": "programme"}),
]
POINTS = {"A": 4.0, "A-": 3.7, "B+": 3.3, "B": 3.0, "B-": 2.7, "C+": 2.3, "C": 2.0, "C-": 1.7, "D": 1.0, "F": 0.0}
REGIONS = {"Low": [[1.7, 1], [2.7, 0]], "Middle": [[1.7, 0], [2.7, 1], [3.7, 0]], "High": [[2.7, 0], [3.7, 1]]}


def live(rows, view, options, target, batches=BATCHES):
    """A batch includes its durable commit and its frame. The cold mine goes from a frame to a frame."""
    history, arriving, final = stream(rows, EVENTS * batches, "random")
    with engine_with(history, view, **options) as engine:
        if "attributes" in options:
            engine.apply(arriving.select("student", "programme").unique())
        times = batch_times(engine, arriving.drop("programme", strict=False), EVENTS)[:, :2].sum(axis=1)
        rules = engine.rules()
    cold = cold_mine(final.drop("index"), rules, view=view, **options)
    named = " ".join([view, *(f"{name}={value}" for name, value in options.items())])
    cells = ms(np.mean(times)), ms(np.median(times)), ms(cold), f"**{cold / np.mean(times):,.0f}×**"
    row(named, f"{len(rules):,}", *cells, target)


def against_pami(regions, students, least):
    """PAMI reads degrees from a file that is made beforehand. rulefeed starts from the grades, in a frame."""
    from PAMI.fuzzyFrequentPattern.basic.FFIMiner import FFIMiner

    rows = campus(students).filter(pl.col("grade").is_in(list(POINTS))).unique(["student", "course"], keep="first")
    points = rows["grade"].replace_strict(POINTS, return_dtype=float)
    degrees = pl.concat(
        rows.select("student", item=pl.col("course") + f".{name}", degree=np.interp(points, *np.array(line).T))
        for name, line in REGIONS.items()
    )
    degrees = degrees.with_columns(pl.col("degree").round(1)).filter(pl.col("degree") > 0)
    if regions == "strongest":  # PAMI breaks ties in another way, so it is given only the regions that are chosen.
        totals = degrees.group_by("item", maintain_order=True).agg(pl.sum("degree").round(1))
        chosen = totals.sort("degree", descending=True, maintain_order=True)["item"]
        degrees = degrees.filter(
            pl.col("item").is_in(chosen.filter(chosen.str.extract(r"(.*)\.").is_first_distinct()).implode())
        )
    lines = degrees.group_by("student").agg(pl.col("item", "degree").cast(str).str.join("\t"))
    options = {"min_count": least, "min_support": 0, "max_length": 0, "regions": regions, "membership": REGIONS}
    own, found = best(lambda: rulefeed.itemsets(rows, view="fuzzy", **options))
    with tempfile.TemporaryDirectory() as folder, redirect_stdout(io.StringIO()):
        path = Path(folder, "degrees.txt")
        path.write_text("".join(f"{items}:{held}\n" for _, items, held in lines.iter_rows()))
        # Its sums of floats can fall just short, so it is given a threshold half a step lower.
        miner = FFIMiner(str(path), (least - 0.05) / len(lines), sep="\t", k=len(REGIONS))
        theirs, _ = seconds(miner.mine)
    expected = {
        frozenset(item.replace(".", "=") for item in items): round(count, 1)
        for items, count in miner.getPatterns().items()
        if len({item.partition(".")[0] for item in items}) == len(items)  # It also joins two regions of one course.
    }
    assert {frozenset(each.items): each.count for each in found} == expected, "rulefeed and PAMI disagree"
    cells = f"{len(found):,}", f"{len(miner.getPatterns()):,}", ms(own), ms(theirs), f"**{theirs / own:,.0f}×**"
    row(regions, f"{students:,}", least, *cells, "20×")


def main():
    columns = "View", "Rules", "Mean", "Median", "Cold mine", "Ratio", "Target"
    heading(f"{EVENTS} live events in each view", *columns)
    for view, options in CASES:
        live(generator.campus(seed=1) if "attributes" in options else campus(), view, options, "50×")
    heading(f"{EVENTS} live events on long transcripts", *columns)
    for view in VIEWS:
        live(SHAPES["long"].rows(), view, {}, "20×", batches=30)
    columns = "Regions", "Students", "Least count", "Itemsets", "PAMI's", "rulefeed", "PAMI", "Ratio", "Target"
    heading("Fuzzy itemsets", *columns)
    against_pami("strongest", 10_000, 20)
    against_pami("all", 10_000, 50)
