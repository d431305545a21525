"""Keeps the output topic in step with the state.

Each transaction ends with a checkpoint that has a random stamp, which the state stores beforehand. So the topic's last
stamp says whether that transaction was committed, and one that the state does not know is the work of another.
"""

import logging
import secrets
import time
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import polars as pl

from rulefeed.connectors.kafka.cluster import Cluster
from rulefeed.connectors.kafka.options import DAY, Running
from rulefeed.connectors.kafka.output import CHECKPOINT, OutputTopic, TopicCheckpoint
from rulefeed.connectors.kafka.sink import Record, Sink, letter_record
from rulefeed.connectors.kafka.topics import prepare_topics
from rulefeed.engine.errors import TopicError
from rulefeed.engine.results import Checkpoint, Op
from rulefeed.live.engine import Engine
from rulefeed.live.topic_log import parsed
from rulefeed.results import frames
from rulefeed.results.exports import json_lines
from rulefeed.results.tables import DeltaTable
from rulefeed.service.alerts import AlertFeed
from rulefeed.service.risks import LiveRisks
from rulefeed.state.meta import DELIVERED
from rulefeed.state.reader import Reader

INPUT, STAMPS, PURGED = "input", "stamps", "purged"
"""The positions of the source, of the last transactions and the next, and the time of the last purge."""

_PURGE_SLICE = 1000  # records read between two batches, besides as many as the last one wrote


class Publisher:
    """Making one fences any other, and publishes whatever the state has that the topic lacks."""

    def __init__(
        self, cluster: Cluster, running: Running, engine: Engine, log: Reader, resync: bool, min_risk: float | None
    ) -> None:
        self._running, self._engine = running, engine
        prepare_topics(cluster, running)
        self._topic = OutputTopic(cluster, running.output_topic)
        stored = engine.positions
        stamps = stored.get(STAMPS, [])
        # Look before fencing, so that a mistake does not stop the rightful service. Until the fence has settled the
        # last transactions, the topic may seem a further one behind.
        last = self._topic.last()
        if last and last.stamp not in stamps and not resync:
            raise self._not_ours(last)
        self._sink = Sink(cluster, running)
        last = self._topic.last(settled=False)
        is_ours = last is None or last.stamp in stamps[-2:]
        if last and not is_ours and not resync:
            raise self._not_ours(last)

        now = engine.checkpoint
        self._stamps = [last.stamp if last else "", secrets.token_hex(8)]
        self._rules, self._horizon = (last.rules, last.horizon) if last else (0, now.seq)
        self._delivered = max(last.checkpoint.seq, stored.get(DELIVERED, 0)) if last else now.seq
        self._purged, self._written = stored.get(PURGED, time.time()), 0
        self._removed: dict[bytes, int] | None = None  # while a purge is under way
        if last and [last.stamp] == stamps[-1:]:
            engine.dead_letters.mark_sent()
        if last and resync:
            self._resync(last, is_ours)
        self.alerts: AlertFeed | None = None
        if running.alerts_topic:
            self.alerts = AlertFeed(cluster, running, engine, LiveRisks(engine, log, min_risk), resync)
        self._catch_up(log, last)

    @property
    def position(self) -> dict[str, Any]:
        """What the state must have stored before the next `publish`."""
        return {STAMPS: self._stamps, DELIVERED: self._delivered, PURGED: self._purged}

    def publish(self, deltas: DeltaTable, checkpoint: Checkpoint, source: Any, purged: Sequence[bytes] = ()) -> None:
        """One transaction, which has the unsent dead letters and alerts too.

        `source` is the input's position at that checkpoint.
        """
        output, letters = self._running.output_topic, self._engine.dead_letters.unsent()
        for part in deltas.parts:
            self._rules += int(np.sum(part.op == Op.ADDED) - np.sum(part.op > Op.CHANGED))
        offsets, views = source and source["offsets"], self._engine.views
        stamped = TopicCheckpoint(checkpoint, self._rules, self._horizon, self._stamps[-1], offsets, views)

        alerts = self.alerts.outbox if self.alerts and checkpoint.batch == self._engine.checkpoint.batch else []

        def records() -> Iterator[Record]:
            for frame in deltas.to_polars().iter_slices() if len(deltas) else ():
                for key, value in zip(
                    frame["id"].cast(pl.Binary).to_list(), json_lines(frame).splitlines(), strict=True
                ):
                    yield output, key, value
            yield from ((output, key, None) for key in purged)
            yield from (letter_record(self._running.letters, *letter) for letter in letters)
            yield from alerts
            yield output, CHECKPOINT, stamped.encode()

        self._sink.publish(records())
        self._stamps, self._delivered = [*self._stamps[-2:], secrets.token_hex(8)], checkpoint.seq
        self._written = len(deltas)
        alerts.clear()
        if letters:
            self._engine.dead_letters.mark_sent()

    def send_alerts(self) -> None:
        """Publish any alerts that no batch has taken along."""
        if self.alerts and self.alerts.outbox:
            self._stamp_and_publish(DeltaTable([]), self._engine.checkpoint)

    def purge(self) -> bool:
        """Take a step towards tombstones for the rules that were removed long ago. True if there is more to do.

        The topic alone knows when each was removed, so it is read through, a slice between batches.
        """
        period = self._running.purge_days * DAY
        if self._removed is None:
            if time.time() < self._purged + max(period / 7, 1):
                return False
            self._removed = {}
            self._topic.rewind()
        if not self._topic.sweep(self._removed, time.time() - period, _PURGE_SLICE + self._written):
            return True
        removed, self._removed, self._purged = self._removed, None, time.time()
        if removed:
            self._horizon = max(self._horizon, *removed.values())
            self._stamp_and_publish(DeltaTable([]), self._engine.checkpoint, list(removed))
        return False

    def _catch_up(self, log: Reader, last: TopicCheckpoint | None) -> None:
        """An empty topic gets the current rules. Any other gets the batches that it lacks."""
        reached = last and last.checkpoint
        for parts, reached in log.after(self._delivered) if last else [log.snapshot()]:
            self._stamp_and_publish(DeltaTable(parts), reached)
        if reached != self._engine.checkpoint or self._engine.dead_letters.unsent():
            self._stamp_and_publish(DeltaTable([]), self._engine.checkpoint)
        self.send_alerts()

    def _resync(self, last: TopicCheckpoint, is_ours: bool) -> None:
        """Take the topic's rules for those last published, so that the difference becomes an ordinary batch."""
        lines, _ = self._topic.current()
        if is_ours and len(lines) == last.rules:
            return
        self._delivered = max(last.checkpoint.seq, self._engine.checkpoint.seq)
        if len(lines) != last.rules:  # Retention took rules, so it may have taken removals too.
            self._rules, self._horizon = len(lines), self._delivered
        sent = frames.snapshot_of(parsed(lines), last.checkpoint)
        # With no stamps the topic stays another's until the difference is stored, so a crash cannot lose that batch.
        deltas = self._engine.rebase(sent, last.checkpoint, self.position | {STAMPS: []})
        logging.getLogger("rulefeed").warning("Took over %s, with %d deltas.", self._topic.name, len(deltas))

    def _stamp_and_publish(self, deltas: DeltaTable, checkpoint: Checkpoint, purged: Sequence[bytes] = ()) -> None:
        """A transaction that follows no batch. The state must first store its stamp."""
        engine = self._engine
        engine.remember(self.position)
        self.publish(
            deltas, checkpoint, engine.positions.get(INPUT) if checkpoint == engine.checkpoint else None, purged
        )

    def _not_ours(self, last: TopicCheckpoint) -> TopicError:
        theirs, ours = last.checkpoint, self._engine.checkpoint
        if theirs.state != ours.state:
            cause = f"belongs to another state ({theirs.state}, where this is {ours.state})"
        elif theirs.batch > ours.batch:
            cause = f"is ahead of this state (batch {theirs.batch:,} against {ours.batch:,}), as after a restore"
        else:
            cause = "is not as this state left it: a copy of the state has written to it, or it has lost records"
        return TopicError(
            f"{self._topic.name} {cause}. Check --state and --output-topic. "
            "If they are right, run once with --resync to publish the difference."
        )
