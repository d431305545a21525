"""A state that the last version with format 1 really wrote: see `make_format_1.py`."""

import json
import lzma
import sqlite3
from contextlib import closing
from pathlib import Path
from unittest import mock

import numpy as np
import pytest

import rulefeed
from rulefeed.api.mining import verify
from rulefeed.api.stored import rules
from rulefeed.connectors.events.records import to_events
from rulefeed.engine.views import DEFAULT_VIEWS
from rulefeed.state import schema
from rulefeed.state.reader import Reader
from rulefeed.state.writer import Writer

OLD_VIEWS = ["grades", "courses", "outcomes", "next"]


def unpacked(name):
    return lzma.decompress(Path(__file__).with_name(name).read_bytes())


@pytest.fixture
def held(path):
    path.write_bytes(unpacked("format_1.db.xz"))
    return json.loads(unpacked("format_1.json.xz"))


def version(path):
    with closing(sqlite3.connect(path)) as sql:
        return sql.execute("PRAGMA user_version").fetchone()[0]


def same(records, expected):
    """Whether they have every field of format 1's records, with the same values."""
    return [{name: vars(record)[name] for name in expected[0]} for record in records] == expected


def log_of(path):
    return list(rulefeed.subscribe(state=path, after=0, until_caught_up=True))


def test_a_writer_keeps_the_records_the_log_and_the_positions(path, held):
    with rulefeed.Engine(path) as engine:
        assert sorted(engine.attempts().rows()) == sorted(map(tuple, held["attempts"]))
        assert engine.positions == held["positions"]
        assert engine.checkpoint.state == held["checkpoint"][0]
        assert (engine.settings.min_count, engine.views) == (12, DEFAULT_VIEWS)
        assert {delta.view for delta in engine.opening} <= {"findings"}
        assert same(rules(path, OLD_VIEWS), held["rules"])
    assert version(path) == 2
    assert same(log_of(path)[: len(held["log"])], held["log"])
    assert not any(any(view[2:]) for view in verify(path))


def test_erasures_and_times_still_hold(path, held, on_disk):
    assert b"S9999999" in on_disk()
    term = held["attempts"][0][2]
    with rulefeed.Engine(path) as engine:
        assert b"S9999999" not in on_disk()

        written, erased = ["JOURNALLED", "TIMED", "SECONDS", "NEWEST"], ["ERASED", "GONE"]

        def grades_after(time):
            event = {"course": "MATH101", "term": term, "grade": "F", "time": time}
            engine.apply([{"student": student, **event} for student in written + erased])
            return {row[0]: row[4] for row in engine.attempts().rows() if row[0].isalpha() and row[1] == "MATH101"}

        assert grades_after("2024-02-01") == dict.fromkeys(written, "A")
        assert grades_after("2024-03-15") == dict.fromkeys(written, "F")
        assert grades_after("2024-04-15") == dict.fromkeys(written + erased, "F")


def test_dead_letters_are_kept_with_the_later_writes_of_their_students(path, held, on_disk):
    value = b'{"student":"LATE","course":"C1","grade":"Z"}'
    with rulefeed.Engine(path) as engine:
        letters = engine.dead_letters
        assert (letters.unsent(), letters.held()) == ([(b'{"reason":"unknown grade"}', value)], [(0, value)])
        revived = to_events([{"student": "LATE", "course": "C1", "grade": "A"}], engine.settings, engine.reading)
        later, _ = letters.later_writes(revived, np.array([0]))
        assert [later.grade.values[code] for code in later.grade.codes] == ["B"]
        assert later.time.tolist() == [1_709_251_200 * 10**6]
        engine.apply([{"type": "erase", "student": "LATE"}])
        assert b"LATE" not in on_disk()


def test_a_reader_leaves_the_file_as_it_is_and_goes_on_when_a_writer_migrates_it(path, held):
    before = path.read_bytes()
    with Reader(path) as reader:
        assert reader.current().views == DEFAULT_VIEWS
        assert same(rules(path, OLD_VIEWS), held["rules"])
        assert same(log_of(path), held["log"])
        assert not any(any(view[2:]) for view in verify(path))
        assert (path.read_bytes(), version(path)) == (before, 1)
        with rulefeed.Engine(path) as engine:
            engine.apply([{"student": "NEW", "course": "MATH101"}])
            assert reader.current().checkpoint == engine.checkpoint


@pytest.mark.parametrize(("failing", "left"), [((schema, "_migrate_log"), 1), ((Writer, "save_counts"), 2)])
def test_a_migration_that_fails_loses_nothing(path, held, failing, left):
    with mock.patch.object(*failing, side_effect=sqlite3.OperationalError("full")), pytest.raises(rulefeed.StateError):
        rulefeed.Engine(path)
    assert version(path) == left
    assert same(rules(path, OLD_VIEWS), held["rules"])
    with rulefeed.Engine(path) as engine:
        assert engine.views == DEFAULT_VIEWS
        assert same(engine.rules(OLD_VIEWS), held["rules"])
