"""Students' attributes, such as programme and cohort, as they stood in each term.

A value that is given with a term stands from that term until a later one gives another. A value with no term stands
wherever no such value does.
"""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from rulefeed.engine.events import Column
from rulefeed.engine.kernels.arrays import Ints, Longs
from rulefeed.engine.records.register_table import RegisterTable
from rulefeed.engine.vocabulary import Vocabulary

MAX_ATTRIBUTES = 64


class Spells(NamedTuple):
    """The values that some students have had of one attribute, by student and then by time."""

    place: Ints  # of the student among those who were asked for
    since: Ints  # the rank of the term from which the value stands; -1 for the value with no term
    value: Ints  # its number in `Profiles.pairs`; 0 where it was cleared


@dataclass
class Profiles(RegisterTable):
    """A row for each attribute and term that a student was given a value in, kept like an attempt and its grade.

    Terms have the transcripts' numbers, and `term_ranks` gives the place in time of each. The other numbers last only
    as long as this object: on disk a value is text beside its student, so that it goes when the student does.
    """

    attributes: Vocabulary = field(default_factory=Vocabulary)
    pairs: Vocabulary = field(default_factory=Vocabulary)  # `name=value`, or `name=` where a term cleared it

    def numbers(self, given: Column, term: Ints) -> tuple[Ints, Ints]:
        """The attribute and the value of each profile event. The value is 0 if it clears those of every term."""
        is_kept = np.array([pair.partition("=")[2] for pair in given.values], bool)[given.codes] | (term != 0)
        attribute = self.attributes.numbers(attributes_of(given).values)[given.codes]
        return attribute, self.pairs.numbers(given.values)[given.codes] * is_kept

    def spells(self, name: str, students: Ints, term_ranks: Ints) -> Spells:
        """A value in a term that has no place in time is left out."""
        rows, _, _, sizes = self.of(students)
        place, since = np.arange(len(students), dtype=np.int32).repeat(sizes), term_ranks[rows["term"]]
        is_placed = (since >= 0) | (rows["term"] == 0)
        own = np.flatnonzero((rows["course"] == self.attributes.get(name, 0)) & (rows["grade"] > 0) & is_placed)
        own = own[np.argsort(_moments(place[own], since[own]), kind="stable")]
        value = rows["grade"][own]
        return Spells(place[own], since[own], value * (value != self.pairs.get(f"{name}=", 0)))

    def at(self, name: str, students: Ints, ranks: Ints, term_ranks: Ints) -> Ints:
        """For each student and rank, the value that stood in that term, or 0. A student may come many times."""
        is_new = np.diff(students, prepend=-1) != 0
        asked = np.cumsum(is_new) - 1
        place, since, value = self.spells(name, students[is_new], term_ranks)
        last = np.searchsorted(_moments(place, since), _moments(asked, ranks), side="right") - 1
        found: Ints = np.append(value, np.int32(0))[last] * (np.append(place, -1)[last] == asked)
        return found

    def latest(self, name: str, students: Ints, term_ranks: Ints) -> Ints:
        """Each student's value after the last term, or 0."""
        return self.at(name, students, np.full(len(students), term_ranks.max(), np.int32), term_ranks)


def attributes_of(pairs: Column) -> Column:
    return Column(pairs.codes, [pair.partition("=")[0] for pair in pairs.values])


def _moments(place: Ints | Longs, rank: Ints) -> Longs:
    """Numbers that sort by student and then by time."""
    return (place.astype(np.int64) << 32) + rank
