"""Python's keywords, sorted into settings and reading options."""

from collections.abc import Mapping
from typing import Any

from rulefeed.connectors.formats.documents import with_contents
from rulefeed.connectors.reading import Reading
from rulefeed.connectors.sources import queried
from rulefeed.extras import require


def split(options: Mapping[str, Any]) -> tuple[dict[str, Any], Reading]:
    """The settings that were named, with their files read, and the reading options. A value of `None` names nothing."""
    named = dict(options)
    reading = Reading.taken(named)
    if reading.query:
        require("sql")
    return with_contents(named), reading


def query_frame(source: Any, database: str | None, query: str | None) -> Any:
    """`source`, or the rows of the query that is named in its place."""
    sheet = queried(source, split({"database": database, "query": query})[1])
    return sheet.grid.frame if sheet else source
