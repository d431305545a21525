"""The records: each student's attempts and attributes, under the names that events gave them."""

from collections.abc import Collection
from dataclasses import dataclass, field
from functools import partial
from hashlib import blake2b
from typing import NamedTuple

import numpy as np
import polars as pl

from rulefeed.engine.errors import RefusedEvents
from rulefeed.engine.events import NO_TIME, Column, Events, Kind
from rulefeed.engine.kernels.arrays import Flags, Ints, distinct
from rulefeed.engine.records.limits import KeyPart, Limit
from rulefeed.engine.records.profiles import Profiles, attributes_of
from rulefeed.engine.records.register_table import RegisterTable
from rulefeed.engine.records.registers import NAMED, Registers, Structured, Writes, find_holders, write
from rulefeed.engine.vocabulary import Roster, Vocabulary

MAX_ATTEMPTS = 10_000
"""Attempts that one student may have, and likewise sections and values of attributes. An event searches them all."""


class Touched(NamedTuple):
    """What a batch did to the records."""

    students: Ints
    erased: Ints  # those of them with an `erase` event
    erasures: dict[bytes, int]  # the new entries of `Transcripts.erasures`
    outdated: int  # events that were ignored, since what they would have changed was written later


@dataclass
class Transcripts(RegisterTable):
    students: Roster = field(default_factory=Roster)
    courses: Vocabulary = field(default_factory=Vocabulary)
    terms: Vocabulary = field(default_factory=Vocabulary)
    sections: Vocabulary = field(default_factory=Vocabulary)
    grades: Vocabulary = field(default_factory=Vocabulary)
    profiles: Profiles = field(default_factory=Profiles)
    secret: bytes = b""
    erasures: dict[bytes, int] = field(default_factory=dict)  # by keyed hash: the time of a student's latest erasure
    hashed_names: dict[tuple[str, str], int] = field(default_factory=dict)
    """By field and keyed hash, the numbers of deleted names under which blank rows still keep a time."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self._term_holders: dict[int, Ints] = {}  # by term: enough students who held it when it was last looked at

    @property
    def vocabularies(self) -> dict[str, Vocabulary]:
        """By the field of a row that they number."""
        return dict(zip(NAMED, (self.courses, self.terms, self.sections, self.grades), strict=True))

    def everyone(self) -> Ints:
        return np.arange(len(self.students), dtype=np.int32)

    def numbered(self, students: list[str]) -> Ints:
        """These students' numbers. New ones are given one."""
        numbers = self.students.numbers(students)
        self.admit(len(self.students))
        self.profiles.admit(len(self.students))
        return numbers

    def register(self, events: Events) -> tuple[Ints, Ints]:
        """The distinct students of a batch, new ones included, and each event's place among them."""
        students, places = np.unique(self.numbered(events.student.values), return_inverse=True)
        return students, places.astype(np.int32)[events.student.codes]

    def add(self, events: Events) -> Touched:
        """Write a batch that has not been through admission, and whose students' baskets nobody needs beforehand."""
        if refused := self.surplus(events):
            raise RefusedEvents(refused)
        return self.apply(events, *self.register(events))

    def apply(self, events: Events, students: Ints, places: Ints) -> Touched:
        """Write a batch that has been admitted, and whose students have been registered."""
        known, batch = self._names_given(), self._numbers(events, places)
        self._begin(events, batch, students)
        renumbered = self._restore_hashed_names(known, students)
        names, earlier = self.students.names, np.zeros(len(students), np.int64)
        if self.erasures and events.time.any():
            earlier[:] = [self.erasures.get(self.keyed_hash(names[student]), NO_TIME) for student in students]

        tables = self.writable(self._names_given()), self.profiles.writable(self._profile_names())
        outdated = write(*tables, batch, students, erased_at := earlier.copy())

        later = np.flatnonzero(erased_at > earlier)
        self.erasures |= (erasures := {self.keyed_hash(names[students[at]]): int(erased_at[at]) for at in later})
        for student in students[~self.held(students) & (students > 0)].tolist():
            self.students.forget(student)
        erased = distinct(students[places[events.kind == Kind.ERASE.value]])
        return Touched(np.append(students, renumbered), erased, erasures, outdated)

    def surplus(self, events: Events, refused: Collection[int] = ()) -> dict[int, str]:
        """By position, why each event that would pass `MAX_ATTEMPTS` is refused, beside those that already are."""
        spellings = len(events.student.values) - len(set(events.student.values)) + 1
        most_events = spellings * np.bincount(events.student.codes).max(initial=0)
        if most_events + max(self.registers.size.max(), self.profiles.registers.size.max()) <= MAX_ATTEMPTS:
            return {}
        is_profile = events.kind == Kind.PROFILE
        # A removal leaves a row behind only if it has a time to remember.
        of_attempt = events.course.given() & (events.adding() | (events.time != NO_TIME))
        course, term = KeyPart("course", self.courses, events.course), KeyPart("term", self.terms, events.term)
        section = KeyPart("section", self.sections, events.section)
        attribute = KeyPart("course", self.profiles.attributes, attributes_of(events.section))
        reasons = dict[int, str]()
        for what, adding, table, key, named in [
            ("attempts", of_attempt, self, [course, term], "course"),
            ("sections", of_attempt & events.section.given(), self, [course, term, section], "section"),
            ("values of attributes", is_profile, self.profiles, [attribute, term], "course"),
        ]:
            adding[[*refused, *reasons]] = False
            limit = Limit(MAX_ATTEMPTS, table, key, partial(_with_name, named))
            reason = f"one student would have more than {MAX_ATTEMPTS:,} {what}. Check the student column"
            reasons |= dict.fromkeys(limit.surplus(events, adding, self.students), reason)
        return reasons

    def held(self, students: Ints) -> Flags:
        """Of whom anything is kept."""
        held: Flags = (self.registers.size[students] > 0) | (self.profiles.registers.size[students] > 0)
        return held

    def name_uses(self) -> dict[str, Structured]:
        """By field, a `USE` for each name. An attribute's value holds its term."""
        sizes, of_values = self._names_given(), self.profiles.uses(self._profile_names()).term[: len(self.terms)]
        uses = {name: each[:size].copy() for name, each, size in zip(NAMED, self.uses(sizes), sizes, strict=True)}
        uses["term"]["held"] += of_values["held"] + of_values["blank"]
        return uses

    def terms_in_use(self) -> Flags:
        """By number, those that any row has."""
        uses = self.name_uses()["term"]
        return np.asarray(uses["held"] + uses["blank"] > 0)

    def has_attempts_without_a_term(self) -> bool:
        return bool(self.uses(self._names_given()).term["held"][0])

    def keyed_hash(self, name: str) -> bytes:
        return blake2b(name.encode(), key=self.secret, digest_size=16).digest()

    def is_common(self, term: str, least: int) -> bool:
        """Whether at least so many students have an attempt in this term. A rarer name may be a misplaced id."""
        number = self.terms.get(term, 0)
        if not number or self.uses(self._names_given()).term["held"][number] < least:
            return False
        found = np.empty(least, np.int32)
        is_common = (
            find_holders(self.registers, number, self._term_holders.get(number, found[:0]), found) == least
            or find_holders(self.registers, number, self.everyone(), found) == least
        )
        if is_common:
            self._term_holders[number] = found
        return is_common

    def latest_common_term(self, events: Events, before: str | None, least: int) -> str | None:
        """The last term in a batch that so many students hold, or else the one `before` if they still hold that."""
        codes, names = events.term
        last = np.full(len(names), -1)
        last[codes] = np.arange(len(codes))
        candidates = [names[code] for code in np.argsort(-last).tolist() if last[code] >= 0]
        return next((term for term in [*candidates, before] if term and self.is_common(term, least)), None)

    def enrolled(self) -> int:
        """The number of students with an attempt that counts."""
        rows, _, start, size = self.registers
        students = np.flatnonzero(size).astype(np.int32)
        first = rows.take(start[students])  # It nearly always settles the matter.
        unsure = self.of(students[(first["grade"] | first["enrolled"]) == 0])
        holders = np.arange(len(unsure.size)).repeat(unsure.size)[unsure.held()]
        return len(students) - len(unsure.size) + len(distinct(holders))

    def frame(self) -> pl.DataFrame:
        """The rows that are enrolled or graded, as text."""
        everyone = self.everyone()
        rows, _, _, size = self.of(everyone)
        columns = {
            "student": (self.students, everyone.repeat(size)),
            "course": (self.courses, rows["course"]),
            "term": (self.terms, rows["term"]),
            "section": (self.sections, rows["section"].clip(0)),
            "grade": (self.grades, rows["grade"]),
        }
        text = {name: pl.Series(words.names).gather(numbers) for name, (words, numbers) in columns.items()}
        return pl.DataFrame({**text, "enrolled": rows["enrolled"] > 0}).filter(
            pl.col("enrolled") | (pl.col("grade") != "")
        )

    def _numbers(self, events: Events, places: Ints) -> Writes:
        if any(name not in self.terms for name in events.term.values):
            # The terms are put in order again now, and one that nobody holds must have no say in that.
            for unused in np.flatnonzero(~self.terms_in_use()).tolist():
                if self.terms.names[unused] and self.terms.names[unused] not in events.term.values:
                    self.terms.forget(unused)
        is_profile, sections = events.kind == Kind.PROFILE.value, events.section
        if has_profiles := is_profile.any():
            sections = Column(np.where(is_profile, len(sections.values), sections.codes), [*sections.values, ""])
        columns = events.course, events.term, sections.take(slice(None)) if has_profiles else sections, events.grade
        course, term, section, grade = (
            names.numbers(column.values)[column.codes]
            for names, column in zip(self.vocabularies.values(), columns, strict=True)
        )
        if has_profiles:
            given = events.section.take(is_profile)
            course[is_profile], grade[is_profile] = self.profiles.numbers(given, term[is_profile])
        return Writes(events.kind, places, course, term, section, grade, events.time)

    def _begin(self, events: Events, batch: Writes, students: Ints) -> None:
        """Make room. An event adds two rows at most, and one unless it has a section or is a timed removal."""
        is_timed = bool(events.time.any())
        self.timed |= is_timed
        self.profiles.timed |= is_timed
        rows_per_event = 2 if batch.section.any() or (is_timed and not events.adding().all()) else 1
        values = np.bincount(batch.place[batch.kind == Kind.PROFILE.value], minlength=len(students))
        self.begin_batch(students, rows_per_event * (np.bincount(batch.place, minlength=len(students)) - values))
        self.profiles.begin_batch(students, values)

    def _names_given(self) -> list[int]:
        return list(map(len, self.vocabularies.values()))

    def _profile_names(self) -> list[int]:
        return [len(self.profiles.attributes), len(self.terms), 1, len(self.profiles.pairs)]

    def _restore_hashed_names(self, known: list[int], students: Ints) -> Ints:
        """A deleted name that is back has a new number, which its blank rows must take.

        Gives the students, beside those of the batch, whose rows that has changed.
        """
        others = students[:0]
        for (kind, vocabulary), first in zip(self.vocabularies.items(), known, strict=True):
            for new, name in enumerate(vocabulary.names[first:] if self.hashed_names else (), first):
                if old := self.hashed_names.pop((kind, self.keyed_hash(name).hex()), 0):
                    others = np.union1d(others, np.setdiff1d(self.renumber(kind, old, new), students))
                    self.profiles.begin_batch(others, np.zeros(len(others), np.int64))
        return others


def _with_name(kind: str, registers: Registers) -> Flags:
    return registers.rows[kind] > 0
