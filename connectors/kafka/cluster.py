"""The brokers: clients with safe settings, topics and their offsets, and what a failure means to the user."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cached_property
from typing import Any, NamedTuple, Self, TypeVar

from kafka import KafkaAdminClient, KafkaConsumer, KafkaProducer, TopicPartition, errors
from kafka.admin import ConfigResource, ConfigResourceType
from kafka.cluster import ClusterMetadata
from kafka.net import KafkaNetClient
from kafka.protocol.consumer import IsolationLevel, OffsetSpec

from rulefeed.connectors.kafka import workarounds
from rulefeed.connectors.kafka.oauth import Tokens
from rulefeed.connectors.kafka.options import Connection
from rulefeed.engine.errors import BrokerError, TopicError

Client = TypeVar("Client")
Offsets = dict[TopicPartition, int]

_FENCED = ("ProducerFenced", "InvalidProducerEpoch")


class Topic(NamedTuple):
    id: str | None  # From Kafka 2.8 on, a topic that is made again has a new one.
    partitions: list[TopicPartition]


class Cluster:
    """A connection, and every client made through it. Leaving its `with` closes them, and explains Kafka's errors."""

    def __init__(self, connection: Connection) -> None:
        self.timeout = connection.broker_timeout
        self._connection, self._config = connection, connection.client_config()
        self._clients = ExitStack()
        if connection.mechanism == "OAUTHBEARER":
            self._config["sasl_oauth_token_provider"] = tokens = Tokens(connection)
            tokens.token()  # A client would report any failure of this as a time-out.

    def __enter__(self) -> Self:
        self._clients.enter_context(self._explained())
        return self

    def __exit__(self, *failure: Any) -> None:
        self._clients.__exit__(*failure)

    @property
    def admin(self) -> KafkaAdminClient:
        return self._admin[0]

    @property
    def metadata(self) -> ClusterMetadata:
        """The cluster's id and its brokers, as the admin client learnt them on connecting.

        The client's `describe_cluster` cannot be used: it raises `KeyError` on brokers from 2.8 to 3.6.
        """
        return self._admin[1].cluster  # type: ignore[no-any-return]

    @cached_property
    def _admin(self) -> tuple[KafkaAdminClient, KafkaNetClient]:
        admin, network = self._connect(KafkaAdminClient)
        self._clients.callback(admin.close)
        return admin, network

    def consumer(self) -> KafkaConsumer:
        """A consumer that is in no group, sees only committed records, and never jumps over lost ones."""
        consumer, _ = self._connect(
            KafkaConsumer,
            enable_auto_commit=False,
            isolation_level="read_committed",
            allow_auto_create_topics=False,
            auto_offset_reset="none",
            fetch_max_wait_ms=100,
            retry_backoff_ms=20,
            metrics_enabled=False,
        )
        self._clients.callback(consumer.close)
        return consumer

    def producer(self, transactional_id: str | None = None) -> KafkaProducer:
        producer, _ = self._connect(
            workarounds.Producer,
            transactional_id=transactional_id,
            transaction_timeout_ms=600_000,  # A first snapshot may be millions of rules. Brokers allow 15 minutes.
            enable_idempotence=True,
            allow_auto_create_topics=False,
            batch_size=2**18,
            linger_ms=5,
            retry_backoff_ms=10,
            max_block_ms=int(self.timeout * 1000),
            delivery_timeout_ms=600_000,
            metrics_enabled=False,
        )
        self._clients.callback(producer.close, timeout=0)
        return producer

    def partitions(self, topics: Iterable[str]) -> dict[str, list[TopicPartition]]:
        """The partitions of those topics that exist."""
        return {name: topic.partitions for name, topic in self.topics(topics).items()}

    def topics(self, names: Iterable[str]) -> dict[str, Topic]:
        """Those that exist."""
        found = {}
        for topic in self.admin.describe_topics(list(names)):
            name, error = topic["name"], errors.for_code(topic["error_code"])  # type: ignore[no-untyped-call]
            if error is errors.NoError:
                partitions = sorted(TopicPartition(name, each["partition_index"]) for each in topic["partitions"])
                found[name] = Topic(topic.get("topic_id"), partitions)
            elif error is not errors.UnknownTopicOrPartitionError:
                raise error(name)
        return found

    def settings(self, topic: str) -> dict[str, str]:
        """A topic's settings. There are none if this user may not read them."""
        described = self.admin.describe_configs([ConfigResource(ConfigResourceType.TOPIC, topic)], config_filter="all")
        return {name: config["value"] for name, config in described["topic"][topic].items() if config["value"]}

    def is_compacted(self, topic: str) -> bool:
        return "compact" in self.settings(topic).get("cleanup.policy", "")

    def starts(self, partitions: Iterable[TopicPartition]) -> Offsets:
        return self._offsets(partitions, OffsetSpec.EARLIEST, IsolationLevel.READ_UNCOMMITTED)

    def ends(self, partitions: Iterable[TopicPartition], *, settled: bool = True) -> Offsets:
        """Where the partitions end. The `settled` part ends where the first open transaction starts."""
        isolation = IsolationLevel.READ_COMMITTED if settled else IsolationLevel.READ_UNCOMMITTED
        return self._offsets(partitions, OffsetSpec.LATEST, isolation)

    def _offsets(self, partitions: Iterable[TopicPartition], which: OffsetSpec, isolation: IsolationLevel) -> Offsets:
        """The admin client asks, because a consumer's question would queue behind its own waiting fetch."""
        found = self.admin.list_partition_offsets(dict.fromkeys(partitions, which), isolation)
        return {partition: place.offset for partition, place in found.items()}

    def _connect(self, kind: Callable[..., Client], **config: Any) -> tuple[Client, KafkaNetClient]:
        """A client and its network. One that fails to start leaves its thread and sockets open, so they are closed."""
        networks = []
        with ExitStack() as on_failure:

            def network(**settings: Any) -> KafkaNetClient:
                networks.append(workarounds.network(**settings))
                on_failure.callback(networks[0].close)
                return networks[0]

            try:
                client = kind(**self._config, **config, kafka_client=network)
            except errors.KafkaError:
                raise BrokerError(self._unreachable()) from None
            on_failure.pop_all()
        return client, networks[0]

    def _unreachable(self) -> str:
        """The client reports a refused login or certificate as a time-out, like a broker that is down."""
        connection = self._connection
        checks = ["that it is running", "--brokers", f"that it speaks {connection.protocol} (--security-protocol)"]
        if connection.protocol.endswith("SSL"):
            checks.append("that --ssl-cafile vouches for its name")
        if connection.mechanism == "OAUTHBEARER":
            checks.append("that it accepts the token")
        elif connection.protocol.startswith("SASL"):
            checks.append("the user name, the password and --sasl-mechanism")
        return (
            f"No broker at {connection.brokers} let rulefeed in within {self.timeout:g} s. Check {'; '.join(checks)}."
        )

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except errors.KafkaError as error:
            # The producer wraps an earlier error in a plain KafkaError, at times as text.
            text = f"{error!r} {error}"
            if any(name in text for name in _FENCED):
                raise TopicError(
                    "Another rulefeed has taken over the output topic, so this one stops. Run one for each topic."
                ) from None
            if "AuthorizationFailed" in text:
                raise TopicError(f"The brokers deny this user access ({error}). Have it granted.") from None
            raise BrokerError(
                f"The brokers at {self._connection.brokers} failed to answer ({str(error)[:200]}). "
                "Check that they are running, and that the addresses they advertise can be reached."
            ) from None
