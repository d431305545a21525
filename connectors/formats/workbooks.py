"""Excel and OpenDocument workbooks: the sheet that is meant, and the rows under its header."""

from collections.abc import Callable
from functools import cache

import fastexcel
import numpy as np
import polars as pl

from rulefeed.connectors.formats.delimited import TITLE_ROWS, Grid, Header, find_header
from rulefeed.connectors.formats.table import distinct_names
from rulefeed.connectors.reading import Reading
from rulefeed.engine.errors import InputError


def read_workbook(data: bytes, reading: Reading) -> Grid:
    @cache  # Even its top rows take a pass over the whole sheet.
    def sheet(name: str) -> tuple[pl.DataFrame, Header]:
        frame = _cells(book, name)
        return frame, find_header(frame.head(TITLE_ROWS).rows(), reading)

    try:
        book = fastexcel.read_excel(data)
        frame, (_, _, above) = sheet(_chosen(book.sheet_names, lambda name: sheet(name)[1].score, reading))
    except fastexcel.FastExcelError:
        raise InputError("It is not a workbook, or is damaged or locked. Save it again as .xlsx.") from None
    if frame.is_empty():
        raise InputError("The sheet is empty, without even a header. Check --sheet.")
    frame.columns = list(distinct_names(frame.row(above)))
    return Grid(frame[above + 1 :], np.arange(above + 2, frame.height + 1), {})


def _cells(book: fastexcel.ExcelReader, sheet: str) -> pl.DataFrame:
    """A cell with an error, such as a failed lookup, is #N/A. As an empty one it would lose a grade."""
    batch, failed = book.load_sheet(sheet, header_row=None, skip_rows=0, dtypes="string").to_arrow_with_errors()
    row, column = np.array([cell.position for cell in failed.errors] if failed else [], int).reshape(-1, 2).T
    columns = enumerate(pl.DataFrame(batch).cast(pl.String))
    return pl.DataFrame([values.scatter(row[column == place], "#N/A") for place, values in columns])


def _chosen(names: list[str], score: Callable[[str], int], reading: Reading) -> str:
    """The sheet that the user named, or else the only one with a header that is known."""
    if reading.sheet:
        numbered = {str(number): name for number, name in enumerate(names, 1)}
        chosen = (numbered | {name.casefold(): name for name in names}).get(reading.sheet.casefold())
        fitting = [chosen] if chosen else []
    else:
        best = min(max(map(score, names), default=0), 2)
        fitting = [name for name in names if score(name) >= best]
    if len(fitting) != 1:
        raise InputError(f"Choose a sheet with --sheet. The sheets are {', '.join(map(repr, names))}.")
    return fitting[0]
