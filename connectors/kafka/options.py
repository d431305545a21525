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
MECHANISMS = ("PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "OAUTHBEARER")
HOUR, DAY = 3600, 86_400  # seconds

_ADDRESS = re.compile(r"(?:[\w.-]+|\[[\w:.%]+\])(?::(\d{1,5}))?", re.ASCII)
_URL = re.compile(rf"https?://{_ADDRESS.pattern}(?:/[!-~]*)?", re.ASCII)
_TOPIC = re.compile(r"(?!\.\.?$)[\w.-]{1,249}", re.ASCII)


@dataclass(frozen=True)
class Connection(Options):
    discreet = True

    brokers: str = option("", "The brokers, as HOST:PORT,HOST:PORT.")
    broker_timeout: float = option(20.0, "Seconds to wait for a broker to answer.", span=(1, 300.0))
    security_protocol: str = option(
        "", "Default: SASL_SSL with a user name, SSL with a certificate, or else PLAINTEXT.", choices=PROTOCOLS
    )
    sasl_mechanism: str = option(
        "", "How to log in. Default: OAUTHBEARER with a source of tokens, or else PLAIN.", choices=MECHANISMS
    )
    sasl_username: str = option("", "The user. Its password is sasl_password in --config, or RULEFEED_SASL_PASSWORD.")
    sasl_password: str = option("", "The user's password.", secret=True)
    oauth_token_url: str = option(
        "", "For OAUTHBEARER: where the user and password, as a client's id and secret, get tokens."
    )
    oauth_scope: str = option("", "The scope to ask that endpoint for.")
    oauth_token_file: str = option("", "For OAUTHBEARER instead: a file in which something else keeps a current token.")
    oauth_extension: tuple[str, ...] = option((), "NAME=VALUE is sent with each token.", form="NAME=VALUE")
    ssl_cafile: str = option("", "A PEM file of the authorities to trust. Default: the system's.")
    ssl_certfile: str = option("", "A PEM file with this client's certificate.")
    ssl_keyfile: str = option("", "A PEM file with its key, unless the certificate's file has it.")
    ssl_password: str = option("", "The key's password.", secret=True)

    @classmethod
    def of(cls, named: Mapping[str, Any]) -> Self:
        return cls(**_with_environment(cls, named))

    def __post_init__(self) -> None:
        super().__post_init__()
        addresses = [_ADDRESS.fullmatch(address) for address in _split(self.brokers)]
        if not addresses or not all(each and int(each[1] or 0) < 2**16 for each in addresses):
            # What was given is not shown: it may be a URL with a password in it.
            raise SettingsError("Name the brokers with --brokers HOST:PORT,HOST:PORT, such as localhost:9092.")
        if sum(map(bool, (self.oauth_token_url, self.oauth_token_file))) != (self.mechanism == "OAUTHBEARER"):
            raise SettingsError("OAUTHBEARER, and no other mechanism, takes --oauth-token-url or --oauth-token-file.")
        _check_url(self.oauth_token_url, "--oauth-token-url", "sasl_password")
        if self.protocol.startswith("SASL"):
            if not (self.oauth_token_file or (self.sasl_username and self.sasl_password)):
                raise SettingsError(
                    "SASL needs sasl_username and sasl_password in --config, "
                    "or RULEFEED_SASL_USERNAME and RULEFEED_SASL_PASSWORD in the environment."
                )
        elif self.sasl_username or self._has_tokens:
            raise SettingsError(f"{self.protocol} would not log in. Use --security-protocol SASL_SSL.")
        if self._has_certificates and not self.protocol.endswith("SSL"):
            raise SettingsError(f"{self.protocol} would not encrypt. Use --security-protocol SSL or SASL_SSL.")

    @property
    def protocol(self) -> str:
        logs_in = self.sasl_username or self.sasl_password or self._has_tokens
        return self.security_protocol or ("SASL_SSL" if logs_in else "SSL" if self._has_certificates else "PLAINTEXT")

    @property
    def mechanism(self) -> str:
        return self.sasl_mechanism or ("OAUTHBEARER" if self._has_tokens else "PLAIN")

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
            config["sasl_mechanism"] = self.mechanism
            config["sasl_plain_username"], config["sasl_plain_password"] = self.sasl_username, self.sasl_password
        if self.protocol.endswith("SSL"):
            config["ssl_context"] = self._tls(with_system=not self.ssl_cafile)
        return config

    def web_tls(self) -> ssl.SSLContext:
        """For the registry and the token endpoint, which often have a public certificate where brokers do not."""
        return self._tls(with_system=True)

    @property
    def _has_tokens(self) -> bool:
        return bool(self.oauth_token_url or self.oauth_token_file)

    @property
    def _has_certificates(self) -> bool:
        return bool(self.ssl_cafile or self.ssl_certfile or self.ssl_keyfile)

    def _tls(self, *, with_system: bool) -> ssl.SSLContext:
        """The server's certificate and name are always checked."""
        files = "--ssl-cafile"
        try:
            context = ssl.create_default_context(cafile=self.ssl_cafile or None)
            if with_system and self.ssl_cafile:
                context.load_default_certs()
            files = "--ssl-certfile, --ssl-keyfile and ssl_password"
            if self.ssl_certfile or self.ssl_keyfile:
                context.load_cert_chain(self.ssl_certfile, self.ssl_keyfile or None, lambda: self.ssl_password)
        except OSError as error:
            raise SettingsError(f"TLS cannot be set up: {error.strerror}. Check {files}; files are PEM.") from None
        return context


@dataclass(frozen=True)
class RegistryAccess(Options):
    discreet = True

    schema_registry: str = option("", "The URL of the Schema Registry, for Avro and JSON Schema messages.")
    schema_registry_username: str = option(
        "", "Its user. The password is schema_registry_password in --config, or RULEFEED_SCHEMA_REGISTRY_PASSWORD."
    )
    schema_registry_password: str = option("", "That user's password.", secret=True)

    @classmethod
    def of(cls, named: Mapping[str, Any]) -> Self:
        return cls(**_with_environment(cls, named))

    def __post_init__(self) -> None:
        super().__post_init__()
        _check_url(self.schema_registry, "--schema-registry", "schema_registry_password")


@dataclass(frozen=True)
class Running(Options):
    topics: str = option("", "The topics of events, as A,B.")
    output_topic: str = option("", "The topic for deltas, made if it is missing.")
    dead_letter_topic: str = option("", "The topic for unusable messages. Default: the output's, plus .dead-letters.")
    alerts_topic: str = option("", "A topic for alerts about students at risk, made if it is missing. They carry ids.")
    group: str = option("", "The consumer group that shows the lag. Default: rulefeed. plus the output topic.")
    batch_size: int = option(1_000_000, "Close a batch when it has this many events.", span=(1, 10**7))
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
        if self.alerts_topic:
            check_topic(self.alerts_topic, "--alerts-topic")
        if len({*self.inputs, *self.outputs}) < len(self.inputs) + len(self.outputs):
            raise SettingsError(
                "--topics, --output-topic, --dead-letter-topic and --alerts-topic must name different topics."
            )

    @property
    def inputs(self) -> list[str]:
        return _split(self.topics)

    @property
    def outputs(self) -> list[str]:
        """The topics that the service writes."""
        return [topic for topic in (self.output_topic, self.letters, self.alerts_topic) if topic]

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


def _check_url(url: str, name: str, password: str) -> None:
    """The refusal does not show the URL, which may have a password in it."""
    if url and not ((parts := _URL.fullmatch(url)) and int(parts[1] or 0) < 2**16):
        raise SettingsError(
            f"{name} is a URL such as https://HOST:PORT/PATH. "
            f"A password goes in {password} in --config, or in RULEFEED_{password.upper()}."
        )


def _with_environment(declaration: type[Options], named: Mapping[str, Any]) -> dict[str, Any]:
    """The options that were named, and for the others `RULEFEED_BROKERS` and so on from the environment."""
    environment = {each.name: os.environ.get(f"RULEFEED_{each.name.upper()}") for each in fields(declaration)}
    given: list[tuple[str, Any]] = [*environment.items(), *named.items()]
    return {name: value for name, value in given if value not in (None, "")}


def _split(names: str) -> list[str]:
    return list(dict.fromkeys(entries(names)))
