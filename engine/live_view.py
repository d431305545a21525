"""One view, kept exact from batch to batch."""

from typing import NamedTuple, Protocol

import numpy as np

from rulefeed.engine.baskets import Baskets
from rulefeed.engine.errors import LimitError
from rulefeed.engine.itemsets.prefufp import PreFUFP, Rescans
from rulefeed.engine.kernels.arrays import Bytes, Ints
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


class _Mined(NamedTuple):
    itemsets: PreFUFP
    watchlist: Watchlist


class _Suspension:
    """Why a view is suspended, and when it is worth mining again.

    A try can take seconds, so the batches between tries double. The wait is cut short when the records have become
    lighter by a sixteenth. A transcript weighs the fourth power of its length, because a few very long ones are the
    usual cause.
    """

    def __init__(self, reason: str, view: BasketView, last: "_Suspension | None") -> None:
        self.reason, self._transcripts = reason, view.transcripts
        self._interval: int = min(2 * last._interval, _LONGEST_WAIT) if last else 4
        self._batches_left, self._failed_weight = self._interval, self._weight()

    def is_retry_due(self) -> bool:
        """Call this once for each batch."""
        self._batches_left -= 1
        return self._batches_left <= 0 or self._weight() < self._failed_weight * 15 / 16

    def _weight(self) -> float:
        squares = np.square(self._transcripts.registers.size, dtype=float)
        return float(squares @ squares)


class LiveView:
    """A view of baskets as a `Live`. For each batch call `prepare`, change the records, then `follow` and `publish`.

    No batch makes it fail. If it outgrows a limit it is suspended: its rules are removed with `Op.SUSPENDED`, its
    summary gives the reason, and it resumes by itself once it fits.
    """

    def __init__(self, view: BasketView, published: Published | None, rescans: Rescans, live: bool = True) -> None:
        self.view, self._rescans = view, rescans
        self._mined: _Mined | None = None
        self._suspension: _Suspension | None = None
        self._before: Baskets | None = None
        self._removals: list[tuple[Rules, Bytes]] = []
        self._mine_afresh(published or self.published(), live)

    def prepare(self, students: Ints) -> None:
        """Note the baskets of students whose transcripts are about to change. Without this, `follow` mines afresh."""
        if self._mined and self._mined.itemsets.live:
            self.view.choice.survey(students, -1)
            self._before = self.view.baskets(students)

    def follow(self, students: Ints, backfill: bool) -> None:
        """Take in their change. `backfill` says that another large batch follows, so that a tree would not be used."""
        before, self._before = self._before, None
        if self._suspension and not self._suspension.is_retry_due():
            return
        if before is None or not self._update(students, before):
            self._mine_afresh(self.published(), live=not backfill)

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
        return self._tracker.changes(whole) if self._mined else written_out(self.rules())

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
        itemsets, watchlist = self._mined
        counts = itemsets.buffers.counts[1:]
        large = int(np.count_nonzero(counts >= itemsets.large))
        pre_large = int(np.count_nonzero(counts >= itemsets.lower)) - large
        header_items = int(np.count_nonzero(itemsets.header.counts))
        return Sizes(len(watchlist), header_items, len(itemsets.tree), large, pre_large, itemsets.room())

    @property
    def watched(self) -> int:
        return self._mined.watchlist.size if self._mined else 0

    # The earlier surface, until its last callers have moved.
    itemsets = property(lambda self: self._mined.itemsets)
    watchlist = property(lambda self: self._mined.watchlist)

    def before(self, students: Ints) -> None:
        self.prepare(students)

    def update(self, students: Ints, _: None) -> bool:
        self.follow(students, False)
        return True

    def mine_afresh(self, published: Published, live: bool) -> None:
        self._mine_afresh(published, live)

    def _update(self, students: Ints, before: Baskets) -> bool:
        """Follow a batch from its own baskets. Returns False if the view must be mined afresh instead."""
        assert self._mined
        view, (itemsets, watchlist) = self.view, self._mined
        try:
            view.choice.survey(students, 1)
            after = view.baskets(students)
            if view.choice.reshaped or not itemsets.learn(view.roles):
                return False
            watchlist.follow(itemsets.update(students, before, after, view.everyone))
        except (LimitError, MemoryError):  # Itemsets that have fallen small may be all that is in the way.
            return False
        return not itemsets.worn()

    def _mine_afresh(self, published: Published, live: bool) -> None:
        view, self._mined = self.view, None
        try:
            itemsets = PreFUFP(view.everyone(), view.roles, view.thresholds(view.settings), self._rescans, live)
            self._mined = _Mined(itemsets, Watchlist(view.name, itemsets, view.items))
        except (LimitError, MemoryError) as error:
            reason = str(error) if isinstance(error, LimitError) else _NO_MEMORY
            self._suspension = _Suspension(reason, view, self._suspension)
            self._removals.append((published.rules, np.full(len(published.rules), Op.SUSPENDED, np.uint8)))
            return
        self._suspension, self._tracker = None, CountTracker(self._mined.watchlist)
        if live and itemsets.students:
            self._load_kernels(itemsets)
        if len(published.rules):
            self._removals.append(self._mined.watchlist.adopt(published))

    def _load_kernels(self, itemsets: PreFUFP) -> None:
        """Follow a batch of nobody, so that the first real one does not wait for its kernels to load."""
        nobody = np.zeros(0, np.int32)
        self._update(nobody, self.view.baskets(nobody))
        itemsets.tree.bases(nobody, nobody)
