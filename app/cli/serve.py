"""`serve` and `demo --serve`: the rule explorer."""

import signal
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated, NoReturn

from cyclopts import Parameter

from rulefeed.cli.options import State
from rulefeed.cli.terminal import notice
from rulefeed.extras import require
from rulefeed.replay import Replay
from rulefeed.results.display import counted
from rulefeed.web.access import TOKEN, Access

Port = Annotated[int, Parameter(help="The page's port; 0 takes any free one.")]

TERM_SECONDS = 4.0


def serve(
    *,
    state: State,
    port: Port = Access.port,
    host: Annotated[str, Parameter(help=f"The address to listen on. All but loopback need {TOKEN}.")] = Access.host,
    allow_host: Annotated[
        list[str] | None, Parameter(help=f"A name by which others reach the server. It needs {TOKEN}.")
    ] = None,
) -> None:
    with _served(state, Access(host, port, allow_host or ())):
        _wait()


def play(replay_into: Callable[[Path], Replay], state: Path | None, port: int) -> None:
    """Serve a state, or a passing one, while a replay fills it and rests after each term."""
    access = Access(port=port)
    with (
        TemporaryDirectory() as folder,
        (history := replay_into(path := state or Path(folder, "demo.db"))).open() as engine,
        _served(path, access),
    ):
        for step in history.steps(engine):
            if step.ends_term:
                notice(f"{step.term}: {counted(engine.stats()['rules'], 'rule')}")
                time.sleep(TERM_SECONDS)
        notice("That was the last term. The page stays up.")
        _wait()


@contextmanager
def _served(state: Path, access: Access) -> Iterator[None]:
    """Ctrl-C and SIGTERM are how a server is meant to end."""
    require("web")
    from rulefeed.web.server import serving

    with serving(state, access) as url, suppress(KeyboardInterrupt):
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        notice(f"Open {url} in a browser. Ctrl-C stops the server.")
        yield


def _wait() -> NoReturn:
    while True:
        time.sleep(3600)
