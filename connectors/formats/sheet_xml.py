"""What calamine does not tell of a sheet: formulas with no stored value, and OpenDocument's merged cells."""

import re
from posixpath import basename
from typing import NamedTuple
from xml.etree import ElementTree
from zipfile import ZipFile

Cell = tuple[int, int]
"""A row and a column, from 0."""

_TABLE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"
_VALUE_TYPE = "{urn:oasis:names:tc:opendocument:xmlns:office:1.0}value-type"


class SpecialCells(NamedTuple):
    merged: list[tuple[Cell, Cell]]  # The first and the last cell of each range.
    uncomputed: list[Cell]


def is_open_document(archive: ZipFile) -> bool:
    return "content.xml" in archive.namelist()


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
    for _, element in ElementTree.iterparse(archive.open(member)):
        if element.tag.endswith("}row"):
            row, column = int(element.get("r", row + 2)) - 1, -1
            for cell in element:
                column = _column(cell.attrib["r"]) if "r" in cell.attrib else column + 1
                if cell.find("{*}f") is not None and not _has_value(cell, is_stale):
                    found.append((row, column))
            element.clear()
    return found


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
                column += int(cell.get(_TABLE + "number-columns-repeated", 1))
            row += is_wanted * int(element.get(_TABLE + "number-rows-repeated", 1))
            element.clear()
    return found
