"""Findings as rules with named items, under the settings that choose among rules."""

import numpy as np

from rulefeed.engine.findings.factors import parts_of
from rulefeed.engine.findings.fields import KIND, NAME, Kind, item_of
from rulefeed.engine.findings.judging import Found
from rulefeed.engine.kernels.arrays import Bytes, Longs
from rulefeed.engine.records.attempts import AttemptTable
from rulefeed.engine.results import Op, Rules
from rulefeed.engine.rules.sides import Patterns
from rulefeed.engine.summaries.tally import ABSENT, Tally
from rulefeed.engine.views import VIEWS
from rulefeed.engine.vocabulary import Vocabulary


class Names:
    def __init__(self, table: AttemptTable, items: Vocabulary) -> None:
        self._table, self._items, self.thresholds = table, items, VIEWS[NAME].thresholds(table.settings)
        self._patterns = Patterns(table.settings.antecedents), Patterns(table.settings.consequents)
        limits = self.thresholds.support, self.thresholds.confidence, self.thresholds.length == 1
        self._is_choosy = any([*self._patterns, *limits])
        self._sides = Tally(2)  # by group that has made a finding

    def factor(self, group: int) -> str:
        """The name of a group's antecedent."""
        table, records, (_, kind, subject) = self._table, self._table.transcripts, parts_of(group)
        if kind == Kind.ATTRIBUTE:
            return records.profiles.pairs.names[subject]
        names = records.terms.names if kind == Kind.SHIFT else table.courses
        return item_of(kind, names[subject], table.grading.weak_band)

    def rules(self, found: Found) -> Rules:
        """An attribute's value is named afresh each time, since its number is given out again once nobody has it."""
        groups, counts = found
        is_due = (self._sides.find(groups) == ABSENT) | (counts[:, KIND] == Kind.ATTRIBUTE)
        rows = self._sides.rows(groups)
        for row, group in zip(rows[is_due], groups[is_due].tolist(), strict=True):
            consequent = f"{self._table.courses[group >> 32]}=DFW"
            self._sides.sums[row] = self._items[self.factor(group)], -self._items[consequent]
        return Rules(NAME, self._sides.sums[rows], counts, self._items)

    def groups(self, rules: Rules) -> Longs:
        """The inverse of `rules`. A finding that it has not named gets a group that nobody is in."""
        known = dict(zip(map(frozenset, self._sides.sums.tolist()), self._sides.keys.tolist(), strict=True))
        return np.array([known.get(frozenset(sides), 0) for sides in rules.sides.tolist()], np.int64)

    def objections(self, rules: Rules) -> Bytes:
        """For each finding, the `Op` of a setting that bars it, or 0."""
        if not self._is_choosy:
            return np.zeros(len(rules), np.uint8)
        count, size, _, total = rules.counts[:, :4].T.astype(np.int64)
        support, confidence, length = self.thresholds.support, self.thresholds.confidence, self.thresholds.length
        left, right = (
            each.allowed(self._items)[abs(side)] for each, side in zip(self._patterns, rules.sides.T, strict=True)
        )
        failing = {
            Op.SETTINGS: ~(left & right) | (length == 1),
            Op.SUPPORT: count * support.denominator < support.numerator * total,
            Op.CONFIDENCE: count * confidence.denominator < confidence.numerator * size,
        }
        return np.select(list(failing.values()), list(failing)).astype(np.uint8)
