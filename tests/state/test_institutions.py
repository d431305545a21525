"""What a state keeps of the institutions that its inputs name. A name in that column may be an id that has slipped."""

from hashlib import sha256
from unittest import mock

import polars as pl
import pytest

import rulefeed
from rulefeed.connectors.events import institutions
from rulefeed.connectors.events.records import parse_batch
from rulefeed.state.reader import Reader

ID = "zq7734"
ERASURE = {"type": "erase", "student": ID}


def row(student, institution="North", term="Fall 2024"):
    return {"institution": institution, "student": student, "course": "MATH101", "term": term}


NORTH = [row(f"S{number}") for number in range(12)]


def traces(data):
    return [trace for trace in (ID, sha256(ID.encode()).hexdigest()[:16]) if trace.encode() in data]


def streamed(engine, rows):
    """Apply a batch as the service does. Gives the records that are from another institution."""
    parsed = parse_batch(rows, engine.settings, engine.reading)
    others, positions = institutions.keep_to_one(parsed.origins, engine.positions, engine.transcripts)
    engine.commit(parsed.events.take(~pl.Series(parsed.rows).is_in(others).to_numpy()), positions=positions)
    return list(others)


@pytest.mark.parametrize(
    "batches",
    [
        [[*NORTH, row(ID, ID)], [ERASURE]],
        [[*NORTH, row(ID, ID), ERASURE]],
        [NORTH, [row(ID, ID)], [ERASURE]],
        [NORTH, [row("OTHER", ID)], [ERASURE]],
        [[row(ID)], [ERASURE], NORTH],
    ],
    ids=["slipped", "in one batch", "in a later batch", "in another's row", "a first student"],
)
def test_an_erasure_leaves_nothing_of_an_id_among_the_institutions(path, on_disk, batches):
    with rulefeed.Engine(path, "courses") as engine, rulefeed.Engine(None, "courses") as clean:
        for batch in batches:
            engine.apply(batch)
        clean.apply(NORTH)
        assert traces(on_disk()) == []
        assert engine.positions == clean.positions


def test_a_name_goes_with_the_last_student_who_holds_it(path, on_disk):
    with rulefeed.Engine(path, "courses") as engine:
        engine.apply([*NORTH, row("A", ID), row("B", ID)])
        engine.apply([{"type": "erase", "student": "A"}])
        engine.apply([row("B", ID, "Spring 2025")])  # It is still known, or B would be asked about.
        engine.apply([row("B", None, term) | {"type": "drop"} for term in ("Fall 2024", "Spring 2025")])
    assert traces(on_disk()) == []


def test_a_replay_does_not_bring_back_what_an_erasure_in_it_removed(shell):
    events = [*NORTH, row(ID, ID), ERASURE, row(ID, None, "Spring 2025"), row("S1", term="Fall 2025")]
    pl.DataFrame([{"type": "enrol", **event} for event in events]).write_ndjson("events.jsonl")
    shell.ok("replay events.jsonl --state s.db --view courses")
    with Reader("s.db") as reader:
        assert traces(str(reader.positions()).encode()) == []


def test_a_stream_of_single_events_keeps_to_its_institution(path):
    with rulefeed.Engine(path, "courses") as engine:
        for count, each in enumerate(NORTH, 1):
            assert streamed(engine, [each]) == []
            assert count < 2 or streamed(engine, [row("NEW", "South")]) == [0]
        assert "S1" not in str(engine.positions)


def test_the_unkeyed_hashes_of_an_earlier_state_are_deleted_on_opening(path, on_disk):
    with rulefeed.Engine(path, "courses") as engine:
        engine.apply([row("S1", None)])
        engine.remember({"institutions": {"institution": [sha256(ID.encode()).hexdigest()[:16]]}})
    with rulefeed.Engine(path) as engine:
        assert traces(on_disk()) == []
        assert streamed(engine, NORTH) == []


def test_a_replay_loads_the_stored_records_once_before_it_opens_the_state(shell):
    pl.DataFrame(NORTH).write_csv("north.csv")
    pl.DataFrame([row("E1", "East", "Spring 2025")]).write_csv("east.csv")
    shell.ok("replay north.csv --state s.db --view courses")
    with mock.patch.object(Reader, "transcripts", autospec=True, side_effect=Reader.transcripts) as loads:
        shell.ok("replay east.csv --state s.db --replace-terms")
    assert loads.call_count == 1
