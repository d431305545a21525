"""The settings, declared once for the command line, the config file, Python and the state."""

import difflib
from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from fractions import Fraction
from typing import Any, Self

from rulefeed.engine.errors import SettingsError
from rulefeed.engine.options import Options, option

RESOLUTIONS = (0.01, 0.02, 0.04, 0.05, 0.1, 0.2, 0.25, 0.5, 1)
"""The steps that divide 1 in whole hundredths."""

_SPELLING = ("scale", "bands", "grade_map", "term_order", "terms", "case_sensitive")

EVENT_SETTINGS = (*_SPELLING, "attributes")
"""The settings that decide which events a row gives."""

RECORD_SETTINGS = (*_SPELLING, "aliases")
"""The settings that decide the course, the time and the band of a stored attempt."""


@dataclass(frozen=True)
class Settings(Options):
    """Everything that a state remembers. Where the default is `None`, the view or the engine chooses."""

    min_support: float | None = option(
        None,
        "Least share of students that hold an itemset. Default 0.005, and 0 in outcomes and next.",
        share=True,
        hint="For a number of students, use `min_count`.",
    )
    min_count: int = option(10, "Least number of students that hold an itemset.", least=1)
    min_confidence: float | None = option(
        None, "Least confidence of a rule. Default 0.5, and 0.2 in outcomes and next.", share=True
    )
    max_length: int | None = option(
        None,
        "Most items in a rule or itemset; 0 is no limit. Default 3, and 2 for rules in courses and next.",
        least=0,
    )
    max_consequent: int = option(1, "Most items on the right of a rule.", least=1)
    min_improvement: float = option(
        0.05, "Least gain in confidence over every simpler rule with the same consequent.", share=True
    )
    alpha: float = option(0.05, "Risk that chance explains any rule; 1 turns the test off.", share=True)
    all_rules: bool = option(False, "Turn min-improvement and alpha off: the textbook result.")
    tolerance: float = option(
        0.02, "Relative move in support, confidence or lift that is sent as a change.", share=True
    )
    lower_support: float | None = option(
        None, "The pre-large threshold. It changes cost only. Default: chosen per item.", share=True
    )
    window: int = option(0, "Count only the last so many terms; 0 is all of them.", least=0)
    retakes: str = option("first", "Which graded attempt counts.", choices=("first", "last", "best"))
    scale: str = option(
        "letter", "The grade scale.", choices=("letter", "percent", "ten", "german", "ects", "gpa4", "quantity")
    )
    bands: str = option("", "Your own bands for numeric grades, best first: 'A>=85,B>=70,C>=55,DFW'.")
    grade_map: str = option("", "Bands for further grades: 'Distinction=A,Fail=DFW,Deferred='.")
    term_order: str = option("", "Terms, or the seasons of one year, earliest first: 'Lent,Easter,Michaelmas'.")
    terms: str = option(
        "", "A CSV file of term,start date rows: the calendar. It settles the order of terms.", document=True
    )
    aliases: str = option("", "Renumbered and cross-listed courses: 'MATH100=MATH101,CS210=MATH210'.")
    case_sensitive: bool = option(False, "Keep the case and inner spaces of course names.")
    membership: str = option(
        "", "A JSON file of the fuzzy view's regions. Default: Low, Middle and High for the scale.", document=True
    )
    resolution: float = option(0.1, "The step to which fuzzy degrees are rounded.", share=True)
    regions: str = option(
        "all", "Mine all fuzzy regions, or only each course's strongest.", choices=("all", "strongest")
    )
    taxonomy: str = option("", "A CSV file of child,parent rows. Ancestors of courses become items.", document=True)
    subjects: bool = option(False, "Put each course under its code's subject: MATH101 under MATH.")
    rollup: str | None = option(
        None, "An ancestor's number. Default: mean, and sum on the quantity scale.", choices=("mean", "sum")
    )
    min_interest: float = option(
        1.1,
        "Keep a rule only if it is this many times what the rule a level up predicts; 0 keeps all.",
        span=(0, 1000.0),
    )
    attributes: str = option("", "Profile attributes or columns that become items: 'programme,cohort'.")
    antecedents: str = option("", "Items allowed on the left of a rule: 'MATH*,programme'. '!' excludes.")
    consequents: str = option("", "Items allowed on the right of a rule: '*=DFW,!MATH101'.")
    max_itemsets: int = option(
        20_000_000, "Refuse to hold more itemsets, or more candidate rules, than this per view.", span=(1, 250_000_000)
    )
    log_limit: int = option(5_000_000, "Deltas that a state keeps for subscribers to resume from.", least=0)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.terms:  # A calendar is the fullest form of `term_order`, so all that orders terms asks for that alone.
            object.__setattr__(self, "term_order", self.terms)
        if self.resolution not in RESOLUTIONS:
            raise SettingsError(f"`resolution` is one of {', '.join(map(str, RESOLUTIONS))}, not {self.resolution}.")
        if "=" in self.attributes:
            raise SettingsError("`attributes` takes names such as 'programme,cohort'. To filter rows, use `where`.")

    def changed(self, named: Mapping[str, Any]) -> Self:
        """These settings, with those that the user named. A value of `None` names nothing."""
        known = [setting.name for setting in fields(self)]
        for name in named:
            if name not in known:
                nearest = difflib.get_close_matches(name, known, n=1)
                remedy = f"Did you mean {nearest[0]}?" if nearest else f"The settings are {', '.join(known)}."
                raise SettingsError(f"There is no setting {name!r}. {remedy}")
        given = {name: value for name, value in named.items() if value is not None}
        if given.keys() & {"terms", "term_order"}:  # Either replaces the other.
            given = {"terms": "", "term_order": ""} | given
        return replace(self, **given)


def exact(share: float) -> Fraction:
    """The fraction that the user meant: 0.07 is 7/100, and 2/3 computed in Python is 2/3."""
    return Fraction(share).limit_denominator(10**9)


@dataclass(frozen=True)
class Thresholds:
    """The settings as one view mines by them, with its defaults filled in and shares made exact."""

    settings: Settings
    support: Fraction
    confidence: Fraction
    length: int  # 0 is no limit

    def large(self, students: int, layers: int) -> int:
        """The least count of a large itemset among so many students, each of whom counts `layers` times."""
        least = -(-self.support.numerator * students * layers // self.support.denominator)
        return min(max(self.settings.min_count * layers, least), 2**31 - 2)
