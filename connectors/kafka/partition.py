"""Reading back a topic that the service writes. It uses partition 0 alone, so that its records have one order."""

import math
import time
from collections.abc import Iterator

from kafka import TopicPartition, errors
from kafka.consumer.fetcher import ConsumerRecord

from rulefeed.connectors.kafka.cluster import Cluster
from rulefeed.engine.errors import TopicError

POLL = 5000  # records


class PartitionReader:
    """It sees only committed records. It has no position until the first `seek`."""

    def __init__(self, cluster: Cluster, topic: str) -> None:
        self._cluster, self._partition = cluster, TopicPartition(topic, 0)
        self._consumer = cluster.consumer()
        self._consumer.assign([self._partition])

    def start(self) -> int:
        return self._cluster.starts([self._partition])[self._partition]

    def end(self, *, settled: bool = True) -> int:
        """The `settled` part ends where the first open transaction starts."""
        return self._cluster.ends([self._partition], settled=settled)[self._partition]

    def position(self) -> int:
        return self._consumer.position(self._partition, timeout_ms=0) or 0

    def seek(self, offset: int) -> None:
        self._consumer.seek(self._partition, offset)

    def until(self, end: int, most: int = POLL) -> Iterator[ConsumerRecord]:
        """The records before `end`, polled `most` at a time. An open transaction among them is waited for."""
        position, moved = self.position(), time.monotonic()
        while position < end:
            yield from (records := self.poll(most, end))
            if records or self.position() > position:
                position, moved = self.position(), time.monotonic()
            elif time.monotonic() > moved + self._cluster.timeout:
                raise errors.KafkaTimeoutError(f"{self._partition.topic} could not be read to its end")

    def poll(self, most: int = POLL, end: float = math.inf) -> list[ConsumerRecord]:
        """The next records before `end`, if any come within a moment."""
        try:
            records: list[ConsumerRecord] = self._consumer.poll(20, most).get(self._partition, [])
        except (errors.OffsetOutOfRangeError, errors.LogTruncationError):
            topic = self._partition.topic
            raise TopicError(f"{topic} lost records while it was being read. Start again from its beginning.") from None
        if records and records[-1].offset >= end:
            self.seek(int(end))
            return [record for record in records if record.offset < end]
        return records

    def foreign(self) -> TopicError:
        return TopicError(
            f"{self._partition.topic} holds records that rulefeed did not write. Name a topic of its own."
        )
