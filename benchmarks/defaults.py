"""Live batches with no option given, against rulefeed's own cold mine, and after a long run of mixed events."""

import tempfile
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import polars as pl

import rulefeed
from benchmarks.timing import best, heading, ms, row, seconds
from benchmarks.workloads import campus, counts, stream

BATCHES = {100: 300, 1000: 60}  # by the events in each
LONG_RUN, SMALL_BATCH, SAMPLE = 150_000, 20, 500


@contextmanager
def engine_with(history, views=None, **settings):
    with (
        tempfile.TemporaryDirectory(dir=".") as folder,
        rulefeed.Engine(Path(folder, "state.db"), views, **settings) as engine,
    ):
        engine.apply(history)
        yield engine


def batch_times(engine, events, size):
    """For each batch, a row: the seconds that it took with its commit, those of its frame, and its deltas."""
    timed = []
    for batch in events.iter_slices(size):
        dicts = batch.to_dicts()
        applying, deltas = seconds(lambda dicts=dicts: engine.apply(dicts))
        timed.append((applying, seconds(deltas.to_polars)[0], len(deltas)))
    return np.array(timed)


def cold_mine(rows, rules, **settings):
    """The seconds that rulefeed takes to mine these rows into a frame, which must have these rules."""
    taken, mined = best(lambda: rulefeed.mine(rows, **settings).to_polars())
    assert counts(rules.to_polars()).equals(counts(mined)), "the stream and the cold mine disagree"
    return taken


def mixed_events(rows, size):
    """Enrolments in the last term, drops of attempts from any term, and regrades, in equal shares."""
    chance, attempts = np.random.default_rng(0), rows.sample(size, seed=0, shuffle=True)
    enrols = pl.col("type") == "enrol"
    return attempts.with_columns(type=chance.choice(["enrol", "drop", "grade"], size)).with_columns(
        course=pl.when(enrols).then(pl.col("course").shuffle(0)).otherwise("course"),
        term=pl.when(enrols).then(pl.lit(rows["term"][-1])).otherwise("term"),
        grade=pl.when(pl.col("type") == "grade").then(pl.col("grade").shuffle(0)),
    )


def live(size, order):
    history, arriving, final = stream(campus(), size * BATCHES[size], order)
    with engine_with(history) as engine:
        applying, framing, deltas = batch_times(engine, arriving, size).T
        rules = engine.rules()
    times, cold = applying + framing, cold_mine(final.drop("index"), rules)
    cells = ms(times.mean()), ms(np.percentile(times, 99)), ms(framing.mean()), ms(cold)
    row(f"{size:,}", order, f"{deltas.mean():,.0f}", *cells, f"**{cold / times.mean():,.0f}×**")


def long_run():
    sample = SAMPLE * SMALL_BATCH
    events = mixed_events(campus(), LONG_RUN + 2 * sample)
    with engine_with(campus()) as engine:
        before = batch_times(engine, events.head(sample), SMALL_BATCH)[:, :2].sum(axis=1).mean()
        batch_times(engine, events.slice(sample, LONG_RUN), 100)
        after = batch_times(engine, events.tail(sample), SMALL_BATCH)[:, :2].sum(axis=1).mean()
        cold_mine(engine.attempts().filter(pl.col("enrolled") | (pl.col("grade") != "")), engine.rules())
    row(SMALL_BATCH, ms(before), ms(after), f"**{after / before:.2f}×**", "1.25×")


def main():
    columns = "Events", "Order", "Deltas", "Mean", "99th percentile", "Of the mean, the frame", "Cold mine", "Ratio"
    heading("Live batches at the defaults", *columns)
    for size in BATCHES:
        for order in ("random", "class"):
            live(size, order)
    heading(f"After {LONG_RUN:,} mixed events", "Events in a batch", "Before", "After", "Ratio", "Target")
    long_run()
