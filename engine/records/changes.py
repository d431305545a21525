"""How many attempts an input adds, regrades and removes, all told."""

from typing import NamedTuple

import numpy as np
import polars as pl

from rulefeed.engine.records.transcripts import Transcripts

_ATTEMPT = ["student", "course", "term"]


class Changes(NamedTuple):
    added: int = 0
    regraded: int = 0  # attempts that were there before and after, and whose grade came, went or changed
    removed: int = 0
    outdated: int = 0  # events that were ignored, since what they would have changed was written later


def attempts_of(transcripts: Transcripts, students: list[str]) -> pl.DataFrame:
    """A row of numbers for each attempt. A student is known by their place in `students`, which outlasts an erasure."""
    registers = transcripts.of(np.array([transcripts.students.get(name, 0) for name in students], np.int32))
    columns = {field: registers.rows[field] for field in ("course", "term", "grade")}
    student = np.arange(len(students), dtype=np.int32).repeat(registers.size)
    rows = pl.DataFrame({"student": student, **columns}).filter(registers.held())
    return rows.group_by(_ATTEMPT).max() if len(transcripts.sections) > 1 else rows


def between(before: pl.DataFrame, after: pl.DataFrame, outdated: int) -> Changes:
    both = after.join(before, on=_ATTEMPT, suffix="_before")
    regraded = int((both["grade"] != both["grade_before"]).sum())
    return Changes(len(after) - len(both), regraded, len(before) - len(both), outdated)
