"""The order of terms in time: from a calendar, from a list, or from their spelling where that leaves no doubt.

`term_order` is that setting. Where the user gave `terms`, it holds the calendar, as a JSON object of start dates.
"""

import re
import shlex
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from datetime import datetime
from functools import lru_cache

import numpy as np
import orjson

from rulefeed.engine.errors import InputError, SettingsError
from rulefeed.engine.events import Column
from rulefeed.engine.kernels.arrays import Ints
from rulefeed.engine.lists import entries
from rulefeed.engine.records.term_labels import (
    Position,
    canonical,
    dated,
    displayed,
    is_legible,
    likely_place,
    part_of,
    readings,
    season_of,
)

__all__ = ["ODD_REASON", "canonical", "known_ranks", "odd", "ranks", "remedy", "turns"]

ODD_REASON = "its term has no known place in time. Correct it, or give its place with `terms` or `term_order`"
"""Why an event is refused. It names no term, since the cell may hold a student's id."""

_MOST_NAMED = 12
_COMMON = 10  # The weight from which a label is taken for a term, however it looks.


def ranks(terms: Sequence[str], term_order: str) -> list[int]:
    """The position in time of each canonical label, from 0. No term has -1. Raises `InputError` if any is odd."""
    distinct = set(terms) - {""}
    if (strays := sorted(odd(distinct, term_order))) and len(distinct) > 1:
        named = [repr(displayed(term)) for term in strays if is_legible(term)][:_MOST_NAMED]
        named += [f"{len(strays) - len(named):,} {'other ' * bool(named)}term(s)"] * (len(named) < len(strays))
        raise InputError(f"The place in time of {', '.join(named)} is not known. {remedy(distinct, term_order)}")
    return known_ranks(terms, term_order)


def known_ranks(terms: Sequence[str], term_order: str) -> list[int]:
    """As `ranks`, but an odd term has -1: like no term, it is neither earlier nor later than another."""
    distinct = set(terms) - {""}
    ordered = _ordered(Counter(distinct), term_order)
    rank = {term: position for position, term in enumerate(distinct if len(distinct) == 1 else ordered)}
    return [rank.get(term, -1) for term in terms]


def turns(column: Column, term_order: str) -> Ints:
    """The rank of each event's term, as `known_ranks` gives it."""
    return np.array(known_ranks(column.values, term_order), np.int32)[column.codes]


def odd(terms: Iterable[str] | Mapping[str, int], term_order: str) -> set[str]:
    """The terms outside the largest group that can be ordered. A mapping gives each a weight, such as its rows.

    The answer does not depend on which came first. A term with no place in any calendar is odd even alone.
    """
    weights = Counter(terms)
    del weights[""]
    return weights.keys() - _ordered(weights, term_order)


def remedy(
    terms: Iterable[str] | Mapping[str, int], term_order: str, is_shown: Callable[[str], bool] = is_legible
) -> str:
    """What gives the odd terms a place. A `term_order` is suggested only if it works and its terms may be shown."""
    if _is_calendar(term_order):
        return "Correct it, or add it to the calendar that `terms` names."
    weights = Counter(terms)
    del weights[""]
    strays, calendar = sorted(odd(weights, term_order)), "a calendar with `terms` FILE"
    if all(map(is_shown, strays)):
        parts = sorted({found.part if (found := dated(term)) else "" for term in weights}, key=likely_place)
        are_dates = any(re.fullmatch("[0-9]+ [0-9]+", part) for part in parts)  # Sorting would guess the day and month.
        for suggested, meaning in [
            (parts, "the parts of a year in their true order"),
            ([*entries(term_order), *strays], "each odd term after the term that it follows, or else it comes first"),
            (sorted(filter(is_shown, weights)), "all the terms in their true order"),
        ]:
            order = ",".join(displayed(entry).replace(",", " ") for entry in suggested)
            if not are_dates and len(suggested) <= _MOST_NAMED and _works(weights, order):
                return f"Give {calendar}, or list {meaning}: `term_order` {shlex.quote(order)}"
    return f"Correct it, or give {calendar}, or list all the terms with `term_order`, earliest first."


def _works(weights: Counter[str], term_order: str) -> bool:
    try:
        return not odd(weights, term_order)
    except SettingsError:
        return False


def _ordered(weights: Counter[str], term_order: str) -> list[str]:
    """The heaviest group of the terms that has a known order, earliest first."""
    listed = _listed(term_order)
    groups: list[dict[str, Position]] = [
        {term: (listed[_as_listed(term)],) for term in weights if _as_listed(term) in listed}
    ]
    others = [] if _is_calendar(term_order) else [_by_listed_parts(weights, listed), _by_spelling(weights, listed)]
    positions = max([*groups, *others], key=lambda group: (sum(map(weights.__getitem__, group)), len(group)))
    return _in_order(positions)


def _in_order(positions: Mapping[str, Position]) -> list[str]:
    return sorted(positions, key=lambda term: (positions[term], term))


def _is_calendar(term_order: str) -> bool:
    return term_order.startswith('{"')


@lru_cache(maxsize=16)
def _listed(term_order: str) -> dict[str, int]:
    """The place of each label that the user listed."""
    if not _is_calendar(term_order):
        labels = [canonical(entry) for entry in entries(term_order)]
        if len(set(labels)) < len(labels):
            raise SettingsError("`term_order` lists a term twice. List each once, earliest first.")
        return {label: place for place, label in enumerate(labels)}
    starts: dict[str, datetime] = {}
    try:
        for term, start in orjson.loads(term_order).items():
            label, day = _as_listed(canonical(term)), datetime.fromisoformat(start).replace(tzinfo=None)
            if starts.setdefault(label, day) != day:
                raise SettingsError(f"`terms` gives {label} two start dates, under two spellings. Keep one.")
    except SettingsError:
        raise
    except (TypeError, ValueError):
        raise SettingsError("`terms` gives each term its start date, written as 2024-09-01.") from None
    return {label: place for place, label in enumerate(sorted(starts, key=starts.__getitem__))}


def _as_listed(label: str) -> str:
    """Commas divide a list, so a term is listed without its own."""
    return canonical(label.replace(",", " ")) if "," in label else label


def _by_listed_parts(terms: Iterable[str], listed: dict[str, int]) -> dict[str, Position]:
    """By year, and then by the parts of a year that are listed."""
    parts = {part_of(entry): place for entry, place in listed.items()}
    found = {term: dated(term) for term in terms} if parts else {}
    return {term: (each.year, parts[each.part]) for term, each in found.items() if each and each.part in parts}


def _by_spelling(weights: Counter[str], listed: dict[str, int]) -> dict[str, Position]:
    """The likeliest kind of calendar among the unlisted terms. A listed stranger follows the term listed before it."""
    kinds: defaultdict[str, dict[str, Position]] = defaultdict(dict)
    for term in weights:
        if _as_listed(term) not in listed:
            for kind, position in readings(term).items():
                kinds[kind][term] = position
    if not kinds:
        return {}
    kind = max(kinds, key=lambda kind: (*_likelihood(kinds[kind], weights), kind == "seasons", kind))
    spelt = kinds[kind]
    rivals = (kinds[other] for other in readings(next(iter(spelt))) if kinds[other].keys() == spelt.keys())
    if any(_in_order(rival) != _in_order(spelt) for rival in rivals):
        return {}

    places: dict[str, Position] = {}
    previous: Position = ()
    for entry, place in listed.items():
        own = readings(entry)
        if own.get(kind, previous) < previous or (not own and season_of(part_of(entry))):
            return {}  # The list contradicts the spelling, or has some of the seasons but not all.
        previous = own.get(kind, previous)
        places[entry] = (*previous, -1, place)
    return spelt | {term: places[_as_listed(term)] for term in weights if _as_listed(term) in places}


def _likelihood(terms: Collection[str], weights: Counter[str]) -> tuple[bool, int, int]:
    """Rare labels that look like no calendar's lose, however many they are. Then weight decides, and then years."""
    weight = sum(map(weights.__getitem__, terms))
    familiar = sum(is_legible(term) or (term.isdecimal() and len(term) <= 4) for term in terms)
    is_plausible = 2 * familiar > len(terms) or weight >= _COMMON * len(terms)
    return is_plausible, weight, sum(bool(dated(term)) + is_legible(term) for term in terms)
