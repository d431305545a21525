"""The path of a batch: events → transcripts → changed baskets per view → counts → rules → deltas."""

from bisect import bisect_left
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from rulefeed.engine.baskets import Baskets
from rulefeed.engine.errors import CrowdedStudent, InputError, LimitError, RefusedEvents
from rulefeed.engine.events import Column, Events, Kind
from rulefeed.engine.itemsets.prefufp import PreFUFP, Rescans
from rulefeed.engine.kernels.arrays import Bytes, Ints
from rulefeed.engine.records.courses import MAX_COURSES
from rulefeed.engine.records.profiles import MAX_ATTRIBUTES
from rulefeed.engine.records.transcripts import Touched, Transcripts
from rulefeed.engine.results import Checkpoint, Deltas, Op, Published, Rules, joined
from rulefeed.engine.rules.watchlist import Watchlist
from rulefeed.engine.settings import Settings
from rulefeed.engine.views import VIEWS
from rulefeed.engine.views.base import View
from rulefeed.engine.vocabulary import Vocabulary

FEW_EVENTS = 2000
"""A batch is cheaper to mine afresh if it has more events than this, and than a fortieth of the stored rows."""


class Batch(NamedTuple):
    """All that a batch changed."""

    events: Events
    touched: Touched
    deltas: list[Deltas]
    checkpoint: Checkpoint
    backfill: bool


class LiveView:
    """One view's itemsets and rules."""

    def __init__(self, view: View, published: Published | None, rescans: Rescans, live: bool) -> None:
        self.view, self._rescans = view, rescans
        self._gone: list[tuple[Rules, Bytes]] = []
        self.mine_afresh(published, live)

    def mine_afresh(self, published: Published | None, live: bool) -> None:
        view, baskets = self.view, self.view.everyone()
        self.itemsets = PreFUFP(baskets, view.roles, view.thresholds(view.settings), self._rescans, live)
        self.watchlist = Watchlist(view.name, self.itemsets, view.items)
        if live and self.itemsets.students:
            self._rehearse()
        if published and len(published.rules):
            self._gone.append(self.watchlist.adopt(published))

    def _rehearse(self) -> None:
        """Follow a batch of nobody, so that the first real one does not wait for its kernels to load."""
        nobody = np.zeros(0, np.int32)
        self.update(nobody, self.before(nobody))
        self.itemsets.tree.bases(nobody, nobody)

    def before(self, students: Ints) -> Baskets:
        """The baskets of students whose transcripts are about to change."""
        self.view.choice.survey(students, -1)
        return self.view.baskets(students)

    def update(self, students: Ints, before: Baskets) -> bool:
        """Follow their change. False if the view must be mined afresh, which is then all that is left to do."""
        view, itemsets = self.view, self.itemsets
        view.choice.survey(students, 1)
        after = view.baskets(students)
        if view.choice.reshaped or not itemsets.learn(view.roles):
            return False
        try:
            self.watchlist.follow(itemsets.update(students, before, after, view.everyone))
        except LimitError:  # What has fallen small may be all that is in the way.
            return False
        return not itemsets.worn()

    def publish(self, seq: int) -> tuple[Rules, Bytes]:
        sent, self._gone = [self.watchlist.publish(seq), *self._gone], []
        if len(sent) == 1:
            return sent[0]
        return joined([rules for rules, _ in sent]), np.concatenate([ops for _, ops in sent])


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
        self.views = {
            name: LiveView(VIEWS[name](settings, transcripts, items), published.get(name), rescans, live=True)
            for name in views
        }
        self._abandoned = [old.rules for name, old in published.items() if name not in views]

    def check(self, events: Events) -> None:
        """Refuse, before anything changes, events whose new names the records cannot take."""
        courses, known = self.transcripts.courses, self.transcripts.terms
        new = [name for name in dict.fromkeys(events.course.values) if name not in courses]
        if surplus := new[max(MAX_COURSES + 1 - len(courses), 0) :]:
            raise _refused(events.course, surplus, f"a state holds {MAX_COURSES:,} courses at most. Check the column")
        self._check_attributes(events)
        new = [name for name in dict.fromkeys(events.term.values) if name not in known]
        if new and (reason := self._unordered([*known, *new])):
            first = bisect_left(range(len(new)), True, key=lambda n: bool(self._unordered([*known, *new[: n + 1]])))
            raise _refused(events.term, [new[first]], reason)

    def apply(self, events: Events, backfill: bool) -> Batch:
        """`backfill` says that another large batch follows, so that a tree would not be used."""
        students, places = self.transcripts.register(events)
        small = len(events) <= FEW_EVENTS or len(events) <= self.transcripts.registers.size.sum() // 40
        before = {name: live.before(students) for name, live in self.views.items() if small and live.itemsets.live}
        touched = self.transcripts.apply(events, students, places)
        try:
            for name, live in self.views.items():
                if name not in before or not live.update(students, before[name]):
                    live.mine_afresh(live.watchlist.published(), live=small or not backfill)
        except CrowdedStudent as error:
            raise RefusedEvents(np.flatnonzero(students[places] == error.student), error.reason) from None
        dated = events.term.codes[events.term.given()]
        term = events.term.values[dated[-1]] if len(dated) else None
        return Batch(events, touched, self._publish(term), self.checkpoint, backfill)

    def _check_attributes(self, events: Events) -> None:
        if (is_profile := events.kind == Kind.PROFILE).any():
            pairs = events.section.take(is_profile).values
            names = [*dict.fromkeys([*self.transcripts.profiles.columns, *(pair.partition("=")[0] for pair in pairs)])]
            if surplus := set(names[MAX_ATTRIBUTES:]):
                refused = [pair for pair in pairs if pair.partition("=")[0] in surplus]
                raise _refused(
                    events.section, refused, f"a state holds {MAX_ATTRIBUTES} attributes at most. Send fewer"
                )

    def _unordered(self, terms: list[str]) -> str | None:
        """Why a view cannot order these terms, if one needs to and cannot."""
        try:
            for live in self.views.values():
                live.view.choice.ranks(terms)
        except InputError as error:
            return str(error).rstrip(".")
        return None

    def _publish(self, term: str | None) -> list[Deltas]:
        state, seq, batch, last_term = self.checkpoint
        batch, term, deltas = batch + 1, term or last_term, []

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


def _refused(column: Column, names: list[str], reason: str) -> RefusedEvents:
    return RefusedEvents(np.flatnonzero(np.isin(column.values, names)[column.codes]), reason)
