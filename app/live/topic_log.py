"""An output topic as a subscriber's log of deltas."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import polars as pl

from rulefeed.connectors.kafka.cluster import Cluster
from rulefeed.connectors.kafka.options import Connection
from rulefeed.connectors.kafka.output import OutputTopic
from rulefeed.engine.errors import TopicError
from rulefeed.engine.results import Checkpoint, Deltas
from rulefeed.engine.rules.measures import COUNTS
from rulefeed.results import frames
from rulefeed.results.tables import DeltaTable

_SCHEMA = DeltaTable([]).to_polars().cast(dict.fromkeys(COUNTS, pl.Float64)).schema  # Counts may be decimals.


class TopicLog:
    """With `endless`, `after` waits for each next batch, and through any outage of the brokers."""

    def __init__(self, topic: OutputTopic, endless: bool) -> None:
        self._topic, self._endless = topic, endless
        self._batch = 0  # the last that was given out
        self.views: Sequence[str] = ()  # those that were mined as of that batch

    def snapshot(self) -> tuple[list[Deltas], Checkpoint]:
        lines, stamped = self._topic.current()
        if stamped is None:
            self._topic.last()  # This refuses a topic that is not empty.
            return [], Checkpoint("", 0, 0, None)
        if len(lines) != stamped.rules:
            raise TopicError(
                f"{self._topic.name} holds {len(lines):,} rules, where it should hold {stamped.rules:,}. "
                "Set cleanup.policy=compact on it, and start the service once with --resync."
            )
        self._batch, self.views = stamped.checkpoint.batch, stamped.views
        return frames.snapshot_of(parsed(lines), stamped.checkpoint), stamped.checkpoint

    def after(self, seq: int) -> Iterator[tuple[list[Deltas], Checkpoint]]:
        last = self._topic.last()
        self._check(seq, *((last.horizon, last.checkpoint.seq) if last else (0, 0)))
        for lines, stamped in self._topic.batches(seq, endless=self._endless):
            now = stamped.checkpoint
            if now.seq > seq or (now.seq == seq and now.batch > self._batch > 0):
                self._check(seq, stamped.horizon, now.seq)
                self.views = stamped.views
                yield frames.deltas_of(parsed(lines).filter(pl.col("seq") > seq)) if lines else [], now
            if now.seq >= seq:
                seq, self._batch = now.seq, max(now.batch, self._batch)

    def _check(self, seq: int, horizon: int, end: int) -> None:
        """A subscriber from before the horizon would keep dead rules. One at 0 has none to keep."""
        if seq and not horizon <= seq <= end:
            raise TopicError(
                f"{self._topic.name} can go on after seq {horizon} to {end}, not {seq}. "
                "Subscribe without --after to start from the current rules."
            )


@contextmanager
def topic_log(connection: Connection, topic: str, *, endless: bool) -> Iterator[TopicLog]:
    with Cluster(connection) as cluster:
        yield TopicLog(OutputTopic(cluster, topic), endless)


def parsed(lines: list[bytes]) -> pl.DataFrame:
    """Deltas from their JSON."""
    try:
        frame = pl.read_ndjson(b"\n".join(lines), schema=_SCHEMA) if lines else _SCHEMA.to_frame()
    except pl.exceptions.PolarsError:
        frame = None
    if frame is None or frame["seq"].has_nulls():
        raise TopicError("The topic holds records that rulefeed did not write. Name a topic of its own.")
    return frame
