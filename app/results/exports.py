"""Frames in machine formats. A new format is a function here, listed in `WRITERS`.

A writer takes frames as they come, so that a long run of deltas need not fit in memory. The first frame,
which may be empty, gives the columns of the formats that have columns.
"""

import os
import secrets
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from io import BytesIO
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO

import polars as pl

from rulefeed.engine.errors import LimitError, RulefeedError, SettingsError
from rulefeed.results.frames import degrees, whole_rows

Frames = Iterable[pl.DataFrame]

CHUNK = 50_000  # rows made into text at a time
SEPARATOR = " & "
SHEET_ROWS = 1_048_575  # Excel's limit, less the heading
CELL_LENGTH = 32_767

# What a spreadsheet takes for a formula, XlsxWriter for rich text, or a reader for a JSON array.
_MISREAD = r"^(?:[=+\-@\[\s]|<r>)"


def save(frames: Frames, path: Path) -> None:
    """Write a file in the format of its extension."""
    writer = WRITERS[format_of(path)]
    with replacing(path) as file:
        writer(frames, file)


@contextmanager
def replacing(path: Path) -> Iterator[IO[bytes]]:
    """A file to write. It appears whole, or whatever was there stays."""
    partial = path.with_name(f".{path.name}.{secrets.token_hex(4)}.partial")
    try:
        with partial.open("xb") as file:
            if path.exists():
                partial.chmod(path.stat().st_mode)
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        cause = error.strerror or error
        raise RulefeedError(f"Cannot write {path}: {cause}. Check its folder and the free space.") from error
    finally:
        if partial.exists():
            partial.unlink()


def format_of(path: Path) -> str:
    if (name := path.suffix.lower().removeprefix(".")) not in WRITERS:
        raise SettingsError(f"The name {path.name!r} gives no format. End it in .{', .'.join(WRITERS)}.")
    return name


def json_lines(frame: pl.DataFrame) -> bytes:
    if (whole := whole_rows(frame)) is None:
        return frame.write_ndjson().encode()
    row = pl.struct(pl.all())
    integers = row.struct.with_fields(pl.field(degrees(frame)).cast(pl.Int64))
    lines = pl.when(whole).then(integers.struct.json_encode()).otherwise(row.struct.json_encode())
    return frame.select(lines).write_csv(include_header=False, quote_style="never").encode()


def _jsonl(frames: Frames, file: IO[bytes]) -> None:
    for chunk in _chunks(frames):
        file.write(json_lines(chunk))
        file.flush()


def _json(frames: Frames, file: IO[bytes]) -> None:
    opening = b"[\n"
    for chunk in _chunks(frames):
        file.write(opening + json_lines(chunk).rstrip().replace(b"\n", b",\n"))
        opening = b",\n"
    file.write(b"[]\n" if opening == b"[\n" else b"\n]\n")


def _csv(frames: Frames, file: IO[bytes]) -> None:
    heading, rows = _tabular(frames)
    file.write(_flat(heading).write_csv().encode())
    for chunk in _chunks(rows):
        flat = _flat(chunk)
        if (whole := whole_rows(flat)) is not None:
            counts = pl.col(degrees(flat))
            flat = flat.with_columns(pl.when(whole).then(counts.cast(int).cast(str)).otherwise(counts.cast(str)))
        file.write(flat.write_csv(include_header=False).encode())
        file.flush()


def _parquet(frames: Frames, file: IO[bytes]) -> None:
    packed = BytesIO()  # Python writes the file, so that a full disk is an OSError.
    _joined(frames).write_parquet(packed)
    file.write(packed.getbuffer())


def _xlsx(frames: Frames, file: IO[bytes]) -> None:
    """Rows past Excel's limit go on to further sheets. Text is written as text, never as a formula."""
    from xlsxwriter import Workbook
    from xlsxwriter.exceptions import FileCreateError

    table = _flat(_joined(frames))
    if any(table.select(pl.col(pl.String).str.len_chars().gt(CELL_LENGTH).any()).row(0)):
        raise LimitError(f"A cell would pass Excel's {CELL_LENGTH:,} characters. Write .csv or .parquet.")
    packed = BytesIO()
    with TemporaryDirectory() as scratch:
        book = Workbook(packed, {"constant_memory": True, "use_zip64": True, "tmpdir": scratch})
        for start in range(0, len(table) or 1, SHEET_ROWS):
            sheet, rows = book.add_worksheet(), table.slice(start, SHEET_ROWS)
            sheet.freeze_panes(1, 0)
            sheet.autofilter(0, 0, len(rows), table.width - 1)
            sheet.set_column(0, table.width - 1, 18)
            sheet.write_row(0, 0, table.columns)
            writers = [sheet.write_string if kind == pl.String else sheet.write_number for kind in table.dtypes]
            for line, row in enumerate(rows.iter_rows(), 1):
                for column, value in enumerate(row):
                    if value is not None:
                        writers[column](line, column, value)
        try:
            book.close()
        except FileCreateError as error:
            raise error.args[0] from None
    file.write(packed.getbuffer())


WRITERS: dict[str, Callable[[Frames, IO[bytes]], None]] = {
    "csv": _csv,
    "json": _json,
    "jsonl": _jsonl,
    "parquet": _parquet,
    "xlsx": _xlsx,
}


def _chunks(frames: Frames) -> Iterator[pl.DataFrame]:
    return chain.from_iterable(frame.iter_slices(CHUNK) for frame in frames)


def _tabular(frames: Frames) -> tuple[pl.DataFrame, Frames]:
    """The first frame's columns, and every frame with just those."""
    rest = iter(frames)
    first = next(rest)
    heading = first.clear()
    aligned = (pl.concat([heading, frame], how="diagonal_relaxed").select(heading.columns) for frame in rest)
    return heading, chain([first], aligned)


def _joined(frames: Frames) -> pl.DataFrame:
    return pl.concat(_tabular(frames)[1], how="vertical_relaxed")


def _flat(frame: pl.DataFrame) -> pl.DataFrame:
    """Names joined in one cell. A cell that would not split again, or not stay text, is a JSON array."""
    for name, kind in frame.schema.items():
        if kind == pl.List:
            names = pl.col(name)
            text = names.list.join(SEPARATOR)
            unsafe = text.str.count_matches("&", literal=True) >= names.list.len()
        elif kind == pl.String:
            names, text, unsafe = pl.concat_list(name), pl.col(name), pl.lit(False)
        else:
            continue
        unsafe |= text.str.contains(_MISREAD)
        if frame.select(unsafe.any()).item():
            array = pl.struct(a=names).struct.json_encode().str.strip_prefix('{"a":').str.strip_suffix("}")
            text = pl.when(unsafe).then(array).otherwise(text)
        frame = frame.with_columns(text.alias(name))
    return frame
