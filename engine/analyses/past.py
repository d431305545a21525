"""The records as they stood at the end of an earlier term, with every correction made since."""

from copy import copy
from dataclasses import replace
from itertools import compress
from typing import Self

import numpy as np

from rulefeed.engine.errors import SettingsError
from rulefeed.engine.events import Events
from rulefeed.engine.kernels.arrays import Flags, offsets
from rulefeed.engine.records import terms
from rulefeed.engine.records.profiles import Profiles
from rulefeed.engine.records.transcripts import COURSE, ENROLLED, GRADE, TERM, Registers, Transcripts
from rulefeed.engine.vocabulary import Roster, Vocabulary


def through(events: Events, until: str, term_order: str) -> Events:
    """The events that are not in a term after `until`."""
    last, *turns = terms.ranks([terms.canonical(str(until)), *events.term.values], term_order)
    return events.take((np.array(turns) <= last)[events.term.codes])


class Past:
    """A copy of the transcripts with each student's rows in term order, so that going back only shortens them.

    A row with no term is always there.
    """

    def __init__(self, transcripts: Transcripts, term_order: str) -> None:
        everyone, names = transcripts.everyone(), transcripts.terms.names
        rows, times, start, size = transcripts.of(everyone)
        turns = np.array(terms.ranks(names, term_order)) + 1
        cells = np.repeat(everyone.astype(np.int64) * len(names), size) + turns[rows[:, TERM]]
        if (cells[1:] < cells[:-1]).any():
            order = np.argsort(cells, kind="stable")
            rows, times, cells = rows.take(order, axis=0), times.take(order, axis=0), cells[order]
        self._cells, self._firsts = cells, everyone.astype(np.int64) * len(names)
        self.transcripts = replace(transcripts, registers=Registers(rows, times, start, size))

        held = np.flatnonzero(np.bincount(rows[:, TERM], (rows[:, GRADE] | rows[:, ENROLLED]) > 0))
        self._turns = {names[term]: int(turns[term]) for term in held if term}
        self.terms = sorted(self._turns, key=self._turns.__getitem__)
        """Those that have an attempt, earliest first."""

    def term(self, spelling: str) -> str:
        """The label of one of the terms."""
        if (term := terms.canonical(str(spelling))) not in self._turns:
            known = f"Name one of {', '.join(self.terms)}." if self.terms else "It has no terms at all."
            raise SettingsError(f"This state has no term {spelling!r}. {known}")
        return term

    def of_courses(self, courses: Flags) -> Self:
        """The same terms, with only the rows in the flagged courses, and only their students. It has no profiles."""
        whole, narrow = self.transcripts, copy(self)
        kept = np.flatnonzero(courses.take(whole.registers.rows[:, COURSE]))
        rows, narrow._cells = whole.registers.rows.take(kept, axis=0), self._cells[kept]
        rows[:, COURSE] = courses.cumsum()[rows[:, COURSE]]
        students, sizes = np.unique(narrow._cells // len(whole.terms), return_counts=True)
        narrow._firsts, size = np.append(0, students * len(whole.terms)), np.append(0, sizes).astype(np.int32)
        narrow.transcripts = replace(
            whole,
            registers=Registers(rows, whole.registers.times.take(kept, axis=0), offsets(size), size),
            students=Roster(list(map(whole.students.names.__getitem__, students.tolist()))),
            courses=Vocabulary(list(compress(whole.courses.names, courses))),
            profiles=Profiles(),
        )
        return narrow

    def go_to(self, term: str) -> None:
        """Let `transcripts` end with this term."""
        _, _, start, size = self.transcripts.registers
        size[:] = np.searchsorted(self._cells, self._firsts + self._turns[self.term(term)], side="right") - start[:-1]
