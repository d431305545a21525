"""The application, its guard, and the threads that serve it."""

import logging
import re
import socket
from collections.abc import Iterator
from contextlib import closing, contextmanager
from http import HTTPStatus
from importlib.util import find_spec
from os import PathLike
from pathlib import Path
from threading import Thread
from typing import Any

import uvicorn
from starlette.applications import Starlette
from starlette.datastructures import Headers, MutableHeaders
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import FileResponse, Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from rulefeed.advising.catalogue import UnknownCourse
from rulefeed.advising.typed import UnreadTranscript
from rulefeed.engine.errors import RulefeedError, SettingsError, StateError
from rulefeed.engine.options import respelled
from rulefeed.web.access import Access
from rulefeed.web.events import Events
from rulefeed.web.health import Health
from rulefeed.web.routes import Api, json
from rulefeed.web.watch import Watch

MOST_URL = 4096
MOST_CONNECTIONS = 256
_OPTION = re.compile(r"`[^`]*`|(?<!\S)--([a-z-]+)")  # One inside a quoted command stays as it is.
_STATIC = Path(__file__).with_name("static")
_HEADERS = {
    # Plotly styles its charts inline.
    "Content-Security-Policy": "default-src 'self'; style-src 'self' 'unsafe-inline'; img-src 'self' data:; "
    "base-uri 'none'; form-action 'self'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
}


@contextmanager
def serving(state: str | PathLike[str], access: Access) -> Iterator[str]:
    """Serve a state from other threads while the block lasts. Gives the page's address."""
    with _listening(access) as listener, closing(Watch(state)) as watch:
        config = uvicorn.Config(
            _guarded(_application(watch), access),
            http="h11",
            ws="none",
            lifespan="off",
            log_config=None,
            log_level="critical",
            access_log=False,
            server_header=False,
            limit_concurrency=MOST_CONNECTIONS,
            timeout_graceful_shutdown=1,
        )
        server = uvicorn.Server(config)
        thread = Thread(target=server.run, args=[[listener]], daemon=True)
        host = f"[{access.host}]" if ":" in access.host else access.host
        url = f"http://{host}:{listener.getsockname()[1]}/"
        thread.start()
        try:
            yield url
        finally:
            watch.stop.set()
            server.should_exit = True
            thread.join()


def _listening(access: Access) -> socket.socket:
    family = socket.AF_INET6 if ":" in access.host else socket.AF_INET
    try:
        listener = socket.create_server((access.host, access.port), family=family)
    except (OSError, TypeError) as error:
        cause = str(getattr(error, "strerror", error)).partition(" (")[0]
        raise SettingsError(f"Cannot serve on {access.host}:{access.port}: {cause}. Check --host and --port.") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # Else a small answer waits 40 ms for an ACK.
    return listener


def _application(watch: Watch) -> Starlette:
    spec = find_spec("plotly")  # Only its JavaScript is needed.
    assert spec and spec.origin
    charts = Path(spec.origin).with_name("package_data") / "plotly.min.js"
    routes = [
        Route("/", lambda _: FileResponse(_STATIC / "index.html")),
        Route("/static/plotly.js", lambda _: FileResponse(charts, headers={"Cache-Control": "max-age=86400"})),
        Mount("/static", StaticFiles(directory=_STATIC)),
        Route("/api/events", Events(watch).respond),
        *Health(watch).routes,
        *Api(watch).routes,
    ]
    refusals = dict.fromkeys([HTTPException, RulefeedError, ClientDisconnect], _refusal)
    return Starlette(routes=routes, exception_handlers={**refusals, Exception: _failure})


def _failure(_: Request, error: Exception) -> Response:
    """Uvicorn's own log is off, since it has a line for each reader that hangs up or sends nonsense."""
    logging.getLogger("rulefeed").error("A request failed.", exc_info=error)
    return json({"error": "The server failed. Its log says why."}, HTTPStatus.INTERNAL_SERVER_ERROR)


def _refusal(_: Request, error: Exception) -> Response:
    """The command line's message, with each option spelt as the API's parameter."""
    if isinstance(error, HTTPException):
        return json({"error": error.detail}, error.status_code)
    if isinstance(error, StateError):
        return json({"error": str(error)}, HTTPStatus.SERVICE_UNAVAILABLE)
    if isinstance(error, UnknownCourse):
        return json({"error": str(error)}, HTTPStatus.NOT_FOUND)
    message = _OPTION.sub(lambda found: (found[1] or "").replace("-", "_") or found[0], respelled(str(error), str))
    refusal: dict[str, Any] = {"error": message}
    if isinstance(error, UnreadTranscript):
        refusal["understood"] = [entry._asdict() for entry in error.understood]
        refusal["problems"] = [problem._asdict() for problem in error.problems]
    return json(refusal, HTTPStatus.BAD_REQUEST)


def _guarded(application: ASGIApp, access: Access) -> ASGIApp:
    async def guard(scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                outgoing = MutableHeaders(scope=message)
                outgoing.update(_HEADERS)
                outgoing.setdefault("Cache-Control", "no-store")
            await send(message)

        await (_objection(scope, access) or application)(scope, receive, send_with_headers)

    return guard


def _objection(scope: Scope, access: Access) -> Response | None:
    headers = Headers(scope=scope)
    if not access.knows(headers.get("Host", "")):
        return json({"error": "The Host header does not name this server. Use --allow-host."}, HTTPStatus.BAD_REQUEST)
    if scope["path"] != "/healthz" and not access.admits(headers.get("Authorization", "")):
        refusal = json({"error": "Give the token as a bearer token, or as the password."}, HTTPStatus.UNAUTHORIZED)
        refusal.headers["WWW-Authenticate"] = 'Basic realm="rulefeed"'
        return refusal
    if len(scope["raw_path"]) + len(scope["query_string"]) > MOST_URL:
        return json({"error": f"An address has {MOST_URL:,} bytes at most."}, HTTPStatus.REQUEST_URI_TOO_LONG)
    return None
