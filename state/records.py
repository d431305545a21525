"""Transcripts on disk: a log of segments, and a journal of the latest batches.

A segment packs the whole transcripts of some students, and a student's latest segment is the one that counts. Retiring
a segment deletes it and appends those of its students that have no later one. That is how superseded copies go, oldest
first, and how an erasure reaches every copy.

A batch only appends to the journal the rows that it wrote: a page or two, where a row for each student would dirty a
page each. Reading the journal copies those rows into place, and applies no event. It is folded into segments when it is
long, and whenever a student leaves.
"""

import sqlite3
from collections.abc import Collection

import numpy as np
import orjson
from numpy.typing import ArrayLike

from rulefeed.engine.events import Column, Events, Kind, concatenated
from rulefeed.engine.kernels.arrays import Ints, Longs, grown, where
from rulefeed.engine.records.register_table import Tails
from rulefeed.engine.records.registers import NAMED, ROW, TIMES
from rulefeed.engine.records.transcripts import Touched, Transcripts
from rulefeed.state import segments
from rulefeed.state.names import StoredNames
from rulefeed.state.packing import unpack
from rulefeed.state.segments import COLUMNS, PLACES

SCHEMA = [
    # SQLite keeps the start of a row in a page that it may rearrange, which can leave a copy behind. A page's worth of
    # padding puts all that follows in overflow pages, which never move and are zeroed when the row is deleted.
    f"CREATE TABLE segments (id INTEGER PRIMARY KEY AUTOINCREMENT, padding, {COLUMNS})",
    f"CREATE TABLE journal (id INTEGER PRIMARY KEY AUTOINCREMENT, {COLUMNS})",
    "CREATE TABLE erasures (hash BLOB PRIMARY KEY, time INTEGER NOT NULL) WITHOUT ROWID",
]

_SEGMENT_STUDENTS = 512
_JOURNAL_BATCHES, _JOURNAL_ROWS = 128, 200_000
_IN_JOURNAL = -1
_SECONDS = range(315_532_800, 2**31)  # From 1980 to 2038, as format 1 may have stored them.


class RecordReader:
    """Reads the transcripts of all students, or `only` of some, and then follows later batches. It runs no kernel."""

    def __init__(self, sql: sqlite3.Connection, only: Collection[str] | None = None) -> None:
        self.transcripts = Transcripts()
        self._sql, self._only = sql, None if only is None else set(only)
        self._names = {kind: StoredNames(sql, kind) for kind in NAMED}
        self._segments: dict[int, Ints] = {}  # the students of each, oldest first
        self._latest = np.zeros(1, np.int64)  # by student: the segment that counts, or `_IN_JOURNAL`, or 0 for none
        self._last_read = {"segments": 0, "journal": 0}
        self._journal_rows: list[int] = []  # of each of its batches

    def read(self) -> Transcripts:
        """Bring `transcripts` up to date, in place. Call it inside a transaction."""
        transcripts = self.transcripts
        transcripts.courses, transcripts.terms, transcripts.sections, transcripts.grades = (
            names.load() for names in self._names.values()
        )
        uncovered = self._forget_what_was_deleted()
        pieces = [piece for table in self._last_read for piece in self._read_on(table)]
        gone = uncovered[self._latest[uncovered] == 0]
        for part, table in enumerate((transcripts, transcripts.profiles)):
            table.registers.size[gone] = 0
            table.overwrite([piece[part] for piece in pieces])
        for student in gone.tolist():
            transcripts.students.forget(student)
        return transcripts

    def _forget_what_was_deleted(self) -> Ints:
        """Gives the students whose latest rows are no longer where they were read. Those who stay have later ones."""
        deleted = list(self._segments.keys() - {number for (number,) in self._sql.execute("SELECT id FROM segments")})
        for number in deleted:
            del self._segments[number]
        query = "SELECT 1 FROM journal WHERE id = ?"
        if self._journal_rows and not self._sql.execute(query, (self._last_read["journal"],)).fetchone():
            deleted.append(_IN_JOURNAL)
            self._journal_rows = []
        uncovered = where(np.isin(self._latest, deleted)) if deleted else np.zeros(0, np.int32)
        self._latest[uncovered] = 0
        return uncovered

    def _read_on(self, table: str) -> list[tuple[Tails, Tails]]:
        """The attempts and attributes of each later row of a table. All of the journal is later than any segment."""
        query, values = f"SELECT id, {COLUMNS} FROM {table} WHERE id > ?", list[int | bytes]([self._last_read[table]])
        if self._only is not None and len(self._only) == 1:  # SQLite can tell which rows may have the student.
            query += " AND instr(students, ?)"
            values += map(orjson.dumps, self._only)
        pieces = []
        for number, *columns in self._sql.execute(f"{query} ORDER BY id", values):
            pieces.append(segments.decoded(self.transcripts, columns, self._only))
            self._note(table, number, *pieces[-1])
        return pieces

    def _note(self, table: str, number: int, attempts: Tails, attributes: Tails) -> None:
        self._last_read[table], self._latest = number, grown(self._latest, len(self.transcripts.students))
        if table == "journal":
            self._latest[attempts.students] = _IN_JOURNAL
            self._journal_rows.append(len(attempts.rows) + len(attributes.rows))
        else:
            self._segments[number], self._latest[attempts.students] = attempts.students, number


def read_transcripts(sql: sqlite3.Connection, students: Collection[str] | None = None) -> Transcripts:
    """The records of these students, or of all, inside a transaction."""
    return RecordReader(sql, students).read()


class StoredRecords(RecordReader):
    """Loads the transcripts when it is made, and then keeps the disk in step with them.

    The names of `spared` courses stay on disk even while nobody holds them.
    """

    def __init__(self, sql: sqlite3.Connection, secret: bytes, spared: Collection[str] = ()) -> None:
        super().__init__(sql)
        self._spared = spared
        self.read()
        self.transcripts.secret = secret
        self.transcripts.erasures = dict(sql.execute("SELECT hash, time FROM erasures"))
        self.transcripts.hashed_names = {
            (kind, digest): number for kind, names in self._names.items() for number, digest in names.hashes.items()
        }

    def store(self, touched: Touched, events: int, backfill: bool) -> bool:
        """Store what so many events did. True if they deleted something that must leave the write-ahead log as well."""
        transcripts, students = self.transcripts, touched.students
        self._sql.executemany("REPLACE INTO erasures VALUES (?, ?)", touched.erasures.items())
        self._latest = grown(self._latest, len(transcripts.students))
        is_held = transcripts.held(students)
        leaving = np.append(touched.erased, students[~is_held])
        leaving, staying = leaving[self._latest[leaving] != 0], students[is_held]
        # A backfill's students return in its next batches, so it waits until the journal outweighs the records.
        most = _JOURNAL_ROWS + (2 * transcripts.registers.size.sum() if backfill else 0)
        if len(leaving) or len(self._journal_rows) >= _JOURNAL_BATCHES or sum(self._journal_rows) + events > most:
            self._latest[students] = _IN_JOURNAL
            self._fold(leaving)
        elif len(staying):
            self._append("journal", transcripts.written(staying), transcripts.profiles.written(staying))
        return self._save_names() or len(touched.erased) > 0

    def save_all(self) -> None:
        """Store every student afresh."""
        everyone = self.transcripts.everyone()
        self._latest = np.where(self.transcripts.held(everyone), _IN_JOURNAL, 0)
        self._fold(everyone)
        self._save_names()

    def _save_names(self) -> bool:
        uses, courses = self.transcripts.name_uses(), self.transcripts.courses
        uses["course"]["held"][[courses.get(name, 0) for name in self._spared]] += 1
        return sum(names.save(uses[kind], self.transcripts.keyed_hash) for kind, names in self._names.items()) > 0

    def _fold(self, leaving: Ints) -> None:
        """Write the journal's students as segments, and retire every segment that holds one who is leaving."""
        self._sql.execute("DELETE FROM journal")
        self._journal_rows = []
        changed = where(self._latest == _IN_JOURNAL)
        self._latest[changed] = 0
        due = [changed[self.transcripts.held(changed)]]
        if len(leaving):
            leaves = np.bincount(leaving, minlength=len(self._latest))
            due += [self._retire(number) for number, held in list(self._segments.items()) if leaves[held].any()]
        # Keep at most two copies of a student on average. Rewriting no more than have changed spreads the work.
        copies, spare = sum(map(len, [changed, *self._segments.values()])), len(changed)
        while spare > 0 and self._segments and copies > 2 * len(self.transcripts.students):
            number, members = next(iter(self._segments.items()))
            due.append(self._retire(number))
            copies, spare = copies - len(members), spare - len(due[-1])
        students = np.concatenate(due)
        for start in range(0, len(students), _SEGMENT_STUDENTS):
            members = students[start : start + _SEGMENT_STUDENTS]
            tables, nothing = (self.transcripts, self.transcripts.profiles), np.zeros(len(members), np.int32)
            self._append("segments", *(table.tails(members, nothing) for table in tables))

    def _retire(self, number: int) -> Ints:
        """Delete a segment. Gives those of its students who have no later one."""
        self._sql.execute("DELETE FROM segments WHERE id = ?", (number,))
        students = self._segments.pop(number)
        return students.compress(self._latest[students] == number)

    def _append(self, table: str, attempts: Tails, attributes: Tails) -> None:
        padding = "zeroblob((SELECT page_size FROM pragma_page_size)), " * (table == "segments")
        values = segments.encoded(self.transcripts, attempts, attributes)
        cursor = self._sql.execute(f"INSERT INTO {table} VALUES (NULL, {padding}{PLACES})", values)
        self._note(table, cursor.lastrowid or 0, attempts, attributes)


def migrate(sql: sqlite3.Connection) -> None:
    """From format 1, whose journal held events, whose attributes had no terms, and whose times were in milliseconds."""
    old_segments = sql.execute("SELECT students, profiles, sizes, rows, times FROM segments ORDER BY id").fetchall()
    journal = [_old_events(*row) for row in sql.execute("SELECT names, codes, times FROM journal ORDER BY id")]
    erasures = [(key, int(old_times(time))) for key, time in sql.execute("SELECT hash, time FROM horizons").fetchall()]
    for statement in [*(f"DROP TABLE {table}" for table in ("segments", "journal", "horizons")), *SCHEMA]:
        sql.execute(statement)
    sql.executemany("INSERT INTO erasures VALUES (?, ?)", erasures)
    (secret,) = sql.execute("SELECT value FROM meta WHERE key = 'secret'").fetchone()
    records = StoredRecords(sql, bytes.fromhex(orjson.loads(secret)))
    transcripts, attempts, attributes = records.transcripts, [], []
    for names, profiles, sizes, rows, times in old_segments:
        students = transcripts.numbered(orjson.loads(names))
        sizes, rows, times = unpack(sizes, np.int32), segments.structured(rows, ROW), segments.structured(times, TIMES)
        moments = times.view(np.int64)
        moments[:] = old_times(moments)
        attempts.append(Tails(students, np.zeros_like(sizes), sizes, rows, times if moments.any() else None))
        attributes.append(_old_attributes(transcripts, students, orjson.loads(profiles)))
    transcripts.overwrite(attempts)
    transcripts.profiles.overwrite(attributes)
    events = concatenated(journal)
    transcripts.apply(events, *transcripts.register(events))
    records.save_all()


def old_times(stored: ArrayLike) -> Longs:
    """In microseconds. Format 1 took every number for milliseconds, so it stored a time in seconds as early in 1970."""
    times = np.asarray(stored, np.int64)
    return times * np.where((times >= _SECONDS.start) & (times < _SECONDS.stop), 10**6, 10**3)


def _old_events(values: bytes, codes: bytes, times: bytes) -> Events:
    kind, *columns = unpack(codes, np.int32).T
    student, course, term, grade, section = map(Column, columns, orjson.loads(values))
    term = Column(np.where(kind == Kind.PROFILE, len(term.values), term.codes), [*term.values, ""])
    return Events(kind.astype(np.uint8), student, course, term, grade, section, old_times(unpack(times, np.int64)))


def _old_attributes(transcripts: Transcripts, students: Ints, stored: dict[str, list[list[str | int]]]) -> Tails:
    """`stored` has by attribute each student's value and its time."""
    rows = np.zeros((len(students), len(stored)), ROW)
    times = np.zeros(rows.shape, TIMES)
    for at, (name, (values, written)) in enumerate(stored.items()):
        rows["course"][:, at] = transcripts.profiles.attributes[name]
        rows["grade"][:, at] = transcripts.profiles.pairs.numbers(
            [f"{name}={value}" if value else "" for value in values]
        )
        times["grade"][:, at] = old_times(written)
    is_kept = (rows["grade"] > 0) | (times["grade"] > 0)
    sizes = is_kept.sum(axis=1, dtype=np.int32)
    return Tails(students, np.zeros_like(sizes), sizes, rows[is_kept], times[is_kept] if times["grade"].any() else None)
