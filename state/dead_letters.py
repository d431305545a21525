"""Dead letters in the state: `unsent` until a topic has them, and `held` until a retry applies them or they expire.

A retry must never undo a newer write, and an untimed write leaves no trace of when it came. So while a letter may be
about a student (`letter_students`), that student's later events are kept (`later_writes`), and letters and writes are
numbered by *turn* in order of arrival. A retry applies the letter and then the later writes again. As the last write
wins, the records end up as if the letter had been good when it came.

Those two tables know a student by a keyed hash alone. Only a letter's value can hold an id.
"""

import sqlite3
import time
from collections.abc import Collection, Iterable, Sequence
from hashlib import blake2b
from typing import Any, NamedTuple

import numpy as np
import orjson

from rulefeed.engine.events import Column, Events, Kind
from rulefeed.engine.kernels.arrays import Longs
from rulefeed.state.database import Database
from rulefeed.state.records import old_times

SCHEMA = [
    "CREATE TABLE unsent (turn INTEGER PRIMARY KEY, note BLOB, value BLOB)",
    "CREATE TABLE held (turn INTEGER PRIMARY KEY, time REAL, value BLOB)",
    "CREATE TABLE letter_students (student INTEGER, turn INTEGER, PRIMARY KEY (student, turn)) WITHOUT ROWID",
    "CREATE INDEX letter_students_by_turn ON letter_students (turn)",
    "CREATE TABLE later_writes (student, kind, course, term, section, graded, timed, grade, time, turn, step,"
    " PRIMARY KEY (student, kind, course, term, section, graded, timed)) WITHOUT ROWID",
]

MAX_HELD_BYTES = 2**28
"""Past this, letters are published but not held, so that a broken feed cannot fill the disk."""

_AMONG = "IN (SELECT value FROM json_each(?))"
# A write replaces the one that it overrides, so a student has no more later writes than registers and kinds.
# An erasure overrides an earlier one whatever their times.
_KEEP_WRITE = (
    "INSERT INTO later_writes VALUES (?1, ?2, ?3, ?4, ?5, ?6 != '', ?7 != 0, ?6, ?7, ?8, ?9)"
    " ON CONFLICT (student, kind, course, term, section, graded, timed)"
    " DO UPDATE SET grade = ?6, time = max(time, ?7), turn = ?8, step = ?9"
    f" WHERE (?7, ?8, ?9) >= (time, turn, step) OR (kind = {Kind.ERASE:d} AND (?8, ?9) >= (turn, step))"
)


class Letter(NamedTuple):
    turn: int
    note: bytes  # where it came from and why it failed, as JSON
    value: bytes
    students: Collection[str]  # those that it may be about
    mendable: bool  # whether other settings could make an event of it


class BatchLetters(NamedTuple):
    """The dead letters that go with a batch.

    New messages count their turns from 0. A retry names the letters that it `revives`, and keeps stored turns.
    """

    turns: Longs  # of each event
    letters: Sequence[Letter] = ()
    revives: Sequence[int] = ()


class DeadLetters:
    def __init__(self, database: Database) -> None:
        self._database = database
        with database.transaction():
            self._secret = bytes.fromhex(database.values("meta")["secret"])

    def save(self, events: Events, batch_letters: BatchLetters | None) -> None:
        """Part of a batch's transaction. It sees every batch, wherever its events came from."""
        sql = self._database.sql
        if (
            not (batch_letters and batch_letters.letters)
            and not sql.execute("SELECT 1 FROM letter_students").fetchone()
        ):
            return
        turns, letters, revives = batch_letters or BatchLetters(np.arange(len(events)))
        if not revives:
            first = self._database.values("meta").get("turn", 0)
            turns, letters = turns + first, [letter._replace(turn=letter.turn + first) for letter in letters]
            last = max([int(turns.max(initial=first)), *(letter.turn for letter in letters)])
            self._database.put("meta", {"turn": last + 1})
        self._store(letters)
        self._keep_later_writes(events, turns)
        self._release(revives)

    def unsent(self) -> list[tuple[bytes, bytes | None]]:
        """The note and value of each letter that is to be published. An erasure leaves no value."""
        with self._database.transaction() as sql:
            return sql.execute("SELECT note, value FROM unsent ORDER BY turn").fetchall()

    def mark_sent(self) -> None:
        with self._database.transaction() as sql:
            done = _column(sql, "SELECT turn FROM unsent WHERE turn NOT IN (SELECT turn FROM held)")
            sql.execute("DELETE FROM unsent")
            self._forget_students(done)

    def held(self) -> list[tuple[int, bytes]]:
        """The turn and value of each letter that waits for a retry."""
        with self._database.transaction() as sql:
            return sql.execute("SELECT turn, value FROM held ORDER BY turn").fetchall()

    def __len__(self) -> int:
        with self._database.transaction() as sql:
            return int(sql.execute("SELECT count(*) FROM held").fetchone()[0])

    def expire(self, before: float) -> int:
        """Let go of the letters that came before that time. Gives their number."""
        with self._database.transaction() as sql:
            old = _column(sql, "SELECT turn FROM held WHERE time < ?", before)
            self._release(old)
        return len(old)

    def unforeseen(self, events: Events, turns: Longs) -> set[int]:
        """The letters, read again as `events`, that are about a student whose later writes were not kept."""
        students = self._hashes(events.student.values)[events.student.codes].tolist()
        with self._database.transaction() as sql:
            expected = set(sql.execute("SELECT student, turn FROM letter_students"))
        return {turn for _, turn in set(zip(students, turns.tolist(), strict=True)) - expected}

    def later_writes(self, events: Events, turns: Longs) -> tuple[Events, Longs]:
        """What was written about the students of revived `events` since, in order, with the turn of each."""
        names, since = events.student.values, dict[int, int]()
        hashes = self._hashes(names)
        for student, turn in zip(hashes[events.student.codes].tolist(), turns.tolist(), strict=True):
            since.setdefault(student, turn)
        query = (
            f"SELECT student, turn, kind, time, course, term, grade, section FROM later_writes WHERE student {_AMONG}"
        )
        with self._database.transaction() as sql:
            found = sql.execute(f"{query} ORDER BY turn, step", (_json(since),))
            rows = [row for row in found if row[1] > since[row[0]]]
        name_of = dict(zip(hashes.tolist(), names, strict=True))
        students, later, kinds, times, *text = zip(*rows, strict=True) if rows else [()] * 8
        codes = np.arange(len(rows), dtype=np.int32)
        student, course, term, grade, section = (
            Column(codes, list(values)) for values in (map(name_of.__getitem__, students), *text)
        )
        kind, written = np.array(kinds, np.uint8), np.array(times, np.int64)
        return Events(kind, student, course, term, grade, section, written), np.array(later, np.int64)

    def _store(self, letters: Sequence[Letter]) -> None:
        if not letters:
            return
        sql, now, size = self._database.sql, time.time(), self._database.values("meta").get("held", 0)
        for turn, note, value, students, mendable in letters:
            sql.execute("INSERT INTO unsent VALUES (?, ?, ?)", (turn, note, value))
            about = ((student, turn) for student in self._hashes(students).tolist())
            sql.executemany("INSERT OR IGNORE INTO letter_students VALUES (?, ?)", about)
            if mendable and size + len(value) <= MAX_HELD_BYTES:
                sql.execute("INSERT INTO held VALUES (?, ?, ?)", (turn, now, value))
                size += len(value)
        self._database.put("meta", {"held": size})

    def _keep_later_writes(self, events: Events, turns: Longs) -> None:
        """Keep the events of students whom an earlier letter is about, and carry out their erasures."""
        sql, hashes = self._database.sql, self._hashes(events.student.values)
        query = f"SELECT student, min(turn) FROM letter_students WHERE student {_AMONG} GROUP BY student"
        first = dict(sql.execute(query, (_json(hashes.tolist()),)))
        first_letter = np.array([first.get(student, 2**62) for student in hashes.tolist()], np.int64)
        rows = np.flatnonzero(turns > first_letter[events.student.codes])
        text = (
            [column.values[code] for code in column.codes[rows].tolist()]
            for column in (events.course, events.term, events.section, events.grade)
        )
        students, kinds = hashes[events.student.codes[rows]].tolist(), events.kind[rows].tolist()
        writes, erased = [], []
        numbers = (each.tolist() for each in (events.time[rows], turns[rows], rows))
        for write in zip(students, kinds, *text, *numbers, strict=True):
            student, kind, course, *_, turn, _ = write
            if kind == Kind.ERASE and not course:
                erased += _column(sql, "SELECT turn FROM letter_students WHERE student = ? AND turn < ?", student, turn)
            else:
                writes.append(write)
        sql.executemany(_KEEP_WRITE, writes)
        if erased:
            gone = set(erased)
            unsent = sql.execute("SELECT * FROM unsent")
            self._rewrite("unsent", [(turn, note, None if turn in gone else value) for turn, note, value in unsent])
            self._release(erased)

    def _release(self, turns: Sequence[int]) -> None:
        if turns:
            kept = self._database.sql.execute(f"SELECT * FROM held WHERE turn NOT {_AMONG}", (_json(turns),)).fetchall()
            self._rewrite("held", kept)
            self._database.put("meta", {"held": sum(len(value) for _, _, value in kept)})
            self._forget_students(turns)

    def _rewrite(self, table: str, rows: list[Any]) -> None:
        """Rows that SQLite has moved between pages can leave copies behind. Freeing every page zeroes them all."""
        self._database.sql.execute(f"DELETE FROM {table}")
        self._database.sql.executemany(f"INSERT INTO {table} VALUES (?, ?, ?)", rows)

    def _forget_students(self, turns: Sequence[int]) -> None:
        """Delete whom these letters are about, and the later writes that no other letter comes before."""
        sql = self._database.sql
        students = sql.execute(
            f"SELECT DISTINCT student FROM letter_students WHERE turn {_AMONG}", (_json(turns),)
        ).fetchall()
        sql.execute(f"DELETE FROM letter_students WHERE turn {_AMONG}", (_json(turns),))
        earlier = "SELECT 1 FROM letter_students WHERE student = ?1 AND turn < later_writes.turn"
        sql.executemany(f"DELETE FROM later_writes WHERE student = ?1 AND NOT EXISTS ({earlier})", students)

    def _hashes(self, students: Iterable[str]) -> Longs:
        digests = (blake2b(name.encode(), key=self._secret, digest_size=8).digest() for name in students)
        return np.frombuffer(b"".join(digests), "<i8")


def migrate(sql: sqlite3.Connection) -> None:
    """From format 1, which had other names for two tables, and times in milliseconds."""
    sql.create_function("old_time", 1, lambda time: int(old_times(time)))
    for statement in [
        "DROP INDEX mentions_by_turn",
        "ALTER TABLE mentions RENAME TO letter_students",
        "ALTER TABLE followers RENAME TO later_writes",
        "CREATE INDEX letter_students_by_turn ON letter_students (turn)",
        "UPDATE later_writes SET time = old_time(time)",
    ]:
        sql.execute(statement)


def _column(sql: sqlite3.Connection, query: str, *values: float) -> list[int]:
    return [value for (value,) in sql.execute(query, values)]


def _json(numbers: Iterable[int]) -> str:
    return orjson.dumps(list(numbers)).decode()
