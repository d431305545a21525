"""The records as they stood at the end of an earlier term, with every correction made since."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from rulefeed.engine.errors import SettingsError
from rulefeed.engine.events import Events
from rulefeed.engine.kernels.arrays import Flags, Ints, Longs, Words, offsets, where
from rulefeed.engine.kernels.jit import kernel
from rulefeed.engine.records import terms
from rulefeed.engine.records.registers import Registers, is_held
from rulefeed.engine.records.transcripts import Transcripts
from rulefeed.engine.settings import Settings
from rulefeed.engine.vocabulary import Roster


def through(events: Events, until: str, term_order: str) -> Events:
    """The events that are not in a term after `until`."""
    last, *ranks = terms.ranks([terms.canonical(str(until)), *events.term.values], term_order)
    return events.take((np.array(ranks) <= last)[events.term.codes])


class Term(NamedTuple):
    name: str
    rank: int
    fingerprint: int  # of all the records up to its end. While it stays the same, so does all that is mined from them.


class Survey:
    """Which terms and courses some records have. Only those that `min_count` students hold may be named."""

    def __init__(self, transcripts: Transcripts, settings: Settings) -> None:
        self.ranks = np.array(terms.known_ranks(transcripts.terms.names, settings.term_order), np.int32)
        students, attributes = len(transcripts.students), len(transcripts.profiles.attributes)
        attempts = _surveyed(transcripts.registers, students, len(transcripts.courses), len(self.ranks))
        profiles = _surveyed(transcripts.profiles.registers, students, attributes, len(self.ranks))
        self.course_holders = attempts.course_holders
        """By stored course."""
        self.student_fingerprints = attempts.student_fingerprints + np.uint64(3) * profiles.student_fingerprints

        order = np.argsort(self.ranks, kind="stable")
        fingerprints = (attempts.fingerprints + np.uint64(3) * profiles.fingerprints)[order].cumsum()
        self.terms = [
            Term(transcripts.terms.names[term], int(self.ranks[term]), int(fingerprint))
            for term, fingerprint in zip(order.tolist(), fingerprints, strict=True)
            if self.ranks[term] >= 0 and attempts.term_holders[term] >= settings.min_count
        ]
        """Earliest first."""
        self.fingerprint = int(fingerprints[-1])
        """Of all the records."""

    def term(self, spelling: str) -> Term:
        known = {term.name: term for term in self.terms}
        if (name := terms.canonical(str(spelling))) not in known:
            remedy = f"Name one of {', '.join(known)}." if known else "It has no terms that `min_count` students hold."
            raise SettingsError(f"This state has no term {spelling!r}. {remedy}")
        return known[name]


class Past:
    """A copy of the records that can be taken back in time. A row with no place in time is always there.

    The copy can be narrowed to some `students`, and also to their rows in some `courses`, flagged by stored number.
    """

    def __init__(
        self, records: Transcripts, ranks: Ints, students: Ints | None = None, courses: Flags | None = None
    ) -> None:
        if students is None:
            students, roster = records.everyone(), records.students
        else:
            students = np.union1d(students, np.zeros(1, np.int32))  # The number 0 stands for nobody, in the copy too.
            roster = Roster(list(map(str, range(1, len(students)))))
        registers = records.of(students)
        if courses is not None:
            kept = np.flatnonzero(courses[registers.rows["course"]])
            sizes = np.diff(np.searchsorted(kept, registers.start)).astype(np.int32)
            registers = Registers(registers.rows.take(kept), registers.times.take(kept), offsets(sizes), sizes)
        profiles = replace(records.profiles, registers=records.profiles.of(students))
        self.transcripts = replace(records, registers=registers, students=roster, profiles=profiles)
        self._tables = [(table.rows, ranks[table.rows["term"]]) for table in (registers, profiles.registers)]
        self._rank = int(ranks.max())

    def go_back_to(self, term: Term) -> None:
        """Clear the rows of all later terms, for good."""
        for rows, ranks in self._tables:
            later = np.flatnonzero((ranks > term.rank) & (ranks <= self._rank))
            rows["enrolled"][later] = rows["grade"][later] = 0
        self._rank = min(self._rank, term.rank)


def takers(records: Transcripts, courses: Flags) -> Ints:
    """The students who have one of these courses, which are flagged by stored number."""
    _flag_takers(records.registers, courses, is_taker := np.zeros(len(records.students), bool))
    return where(is_taker)


def records_until(transcripts: Transcripts, term: str, settings: Settings) -> Transcripts:
    """A copy of the records that ends with this term."""
    survey = Survey(transcripts, settings)
    past = Past(transcripts, survey.ranks)
    past.go_back_to(survey.term(term))
    return past.transcripts


class _Sums(NamedTuple):
    course_holders: Longs  # by course: the students with a row there that is enrolled or graded
    term_holders: Longs
    fingerprints: Words  # by term: the sum of a hash of each such row
    student_fingerprints: Words  # the same by student
    last_in_course: Longs  # by course: the latest student to be counted there
    last_in_term: Longs


def _surveyed(registers: Registers, students: int, courses: int, terms: int) -> _Sums:
    (course_holders, last_in_course), (term_holders, last_in_term) = (
        np.zeros((2, n), np.int64) for n in (courses, terms)
    )
    by_term, by_student = np.zeros(terms, np.uint64), np.zeros(students, np.uint64)
    sums = _Sums(course_holders, term_holders, by_term, by_student, last_in_course, last_in_term)
    _add_rows(registers, sums)
    return sums


@kernel
def _add_rows(registers: Registers, sums: _Sums) -> None:
    rows, odd = registers.rows, np.uint64(0x9E3779B97F4A7C15)
    for student, size in enumerate(registers.size):
        for row in range(registers.start[student], registers.start[student] + size):
            course, term, grade = rows[row]["course"], rows[row]["term"], rows[row]["grade"]
            if is_held(rows[row]):
                sums.course_holders[course] += sums.last_in_course[course] != student
                sums.term_holders[term] += sums.last_in_term[term] != student
                sums.last_in_course[course] = sums.last_in_term[term] = student
                word = np.uint64(student << 32 | course) * odd
                word = (word ^ (word >> np.uint64(32)) ^ np.uint64(np.int64(term) << 32 | grade)) * odd
                word ^= word >> np.uint64(29)
                sums.fingerprints[term] += word
                sums.student_fingerprints[student] += word


@kernel
def _flag_takers(registers: Registers, courses: Flags, is_taker: Flags) -> None:
    for student in range(len(is_taker)):
        found = False
        for row in range(registers.start[student], registers.start[student] + registers.size[student]):
            found |= courses[registers.rows[row]["course"]]
        is_taker[student] = found
