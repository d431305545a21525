"""What the server answers from: everything mined at one checkpoint, and the thread that keeps it recent."""

import logging
import time
from functools import cached_property
from os import PathLike
from threading import Event
from typing import Any

import numpy as np
import polars as pl

from rulefeed.advising.adviser import Adviser
from rulefeed.engine.errors import RulefeedError
from rulefeed.engine.records.courses import folded
from rulefeed.engine.results import Checkpoint
from rulefeed.explore.catalogue import Catalogue
from rulefeed.explore.stored import Stored
from rulefeed.live.replay import POSITION
from rulefeed.live.subscription import POLL_SECONDS
from rulefeed.results.tables import RuleTable
from rulefeed.state.meta import LAG
from rulefeed.state.reader import Reader
from rulefeed.timeline.history import Timeline

_REST = 2
"""A refresh is followed by a rest this many times as long, which leaves most of the processor to the engine."""


class Snapshot:
    """It never changes, so any number of requests may read it."""

    def __init__(self, state: str | PathLike[str]) -> None:
        stored = Stored(state)
        self.checkpoint, self.catalogue = stored.checkpoint, (catalogue := Catalogue(stored))
        self.rules = stored.rules(stored.views)
        self.adviser, self.network = Adviser(catalogue), catalogue.network
        self.adviser.advise(self.adviser.typed(()))  # The first request need not wait for the kernels.
        self._names = pl.Series(list(map(folded, self.rules.parts[0].items.names)))

    @cached_property
    def timeline(self) -> Timeline:
        if self.catalogue.unordered:
            raise self.catalogue.unordered
        return Timeline(self.catalogue.stored)

    def discreet(self, checkpoint: Checkpoint) -> Checkpoint:
        """The checkpoint, without its term if fewer than `min_count` students hold that."""
        return checkpoint if checkpoint.term in self.catalogue.terms else checkpoint._replace(term=None)

    def search(self, text: str) -> RuleTable:
        """The rules that have an item holding the text, as `math 101` does, or else one for each of its words."""
        whole, parts = folded(text), self.rules.parts
        terms = [whole] if self._names.str.contains(whole, literal=True).any() else map(folded, text.split())
        for term in filter(None, dict.fromkeys(terms)):
            is_wanted = self._names.str.contains(term, literal=True).to_numpy()
            parts = [part.take(np.flatnonzero(is_wanted[np.abs(part.sides)].any(axis=1))) for part in parts]
        return RuleTable(parts)


class Watch:
    def __init__(self, state: str | PathLike[str]) -> None:
        self.state, self.snapshot = state, Snapshot(state)
        self.trouble: str | None = None  # why the snapshot cannot be refreshed
        self.stop = Event()

    def run(self) -> None:
        rest = POLL_SECONDS
        while not self.stop.wait(rest):
            began = time.monotonic()
            try:
                with Reader(self.state) as reader:
                    now = reader.checkpoint()
                if now != self.snapshot.checkpoint:
                    self.snapshot = Snapshot(self.state)
                self.trouble = None
            except (RulefeedError, MemoryError) as error:
                if self.trouble != (trouble := str(error) or "Out of memory."):
                    logging.getLogger("rulefeed").warning("%s The page keeps its last rules.", trouble)
                self.trouble = trouble
            rest = max(POLL_SECONDS, _REST * (time.monotonic() - began))

    def health(self) -> dict[str, Any]:
        """The writer's progress as it is now, beside the sizes of the snapshot."""
        with Reader(self.state) as reader:
            now, batch_report, positions = reader.checkpoint(), reader.batch_report(), reader.positions()
        snapshot, catalogue = self.snapshot, self.snapshot.catalogue
        waiting = [left for _, left, _ in positions.get(POSITION, [])[-1:]] + [positions.get(LAG)] * (LAG in positions)
        return {
            **snapshot.discreet(now)._asdict(),
            "shown_batch": snapshot.checkpoint.batch,
            "latest_term": catalogue.terms[-1] if catalogue.terms and not catalogue.unordered else None,
            "trouble": self.trouble,
            "lag": sum(waiting) if waiting else None,
            "last_batch": batch_report and batch_report._asdict(),
            "students": catalogue.students if catalogue.students >= catalogue.settings.min_count else None,
            "courses": len(snapshot.network.courses),
            "min_count": catalogue.settings.min_count,
            "views": [
                {
                    "view": part.view,
                    "rules": len(part),
                    "min_support": float(summary.thresholds.support),
                    "min_confidence": float(summary.thresholds.confidence),
                    "max_length": summary.thresholds.length,
                }
                for part, summary in zip(snapshot.rules.parts, snapshot.rules.summaries, strict=True)
            ],
        }
