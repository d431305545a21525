import os
import sqlite3
import subprocess
import sys
from contextlib import closing
from unittest import mock

import pytest

import rulefeed
from rulefeed.api.mining import verify
from rulefeed.api.stored import rule_table
from rulefeed.state import log
from rulefeed.state.meta import DELIVERED
from rulefeed.state.reader import Reader

SETTINGS = {"views": ["grades"], "all_rules": True}


def feed(engine, events, size):
    for start in range(0, len(events), size):
        engine.apply(events[start : start + size])


def test_there_is_one_writer_and_any_number_of_readers(path, events):
    with rulefeed.Engine(path, **SETTINGS) as engine:
        engine.apply(events)
        with pytest.raises(rulefeed.StateError, match="Another rulefeed is writing"):
            rulefeed.Engine(path)
        assert rulefeed.rules(path).to_polars().equals(engine.rules().to_polars())
    rulefeed.Engine(path).close()


@pytest.mark.skipif(os.name != "posix", reason="File modes are POSIX.")
def test_only_its_owner_can_read_a_state(path, events):
    with rulefeed.Engine(path, **SETTINGS) as engine:
        engine.apply(events[:10])
        assert {file.stat().st_mode & 0o77 for file in path.parent.iterdir() if file.stat().st_size} == {0}


@pytest.mark.parametrize(
    ("sql", "message"),
    [
        (None, "not a rulefeed state"),
        ("CREATE TABLE own (x)", "not a rulefeed state"),
        ("PRAGMA user_version = 99", "Upgrade"),
    ],
)
def test_other_files_are_refused_untouched(path, sql, message):
    if sql is None:
        path.write_text("student,course\n" * 100)
    else:
        if "99" in sql:
            rulefeed.Engine(path).close()
        with closing(sqlite3.connect(path)) as other:
            other.execute(sql)
    before = {file: file.read_bytes() for file in path.parent.iterdir()}
    with pytest.raises(rulefeed.StateError, match=message):
        rulefeed.Engine(path)
    assert {file: file.read_bytes() for file in path.parent.iterdir()} == before


@pytest.mark.parametrize("time", [None, "2026-01-01"])
def test_an_erasure_reaches_the_disk_while_the_state_is_open(path, events, on_disk, time):
    theirs = [{"student": "FORGET-ME", "course": f"C{number}", "grade": "A"} for number in range(3)]
    with rulefeed.Engine(path, **SETTINGS) as engine, Reader(path):
        for start, own in enumerate(theirs):  # A copy in two segments, and one in the journal.
            engine.apply(
                [own, *events[start * 500 : start * 500 + 500], *[{"type": "erase", "student": "X"}] * (start < 2)]
            )
        assert on_disk().count(b"FORGET-ME") >= 3
        engine.apply([{"type": "erase", "student": "FORGET-ME", "time": time}])
        assert b"FORGET-ME" not in on_disk()
        kept = engine.attempts()
    with rulefeed.Engine(path) as engine:
        assert sorted(engine.attempts().rows()) == sorted(kept.rows())


def test_an_event_from_before_an_erasure_reaches_neither_the_disk_nor_a_reader(path, on_disk):
    old = {"student": "S1", "course": "OLD", "time": "2024-01-01"}
    with rulefeed.Engine(path, ["courses"]) as engine, Reader(path) as reader:
        engine.apply([old])
        engine.apply([{"type": "erase", "student": "S1", "time": "2024-02-01"}])
        engine.apply([{"student": "S1", "course": "NEW", "time": "2024-03-01"}, old])
        assert reader.transcripts().frame()["course"].to_list() == ["NEW"]
        assert b"OLD" not in on_disk()


def test_an_erasure_waits_for_a_reader_that_is_in_the_way(path, on_disk):
    with rulefeed.Engine(path, **SETTINGS) as engine, closing(sqlite3.connect(path, isolation_level=None)) as reader:
        engine.apply([{"student": "FORGET-ME", "course": "C1"}])
        reader.execute("BEGIN")
        reader.execute("SELECT * FROM journal").fetchall()
        engine.apply([{"type": "erase", "student": "FORGET-ME"}])
        reader.execute("COMMIT")
        engine.apply([])
        assert b"FORGET-ME" not in on_disk()


@pytest.mark.parametrize("in_memory", [False, True])
def test_after_a_failed_commit_memory_goes_back_to_the_stored_state(path, events, in_memory):
    with rulefeed.Engine(None if in_memory else path, **SETTINGS) as engine:
        seq = len(engine.apply(events[:-500]))
        before = engine.rules().to_polars()
        with mock.patch.object(log, "append", side_effect=sqlite3.OperationalError("full")):
            with pytest.raises(rulefeed.StateError):
                engine.apply(events[-500:])
            assert engine.rules().to_polars().equals(before)
        assert engine.apply(events[-500:])[0].seq == seq + 1
        assert engine.rules().to_polars().equals(rulefeed.mine(events, view="grades", all_rules=True).to_polars())


def test_the_log_is_bounded_but_keeps_what_is_still_to_be_delivered(path, events):
    with rulefeed.Engine(path, log_limit=100, **SETTINGS) as engine, Reader(path) as reader:
        engine.remember({DELIVERED: 0})
        feed(engine, events[:-1000], 500)
        assert sum(len(part) for parts, _ in reader.after(0) for part in parts) == engine.checkpoint.seq
        engine.remember({DELIVERED: engine.checkpoint.seq})
        feed(engine, events[-1000:], 500)
        with pytest.raises(rulefeed.StateError, match="without `after`"):
            next(reader.after(0))
        assert list(reader.after(engine.checkpoint.seq - 100))
    assert not any(any(view[2:]) for view in verify(path))


def test_churn_leaves_the_state_no_larger(path, events):
    regraded = [{**event, "grade": "F"} for event in events]
    with rulefeed.Engine(path, ["courses"]) as engine, closing(sqlite3.connect(path)) as sql:
        pages = []
        for _ in range(10):
            feed(engine, events + regraded, 2000)
            pages.append(sql.execute("PRAGMA page_count").fetchone()[0])
    assert pages[-1] <= 1.1 * pages[4]


def test_a_change_that_the_records_cannot_honour_is_refused(path, events):
    with rulefeed.Engine(path, **SETTINGS) as engine:
        engine.apply(events[:100])
    for change in ({"case_sensitive": True}, {"scale": "percent"}):
        with pytest.raises(rulefeed.RulefeedError):
            rulefeed.Engine(path, **change)
    with rulefeed.Engine(path) as engine:
        assert (engine.settings.scale, engine.settings.case_sensitive, engine.views) == ("letter", False, ("grades",))


def test_a_refused_opening_leaves_no_state(path):
    with pytest.raises(rulefeed.SettingsError):
        rulefeed.Engine(path, aliases="A=B,B=A")
    assert not list(path.parent.iterdir())


def test_only_the_writers_connection_writes_or_checkpoints_and_it_syncs_fully(path, events):
    with mock.patch("sqlite3.connect", wraps=sqlite3.connect) as connect, rulefeed.Engine(path, ["courses"]) as engine:
        for _ in range(8):
            engine.apply(events * 2)
        assert engine._store._database.sql.execute("PRAGMA fullfsync").fetchone() == (1,)
    assert len([call for call in connect.call_args_list if "-lock" not in call.args[0]]) == 1


def test_a_name_that_no_rule_uses_is_not_stored_as_an_item(path, events, on_disk):
    with rulefeed.Engine(path, ["grades"]) as engine:
        engine.apply([*events, {"student": "MATH101", "course": "S9999999", "grade": "A"}])
    assert b"S9999999=" not in on_disk()


def test_an_item_is_deleted_once_the_log_has_let_go_of_its_rules(path, monkeypatch):
    def pair(student, course, type="enrol"):
        return [{"type": type, "student": student, "course": each} for each in ("BASE", course)]

    def stored():
        with closing(sqlite3.connect(path)) as sql:
            return {name for (name,) in sql.execute("SELECT name FROM items WHERE name IS NOT NULL")}

    monkeypatch.setattr("rulefeed.state.writer._BATCHES_PER_COPY", 1)
    with (
        rulefeed.Engine(path, ["courses"], min_count=1, all_rules=True, log_limit=0, tolerance=0) as engine,
        Reader(path) as reader,
    ):
        engine.apply(pair("S1", "GONE") + pair("S2", "KEPT"))
        assert stored() == {"BASE", "GONE", "KEPT"} == set(reader.current().rules("courses").items) - {""}
        engine.apply(pair("S1", "GONE", "drop"))
        for number in range(3):
            engine.apply(pair(f"N{number}", "KEPT"))
        assert stored() == {"BASE", "KEPT"}
        engine.apply(pair("S1", "GONE"))
        assert rule_table(reader.current()).to_polars().equals(engine.rules().to_polars())
    assert not any(any(view[2:]) for view in verify(path))


FORKED_WRITER = """
import multiprocessing
import rulefeed

def work():
    try:
        engine.apply([{"student": "CHILD", "course": "MATH101"}])
    except rulefeed.RulefeedError as error:
        return str(error)

with rulefeed.Engine("forked.db", ["courses"]) as engine, multiprocessing.get_context("fork").Pool(1) as pool:
    assert "spawn" in pool.apply_async(work).get(100)
    assert engine.checkpoint.batch == 0
"""


@pytest.mark.skipif(sys.platform != "linux", reason="Forking is usual only on Linux.")
def test_a_forked_child_cannot_write_through_its_parents_engine(tmp_path):
    subprocess.run([sys.executable, "-c", FORKED_WRITER], check=True, cwd=tmp_path)
