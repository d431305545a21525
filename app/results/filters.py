"""Conditions on rules and deltas, declared once for tables, commands and subscribers."""

from collections.abc import Callable, Collection
from dataclasses import dataclass

import numpy as np

from rulefeed.engine.errors import SettingsError
from rulefeed.engine.findings import fields
from rulefeed.engine.kernels.arrays import Flags, Ints
from rulefeed.engine.options import Options, option
from rulefeed.engine.records.courses import course_of, folded
from rulefeed.engine.results import Deltas, Rules
from rulefeed.engine.rules.measures import measure
from rulefeed.engine.views import view_names
from rulefeed.results.columns import KINDS, excess_parts
from rulefeed.results.frames import OPS


@dataclass(frozen=True)
class Filter(Options):
    """A row passes when it meets every condition. Where a condition lists names, any one of them will do."""

    one_off = True

    view: tuple[str, ...] = option((), "Only this view. May be repeated.")
    course: tuple[str, ...] = option(
        (), "Only rules with this course, or item such as MATH101=DFW, on either side. May be repeated."
    )
    kind: tuple[str, ...] = option((), f"Only findings of this kind: {', '.join(KINDS)}. May be repeated.")
    op: tuple[str, ...] = option((), "Only deltas that are added, changed or removed. May be repeated.")
    max_length: int | None = option(None, "Only rules of at most this many items.", least=0)
    min_count: int | None = option(None, "Only rules that at least this many students hold.", least=1)
    min_support: float | None = option(None, "Only rules with at least this support.", share=True)
    min_confidence: float | None = option(None, "Only rules with at least this confidence.", share=True)
    min_lift: float | None = option(None, "Only rules with at least this lift.", span=(0, 1e9))
    risks: bool = option(
        False, "Only the findings that raise the risk of DFW. Without that view, the rules of outcomes that do."
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.view:
            view_names(self.view)
        if unknown := set(self.op) - set(OPS.values()):
            raise SettingsError(f"--op is added, changed or removed, not {min(unknown)!r}.")
        if unknown := set(self.kind) - set(KINDS):
            raise SettingsError(f"--kind is one of {', '.join(KINDS)}, not {min(unknown)!r}.")

    def only_view(self, views: Collection[str]) -> str | None:
        """The one view that can pass, if `kind` or `risks` confine the rows to one, when these views are chosen."""
        if self.kind or (self.risks and fields.NAME in views):
            return fields.NAME
        return "outcomes" if self.risks else None

    def passes(self, part: Rules | Deltas, views: Collection[str] = ()) -> Flags:
        """`views` are all those that were mined, or chosen from them, along with this part's."""
        rules = part if isinstance(part, Rules) else part.rules
        is_wanted = (not self.view or rules.view in self.view) and self.only_view(views) in (None, rules.view)
        passing = np.full(len(rules), is_wanted)
        for name in ("count", "support", "confidence", "lift"):
            if least := getattr(self, f"min_{name}"):
                passing &= measure(name, rules) >= least
        if self.max_length:
            passing &= np.count_nonzero(rules.sides, axis=1) <= self.max_length
        if self.course:
            courses = set(map(folded, self.course))
            passing &= _any(np.abs(rules.sides), rules, lambda item: not courses.isdisjoint(_keys(item)))
        if self.risks and passing.any():
            passing &= _raise_risk(rules)
        if self.kind and passing.any():
            passing &= np.isin(rules.counts[:, fields.KIND], list(map(KINDS.index, self.kind)))
        if self.op:
            if isinstance(part, Rules):
                raise SettingsError("Only deltas have an op. Leave it out to filter rules.")
            passing &= np.isin(part.op, [op for op, name in OPS.items() if name in self.op])
        return passing


def _raise_risk(rules: Rules) -> Flags:
    if rules.view == fields.NAME:
        return excess_parts(rules.counts) > 0
    return (measure("lift", rules) > 1) & _any(np.maximum(-rules.sides, 0), rules, lambda item: item.endswith("=DFW"))


def _keys(item: str) -> tuple[str, str]:
    return folded(item), folded(course_of(item))


def _any(members: Ints, rules: Rules, is_wanted: Callable[[str], bool]) -> Flags:
    """Which rows of `members` have an item with such a name."""
    wanted = np.zeros(len(rules.items.names), bool)
    for number in np.flatnonzero(np.bincount(members.ravel())).tolist():
        wanted[number] = number and is_wanted(rules.items.names[number])
    return np.asarray(wanted[members].any(axis=1))
