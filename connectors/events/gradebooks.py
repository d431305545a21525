"""Gradebooks, which have a row for each student and a column for each course, as rows of attempts."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from rulefeed.connectors.columns.layout import Gradebook, Layout
from rulefeed.connectors.columns.names import catalogue
from rulefeed.connectors.formats.table import Encoded, Table
from rulefeed.connectors.values.cells import Fault, is_among, is_blank, rows_where
from rulefeed.engine.errors import InputError
from rulefeed.engine.kernels.arrays import Flags, Longs

_PLAUSIBLE_ZEROS = 0.05
"""The share of a full gradebook's cells that may be zeros and still pass for results."""


def unpivoted(table: Table, layout: Layout, book: Gradebook, percent: bool) -> tuple[Table, Layout, Longs]:
    """A table with a row for each cell that is filled, its layout, and the row that each came from.

    With `percent`, points become percentages wherever a row gives the points possible.
    """
    student = table.column(layout.columns["student"][-1])
    labels = table.column(book.labels) if book.labels else student
    passed_over = {label.casefold() for label in (*catalogue()["summary_rows"], *book.not_students)}
    is_student = ~rows_where(labels, partial(is_among, passed_over))
    if book.labels:  # Its headings lie above the first student.
        is_student &= np.logical_or.accumulate(~rows_where(student, is_blank))
    possible = np.flatnonzero(rows_where(labels, partial(is_among, {"points possible", "max points"})))

    columns = list(map(table.column, book.courses))
    if not (book.absent or layout.records):
        _refuse_zeros_for_blanks(columns, is_student)
    is_absent = partial(_is_absent, {cell.casefold() for cell in book.absent}, set(map(_number, book.absent)) - {None})
    rows, codes, grades = [], [], list[Any]()
    for column in columns:
        rows.append(np.flatnonzero(is_student & ~rows_where(column, is_absent)))
        codes.append(column.codes[rows[-1]] + len(grades))
        most = _number(column.values[column.codes[possible[0]]]) if percent and len(possible) else None
        grades += [_percentage(cell, most) for cell in column.values] if most else column.values
    order = np.argsort(np.concatenate(rows), kind="stable")
    origin = np.concatenate(rows)[order]
    courses = np.arange(len(rows), dtype=np.int32).repeat([len(filled) for filled in rows])
    made = {
        "(course)": Encoded(courses[order], [name.rstrip("_") for name in book.courses]),
        "(grade)": Encoded(np.concatenate(codes)[order], grades),
    }

    def long_column(name: str) -> Encoded:
        if name in made:
            return made[name]
        wide = table.column(name)
        return Encoded(wide.codes[origin], wide.values)

    roles = layout.columns | {"course": ("(course)",), "grade": ("(grade)",)}
    return Table(table.names, len(origin), long_column), replace(layout, columns=roles, gradebook=None), origin


def with_advice(fault: Fault) -> Fault:
    """In a gradebook, an unknown grade may be a placeholder."""
    advice = " If it means not taken, name it with --absent."
    return fault._replace(remedy=fault.remedy + advice) if fault.cause == "the grade is unknown" else fault


def _refuse_zeros_for_blanks(columns: list[Encoded], is_student: Flags) -> None:
    """Where no cell is empty, many zeros may be failures or may be courses not taken."""
    is_student = is_student & ~np.all([rows_where(column, is_blank) for column in columns], axis=0)
    if any(rows_where(column, is_blank)[is_student].any() for column in columns):
        return
    zeros = sum(rows_where(column, lambda cell: _number(cell) == 0)[is_student].sum() for column in columns)
    if zeros > _PLAUSIBLE_ZEROS * is_student.sum() * len(columns):
        marks = {_number(column.values[code]) for column in columns for code in np.unique(column.codes[is_student])}
        one_hot = " If 1 means taken, and there are no results, add --input-format one-hot." * (marks <= {0, 1})
        raise InputError(
            f"No cell of this gradebook is empty and {zeros:,} are 0, so every student would have taken every course. "
            f"If 0 means not taken, add --absent 0. If it is a result, add --absent ''.{one_hot}"
        )


def _is_absent(texts: set[str], numbers: set[float | None], cell: Any) -> bool:
    return is_blank(cell) or (bool(texts) and (is_among(texts, cell) or _number(cell) in numbers))


def _percentage(cell: Any, most: float) -> Any:
    """Extra credit counts as full marks."""
    points = _number(cell)
    return cell if points is None else round(min(100 * points / most, 100), 2)


def _number(cell: Any) -> float | None:
    try:
        return float(str(cell).replace(",", "."))
    except ValueError:
        return None
