"""`run`: the live service."""

import gc
import signal
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from threading import Event
from typing import Annotated

from cyclopts import Parameter

from rulefeed.advising.alerts import Alerting
from rulefeed.cli.options import Named, takes
from rulefeed.cli.parameters import Viewing
from rulefeed.cli.terminal import log_as_json
from rulefeed.connectors.kafka.options import Connection, RegistryAccess, Running
from rulefeed.connectors.reading import FILE_OPTIONS, Reading
from rulefeed.engine.settings import Settings
from rulefeed.live.engine import Engine
from rulefeed.service.loop import Service, ThisRun


@takes(
    service=Running,
    alerts=Alerting,
    this_run=ThisRun,
    kafka=Connection,
    registry=RegistryAccess,
    settings=(Viewing, Settings),
    reading=Reading,
    without=["input_format", *FILE_OPTIONS],
)
def run(
    *,
    state: Annotated[Path, Parameter(help="The state: a SQLite file, made if it is missing.")],
    service: Named,
    alerts: Named,
    this_run: Named,
    kafka: Named,
    registry: Named,
    settings: Named,
    reading: Named,
) -> None:
    connection, running, access = Connection.of(kafka), Running(**service), RegistryAccess.of(registry)
    min_risk = Alerting(**alerts).min_risk
    log_as_json()
    with _stopping() as stop, Engine(state, settings.pop("view", None), **settings, **reading) as engine:
        engine.warm_up()
        gc.freeze()  # A full collection of all that is loaded by now would hold up a batch.
        gc.set_threshold(50_000)  # A chunk of messages is then gone before the collector looks at it.
        Service(engine, state, connection, running, ThisRun(**this_run), access, min_risk).run(stop)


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
