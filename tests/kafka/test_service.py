"""The service, `feed` and subscribers on a good day."""

import json
import shutil
import socket
import time
from itertools import islice
from pathlib import Path

import jsonschema
import polars as pl
import pytest
from brokers import free_ports
from kafka import TopicPartition
from kafka.admin import ConfigResource

import rulefeed
from rulefeed.connectors.kafka import output, sink
from rulefeed.engine.views import VIEWS
from rulefeed.service import monitor

SCHEMAS = Path(__file__).resolve().parents[2] / "docs" / "schemas"


def schema(name):
    contents = json.loads((SCHEMAS / f"{name}.schema.json").read_text())
    jsonschema.Draft202012Validator.check_schema(contents)
    return jsonschema.Draft202012Validator(contents)


def changes(records):
    return [record for record in records if record["op"] != "checkpoint"]


def test_from_files_through_two_topics_to_a_subscriber(site, rows):
    frame, second = pl.DataFrame(rows), f"{site.input}-grades"
    frame.drop("grade").reverse().rename({"student": "who"}).write_csv("enrolments.csv")
    frame.with_columns(type=pl.lit("grade"), time=pl.lit("2024-09-01")).write_ndjson("grades.jsonl")
    site.shell.ok(f"feed enrolments.csv --column student=who --brokers {site.brokers} --topic {site.input}")
    site.shell.ok(f"feed grades.jsonl --brokers {site.brokers} --topic {second}")
    site.where = site.where.replace(site.input, f"{site.input},{second}")
    log = [line for line in site.run("--batch-size 500") if line["message"] == "batch"]
    records = site.check(rows)

    assert sum(line["events"] for line in log) == 2 * len(rows) and max(line["events"] for line in log) == 500
    assert sum(line["deltas"] for line in log) == len(changes(records))
    with rulefeed.Engine("campus.db") as engine:
        assert engine.positions["lag"] == 0
    assert changes(site.subscribe("--after 0")) == changes(records)
    assert site.subscribe() == site.shell.records("subscribe --state campus.db --until-caught-up")

    fed, terms = site.records(site.input), list(frame["term"].unique(maintain_order=True))
    assert all(record.key.decode() == json.loads(record.value)["student"] for record in fed)
    ranks = [terms.index(json.loads(record.value)["term"]) for record in fed if record.partition == 0]
    assert ranks == sorted(ranks)
    committed = site.admin.list_group_offsets(f"rulefeed.{site.output}")[f"rulefeed.{site.output}"]
    assert sum(each.offset for each in committed.values()) == 2 * len(rows)

    assert {record["op"] for record in records} == {"added", "changed", "removed", "checkpoint"}
    deltas, events = schema("delta"), schema("event")
    for record in [*records[::10], records[-1], site.subscribe()[-1]]:
        deltas.validate(record)
    events.validate([*site.read(site.input)[::10], *site.read(second)[::10], {"type": "erase", "student": 7}])
    assert not deltas.is_valid(changes(records)[0] | {"reason": "support"})
    assert not events.is_valid({"student": "S1"}) and not events.is_valid({"student": " ", "course": "A"})


def test_the_topics_that_it_makes(site):
    site.run()
    names = site.output, f"{site.output}.dead-letters"
    made = site.admin.describe_configs([ConfigResource("TOPIC", name) for name in names])["topic"]
    assert made[names[0]]["cleanup.policy"]["value"] == "compact"
    assert made[names[1]]["retention.ms"]["value"] == str(30 * 86_400_000)
    assert [len(topic["partitions"]) for topic in site.admin.describe_topics(list(names))] == [1, 1]


def test_a_replayed_state_goes_live_and_is_replayed_into_again(site, rows):
    def replay(events):
        pl.DataFrame(events).write_csv("records.csv")
        return site.shell.records(f"replay records.csv --state campus.db {site.mining} --log-limit 0")

    history = replay(rows[:600])
    site.send(rows[600:800])
    site.run()
    replay(rows[800:])
    site.shell.ok(f"run {site.where} --state campus.db --until-caught-up --min-count 8")
    site.settle()
    records = site.read()
    first = next(at for at, record in enumerate(records) if record["op"] == "checkpoint")
    assert site.rules(records[:first]) == site.mined(rows[:600])
    assert [delta["seq"] for delta in changes(records[first:])] == list(range(len(history) + 1, records[-1]["seq"] + 1))
    assert site.rules(records) == site.mined(rows, min_count=8)


@pytest.mark.parametrize("codec", ["gzip", "snappy", "lz4", "zstd"])
def test_compressed_arrays_of_debezium_changes(site, rows, codec):
    def change(row):
        return {"op": "c", "before": None, "after": {"who": row["student"], **row, "student": None}, "ts_ms": 5}

    gone = {"op": "d", "before": change(rows[0])["after"], "after": None, "ts_ms": 6}
    site.send([[change(row) for row in rows], {"payload": gone}, None], partition=0, compression_type=codec)
    site.run("--column student=who")
    site.check(rows[1:])
    assert site.letters() == []


def test_every_view_comes_back_from_the_topic_as_it_went_in(site, rows):
    Path("degrees.json").write_text('{"Low": [[50, 1], [80, 0]], "High": [[60, 0], [90, 1]]}')
    graded = [row | {"grade": 45 + 7 * "FWDCBA".find(row["grade"][0]) + len(row["grade"])} for row in rows]
    site.send(graded)
    views = " ".join(f"--view {name}" for name in VIEWS)
    line = f"run {site.where} {views} --scale percent --membership degrees.json --alpha 1 --max-length 2"
    site.shell.ok(f"{line} --until-caught-up --state campus.db --batch-size 900")
    site.settle()
    assert {delta["view"] for delta in changes(site.read())} == set(VIEWS)
    assert changes(site.subscribe("--after 0")) == changes(site.read())
    before = site.subscribe()
    shutil.copy("campus.db", "copy.db")
    site.send([b"?"])
    site.shell.ok(f"{line} --until-caught-up --state campus.db")
    site.shell.ok(f"{line} --until-caught-up --state copy.db --resync")
    assert site.subscribe()[-1]["seq"] == before[-1]["seq"]


def test_resuming_and_filters(site, rows, monkeypatch):
    site.send(rows)
    site.run("--batch-size 200")
    deltas = changes(site.check(rows))
    monkeypatch.setattr(output, "_NEAR", len(deltas) // 4)
    for after in 7, len(deltas) // 2, len(deltas):
        assert changes(site.subscribe(f"--after {after}")) == deltas[after:]
    wanted = [each for each in deltas if each["view"] == "grades" and each["op"] == "added" and each["lift"] >= 3]
    assert changes(site.subscribe("--after 0 --view grades --op added --min-lift 3")) == wanted != []
    line = f"subscribe --brokers {site.brokers} --topic {site.output} --after {len(deltas) + 1}"
    assert "without --after" in site.shell.refusal(line)


def test_python_follows_whole_batches(site, rows):
    site.send(rows[:600])
    with site.serving(batch_size=200) as service:
        site.wait_for(600)
        following = rulefeed.subscribe(brokers=site.brokers, topic=site.output, checkpoints=True)
        seen = list(islice(following, len(site.mined(rows[:600])) + 1))
        assert [record.op for record in seen] == ["added"] * (len(seen) - 1) + ["checkpoint"]
        snapshot = len(seen)
        site.send(rows[600:])
        site.wait_for(len(rows))
        last = site.read()[-1]["batch"]
        while (seen[-1].op, seen[-1].batch) != ("checkpoint", last):
            seen.append(next(following))
        following.close()
    service.result()
    assert site.rules(map(vars, seen)) == site.mined(rows)
    assert changes(map(vars, seen[snapshot:])) == changes(site.read())[seen[snapshot - 1].seq :]
    current = rulefeed.subscribe(state="campus.db", until_caught_up=True, view="grades")
    assert {rule.id for rule in current} == {id for id, rule in site.mined(rows).items() if rule[0] == "grades"}


def test_a_compacted_topic(site, rows):
    site.send(rows[:-20])
    site.run("--batch-size 200")
    whole = changes(site.check(rows[:-20]))
    middle = next(delta["seq"] for delta in whole if delta["batch"] == 4) - 1
    site.configure(site.output, segment_ms=100, min_compaction_lag_ms=0, min_cleanable_dirty_ratio=0.001)
    time.sleep(0.2)  # The next record starts a segment, which lets the cleaner have the first.
    site.send(rows[-20:])
    site.run()
    site.until(lambda: site.read()[0]["op"] != "checkpoint")

    assert len(changes(site.read())) < len(whole)
    assert site.rules(site.subscribe()) == site.mined(rows)
    copy = {delta["id"]: delta for delta in [*whole[:middle], *changes(site.subscribe(f"--after {middle}"))]}
    assert site.rules(each | {"op": "added"} for each in copy.values() if each["op"] != "removed") == site.mined(rows)

    time.sleep(1)  # Purges are at least a second apart.
    site.run("--purge-days 0")
    site.settle()
    last = {record.key: record.value for record in site.records()}
    assert {key.decode() for key, value in last.items() if value} == {"checkpoint", *site.mined(rows)} != set(last)
    assert site.rules(site.subscribe()) == site.mined(rows)
    line = f"subscribe --brokers {site.brokers} --topic {site.output} --after {middle}"
    assert "without --after" in site.shell.refusal(line)
    site.run("--resync", state="new.db")
    assert site.rules(site.subscribe()) == site.mined(rows)


def test_an_output_topic_that_lost_rules_to_retention(site, rows):
    site.create(site.output)
    site.send(rows)
    assert "cleanup.policy=compact" in str(site.run("--batch-size 600"))
    site.settle()
    site.admin.delete_records({TopicPartition(site.output, 0): site.records()[-10].offset})
    assert "--resync" in site.shell.refusal(f"subscribe --brokers {site.brokers} --topic {site.output}")
    site.run("--resync")
    assert site.rules(site.subscribe()) == site.mined(rows)


def test_metrics_and_health(site, rows, monkeypatch):
    port = free_ports(1)

    site.send([*rows, b"?"])
    with site.serving(metrics_port=port) as service:
        site.wait_for(len(rows) + 1)
        site.until(lambda: site.metrics(port)["rules"] == len(site.mined(rows)))
        now = site.metrics(port)
        assert (now["events_total"], now[f'dead_letters_total{{topic="{site.input}"}}']) == (len(rows), 1)
        assert now[f'lag{{partition="1",topic="{site.input}"}}'] == 0
        assert min(now["batch_seconds_count"], now["rescans_total"], now["up"]) > 0 and "room" in now
        assert site.get(port, "/healthz") == (200, "ok\n")
        monkeypatch.setattr(monitor, "STALLED_SECONDS", -1)
        assert site.get(port, "/healthz") == (503, "stalled\n")
    service.result()
    with socket.create_server(("127.0.0.1", port)):
        assert "--metrics-port" in site.refusal(f"--metrics-port {port}")


def test_feeding_at_a_rate(site, rows, monkeypatch):
    class Clock:
        now = 0

        def monotonic(self):
            return self.now

        def sleep(self, seconds):
            self.now += seconds

    monkeypatch.setattr(sink, "time", clock := Clock())
    pl.DataFrame(rows[:21]).write_csv("records.csv")
    site.shell.ok(f"feed records.csv --brokers {site.brokers} --topic {site.input} --rate 4")
    assert (clock.now, len(site.records(site.input))) == (5, 21)


def test_dead_letters_and_their_retry(site, rows):
    secret, course = "Z9876543", rows[0]["course"]
    event = {"student": secret, "course": course, "term": rows[0]["term"]}
    poison = [
        f'{{"student": "{secret}"'.encode(),
        b"\xff\xfe" + secret.encode(),
        b"",
        b"[" * 100_000,
        b"\x00" * 900_000,
        json.dumps(event | {"note": "x" * 2**20}).encode(),
        {"student": secret},
        event | {"grade": secret},
        event | {"term": "Whenever"},
    ]
    renamed = [row | {"grade": "Merit"} if row["grade"] == "B" else row for row in rows]
    corrected = next(row for row in rows if row["grade"] == "B") | {"type": "grade", "grade": "F"}
    site.send(renamed, partition=0)
    site.send([*poison, corrected], partition=0, compression_type="gzip", max_request_size=2**21)
    log = site.run()
    site.check([*(row for row in rows if row["grade"] != "B"), corrected])
    letters = site.letters()
    assert len(letters) == sum(line.get("dead_letters", 0) for line in log)
    assert secret not in str(log) and "Merit" not in str(log) and "error" not in {line["level"] for line in log}

    assert "'Merit'" in letters[0]["reason"] and json.loads(letters[0]["value"]) == renamed[letters[0]["offset"]]
    tail = letters[-len(poison) :]
    assert [(each["topic"], each["partition"], each["offset"] - len(rows)) for each in tail] == [
        (site.input, 0, at) for at in range(len(poison))
    ]
    assert [each["truncated"] for each in tail] == [False] * 3 + [True] * 3 + [False] * 3

    log = site.run("--grade-map Merit=B --retry-dead-letters")
    site.check([*rows, corrected])
    assert [line["applied"] for line in log if "applied" in line] == [len(letters) - len(poison)]
    assert site.letters() == letters


def test_a_feed_in_which_everything_fails(site, rows):
    site.send(pl.DataFrame(rows).rename({"student": "who"}).to_dicts())
    [error] = [line["message"] for line in site.run() if line["level"] == "error"]
    assert f"EVERY message from {site.input}" in error and "--retry-dead-letters" in error
    site.run("--column student=who --retry-dead-letters")
    site.check(rows)
