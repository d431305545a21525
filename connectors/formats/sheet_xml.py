"""What calamine does not tell: how much a workbook repeats, formulas with no value, and OpenDocument's merged cells."""

import re
from collections.abc import Iterator
from posixpath import basename
from typing import NamedTuple
from xml.etree import ElementTree
from zipfile import ZipFile

Cell = tuple[int, int]
"""A row and a column, from 0."""

_TABLE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"
_VALUE_TYPE = "{urn:oasis:names:tc:opendocument:xmlns:office:1.0}value-type"
_SHARED = "xl/sharedStrings.xml"
_CELL_BYTES = 16  # About what a cell takes in a sheet's XML, where it is not repeated.
_LONG_TEXT = 256  # A shorter text is at most a few times the size of the XML of a cell that uses it.


class SpecialCells(NamedTuple):
    merged: list[tuple[Cell, Cell]]  # The first and the last cell of each range.
    uncomputed: list[Cell]


def is_open_document(archive: ZipFile) -> bool:
    return "content.xml" in archive.namelist()


def repeated_bytes(archive: ZipFile) -> int:
    """The size of the text that is stored once and stands in many cells. calamine makes a copy for each."""
    if is_open_document(archive):
        return sum(
            _repeats(row, "rows") * _repeats(cell, "columns") * (len("".join(cell.itertext())) + _CELL_BYTES)
            for row in _elements(archive, "content.xml", "table-row")
            for cell in row
            if _VALUE_TYPE in cell.attrib
        )
    if _SHARED not in archive.namelist():
        return 0
    sizes = [len("".join(text.itertext())) for text in _elements(archive, _SHARED, "si")]
    long = {b"%d" % number: size for number, size in enumerate(sizes) if size > _LONG_TEXT}
    sheets = (archive.read(name) for name in archive.namelist() if long and name.startswith("xl/worksheets/"))
    return sum(long.get(use[1], 0) for sheet in sheets for use in re.finditer(rb't="s"[^>]*>\s*<[\w:]+>(\d+)', sheet))


def special_cells(archive: ZipFile, sheet: str) -> SpecialCells:
    if is_open_document(archive):
        return _of_open_document(archive, sheet)
    return SpecialCells([], _uncomputed(archive, sheet) if "xl/workbook.xml" in archive.namelist() else [])


def _uncomputed(archive: ZipFile, sheet: str) -> list[Cell]:
    """Libraries that write formulas do not compute them. They store nothing, or 0 and a request to compute."""
    book = ElementTree.fromstring(archive.read("xl/workbook.xml"))
    keys = next(each.attrib.values() for each in book.iterfind(".//{*}sheet") if each.get("name") == sheet)
    links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    target = next(basename(link.attrib["Target"]) for link in links if link.get("Id") in keys)
    member = next(name for name in archive.namelist() if basename(name).lower() == target.lower())
    if not re.search(rb"f(?<=[<:]f)[ >]", archive.read(member)):  # Most sheets have no formula, and parsing is slow.
        return []
    is_stale = any(each.get("fullCalcOnLoad") in ("1", "true") for each in book.iterfind("{*}calcPr"))
    found, row = [], -1
    for cells in _elements(archive, member, "row"):
        row, column = int(cells.get("r", row + 2)) - 1, -1
        for cell in cells:
            column = _column(cell.attrib["r"]) if "r" in cell.attrib else column + 1
            if cell.find("{*}f") is not None and not _has_value(cell, is_stale):
                found.append((row, column))
    return found


def _elements(archive: ZipFile, member: str, name: str) -> Iterator[ElementTree.Element]:
    """Those of one name, in any namespace. Each is emptied when the next is asked for."""
    for _, element in ElementTree.iterparse(archive.open(member)):
        if element.tag.endswith("}" + name):
            yield element
            element.clear()


def _has_value(cell: ElementTree.Element, is_stale: bool) -> bool:
    value = cell.findtext("{*}v")
    if cell.get("t") in ("str", "inlineStr"):  # Empty text is a result too.
        return value is not None or cell.find("{*}is") is not None
    return bool(value) and not (is_stale and value == "0")


def _column(reference: str) -> int:
    """0 for A7, and 26 for AA7."""
    letters = reference.upper().rstrip("0123456789")
    return sum((ord(letter) - ord("A") + 1) * 26**place for place, letter in enumerate(reversed(letters))) - 1


def _of_open_document(archive: ZipFile, sheet: str) -> SpecialCells:
    found, row, is_wanted = SpecialCells([], []), 0, False
    for event, element in ElementTree.iterparse(archive.open("content.xml"), ("start", "end")):
        if event == "start" and element.tag == _TABLE + "table":
            is_wanted = element.get(_TABLE + "name") == sheet
        elif event == "end" and element.tag == _TABLE + "table-row":
            column = 0
            for cell in element if is_wanted else ():
                if (rows := int(cell.get(_TABLE + "number-rows-spanned", 1))) > 1:
                    found.merged.append(((row, column), (row + rows - 1, column)))
                if _TABLE + "formula" in cell.attrib and _VALUE_TYPE not in cell.attrib and not len(cell):
                    found.uncomputed.append((row, column))
                column += _repeats(cell, "columns")
            row += is_wanted * _repeats(element, "rows")
            element.clear()
    return found


def _repeats(element: ElementTree.Element, direction: str) -> int:
    return int(element.get(f"{_TABLE}number-{direction}-repeated", 1))
