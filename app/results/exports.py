"""Frames in machine formats. A new format is a function here, listed in `WRITERS`.

A writer takes frames as they come, so that a long run of deltas need not fit in memory. The first frame,
which may be empty, gives the columns of the formats that have columns.
"""

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from io import BytesIO
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO

import numpy as np
import polars as pl

from rulefeed.engine.errors import RulefeedError, SettingsError
from rulefeed.results.flat import flattened
from rulefeed.results.frames import degrees, uniform_parts, whole_rows

Frames = Iterable[pl.DataFrame]

CHUNK = 50_000  # rows made into text at a time
SPREADSHEETS = ("csv", "xlsx")
OWNER_ONLY = 0o600


def save(frames: Frames, path: Path) -> None:
    """Write a file in the format of its extension. If it holds students' ids, only its owner may read it."""
    writer = WRITERS[format_of(path)]

    def guarded(file: IO[bytes]) -> Frames:
        for frame in frames:
            if holds_ids(frame):
                Path(file.name).chmod(OWNER_ONLY)
            yield frame

    with replacing(path) as file:
        writer(guarded(file), file)


def holds_ids(frame: pl.DataFrame) -> bool:
    """Wherever a result names students, it does so in a column called `student`."""
    return "student" in frame.columns


@contextmanager
def replacing(path: Path) -> Iterator[IO[bytes]]:
    """A file to write. It appears whole, or whatever was there stays. Until then no other user can open it."""
    try:
        with TemporaryDirectory(prefix=f".{path.name}.", suffix=".partial", dir=path.parent) as folder:
            with (partial := Path(folder, path.name)).open("xb") as file:
                if path.exists():
                    partial.chmod(path.stat().st_mode)
                yield file
                file.flush()
                os.fsync(file.fileno())
            partial.replace(path)
    except OSError as error:
        cause = error.strerror or error
        raise RulefeedError(f"Cannot write {path}: {cause}. Check its folder and the free space.") from error


def format_of(path: Path) -> str:
    if (name := path.suffix.lower().removeprefix(".")) not in WRITERS:
        raise SettingsError(f"The name {path.name!r} gives no format. End it in .{', .'.join(WRITERS)}.")
    return name


def json_lines(frame: pl.DataFrame) -> bytes:
    """Each shape of row is written on its own, and the lines are put back in order."""
    parts = [(rows, part.write_ndjson().encode()) for rows, part in uniform_parts(frame)]
    if len(parts) <= 1:
        return b"".join(text for _, text in parts)
    lines = np.empty(len(frame), object)
    for rows, text in parts:
        lines[rows] = text.splitlines(keepends=True)
    return b"".join(lines)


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
            flat = flat.with_columns(
                pl.when(pl.Series(whole)).then(counts.cast(int).cast(str)).otherwise(counts.cast(str))
            )
        file.write(flat.write_csv(include_header=False).encode())
        file.flush()


def _parquet(frames: Frames, file: IO[bytes]) -> None:
    packed = BytesIO()  # Python writes the file, so that a full disk is an OSError.
    _joined(frames).write_parquet(packed)
    file.write(packed.getbuffer())


def _xlsx(frames: Frames, file: IO[bytes]) -> None:
    from rulefeed.results.workbook import workbook  # XlsxWriter is slow to import.

    file.write(workbook(_flat(_joined(frames))))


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
    return flattened(frame, for_spreadsheet=True)
