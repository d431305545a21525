"""Excel and OpenDocument workbooks: the sheet that is meant, and its cells as text."""

import io
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from datetime import date, datetime, time
from functools import cache
from typing import Any
from xml.etree.ElementTree import ParseError
from zipfile import BadZipFile

import numpy as np
import polars as pl
import python_calamine as calamine

from rulefeed.connectors.formats import limits, sheet_xml
from rulefeed.connectors.formats.delimited import TITLE_ROWS, Grid, find_header
from rulefeed.connectors.formats.table import distinct_names
from rulefeed.connectors.reading import Reading
from rulefeed.connectors.values.cells import UNCOMPUTED
from rulefeed.engine.errors import InputError, LimitError

_DAMAGE = calamine.CalamineError, BadZipFile, ParseError, zlib.error, EOFError, RuntimeError


def read_workbook(data: bytes, reading: Reading, *, has_header: bool = True) -> Grid:
    """The rows under the header of the sheet that is meant. A merged cell counts in each of its rows."""
    with _refusing_damage():
        archive = limits.checked_zip(data) if data.startswith(b"PK") else None
        book = calamine.load_workbook(io.BytesIO(data))
        is_open_document = archive is not None and sheet_xml.is_open_document(archive)

        @cache
        def loaded(name: str) -> calamine.CalamineSheet:
            return book.get_sheet_by_name(name, load_merged_cells=not is_open_document)

        def top_rows(name: str) -> list[list[str | None]]:
            return [list(map(_text, row)) for row in loaded(name).to_python(nrows=TITLE_ROWS)]

        names = [each.name for each in book.sheets_metadata if each.typ == calamine.SheetTypeEnum.WorkSheet]
        name = _chosen(book.sheet_names, names, lambda name: find_header(top_rows(name), reading).score, reading)
        sheet = loaded(name)
        merged, uncomputed = sheet_xml.special_cells(archive, name) if archive else ([], [])
        merged += [] if is_open_document else sheet.merged_cell_ranges
    rows: list[list[Any]] = sheet.to_python(preserve_errors=True)
    if not rows or sheet.start is None:
        raise InputError("The sheet is empty, without even a header. Check --sheet.")
    top, left = sheet.start
    first = find_header(top_rows(name), reading).row + 1 if has_header else 0
    header = list(map(_text, rows[first - 1])) if has_header else [None] * sheet.width
    # From here on, `rows[0][0]` is the sheet's cell (top, left).
    rows, top = rows[first:], top + first
    for row, column in uncomputed:
        if row >= top and 0 <= column - left < sheet.width:
            rows += [[""] * sheet.width for _ in range(len(rows), row - top + 1)]
            rows[row - top][column - left] = UNCOMPUTED
    filled = [place for place, row in enumerate(rows) if row.count("") < len(row)]
    for (row, column), (last, _) in merged:
        if 0 <= row - top < len(rows) and 0 <= column - left < sheet.width:
            for covered in rows[row - top + 1 : last - top + 1]:
                covered[column - left] = rows[row - top][column - left]
    return Grid(_frame([rows[place] for place in filled], header), np.array(filled, np.int64) + top + 1, {})


@contextmanager
def _refusing_damage() -> Iterator[None]:
    try:
        yield
    except _DAMAGE as error:
        if "limit exceeded" in str(error):
            raise LimitError(
                "A sheet spans more than 100 million cells, the limit. Look for a stray cell far from the table "
                "(Ctrl+End goes to it) and delete it, or name another sheet with --sheet."
            ) from None
        raise InputError(
            "It is not a workbook, or is damaged or locked. Save it again as .xlsx; or, if it is a zip of other "
            "files, unpack it."
        ) from None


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
        pl.Series(name, list(map(_text, column)), pl.String)
        for name, heading, column in zip(distinct_names(header), header, columns, strict=True)
        if heading or column.count("") < len(column)
    )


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
