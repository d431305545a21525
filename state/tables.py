"""Keyed tables of integers: the rules' exact counts, and the summaries.

A table is stored as a row of `parts` that holds all of it, and then one for each batch that changed it. The last value
of a key counts. When the changes outweigh the whole, the writer stores the table whole again.
"""

import sqlite3
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from rulefeed.engine.kernels.arrays import stacked
from rulefeed.engine.rules.counts import NO_ROWS, ExactCounts, Keyed
from rulefeed.state.packing import pack, unpack

SCHEMA = ["CREATE TABLE parts (id INTEGER PRIMARY KEY, name TEXT, whole INTEGER, keys BLOB, rows BLOB)"]

Part = tuple[bytes, bytes]
"""Packed keys, and their packed rows."""

_PART_WEIGHT = 200  # Reading a part takes about as long as reading so many rows.
_LIGHT = 50_000  # rows, which a reader takes in within a few milliseconds


def of_view(view: str) -> list[str]:
    """The names of a view's tables, in the order of `ExactCounts`."""
    return [f"{view}.{table}" for table in ExactCounts._fields]


@dataclass
class _Stored:
    """What one table has on disk. Its weights are in rows."""

    ids: list[int] = field(default_factory=list)
    whole: int = 0
    changes: int = 0
    small_whole: Part | None = None  # its only part, which need not be written again if it comes again


class TableWriter:
    """The first part that it is given of each table must be whole."""

    def __init__(self, sql: sqlite3.Connection) -> None:
        self._sql, self._last = sql, 0
        self._stored: dict[str, _Stored] = {}
        for self._last, name in sql.execute("SELECT id, name FROM parts ORDER BY id"):
            self._stored.setdefault(name, _Stored()).ids.append(self._last)

    def is_due(self, names: Iterable[str]) -> bool:
        """Whether readers would gain if these tables were stored whole."""
        tables = [self._stored[name] for name in names if name in self._stored]
        return sum(table.changes - table.whole for table in tables) > _LIGHT

    def save(self, tables: Mapping[str, Keyed]) -> None:
        for name, (keys, values, whole) in tables.items():
            if not whole and not len(keys):
                continue
            # A summary's key joins two small numbers, so its halves pack into fewer bytes than it does.
            blobs = pack(np.ascontiguousarray(keys, "<i8").view("<i4").reshape(-1, 2)), pack(values)
            stored = self._stored.get(name, _Stored())
            if whole and blobs == stored.small_whole:
                continue
            self._last += 1
            self._sql.execute("INSERT INTO parts VALUES (?, ?, ?, ?, ?)", (self._last, name, whole, *blobs))
            if whole:
                self._delete(name)
                self._stored[name] = _Stored([self._last], len(keys), small_whole=blobs if len(keys) < _LIGHT else None)
            else:
                stored.ids.append(self._last)
                stored.changes, stored.small_whole = stored.changes + len(keys) + _PART_WEIGHT, None

    def keep_only(self, names: Iterable[str]) -> None:
        for name in self._stored.keys() - names:
            self._delete(name)

    def _delete(self, name: str) -> None:
        self._sql.executemany("DELETE FROM parts WHERE id = ?", zip(self._stored.pop(name, _Stored()).ids))


def folded(table: Keyed, parts: Sequence[Keyed]) -> Keyed:
    """A table after these parts, by ascending key. It must have no row of zeros itself."""
    is_there = [np.ones(len(table.keys), bool), *(np.bitwise_or.reduce(part.values, axis=1) != 0 for part in parts)]
    filled = [part for part in (table, *parts) if len(part.keys)] or parts[-1:]
    keys, values = np.concatenate([part.keys for part in filled]), stacked([part.values for part in filled])
    order = np.argsort(keys, kind="stable")
    in_order = keys.take(order)
    is_last = np.append(in_order[1:] != in_order[:-1], True)[: len(keys)]
    kept = order.compress(is_last & np.concatenate(is_there).take(order))
    return Keyed(keys.take(kept), values.take(kept, axis=0), whole=True)


class Table:
    """A table as one batch left it. Its parts are decoded when its rows are first asked for."""

    def __init__(self, rows: Keyed = NO_ROWS, parts: tuple[Part, ...] = ()) -> None:
        self._contents = rows, parts  # They are replaced together, so that threads may share the table.

    def followed_by(self, parts: Iterable[Part]) -> "Table":
        rows, earlier = self._contents
        return Table(rows, (*earlier, *parts))

    def rows(self) -> Keyed:
        """All of them, by ascending key."""
        rows, parts = self._contents
        if parts:
            rows = folded(rows, list(map(_unpacked, parts)))
            self._contents = rows, ()
        return rows


class TableReader:
    """Follows the tables from batch to batch, and reads each part once."""

    def __init__(self) -> None:
        self._tables: dict[str, Table] = {}
        self._last = 0

    def read(self, sql: sqlite3.Connection) -> Mapping[str, Table]:
        rows = sql.execute("SELECT * FROM parts WHERE id > ? ORDER BY id", (self._last,)).fetchall()
        tables = dict(self._tables)
        parts: dict[str, list[Part]] = {}
        for self._last, name, whole, keys, values in rows:
            if whole:
                tables[name], parts[name] = Table(), []
            parts.setdefault(name, []).append((keys, values))
        self._tables = tables | {name: tables[name].followed_by(parts[name]) for name in parts}
        return self._tables


def _unpacked(part: Part) -> Keyed:
    halves, values = (unpack(blob, np.int32) for blob in part)
    return Keyed(np.ascontiguousarray(halves, "<i4").view("<i8").ravel(), values)
