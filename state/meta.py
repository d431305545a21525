"""The values that a state keeps as JSON, in `meta` and in `positions`."""

from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any, NamedTuple

from rulefeed.engine.results import Checkpoint, Op, Summary
from rulefeed.engine.settings import Settings
from rulefeed.engine.views import VIEWS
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


def iso_time(seconds: float) -> str:
    """A checkpoint's time. As text, these sort in order of time."""
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def checkpoint(database: Database) -> Checkpoint:
    stored = Checkpoint(*database.meta("checkpoint"))
    return stored._replace(suspended=tuple(stored.suspended))


def settings(database: Database) -> Settings:
    return Settings(**database.meta("settings"))


def facts_of(summary: Summary) -> dict[str, Any]:
    """What a state stores of a view's summary: the fields that do not follow from its settings."""
    return {name: value for name, value in summary._asdict().items() if name not in ("view", "thresholds")}


def summary_from(view: str, settings: Settings, facts: Mapping[str, Any]) -> Summary:
    summary = Summary(view, thresholds=VIEWS[view].thresholds(settings), **facts)
    return summary._replace(emptied_by=summary.emptied_by and Op(summary.emptied_by))
