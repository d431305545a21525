"""The state's file: its format, who may open it, and its transactions."""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from threading import Thread
from typing import Any

import orjson

from rulefeed.engine.errors import StateError

FORMAT = 1
_APPLICATION = int.from_bytes(b"RFED")
_SCHEMA = [
    "CREATE TABLE meta (key TEXT PRIMARY KEY, value BLOB NOT NULL) WITHOUT ROWID",
    "CREATE TABLE positions (key TEXT PRIMARY KEY, value BLOB NOT NULL) WITHOUT ROWID",
    "CREATE TABLE names (kind TEXT, first INTEGER, names BLOB NOT NULL, PRIMARY KEY (kind, first))",
    "CREATE TABLE segments (id INTEGER PRIMARY KEY, students BLOB, profiles BLOB, sizes BLOB, rows BLOB, times BLOB)",
    "CREATE TABLE journal (id INTEGER PRIMARY KEY, names BLOB, codes BLOB, times BLOB)",
    "CREATE TABLE horizons (hash BLOB PRIMARY KEY, time INTEGER NOT NULL) WITHOUT ROWID",
    "CREATE TABLE log (first_seq INTEGER PRIMARY KEY, last_seq INTEGER, batch INTEGER, term TEXT, view TEXT,"
    " op BLOB, sides BLOB, counts BLOB)",
    "CREATE TABLE published (view TEXT PRIMARY KEY, seq BLOB, sides BLOB, counts BLOB)",
    "CREATE TABLE unsent (turn INTEGER PRIMARY KEY, note BLOB, value BLOB)",
    "CREATE TABLE held (turn INTEGER PRIMARY KEY, time REAL, value BLOB)",
    "CREATE TABLE mentions (student INTEGER, turn INTEGER, PRIMARY KEY (student, turn)) WITHOUT ROWID",
    "CREATE INDEX mentions_by_turn ON mentions (turn)",
    "CREATE TABLE followers (student, kind, course, term, section, graded, timed, grade, time, turn, step,"
    " PRIMARY KEY (student, kind, course, term, section, graded, timed)) WITHOUT ROWID",
    "CREATE TABLE closing (batch INTEGER, view TEXT, summary BLOB, sides BLOB, counts BLOB)",
    f"PRAGMA application_id = {_APPLICATION}",
    f"PRAGMA user_version = {FORMAT}",
]
_REMEDIES = {
    sqlite3.SQLITE_FULL: "Free some disk space and try again; it is as the last whole batch left it.",
    sqlite3.SQLITE_IOERR: "Check the disk and its free space; it is as the last whole batch left it.",
    sqlite3.SQLITE_NOTADB: "It is not a rulefeed state: name another file.",
    sqlite3.SQLITE_CORRUPT: "Restore it from a backup.",
}


class Database:
    """An open state, or with no path one in memory. A writer holds the lock until it closes or dies."""

    def __init__(self, path: str | os.PathLike[str] | None, *, write: bool) -> None:
        self.name = "in memory" if path is None else os.fspath(path)
        self._checkpoint: Thread | None = None
        self._lock: sqlite3.Connection | None = None
        self._file = file = None if path is None else Path(path).resolve()
        if file and not write and not file.is_file():
            raise StateError(f"There is no state at {self.name}. Make one with `rulefeed replay`.")
        with self._explained():
            if file and write and not file.exists():
                file.touch(0o600)
            self.sql = _connect(f"{file.as_uri()}?mode={'rw' if write else 'ro'}" if file else ":memory:")
            try:
                self._check_format(write)
                if file and write:
                    self._become_writer(file)
            except BaseException:
                self.close()
                raise

    def close(self) -> None:
        self._await_checkpoint()
        self.sql.close()
        if self._lock:
            self._lock.close()

    def delete(self) -> None:
        """Remove the state's files. The writer does so while it still holds the lock."""
        self._await_checkpoint()
        self.sql.close()
        for suffix in ("", "-wal", "-shm", "-lock") if self._file else ():
            with suppress(OSError):
                Path(f"{self._file}{suffix}").unlink()

    def is_blank(self) -> bool:
        """Whether nothing was ever committed."""
        return self.sql.execute("SELECT 1 FROM sqlite_master").fetchone() is None

    def create(self) -> None:
        for statement in _SCHEMA:
            self.sql.execute(statement)

    @contextmanager
    def transaction(self) -> Iterator[sqlite3.Connection]:
        """All of it or none. A reader sees one batch's state throughout."""
        with self._explained(), self.sql:
            self.sql.execute("BEGIN")
            yield self.sql

    def values(self, table: str) -> dict[str, Any]:
        """The contents of `meta` or `positions`."""
        return {key: orjson.loads(value) for key, value in self.sql.execute(f"SELECT key, value FROM {table}")}

    def put(self, table: str, values: dict[str, Any]) -> None:
        """Set keys of `meta` or `positions`. `None` deletes one."""
        for key, value in values.items():
            if value is None:
                self.sql.execute(f"DELETE FROM {table} WHERE key = ?", (key,))
            else:
                self.sql.execute(f"REPLACE INTO {table} VALUES (?, ?)", (key, orjson.dumps(value)))

    def start_checkpoint(self) -> bool:
        """Copy the write-ahead log into the file while the next batch is mined. False if that is under way."""
        if not self._file or (self._checkpoint and self._checkpoint.is_alive()):
            return False
        self._checkpoint = Thread(target=_checkpoint, args=(self._file,), name="rulefeed-checkpoint")
        self._checkpoint.start()
        return True

    def empty_wal(self, wait: float) -> bool:
        """Move the write-ahead log into the file and cut it to nothing. False if a reader is in the way."""
        self._await_checkpoint()
        with self._explained():
            self.sql.execute(f"PRAGMA busy_timeout = {int(wait * 1000)}")
            busy, _, _ = self.sql.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()
            self.sql.execute("PRAGMA busy_timeout = 5000")
        return not busy

    def _await_checkpoint(self) -> None:
        if self._checkpoint:
            self._checkpoint.join()

    def _check_format(self, write: bool) -> None:
        application, version = (
            self.sql.execute(f"PRAGMA {name}").fetchone()[0] for name in ("application_id", "user_version")
        )
        if write and not application and not version and self.is_blank():
            return
        if application != _APPLICATION:
            raise StateError(f"{self.name} is not a rulefeed state. Name another file.")
        if version > FORMAT:
            raise StateError(f"{self.name} has format {version}, and this rulefeed reads {FORMAT}. Upgrade rulefeed.")

    def _become_writer(self, file: Path) -> None:
        """SQLite's own lock on a file beside the state works on every system, and ends with the process."""
        self._lock = _connect(file.with_name(f"{file.name}-lock").as_uri(), timeout=0)
        try:
            self._lock.execute("PRAGMA journal_mode = OFF")
            self._lock.execute("BEGIN EXCLUSIVE")
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode != sqlite3.SQLITE_BUSY:
                raise
            raise StateError(f"Another rulefeed is writing {self.name}. Stop it, or use another state.") from None
        if self.is_blank():
            file.chmod(0o600)
        for pragma in ("page_size = 8192", "journal_mode = WAL", "synchronous = FULL", "secure_delete = ON"):
            self.sql.execute(f"PRAGMA {pragma}")
        self.sql.execute("PRAGMA wal_autocheckpoint = 3000")  # It finishes what `start_checkpoint` has mostly done.
        self.sql.execute(f"PRAGMA journal_size_limit = {2**25}")

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, OSError) as error:
            code = getattr(error, "sqlite_errorcode", 0) & 0xFF
            remedy = _REMEDIES.get(code, "Check that it is open, and that you may write to it and its folder.")
            raise StateError(f"The state {self.name} cannot be used: {error}. {remedy}") from None


def _checkpoint(file: Path) -> None:
    """If it fails, the log still has everything."""
    with suppress(sqlite3.Error), closing(_connect(f"{file.as_uri()}?mode=rw")) as sql:
        sql.execute("PRAGMA wal_checkpoint(PASSIVE)")


def _connect(uri: str, timeout: float = 5) -> sqlite3.Connection:
    return sqlite3.connect(uri, timeout=timeout, uri=True, isolation_level=None, check_same_thread=False)
