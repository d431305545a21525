"""A crash at each named step of the commit, and then a restart. `test_failures` also kills a real process."""

import polars as pl
import pytest
from crashing import crashing
from kafka import KafkaProducer

from rulefeed.connectors.kafka.sink import Sink
from rulefeed.service.intake import Intake
from rulefeed.service.publisher import Publisher
from rulefeed.state.dead_letters import DeadLetters
from rulefeed.state.meta import DELIVERED
from rulefeed.state.writer import Writer

# A method, which of its calls crashes, and whether that is after the call. The first transaction claims the topic.
STEPS = {
    "read": (Intake, "commit", 2, False),
    "half stored": (Writer, "_bound_log", 2, True),
    "stored": (Publisher, "publish", 3, False),
    "half sent": (KafkaProducer, "send", 30, True),
    "sent": (Sink, "_commit", 3, False),
    "committed": (Sink, "_commit", 3, True),
    "marked": (DeadLetters, "mark_sent", 2, True),
}
BATCHES = "--batch-size 400"


@pytest.fixture
def spoiled(site, rows):
    """The campus, with a bad message after every hundred. Gives their offsets."""
    messages = [message for at in range(0, len(rows), 100) for message in (*rows[at : at + 100], b"{")]
    site.send(messages, partition=0)
    return [offset for offset, message in enumerate(messages) if message == b"{"]


@pytest.mark.parametrize("step", STEPS)
def test_every_delta_and_dead_letter_arrives_once(site, rows, spoiled, step):
    with crashing(*STEPS[step]):
        site.run(BATCHES)
    site.run(BATCHES)
    committed = site.check(rows)
    assert [letter["offset"] for letter in site.letters()] == spoiled
    aborted = len(site.read(isolation="read_uncommitted")) - len(committed)
    assert (aborted > 0) == (step in ("half sent", "sent"))


def test_crashes_in_the_recovery_from_a_crash(site, rows, spoiled):
    for crash in (STEPS["stored"], (Sink, "_commit", 1, False), (Sink, "_commit", 1, True)):
        with crashing(*crash):
            site.run(BATCHES)
    site.run(BATCHES)
    site.check(rows)
    assert [letter["offset"] for letter in site.letters()] == spoiled


@pytest.mark.parametrize("committed", [False, True])
def test_a_crash_in_the_first_snapshot(site, rows, committed):
    pl.DataFrame(rows).write_csv("records.csv")
    site.shell.ok(f"replay records.csv --state campus.db {site.mining}")
    with crashing(Sink, "_commit", 1, committed):
        site.run()
    site.run()
    site.settle()
    assert site.rules(site.read()) == site.mined(rows)


def test_a_crash_in_a_resync(site, rows):
    """No event is left to read, so no later batch sends the difference."""
    pl.DataFrame(rows).write_csv("records.csv")
    site.shell.ok("replay records.csv --state lost.db --view grades --view next --min-count 4")
    site.shell.ok(f"run {site.where} --state lost.db --until-caught-up")
    site.shell.ok(f"replay records.csv --state campus.db {site.mining}")
    with crashing(Writer, "rebase", 1, True):
        site.run("--resync")
    assert "--resync" in site.refusal()
    site.run("--resync")
    assert site.rules(site.subscribe()) == site.mined(rows)


@pytest.mark.parametrize(
    ("step", "resume_from"),
    [
        pytest.param("committed", lambda engine: engine.positions[DELIVERED], id="trusting the state repeats"),
        pytest.param("stored", lambda engine: engine.checkpoint.seq, id="not catching up loses"),
    ],
)
def test_the_check_fails_for_a_broken_recovery(site, rows, spoiled, monkeypatch, step, resume_from):
    catch_up = Publisher._catch_up

    def broken(self, log, mark):
        self._delivered = resume_from(self._engine)
        catch_up(self, log, mark)

    with crashing(*STEPS[step]):
        site.run(BATCHES)
    monkeypatch.setattr(Publisher, "_catch_up", broken)
    site.run(BATCHES)
    with pytest.raises(AssertionError, match="missing, or repeated"):
        site.check(rows)
