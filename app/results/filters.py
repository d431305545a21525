"""Conditions on rules and deltas, declared once for tables, commands and subscribers."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from rulefeed.engine.arrays import Flags, Ints
from rulefeed.engine.errors import SettingsError
from rulefeed.engine.records.courses import course_of, folded
from rulefeed.engine.results import Deltas, Rules
from rulefeed.engine.rules.measures import measure
from rulefeed.engine.settings import Settings
from rulefeed.engine.views import view_names
from rulefeed.results.frames import OPS


def _condition(default: Any, help: str) -> Any:
    return field(default=default, metadata={"help": help})


@dataclass
class Filter:
    """A row passes when it meets every condition. Where a condition lists names, any one of them will do."""

    view: Sequence[str] = _condition((), "Only this view. May be repeated.")
    course: Sequence[str] = _condition(
        (), "Only rules with this course, or item such as MATH101=DFW, on either side. May be repeated."
    )
    op: Sequence[str] = _condition((), "Only deltas that are added, changed or removed. May be repeated.")
    max_length: int | None = _condition(None, "Only rules of at most this many items.")
    min_count: int | None = _condition(None, "Only rules that at least this many students hold.")
    min_support: float | None = _condition(None, "Only rules with at least this support.")
    min_confidence: float | None = _condition(None, "Only rules with at least this confidence.")
    min_lift: float | None = _condition(None, "Only rules with at least this lift.")
    risks: bool = _condition(False, "Only rules of outcomes that raise the risk of DFW above the base rate.")

    def __post_init__(self) -> None:
        self.view, self.course, self.op = (
            [names] if isinstance(names, str) else list(names) for names in (self.view, self.course, self.op)
        )
        if self.view:
            view_names(self.view)
        if unknown := set(self.op) - set(OPS.values()):
            raise SettingsError(f"--op is added, changed or removed, not {min(unknown)!r}.")
        if self.min_lift is not None and not 0 <= self.min_lift < math.inf:
            raise SettingsError(f"--min-lift is a number from 0, not {self.min_lift!r}.")
        # A condition that has a setting's name has its range too.
        Settings().changed({name: value for name, value in vars(self).items() if hasattr(Settings, name)})

    def passes(self, part: Rules | Deltas) -> Flags:
        rules = part if isinstance(part, Rules) else part.rules
        passing = np.full(len(rules), not self.view or rules.view in self.view)
        for name in ("count", "support", "confidence", "lift"):
            if least := getattr(self, f"min_{name}"):
                passing &= measure(name, rules) >= least
        if self.max_length:
            passing &= np.count_nonzero(rules.sides, axis=1) <= self.max_length
        if self.course:
            courses = set(map(folded, self.course))
            passing &= _any(np.abs(rules.sides), rules, lambda item: not courses.isdisjoint(_keys(item)))
        if self.risks:
            passing &= (rules.view == "outcomes") & (measure("lift", rules) > 1)
            passing &= _any(np.maximum(-rules.sides, 0), rules, lambda item: item.endswith("=DFW"))
        if self.op:
            if isinstance(part, Rules):
                raise SettingsError("Only deltas have an op. Leave it out to filter rules.")
            passing &= np.isin(part.op, [op for op, name in OPS.items() if name in self.op])
        return passing


def _keys(item: str) -> tuple[str, str]:
    return folded(item), folded(course_of(item))


def _any(members: Ints, rules: Rules, is_wanted: Callable[[str], bool]) -> Flags:
    """Which rows of `members` have an item with such a name."""
    wanted = np.zeros(len(rules.items.names), bool)
    for number in np.flatnonzero(np.bincount(members.ravel())).tolist():
        wanted[number] = number and is_wanted(rules.items.names[number])
    return np.asarray(wanted[members].any(axis=1))
