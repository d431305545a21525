"""CSV and TSV as people and spreadsheets save them."""

import codecs
import csv
import io
from collections.abc import Iterable, Sequence
from functools import partial
from itertools import islice
from typing import NamedTuple

import numpy as np
import polars as pl

from rulefeed.connectors.columns.layout import header_score
from rulefeed.connectors.formats.limits import MAX_COLUMNS
from rulefeed.connectors.formats.loans import Loans
from rulefeed.connectors.formats.table import distinct_names
from rulefeed.connectors.reading import Reading
from rulefeed.connectors.values.cells import Fault
from rulefeed.engine.errors import InputError, LimitError, SettingsError
from rulefeed.engine.kernels.arrays import Longs

TITLE_ROWS = 30
"""How far down a header is looked for."""

_SEPARATORS = ",;\t|"
_BLOCK = 2**24  # Arrow parses this many bytes at a time, and no row may be longer.


class Grid(NamedTuple):
    """The rows under a header."""

    frame: pl.DataFrame
    lines: Longs  # The line on which each row begins.
    broken: dict[int, tuple[Fault, list[str]]]  # The rows that do not fit the header, by their lines.


class Header(NamedTuple):
    """A row that may be the header."""

    score: int  # How many of its cells are known names.
    filled: int  # How many of its cells are not blank.
    row: int


def find_header(rows: Iterable[Sequence[str | None]], reading: Reading) -> Header:
    """Of the top rows, the one with the most known names, and among equals the first of the fullest."""
    headers = []
    for place, row in enumerate(islice(rows, TITLE_ROWS)):
        filled = [bool(cell and cell.strip()) for cell in row]
        # pandas and R give no name to the first column, which labels the rows.
        headers.append(Header(header_score(row, reading), any(filled) + sum(filled[1:]), place))
    return max(headers, key=lambda header: (header.score, header.filled), default=Header(0, 0, 0))


def named_separator(reading: Reading) -> str:
    """The character that `delimiter` names, if it names one."""
    separator = {"tab": "\t", "\\t": "\t", "space": " "}.get(reading.delimiter.lower(), reading.delimiter)
    if separator and (len(separator) > 1 or not separator.isascii() or separator.isalnum() or separator in '"\n\r\0'):
        raise SettingsError(f"--delimiter is tab, space or one sign such as ';', not {reading.delimiter!r}.")
    return separator


def find_top(data: bytes, reading: Reading) -> tuple[str, list[bytes]]:
    """The separator that shows a header, and the lines above that header. `data` is UTF-8 with line feeds."""
    top = data[: 2**20].split(b"\n", TITLE_ROWS)[:TITLE_ROWS]
    titles = [line.decode(errors="ignore") for line in top]  # The last may be cut inside a character.
    separators = named_separator(reading) or _SEPARATORS
    headers = {separator: find_header(_loosely(titles, separator), reading) for separator in separators}
    separator = max(headers, key=lambda separator: headers[separator][:2])
    return separator, top[: headers[separator].row]


def read_delimited(data: bytes, reading: Reading) -> Grid:
    """The rows that hold anything. `data` is UTF-8 with line feeds."""
    from pyarrow import ArrowInvalid  # It is slow to import, and commands that read a state have no use for it.

    separator, titles = find_top(data, reading)
    header_line = len(titles) + 1
    body = checked_quotes(data[sum(len(line) + 1 for line in titles) :], separator, header_line)
    try:
        header = next(csv.reader(map(bytes.decode, io.BytesIO(body)), delimiter=separator), None) or [""]
        if len(header) > MAX_COLUMNS:
            raise LimitError(f"It has more than {MAX_COLUMNS:,} columns, the limit. Check how its lines end.")
        names = distinct_names(header)
        frame, uneven = _plainly_parsed(body, separator, names) or _parsed(body, separator, names)
    except (csv.Error, ArrowInvalid):
        raise InputError("A row or a field is huge. Check --input-format, and how the lines end.") from None

    # Rows are numbered from 0, the header's. Each is either in `frame` or in `uneven`.
    line_of = np.arange(header_line, header_line + len(frame) + len(uneven))
    even = np.delete(np.arange(len(line_of)), list(uneven)) if uneven else slice(None)
    if b'"' in body and body.count(b"\n", 0, -1) >= len(line_of):  # Some field has a line break in it.
        breaks = np.zeros_like(line_of)
        breaks[even] = frame.select(pl.sum_horizontal(pl.all().str.count_matches("\n", literal=True))).to_series()
        breaks[list(uneven)] = ["".join(row).count("\n") for row in uneven.values()]
        line_of += np.cumsum(breaks) - breaks

    mended, broken = _mended({int(line_of[number]): row for number, row in uneven.items()}, header, separator)
    frame, lines = frame[1:], line_of[even][1:]
    if mended:
        lines = np.append(lines, list(mended))
        frame = pl.concat([frame, pl.DataFrame(list(mended.values()), frame.schema, orient="row")])
        frame, lines = frame[np.argsort(lines)], np.sort(lines)
    if all(column.has_nulls() for column in frame):
        is_filled = frame.select(pl.any_horizontal(pl.all().is_not_null())).to_series()
        frame, lines = frame.filter(is_filled), lines[is_filled.to_numpy()]
    return Grid(frame, lines, broken)


def checked_quotes(text: bytes, separator: str, first_line: int = 1) -> bytes:
    """`text`, if every quote that opens a field also ends it. Arrow would silently take later rows into the field.

    Spaces before an opening quote are taken out, since they would make it part of the value.
    """
    if b'"' not in text:
        return text
    end, quoted = rf"\x{ord(separator):02x}\n", '"(?:[^"]|"")*"'
    field, whole = f'(?:{quoted}|[^"{end}][^{end}]*)?', pl.Series([text]).cast(pl.String)
    if whole.str.contains(' "', literal=True).item() and whole.str.contains(f'(?:^|[{end}]) +"').item():
        whole = whole.str.replace_all(f"(^|[{end}]) *({quoted})", "${1}${2}")
        text = whole.cast(pl.Binary).item()
    if not whole.str.contains(f"^(?:{field}[{end}])*{field}$").item():
        sound = whole.str.extract_all(f"^(?:{field}[{end}])*").item()
        line = first_line + sound[0].count("\n")
        raise InputError(
            f"A field on line {line:,} has a stray or unclosed quote. Was the file cut short? "
            'Inside quotes, write a quote as "".'
        )
    return text


def _plainly_parsed(
    body: bytes, separator: str, names: Sequence[str]
) -> tuple[pl.DataFrame, dict[int, list[str]]] | None:
    """As `_parsed`, if there is no quote and every row fits. polars is far quicker, but cannot say which do not."""
    if b'"' in body or body.startswith((b"x", codecs.BOM_UTF8)):  # polars could take an x for the start of zlib data.
        return None
    body += b"" if body.endswith(b"\n") else b"\n"
    try:
        schema = dict.fromkeys(names, pl.String)
        frame = pl.read_csv(body, has_header=False, separator=separator, quote_char=None, schema=schema)
    except (pl.exceptions.PolarsError, OSError):
        return None
    if frame.to_series(-1).has_nulls():  # If these fill short rows, the fields and their ends exceed the text.
        size = sum(frame.select(pl.all().str.len_bytes().sum()).row(0)) + frame.width * frame.height
        if size != len(body):
            return None
    return frame, {}


def _parsed(body: bytes, separator: str, names: Sequence[str]) -> tuple[pl.DataFrame, dict[int, list[str]]]:
    """The rows that have a field for each name, and the others by their numbers from 0."""
    import pyarrow as pa
    from pyarrow import csv as arrow_csv

    uneven: dict[int, str] = {}

    def set_aside(row: arrow_csv.InvalidRow) -> str:
        uneven[row.number - 1] = row.text
        return "skip"

    with Loans() as loans:
        blocks = arrow_csv.open_csv(
            pa.BufferReader(loans.lend(memoryview(body))),
            # Threads would lose the numbers of the rows.
            arrow_csv.ReadOptions(column_names=names, block_size=_BLOCK, use_threads=False),
            arrow_csv.ParseOptions(
                delimiter=separator,
                newlines_in_values=True,
                ignore_empty_lines=False,
                invalid_row_handler=loans.lend(partial(set_aside)),  # This function keeps `set_aside` itself.
            ),
            arrow_csv.ConvertOptions(
                column_types=dict.fromkeys(names, pa.string()),
                null_values=[""],
                strings_can_be_null=True,
                check_utf8=False,
            ),
        )
        frame = pl.concat(map(pl.DataFrame, blocks))  # A block at a time, so that Arrow's copy of the text stays small.
        del blocks
    return frame, dict(zip(uneven, csv.reader(uneven.values(), delimiter=separator), strict=True))


def _mended(
    uneven: dict[int, list[str]], header: list[str], separator: str
) -> tuple[dict[int, list[str]], dict[int, tuple[Fault, list[str]]]]:
    """By line, the rows that differ from the header only in blanks at the end, made to fit; and the others."""
    width = len(header)
    named = max((place for place, cell in enumerate(header, 1) if cell.strip()), default=0)
    too_long = Fault("it has more fields than the header", f"Put quotes around a value that holds {separator!r}.")
    too_short = Fault("it has fewer fields than the header", "Is it a note or a total, or was the file cut short?")
    mended, broken = {}, {}
    for line, row in uneven.items():
        if "".join(row[width:]).strip():
            broken[line] = too_long, row
        elif "".join(row).strip():
            if len(row) < named:
                broken[line] = too_short, row
            else:
                mended[line] = (row + [""] * width)[:width]
    return mended, broken


def _loosely(lines: list[str], separator: str) -> list[list[str]]:
    """Each line on its own, so that a quote in a title cannot swallow the header."""
    limit = csv.field_size_limit()
    return [next(csv.reader([line[:limit]], delimiter=separator, skipinitialspace=True), []) for line in lines]
