"""The one table of attempts, from which baskets, summaries, findings and advice are all made.

The transcripts hold what was sent: registers by section, under the names that events used. This table says what they
mean under the settings: the course after aliases, the term's place in time, the band, and which attempt counts.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rulefeed.engine.kernels.arrays import Bytes, Flags, Floats, Ints, Longs
from rulefeed.engine.kernels.jit import inner_kernel, kernel, prefetch, unsigned
from rulefeed.engine.records import courses, terms
from rulefeed.engine.records.grades import Grading
from rulefeed.engine.records.registers import Registers, is_held
from rulefeed.engine.records.transcripts import Transcripts
from rulefeed.engine.settings import Settings

Shorts = NDArray[np.int16]

NONE = -1
"""The rank of no term, and the band and the points of an attempt that has no result."""

FIRST, LAST, BEST, FIRST_TAKEN, LAST_TAKEN = 1, 2, 4, 8, 16
"""The bits of `Attempts.marks`. Each is set on one of a student's attempts at a course.

The first three choose among those that have a band, and the others among all. An attempt with no term is neither
earlier nor later than another, so it is first or last only if it is the only one. Of two equally good ones, the earlier
is the best.
"""

WEAK = 32
"""One more bit of the marks: the result is a C or worse, or what stands for that on the scale."""

RETAKES = {"first": FIRST, "last": LAST, "best": BEST}

_AHEAD, _ROWS_AHEAD = 2, 30  # Students lie far apart in memory, so their first rows are asked for ahead.


class Attempts(NamedTuple):
    """A row for each course that a student has, enrolled or graded, in a term.

    The `k`th student has the rows from `starts[k]` to `starts[k + 1]`, earliest term first, after those with no term.
    Sections and aliases of one course in one term make one row, with the best of their grades.
    """

    starts: Longs
    course: Ints  # its name is in `AttemptTable.courses`
    term: Ints  # as the transcripts number it
    rank: Ints  # the term's place in time. A new term can renumber these, so compare them within one table only.
    grade: Ints  # as the transcripts number it; 0 while there is none
    band: Shorts  # a place in `AttemptTable.bands`
    points: Shorts  # tenths of a grade point, from 0 to 40 on every scale
    marks: Bytes

    def holders(self) -> Ints:
        """For each row, which of the students has it."""
        return np.arange(len(self.starts) - 1, dtype=np.int32).repeat(np.diff(self.starts))

    def marked(self, mark: int) -> Flags:
        return np.asarray((self.marks & mark) != 0)

    def where(self, kept: Flags) -> "Attempts":
        """The same students with only these rows. Marks stay as they were."""
        rows = np.flatnonzero(kept)
        return Attempts(np.searchsorted(rows, self.starts), *(column.take(rows) for column in self[1:]))  # type: ignore[arg-type]


class _Meanings(NamedTuple):
    """What the transcripts' numbers stand for."""

    course: Ints  # by stored course: the first stored course that has the same name after aliases
    rank: Ints  # by term
    turn: Ints  # by term: a distinct number that rises with the rank
    band: Shorts  # by grade
    points: Shorts  # by grade
    is_weak: Flags  # by grade
    shortfall: Ints  # by grade: 0 for the best, by band and then by number. Those with no band come last.


class _Chosen(NamedTuple):
    """By course: the rows that have the marks so far. One before the current student's first row means none."""

    first: Longs
    last: Longs
    best: Longs
    first_taken: Longs
    last_taken: Longs


class AttemptTable:
    """Gives the attempts of any students as the transcripts now stand.

    A term whose place among the others cannot be known has no rank. A grade that is not on the scale is refused if
    `graded`, and else has no band.
    """

    def __init__(self, settings: Settings, transcripts: Transcripts, *, graded: bool = True) -> None:
        self.settings, self.transcripts, self.grading = settings, transcripts, Grading(settings)
        self.bands = self.grading.bands
        self.dfw = self.bands.index("DFW")
        self.courses: list[str] = []
        """By number, after aliases. A course has the number that the transcripts gave the first of its names."""
        self.values: Floats = np.zeros(0)
        """By grade: its number, or NaN."""
        self.reorderings = 0
        """How often a new term has changed the order of the others, and so the attempts of every student."""

        self._graded, self._aliases = graded, courses.aliases(settings)
        self._numbers: dict[str, int] = {}
        self._terms: list[str] = []
        ints, shorts = np.zeros(0, np.int32), np.zeros(0, np.int16)
        self._meanings = _Meanings(ints, ints, ints, shorts, shorts, np.zeros(0, bool), ints)

    def __call__(self, students: Ints) -> Attempts:
        self.learn()
        registers = self.transcripts.registers
        sizes = registers.size.take(students)
        most = int(sizes.sum())
        course, term, rank, grade = np.empty((4, most), np.int32)
        band, points = np.empty((2, most), np.int16)
        starts = np.zeros(len(students) + 1, np.int64)
        table = Attempts(starts, course, term, rank, grade, band, points, np.empty(most, np.uint8))
        lists = np.empty((2, 2 * sizes.max(initial=0)), np.int64)
        chosen = _Chosen(*np.full((5, len(self.courses)), -1, np.int64))
        _tabulate(registers, students, self._meanings, lists, chosen, table)
        return Attempts(starts, *(column[: starts[-1]] for column in table[1:]))  # type: ignore[arg-type]

    def everyone(self) -> Attempts:
        """The attempts of all students, by their numbers."""
        return self(self.transcripts.everyone())

    @property
    def ranks(self) -> Ints:
        """By term: its place in time."""
        return self._meanings.rank

    def number(self, course: str) -> int:
        """Of a course's name after aliases; 0 if the records have none."""
        return self._numbers.get(course, 0)

    def learn(self) -> None:
        """Catch up with the names that the transcripts have gained."""
        records = self.transcripts
        if new := records.courses.names[len(self.courses) :]:
            self._learn_courses(new)
        if new := records.grades.names[len(self.values) :]:
            self._learn_grades(new)
        if self._terms != records.terms.names:
            self._learn_terms(list(records.terms.names))

    def _learn_courses(self, new: list[str]) -> None:
        names = [self._aliases.get(name, name) for name in new]
        for name in self._numbers.keys() & names:
            if not self.transcripts.courses.names[self._numbers[name]]:  # It was deleted, and now it is back.
                del self._numbers[name]
        numbers = [self._numbers.setdefault(name, number) for number, name in enumerate(names, len(self.courses))]
        self.courses += names
        self._meanings = self._meanings._replace(course=np.append(self._meanings.course, numbers).astype(np.int32))

    def _learn_grades(self, new: list[str]) -> None:
        grading = self.grading
        new = [grade if self._graded or grading.knows(grade) else "" for grade in new]
        places = [NONE if band is None else self.bands.index(band) for band in map(grading.band, new)]
        tenths = [NONE if points is None else round(10 * points) for points in map(grading.points, new)]
        band, points = np.append(self._meanings.band, places), np.append(self._meanings.points, tenths)
        self.values = np.append(self.values, np.array(list(map(grading.value, new)), float))
        is_weak = np.append(self._meanings.is_weak, list(map(grading.is_weak, new)))

        worse_band = np.where(band == NONE, len(self.bands), band)
        worse_band[0] += 1  # A mark such as I says more than no grade does.
        worse_number = np.nan_to_num(self.values * (-1 if grading.higher_is_better else 1), nan=np.inf)
        _, shortfall = np.unique(np.column_stack([worse_band, worse_number]), axis=0, return_inverse=True)
        self._meanings = self._meanings._replace(
            band=band.astype(np.int16),
            points=points.astype(np.int16),
            is_weak=is_weak,
            shortfall=shortfall.ravel().astype(np.int32),
        )

    def _learn_terms(self, names: list[str]) -> None:
        ranks = np.array(terms.known_ranks(names, self.settings.term_order), np.int32)
        kept = [term for term, name in enumerate(self._terms) if name == names[term]]
        before, after = (np.unique(each[kept], return_inverse=True)[1] for each in (self.ranks, ranks))
        self.reorderings += not np.array_equal(before, after)
        turn = ranks.argsort(stable=True).argsort().astype(np.int32)
        self._terms, self._meanings = names, self._meanings._replace(rank=ranks, turn=turn)


@kernel
def _tabulate(
    registers: Registers, students: Ints, meanings: _Meanings, lists: Longs, chosen: _Chosen, out: Attempts
) -> None:
    """Fill `out`. Each of the two `lists` has room for twice the registers of any one student."""
    rows, order, retaken, size = registers.rows, lists[0], lists[1], 0
    for place, student in enumerate(students):
        soon = students[min(place + _AHEAD, len(students) - 1)]
        for row in range(0, _ROWS_AHEAD, 3):
            prefetch(rows[registers.start[soon] + row :])
        start, retakes = size, 0

        # Copy the rows, and join those of one course and term. Each is marked as if it were the course's only attempt.
        for at in range(_sort_by_term(registers, student, meanings.turn, order)):
            row = rows[unsigned(order[unsigned(at)])]
            course, term, grade = meanings.course[unsigned(row["course"])], row["term"], unsigned(row["grade"])
            own = chosen.last_taken[unsigned(course)]
            if own < start or out.term[own] != term:
                if own >= start:
                    retaken[retakes], retaken[retakes + 1] = own, size
                    retakes += 2
                own = chosen.last_taken[unsigned(course)] = size
                size += 1
            elif meanings.shortfall[grade] >= meanings.shortfall[out.grade[own]]:
                continue
            to, band = unsigned(own), meanings.band[grade]
            out.course[to], out.term[to], out.rank[to] = course, term, meanings.rank[unsigned(term)]
            out.grade[to], out.band[to], out.points[to] = grade, band, meanings.points[grade]
            out.marks[to] = FIRST_TAKEN | LAST_TAKEN | WEAK * meanings.is_weak[grade]
            out.marks[to] |= (FIRST | LAST | BEST) * (band != NONE)
        _mark_retakes(retaken[:retakes], start, meanings.shortfall, chosen, out)
        out.starts[place + 1] = size


@inner_kernel
def _sort_by_term(registers: Registers, student: int, turns: Ints, order: Longs) -> int:
    """List the rows that a student holds, and return their number. They mostly arrive in order, so each is inserted."""
    rows, held, latest = registers.rows, 0, 0
    for row in range(registers.start[student], registers.start[student] + registers.size[student]):
        if is_held(rows[unsigned(row)]):
            at, turn = held, turns[unsigned(rows[unsigned(row)]["term"])]
            while turn < latest and at and turns[rows[order[at - 1]]["term"]] > turn:
                order[at] = order[at - 1]
                at -= 1
            order[unsigned(at)], held, latest = row, held + 1, max(latest, turn)
    return held


@inner_kernel
def _mark_retakes(attempts: Longs, start: int, shortfall: Ints, chosen: _Chosen, out: Attempts) -> None:
    """Choose among the attempts at courses that have several. Those of a course are in order, and may come twice."""
    for own in attempts:
        course = out.course[own]
        if chosen.first_taken[course] < start or out.rank[chosen.first_taken[course]] == NONE:
            chosen.first_taken[course] = own
        if out.band[own] != NONE:
            first, best = chosen.first[course], chosen.best[course]
            if first < start or out.rank[first] == NONE:
                chosen.first[course] = own
            gain = 1 if best < start else shortfall[out.grade[best]] - shortfall[out.grade[own]]
            if gain > 0 or (gain == 0 and out.rank[best] == NONE):
                chosen.best[course] = own
            chosen.last[course] = own
    for own in attempts:
        course = out.course[own]
        out.marks[own] = (
            FIRST * (chosen.first[course] == own)
            + LAST * (chosen.last[course] == own)
            + BEST * (chosen.best[course] == own)
            + FIRST_TAKEN * (chosen.first_taken[course] == own)
            + LAST_TAKEN * (chosen.last_taken[course] == own)
            + (out.marks[own] & WEAK)
        )
