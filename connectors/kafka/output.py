"""Reading the output topic: one compacted partition of deltas keyed by rule id, and checkpoints with a fixed key.

Compaction leaves each key's last record. So an old stretch has gaps in `seq` and no checkpoints, and may have a
`changed` with no `added` before it.
"""

import re
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import orjson
from kafka.consumer.fetcher import ConsumerRecord

from rulefeed.connectors.kafka.cluster import Cluster
from rulefeed.connectors.kafka.partition import PartitionReader
from rulefeed.engine.errors import TopicError
from rulefeed.engine.results import Checkpoint

CHECKPOINT = b"checkpoint"

_KEY = re.compile(b"[0-9a-f]{16}|" + CHECKPOINT)
_REMOVED = b'{"op":"removed"'
_NEAR = 20_000  # offsets that are quicker to read than to search


class TopicCheckpoint(NamedTuple):
    """The record that ends each transaction on the topic: a checkpoint, and what the topic's readers need besides."""

    checkpoint: Checkpoint
    rules: int  # how many there are, so that a reader can tell that it has them all
    horizon: int  # removals up to this `seq` may be gone from the topic
    stamp: str  # random, so that a state knows its own transaction from that of a copy of it
    offsets: dict[str, list[int]] | None = None  # how far the input had been read
    views: Sequence[str] = ()  # those that are mined

    def encode(self) -> bytes:
        rest = self._asdict()
        return orjson.dumps({"op": "checkpoint", **rest.pop("checkpoint")._asdict(), **rest})

    @classmethod
    def decode(cls, value: bytes) -> "TopicCheckpoint":
        """A field that the writer's release did not have takes its default."""
        fields = {**Checkpoint._field_defaults, **cls._field_defaults, **orjson.loads(value)}
        checkpoint = Checkpoint(*(fields[name] for name in Checkpoint._fields))
        checkpoint = checkpoint._replace(suspended=tuple(checkpoint.suspended))
        return cls(checkpoint, *(fields[name] for name in cls._fields[1:]))


class OutputTopic:
    def __init__(self, cluster: Cluster, name: str) -> None:
        if not cluster.partitions([name]):
            raise TopicError(f"There is no topic {name}. Check --topic; `rulefeed run` makes its output topic.")
        self.name, self._reader = name, PartitionReader(cluster, name)

    def last(self, *, settled: bool = True) -> TopicCheckpoint | None:
        """The last checkpoint, if the topic is not empty. Unless `settled`, open transactions are waited for."""
        start, end, window = self._reader.start(), self._reader.end(settled=settled), 16
        while True:
            self._reader.seek(first := max(start, end - window))
            records = list(self._reader.until(end))
            if checkpoints := [record for record in records if record.key == CHECKPOINT]:
                return self._checkpoint(checkpoints[-1])
            if records and (first == start or not any(map(_is_ours, records))):
                raise self._reader.foreign()
            if first == start:
                return None
            window *= 16

    def current(self) -> tuple[list[bytes], TopicCheckpoint | None]:
        """The last delta of each current rule, and the checkpoint at which they are current."""
        rules: dict[bytes, bytes] = {}
        stamped, end = None, self._reader.start()
        self._reader.seek(end)
        # Compaction may take a record from in front of the reader. What replaces it is beyond the first end.
        for _ in range(2):
            for record in self._reader.until(end := self._reader.end()):
                if record.key == CHECKPOINT:
                    stamped = self._checkpoint(record)
                elif record.value is None or record.value.startswith(_REMOVED):
                    rules.pop(record.key, None)
                elif _is_ours(record):
                    rules[record.key] = record.value
        return list(rules.values()), stamped

    def batches(self, after: int, *, endless: bool) -> Iterator[tuple[list[bytes], TopicCheckpoint]]:
        """The deltas between each checkpoint and the next, from about `after` on. A few earlier ones may come too."""
        start, end = self._reader.start(), self._reader.end()
        steps = range(start, end, _NEAR)
        step = bisect_left(steps, True, lo=1, key=lambda offset: self._seq_from(offset, end) > after)
        self._reader.seek(start + (step - 1) * _NEAR)
        deltas: list[bytes] = []
        while True:
            for record in self._reader.poll() if endless else self._reader.until(end):
                if record.key == CHECKPOINT:
                    yield deltas, self._checkpoint(record)
                    deltas = []
                elif record.value is not None and _is_ours(record):
                    deltas.append(record.value)
            if not endless and not deltas:
                return
            end = end if endless else self._beyond(end)

    def rewind(self) -> None:
        self._reader.seek(self._reader.start())

    def sweep(self, removed: dict[bytes, int], before: float, most: int) -> bool:
        """Read on after `rewind`, by up to `most` records. Gives True at the end of the topic.

        `removed` is kept as the `seq` of each rule whose last record is a removal from `before` that time.
        """
        for record in self._reader.poll(most):
            if record.value and record.value.startswith(_REMOVED) and record.timestamp <= before * 1000:
                removed[record.key] = self._field(record, "seq")
            else:
                removed.pop(record.key, None)
        return self._reader.position() >= self._reader.end(settled=False)

    def _seq_from(self, offset: int, end: int) -> float:
        """The `seq` of the first record at or after `offset`."""
        self._reader.seek(offset)
        records = (record for record in self._reader.until(end, 1) if record.value and _is_ours(record))
        return next((self._field(record, "seq") for record in records), float("inf"))

    def _beyond(self, end: int) -> int:
        """Where the topic ends now. If deltas had no checkpoint before `end`, compaction has left only a later one."""
        if (later := self._reader.end()) == end:
            raise self._reader.foreign()
        return later

    def _checkpoint(self, record: ConsumerRecord) -> TopicCheckpoint:
        try:
            return TopicCheckpoint.decode(record.value)
        except (LookupError, TypeError, ValueError):
            raise self._reader.foreign() from None

    def _field(self, record: ConsumerRecord, name: str) -> Any:
        try:
            return orjson.loads(record.value)[name]
        except (LookupError, TypeError, ValueError):
            raise self._reader.foreign() from None


def _is_ours(record: ConsumerRecord) -> bool:
    return bool(_KEY.fullmatch(record.key or b""))
