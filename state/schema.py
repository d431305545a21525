"""The tables of a new state, and the migration of a state of format 1."""

import sqlite3

import numpy as np
import orjson

from rulefeed.engine.findings.fields import NAME as FINDINGS
from rulefeed.engine.views import DEFAULT_VIEWS
from rulefeed.state import database, dead_letters, items, log, names, records, tables
from rulefeed.state.database import APPLICATION, FORMAT, Database
from rulefeed.state.packing import unpack


def create(sql: sqlite3.Connection) -> None:
    for module in (database, names, records, dead_letters, items, log, tables):
        _execute(sql, module.SCHEMA)
    _execute(sql, [f"PRAGMA application_id = {APPLICATION}", f"PRAGMA user_version = {FORMAT}"])


def migrate(state: Database) -> None:
    """From format 1, all of it or none. The rules' exact counts and the summaries come with the next batch."""
    with state.transaction() as sql:
        sql.execute("DROP TABLE closing")
        _execute(sql, [*items.SCHEMA, *tables.SCHEMA])
        _migrate_items(sql)
        records.migrate(sql)
        dead_letters.migrate(sql)
        _migrate_log(sql, state.meta("snapshot"))
        state.put("meta", {"report": state.meta("pulse"), "pulse": None, "snapshot": None})
        sql.execute(f"PRAGMA user_version = {FORMAT}")


def views_to_keep(state: Database) -> tuple[str, ...]:
    """The state's views. One that had the default views of format 1 takes those of today with its next batch."""
    views = tuple(state.meta("views"))
    is_migrating = state.meta("facts") is None and state.meta("report") is not None
    return DEFAULT_VIEWS if is_migrating and set(views) == set(DEFAULT_VIEWS) - {FINDINGS} else views


def _migrate_items(sql: sqlite3.Connection) -> None:
    """Format 1 kept the name of every item. Those that rules use keep their numbers, and the others are deleted."""
    rows = sql.execute("SELECT names FROM names WHERE kind = 'item' ORDER BY first")
    item_names = [name for (listed,) in rows for name in orjson.loads(listed)]
    is_used = np.zeros(len(item_names) + 1, bool)
    for (sides,) in sql.execute("SELECT sides FROM log UNION ALL SELECT sides FROM published"):
        is_used[np.abs(unpack(sides, np.int32))] = True
    kept = ((number, name if is_used[number] else None) for number, name in enumerate(item_names, 1))
    sql.executemany("INSERT INTO items VALUES (?, ?, NULL)", kept)
    sql.execute("DELETE FROM names WHERE kind = 'item'")


def _migrate_log(sql: sqlite3.Connection, copied_at: dict[str, int]) -> None:
    """Format 1 had one copy of the published rules, and did not keep the time of a batch."""
    _execute(sql, ["ALTER TABLE log RENAME TO old_log", "ALTER TABLE published RENAME TO old_published", *log.SCHEMA])
    batch = "batch, term, NULL, '[]'"
    sql.execute(f"INSERT INTO log SELECT first_seq, last_seq, {batch}, view, op, sides, counts FROM old_log")
    sql.execute("INSERT INTO published SELECT :seq, :batch, view, seq, sides, counts FROM old_published", copied_at)
    _execute(sql, ["DROP TABLE old_log", "DROP TABLE old_published"])


def _execute(sql: sqlite3.Connection, statements: list[str]) -> None:
    for statement in statements:
        sql.execute(statement)
