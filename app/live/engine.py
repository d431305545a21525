"""`Engine`: batches of events in, durable deltas out. Files, Kafka and Python all go through `commit`."""

import os
import time
from collections.abc import Mapping, Sequence
from types import MappingProxyType
from typing import Any, Self

import polars as pl

from rulefeed.api.keywords import split
from rulefeed.api.mining import Views, among
from rulefeed.connectors.events.records import to_events
from rulefeed.engine.core import Core
from rulefeed.engine.errors import SettingsError
from rulefeed.engine.events import Events
from rulefeed.engine.itemsets.prefufp import Rescans
from rulefeed.engine.results import Checkpoint, Deltas
from rulefeed.engine.settings import Settings
from rulefeed.engine.views import DEFAULT_VIEWS, view_names
from rulefeed.results.tables import DeltaTable, RuleTable
from rulefeed.state.dead_letters import BatchLetters
from rulefeed.state.store import BatchReport, Writer

_NO_POSITIONS: Mapping[str, Any] = MappingProxyType({})


class Engine:
    """Keeps rules equal to a mine from scratch as events arrive. Use it from one thread at a time.

    `state` is a file, made if it is missing, or `None` for memory. Views and settings that are not named keep the
    state's values. If one changes, the records are mined again, and `opening` has the deltas.
    """

    def __init__(self, state: str | os.PathLike[str] | None = None, views: Views = None, **options: Any) -> None:
        named, self.reading = split(options)
        chosen = None if views is None else view_names(views)
        self._store = store = Writer(state, Settings().changed(named), chosen or DEFAULT_VIEWS)
        self.dead_letters = store.dead_letters
        self._rescans, self._on_disk = Rescans(), state is not None
        self._core: Core | None = None
        try:
            stored = store.settings
            self.settings, self.views = stored.changed(named), chosen or store.views
            if self.settings.case_sensitive != stored.case_sensitive and self.checkpoint.batch:
                raise SettingsError("--case-sensitive cannot change once records are stored. Replay into a new state.")
            self._loaded()
            changed = (self.settings, self.views) != (stored, store.views)
            self.opening = self.apply([]) if changed else DeltaTable([])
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
        self.leave_rules()
        if self._core and self._on_disk:
            self._store.settle()
        self._core = None
        self._store.close()

    def leave_rules(self) -> None:
        """Store the rules' exact counts, so that until the next batch a reader need not mine the records for them."""
        if self._core and self._on_disk:
            self._store.leave_rules(self._core)

    def apply(self, events: Any) -> DeltaTable:
        """Apply event dicts or a frame as one batch: all or nothing, and durable on return."""
        return self.commit(to_events(events, self.settings, self.reading))

    def commit(
        self,
        events: Events,
        *,
        positions: Mapping[str, Any] = _NO_POSITIONS,
        backfill: bool = False,
        batch_letters: BatchLetters | None = None,
    ) -> DeltaTable:
        """Apply clean events. `positions` are stored in the same transaction, and `None` deletes one.

        `backfill` says that another large batch follows, and `batch_letters` has the batch's dead letters.
        `RefusedEvents` names events without which the batch may be tried again.
        """
        core = self._loaded()
        core.check(events)
        self._core = None  # If anything fails from here on, the next call loads the stored state again.
        began = time.perf_counter()
        batch = core.apply(events, backfill)
        batch_report = BatchReport(
            time.time(), time.perf_counter() - began, sum(map(len, batch.deltas)), self._rescans.items
        )
        self._store.commit(core, batch, positions, batch_letters, batch_report)
        self._core = core
        return DeltaTable(batch.deltas)

    def rebase(self, sent: Sequence[Deltas], at: Checkpoint, positions: Mapping[str, Any]) -> DeltaTable:
        """Take `sent` for the rules that subscribers held `at` a checkpoint. Gives the difference, as a batch."""
        self._loaded()
        self._core = None
        self._store.rebase(sent, at, positions)
        return self.apply([])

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

    def rules(self, view: Views = None) -> RuleTable:
        """The current rules, with exact counts."""
        watchlists = [self._loaded().views[name].watchlist for name in among(view, self.views)]
        return RuleTable([each.current() for each in watchlists], [each.summary() for each in watchlists])

    def attempts(self) -> pl.DataFrame:
        """The stored records: student, course, term, section, grade and enrolled. Absent text is empty."""
        return self._loaded().transcripts.frame()

    def stats(self) -> dict[str, int]:
        """Sizes summed over the views, and the work done since opening.

        `rescans` counts header items rescanned, and `rescanned_rows` the baskets read for them. `room` is the
        number of gains that the tightest item can still take without a rescan.
        """
        core = self._loaded()
        views = [live.itemsets for live in core.views.values()]
        large = sum(int((view.buffers.counts[1:] >= view.large).sum()) for view in views)
        return {
            "students": core.transcripts.enrolled(),
            "batches": core.checkpoint.batch,
            "seq": core.checkpoint.seq,
            "rules": sum(len(live.watchlist) for live in core.views.values()),
            "header_items": sum(int((view.header.counts > 0).sum()) for view in views),
            "tree_nodes": sum(len(view.tree) for view in views),
            "large": large,
            "pre_large": sum(int((view.buffers.counts[1:] >= view.lower).sum()) for view in views) - large,
            "rescans": self._rescans.items,
            "rescanned_rows": self._rescans.rows,
            "room": min(view.room() for view in views),
        }

    def _loaded(self) -> Core:
        if self._core is None:
            self._core = self._store.load(self.settings, self.views, self._rescans)
        return self._core
