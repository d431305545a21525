"""The service against a real broker: a backlog, the delay of live events and of alerts, and a long churn.

All of it runs at the default settings. It uses the broker in RULEFEED_TEST_BROKERS, or else starts a local
one. Sizes of processes are read from /proc.
"""

import os
import secrets
import socket
import subprocess
import tempfile
import threading
import time
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path

import numpy as np
import orjson
import polars as pl

import rulefeed
from benchmarks.timing import RULEFEED, heading, ms, row, seconds
from benchmarks.workloads import campus, stream
from rulefeed.advising.alerts import MIN_RISK
from rulefeed.connectors.kafka import sink
from rulefeed.connectors.kafka.cluster import Cluster
from rulefeed.connectors.kafka.options import Connection
from rulefeed.connectors.kafka.topics import ensure_topic

STUDENTS = int(os.environ.get("STUDENTS", 50_000))
PARTITIONS = 6
RATE, LIVE_SECONDS = 1000, 20
CHURN, CHURN_LOG = 300_000, 20_000  # The log is bounded lower than by default, so that it fills early.


class Bench:
    """A new input topic, output topic and state."""

    def __init__(self, brokers, cluster, folder):
        self.brokers, self.cluster = brokers, cluster
        self.input, self.output, self.alerts = (f"benchmark-{secrets.token_hex(4)}" for _ in range(3))
        self.state = Path(folder, f"{self.output}.db")
        ensure_topic(cluster, self.input, PARTITIONS)

    def backfill(self, history):
        with rulefeed.Engine(self.state) as engine:
            engine.apply(history)

    def feed(self, events):
        sink.feed(self.cluster, self.input, map(message, events.iter_rows(named=True)), None)

    @contextmanager
    def service(self, *options):
        """The service as a process, and its log from the line that says it is ready."""
        where = f"--brokers={self.brokers}", f"--topics={self.input}", f"--output-topic={self.output}"
        command = [*RULEFEED, "run", *where, f"--state={self.state}", *options]
        with subprocess.Popen(command, stderr=subprocess.PIPE) as process:
            try:
                log = map(orjson.loads, process.stderr)
                ready = next(line for line in log if line["message"].startswith("Following"))
                yield process, ready, log
            finally:
                process.terminate()
        subprocess.run([*RULEFEED, "verify", f"--state={self.state}"], check=True, stdout=subprocess.DEVNULL)

    def send_live(self, events):
        """Send at `RATE` from a thread. Gives a list that fills with the time each was due, and the broker's answer."""
        producer, messages, sent = self.cluster.producer(), list(map(message, events.iter_rows(named=True))), []
        producer.partitions_for(self.input)

        def send():
            began = time.monotonic()
            for number, (key, value) in enumerate(messages):
                time.sleep(max((due := began + number / RATE) - time.monotonic(), 0))
                sent.append((due, producer.send(self.input, value, key)))

        threading.Thread(target=send, daemon=True).start()
        return sent

    def watch(self, events, *options):
        """Run the service on live events, and read its topics as they fill.

        Gives when each event was due, its delay until the checkpoint that covers it, the number of batches, and each
        alert with the time at which it was read.
        """
        checkpoints, alerts = [], []

        def read_until(count):
            while not checkpoints or sum(checkpoints[-1][1]) < count:
                read(consumer.poll(100, 5000))

        def read(polled):
            now = time.monotonic()
            for record in (record for records in polled.values() for record in records if record.value):
                if record.topic == self.alerts:
                    alerts.append((now, orjson.loads(record.value)))
                elif record.key == b"checkpoint":
                    offsets = orjson.loads(record.value)["offsets"]
                    checkpoints.append((now, offsets[self.input] if offsets else [0] * PARTITIONS))

        with self.service(*options) as (process, _, log):
            (draining := threading.Thread(target=list, args=[log], daemon=True)).start()
            consumer = self.reader(self.cluster.partitions([self.output, self.alerts]))
            read_until(0)
            sent = self.send_live(events)
            seconds(lambda: read_until(len(events)))
            read(consumer.poll(100, 5000))
            process.terminate()
            draining.join()
        times, offsets = map(np.array, zip(*checkpoints, strict=True))
        due, places = np.array([due for due, _ in sent]), [answer.get(10) for _, answer in sent]
        covered = [times[np.searchsorted(offsets[:, at.partition], at.offset, "right")] for at in places]
        return due, covered - due, len(checkpoints) - 1, alerts

    def reader(self, topics):
        consumer = self.cluster.consumer()
        consumer.assign([partition for partitions in topics.values() for partition in partitions])
        for partition in consumer.assignment():
            consumer.seek(partition, 0)
        return consumer


def message(event):
    return event["student"].encode(), orjson.dumps({name: value for name, value in event.items() if value is not None})


def backlog(bench):
    """The bare loop has the service's client settings, no garbage collector, and its best of two runs."""
    rows = campus(STUDENTS)
    bench.feed(rows)

    def bare():
        consumer, left = bench.reader(bench.cluster.partitions([bench.input])), len(rows)
        while left:
            for records in consumer.poll(100, 5000).values():
                for record in records:
                    orjson.loads(record.value)
                left -= len(records)

    floor = min(seconds(bare)[0] for _ in range(2))
    started = time.time()
    with bench.service("--until-caught-up") as (process, ready, log):
        *lines, stopped = log
        batches = [line for line in lines if line["message"] == "batch"]
        assert process.wait() == 0 and sum(batch["events"] for batch in batches) == len(rows)
    begin, end = (datetime.fromisoformat(line["time"]).timestamp() for line in (ready, stopped))

    heading("Kafka: a backlog", "Events", "Deltas", "Bare loop", "Service", "Share", "Target", "With its start")
    rates = (f"{len(rows) / taken:,.0f}/s" for taken in (floor, end - begin))
    shares = f"**{floor / (end - begin):.0%}**", "50%", f"{floor / (end - started):.0%}"
    row(f"{len(rows):,}", f"{stopped['seq']:,}", *rates, *shares)


def latency(bench):
    """From when an event is due to be sent, until a read_committed consumer has the checkpoint that covers it."""
    history, live, _ = stream(campus(STUDENTS), RATE * LIVE_SECONDS, "random")
    bench.backfill(history)
    _, delays, batches, _ = bench.watch(live)
    heading("Kafka: live events", "Rate", "Events", "Batches", "Median", "99th percentile", "Target", "Slowest")
    median, tail, slowest = map(ms, np.percentile(delays, [50, 99, 100]))
    row(f"{RATE:,}/s", f"{len(delays):,}", f"{batches:,}", median, f"**{tail}**", "100 ms", slowest)


def alerts(bench):
    """From when an enrolment of the last term is due to be sent, until a read_committed consumer has its alert."""
    rows = campus(STUDENTS)
    is_last = pl.col("term") == rows["term"][-1]
    bench.backfill(rows.filter(~is_last))
    live = rows.filter(is_last).drop("grade").sample(fraction=1, shuffle=True, seed=0).head(RATE * LIVE_SECONDS)
    due, waits, _, seen = bench.watch(live.with_columns(type=pl.lit("enrol")), f"--alerts-topic={bench.alerts}")
    raised = [(now, (alert["student"], alert["course"])) for now, alert in seen if alert["op"] == "raised"]
    current = rulefeed.alerts(bench.state, min_risk=MIN_RISK).to_polars()
    assert set(current.select("student", "course").rows()) <= {attempt for _, attempt in raised}

    # An alert that a later enrolment of its student raised is timed from that one: the last that had been applied.
    applied = live.with_columns(due=due, at=due + waits).group_by("student").agg(pl.struct("due", "at"))
    enrolments = dict(applied.rows())
    delays = [now - _cause(enrolments[student], now) for now, (student, _) in raised]
    heading("Kafka: alerts", "Rate", "Enrolments", "Alerts", "Median", "99th percentile", "Target", "Slowest")
    median, tail, slowest = map(ms, np.percentile(delays, [50, 99, 100]))
    row(f"{RATE:,}/s", f"{len(live):,}", f"{len(delays):,}", median, f"**{tail}**", "250 ms", slowest)


def _cause(enrolments, now):
    """When the first enrolment was due among those of the batch whose checkpoint came nearest to `now`."""
    return min(enrolments, key=lambda each: (abs(each["at"] - now), each["due"]))["due"]


def churn(bench):
    """Grades are corrected, and students are erased as others like them arrive. The campus keeps its size."""
    rows, chance = (
        campus(STUDENTS).with_columns(home="student", type=pl.lit(None, pl.String)),
        np.random.default_rng(0),
    )
    bench.backfill(rows.drop("home", "type"))
    heading("Kafka: churn", "Events", "Deltas", "Memory", "State")
    with bench.service("--batch-size=5000", f"--log-limit={CHURN_LOG}") as (process, _, log):
        done = 0
        for _ in range(10):
            is_leaving = pl.col("home").is_in(rows["home"].unique().sort().sample(STUDENTS // 100, seed=done).implode())
            erased = rows.filter(is_leaving).select(pl.col("student").unique(), type=pl.lit("erase"))
            rows = rows.with_columns(student=pl.when(is_leaving).then(pl.col("home") + f"x{done}").otherwise("student"))
            arriving = rows.filter(is_leaving)
            slips = rows.sample((CHURN // 10 - len(erased) - len(arriving) + 1) // 2, seed=done)
            slips = slips.with_columns(type=pl.lit("grade"))
            wrong = slips.with_columns(grade=chance.choice(list("ABCF"), len(slips)))
            events = pl.concat([erased, arriving, wrong, slips], how="diagonal").drop("home")
            bench.feed(events)
            goal = done + len(events)
            while done < goal:
                done += (line := next(line for line in log if line["message"] == "batch"))["events"]
            memory = int(Path(f"/proc/{process.pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGESIZE")
            size = sum(file.stat().st_size for file in bench.state.parent.glob(f"{bench.state.name}*"))
            row(f"{done:,}", f"{line['seq']:,}", f"{memory / 1e6:,.0f} MB", f"{size / 1e6:,.1f} MB")


@contextmanager
def broker(folder):
    if address := os.environ.get("RULEFEED_TEST_BROKERS"):
        yield address
        return
    script, home = Path(__file__).parents[1] / "deploy" / "local-kafka", Path(folder, "kafka")
    with socket.create_server(("127.0.0.1", 0)) as spare:
        port = spare.getsockname()[1]
    try:
        yield subprocess.check_output([script, "start", home, str(port)], text=True).strip()
    finally:
        subprocess.run([script, "stop", home], check=True)


def main(parts=(backlog, latency, alerts, churn)):
    with tempfile.TemporaryDirectory(dir=".") as folder, broker(folder) as brokers:
        for part in parts:
            with Cluster(Connection(brokers)) as cluster:
                part(Bench(brokers, cluster, folder))
