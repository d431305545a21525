"""The names of courses, terms, sections and grades on disk.

A row has a run of names, from the number `first` on, and a batch adds a row for those that it brought. A name that
nobody holds is stored as the empty one, since it may be a student's id that came in the wrong column.
"""

import sqlite3

import numpy as np
import orjson

from rulefeed.engine.kernels.arrays import Flags
from rulefeed.engine.vocabulary import Vocabulary

SCHEMA = ["CREATE TABLE names (kind TEXT, first INTEGER, names BLOB NOT NULL, PRIMARY KEY (kind, first))"]


class StoredNames:
    def __init__(self, sql: sqlite3.Connection, kind: str) -> None:
        self._sql, self._kind = sql, kind
        self.vocabulary = Vocabulary()
        self._is_stored = np.zeros(1, bool)  # by number
        self._last_row = 0  # A later row has a greater rowid, even if it replaces the earlier ones.

    def load(self) -> Vocabulary:
        """Catch up with the disk. If a name was deleted, or has come back, this gives a new vocabulary."""
        query = "SELECT rowid, first, names FROM names WHERE kind = ? AND rowid > ? ORDER BY rowid"
        for row, first, stored in self._sql.execute(query, (self._kind, self._last_row)):
            self._last_row = row
            if first < len(self.vocabulary):
                self.vocabulary = Vocabulary()
            self.vocabulary.extend(names := orjson.loads(stored))
            self._is_stored = np.append(self._is_stored[:first], np.array(names, bool))
        return self.vocabulary

    def save(self, wanted: Flags) -> bool:
        """Leave on disk just the `wanted` names. True if that deleted any."""
        names, stored, first = self.vocabulary.names, self._is_stored, len(self._is_stored)
        wanted = np.append(False, wanted[1:])
        is_rewritten = not np.array_equal(wanted[:first], stored)
        if not is_rewritten and first == len(names):
            return False
        sql = self._sql
        (row,) = sql.execute("SELECT coalesce(max(rowid), 0) + 1 FROM names").fetchone()
        rows = []
        if is_rewritten:
            # Rows that SQLite has moved between pages can leave copies behind. Freeing every page zeroes them all.
            rows, first = sql.execute("SELECT rowid, * FROM names WHERE kind != ?", (self._kind,)).fetchall(), 1
            sql.execute("DELETE FROM names")
        run = [name * is_wanted for name, is_wanted in zip(names[first:], wanted[first:].tolist(), strict=True)]
        rows.append((row, self._kind, first, orjson.dumps(run)))
        sql.executemany("INSERT INTO names (rowid, kind, first, names) VALUES (?, ?, ?, ?)", rows)
        self._is_stored = wanted
        return bool((stored & ~wanted[: len(stored)]).any())
