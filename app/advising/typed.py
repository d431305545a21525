"""A transcript as someone typed or pasted it. Either all of it is understood, or nothing is advised.

Text is read word by word, so it does not matter whether commas, colons, tabs or line ends lie between a course and its
grade. The longest run of words that names something wins.
"""

import csv
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import islice, zip_longest
from typing import NamedTuple

import numpy as np

from rulefeed.advising.catalogue import Catalogue, did_you_mean
from rulefeed.engine.errors import InputError, LimitError
from rulefeed.engine.lists import entries as separated
from rulefeed.engine.records import terms
from rulefeed.engine.records.attempts import FIRST, FIRST_TAKEN, NONE, WEAK, Attempts
from rulefeed.engine.records.grades import Grading
from rulefeed.engine.records.term_labels import canonical, dated, season_of

Names = str | Iterable[str]
Transcript = Names | Mapping[str, str | None]

OTHER = "other"
"""It stands for a course that the records lack, whose grade should still count toward the student's standing."""

MOST_WORDS = 2000
_MOST_CHARACTERS = 100_000
_LONGEST_NAME = 12  # words
_MOST_PROBLEMS = 10
_WORD = re.compile(r"\d,\d+(?![^\s,;])|[^\s,;:=|\"“”]+")  # A decimal comma stays inside its number.
_GRADE_HEADINGS = ("grade", "mark", "result", "score")
_BULLET = re.compile(r"^\s*(?:[-*•]|\d+[.)]) +")
_FILLERS = ("and", "&", "-", "\N{EN DASH}", "\N{EM DASH}")

# What looks like a course's code is never passed over, even if the records lack it: it may be a mistyped course.
_CODE = re.compile(r"[^\W\d_]{2,8}[ -]?\d{2,4}[^\W\d_]?\b")
_NEXT_ENTRY = re.compile(rf"{_CODE.pattern}|[^\s=]+=")
_BETWEEN_CODES = re.compile(rf"(?<=\d) +(?:and +)?(?={_CODE.pattern})")


class Entry(NamedTuple):
    text: str
    course: str
    grade: str | None
    term: str | None


class Problem(NamedTuple):
    text: str
    message: str
    suggestions: list[str]


class UnreadTranscript(InputError):
    """Some of a typed transcript was not understood."""

    def __init__(self, understood: list[Entry], problems: list[Problem]) -> None:
        self.understood, self.problems = understood, problems
        rest = f" Understood: {listing(understood)}." if understood else ""
        super().__init__(f"{' '.join(problem.message for problem in problems)}{rest} No advice was given.")

    def __reduce__(self) -> tuple[type, tuple[list[Entry], list[Problem]]]:
        return UnreadTranscript, (self.understood, self.problems)


def listing(entries: list[Entry]) -> str:
    return ", ".join(
        " ".join(filter(None, (course, grade, term and f"({term})"))) for _, course, grade, term in entries
    )


def course_names(catalogue: Catalogue, names: Names) -> list[str]:
    """The names in a typed list of courses, whether or not the records have them. Codes need only a space between."""
    if not isinstance(names, str):
        return [name for each in names if (name := str(each).strip())]
    cells = separated(names.translate(str.maketrans("\n\t;", ",,,")))
    return [name for cell in cells for name in ([cell] if catalogue.known(cell) else _BETWEEN_CODES.split(cell))]


def _cells(line: str, delimiter: str) -> list[str]:
    return [cell.strip() for cell in next(csv.reader([line], delimiter=delimiter), [])]


def _grade_column(headings: list[str]) -> int | None:
    """Among several, such as a midterm grade and a final one, the final or the plain one wins. None if unclear."""
    columns = [at for at, heading in enumerate(headings) if heading.endswith(_GRADE_HEADINGS)]
    finals = [at for at in columns if "final" in headings[at]]
    plain = [at for at in columns if headings[at] in _GRADE_HEADINGS]
    return next((each[0] for each in (columns, finals, plain) if len(each) == 1), None)


class _Words:
    """A line, and how far it has been read."""

    def __init__(self, line: str) -> None:
        self._line, self._words, self.place = line, list(_WORD.finditer(line)), 0

    def __bool__(self) -> bool:
        return self.place < len(self._words)

    def since(self, start: int, end: int | None = None) -> str:
        return self._line[self._words[start].start() : self._words[(end or self.place) - 1].end()]

    def take(self, meaning: Callable[[str], str | None], most: int) -> str | None:
        """What the longest run of the next words means, if any does."""
        for end in range(min(self.place + most, len(self._words)), self.place, -1):
            if (found := meaning(self.since(self.place, end))) is not None:
                self.place = end
                return found
        return None

    def skip_cell(self) -> None:
        """Go on past the next comma, semicolon or tab, or to what looks like another entry, or to the line's end."""
        self.place += 1
        while self:
            end, start = self._words[self.place - 1].end(), self._words[self.place].start()
            if re.search("[,;\t]", self._line[end:start]) or _NEXT_ENTRY.match(self._line, start):
                return
            self.place += 1


class TranscriptReader:
    def __init__(self, catalogue: Catalogue) -> None:
        self._catalogue, self._grading = catalogue, Grading(catalogue.settings)
        self._bands = {band.casefold(): band for band in self._grading.bands}

    def read(self, taken: Transcript) -> list[Entry]:
        """Attributes are allowed, and left out, as they never enter a student's advice."""
        if isinstance(taken, Mapping):
            taken = [f"{name}={'' if grade is None else grade}" for name, grade in taken.items()]
        given = taken.splitlines() if isinstance(taken, str) else map(str, taken)
        lines = [_BULLET.sub("", line) for line in given if line.strip()]
        if sum(len(_WORD.findall(line)) for line in lines) > MOST_WORDS or sum(map(len, lines)) > _MOST_CHARACTERS:
            raise LimitError(f"A typed transcript has {MOST_WORDS:,} words at most. Check what was pasted.")
        entries: list[Entry] = []
        if problems := list(islice(self._read(self._tidied(lines), entries), _MOST_PROBLEMS)):
            raise UnreadTranscript(entries, problems)
        return entries

    def attempts(self, entries: list[Entry]) -> Attempts:
        """One student's. Unless each has a term, none has. A course that comes again is a retake."""
        ranks = terms.known_ranks([entry.term or "" for entry in entries], self._catalogue.settings.term_order)
        ranks = [NONE] * len(ranks) if NONE in ranks else ranks
        rows, taken, graded = [], set[int](), set[int]()
        for time, entry in sorted(zip(ranks, entries, strict=True), key=lambda pair: pair[0]):
            number, (place, tenths, is_weak) = (
                self._catalogue.numbers.get(entry.course, 0),
                self._result(entry.grade or ""),
            )
            is_first, is_first_taken = place != NONE and number not in graded, number not in taken
            bits = FIRST * is_first + FIRST_TAKEN * is_first_taken + WEAK * is_weak
            rows.append((number, time + 1, time, bool(entry.grade), place, tenths, bits))
            taken |= {number} - {0}
            graded |= {number} - {0} if is_first else set()
        course, term, rank, grade, band, points, marks = np.array(rows, np.int32).reshape(-1, 7).T
        results = band.astype(np.int16), points.astype(np.int16), marks.astype(np.uint8)
        return Attempts(np.array([0, len(rows)]), course, term, rank, grade, *results)

    def _result(self, grade: str) -> tuple[int, int, bool]:
        """The place of its band, its points, and whether it is weak. A band's own name will do for a grade."""
        grading = self._grading
        if grading.knows(grade):
            band, points, is_weak = grading.band(grade), grading.points(grade) or 0, grading.is_weak(grade)
        else:
            band, points = grade, grading.middle(grade)
            is_weak = points <= grading.middle(grading.weak_band)
        return (NONE, NONE, False) if band is None else (grading.bands.index(band), round(10 * points), is_weak)

    def _tidied(self, lines: list[str]) -> list[str]:
        """Rows from a spreadsheet may have a heading, titles and credits too. Those are left out."""
        if not lines:
            return lines
        delimiter = next((each for each in "\t;," if each in lines[0]), "\t")
        first, *rows = (_cells(line, delimiter) for line in lines)
        headings = [cell.casefold() for cell in first]
        if len(first) > 1 and any(each.endswith(_GRADE_HEADINGS) for each in headings) and not self._course_in(first):
            column = _grade_column(headings)
            return [self._row(row, column) or line for row, line in zip(rows, lines[1:], strict=True)]
        if len(first) > 1 and len(rows) == 1 and all(map(self._course, first)) and not self._course_in(rows[0]):
            # A gradebook has the courses in one row, and their grades under them.
            return [", ".join(pair) for pair in zip_longest(first, rows[0], fillvalue="")]
        return [(line.count("\t") > 1 and self._row(_cells(line, "\t"), None)) or line for line in lines]

    def _row(self, cells: list[str], grade_column: int | None) -> str | None:
        """A row as its course, its grade and its term, if it plainly has one course and one grade."""
        courses = self._course_in(cells)
        if grade_column is None or not courses:
            codes = ((at, cell) for at, cell in enumerate(cells) if _CODE.fullmatch(cell) and not self._term(cell))
            courses |= {cell: slice(at, at + 1) for at, cell in codes if not self._course(cell)}
        if len(courses) != 1:
            return None
        [(course, own)] = courses.items()
        rest = cells[: own.start] + cells[own.stop :]
        grades = list(filter(self._grade, rest)) if grade_column is None else cells[grade_column : grade_column + 1]
        return ", ".join([course, *grades, *islice(filter(self._term, rest), 1)]) if len(grades) == 1 else None

    def _course_in(self, cells: list[str]) -> dict[str, slice]:
        """The courses that one cell names, or two side by side."""
        spans = (slice(at, at + width) for at in range(len(cells)) for width in (2, 1))
        return {course: span for span in spans if (course := self._course(" ".join(cells[span])))}

    def _read(self, lines: list[str], entries: list[Entry]) -> Iterator[Problem]:
        """Add to `entries` what is understood. A term at the start of a line holds for all that follows it."""
        heading, is_open = None, False  # The last entry may still get its grade.
        for words in map(_Words, lines):
            on_this_line = len(entries)
            while words:
                start = words.place
                if course := words.take(self._course, _LONGEST_NAME):
                    entries.append(Entry(words.since(start), course, None, heading))
                    is_open = True
                elif is_open and (grade := words.take(self._grade, 3)):
                    entries[-1] = entries[-1]._replace(text=f"{entries[-1].text} {words.since(start)}", grade=grade)
                    is_open = False
                elif term := words.take(self._term, 4):
                    if len(entries) > on_this_line and heading is None:
                        entries[-1] = entries[-1]._replace(term=term)
                    else:
                        heading = term
                elif words.take(lambda text: text if text in self._catalogue.attributes else None, 3):
                    words.skip_cell()
                elif not words.take(lambda text: text if text.casefold() in _FILLERS else None, 1):
                    words.skip_cell()
                    yield self._problem(
                        words.since(start), entries[-1] if is_open and len(entries) > on_this_line else None
                    )
                    words.take(self._grade, 1)
                    is_open = False

    def _course(self, text: str) -> str | None:
        """`MATH101 B` is a course and its grade, even where the records have a course MATH101B too."""
        known, text = self._catalogue.known, text.strip()
        course = known(text) or known(re.sub(r"(?<=[^\W\d])-(?=\d)", " ", text))
        if course and " " not in course and len(parts := text.rsplit(maxsplit=1)) == 2:
            return None if known(parts[0]) and self._grade(parts[1]) else course
        return course or (OTHER if text.casefold() == OTHER else None)

    def _grade(self, text: str) -> str | None:
        text = text.removesuffix(".").strip("()")
        return self._bands.get(text.casefold()) or (text.upper() if text and self._grading.knows(text) else None)

    def _term(self, text: str) -> str | None:
        """One of the state's, or a season with its year."""
        if re.search("[,;\t]", text):
            return None
        label = canonical(text.strip("()"))
        return (
            label
            if label in self._catalogue.terms or ((found := dated(label)) and found.part == season_of(found.part))
            else None
        )

    def _problem(self, text: str, ungraded: Entry | None) -> Problem:
        name = re.split("[=:]", text)[0]
        if self._grade(text):
            return Problem(text, f"The grade {text!r} has no course before it. Write it as in 'MATH101=B,CS101'.", [])
        if self._grade((words := name.split())[-1]) and len(words) > 1:
            name = name.removesuffix(words[-1]).strip()
        if near := self._catalogue.near(name):
            return Problem(name, f"The records have no course {name!r}. {did_you_mean(near)}", near)
        if ungraded and len(text) <= 4:
            scale = f"this state's scale. Use one that is, or {', '.join(self._grading.bands)}"
            return Problem(text, f"The grade {text!r} of {ungraded.course} is not on {scale}.", [])
        if ungraded and not _CODE.match(text):
            remedy = "Leave out titles and credits, or paste the rows from a spreadsheet."
            return Problem(text, f"{text!r} after {ungraded.course} is neither a grade nor a course. {remedy}", [])
        lacking = f"The records have no course {name!r}, or too few took it for it to be shown."
        return Problem(name, f"{lacking} To count its grade alone, write '{OTHER}' for its name.", [])
