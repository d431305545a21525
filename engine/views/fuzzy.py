"""`fuzzy`: the fuzzy rules of Hong, Kuo and Chi (1999), by the complete or the maximum-cardinality method.

A degree is a number of nested baskets, so the crisp miner's count is the sum over students of the least degree. All
regions are counted under either method: which is the strongest can change with any batch.
"""

from collections.abc import Sequence

import numpy as np

from rulefeed.engine.baskets import Baskets
from rulefeed.engine.kernels.arrays import Ints
from rulefeed.engine.records.attempts import Attempts, AttemptTable
from rulefeed.engine.roles import Roles
from rulefeed.engine.views.layers import layered
from rulefeed.engine.views.membership import Membership, fuzzify, layers
from rulefeed.engine.views.plain import WholeTranscript
from rulefeed.engine.vocabulary import Vocabulary


class Fuzzy(WholeTranscript):
    """`MATH101=High`, held to a degree. A mark with no number, such as W, is in no region."""

    name = "fuzzy"
    title = "High and low results that go together"
    scale = 100

    def __init__(self, table: AttemptTable, items: Vocabulary) -> None:
        super().__init__(table, items)
        self._membership = Membership(self.settings)
        self._regions = self._membership.table([])  # by node
        self.slots, self.layers = self._regions.shape[1], layers(self.settings)

    def result_items(self, attempts: Attempts) -> Baskets:
        nodes, _, values, _ = self.results(attempts)
        if new := self.nodes.names[len(self._regions) :]:
            self._regions = np.concatenate([self._regions, self._membership.table(new)])
        levels = np.empty((len(values), self.slots), np.uint8)
        fuzzify(self._regions, nodes.items, values, self.layers, levels)
        return layered(nodes, levels, self.layers)

    def suffixes(self, node: str) -> Sequence[str]:
        return [f"={region}" for region in self._membership.of(node)]

    def roles_of(self, shown: Ints) -> Roles:
        rivals = self.slots * (self.settings.regions == "strongest")
        return self.hierarchy.roles(shown, self.items)._replace(layers=self.layers, rivals=rivals)

    @classmethod
    def deed(cls, item: str) -> tuple[str, str]:
        course, _, region = item.rpartition("=")
        return f"scored {region} in ", course
