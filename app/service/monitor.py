"""What an operator sees of the service: a log line for each batch, metrics and a health check. None names a student."""

import logging
import time
from collections import Counter as Tally
from contextlib import AbstractContextManager, nullcontext
from http import HTTPStatus

import prometheus_client as prometheus

from rulefeed.connectors.kafka.cluster import Offsets
from rulefeed.connectors.kafka.options import Running
from rulefeed.engine.errors import BrokerError
from rulefeed.engine.results import Checkpoint
from rulefeed.live.engine import Engine
from rulefeed.service.endpoint import answering
from rulefeed.service.intake import Arrivals

FAILING = 10
"""Dead letters from one topic, with no good event among their batches, that are taken for a misconfiguration."""

STALLED_SECONDS = 300
_SHOUT_SECONDS = 60
_BUCKETS = (0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60)
_GAUGES = {
    "rules": "Current rules.",
    "students": "Students with an attempt that counts.",
    "seq": "The seq of the last delta.",
    "room": "Gains that the tightest header item can take before it is rescanned.",
}
_log = logging.getLogger("rulefeed")


class Monitor:
    def __init__(self, running: Running) -> None:
        self._running = running
        self.working_at: float | None = None  # when the service last got something done
        self._is_connected = False
        self._streaks, self._shouted_at = Tally[str](), dict[str, float]()
        self._measured: Checkpoint | None = None
        self._rescanned = 0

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
        self._held = gauge("dead_letters_held", "Dead letters that --retry-dead-letters could still apply.")
        self._failing = gauge("feed_failing", "1 while everything from a topic fails.", "topic")
        self._lag = gauge("lag", "Offsets that are still to be read.", "topic", "partition")
        self._gauges = {name: gauge(name, help) for name, help in _GAUGES.items()}
        gauge("up", "1 while /healthz answers 200.").set_function(lambda: not self._ailment())
        self._seconds = prometheus.Histogram(
            "rulefeed_batch_seconds", "From closing a batch to its publication.", buckets=_BUCKETS, registry=registry
        )
        for topic in running.inputs:
            self._letters.labels(topic)
            self._failing.labels(topic)

    def connected(self, checkpoint: Checkpoint) -> None:
        self._is_connected, self.working_at = True, time.monotonic()
        running = self._running
        _log.info("Following %s into %s.", running.topics, running.output_topic, extra={"fields": checkpoint._asdict()})

    def disconnected(self, error: BrokerError) -> None:
        self._is_connected = False
        self._outages.inc()
        _log.warning("%s Trying again.", error)

    def batch(self, checkpoint: Checkpoint, arrivals: Arrivals, deltas: int, seconds: float) -> None:
        self.working_at = time.monotonic()
        self._events.inc(arrivals.events)
        self._deltas.inc(deltas)
        self._seconds.observe(seconds)
        causes = Tally[str]()
        for (topic, cause), count in arrivals.failures.items():
            self._letters.labels(topic).inc(count)
            self._streaks[topic] += count
            causes[cause] += count
        fields = {
            "batch": checkpoint.batch,
            "seq": checkpoint.seq,
            "messages": arrivals.messages,
            "events": arrivals.events,
            "deltas": deltas,
            "dead_letters": causes.total(),
            **({"causes": causes} if causes else {}),
            "seconds": round(seconds, 4),
        }
        _log.log(logging.WARNING if causes else logging.INFO, "batch", extra={"fields": fields})
        for topic in list(self._streaks):
            self._judge_feed(topic, topic in arrivals.working)

    def round(self, engine: Engine, lag: Offsets) -> None:
        """Sizing the engine scans its arrays, so it is done only for a metrics port, and only after a change."""
        self.working_at = time.monotonic()
        if not self._running.metrics_port:
            return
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
        ailment = self._ailment()
        return HTTPStatus.SERVICE_UNAVAILABLE if ailment else HTTPStatus.OK, f"{ailment or 'ok'}\n".encode()

    def _ailment(self) -> str | None:
        if not self._is_connected or self.working_at is None:
            return "not connected to Kafka"
        return "stalled" if time.monotonic() > self.working_at + STALLED_SECONDS else None

    def _judge_feed(self, topic: str, is_working: bool) -> None:
        if is_working:
            del self._streaks[topic]
        self._failing.labels(topic).set(is_failing := self._streaks[topic] >= FAILING)
        if is_failing and time.monotonic() >= self._shouted_at.get(topic, -_SHOUT_SECONDS) + _SHOUT_SECONDS:
            self._shouted_at[topic] = time.monotonic()
            _log.error(
                "EVERY message from %s is failing (%d in a row): the feed or the settings are misconfigured. The "
                "reasons are in %s. Mend --column, --scale or --grade-map, and run with --retry-dead-letters.",
                *(topic, self._streaks[topic], self._running.letters),
            )
