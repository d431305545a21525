"""The state's file: who may open it, and its transactions."""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path, PurePath
from typing import Any

import orjson

from rulefeed.engine.errors import StateError

FORMAT = 2
APPLICATION = int.from_bytes(b"RFED")
SCHEMA = [
    "CREATE TABLE meta (key TEXT PRIMARY KEY, value BLOB NOT NULL) WITHOUT ROWID",
    "CREATE TABLE positions (key TEXT PRIMARY KEY, value BLOB NOT NULL) WITHOUT ROWID",
]
_WRITER_PRAGMAS = {
    "page_size": 8192,
    "journal_mode": "WAL",
    "synchronous": "FULL",
    "fullfsync": "ON",  # On macOS a plain fsync leaves the data in the drive's cache. Other systems ignore this.
    "secure_delete": "ON",
    # Only the writer's own connection ever moves the WAL into the file. Before SQLite 3.51.3, a second connection that
    # did so during a commit could corrupt the database.
    "wal_autocheckpoint": 1000,
    "journal_size_limit": 2**25,
}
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
        self.file = file = None if path is None else Path(path).resolve()
        self.is_unlocked = False  # It is read without SQLite's locks, so nothing that a writer does is noticed.
        self._lock: sqlite3.Connection | None = None
        if file and not write and not file.is_file():
            raise StateError(f"There is no state at {self.name}. Make one with `rulefeed replay`.")
        with self._explained():
            if file and write and not file.exists():
                file.touch(0o600)
            self.sql = _connect(f"{uri_of(file)}?mode={'rw' if write else 'ro'}" if file else ":memory:")
            try:
                if file and not write:
                    self._become_reader(file)
                self._check_format(write)
                if file and write:
                    self._become_writer(file)
            except BaseException:
                self.close()
                raise

    def close(self) -> None:
        self.sql.close()
        if self._lock:
            self._lock.close()

    def delete(self) -> None:
        """Remove the state's files. The writer does so while it still holds the lock."""
        self.sql.close()
        for suffix in ("", "-wal", "-shm", "-lock") if self.file else ():
            with suppress(OSError):
                Path(f"{self.file}{suffix}").unlink()

    def copy(self) -> "Database":
        """A copy in memory, which may be written. Nothing of it reaches a disk."""
        copy = Database(None, write=True)
        copy.name = self.name
        with self._explained():
            self.sql.backup(copy.sql)
        return copy

    def format(self) -> int:
        """The version of the format, or 0 if nothing was ever committed."""
        return self._pragma("user_version")

    @contextmanager
    def transaction(self) -> Iterator[sqlite3.Connection]:
        """All of it or none. A reader sees one batch's state throughout. Inside another, it is part of that one."""
        with self._explained():
            if self.sql.in_transaction:
                yield self.sql
            else:
                with self.sql:
                    yield self.sql.execute("BEGIN").connection

    def values(self, table: str) -> dict[str, Any]:
        """The contents of `meta` or `positions`."""
        return {key: orjson.loads(value) for key, value in self.sql.execute(f"SELECT key, value FROM {table}")}

    def meta(self, key: str) -> Any:
        """One value of `meta`, or `None`."""
        row = self.sql.execute("SELECT value FROM meta WHERE key = ?", (key,)).fetchone()
        return row and orjson.loads(row[0])

    def put(self, table: str, values: dict[str, Any]) -> None:
        """Set keys of `meta` or `positions`. `None` deletes one."""
        for key, value in values.items():
            if value is None:
                self.sql.execute(f"DELETE FROM {table} WHERE key = ?", (key,))
            else:
                self.sql.execute(f"REPLACE INTO {table} VALUES (?, ?)", (key, orjson.dumps(value)))

    def empty_wal(self, wait: float) -> bool:
        """Move the write-ahead log into the file and cut it to nothing. False if a reader is in the way."""
        with self._explained():
            self.sql.execute(f"PRAGMA busy_timeout = {int(wait * 1000)}")
            busy = self._pragma("wal_checkpoint(TRUNCATE)")
            self.sql.execute("PRAGMA busy_timeout = 5000")
        return not busy

    def _pragma(self, name: str) -> int:
        return int(self.sql.execute(f"PRAGMA {name}").fetchone()[0])

    def _check_format(self, write: bool) -> None:
        application, version = self._pragma("application_id"), self.format()
        if write and not application and not version and not self.sql.execute("SELECT 1 FROM sqlite_master").fetchone():
            return
        if application != APPLICATION:
            raise StateError(f"{self.name} is not a rulefeed state. Name another file.")
        if version > FORMAT:
            raise StateError(f"{self.name} has format {version}, and this rulefeed reads {FORMAT}. Upgrade rulefeed.")

    def _become_reader(self, file: Path) -> None:
        """SQLite keeps its locks in files beside the state. If it may not make them, a closed state needs none."""
        try:
            self.format()
        except sqlite3.OperationalError as error:
            if _code(error) not in (sqlite3.SQLITE_READONLY, sqlite3.SQLITE_CANTOPEN) or wal_stamp(file):
                raise
            self.sql.close()
            self.sql, self.is_unlocked = _connect(f"{uri_of(file)}?mode=ro&immutable=1"), True

    def _become_writer(self, file: Path) -> None:
        """SQLite's own lock on a file beside the state works on every system, and ends with the process."""
        self._lock = _connect(uri_of(file.with_name(f"{file.name}-lock")), timeout=0)
        try:
            self._lock.execute("PRAGMA journal_mode = OFF")
            self._lock.execute("BEGIN EXCLUSIVE")
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode != sqlite3.SQLITE_BUSY:
                raise
            raise StateError(f"Another rulefeed is writing {self.name}. Stop it, or use another state.") from None
        if not self.format():
            file.chmod(0o600)
        for pragma, value in _WRITER_PRAGMAS.items():
            self.sql.execute(f"PRAGMA {pragma} = {value}")

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, OSError) as error:
            remedy = _REMEDIES.get(_code(error), "Check that it is open, and that you may write to it and its folder.")
            raise StateError(f"The state {self.name} cannot be used: {error}. {remedy}") from None


@contextmanager
def without_zeroing(sql: sqlite3.Connection) -> Iterator[None]:
    """For deleting rules and their counts, which tell of no single student. Zeroing them would double the writes."""
    sql.execute("PRAGMA secure_delete = OFF")
    try:
        yield
    finally:
        sql.execute("PRAGMA secure_delete = ON")


def uri_of(file: PurePath) -> str:
    """SQLite refuses a host in a URI, so a Windows share's host goes into the path, as in file:////host/share/a.db."""
    uri = file.as_uri()
    return uri if uri.startswith("file:///") else uri.replace("file://", "file:////", 1)


def wal_stamp(file: Path) -> tuple[int, int] | None:
    """The size of the write-ahead log and when it last changed, or `None` if it holds nothing."""
    with suppress(FileNotFoundError):
        if (wal := Path(f"{file}-wal").stat()).st_size:
            return wal.st_size, wal.st_mtime_ns
    return None


def _code(error: Exception) -> int:
    """SQLite's primary result code, or 0."""
    return getattr(error, "sqlite_errorcode", 0) & 0xFF


def _connect(uri: str, timeout: float = 5) -> sqlite3.Connection:
    return sqlite3.connect(uri, timeout=timeout, uri=True, isolation_level=None, check_same_thread=False)
