"""The service's loop: a batch at a time, through any number of lost connections."""

import logging
import math
import time
from collections import Counter
from dataclasses import dataclass, replace
from threading import Event

from rulefeed.api.loading import State
from rulefeed.connectors.kafka import messages
from rulefeed.connectors.kafka.cluster import Cluster, Offsets
from rulefeed.connectors.kafka.options import DAY, HOUR, Connection, RegistryAccess, Running
from rulefeed.connectors.kafka.registry import Registry
from rulefeed.connectors.kafka.source import Source
from rulefeed.engine.core import return_free_memory
from rulefeed.engine.errors import BrokerError
from rulefeed.engine.options import Options, option
from rulefeed.live.engine import Engine
from rulefeed.service.guards import Guards
from rulefeed.service.intake import Intake, retry
from rulefeed.service.monitor import Monitor
from rulefeed.service.publisher import INPUT, Publisher
from rulefeed.state.meta import LAG
from rulefeed.state.reader import Reader

ROUND_SECONDS = 2.0
"""How often the service looks for new partitions, measures its lag and shows its progress."""

MATCH_SECONDS = 30.0
"""How long a service that began on empty topics reads others' messages, waiting for the first that matches `where`."""

AFTER_DELETE = "after_delete"
"""The position of the reader of messages."""

_RETRY_SECONDS = 0.5
_SLOW_SECONDS = 0.1  # A batch that takes longer may have used large arrays, whose memory would stay with the process.
_log = logging.getLogger("rulefeed")


@dataclass(frozen=True)
class ThisRun(Options):
    """What one run is to do besides following its topics."""

    one_off = True

    until_caught_up: bool = option(False, "Exit at the end of the input as it stands at the start.")
    retry_dead_letters: bool = option(False, "First apply the dead letters that the settings can now read.")
    resync: bool = option(False, "Take over an output topic that this state did not leave, and publish the difference.")
    accept_loss: bool = option(False, "Go on although events that were never read are gone from their topic.")


class Service:
    def __init__(
        self,
        engine: Engine,
        state: State,
        connection: Connection,
        running: Running,
        this_run: ThisRun,
        registry: RegistryAccess,
        min_risk: float | None,
    ) -> None:
        messages.check(engine.settings, engine.reading)
        self._engine, self._state, self._connection, self._running = engine, state, connection, running
        self._this_run, self._group = this_run, running.group or running.identity
        self._min_risk = min_risk
        self._monitor = Monitor(running, engine)
        schemas = Registry(registry, connection, self._await_registry) if registry.schema_registry else None
        self._reader = messages.MessageReader(engine.settings, engine.reading, schemas)
        self._goal: Offsets | None = None  # where a run that is to end will do so
        self._ends: Offsets = {}  # as of the last round
        self._expired_at = -math.inf
        self._stuck_since: float | None = None  # from just before an error, until the next batch

    def run(self, stop: Event) -> None:
        """Serve until `stop` is set. A lost broker is waited for, unless it was never reached or the run is to end."""
        self._stop, self._began = stop, time.monotonic()
        with self._monitor.serving(), Reader(self._state) as log:
            while not stop.is_set():
                try:
                    with Cluster(self._connection) as cluster:
                        self._serve(cluster, log)
                    return
                except BrokerError as error:
                    if stop.is_set():
                        return
                    if self._is_out_of_patience():
                        raise
                    self._monitor.lost_brokers(error)
                    stop.wait(_RETRY_SECONDS)

    def _serve(self, cluster: Cluster, log: Reader) -> None:
        engine, running, this_run = self._engine, self._running, self._this_run
        source = Source(cluster, running.inputs, engine.positions.get(INPUT), this_run.accept_loss)
        guards = Guards(engine, log, running.inputs, list(filter(cluster.is_compacted, running.inputs)))
        publisher = Publisher(cluster, running, engine, log, this_run.resync, self._min_risk)
        self._this_run = replace(this_run, resync=False, accept_loss=False)  # Consent holds for one connection.
        if this_run.until_caught_up and self._goal is None:
            self._goal = source.ends()
        self._monitor.connected()
        if this_run.retry_dead_letters:
            self._retry(source, publisher)
            self._this_run = replace(self._this_run, retry_dead_letters=False)
        if not guards.has_matched:
            self._find_match(source, guards)
        self._reader.seek(engine.positions.get(AFTER_DELETE, ()))

        next_round = 0.0
        while not self._stop.is_set():
            if time.monotonic() >= next_round:
                self._round(source)
                next_round = time.monotonic() + ROUND_SECONDS
            purging = publisher.purge()
            if self._goal is not None and not purging and not any(source.lag(self._goal).values()):
                break
            if publisher.alerts and not source.behind:
                publisher.alerts.review_some()  # What it finds goes with the next batch, if there is one.
            if not self._batch(source, guards, publisher):
                publisher.send_alerts()
                if self._goal is not None:
                    next_round = 0  # Only transaction markers may be left.
        if publisher.alerts and not self._stop.is_set():
            publisher.alerts.review_all()
        publisher.send_alerts()
        engine.remember(publisher.position | self._progress(source))
        self._sign_off(source)

    def _batch(self, source: Source, guards: Guards, publisher: Publisher) -> bool:
        """The commit. A crash after any step is mended when the next `Publisher` is made."""
        engine = self._engine
        # 1. Read messages, and set apart those that cannot be used.
        intake = self._read(source, guards)
        if not intake.messages:
            return False
        began = time.perf_counter()
        # 2. One SQLite transaction: records, deltas, dead letters, input offsets and the next checkpoint's stamp.
        positions = publisher.position | guards.position | {AFTER_DELETE: self._reader.position}
        deltas = intake.commit(engine, positions | self._progress(source), backfill=source.behind)
        # 3. Find the alerts that the batch raises or withdraws.
        if publisher.alerts:
            publisher.alerts.follow(intake.events, backfill=source.behind)
        # 4. One Kafka transaction: deltas, dead letters, alerts and the checkpoint. 5. Mark the dead letters as sent.
        publisher.publish(deltas, checkpoint := engine.checkpoint, source.position)
        if (seconds := time.perf_counter() - began) > _SLOW_SECONDS and not source.behind:
            return_free_memory()
        self._monitor.batch(checkpoint, intake, len(deltas), seconds)
        self._stuck_since = None
        return True

    def _read(self, source: Source, guards: Guards) -> Intake:
        size, seconds = self._running.batch_size, self._running.batch_ms / 1000
        intake = Intake(self._reader, source.batch(size, seconds), size)
        if intake.messages:
            guards.check(intake)
        return intake

    def _find_match(self, source: Source, guards: Guards) -> None:
        """Read ahead, storing nothing, until a record matches `where`. Then go back to where the reading began."""
        start, backlog = source.position, source.ends()
        deadline = 0 if any(source.lag(backlog).values()) else math.inf
        records, causes = 0, Counter[str]()
        while not (guards.has_matched or self._stop.is_set()):
            if not any(source.lag(backlog).values()):
                if records and time.monotonic() >= deadline:
                    raise guards.no_match(records, causes)
                if self._goal is not None:
                    break
            intake = self._read(source, guards)
            if not intake.messages:
                source.discover()
            if records := records + intake.records:
                deadline = min(deadline, time.monotonic() + MATCH_SECONDS)
            for (_, cause), count in intake.failures.items():
                causes[cause] += count
            self._monitor.working()
        source.seek(start)

    def _await_registry(self, error: BrokerError) -> None:
        """The batch stays open while the registry is down. If the service stops instead, none of it has been stored."""
        if self._stop.is_set() or self._is_out_of_patience():
            raise error
        self._monitor.lost_registry(error)
        self._stop.wait(_RETRY_SECONDS)

    def _is_out_of_patience(self) -> bool:
        """Time is counted from the last work done. A new connection is none, since the same record may fail on each."""
        timeout = self._connection.broker_timeout
        last = self._stuck_since = self._stuck_since or self._monitor.working_at
        patience = timeout if last is None else 3 * timeout if self._this_run.until_caught_up else math.inf
        return time.monotonic() - (last or self._began) >= patience

    def _retry(self, source: Source, publisher: Publisher) -> None:
        held = len(self._engine.dead_letters)
        if (deltas := retry(self._engine, publisher.position)) is not None:
            if publisher.alerts:
                publisher.alerts.review_all()
            publisher.publish(deltas, self._engine.checkpoint, source.position)
        left = len(self._engine.dead_letters)
        _log.info("Retried the dead letters.", extra={"fields": {"applied": held - left, "still_failing": left}})

    def _round(self, source: Source) -> None:
        """The chores that are done every few seconds, between batches."""
        engine = self._engine
        source.discover()
        self._ends = source.ends()
        if source.position != engine.positions.get(INPUT):
            engine.remember(self._progress(source))
        source.show_progress(self._group)
        if time.monotonic() > self._expired_at + HOUR:
            self._expired_at = time.monotonic()
            if expired := engine.dead_letters.expire(time.time() - self._running.dead_letter_days * DAY):
                _log.warning("%d dead letters passed --dead-letter-days, and can no longer be retried.", expired)
        self._monitor.round(source.lag(self._ends))

    def _progress(self, source: Source) -> dict[str, object]:
        return {INPUT: source.position, LAG: sum(source.lag(self._ends).values())}

    def _sign_off(self, source: Source) -> None:
        """A new group's coordinator may take a moment to appear."""
        for _ in range(10):
            if source.show_progress(self._group):
                break
            time.sleep(0.1)
        else:
            _log.warning("The consumer group %s did not take the offsets, so it does not show the lag.", self._group)
        self._monitor.stopped()
