"""CSV files. Spark only cuts them into lines, which are parsed as a local file's are.

A file's *head* is its titles and its header. It is put before each later stretch of the file.
"""

from collections.abc import Iterator
from contextlib import ExitStack
from functools import partial

import polars as pl
from pyspark.sql import DataFrame

from rulefeed.connectors.formats import files
from rulefeed.connectors.formats.delimited import TITLE_ROWS, Grid, find_top
from rulefeed.connectors.formats.files import Sheet
from rulefeed.connectors.reading import Reading
from rulefeed.connectors.spark.scans import Files, Place, Scan, Stretch, in_file, numbered, placed
from rulefeed.connectors.spark.stages import Batches, stage
from rulefeed.engine.errors import InputError


def of_csv(text: DataFrame, known: Files, largest: int, reading: Reading, held: ExitStack) -> Scan:
    """All files that are cut must have the head of the `largest`. A folder such as term=FA24 gives a column."""
    folders = text.columns[1:]
    lines = numbered(text, *in_file(text), text[0].cast("binary"), *(text[name] for name in folders))
    top = lines.where(lines[0] == largest).coalesce(1).limit(TITLE_ROWS)
    [head] = stage([(top, partial(_head, known, reading))], held).notes or [b""]

    def stretches(batches: Batches) -> Iterator[Stretch]:
        for place, rows in placed(batches, known):
            yield _stretch(place, rows, head, dict(zip(folders, rows.row(0)[1:], strict=True)), reading)

    return Scan(lines, stretches)


def _head(known: Files, reading: Reading, batches: Batches) -> Iterator[tuple[None, bytes]]:
    """It is empty if it does not end at a line feed, as Spark's lines do. No row may come with it."""
    for _, rows in placed(batches, known):
        _, titles = find_top(files.utf8(_text(rows), reading), reading)
        for head in (_text(rows[: size + 1]) for size in range(len(rows))):
            if (below := files.utf8(head, reading).rstrip(b"\n").count(b"\n") - len(titles)) >= 0:
                yield None, b"" if below else head + b"\n"
                return


def _stretch(
    place: Place, rows: pl.DataFrame, head: bytes, folders: dict[str, str | None], reading: Reading
) -> Stretch:
    is_first = not (place.start or place.chunk)
    text, above = (_text(rows), 0) if is_first or not head else (head + _text(rows), _count(head[:-1], reading))
    try:
        sheet = files.READERS["csv"](text, reading)
    except InputError as error:
        name = place.name if is_first else f"{place.name}, in a later part"
        cut = " With --spark, a large file can have no line break inside quotes: save it as Parquet." * (b'"' in text)
        raise InputError(f"{name}: {error}{cut}") from None
    assert isinstance(sheet, Sheet)
    table, numbers, broken = sheet.grid
    table = table.with_columns(**{name: pl.lit(value, pl.String) for name, value in folders.items()})
    grid = Grid(table, numbers - above, {line - above: row for line, row in broken.items()})
    has_head = bool(head) and text.startswith(head)
    return Stretch(place, Sheet(grid, sheet.unit), _count(text, reading) - above, has_head)


def _text(rows: pl.DataFrame) -> bytes:
    return b"\n".join(rows.to_series().to_list())


def _count(text: bytes, reading: Reading) -> int:
    """Its lines as an editor counts them, with the line feed that Spark took off its end."""
    return files.utf8(text, reading).count(b"\n") + (not text.endswith((b"\r", b"\r\0")))
