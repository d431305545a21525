"""What it costs to read the campus from CSV and from PostgreSQL, live batches, and plain baskets."""

import subprocess
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl
import psycopg

from benchmarks.timing import best, heading, ms, row
from rulefeed.connectors.events.records import to_events
from rulefeed.connectors.reading import Reading
from rulefeed.connectors.sources import load
from rulefeed.demo.campus import campus
from rulefeed.engine.records.transcripts import Transcripts
from rulefeed.engine.settings import Settings
from tests import postgres

SETTINGS, READING = Settings(), Reading()


def main():
    records = campus()
    files(records)
    database(records)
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


def database(records):
    """Each bare read ends with the rows in columns, and does nothing with them."""
    if not postgres.programs():
        print("\nPostgreSQL's server is not installed, so reading from it was not timed.")
        return
    with postgres.running() as server:
        url, query = server.url(), "SELECT * FROM records"
        with psycopg.connect(url) as connection, connection.cursor() as cursor:
            cursor.execute(f"CREATE UNLOGGED TABLE records ({', '.join(f'{name} text' for name in records.columns)})")
            with cursor.copy("COPY records FROM STDIN (FORMAT csv, HEADER)") as copy:
                copy.write(records.write_csv())
        server.sql("VACUUM records")
        bare = {
            "ADBC": partial(pl.read_database_uri, query, url, engine="adbc"),
            "ConnectorX": partial(pl.read_database_uri, query, url, engine="connectorx"),
            "psql's COPY, then polars": partial(copied, query, url),
        }
        floors = {name: best(read) for name, read in bare.items()}
        taken, read = best(partial(transcripts, None, Reading(database=url, query=query)), patience=4)
    assert {len(frame) for _, frame in floors.values()} == {read.frame().height} == {len(records)}
    times = [floor for floor, _ in floors.values()]
    heading(f"{len(records):,} rows from PostgreSQL into transcripts", *bare, "target: 1.5× + 1 s", "rulefeed")
    row(*map(ms, [*times, 1.5 * min(times) + 1, taken]))


def copied(query, url):
    command = [postgres.programs() / "psql", url, "--command", f"COPY ({query}) TO STDOUT (FORMAT csv, HEADER)"]
    return pl.read_csv(subprocess.run(command, capture_output=True, check=True).stdout, infer_schema=False)


def transcripts(path, reading=READING):
    events = load(path, SETTINGS, reading).events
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
