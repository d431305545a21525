"""A state's one writer.

It stores facts, not structures: the records, the input positions, the delta log, the rules' exact counts and the
summaries. Trees and buffers are built again on opening.
"""

import logging
import secrets
from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from typing import Any

import numpy as np

from rulefeed.engine.core import Batch, Core
from rulefeed.engine.errors import StateError
from rulefeed.engine.events import Events, Kind, concatenated
from rulefeed.engine.itemsets.prefufp import Rescans
from rulefeed.engine.records.courses import aliases
from rulefeed.engine.results import Checkpoint, Deltas, Published
from rulefeed.engine.rules.counts import Keyed
from rulefeed.engine.settings import Settings
from rulefeed.engine.summaries.tables import COLUMNS as SUMMARIES
from rulefeed.state import items, log, meta, schema, tables
from rulefeed.state.database import FORMAT, Database, without_zeroing
from rulefeed.state.dead_letters import BatchLetters, DeadLetters
from rulefeed.state.meta import DELIVERED
from rulefeed.state.records import StoredRecords

_BATCHES_PER_COPY = 1000
_MANY_EVENTS = 200_000
_DELTAS_PER_COPIED_RULE = 10  # Earlier copies of the published rules are thinned out to about a tenth of the log.
_UNKEYED_HASHES = "institutions"  # A position that older states may have. A student's id could be guessed from it.


class Writer:
    """Takes over a database. A blank one becomes a state with these settings and views, and an old one is migrated."""

    def __init__(self, database: Database, settings: Settings, views: tuple[str, ...], *, shared: bool) -> None:
        """Unless the state is `shared` with readers, what only they need is not stored."""
        self._database, self._shared = database, shared
        try:
            with database.transaction() as sql:
                self._is_unused = not database.format()
                if self._is_unused:
                    schema.create(sql)
                    start = {"checkpoint": [secrets.token_hex(8), 0, 0, None], "secret": secrets.token_hex(32)}
                    database.put("meta", {**start, "settings": asdict(settings), "views": views})
                elif database.format() < FORMAT:
                    schema.migrate(database)
                if _UNKEYED_HASHES in database.values("positions"):
                    self._rewrite_positions({_UNKEYED_HASHES: None})
                self.settings, self.views = meta.settings(database), schema.views_to_keep(database)
                self.reading: dict[str, Any] | None = database.meta("reading")
                self.lacks_counts = shared and database.meta("facts") is None
            self.dead_letters = DeadLetters(database)
            self._is_erasing = bool(
                database.file
            )  # A crash may have come between an erasure and the emptying of the WAL.
            self._finish_erasing(wait=0)
        except BaseException:
            database.close()
            raise

    def load(self, settings: Settings, views: tuple[str, ...], rescans: Rescans) -> Core:
        """The engine over the stored records. Other settings or views are stored with its first batch."""
        aliased = [course for pair in aliases(settings).items() for course in pair]
        with self._database.transaction() as sql:
            checkpoint, decoder = meta.checkpoint(self._database), items.read(sql, items.no_items())
            published = log.published(sql, decoder, checkpoint.seq)
            self._records = StoredRecords(sql, bytes.fromhex(self._database.meta("secret")), aliased)
            self._items, self._encoder = decoder.items, items.Encoder(sql, decoder.items)
            self._tables = tables.TableWriter(sql)
            self._delivered = self._database.values("positions").get(DELIVERED)
            self._copied, self._log_start = log.last_copy(sql, checkpoint.seq), log.start(sql, checkpoint)
        self._unsaved: dict[str, Any] = {"settings": asdict(settings), "views": views}
        self._log_limit = settings.log_limit
        return Core(settings, views, self._records.transcripts, self._items, published, checkpoint, rescans)

    def prepare(self, core: Core, events: Events) -> None:
        """Before a batch, ask for the summaries that are to be stored whole with it.

        A summary's changes from batch to batch show the courses of single students, so an erasure replaces them all.
        So does a very large batch, whose changes would only be replaced by the next.
        """
        if core.summaries and self._shared:
            are_all_due = len(events) > _MANY_EVENTS or bool((events.kind == Kind.ERASE.value).any())
            core.summaries.resend(name for name in SUMMARIES if are_all_due or self._tables.is_due([name]))

    def commit(
        self,
        core: Core,
        batch: Batch,
        positions: Mapping[str, Any],
        batch_letters: BatchLetters | None,
        notes: Mapping[str, Any],
    ) -> None:
        """Store all that a batch changed, durably, or nothing. After a failure the core must be loaded again.

        `notes` go into `meta`.
        """
        with self._database.transaction() as sql:
            has_erased = self._records.store(batch.touched, len(batch.events), batch.backfill)
            self.dead_letters.save(batch.events, batch_letters)
            log.append(sql, self._encoder, batch.deltas, batch.checkpoint)
            self.save_counts(core, batch.summaries)
            self._put_positions(positions)
            if has_erased:
                self._rewrite_positions({})
            self._database.put("meta", {"checkpoint": list(batch.checkpoint), **notes, **self._unsaved})
            self._bound_log(core, batch)
        self._unsaved, self._is_unused = {}, False
        self._is_erasing |= has_erased
        self._finish_erasing(wait=0.25)

    def save_counts(self, core: Core, summaries: Mapping[str, Keyed]) -> None:
        """Store what readers need so as not to mine: each view's rules with their exact counts, and the summaries."""
        if not self._shared:
            return
        with self._database.transaction() as sql:
            facts, counted = {}, dict[str, Keyed]()
            for view, live in core.views.items():
                names = tables.of_view(view)
                sides, counts, itemsets = live.counts(whole=self._tables.is_due(names))
                if len(sides.keys):
                    sides = sides._replace(values=self._encoder.sides(sides.values))
                counted |= zip(names, (sides, counts, itemsets), strict=True)
                facts[view] = meta.facts_of(live.summary())
            self._tables.save(summaries)
            self._tables.keep_only([*counted, *summaries])
            with without_zeroing(sql):
                self._tables.save(counted)
            self._database.put("meta", {"facts": facts, "summarised": bool(summaries)})

    def tidy(self, core: Core, empty: Batch) -> None:
        """Store what a batch that changed nothing would: a long journal folded, and the tables whole after opening."""
        with self._database.transaction():
            self._is_erasing |= self._records.store(empty.touched, 0, backfill=False)
            self.save_counts(core, empty.summaries)

    def count_without_a_batch(self) -> None:
        """For a reader's copy of a state that has no exact counts yet. Its log stays as it is."""
        core = self.load(self.settings, self.views, Rescans())
        self.save_counts(core, core.apply(concatenated([]), backfill=False).summaries)

    def checkpoint(self) -> Checkpoint:
        with self._database.transaction():
            return meta.checkpoint(self._database)

    def positions(self) -> dict[str, Any]:
        with self._database.transaction():
            return self._database.values("positions")

    def remember(self, positions: Mapping[str, Any]) -> None:
        """Store positions between batches."""
        with self._database.transaction():
            self._put_positions(positions)
        self._is_unused = False

    def rebase(self, sent: Sequence[Deltas], at: Checkpoint, positions: Mapping[str, Any]) -> None:
        """Take `sent`, a part for each view, for the rules last published, and count on from `at` if that is later.

        The log starts afresh, and the core must be loaded again.
        """
        now = self.checkpoint()
        now = now._replace(seq=max(now.seq, at.seq), batch=max(now.batch, at.batch))
        published = {}
        for part in sent:
            rules = part.rules
            sides = np.sign(rules.sides) * self._items.numbers(rules.items.names)[np.abs(rules.sides)]
            published[rules.view] = Published(replace(rules, sides=sides, items=self._items), part.seq)
        with self._database.transaction() as sql:
            log.restart(sql, self._encoder, published, now)
            self._put_positions(positions)
            self._database.put("meta", {"checkpoint": list(now)})

    def close(self) -> None:
        self._finish_erasing(wait=5)
        self._is_erasing = False
        self._database.close()

    def abandon(self) -> None:
        """Close after an error. A state that was made just now and never used is removed, with its settings."""
        if self._is_unused:
            self._database.delete()
        self.close()

    def _put_positions(self, positions: Mapping[str, Any]) -> None:
        self._database.put("positions", dict(positions))
        self._delivered = positions.get(DELIVERED, self._delivered)

    def _rewrite_positions(self, changes: dict[str, Any]) -> None:
        """Rows that SQLite has moved between pages can leave copies behind. Freeing every page zeroes them all."""
        positions = self._database.values("positions") | changes
        self._database.sql.execute("DELETE FROM positions")
        self._database.put("positions", positions)

    def _bound_log(self, core: Core, batch: Batch) -> None:
        """Copy the published rules when the log since the last copy has grown long, and cut what nobody needs."""
        sql, now, (copied_seq, copied_batch) = self._database.sql, batch.checkpoint, self._copied
        is_long = now.seq - copied_seq > max(self._log_limit, sum(live.watched for live in core.views.values()))
        if is_long or now.batch - copied_batch >= _BATCHES_PER_COPY:
            published = {name: live.published() for name, live in core.views.items()}
            spacing = _DELTAS_PER_COPIED_RULE * sum(len(rules) for rules, _ in published.values())
            log.save_copy(sql, self._encoder, published, now, min(spacing, self._log_limit))
            self._copied = now.seq, now.batch
        kept = max(self._log_limit, sum(map(len, batch.deltas)), 1)
        needed_after = min(now.seq - kept, now.seq if self._delivered is None else self._delivered)
        if needed_after > self._log_start and (seq := log.last_copy(sql, needed_after)[0]) > self._log_start:
            log.cut(sql, self._encoder, seq)
            self._log_start = seq

    def _finish_erasing(self, wait: float) -> None:
        """Old pages stay in the write-ahead log until it is emptied. The batch is durable whether that works or not."""
        if self._is_erasing:
            try:
                self._is_erasing = not self._database.empty_wal(wait)
            except StateError as error:
                logging.getLogger("rulefeed").warning("An erasure has yet to reach the disk. %s", error)
