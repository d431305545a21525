"""The current alerts of any students, by a model that is fitted again as grades come."""

import time

import numpy as np
import polars as pl

from rulefeed.advising.alerts import MIN_RISK, Alerter
from rulefeed.advising.risks import Forecaster
from rulefeed.engine.events import Events, Kind
from rulefeed.engine.records.attempts import AttemptTable
from rulefeed.live.engine import Engine
from rulefeed.state.reader import Reader

_FIT_SECONDS = 2.0  # the least time between two fits, unless much has changed
_FIT_SHARE = 0.05  # of the service's time that fitting may take
_MUCH = 0.05  # changed results for each student


class LiveRisks:
    """Students' own records are always read as they now stand. Only the model may trail them, by a few seconds."""

    def __init__(self, engine: Engine, log: Reader, min_risk: float | None) -> None:
        self._engine, self._log, self._min_risk = engine, log, min_risk
        self._table = AttemptTable(engine.settings, engine.transcripts, graded=False)
        self.fit()

    def fit(self) -> None:
        began = time.monotonic()
        self._alerter = Alerter(Forecaster.of(self._log))
        self._changes = 0  # events since then that may have changed a result
        self._next_fit = began + max(_FIT_SECONDS, (time.monotonic() - began) / _FIT_SHARE)

    def learn(self, events: Events) -> bool:
        """Take note of a batch that has been stored. Gives True if it may have moved the risks of other students."""
        may_clear_a_grade = np.isin(events.kind, [Kind.GRADE, Kind.ERASE, Kind.DELETE])
        changes = int((may_clear_a_grade | events.grade.given()).sum())
        self._changes += changes
        has_changed_much = self._changes > _MUCH * len(self._engine.transcripts.students)
        if has_changed_much or (self._changes and time.monotonic() >= self._next_fit):
            self.fit()
        return changes > 0

    def alerts(self, students: list[str]) -> pl.DataFrame:
        """As the `alerts` command gives them, but with no limit to their number."""
        if self._table.transcripts is not self._engine.transcripts:  # The engine has loaded its records again.
            self._table = AttemptTable(self._engine.settings, self._engine.transcripts, graded=False)
        if self._min_risk is not None:
            return self._alerter.alerts(self._table, students, self._min_risk)
        return self._alerter.timely(self._alerter.alerts(self._table, students, MIN_RISK))
