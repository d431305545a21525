"""Records out: to the output and dead-letter topics in transactions, or to an input topic at a chosen pace."""

import time
from collections.abc import Iterable
from concurrent.futures import Future
from threading import Thread
from typing import Any

import orjson
from kafka import KafkaProducer, errors

from rulefeed.connectors.kafka.cluster import Cluster
from rulefeed.connectors.kafka.messages import key_and_value
from rulefeed.connectors.kafka.options import Running

Record = tuple[str, bytes, bytes | None]  # a topic, a key and a value

IN_FLIGHT = 20_000
"""Records sent before waiting for the broker. The client has no limit of its own."""


class Sink:
    """The one producer of an output topic. After any failure it is dropped, and the next one aborts what it left."""

    def __init__(self, cluster: Cluster, running: Running) -> None:
        """This fences every older producer, and settles its last transaction."""
        self._timeout = cluster.timeout
        self._producer = cluster.producer(running.identity)
        self._producer.init_transactions()

    def publish(self, records: Iterable[Record]) -> None:
        """All of them or none, as `read_committed` consumers see it."""
        self._producer.begin_transaction()
        _deliver(self._producer, records, self._timeout, partition=0)
        self._commit()

    def _commit(self) -> None:
        """The commit runs in a thread, because the client has no time limit for it and would wait for ever."""
        outcome = Future[None]()

        def commit() -> None:
            try:
                self._producer.commit_transaction()
                outcome.set_result(None)
            except Exception as error:
                outcome.set_exception(error)

        Thread(target=commit, daemon=True).start()
        try:
            outcome.result(self._timeout)
        except TimeoutError:
            raise errors.KafkaTimeoutError("the transaction was not confirmed") from None


def letter_record(topic: str, note: bytes, stored: bytes | None) -> Record:
    """A dead letter, keyed by its origin."""
    letter = orjson.loads(note)
    for name, data in zip(("key", "value"), (None, None) if stored is None else key_and_value(stored), strict=True):
        letter[name] = None if data is None else data.decode(errors="backslashreplace")
    key = "/".join(str(letter[name]) for name in ("topic", "partition", "offset", "index") if letter[name] is not None)
    return topic, key.encode(), orjson.dumps(letter)


def feed(cluster: Cluster, topic: str, messages: Iterable[tuple[bytes, bytes]], rate: float | None) -> None:
    """Publish keys and values, each once and in order, at `rate` a second or else at full speed."""

    def paced() -> Iterable[Record]:
        began = time.monotonic()
        for number, (key, value) in enumerate(messages):
            if rate and (early := began + number / rate - time.monotonic()) > 0:
                time.sleep(early)
            yield topic, key, value

    window = min(IN_FLIGHT, int(rate) + 1) if rate else IN_FLIGHT  # A lost broker shows within a second or so.
    _deliver(cluster.producer(), paced(), cluster.timeout, window=window)


def _deliver(
    producer: KafkaProducer, records: Iterable[Record], timeout: float, window: int = IN_FLIGHT, **where: Any
) -> None:
    """`flush` does not raise when a send failed, nor always does a commit, so every answer is checked."""
    answers: list[Any] = []

    def settle() -> None:
        producer.flush(timeout)
        for answer in answers:
            if not answer.succeeded():
                answer.get(timeout)
        answers.clear()

    for topic, key, value in records:
        answers.append(producer.send(topic, value, key, **where))
        if len(answers) == window:
            settle()
    settle()
