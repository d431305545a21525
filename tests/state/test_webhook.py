"""Deliveries to a receiver on loopback, which checks signatures with the specification's own library."""

import json
import threading
from base64 import b64encode
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import pytest
from standardwebhooks import Webhook as Verifier

import rulefeed
from rulefeed.delivery import webhook
from rulefeed.engine.errors import DeliveryError

SECRET, OLD_SECRET = (f"whsec_{b64encode(bytes(range(start, start + 32))).decode()}" for start in (0, 1))


class Receiver(ThreadingHTTPServer):
    """It gives its `answers` in turn, and then 204. Until `listen`, its port refuses connections."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler, bind_and_activate=False)
        self.server_bind()
        self.url = f"http://127.0.0.1:{self.server_port}/hook?token=TOKEN"
        self.answers, self.requests, self.released, self.is_up = [], [], threading.Event(), False

    def listen(self):
        self.server_activate()
        threading.Thread(target=self.serve_forever, args=(0.01,)).start()
        self.is_up = True
        return self

    def batches(self, secret=SECRET):
        """What a receiver that drops repeats is left with."""
        by_id = {}
        for _, headers, body in self.requests:
            assert by_id.setdefault(headers["webhook-id"], body) == body
            Verifier(secret).verify(body, headers)
        return list(map(json.loads, by_id.values()))


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        self.server.requests.append((self.path, {name.lower(): value for name, value in self.headers.items()}, body))
        status, headers = self.server.answers.pop(0) if self.server.answers else (204, {})
        if status == "slow":
            self.server.released.wait()
        elif status == "nonsense":
            self.wfile.write(b"hello\r\n")
        else:
            self.send_response(status)
            for header in headers.items():
                self.send_header(*header)
            self.end_headers()

    do_GET = do_POST

    def log_message(self, *_):
        pass


@pytest.fixture
def down(monkeypatch):
    monkeypatch.setenv(webhook.SECRET, SECRET)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with Receiver() as receiver:
        yield receiver
        receiver.released.set()
        if receiver.is_up:
            receiver.shutdown()


@pytest.fixture
def receiver(down):
    return down.listen()


@pytest.fixture(autouse=True)
def waits(monkeypatch):
    sleep = mock.Mock()
    monkeypatch.setattr(webhook, "time", SimpleNamespace(sleep=sleep, time=webhook.time.time))
    return sleep


@pytest.fixture
def engine(shell, events):
    with rulefeed.Engine("campus.db", ["courses"]) as engine:
        for start in range(0, 4500, 1500):
            engine.apply(events[start : start + 1500])
        yield engine


def command(receiver, more=""):
    return f"subscribe --state campus.db --until-caught-up --cursor cursor --webhook '{receiver.url}' {more}"


def flat(batches):
    return [record for batch in batches for record in (*batch["deltas"], batch["checkpoint"])]


def whole_log(shell):
    return shell.records("subscribe --state campus.db --until-caught-up --after 0")


def test_whole_batches_come_signed_and_in_order_and_go_on_from_the_cursor(shell, engine, events, receiver):
    assert shell.ok(command(receiver, "--after 0")).out == ""
    assert len(receiver.requests) == 3
    engine.apply(events[4500:6000])
    for _ in range(2):
        shell.ok(command(receiver, "--after 0"))
    assert len(receiver.requests) == 4
    assert flat(receiver.batches()) == whole_log(shell)
    assert receiver.batches()[-1]["checkpoint"]["time"] == engine.checkpoint.time


def test_a_receiver_that_is_down_loses_nothing(shell, engine, down, waits):
    message = shell.refusal(command(down, "--after 0"))
    assert ("Nothing is lost" in message, "TOKEN" in message) == (True, False)
    pauses = [call.args[0] for call in waits.call_args_list]
    assert pauses == sorted(pauses)
    waits.side_effect = lambda _: down.listen()
    shell.ok(command(down))
    assert flat(down.batches()) == whole_log(shell)


def test_slow_redirecting_and_failing_answers_are_tried_again_with_the_same_id(shell, engine, receiver, waits):
    moved = {"Location": "/elsewhere"}
    receiver.answers = [("slow", {}), (302, moved), (307, moved), (204, {}), ("nonsense", {}), (500, {})]
    receiver.answers.append((429, {"Retry-After": "120"}))
    shell.ok(command(receiver, "--after 0 --webhook-timeout 0.5"))
    assert {path for path, _, _ in receiver.requests} == {"/hook?token=TOKEN"}
    assert len(receiver.requests) >= 9
    assert mock.call(120) in waits.call_args_list
    assert flat(receiver.batches()) == whole_log(shell)


def test_a_follower_never_gives_up_unless_the_receiver_is_gone(engine, receiver):
    receiver.answers = [(503, {})] * 20 + [(410, {})]
    with pytest.raises(DeliveryError, match="410"):
        next(rulefeed.subscribe(state="campus.db", webhook=receiver.url, cursor="cursor"))
    assert len(receiver.requests) == 21


def test_a_snapshot_whose_answer_was_lost_is_repeated_as_it_was(shell, engine, events, receiver, waits, fold):
    receiver.answers, waits.side_effect = [(500, {})], KeyboardInterrupt
    assert shell(command(receiver)).code == 130
    engine.apply([{"type": "erase", "student": event["student"]} for event in events[:600]])
    shell.ok(command(receiver))
    snapshot, change = receiver.batches()
    assert {delta["op"] for delta in snapshot["deltas"]} == {"added"}
    assert "removed" in {delta["op"] for delta in change["deltas"]}
    assert set(fold(flat([snapshot, change]))) == set(engine.rules()["id"])


def test_filters_apply_and_two_secrets_both_sign(shell, engine, receiver, monkeypatch):
    monkeypatch.setenv(webhook.SECRET, f"{SECRET} {OLD_SECRET}")
    shell.ok(command(receiver, "--after 0 --op removed"))
    assert receiver.batches(OLD_SECRET) == receiver.batches(SECRET)
    sent = [delta for batch in receiver.batches() for delta in batch["deltas"]]
    assert sent == [record for record in whole_log(shell) if record["op"] == "removed"] != []


def test_a_cursor_alone_moves_only_past_batches_that_were_taken_whole(engine):
    def seqs():
        return (delta.seq for delta in rulefeed.subscribe(state="campus.db", after=0, cursor="c", until_caught_up=True))

    assert next(seqs()) == 1
    assert list(seqs()) == list(range(1, engine.checkpoint.seq + 1))
    assert list(seqs()) == []


def test_refusals(shell, engine, receiver, monkeypatch):
    assert "--cursor" in shell.refusal(f"subscribe --state campus.db --webhook '{receiver.url}'")
    for url in (receiver.url.replace("http", "ftp"), receiver.url.replace("//", "//me:PASSWORD@"), "hook"):
        assert "PASSWORD" not in shell.refusal(command(SimpleNamespace(url=url)))
    for contents, remedy in (("student,course\n", "not a cursor"), ('{"state":"other","seq":1}', "another state")):
        Path("cursor").write_text(contents)
        assert remedy in shell.refusal(command(receiver))
        assert Path("cursor").read_text() == contents
    Path("cursor").unlink()
    for secret in ("", "whsec_not*base64"):
        monkeypatch.setenv(webhook.SECRET, secret)
        assert "openssl" in shell.refusal(command(receiver))
    assert receiver.requests == []
