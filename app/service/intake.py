"""Messages into the engine. What cannot go in becomes a dead letter, which a retry may bring back."""

from bisect import bisect_right
from collections import Counter
from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import Any

import numpy as np
import orjson

from rulefeed.connectors.events import institutions
from rulefeed.connectors.events.institutions import Origins
from rulefeed.connectors.kafka.messages import Decoded, Message, MessageReader, key_and_value
from rulefeed.connectors.values.cells import Fault
from rulefeed.engine.errors import RefusedEvents
from rulefeed.engine.events import concatenated
from rulefeed.engine.options import respelled
from rulefeed.live.engine import Engine
from rulefeed.results.tables import DeltaTable
from rulefeed.state.dead_letters import BatchLetters, Letter

MAX_BYTES = 2**28
"""A batch closes at this size, as its messages are kept until the engine has said which it refuses."""


class Intake:
    """One batch of messages, read until it has `most` records. Each record's turn is its place in the batch."""

    def __init__(self, reader: MessageReader, chunks: Iterable[list[Message]], most: int) -> None:
        self.chunks: list[Decoded] = []
        self.messages = self.records = 0
        self.failures = Counter[tuple[str, str]]()  # dead letters by topic and cause, which never quotes a message
        self.origins: list[Origins] = []  # with turns for records
        self._first_turns: list[int] = []  # of each chunk
        self._letters: list[Letter] = []
        for messages in chunks:
            self.chunks.append(decoded := Decoded(messages, reader))
            self._first_turns.append(self.records)
            self.origins += [each.within(np.arange(decoded.size) + self.records) for each in decoded.origins]
            for place, fault in sorted(decoded.bad.items()):
                self._reject(self.records + place, fault)
            self.messages, self.records = self.messages + len(messages), self.records + decoded.size
            if self.records >= most or sum(len(chunk.packed) for chunk in self.chunks) >= MAX_BYTES:
                break
        self.events = concatenated([chunk.events for chunk in self.chunks])
        turns = (chunk.places + first for chunk, first in zip(self.chunks, self._first_turns, strict=True))
        self._turns = np.concatenate([np.zeros(0, np.int64), *turns])  # of each event

    def commit(self, engine: Engine, positions: Mapping[str, Any], backfill: bool) -> DeltaTable:
        """Store the batch. A record that the engine refuses, or another institution's, joins the dead letters."""
        others, taken = other_institutions(self.origins, engine)
        self._withdraw(others)
        while True:
            # Sequence numbers can put an event behind later ones. Among the writes that letters keep, it stays there.
            letters = BatchLetters(np.maximum.accumulate(self._turns), self._letters)
            try:
                return engine.commit(
                    self.events,
                    positions={**positions, **taken},
                    backfill=backfill,
                    batch_letters=letters,
                    suspend=True,
                )
            except RefusedEvents as refusal:
                reasons = {int(self._turns[position]): reason for position, reason in refusal.reasons.items()}
                cause = "the records cannot take it"
                self._withdraw({turn: Fault(cause, f"The reason is that {why}.") for turn, why in reasons.items()})

    def topics_with_events(self) -> set[str]:
        """The topics that `events` came from. After the commit, those that were refused no longer count."""
        topics, in_order = set[str](), np.sort(self._turns)
        parts = np.split(in_order, np.searchsorted(in_order, self._first_turns[1:]))
        for chunk, first, turns in zip(self.chunks, self._first_turns, parts, strict=False):
            topics.update(chunk.topics[number] for number in chunk.message_numbers(turns - first).tolist())
        return topics

    def _withdraw(self, faults: Mapping[int, Fault]) -> None:
        """Make dead letters of the records with these turns, unless they are such already."""
        if faults:
            is_bad = np.isin(self._turns, list(faults))
            for turn in np.unique(self._turns[is_bad]).tolist():
                self._reject(turn, faults[turn])
            self.events, self._turns = self.events.take(~is_bad), self._turns[~is_bad]

    def _reject(self, turn: int, fault: Fault) -> None:
        chunk = bisect_right(self._first_turns, turn) - 1
        record = self.chunks[chunk].bad_record(turn - self._first_turns[chunk])
        topic, partition, offset, _, _ = record.message
        origin = {"topic": topic, "partition": partition, "offset": offset, "index": record.place_in_array}
        note = orjson.dumps({**origin, "reason": _reason(fault), "truncated": not record.is_whole})
        self._letters.append(Letter(turn, note, record.stored, record.students, record.is_mendable))
        self.failures[topic, fault.cause] += 1


def other_institutions(origins: list[Origins], engine: Engine) -> tuple[dict[int, Fault], dict[str, Any]]:
    """The faults of the records that are not from the state's institution, and the positions that say which that is."""
    return institutions.keep_to_one(origins, engine.positions, engine.transcripts) if origins else ({}, {})


@lru_cache
def _reason(fault: Fault) -> str:
    """A letter's reader mends the service's command line, so options are spelled as they are there."""
    return respelled(str(fault), lambda name: f"--{name.replace('_', '-')}")[:2000]


def retry(engine: Engine, positions: Mapping[str, Any]) -> DeltaTable | None:
    """Apply the held letters that can now be read, each in its old turn, as one batch. `None` if there are none."""
    letters = engine.dead_letters
    held = dict(letters.held())
    messages: list[Message] = [("", turn, 0, *key_and_value(stored)) for turn, stored in held.items()]
    decoded, held_turns = Decoded(messages, MessageReader(engine.settings, engine.reading)), np.fromiter(held, np.int64)
    events, turns = decoded.events, held_turns[decoded.places]
    others, taken = other_institutions(decoded.origins, engine)
    failing = set(held_turns[[*decoded.bad, *others]].tolist()) | letters.unforeseen(events, turns)
    while revives := [turn for turn in held if turn not in failing]:
        kept = np.isin(turns, revives)
        events, turns = events.take(kept), turns[kept]
        later_writes, later_turns = letters.later_writes(events, turns)
        order = np.argsort(all_turns := np.append(turns, later_turns), kind="stable")
        batch = concatenated([events, later_writes]).take(order)
        batch_letters = BatchLetters(all_turns[order], revives=revives)
        try:
            return engine.commit(batch, positions={**positions, **taken}, batch_letters=batch_letters, suspend=True)
        except RefusedEvents as refusal:
            failing |= set(batch_letters.turns[refusal.positions].tolist()).intersection(revives)
            # If a later write was refused, its student's letters left no room for it.
            students = {batch.student.values[code] for code in batch.student.codes[refusal.positions].tolist()}
            if failing.isdisjoint(revives):
                is_theirs = np.array([name in students for name in events.student.values])
                failing |= set(turns[is_theirs[events.student.codes]].tolist())
    return None
