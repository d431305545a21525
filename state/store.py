"""A state, for its one writer and for any number of readers.

It stores facts, not structures: records, input positions, the rules as last published, and the delta log. Trees
and buffers are built again on opening.
"""

import logging
import os
import secrets
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, replace
from typing import Any, NamedTuple, Self

import numpy as np

from rulefeed.engine.core import Batch, Core
from rulefeed.engine.errors import StateError
from rulefeed.engine.itemsets.prefufp import Rescans
from rulefeed.engine.records.transcripts import Transcripts
from rulefeed.engine.results import Checkpoint, Deltas, Op, Published, Rules, Summary
from rulefeed.engine.settings import Settings
from rulefeed.state import closing, log
from rulefeed.state.database import Database
from rulefeed.state.dead_letters import BatchLetters, DeadLetters
from rulefeed.state.names import StoredNames
from rulefeed.state.records import StoredRecords

DELIVERED = "delivered"
"""The position of the last `seq` that a publisher has delivered. While it is set, the log keeps all that follow."""

LAG = "lag"
"""The position that says how many offsets of its topics the service has yet to read."""

_BATCHES_PER_SNAPSHOT = 1000
_ROWS_PER_CHECKPOINT = 150_000  # events and deltas: about 2 MB


class BatchReport(NamedTuple):
    """How the last batch went, for those who watch the writer."""

    time: float  # epoch seconds
    seconds: float  # in the engine, before it was stored
    deltas: int
    rescans: int  # since the writer started


class Contents(NamedTuple):
    """A state as one batch left it."""

    settings: Settings
    views: tuple[str, ...]
    transcripts: Transcripts
    published: dict[str, Published]


class _Store:
    def __init__(self, database: Database) -> None:
        self._database = database

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._database.close()

    @property
    def settings(self) -> Settings:
        return Settings(**self._values("meta")["settings"])

    @property
    def views(self) -> tuple[str, ...]:
        return tuple(self._values("meta")["views"])

    def positions(self) -> dict[str, Any]:
        return self._values("positions")

    def checkpoint(self) -> Checkpoint:
        return Checkpoint(*self._values("meta")["checkpoint"])

    def _values(self, table: str) -> dict[str, Any]:
        with self._database.transaction():
            return self._database.values(table)


class Reader(_Store):
    """Opens a state read-only. Each call sees whole batches, and holds nothing open between calls."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        super().__init__(Database(path, write=False))
        self._items = StoredNames(self._database.sql, "item")

    def contents(self, *, with_published: bool) -> Contents:
        with self._database.transaction() as sql:
            meta = self._database.values("meta")
            transcripts = StoredRecords(sql, bytes.fromhex(meta["secret"])).transcripts
            published = log.published(sql, self._items.load(), meta["snapshot"]["seq"]) if with_published else {}
        return Contents(Settings(**meta["settings"]), tuple(meta["views"]), transcripts, published)

    def rules_at_closing(self) -> dict[str, tuple[Rules, Summary]]:
        """Each view's current rules with exact counts, or nothing if a batch has come since a writer last closed."""
        with self._database.transaction() as sql:
            meta = self._database.values("meta")
            batch = Checkpoint(*meta["checkpoint"]).batch
            return closing.read(sql, batch, Settings(**meta["settings"]), self._items.load())

    def batch_report(self) -> BatchReport | None:
        stored = self._values("meta").get("pulse")
        return BatchReport(*stored) if stored else None

    def snapshot(self) -> tuple[list[Deltas], Checkpoint]:
        """The published rules as one batch of additions, each with the `seq` of its last delta, in that order."""
        with self._database.transaction() as sql:
            meta = self._database.values("meta")
            published = log.published(sql, self._items.load(), meta["snapshot"]["seq"])
        now = Checkpoint(*meta["checkpoint"])
        parts = [
            Deltas(rules, np.full(len(seq), Op.ADDED, np.uint8), seq, now.batch, now.term).take(np.argsort(seq))
            for rules, seq in published.values()
        ]
        return [part for part in parts if len(part)], now

    def after(self, seq: int) -> Iterator[tuple[list[Deltas], Checkpoint]]:
        """Each batch that has deltas after `seq`, with its checkpoint, up to the end of the log."""
        while True:
            with self._database.transaction() as sql:
                now = Checkpoint(*self._database.values("meta")["checkpoint"])
                first = (log.oldest(sql) or now.seq + 1) - 1
                if not first <= seq <= now.seq:
                    raise StateError(
                        f"The log of {self._database.name} can go on after seq {first} to {now.seq}, not {seq}. "
                        "Subscribe without `after` to start from the current rules."
                    )
                parts = log.read(sql, self._items.load(), seq, one_batch=True)
            if not parts:
                return
            seq = int(parts[-1].seq[-1])
            yield parts, Checkpoint(now.state, seq, parts[-1].batch, parts[-1].term)


class Writer(_Store):
    """Opens a state for its one writer. One that is missing is made, with these settings and views."""

    def __init__(self, path: str | os.PathLike[str] | None, settings: Settings, views: tuple[str, ...]) -> None:
        super().__init__(database := Database(path, write=True))
        try:
            with database.transaction():
                self._unused = database.is_blank()
                if self._unused:
                    database.create()
                    start = {
                        "checkpoint": [secrets.token_hex(8), 0, 0, None],
                        "snapshot": {"seq": 0, "batch": 0},
                    }
                    database.put("meta", {**start, "secret": secrets.token_hex(32), **_setup(settings, views)})
            self._written = 0
            self.dead_letters = DeadLetters(database)
            self._erasing = not database.empty_wal(wait=0)  # A crash may have come between an erasure and this.
        except BaseException:
            database.close()
            raise

    def load(self, settings: Settings, views: tuple[str, ...], rescans: Rescans) -> Core:
        """The engine over the stored records. Other settings or views are stored with its first batch."""
        with self._database.transaction() as sql:
            meta = self._database.values("meta")
            self._delivered = self._database.values("positions").get(DELIVERED)
            self._records = StoredRecords(sql, bytes.fromhex(meta["secret"]))
            self._items = StoredNames(sql, "item")
            published = log.published(sql, self._items.load(), meta["snapshot"]["seq"])
        self._snapshot, self._log_limit = meta["snapshot"], settings.log_limit
        self._unsaved = _setup(settings, views)
        checkpoint = Checkpoint(*meta["checkpoint"])
        return Core(settings, views, self._records.transcripts, self._items.vocabulary, published, checkpoint, rescans)

    def commit(
        self,
        core: Core,
        batch: Batch,
        positions: Mapping[str, Any],
        batch_letters: BatchLetters | None,
        batch_report: BatchReport,
    ) -> None:
        """Store all that a batch changed, durably, or nothing. After a failure the core must be loaded again."""
        with self._database.transaction() as sql:
            self._records.save(batch.events, batch.touched, batch.backfill)
            self.dead_letters.save(batch.events, batch_letters)
            self._items.save()
            log.append(sql, batch.deltas)
            self._put_positions(positions)
            self._database.put(
                "meta", {"checkpoint": list(batch.checkpoint), "pulse": list(batch_report), **self._unsaved}
            )
            self._bound_log(core)
        self._unsaved, self._unused = {}, False
        self._erasing |= len(batch.touched.erased) > 0
        self._finish_erasing(wait=0.25)
        self._written += len(batch.events) + sum(map(len, batch.deltas))
        if self._written > _ROWS_PER_CHECKPOINT and self._database.start_checkpoint():
            self._written = 0

    def remember(self, positions: Mapping[str, Any]) -> None:
        """Store positions between batches."""
        with self._database.transaction():
            self._put_positions(positions)
        self._unused = False

    def rebase(self, sent: Sequence[Deltas], at: Checkpoint, positions: Mapping[str, Any]) -> None:
        """Take `sent`, a part for each view, for the rules last published, and count on from `at` if that is later.

        The log starts afresh, and the core must be loaded again.
        """
        now = self.checkpoint()
        now = now._replace(seq=max(now.seq, at.seq), batch=max(now.batch, at.batch))
        with self._database.transaction() as sql:
            items, published = self._items.vocabulary, {}
            for part in sent:
                rules = part.rules
                sides = np.sign(rules.sides) * items.numbers(rules.items.names)[np.abs(rules.sides)]
                published[rules.view] = Published(replace(rules, sides=sides, items=items), part.seq)
            self._items.save()
            sql.execute("DELETE FROM log")
            log.save_snapshot(sql, published)
            self._put_positions(positions)
            self._database.put("meta", {"checkpoint": list(now), "snapshot": {"seq": now.seq, "batch": now.batch}})

    def leave_rules(self, core: Core) -> None:
        """They only save readers time, so a failure is no loss."""
        with suppress(StateError), self._database.transaction() as sql:
            self._items.save()
            closing.save(sql, core)

    def settle(self) -> None:
        """Only just before closing: this too saves readers time, but a failure leaves memory out of step."""
        with suppress(StateError), self._database.transaction():
            self._records.settle()

    def close(self) -> None:
        self._finish_erasing(wait=5)
        self._erasing = False
        super().close()

    def abandon(self) -> None:
        """Close after an error. A state that was made just now and never used is removed, with its settings."""
        if self._unused:
            self._database.delete()
        self.close()

    def _put_positions(self, positions: Mapping[str, Any]) -> None:
        self._database.put("positions", dict(positions))
        self._delivered = positions.get(DELIVERED, self._delivered)

    def _bound_log(self, core: Core) -> None:
        """Take a snapshot when the log after the last one has grown long, and delete what is no longer needed."""
        seq, batch = core.checkpoint.seq, core.checkpoint.batch
        watched = sum(live.watchlist.size for live in core.views.values())
        is_long = seq - self._snapshot["seq"] > max(self._log_limit, watched)
        if is_long or batch - self._snapshot["batch"] >= _BATCHES_PER_SNAPSHOT:
            log.save_snapshot(
                self._database.sql, {name: live.watchlist.published() for name, live in core.views.items()}
            )
            self._snapshot = {"seq": seq, "batch": batch}
            self._database.put("meta", {"snapshot": self._snapshot})
        delivered = seq if self._delivered is None else self._delivered
        if (through := min(seq - self._log_limit, self._snapshot["seq"], delivered)) > 0:
            log.trim(self._database.sql, through)

    def _finish_erasing(self, wait: float) -> None:
        """Old pages stay in the write-ahead log until it is emptied. The batch is durable whether that works or not."""
        if self._erasing:
            try:
                self._erasing = not self._database.empty_wal(wait)
            except StateError as error:
                logging.getLogger("rulefeed").warning("An erasure has yet to reach the disk. %s", error)


def _setup(settings: Settings, views: tuple[str, ...]) -> dict[str, Any]:
    return {"settings": asdict(settings), "views": views}
