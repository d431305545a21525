"""What an operator sees of the service: a log line for each batch, metrics and a health check. None names a student."""

import logging
import math
import time
from collections import Counter as Tally
from contextlib import AbstractContextManager, nullcontext
from http import HTTPStatus

import prometheus_client as prometheus

from rulefeed.connectors.feedback import notices
from rulefeed.connectors.kafka.cluster import Offsets
from rulefeed.connectors.kafka.options import Running
from rulefeed.engine.errors import BrokerError
from rulefeed.engine.results import Checkpoint
from rulefeed.live.engine import Engine
from rulefeed.service.endpoint import answering
from rulefeed.service.intake import Intake

FAILING = 10
"""Dead letters from one topic, with no good event among their batches, that are taken for a misconfiguration."""

STALLED_SECONDS = 300
_REPEAT_SECONDS = 60  # between two lines about a fault that lasts
_NO_BROKERS = "not connected to Kafka"
_BUCKETS = (0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60)
_GAUGES = {
    "rules": "Current rules.",
    "students": "Students with an attempt that counts.",
    "seq": "The seq of the last delta.",
    "room": "Gains that the tightest header item can take before it is rescanned.",
}
_log = logging.getLogger("rulefeed")


class Monitor:
    def __init__(self, running: Running, engine: Engine) -> None:
        self._running, self._engine = running, engine
        self.working_at: float | None = None  # when the service last got something done
        self._outage = _NO_BROKERS  # what it is waiting for, if anything
        self._suspended: tuple[str, ...] = ()
        self._streaks = Tally[str]()  # each topic's dead letters since its last good event
        self._said_at: dict[str, float] = {}
        self._terms = len(engine.transcripts.terms)
        self._measured: Checkpoint | None = None
        self._rescanned = self._outdated = 0

        self._registry = registry = prometheus.CollectorRegistry()
        prometheus.ProcessCollector(registry=registry)

        def counter(name: str, help: str, *labels: str) -> prometheus.Counter:
            return prometheus.Counter(name, help, labels, "rulefeed", registry=registry)

        def gauge(name: str, help: str, *labels: str) -> prometheus.Gauge:
            return prometheus.Gauge(name, help, labels, "rulefeed", registry=registry)

        self._events = counter("events", "Events applied.")
        self._deltas = counter("deltas", "Deltas published by live batches.")
        self._letters = counter("dead_letters", "Records that could not be used.", "topic")
        self._rescans = counter("rescans", "Header items rescanned.")
        self._outages = counter("broker_errors", "Connections to the brokers that failed.")
        self._registry_errors = counter("registry_errors", "Calls to the schema registry that failed.")
        self._late = counter("events_outdated", "Events that changed nothing, as a write with a later time stood.")
        self._is_suspended = gauge("view_suspended", "1 while a view has outgrown a limit, and has no rules.", "view")
        self._held = gauge("dead_letters_held", "Dead letters that --retry-dead-letters could still apply.")
        self._failing = gauge("feed_failing", "1 while everything from a topic fails.", "topic")
        self._lag = gauge("lag", "Offsets that are still to be read.", "topic", "partition")
        self._gauges = {name: gauge(name, help) for name, help in _GAUGES.items()}
        gauge("up", "1 while /healthz answers 200.").set_function(lambda: not self._problem())
        self._seconds = prometheus.Histogram(
            "rulefeed_batch_seconds", "From closing a batch to its publication.", buckets=_BUCKETS, registry=registry
        )
        for topic in running.inputs:
            self._letters.labels(topic)
            self._failing.labels(topic)

    def connected(self) -> None:
        self.working()
        running = self._running
        _log.info("Following %s into %s.", running.topics, running.output_topic, extra={"fields": self._position()})
        self._watch_views()
        for view, reason in self._engine.suspended.items():
            _log.warning("The view %s is suspended until it fits. %s", view, reason)

    def working(self) -> None:
        self._outage, self.working_at = "", time.monotonic()

    def stopped(self) -> None:
        _log.info("Stopped.", extra={"fields": self._position()})

    def lost_brokers(self, error: BrokerError) -> None:
        self._outage = _NO_BROKERS
        self._outages.inc()
        _log.warning("%s Trying again.", error)

    def lost_registry(self, error: BrokerError) -> None:
        self._outage = "waiting for the schema registry"
        self._registry_errors.inc()
        if self._is_due("registry"):
            _log.warning("%s Waiting for it.", error)

    def batch(self, checkpoint: Checkpoint, intake: Intake, deltas: int, seconds: float) -> None:
        self.working()
        self._events.inc(len(intake.events))
        self._deltas.inc(deltas)
        self._seconds.observe(seconds)
        outdated, self._outdated = self._engine.outdated - self._outdated, self._engine.outdated
        self._late.inc(outdated)
        causes = Tally[str]()
        for (topic, cause), count in intake.failures.items():
            self._letters.labels(topic).inc(count)
            self._streaks[topic] += count
            causes[cause] += count
        fields = {
            "batch": checkpoint.batch,
            "seq": checkpoint.seq,
            "messages": intake.messages,
            "events": len(intake.events),
            "deltas": deltas,
            "dead_letters": causes.total(),
            **({"causes": causes} if causes else {}),
            **({"outdated": outdated} if outdated else {}),
            "seconds": round(seconds, 4),
        }
        _log.log(logging.WARNING if causes else logging.INFO, "batch", extra={"fields": fields})
        if outdated and self._is_due("outdated"):
            _log.warning("Events have changed nothing, as writes with later times stood. Check the senders' clocks.")
        working = intake.topics_with_events() if self._streaks else set()
        for topic in list(self._streaks):
            self._judge_feed(topic, topic in working)
        if (terms := len(self._engine.transcripts.terms)) > self._terms:
            self._terms = terms
            notices.tell_terms(intake.events, self._engine.settings)
        if checkpoint.suspended != self._suspended:
            self._watch_views()

    def round(self, lag: Offsets) -> None:
        """Sizing the engine scans its arrays, so it is done only for a metrics port, and only after a change."""
        self.working()
        if not self._running.metrics_port:
            return
        engine = self._engine
        for partition, offsets in lag.items():
            self._lag.labels(*partition).set(offsets)
        self._held.set(len(engine.dead_letters))
        if self._measured != engine.checkpoint:
            self._measured, stats = engine.checkpoint, engine.stats()
            stats["students"] *= stats["students"] >= engine.settings.min_count
            for name, gauge in self._gauges.items():
                gauge.set(stats[name])
            self._rescans.inc(stats["rescans"] - self._rescanned)
            self._rescanned = stats["rescans"]

    def serving(self) -> AbstractContextManager[None]:
        """Answer on the metrics port, if there is one."""
        host, port = self._running.metrics_host, self._running.metrics_port
        return answering(host, port, self._answer) if port else nullcontext()

    def _answer(self, path: str) -> tuple[HTTPStatus, bytes]:
        if path == "/metrics":
            return HTTPStatus.OK, prometheus.generate_latest(self._registry)
        if path != "/healthz":
            return HTTPStatus.NOT_FOUND, b"There are /metrics and /healthz.\n"
        problem = self._problem()
        return HTTPStatus.SERVICE_UNAVAILABLE if problem else HTTPStatus.OK, f"{problem or 'ok'}\n".encode()

    def _problem(self) -> str:
        """Why the service is not healthy, if it is not."""
        if self._outage or self.working_at is None:
            return self._outage
        if time.monotonic() > self.working_at + STALLED_SECONDS:
            return "stalled"
        return f"suspended: {', '.join(self._suspended)}" if self._suspended else ""

    def _position(self) -> dict[str, object]:
        checkpoint = self._engine.checkpoint
        return {"state": checkpoint.state, "seq": checkpoint.seq, "batch": checkpoint.batch}

    def _watch_views(self) -> None:
        """The engine itself logs each suspension and resumption."""
        self._suspended = tuple(self._engine.suspended)
        for view in self._engine.views:
            self._is_suspended.labels(view).set(view in self._suspended)

    def _judge_feed(self, topic: str, is_working: bool) -> None:
        if is_working:
            del self._streaks[topic]
        self._failing.labels(topic).set(is_failing := self._streaks[topic] >= FAILING)
        if is_failing and self._is_due(f"failing {topic}"):
            _log.error(
                "EVERY message from %s is failing (%d in a row): the feed or the settings are misconfigured. The "
                "reasons are in %s. Mend the option that they name, and run with --retry-dead-letters.",
                *(topic, self._streaks[topic], self._running.letters),
            )

    def _is_due(self, subject: str) -> bool:
        """Whether it is time for another line on this subject. If so, the caller writes one."""
        if is_due := time.monotonic() >= self._said_at.get(subject, -math.inf) + _REPEAT_SECONDS:
            self._said_at[subject] = time.monotonic()
        return is_due
