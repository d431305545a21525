"""Excel and OpenDocument workbooks: the sheet that is meant, and its cells as text."""

import io
import zlib
from collections.abc import Callable, Sequence
from datetime import date, datetime, time
from functools import cache
from typing import Any, NamedTuple
from xml.etree.ElementTree import ParseError
from zipfile import BadZipFile

import numpy as np
import polars as pl
import python_calamine as calamine

from rulefeed.connectors.formats import limits, sheet_xml
from rulefeed.connectors.formats.delimited import TITLE_ROWS, Grid, Header, find_header
from rulefeed.connectors.formats.sheet_xml import Cell, SpecialCells
from rulefeed.connectors.formats.table import distinct_names
from rulefeed.connectors.reading import Reading
from rulefeed.connectors.values.cells import UNCOMPUTED
from rulefeed.engine.errors import InputError, LimitError, RulefeedError

_DAMAGE = (
    calamine.CalamineError,
    BadZipFile,
    ParseError,
    zlib.error,
    EOFError,
    RuntimeError,
    KeyError,
    StopIteration,
    ValueError,
)


class _Sheet(NamedTuple):
    rows: list[list[Any]]  # They are equally long, and an empty cell is "".
    corner: Cell  # Where `rows[0][0]` lies in the sheet.
    special: SpecialCells


def read_workbook(data: bytes, reading: Reading, *, has_header: bool = True) -> Grid:
    """The rows under the header of the sheet that is meant. A merged cell counts in each of its rows."""
    rows, (top, left), (merged, uncomputed) = _load(data, reading)
    if not rows:
        raise InputError("The sheet is empty, without even a header. Check --sheet.")
    width, skipped = len(rows[0]), _header(rows, reading).row + 1 if has_header else 0
    header = list(map(_text, rows[skipped - 1])) if has_header else [None] * width
    rows, top = rows[skipped:], top + skipped
    for row, column in uncomputed:
        if row >= top and 0 <= column - left < width:
            rows += [[""] * width for _ in range(len(rows), row - top + 1)]
            rows[row - top][column - left] = UNCOMPUTED
    filled = [place for place, row in enumerate(rows) if row.count("") < width]
    for (row, column), (last_row, _) in merged:
        if 0 <= row - top < len(rows) and 0 <= column - left < width:
            for covered in rows[row - top + 1 : last_row - top + 1]:
                covered[column - left] = rows[row - top][column - left]
    return Grid(_frame([rows[place] for place in filled], header), np.array(filled, np.int64) + top + 1, {})


def _load(data: bytes, reading: Reading) -> _Sheet:
    @cache  # Even its top rows take a pass over the whole sheet.
    def loaded(name: str) -> calamine.CalamineSheet:
        return book.get_sheet_by_name(name, load_merged_cells=not is_open_document)

    def score(name: str) -> int:
        return _header(loaded(name).to_python(nrows=TITLE_ROWS), reading).score

    is_open_document = False
    try:
        archive = limits.checked_zip(data) if data.startswith(b"PK") else None
        is_open_document = archive is not None and sheet_xml.is_open_document(archive)
        limits.check_size(sheet_xml.repeated_bytes(archive) if archive else 0, len(data))
        book = calamine.load_workbook(io.BytesIO(data))
        worksheets = [each.name for each in book.sheets_metadata if each.typ == calamine.SheetTypeEnum.WorkSheet]
        sheet = loaded(name := _chosen(book.sheet_names, worksheets, score, reading))
        special = sheet_xml.special_cells(archive, name) if archive else SpecialCells([], [])
        special.merged.extend([] if is_open_document else sheet.merged_cell_ranges)
        return _Sheet(sheet.to_python(preserve_errors=True), sheet.start or (0, 0), special)
    except RulefeedError:
        raise
    except _DAMAGE as error:
        raise _refusal(error, is_open_document) from None


def _header(rows: list[list[Any]], reading: Reading) -> Header:
    return find_header((list(map(_text, row)) for row in rows), reading)


def _refusal(error: Exception, is_open_document: bool) -> RulefeedError:
    stray = "Look for a stray cell far from the table (Ctrl+End goes to it), and delete it."
    if "limit exceeded" in str(error):
        return LimitError(f"A sheet spans more than 100 million cells, the limit. {stray}")
    if is_open_document:  # calamine does not say why it cannot open one.
        return InputError(f"It is damaged or locked, or a sheet spans more than 100 million cells. {stray}")
    return InputError(
        "It is not a workbook, or is damaged or locked. Save it again as .xlsx. If it is a zip, unpack it."
    )


def _chosen(names: list[str], worksheets: list[str], score: Callable[[str], int], reading: Reading) -> str:
    """The sheet that the user named, or else the only one with a header that is known."""
    if reading.sheet:
        numbered = {str(number): name for number, name in enumerate(names, 1)}
        chosen = (numbered | {name.casefold(): name for name in names}).get(reading.sheet.casefold())
        fitting = [chosen] if chosen else []
    else:
        best = min(max(map(score, worksheets), default=0), 2)
        fitting = [name for name in worksheets if score(name) >= best]
    if len(fitting) != 1:
        raise InputError(f"Choose a sheet with --sheet. The sheets are {', '.join(map(repr, names))}.")
    return fitting[0]


def _frame(rows: list[list[Any]], header: Sequence[str | None]) -> pl.DataFrame:
    """Columns with neither a name nor a value are left out: a stray cell can make thousands of them."""
    columns = zip(*rows, strict=True) if rows else [()] * len(header)
    return pl.DataFrame(
        pl.Series(name, column if set(map(type, column)) == {str} else list(map(_text, column)), pl.String)
        for name, heading, column in zip(distinct_names(header), header, columns, strict=True)
        if heading or column.count("") < len(column)
    ).select(pl.all().replace("", None))


def _text(cell: Any) -> str | None:
    if isinstance(cell, str):
        return cell or None
    if isinstance(cell, float) and abs(cell) < 2**53:  # Nine decimals hide the noise that a formula's sums leave.
        return f"{cell:.9f}".rstrip("0").rstrip(".")
    if isinstance(cell, calamine.CellError):
        return cell.value
    if type(cell) is date:
        return str(datetime.combine(cell, time()))
    return str(cell).lower()
