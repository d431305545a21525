"""One real broker for all these tests, and for each a site: its own topics and state."""

import os
import re
import secrets
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from pathlib import Path
from threading import Event

import orjson
import polars as pl
import pytest
from brokers import SCRIPT, LocalBroker
from kafka import KafkaAdminClient, KafkaConsumer, KafkaProducer, TopicPartition
from kafka.admin import ConfigResource

import rulefeed
from rulefeed.connectors.kafka.options import Connection, RegistryAccess, Running
from rulefeed.demo.campus import campus
from rulefeed.service.loop import Service, ThisRun

VIEWS = ["grades", "courses"]
SETTINGS = {"min_count": 6, "tolerance": 0}
OPTIONS = "--view grades --view courses --min-count 6 --tolerance 0"


@pytest.fixture(scope="session")
def local(tmp_path_factory):
    if sys.platform != "linux" or subprocess.run([SCRIPT, "install"]).returncode:
        give_up = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        give_up("This needs a local Kafka broker, which needs Linux and micromamba.")
    broker = LocalBroker(tmp_path_factory.mktemp("kafka"))
    try:
        broker.start()
        yield broker
    finally:
        broker.stop()


@pytest.fixture(scope="session")
def brokers(request):
    if address := os.environ.get("RULEFEED_TEST_BROKERS"):
        yield address
    elif _docker_answers():
        from testcontainers.community.kafka import KafkaContainer

        container = KafkaContainer().with_kraft()
        for name in ("REPLICATION_FACTOR", "MIN_ISR", "NUM_PARTITIONS"):
            container.with_env(f"KAFKA_TRANSACTION_STATE_LOG_{name}", "1")
        with container.with_env("KAFKA_LOG_CLEANER_BACKOFF_MS", "500"):
            yield container.get_bootstrap_server()
    else:
        yield request.getfixturevalue("local").address


def _docker_answers():
    if not (os.environ.get("DOCKER_HOST") or Path("/var/run/docker.sock").exists()):
        return False
    import docker

    try:
        return docker.from_env().ping()
    except (docker.errors.DockerException, OSError):
        return False


@pytest.fixture(scope="session")
def rows():
    """A small campus, as events."""
    return campus(150, programmes=2, terms=4).drop("programme").to_dicts()


@pytest.fixture
def site(brokers, shell, fold):
    with closing(Site(brokers, shell, fold)) as opened:
        yield opened


@pytest.fixture
def local_site(local, shell, fold):
    with closing(Site(local.address, shell, fold)) as opened:
        yield opened


class Site:
    """Topics are read and written with the bare client, as anyone else's program would."""

    def __init__(self, brokers, shell, fold):
        self.brokers, self.shell, self._fold = brokers, shell, fold
        self.input, self.output = (f"{name}-{secrets.token_hex(4)}" for name in ("events", "rules"))
        self.where = f"--brokers {brokers} --topics {self.input} --output-topic {self.output}"
        self.mining, self.views, self._service = OPTIONS, VIEWS, None
        self.admin = KafkaAdminClient(bootstrap_servers=brokers)
        self.create(self.input, 2)

    def close(self):
        self.admin.close()

    def reconnect(self):
        self.close()
        self.admin = KafkaAdminClient(bootstrap_servers=self.brokers)

    def create(self, topic, partitions=1, **settings):
        layout = {"num_partitions": partitions, "replication_factor": 1, "configs": _dotted(settings)}
        self.admin.create_topics({topic: layout}, wait_for_metadata=True)

    def configure(self, topic, **settings):
        self.admin.alter_configs([ConfigResource("TOPIC", topic, _dotted(settings))])

    def send(self, messages, topic=None, partition=None, **config):
        """Events go to a partition by their student, and others to the first. A tuple is a key and a message."""
        with KafkaProducer(bootstrap_servers=self.brokers, linger_ms=5, **config) as producer:
            if transactional := "transactional_id" in config:
                producer.init_transactions()
                producer.begin_transaction()
            answers = []
            for message in messages:
                key = str(message.get("student")).encode() if isinstance(message, dict) else None
                if isinstance(message, tuple):
                    key, message = _encoded(message[0]), message[1]
                place = 0 if partition is None and key is None else partition
                answers.append(producer.send(topic or self.input, _encoded(message), key or b"key", partition=place))
            for answer in answers:
                answer.get(30)
            if transactional:
                producer.commit_transaction()

    def line(self, options="", state="campus.db"):
        return f"run {self.where} --state {state} {self.mining} --until-caught-up {options}"

    def run(self, options="", state="campus.db"):
        """Catch up, and give the log."""
        return [orjson.loads(line) for line in self.shell.ok(self.line(options, state)).err.splitlines()]

    def refusal(self, options="", state="campus.db"):
        return self.shell.refusal(self.line(options, state)).splitlines()[-1]

    @contextmanager
    def serving(self, state="campus.db", timeout=20, registry="", settings=SETTINGS, min_risk=None, **options):
        """The service in a thread. Gives its future."""
        stop, running = Event(), Running(self.input, self.output, **options)
        with rulefeed.Engine(state, self.views, **settings) as engine, ThreadPoolExecutor(1) as pool:
            connection = Connection(self.brokers, timeout)
            service = Service(engine, state, connection, running, ThisRun(), RegistryAccess(registry), min_risk)
            try:
                self._service = pool.submit(service.run, stop)
                yield self._service
            finally:
                stop.set()
                self._service = None

    def get(self, port, path):
        """The status and the text of an answer on the metrics port."""
        with closing(HTTPConnection("127.0.0.1", port)) as connection:
            connection.request("GET", path)
            answer = connection.getresponse()
            return answer.status, answer.read().decode()

    def metrics(self, port):
        found = re.findall(r"(?m)^rulefeed_(\S+) (\S+)$", self.get(port, "/metrics")[1])
        return {name: float(value) for name, value in found}

    def attempts(self, state="campus.db"):
        """The student, course and grade of each attempt that counts."""
        with rulefeed.Engine(state) as engine:
            counting = engine.attempts().filter(pl.col("enrolled") | (pl.col("grade") != ""))
        return sorted(counting.group_by("student", "course", "term").agg(pl.max("grade")).drop("term").rows())

    def records(self, topic=None, isolation="read_committed"):
        if (topic := topic or self.output) not in self.admin.list_topics():
            return []
        with KafkaConsumer(bootstrap_servers=self.brokers, isolation_level=isolation, fetch_max_wait_ms=10) as consumer:
            partitions = [TopicPartition(topic, number) for number in consumer.partitions_for_topic(topic)]
            consumer.assign(partitions)
            consumer.seek_to_beginning()
            ends = self.admin.list_partition_offsets(dict.fromkeys(partitions, -1), isolation)
            records = []
            while any(consumer.position(partition) < end.offset for partition, end in ends.items()):
                records += (record for polled in consumer.poll(20, 10_000).values() for record in polled)
        return records

    def read(self, topic=None, isolation="read_committed"):
        return [orjson.loads(record.value) for record in self.records(topic, isolation) if record.value]

    def letters(self):
        return self.read(f"{self.output}.dead-letters")

    def settle(self):
        """A commit returns just before its markers are written."""
        topics = [topic for topic in self.admin.list_topics() if topic.startswith(self.output)]
        last = {TopicPartition(topic, 0): -1 for topic in topics}
        ends = self.admin.list_partition_offsets
        self.until(lambda: ends(last, "read_committed") == ends(last, "read_uncommitted"))

    def until(self, condition):
        deadline = time.monotonic() + 90
        while not (result := condition()):
            if self._service and self._service.done():
                self._service.result()
            assert time.monotonic() < deadline, "It never happened."
            time.sleep(0.1)
        return result

    def wait_for(self, messages):
        """Until a checkpoint says that this many have been read."""

        def count():
            offsets = [record["offsets"] for record in self.read() if record.get("offsets")]
            return sum(offsets[-1][self.input]) if offsets else 0

        self.until(lambda: count() >= messages)

    def mined(self, events, **settings):
        return _essence(map(vars, rulefeed.mine(events, view=VIEWS, **SETTINGS | settings)))

    def rules(self, deltas):
        return _essence(self._fold(deltas).values())

    def subscribe(self, options=""):
        self.settle()
        return self.shell.records(
            f"subscribe --brokers {self.brokers} --topic {self.output} --until-caught-up {options}"
        )

    def check(self, events, **settings):
        """Every delta is there once, in order, in whole batches, and their fold is a mine from scratch."""
        self.settle()
        records = self.read()
        seq = 0
        for record in records:
            seq += record["op"] != "checkpoint"
            assert record["seq"] == seq, "A delta is missing, or repeated."
        assert records[-1]["op"] == "checkpoint"
        assert self.rules(records) == self.mined(events, **settings) != {}, "The fold differs from a mine."
        return records


def _encoded(message):
    return message if isinstance(message, bytes | None) else orjson.dumps(message)


def _essence(rules):
    fields = "view", "antecedent", "consequent", "count", "antecedent_count", "consequent_count", "total"
    return {rule["id"]: [rule[name] for name in fields] for rule in rules}


def _dotted(settings):
    return {name.replace("_", "."): str(value) for name, value in settings.items()}
