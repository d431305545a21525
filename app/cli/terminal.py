"""Results go to standard output; notices, errors and progress go to standard error."""

import json
import logging
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime

from rich.console import Console, RenderableType
from rich.progress import BarColumn, Progress, TaskProgressColumn, TimeElapsedColumn
from rich.text import Text

from rulefeed.connectors.sql.addresses import without_passwords
from rulefeed.engine.options import respelled
from rulefeed.results.display import UNLIMITED_WIDTH, printable

notice = logging.getLogger("rulefeed").info


def say(*lines: str, style: str = "") -> None:
    """Print lines of a result. They are not markup, and are left for the terminal to wrap."""
    text = "\n".join(map(printable, lines))
    if not "⇒".encode(sys.stdout.encoding, "ignore"):
        text = text.replace("⇒", "=>").replace("→", "->").replace("█", "#")
    draw(Text(text, style))


def draw(content: RenderableType) -> None:
    console = Console(width=None if sys.stdout.isatty() else UNLIMITED_WIDTH)
    with console.capture() as captured:
        console.print(content, soft_wrap=isinstance(content, Text))
    sys.stdout.write(captured.get().encode(console.encoding, "backslashreplace").decode(console.encoding))
    sys.stdout.flush()


def flag(name: str) -> str:
    """An option as the command line spells it."""
    return "--" + name.replace("_", "-")


def complain(message: str) -> None:
    _to_stderr(f"Error: {without_passwords(message)}")  # A URL that was typed in the wrong place may be quoted.


@contextmanager
def notices() -> Iterator[None]:
    """Show what the package logs."""
    logger, handler = logging.getLogger("rulefeed"), _Notices()
    level = logger.level
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)


def log_as_json() -> None:
    """From now on a notice is a JSON object on one line, with any `fields` that were logged with it."""
    for handler in logging.getLogger("rulefeed").handlers:
        handler.setFormatter(_Json())


@contextmanager
def progress(label: str, total: int | None = None, *, shown: bool = True) -> Iterator[Callable[[int], None]]:
    """A bar on a terminal while the work lasts. Gives a function that advances it."""
    with Progress(
        label,
        BarColumn(),
        TaskProgressColumn(),
        TimeElapsedColumn(),
        console=Console(file=sys.stderr, soft_wrap=True),
        disable=not (shown and sys.stderr.isatty()),
        transient=True,
        redirect_stdout=sys.stdout.isatty(),  # Lines for the same screen go above the bar.
    ) as bar:
        task = bar.add_task(label, total=total)
        yield lambda done: bar.advance(task, done)


class _Notices(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        _to_stderr(self.format(record))


class _Json(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        moment = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
        line = {"time": moment, "level": record.levelname.lower(), "message": record.getMessage()}
        return json.dumps(line | getattr(record, "fields", {}))  # ASCII, so that nothing in it needs spelling out


def _to_stderr(message: str) -> None:
    print(*map(printable, respelled(message, flag).split("\n")), sep="\n", file=sys.stderr)
