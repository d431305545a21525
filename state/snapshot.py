"""What a reader holds of one batch: the rules with their exact counts, and the summaries."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

from rulefeed.engine.records.attempts import Attempts, AttemptTable
from rulefeed.engine.results import Checkpoint, Rules, Summary
from rulefeed.engine.rules.counts import NO_ROWS, ExactCounts, Keyed, counts_of
from rulefeed.engine.settings import Settings
from rulefeed.engine.summaries.live import Summaries
from rulefeed.state import items, meta, tables


class SummaryTables(NamedTuple):
    tables: Mapping[str, tables.Table]
    names: Mapping[str, list[str]]  # of courses and of terms

    @classmethod
    def counted(cls, table: AttemptTable, attempts: Attempts) -> Self:
        changes = Summaries(table, attempts).changes()
        names = {"course": table.transcripts.courses.names, "term": table.transcripts.terms.names}
        return cls({name: tables.Table(tables.folded(NO_ROWS, [rows])) for name, rows in changes.items()}, names)


@dataclass(frozen=True, eq=False)
class Snapshot:
    """A state as one batch left it, but for its records. It never changes, so threads may share it."""

    checkpoint: Checkpoint
    settings: Settings
    _facts: Mapping[str, Mapping[str, Any]]  # by view
    _tables: Mapping[str, tables.Table]
    _decoder: items.Decoder
    _summaries: Callable[[], SummaryTables]
    _rules: dict[str, Rules] = field(default_factory=dict)

    @property
    def views(self) -> tuple[str, ...]:
        return tuple(self._facts)

    @property
    def suspended(self) -> dict[str, str]:
        """The views that have outgrown a limit, each with the reason."""
        return {view: facts["suspended"] for view, facts in self._facts.items() if facts["suspended"]}

    def rules(self, view: str) -> Rules:
        """The rules that hold, with their exact counts. All views share one vocabulary."""
        if view not in self._rules:
            stored = ExactCounts(*(self._tables[name].rows() for name in tables.of_view(view)))
            self._rules[view] = self._decoder.rules(view, stored.sides.values, counts_of(stored))
        return self._rules[view]

    def summary(self, view: str) -> Summary:
        return meta.summary_from(view, self.settings, self._facts[view])

    def table(self, name: str) -> Keyed:
        """One of the summaries, by ascending key.

        Only a state with the `findings` view stores them, and not in the middle of a long replay. Otherwise they are
        counted from its records when they are first asked for, which takes a moment, and may take in later batches.
        """
        return self._summaries().tables[name].rows()

    def names(self, kind: str) -> list[str]:
        """The names of each `course` or `term`, by the numbers that the summaries' keys hold."""
        return self._summaries().names[kind]
