"""`ranges`: quantitative rules (Srikant and Agrawal, 1996) over the intervals that reach an end of the scale."""

from collections.abc import Sequence

import numpy as np

from rulefeed.engine.baskets import Baskets
from rulefeed.engine.kernels.arrays import Flags, Ints
from rulefeed.engine.records.attempts import Attempts, AttemptTable
from rulefeed.engine.roles import Kin, Roles
from rulefeed.engine.views.layers import layered
from rulefeed.engine.views.plain import WholeTranscript
from rulefeed.engine.vocabulary import Vocabulary

_BEYOND = {">": "or better", "<": "or worse"}


class Ranges(WholeTranscript):
    """`MATH101>=B` is B or better, and `MATH101<=C` is C or worse. A band with no place on the scale stays as it is."""

    name = "ranges"
    title = "Ranges of results that go together"

    def __init__(self, table: AttemptTable, items: Vocabulary) -> None:
        super().__init__(table, items)
        bands, ladder = self.bands, table.grading.ladder
        self._intervals = {
            **{f">={band}": set(ladder[: place + 1]) for place, band in enumerate(ladder[:-1])},
            **{f"<={band}": set(ladder[place:]) for place, band in enumerate(ladder) if place},
            **{f"={band}": {band} for band in bands if band not in ladder},
        }
        spans = list(self._intervals.values())
        self.slots = len(spans)
        self._holds = np.array([[band in span for span in spans] for band in bands], np.uint8)
        self._within = np.array([[inner < outer for outer in spans] for inner in spans])

    def result_items(self, attempts: Attempts) -> Baskets:
        nodes, band, _, _ = self.results(attempts)
        return layered(nodes, self._holds.take(band, axis=0), 1)

    def suffixes(self, node: str) -> Sequence[str]:
        return list(self._intervals)

    def roles_of(self, shown: Ints) -> Roles:
        roles = self.hierarchy.roles(shown, self.items)
        parent = roles.kin.parent if roles.kin else np.zeros_like(shown)
        return roles._replace(kin=Kin(parent, _related(shown, self._within), _related(shown, self._within.T)))

    @classmethod
    def deed(cls, item: str) -> tuple[str, str]:
        left, _, band = item.rpartition("=")
        if beyond := _BEYOND.get(left[-1:]):
            return f"got {band} {beyond} in ", left[:-1]
        return super().deed(item)


def _related(shown: Ints, related: Flags) -> Ints:
    """By item: the names of those of its node whose slots are `related` to its own, nearest first, padded with 0."""
    slots = np.arange(len(related))
    order = np.argsort(np.where(related, abs(slots - slots[:, None]), len(slots)))[:, : related.sum(axis=1).max()]
    names = shown.reshape(-1, len(slots))[:, order] * related[slots[:, None], order]
    return np.asarray(names.reshape(len(shown), order.shape[1]))
