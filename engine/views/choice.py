"""Which of a student's attempts at a course counts in a view: bands, retakes, aliases and the window."""

from typing import NamedTuple

import numpy as np

from rulefeed.engine.baskets import Baskets
from rulefeed.engine.kernels.arrays import Flags, Floats, Ints, Longs, distinct, grown
from rulefeed.engine.kernels.jit import kernel
from rulefeed.engine.records import courses, terms
from rulefeed.engine.records.grades import Grading
from rulefeed.engine.records.transcripts import COURSE, ENROLLED, GRADE, TERM, Registers, Transcripts
from rulefeed.engine.settings import Settings
from rulefeed.engine.vocabulary import Vocabulary


class Chosen(NamedTuple):
    """The attempts that count, a basket for each student. An item is its course × the number of bands + its band."""

    cells: Baskets
    rows: Ints  # beside each item: its attempt's row in the transcripts


class _Tables(NamedTuple):
    """The attempt that counts is the one with the least `turn[term] + standing[grade] × weight`, if it is `inside`."""

    course: Ints  # by stored course: the course that it counts as
    band: Ints  # by grade; -1 where the attempt does not count
    standing: Ints  # by grade: its place by band and then by number, best first
    bands: int
    weight: int
    turn: Ints
    inside: Flags  # by term


class Choice:
    """With a `grading`, only attempts that have a band count; without, all do, in one band.

    `retakes` is first, last, best, or any. An attempt with no term is neither first nor last, so it counts only when
    it is the only one. Ties go to the better grade, and then to the earlier term.
    """

    def __init__(self, settings: Settings, transcripts: Transcripts, grading: Grading | None, retakes: str) -> None:
        self.courses = Vocabulary()  # after aliases
        self.bands = grading.bands if grading else ("",)
        self.reshaped = False  # Set when the choice may have changed for students outside a batch too.
        self.term_ranks = nothing = np.zeros(0, np.int32)
        self._settings, self._transcripts, self.grading, self._retakes = settings, transcripts, grading, retakes
        self._aliases = courses.aliases(settings)
        self.tables = _Tables(nothing, nothing, nothing, len(self.bands), 1, nothing, np.zeros(0, bool))
        self._values = np.zeros(0)  # by grade
        self.holders = np.zeros(0, np.int64)  # by term: the students with an attempt that counts, window aside
        self.elsewhere: Longs | int = 0  # the same for students whose records are on other machines

    def __call__(self, students: Ints) -> Chosen:
        self._learn_new_names()
        return self._chosen(students, self.tables)

    def values(self, rows: Ints) -> Floats:
        """The number of each chosen attempt's grade, or NaN."""
        return np.asarray(self._values.take(self._transcripts.registers.rows[:, GRADE][rows]))

    def ranks(self, names: list[str]) -> list[int]:
        """The terms' places in time, if the choice needs them. `InputError` if they cannot be known."""
        if self._retakes != "any" or self._settings.window:
            return terms.known_ranks(names, self._settings.term_order)
        return [0] * len(names)

    def start_over(self) -> None:
        """Place the window by all the records."""
        self.holders[:] = 0
        self.survey(self._transcripts.everyone(), 1)
        self.reshaped = False

    def survey(self, students: Ints, step: int) -> None:
        """Take students out of the count that places the window (-1) before they change, and put them back (1)."""
        if not self._settings.window:
            return
        self._learn_new_names()
        known = len(self.term_ranks)
        if self._retakes == "any":
            rows, _, _, sizes = self._transcripts.of(students)
            held = rows[:, GRADE:].any(axis=1)
            holder, term = np.arange(len(students)).repeat(sizes)[held], rows[held, TERM]
        else:
            (_, starts, ends), chosen = self._chosen(students, self.tables._replace(inside=np.ones(known, bool)))
            holder, term = (
                np.arange(len(students)).repeat(ends - starts),
                self._transcripts.registers.rows[chosen, TERM],
            )
        self.holders = grown(self.holders, known)[:known]
        self.holders += step * np.bincount(distinct(holder * known + term) % known, minlength=known)
        if step > 0:
            inside = self._window()
            self.reshaped |= not np.array_equal(inside, self.tables.inside)
            self._set_terms(inside)

    def _window(self) -> Flags:
        """It ends at the latest term that `min_count` students hold, so that one mistyped term cannot empty it."""
        ranks, holders = self.term_ranks, self.holders + self.elsewhere
        occupied = np.sort(ranks[(holders > 0) & (ranks >= 0)])
        end = ranks[holders >= self._settings.min_count].max(initial=-1)
        inside: Flags = np.isin(ranks, (occupied[occupied <= end] if end >= 0 else occupied)[-self._settings.window :])
        return inside

    def _learn_new_names(self) -> None:
        course, band, *_ = self.tables
        records = self._transcripts
        if new := records.courses.names[len(course) :]:
            counted = self.courses.numbers([self._aliases.get(name, name) for name in new])
            self.tables = self.tables._replace(course=np.append(course, counted))
        if new := records.grades.names[len(band) :]:
            self._learn_grades(new)
        if len(old := self.term_ranks) < len(records.terms):
            self.term_ranks = ranks = np.array(self.ranks(records.terms.names), np.int32)
            self.reshaped |= not np.array_equal(old.argsort(stable=True), ranks[: len(old)].argsort(stable=True))
            self._set_terms(np.append(self.tables.inside, np.full(len(ranks) - len(old), not self._settings.window)))

    def _learn_grades(self, new: list[str]) -> None:
        grading = self.grading
        bands = map(grading.band, new) if grading else [""] * len(new)
        band = np.append(self.tables.band, [-1 if each is None else self.bands.index(each) for each in bands])
        self._values = np.append(self._values, np.array([grading and grading.value(each) for each in new], float))
        shortfall = np.nan_to_num(self._values * (-1 if grading and grading.higher_is_better else 1), nan=np.inf)
        _, standing = np.unique(np.column_stack([band, shortfall]), axis=0, return_inverse=True)
        self.tables = self.tables._replace(band=band.astype(np.int32), standing=standing.ravel().astype(np.int32))
        self._set_terms(self.tables.inside)

    def _set_terms(self, inside: Flags) -> None:
        ranks = self.term_ranks
        first = np.where(ranks < 0, len(ranks), ranks)
        turn = {"first": first, "last": -ranks, "best": first, "any": ~inside}[self._retakes].astype(np.int32)
        weights = (1, len(ranks) + 1) if self._retakes == "best" else (len(self._values), 1)
        self.tables = self.tables._replace(turn=turn * weights[0], weight=weights[1], inside=inside)

    def _chosen(self, students: Ints, tables: _Tables) -> Chosen:
        registers = self._transcripts.registers
        cells, rows = np.empty((2, registers.size[students].sum()), np.int32)
        bounds = np.zeros(len(students) + 1, np.int32)
        _choose(registers, students, tables, np.full((len(self.courses), 3), -1, np.int32), cells, rows, bounds)
        return Chosen(Baskets(cells[: bounds[-1]], bounds[:-1], bounds[1:]), rows[: bounds[-1]])


@kernel
def _choose(
    registers: Registers, students: Ints, tables: _Tables, best: Ints, cells: Ints, chosen: Ints, bounds: Ints
) -> None:
    """`best` has by course the last student who took it, the place of that student's choice, and its turn."""
    rows = registers.rows
    for basket, student in enumerate(students):
        size, all_inside = bounds[basket], True
        for row in range(registers.start[student], registers.start[student] + registers.size[student]):
            band, course, term = tables.band[rows[row, GRADE]], tables.course[rows[row, COURSE]], rows[row, TERM]
            if band < 0 or not (rows[row, ENROLLED] or rows[row, GRADE]):
                continue
            turn = tables.turn[term] + tables.standing[rows[row, GRADE]] * tables.weight
            if best[course, 0] != basket:
                best[course, 0], best[course, 1] = basket, size
                size += 1
            elif turn >= best[course, 2]:
                continue
            place, best[course, 2] = best[course, 1], turn
            cells[place], chosen[place] = course * tables.bands + band, row
            all_inside &= tables.inside[term]
        if not all_inside:
            end, size = size, bounds[basket]
            for place in range(size, end):
                if tables.inside[rows[chosen[place], TERM]]:
                    cells[size], chosen[size] = cells[place], chosen[place]
                    size += 1
        bounds[basket + 1] = size
