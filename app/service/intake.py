"""Messages into the engine. What cannot go in becomes a dead letter, which a retry may bring back."""

from bisect import bisect_right
from collections import Counter
from collections.abc import Iterable, Mapping
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np
import orjson
from kafka.consumer.fetcher import ConsumerRecord

from rulefeed.connectors.kafka.messages import MAX_LETTER, Decoded
from rulefeed.connectors.values.cells import Fault
from rulefeed.engine.errors import RefusedEvents
from rulefeed.engine.events import concatenated
from rulefeed.live.engine import Engine
from rulefeed.results.tables import DeltaTable
from rulefeed.state.dead_letters import BatchLetters, Letter

_ORIGIN = attrgetter("topic", "partition", "offset")


class _Chunk(NamedTuple):
    first: int  # the turn of its first record
    origins: list[tuple[str, int, int]]  # of each message: topic, partition and offset
    decoded: Decoded


class Arrivals:
    """One batch of messages, read until it has `most` records. Each record's turn is its place in the batch."""

    def __init__(self, engine: Engine, chunks: Iterable[list[ConsumerRecord]], most: int) -> None:
        self._engine, self._chunks = engine, list[_Chunk]()
        self._letters: list[Letter] = []
        self.messages = self.events = turn = 0
        self.failures = Counter[tuple[str, str]]()  # by topic and cause, which never quotes a message
        self.working = set[str]()  # the topics that gave a well-formed event
        for messages in chunks:
            decoded = Decoded([message.value for message in messages], engine.settings, engine.reading)
            origins = list(map(_ORIGIN, messages))
            self._chunks.append(_Chunk(turn, origins, decoded))
            self.working.update(origins[message][0] for message in decoded.fruitful())
            for place, fault in decoded.bad.items():
                self._reject(turn + place, fault)
            self.messages, turn = self.messages + len(messages), turn + decoded.size
            if turn >= most:
                break

    def commit(self, positions: Mapping[str, Any], backfill: bool) -> DeltaTable:
        """Store the batch. Events that the records refuse join the dead letters."""
        events = concatenated([chunk.decoded.events for chunk in self._chunks])
        turns = np.concatenate([chunk.decoded.places + chunk.first for chunk in self._chunks])
        while True:
            self.events, batch_letters = len(events), BatchLetters(turns, self._letters)
            try:
                return self._engine.commit(events, positions=positions, backfill=backfill, batch_letters=batch_letters)
            except RefusedEvents as refusal:
                refused = np.unique(turns[refusal.positions])
                for turn in refused.tolist():
                    self._reject(turn, Fault("the records cannot take it", f"The reason is that {refusal.reason}."))
                kept = ~np.isin(turns, refused)
                events, turns = events.take(kept), turns[kept]

    def _reject(self, turn: int, fault: Fault) -> None:
        first, origins, decoded = self._chunks[bisect_right(self._chunks, turn, key=lambda chunk: chunk.first) - 1]
        message, index, record, value = decoded.record(turn - first)
        (topic, partition, offset), kept = origins[message], value[:MAX_LETTER]
        origin = {"topic": topic, "partition": partition, "offset": offset, "index": index}
        note = orjson.dumps({**origin, "reason": str(fault)[:2000], "truncated": kept != value})
        mendable = isinstance(record, dict) and kept == value
        self._letters.append(Letter(turn, note, kept, decoded.students(record, kept), mendable))
        self.failures[topic, fault.cause] += 1


def retry(engine: Engine, positions: Mapping[str, Any]) -> DeltaTable | None:
    """Apply the held letters that can now be read, each in its old turn, as one batch. `None` if there are none."""
    letters = engine.dead_letters
    held = dict(letters.held())
    decoded, held_turns = Decoded(list(held.values()), engine.settings, engine.reading), np.fromiter(held, np.int64)
    events, turns = decoded.events, held_turns[decoded.places]
    failing = set(held_turns[list(decoded.bad)].tolist()) | letters.unforeseen(events, turns)
    while revives := [turn for turn in held if turn not in failing]:
        kept = np.isin(turns, revives)
        events, turns = events.take(kept), turns[kept]
        followers, later = letters.followers(events, turns)
        order = np.argsort(every := np.append(turns, later), kind="stable")
        batch, batch_letters = (
            concatenated([events, followers]).take(order),
            BatchLetters(every[order], revives=revives),
        )
        try:
            return engine.commit(batch, positions=positions, batch_letters=batch_letters)
        except RefusedEvents as refusal:
            refused = set(batch_letters.turns[refusal.positions].tolist()).intersection(revives)
            # If only followers were refused, it is their student's letters that left no room for them.
            student = batch.student.values[batch.student.codes[refusal.positions[0]]]
            failing |= refused or set(turns[events.student.codes == events.student.values.index(student)].tolist())
    return None
