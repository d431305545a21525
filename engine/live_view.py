"""One view, kept exact from batch to batch."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Protocol

import numpy as np

from rulefeed.engine.baskets import Baskets, Cases
from rulefeed.engine.errors import LimitError
from rulefeed.engine.forward.live import LiveForwardItemsets
from rulefeed.engine.itemsets.prefufp import PreFUFP, Rescans
from rulefeed.engine.kernels.arrays import Bytes, Ints
from rulefeed.engine.records.attempts import Attempts, AttemptTable
from rulefeed.engine.records.transcripts import Transcripts
from rulefeed.engine.results import Op, Published, Rules, Summary, joined
from rulefeed.engine.rules.counts import CountTracker, ExactCounts, written_out
from rulefeed.engine.rules.watchlist import Watchlist
from rulefeed.engine.views.base import BasketView

_LONGEST_WAIT = 4096  # batches
_NO_MEMORY = "It needs more memory than there is. Raise `min_support` or `min_count`, or lower `max_length`."


class Sizes(NamedTuple):
    """How much a view holds."""

    rules: int = 0  # that hold now
    header_items: int = 0
    tree_nodes: int = 0
    large: int = 0  # itemsets
    pre_large: int = 0
    room: int | None = None  # the gains that the tightest header item can take before it is rescanned


class Live(Protocol):
    """All that the state and `Engine` may ask of a view between batches."""

    def publish(self, seq: int) -> tuple[Rules, Bytes]:
        """The rules that differ from what was last sent, and the `Op` of each. They count as sent, from `seq` on."""

    def rules(self) -> Rules:
        """The rules that hold as of the last `publish`, with their exact counts."""

    def published(self) -> Published:
        """The same rules, with the counts that were last sent."""

    def counts(self, whole: bool) -> ExactCounts:
        """What the last batch changed in those rules and their exact counts, or all of it. Ask after every batch."""

    def summary(self) -> Summary: ...

    def sizes(self) -> Sizes: ...

    @property
    def suspended(self) -> str | None:
        """The limit that the view has outgrown, if any, and what to do about it. It costs nothing to ask."""

    @property
    def watched(self) -> int:
        """The number of rules that hold or are near to it. It costs nothing to ask."""


@dataclass
class Change:
    """What a batch does to the records, for the views to follow. Each table is made once, for all that ask for it."""

    table: AttemptTable
    students: Ints
    is_small: bool  # It is quicker to follow than to mine afresh.
    backfill: bool  # Another large batch follows, so nothing need be made ready for a small one.

    @cached_property
    def before(self) -> Attempts:
        """Ask for this before the records change, and for the others after."""
        return self.table(self.students)

    @cached_property
    def after(self) -> Attempts:
        return self.table(self.students)

    @cached_property
    def everyone(self) -> Attempts:
        return self.table.everyone()


class _Mined(NamedTuple):
    itemsets: PreFUFP | LiveForwardItemsets
    watchlist: Watchlist
    tracker: CountTracker


class _Suspension:
    """Why a view is suspended, and when it is worth mining again.

    A try can take seconds, so the batches between tries double. The wait is cut short when the records have become
    lighter by a sixteenth. A transcript weighs the fourth power of its length, because a few very long ones are the
    usual cause.
    """

    def __init__(self, reason: str, transcripts: Transcripts, last: "_Suspension | None") -> None:
        self.reason, self._transcripts = reason, transcripts
        self._interval: int = min(2 * last._interval, _LONGEST_WAIT) if last else 4
        self._batches_left, self._failed_weight = self._interval, self._weight()

    def is_retry_due(self) -> bool:
        """Call this once for each batch."""
        self._batches_left -= 1
        return self._batches_left <= 0 or self._weight() < self._failed_weight * 15 / 16

    def _weight(self) -> float:
        squares = np.square(self._transcripts.registers.size, dtype=float)
        return float(squares @ squares)


class LiveView(Live):
    """A view of baskets as a `Live`. For each batch call `prepare`, change the records, then `follow` and `publish`.

    No batch makes it fail. If it outgrows a limit it is suspended: its rules are removed with `Op.SUSPENDED`, its
    summary gives the reason, and it resumes by itself once it fits.
    """

    def __init__(
        self, view: BasketView[Any], everyone: Attempts, published: Published | None, rescans: Rescans
    ) -> None:
        self.view, self._rescans = view, rescans
        self._mined: _Mined | None = None
        self._suspension: _Suspension | None = None
        self._before: Baskets | Cases | None = None
        self._removals: list[tuple[Rules, Bytes]] = []
        self._mine_afresh(everyone, published or self.published(), live=True)

    def prepare(self, change: Change) -> None:
        """Note the baskets of the students whose records are about to change, unless they will be mined afresh."""
        if change.is_small and self._mined and self._mined.itemsets.live:
            self._before = self.view.baskets(change.students, change.before)

    def follow(self, change: Change) -> None:
        before, self._before = self._before, None
        if self._suspension and not self._suspension.is_retry_due():
            return
        if before is None or not self._update(change, before):
            self._mine_afresh(change.everyone, self.published(), live=not change.backfill)
        if self._mined:
            self._mined.watchlist.judge()

    def publish(self, seq: int) -> tuple[Rules, Bytes]:
        own = self._mined.watchlist.publish(seq) if self._mined else (self.rules(), np.zeros(0, np.uint8))
        sent, self._removals = [own, *self._removals], []
        if len(sent) == 1:
            return own
        return joined([rules for rules, _ in sent]), np.concatenate([ops for _, ops in sent])

    def rules(self) -> Rules:
        if self._mined:
            return self._mined.watchlist.current()
        return Rules(self.view.name, np.zeros((0, 1), np.int32), np.zeros((0, 4), np.int32), self.view.items)

    def published(self) -> Published:
        return self._mined.watchlist.published() if self._mined else Published(self.rules(), np.zeros(0, np.int64))

    def counts(self, whole: bool) -> ExactCounts:
        return self._mined.tracker.changes(whole) if self._mined else written_out(self.rules())

    def summary(self) -> Summary:
        if self._mined:
            return self._mined.watchlist.summary()
        assert self._suspension
        return Summary(self.view.name, 0, 0, self.view.thresholds(self.view.settings), Op.SUSPENDED, self.suspended)

    @property
    def suspended(self) -> str | None:
        return self._suspension.reason if self._suspension else None

    def sizes(self) -> Sizes:
        if not self._mined:
            return Sizes()
        itemsets, rules = self._mined.itemsets, len(self._mined.watchlist)
        counts = itemsets.buffers.counts[1:]
        large = int(np.count_nonzero(counts >= itemsets.large))
        pre_large = int(np.count_nonzero(counts >= itemsets.lower)) - large
        return Sizes(rules, itemsets.owners(), itemsets.tree_nodes(), large, pre_large, itemsets.room())

    @property
    def watched(self) -> int:
        return self._mined.watchlist.size if self._mined else 0

    def _update(self, change: Change, before: Any) -> bool:
        """Follow a batch from its own baskets. Returns False if the view must be mined afresh instead."""
        assert self._mined
        view, (itemsets, watchlist, _) = self.view, self._mined
        view.window.count(change.before, -1)
        view.window.count(change.after, 1)
        if view.settle_window():
            return False
        try:
            after = view.baskets(change.students, change.after)
            moved = itemsets.update(view.roles, change.students, before, after, lambda: view.everyone(change.everyone))
            return not itemsets.is_stale() and watchlist.follow(moved)
        except (LimitError, MemoryError):  # Itemsets that have fallen small may be all that is in the way.
            return False

    def _mine_afresh(self, everyone: Attempts, published: Published, live: bool) -> None:
        view, self._mined = self.view, None
        kind = LiveForwardItemsets if view.forward else PreFUFP
        try:
            itemsets = kind(view.everyone(everyone), view.roles, view.thresholds(view.settings), self._rescans, live)
            watchlist = Watchlist(view.name, itemsets, view.items)
            if len(published.rules):
                self._removals.append(watchlist.restore(published))
        except (LimitError, MemoryError) as error:
            reason = str(error) if isinstance(error, LimitError) else _NO_MEMORY
            self._suspension = _Suspension(reason, view.table.transcripts, self._suspension)
            self._removals.append((published.rules, np.full(len(published.rules), Op.SUSPENDED, np.uint8)))
            return
        self._mined, self._suspension = _Mined(itemsets, watchlist, CountTracker(watchlist)), None
        if live and itemsets.students:
            self._load_kernels()
        elif not live and isinstance(itemsets, LiveForwardItemsets):
            itemsets.drop_cases()

    def _load_kernels(self) -> None:
        """Follow a batch of nobody, so that the first real one does not wait for its kernels to load."""
        nobody = Change(self.view.table, np.zeros(0, np.int32), is_small=True, backfill=False)
        self._update(nobody, self.view.baskets(nobody.students, nobody.before))
        if self._mined and isinstance(self._mined.itemsets, PreFUFP):
            self._mined.itemsets.tree.bases(nobody.students, nobody.students)
