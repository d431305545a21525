"""Each release of Kafka, managed clusters, and the bugs of kafka-python that rulefeed works around."""

import struct
import threading
from contextlib import contextmanager
from uuid import uuid4

import polars as pl
import pytest
from crc32c import crc32c
from kafka import KafkaAdminClient, KafkaConsumer, KafkaProducer, TopicPartition, errors
from kafka.admin import ConfigResource
from stand_in_broker import StandIn

from rulefeed.connectors.kafka.cluster import Cluster
from rulefeed.connectors.kafka.options import Connection

CAN_GO = "kafka-python has mended this, so the workaround can go."


@contextmanager
def behind(site, release, **behaviour):
    """The site's commands go through a stand-in."""
    with StandIn(site.brokers, release, **behaviour) as stand_in, pytest.MonkeyPatch.context() as patch:
        patch.setattr(site, "where", site.where.replace(site.brokers, stand_in.address))
        yield stand_in


@pytest.mark.parametrize("release", [(2, 4), (2, 8), (3, 6), (3, 9), (4, 2)], ids=str)
def test_every_call_suits_each_release(site, rows, release):
    pl.DataFrame(rows[:300]).write_csv("records.csv")
    site.send([*rows[300:400], b"?"])
    with behind(site, release) as stand_in:
        site.shell.ok(f"feed records.csv --brokers {stand_in.address} --topic {site.input}-fed")
        site.where = site.where.replace(site.input, f"{site.input},{site.input}-fed")
        assert "did not take the offsets" not in str(site.run())
        site.settle()
        seen = site.shell.records(f"subscribe --brokers {stand_in.address} --topic {site.output} --until-caught-up")
    assert site.rules(seen) == site.mined(rows[:400]) != {} and len(site.letters()) == 1
    assert ("ProduceRequest", min(stand_in.versions[0][1], 9)) in stand_in.asked


def test_a_cluster_is_the_same_after_its_upgrade(site, rows):
    site.send(rows[:300])
    site.run()
    site.send(rows[300:400])
    with behind(site, (3, 6)):
        site.run()
    site.check(rows[:400])


def test_an_input_topic_that_was_made_again_is_noticed(site, rows):
    """Only its id changes here, so its offsets still fit."""
    site.send(rows[:300])
    with behind(site, (3, 6)) as stand_in:
        stand_in.topic_ids[site.input] = uuid4()
        site.run()
        site.run()
        stand_in.topic_ids[site.input] = uuid4()
        assert "made again" in site.refusal()
        assert sum(line.get("events", 0) for line in site.run("--accept-loss")) == 300
        site.run()


def test_settings_that_a_managed_cluster_forbids_are_left_out(site, rows):
    site.send(rows[:300])
    with behind(site, (3, 9), forbidden=["segment.ms", "min.insync.replicas", "replicas"]):
        assert f"forbid setting segment.ms, so {site.output} has" in str(site.run())
    site.check(rows[:300])
    made = site.admin.describe_configs([ConfigResource("TOPIC", site.output)])["topic"][site.output]
    assert made["cleanup.policy"]["value"] == "compact" and "min.compaction.lag.ms" in made and "segment.ms" not in made


def test_compaction_is_not_left_out(site):
    with behind(site, (3, 9), forbidden=["cleanup.policy"]):
        assert "Have it made with partitions=1, cleanup.policy=compact." in site.refusal()
    assert site.output not in site.admin.list_topics()


def test_the_plain_client_cannot_describe_a_cluster_of_3_6(brokers):
    with (
        StandIn(brokers, (3, 6)) as stand_in,
        KafkaAdminClient(bootstrap_servers=stand_in.address) as admin,
        pytest.raises(KeyError, match="endpoint_type"),
    ):
        admin.describe_cluster()
        pytest.fail(CAN_GO)


def emptied(batches):
    """The batches, with each transaction's marker as the log cleaner leaves the last one of a producer."""
    kept, batches = b"", bytes(batches)
    while batches:
        end = 12 + struct.unpack_from(">i", batches, 8)[0]
        batch, batches = batches[:end], batches[end:]
        if batch[22] & 0x20:
            checked = batch[21:57] + bytes(4)
            batch = batch[:8] + struct.pack(">i", 49) + batch[12:17] + struct.pack(">I", crc32c(checked)) + checked
        kept += batch
    return kept


def test_a_transaction_marker_that_compaction_emptied_is_passed_over(site, rows):
    site.send(rows[:200], partition=0, transactional_id=site.input)
    site.send(rows[200:400], partition=0)
    site.until(lambda: len(site.records(site.input)) == 400)
    with behind(site, (3, 9), fetched=emptied) as stand_in:
        site.run()
        with KafkaConsumer(bootstrap_servers=stand_in.address, isolation_level="read_committed") as plain:
            plain.assign([partition := TopicPartition(site.input, 0)])
            plain.seek(partition, 200)
            with pytest.raises(RuntimeError, match="StopIteration"):
                plain.poll(30_000)
                pytest.fail(CAN_GO)
    site.check(rows[:400])


def test_a_producer_stops_although_a_record_is_unanswered(site):
    def senders():
        return {thread for thread in threading.enumerate() if thread.name.endswith("-network-thread")}

    def strand(producer):
        producer.send(site.input, b"first").get(30)
        stand_in.is_mute = True
        producer.send(site.input, b"second")

    others = senders()
    with StandIn(site.brokers, (3, 9)) as stand_in:
        with Cluster(Connection(stand_in.address)) as cluster:
            strand(cluster.producer())
            assert senders() > others
        site.until(lambda: senders() <= others)

        stand_in.is_mute = False
        strand(plain := KafkaProducer(bootstrap_servers=stand_in.address, request_timeout_ms=1000))
        with pytest.raises(errors.KafkaTimeoutError):
            plain.close(timeout=0)
            pytest.fail(CAN_GO)
        stand_in.is_mute = False
        plain.close(timeout=30)
