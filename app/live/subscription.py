"""What a subscriber sees, wherever the deltas are kept: the current rules, then whole batches of changes."""

import time
from collections.abc import Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import fields
from typing import Any, Protocol

from rulefeed.api.loading import State
from rulefeed.api.stored import among
from rulefeed.connectors.kafka.options import Connection, check_topic
from rulefeed.engine.errors import SettingsError
from rulefeed.engine.results import Checkpoint, Deltas
from rulefeed.engine.rules.measures import measure_names
from rulefeed.results.filters import Filter
from rulefeed.results.forks import refuse_if_forked
from rulefeed.results.frames import checkpoint_frame
from rulefeed.results.tables import DeltaTable, Record
from rulefeed.state.reader import Reader

POLL_SECONDS = 0.1


class DeltaLog(Protocol):
    def snapshot(self) -> tuple[list[Deltas], Checkpoint]:
        """The current rules as additions, and the checkpoint at which they are current."""

    def after(self, seq: int) -> Iterator[tuple[list[Deltas], Checkpoint]]:
        """The batches after `seq` that are there now. A `seq` that the log does not reach is refused."""


def subscribe(
    *,
    topic: str | None = None,
    state: State | None = None,
    after: int | None = None,
    until_caught_up: bool = False,
    checkpoints: bool = False,
    measures: str | Iterable[str] = (),
    **options: Any,
) -> Generator[Record, None, None]:
    """The current rules as `added`, then each change, from a `topic` on `brokers` or from a `state`.

    A batch comes whole or not at all. `after` goes on from a `seq` with no snapshot, and `checkpoints` adds the record
    that ends each batch. `measures` adds fields, as in `mine`. `options` are the filters, `brokers`, and the other
    options of a connection.
    """
    kafka = {each.name: options.pop(each.name) for each in fields(Connection) if each.name in options}
    if unknown := options.keys() - {each.name for each in fields(Filter)}:
        raise SettingsError(f"There is no filter or connection option {min(unknown)!r}. Check its spelling.")
    with subscription(state, topic, kafka, after, until_caught_up, options, measure_names(measures)) as batches:
        for deltas, checkpoint in batches:
            yield from deltas
            if checkpoints:
                yield Record(**checkpoint_frame(checkpoint).row(0, named=True))


@contextmanager
def subscription(
    state: State | None,
    topic: str | None,
    kafka: Mapping[str, Any],
    after: int | None,
    until_caught_up: bool,
    filters: Mapping[str, Any],
    measures: Sequence[str],
) -> Iterator[Iterator[tuple[DeltaTable, Checkpoint]]]:
    """Open a state or a topic. Gives its batches, filtered, and with those measures."""
    refuse_if_forked("A subscription")
    views = Filter(**filters).view
    if (state is None) == (topic is None):
        raise SettingsError("Subscribe either to --state DB, or to --brokers B --topic T.")
    if after is not None and (not isinstance(after, int) or after < 0):
        raise SettingsError(f"--after is a seq from 0, not {after!r}.")
    with ExitStack() as opened:
        log: DeltaLog
        if state is not None:
            log = reader = opened.enter_context(Reader(state))
            if views and after is None:  # The log may reach back to views that the state no longer keeps.
                among(views, reader.views)
        else:
            from rulefeed.live.topic_log import topic_log  # kafka-python is slow to import.

            connection, topic = Connection.of(kafka), check_topic(topic, "--topic")
            log = opened.enter_context(topic_log(connection, topic, endless=not until_caught_up))
        batches = follow(log, after, until_caught_up=until_caught_up)
        yield ((deltas.filter(**filters).with_measures(measures), checkpoint) for deltas, checkpoint in batches)


def follow(
    log: DeltaLog, after: int | None = None, *, until_caught_up: bool = False
) -> Iterator[tuple[DeltaTable, Checkpoint]]:
    """Each batch after a `seq`, with its checkpoint. With no `seq`, the current rules come first."""
    if after is None:
        parts, checkpoint = log.snapshot()
        yield DeltaTable(parts), checkpoint
        after = checkpoint.seq
    while True:
        for parts, checkpoint in log.after(after):
            yield DeltaTable(parts), checkpoint
            after = checkpoint.seq
        if until_caught_up:
            return
        time.sleep(POLL_SECONDS)
