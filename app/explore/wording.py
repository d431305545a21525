"""Rules as plain sentences."""

from collections.abc import Collection, Sequence
from typing import Any

from rulefeed.engine.views import VIEWS
from rulefeed.results.display import Row, printable
from rulefeed.results.sentences import finding_words, group_words


def statement(rule: Row, attributes: Collection[str]) -> str:
    """`Students who got DFW in MATH101 later got DFW in PHYS201`."""
    return printable("".join(claim(rule, attributes)))


def worded(rule: Row, attributes: Collection[str]) -> dict[str, Any]:
    """The rule's fields, and its sentence as `words`, from which a page can make links."""
    return {**rule, "words": finding_words(rule) if rule.get("kind") else claim(rule, attributes)}


def claim(rule: Row, attributes: Collection[str]) -> list[str]:
    """What a rule or a finding is about, with no figures, in pieces. Every second piece is the name of a course."""
    if rule.get("kind"):
        *opening, last = group_words(rule)
        return [*opening, f"{last}: DFW in ", rule["course"], ""]
    view = rule["view"]
    pieces = ["Students who "]
    _append(pieces, view, rule["antecedent"], attributes)
    pieces[-1] += " later " if VIEWS[view].forward else " also "
    _append(pieces, view, rule["consequent"], attributes)
    return pieces


def _append(pieces: list[str], view: str, items: Sequence[str], attributes: Collection[str]) -> None:
    for place, item in enumerate(items):
        if place:
            pieces[-1] += " and " if place == len(items) - 1 else ", "
        attribute, equals, value = item.partition("=")
        if equals and attribute in attributes:
            pieces[-1] += f"had {attribute} {value}"
        else:
            verb, course = VIEWS[view].deed(item)
            pieces[-1] += verb
            pieces += [course, ""]
