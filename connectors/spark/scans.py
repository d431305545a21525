"""What Spark reads, as sheets of rows on the executors: a DataFrame, or Parquet and CSV files.

Spark only cuts a CSV file into lines. They are parsed as a local file is, each later stretch under the file's head.
"""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from functools import partial
from itertools import groupby
from pathlib import PurePath
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from pyspark.sql import DataFrame, SparkSession, functions

from rulefeed.connectors import files, problems
from rulefeed.connectors.delimited import TITLE_ROWS, Grid
from rulefeed.connectors.files import Sheet
from rulefeed.connectors.layout import layout_of
from rulefeed.connectors.reading import Reading
from rulefeed.connectors.spark.stages import Batches, stage
from rulefeed.connectors.table import distinct_names, from_frame
from rulefeed.engine.errors import InputError, SettingsError

CHUNK_ROWS = 2_000_000
"""Rows that an executor parses at once, give or take an Arrow batch."""

_FORMATS = {"csv": "csv", "tsv": "csv", "txt": "csv", "parquet": "parquet"}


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


class _File(NamedTuple):
    name: str
    key: int  # the hash of its URL, which costs far less than the URL to send with each row
    length: int


def of_frame(frame: DataFrame, reading: Reading, attributes: str) -> Scan:
    """Its rows count in the order in which `collect` would give them."""
    where = functions.lit(0).cast("long"), functions.spark_partition_id().cast("long")
    with problems.about("the frame"):
        return _tabular(frame, where, {0: (0, "the frame")}, "index", reading, attributes)


def of_paths(spark: SparkSession, source: Any, reading: Reading, attributes: str, held: ExitStack) -> list[Scan]:
    """A path is a file, a folder or a pattern, wherever Spark can read. Its files count in order of their names."""
    paths = [source] if isinstance(source, str | os.PathLike) else source
    if not (isinstance(paths, list | tuple) and paths and all(isinstance(path, str | os.PathLike) for path in paths)):
        raise SettingsError("--spark reads Parquet or CSV files, named by their paths. Leave it out for other input.")
    scans, known = [], 0
    for path in map(os.fspath, paths):
        with problems.about(path):
            listed = _listing(spark, path)
            numbered = {file.key: (number, file.name) for number, file in enumerate(listed, known)}
            if _format(listed, reading) == "csv":
                scans.append(_lines(spark, path, listed, numbered, reading, held))
            else:
                frame = spark.read.option("mergeSchema", True).parquet(path)
                scans.append(_tabular(frame, _in_file(frame), numbered, "row", reading, attributes))
        known += len(listed)
    return scans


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


def _listing(spark: SparkSession, path: str) -> list[_File]:
    frame = spark.read.format("binaryFile").load(path)  # No file is opened unless its content is asked for.
    listed = sorted(_File(*row) for row in frame.select("path", _in_file(frame)[0], "length").collect())
    if not listed:
        raise InputError(
            "Spark finds nothing to read there. It passes over empty files, names that begin with _ or a dot, and "
            "inner folders not named COLUMN=VALUE. Check the path."
        )
    return [listed[0]._replace(name=path)] if PurePath(listed[0].name).name == PurePath(path).name else listed


def _in_file(frame: DataFrame) -> tuple[Any, Any]:
    metadata = frame.metadataColumn("_metadata")
    return functions.xxhash64(metadata["file_path"]), metadata["file_block_start"]


def _format(listed: list[_File], reading: Reading) -> str:
    given = {reading.input_format or PurePath(file.name.lower().removesuffix(".gz")).suffix[1:] for file in listed}
    formats = {_FORMATS.get(name) for name in given}
    if len(formats) > 1 or not (only := formats.pop()):
        raise InputError("--spark reads either Parquet or CSV from a path. Check its files, or name --input-format.")
    return only


def _tabular(
    frame: DataFrame, where: Sequence[Any], known: dict[int, tuple[int, str]], unit: str, reading: Reading, named: str
) -> Scan:
    """Columns that are not read are not sent either. They come back empty, since their names can matter."""
    names = distinct_names(frame.columns)
    layout = layout_of(from_frame(pl.DataFrame(schema=names)), reading, records=False, attributes=named)
    unread = set(layout.unread) - set(layout.qualifiers.values())
    frame = frame.toDF(*(f"c{place}" for place in range(len(names))))
    sent = [name for name in names if name not in unread]

    def stretches(batches: Batches) -> Iterator[Stretch]:
        for place, rows in _chunks(batches, known):
            rows.columns = sent
            rows = rows.select(rows[name] if name in sent else pl.lit(None).alias(name) for name in names)
            yield Stretch(place, Sheet(Grid(rows, np.arange(len(rows)) + (unit == "row"), {}), unit), len(rows), True)

    return Scan(_numbered(frame, *where, *(frame[names.index(name)] for name in sent)), stretches)


def _lines(
    spark: SparkSession,
    path: str,
    listed: list[_File],
    known: dict[int, tuple[int, str]],
    reading: Reading,
    held: ExitStack,
) -> Scan:
    """A folder such as term=FA24 gives its files a column."""
    frame = spark.read.text(path, lineSep="\n")
    (file, start), folders = _in_file(frame), frame.columns[1:]
    lines = _numbered(frame, file, start, frame[0].cast("binary"), *(frame[name].cast("string") for name in folders))
    top = lines.where(lines[0] == max(listed, key=lambda each: each.length).key).coalesce(1).limit(TITLE_ROWS + 1)
    [head] = stage([(top, partial(_head, known, reading))], held).notes or [b""]

    def stretches(batches: Batches) -> Iterator[Stretch]:
        for place, rows in _chunks(batches, known):
            text, is_first = _text(rows), not (place.start or place.chunk)
            with problems.about(place.name if is_first else f"{place.name}, in a later part"):
                (table, numbers, broken), unit = _sheet(text if is_first else head + text, reading)
            table = table.with_columns(**dict(zip(folders, map(pl.lit, rows.row(0)[1:]), strict=True)))
            above = 0 if is_first else head.count(b"\n")
            grid = Grid(table, numbers - above, {line - above: row for line, row in broken.items()})
            yield Stretch(place, Sheet(grid, unit), len(rows), not is_first or text.startswith(head))

    return Scan(lines, stretches)


def _head(known: dict[int, tuple[int, str]], reading: Reading, batches: Batches) -> Iterator[tuple[None, bytes]]:
    """The lines of a file that come before its first row."""
    for _, rows in _chunks(batches, known):
        (_, numbers, broken), _ = _sheet(_text(rows), reading)
        yield None, _text(rows[: min([*numbers[:1], *broken], default=len(rows) + 1) - 1]) + b"\n"


def _sheet(text: bytes, reading: Reading) -> Sheet:
    sheet = files.READERS["csv"](text, reading)
    assert isinstance(sheet, Sheet)
    return sheet


def _text(rows: pl.DataFrame) -> bytes:
    return b"\n".join(rows.to_series().to_list())


def _numbered(frame: DataFrame, *columns: Any) -> DataFrame:
    """Users' names for columns may clash, or hold dots."""
    return frame.select(*(column.alias(f"c{place}") for place, column in enumerate(columns)))


def _chunks(batches: Batches, known: dict[int, tuple[int, str]]) -> Iterator[tuple[Place, pl.DataFrame]]:
    """A partition's rows, without the two columns that place them. It may have parts of several files."""
    runs = (run for batch in batches for run in _runs(pl.DataFrame(batch)))
    for (file, start), parts in groupby(runs, lambda run: run.row(0)[:2]):
        number, name = known[file]
        for chunk, rows in enumerate(chunked(parts, CHUNK_ROWS)):
            yield Place(number, start, chunk, name), rows.drop("c0", "c1")


def _runs(rows: pl.DataFrame) -> list[pl.DataFrame]:
    is_one = len(rows) and rows.row(0)[:2] == rows.row(-1)[:2]
    return [rows] if is_one else rows.partition_by("c0", "c1", maintain_order=True)
