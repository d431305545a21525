"""What a view gave at the end of each term. It is worked out once, and kept while those records stay the same."""

from collections.abc import Callable, Sequence
from typing import Generic, TypeVar

import numpy as np

from rulefeed.engine.analyses.past import Past, Survey, Term
from rulefeed.engine.findings.cells import Overlaps
from rulefeed.engine.findings.scratch import Findings
from rulefeed.engine.findings.takers import side_of, takers_of, with_signs
from rulefeed.engine.records.attempts import NONE, Attempts, AttemptTable
from rulefeed.engine.records.transcripts import Transcripts
from rulefeed.engine.results import Rules
from rulefeed.engine.vocabulary import Vocabulary

Answer = TypeVar("Answer")


class ByTerm(Generic[Answer]):
    """`start` is given a copy of all the records, and makes a function that answers for ever earlier terms."""

    def __init__(self, start: Callable[[Past], Callable[[Term], Answer]]) -> None:
        self._start, self._known = start, dict[Term, Answer]()

    def of(self, terms: Sequence[Term], records: Transcripts, survey: Survey) -> dict[Term, Answer]:
        self._known = {term: self._known[term] for term in survey.terms if term in self._known}
        if missing := [term for term in terms if term not in self._known]:
            answer = self._start(past := Past(records, survey.ranks))
            for term in reversed(missing):
                past.go_back_to(term)
                self._known[term] = answer(term)
        return {term: self._known[term] for term in terms}


class EarlierFindings:
    """The findings of ever earlier terms, as the table's records are taken back.

    A taker's groups and standing depend on no later term, so going back only changes which offerings count. The one
    exception is a result with no term, which counts until the student takes the course again.
    """

    def __init__(self, table: AttemptTable) -> None:
        self._table = table
        self._sums: _Receding | None = None

    def __call__(self, term: Term) -> Rules:
        if self._sums and self._sums.can_recede:
            self._sums.recede_to(term.rank)
        else:
            self._sums = _Receding(self._table, self._table.everyone())
        return self._sums.mined()[0]


class _Receding(Findings):
    def __init__(self, table: AttemptTable, everyone: Attempts) -> None:
        self.can_recede = not (everyone.rank == NONE).any()
        super().__init__(table, everyone, Vocabulary())

    def recede_to(self, rank: int) -> None:
        offerings, counted, is_later = self._offerings, self._offerings.counted, self._table.ranks > rank
        offerings.tally.sums[is_later[offerings.tally.keys.astype(np.int32)]] = 0
        offerings.window.holders[is_later[: len(offerings.window.holders)].nonzero()] = 0
        offerings.settle(self._table)
        self._add(with_signs(self._takers, offerings, offerings.counted - counted))

    def _count_everyone(self, everyone: Attempts) -> None:
        table = self._table
        self._start_over(everyone)
        side = side_of(table, table.transcripts.everyone(), everyone)
        self._takers = takers_of(table, side, self._offerings, np.ones_like(self._offerings.counted))
        self._add(with_signs(self._takers, self._offerings, self._offerings.counted))

    def _recount(self, fresh: Overlaps) -> None:
        offerings = self._offerings
        fresh.add(with_signs(self._takers, offerings, offerings.counted * offerings.are_of(fresh.one >> 32)))
