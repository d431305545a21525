"""A seeded, synthetic university, for the demo, the tests and the benchmarks.

Each department runs one programme. A student follows the department's two strands of compulsory courses
for eight terms, and a service department's first strand for the first four. The other places go to
electives. A result follows the student's ability, the course's difficulty and, within a strand, the result
in the course before. Students withdraw, retake what they failed, and are likelier to leave after failing.
"""

from collections.abc import Iterable, Iterator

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


def campus(students: int = 50_000, seed: int = 0, *, programmes: int = 30, terms: int = 20) -> pl.DataFrame:
    """Transcript rows in term order, with text columns student, course, term, grade and programme."""
    random = np.random.default_rng(seed)
    departments = DEPARTMENTS.split()[:programmes]
    programme = _skewed(random, len(departments), students)
    intake = np.resize([4.0, 1.0], terms)  # most students start in the autumn
    entry = random.choice(terms, students, p=intake / intake.sum())
    student, course, stage, grade = map(
        np.concatenate, zip(*_attempts(random, programme, len(departments)), strict=True)
    )
    term = entry[student] + stage
    rows = np.flatnonzero(term < terms)
    rows = rows[np.argsort(term[rows] * students + student[rows], kind="stable")]
    names: dict[str, tuple[Iterable[str], Longs]] = {
        "student": ("S" + pl.int_range(1, students + 1, eager=True).cast(pl.String).str.zfill(6), student),
        "course": ([f"{department}{number}" for department in departments for number in NUMBERS], course),
        "term": ([_term_name(index) for index in range(terms)], term),
        "grade": (GRADES, grade),
        "programme": (departments, programme[student]),
    }
    return pl.DataFrame({role: pl.Series(text).gather(codes[rows]) for role, (text, codes) in names.items()})


def prerequisites(programmes: int = 30) -> list[tuple[str, str]]:
    """The planted pairs: the result in the first course carries over into the second."""
    return [
        (f"{department}{NUMBERS[course - 1]}", f"{department}{NUMBERS[course]}")
        for department in DEPARTMENTS.split()[:programmes]
        for course in range(2 * STAGES)
        if course % STAGES
    ]


def _attempts(
    random: np.random.Generator, programme: Longs, departments: int
) -> Iterator[tuple[Longs, Longs, Longs, Longs]]:
    """Blocks of (student, course, stage, grade), as if every student had time to graduate."""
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
        form = 0.55 * form + random.normal(0, 0.65, form.shape)
        result = ability - difficulty[course] + form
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
