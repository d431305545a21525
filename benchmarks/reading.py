"""What it costs to read: the campus CSV into transcripts, live batches into events, and plain baskets."""

from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl

from benchmarks.timing import best, heading, ms, row
from rulefeed.connectors.events.records import to_events
from rulefeed.connectors.reading import Reading
from rulefeed.connectors.sources import load
from rulefeed.demo.campus import campus
from rulefeed.engine.records.transcripts import Transcripts
from rulefeed.engine.settings import Settings

SETTINGS, READING = Settings(), Reading()


def main():
    records = campus()
    files(records)
    batches(records.drop("programme"))
    baskets()


def files(records):
    heading(f"{len(records):,} rows into transcripts", "CSV", "polars.read_csv", "target: 3× + 1 s", "rulefeed")
    with TemporaryDirectory() as folder:
        path = Path(folder, "campus.csv")
        for name, quoting in [("plain", "necessary"), ("every field quoted", "always")]:
            records.write_csv(path, quote_style=quoting)
            transcripts(path)  # Compiling is no part of reading.
            floor, _ = best(partial(pl.read_csv, path, infer_schema=False))
            taken, read = best(partial(transcripts, path))
            assert read.frame().height == len(records)
            row(name, ms(floor), ms(3 * floor + 1), ms(taken))


def transcripts(path):
    events = load(path, SETTINGS, READING).events
    read = Transcripts()
    read.apply(events, *read.register(events))
    return read


def batches(records):
    heading("A live batch into events", "events", "dicts", "polars frame")
    for size in (100, 1000):
        frame = records.sample(size, seed=0, shuffle=True).with_columns(type=pl.lit("grade"))
        times = [best(partial(to_events, batch, SETTINGS, READING))[0] for batch in (frame.to_dicts(), frame)]
        row(f"{size:,}", *map(ms, times))


def baskets():
    heading("A million items in 100,000 baskets", "items", "lists", "polars list Series")
    numbers = pl.Series(np.random.default_rng(0).integers(0, 16_000, (100_000, 10))).arr.to_list()
    for name, series in [("numbers", numbers), ("text", numbers.cast(pl.List(pl.String)))]:
        row(name, *(ms(best(partial(load, given, SETTINGS, READING))[0]) for given in (series.to_list(), series)))
