"""The topics that rulefeed writes: the settings that they need, and those that a managed cluster may forbid."""

import logging
from collections.abc import Mapping
from types import MappingProxyType

from kafka import errors

from rulefeed.connectors.kafka.cluster import Cluster
from rulefeed.connectors.kafka.options import DAY, HOUR, Running
from rulefeed.engine.errors import TopicError

TopicSettings = Mapping[str, str | int]

_HOUR_MS, _DAY_MS = 1000 * HOUR, 1000 * DAY
_LEAST_MESSAGE_LIMIT = 2**19
_NONE: TopicSettings = MappingProxyType({})
_COMPACTED: TopicSettings = {"cleanup.policy": "compact"}
_BROKERS_CHOICE = -1  # as a number of replicas
_FORBIDDEN = (
    errors.PolicyViolationError,
    errors.InvalidConfigurationError,
    errors.InvalidReplicationFactorError,
    errors.InvalidRequestError,
    errors.IncompatibleBrokerVersion,
)
_log = logging.getLogger("rulefeed")


def prepare_topics(cluster: Cluster, running: Running) -> None:
    """Create the service's own topics if they are missing, and check them if they are not."""
    output, letters = running.output_topic, running.letters
    # The compaction lag spares a subscriber who is up to an hour behind from gaps.
    ensure_topic(cluster, output, 1, _COMPACTED, {"min.compaction.lag.ms": _HOUR_MS, "segment.ms": _HOUR_MS})
    retention = max(int(running.dead_letter_days * _DAY_MS), _HOUR_MS)
    expiring: TopicSettings = {
        "cleanup.policy": "delete",
        "retention.ms": retention,
        "segment.ms": min(retention, _DAY_MS),
    }
    ensure_topic(cluster, letters, 1, preferred=expiring)
    if alerts := running.alerts_topic:
        # The longest lag bounds the time for which a withdrawn alert, with its student's id, stays on the topic.
        lags = {"min.compaction.lag.ms": _HOUR_MS, "max.compaction.lag.ms": _DAY_MS, "segment.ms": _DAY_MS}
        ensure_topic(cluster, alerts, 1, _COMPACTED, lags)

    found = {topic: cluster.settings(topic) for topic in running.outputs}
    for topic, settings in found.items():
        if int(settings.get("max.message.bytes", _LEAST_MESSAGE_LIMIT)) < _LEAST_MESSAGE_LIMIT:
            raise TopicError(f"{topic} would refuse large records. Set max.message.bytes={_LEAST_MESSAGE_LIMIT} on it.")
    if found[output].get("cleanup.policy", "compact") != "compact":
        _log.warning("Retention will delete current rules from %s. Set cleanup.policy=compact on it.", output)
    if alerts and found[alerts].get("cleanup.policy", "compact") != "compact":
        _log.warning("Retention will delete current alerts from %s. Set cleanup.policy=compact on it.", alerts)
    if found[letters].get("retention.ms") == "-1" or found[letters].get("cleanup.policy") == "compact":
        _log.warning("%s keeps student data for ever. Set cleanup.policy=delete and retention.ms on it.", letters)


def ensure_topic(
    cluster: Cluster, topic: str, partitions: int, needed: TopicSettings = _NONE, preferred: TopicSettings = _NONE
) -> None:
    """Create a topic if it is missing. The brokers may refuse `preferred` settings: no guarantee rests on them."""
    if cluster.partitions([topic]):
        return

    def create(replicas: int, settings: TopicSettings, *, validate_only: bool = False) -> None:
        configs = {name: str(value) for name, value in {**needed, **settings}.items()}
        layout = {"num_partitions": partitions, "replication_factor": replicas, "configs": configs}
        cluster.admin.create_topics({topic: layout}, validate_only=validate_only)

    def allows(replicas: int, settings: TopicSettings) -> bool:
        try:
            create(replicas, settings, validate_only=True)
        except _FORBIDDEN:
            return False
        return True

    replicas = min(3, len(cluster.metadata.brokers()))
    allowed = preferred = {"min.insync.replicas": max(replicas - 1, 1), **preferred}
    try:
        if not allows(replicas, preferred):
            if not allows(replicas, {}) and allows(_BROKERS_CHOICE, {}):
                replicas = _BROKERS_CHOICE
                preferred.pop("min.insync.replicas")  # It was chosen for the other number.
            allowed = {name: value for name, value in preferred.items() if allows(replicas, {name: value})}
        create(replicas, allowed)
        _log.info("Created the topic %s.", topic)
        if refused := [name for name in preferred if name not in allowed]:
            _log.warning("The brokers forbid setting %s, so %s has their defaults.", ", ".join(refused), topic)
    except errors.TopicAlreadyExistsError:
        pass
    except (errors.AuthorizationError, errors.InvalidTopicError, *_FORBIDDEN) as error:
        wanted = "".join(f", {name}={value}" for name, value in needed.items())
        raise TopicError(
            f"The brokers refused to create {topic} ({type(error).__name__}). "
            f"Have it made with partitions={partitions}{wanted}."
        ) from None
    cluster.admin.wait_for_topics([topic], int(cluster.timeout * 1000))
