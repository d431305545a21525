"""Grade scales, and the band that each grade falls in."""

import math
import operator
import re
import unicodedata
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from rulefeed.engine.errors import InputError, SettingsError
from rulefeed.engine.kernels.arrays import Floats, Ints
from rulefeed.engine.lists import entries, pairs
from rulefeed.engine.settings import Settings

BANDS = ("A", "B", "C", "Pass", "DFW")
"""Best first: the order in which `retakes='best'` prefers them."""


class _Grade(NamedTuple):
    band: str | None
    value: float | None = None


class _Scale(NamedTuple):
    """Either `letters`, or numbers from `lowest` to `highest` that `cuts` divides, written as `bands` is."""

    letters: dict[str, _Grade]
    peaks: tuple[float, float, float] | None  # where a result is wholly Low, Middle and High
    cuts: str = ""
    lowest: float = -math.inf
    highest: float = math.inf


class _Cut(NamedTuple):
    band: str
    comparison: str  # empty where the band takes every number that is left
    edge: float

    def holds(self, number: float | Floats) -> Any:
        return not self.comparison or _COMPARISONS[self.comparison](number, self.edge)


def _letters(**points_by_band: dict[str, float]) -> dict[str, _Grade]:
    return {letter: _Grade(band, value) for band, points in points_by_band.items() for letter, value in points.items()}


_SCALES = {
    "letter": _Scale(
        _letters(
            A={"A+": 4.0, "A": 4.0, "A-": 3.7},
            B={"B+": 3.3, "B": 3.0, "B-": 2.7},
            C={"C+": 2.3, "C": 2.0, "C-": 1.7},
            DFW={"D+": 1.3, "D": 1.0, "D-": 0.7, "E": 0.0, "F": 0.0},
        ),
        (1.7, 2.7, 3.7),
    ),
    "ects": _Scale(
        _letters(A={"A": 5.0}, B={"B": 4.0}, C={"C": 3.0}, Pass={"D": 2.0, "E": 1.0}, DFW={"FX": 0.0, "F": 0.0}),
        (1, 3, 5),
    ),
    "percent": _Scale({}, (60, 75, 90), "A>=90,B>=80,C>=70,DFW", 0, 100),
    "ten": _Scale({}, (5, 7, 9), "A>=8.5,B>=7,C>=5.5,Pass>=4,DFW", 0, 10),
    "german": _Scale({}, (3.7, 2.5, 1.3), "A<=1.5,B<=2.5,C<=3.5,Pass<=4,DFW", 0.7, 6),
    "gpa4": _Scale({}, (1.7, 2.7, 3.7), "A>=3.5,B>=2.5,C>=1.5,DFW", 0, 4.5),
    "quantity": _Scale({}, None, "Pass", 0, 1e9),
}

# These hold on every scale.
_MARKS = {
    **dict.fromkeys(["F", "W", "WF", "WP", "U", "U/F", "NC", "NP"], _Grade("DFW")),
    **dict.fromkeys(["P", "S", "S/P", "CR"], _Grade("Pass")),
    **dict.fromkeys(["", "I", "IP", "AU", "AUD", "NG"], _Grade(None)),
}

_WEAK = 2.5  # A band is weak if its middle is under these grade points.
_COMPARISONS = {">=": operator.ge, ">": operator.gt, "<=": operator.le, "<": operator.lt}
_NUMBER = re.compile(r"(-?(?:\d+(?:\.\d*)?|\.\d+)(?:E[+-]?\d\d?)?)%?", re.ASCII)
_CUT = re.compile(r"([^<>=]+?)\s*(?:([<>]=?)\s*(-?\d+(?:\.\d+)?))?")


class Grading:
    """What grades mean under `scale`, `bands` and `grade_map`."""

    def __init__(self, settings: Settings) -> None:
        self._scale = _SCALES[settings.scale]
        own = _cuts(settings.bands)
        divides_numbers = any(cut.comparison for cut in own)
        self._cuts = own if divides_numbers else _cuts(self._scale.cuts)
        self._known = _MARKS | ({} if divides_numbers else self._scale.letters)

        mapped = pairs(settings.grade_map, "`grade_map`", "Distinction=A,Fail=DFW", _spelling)
        ranked = _merged(list(BANDS), list(mapped.values()))
        if own:
            needed = {grade.band for grade in self._known.values()} | {cut.band for cut in self._cuts}
            needed |= {_among(ranked, band) for band in mapped.values()}
            ranked = _under([cut.band for cut in own], [band for band in ranked if band in needed])
        self.bands: tuple[str, ...] = tuple(ranked)
        """Best first, the user's own names included."""

        for spelling, band in mapped.items():
            usual = self._find(spelling)
            self._known[spelling] = _Grade(band, usual and usual.value) if band else _Grade(None)

        placed = {grade.band for grade in self._known.values() if grade.value is not None}
        placed |= {"DFW", *mapped.values(), *(cut.band for cut in (*own, *self._cuts))}
        self.ladder = [band for band in self.bands if band in {_among(ranked, name or "") for name in placed}]
        """The bands that have a place on the scale. On the letter scale Pass has none: a P may be an A or a C."""

        passing = [band for band in self.ladder if band.casefold() != "dfw"]
        self._middles = {band: _points_at((place + 0.5) / len(passing)) for place, band in enumerate(passing)}
        self._are_points = settings.scale == "letter" and not divides_numbers
        self.weak_band = next((band for band, points in self._middles.items() if points < _WEAK), self.ladder[-1])
        """The best band of a weak result. It is C, wherever the bands have their usual names."""

        self.higher_is_better = not any(cut.comparison.startswith("<") for cut in self._cuts)
        self.peaks = self._scale.peaks
        if divides_numbers and (self._scale.letters or not self.peaks):  # The scale says nothing of these numbers.
            best, *_, worst = [cut.edge for cut in own if cut.comparison] * 2
            self.peaks = (worst, (worst + best) / 2, best) if best != worst else None

    def band(self, grade: str) -> str | None:
        """The band of `grade`: `None` for the empty grade and for marks such as I, which have none."""
        band = self._meaning(grade).band
        return band and _among(list(self.bands), band)

    def value(self, grade: str) -> float | None:
        """The number that `grade` is, or a letter's grade points. Marks such as W and P have none."""
        return self._meaning(grade).value

    def knows(self, grade: str) -> bool:
        return self._find(_spelling(grade)) is not None

    def points(self, grade: str) -> float | None:
        """Any grade that has a band, as grade points from 0 to 4, so that results on every scale can be averaged.

        A letter has its usual points. On other scales the passing bands share the range from 1.5 to 4, and numbers
        follow a straight line through the limits of the best and the worst of them. A mark with no number is in the
        middle of its band, but a DFW is 0, and a bare pass is in the middle of all passes.
        """
        band, value = self.band(grade), self.value(grade)
        if band is None or (value is not None and self._are_points):
            return value
        edges = [cut.edge for cut in self._cuts if cut.comparison]
        if value is not None and len(edges) > 1:
            place = 1 + (len(edges) - 1) * (value - edges[0]) / (edges[-1] - edges[0])
            return float(np.clip(_points_at(place / len(edges)), 0, 4))
        return _points_at(0.5) if self._is_bare_pass(grade) else self.middle(band)

    def middle(self, band: str) -> float:
        """The grade points of a result of which only the band is known."""
        return 0 if band.casefold() == "dfw" else self._middles.get(band, _points_at(0.5))

    def is_weak(self, grade: str) -> bool:
        """Whether it is in `weak_band` or a worse one."""
        band = self.band(grade)
        return band is not None and self.middle(band) < _WEAK and not self._is_bare_pass(grade)

    def places(self, numbers: Floats) -> Ints:
        """The places in `bands` of means or sums of grades. Between two letters, the nearer counts, or the better."""
        cuts = self._cuts or self._between_letters()
        places = [self.bands.index(_among(list(self.bands), cut.band)) for cut in cuts]
        holding = [np.broadcast_to(cut.holds(numbers), numbers.shape) for cut in cuts]
        return np.select(holding, places, places[-1]).astype(np.int32)

    def remedy(self, grade: str) -> str:
        """How to make an unknown `grade` known."""
        if _number(_spelling(grade)) is None:
            return "Give each a band with `grade_map`, as in 'Merit=B,Deferred=', or choose another `scale`."
        if self._cuts:
            return "The number is off the scale. Choose another `scale` or `bands`, or use `grade_map`."
        return "Numbers need `scale` (percent, ten, german or gpa4) or your own `bands`."

    def _is_bare_pass(self, grade: str) -> bool:
        """A P may stand for an A or for a C."""
        return self.value(grade) is None and (self.band(grade) or "").casefold() == "pass"

    def _between_letters(self) -> list[_Cut]:
        bands = {value: band for band, value in reversed(self._known.values()) if band and value is not None}
        edges = [round((better + worse) / 2, 6) for better, worse in pairwise(sorted(bands, reverse=True))]
        return [
            _Cut(bands[value], ">=", edge)
            for value, edge in zip(sorted(bands, reverse=True), [*edges, 0], strict=False)
        ]

    def _meaning(self, grade: str) -> _Grade:
        meaning = self._find(_spelling(grade))
        if meaning is None:
            raise InputError(f"The grade {grade!r} is unknown. {self.remedy(grade)}")
        return meaning

    def _find(self, spelling: str) -> _Grade | None:
        if spelling in self._known:
            return self._known[spelling]
        number = _number(spelling)
        if number is None or not self._scale.lowest <= number <= self._scale.highest:
            return None
        return next((_Grade(cut.band, number) for cut in self._cuts if cut.holds(number)), None)


def _points_at(share: float) -> float:
    """The grade points so far down the passing bands."""
    return 4 - 2.5 * share


def _spelling(grade: str) -> str:
    """One spelling for `b −` and `B-`, and for `1,30` and `1.3`."""
    text = "".join(unicodedata.normalize("NFKC", grade).upper().split())
    text = text.replace("−", "-").replace("–", "-")
    number = _number(text.replace(",", "."))
    return text if number is None else repr(number).upper()


def _number(spelling: str) -> float | None:
    match = _NUMBER.fullmatch(spelling)
    return float(match[1]) if match else None


def _cuts(text: str) -> list[_Cut]:
    """The bands that `text` lists. Without any comparison it only ranks their names."""
    example = "Write the best first, as in 'A>=85,B>=70,C>=55,DFW'."
    cuts = []
    for entry in entries(text):
        match = _CUT.fullmatch(entry)
        if not match:
            raise SettingsError(f"`bands` cannot read {entry!r}. {example}")
        cuts.append(_Cut(match[1], match[2] or "", float(match[3] or 0)))
    if len({cut.band.casefold() for cut in cuts}) < len(cuts):
        raise SettingsError(f"`bands` names a band twice. {example}")
    for better, worse in pairwise(cuts):
        if worse.comparison and (better.comparison[:1] != worse.comparison[0] or better.holds(worse.edge)):
            raise SettingsError(f"`bands` has {worse.band} out of order after {better.band}. {example}")
    if any(cut.comparison for cut in cuts) and not all(cut.comparison for cut in cuts[:-1]):
        raise SettingsError(f"`bands` can leave only its last band without a limit. {example}")
    return cuts


def _among(bands: list[str], name: str) -> str:
    """`name` as `bands` spells it."""
    return next((band for band in bands if band.casefold() == name.casefold()), name)


def _merged(ranked: list[str], mentioned: list[str]) -> list[str]:
    """`ranked` with the new names in `mentioned`, each just above the band mentioned after it."""
    below = len(ranked)
    for name in reversed([name for name in mentioned if name]):
        if _among(ranked, name) not in ranked:
            ranked.insert(below, name)
        below = ranked.index(_among(ranked, name))
    return ranked


def _under(own: list[str], others: list[str]) -> list[str]:
    """The user's `own` bands with the `others`: above the user's worst, except that DFW comes last."""
    missing = [band for band in others if _among(own, band) not in own]
    return [*own[:-1], *(band for band in missing if band != "DFW"), own[-1], *{"DFW"}.intersection(missing)]
