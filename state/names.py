"""The names of courses, terms, sections and grades on disk.

A row has a run of names, from the number `first` on, and a batch adds a row for those that it brought. A name that
nobody holds may be a student's id that came in the wrong column, so it is stored as the empty one. While a blank row
still keeps the time of a drop under it, its keyed hash is stored in a list, to know it by if it comes back.
"""

import sqlite3
from collections.abc import Callable

import numpy as np
import orjson

from rulefeed.engine.records.registers import Structured
from rulefeed.engine.vocabulary import Vocabulary

SCHEMA = ["CREATE TABLE names (kind TEXT, first INTEGER, names BLOB NOT NULL, PRIMARY KEY (kind, first))"]

_DELETED, _HASHED, _SPELLED = range(3)


class StoredNames:
    def __init__(self, sql: sqlite3.Connection, kind: str) -> None:
        self._sql, self._kind = sql, kind
        self.vocabulary = Vocabulary()
        self.hashes: dict[int, str] = {}  # by number, of the names that were read as a hash
        self._forms = np.array([_DELETED])  # by number: how each name is stored
        self._last_row = 0  # A later row has a greater rowid, even if it replaces the earlier ones.

    def load(self) -> Vocabulary:
        """Catch up with the disk. If a name was deleted, or has come back, this gives a new vocabulary."""
        query = "SELECT rowid, first, names FROM names WHERE kind = ? AND rowid > ? ORDER BY rowid"
        for row, first, stored in self._sql.execute(query, (self._kind, self._last_row)):
            if first < len(self.vocabulary):
                self.vocabulary, self.hashes = Vocabulary(), {}
            run, self._last_row = orjson.loads(stored), row
            self.hashes |= {number: name[0] for number, name in enumerate(run, first) if isinstance(name, list)}
            self.vocabulary.extend("" if isinstance(name, list) else name for name in run)
            forms = [_HASHED if isinstance(name, list) else _SPELLED if name else _DELETED for name in run]
            self._forms = np.append(self._forms[:first], forms)
        return self.vocabulary

    def save(self, uses: Structured, keyed_hash: Callable[[str], bytes]) -> bool:
        """Store each name as its `USE` calls for. True if one that was spelled out no longer is."""
        forms = np.where(uses["held"] > 0, _SPELLED, np.where(uses["blank"] > 0, _HASHED, _DELETED))
        forms[0], before, first = _DELETED, self._forms, len(self._forms)
        is_rewritten = not np.array_equal(forms[:first], before)
        if not is_rewritten and first == len(forms):
            return False
        sql, rows = self._sql, []
        (row,) = sql.execute("SELECT coalesce(max(rowid), 0) + 1 FROM names").fetchone()
        if is_rewritten:
            # Rows that SQLite has moved between pages can leave copies behind. Freeing every page zeroes them all.
            rows, first = sql.execute("SELECT rowid, * FROM names WHERE kind != ?", (self._kind,)).fetchall(), 1
            sql.execute("DELETE FROM names")

        def stored(number: int, form: int) -> str | list[str]:
            name = self.vocabulary.names[number]
            if form == _HASHED:
                return [keyed_hash(name).hex() if name else self.hashes[number]]
            return name if form == _SPELLED else ""

        run = [stored(number, form) for number, form in enumerate(forms[first:].tolist(), first)]
        rows.append((row, self._kind, first, orjson.dumps(run)))
        sql.executemany("INSERT INTO names (rowid, kind, first, names) VALUES (?, ?, ?, ?)", rows)
        self._forms = forms
        return bool(((before == _SPELLED) & (forms[: len(before)] != _SPELLED)).any())
