"""The names of the items of stored rules, and of no others.

A view names every item that any one student holds, and a misplaced cell can make a student's id such a name. So a name
is stored only when a rule first uses it, and is deleted when the log has let go of the last such rule. The disk has its
own numbers for that reason. They are never given out twice, so a reader may keep those that it has seen.
"""

import sqlite3
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from rulefeed.engine.kernels.arrays import Flags, Ints
from rulefeed.engine.results import Rules
from rulefeed.engine.vocabulary import Vocabulary

SCHEMA = ["CREATE TABLE items (number INTEGER PRIMARY KEY, name TEXT, unused_since INTEGER)"]


class Decoder(NamedTuple):
    """Turns stored sides into `Rules`. It never changes, so threads may share it."""

    items: Vocabulary
    numbers: Ints  # by number on disk: the number in `items`

    def rules(self, view: str, sides: Ints, counts: Ints) -> Rules:
        return Rules(view, _signed(self.numbers).take(sides), counts, self.items)


def no_items() -> Decoder:
    return Decoder(Vocabulary(), np.zeros(1, np.int32))


def read(sql: sqlite3.Connection, known: Decoder) -> Decoder:
    """All the stored names. Those that are `known` are not read again, and keep their numbers."""
    query = "SELECT coalesce(name, '') FROM items WHERE number >= ? ORDER BY number"
    if not (new := [name for (name,) in sql.execute(query, (len(known.numbers),))]):
        return known
    items = Vocabulary(known.items.names[1:])
    numbers = np.append(known.numbers, items.numbers(new))
    items.hashes()  # They are made on first use, for which two threads must not race.
    return Decoder(items, numbers)


class Encoder:
    """Gives the writer's item numbers as numbers on disk, and stores each name when it is first needed."""

    def __init__(self, sql: sqlite3.Connection, items: Vocabulary) -> None:
        self._sql, self._items = sql, items
        rows = sql.execute("SELECT number, name, unused_since FROM items").fetchall()
        self._last = len(rows)
        self._stored = {name: number for number, name, _ in rows if name is not None}
        self._in_use = np.zeros(len(items), np.int32)  # by item: its number on disk, or 0 if it has none or is unused
        for number, name, unused_since in rows:
            if name is not None and unused_since is None:
                self._in_use[items[name]] = number
        self._either = _signed(self._in_use)

    def sides(self, sides: Ints) -> Ints:
        if new := len(self._items) - len(self._in_use):
            self._in_use = np.append(self._in_use, np.zeros(new, np.int32))
            self._either = _signed(self._in_use)
        encoded = self._either.take(sides)
        if np.count_nonzero(encoded) == np.count_nonzero(sides):
            return encoded
        used = _used(sides, len(self._in_use))
        for item in np.flatnonzero(used & (self._in_use == 0))[1:].tolist():
            if (name := self._items.names[item]) not in self._stored:
                self._stored[name] = self._last = self._last + 1
            self._in_use[item] = self._stored[name]
            self._sql.execute("REPLACE INTO items VALUES (?, ?, NULL)", (self._stored[name], name))
        self._either = _signed(self._in_use)
        return self._either.take(sides)

    def retire(self, current: Iterable[Rules], seq: int) -> None:
        """Note that no delta after `seq` has used a name that the `current` rules lack."""
        is_unused = self._in_use > 0
        for rules in current:
            is_unused &= ~_used(rules.sides, len(is_unused))
        rows = ((seq, number) for number in self._in_use[is_unused].tolist())
        self._sql.executemany("UPDATE items SET unused_since = ? WHERE number = ?", rows)
        self._in_use[is_unused] = 0
        self._either = _signed(self._in_use)

    def forget(self, through: int) -> None:
        """Delete the names that were last used at or before that `seq`."""
        for (name,) in self._sql.execute("SELECT name FROM items WHERE unused_since <= ?", (through,)):
            del self._stored[name]
        self._sql.execute("UPDATE items SET name = NULL, unused_since = NULL WHERE unused_since <= ?", (through,))


def _used(sides: Ints, items: int) -> Flags:
    """By item: whether it is on either side of a rule. The empty item always is."""
    either = np.zeros(2 * items - 1, bool)
    either[sides] = either[0] = True
    either[1:items] |= either[: items - 1 : -1]
    return either[:items]


def _signed(numbers: Ints) -> Ints:
    """A consequent's items are negated, and a negative index counts from the end."""
    return np.concatenate([numbers, -numbers[:0:-1]])
