"""Findings from scratch. `live` goes on from the same sums, and `shards` adds them up across machines."""

import numpy as np

from rulefeed.engine.findings.cells import Recount
from rulefeed.engine.findings.fields import NAME
from rulefeed.engine.findings.groups import Groups
from rulefeed.engine.findings.judging import Found, Judge
from rulefeed.engine.findings.naming import Names
from rulefeed.engine.findings.offerings import Offerings
from rulefeed.engine.findings.takers import Takers, attributes_of, members, takers_of
from rulefeed.engine.kernels.arrays import Bytes
from rulefeed.engine.kernels.jit import ahead
from rulefeed.engine.records.attempts import Attempts, AttemptTable
from rulefeed.engine.results import Op, Rules, Summary
from rulefeed.engine.summaries.changes import Signs
from rulefeed.engine.summaries.tally import joined_key
from rulefeed.engine.vocabulary import Vocabulary

_MANY_TAKERS = 100_000


class Findings:
    """The sums of all the students in `everyone`, and the findings that they give."""

    def __init__(self, table: AttemptTable, everyone: Attempts, items: Vocabulary) -> None:
        self._table, self._names = table, Names(table, items)
        self._count_everyone(everyone)

    def mined(self) -> tuple[Rules, Summary]:
        rules = self._names.rules(self._found())
        objections = self._names.objections(rules)
        return rules.take(objections == 0), self._summary(objections)

    def add(self, takers: Takers, sign: Signs) -> None:
        """Count the takers whose sign is 1, and take away those whose sign is -1."""
        for chunk in ahead(members(takers, sign), worth_it=len(sign) > _MANY_TAKERS):
            self._groups.count(chunk)

    def _count_everyone(self, everyone: Attempts) -> None:
        settings = self._table.settings
        self._groups, self._offerings = Groups(settings.min_count, len(everyone.course)), Offerings(settings)
        self._judge = Judge(settings, self._groups, self._recount)
        self._offerings.add_students(self._table, everyone)
        self._offerings.settle(self._table.ranks)
        takers = all_takers(self._table, everyone)
        self._everyone: Takers | None = takers
        self._students = int(np.count_nonzero(np.diff(takers.starts)))
        self.add(takers, self._offerings.count(takers.offerings()).view(np.int8))

    def _recount(self, fresh: Recount) -> None:
        assert self._everyone
        fill(fresh, self._everyone, self._offerings)

    def _found(self) -> Found:
        return self._judge.findings(self._table.ranks, self._names.factor)

    def _summary(self, objections: Bytes) -> Summary:
        """`objections` has the `Op` of a setting that bars each finding, or 0."""
        least, emptied_by = self._table.settings.min_count, None
        if objections.all():
            emptied_by = Op(objections.max()) if len(objections) else self._judge.emptied_by()
        return Summary(NAME, self._students, least, self._names.thresholds, emptied_by, dfw=self._groups.dfw)


def all_takers(table: AttemptTable, everyone: Attempts) -> Takers:
    return takers_of(table, everyone, attributes_of(table, table.transcripts.everyone(), everyone))


def fill(fresh: Recount, takers: Takers, offerings: Offerings) -> None:
    """Count these takers into the groups of `fresh`."""
    course, sign = takers.rows["course"], np.zeros(len(takers.rows), np.int8)
    rows = np.flatnonzero(np.isin(course, fresh.groups.keys >> 32, kind="table"))
    sign[rows] = offerings.count(joined_key(course[rows], takers.rows["term"][rows]))
    for chunk in members(takers, sign):
        fresh.count(chunk)
