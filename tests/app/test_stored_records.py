"""The records on disk: what a reader gets, and what is left of names and students that have gone."""

import random
import sqlite3
import subprocess
import sys
from contextlib import closing

import numpy as np
import oracle
import pytest

import rulefeed
from rulefeed.engine.records import terms
from rulefeed.state import records
from rulefeed.state.records import RecordReader, read_transcripts


@pytest.fixture
def path(tmp_path):
    return tmp_path / "campus.db"


def on_disk(path):
    return b"".join(file.read_bytes() for file in path.parent.iterdir() if not file.name.endswith(("-lock", "-shm")))


def random_event(chance):
    kind = chance.choice([None] * 6 + ["enrol", "drop", "drop", "grade", "profile", "profile", "erase"])
    event = {"type": kind, "student": f"S{chance.randrange(12)}", "time": chance.choice([None, chance.randint(1, 30)])}
    term = chance.choice([None, *oracle.TERMS])
    if kind == "profile":
        return event | {"term": term, "attributes": {chance.choice("pq"): chance.choice(["x", "y", None])}}
    if kind == "erase" and chance.random() < 0.5:
        return event
    fields = {"course": chance.choice("AB"), "term": term, "section": chance.choice([None, None, "1", "2"])}
    return event | fields | {"grade": chance.choice([None, "A", "F"]) if kind in (None, "grade") else None}


def contents(transcripts):
    """By student: the grade of each attempt, and the attributes that stood in each term."""
    attempts = {}
    for student, course, term, _, grade, _ in transcripts.frame().sort("grade").iter_rows():
        attempts.setdefault(student, {})[course, term or None] = grade or None
    ranks = np.array(terms.ranks([*transcripts.terms.names, *oracle.TERMS], ""), np.int32)
    everyone, profiles, attributes = transcripts.everyone(), transcripts.profiles, set()
    for name in "pq":
        for rank, term in enumerate([None, *oracle.TERMS], -1):
            values = profiles.at(name, everyone, np.full(len(everyone), rank), ranks)
            attributes |= {
                (transcripts.students.names[s], term, profiles.pairs.names[values[s]]) for s in values.nonzero()[0]
            }
    return attempts, attributes


@pytest.mark.parametrize("seed", range(3))
def test_writer_and_readers_hold_what_the_oracle_does(path, monkeypatch, seed):
    monkeypatch.setattr(records, "_SEGMENT_STUDENTS", 3)
    monkeypatch.setattr(records, "_JOURNAL_BATCHES", 4)
    chance, expected = random.Random(seed), oracle.Records()
    rulefeed.Engine(path, ["courses"]).close()
    with closing(sqlite3.connect(path)) as sql:
        follower = RecordReader(sql)
        for _ in range(4):
            expected.outdated = 0
            with rulefeed.Engine(path) as engine:
                for _ in range(15):
                    for event in (batch := [random_event(chance) for _ in range(chance.choice([1, 3, 12]))]):
                        expected.apply(event)
                    engine.apply(batch)
                    attempts = expected.transcripts()
                    attributes = {
                        (student, term, pair)
                        for student in {key[0] for key in expected.registers}
                        for term in [None, *oracle.TERMS]
                        for pair in expected.attributes(student, "pq", term)
                    }
                    assert contents(engine._core.transcripts) == (attempts, attributes)
                    assert (engine.stats()["students"], engine.outdated) == (len(attempts), expected.outdated)
                    if chance.random() < 0.5:
                        assert contents(follower.read()) == (attempts, attributes)
                        assert set(follower.transcripts.students) == set(engine._core.transcripts.students)
            own = {"S1": attempts["S1"]} if "S1" in attempts else {}
            assert contents(read_transcripts(sql, ["S1"])) == (own, {each for each in attributes if each[0] == "S1"})


def test_a_reader_loads_no_kernel(path):
    with rulefeed.Engine(path, ["courses"]) as engine:
        engine.apply([{"student": "S1", "course": "A"}, {"student": "S2", "attributes": {"p": "x"}}])
    script = (
        "import sqlite3, sys; from rulefeed.state.records import read_transcripts;"
        f"read = read_transcripts(sqlite3.connect({str(path)!r})); print(len(read.frame()), 'numba' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout == "1 False\n"


@pytest.mark.parametrize("removal", [{"type": "erase", "student": "MATH101"}, "erase", "drop"])
@pytest.mark.parametrize("column", ["course", "term", "section"])
def test_a_name_that_nobody_holds_leaves_the_file(path, column, removal):
    good = [{"student": f"S{student}", "course": "MATH101", "term": "T1"} for student in range(12)]
    swapped = good[0] | {"student": "MATH101", column: "T7654321"}
    later = {"student": "S1", "course": "PHYS101", "term": "T2", "section": "9"}
    with rulefeed.Engine(path, ["courses"]) as engine:
        engine.apply([*good, swapped, later])
        assert b"T7654321" in on_disk(path)
        engine.apply([removal if isinstance(removal, dict) else swapped | {"type": removal}])
        assert b"T7654321" not in on_disk(path)
        kept = sorted(engine.attempts().rows())
    with rulefeed.Engine(path) as engine:
        assert sorted(engine.attempts().rows()) == kept
        engine.apply([swapped])
    with rulefeed.Engine(path) as engine:
        assert "T7654321" in engine.attempts()[column]


@pytest.mark.parametrize("column", ["course", "term", "section"])
def test_a_timed_removal_deletes_the_name_and_still_keeps_older_events_out(path, column):
    row = {"student": "S1", "course": "MATH101", "term": "T1", column: "T7654321"}
    with rulefeed.Engine(path, ["courses"]) as engine:
        engine.apply([row | {"time": 1}])
        engine.apply([row | {"type": "drop", "time": 3}])
        assert b"T7654321" not in on_disk(path)
    for events in [row | {"student": "S2"}], [row | {"time": 2}]:
        with rulefeed.Engine(path) as engine:
            engine.apply(events)
            assert engine.attempts()["student"].to_list() == ["S2"]


def test_a_checkpoint_names_no_term_that_few_students_hold():
    with rulefeed.Engine(views=["courses"], min_count=3) as engine:
        engine.apply([{"student": "S1", "course": course, "term": "T1"} for course in "ABC"])
        assert engine.checkpoint.term is None
        engine.apply([{"student": student, "course": "A", "term": "T1"} for student in ("S2", "S3")])
        engine.apply([{"student": "S1", "course": "A", "term": "T7654321"}])
        assert engine.checkpoint.term == "T1"
        engine.apply([{"type": "erase", "student": "S2"}])
        assert engine.checkpoint.term is None
