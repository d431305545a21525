"""The service against a real broker: draining a backlog, the delay of live events, and a million events of churn.

It uses the broker in RULEFEED_TEST_BROKERS, or else starts a local one. Sizes of processes are read from /proc.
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
from kafka import TopicPartition

import rulefeed
from benchmarks.timing import RULEFEED, heading, ms, row, seconds
from benchmarks.workloads import EVERYDAY, campus, stream
from rulefeed.connectors.kafka import sink
from rulefeed.connectors.kafka.cluster import Cluster
from rulefeed.connectors.kafka.options import Connection
from rulefeed.connectors.kafka.topics import ensure_topic

PARTITIONS = 6
RATE, LIVE_SECONDS = 1000, 60
CHURN, CHURN_LOG = 1_000_000, 50_000  # The log is bounded lower than by default, so that it fills early.


class Bench:
    """A new input topic, output topic and state."""

    def __init__(self, brokers, cluster, folder):
        self.brokers, self.cluster = brokers, cluster
        self.input, self.output = (f"benchmark-{secrets.token_hex(4)}" for _ in range(2))
        self.state = Path(folder, f"{self.output}.db")
        ensure_topic(cluster, self.input, PARTITIONS)

    def backfill(self, history):
        with rulefeed.Engine(self.state, ["grades"], **EVERYDAY.settings) as engine:
            engine.apply(history)

    def feed(self, events):
        sink.feed(self.cluster, self.input, map(message, events.iter_rows(named=True)), None)

    @contextmanager
    def service(self, *options):
        """The service as a process, and its log from the line that says it is ready."""
        where = f"--brokers={self.brokers}", f"--topics={self.input}", f"--output-topic={self.output}"
        command = [*RULEFEED, "run", *where, f"--state={self.state}", *EVERYDAY.options, *options]
        with subprocess.Popen(command, stderr=subprocess.PIPE) as process:
            try:
                log = map(orjson.loads, process.stderr)
                ready = next(line for line in log if line["message"].startswith("Following"))
                yield process, ready, log
            finally:
                process.terminate()
        subprocess.run([*RULEFEED, "verify", f"--state={self.state}"], check=True, stdout=subprocess.DEVNULL)

    def reader(self, topic, partitions):
        consumer = self.cluster.consumer()
        consumer.assign([TopicPartition(topic, number) for number in range(partitions)])
        for partition in consumer.assignment():
            consumer.seek(partition, 0)
        return consumer


def message(event):
    return event["student"].encode(), orjson.dumps({name: value for name, value in event.items() if value is not None})


def backlog(bench):
    """The bare loop has the service's client settings, no garbage collector, and its best of two runs."""
    rows = campus()
    bench.feed(rows)

    def bare():
        consumer, left = bench.reader(bench.input, PARTITIONS), len(rows)
        while left:
            for records in consumer.poll(100, 5000).values():
                for record in records:
                    orjson.loads(record.value)
                left -= len(records)

    floor = min(seconds(bare)[0] for _ in range(2))
    started = time.time()
    with bench.service("--until-caught-up") as (process, ready, log):
        *batches, stopped = log
        assert process.wait() == 0 and sum(batch["events"] for batch in batches) == len(rows)
    begin, end = (datetime.fromisoformat(line["time"]).timestamp() for line in (ready, stopped))

    heading("Kafka: a backlog", "Events", "Deltas", "Bare loop", "Service", "Share", "Target", "With its start")
    rates = (f"{len(rows) / taken:,.0f}/s" for taken in (floor, end - begin))
    shares = f"**{floor / (end - begin):.0%}**", "50%", f"{floor / (end - started):.0%}"
    row(f"{len(rows):,}", f"{stopped['seq']:,}", *rates, *shares)


def latency(bench):
    """From when an event is due to be sent, until a read_committed consumer has the checkpoint that covers it."""
    history, live, _ = stream(campus(), RATE * LIVE_SECONDS, "random")
    bench.backfill(history)
    producer, messages, sent, marks = bench.cluster.producer(), list(map(message, live.iter_rows(named=True))), [], []

    def send():
        began = time.monotonic()
        for number, (key, value) in enumerate(messages):
            time.sleep(max((due := began + number / RATE) - time.monotonic(), 0))
            sent.append((due, producer.send(bench.input, value, key)))

    def watch(events):
        while not marks or sum(marks[-1][1]) < events:
            for records in consumer.poll(100, 5000).values():
                found = (orjson.loads(record.value)["offsets"] for record in records if record.key == b"checkpoint")
                marks.extend((time.monotonic(), each[bench.input] if each else [0] * PARTITIONS) for each in found)

    with bench.service() as (process, _, log):
        (reading := threading.Thread(target=list, args=[log], daemon=True)).start()
        consumer = bench.reader(bench.output, 1)
        watch(0)
        producer.partitions_for(bench.input)
        threading.Thread(target=send, daemon=True).start()
        seconds(lambda: watch(len(messages)))
        process.terminate()
        reading.join()
    times, offsets = map(np.array, zip(*marks, strict=True))
    places = [(due, answer.get(10)) for due, answer in sent]
    delays = [times[np.searchsorted(offsets[:, at.partition], at.offset, "right")] - due for due, at in places]

    heading("Kafka: live events", "Rate", "Events", "Batches", "Median", "99th percentile", "Target", "Slowest")
    median, tail, slowest = map(ms, np.percentile(delays, [50, 99, 100]))
    row(f"{RATE:,}/s", f"{len(delays):,}", f"{len(marks) - 1:,}", median, f"**{tail}**", "250 ms", slowest)


def churn(bench):
    """Grades are corrected, and students are erased as others like them arrive. The campus keeps its size."""
    rows, chance = (
        campus().with_columns(home="student", type=pl.lit(None, pl.String)),
        np.random.default_rng(0),
    )
    bench.backfill(rows.drop("home", "type"))
    heading("Kafka: churn", "Events", "Deltas", "Memory", "State")
    with bench.service("--batch-size=5000", f"--log-limit={CHURN_LOG}") as (process, _, log):
        done = 0
        for _ in range(10):
            is_leaving = pl.col("home").is_in(rows["home"].unique().sort().sample(1000, seed=done).implode())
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
                done += (line := next(log))["events"]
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


def main(parts=(backlog, latency, churn)):
    with tempfile.TemporaryDirectory(dir=".") as folder, broker(folder) as brokers:
        for part in parts:
            with Cluster(Connection(brokers)) as cluster:
                part(Bench(brokers, cluster, folder))
