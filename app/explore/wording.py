"""Rules as plain sentences."""

import re
from collections.abc import Collection, Sequence
from typing import Any

from rulefeed.results.display import Row, printable

ASSOCIATIONS = "These are associations among earlier students, not causes."
UNGRADED = ("courses", "next")
"""The views whose rules say nothing of results."""

_RANGE = re.compile(r"(.*?)([<>]?=)([^=]*)", re.DOTALL)
_BEYOND = {"=": "", ">=": " or better", "<=": " or worse"}


def _words(rule: Row, attributes: Collection[str]) -> list[str]:
    """A rule's sentence in pieces. Every second piece is the name of a course."""
    view = rule["view"]
    if view == "next" and rule["antecedent"] == [f"{rule['consequent'][0]}=DFW"]:
        return ["Students who got DFW in ", rule["consequent"][0], " later took it again"]
    pieces = ["Students who "]
    _append(pieces, view, rule["antecedent"], attributes)
    pieces[-1] += " later " if view in ("outcomes", "next") else " also "
    _append(pieces, view, rule["consequent"], attributes)
    return pieces


def statement(rule: Row, attributes: Collection[str]) -> str:
    """`Students who got DFW in MATH101 later got DFW in PHYS201`."""
    return printable("".join(_words(rule, attributes)))


def worded(rule: Row, attributes: Collection[str]) -> dict[str, Any]:
    """The rule's fields, and its sentence as `words`, from which a page can make links."""
    return {**rule, "words": _words(rule, attributes)}


def _append(pieces: list[str], view: str, items: Sequence[str], attributes: Collection[str]) -> None:
    for place, item in enumerate(items):
        if place:
            pieces[-1] += " and " if place == len(items) - 1 else ", "
        attribute, equals, value = item.partition("=")
        if equals and attribute in attributes:
            pieces[-1] += f"had {attribute} {value}"
        else:
            verb, course = _deed(view, item)
            pieces[-1] += verb
            pieces += [course, ""]


def _deed(view: str, item: str) -> tuple[str, str]:
    """What was done, and in which course. A course's own name may hold `=` and `>`."""
    if view in UNGRADED:
        return "took ", item
    if view == "ranges" and (parts := _RANGE.fullmatch(item)):
        return f"got {parts[3]}{_BEYOND[parts[2]]} in ", parts[1]
    course, _, result = item.rpartition("=")
    return f"{'scored' if view == 'fuzzy' else 'got'} {result} in ", course
