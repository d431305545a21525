"""Files and standard input: their bytes, their format, and the rows or records in them."""

import codecs
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl
import webencodings

from rulefeed.connectors.feedback import problems
from rulefeed.connectors.formats import basket_text, limits
from rulefeed.connectors.formats.baskets import ItemBaskets, from_lists
from rulefeed.connectors.formats.delimited import Grid, read_delimited
from rulefeed.connectors.formats.json_records import Records, read_arrays, read_json
from rulefeed.connectors.reading import Reading
from rulefeed.engine.errors import InputError, LimitError, SettingsError

__all__ = ["READERS", "Contents", "Records", "Sheet", "about", "bytes_of", "called", "extension", "read"]


class Sheet(NamedTuple):
    grid: Grid
    unit: str  # What the numbers in `grid.lines` count.

    @classmethod
    def of_rows(cls, frame: pl.DataFrame) -> "Sheet":
        return cls(Grid(frame, np.arange(1, frame.height + 1), {}), "row")


Contents = Sheet | Records | ItemBaskets


def read(path: str, reading: Reading) -> Contents:
    """What the file at `path` holds. `-` is standard input."""
    data = bytes_of(path)
    by_start = next((name for start, name in _STARTS.items() if data.startswith(start)), "csv")
    found = extension(path) if extension(path) in READERS else by_start
    if reading.input_format == "baskets":  # A line of text may begin with a bracket, so only its name makes it JSON.
        return _baskets(data, "csv" if found == "json" != extension(path) else found, reading)
    if reading.input_format == "one-hot":
        return READERS["csv" if found == "dat" else found](data, reading)
    return READERS[reading.input_format or found](data, reading)


def bytes_of(path: str) -> bytes:
    """The file, unpacked if it is gzipped."""
    try:
        if path == "-":
            data = limits.read_stream(sys.stdin.buffer)
        else:
            size = Path(path).stat().st_size
            limits.check_size(size, size)
            with Path(path).open("rb") as file:
                data = file.read() if size else limits.read_stream(file)  # A pipe has no size.
    except LimitError:
        raise
    except (OSError, ValueError) as error:
        raise InputError(f"It cannot be read: {getattr(error, 'strerror', error)}. Check the path.") from None
    data = limits.gunzip(data) if data.startswith(_GZIP) else data
    _refuse_foreign(data)
    return data


def _refuse_foreign(data: bytes) -> None:
    """Name a kind of file that is never an input, where it would otherwise seem to be text in another encoding."""
    if data.startswith(b"SQLite format 3\0"):
        if data[68:72] == b"RFED":  # SQLite keeps the id of the application there.
            raise InputError(
                "It is a rulefeed state, not a file of records. Name it with --state: rulefeed rules --state FILE"
            )
        raise InputError("It is a SQLite database. Read it with --database sqlite:///FILE --query 'SELECT ...'.")
    for start, program in _COMPRESSORS.items():
        if re.match(start, data):
            raise InputError(
                f"It is compressed with {program}. Unpack it first, or pipe it in: {program} -dc FILE | ..."
            )


def called(path: str) -> str:
    """What messages call the file. A database's URL may hold a password, so it is refused without being shown."""
    if "://" in path and not Path(path).exists():
        raise InputError("A URL is not a file. Name a database with --database URL --query SQL.")
    return "standard input" if path == "-" else path


@contextmanager
def about(name: str) -> Iterator[None]:
    """While an input is read, a complaint names it, and so does a lack of memory: no threshold would help with that."""
    with problems.about(name):
        try:
            yield
        except MemoryError:
            raise LimitError("It does not fit in memory. Check that it is the right input, or split it.") from None


def extension(path: str) -> str:
    return Path(path.lower().removesuffix(".gz")).suffix[1:]


def utf8(data: bytes, reading: Reading) -> bytes:
    """`data` in UTF-8, with lines that end in line feeds. A byte-order mark comes before `--encoding`."""
    remedy = "Name the encoding, as in --encoding cp1252 or --encoding utf-16-le."
    try:
        codec = codecs.lookup(reading.encoding)
        if not (codec.name == "utf-8" and data.isascii()):
            data = webencodings.decode(data, webencodings.Encoding(codec.name, codec), errors="strict")[0].encode()
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise InputError(f"Line {line:,} is not {error.encoding} text. {remedy}") from None
    except (LookupError, ValueError):
        raise SettingsError(f"--encoding does not know {reading.encoding!r}. {remedy}") from None
    return data.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in data else data


def _delimited(data: bytes, reading: Reading) -> Sheet:
    data = utf8(data, reading)
    if not data or data.isspace():
        raise InputError("It is empty, without even a header. Did the export fail?")
    if b"\0" in data[:4]:
        raise InputError("It is not text in this encoding. Check --input-format, or try --encoding utf-16-le.")
    return Sheet(read_delimited(data, reading), "line")


def _json(data: bytes, reading: Reading) -> Records:
    return read_json(utf8(data, reading))


def _parquet(data: bytes, _: Reading) -> Sheet:
    from rulefeed.connectors.formats.parquet import read_parquet  # Its libraries are slow to import.

    return Sheet.of_rows(read_parquet(data))


def _excel(data: bytes, reading: Reading, *, has_header: bool = True) -> Sheet:
    from rulefeed.connectors.formats.workbooks import read_workbook  # Its libraries are slow to import.

    return Sheet(read_workbook(data, reading, has_header=has_header), "row")


def _dat(data: bytes, reading: Reading) -> ItemBaskets:
    return basket_text.read_baskets(utf8(data, reading), reading, spaced=True)


def _baskets(data: bytes, kind: str, reading: Reading) -> Contents:
    """A file with a basket on each row. Only Parquet is sure to have a header, so it alone stays a table."""
    if READERS[kind] is _parquet:
        return _parquet(data, reading)
    if READERS[kind] is _excel:
        return basket_text.from_rows(_excel(data, reading, has_header=False).grid.frame.rows())
    if READERS[kind] is _json:
        return from_lists(read_arrays(utf8(data, reading)))
    return basket_text.read_baskets(utf8(data, reading), reading, spaced=False)


READERS: dict[str, Callable[[bytes, Reading], Contents]] = {
    **dict.fromkeys(["csv", "tsv"], _delimited),
    **dict.fromkeys(["json", "jsonl", "ndjson"], _json),
    **dict.fromkeys(["xlsx", "xlsm", "xlsb", "xls", "ods"], _excel),
    "parquet": _parquet,
    "dat": _dat,
}
_STARTS = {b"{": "json", b"[": "json", b"PAR1": "parquet", b"PK\x03\x04": "xlsx", b"\xd0\xcf\x11\xe0": "xls"}
_GZIP = b"\x1f\x8b"
_COMPRESSORS = {
    _GZIP: "gzip",
    rb"BZh\d1AY&SY": "bzip2",
    rb"\xfd7zXZ\0": "xz",
    rb"\(\xb5/\xfd": "zstd",
    rb'\x04"M\x18': "lz4",
}
