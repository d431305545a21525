"""The rules with their exact counts as a writer left them, on closing or when idle. A reader need not mine them."""

import sqlite3

import numpy as np
import orjson

from rulefeed.engine.core import Core
from rulefeed.engine.results import Op, Rules, Summary
from rulefeed.engine.settings import Settings
from rulefeed.engine.views import VIEWS
from rulefeed.engine.vocabulary import Vocabulary
from rulefeed.state.packing import pack, unpack


def save(sql: sqlite3.Connection, core: Core) -> None:
    batch = core.checkpoint.batch
    if sql.execute("SELECT 1 FROM closing WHERE batch = ?", (batch,)).fetchone():
        return
    sql.execute("DELETE FROM closing")
    for view, live in core.views.items():
        rules, summary = live.watchlist.current(), live.watchlist.summary()
        facts = orjson.dumps([summary.total, summary.large, summary.emptied_by])
        values = batch, view, facts, pack(rules.sides), pack(rules.counts)
        sql.execute("INSERT INTO closing VALUES (?, ?, ?, ?, ?)", values)


def read(
    sql: sqlite3.Connection, batch: int, settings: Settings, items: Vocabulary
) -> dict[str, tuple[Rules, Summary]]:
    """By view. It is empty unless the writer left them after that batch."""
    found = {}
    for _, view, facts, sides, counts in sql.execute("SELECT * FROM closing WHERE batch = ?", (batch,)):
        total, large, emptied_by = orjson.loads(facts)
        summary = Summary(view, total, large, VIEWS[view].thresholds(settings), emptied_by and Op(emptied_by))
        found[view] = Rules(view, unpack(sides, np.int32), unpack(counts, np.int32), items), summary
    return found
