"""What the spelling of one term says: its label, its year, and where it could lie in a calendar."""

import re
import unicodedata
from typing import NamedTuple

# Each in the order of the calendar year. The German winter semester begins in the autumn.
_SEASONS = {
    "Winter": "WINTER WINT WIN WI WN",
    "Spring": "SPRING SPRG SPR SP",
    "Summer": "SUMMER SUMM SUM SU SOSE",
    "Fall": "FALL FAL FA FL AUTUMN AUT AU WISE WS",
}
_ACADEMIC_SEASONS = ("Fall", "Winter", "Spring", "Summer")
_MONTHS = "January February March April May June July August September October November December".split()  # noqa: SIM905
_PERIODS = {"S": "S SEM SEMESTER", "T": "T TERM TRI TRIMESTER", "Q": "Q QTR QUARTER", "HK": "HK"}
_SUMMERS = {"Summer", "HÈ", "HE", "HK HÈ", "HK HE", "夏", "暑期"}
_SEASON_INITIALS = "HJLEAF"  # hiver, January, Lent, été or Easter, automne, fall

_SEASON_OF = {word: season for season, words in _SEASONS.items() for word in words.split()}
_MONTH_OF = {word.upper(): month for month in _MONTHS for word in (month, month[:3])} | {"SEPT": "September"}
_PERIOD_OF = {word: period for period, words in _PERIODS.items() for word in words.split()}
_NUMERALS = {"I": "1", "II": "2", "III": "3", "IV": "4", "1ST": "1", "2ND": "2", "3RD": "3", "4TH": "4"}
_OTHER_WORDS = """YEAR SESSION BLOCK PERIOD MICHAELMAS HILARY TRINITY LENT EASTER INTERIM INTERSESSION MAYMESTER EARLY
    LATE HIVER ÉTÉ AUTOMNE PRINTEMPS TRANSFER FOUNDATION UNKNOWN CURRENT"""
_CALENDAR_WORDS = {*_SEASON_OF, *_MONTH_OF, *_PERIOD_OF, *_NUMERALS, *_OTHER_WORDS.split()}

_YEAR = r"(?:19|20)[0-9]{2}"
_YEARS = re.compile(rf"(?<![0-9])({_YEAR})(?: ?[-/–] ?((?:19|20)?[0-9]{{2}}))?(?![0-9])")
_YEAR_AND_NUMBER = re.compile(rf"({_YEAR})(?: ?[-/–._ ] ?)(?:(?:19|20)(?=[0-9]{{2}}))?([0-9]{{1,2}})")
_NUMBER_THEN_YEAR = re.compile(rf"([^\W\d]+ ?(?!{_YEAR})[0-9]{{1,2}})({_YEAR})")
_DATE = re.compile(rf"({_YEAR})[-/]([01]?[0-9])[-/]([0-3]?[0-9])(?:[T ]00:00(?::00(?:\.0+)?)?(?:Z|\+00(?::00)?)?)?")
_WORD = re.compile(r"[1-4](?:ST|ND|RD|TH)\b|[0-9]+|[^\W0-9_]+")
_DIGITS = re.compile(r"[0-9]+")
_SHORT_OR_DATED = re.compile(rf"[^\W\d]{{1,2}}|[0-9]{{1,2}}|{_YEAR}[0-9]{{0,2}}|[0-9]{_YEAR}")

Position = tuple[int, ...]


class Dated(NamedTuple):
    year: int
    spans: bool  # The label names both years of an academic year, as in 2023/24.
    part: str  # Which part of the year it is.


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
    if not _NUMBER_THEN_YEAR.fullmatch(text) and (found := dated(text)):
        year, spans, part = found
        if (season_of(part) or part in _MONTHS) and not spans:
            return f"{part} {'AY' * _is_academic(text)}{year}"
        if season_of(part):
            return f"{part} {year + (season_of(part) != 'Fall')}"
        if re.fullmatch("HK[0-9]", part):
            return f"{part} {year}-{year + 1}" if spans else f"{part} {year}"
        if re.fullmatch("[STQ][0-9]", part):
            return f"{year}/{(year + 1) % 100:02} {part}" if spans else f"{year} {part}"
    return " ".join(word.capitalize() if word.isalpha() and len(word) > 3 else word for word in text.split())


def displayed(label: str) -> str:
    """A label as a message spells it: `SPRING/SUMMER 2003` is `Spring/Summer 2003`."""
    return re.sub(r"[^\W\d_]{4,}", lambda word: word[0].capitalize(), label)


def with_year(year: str, part: str, is_academic: bool) -> str:
    """The spelling of a term that a table gives as a year and a part of it, or "" if side by side they say it."""
    if re.fullmatch("[0-9]|1[0-2]", year) and not (len(year) == 2 and season_of(part_of(part))):
        return f"Y{year} {'S' * part.isdecimal()}{part}"  # a year of study
    is_named = season_of(part_of(part)) or part_of(part) in _MONTHS
    return f"AY{year} {part}" if is_academic and is_named and re.fullmatch(_YEAR, year) else ""


def dated(text: str) -> Dated | None:
    """The year in `text`, and what else it says."""
    text = text.upper()
    if match := _NUMBER_THEN_YEAR.fullmatch(text):
        return Dated(int(match[2]), False, part_of(match[1]))
    if match := _YEARS.search(text):
        year, second = int(match[1]), match[2]
        spans = second is not None and int(second) % 100 == (year + 1) % 100
        return Dated(year, spans, part_of(f"{text[: match.start()]} {text[match.end(0 if spans else 1) :]}"))
    # Two digits are a year only beside a season: FA24, 24/SP, Fall '24, WS 23/24.
    if match := re.search(r"(?<![0-9])([0-9]{2})(?:[-/]([0-9]{2}))?(?![0-9])", text):
        year = int(match[1]) + (1900 if match[1] >= "60" else 2000)
        part = part_of(f"{text[: match.start()]} {text[match.end() :]}")
        if season_of(part) and (match[2] is None or int(match[2]) == (year + 1) % 100):
            return Dated(year, match[2] is not None, part)
    return None


def part_of(text: str) -> str:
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


def season_of(part: str) -> str | None:
    season = part.partition(" ")[0]
    return season if season in _SEASONS else None


def likely_place(part: str) -> tuple[float, str]:
    """A guess at where a part lies in the calendar year. It serves to sort a suggestion, and orders no records."""
    if part in _MONTHS:
        return _MONTHS.index(part) / 3, part
    if part and part in _SEASON_INITIALS:
        return _SEASON_INITIALS.index(part) / 2, part
    seasons = [list(_SEASONS).index(_SEASON_OF[word]) for word in part.upper().split() if word in _SEASON_OF]
    return sum(seasons) / len(seasons) if seasons else len(_SEASONS), part


def readings(label: str) -> dict[str, Position]:
    """Each kind of calendar that `label` could belong to, with its position there.

    Only terms of one kind can be compared. A label has several readings where its spelling is in doubt.
    """
    numbers = tuple(map(int, _DIGITS.findall(label)))
    if _DIGITS.fullmatch(label):
        if re.fullmatch(rf"(?!{_YEAR})[0-9]+{_YEAR}", label):
            return {}
        return {f"{max(len(label), 4)} digits": numbers} | _part_first(label)
    if _DATE.fullmatch(label) or _YEAR_AND_NUMBER.fullmatch(label):
        return {f"a year and {len(numbers) - 1}": numbers}
    if found := dated(label):
        return _dated_readings(label, found)
    if match := re.fullmatch(r"(?:Y|YR|Year) ?([0-9]+)(\D.*)", label):
        if season := season_of(part_of(match[2])):
            return {"seasons of study": (numbers[0], _ACADEMIC_SEASONS.index(season), *numbers[1:])}
        if len(numbers) == 2:
            return {_DIGITS.sub("#", label): numbers}
    return {_DIGITS.sub("#", label): numbers} | _part_first(label) if len(numbers) == 1 else {}


def is_legible(label: str) -> bool:
    """Whether `label` is made only of a calendar's words, years, short numbers and initials."""
    words = _WORD.findall(label.upper())
    if len(words) == 1 and label.isalpha() and len(label) <= 3:
        return True
    is_known = all(word in _CALENDAR_WORDS or _SHORT_OR_DATED.fullmatch(word) for word in words)
    return is_known and len(words) <= 5 and "@" not in label


def has_calendar_word(label: str) -> bool:
    """Whether `label` has the name of a season, a month or the like, and not just initials."""
    return any(len(word) > 2 and word in _CALENDAR_WORDS for word in _WORD.findall(label.upper()))


def _is_academic(text: str) -> bool:
    return "AY" in _WORD.findall(text)


def _dated_readings(label: str, found: Dated) -> dict[str, Position]:
    year, spans, part = found
    session, season = tuple(map(int, _DIGITS.findall(part))), season_of(part)
    if _is_academic(label) and not spans and (season or part in _MONTHS):
        # Nothing says in which month an academic year begins.
        return {"academic seasons": (year, _ACADEMIC_SEASONS.index(season), *session)} if season else {}
    summer: dict[str, Position] = {}
    if part in _SUMMERS and (spans or season):  # It ends an academic year whose other terms are numbered.
        summer = {f"two years and {numbered}": (year - (not spans), 100) for numbered in ("#", "S#", "T#", "HK#")}
    if season:
        return {"seasons": (year, list(_SEASONS).index(season), *session)} | summer
    if part in _MONTHS and not spans:
        return {"months": (year, _MONTHS.index(part))}
    if re.fullmatch(f"{_YEAR}[A-L]", label):  # The Open University's 2013J is October, but Québec's 2023A is autumn.
        alphabets = {"lettered months": "ABCDEFGHIJKL", "season initials": _SEASON_INITIALS}
        return {kind: (year, letters.index(part)) for kind, letters in alphabets.items() if part in letters}
    # With two numbers beside the year, 01/02/2024 may be either date.
    if not session or (len(session) == 1 and (spans or not part.isdecimal() or len(part) <= 2)):
        return summer or {f"{'two years' if spans else 'a year'} and {_DIGITS.sub('#', part)}": (year, *session)}
    return {}


def _part_first(label: str) -> dict[str, Position]:
    """The number in `S123` or `S12566` may count terms, or may be semester 1 followed by its year."""
    match = re.fullmatch(rf"(\D*)(?!{_YEAR})([1-4])([0-3][0-9]|(?<=\D.)[0-9]{{4}})(\D*)", label)
    return {f"{match[1]}# and a year{match[4]}": (int(match[3]), int(match[2]))} if match else {}
