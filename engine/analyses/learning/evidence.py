"""What was known about each student before an outcome: the examples that a decision tree learns from."""

from typing import NamedTuple

import numpy as np

from rulefeed.engine.analyses.sequences.steps import changes
from rulefeed.engine.kernels.arrays import Flags, Ints, Longs, distinct
from rulefeed.engine.records.attempts import FIRST, NONE, Attempts, AttemptTable


class Question(NamedTuple):
    """How to read a feature: whether a student has an item, or else how many results of a band."""

    name: str
    is_count: bool = False


class Evidence(NamedTuple):
    """A sparse table. A pair of example and question comes once for each unit of its value."""

    examples: Longs
    asked: Longs
    questions: list[Question]


def nth_terms(attempts: Attempts, number: int) -> Longs:
    """A row of each student's term of this number, from 1. A student who has had fewer terms has none."""
    holders = attempts.holders()
    rows = np.flatnonzero((changes(holders) | changes(attempts.rank)) & (attempts.rank != NONE))
    students = holders[rows]
    is_nth: Flags = np.arange(len(rows)) - np.searchsorted(students, students) == number - 1
    return rows[is_nth]


def evidence(table: AttemptTable, known: Attempts, example: Longs, least: int) -> Evidence:
    """The questions that at least `least` examples answer with yes, from the `known` attempts alone.

    `example` numbers the students. A course gives: whether it was taken, and for its first result, each run of
    bands that starts at the best or ends at the worst.
    """
    courses, bands, results = table.courses, table.bands, known.where(known.marked(FIRST))
    pairs = distinct(example[known.holders()] * len(courses) + known.course)
    holder, course, band = example[results.holders()], results.course, results.band.astype(np.int32)
    parts = [(pairs // len(courses), pairs % len(courses)), (holder, len(courses) + band)]
    questions = [Question(f"took {name}") for name in courses] + [Question(f"{name} results", True) for name in bands]
    worst = len(bands) - 1
    runs = [("=", 0, band == 0), ("=", worst, band == worst)]
    runs += [run for edge in range(1, worst) for run in [(">=", edge, band <= edge), ("<=", edge, band >= edge)]]
    for sign, edge, passes in runs:
        passes &= np.isin(course, course[band == edge])  # A run that ends in a band which nobody has is a shorter one.
        parts.append((holder[passes], len(questions) + course[passes]))
        questions += [Question(f"{name}{sign}{bands[edge]}") for name in courses]
    examples, asked = (np.concatenate(column) for column in zip(*parts, strict=True))
    return _common(Evidence(examples, asked, questions), least)


def _common(found: Evidence, least: int) -> Evidence:
    """Without the rare questions, and the rest in an order that does not depend on that of the records."""
    examples, asked, questions = found
    common = sorted(np.flatnonzero(np.bincount(asked) >= least).tolist(), key=questions.__getitem__)
    place: Ints = np.full(len(questions), -1, np.int32)
    place[common] = np.arange(len(common))
    kept = place[asked] >= 0
    return Evidence(examples[kept], place[asked[kept]].astype(np.int64), [questions[number] for number in common])
