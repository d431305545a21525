"""Alerts about students who enrol in a course at a high risk, kept in step with the records.

The alerts topic is itself the record of what has been sent. It is read when the service connects, after the fence has
settled the last transaction. So an alert is neither lost nor repeated, whatever became of that transaction or of the
state in the meantime, and the state keeps no second copy of any id.
"""

import math
import secrets
import time
from itertools import islice
from typing import Any, NamedTuple

import orjson

from rulefeed.connectors.kafka.cluster import Cluster
from rulefeed.connectors.kafka.options import Running
from rulefeed.connectors.kafka.partition import PartitionReader
from rulefeed.connectors.kafka.sink import Record
from rulefeed.engine.errors import TopicError
from rulefeed.engine.events import Events
from rulefeed.live.engine import Engine
from rulefeed.service.risks import LiveRisks

REVIEW_SECONDS = 60.0
"""Grades move everyone's risks a little. This is the least time between two reviews of all students."""

_SLICE = 500  # students who are reviewed between two batches


class _Sent(NamedTuple):
    id: str  # random, so that the key of a tombstone says nothing about a student
    risk: float


class AlertFeed:
    """What the topic holds, and the records that bring it up to date. After a failed transaction it is dropped."""

    def __init__(self, cluster: Cluster, running: Running, engine: Engine, risks: LiveRisks, resync: bool) -> None:
        self._running, self._engine, self._risks = running, engine, risks
        self._sent: dict[str, dict[tuple[str, str | None], _Sent]] = {}  # by student, and then by course and term
        self._due: dict[str, None] = {}  # the students who are waiting for a review, in order
        self._is_stale = False  # whether risks may have moved since the last review of everyone began
        self._reviewed_at = time.monotonic()
        self.outbox: list[Record] = []  # for the next transaction
        self._recall(cluster, resync)
        self._review(self._everyone())

    def follow(self, events: Events, *, backfill: bool) -> None:
        """Review the students of a batch that has just been stored.

        In a backlog an enrolment's grade may be in the next batch. So alerts are withdrawn at once, but new ones wait.
        """
        self._is_stale |= self._risks.learn(events)
        students = [student for student in dict.fromkeys(events.student.values) if student]
        if backfill:
            self._due.update(dict.fromkeys(students))
            self._review([student for student in students if student in self._sent], raising=False)
        else:
            self._review(students)

    def review_some(self) -> None:
        """Review a few of the students whose risks may have moved without an event of their own."""
        if self._is_stale and not self._due and time.monotonic() >= self._reviewed_at + REVIEW_SECONDS:
            self._risks.fit()
            self._due = dict.fromkeys(self._everyone())
            self._is_stale, self._reviewed_at = False, time.monotonic()
        students = list(islice(self._due, _SLICE))
        for student in students:
            del self._due[student]
        self._review(students)

    def review_all(self) -> None:
        """After this, the topic and the outbox hold exactly the alerts of the records as they stand."""
        self._risks.fit()
        self._due, self._is_stale, self._reviewed_at = {}, False, time.monotonic()
        self._review(self._everyone())

    def _everyone(self) -> list[str]:
        return [student for student in {*self._sent, *self._engine.transcripts.students} if student]

    def _review(self, students: list[str], *, raising: bool = True) -> None:
        """Put the difference between these students' current alerts and those that were sent in the outbox."""
        if not students:
            return
        batch = self._engine.checkpoint.batch
        left = {student: self._sent.pop(student) for student in students if student in self._sent}
        for alert in self._risks.alerts(students).iter_rows(named=True):
            attempt = alert["course"], alert["term"]
            sent = left.get(alert["student"], {}).pop(attempt, None)
            if sent is None and not raising:
                continue
            if sent is None or abs(alert["risk"] - sent.risk) > self._engine.settings.tolerance:
                op, id = ("changed", sent.id) if sent else ("raised", secrets.token_hex(8))
                sent = _Sent(id, alert["risk"])
                self._post(op, sent.id, batch, alert)
            self._sent.setdefault(alert["student"], {})[attempt] = sent
        for student, attempts in left.items():
            shown = student if student in self._engine.transcripts.students else None  # An erased id is not repeated.
            for (course, term), sent in attempts.items():
                self._withdraw(sent.id, batch, {"student": shown, "course": course, "term": term})

    def _withdraw(self, id: str, batch: int, fields: dict[str, Any]) -> None:
        """The tombstone has compaction take the alert, and with it the student's id, off the topic."""
        self._post("withdrawn", id, batch, fields)
        self.outbox.append((self._running.alerts_topic, id.encode(), None))

    def _post(self, op: str, id: str, batch: int, fields: dict[str, Any]) -> None:
        value = {"op": op, "id": id, **fields, "batch": batch, "source": self._running.output_topic}
        self.outbox.append((self._running.alerts_topic, id.encode(), orjson.dumps(value)))

    def _recall(self, cluster: Cluster, resync: bool) -> None:
        """Read which alerts stand on the topic."""
        topic = self._running.alerts_topic
        reader = PartitionReader(cluster, topic)
        reader.seek(start := reader.start())
        if start and cluster.settings(topic).get("cleanup.policy", "compact") != "compact":
            raise TopicError(
                f"Retention has taken alerts from {topic}, so they could be raised twice, or never withdrawn. "
                "Set cleanup.policy=compact on it, and start the service again."
            )
        last = {record.key: record.value for record in reader.until(reader.end(settled=False))}
        try:
            for alert in map(orjson.loads, filter(None, last.values())):
                if alert["source"] != self._running.output_topic and not resync:
                    raise TopicError(
                        f"{topic} has the alerts of the service that writes {alert['source']}. "
                        "Name another --alerts-topic, or take this one over with --resync."
                    )
                if alert["op"] != "withdrawn":
                    attempts = self._sent.setdefault(alert["student"], {})
                    is_ours = alert["source"] == self._running.output_topic  # Another's is sent again, as ours.
                    attempts[alert["course"], alert["term"]] = _Sent(
                        alert["id"], alert["risk"] if is_ours else math.inf
                    )
        except (KeyError, TypeError, orjson.JSONDecodeError):
            raise reader.foreign() from None
