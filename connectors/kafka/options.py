"""How to reach the brokers, and how the service runs: declared once for options, the config file and Python."""

import os
import re
import ssl
from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any, Self

from rulefeed.engine.errors import SettingsError
from rulefeed.engine.lists import entries
from rulefeed.engine.options import Options, option

PROTOCOLS = ("PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL")
MECHANISMS = ("PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512")
HOUR, DAY = 3600, 86_400  # seconds

_ADDRESS = re.compile(r"(?:[\w.-]+|\[[\w:.%]+\])(?::(\d{1,5}))?", re.ASCII)
_TOPIC = re.compile(r"(?!\.\.?$)[\w.-]{1,249}", re.ASCII)


@dataclass(frozen=True)
class Connection(Options):
    discreet = True

    brokers: str = option("", "The brokers, as HOST:PORT,HOST:PORT.")
    broker_timeout: float = option(20.0, "Seconds to wait for a broker to answer.", span=(1, 300.0))
    security_protocol: str = option(
        "", "Default: SASL_SSL with a user name, SSL with a certificate, or else PLAINTEXT.", choices=PROTOCOLS
    )
    sasl_mechanism: str = option("PLAIN", "How to log in.", choices=MECHANISMS)
    sasl_username: str = option("", "The user. Its password is sasl_password in --config, or RULEFEED_SASL_PASSWORD.")
    sasl_password: str = option("", "The user's password.", secret=True)
    ssl_cafile: str = option("", "A PEM file of the authorities to trust. Default: the system's.")
    ssl_certfile: str = option("", "A PEM file with this client's certificate.")
    ssl_keyfile: str = option("", "A PEM file with its key, unless the certificate's file has it.")
    ssl_password: str = option("", "The key's password.", secret=True)

    @classmethod
    def of(cls, named: Mapping[str, Any]) -> Self:
        """The options that were named, and for the others `RULEFEED_BROKERS` and so on from the environment."""
        environment = {each.name: os.environ.get(f"RULEFEED_{each.name.upper()}") for each in fields(cls)}
        given: list[tuple[str, Any]] = [*environment.items(), *named.items()]
        return cls(**{name: value for name, value in given if value not in (None, "")})

    def __post_init__(self) -> None:
        super().__post_init__()
        addresses = [_ADDRESS.fullmatch(address) for address in _split(self.brokers)]
        if not addresses or not all(each and int(each[1] or 0) < 2**16 for each in addresses):
            # What was given is not shown: it may be a URL with a password in it.
            raise SettingsError("Name the brokers with --brokers HOST:PORT,HOST:PORT, such as localhost:9092.")
        if self.protocol.startswith("SASL"):
            if not (self.sasl_username and self.sasl_password):
                raise SettingsError(
                    "SASL needs sasl_username and sasl_password in --config, "
                    "or RULEFEED_SASL_USERNAME and RULEFEED_SASL_PASSWORD in the environment."
                )
        elif self.sasl_username:
            raise SettingsError(f"{self.protocol} would not log in. Use --security-protocol SASL_SSL.")
        if self._has_certificates and not self.protocol.endswith("SSL"):
            raise SettingsError(f"{self.protocol} would not encrypt. Use --security-protocol SSL or SASL_SSL.")

    @property
    def protocol(self) -> str:
        logs_in = self.sasl_username or self.sasl_password
        return self.security_protocol or ("SASL_SSL" if logs_in else "SSL" if self._has_certificates else "PLAINTEXT")

    def client_config(self) -> dict[str, Any]:
        """What every kafka-python client takes."""
        timeout = int(self.broker_timeout * 1000)
        config: dict[str, Any] = {
            "bootstrap_servers": _split(self.brokers),
            "client_id": "rulefeed",
            "bootstrap_timeout_ms": timeout,
            "request_timeout_ms": timeout,
            "reconnect_backoff_max_ms": 1000,
            "security_protocol": self.protocol,
        }
        if self.protocol.startswith("SASL"):
            config["sasl_mechanism"] = self.sasl_mechanism
            config["sasl_plain_username"], config["sasl_plain_password"] = self.sasl_username, self.sasl_password
        if self.protocol.endswith("SSL"):
            config["ssl_context"] = self._tls()
        return config

    @property
    def _has_certificates(self) -> bool:
        return bool(self.ssl_cafile or self.ssl_certfile or self.ssl_keyfile)

    def _tls(self) -> ssl.SSLContext:
        """The broker's certificate and name are always checked."""
        files = "--ssl-cafile"
        try:
            context = ssl.create_default_context(cafile=self.ssl_cafile or None)
            files = "--ssl-certfile, --ssl-keyfile and ssl_password"
            if self.ssl_certfile or self.ssl_keyfile:
                context.load_cert_chain(self.ssl_certfile, self.ssl_keyfile or None, lambda: self.ssl_password)
        except OSError as error:
            raise SettingsError(f"TLS cannot be set up: {error.strerror}. Check {files}; files are PEM.") from None
        return context


@dataclass(frozen=True)
class Running(Options):
    topics: str = option("", "The topics of events, as A,B.")
    output_topic: str = option("", "The topic for deltas, made if it is missing.")
    dead_letter_topic: str = option("", "The topic for unusable messages. Default: the output's, plus .dead-letters.")
    group: str = option("", "The consumer group that shows the lag. Default: rulefeed. plus the output topic.")
    batch_size: int = option(200_000, "Close a batch when it has this many events.", span=(1, 10**7))
    batch_ms: float = option(
        25.0, "Close a batch this long after its first message, unless more are waiting.", span=(0, 60_000.0)
    )
    dead_letter_days: float = option(30.0, "Days that a dead letter is kept, and can be retried.", span=(0, 36_500.0))
    purge_days: float = option(7.0, "Days that a removed rule stays on the output topic.", span=(0, 36_500.0))
    metrics_port: int = option(0, "Serve /metrics and /healthz on this port.", span=(0, 2**16 - 1))
    metrics_host: str = option("127.0.0.1", "The address to serve them on; 0.0.0.0 is every address.")

    def __post_init__(self) -> None:
        super().__post_init__()
        for topic in self.inputs or [""]:
            check_topic(topic, "--topics")
        check_topic(self.output_topic, "--output-topic")
        check_topic(self.letters, "--dead-letter-topic")
        if len({*self.inputs, self.output_topic, self.letters}) < len(self.inputs) + 2:
            raise SettingsError("--topics, --output-topic and --dead-letter-topic must name different topics.")

    @property
    def inputs(self) -> list[str]:
        return _split(self.topics)

    @property
    def letters(self) -> str:
        return self.dead_letter_topic or f"{self.output_topic}.dead-letters"

    @property
    def identity(self) -> str:
        """The transactional id. There is one for each output topic, so that a newer instance fences an older one."""
        return f"rulefeed.{self.output_topic}"


def check_topic(topic: Any, name: str) -> str:
    if not (isinstance(topic, str) and _TOPIC.fullmatch(topic)):
        raise SettingsError(f"Name a topic with {name}: up to 249 letters, digits, dots, dashes and underscores.")
    return topic


def _split(names: str) -> list[str]:
    return list(dict.fromkeys(entries(names)))
