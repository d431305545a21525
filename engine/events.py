"""A batch of clean events, as columns. Files, frames, Kafka and Python all arrive in this form."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum
from itertools import count
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rulefeed.engine.kernels.arrays import Bytes, Flags, Ints, Longs, distinct, stacked

NO_TIME = 0
"""The `time` of an untimed event. Real times are positive, so it is older than all of them."""


class Kind(IntEnum):
    ROW = 0  # a transcript row: an enrolment, and a grade where it has one
    ENROL = 1
    DROP = 2
    GRADE = 3
    ERASE = 4
    PROFILE = 5  # sets one attribute: it has no course, and `name=value` for a section. No value clears it.
    DELETE = 6  # a database's row is gone: a drop that also clears the grade, unless another section is still enrolled


class Column(NamedTuple):
    """Text stored once per distinct value: row `i` holds `values[codes[i]]`.

    The empty string stands for an absent value. `values` may hold the same text twice.
    """

    codes: Ints
    values: list[str]

    def given(self) -> Flags:
        """Which rows have a value."""
        return np.array(self.values, bool).take(self.codes)

    def take(self, rows: NDArray[Any] | slice) -> "Column":
        """Those rows, with only the values that they use."""
        codes = self.codes[rows]
        are_few = len(codes) < len(self.values)
        used = distinct(codes) if are_few else np.flatnonzero(np.bincount(codes))
        renumbered = np.empty(len(self.values), np.int32)
        renumbered[used] = np.arange(len(used))
        return Column(renumbered[codes], [self.values[code] for code in used.tolist()])


@dataclass(frozen=True)
class Events:
    """Events in order of arrival, already validated and normalised."""

    kind: Bytes
    student: Column
    course: Column
    term: Column
    grade: Column
    section: Column
    time: Longs  # epoch microseconds, or NO_TIME

    def __len__(self) -> int:
        return len(self.kind)

    @property
    def columns(self) -> tuple[Column, Column, Column, Column, Column]:
        return self.student, self.course, self.term, self.grade, self.section

    def adding(self) -> Flags:
        """The events that enrol, or give a grade or an attribute. The others only take something away."""
        is_removal = (self.kind == Kind.DROP.value) | (self.kind == Kind.ERASE.value) | (self.kind == Kind.DELETE.value)
        adding: Flags = ~is_removal & ((self.kind != Kind.GRADE.value) | self.grade.given())
        return adding

    def take(self, rows: NDArray[Any] | slice) -> "Events":
        """The events at `rows`: indices, a mask or a slice."""
        student, course, term, grade, section = (column.take(rows) for column in self.columns)
        return Events(self.kind[rows], student, course, term, grade, section, self.time[rows])


def concatenated(batches: Sequence[Events]) -> Events:
    """The events of `batches`, one after another, with each value listed once."""

    def column(parts: list[Column]) -> Column:
        if len(parts) == 1 and len(set(parts[0].values)) == len(parts[0].values):
            return parts[0]
        code: defaultdict[str, int] = defaultdict(count().__next__)
        renumbered = [np.fromiter(map(code.__getitem__, part.values), np.int32, len(part.values)) for part in parts]
        codes = (numbers[part.codes] for numbers, part in zip(renumbered, parts, strict=True))
        return Column(np.concatenate([np.zeros(0, np.int32), *codes]), list(code))

    student, course, term, grade, section = (column([batch.columns[at] for batch in batches]) for at in range(5))
    kind = stacked([batch.kind for batch in batches] or [np.zeros(0, np.uint8)])
    time = stacked([batch.time for batch in batches] or [np.zeros(0, np.int64)])
    return Events(kind, student, course, term, grade, section, time)
