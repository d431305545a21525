"""Each failure is survived, or refused with its remedy, and nothing is lost."""

import shlex
import shutil
import signal
import socket
import sqlite3
import subprocess
import sys
import threading
import time
from contextlib import closing
from itertools import count
from pathlib import Path
from types import SimpleNamespace

import polars as pl
import pytest
from brokers import PASSWORD, SCOPE, USER
from kafka import TopicPartition, errors
from stand_in_web import TokenEndpoint, token

import rulefeed
from rulefeed.connectors.kafka import oauth
from rulefeed.connectors.kafka.options import Connection
from rulefeed.connectors.kafka.sink import Sink
from rulefeed.connectors.kafka.source import Source
from rulefeed.state.database import Database


def replay(site, events, state="campus.db"):
    pl.DataFrame(events).write_csv("records.csv")
    site.shell.ok(f"replay records.csv --state {state} {site.mining}")


def test_the_broker_is_killed_in_a_transaction(local, local_site, rows, monkeypatch, caplog):
    site, commit, calls, killed = local_site, Sink._commit, count(1), threading.Event()

    def killing(self):
        if next(calls) == 3:
            local.crash()
            killed.set()
        commit(self)

    monkeypatch.setattr(Sink, "_commit", killing)
    site.send(rows)
    with site.serving(timeout=3, batch_size=400) as service:
        assert killed.wait(90)
        try:
            site.until(lambda: "the transaction was not confirmed" in caplog.text)
        finally:
            local.start()
        site.reconnect()
        site.wait_for(len(rows))
    service.result()
    assert len(site.check(rows)) < len(site.read(isolation="read_uncommitted"))


@pytest.mark.parametrize("command", ["run --topics a --output-topic b --state campus.db", "subscribe --topic b"])
def test_no_broker_at_the_start(shell, command):
    threads = set(threading.enumerate())
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{deaf.getsockname()[1]}"
        assert f"No broker at {address}" in shell.refusal(f"{command} --brokers {address} --broker-timeout 1")
    assert set(threading.enumerate()) <= threads


def test_a_run_that_is_to_end_gives_up_on_input_that_can_never_be_read(site, rows, monkeypatch):
    deadline = time.monotonic() + 60

    def corrupt(*_):
        assert time.monotonic() < deadline, "It goes on trying."
        raise errors.CorruptRecordError("failed crc check")

    site.send(rows[:10])
    site.run()
    site.send(rows[10:20])
    monkeypatch.setattr(Source, "_poll", corrupt)
    ran = site.shell(site.line("--broker-timeout 2"))
    assert ran.code == 2 and "failed crc check" in ran.err.splitlines()[-1]


def test_a_missing_topic(site):
    site.where = site.where.replace(site.input, f"{site.input},absent")
    assert "There is no topic absent" in site.refusal()
    assert not {"absent", site.output} & set(site.admin.list_topics())
    assert "no topic absent" in site.shell.refusal(f"subscribe --brokers {site.brokers} --topic absent")


def test_partitions_are_added_while_it_runs_and_while_it_is_down(site, rows):
    def add_partition(number, events):
        site.admin.create_partitions({site.input: number + 1})
        site.until(lambda: len(site.admin.describe_topics([site.input])[0]["partitions"]) > number)
        site.send(events, partition=number)

    site.send(rows[:500])
    with site.serving() as service:
        site.wait_for(500)
        add_partition(2, rows[500:900])
        site.wait_for(900)
    service.result()
    add_partition(3, rows[900:])
    site.run()
    site.check(rows)


def test_input_is_lost_to_retention(site, rows):
    site.send(rows[:600], partition=0)
    site.run()
    site.send(rows[600:], partition=0)
    site.admin.delete_records({TopicPartition(site.input, 0): 700})
    message = site.refusal()
    assert "retention" in message and "600 is next" in message and "--accept-loss" in message
    site.run("--accept-loss")
    site.check(rows[:600] + rows[700:])


def test_retention_of_what_was_read_is_no_loss(site, rows):
    site.send(rows[:600], partition=0, transactional_id=site.input)
    site.until(lambda: len(site.records(site.input)) == 600)
    site.run()
    site.admin.delete_records({TopicPartition(site.input, 0): 601})  # The marker takes an offset.
    site.send(rows[600:], partition=0)
    site.run()
    site.check(rows)


def test_a_second_instance(site, rows):
    site.send(rows[:600])
    with site.serving() as service:
        site.wait_for(600)
        assert "Another rulefeed is writing campus.db" in site.refusal()
        assert "belongs to another state" in site.refusal(state="other.db")
        site.send(rows[600:])
        site.wait_for(len(rows))
    service.result()
    site.check(rows)


def test_a_copy_of_the_state_fences_the_first_instance(site, rows, caplog):
    site.send(rows[:600])
    site.run()
    shutil.copy("campus.db", "copy.db")
    caplog.clear()
    caplog.set_level("INFO", "rulefeed")
    with site.serving() as service:
        site.until(lambda: "Following" in caplog.text)
        site.run(state="copy.db")
        site.send(rows[600:])
        with pytest.raises(rulefeed.TopicError, match="taken over"):
            service.result(90)
    site.run(state="copy.db")
    site.check(rows)
    assert "--resync" in site.refusal()


def test_a_restored_state(site, rows):
    site.send(rows[:600])
    with site.serving() as service, closing(sqlite3.connect("campus.db")) as sql:
        site.wait_for(600)
        sql.execute("VACUUM INTO 'backup.db'")
        site.send(rows[600:])
        site.wait_for(len(rows))
    service.result()
    message = site.refusal(state="backup.db")
    assert "ahead of this state" in message and "--resync" in message
    site.run("--resync", state="backup.db")
    site.check(rows)
    site.run(state="backup.db")
    site.shell.ok("verify --state backup.db")


def test_a_restored_state_that_a_replay_took_past_the_topic(site, rows):
    site.send(rows[:300])
    site.run()
    shutil.copy("campus.db", "backup.db")
    site.send(rows[300:600])
    site.run()
    replay(site, rows[600:], "backup.db")
    assert "not as this state left it" in site.refusal(state="backup.db")
    site.run("--resync", state="backup.db")
    site.settle()
    assert site.rules(site.read()) == site.mined(rows)
    numbers = [record["seq"] for record in site.read() if "id" in record]
    assert numbers == sorted(set(numbers))


def test_a_new_state_takes_over_a_topic(site, rows):
    site.send(rows)
    site.shell.ok(f"run {site.where} --state lost.db --view grades --view next --min-count 4 --until-caught-up")
    site.run("--resync")
    site.check(rows)


def test_the_output_topic_is_deleted_while_it_runs(site, rows):
    site.send(rows[:600])
    with site.serving(timeout=2) as service:
        site.wait_for(600)
        site.admin.delete_topics([site.output])
        site.send(rows[600:])
        site.wait_for(len(rows))
    service.result()
    assert site.rules(site.subscribe()) == site.mined(rows)


def test_a_topic_of_other_records_is_never_taken_over(site, rows):
    site.create(site.output)
    site.send(rows[:5], site.output)
    assert "did not write" in site.refusal("--resync")
    assert "did not write" in site.shell.refusal(f"subscribe --brokers {site.brokers} --topic {site.output}")


def test_a_full_disk(site, rows, monkeypatch):
    def cramped(self, file):
        become_writer(self, file)
        self.sql.execute("PRAGMA max_page_count = 1")  # The file cannot grow.

    site.send(rows[:300])
    site.run()
    site.send(rows[300:])
    become_writer = Database._become_writer
    with monkeypatch.context() as patch:
        patch.setattr(Database, "_become_writer", cramped)
        assert "Free some disk space" in site.refusal()
    site.check(rows[:300])
    site.run()
    site.check(rows)


def test_signals_to_a_real_process(site, rows):
    line = site.line("--batch-size 100").replace("--until-caught-up", "")
    site.send(rows)
    for number, code in (signal.SIGKILL, -signal.SIGKILL), (signal.SIGTERM, 0):
        with subprocess.Popen([Path(sys.executable).with_name("rulefeed"), *shlex.split(line)], stderr=-1) as process:
            assert any(b'"message": "batch"' in said for said in process.stderr)
            for _ in range(2):
                process.send_signal(number)
                time.sleep(0.01)
            said = process.stderr.read()
        assert process.returncode == code
    assert b"Stopped" in said.splitlines()[-1]
    site.run()
    site.check(rows)


@pytest.mark.parametrize("listener", ["tls", "sasl"])
def test_logging_in(local, local_site, rows, monkeypatch, listener):
    site = local_site
    site.where = site.where.replace(local.address, getattr(local, listener))
    site.send(rows)
    if listener == "sasl":
        local.add_scram_user()
        security = 'security_protocol = "SASL_PLAINTEXT"\nsasl_mechanism = "SCRAM-SHA-512"'
    else:
        security = f'ssl_cafile = "{local.certificate}"'
    Path("kafka.toml").write_text(f'sasl_username = "{USER}"\n{security}')

    monkeypatch.setenv("RULEFEED_SASL_PASSWORD", "wrong-horse-8")
    refused = site.shell.refusal(site.line("--config kafka.toml --broker-timeout 1"))
    assert "the password" in refused and "wrong-horse" not in refused
    monkeypatch.setenv("RULEFEED_SASL_PASSWORD", PASSWORD)
    if listener == "tls":
        assert "--ssl-cafile" in site.refusal(f"--sasl-username {USER} --broker-timeout 1")
    assert PASSWORD not in str(site.run("--config kafka.toml"))
    site.check(rows)
    assert PASSWORD.encode() not in Path("campus.db").read_bytes()


def test_logging_in_with_tokens(local, local_site, rows, monkeypatch):
    site = local_site
    site.where = f"{site.where.replace(local.address, local.sasl)} --security-protocol SASL_PLAINTEXT"
    site.send(rows[:300])
    with TokenEndpoint("my+client:s%3Acret") as endpoint:
        client = f"--oauth-token-url {endpoint.url}/token --sasl-username 'my client'"
        monkeypatch.setenv("RULEFEED_SASL_PASSWORD", "wrong")
        assert "refused this client (HTTP 401)" in site.refusal(client)
        monkeypatch.setenv("RULEFEED_SASL_PASSWORD", "s:cret")
        assert "accepts the token" in site.refusal(f"{client} --oauth-scope other --broker-timeout 1")
        endpoint.asked.clear()
        site.run(f"{client} --oauth-scope {SCOPE} --oauth-extension pool=one")
        assert endpoint.asked == ["/token"]
    monkeypatch.delenv("RULEFEED_SASL_PASSWORD")
    site.send(rows[300:600])
    Path("token.jwt").write_text(f"{token(SCOPE)}\n")
    site.run("--oauth-token-file token.jwt")
    site.check(rows[:600])


def test_a_token_is_renewed_before_it_expires(monkeypatch):
    clock = SimpleNamespace(monotonic=lambda: now)
    monkeypatch.setattr(oauth, "time", clock)
    with TokenEndpoint() as endpoint:
        login = {"sasl_username": "me", "sasl_password": "secret", "oauth_token_url": endpoint.url}
        tokens, asked = oauth.Tokens(Connection("127.0.0.1:1", **login)), []
        for now in 0, 2800, 2900, 3700:
            tokens.token()
            asked.append((now, len(endpoint.asked)))
    assert asked == [(0, 1), (2800, 1), (2900, 2), (3700, 2)]
