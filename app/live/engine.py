"""`Engine`: batches of events in, durable deltas out. Files, Kafka and Python all go through `commit`."""

import logging
import os
import time
from collections.abc import Mapping, Sequence
from types import MappingProxyType
from typing import Any, Self

import polars as pl

from rulefeed.api.keywords import query_frame, split
from rulefeed.api.stored import Views, among
from rulefeed.connectors.events import institutions
from rulefeed.connectors.events.records import parse_batch
from rulefeed.engine.core import Core
from rulefeed.engine.errors import LimitError, RefusedEvents, SettingsError
from rulefeed.engine.events import Events, Kind, concatenated
from rulefeed.engine.itemsets.prefufp import Rescans
from rulefeed.engine.records.transcripts import Touched, Transcripts
from rulefeed.engine.results import Checkpoint, Deltas
from rulefeed.engine.settings import Settings
from rulefeed.engine.views import DEFAULT_VIEWS, view_names
from rulefeed.results.display import counted
from rulefeed.results.forks import refuse_if_forked
from rulefeed.results.tables import DeltaTable, RuleTable
from rulefeed.state.database import Database
from rulefeed.state.dead_letters import BatchLetters
from rulefeed.state.meta import BatchReport, iso_time
from rulefeed.state.writer import Writer

_NO_POSITIONS: Mapping[str, Any] = MappingProxyType({})
_SUMMED_SIZES = ("rules", "header_items", "tree_nodes", "large", "pre_large")

_log = logging.getLogger("rulefeed")


class Engine:
    """Keeps rules equal to a mine from scratch as events arrive. Use it from one thread at a time.

    `state` is a file, made if it is missing, or `None` for memory. Views and settings that are not named keep the
    state's values. If one changes, the records are mined again, and `opening` has the deltas.
    """

    def __init__(self, state: str | os.PathLike[str] | None = None, views: Views = None, **options: Any) -> None:
        refuse_if_forked("An Engine")
        named, reading = split(options)
        chosen = None if views is None else view_names(views)
        defaults = Settings().changed(named), chosen or DEFAULT_VIEWS
        self._store = store = Writer(Database(state, write=True), *defaults, shared=state is not None)
        self.dead_letters = store.dead_letters
        self.outdated = 0  # events since opening that were older than what the records held
        self._rescans = Rescans()
        self._core: Core | None = None
        try:
            self.settings, self.views = store.settings.changed(named), chosen or store.views
            if self.settings.case_sensitive != store.settings.case_sensitive and self.checkpoint.batch:
                raise SettingsError("`case_sensitive` cannot change once records are stored. Replay into a new state.")
            self.reading = reading.continuing(store.reading)
            self._predates_reading = store.reading is None and _has_records(self._loaded())
            self.opening = self._catch_up()
        except BaseException:
            store.abandon()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error: type[BaseException] | None, *_: object) -> None:
        if error:
            self._store.abandon()
        self.close()

    def close(self) -> None:
        self._core = None
        self._store.close()

    def apply(self, events: Any = None, *, database: str | None = None, query: str | None = None) -> DeltaTable:
        """Apply event dicts, a frame or the rows of a query as one batch: all or nothing, and durable on return."""
        if database or query:
            events = query_frame(events, database, query)
        before, parsed = self.outdated, parse_batch(events, self.settings, self.reading)
        positions = (
            institutions.joining(parsed.origins, self.positions, lambda: self.transcripts) if parsed.origins else {}
        )
        try:
            deltas = self.commit(parsed.events, positions=positions)
        except RefusedEvents as refusal:  # One of the caller's records may have made several events, or none.
            raise RefusedEvents({int(parsed.rows[at]): why for at, why in refusal.reasons.items()}) from None
        if outdated := self.outdated - before:
            _log.warning("Ignored %s older than what the records hold.", counted(outdated, "event"))
        return deltas

    def check(self, events: Events) -> None:
        """Refuse clean events that the records cannot take, as `commit` would."""
        self._loaded().check(events)

    def commit(
        self,
        events: Events,
        *,
        positions: Mapping[str, Any] = _NO_POSITIONS,
        backfill: bool = False,
        defer_summaries: bool = False,
        batch_letters: BatchLetters | None = None,
        suspend: bool = False,
    ) -> DeltaTable:
        """Apply clean events. `positions` are stored in the same transaction, and `None` deletes one.

        `backfill` says that another large batch follows, and `batch_letters` has the batch's dead letters.
        `defer_summaries` leaves those to a later batch, and until then to readers.
        `RefusedEvents` names events without which the batch may be tried again. A batch that takes a view past a limit
        is refused, unless it may `suspend` that view. A batch of erasures always may.
        """
        # 1. Refuse what the records cannot take, before anything changes.
        core = self._loaded()
        core.check(events)
        self._core = None  # If anything fails from here on, the next call loads the stored state again.

        # 2. Update the records, the views and the summaries in memory.
        began, before = time.perf_counter(), core.checkpoint
        self._store.prepare(core, events)
        batch = core.apply(events, backfill, defer_summaries)
        report = BatchReport(time.time(), time.perf_counter() - began, sum(map(len, batch.deltas)), self._rescans.items)

        # 3. Refuse a batch that has taken a view past a limit, unless it may suspend that view.
        suspended, only_erases = _suspended(core), bool((events.kind == Kind.ERASE.value).all())
        reasons = [reason for view, reason in suspended.items() if view not in before.suspended]
        if reasons and not suspend and not (len(events) and only_erases):
            raise LimitError(reasons[0])

        # 4. Store it all in one transaction.
        core.checkpoint = batch.checkpoint._replace(time=iso_time(report.time), suspended=tuple(suspended))
        notes: dict[str, Any] = {"report": list(report)}
        if not only_erases or not _has_records(core):
            notes["reading"] = self._reading_to_remember(core)
        if institutions.POSITION in positions or _has_left(core, batch.touched):
            known = institutions.after(events, {**self.positions, **positions}, core.transcripts.students)
            positions = {**positions, **known}
        self._store.commit(core, batch._replace(checkpoint=core.checkpoint), positions, batch_letters, notes)
        self._core = core

        self.outdated += batch.touched.outdated
        self._log_suspensions(before, suspended)
        return DeltaTable(batch.deltas, views=self.views)

    def warm_up(self) -> None:
        """Do now the work that makes the first batch after opening slow. No batch is numbered."""
        core = self._loaded()
        self._core, checkpoint = None, core.checkpoint
        batch = core.apply(concatenated([]), backfill=False)
        if not batch.deltas and tuple(_suspended(core)) == checkpoint.suspended:  # Any news must wait for a real batch.
            self._store.tidy(core, batch)
            self._core, core.checkpoint = core, checkpoint

    def rebase(self, sent: Sequence[Deltas], at: Checkpoint, positions: Mapping[str, Any]) -> DeltaTable:
        """Take `sent` for the rules that subscribers held `at` a checkpoint. Gives the difference, as a batch."""
        self._loaded()
        self._core = None
        self._store.rebase(sent, at, positions)
        return self.commit(concatenated([]), suspend=True)

    @property
    def positions(self) -> dict[str, Any]:
        """Where the inputs and outputs stand, as `commit` and `remember` stored them."""
        return self._store.positions()

    def remember(self, positions: Mapping[str, Any]) -> None:
        """Store positions with no batch."""
        self._store.remember(positions)

    @property
    def checkpoint(self) -> Checkpoint:
        return self._store.checkpoint()

    @property
    def suspended(self) -> dict[str, str]:
        """The views that have outgrown a limit, each with the reason. They have no rules until they fit again."""
        return _suspended(self._loaded())

    @property
    def transcripts(self) -> Transcripts:
        """The records in memory. Only `commit` may change them."""
        return self._loaded().transcripts

    def rules(self, view: Views = None) -> RuleTable:
        """The current rules, with exact counts."""
        views = [self._loaded().views[name] for name in among(view, self.views)]
        return RuleTable([live.rules() for live in views], [live.summary() for live in views])

    def attempts(self) -> pl.DataFrame:
        """The stored records: student, course, term, section, grade and enrolled. Absent text is empty."""
        return self.transcripts.frame()

    def stats(self) -> dict[str, int]:
        """Sizes summed over the views, and the work done since opening.

        `rescans` counts header items rescanned, and `rescanned_rows` the baskets read for them. `room` is the
        number of gains that the tightest item can still take without a rescan.
        """
        core = self._loaded()
        sizes = [live.sizes() for live in core.views.values()]
        return {
            "students": core.transcripts.enrolled(),
            "batches": core.checkpoint.batch,
            "seq": core.checkpoint.seq,
            **{name: sum(getattr(each, name) for each in sizes) for name in _SUMMED_SIZES},
            "outdated": self.outdated,
            "rescans": self._rescans.items,
            "rescanned_rows": self._rescans.rows,
            "room": min((each.room for each in sizes if each.room is not None), default=0),
        }

    def _catch_up(self) -> DeltaTable:
        """On opening, publish whatever differs from the stored rules though the records are the same."""
        store, core = self._store, self._loaded()
        if (self.settings, self.views) != (store.settings, store.views):
            return self.apply([])
        is_migrating = store.lacks_counts and core.checkpoint.batch
        if is_migrating or tuple(self.suspended) != core.checkpoint.suspended:
            return self.commit(concatenated([]), suspend=True)
        if store.lacks_counts:
            store.save_counts(core, core.summaries.changes() if core.summaries else {})
        return DeltaTable([], views=self.views)

    def _reading_to_remember(self, core: Core) -> dict[str, list[str]] | None:
        """`None` binds no later run. That suits a state with no records, and one whose options were never stored."""
        remembered = self.reading.remembered()
        return remembered if _has_records(core) and (remembered or not self._predates_reading) else None

    def _log_suspensions(self, before: Checkpoint, suspended: Mapping[str, str]) -> None:
        for view in self.views:
            if view in suspended and view not in before.suspended:
                _log.warning("The view %s is suspended until it fits. %s", view, suspended[view])
            elif view in before.suspended and view not in suspended:
                _log.warning("The view %s fits again, and has resumed.", view)

    def _loaded(self) -> Core:
        refuse_if_forked("An Engine")  # A child that wrote through its parent's connection could corrupt the state.
        if self._core is None:
            self._core = self._store.load(self.settings, self.views, self._rescans)
        return self._core


def _suspended(core: Core) -> dict[str, str]:
    return {view: live.suspended for view, live in core.views.items() if live.suspended}


def _has_left(core: Core, touched: Touched) -> bool:
    """Whether a batch has erased anything, or left one of its students with no records."""
    return len(touched.erased) > 0 or not core.transcripts.held(touched.students).all()


def _has_records(core: Core) -> bool:
    return bool(core.transcripts.registers.size.any())
