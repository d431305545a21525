"""`feed`: files to a topic, as events."""

from collections.abc import Callable, Iterator
from typing import Annotated

from cyclopts import Parameter
from cyclopts.validators import Number

from rulefeed.cli.options import Named, Only, takes
from rulefeed.cli.parameters import Files
from rulefeed.cli.terminal import notice, progress
from rulefeed.connectors.formats.documents import with_contents
from rulefeed.connectors.kafka import sink
from rulefeed.connectors.kafka.cluster import Cluster
from rulefeed.connectors.kafka.messages import encoded
from rulefeed.connectors.kafka.options import Connection, check_topic
from rulefeed.connectors.kafka.topics import ensure_topic
from rulefeed.connectors.reading import Reading
from rulefeed.connectors.sources import ItemBaskets, load
from rulefeed.engine.errors import InputError, TopicError
from rulefeed.engine.events import Events
from rulefeed.engine.settings import EVENT_SETTINGS, Settings
from rulefeed.live.replay import in_term_order
from rulefeed.results.display import counted

_STRIDE = 1000  # events between two moves of the progress bar


@takes(kafka=Connection, settings=Only(Settings, EVENT_SETTINGS), reading=Reading)
def feed(
    files: Files,
    /,
    *,
    topic: Annotated[str, Parameter(help="The topic of events, made if it is missing.")],
    rate: Annotated[
        float | None, Parameter(help="Events a second. Default: as fast as possible.", validator=Number(gt=0, lt=1e9))
    ] = None,
    partitions: Annotated[int, Parameter(help="For a topic that is made.", validator=Number(gte=1, lte=1000))] = 3,
    kafka: Named,
    settings: Named,
    reading: Named,
) -> None:
    connection, topic = Connection.of(kafka), check_topic(topic, "--topic")
    chosen = Settings().changed(with_contents(settings))
    with progress("Reading"):
        loaded = load(files, chosen, Reading(**reading))
    if isinstance(loaded, ItemBaskets):
        raise InputError("Plain baskets have no students, so they are not events. Use `rulefeed replay` for them.")
    events = loaded.events if loaded.in_file_order else in_term_order(loaded.events, chosen)
    with Cluster(connection) as cluster, progress("Feeding", len(events)) as advance:
        ensure_topic(cluster, topic, partitions)
        if cluster.is_compacted(topic):
            raise TopicError(
                f"{topic} is compacted, so Kafka would keep only each student's last event. Nothing was published. "
                "Set cleanup.policy=delete on it, or name another topic."
            )
        sink.feed(cluster, topic, _messages(events, advance), rate)
    notice(f"Published {counted(len(events), 'event')} to {topic}.")


def _messages(events: Events, advance: Callable[[int], None]) -> Iterator[tuple[bytes, bytes]]:
    for number, message in enumerate(encoded(events), 1):
        yield message
        if not number % _STRIDE:
            advance(_STRIDE)
