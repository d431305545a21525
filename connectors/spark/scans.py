"""What Spark reads, as stretches of rows on the executors."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from pyspark import TaskContext
from pyspark.sql import DataFrame, functions

from rulefeed.connectors.columns.layout import layout_of
from rulefeed.connectors.feedback import problems
from rulefeed.connectors.formats.delimited import Grid
from rulefeed.connectors.formats.files import Sheet
from rulefeed.connectors.formats.table import distinct_names, from_frame
from rulefeed.connectors.reading import Reading
from rulefeed.connectors.spark.stages import Batches

CHUNK_ROWS = 2_000_000
"""Rows that an executor parses at once, give or take an Arrow batch."""

Files = dict[int, tuple[int, str]]
"""By the key that a file's rows carry: its place in the input, and its name."""


class Place(NamedTuple):
    """Where a chunk of rows lies. Places sort in the order of the input."""

    file: int
    start: int  # a byte of the file, or a partition of a frame
    chunk: int
    name: str


class Stretch(NamedTuple):
    """A chunk's rows, numbered as if its file began with it."""

    place: Place
    sheet: Sheet
    size: int  # what it adds to the numbers of the file's later rows
    has_head: bool  # False for a CSV file that starts unlike the one whose head is put before later stretches


Stretcher = Callable[[Batches], Iterator[Stretch]]
"""What an executor makes of a partition's rows."""


class Scan(NamedTuple):
    rows: DataFrame  # The first two columns say where a row lies.
    stretches: Stretcher


def of_frame(frame: DataFrame, reading: Reading, attributes: str) -> Scan:
    """Its rows count in the order in which `collect` would give them."""
    nowhere = functions.lit(0).cast("long")
    with problems.about("the frame"):
        rows, stretches = tabular(frame, (nowhere, nowhere), {0: (0, "the frame")}, "index", reading, attributes)

    def by_partition(batches: Batches) -> Iterator[Stretch]:
        """The task says which it is. For a frame made from local data, `spark_partition_id` is 0 in all of them."""
        task = TaskContext.get()
        assert task
        return (each._replace(place=each.place._replace(start=task.partitionId())) for each in stretches(batches))

    return Scan(rows, by_partition)


def chunked(parts: Iterable[pl.DataFrame], size: int) -> Iterator[pl.DataFrame]:
    """Small frames joined into ones of about that size."""
    held, rows = [], 0
    for part in parts:
        held.append(part)
        if (rows := rows + len(part)) >= size:
            yield pl.concat(held)
            held, rows = [], 0
    if held:
        yield pl.concat(held)


def tabular(frame: DataFrame, where: Sequence[Any], known: Files, unit: str, reading: Reading, named: str) -> Scan:
    """Columns that are not read are not sent either. They come back empty, since their names can matter."""
    names = distinct_names(frame.columns)
    layout = layout_of(from_frame(pl.DataFrame(schema=names)), reading, records=False, attributes=named)
    unread = set() if reading.skip_bad else set(layout.unread) - {*layout.qualifiers.values(), *layout.institutions}
    frame = by_place(frame)
    sent = [name for name in names if name not in unread]

    def stretches(batches: Batches) -> Iterator[Stretch]:
        for place, rows in placed(batches, known):
            rows.columns = sent
            rows = rows.select(rows[name] if name in sent else pl.lit(None).alias(name) for name in names)
            yield Stretch(place, Sheet(Grid(rows, np.arange(len(rows)) + (unit == "row"), {}), unit), len(rows), True)

    return Scan(numbered(frame, *where, *(frame[names.index(name)] for name in sent)), stretches)


def in_file(frame: DataFrame) -> tuple[Any, Any]:
    """A row's file, as a key that costs far less to send than its URL, and the byte at which Spark's part starts."""
    metadata = frame.metadataColumn("_metadata")
    return functions.xxhash64(metadata["file_path"]), metadata["file_block_start"]


def numbered(frame: DataFrame, *columns: Any) -> DataFrame:
    return by_place(frame.select(*columns))


def by_place(frame: DataFrame) -> DataFrame:
    """With the columns named c0, c1 and so on. Users' names for them may clash, or hold dots."""
    return frame.toDF(*(f"c{place}" for place in range(len(frame.columns))))


def placed(batches: Batches, known: Files) -> Iterator[tuple[Place, pl.DataFrame]]:
    """A partition's rows, without the two columns that place them. It may have parts of several files."""
    runs = (run for batch in batches for run in _runs(pl.DataFrame(batch)))
    for (file, start), parts in groupby(runs, lambda run: run.row(0)[:2]):
        number, name = known[file]
        for chunk, rows in enumerate(chunked(parts, CHUNK_ROWS)):
            yield Place(number, start, chunk, name), rows.drop("c0", "c1")


def _runs(rows: pl.DataFrame) -> list[pl.DataFrame]:
    is_one = len(rows) and rows.row(0)[:2] == rows.row(-1)[:2]
    return [rows] if is_one else rows.partition_by("c0", "c1", maintain_order=True)
