"""Which events the records cannot take."""

from bisect import bisect_left

import numpy as np

from rulefeed.engine.errors import InputError, RefusedEvents
from rulefeed.engine.events import Column, Events, Kind
from rulefeed.engine.records.courses import MAX_COURSES
from rulefeed.engine.records.profiles import MAX_ATTRIBUTES
from rulefeed.engine.records.transcripts import Transcripts
from rulefeed.engine.views.base import View


def check(events: Events, transcripts: Transcripts, views: list[View]) -> None:
    """Refuse, before anything changes, events whose new names the records cannot take."""
    courses, known = transcripts.courses, transcripts.terms
    new = [name for name in dict.fromkeys(events.course.values) if name not in courses]
    if surplus := new[max(MAX_COURSES + 1 - len(courses), 0) :]:
        raise _refused(events.course, surplus, f"a state holds {MAX_COURSES:,} courses at most. Check the column")
    _check_attributes(events, transcripts)
    new = [name for name in dict.fromkeys(events.term.values) if name not in known]
    if new and (reason := _unordered(views, [*known, *new])):
        first = bisect_left(range(len(new)), True, key=lambda n: bool(_unordered(views, [*known, *new[: n + 1]])))
        raise _refused(events.term, [new[first]], reason)


def _check_attributes(events: Events, transcripts: Transcripts) -> None:
    if (is_profile := events.kind == Kind.PROFILE).any():
        pairs = events.section.take(is_profile).values
        names = [*dict.fromkeys([*transcripts.profiles.columns, *(pair.partition("=")[0] for pair in pairs)])]
        if surplus := set(names[MAX_ATTRIBUTES:]):
            refused = [pair for pair in pairs if pair.partition("=")[0] in surplus]
            raise _refused(events.section, refused, f"a state holds {MAX_ATTRIBUTES} attributes at most. Send fewer")


def _unordered(views: list[View], terms: list[str]) -> str | None:
    """Why a view cannot order these terms, if one needs to and cannot."""
    try:
        for view in views:
            view.choice.ranks(terms)
    except InputError as error:
        return str(error).rstrip(".")
    return None


def _refused(column: Column, names: list[str], reason: str) -> RefusedEvents:
    return RefusedEvents(np.flatnonzero(np.isin(column.values, names)[column.codes]), reason)
