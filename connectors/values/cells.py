"""One raw value to one clean field of an event, or to the reason why it cannot be."""

import re
import string
import unicodedata
from collections.abc import Callable
from contextlib import suppress
from datetime import date
from decimal import Decimal
from functools import lru_cache, partial
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np

from rulefeed.connectors.formats.table import Encoded, Joined
from rulefeed.engine.errors import InputError
from rulefeed.engine.events import Column, Kind
from rulefeed.engine.kernels.arrays import Flags
from rulefeed.engine.records import courses, terms
from rulefeed.engine.records.grades import Grading
from rulefeed.engine.settings import Settings

MAX_FIELD = 256
"""Characters in a field that is read."""

UNCOMPUTED = "#FORMULA!"
"""Stands for a workbook's cell that has a formula and no stored value."""

KINDS = {
    "": Kind.ROW,
    "enrol": Kind.ENROL,
    "enroll": Kind.ENROL,
    "drop": Kind.DROP,
    "grade": Kind.GRADE,
    "erase": Kind.ERASE,
    "profile": Kind.PROFILE,
    "retract": Kind.DELETE,
}

# What databases and data frames write for a missing value. NA is apart, as it is also a grade in some places.
_NULLS = frozenset(["NULL", "null", "NaN", "nan", "NaT", "None", "<NA>", "\\N"])
NOT_AVAILABLE = frozenset(["NA", "N/A", "n/a", "#N/A"])
_NO_STUDENT = _NULLS | NOT_AVAILABLE | {"", "inf", "-inf", "Inf", "Infinity"}

_MOST_ANSWERS = 2**15
_PLAIN_SIGNS = (string.ascii_letters + string.digits + "-_@:").encode()
_PADDING = "\0\ufeff\u200b\u200e\u200f" + "".join(filter(str.isspace, map(chr, range(0x3001))))
_CONTROL = re.compile("[\0-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\ud800-\udfff]")
_SHEET_ERROR = re.compile(r"#(REF!|VALUE!|DIV/0!|NAME\?|NUM!|NULL!|SPILL!|##+)")
_WHOLE = re.compile(r"([0-9]+)[.,]00?")
_EXPONENT = re.compile(r"([1-9])(?:[.,]([0-9]+)[eE]\+?|[eE]\+)([0-9]{1,2})")


class Fault(NamedTuple):
    """Why a row is bad. Rows are grouped by `cause` and `remedy`, which never quote a cell."""

    cause: str
    remedy: str
    value: str = ""  # The cell. Parsing blanks it unless it is safe to show.

    def __str__(self) -> str:
        return f"{self.cause}{f' ({self.value!r})' if self.value else ''}. {self.remedy}"


class BadValue(Exception):
    def __init__(self, cause: str, remedy: str, value: str = "") -> None:
        self.fault = Fault(cause, remedy, value)


def text(value: Any, field: str) -> str:
    """`value` as trimmed text. What stands for a missing value is empty."""
    if isinstance(value, Joined):
        return " ".join(filter(None, (code(part, field) for part in value)))
    trimmed = (value if isinstance(value, str) else _written(value, field)).strip(_PADDING)
    if len(trimmed) > MAX_FIELD:
        raise BadValue(f"the {field} is longer than {MAX_FIELD} characters", "Look for a stray quote.")
    if not trimmed.isalnum():
        if _CONTROL.search(trimmed):
            raise BadValue(f"the {field} holds a control character", "Remove it, or check --encoding.")
        if trimmed == UNCOMPUTED:
            remedy = "Open the workbook in a spreadsheet program and save it, which stores the values."
            raise BadValue(f"the {field} is a formula with no stored value", remedy)
        if _SHEET_ERROR.fullmatch(trimmed):
            raise BadValue(f"the {field} is a spreadsheet error", "Mend the cell.", trimmed)
        if (
            len(trimmed) > 2 and trimmed[:2] == '="' and trimmed[-1] == '"'
        ):  # Exports write this so that Excel keeps zeros.
            trimmed = trimmed[2:-1].strip(_PADDING)
    return "" if trimmed in _NULLS else trimmed


def code(value: Any, field: str) -> str:
    """`text`, with what a spreadsheet does to a code undone: 1001.0 and 1.001E+03 are 1001."""
    name = text(value, field)
    if name in NOT_AVAILABLE:
        return ""
    if not name.isascii():
        return unicodedata.normalize("NFKC" if name.isdecimal() else "NFC", name)
    if match := _WHOLE.fullmatch(name):
        return match[1]
    if match := _EXPONENT.fullmatch(name):
        digits, length = match[1] + (match[2] or ""), int(match[3]) + 1
        if len(digits) < length or digits[length:].strip("0"):
            remedy = "It may have lost digits: export the column as text."
            raise BadValue(f"the {field} is a number in exponent notation", remedy)
        return digits[:length]
    return name


def is_blank(value: Any) -> bool:
    try:
        return not text(value, "cell")
    except BadValue:
        return False


def is_among(values: set[str], value: Any) -> bool:
    """Whether a cell is one of `values`, which are in lower case."""
    if isinstance(value, str) and value.strip().casefold() in values:
        return True
    with suppress(BadValue):
        return code(value, "value").casefold() in values
    return False


def rows_where(column: Column | Encoded, test: Callable[[Any], bool]) -> Flags:
    """The rows whose cell passes `test`, which is called once for each distinct value."""
    return np.fromiter(map(test, column.values), bool, len(column.values))[column.codes]


def student(value: Any) -> str:
    name = code(value, "student")
    if name in _NO_STUDENT:
        raise BadValue("the student is blank", "Every event needs one.")
    return name


def are_plain_ids(values: list[Any]) -> bool:
    """Whether `student` would give each of these back as it is. Most are, and all can be looked at together."""
    return (
        {str}.issuperset(map(type, values))
        and (together := "".join(values)).isascii()
        and not together.encode().translate(None, _PLAIN_SIGNS)
        and max(map(len, values), default=0) <= MAX_FIELD
        and _NO_STUDENT.isdisjoint(values)
    )


def section(value: Any) -> str:
    name = code(value, "section")
    return (name.lstrip("0") or "0") if name.isdecimal() else name


def kind(value: Any) -> int:
    name = text(value, "type")
    if name.lower() not in KINDS:
        remedy = (
            "The types are enrol, drop, grade, erase, retract and profile. If the field means something else: "
            "--column type="
        )
        raise BadValue("the type is unknown", remedy, name)
    return KINDS[name.lower()]


def sequence(value: Any) -> int:
    number = code(value, "sequence")
    if not re.fullmatch("[0-9]{0,18}", number):
        raise BadValue("the sequence is not a whole number", "To leave it unread: --column sequence=")
    return int(number or 0)


def course_as_written(value: Any) -> str:
    """A course's name before its case and spacing are unified."""
    parts = [code(part, "course") for part in value] if isinstance(value, Joined) else [code(value, "course")]
    if not all(parts) and any(parts):
        raise BadValue("a part of the course is blank", "Fill in both its subject and its number.")
    name = parts[0]
    for part in parts[1:]:
        name += " " + part if name[-1:].isdigit() else part
    return name


class Cleaners(NamedTuple):
    """A function for each field that repeats from batch to batch, with its answers remembered.

    Students are not among them: nothing of an erased student may stay in memory.
    """

    course: Callable[[Any], str]
    term: Callable[[Any], str]
    grade: Callable[[Any], str]
    section: Callable[[Any], str]
    kind: Callable[[Any], int]
    percent: bool  # Whether numeric grades are percentages.


class _Answers(dict[Any, Any]):
    """What a function gave for each value. `lru_cache` takes twice as long, to keep them in order of use."""

    def __init__(self, clean: Callable[[Any], Any]) -> None:
        self._clean = clean

    def __missing__(self, value: Any) -> Any:
        if len(self) >= _MOST_ANSWERS:
            self.clear()
        return self.setdefault(value, self._clean(value))


@lru_cache(maxsize=8)
def cleaners(settings: Settings) -> Cleaners:
    return Cleaners(
        _Answers(partial(_course, settings.case_sensitive)).__getitem__,
        _Answers(_term).__getitem__,
        _Answers(partial(_grade, Grading(settings))).__getitem__,
        _Answers(section).__getitem__,
        _Answers(kind).__getitem__,
        settings.scale == "percent",
    )


def _course(case_sensitive: bool, value: Any) -> str:
    return courses.canonical(course_as_written(value), case_sensitive)


def _term(value: Any) -> str:
    return terms.canonical(code(value, "term"))


def _grade(grading: Grading, value: Any) -> str:
    grade = text(value, "grade")
    try:
        grading.band(grade)
    except InputError:
        raise BadValue("the grade is unknown", grading.remedy(grade), grade) from None
    return grade


def _written(value: Any, field: str) -> str:
    """A value that is not text, as it would be written."""
    if value is None or type(value).__name__ in ("NAType", "NaTType"):
        return ""
    if isinstance(value, date):
        return value.isoformat()
    if isinstance(value, Integral):
        return str(min(max(int(value), -(10**MAX_FIELD)), 10**MAX_FIELD))
    if isinstance(value, Decimal):
        return str(value)
    if not isinstance(value, Real):
        raise BadValue(f"the {field} is neither text nor a number", "Give one plain value.")
    if abs(float(value)) >= 2**53:
        raise BadValue(f"the {field} is a number too large to be exact", "Give it as text.")
    return str(value + 0).removesuffix(".0")  # Adding 0 turns -0.0 into 0.0.
