"""A seeded, synthetic university, for the demo, the tests and the benchmarks.

Each department runs one programme. A student follows the department's two strands of compulsory courses
for eight terms, and a service department's first strand for the first four. The other places go to
electives. A result follows the student's ability, the course's difficulty and, within a strand, the result
in the course before. Students withdraw, retake what they failed, and are likelier to leave after failing.

`planted` gives further effects, of the kinds that findings are to bring out.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from rulefeed.engine.kernels.arrays import Flags, Floats, Longs

# Largest first. The first few also teach the other programmes' service courses.
DEPARTMENTS = (
    "MATH BIOL ECON CS PSYC PHYS CHEM ENGL NURS MECH ACCT HIST POLS COMM ELEC "
    "SOC MKTG CIVL EDUC STAT FIN ART MUS PHIL GEOG SPAN ANTH GEOL LING FREN"
)
SERVICE_DEPARTMENTS = 5
STAGES = 8  # terms from entry to graduation
SERVICE_STAGES = 4
PICKS = 2  # electives a term
ELECTIVES = 9  # per department and year of study
FIRST_YEAR = 2015

# A department's courses: two strands by stage, then the electives by year of study.
NUMBERS = [
    *(100 * (stage // 2 + 1) + 10 * strand + stage % 2 + 1 for strand in range(2) for stage in range(STAGES)),
    *(100 * (year + 1) + 50 + rank for year in range(STAGES // 2) for rank in range(ELECTIVES)),
]

GRADES = ("W", "F", "D", "C-", "C", "C+", "B-", "B", "B+", "A-", "A")
CUTS = (-1.45, -1.05, -0.8, -0.5, -0.3, 0.0, 0.3, 0.6, 0.95)  # the least result for D, C-, ... A
PASS = GRADES.index("C-")


CARRY_OVER = 0.55  # the share of a result, beyond ability and difficulty, that passes to the next course of its strand
EFFECT = 0.6  # what a planted effect takes off a result. Results have a standard deviation of about 1.
FIRST_GENERATION = 0.25  # the share of students


class Effect(NamedTuple):
    """The takers of `course` who have the factor do worse. The fields are those of the finding that says so."""

    kind: str
    course: str
    factor: str


class _Harms(NamedTuple):
    """The planted effects, by course; -1 where there is none."""

    beside: Longs  # the course that harms it in the same term
    term: Longs  # the term in which it goes badly
    first_generation: Flags


class _Students(NamedTuple):
    programme: Longs
    entry: Longs  # the first term
    is_first_generation: Flags


def campus(
    students: int = 50_000,
    seed: int = 0,
    *,
    programmes: int = 30,
    terms: int = 20,
    effects: Sequence[Effect] = (),
    carry_over: float = CARRY_OVER,
) -> pl.DataFrame:
    """Transcript rows in term order, with text columns student, course, term, grade and programme.

    With any `effects`, there is a column first_gen too.
    """
    random = np.random.default_rng(seed)
    departments = DEPARTMENTS.split()[:programmes]
    programme = _skewed(random, len(departments), students)
    intake = np.resize([4.0, 1.0], terms)  # most students start in the autumn
    entry = random.choice(terms, students, p=intake / intake.sum())
    people = _Students(programme, entry, np.random.default_rng([seed, 1]).random(students) < FIRST_GENERATION)
    courses = [f"{department}{number}" for department in departments for number in NUMBERS]
    term_names = [_term_name(index) for index in range(terms)]
    blocks = _attempts(random, people, _harms(effects, courses, term_names), carry_over)
    student, course, stage, grade = map(np.concatenate, zip(*blocks, strict=True))
    term = entry[student] + stage
    rows = np.flatnonzero(term < terms)
    rows = rows[np.argsort(term[rows] * students + student[rows], kind="stable")]
    names: dict[str, tuple[Iterable[str], Longs]] = {
        "student": ("S" + pl.int_range(1, students + 1, eager=True).cast(pl.String).str.zfill(6), student),
        "course": (courses, course),
        "term": (term_names, term),
        "grade": (GRADES, grade),
        "programme": (departments, programme[student]),
    }
    if effects:
        names["first_gen"] = ("N", "Y"), people.is_first_generation[student].astype(np.int64)
    return pl.DataFrame({role: pl.Series(text).gather(codes[rows]) for role, (text, codes) in names.items()})


def prerequisites(programmes: int = 30) -> list[tuple[str, str]]:
    """The planted pairs: the result in the first course carries over into the second."""
    return [
        (f"{department}{NUMBERS[course - 1]}", f"{department}{NUMBERS[course]}")
        for department in DEPARTMENTS.split()[:programmes]
        for course in range(2 * STAGES)
        if course % STAGES
    ]


def planted(seed: int = 0, *, programmes: int = 30, terms: int = 20) -> list[Effect]:
    """Five pairs that go badly in one term, five shifts in the last term, and three gaps for first-generation students.

    Each is in a compulsory course of its own, of the first two years, in one of the largest departments.
    """
    random, largest = np.random.default_rng([seed, 2]), DEPARTMENTS.split()[: min(programmes, 6)]
    free = [(name, strand, stage) for name in largest for strand in range(2) for stage in range(SERVICE_STAGES)]
    free = [free[place] for place in random.permutation(len(free))]
    in_last_term = [course for course in free if course[2] % 2 == (terms - 1) % 2][:5]  # for the autumn's large intake
    free = [course for course in free if course not in in_last_term]

    def named(department: str, strand: int, stage: int) -> str:
        return f"{department}{NUMBERS[strand * STAGES + stage]}"

    def favourite_elective(department: str, _: int, stage: int) -> str:
        return f"{department}{NUMBERS[2 * STAGES + stage // 2 * ELECTIVES]}"

    return [
        *(Effect("together", named(*course), favourite_elective(*course)) for course in free[:5]),
        *(Effect("shift", named(*course), _term_name(terms - 1)) for course in in_last_term),
        *(Effect("attribute", named(*course), "first_gen=Y") for course in free[5:8]),
    ]


def _harms(effects: Sequence[Effect], courses: list[str], terms: list[str]) -> _Harms:
    harms = _Harms(np.full(len(courses), -1), np.full(len(courses), -1), np.zeros(len(courses), bool))
    for kind, course, factor in effects:
        if kind == "together":
            harms.beside[courses.index(course)] = courses.index(factor)
        elif kind == "shift":
            harms.term[courses.index(course)] = terms.index(factor)
        else:
            harms.first_generation[courses.index(course)] = True
    return harms


def _attempts(
    random: np.random.Generator, people: _Students, harms: _Harms, carry_over: float
) -> Iterator[tuple[Longs, Longs, Longs, Longs]]:
    """Blocks of (student, course, stage, grade), as if every student had time to graduate."""
    programme, departments = people.programme, len(harms.term) // len(NUMBERS)
    students = len(programme)
    ability = random.normal(0, 0.54, (students, 1))
    difficulty = random.normal(0, 0.25, departments * len(NUMBERS))
    serving = min(SERVICE_DEPARTMENTS, departments)
    service = (np.arange(departments) + 1) % serving  # never a programme's own department
    strands = np.column_stack([programme, programme, service[programme]]) * len(NUMBERS) + [0, STAGES, 0]
    form = np.zeros((students, 3 + PICKS))  # the part of the last result that ability does not explain
    staying = np.ones(students, bool)
    for stage in range(STAGES):
        compulsory = 3 if stage < SERVICE_STAGES else 2
        if stage % 2 == 0:
            year = _electives(random, programme, departments, stage // 2)
        course = np.hstack([strands[:, :compulsory] + stage, year[:, stage % 2 :: 2]])
        form = np.pad(form[:, :compulsory], ((0, 0), (0, PICKS)))  # an elective starts afresh
        form = carry_over * form + random.normal(0, 0.65, form.shape)
        is_harmed = (harms.beside[course] >= 0) & (harms.beside[course][:, :, None] == course[:, None]).any(axis=2)
        is_harmed |= harms.term[course] == (people.entry + stage)[:, None]
        is_harmed |= harms.first_generation[course] & people.is_first_generation[:, None]
        result = ability - difficulty[course] + form - EFFECT * is_harmed
        grade = _grades(random, result)
        taken = staying[:, None] & (course >= 0)
        yield _block(taken, course, stage, grade)

        failed = taken & (grade < PASS)
        staying &= random.random(students) > 0.033 + 0.04 * failed.sum(axis=1)
        failed[:, compulsory:] = False
        retaken = failed & staying[:, None] & (random.random(failed.shape) < 0.7)
        yield _block(retaken, course, stage + 1, _grades(random, result + random.normal(0.8, 0.5, form.shape)))


def _electives(random: np.random.Generator, programme: Longs, departments: int, year: int) -> Longs:
    """Each student's electives for a year of study, with -1 where a course was picked a second time."""
    shape = (len(programme), 2 * PICKS)
    department = np.where(random.random(shape) < 0.33, programme[:, None], _skewed(random, departments, shape))
    course = department * len(NUMBERS) + 2 * STAGES + year * ELECTIVES + _skewed(random, ELECTIVES, shape)
    repeated = np.tril(course[:, :, None] == course[:, None, :], -1).any(axis=2)
    return np.where(repeated, -1, course)


def _skewed(random: np.random.Generator, choices: int, shape: int | tuple[int, int]) -> Longs:
    """Draws in which the earlier choices are the more popular."""
    weights = 1 / np.arange(7, choices + 7)
    return random.choice(choices, shape, p=weights / weights.sum())


def _grades(random: np.random.Generator, result: Floats) -> Longs:
    """Indices into GRADES. A few withdraw whatever their result, and many who are failing."""
    grade = np.digitize(result, CUTS) + 1
    withdrawn = random.random(result.shape) < np.where(grade < PASS, 0.25, 0.015)
    return np.where(withdrawn, 0, grade)


def _block(taken: Flags, course: Longs, stage: int, grade: Longs) -> tuple[Longs, Longs, Longs, Longs]:
    student = np.nonzero(taken)[0]
    return student, course[taken], np.full_like(student, stage), grade[taken]


def _term_name(index: int) -> str:
    return f"{'Spring' if index % 2 else 'Fall'} {FIRST_YEAR + (index + 1) // 2}"
