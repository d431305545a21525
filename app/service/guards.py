"""Mistakes in the set-up that would lose a whole topic. The service stops for them before it stores an offset.

Each guard stands only until the input has passed it once, so that no later message can stop the service.
"""

from collections import Counter
from collections.abc import Iterator
from itertools import islice
from typing import Any

from rulefeed.connectors.events import institutions
from rulefeed.connectors.kafka.messages import Decoded
from rulefeed.connectors.kafka.registry import SCHEMA_FAULTS
from rulefeed.engine.errors import TopicError
from rulefeed.engine.events import Kind
from rulefeed.live.engine import Engine
from rulefeed.service.intake import Intake, other_institutions
from rulefeed.service.publisher import INPUT
from rulefeed.state.reader import Reader

PASSED = "guards"
"""The position that says which guards the input has passed."""

_SAMPLE = 50  # messages of a compacted topic whose keys are looked at
_STRAYS = 10  # records from another institution that may be slips, and are left to become dead letters
_KEPT = "The offsets are kept, so the next run reads the same messages."


class Guards:
    def __init__(self, engine: Engine, log: Reader, inputs: list[str], compacted: list[str]) -> None:
        positions = engine.positions
        stored = positions.get(PASSED, {})
        self._where, self._inputs, self._compacted = list(engine.reading.where), set(inputs), set(compacted)
        self._decodable, self._keyed_by_row = set(stored.get("decodable", ())), set(stored.get("keyed_by_row", ()))
        matched = {*(stored.get("where") or ()), *(log.reading or {}).get("where", ())}
        # A state from before these guards cannot say what matched, but it has records from its topics if anything did.
        is_older = log.reading is None and INPUT in positions and not stored and engine.stats()["students"] > 0
        self._engine = engine
        self.has_matched = matched.issuperset(self._where) or is_older

    @property
    def position(self) -> dict[str, Any]:
        passed = {"decodable": sorted(self._decodable), "keyed_by_row": sorted(self._keyed_by_row)}
        return {PASSED: {"where": self._where if self.has_matched else None, **passed}}

    def check(self, intake: Intake) -> None:
        """Refuse a batch that shows a topic to be unusable as a whole."""
        self.has_matched |= any(chunk.matches for chunk in intake.chunks)
        if not any(self._engine.transcripts.students):  # No record is stored yet, so ids can still be told apart.
            others, _ = other_institutions(intake.origins, self._engine)
            if not 0 < len(others) <= _STRAYS:
                institutions.check(intake.origins)
        if self._inputs - self._decodable:
            self._check_schemas(intake)
        for topic in self._compacted - self._keyed_by_row:
            self._check_keys(intake, topic)

    def no_match(self, records: int, causes: Counter[str]) -> TopicError:
        """The error for a `where` that has kept none of the records that have ever been read."""
        failed = "".join(f" {count:,} failed because {cause}." for cause, count in causes.most_common(1))
        where = " ".join(f"--where {each}" for each in self._where)
        return TopicError(f"None of the {records:,} records read matches {where}.{failed} Check its spelling. {_KEPT}")

    def _check_schemas(self, intake: Intake) -> None:
        """A dead letter that was never decoded cannot be retried, as nobody knows which student it is about."""
        self._decodable |= intake.topics_with_events()
        for topic in self._inputs - self._decodable:
            failures = {cause: count for (source, cause), count in intake.failures.items() if source == topic}
            for fault in SCHEMA_FAULTS:
                if 2 * failures.get(fault.cause, 0) > sum(failures.values()):
                    raise TopicError(f"Nothing in {topic} can be read: {fault} {_KEPT}")

    def _check_keys(self, intake: Intake, topic: str) -> None:
        """Compaction keeps each key's last message alone, and may take a delete and leave only its tombstone."""
        sample = [chunk.key_names_its_row(number) for chunk, number in islice(_about_attempts(intake, topic), _SAMPLE)]
        if 2 * sum(sample) < len(sample):
            raise TopicError(
                f"{topic} is compacted, and its keys do not each name one row, so Kafka discards events that the rules "
                "need. Set cleanup.policy=delete on it, and send again what it has lost. Or send whole rows, each "
                f"keyed by an object of its student, course and term, and delete them with tombstones. {_KEPT}"
            )
        if sample:
            self._keyed_by_row.add(topic)


def _about_attempts(intake: Intake, topic: str) -> Iterator[tuple[Decoded, int]]:
    """The topic's messages that enrol, drop or grade, each as its chunk and its number there."""
    for chunk in intake.chunks:
        places = chunk.places[(chunk.events.kind != Kind.ERASE) & (chunk.events.kind != Kind.PROFILE)]
        numbers = dict.fromkeys(chunk.message_numbers(places).tolist())
        yield from ((chunk, number) for number in numbers if chunk.topics[number] == topic)
