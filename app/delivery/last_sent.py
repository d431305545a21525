"""What a subscriber last heard of each rule, so that a change can be shown as before and after."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from rulefeed.engine.results import Op, Rules
from rulefeed.results import frames
from rulefeed.results.display import Row
from rulefeed.results.filters import Filter
from rulefeed.results.tables import DeltaTable, RuleTable

_LASTING = ("view", "course", "max_length")  # A rule passes these filters either always or never.


class LastSent:
    def __init__(self, filters: Mapping[str, Any]) -> None:
        self._filter = Filter(**{name: filters[name] for name in _LASTING if name in filters})
        self._counts: dict[int, list[int]] = {}  # by id

    def learn(self, published: Iterable[Rules]) -> None:
        for rules in published:
            wanted = rules.take(self._filter.passes(rules))
            self._counts.update(zip(wanted.ids().tolist(), wanted.counts.tolist(), strict=True))

    def replace(self, batch: DeltaTable) -> dict[str, Row]:
        """Take in a batch. Gives by id each rule that it changed, as it was before."""
        before = []
        for part in batch.parts:
            old = [self._counts.pop(rule, None) for rule in part.rules.ids().tolist()]
            if changed := [row for row in np.flatnonzero(part.op == Op.CHANGED).tolist() if old[row]]:
                counts = np.array([old[row] for row in changed], np.int32)
                before.append(replace(part.rules.take(np.array(changed)), counts=counts))
            self.learn([part.rules.take(part.op <= Op.CHANGED)])
        return {row["id"]: row for row in frames.rows(RuleTable(before).to_polars())} if before else {}
