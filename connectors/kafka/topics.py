"""The topics that the service writes, and the settings that they need."""

import logging

from rulefeed.connectors.kafka.cluster import Cluster
from rulefeed.connectors.kafka.options import DAY, HOUR, Running
from rulefeed.engine.errors import TopicError

_HOUR_MS, _DAY_MS = 1000 * HOUR, 1000 * DAY
_LEAST_MESSAGE_LIMIT = 2**19


def prepare_topics(cluster: Cluster, running: Running) -> None:
    """Create the output and dead-letter topics if they are missing, and check them if they are not."""
    warn, output, letters = logging.getLogger("rulefeed").warning, running.output_topic, running.letters
    # The lag spares a subscriber who is up to an hour behind from gaps.
    compacted = {"cleanup.policy": "compact", "min.compaction.lag.ms": _HOUR_MS, "segment.ms": _HOUR_MS}
    retention = max(int(running.dead_letter_days * _DAY_MS), _HOUR_MS)
    expiring = {"cleanup.policy": "delete", "retention.ms": retention, "segment.ms": min(retention, _DAY_MS)}
    found = {output: cluster.ensure(output, 1, compacted), letters: cluster.ensure(letters, 1, expiring)}
    for topic, settings in found.items():
        if int(settings.get("max.message.bytes", _LEAST_MESSAGE_LIMIT)) < _LEAST_MESSAGE_LIMIT:
            raise TopicError(f"{topic} would refuse large records. Set max.message.bytes={_LEAST_MESSAGE_LIMIT} on it.")
    if found[output].get("cleanup.policy", "compact") != "compact":
        warn("Retention will delete current rules from %s. Set cleanup.policy=compact on it.", output)
    if found[letters].get("retention.ms") == "-1" or found[letters].get("cleanup.policy") == "compact":
        warn("%s keeps student data for ever. Set cleanup.policy=delete and retention.ms on it.", letters)
