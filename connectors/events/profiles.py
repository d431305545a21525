"""Attributes of students, from `profile` events and from the columns that `attributes` names."""

from contextlib import suppress
from typing import Any

import numpy as np
import orjson
import polars as pl

from rulefeed.connectors.formats.table import Pairs
from rulefeed.connectors.values import cells
from rulefeed.connectors.values.cells import BadValue
from rulefeed.engine.events import Events, Kind
from rulefeed.engine.records.profiles import MAX_ATTRIBUTES

_REMEDY = 'Write them as {"programme": "CS", "cohort": 2024}; null clears one.'


def from_object(value: Any) -> tuple[str, ...]:
    """`name=value` for each entry of an event's `attributes`. In a table they may be JSON text."""
    if isinstance(value, str):
        with suppress(ValueError):
            value = Pairs.of(loaded) if isinstance(loaded := orjson.loads(value), dict) else value
    if not isinstance(value, Pairs):
        if cells.is_blank(value):
            return ()
        raise BadValue("the attributes are not an object", _REMEDY)
    names = [cells.text(name, "name of an attribute") for name, _ in value]
    if not all(names) or any("=" in name or "," in name for name in names):
        raise BadValue("the name of an attribute is blank, or holds '=' or ','", _REMEDY)
    if len(names) > MAX_ATTRIBUTES:
        raise BadValue(f"there are more than {MAX_ATTRIBUTES} attributes", "Send only those that you mine.")
    return tuple(f"{name}={cells.code(entry, 'attribute')}" for name, (_, entry) in zip(names, value, strict=True))


def from_cell(name: str, value: Any) -> tuple[str, ...]:
    """The same for a cell of the attribute's own column. An empty one says nothing."""
    text = cells.code(value, "attribute")
    return (f"{name}={text}",) if text else ()


def without_repeats(events: Events) -> Events:
    """Transcript rows, and then the attributes that they give. Each row of a student repeats them, so few are kept."""
    is_profile = events.kind == Kind.PROFILE
    if not is_profile.any():
        return events
    key = {
        "student": events.student.codes,
        "term": events.term.codes,
        "pair": events.section.codes,
        "time": events.time,
    }
    writes = pl.DataFrame(key).with_row_index().filter(is_profile).unique(list(key), keep="last").sort("index")
    return events.take(np.append(np.flatnonzero(~is_profile), writes["index"].to_numpy()))
