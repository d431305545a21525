"""`serve`: the rule explorer."""

import gc
import signal
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NoReturn

from rulefeed.cli.options import Named, takes
from rulefeed.cli.parameters import State
from rulefeed.cli.terminal import notice
from rulefeed.engine.options import Options, option
from rulefeed.extras import require
from rulefeed.web.access import TOKEN, Access


@dataclass(frozen=True)
class Listening(Options):
    port: int = option(Access.port, "The page's port; 0 takes any free one.", span=(0, 2**16 - 1))
    host: str = option(Access.host, f"The address to listen on. All but loopback need {TOKEN}.")
    allow_host: tuple[str, ...] = option((), f"A name by which others reach the server. It needs {TOKEN}.")

    def access(self) -> Access:
        return Access(self.host, self.port, self.allow_host)


@takes(server=Listening)
def serve(*, state: State, server: Named) -> None:
    with served(state, Listening(**server).access()):
        gc.freeze()  # A full collection of all that is loaded by now would hold up a request.
        gc.set_threshold(50_000)  # What a request makes is then gone before the collector looks at it.
        wait()


@contextmanager
def served(state: Path, access: Access) -> Iterator[None]:
    """Ctrl-C and SIGTERM are how a server is meant to end."""
    require("web")
    from rulefeed.web.server import serving

    with serving(state, access) as url, suppress(KeyboardInterrupt):
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        notice(f"Open {url} in a browser. Ctrl-C stops the server.")
        yield


def wait() -> NoReturn:
    while True:
        time.sleep(3600)
