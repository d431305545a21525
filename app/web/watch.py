"""The server's hold on a state. Every request looks for a new batch first, so no answer trails the writer."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from os import PathLike
from threading import Event, RLock
from typing import Any

from rulefeed.advising.catalogue import Catalogue
from rulefeed.engine.errors import StateError
from rulefeed.explore.answers import Answers
from rulefeed.explore.overview import this_term
from rulefeed.live.replay import POSITION
from rulefeed.state.meta import LAG
from rulefeed.state.reader import Reader
from rulefeed.timeline.history import Timeline


class Watch:
    def __init__(self, state: str | PathLike[str]) -> None:
        self.state, self.stop = state, Event()
        self.trouble: str | None = None  # why the state cannot be read
        self._lock = RLock()
        self._timeline: Timeline | None = None
        self._reader: Reader | None = Reader(state)
        self._answers = Answers(Catalogue(self._reader.current()))

    def close(self) -> None:
        with self._lock:
            for opened in (self._reader, self._timeline):
                if opened:
                    opened.close()
            self._reader = self._timeline = None

    def timeline(self) -> Timeline:
        """Only histories need the records, so they are loaded for the first one, and then followed."""
        with self._lock:
            self._timeline = self._timeline or Timeline(self.state)
            return self._timeline

    @contextmanager
    def reading(self) -> Iterator[Reader]:
        """The reader, for one thread at a time. After a failure the file is opened afresh, as it may be another."""
        with self._lock:
            try:
                self._reader = self._reader or Reader(self.state)
                yield self._reader
            except StateError:
                self.close()
                raise

    def current(self) -> Answers:
        """The answers after the last batch; or while the state cannot be read, the last that could be given."""
        try:
            with self.reading() as reader:
                if (now := reader.current()) is not self._answers.catalogue.now:
                    self._answers = Answers(Catalogue(now))
                self.trouble = None
        except StateError as error:
            if self.trouble is None:
                logging.getLogger("rulefeed").warning("%s The page keeps its last rules.", error)
            self.trouble = str(error)
        return self._answers

    def health(self) -> dict[str, Any]:
        """The writer's progress, and the sizes of the state."""
        with self._lock:
            answers, report, positions = self.current(), None, {}
            if self._reader:
                report, positions = self._reader.batch_report(), self._reader.positions()
        catalogue, now = answers.catalogue, answers.catalogue.now
        replay = positions.get(POSITION)
        waiting = [left for left in (replay and replay[1], positions.get(LAG)) if left is not None]
        return {
            **answers.discreet(now.checkpoint)._asdict(),
            "shown_batch": now.checkpoint.batch,
            "latest_term": catalogue.latest_term,
            "graded_term": this_term(catalogue),
            "trouble": self.trouble,
            "lag": sum(waiting) if waiting else None,
            "last_batch": report and report._asdict(),
            "students": catalogue.students,
            "courses": len(catalogue.numbers),
            "min_count": catalogue.least,
            "attributes": catalogue.attributes,
            "views": [
                {
                    "view": summary.view,
                    "rules": len(part),
                    "min_support": float(summary.thresholds.support),
                    "min_confidence": float(summary.thresholds.confidence),
                    "max_length": summary.thresholds.length,
                    "suspended": summary.suspended,
                }
                for part, summary in zip(answers.rules.parts, answers.rules.summaries, strict=True)
            ],
        }
