"""One view, kept exact from batch to batch."""

import numpy as np

from rulefeed.engine.baskets import Baskets
from rulefeed.engine.errors import LimitError
from rulefeed.engine.itemsets.prefufp import PreFUFP, Rescans
from rulefeed.engine.kernels.arrays import Bytes, Ints
from rulefeed.engine.results import Published, Rules, joined
from rulefeed.engine.rules.watchlist import Watchlist
from rulefeed.engine.views.base import View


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
