"""Findings from scratch. `live` goes on from the same sums, and `shards` adds them up across machines."""

from collections.abc import Iterator

from rulefeed.engine.findings.cells import Overlaps
from rulefeed.engine.findings.fields import NAME
from rulefeed.engine.findings.groups import Groups
from rulefeed.engine.findings.judging import Found, Judge
from rulefeed.engine.findings.members import Members, members_of
from rulefeed.engine.findings.naming import Names
from rulefeed.engine.findings.offerings import Arrivals, Offerings
from rulefeed.engine.findings.takers import Takers, side_of, takers_of
from rulefeed.engine.kernels.arrays import Bytes
from rulefeed.engine.kernels.jit import ahead
from rulefeed.engine.records.attempts import Attempts, AttemptTable
from rulefeed.engine.results import Op, Rules, Summary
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

    def _count_everyone(self, everyone: Attempts) -> None:
        self._start_over(everyone)
        takers = all_takers(self._table, everyone, self._offerings)
        self._everyone: Takers | None = takers
        self._students = takers.students
        for members in _made_ahead(takers):
            self._groups.count_for_good(members)

    def _start_over(self, everyone: Attempts) -> Arrivals:
        """Find which offerings count. No taker is counted yet."""
        self._groups, self._offerings = Groups(self._table, len(everyone.course)), Offerings(self._table.settings)
        self._judge, self._students = Judge(self._table.settings, self._groups), 0
        arrivals = self._offerings.add_students(self._table, everyone)
        self._offerings.settle(self._table)
        return arrivals

    def _add(self, takers: Takers) -> None:
        """Count some takers so that more can follow. It is for a subclass whose `_count_everyone` uses it too."""
        for members in _made_ahead(takers):
            self._groups.count(members)
        self._groups.overlaps.add(takers)

    def _recount(self, fresh: Overlaps) -> None:
        assert self._everyone
        fresh.add(self._everyone)

    def _found(self) -> Found:
        return self._judge.findings(self._names.factor, self._recount)

    def _summary(self, objections: Bytes) -> Summary:
        """`objections` has the `Op` of a setting that bars each finding, or 0."""
        least, emptied_by = self._table.settings.min_count, None
        if objections.all():
            emptied_by = Op(objections.max()) if len(objections) else self._judge.emptied_by()
        return Summary(NAME, self._students, least, self._names.thresholds, emptied_by, dfw=self._groups.use.dfw)


def all_takers(table: AttemptTable, everyone: Attempts, offerings: Offerings) -> Takers:
    """Those whose offerings count."""
    return takers_of(table, side_of(table, table.transcripts.everyone(), everyone), offerings, offerings.counted)


def _made_ahead(takers: Takers) -> Iterator[Members]:
    return ahead(members_of(takers), worth_it=len(takers.rows) > _MANY_TAKERS)
