"""CSV and TSV as people and spreadsheets save them."""

import csv
import io
from collections.abc import Iterable, Sequence
from contextlib import suppress
from itertools import islice
from typing import NamedTuple

import numpy as np
import polars as pl

from rulefeed.connectors.columns.layout import header_score
from rulefeed.connectors.formats.table import distinct_names
from rulefeed.connectors.reading import Reading
from rulefeed.connectors.values.cells import Fault
from rulefeed.engine.errors import InputError
from rulefeed.engine.kernels.arrays import Longs

TITLE_ROWS = 30
"""How far down a header is looked for."""

_SEPARATORS = ",;\t|"
_CHUNK = 50_000  # rows held as Python lists at a time


class Grid(NamedTuple):
    """The rows under a header."""

    frame: pl.DataFrame
    lines: Longs  # where each row begins
    broken: dict[int, tuple[Fault, list[str]]]  # by line, the rows that do not fit the header


class Header(NamedTuple):
    score: int
    filled: int
    row: int


def find_header(rows: Iterable[Sequence[str | None]], reading: Reading) -> Header:
    """Of the top rows, the one with the most known names, and among equals the first of the fullest."""
    headers = [
        Header(header_score(row, reading), sum(bool(cell and cell.strip()) for cell in row), place)
        for place, row in enumerate(islice(rows, TITLE_ROWS))
    ]
    return max(headers, key=lambda header: (header.score, header.filled), default=Header(0, 0, 0))


def find_top(data: bytes, reading: Reading) -> tuple[str, list[bytes]]:
    """The separator that shows a header, and the lines above that header. `data` is UTF-8 with line feeds."""
    top = data[: 2**20].split(b"\n", TITLE_ROWS)[:TITLE_ROWS]
    titles = [line.decode(errors="ignore") for line in top]  # The last may be cut inside a character.
    headers = {separator: find_header(_loosely(titles, separator), reading) for separator in _SEPARATORS}
    separator = max(headers, key=lambda separator: headers[separator][:2])
    return separator, top[: headers[separator].row]


def read_delimited(data: bytes, reading: Reading) -> Grid:
    separator, titles = find_top(data, reading)
    body, above = data[sum(len(line) + 1 for line in titles) :], len(titles)
    if body.endswith(b"\n\n"):
        body = body.rstrip(b"\n")
    return _regular(body, separator, above) or _sifted(body, separator, above) or _irregular(body, separator, above)


def _loosely(lines: list[str], separator: str) -> list[list[str]]:
    """Each line on its own, so that a quote in a title cannot swallow the header."""
    limit = csv.field_size_limit()
    return [next(csv.reader([line[:limit]], delimiter=separator, skipinitialspace=True), []) for line in lines]


def _regular(body: bytes, separator: str, above: int) -> Grid | None:
    """The table, if it has no quotes and every line is one row with every field.

    polars is much faster than `csv`, but fills short rows silently and cannot say where a fault is.
    """
    if b'"' in body:
        return None
    with suppress(pl.exceptions.PolarsError):
        frame = _by_polars(body, separator)
        # polars has refused any row that is too long, so the total shows whether one is short.
        separators = np.count_nonzero(np.frombuffer(body, np.uint8) == ord(separator))
        if separators and separators == (frame.height + 1) * (frame.width - 1):
            return Grid(frame, np.arange(frame.height) + above + 2, {})
    return None


def _sifted(body: bytes, separator: str, above: int) -> Grid | None:
    """The table, if quotes enclose whole fields. polars reads each line that is a full row, and `csv` the rest."""
    field = f'(?:"(?:[^"]|"")*"|[^"\n{separator}]*)'
    with suppress(pl.exceptions.PolarsError, InputError):  # `csv` will say where the fault is in the whole file.
        lines = pl.read_lines(body)
        width = _by_polars(lines.item(0, 0).encode(), separator).width
        full = pl.first().str.contains(f"^{field}(?:[{separator}]{field}){{{width - 1}}}$")
        is_full = lines.select(full).to_series()
        if lines.filter(~is_full).to_series().str.contains('"', literal=True).any():
            if not pl.Series([body.decode()]).str.contains(f"^{field}(?:[{separator}\n]{field})*$").item():
                return None
            is_full &= lines.to_series().str.count_matches('"', literal=True).cum_sum() % 2 == 0  # not inside a field
        if width == 1 or not is_full[0]:
            return None
        numbers, odd = is_full.arg_true().to_numpy()[1:] + np.int64(above + 1), (~is_full).arg_true().to_numpy()
        if not len(odd):
            return Grid(_by_polars(body, separator), numbers, {})
        places = np.append(0, odd)
        rest = _irregular(_joined(lines[places]), separator, 0)
        number = np.append(0, places + above + 1)  # of each line of `rest` in the file
        numbers = np.append(numbers, number[rest.lines])
        order = np.argsort(numbers, kind="stable")
        frame = pl.concat([_by_polars(_joined(lines.filter(is_full)), separator), rest.frame])
        return Grid(frame[order], numbers[order], {int(number[line]): row for line, row in rest.broken.items()})
    return None


def _by_polars(body: bytes, separator: str) -> pl.DataFrame:
    """The rows under the first, which names the columns."""
    frame = pl.read_csv(body, has_header=False, separator=separator, infer_schema=False)
    frame.columns = list(distinct_names(frame.row(0)))
    return frame[1:]


def _joined(lines: pl.DataFrame) -> bytes:
    lines.write_csv(text := io.BytesIO(), include_header=False, quote_style="never")
    return text.getvalue()


def _irregular(body: bytes, separator: str, above: int) -> Grid:
    reader = csv.reader(io.StringIO(body.decode()), delimiter=separator, skipinitialspace=True, strict=True)
    chunks, rows, lines, broken = [], list[list[str]](), [], {}
    line = above + 1
    try:
        header = next(reader, [])
        names = distinct_names(header)
        least = max((place for place, cell in enumerate(header, 1) if cell.strip()), default=0)
        schema = dict.fromkeys(names, pl.String)
        line = above + reader.line_num + 1
        for row in reader:
            if len(row) != len(names) and len(row) >= least and not "".join(row[len(names) :]).strip():
                row = (row + [""] * len(names))[: len(names)]
            if len(row) == len(names):
                rows.append(row)
                lines.append(line)
            elif "".join(row).strip():
                broken[line] = _misfit(len(row), len(names), separator), row
            if len(rows) == _CHUNK:
                chunks.append(pl.DataFrame(rows, schema, orient="row"))
                rows = []
            line = above + reader.line_num + 1
    except csv.Error:
        raise InputError(
            f"A field on line {line:,} has a stray or unclosed quote, or is huge. Was the file cut short? "
            'Inside quotes, write a quote as "".'
        ) from None
    frame = pl.concat([*chunks, pl.DataFrame(rows, schema, orient="row")])
    return Grid(frame, np.array(lines, np.int64), broken)


def _misfit(fields: int, expected: int, separator: str) -> Fault:
    if fields > expected:
        return Fault("it has more fields than the header", f"Put quotes around a value that holds {separator!r}.")
    return Fault("it has fewer fields than the header", "Is it a note or a total, or was the file cut short?")
