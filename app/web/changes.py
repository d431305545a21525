"""The latest batches that changed a rule, each with its strongest deltas, for the Live page."""

from collections import deque
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from threading import Lock
from typing import Any

from rulefeed.engine.findings import fields
from rulefeed.engine.results import Checkpoint
from rulefeed.explore.answers import Answers
from rulefeed.explore.wording import worded
from rulefeed.live.subscription import follow
from rulefeed.results import frames
from rulefeed.results.tables import DeltaTable
from rulefeed.state.reader import Reader
from rulefeed.web.watch import Watch

BATCHES = 12
NOTABLE = 3  # deltas of each op in a batch


class RecentChanges:
    """Each batch is read from the log once, when someone first asks for it."""

    def __init__(self, watch: Watch) -> None:
        self._watch, self._lock = watch, Lock()
        self._batches: deque[dict[str, Any]] = deque(maxlen=BATCHES)  # the latest first
        self._seq, self._source = 0, ("", 0)  # how far they reach, and the state and `min_count` that they are from

    def batches(self) -> list[dict[str, Any]]:
        answers = self._watch.current()
        with self._lock:
            if (source := (answers.catalogue.now.checkpoint.state, answers.catalogue.least)) != self._source:
                self._batches.clear()
                self._seq, self._source = 0, source
            with self._watch.reading() as log:
                start = max(self._seq, log.seq_before_last(BATCHES))
                new = list(islice(batches_after(log, start, self._watch), BATCHES))
            for deltas, checkpoint in new:
                notable = strongest(deltas, NOTABLE, answers)
                self._batches.appendleft({"id": checkpoint.batch, **deltas.tally(), "deltas": notable})
                self._seq = checkpoint.seq
            return list(self._batches)


def batches_after(log: Reader, seq: int | None, watch: Watch) -> Iterator[tuple[DeltaTable, Checkpoint]]:
    """As `follow` gives them, but without a term that too few students hold."""
    for deltas, checkpoint in follow(log, seq, until_caught_up=True):
        shown = watch.current().discreet(checkpoint)
        yield DeltaTable([replace(part, term=shown.term) for part in deltas.parts], views=deltas.views), shown


def strongest(deltas: DeltaTable, most: int, answers: Answers) -> list[dict[str, Any]]:
    """So many deltas of each op, in words: findings by their excess, and then other rules by their leverage.

    One that fewer than today's `min_count` hold is never among them.
    """
    catalogue = answers.catalogue
    shown = deltas.filter(min_count=catalogue.least)
    tops = []
    for op in ("added", "changed", "removed"):
        parts = shown.filter(op=op).parts
        findings = DeltaTable([part for part in parts if part.rules.view == fields.NAME]).top(most, "excess")
        others = DeltaTable([part for part in parts if part.rules.view != fields.NAME])
        tops += [findings, others.top(most - len(findings), "leverage")]
    return [worded(row, catalogue.attributes) for top in tops if len(top) for row in frames.rows(top.to_polars())]
