"""The path of a batch: events → transcripts → changed baskets per view → counts → rules → deltas."""

import ctypes
from collections.abc import Mapping
from contextlib import nullcontext, suppress
from typing import NamedTuple

import numpy as np

from rulefeed.engine.events import Events
from rulefeed.engine.findings.fields import NAME as FINDINGS
from rulefeed.engine.findings.live import LiveFindings
from rulefeed.engine.itemsets.prefufp import Rescans
from rulefeed.engine.kernels.arrays import Bytes
from rulefeed.engine.kernels.jit import meanwhile
from rulefeed.engine.live_view import Change, LiveView
from rulefeed.engine.records import admission
from rulefeed.engine.records.attempts import Attempts
from rulefeed.engine.records.transcripts import Touched, Transcripts
from rulefeed.engine.results import Checkpoint, Deltas, Op, Published, Rules
from rulefeed.engine.rules.counts import Keyed
from rulefeed.engine.settings import Settings
from rulefeed.engine.summaries.live import Summaries
from rulefeed.engine.views import BASKET_VIEWS, VIEWS, attempt_table
from rulefeed.engine.vocabulary import Vocabulary

FEW_EVENTS = 2000
"""A batch is cheaper to mine afresh if it has more events than this, and than a fortieth of the stored rows."""

_MANY_ROWS = 4_000_000  # A large batch among so many spares memory at some cost in time.


class Batch(NamedTuple):
    """All that a batch changed."""

    events: Events
    touched: Touched
    deltas: list[Deltas]
    checkpoint: Checkpoint
    backfill: bool
    summaries: dict[str, Keyed]  # by table, the rows that changed


class Core:
    """The engine in memory. After an error in `apply` it is undefined, and must be loaded again."""

    def __init__(
        self,
        settings: Settings,
        views: tuple[str, ...],
        transcripts: Transcripts,
        items: Vocabulary,
        published: Mapping[str, Published],
        checkpoint: Checkpoint,
        rescans: Rescans,
    ) -> None:
        self.transcripts, self.items, self.checkpoint = transcripts, items, checkpoint
        self.table = attempt_table(settings, transcripts, views)
        everyone = self.table.everyone()
        self.summaries: Summaries | None = None  # They are kept only beside the findings.
        with meanwhile(self._sum_up, everyone) if FINDINGS in views else nullcontext():
            self.views = {
                name: LiveView(BASKET_VIEWS[name](self.table, items), everyone, published.get(name), rescans)
                if name in BASKET_VIEWS
                else LiveFindings(self.table, everyone, items, published.get(name))
                for name in views
            }
        self._abandoned = [old.rules for name, old in published.items() if name not in views]
        del everyone
        return_free_memory()

    def check(self, events: Events) -> None:
        """Refuse, before anything changes, events that the records cannot take."""
        settings, views = self.table.settings, [VIEWS[name] for name in self.views]
        ordered, forward = any(view.needs_order(settings) for view in views), any(view.forward for view in views)
        admission.admit(events, self.transcripts, settings, ordered=ordered, forward=forward)

    def apply(self, events: Events, backfill: bool, defer_summaries: bool = False) -> Batch:
        """`backfill` says that another large batch follows, so that nothing need be made ready for a small one.

        With `defer_summaries` there are none after this batch, and a later one counts them from scratch.
        """
        # 1. Let the views see the students as they are, and write the events.
        students, places = self.transcripts.register(events)
        rows = int(self.transcripts.registers.size.sum()) if len(events) > FEW_EVENTS else 0
        is_small = len(events) <= max(FEW_EVENTS, rows // 40)
        is_roomy = is_small or rows + len(events) < _MANY_ROWS
        change = Change(self.table, students, is_small, backfill and not is_small)
        for live in self.views.values():
            live.prepare(change)
        touched = self.transcripts.apply(events, students, places)
        self.table.learn()  # From here on the table is only read, so the cores can share it.

        # 2. Count. The findings name items as the other views do, so they are named only when those are done.
        findings, summaries = self.views.get(FINDINGS), dict[str, Keyed]()
        if isinstance(findings, LiveFindings):
            with (
                meanwhile(self._summarise, change, defer_summaries, summaries, worth_it=is_roomy),
                meanwhile(findings.count, change, worth_it=is_roomy),
            ):
                self._follow(change)
            findings.name_findings()
        else:
            self._follow(change)

        # 3. Number what has changed.
        term = self.transcripts.latest_common_term(events, self.checkpoint.term, self.table.settings.min_count)
        batch = Batch(events, touched, self._publish(term), self.checkpoint, backfill, summaries)
        if not is_small and not (backfill and is_roomy):
            del change
            return_free_memory()
        return batch

    def _sum_up(self, everyone: Attempts) -> None:
        self.summaries = Summaries(self.table, everyone)

    def _follow(self, change: Change) -> None:
        for live in self.views.values():
            if isinstance(live, LiveView):
                live.follow(change)

    def _summarise(self, change: Change, defer: bool, changed: dict[str, Keyed]) -> None:
        """Update the summaries, and fill in their rows that have `changed`."""
        if defer:
            self.summaries = None
        elif self.summaries:
            self.summaries.follow(change.before, change.after)
        else:
            self._sum_up(change.everyone)
        changed.update(self.summaries.changes() if self.summaries else {})

    def _publish(self, term: str | None) -> list[Deltas]:
        state, seq, batch, *_ = self.checkpoint
        batch, deltas = batch + 1, []

        def send(rules: Rules, ops: Bytes) -> None:
            nonlocal seq
            if len(ops):
                deltas.append(Deltas(rules, ops, np.arange(seq + 1, seq + 1 + len(ops)), batch, term))
                seq += len(ops)

        for rules in self._abandoned:
            send(rules, np.full(len(rules), Op.SETTINGS, np.uint8))
        for live in self.views.values():
            send(*live.publish(seq + 1))
        self._abandoned, self.checkpoint = [], Checkpoint(state, seq, batch, term)
        return deltas


def return_free_memory() -> None:
    """After a mine, glibc would keep for good the memory of arrays that are gone: about 2 kB for each student."""
    with suppress(AttributeError, TypeError):  # Other C libraries have no such call.
        ctypes.CDLL(None).malloc_trim(0)
