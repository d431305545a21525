"""Which of a column's values a message may quote. Any cell may hold a student's id that slipped into it.

Nothing here guesses what an id looks like. A value is hidden unless something shows that it is no id.
"""

import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable
from functools import cache

import numpy as np

from rulefeed.connectors.columns.names import catalogue
from rulefeed.engine.events import Column
from rulefeed.engine.kernels.arrays import distinct
from rulefeed.engine.records import term_labels

SHARED = 10
"""A value that so many students hold is nobody's id."""

HIDDEN = "(not shown)"

_MANY = 20
_MARK = re.compile(r"(?:[^\W\d]{0,3}|[^\W\d][0-9]|\w/\w|-?[0-9]{1,3}(?:[.,][0-9]{1,4})?)[^\w@]{0,2}|#[A-Z/0#]+[!?]?")


def showable(column: Column, student: Column, is_usual: Callable[[str], bool]) -> set[str]:
    """The values of `column` that may be shown. `student` has the id in each of its rows, and lists all the input's.

    A value may be shown if it is made of known words, or if many students hold it. So may one that `is_usual` for
    its column, unless it has the form of one of this input's ids, or the column seems to be the students' own.
    """
    if all(_is_wording(value) for value in column.values if value):
        return set(column.values) - {""}
    pairs = distinct(column.codes.astype(np.int64) * len(student.values) + student.codes)
    counts = np.bincount(pairs // max(len(student.values), 1), minlength=len(column.values)).tolist()
    holders = {value: count for value, count in zip(column.values, counts, strict=True) if value and count}
    shown = set(filter(_is_wording, holders))
    if 2 * sum(map(_is_wording, student.values[:_MANY])) > len(student.values[:_MANY]):
        return shown  # Where the students are called Fall 2024 or Pass, two columns were swapped.
    shared = {value for value, count in holders.items() if count >= SHARED}
    if len(holders) > len(student.values) and all(_is_term(name) or is_mark(name) for name in student.values):
        shared = set()  # If the columns were swapped, an id is held by all of its terms or grades.
    if not shared and len(holders) > max(_MANY, len(student.values) // 2):
        return shown  # The column has as many values as a column of ids would.
    rare = [value for value in holders.keys() - shown - shared if is_usual(value)]
    return shown.union(shared, unlike_ids(rare, student.values))


def showable_terms(term: Column, student: Column) -> set[str]:
    """As `showable`, for terms that were accepted. Their codes may all have the form of the ids, as 2248 and 1001 do.

    Such a code is shown unless it is one of the ids, or an id is one of the terms, as in a row where they were swapped.
    """
    labels = set(term.values) - {""}
    forms = Counter(map(_form, labels))

    def is_usual(label: str) -> bool:
        """A bare number must have the length of another term."""
        return _is_term(label) and not (label.isdecimal() and forms[_form(label)] == 1 < len(labels))

    shown = showable(term, student, is_usual)
    shown.update(label for label in labels if label.isdecimal() and len(label) <= 2)
    if labels - shown and len(labels) <= _MANY and len(forms) == 1:
        ids = {name.lstrip("0").upper() for name in student.values}
        if ids.isdisjoint(labels) and _form(min(labels)) in map(_form, ids):
            return shown.union(filter(_is_term, labels))
    return shown


def unlike_ids(values: Collection[str], students: Iterable[str]) -> list[str]:
    """The values that have not the form of any of these ids."""
    forms = set(map(_form, students)) if values else set()
    return [value for value in values if _form(value) not in forms]


def is_mark(value: str) -> bool:
    """Whether `value` is as short as a grade or a code is: a few letters, or a small number."""
    return bool(_MARK.fullmatch(value))


def _is_term(label: str) -> bool:
    return term_labels.is_legible(label) or (label.isdecimal() and len(label) <= 4)


def _is_wording(value: str) -> bool:
    if term_labels.has_calendar_word(value) and term_labels.is_legible(value):
        return True
    return len(value) > 2 and _words().issuperset(re.split("[ _/-]+", value.casefold()))


def _form(value: str) -> str:
    """`S1001` and `x2040` have one form. So have `0012` and `12`, as a term loses its zeros."""
    digits = re.sub(r"\d", "9", value.lstrip("0"))
    return re.sub(r"[^\W\d]", "a", digits) if len(digits) > 2 else digits


@cache
def _words() -> set[str]:
    presets = catalogue()["presets"].values()
    lists = [codes for table in (catalogue(), *presets) for codes in table.get("statuses", {}).values()]
    lists += [preset.get("others", []) for preset in presets]
    return {word.casefold() for words in (*lists, catalogue()["words"].split()) for word in words if word}
