"""The delta log, and copies of the published rules from which it goes on.

The rules as they were published at any `seq` are the last copy before it, with the deltas in between folded in. So the
log is only ever cut at a copy.
"""

import sqlite3
from collections.abc import Iterable, Mapping

import numpy as np
import orjson
import polars as pl

from rulefeed.engine.results import Checkpoint, Deltas, Op, Published, joined
from rulefeed.state.database import without_zeroing
from rulefeed.state.items import Decoder, Encoder
from rulefeed.state.packing import pack, unpack

SCHEMA = [
    "CREATE TABLE log (first_seq INTEGER PRIMARY KEY, last_seq INTEGER, batch INTEGER, term TEXT, time TEXT,"
    " suspended BLOB, view TEXT, op BLOB, sides BLOB, counts BLOB)",
    "CREATE TABLE published (seq INTEGER, batch INTEGER, view TEXT, seqs BLOB, sides BLOB, counts BLOB)",
    "CREATE INDEX published_by_seq ON published (seq, batch)",
]

_PARTS = "SELECT first_seq, last_seq, batch, term, view, op, sides, counts FROM log"


def append(sql: sqlite3.Connection, encoder: Encoder, parts: Iterable[Deltas], checkpoint: Checkpoint) -> None:
    batch = checkpoint.batch, checkpoint.term, checkpoint.time, orjson.dumps(checkpoint.suspended)
    for deltas in parts:
        rules, seqs = deltas.rules, (int(deltas.seq[0]), int(deltas.seq[-1]))
        blobs = deltas.op.data, pack(encoder.sides(rules.sides)), pack(rules.counts)
        sql.execute("INSERT INTO log VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", (*seqs, *batch, rules.view, *blobs))


def save_copy(
    sql: sqlite3.Connection, encoder: Encoder, published: Mapping[str, Published], at: Checkpoint, spacing: int = 0
) -> None:
    """The last copy gives way to this one, unless it came at least `spacing` deltas after the one before it."""
    last, _ = last_copy(sql, at.seq)
    before, _ = last_copy(sql, last - 1)
    if last == at.seq or (before >= start(sql, at) and last - before < spacing):
        with without_zeroing(sql):
            sql.execute("DELETE FROM published WHERE seq = ?", (last,))
    _insert_copy(sql, encoder, published, at)
    encoder.retire((rules for rules, _ in published.values()), at.seq)


def restart(sql: sqlite3.Connection, encoder: Encoder, published: Mapping[str, Published], at: Checkpoint) -> None:
    """Begin the log afresh, from these rules."""
    sql.execute("DELETE FROM log")
    sql.execute("DELETE FROM published")
    _insert_copy(sql, encoder, published, at)


def last_copy(sql: sqlite3.Connection, through: int) -> tuple[int, int]:
    """The `seq` and the batch of the last copy at or before a `seq`. Before the first batch there were no rules."""
    query = "SELECT seq, batch FROM published WHERE seq <= ? ORDER BY seq DESC LIMIT 1"
    return sql.execute(query, (through,)).fetchone() or (0, 0)


def cut(sql: sqlite3.Connection, encoder: Encoder, seq: int) -> None:
    """Let the log begin after `seq`, at which there is a copy."""
    with without_zeroing(sql):
        sql.execute("DELETE FROM log WHERE first_seq <= ?", (seq,))
        sql.execute("DELETE FROM published WHERE seq < ?", (seq,))
    encoder.forget(seq)


def start(sql: sqlite3.Connection, now: Checkpoint) -> int:
    """The earliest `seq` after which the log has every delta."""
    return int(sql.execute("SELECT coalesce(min(first_seq) - 1, ?) FROM log", (now.seq,)).fetchone()[0])


def first_known(sql: sqlite3.Connection, now: Checkpoint) -> int:
    """The earliest `seq` at which the published rules are known. Only a migrated log begins before that."""
    query = "SELECT coalesce(min(seq), ?2) FROM published WHERE seq >= ?1"
    return (begins := start(sql, now)) and int(sql.execute(query, (begins, now.seq)).fetchone()[0])


def batch_after(sql: sqlite3.Connection, now: Checkpoint, seq: int) -> Checkpoint | None:
    """The checkpoint of the first batch that has deltas after `seq`."""
    columns = "last_seq, batch, term, time, suspended"
    query = f"SELECT {columns} FROM log WHERE first_seq >= ? AND last_seq > ? ORDER BY first_seq"
    found = None
    for last_seq, batch, term, time, suspended in (rows := sql.execute(query, (_part_holding(sql, seq + 1), seq))):
        if found and batch != found.batch:
            break
        found = Checkpoint(now.state, last_seq, batch, term, time, tuple(orjson.loads(suspended)))
    rows.close()
    return found


def seq_before_last(sql: sqlite3.Connection, now: Checkpoint, batches: int) -> int:
    """The `seq` after which the last few batches that have deltas begin."""
    seq, seen = now.seq, set()
    for first_seq, batch in (rows := sql.execute("SELECT first_seq, batch FROM log ORDER BY first_seq DESC")):
        seen.add(batch)
        if len(seen) > batches:
            break
        seq = first_seq - 1
    rows.close()
    return seq


def seq_at(sql: sqlite3.Connection, time: str) -> int | None:
    """The last `seq` that was committed by that time, or `None` if the log has none so early.

    A batch from format 1 has no time, and counts as earlier than any.
    """
    query = "SELECT last_seq FROM log WHERE time IS NULL OR time <= ? ORDER BY first_seq DESC LIMIT 1"
    row = sql.execute(query, (time,)).fetchone()
    return row[0] if row else None


def read(sql: sqlite3.Connection, decoder: Decoder, after: int, through: int, view: str | None = None) -> list[Deltas]:
    """The deltas of a span of `seq`, of one view or of all."""
    query = f"{_PARTS} WHERE first_seq BETWEEN ?1 AND ?2 AND last_seq > ?3 AND view = coalesce(?4, view) ORDER BY 1"
    parts = []
    for first, last, batch, term, name, op, sides, counts in sql.execute(
        query, (_part_holding(sql, after + 1), through, after, view)
    ):
        rules = decoder.rules(name, unpack(sides, np.int32), unpack(counts, np.int32))
        deltas = Deltas(rules, np.frombuffer(op, np.uint8), np.arange(first, last + 1), batch, term)
        is_inside = after < first and last <= through
        parts.append(deltas if is_inside else deltas.take(slice(max(after + 1 - first, 0), through + 1 - first)))
    return parts


def published(sql: sqlite3.Connection, decoder: Decoder, seq: int, view: str | None = None) -> dict[str, Published]:
    """The rules as subscribers held them at a `seq`, of one view or of all."""
    copied, _ = last_copy(sql, seq)
    parts: dict[str, list[Deltas]] = {}
    query = "SELECT view, seqs, sides, counts FROM published WHERE seq = ? AND view = coalesce(?, view) ORDER BY rowid"
    for name, seqs, sides, counts in sql.execute(query, (copied, view)):
        rules = decoder.rules(name, unpack(sides, np.int32), unpack(counts, np.int32))
        parts[name] = [Deltas(rules, np.full(len(rules), Op.ADDED, np.uint8), unpack(seqs, np.int64), 0, None)]
    for deltas in read(sql, decoder, copied, seq, view):
        parts.setdefault(deltas.rules.view, []).append(deltas)
    return {name: _folded(deltas) for name, deltas in parts.items()}


def _insert_copy(sql: sqlite3.Connection, encoder: Encoder, published: Mapping[str, Published], at: Checkpoint) -> None:
    for view, (rules, seqs) in published.items():
        blobs = pack(seqs), pack(encoder.sides(rules.sides)), pack(rules.counts)
        sql.execute("INSERT INTO published VALUES (?, ?, ?, ?, ?, ?)", (at.seq, at.batch, view, *blobs))


def _folded(parts: list[Deltas]) -> Published:
    """A rule's last delta counts."""
    rules = joined([part.rules for part in parts])
    stays = np.concatenate([part.op for part in parts]) <= Op.CHANGED
    if len(parts) > 1:
        stays &= pl.Series(rules.ids()).is_last_distinct().to_numpy()
    return Published(rules.take(stays), np.concatenate([part.seq for part in parts])[stays])


def _part_holding(sql: sqlite3.Connection, seq: int) -> int:
    """The first `seq` of the last part that starts at or before `seq`."""
    return int(sql.execute("SELECT coalesce(max(first_seq), 0) FROM log WHERE first_seq <= ?", (seq,)).fetchone()[0])
