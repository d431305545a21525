"""Text with a basket on each line: FIMI's and SPMF's numbers, or names between separators as arules writes them."""

import csv
import re
import shlex
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import polars as pl

from rulefeed.connectors.columns.names import plain
from rulefeed.connectors.feedback.notices import log
from rulefeed.connectors.formats import baskets
from rulefeed.connectors.formats.baskets import ItemBaskets
from rulefeed.connectors.formats.delimited import TITLE_ROWS, named_separator
from rulefeed.connectors.formats.table import encode_series
from rulefeed.connectors.reading import Reading
from rulefeed.engine.errors import InputError

SPMF_NOTE = r"^\s*[@#%]"
"""SPMF passes over a line that begins so."""

_SEPARATORS = {"\t": "tabs", ";": "semicolons", "|": "bars", ",": "commas"}  # Of equals, the first is taken.
_REMARK = r"^(?:# |```\w*$)"  # A comment, or the fence around text that was pasted from Markdown.
_USUAL_SHARE = 0.25  # In a .dat file, a sign on fewer of the lines than this is part of an item.
_LIST_COLUMNS = {"items", "itemset", "itemsets", "itemlist", "basket", "products"}
_ITEM_COLUMNS = {"item", "itemid", "itemname", "itemdescription", "product", "productid", "productname"}
_BASKET_COLUMN = re.compile("tid|(?:transaction|basket|order|invoice|bill|receipt)(?:id|no|number)?")
_EMPTY = "It is empty. Did the export fail?"
_NUMBERED = re.compile(r"(\D*)(\d+)")
_PADDING = {"NA", "NaN", "nan", "None"}  # R and pandas may fill short rows with these.


def lines_of(data: bytes) -> pl.Series:
    """`data` is UTF-8 with line feeds."""
    # The blank first line keeps polars from taking text that begins with x^ for compressed data.
    return pl.read_lines(b"\n" + data.rstrip() + b"\n").to_series()[1:]


def words(lines: pl.Series) -> ItemBaskets:
    return baskets.from_series(lines.str.extract_all(r"\S+"))


def spmf_names(notes: pl.Series) -> dict[str, str]:
    """The name that each note such as `@ITEM=1=tea` gives to a number."""
    named = notes.str.extract_groups(r"^@ITEM=([^-=][^=]*)=(.*\S)").struct.unnest().drop_nulls()
    return dict(named.rows())


def read_baskets(data: bytes, reading: Reading, *, spaced: bool) -> ItemBaskets:
    """A `spaced` file, such as a .dat, has spaces between its items unless it plainly has another separator."""
    if not data or data.isspace():
        raise InputError(_EMPTY)
    lines = lines_of(data)
    if named := re.fullmatch("sep=(.)", lines[0]):  # Excel's way of naming a separator.
        return read_baskets(data.partition(b"\n")[2], replace(reading, delimiter=named[1]), spaced=False)
    is_note = lines.str.contains(SPMF_NOTE)
    is_skipped = is_note if spaced else is_note | (lines.str.strip_chars() == "")
    if not reading.delimiter and (numbered := _numbered(lines.filter(~is_skipped))) is not None:
        names = spmf_names(lines.filter(is_note))
        return numbered.renamed(lambda number: names.get(number, number)) if names else numbered
    if not spaced:
        lines = lines.zip_with(~lines.str.contains(_REMARK), pl.Series([""]))
    separator = named_separator(reading) or _separator(lines, spaced)
    if separator == " " and spaced and not lines.str.contains('(^| )"').any():
        return words(lines)
    log.info("Reading a basket a line, with %s between items.", _SEPARATORS.get(separator, repr(separator)))
    return from_rows(_split(lines + "\n", separator))


def from_rows(rows: Sequence[Sequence[Any]]) -> ItemBaskets:
    """A basket for each row that holds anything, and an item for each cell. A title or a header may come first."""
    filled = [row for row in rows[_title_rows(rows) :] if any(row)]
    if not filled:
        raise InputError(_EMPTY)
    header, is_rectangle = [str(cell or "").strip() for cell in filled[0]], len(set(map(len, filled))) == 1
    if is_rectangle and (pair := pair_columns(header)):
        return from_pairs(*(pl.Series([row[place] for row in filled[1:]], dtype=pl.String) for place in pair))
    if is_rectangle and (place := list_column(header)) is not None:
        return from_written_lists([row[place] or "" for row in filled[1:]])
    is_named = _numbers_columns(header) or (len(header) > 1 and any(_pair_places(header)))
    if is_named and set(header[1:]).isdisjoint(cell for row in filled[1:] for cell in row[1:] if cell):
        log.info("The first row is read as a header.")
        filled = list(item_cells(header, filled[1:]))
    blanks = _PADDING if is_rectangle and not any(row[0] in _PADDING for row in filled) else ()
    found = baskets.from_lists(filled).renamed(lambda name: "" if name in blanks else tidy(name))
    _tell_lookalikes(found.names)
    return found


def _tell_lookalikes(items: list[str]) -> None:
    """People type an item in another case or width, or with a full stop after it."""
    first: dict[str, str] = {}
    for item in items:
        if (other := first.setdefault(unicodedata.normalize("NFKC", item).casefold().rstrip("."), item)) != item:
            log.warning("Items are taken as they are written, so %r and %r are two.", other, item)
            return


def item_cells(header: Sequence[str], rows: Sequence[Sequence[Any]]) -> Sequence[Sequence[Any]]:
    """The rows under a header, without a first column that only labels them or counts their items."""
    ids, items = _pair_places(header)
    if _numbers_columns(header):
        is_labelled = not _NUMBERED.fullmatch(header[0])
    elif items or ids[1:] or (ids and (ids[0] or len({row[0] for row in rows}) < len(rows))):
        raise InputError(f"Its header is not that of a basket on each row. {item_rows_remedy(header)}")
    else:
        is_labelled = bool(ids)
    if is_labelled:
        log.info("The first column is not read as an item.")
    return [row[1:] for row in rows] if is_labelled else rows


def item_rows_remedy(header: Sequence[str]) -> str:
    """How to read a row for each item of each basket, if `header` has a usual name for one of the two columns."""
    ids, items = _pair_places(header)
    if not (ids or items):
        return ""
    basket, item = f"student={header[ids[0]] if ids else 'BASKET'}", f"course={header[items[0]] if items else 'ITEM'}"
    options = shlex.join(["--column", basket, "--column", item])
    return f"If each row is one item of a basket, name the two columns, with no --input-format: {options}"


def tidy(item: str) -> str:
    """An item from a cell, without the differences that cannot be seen."""
    return unicodedata.normalize("NFC", item.replace("\xa0", " ")).strip(" \t\n\0\u200b\ufeff")


def pair_columns(header: Sequence[str]) -> tuple[int, int] | None:
    """In a table with a row for each item of each basket, the places of the basket's id and of the item."""
    ids, items = _pair_places(header)
    return (ids[0], items[0]) if len(ids) == len(items) == 1 else None


def _pair_places(header: Sequence[str]) -> tuple[list[int], list[int]]:
    """The places of the columns that are named as a basket's id is, and of those that are named as an item is."""
    ids = [place for place, name in enumerate(header) if _BASKET_COLUMN.fullmatch(plain(name))]
    return ids, [place for place, name in enumerate(header) if plain(name) in _ITEM_COLUMNS]


def from_pairs(ids: pl.Series, items: pl.Series) -> ItemBaskets:
    basket, distinct = encode_series(ids.cast(pl.String).str.strip_chars().fill_null(""))
    if "" in distinct:
        raise InputError("A row does not say which basket it belongs to. Fill that in, or delete the row.")
    log.info("Reading a row for each item of each basket.")
    return baskets.grouped(basket, encode_series(items), len(distinct)).renamed(tidy)


def list_column(header: Sequence[str]) -> int | None:
    """The place of a column whose name says that each of its cells is a whole basket."""
    if _numbers_columns(header):  # Before Item 1 and Item 2, a column called Items counts them.
        return None
    return next((place for place, name in enumerate(header) if plain(name) in _LIST_COLUMNS), None)


def from_written_lists(cells: list[str]) -> ItemBaskets:
    """Each cell is a basket: `tea,jam`, arules' and PostgreSQL's `{tea,jam}`, or Python's `['tea', 'jam']`."""
    lists = pl.Series(cells, dtype=pl.String).str.replace(r"^\s*[\[{](.*)[\]}]\s*$", "$1")
    separator = max(reversed(_SEPARATORS), key=lambda sign: lists.str.contains(sign, literal=True).sum())
    rows = [next(iter(_split([cell], separator, "'" if cell[:1] == "'" else '"')), []) for cell in lists]
    return baskets.from_lists(rows).renamed(tidy)


def _numbered(lines: pl.Series) -> ItemBaskets | None:
    """The baskets, if they are whole numbers between blanks. SPMF may follow them with `:` and their utilities."""
    if lines.is_empty():
        return None
    if not lines.str.contains(r"[^0-9\s]").any():
        return words(lines)
    if lines.str.contains(r"(^|\s)-1\s+-2\s*$").any():
        raise InputError("It holds SPMF's sequences, not baskets. Use: rulefeed sequences FILE --input-format spmf")
    items = lines.str.extract(r"^([0-9\s]+):[0-9.]+:[0-9.\s]+$")
    return None if items.has_nulls() or not items.str.contains(" ").any() else words(items)


def _separator(lines: pl.Series, spaced: bool) -> str:
    """The sign that is on the most lines, outside quotes; or else a space."""
    bare = lines.str.replace_all('"[^"]*"', "x").str.strip_chars()
    counts = {sign: bare.str.contains(sign, literal=True).sum() for sign in _SEPARATORS}
    sign = max(counts, key=counts.__getitem__)
    if not counts[sign]:
        return "," if not spaced and list_column(bare[:1].to_list()) == 0 else " "
    if not spaced or not bare.str.contains(f"[^{sign} ] +[^{sign} ]").any():
        return sign
    if counts[sign] < _USUAL_SHARE * len(bare.filter(bare != "")):
        return " "
    if sign == "\t":
        return sign
    raise InputError(
        f"Its lines have both spaces and {_SEPARATORS[sign]}. If {_SEPARATORS[sign]} separate the items, use "
        "--input-format baskets. If spaces do, use --delimiter space."
    )


def _split(lines: Iterable[str], separator: str, quote: str = '"') -> list[list[str]]:
    reader = csv.reader(lines, delimiter=separator, quotechar=quote, skipinitialspace=True, strict=True)
    try:
        return list(reader)
    except csv.Error:
        raise InputError(
            f'A basket has a stray or unclosed quote, by line {reader.line_num:,}. Inside quotes, write a quote as "".'
        ) from None


def _title_rows(rows: Sequence[Sequence[Any]]) -> int:
    """How many rows at the top are a title: each has one cell that never comes again, and a blank row ends them."""
    sizes = [len(list(filter(None, row))) for row in rows[:TITLE_ROWS]]
    end = sizes.index(0) if 0 in sizes else 0
    titles = {cell for row in rows[:end] for cell in row if cell}
    if set(sizes[:end]) != {1} or not all(map(titles.isdisjoint, rows[end:])):
        return 0
    log.info("What comes before the first blank row is read as a title.")
    return end


def _numbers_columns(row: Sequence[str]) -> bool:
    """Whether `row` only numbers the columns, as `Item 1, Item 2` and `0, 1, 2` do. A label may come before them."""
    parts = list(map(_NUMBERED.fullmatch, row))
    numbered = parts if parts and parts[0] else parts[1:]
    found = [(part[1], int(part[2]) - place) for place, part in enumerate(numbered) if part]
    return len(found) == len(numbered) > 1 and len(set(found)) == 1 and found[0][1] in (0, 1)
