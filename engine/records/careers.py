"""Every attempt of every student in order of time, retakes included."""

from typing import NamedTuple

import numpy as np

from rulefeed.engine.analyses.sequences.steps import Sequences, grouped
from rulefeed.engine.errors import InputError
from rulefeed.engine.kernels.arrays import Ints, Longs
from rulefeed.engine.records.grades import Grading
from rulefeed.engine.records.transcripts import COURSE, ENROLLED, GRADE, TERM, Transcripts
from rulefeed.engine.settings import Settings
from rulefeed.engine.views.choice import Choice


class Careers(NamedTuple):
    """A row for each attempt that counts, by student and then by time. `time` and `band` are -1 where there is none."""

    student: Longs
    time: Ints
    course: Ints
    band: Ints
    courses: list[str]
    bands: tuple[str, ...]


def careers(transcripts: Transcripts, settings: Settings, *, graded: bool) -> Careers:
    """The attempts inside the window: that of `grades` if `graded`, and else that of `courses`."""
    choice = Choice(settings, transcripts, Grading(settings), "any" if settings.window and not graded else "first")
    choice.start_over()
    choice(np.zeros(0, np.int32))  # It learns the names.
    tables = choice.tables
    rows, _, _, sizes = transcripts.of(transcripts.everyone())
    student, time = np.arange(len(sizes)).repeat(sizes), choice.term_ranks[rows[:, TERM]]
    held = np.flatnonzero(((rows[:, GRADE] | rows[:, ENROLLED]) > 0) & tables.inside[rows[:, TERM]])
    order = held[np.argsort((student * (len(choice.term_ranks) + 1) + time)[held], kind="stable")]
    course, band = tables.course[rows[:, COURSE][order]], tables.band[rows[:, GRADE][order]]
    return Careers(student[order], time[order], course, band, choice.courses.names, choice.bands)


def term_sequences(attempts: Careers, *, graded: bool) -> Sequences:
    """A step for each term in which a student has a course, or if `graded`, a result."""
    student, time, course, band, courses, bands = attempts
    if len(time) and time.max() < 0:
        raise InputError("The records have no terms, so nothing is earlier or later. Name them: `column` term=NAME")
    counts = (time >= 0) & (band >= 0) if graded else time >= 0
    if graded:
        course, courses = course * len(bands) + band, [f"{name}={result}" for name in courses for result in bands]
    return grouped(student[counts], time[counts], course[counts], courses)
