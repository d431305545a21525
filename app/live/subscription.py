"""What a subscriber sees, wherever the deltas are kept: the current rules, then whole batches of changes."""

import time
from collections.abc import Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import fields
from typing import Any, NamedTuple, Protocol

from rulefeed.api.loading import State
from rulefeed.api.stored import among
from rulefeed.connectors.kafka.options import Connection, check_topic
from rulefeed.delivery.cursor import Cursor, Place
from rulefeed.delivery.last_sent import LastSent
from rulefeed.delivery.webhook import Delivery, Webhook, body_of
from rulefeed.engine.errors import SettingsError, StateError
from rulefeed.engine.results import Checkpoint, Deltas
from rulefeed.engine.rules.measures import measure_names
from rulefeed.results.display import Row
from rulefeed.results.filters import Filter
from rulefeed.results.forks import refuse_if_forked
from rulefeed.results.frames import checkpoint_frame
from rulefeed.results.tables import DeltaTable, Record
from rulefeed.state.reader import Reader

POLL_SECONDS = 0.1


class DeltaLog(Protocol):
    @property
    def views(self) -> Sequence[str]:
        """Those that are mined."""

    def snapshot(self) -> tuple[list[Deltas], Checkpoint]:
        """The current rules as additions, and the checkpoint at which they are current."""

    def after(self, seq: int) -> Iterator[tuple[list[Deltas], Checkpoint]]:
        """The batches after `seq` that are there now. A `seq` that the log does not reach is refused."""


class Arrival(NamedTuple):
    """A batch as one subscriber gets it."""

    deltas: DeltaTable
    checkpoint: Checkpoint
    before: Mapping[str, Row]  # by id, each changed rule as it was last sent, where that was asked for and is known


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
    that ends each batch. `measures` adds fields, as in `mine`. `options` are the filters, `cursor`, `webhook`,
    `brokers`, and the other options of a connection.
    """
    kafka = {each.name: options.pop(each.name) for each in fields(Connection) if each.name in options}
    delivery = Delivery.taken(options)
    if unknown := options.keys() - {each.name for each in fields(Filter)}:
        raise SettingsError(f"There is no filter or connection option {min(unknown)!r}. Check its spelling.")
    wanted = Subscription(after, until_caught_up, options, measure_names(measures), delivery)
    with open_log(state, topic, kafka, until_caught_up) as log:
        for deltas, checkpoint, _ in wanted.arrivals(log):
            yield from deltas
            if checkpoints:
                yield Record(**checkpoint_frame(checkpoint).row(0, named=True))


@contextmanager
def open_log(
    state: State | None, topic: str | None, kafka: Mapping[str, Any], until_caught_up: bool
) -> Iterator[DeltaLog]:
    """The log of a state or of a topic."""
    refuse_if_forked("A subscription")
    if (state is None) == (topic is None):
        raise SettingsError("Subscribe either to --state DB, or to --brokers B --topic T.")
    if state is not None:
        with Reader(state) as reader:
            yield _StateLog(reader)
    else:
        from rulefeed.live.topic_log import topic_log  # kafka-python is slow to import.

        with topic_log(Connection.of(kafka), check_topic(topic, "--topic"), endless=not until_caught_up) as log:
            yield log


class Subscription:
    """What one subscriber wants of a log. Making it checks that, before anything is opened."""

    def __init__(
        self,
        after: int | None,
        until_caught_up: bool,
        filters: Mapping[str, Any],
        measures: Sequence[str],
        delivery: Delivery,
    ) -> None:
        if after is not None and (not isinstance(after, int) or after < 0):
            raise SettingsError(f"--after is a seq from 0, not {after!r}.")
        self._after, self._until_caught_up = after, until_caught_up
        self._filters, self._views, self._measures = filters, Filter(**filters).view, measures
        self._cursor = Cursor(delivery.cursor) if delivery.cursor else None
        self._webhook = Webhook(delivery, patient=not until_caught_up) if delivery.webhook else None
        if self._cursor and self._cursor.place and self._cursor.place.unsent and not self._webhook:
            raise SettingsError("That `cursor` holds a batch that is still to be sent. Give its `webhook` too.")

    def arrivals(self, log: DeltaLog, *, with_before: bool = False) -> Iterator[Arrival]:
        """Each batch, once a webhook has taken it. A cursor moves past it when the next one is asked for."""
        reader, place = log.reader if isinstance(log, _StateLog) else None, self._cursor and self._cursor.place
        after = place.seq if place else self._after
        if reader and self._views and after is None:  # The log may reach back to views that the state no longer keeps.
            among(self._views, reader.views)
        if reader and place and place.state != reader.checkpoint().state:
            raise SettingsError(
                "That `cursor` follows another state. Name a new file, to start from the current rules."
            )
        last_sent = LastSent(self._filters) if with_before else None
        if last_sent and reader and after:
            with suppress(StateError):  # The first change of each rule is then shown alone.
                last_sent.learn(rules for rules, _ in reader.published(after).values())
        return self._arrivals(follow(log, after, until_caught_up=self._until_caught_up), after is None, last_sent)

    def _arrivals(
        self, batches: Iterable[tuple[DeltaTable, Checkpoint]], is_snapshot: bool, last_sent: LastSent | None
    ) -> Iterator[Arrival]:
        cursor, webhook, suspended = self._cursor, self._webhook, tuple[str, ...]()
        if cursor and webhook:
            webhook.send_unsent(cursor)
        for batch, checkpoint in batches:
            deltas = batch.filter(**self._filters).with_measures(self._measures)
            place = Place(checkpoint.state, checkpoint.seq)
            if cursor and webhook and (len(deltas) or is_snapshot or checkpoint.suspended != suspended):
                # The body is kept first, so that after a crash the receiver gets the very same one, with the same id.
                cursor.move(place._replace(unsent=body_of(deltas, checkpoint).decode()))
                webhook.send_unsent(cursor)
            yield Arrival(deltas, checkpoint, last_sent.replace(batch) if last_sent else {})
            if cursor and cursor.place != place:
                cursor.move(place)
            is_snapshot, suspended = False, checkpoint.suspended


class _StateLog:
    """A state's log. A view that has no rules can be suspended or resume with no delta, which is told too."""

    def __init__(self, reader: Reader) -> None:
        self.reader, self._suspended = reader, tuple[str, ...]()

    @property
    def views(self) -> Sequence[str]:
        return self.reader.views

    def snapshot(self) -> tuple[list[Deltas], Checkpoint]:
        parts, checkpoint = self.reader.snapshot()
        self._suspended = checkpoint.suspended
        return parts, checkpoint

    def after(self, seq: int) -> Iterator[tuple[list[Deltas], Checkpoint]]:
        for parts, checkpoint in self.reader.after(seq):
            seq, self._suspended = checkpoint.seq, checkpoint.suspended
            yield parts, checkpoint
        if (now := self.reader.checkpoint()).seq == seq and now.suspended != self._suspended:
            self._suspended = now.suspended
            yield [], now


def follow(
    log: DeltaLog, after: int | None = None, *, until_caught_up: bool = False
) -> Iterator[tuple[DeltaTable, Checkpoint]]:
    """Each batch after a `seq`, with its checkpoint. With no `seq`, the current rules come first."""
    if after is None:
        parts, checkpoint = log.snapshot()
        yield DeltaTable(parts, views=log.views), checkpoint
        after = checkpoint.seq
    while True:
        for parts, checkpoint in log.after(after):
            yield DeltaTable(parts, views=log.views), checkpoint
            after = checkpoint.seq
        if until_caught_up:
            return
        time.sleep(POLL_SECONDS)
