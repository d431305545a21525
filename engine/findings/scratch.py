"""Findings from scratch. `live` goes on from the same sums, and `shards` adds them up across machines."""

import numpy as np

from rulefeed.engine.findings.fields import NAME
from rulefeed.engine.findings.groups import Strata
from rulefeed.engine.findings.judging import Found, Judge
from rulefeed.engine.findings.naming import Names
from rulefeed.engine.findings.offerings import Offerings
from rulefeed.engine.findings.takers import Takers, attributes_of, members, takers_of
from rulefeed.engine.kernels.arrays import Bytes, Flags
from rulefeed.engine.records.attempts import Attempts, AttemptTable
from rulefeed.engine.results import Op, Rules, Summary
from rulefeed.engine.vocabulary import Vocabulary


class Findings:
    """The sums of all the students in `everyone`, and the findings that they give."""

    def __init__(self, table: AttemptTable, everyone: Attempts, items: Vocabulary) -> None:
        self._table, self._names = table, Names(table, items)
        self._count_everyone(everyone)

    def mined(self) -> tuple[Rules, Summary]:
        rules = self._names.rules(self._found(np.ones(len(self._table.courses), bool)))
        objections = self._names.objections(rules)
        return rules.take(objections == 0), self._summary(objections)

    def _count_everyone(self, everyone: Attempts) -> None:
        self._judge, self._offerings = Judge(self._table.settings, self._recount), Offerings(self._table.settings)
        self._offerings.add_students(self._table, everyone)
        self._offerings.settle(self._table.ranks)
        takers = all_takers(self._table, everyone)
        self._everyone: Takers | None = takers
        self._students = int(np.count_nonzero(np.diff(takers.starts)))
        sign = self._offerings.count(takers.offerings()).view(np.int8)
        for chunk in members(takers, sign):  # A chunk has whole courses, so a group is tracked from its first taker on.
            self._judge.strata.track(self._judge.census.count(chunk, takers, sign))
            self._judge.strata.count(chunk, takers, sign)

    def _recount(self, strata: Strata) -> None:
        assert self._everyone
        fill(strata, self._everyone, self._offerings)

    def _found(self, changed: Flags) -> Found:
        return self._judge.findings(changed, self._table.ranks, self._names.factor)

    def _summary(self, objections: Bytes) -> Summary:
        """`objections` has the `Op` of a setting that bars each finding, or 0."""
        least, census, emptied_by = self._table.settings.min_count, self._judge.census, None
        if objections.all():
            emptied_by = Op(objections.max()) if len(objections) else self._judge.emptied_by()
        return Summary(NAME, self._students, least, self._names.thresholds, emptied_by, dfw=census.dfw)


def all_takers(table: AttemptTable, everyone: Attempts) -> Takers:
    return takers_of(table, everyone, attributes_of(table, table.transcripts.everyone(), everyone))


def fill(strata: Strata, takers: Takers, offerings: Offerings) -> None:
    """Count these takers into the groups of `strata`."""
    sign = np.isin(takers.course, strata.groups.keys >> 32, kind="table").view(np.int8)
    rows = np.flatnonzero(sign)
    sign[rows] = offerings.count(takers.offerings()[rows])
    for chunk in members(takers, sign):
        strata.count(chunk, takers, sign)
