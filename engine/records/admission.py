"""Which events the records cannot take. All are found in one pass, before anything changes."""

from collections import Counter
from collections.abc import Collection, Iterator
from functools import lru_cache
from itertools import compress

import numpy as np

from rulefeed.engine.errors import RefusedEvents
from rulefeed.engine.events import Column, Events, Kind
from rulefeed.engine.kernels.arrays import Flags
from rulefeed.engine.records import terms
from rulefeed.engine.records.changes import attempts_of
from rulefeed.engine.records.courses import MAX_COURSES
from rulefeed.engine.records.limits import KeyPart, Limit
from rulefeed.engine.records.profiles import MAX_ATTRIBUTES, attributes_of
from rulefeed.engine.records.registers import Registers
from rulefeed.engine.records.transcripts import Transcripts
from rulefeed.engine.settings import Settings
from rulefeed.engine.vocabulary import Vocabulary

MAX_TERMS = 200
"""Terms in one transcript, while a view looks forward. Its cost grows with a transcript's attempts times its terms."""

_ROWS_OF_A_REAL_TERM = 10


def admit(events: Events, transcripts: Transcripts, settings: Settings, *, ordered: bool, forward: bool) -> None:
    """Raise `RefusedEvents` for those without which the batch can be applied.

    `ordered` says that the views need the terms' order, and `forward` that one of them looks forward.
    """
    reasons: dict[int, str] = {}

    def refuse(positions: Collection[int], reason: str) -> None:
        reasons.update({int(position): reason for position in positions if position not in reasons})

    def remaining(chosen: Flags) -> Flags:
        chosen[list(reasons)] = False
        return chosen

    if ordered:
        refuse(np.flatnonzero(_in_odd_terms(events, transcripts, settings)), terms.ODD_REASON)
    for position in _without_their_term(events, transcripts):
        name = "retract" if (kind := Kind(events.kind[position])) == Kind.DELETE else kind.name.lower()
        refuse([position], f"the {name} names no term, and the student's attempt at its course has one. Name the term")
    surplus = _past_capacity(events.course, remaining(events.course.given()), transcripts.courses, MAX_COURSES)
    refuse(surplus, f"a state holds {MAX_COURSES:,} courses at most. Check the column")
    if (is_profile := remaining(events.kind == Kind.PROFILE.value)).any():
        names = transcripts.profiles.attributes
        surplus = _past_capacity(attributes_of(events.section), is_profile, names, MAX_ATTRIBUTES)
        refuse(surplus, f"a state holds {MAX_ATTRIBUTES} attributes at most. Send fewer")
    if forward and len(transcripts.terms) + len(events.term.values) > MAX_TERMS:
        limit = Limit(MAX_TERMS, transcripts, [KeyPart("term", transcripts.terms, events.term)], Registers.held)
        refuse(
            limit.surplus(events, remaining(events.adding() & events.course.given()), transcripts.students),
            f"one student would have more than {MAX_TERMS} terms. Check the term column, or name views with `view` "
            "that do not look forward",
        )
    if reasons := reasons | transcripts.surplus(events, reasons):
        raise RefusedEvents(reasons)


def _without_their_term(events: Events, transcripts: Transcripts) -> list[int]:
    """Where every attempt has a term, a removal that names a course alone would leave the one that it is meant for."""
    if "" not in events.term.values:
        return []
    has_course, has_term, is_adding = events.course.given(), events.term.given(), events.adding()
    removals, adds = np.flatnonzero(~is_adding & has_course & ~has_term), is_adding & has_course
    if not len(removals) or (adds & ~has_term).any() or transcripts.has_attempts_without_a_term():
        return []

    def pairs(chosen: Events) -> Iterator[tuple[str, str]]:
        names = (map(column.values.__getitem__, column.codes.tolist()) for column in (chosen.student, chosen.course))
        return zip(*names, strict=True)

    named = events.take(removals)
    students, courses = named.student.values, transcripts.courses.names
    stored = attempts_of(transcripts, students).select("student", "course").iter_rows()
    held = {(students[student], courses[course]) for student, course in stored}
    held.update(pairs(events.take(adds & _among(events.student, set(students)))))
    return [position for position, pair in zip(removals.tolist(), pairs(named), strict=True) if pair in held]


def _past_capacity(column: Column, chosen: Flags, known: Vocabulary, most: int) -> list[int]:
    """The chosen events whose names a vocabulary has no room for. The first to come have the room."""
    if (room := most + 1 - len(known)) >= len(column.values):
        return []
    names = map(column.values.__getitem__, column.codes[chosen].tolist())
    new = [name for name in dict.fromkeys(names) if name not in known]
    return np.flatnonzero(chosen & _among(column, set(new[max(room, 0) :]))).tolist()


def _in_odd_terms(events: Events, transcripts: Transcripts, settings: Settings) -> Flags:
    """The events in a term that would have no place in time. What a stored one holds can still be taken away."""
    known, given = transcripts.terms, events.term
    if all(name in known for name in given.values):
        odd = _odd(frozenset(known), settings.term_order)
    else:
        odd = _odd_among_new(given, transcripts, settings)
    if odd.isdisjoint(given.values):
        return np.zeros(len(events), bool)
    is_odd = _among(given, odd)
    # Records of a single term need no order, whatever it is called. A stray first message is not such a case.
    is_alone = len({*known, *given.values} - {""}) == 1
    if is_alone and is_odd.sum() + transcripts.registers.size.sum() >= _ROWS_OF_A_REAL_TERM:
        return np.zeros(len(events), bool)
    return is_odd & (events.adding() | ~_among(given, known))


def _odd_among_new(given: Column, transcripts: Transcripts, settings: Settings) -> frozenset[str]:
    """The batch's terms weigh as much as their events, which never outweigh a term that many students hold."""
    order = settings.term_order
    stored = list(compress(transcripts.terms.names, transcripts.terms_in_use()))
    weights = Counter(stored)
    for name, events in zip(given.values, np.bincount(given.codes, minlength=len(given.values)).tolist(), strict=True):
        weights[name] += events
    for name in set(stored) - _odd(frozenset(stored), order):
        if transcripts.is_common(name, settings.min_count):
            weights[name] += len(given.codes) + len(stored)
    outweighed = terms.odd(weights, order).difference(stored)
    # Once they are stored, terms are ordered by their names alone. That must give each admitted one a place.
    return _odd(frozenset(weights.keys() - outweighed), order) | outweighed


@lru_cache(maxsize=8)
def _odd(names: frozenset[str], term_order: str) -> frozenset[str]:
    return frozenset(terms.odd(names, term_order))


def _among(column: Column, names: Collection[str]) -> Flags:
    return np.array([name in names for name in column.values], bool)[column.codes]
