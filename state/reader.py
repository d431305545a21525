"""The one way to read a state, while it is written or not. It neither mines nor trails the writer."""

import os
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np

from rulefeed.engine.errors import StateError
from rulefeed.engine.records.attempts import AttemptTable
from rulefeed.engine.records.transcripts import Transcripts
from rulefeed.engine.results import Checkpoint, Deltas, Op, Published
from rulefeed.engine.settings import Settings
from rulefeed.state import items, log, meta, schema, tables
from rulefeed.state.database import FORMAT, Database, wal_stamp
from rulefeed.state.meta import BatchReport
from rulefeed.state.names import StoredNames
from rulefeed.state.records import RecordReader, StoredRecords, read_transcripts
from rulefeed.state.snapshot import Snapshot as Snapshot
from rulefeed.state.snapshot import SummaryTables


class Reader:
    """Opens a state read-only, for one thread at a time. Each call sees whole batches, and holds nothing afterwards.

    A state of format 1 is read from a copy in memory, which is migrated as a writer would migrate the file.
    """

    _current: Snapshot | None
    _decoder: items.Decoder
    _tables: tables.TableReader
    _records: RecordReader

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self._path, self._file = path, Path(path).resolve()
        self._open()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._database.close()

    @contextmanager
    def transaction(self) -> Iterator[Database]:
        """Calls inside it see the same batch. Keep it short: an erasure cannot leave the WAL meanwhile."""
        if not self._database.sql.in_transaction:
            self._follow_file()
        with self._database.transaction():
            yield self._database
        if self._database.is_unlocked and _stamp(self._file).written != self._stamp.written:
            raise StateError(f"{self._database.name} was written while it was being read. Try again.")

    def current(self) -> Snapshot:
        """The state after its last batch. Only later batches are read, and without any it is the same object."""
        with self.transaction() as database:
            checkpoint = meta.checkpoint(database)
            if self._current is None or self._current.checkpoint != checkpoint:
                if database.meta("facts") is None:
                    _count(database)
                self._current = self._read_on(database, checkpoint)
        return self._current

    def transcripts(self, students: Collection[str] | None = None) -> Transcripts:
        """A copy of the records of some students, or of all with their erasures, so that events can be tried on it."""
        with self.transaction() as database:
            if students is not None:
                return read_transcripts(database.sql, students)
            return StoredRecords(database.sql, bytes.fromhex(database.meta("secret"))).transcripts

    def followed_transcripts(self) -> Transcripts:
        """The same object each time, which later batches update in place. Nothing else may change it."""
        with self.transaction():
            return self._records.read()

    @property
    def settings(self) -> Settings:
        with self.transaction() as database:
            return meta.settings(database)

    @property
    def views(self) -> tuple[str, ...]:
        """The views whose rules have been published."""
        with self.transaction() as database:
            return tuple(database.meta("views"))

    @property
    def reading(self) -> dict[str, Any] | None:
        """The options by which its records were read, if it remembers any."""
        with self.transaction() as database:
            remembered: dict[str, Any] | None = database.meta("reading")
        return remembered

    def checkpoint(self) -> Checkpoint:
        with self.transaction() as database:
            return meta.checkpoint(database)

    def positions(self) -> dict[str, Any]:
        with self.transaction() as database:
            return database.values("positions")

    def batch_report(self) -> BatchReport | None:
        with self.transaction() as database:
            stored = database.meta("report")
        return BatchReport(*stored) if stored else None

    def published(self, seq: int | None = None, view: str | None = None) -> dict[str, Published]:
        """By view, the rules as subscribers hold them now, or as they did at a `seq` that the log reaches."""
        with self.transaction() as database:
            sql, now = database.sql, meta.checkpoint(database)
            if seq is not None and not (first := log.first_known(sql, now)) <= seq <= now.seq:
                raise StateError(f"The log of {database.name} has the rules from seq {first} to {now.seq}, not {seq}.")
            return log.published(sql, self._items(), now.seq if seq is None else seq, view)

    def snapshot(self) -> tuple[list[Deltas], Checkpoint]:
        """The published rules as one batch of additions, each with the `seq` of its last delta, in that order."""
        with self.transaction():
            now, published = self.checkpoint(), self.published()
        parts = [
            Deltas(rules, np.full(len(seq), Op.ADDED, np.uint8), seq, now.batch, now.term).take(np.argsort(seq))
            for rules, seq in published.values()
        ]
        return [part for part in parts if len(part)], now

    def after(self, seq: int) -> Iterator[tuple[list[Deltas], Checkpoint]]:
        """Each batch that has deltas after `seq`, with its checkpoint, up to the end of the log."""
        while True:
            with self.transaction() as database:
                sql, now = database.sql, meta.checkpoint(database)
                if not (first := log.start(sql, now)) <= seq <= now.seq:
                    raise StateError(
                        f"The log of {database.name} can go on after seq {first} to {now.seq}, not {seq}. "
                        "Subscribe without `after` to start from the current rules."
                    )
                if not (checkpoint := log.batch_after(sql, now, seq)):
                    return
                parts = log.read(sql, self._items(), seq, checkpoint.seq)
            seq = checkpoint.seq
            yield parts, checkpoint

    def seq_at(self, time: str) -> int:
        """The last `seq` that had been committed by a time, which is written as a checkpoint's is."""
        with self.transaction() as database:
            seq = log.seq_at(database.sql, time)
            if seq is None and log.start(database.sql, meta.checkpoint(database)):
                raise StateError(f"The log of {database.name} does not reach back to {time}. Raise `log_limit`.")
        return seq or 0

    def seq_before_last(self, batches: int) -> int:
        """The `seq` after which the last few batches that have deltas begin."""
        with self.transaction() as database:
            return log.seq_before_last(database.sql, meta.checkpoint(database), batches)

    def _read_on(self, database: Database, checkpoint: Checkpoint) -> Snapshot:
        facts, stored = database.meta("facts"), self._tables.read(database.sql)
        names = {kind: StoredNames(database.sql, kind).load().names for kind in ("course", "term")}
        is_stored = database.meta("summarised")
        summaries = partial(SummaryTables, stored, names) if is_stored else partial(_summarised, self._file)
        return Snapshot(checkpoint, meta.settings(database), facts, stored, self._items(), cache(summaries))

    def _items(self) -> items.Decoder:
        self._decoder = items.read(self._database.sql, self._decoder)
        return self._decoder

    def _open(self) -> None:
        self._stamp = _stamp(self._file)
        self._database = opened = Database(self._path, write=False)
        self._is_frozen = opened.is_unlocked  # It does not show what a writer does from now on.
        try:
            with opened.transaction():
                if opened.format() < FORMAT or opened.meta("facts") is None:
                    self._database, self._is_frozen = opened.copy(), True
            if self._database.format() < FORMAT:
                schema.migrate(self._database)
        except BaseException:
            opened.close()
            raise
        if self._database is not opened:
            opened.close()
        self._current, self._decoder, self._tables = None, items.no_items(), tables.TableReader()
        self._records = RecordReader(self._database.sql)

    def _follow_file(self) -> None:
        """Notice that the file has gone, or that a writer has changed one that is read from a copy or without locks."""
        stamp = _stamp(self._file)
        if stamp.inode != self._stamp.inode:
            raise StateError(f"The state {self._database.name} has been removed or replaced since it was opened.")
        if self._is_frozen and stamp != self._stamp:
            self._database.close()
            self._open()


class _Stamp(NamedTuple):
    """What shows that a state's files have changed."""

    inode: int | None = None
    written: int | None = None
    wal: tuple[int, int] | None = None


def _stamp(file: Path) -> _Stamp:
    try:
        status = file.stat()
    except OSError:
        return _Stamp()
    return _Stamp(status.st_ino, status.st_mtime_ns, wal_stamp(file))


def _count(copy: Database) -> None:
    """Give a copy the exact counts and summaries that its file will have once a writer has opened it."""
    from rulefeed.state.writer import Writer  # Only this needs the engine, which is slow to import.

    Writer(copy, Settings(), (), shared=True).count_without_a_batch()


def _summarised(file: Path) -> SummaryTables:
    with Reader(file) as reader, reader.transaction():
        settings, transcripts = reader.settings, reader.transcripts()
    table = AttemptTable(settings, transcripts, graded=False)
    return SummaryTables.counted(table, table.everyone())
