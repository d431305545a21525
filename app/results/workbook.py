"""A table of text and numbers as an Excel workbook.

XlsxWriter makes the workbook and its headings. It takes a Python call for each cell, so polars writes the rows.
"""

from io import BytesIO
from zipfile import ZIP_DEFLATED, ZipFile

import polars as pl
from xlsxwriter import Workbook
from xlsxwriter.utility import xl_col_to_name, xl_range

from rulefeed.engine.errors import LimitError

SHEET_ROWS = 1_048_575  # Excel's limit, less the heading
CELL_LENGTH = 32_767

_CHUNK = 20_000  # rows made into XML at a time
_ESCAPES = {"&": "&amp;", "<": "&lt;", ">": "&gt;"} | {
    chr(code): f"_x{code:04X}_" for code in (*range(9), *range(11, 32), 0xFFFE, 0xFFFF)
}


def workbook(table: pl.DataFrame) -> bytes:
    """Rows past Excel's limit go on to further sheets. Text is written as text, never as a formula."""
    if any(table.select(pl.col(pl.String).str.len_chars().gt(CELL_LENGTH).any()).row(0)):
        raise LimitError(f"A cell would pass Excel's {CELL_LENGTH:,} characters. Write .csv or .parquet.")
    sheets = [table.slice(start, SHEET_ROWS) for start in range(0, len(table) or 1, SHEET_ROWS)]
    by_part = {f"xl/worksheets/sheet{number}.xml": rows for number, rows in enumerate(sheets, 1)}
    packed = BytesIO()
    with ZipFile(_headed(sheets)) as headed, ZipFile(packed, "w", ZIP_DEFLATED, compresslevel=1) as book:
        for name in headed.namelist():
            if (rows := by_part.get(name)) is None:
                book.writestr(name, headed.read(name))
                continue
            head, end, tail = headed.read(name).partition(b"</sheetData>")
            old, new = (f'<dimension ref="{xl_range(0, 0, last, rows.width - 1)}"' for last in (0, len(rows)))
            # Markup adds about 60 bytes to a cell, and escapes at most 7 times its text.
            is_huge = 64 * rows.width * len(rows) + 7 * rows.estimated_size() >= 2**31
            with book.open(name, "w", force_zip64=is_huge) as part:
                part.write(head.replace(old.encode(), new.encode()))
                for start in range(0, len(rows), _CHUNK):
                    part.write(_xml(rows.slice(start, _CHUNK), start + 2))
                part.write(end + tail)
    return packed.getvalue()


def _headed(sheets: list[pl.DataFrame]) -> BytesIO:
    with Workbook(packed := BytesIO(), {"in_memory": True}) as book:
        for rows in sheets:
            sheet = book.add_worksheet()
            sheet.freeze_panes(1, 0)
            sheet.autofilter(0, 0, len(rows), rows.width - 1)
            sheet.set_column(0, rows.width - 1, 18)
            sheet.write_row(0, 0, rows.columns)
    return packed


def _xml(rows: pl.DataFrame, first: int) -> bytes:
    """The rows, numbered from `first`. A null has no cell."""
    line = pl.lit(pl.int_range(first, first + len(rows), eager=True).cast(pl.String))
    cells = []
    for place, kind in enumerate(rows.dtypes):
        value, start = pl.nth(place), f'<c r="{xl_col_to_name(place)}{{}}"'
        if kind.is_numeric() or kind == pl.Boolean:
            number = value.cast(pl.Int8) if kind == pl.Boolean else value
            cells.append(pl.format(start + "><v>{}</v></c>", line, pl.when(number.is_finite()).then(number)))
        else:
            text = value.cast(pl.String).str.replace_all("_x[0-9a-fA-F]{4}_", "_x005F${0}").str.replace_many(_ESCAPES)
            cells.append(pl.format(start + ' t="inlineStr"><is><t xml:space="preserve">{}</t></is></c>', line, text))
    row = pl.concat_str(pl.format('<row r="{}">', line), *cells, pl.lit("</row>"), ignore_nulls=True)
    return "".join(rows.select(row).to_series()).encode()
