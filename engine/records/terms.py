"""Terms: one label for all the spellings of a term, and their order in time."""

import re
import unicodedata
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from rulefeed.engine.errors import InputError, SettingsError
from rulefeed.engine.events import Column
from rulefeed.engine.kernels.arrays import Ints
from rulefeed.engine.lists import entries

# Each in the order of the calendar year. The German winter semester begins in the autumn.
_SEASONS = {
    "Winter": "WINTER WINT WIN WI WN",
    "Spring": "SPRING SPRG SPR SP",
    "Summer": "SUMMER SUMM SUM SU SOSE",
    "Fall": "FALL FAL FA FL AUTUMN AUT AU WISE WS",
}
_MONTHS = "January February March April May June July August September October November December".split()  # noqa: SIM905
_PERIODS = {"S": "S SEM SEMESTER", "T": "T TERM TRI TRIMESTER", "Q": "Q QTR QUARTER", "HK": "HK"}

_SEASON_OF = {word: season for season, words in _SEASONS.items() for word in words.split()}
_MONTH_OF = {word.upper(): month for month in _MONTHS for word in (month, month[:3])} | {"SEPT": "September"}
_PERIOD_OF = {word: period for period, words in _PERIODS.items() for word in words.split()}
_NUMERALS = {"I": "1", "II": "2", "III": "3", "IV": "4", "1ST": "1", "2ND": "2", "3RD": "3", "4TH": "4"}

_YEAR = r"(?:19|20)[0-9]{2}"
_YEARS = re.compile(rf"(?<![0-9])({_YEAR})(?: ?[-/–] ?((?:19|20)?[0-9]{{2}}))?(?![0-9])")
_YEAR_AND_NUMBER = re.compile(rf"({_YEAR})(?: ?[-/–._ ] ?)(?:(?:19|20)(?=[0-9]{{2}}))?([0-9]{{1,2}})")
_DATE = re.compile(rf"({_YEAR})[-/]([01]?[0-9])[-/]([0-3]?[0-9])(?:[T ]00:00(?::00(?:\.0+)?)?(?:Z|\+00:00)?)?")
_WORD = re.compile(r"[1-4](?:ST|ND|RD|TH)\b|[0-9]+|[^\W0-9_]+")
_DIGITS = re.compile(r"[0-9]+")


class _Place(NamedTuple):
    """Where a term lies among those of its `family`. Terms of two families cannot be compared."""

    family: str
    position: tuple[int, ...]


class _Dated(NamedTuple):
    year: int
    spans: bool  # it names an academic year, as in 2023/24
    part: str  # which part of the year


def canonical(text: str) -> str:
    """The label that all spellings of a term share: `FA24` is `Fall 2024`. The empty label is no term."""
    # Composed again at the end, as upper-casing takes some letters apart.
    text = " ".join(unicodedata.normalize("NFC", unicodedata.normalize("NFKC", text).upper()).split())
    if _DIGITS.fullmatch(text):
        return text.lstrip("0") or "0"
    if match := _DATE.fullmatch(text):
        return f"{match[1]}-{match[2]:0>2}-{match[3]:0>2}"
    if match := _YEAR_AND_NUMBER.fullmatch(text):
        return f"{match[1]}-{match[2]}"
    if dated := _dated(text):
        year, spans, part = dated
        if _season(part):
            return f"{part} {year + (spans and _season(part) != 'Fall')}"
        if part in _MONTHS and not spans:
            return f"{part} {year}"
        if re.fullmatch("HK[0-9]", part):
            return f"{part} {year}-{year + 1}" if spans else f"{part} {year}"
        if re.fullmatch("[STQ][0-9]", part):
            return f"{year}/{(year + 1) % 100:02} {part}" if spans else f"{year} {part}"
    return " ".join(word.capitalize() if word.isalpha() and len(word) > 3 else word for word in text.split())


def ranks(terms: Sequence[str], term_order: str) -> list[int]:
    """The position in time of each canonical label, from 0. No term has -1."""
    distinct = sorted(set(terms) - {""})
    listed = [canonical(entry) for entry in entries(term_order)]
    if len(set(listed)) < len(listed):
        raise SettingsError("`term_order` lists a term twice. List each once, earliest first.")
    if len(distinct) < 2:
        ordered: list[str] | None = distinct
    elif set(distinct) <= set(listed):
        ordered = sorted(distinct, key=listed.index)
    else:
        ordered = _by_listed_seasons(distinct, listed) or _by_spelling(distinct, listed)
    if ordered is None:
        raise InputError(_unknown_order(distinct, listed))
    rank = {term: position for position, term in enumerate(ordered)} | {"": -1}
    return [rank[term] for term in terms]


def turns(column: Column, term_order: str) -> Ints:
    """The rank of each event's term."""
    return np.array(ranks(column.values, term_order), np.int32)[column.codes]


def _dated(text: str) -> _Dated | None:
    """The year in `text`, and what else it says."""
    text = text.upper()
    if match := _YEARS.search(text):
        year, second = int(match[1]), match[2]
        spans = second is not None and int(second) % 100 == (year + 1) % 100
        return _Dated(year, spans, _part(f"{text[: match.start()]} {text[match.end(0 if spans else 1) :]}"))
    # Two digits are a year only beside a season: FA24, 24/SP, Fall '24, WS 23/24.
    if match := re.search(r"(?<![0-9])([0-9]{2})(?:[-/]([0-9]{2}))?(?![0-9])", text):
        year = int(match[1]) + (1900 if match[1] >= "60" else 2000)
        part = _part(f"{text[: match.start()]} {text[match.end() :]}")
        if _season(part) and (match[2] is None or int(match[2]) == (year + 1) % 100):
            return _Dated(year, match[2] is not None, part)
    return None


def _part(text: str) -> str:
    """One spelling for a part of the year: `Fall`, `Summer 2`, `March`, `S1`, or else its words."""
    words = _WORD.findall(text.upper().replace("HỌC KỲ", "HK").replace("HOC KY", "HK"))
    match sorted(_NUMERALS.get(word, word) for word in words if word not in ("AY", "SESSION")):
        case [number, word] if word in _PERIOD_OF and len(number) == 1 and number.isdecimal():
            return _PERIOD_OF[word] + number
        case [word] if word in _MONTH_OF:
            return _MONTH_OF[word]
        case others:
            match [word for word in others if word not in ("SEMESTER", "TERM", "QUARTER")]:
                case [word] if word in _SEASON_OF:
                    return _SEASON_OF[word]
                case [number, word] if word in _SEASON_OF and len(number) == 1 and number.isdecimal():
                    return f"{_SEASON_OF[word]} {number}"
    return " ".join(words)


def _season(part: str) -> str | None:
    season = part.partition(" ")[0]
    return season if season in _SEASONS else None


def _place(label: str) -> _Place | None:
    """Where the spelling of `label` puts it, if it says."""
    numbers = tuple(map(int, _DIGITS.findall(label)))
    if _DIGITS.fullmatch(label):
        year_is_last = re.fullmatch(rf"(?!{_YEAR})[0-9]+{_YEAR}", label)
        return None if year_is_last else _Place(f"{max(len(label), 4)} digits", numbers)
    if _DATE.fullmatch(label) or _YEAR_AND_NUMBER.fullmatch(label):
        return _Place(f"a year and {len(numbers) - 1}", numbers)
    if dated := _dated(label):
        year, spans, part = dated
        session = tuple(map(int, _DIGITS.findall(part)))
        if season := _season(part):
            return _Place("seasons", (year, list(_SEASONS).index(season), *session))
        if part in _MONTHS and not spans:
            return _Place("months", (year, _MONTHS.index(part)))
        if re.fullmatch(f"{_YEAR}[A-L]", label):  # the Open University's months: 2013J is October
            return _Place("lettered months", (year, ord(label[-1])))
        # Beside a year, only a word can say that a number counts its parts: 01/02/2024 may be either date.
        if not session or (len(session) == 1 and (spans or not part.isdecimal())):
            return _Place(f"{spans} {_DIGITS.sub('#', part)}", (year, *session))
        return None
    if len(numbers) == 1 or (len(numbers) == 2 and re.match(r"(Y|YR|Year) ?[0-9]", label)):
        return _Place(_DIGITS.sub("#", label), numbers)
    return None


def _by_listed_seasons(terms: list[str], listed: list[str]) -> list[str] | None:
    """`terms` by year and then by the parts of the year that are `listed`, if that covers them all."""
    parts = [_part(entry) for entry in listed]
    positions = {}
    for term in terms:
        dated = _dated(term)
        if dated is None or dated.part not in parts:
            return None
        positions[term] = dated.year, parts.index(dated.part)
    return sorted(terms, key=positions.__getitem__)


def _by_spelling(terms: list[str], listed: list[str]) -> list[str] | None:
    """`terms` in the order that their spelling gives. A listed stranger follows the term listed before it."""
    places = {term: _place(term) for term in terms if term not in listed}
    families = {place and place.family for place in places.values()}
    if len(families) > 1 or None in families:
        return None
    positions = {term: (place.position, 0) for term, place in places.items() if place}
    previous: tuple[int, ...] = ()
    for index, term in enumerate(listed, 1):
        place = _place(term)
        if place and place.family in families:
            if place.position < previous:
                return None
            previous = place.position
        elif _season(_part(term)) and not place:  # seasons were listed, but not all that occur
            return None
        positions[term] = previous, index
    return sorted(terms, key=positions.__getitem__)


def _unknown_order(terms: list[str], listed: list[str]) -> str:
    # One term of each kind first, so that a stray spelling among many good ones is seen.
    kinds = {(place.family if (place := _place(term)) else term): term for term in terms}
    examples = list(dict.fromkeys([*kinds.values(), *terms]))
    shown = ", ".join(map(repr, examples[:6])) + (f" and {len(terms) - 6} more" if len(terms) > 6 else "")
    return (
        f"The order of the terms {shown} cannot be known{' from `term_order` as given' if listed else ''}. "
        "List them all with `term_order`, earliest first, or list the seasons of one year as in "
        "`term_order` 'Lent,Easter,Michaelmas'."
    )
