import csv
import json
import re
from datetime import UTC, datetime, timedelta
from io import StringIO
from types import SimpleNamespace

import pytest

import rulefeed
from rulefeed.live import subscription

SUBSCRIBE = "subscribe --state campus.db --until-caught-up"


@pytest.fixture
def log(shell, records):
    return shell.records("replay records.csv --state campus.db")


def changes(records):
    return [record for record in records if record["op"] != "checkpoint"]


def test_a_new_subscriber_gets_the_current_rules_as_added(shell, log, fold):
    *snapshot, checkpoint = shell.records(SUBSCRIBE)
    assert {delta["op"] for delta in snapshot} == {"added"}
    assert {delta["id"]: delta["seq"] for delta in snapshot} == {id: d["seq"] for id, d in fold(log).items()}
    assert (checkpoint["op"], checkpoint["seq"]) == ("checkpoint", len(log))
    assert "id" not in checkpoint


def test_after_a_seq_come_the_rest_of_the_log_and_a_checkpoint_for_each_batch(shell, log):
    records = shell.records(f"{SUBSCRIBE} --after 7")
    assert changes(records) == log[7:]
    ends = {delta["batch"]: delta["seq"] for delta in log[7:]}
    assert [(record["batch"], record["seq"]) for record in records if "id" not in record] == list(ends.items())
    rows = list(csv.DictReader(StringIO(shell.ok(f"{SUBSCRIBE} --after 7 --format csv").out)))
    assert [(row["op"], int(row["seq"])) for row in rows] == [(each["op"], each["seq"]) for each in records]


def test_filters(shell, log):
    records = shell.records(f"{SUBSCRIBE} --after 0 --view grades --op added --op removed --min-lift 6")
    expected = [d for d in log if d["view"] == "grades" and d["op"] != "changed" and d["lift"] >= 6]
    assert changes(records) == expected != []


def test_measures_are_those_that_replay_gives(shell, records):
    log = shell.records("replay records.csv --state campus.db --measures jaccard")
    assert changes(shell.records(f"{SUBSCRIBE} --after 0 --measures jaccard")) == log
    followed = rulefeed.subscribe(state="campus.db", after=0, until_caught_up=True, measures="jaccard")
    assert [delta.jaccard for delta in followed] == [delta["jaccard"] for delta in log]
    rows = csv.DictReader(StringIO(shell.ok(f"{SUBSCRIBE} --after 0 --measures jaccard --format csv").out))
    assert float(next(rows)["jaccard"]) == log[0]["jaccard"]
    line = shell.ok(f"{SUBSCRIBE} --after 0 --measures jaccard --format table").out.splitlines()[0]
    assert line.endswith(f"jaccard {log[0]['jaccard']:.3g}")


def test_a_line_per_change(shell, log):
    lines = shell.ok(f"{SUBSCRIBE} --after 0 --format table").out.splitlines()
    assert "".join(line[0] for line in lines if re.match(r"(added|changed|removed) .*in \w+: ", line)) == "".join(
        delta["op"][0] for delta in log
    )


def test_it_follows_a_writer(shell, records, fold, monkeypatch):
    terms = records.partition_by("term")

    def write_instead_of_waiting(_):
        if not terms:
            raise KeyboardInterrupt
        engine.apply(terms.pop(0))

    monkeypatch.setattr(subscription, "time", SimpleNamespace(sleep=write_instead_of_waiting))
    with rulefeed.Engine("campus.db") as engine:
        engine.apply(terms.pop(0))
        ran = shell("subscribe --state campus.db")
    assert (ran.code, ran.err) == (130, "")
    assert set(fold(map(json.loads, ran.out.splitlines()))) == set(rulefeed.mine(records)["id"])


@pytest.mark.parametrize(
    ("line", "remedy"),
    [
        (f"{SUBSCRIBE} --after 999999", "--after"),
        (f"{SUBSCRIBE} --op deleted", "removed"),
        (f"{SUBSCRIBE} --measures luck", "jaccard"),
        ("subscribe --state campus.db --output deltas.csv", "--until-caught-up"),
    ],
)
def test_refusals(shell, log, line, remedy):
    assert remedy in shell.refusal(line)


@pytest.mark.parametrize("start", ["--after 0", "--after 0 --op changed", "--after 300"])
def test_a_change_is_shown_as_before_and_after(shell, log, start):
    lines = shell.ok(f"{SUBSCRIBE} {start} --format table").out.splitlines()
    last, changed = {}, []
    for delta in log:
        if delta["op"] == "changed" and delta["seq"] > int(start.split()[1]):
            changed.append([f"({each['count']:,}/{each['antecedent_count']:,})" for each in (last[delta["id"]], delta)])
        last[delta["id"]] = delta
    shown = [line for line in lines if line.startswith("changed")]
    assert any(before != after for before, after in changed)
    for line, (before, after) in zip(shown, changed, strict=True):
        assert before == after or line.index(f"{before} → ") < line.rindex(after)


def test_a_checkpoint_has_the_time_of_its_batch(shell, records):
    began = datetime.now(UTC) - timedelta(milliseconds=1)
    shell.ok("replay records.csv --state campus.db")
    times = [record["time"] for record in shell.records(f"{SUBSCRIBE} --after 0") if record["op"] == "checkpoint"]
    moments = [began, *map(datetime.fromisoformat, times), datetime.now(UTC)]
    assert moments == sorted(moments)
    assert len(set(times)) > 1
