"""Cells that a workbook shows differently from how it stores them."""

import io
import zipfile
from datetime import date
from pathlib import Path

import pytest
import xlsxwriter

FILES = Path(__file__).parent / "workbooks"
HEADER = ["student", "term", "course", "grade"]
MERGED = [
    ("S1", "M101", "Fall 2023", "F"),
    ("S1", "P101", "Fall 2023", "B"),
    ("S1", "M102", "Spring 2024", "F"),
    ("S1", "P102", "Spring 2024", "B"),
]


def workbook(fill):
    """The header is in C3:F3."""
    with xlsxwriter.Workbook(buffer := io.BytesIO()) as book:
        book.add_worksheet("Cover")
        sheet = book.add_worksheet("Grades")
        sheet.write_row("C3", HEADER)
        fill(sheet, book)
    return buffer.getvalue()


def open_document(*rows):
    """A cell is text, or else the XML of one."""
    cells = ("".join(cell if cell[0] == "<" else text_cell(cell) for cell in row) for row in [HEADER, *rows])
    spaces = " ".join(f'xmlns:{n}="urn:oasis:names:tc:opendocument:xmlns:{n}:1.0"' for n in ("office", "table", "text"))
    content = (
        f'<office:document-content {spaces}><office:body><office:spreadsheet><table:table table:name="Grades">'
        '<table:table-row table:number-rows-repeated="2"><table:table-cell/></table:table-row>'
        + "".join(f"<table:table-row>{row}</table:table-row>" for row in cells)
        + "</table:table></office:spreadsheet></office:body></office:document-content>"
    )
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest/>")
        archive.writestr("content.xml", content)
    return buffer.getvalue()


def text_cell(text, **attributes):
    named = "".join(f' table:{name.replace("_", "-")}="{value}"' for name, value in attributes.items())
    return f'<table:table-cell office:value-type="string"{named}><text:p>{text}</text:p></table:table-cell>'


@pytest.mark.parametrize("name", ["merged-terms.xlsx", "merged-terms.xls"])
def test_a_merged_cell_counts_in_each_of_its_rows(read, name):
    assert read([FILES / name]) == MERGED


def test_merged_cells_of_open_document(read):
    covered = "<table:covered-table-cell/>"
    fall, spring = (text_cell(term, number_rows_spanned=2) for term in ("Fall 2023", "Spring 2024"))
    rows = ["S1", fall, "M101", "F"], ["S1", covered, "P101", "B"], ["S1", spring, "M102", "F"]
    assert read(open_document(*rows, ["S1", covered, "P102", "B"]), name="a.ods") == MERGED


def test_a_merged_title_header_or_empty_row_makes_no_record(read):
    def fill(sheet, _):
        sheet.merge_range("B1:H2", "Grades")
        sheet.merge_range("C3:C4", "student")
        sheet.merge_range("C5:C8", "S1")
        sheet.write_row("D5", ["Fall 2023", "M101", "F"])
        sheet.write_row("D7", ["Fall 2023", "P101", "B"])

    assert read(workbook(fill), name="a.xlsx") == MERGED[:2]


def test_a_formula_with_no_stored_value_is_a_bad_row(read):
    assert "row 3: the grade is a formula with no stored value" in read.refusal([FILES / "formula-no-cache.xlsx"])
    unworked = open_document(["S1", "Fall 2023", "M101", '<table:table-cell table:formula="of:=1"/>'])
    assert "row 4: the grade is a formula with no stored value" in read.refusal(unworked, name="a.ods")


def test_a_writers_placeholder_of_zero_is_no_score(read):
    book = workbook(lambda sheet, _: sheet.write_row("C4", ["S1", "Fall 2023", "M101", "=40+45"]))
    assert "row 4: the grade is a formula" in read.refusal(book, name="a.xlsx", scale="percent")


def test_formulas_that_have_values_or_are_not_read_are_no_fault(read):
    def fill(sheet, _):
        sheet.write_row("C4", ["S1", "Fall 2023", "M101", None, "=1+1"])
        sheet.write_formula("F4", '="F"', None, "F")
        sheet.write("G3", "points")

    assert read(workbook(fill), name="a.xlsx") == MERGED[:1]


@pytest.mark.parametrize(("cell", "error", "cause"), [("F4", "#N/A", "grade is unknown"), ("D4", "#REF!", "term is a")])
def test_an_error_in_a_cell_is_a_bad_row(read, cell, error, cause):
    def fill(sheet, _):
        sheet.write_row("C4", ["S1", "Fall 2023", "M101", "A"])
        sheet.write_formula(cell, "=X", None, error)

    assert f"row 4: the {cause}" in read.refusal(workbook(fill), name="a.xlsx")


def test_numbers_and_dates_read_as_they_are_shown(read):
    def fill(sheet, book):
        sheet.write_row("C4", [1000, None, 101, 0.1 + 8.2])
        sheet.write("D4", date(2023, 9, 1), book.add_format({"num_format": "yyyy-mm-dd"}))

    as_text = "student,term,course,grade\n1000,2023-09-01 00:00:00,101,8.3\n"
    assert read(workbook(fill), name="a.xlsx", scale="ten") == read(as_text, scale="ten")


def test_a_stray_cell_is_refused_only_if_the_sheet_cannot_be_held(read):
    assert "Look for a stray cell" in read.refusal([FILES / "stray-cell.xlsx"])
    far = '<table:table-cell table:number-columns-repeated="16000"/>' + text_cell("x")
    tall = '</table:table-row><table:table-row table:number-rows-repeated="1000000"><table:table-cell/>'
    assert "Look for a stray cell" in read.refusal(open_document([tall], [far]), name="a.ods")

    def fill(sheet, _):
        sheet.write_row("C4", ["S1", "Fall 2023", "M101", "F"])
        sheet.write("XFD4", "x")

    assert read(workbook(fill), name="a.xlsx") == MERGED[:1]


def test_text_that_stands_in_many_cells_counts_in_each(read, monkeypatch):
    monkeypatch.setattr("rulefeed.connectors.formats.limits.FREE_BYTES", 2**16)
    for rows, is_refused in [(1, False), (300, True)]:
        book = workbook(lambda sheet, _, rows=rows: sheet.write_column("G4", ["x" * 30_000] * rows))
        assert ("the limit for a compressed file" in read.refusal(book, name="a.xlsx")) == is_refused
    repeated = '</table:table-row><table:table-row table:number-rows-repeated="1000000">' + text_cell("S1")
    assert "the limit for a compressed file" in read.refusal(open_document([repeated]), name="a.ods")
