"""Transcripts on disk: a log of segments, and a journal of the latest events.

A segment packs the whole transcripts of some students, and a student's latest segment is the one that counts.
Retiring a segment deletes it and appends those of its students that have no later one. That is how superseded
copies go, oldest first, and how an erasure reaches every copy.

A small batch only appends its events to the journal: a page or two, where a row per student would dirty a page
each. The journal is folded into segments when it is long, and whenever a student leaves.
"""

import sqlite3

import numpy as np
import orjson

from rulefeed.engine.events import Column, Events, concatenated
from rulefeed.engine.kernels.arrays import Ints, distinct, grown, offsets
from rulefeed.engine.records.profiles import Profiles
from rulefeed.engine.records.transcripts import Registers, Touched, Transcripts
from rulefeed.engine.vocabulary import Roster
from rulefeed.state.names import StoredNames
from rulefeed.state.packing import pack, unpack

SCHEMA = [
    "CREATE TABLE segments (id INTEGER PRIMARY KEY, students BLOB, profiles BLOB, sizes BLOB, rows BLOB, times BLOB)",
    "CREATE TABLE journal (id INTEGER PRIMARY KEY, names BLOB, codes BLOB, times BLOB)",
    "CREATE TABLE horizons (hash BLOB PRIMARY KEY, time INTEGER NOT NULL) WITHOUT ROWID",
]

_SEGMENT = 512  # students
_JOURNAL_BATCHES, _JOURNAL_EVENTS = 128, 50_000
_SLOW_TO_READ = 2_000_000  # events, which take about a third of a second


class StoredRecords:
    """Loads the transcripts when it is made, and then keeps the disk in step with them."""

    def __init__(self, sql: sqlite3.Connection, secret: bytes) -> None:
        self._sql = sql
        self._names = [StoredNames(sql, kind) for kind in ("course", "term", "grade", "section")]
        self._segments: dict[int, Ints] = {}  # oldest first
        students, profiles = Roster(), Profiles()
        sizes, rows, times = [], [np.zeros((0, 5), np.int32)], [np.zeros((0, 2), np.int64)]
        for number, names, attributes, *blobs in sql.execute("SELECT * FROM segments ORDER BY id"):
            self._segments[number] = students.numbers(orjson.loads(names))
            profiles.unpack(self._segments[number], orjson.loads(attributes))
            sizes.append(unpack(blobs[0], np.int32))
            rows.append(unpack(blobs[1], np.int32))
            times.append(unpack(blobs[2], np.int64))

        self._latest, start = np.zeros((2, len(students)), np.int64)
        size, end = np.zeros(len(students), np.int32), 0
        for (number, members), lengths in zip(self._segments.items(), sizes, strict=True):
            starts = end + offsets(lengths)
            self._latest[members], start[members], size[members], end = (
                number,
                starts[:-1],
                lengths,
                starts[-1],
            )
        self._copies = sum(map(len, self._segments.values()))
        self._next = max(self._segments, default=0) + 1
        registers = Registers(np.empty((end, 5), np.int32), np.empty((end, 2), np.int64), start, size)
        np.concatenate(rows, out=registers.rows)
        np.concatenate(times, out=registers.times)
        courses, terms, grades, sections = (names.load() for names in self._names)
        horizons = dict(sql.execute("SELECT hash, time FROM horizons"))
        self.transcripts = Transcripts(
            registers, students, courses, terms, grades, sections, secret, horizons, profiles
        )

        journal = [_events(*row) for row in sql.execute("SELECT names, codes, times FROM journal ORDER BY id")]
        self._journal: list[Ints] = []  # the students of its batches
        self._journal_batches, self._journal_events = len(journal), sum(map(len, journal))
        if journal:
            self._journal.append(self.transcripts.add(concatenated(journal)).students)

    def save(self, events: Events, touched: Touched, backfill: bool) -> None:
        for names in self._names:
            names.save()
        self._sql.executemany("REPLACE INTO horizons VALUES (?, ?)", touched.horizons.items())
        self._journal.append(touched.students)
        self._journal_batches += 1
        self._journal_events += len(events)
        leaving = np.append(touched.erased, touched.students[~self.transcripts.held(touched.students)])
        # A backfill's students return in its next batches, so it waits until the journal outweighs the records.
        most = _JOURNAL_EVENTS + 2 * backfill * self.transcripts.registers.size.sum()
        if len(leaving) or self._journal_batches > _JOURNAL_BATCHES or self._journal_events > most:
            self._fold(leaving)
        else:
            values = orjson.dumps([column.values for column in events.columns])
            codes = np.array([events.kind, *(column.codes for column in events.columns)]).T
            self._sql.execute("INSERT INTO journal VALUES (NULL, ?, ?, ?)", (values, pack(codes), pack(events.time)))

    def settle(self) -> None:
        """Fold a journal that a backfill left so long that every reader would wait for it."""
        if self._journal_events > _SLOW_TO_READ:
            self._fold(np.zeros(0, np.int32))

    def _fold(self, leaving: Ints) -> None:
        """Write the journal's students as segments, and retire every segment that holds one who is leaving."""
        self._sql.execute("DELETE FROM journal")
        size = self.transcripts.registers.size
        changed = distinct(np.concatenate(self._journal))
        self._journal, self._journal_batches, self._journal_events = [], 0, 0
        self._latest = grown(self._latest, len(size))
        self._latest[changed] = 0
        due = [changed[self.transcripts.held(changed)]]
        if len(leaving):
            leaves = np.bincount(leaving, minlength=len(size))
            due += [self._retire(number) for number, held in list(self._segments.items()) if leaves[held].any()]
        spare = len(changed)  # Rewriting no more than this spreads the work over later batches.
        while spare > 0 and self._segments and self._copies + len(changed) > 2 * len(self.transcripts.students):
            due.append(self._retire(next(iter(self._segments))))
            spare -= len(due[-1])
        students = np.concatenate(due)
        for start in range(0, len(students), _SEGMENT):
            self._append(students[start : start + _SEGMENT])

    def _retire(self, number: int) -> Ints:
        self._sql.execute("DELETE FROM segments WHERE id = ?", (number,))
        students = self._segments.pop(number)
        self._copies -= len(students)
        return students.compress(self._latest[students] == number)

    def _append(self, students: Ints) -> None:
        rows, times, _, sizes = self.transcripts.of(students)
        names = orjson.dumps(list(map(self.transcripts.students.names.__getitem__, students.tolist())))
        profiles = orjson.dumps(self.transcripts.profiles.packed(students))
        values = self._next, names, profiles, pack(sizes), pack(rows), pack(times)
        self._sql.execute("INSERT INTO segments VALUES (?, ?, ?, ?, ?, ?)", values)
        self._segments[self._next], self._latest[students] = students, self._next
        self._copies += len(students)
        self._next += 1


def _events(values: bytes, codes: bytes, times: bytes) -> Events:
    """A batch of the journal."""
    kind, *columns = unpack(codes, np.int32).T
    student, course, term, grade, section = map(Column, columns, orjson.loads(values))
    return Events(kind.astype(np.uint8), student, course, term, grade, section, unpack(times, np.int64))
