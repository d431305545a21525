"""Tables that are not records, such as a platform's clicks or a list of outcomes, with their cells as text."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import polars as pl

from rulefeed.connectors.formats import files
from rulefeed.connectors.formats.table import Table, from_frame, from_records, is_frame
from rulefeed.connectors.reading import Reading
from rulefeed.connectors.values.cells import Fault
from rulefeed.engine.errors import InputError


class Columns(NamedTuple):
    table: Table
    text: Callable[[str], pl.Series]  # Gives a column, trimmed, with null for a blank.
    lines: Sequence[int]  # Where each row is.
    unit: str  # What `lines` counts.
    broken: dict[int, Fault]  # The lines that are not rows.


def parts(source: Any) -> list[tuple[str, Any]]:
    """Each file, frame or list of dicts in `source`, with what messages call it."""
    if is_frame(source):
        return [("the frame", source)]
    given = [source] if isinstance(source, str | os.PathLike) else source
    if isinstance(given, list | tuple) and given:
        if all(isinstance(row, Mapping) for row in given):
            return [("the rows", given)]
        if all(isinstance(path, str | os.PathLike) for path in given):
            return [(files.called(path), path) for path in map(os.fspath, given)]
    raise InputError("The input is a path or several, a frame, or a list of dicts.")


def read_columns(part: Any, expected: Iterable[str], reading: Reading) -> Columns:
    """One of the `parts`. Its header is the top row that has the most `expected` names."""
    if is_frame(part):
        table = from_frame(part)
        return Columns(table, _reader(part, table), range(table.size), "index", {})
    contents: files.Contents = files.Records(part, range(len(part)), "index", {})
    if isinstance(part, str):
        contents = files.read(part, replace(reading, column=("student=" + "+".join(expected),)))
    if isinstance(contents, files.Sheet):
        (frame, lines, broken), unit = contents
        table, faults = from_frame(frame), {line: fault for line, (fault, _) in broken.items()}
        return Columns(table, _reader(frame, table), lines.tolist(), unit, faults)
    if not isinstance(contents, files.Records):
        raise InputError("It holds baskets. Give a table with a header.")
    rows = [row if isinstance(row, dict) else {} for row in contents.values]
    table = from_records(rows, tuple(dict.fromkeys(name for row in rows for name in row)))
    faults = {contents.lines[row]: contents.values[row] for row in contents.unreadable}
    return Columns(table, _reader(rows, table), contents.lines, contents.unit, faults)


def _reader(source: Any, table: Table) -> Callable[[str], pl.Series]:
    def text(name: str) -> pl.Series:
        if isinstance(source, pl.DataFrame) and not source[name].dtype.is_nested():
            column = source[name].cast(pl.String)
        else:
            codes, values = table.column(name)
            column = pl.Series([None if value is None else str(value) for value in values], dtype=pl.String)[codes]
        return column.str.strip_chars().replace("", None)

    return text
