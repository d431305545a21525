"""Records for a job with no state of its own: from files and frames, or from a state that is only read."""

import os
from collections.abc import Mapping
from typing import Any

from rulefeed.connectors.formats.baskets import check_options
from rulefeed.connectors.reading import Reading
from rulefeed.connectors.sources import ItemBaskets, load
from rulefeed.engine.analyses.past import records_until, through
from rulefeed.engine.errors import InputError, SettingsError
from rulefeed.engine.records.transcripts import Transcripts
from rulefeed.engine.settings import Settings
from rulefeed.engine.views.base import View
from rulefeed.state.reader import Reader

State = str | os.PathLike[str]

_RESULT_LIMITS = {"min_count", "min_support", "max_length", "max_itemsets"}


def records(
    source: Any,
    state: State | None,
    until: str | None,
    named: Mapping[str, Any],
    reading: Reading,
    views: tuple[str, ...] | None = None,
) -> tuple[Settings, Transcripts | ItemBaskets]:
    """What `source`, a query or else `state` holds up to a term, and the settings to mine it by."""
    if (source is None and not reading.query and not reading.database) == (state is None):
        raise SettingsError("Records come either from files, from --database or from --state DB. Name one of them.")
    if state is not None:
        if reading.where:
            raise SettingsError("--where picks rows of files, and a state has no columns. Leave it out.")
        return _stored(state, until, named)
    settings = Settings().changed(named)
    loaded = load(source, settings, reading, views if until is None else None)
    if isinstance(loaded, ItemBaskets):
        check_options(reading, views, until)
        return settings, loaded
    transcripts = Transcripts()
    transcripts.add(loaded.events if until is None else through(loaded.events, until, settings.term_order))
    return settings, transcripts


def transcripts_of(
    source: Any, state: State | None, until: str | None, named: Mapping[str, Any], reading: Reading
) -> tuple[Settings, Transcripts]:
    """As `records`, for a job that needs terms or grades."""
    settings, found = records(source, state, until, named, reading)
    if isinstance(found, ItemBaskets):
        raise InputError("Baskets have no terms or grades. Give records; for SPMF sequences, use --input-format spmf.")
    return settings, found


def _stored(state: State, until: str | None, named: Mapping[str, Any]) -> tuple[Settings, Transcripts]:
    """A state's records and settings. Only the limits on a result may differ, and a threshold may only be raised."""
    with Reader(state) as reader, reader.transaction():
        stored, transcripts = reader.settings, reader.transcripts()
    settings = stored.changed(named)
    for name in sorted(named.keys() - _RESULT_LIMITS):
        if getattr(settings, name) != getattr(stored, name):
            raise SettingsError(f"This state has another `{name}`. Leave it out, or change it with `replay`.")
    if until is not None:
        transcripts = records_until(transcripts, until, stored)
    least: dict[str, Any] = {"min_count": stored.min_count, "min_support": View.thresholds(stored).support}
    raised = {name: max(named[name], least[name]) for name in least if named.get(name) is not None}
    return settings.changed(raised), transcripts
