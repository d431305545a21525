import os
import random
import subprocess
import sys
from pathlib import PureWindowsPath

import numpy as np
import pytest

import rulefeed
from rulefeed.api.stored import rule_table, rules
from rulefeed.engine.summaries.tables import COLUMNS
from rulefeed.state import tables, writer
from rulefeed.state.database import _connect, uri_of
from rulefeed.state.reader import Reader


def churn(events, batches):
    """Enrolments, regrades, drops and erasures, after most of the history."""
    chance = random.Random(0)
    yield events[: -30 * batches]
    for start in range(len(events) - 30 * batches, len(events), 30):
        old = chance.sample(events[:start], 9)
        regrades = [{**event, "grade": chance.choice("ABF")} for event in old[:6]]
        drops = [{**event, "type": "drop", "grade": None} for event in old[6:8]]
        erasures = [{"type": "erase", "student": old[8]["student"]}] * (chance.random() < 0.2)
        yield [*events[start : start + 30], *regrades, *drops, *erasures]


def as_rows(table):
    return table.to_polars().rows()


@pytest.mark.parametrize(
    "settings",
    [
        {"tolerance": 0.5, "views": ["findings", "grades", "outcomes", "next"]},
        {"views": ["fuzzy", "courses"], "all_rules": True, "max_length": 2},
    ],
)
def test_a_reader_has_exact_counts_after_every_batch(path, events, monkeypatch, settings):
    monkeypatch.setattr(tables, "_LIGHT", 0)
    monkeypatch.setattr(tables, "_PART_WEIGHT", 2000)
    with rulefeed.Engine(path, **settings) as engine, Reader(path) as reader, Reader(path) as seldom:
        assert len(rule_table(reader.current())) == 0
        unread = []
        for number, batch in enumerate(churn(events, 24)):
            engine.apply(batch)
            now, expected = reader.current(), engine.rules()
            assert now is reader.current()
            assert now.checkpoint == engine.checkpoint
            assert rule_table(now).to_polars().equals(expected.to_polars())
            assert rule_table(now).summaries == expected.summaries
            if number % 7 == 0:
                unread.append((seldom.current(), expected))
        assert len(expected) > 100
        for earlier, expected in unread:
            assert rule_table(earlier).to_polars().equals(expected.to_polars())
        assert rules(path).to_polars().equals(engine.rules().to_polars())
        followed = reader.current()
        followed.table("terms")
    with rulefeed.Engine(path) as engine, Reader(path) as reader:
        engine.apply([])  # The summaries are counted from scratch, and stored whole.
        for name in COLUMNS:
            assert len(followed.table(name).keys)
            assert all(map(np.array_equal, followed.table(name), reader.current().table(name)))


def test_a_reader_follows_a_change_of_views_and_settings(path, events):
    with rulefeed.Engine(path, ["grades", "courses"]) as engine:
        engine.apply(events)
    with Reader(path) as reader:
        for views, min_count in ((["next"], 10), (["courses", "next"], 30)):
            reader.current()
            with rulefeed.Engine(path, views, min_count=min_count) as engine:
                assert (reader.current().views, reader.current().settings) == (engine.views, engine.settings)
                assert as_rows(rule_table(reader.current())) == as_rows(engine.rules())


def test_the_stored_counts_stay_bounded(path, events, monkeypatch):
    monkeypatch.setattr(tables, "_LIGHT", 1000)
    with rulefeed.Engine(path, ["courses"]) as engine, Reader(path) as reader:
        engine.apply(events[:3000])
        for number in range(150):
            engine.apply([{"student": f"N{number}", "course": events[0]["course"], "term": events[0]["term"]}])
        with reader.transaction() as database:
            [(most,)] = database.sql.execute("SELECT max(n) FROM (SELECT count(*) AS n FROM parts GROUP BY name)")
    assert most < 50


def test_reading_loads_no_kernel(path, events):
    with rulefeed.Engine(path) as engine:
        engine.apply(events)
        engine.apply([{**events[0], "grade": "F"}])
        program = (
            "import sys; from rulefeed.api.stored import rules; assert len(rules(sys.argv[1]).top(5).to_polars()) == 5;"
            "assert 'numba' not in sys.modules"
        )
        subprocess.run([sys.executable, "-c", program, path], check=True)


def test_the_rules_at_any_seq_that_the_log_reaches(path, events, monkeypatch):
    monkeypatch.setattr(writer, "_BATCHES_PER_COPY", 3)
    with rulefeed.Engine(path, ["courses"], log_limit=60, tolerance=0.01) as engine, Reader(path) as reader:
        held, history = {}, {}
        for batch in churn(events, 40):
            for delta in engine.apply(batch):
                held[delta.id] = delta.seq if delta.op != "removed" else None
                history[delta.seq] = sorted(filter(None, held.values()))
        last = engine.checkpoint.seq
        for seq in range(last - 60, last + 1, 7):
            assert sorted(reader.published(seq)["courses"].seq) == history[seq]
        with pytest.raises(rulefeed.StateError, match="has the rules from seq"):
            reader.published(1)


def test_a_reader_notices_that_its_state_was_replaced(path):
    rulefeed.Engine(path).close()
    with Reader(path) as reader:
        reader.current()
        path.unlink()
        rulefeed.Engine(path).close()
        with pytest.raises(rulefeed.StateError, match="removed or replaced"):
            reader.current()


@pytest.fixture
def read_only(tmp_path):
    """Gives a function after which this process cannot write in the folder, even as root, until it is undone."""
    is_root = os.geteuid() == 0
    closed = [folder for folder in tmp_path.parents if not folder.stat().st_mode & 0o001]

    def switch(on):
        if is_root:
            os.seteuid(0)
            for folder in closed:  # They stay open, as other processes of this run may be passing through them.
                folder.chmod(folder.stat().st_mode | 0o011)
        for file in tmp_path.iterdir():
            file.chmod(0o644)
        tmp_path.chmod(0o555 if on else 0o700)
        if is_root and on:
            os.seteuid(65534)

    yield switch
    switch(False)


@pytest.mark.skipif(os.name != "posix", reason="File modes are POSIX.")
@pytest.mark.parametrize("left", [(), ("-wal",), ("-wal", "-shm")])
def test_a_closed_state_in_a_read_only_folder_is_read_and_followed(path, events, read_only, left):
    with rulefeed.Engine(path, ["courses"]) as engine:
        engine.apply(events)
        expected = as_rows(engine.rules())
    Reader(path).close()  # A reader leaves both files behind.
    for suffix in {"-wal", "-shm"}.difference(left):
        path.with_name(path.name + suffix).unlink()
    files = sorted(path.parent.iterdir())
    read_only(True)
    with Reader(path) as reader:
        now = reader.current()
        read_only(False)
        assert as_rows(rule_table(now)) == expected
        assert sorted(path.parent.iterdir()) == files
        if "-shm" in left:  # One process shares that file among its connections, so a writer here could not write it.
            return
        with rulefeed.Engine(path) as engine:
            engine.apply([{"type": "erase", "student": events[0]["student"]}])
            assert as_rows(rule_table(reader.current())) == as_rows(engine.rules()) != expected


def test_a_windows_share_has_no_host_in_its_uri(tmp_path):
    assert uri_of(PureWindowsPath(r"C:\data\a b.db")) == "file:///C:/data/a%20b.db"
    assert uri_of(PureWindowsPath(r"\\server\share\a#b.db")) == "file:////server/share/a%23b.db"
    if os.name == "posix":  # Here a path may begin with two slashes as well, so SQLite itself can judge the form.
        _connect(uri_of(PureWindowsPath(f"/{tmp_path}/a.db"))).execute("CREATE TABLE t (x)").connection.close()
        assert (tmp_path / "a.db").exists()


def test_warming_up_numbers_no_batch_and_spares_the_next_one_whole_tables(path, events):
    with rulefeed.Engine(path, ["findings", "courses"]) as engine:
        engine.apply(events[:-20])
        closed_at = engine.checkpoint
    with Reader(path) as reader, rulefeed.Engine(path) as engine:
        reader.current()
        engine.warm_up()
        assert engine.checkpoint == closed_at
        query = "SELECT id FROM parts WHERE whole AND name IN ('pairs', 'courses.sides')"
        wholes = engine._store._database.sql.execute(query).fetchall()
        engine.apply(events[-20:])
        assert engine._store._database.sql.execute(query).fetchall() == wholes
        assert engine.checkpoint.batch == closed_at.batch + 1
        assert as_rows(rule_table(reader.current())) == as_rows(engine.rules())
