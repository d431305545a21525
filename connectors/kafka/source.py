"""The input topics, read from the offsets that the state has stored."""

import logging
import time
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import accumulate
from operator import attrgetter
from typing import Any

from kafka import OffsetAndMetadata, TopicPartition, errors
from kafka.consumer.fetcher import ConsumerRecord

from rulefeed.connectors.kafka.cluster import Cluster, Offsets
from rulefeed.connectors.kafka.messages import Message
from rulefeed.engine.errors import BrokerError, TopicError

CHUNK, CHUNK_BYTES = 20_000, 2**22
"""The most messages that are parsed together, and about their size. A large batch is never in memory as dicts."""

IDLE_SECONDS = 0.1
BACKLOG_SECONDS = 10
"""The longest that a batch stays open because more messages are waiting. Each such batch is mined afresh."""

_GATHER_SECONDS = 0.008  # A fetch for every message or two would keep both ends busy.
_POLLED = 250  # The client's records are large. So few of them stay in the processor's cache until they are used.
_MESSAGE, _SIZE = attrgetter("topic", "partition", "offset", "key", "value"), attrgetter("serialized_value_size")
_log = logging.getLogger("rulefeed")
_ACCEPT = "Send the missing events again or replay them from a file, and go on with --accept-loss."


class Source:
    """Every partition of some topics. `stored` is an earlier `position`; a topic that it lacks is read whole."""

    def __init__(self, cluster: Cluster, topics: Sequence[str], stored: Any, accept_loss: bool) -> None:
        self._cluster, self._topics = cluster, topics
        self._identity = cluster.metadata.cluster_id
        self._offsets: dict[str, list[int]] = dict(stored["offsets"]) if stored else {}
        self._ids: dict[str, str] = dict(stored.get("ids", {})) if stored else {}
        if stored and stored["cluster"] != self._identity:
            _lose("This state's offsets belong to another Kafka cluster. Check --brokers.", accept_loss)
            self._offsets, self._ids = {}, {}
        self._consumer = cluster.consumer()
        self._partitions: list[TopicPartition] = []
        self._fetched: list[ConsumerRecord] = []  # messages that the consumer has given, and that no chunk has yet
        self._chunk_bytes = 0  # of the messages that the open chunk has
        self._closed_at = time.monotonic()  # when the last batch closed
        self.behind = False  # whether the last poll left messages waiting
        self.discover(accept_loss)

    @property
    def position(self) -> dict[str, Any]:
        """What to store with the messages read so far. Offsets are listed by topic, in order of partition."""
        offsets = {topic: [*each] for topic, each in self._offsets.items()}
        return {"cluster": self._identity, "ids": dict(self._ids), "offsets": offsets}

    def discover(self, accept_loss: bool = False) -> None:
        """Start on new partitions, and move past the transaction markers that end the others."""
        described = self._cluster.topics(self._topics)
        found = {name: topic.partitions for name, topic in described.items()}
        if missing := [topic for topic in self._topics if topic not in found]:
            # A broker that is starting knows few topics or partitions, so those that were there are waited for.
            error = BrokerError if self._offsets.keys() >= set(missing) else TopicError
            raise error(f"There is no topic {', '.join(missing)}. Create it, or check --topics.")
        for name, (id, _) in described.items():
            if id and self._ids.setdefault(name, id) != id:
                _lose(f"{name} has been deleted and made again, so the stored offsets are not its own.", accept_loss)
                self._ids[name] = id
                self._offsets.pop(name, None)
        self._pass_markers(self._partitions)
        if (partitions := [each for topic in self._topics for each in found[topic]]) == self._partitions:
            return
        starts, ends = self._cluster.starts(partitions), self._cluster.ends(partitions, settled=False)
        for topic, now in found.items():
            known = self._offsets.get(topic, [starts[each] for each in now])
            if topic not in self._offsets and any(known):
                _log.warning(
                    "Retention has already taken the beginning of %s, about %s messages, so the rules lack them. "
                    "Unless this state has that history, replay it from a file.",
                    *(topic, f"{sum(known):,}"),
                )
            if len(known) > len(now):
                _lose(f"{topic} has lost partitions, as if it was made again.", accept_loss, BrokerError)
                known = [starts[each] for each in now]
            self._offsets[topic] = known + [0] * (len(now) - len(known))
        self._consumer.assign(partitions)
        for partition in partitions:
            (topic, number), offset = partition, self._offset(partition)
            if not starts[partition] <= offset <= ends[partition]:
                held = f"offsets {starts[partition]:,} to {ends[partition]:,}"
                cause = "retention deleted unread events" if offset < starts[partition] else "it was made again"
                _lose(f"Partition {number} of {topic} holds {held}, but {offset:,} is next: {cause}.", accept_loss)
                self._offsets[topic][number] = starts[partition]
        self._partitions = partitions
        self.seek(self.position)

    def seek(self, position: dict[str, Any]) -> None:
        """Go on from an earlier `position`. A partition that has been added since then is read from its beginning."""
        for topic, offsets in position["offsets"].items():
            self._offsets[topic] = offsets + [0] * (len(self._offsets[topic]) - len(offsets))
        self._fetched = []
        for partition in self._partitions:
            self._consumer.seek(partition, self._offset(partition))

    def ends(self) -> Offsets:
        return self._cluster.ends(self._partitions)

    def lag(self, ends: Offsets) -> Offsets:
        """How far each partition is from `ends`. Transaction markers take offsets, so they count."""
        return {partition: max(end - self._offset(partition), 0) for partition, end in ends.items()}

    def batch(self, most: int, wait: float) -> Iterator[list[Message]]:
        """Chunks of `most` messages in all: those that come within `wait` seconds of the first, or are waiting.

        Messages that came while the last batch was being applied have already waited since it closed. The caller may
        stop after any chunk: `position` is then just after it.
        """
        opened, self._chunk_bytes = self._closed_at, 0
        chunk = self._poll(0, most)
        if not self.behind:  # Any of these were fetched ahead long ago, so only a new fetch can say what is there.
            chunk += self._poll(min(wait, _GATHER_SECONDS), most - len(chunk))
        if not chunk:
            chunk = self._poll(IDLE_SECONDS, most)
            opened = self._closed_at = time.monotonic()
        if not chunk:
            return
        began = time.monotonic()
        while len(chunk) < most:
            if len(chunk) >= CHUNK or self._chunk_bytes >= CHUNK_BYTES:
                yield chunk
                most, chunk, self._chunk_bytes = most - len(chunk), [], 0
            left = (began + max(wait, BACKLOG_SECONDS) if self.behind else opened + wait) - time.monotonic()
            if left <= 0:
                break
            if not self.behind:
                time.sleep(min(left, _GATHER_SECONDS))
            chunk += self._poll(IDLE_SECONDS if self.behind else 0, most - len(chunk))
        self._closed_at = time.monotonic()
        yield chunk

    def show_progress(self, group: str) -> bool:
        """Commit the offsets to a consumer group, which only lag monitors read. False if that did not work."""
        offsets = {each: OffsetAndMetadata(self._offset(each), "", -1) for each in self._partitions}
        with suppress(errors.BrokerResponseError):
            return set(self._cluster.admin.alter_group_offsets(group, offsets).values()) == {errors.NoError}
        return False

    def _poll(self, seconds: float, most: int) -> list[Message]:
        """The next messages. A compressed fetch can be far larger than a chunk, so its rest is kept for later."""
        most = min(most, _POLLED)
        if not self._fetched:
            try:
                polled = self._consumer.poll(int(seconds * 1000) + 1, most)
            except (errors.OffsetOutOfRangeError, errors.LogTruncationError) as error:
                raise TopicError(f"Events that were still to be read are gone ({error}). {_ACCEPT}") from None
            self._fetched = [message for messages in polled.values() for message in messages]
        sizes = list(accumulate(map(_SIZE, self._fetched), initial=self._chunk_bytes))
        taken = min(bisect_left(sizes, CHUNK_BYTES), most, len(self._fetched))
        messages: list[Message] = list(map(_MESSAGE, self._fetched[:taken]))
        self._fetched, self._chunk_bytes = self._fetched[taken:], sizes[taken]
        last = {(topic, number): offset for topic, number, offset, _, _ in messages}
        for (topic, number), offset in last.items():
            self._offsets[topic][number] = offset + 1
        self._pass_markers(partitions := [TopicPartition(*each) for each in last])
        has_more = any(self._offset(each) < (self._consumer.highwater(each) or 0) for each in partitions)
        self.behind = has_more or len(messages) == most or bool(self._fetched)
        return messages

    def _pass_markers(self, partitions: list[TopicPartition]) -> None:
        """Take the consumer's positions, which are past any transaction markers, unless it has read ahead."""
        for partition in [] if self._fetched else partitions:
            if (offset := self._consumer.position(partition, timeout_ms=0)) is not None:
                self._offsets[partition.topic][partition.partition] = offset

    def _offset(self, partition: TopicPartition) -> int:
        return self._offsets[partition.topic][partition.partition]


def _lose(cause: str, accepted: bool, error: type[Exception] = TopicError) -> None:
    if not accepted:
        raise error(f"{cause} {_ACCEPT}")
    _log.warning("%s Going on from the earliest events that are there.", cause)
