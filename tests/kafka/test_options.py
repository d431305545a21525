"""Options and the deployment's files. These need no broker."""

import shlex
from pathlib import Path

import pytest
import yaml

import rulefeed
from rulefeed.connectors.kafka.cluster import Cluster
from rulefeed.connectors.kafka.options import Connection
from rulefeed.service.loop import Service

DEPLOY = Path(__file__).resolve().parents[2] / "deploy"
RUN = "run --state campus.db --brokers 127.0.0.1:1 --topics a --output-topic b"


@pytest.fixture(autouse=True)
def offline(monkeypatch):
    monkeypatch.setattr(Cluster, "_connect", lambda *_, **__: pytest.fail("It tried to connect."))


@pytest.mark.parametrize(
    ("line", "remedy"),
    [
        ("run --state campus.db --topics a --output-topic b", "--brokers"),
        (RUN.replace("127.0.0.1:1", "sasl://me:hunter2@127.0.0.1:1"), "HOST:PORT"),
        (RUN.replace(":1", ":99999"), "HOST:PORT"),
        (RUN.replace("--topics a", ""), "--topics"),
        (RUN.replace("topic b", "topic 'b c'"), "--output-topic"),
        (RUN.replace("topic b", "topic a"), "different topics"),
        (f"{RUN} --alerts-topic b", "different topics"),
        (f"{RUN} --batch-size 0", "whole number from 1"),
        (f"{RUN} --batch-ms nan", "--batch-ms"),
        (f"{RUN} --sasl-username me", "RULEFEED_SASL_PASSWORD"),
        (f"{RUN} --sasl-password hunter2", "--sasl-password"),
        (f"{RUN} --sasl-password=hunter2", "--sasl-password"),
        (f"{RUN} --sasl-username me --security-protocol plaintext", "would not log in"),
        (f"{RUN} --ssl-cafile ca.pem --security-protocol plaintext", "would not encrypt"),
        (f"{RUN} --ssl-cafile absent.pem", "--ssl-cafile"),
        (f"{RUN} --schema-registry https://me:hunter2@127.0.0.1:1", "RULEFEED_SCHEMA_REGISTRY_PASSWORD"),
        (f"{RUN} --schema-registry file:///schemas", "https://HOST"),
        (f"{RUN} --sasl-mechanism OAUTHBEARER", "--oauth-token-url or --oauth-token-file"),
        (f"{RUN} --oauth-token-url http://127.0.0.1:1/token", "RULEFEED_SASL_PASSWORD"),
        (f"{RUN} --oauth-token-file absent.jwt", "--oauth-token-file"),
        (f"{RUN} --oauth-token-file absent.jwt --security-protocol ssl", "would not log in"),
        (f"{RUN} --preset unheard-of", "--preset"),
        ("feed records.csv --brokers 127.0.0.1:1 --topic a --rate 0", "--rate"),
        ("subscribe --brokers 127.0.0.1:1", "--topic"),
        ("subscribe --state campus.db --topic a", "either"),
    ],
)
def test_refusals(shell, line, remedy):
    message = shell.refusal(line)
    assert remedy in message and "hunter2" not in message


@pytest.mark.parametrize("line", ["acks = 1", "resync = true", "sasl_password = 12345", "sasl_password = 12345x"])
def test_a_config_file_cannot_weaken_the_guarantee_or_leak_a_secret(shell, line):
    Path("kafka.toml").write_text(line)
    message = shell.refusal(f"{RUN} --config kafka.toml")
    assert "12345" not in message


def test_a_login_is_encrypted_unless_told_otherwise(monkeypatch):
    monkeypatch.setenv("RULEFEED_BROKERS", "a:1")
    monkeypatch.setenv("RULEFEED_SASL_PASSWORD", "hunter2")
    connection = Connection.of({"sasl_username": "me", "brokers": ["b:1", "[::1]:2"]})
    config = connection.client_config()
    assert (config["security_protocol"], config["bootstrap_servers"]) == ("SASL_SSL", ["b:1", "[::1]:2"])
    assert config["ssl_context"].check_hostname and "hunter2" not in repr(connection)


def test_python_refuses_an_unknown_option():
    with pytest.raises(rulefeed.SettingsError, match="min_lyft"):
        next(rulefeed.subscribe(state="campus.db", min_lyft=2))


def test_the_compose_file_gives_the_service_a_command_that_it_takes(shell, monkeypatch):
    started = []
    monkeypatch.setattr(Service, "run", lambda self, _: started.append(self._running))
    service = yaml.safe_load((DEPLOY / "compose.yaml").read_text())["services"]["service"]
    monkeypatch.setenv("RULEFEED_BROKERS", service["environment"]["RULEFEED_BROKERS"])
    shell.ok(shlex.join(word.removeprefix("/data/") for word in shlex.split(service["command"])))
    assert f":{started[0].metrics_port}/healthz" in (DEPLOY / "Dockerfile").read_text()
