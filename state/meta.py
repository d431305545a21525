"""The values that a state keeps as JSON, in `meta` and in `positions`."""

from datetime import UTC, datetime
from typing import NamedTuple

from rulefeed.engine.results import Checkpoint
from rulefeed.engine.settings import Settings
from rulefeed.state.database import Database

DELIVERED = "delivered"
"""The position of the last `seq` that a publisher has delivered. While it is set, the log keeps all that follow."""

LAG = "lag"
"""The position that says how many offsets of its topics the service has yet to read."""


class BatchReport(NamedTuple):
    """How the last batch went, for those who watch the writer."""

    time: float  # epoch seconds
    seconds: float  # in the engine, before it was stored
    deltas: int
    rescans: int  # since the writer started


class ViewFacts(NamedTuple):
    """The fields of a view's `Summary` that do not follow from the settings."""

    total: int
    large: float
    emptied_by: int | None
    suspended: str | None


def iso_time(seconds: float) -> str:
    """A checkpoint's time. As text, these sort in order of time."""
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def checkpoint(database: Database) -> Checkpoint:
    stored = Checkpoint(*database.meta("checkpoint"))
    return stored._replace(suspended=tuple(stored.suspended))


def settings(database: Database) -> Settings:
    return Settings(**database.meta("settings"))


def view_facts(database: Database) -> dict[str, ViewFacts] | None:
    """By view, in the state's order. It is `None` until a writer has stored the rules' exact counts."""
    stored = database.meta("facts")
    return stored and {view: ViewFacts(*facts) for view, facts in stored.items()}
