"""Registers that can grow, and be copied in and out. That takes no kernel, so a reader of a state never loads Numba."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rulefeed.engine.kernels.arrays import Ints, Longs, as_bytes, distinct, grown, offsets
from rulefeed.engine.records.registers import ROW, TIMES, USE, Registers, Structured, Uses, Writable, count_uses

_SPARE_ROWS = 8


class Tails(NamedTuple):
    """The ends of some students' rows: the `k`th student keeps `kept[k]` rows, and has `added[k]` of these next."""

    students: Ints
    kept: Ints
    added: Ints
    rows: Structured
    times: Structured | None  # `None` if they are all untimed


def _no_registers() -> Registers:
    return Registers(np.zeros(0, ROW), np.zeros(0, TIMES), np.zeros(1, int), np.zeros(1, np.int32))


@dataclass
class RegisterTable:
    """Registers that can grow: each student's rows lie together, with some room after them."""

    registers: Registers = field(default_factory=_no_registers)
    timed: bool = False  # Most records have no times, and pages of zeros that are never written take no memory.

    def __post_init__(self) -> None:
        self._room, self._kept = self.registers.size.copy(), np.zeros(0, np.int32)
        self._end = len(self.registers.rows)
        self._uses: Uses | None = None

    def admit(self, students: int) -> None:
        """Let the table have so many students. New ones have no rows."""
        rows, times, start, size = self.registers
        self.registers = Registers(rows, times, grown(start, students), grown(size, students))
        self._room = grown(self._room, students)

    def of(self, students: Ints) -> Registers:
        """A packed copy of these students' rows, numbered from 0."""
        _, _, size, rows, times = self.tails(students, np.zeros(len(students), np.int32))
        return Registers(rows, np.zeros(len(rows), TIMES) if times is None else times, offsets(size), size)

    def tails(self, students: Ints, kept: Ints) -> Tails:
        """A copy of these students' rows, but for the first `kept` of each."""
        rows, times, start, size = self.registers
        added = size[students] - kept
        places = _stretches(start[students] + kept, added)
        return Tails(students, kept, added, rows.take(places), times.take(places) if self.timed else None)

    def written(self, students: Ints) -> Tails:
        """What the last batch changed in the rows of its students."""
        return self.tails(students, np.minimum(self._kept[students], self.registers.size[students]))

    def overwrite(self, pieces: Sequence[Tails]) -> None:
        """Put these ends in place, one after another."""
        needed = np.zeros(len(self._room), np.int32)
        for piece in pieces:
            needed[piece.students] = np.maximum(needed[piece.students], piece.kept + piece.added)
        students = distinct(np.concatenate([np.zeros(0, np.int32), *(piece.students for piece in pieces)]))
        self._make_room(students, needed[students], spare=self._end > 0)
        for piece in pieces:
            self.timed |= piece.times is not None
            self._put(piece)

    def begin_batch(self, students: Ints, more: Longs) -> None:
        """Prepare for a batch that gives each student at most `more` rows."""
        self._make_room(students, self.registers.size[students] + more, spare=True)
        self._kept = grown(self._kept, len(self._room))
        self._kept[students] = self.registers.size[students]

    def writable(self, names: Sequence[int]) -> Writable:
        """`names` has the length of each of `Uses`."""
        return Writable(*self.registers, self._kept, self.uses(names), self.timed)

    def uses(self, names: Sequence[int]) -> Uses:
        """They are counted when first asked for, and the kernel keeps them from then on."""
        if self._uses is None:
            self._uses = Uses(*(np.zeros(size, USE) for size in names))
            count_uses(Writable(*self.registers, self._kept, self._uses, self.timed))
        self._uses = Uses(*map(grown, self._uses, names))
        return self._uses

    def renumber(self, name: str, old: int, new: int) -> Ints:
        """Change a number in one field of every row, as part of a batch. Gives the students who have such a row."""
        rows, _, start, size = self.registers
        places = _stretches(start, size)
        has_it = rows[name][places] == old
        rows[name][places[has_it]] = new
        students: Ints = distinct(np.arange(len(size), dtype=np.int32).repeat(size)[has_it])
        self._kept[students], self._uses = 0, None
        return students

    def _make_room(self, students: Ints, needed: NDArray[Any], spare: bool) -> None:
        """Move students who need more room to the end. If that is full, move everyone to new arrays."""
        cramped = needed > self._room[students]
        if not cramped.any():
            return
        rows, times, start, size = self.registers
        movers, needed = students[cramped], needed[cramped]
        self._room[movers] = needed + spare * (needed // 2 + _SPARE_ROWS)
        if self._end + self._room[movers].sum() > len(rows):
            movers, self._end = np.arange(len(size), dtype=np.int32), 0
            length = 2 * int(self._room.sum())
            rows, times = np.empty(length, ROW), np.zeros(length, TIMES)
        moved = self.tails(movers, np.zeros(len(movers), np.int32))
        places = self._end + offsets(self._room[movers])
        start[movers], self._end = places[:-1], int(places[-1])
        self.registers = Registers(rows, times, start, size)
        self._put(moved)

    def _put(self, piece: Tails) -> None:
        rows, times, start, size = self.registers
        places = _stretches(start[piece.students] + piece.kept, piece.added)
        as_bytes(rows)[places] = as_bytes(piece.rows)
        if self.timed:
            as_bytes(times)[places] = as_bytes(np.zeros(1, TIMES) if piece.times is None else piece.times)
        size[piece.students] = piece.kept + piece.added


def _stretches(starts: Longs, sizes: Ints) -> Longs:
    """The numbers from each start on, `sizes` of them, end to end."""
    ends = offsets(sizes)
    numbers: Longs = (starts - ends[:-1]).repeat(sizes)
    numbers += np.arange(ends[-1])
    return numbers
