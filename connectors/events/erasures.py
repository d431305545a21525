"""Erasures that could mean more than one thing. What is erased cannot be brought back, so they are refused."""

import re
from collections.abc import Iterator
from shlex import quote

import numpy as np

from rulefeed.connectors.columns.layout import COURSE_CODE, Layout
from rulefeed.connectors.columns.names import plain
from rulefeed.connectors.formats.table import Pairs, Table
from rulefeed.connectors.values.cells import Fault, is_blank, rows_where
from rulefeed.engine.events import Events, Kind
from rulefeed.engine.kernels.arrays import Flags

_OF_AN_ATTEMPT = re.compile("cours|crs|kurs|class|modul|subj|catalog|^unit|term|semest|sect|grade")
_ONE_OR_ALL = "Name the course to erase one attempt. To erase the student, give no course, term, section or grade."
_PARTIAL = Fault("the erase has a term, a section or a grade, but no course", _ONE_OR_ALL)
_LOST_COURSE = Fault("the erase has a course that reads as empty", _ONE_OR_ALL)
_WITH_ATTRIBUTES = Fault(
    "the erase has attributes, but no course",
    "To clear an attribute, send a profile in which it is null. To erase the student, give no attributes.",
)
_HALF_A_STUDENT = Fault("a part of the erased student is blank", "Fill in each column that makes the student's id.")


def ambiguous(table: Table, layout: Layout, events: Events) -> Iterator[tuple[Flags, Fault]]:
    """The rows that have each kind of ambiguous erasure. `events` has one for every row of `table`."""

    def blank(name: str) -> Flags:
        return rows_where(table.column(name), is_blank) if name in table.names else np.ones(table.size, bool)

    def is_written(cell: object) -> bool:
        """A table leaves a value out with an empty cell. A record leaves out the field, or makes it null."""
        return isinstance(cell, str) and (layout.records or cell != "")

    is_erasure = events.kind == Kind.ERASE
    of_student = is_erasure & ~events.course.given()
    yield of_student & (events.term.given() | events.section.given() | events.grade.given()), _PARTIAL
    for name in layout.columns.get("course", ()):
        yield of_student & rows_where(table.column(name), is_written), _LOST_COURSE
    if layout.profile:
        yield of_student & rows_where(table.column(layout.profile), bool), _WITH_ATTRIBUTES
    for name in layout.unread:
        is_telling = ~blank(name) if _is_of_an_attempt(name) else rows_where(table.column(name), _suggests_a_course)
        remedy = f"If it is the course or the term, name it with --column. If not, add --ignore {quote(name)}."
        yield of_student & is_telling, Fault("the erase has no course, but an unread field that may be one", remedy)
    for name in layout.columns["student"]:
        yield is_erasure & blank(name), _HALF_A_STUDENT
    for name in sorted(layout.scope):
        yield is_erasure & blank(name), unscoped(name)


def _is_of_an_attempt(field: object) -> bool:
    return bool(_OF_AN_ATTEMPT.search(plain(str(field))))


def _suggests_a_course(cell: object) -> bool:
    """Whether a cell looks like a course, or is an object with a field of an attempt."""
    if isinstance(cell, Pairs):
        return any(_is_of_an_attempt(field) and not is_blank(value) for field, value in cell)
    return isinstance(cell, str) and bool(COURSE_CODE.fullmatch(cell.strip()))


def unscoped(column: str) -> Fault:
    return Fault(
        "the erase leaves out a field that --where chooses records by",
        f"It may be meant for another student with the same id. Add its {column!r}.",
    )
