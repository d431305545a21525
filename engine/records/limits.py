"""Limits on what one student may have, checked before a batch changes anything."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from rulefeed.engine.events import Column, Events, Kind
from rulefeed.engine.kernels.arrays import Flags, Ints
from rulefeed.engine.records.register_table import RegisterTable
from rulefeed.engine.records.registers import Registers
from rulefeed.engine.vocabulary import Vocabulary


class KeyPart(NamedTuple):
    """One of the things that tell a student's rows apart, in the registers and in a batch."""

    field: str
    names: Vocabulary
    given: Column


class Limit(NamedTuple):
    """A student may have `most` distinct keys among the rows of `table` that are `counted`."""

    most: int
    table: RegisterTable
    key: Sequence[KeyPart]
    counted: Callable[[Registers], Flags]

    def surplus(self, events: Events, adding: Flags, roster: Vocabulary) -> list[int]:
        """The positions of the events that would pass the limit, among those that are `adding` their key."""
        names = Vocabulary()
        student = names.numbers(events.student.values)[events.student.codes]
        stored = np.array([roster.get(name, 0) for name in names.names], np.int32)
        added = np.bincount(student[adding], minlength=len(names))
        is_near = (added > 0) & (self.table.registers.size[stored] + added > self.most)
        keys = {near: self._stored_keys(stored[near : near + 1]) for near in np.flatnonzero(is_near).tolist()}

        erases = (events.kind == Kind.ERASE.value) & ~events.course.given()
        positions = np.flatnonzero(is_near[student] & (adding | erases))
        given = (map(part.given.values.__getitem__, part.given.codes[positions].tolist()) for part in self.key)
        refused = []
        for position, own, *parts in zip(positions.tolist(), student[positions].tolist(), *given, strict=True):
            if erases[position]:
                keys[own].clear()
            elif len(keys[own]) < self.most:
                keys[own].add(tuple(parts))
            elif tuple(parts) not in keys[own]:
                refused.append(position)
        return refused

    def _stored_keys(self, student: Ints) -> set[tuple[str, ...]]:
        registers = self.table.of(student)
        rows = registers.rows[self.counted(registers)]
        return set(
            zip(*(map(names.names.__getitem__, rows[field].tolist()) for field, names, _ in self.key), strict=True)
        )
