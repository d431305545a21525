import os
import sqlite3
from contextlib import closing
from unittest import mock

import pytest

import rulefeed
from rulefeed.api.mining import stored_rules, verify
from rulefeed.demo.campus import campus
from rulefeed.state import log
from rulefeed.state.store import DELIVERED, Reader

SETTINGS = {"views": ["grades"], "all_rules": True}


@pytest.fixture(scope="module")
def events():
    return campus(1500, programmes=3, terms=6).drop("programme").to_dicts()


@pytest.fixture
def path(tmp_path):
    return tmp_path / "campus.db"


def on_disk(path):
    return b"".join(file.read_bytes() for file in path.parent.iterdir() if not file.name.endswith("-lock"))


def feed(engine, events, size):
    for start in range(0, len(events), size):
        engine.apply(events[start : start + size])


def test_there_is_one_writer_and_any_number_of_readers(path, events):
    with rulefeed.Engine(path, **SETTINGS) as engine:
        engine.apply(events)
        with pytest.raises(rulefeed.StateError, match="Another rulefeed is writing"):
            rulefeed.Engine(path)
        assert stored_rules(path).to_polars().equals(engine.rules().to_polars())
    rulefeed.Engine(path).close()


def test_readers_use_the_rules_left_on_closing_only_while_they_are_current(path, events):
    with rulefeed.Engine(path, **SETTINGS) as engine:
        engine.apply(events[:-300])
        left = engine.rules()
    with mock.patch.object(Reader, "contents", side_effect=AssertionError):
        assert stored_rules(path).to_polars().equals(left.to_polars())
        assert stored_rules(path).summaries == left.summaries
    with rulefeed.Engine(path) as engine:
        engine.apply(events[-300:])
        assert stored_rules(path).to_polars().equals(engine.rules().to_polars())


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
def test_an_erasure_reaches_the_disk_while_the_state_is_open(path, events, time):
    theirs = [{"student": "FORGET-ME", "course": f"C{number}", "grade": "A"} for number in range(3)]
    with rulefeed.Engine(path, **SETTINGS) as engine, Reader(path):
        for start, own in enumerate(theirs):  # A copy in two segments, and one in the journal.
            engine.apply(
                [own, *events[start * 500 : start * 500 + 500], *[{"type": "erase", "student": "X"}] * (start < 2)]
            )
        assert on_disk(path).count(b"FORGET-ME") >= 3
        engine.apply([{"type": "erase", "student": "FORGET-ME", "time": time}])
        assert b"FORGET-ME" not in on_disk(path)
        kept = engine.attempts()
    with rulefeed.Engine(path) as engine:
        assert sorted(engine.attempts().rows()) == sorted(kept.rows())


def test_an_event_from_before_an_erasure_reaches_neither_the_disk_nor_a_reader(path):
    old = {"student": "S1", "course": "OLD", "time": "2024-01-01"}
    with rulefeed.Engine(path, ["courses"]) as engine, Reader(path) as reader:
        engine.apply([old])
        engine.apply([{"type": "erase", "student": "S1", "time": "2024-02-01"}])
        engine.apply([{"student": "S1", "course": "NEW", "time": "2024-03-01"}, old])
        assert reader.contents(with_published=False).transcripts.frame()["course"].to_list() == ["NEW"]
        with closing(sqlite3.connect(path)) as sql:
            assert sql.execute("SELECT count(*) FROM journal").fetchone() == (0,)


def test_an_erasure_waits_for_a_reader_that_is_in_the_way(path):
    with rulefeed.Engine(path, **SETTINGS) as engine, closing(sqlite3.connect(path, isolation_level=None)) as reader:
        engine.apply([{"student": "FORGET-ME", "course": "C1"}])
        reader.execute("BEGIN")
        reader.execute("SELECT * FROM journal").fetchall()
        engine.apply([{"type": "erase", "student": "FORGET-ME"}])
        reader.execute("COMMIT")
        engine.apply([])
        assert b"FORGET-ME" not in on_disk(path)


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


def test_closing_folds_a_long_journal(shell, monkeypatch):
    def journal(state):
        with closing(sqlite3.connect(state)) as sql:
            return sql.execute("SELECT count(*) FROM journal").fetchone()[0]

    shell.ok("demo --students 200 --view grades --state short.db")
    monkeypatch.setattr("rulefeed.state.records._SLOW_TO_READ", 100)
    shell.ok("demo --students 200 --view grades --state long.db")
    assert journal("short.db") > journal("long.db") == 0
    assert shell.records("itemsets --state long.db") == shell.records("itemsets --state short.db") != []
