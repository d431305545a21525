"""Students' attributes, such as programme and cohort: a register for each, written like those of an attempt."""

from typing import Any, NamedTuple

import numpy as np

from rulefeed.engine.events import NO_TIME, Events, Kind
from rulefeed.engine.kernels.arrays import Bytes, Flags, Ints, Longs, grown
from rulefeed.engine.kernels.jit import kernel

MAX_ATTRIBUTES = 64
_KEPT, _ERASED = -2, -1

Packed = dict[str, list[list[Any]]]
"""By attribute: some students' values, and their times."""


class _Batch(NamedTuple):
    kind: Bytes
    place: Ints
    attribute: Ints
    time: Longs


class Profiles:
    """Tables by student and attribute. A value is kept as text, in no vocabulary, so it goes with its student."""

    def __init__(self) -> None:
        self.columns: dict[str, int] = {}
        self._values = np.zeros((0, 0), np.dtypes.StringDType())
        self._times = np.zeros((0, 0), np.int64)

    def values(self, name: str, students: Ints) -> list[str]:
        """Each student's value of one attribute, empty where there is none."""
        if name not in self.columns:
            return [""] * len(students)
        self._make_room(students)
        values: list[str] = self._values[students, self.columns[name]].tolist()
        return values

    def held(self, students: Ints) -> Flags:
        """Who has a value, or the time at which one was cleared."""
        self._make_room(students)
        return np.asarray(((self._values[students] != "") | (self._times[students] != NO_TIME)).any(axis=1))

    def apply(self, events: Events, students: Ints, places: Ints, horizon: Longs) -> None:
        """Write a batch's profile events and erasures. `horizon` has each student's last timed erasure."""
        is_profile = events.kind == Kind.PROFILE
        if not (self.columns or is_profile.any()):
            return
        codes, pairs = events.section.take(is_profile)
        names, values = ([pair.partition("=")[part] for pair in pairs] for part in (0, 2))
        columns = np.array([self.columns.setdefault(name, len(self.columns)) for name in names], np.int32)
        attribute, pair = np.zeros((2, len(events)), np.int32)
        attribute[is_profile], pair[is_profile] = columns[codes], codes
        of_course = events.course.given()
        kind = np.where(of_course, np.uint8(Kind.ROW), events.kind)

        self._make_room(students)
        times = self._times[students]
        writers = np.full(times.shape, _KEPT, np.int32)
        _apply(_Batch(kind, places, attribute, events.time), horizon.copy(), times, writers)
        self._times[students] = times
        rows, written = np.nonzero(writers != _KEPT)
        text = np.array([*values, ""], self._values.dtype)
        self._values[students[rows], written] = text[np.append(pair, -1)[writers[rows, written]]]

    def packed(self, students: Ints) -> Packed:
        self._make_room(students)
        tables = self._values[students], self._times[students]
        return {name: [table[:, column].tolist() for table in tables] for name, column in self.columns.items()}

    def unpack(self, students: Ints, packed: Packed) -> None:
        """Replace all that is held about these students."""
        columns = [self.columns.setdefault(name, len(self.columns)) for name in packed]
        self._make_room(students)
        self._values[students], self._times[students] = "", NO_TIME
        for column, (values, times) in zip(columns, packed.values(), strict=True):
            self._values[students, column], self._times[students, column] = values, times

    def _make_room(self, students: Ints) -> None:
        shape = int(students.max(initial=0)) + 1, len(self.columns)
        self._values, self._times = grown(self._values, *shape), grown(self._times, *shape)


@kernel
def _apply(batch: _Batch, horizon: Longs, times: Longs, writers: Ints) -> None:
    """Find the event that each register's value comes from. Rows are by the student's place in the batch."""
    for event, place in enumerate(batch.place):
        kind, time = batch.kind[event], batch.time[event]
        if NO_TIME < time < horizon[place]:
            continue
        if kind == Kind.ERASE:
            horizon[place] = max(horizon[place], time)
            for column in range(times.shape[1]):
                if not NO_TIME < time < times[place, column]:
                    writers[place, column], times[place, column] = _ERASED, NO_TIME
        elif kind == Kind.PROFILE:
            column = batch.attribute[event]
            if not NO_TIME < time < times[place, column]:
                writers[place, column], times[place, column] = event, max(times[place, column], time)
