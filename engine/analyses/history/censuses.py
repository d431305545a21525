"""A view's census at the end of each term. Students add up, so after a batch only those who changed are counted."""

from typing import Any

import numpy as np

from rulefeed.engine.analyses.history.earlier_rules import view_of
from rulefeed.engine.analyses.past import Past, Survey
from rulefeed.engine.itemsets.large import Census
from rulefeed.engine.kernels.arrays import Ints, grown, where
from rulefeed.engine.records.transcripts import Transcripts
from rulefeed.engine.scratch import census, source_of
from rulefeed.engine.settings import Settings


class Censuses:
    """It serves for as long as the records' terms and the numbers of their names stay. There must be no window."""

    def __init__(self, view: str, settings: Settings, records: Transcripts, survey: Survey) -> None:
        self._view = view_of(view, settings, records)
        self._layout = _layout(records, survey)
        self._counted, self._fingerprints = records, np.zeros(0, np.uint64)  # the records as they were last counted
        self._students = np.zeros(len(survey.terms), np.int64)
        self._support = [np.zeros(0, np.int32) for _ in survey.terms]
        self._censuses: list[Census] = []

    def serves(self, records: Transcripts, survey: Survey) -> bool:
        return self._layout == _layout(records, survey)

    def of(self, records: Transcripts, survey: Survey) -> list[Census]:
        """For each of the survey's terms."""
        old, new = self._fingerprints, survey.student_fingerprints
        if len(changed := where(grown(old, len(new))[: len(new)] != new)):
            if len(old):
                self._count(self._counted, changed[changed < len(old)], survey, -1)
            self._censuses = self._count(records, changed, survey, 1)
            self._counted, self._fingerprints = Past(records, survey.ranks).transcripts, new
        return self._censuses

    def _count(self, records: Transcripts, students: Ints, survey: Survey, step: int) -> list[Census]:
        view, past, censuses = self._view, Past(records, survey.ranks, students), []
        view.table.transcripts = past.transcripts  # One view serves throughout, so that its items keep their numbers.
        for at, term in reversed(list(enumerate(survey.terms))):
            past.go_back_to(term)
            pool = (source := source_of(view)).pool
            self._students[at] += step * pool.students
            self._support[at] = grown(self._support[at], len(pool.support))[: len(pool.support)] + step * pool.support
            pool.students, pool.support = int(self._students[at]), self._support[at]
            censuses.append(census(source, view.thresholds(view.settings)))
        return censuses[::-1]


def _layout(records: Transcripts, survey: Survey) -> list[Any]:
    """A reader adds new names to these vocabularies, but makes another if one is deleted."""
    names = [*records.vocabularies.values(), records.profiles.pairs]
    return [*names, list(records.terms.names), [term.name for term in survey.terms]]
