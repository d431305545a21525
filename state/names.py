"""Vocabularies on disk. They only grow, so a batch stores just the names that it added."""

import sqlite3

import orjson

from rulefeed.engine.vocabulary import Vocabulary

SCHEMA = ["CREATE TABLE names (kind TEXT, first INTEGER, names BLOB NOT NULL, PRIMARY KEY (kind, first))"]


class StoredNames:
    def __init__(self, sql: sqlite3.Connection, kind: str) -> None:
        self._sql, self._kind = sql, kind
        self.vocabulary = Vocabulary()
        self._stored = 1

    def load(self) -> Vocabulary:
        """Catch up with the disk."""
        query = "SELECT names FROM names WHERE kind = ? AND first >= ? ORDER BY first"
        for (names,) in self._sql.execute(query, (self._kind, self._stored)):
            self.vocabulary.numbers(orjson.loads(names))
        self._stored = len(self.vocabulary)
        return self.vocabulary

    def save(self) -> None:
        if new := self.vocabulary.names[self._stored :]:
            self._sql.execute("INSERT INTO names VALUES (?, ?, ?)", (self._kind, self._stored, orjson.dumps(new)))
            self._stored += len(new)
