"""Reading the output topic: one compacted partition of deltas keyed by rule id, and checkpoints with a fixed key.

Compaction leaves each key's last record. So an old stretch has gaps in `seq` and no checkpoints, and may have a
`changed` with no `added` before it.
"""

import re
import time
from bisect import bisect_left
from collections.abc import Iterator
from typing import Any, NamedTuple

import orjson
from kafka import TopicPartition, errors
from kafka.consumer.fetcher import ConsumerRecord

from rulefeed.connectors.kafka.cluster import Cluster
from rulefeed.engine.errors import TopicError
from rulefeed.engine.results import Checkpoint

CHECKPOINT = b"checkpoint"

_KEY = re.compile(b"[0-9a-f]{16}|" + CHECKPOINT)
_REMOVED = b'{"op":"removed"'
_POLL = 5000  # records
_NEAR = 20_000  # offsets that are quicker to read than to search


class Mark(NamedTuple):
    """A checkpoint as the topic has it."""

    checkpoint: Checkpoint
    rules: int  # how many there are, so that a reader can tell that it has them all
    horizon: int  # removals up to this `seq` may be gone from the topic
    stamp: str  # random, so that a state knows its own transaction from that of a copy of it
    offsets: dict[str, list[int]] | None = None  # how far the input had been read

    def encode(self) -> bytes:
        rest = self._asdict()
        return orjson.dumps({"op": "checkpoint", **rest.pop("checkpoint")._asdict(), **rest})

    @classmethod
    def decode(cls, value: bytes) -> "Mark":
        """A field that the writer's release did not have takes its default."""
        fields = {**Checkpoint._field_defaults, **orjson.loads(value)}
        checkpoint = Checkpoint(*(fields[name] for name in Checkpoint._fields))
        checkpoint = checkpoint._replace(suspended=tuple(checkpoint.suspended))
        return cls(checkpoint, *(fields[name] for name in cls._fields[1:]))


class OutputTopic:
    def __init__(self, cluster: Cluster, name: str) -> None:
        if not cluster.partitions([name]):
            raise TopicError(f"There is no topic {name}. Check --topic; `rulefeed run` makes its output topic.")
        self.name, self._cluster, self._partition = name, cluster, TopicPartition(name, 0)
        self._consumer = cluster.consumer()
        self._consumer.assign([self._partition])

    def last(self, *, settled: bool = True) -> Mark | None:
        """The last checkpoint, if the topic is not empty. Unless `settled`, open transactions are waited for."""
        start, end, window = self._start(), self._end(settled), 16
        while True:
            self._seek(first := max(start, end - window))
            records = list(self._until(end))
            if marks := [record for record in records if record.key == CHECKPOINT]:
                return self._mark(marks[-1])
            if records and (first == start or not any(map(_is_ours, records))):
                raise self._foreign()
            if first == start:
                return None
            window *= 16

    def current(self) -> tuple[list[bytes], Mark | None]:
        """The last delta of each current rule, and the checkpoint at which they are current."""
        rules: dict[bytes, bytes] = {}
        mark, end = None, self._start()
        self._seek(end)
        # Compaction may take a record from in front of the reader. What replaces it is beyond the first end.
        for _ in range(2):
            for record in self._until(end := self._end()):
                if record.key == CHECKPOINT:
                    mark = self._mark(record)
                elif record.value is None or record.value.startswith(_REMOVED):
                    rules.pop(record.key, None)
                elif _is_ours(record):
                    rules[record.key] = record.value
        return list(rules.values()), mark

    def batches(self, after: int, *, endless: bool) -> Iterator[tuple[list[bytes], Mark]]:
        """The deltas between each checkpoint and the next, from about `after` on. A few earlier ones may come too."""
        start, end = self._start(), self._end()
        steps = range(start, end, _NEAR)
        step = bisect_left(steps, True, lo=1, key=lambda offset: self._seq_from(offset, end) > after)
        self._seek(start + (step - 1) * _NEAR)
        deltas: list[bytes] = []
        while True:
            for record in self._poll(_POLL) if endless else self._until(end):
                if record.key == CHECKPOINT:
                    yield deltas, self._mark(record)
                    deltas = []
                elif record.value is not None and _is_ours(record):
                    deltas.append(record.value)
            if not endless and not deltas:
                return
            end = end if endless else self._beyond(end)

    def rewind(self) -> None:
        self._seek(self._start())

    def sweep(self, removed: dict[bytes, int], before: float, most: int) -> bool:
        """Read on after `rewind`, keeping in `removed` the `seq` of each rule whose last record is an old removal.

        True at the end of the topic.
        """
        for record in self._poll(most):
            if record.value and record.value.startswith(_REMOVED) and record.timestamp <= before * 1000:
                removed[record.key] = self._field(record, "seq")
            else:
                removed.pop(record.key, None)
        return self._position() >= self._end(settled=False)

    def _seq_from(self, offset: int, end: int) -> float:
        self._seek(offset)
        records = (record for record in self._until(end, 1) if record.value and _is_ours(record))
        return next((self._field(record, "seq") for record in records), float("inf"))

    def _until(self, end: int, most: int = _POLL) -> Iterator[ConsumerRecord]:
        """The records before `end`. The position goes no further than a poll beyond them."""
        position, moved = self._position(), time.monotonic()
        while position < end:
            yield from (records := self._poll(most, end))
            if records or self._position() > position:
                position, moved = self._position(), time.monotonic()
            elif time.monotonic() > moved + self._cluster.timeout:
                raise errors.KafkaTimeoutError(f"{self.name} could not be read to its end")

    def _poll(self, most: int, end: float = float("inf")) -> list[ConsumerRecord]:
        try:
            records: list[ConsumerRecord] = self._consumer.poll(20, most).get(self._partition, [])
        except (errors.OffsetOutOfRangeError, errors.LogTruncationError):
            raise TopicError(f"{self.name} lost records while it was being read. Start again from its rules.") from None
        if records and records[-1].offset >= end:
            self._seek(int(end))
            return [record for record in records if record.offset < end]
        return records

    def _beyond(self, end: int) -> int:
        """Deltas with no checkpoint: it was compacted away in favour of a later one."""
        if (later := self._end()) == end:
            raise self._foreign()
        return later

    def _mark(self, record: ConsumerRecord) -> Mark:
        try:
            return Mark.decode(record.value)
        except (LookupError, TypeError, ValueError):
            raise self._foreign() from None

    def _field(self, record: ConsumerRecord, name: str) -> Any:
        try:
            return orjson.loads(record.value)[name]
        except (LookupError, TypeError, ValueError):
            raise self._foreign() from None

    def _foreign(self) -> TopicError:
        return TopicError(f"{self.name} holds records that rulefeed did not write. Name a topic of its own.")

    def _start(self) -> int:
        return self._cluster.starts([self._partition])[self._partition]

    def _end(self, settled: bool = True) -> int:
        return self._cluster.ends([self._partition], settled=settled)[self._partition]

    def _seek(self, offset: int) -> None:
        self._consumer.seek(self._partition, offset)

    def _position(self) -> int:
        return self._consumer.position(self._partition, timeout_ms=0) or 0


def _is_ours(record: ConsumerRecord) -> bool:
    return bool(_KEY.fullmatch(record.key or b""))
