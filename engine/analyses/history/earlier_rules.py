"""What a view gave at the end of each term. It is worked out once, and kept while those records stay the same."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from rulefeed.engine.analyses.past import Past, Survey, Term
from rulefeed.engine.findings.cells import Overlaps
from rulefeed.engine.findings.fields import NAME as FINDINGS
from rulefeed.engine.findings.scratch import Findings
from rulefeed.engine.findings.takers import side_of, takers_of, with_signs
from rulefeed.engine.kernels.arrays import grown
from rulefeed.engine.records.attempts import NONE, Attempts
from rulefeed.engine.records.transcripts import Transcripts
from rulefeed.engine.results import Rules
from rulefeed.engine.scratch import mine_rules, source_of
from rulefeed.engine.settings import Settings
from rulefeed.engine.summaries.changes import Signs
from rulefeed.engine.views import BASKET_VIEWS, attempt_table
from rulefeed.engine.views.base import BasketView
from rulefeed.engine.vocabulary import Vocabulary


def view_of(name: str, settings: Settings, records: Transcripts) -> BasketView[Any]:
    return BASKET_VIEWS[name](attempt_table(settings, records, [name]), Vocabulary())


class EarlierRules:
    def __init__(self, view: str, settings: Settings) -> None:
        self._view, self._settings, self._known = view, settings, dict[Term, Rules]()

    def of(self, terms: Sequence[Term], records: Transcripts, survey: Survey) -> dict[Term, Rules]:
        self._known = {term: self._known[term] for term in survey.terms if term in self._known}
        if missing := [term for term in terms if term not in self._known]:
            mine = self._findings if self._view == FINDINGS else self._rules
            self._known.update(mine(Past(records, survey.ranks), missing))
        return {term: self._known[term] for term in terms}

    def _rules(self, past: Past, terms: list[Term]) -> Iterator[tuple[Term, Rules]]:
        view = view_of(self._view, self._settings, past.transcripts)
        for term in reversed(terms):
            past.go_back_to(term)
            yield term, mine_rules(source_of(view), view.thresholds(self._settings))[0]

    def _findings(self, past: Past, terms: list[Term]) -> Iterator[tuple[Term, Rules]]:
        """A taker's groups and standing depend on no later term, so the terms differ only in which offerings count.

        The one exception is a result with no term, which counts until the student takes the course again.
        """
        table = attempt_table(self._settings, past.transcripts, [FINDINGS])
        while terms:
            past.go_back_to(terms[-1])
            everyone = table.everyone()
            first = len(terms) - 1 if (everyone.rank == NONE).any() else 0
            sums = _TermByTerm(table, everyone, Vocabulary())
            yield from ((term, sums.until(term)) for term in terms[first:])
            terms = terms[:first]


class _TermByTerm(Findings):
    """It starts with no taker counted."""

    _counted: Signs  # by offering: 1 if its takers are in the sums

    def until(self, term: Term) -> Rules:
        offerings, is_earlier = self._offerings, self._table.ranks <= term.rank
        offerings.tally.sums[:] = self._sums * is_earlier[offerings.tally.keys.astype(np.int32), None]
        offerings.window.holders = self._holders * is_earlier
        offerings.settle(self._table)
        self._add(with_signs(self._takers, offerings, offerings.counted - self._counted))
        self._counted = offerings.counted
        return self.mined()[0]

    def _count_everyone(self, everyone: Attempts) -> None:
        self._start_over(everyone)
        table, offerings, terms = self._table, self._offerings, len(self._table.ranks)
        side = side_of(table, table.transcripts.everyone(), everyone)
        self._takers = takers_of(table, side, offerings, np.ones_like(offerings.counted))
        self._sums, self._holders = offerings.tally.sums.copy(), grown(offerings.window.holders, terms)[:terms]
        self._counted = np.zeros_like(offerings.counted)

    def _recount(self, fresh: Overlaps) -> None:
        offerings = self._offerings
        fresh.add(with_signs(self._takers, offerings, offerings.counted * offerings.are_of(fresh.one >> 32)))
