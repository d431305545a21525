"""`run` and `feed`: the service, and a way to give it events."""

import gc
import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from threading import Event
from typing import Annotated

from cyclopts import Parameter
from cyclopts.validators import Number

from rulefeed.cli.options import Files, Named, Viewing, takes
from rulefeed.cli.terminal import log_as_json, notice, progress
from rulefeed.connectors.kafka import sink
from rulefeed.connectors.kafka.cluster import Cluster
from rulefeed.connectors.kafka.messages import encoded
from rulefeed.connectors.kafka.options import Connection, Running, check_topic
from rulefeed.connectors.reading import Reading
from rulefeed.connectors.sources import ItemBaskets, load
from rulefeed.engine.errors import InputError
from rulefeed.engine.events import Events
from rulefeed.engine.settings import Settings
from rulefeed.live import Engine
from rulefeed.replay import in_term_order
from rulefeed.results.display import counted
from rulefeed.service.loop import Orders, Service

_ONLY_FOR_FILES = ("input_format", "encoding", "sheet", "skip_bad")
_ONLY_FOR_MINING = set(vars(Settings())) - {"scale", "bands", "grade_map", "term_order", "case_sensitive", "attributes"}
_FEED_CHUNK = 1000


@takes(
    service=Running,
    orders=Orders,
    kafka=Connection,
    settings=(Viewing, Settings),
    reading=Reading,
    without=_ONLY_FOR_FILES,
)
def run(
    *,
    state: Annotated[Path, Parameter(help="The state: a SQLite file, made if it is missing.")],
    service: Named,
    orders: Named,
    kafka: Named,
    settings: Named,
    reading: Named,
) -> None:
    connection, running = Connection.of(kafka), Running(**service)
    log_as_json()
    with _stopping() as stop, Engine(state, settings.pop("view", None), **settings, **reading) as engine:
        gc.freeze()  # A full collection of all that is loaded by now would hold up a batch.
        gc.set_threshold(50_000)  # A chunk of messages is then gone before the collector looks at it.
        Service(engine, state, connection, running, Orders(**orders)).run(stop)


@takes(kafka=Connection, settings=Settings, reading=Reading, without=sorted(_ONLY_FOR_MINING))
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
    connection, topic, chosen = Connection.of(kafka), check_topic(topic, "--topic"), Settings().changed(settings)
    with progress("Reading"):
        loaded = load(files, chosen, Reading(**reading))
    if isinstance(loaded, ItemBaskets):
        raise InputError("Plain baskets have no students, so they are not events. Use `rulefeed replay` for them.")
    events = loaded.events if loaded.in_file_order else in_term_order(loaded.events, chosen)
    with Cluster(connection) as cluster, progress("Feeding", len(events)) as advance:
        cluster.ensure(topic, partitions, {})
        sink.feed(cluster, topic, _messages(events, advance), rate)
    notice(f"Published {counted(len(events), 'event')} to {topic}.")


def _messages(events: Events, advance: Callable[[int], None]) -> Iterator[tuple[bytes, bytes]]:
    for number, message in enumerate(encoded(events), 1):
        yield message
        if not number % _FEED_CHUNK:
            advance(_FEED_CHUNK)


@contextmanager
def _stopping() -> Iterator[Event]:
    """An event that SIGTERM or Ctrl-C sets. A second Ctrl-C ends the process at once, which is safe too."""
    stop = Event()

    def ask(number: int, _: object) -> None:
        # Supervisors may send SIGTERM twice: to the process, and to its group.
        signal.signal(number, signal.SIG_DFL if number == signal.SIGINT else signal.SIG_IGN)
        stop.set()

    earlier = {number: signal.signal(number, ask) for number in (signal.SIGTERM, signal.SIGINT)}
    try:
        yield stop
    finally:
        for number, handler in () if stop.is_set() else earlier.items():
            signal.signal(number, handler)
