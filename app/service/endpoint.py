"""The metrics port: plain text over HTTP, from a thread of its own."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

from rulefeed.engine.errors import SettingsError


@contextmanager
def answering(host: str, port: int, answer: Callable[[str], tuple[HTTPStatus, bytes]]) -> Iterator[None]:
    """`answer` gives the status and the body for a path."""

    class Handler(BaseHTTPRequestHandler):
        timeout = 10

        def do_GET(self) -> None:
            status, body = answer(self.path.partition("?")[0])
            self.send_response(status)
            self.send_header("Content-Type", "text/plain; version=0.0.4; charset=utf-8")
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_: object, **__: object) -> None:
            """Scrapes would drown the log."""

    try:
        server = _Server((host, port), Handler)
    except OSError as error:
        raise SettingsError(
            f"Cannot serve on {host}:{port}: {error.strerror}. Check --metrics-port and --metrics-host."
        ) from None
    with server:
        Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield
        finally:
            server.shutdown()


class _Server(ThreadingHTTPServer):
    def handle_error(self, *_: object, **__: object) -> None:
        """A scraper that hangs up is no news."""
