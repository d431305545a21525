"""What a person should know about how their input was read."""

import logging
import math
import shlex
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import lru_cache
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from rulefeed.connectors.columns.layout import Layout
from rulefeed.connectors.columns.names import catalogue, matching, plain
from rulefeed.connectors.reading import Reading
from rulefeed.connectors.values import cells, discretion
from rulefeed.engine.events import Events, Kind
from rulefeed.engine.lists import entries
from rulefeed.engine.records import term_labels, terms
from rulefeed.engine.records.grades import Grading
from rulefeed.engine.settings import Settings
from rulefeed.engine.views.membership import Membership
from rulefeed.engine.views.taxonomy import Taxonomy

log = logging.getLogger("rulefeed")

_MOST_TERMS = 40


class Repeats(NamedTuple):
    rows: int  # Transcript rows whose attempt an earlier row has too.
    regraded: int  # Attempts to which rows give different grades.


class Survey(NamedTuple):
    """What some students' events hold that may call for a warning."""

    courses: set[str]
    grades: set[str]
    attributes: set[str]
    regraded: int
    termless: int  # Rows with no term, where others have one.
    rows: int  # Transcript rows, as against events with a type.

    def merged(self, other: "Survey") -> "Survey":
        """This survey together with one of other students."""
        names = self.courses | other.courses, self.grades | other.grades, self.attributes | other.attributes
        return Survey(*names, self.regraded + other.regraded, self.termless + other.termless, self.rows + other.rows)


def tell_layouts(source: str, layouts: Iterable[Layout]) -> None:
    """Say which columns were chosen, unless their names say it, and which unread ones may matter."""
    for layout in list({str(layout): layout for layout in layouts}.values())[:3]:
        if layout.unread or layout.gradebook or any(names != (role,) for role, names in layout.columns.items()):
            log.info("%s: reading %s.", source, layout)
        if layout.recalled:
            filters = " ".join(f"--where {shlex.quote(pair)}" for pair in layout.recalled)
            log.info("%s: keeping only the rows that pass %s, which this state remembers.", source, filters)
        for name, role in _unread_roles(layout):
            _warn_unread(source, name, role)


def tell_stream(layouts: Iterable[Layout]) -> None:
    """Of a stream's batches, say only which unread fields may matter, and each once."""
    for layout in layouts:
        for name, role in _unread_roles(layout):
            _warn_unread_once("the events", name, role)
        for name in matching(catalogue()["institution"], layout.institutions):
            if len(layout.where.get(name, ())) != 1:
                _warn_of_institutions(name, "+".join(layout.columns["student"]))


def tell_terms(events: Events, settings: Settings) -> None:
    """Say in which order the terms were put, since no spelling can prove that it is the institution's own."""
    rank = dict(zip(events.term.values, terms.known_ranks(events.term.values, settings.term_order), strict=True))
    ordered = sorted((term for term in rank if rank[term] >= 0), key=rank.__getitem__)
    if len(ordered) < 2:
        return
    shown = discretion.showable_terms(events.term, events.student)
    spelt = (term_labels.displayed(term) if term in shown else discretion.HIDDEN for term in ordered)
    names = [name for name, _ in groupby(spelt)]
    if len(names) > _MOST_TERMS:
        names[_MOST_TERMS // 2 : -_MOST_TERMS // 2] = [f"({len(names) - _MOST_TERMS:,} more)"]
    log.info(
        "Terms in order: %s.%s",
        ", ".join(names),
        "" if settings.term_order else " If that is wrong, give `terms` FILE.",
    )


def tell_if_none_match(reading: Reading, events: int) -> None:
    if reading.where and not events:
        log.warning("No row passes --where.")


def _unread_roles(layout: Layout) -> Iterator[tuple[str, str]]:
    """The unread columns whose names suggest a status, a type or a person's role, each with that word."""
    for name in layout.unread if not layout.preset else ():
        role = "status" if plain(name).endswith("status") else plain(name)
        if role in ("status", "type", "role") and role not in layout.columns:
            yield name, role


def _warn_unread(source: str, name: str, role: str) -> None:
    remedy = f"If it marks drops, add --column {shlex.quote(f'{role}={name}')}"
    if role == "role":
        remedy = f"If it marks teachers, name the students' role, as in --where {shlex.quote(f'{name}=student')}"
    log.warning(
        "%s: the column %r is not read, so every row counts as an enrolment. %s; if not, --ignore %s.",
        *(source, name, remedy, shlex.quote(name)),
    )


_warn_unread_once = lru_cache(maxsize=256)(_warn_unread)


@lru_cache(maxsize=256)
def _warn_of_institutions(name: str, student: str) -> None:
    """A whole input is refused if its ids do recur. A stream shows too little of itself at a time."""
    log.warning(
        "the events: the field %r is not part of the student's id. If two institutions use the same ids, "
        "add --column %s; if not, --ignore %s.",
        *(name, shlex.quote(f"student={name}+{student}"), shlex.quote(name)),
    )


def survey(events: Events) -> Survey:
    """Look the events over. Their columns must list each value once."""
    termless = 0
    if "" in events.term.values and len(events.term.values) > 1:
        termless = int(((events.term.codes == events.term.values.index("")) & (events.kind <= Kind.GRADE)).sum())
    pairs = events.section.take(events.kind == Kind.PROFILE.value).values
    names = set(events.course.values), set(events.grade.values), {pair.partition("=")[0] for pair in pairs}
    return Survey(*names, repeats(events).regraded, termless, int(np.count_nonzero(events.kind == Kind.ROW.value)))


def tell_doubts(
    found: Survey,
    spellings: Iterable[Any],
    settings: Settings,
    students: Iterable[str] = (),
    stored: Settings | None = None,
) -> None:
    """Warn of what was read without fault, but perhaps not as it was meant. No course like `students` is named."""
    merged = _merged(spellings, settings)
    merged = {course: merged[course] for course in discretion.unlike_ids(merged, students)}
    if merged:
        course, written = next(iter(merged.items()))
        log.warning(
            "%s are read as one course, %s%s. To keep them apart, use --case-sensitive.",
            " and ".join(map(repr, written[:3])),
            course,
            f", and likewise for {len(merged) - 1:,} more" if len(merged) > 1 else "",
        )
    if found.regraded:
        log.warning("Rows give different grades to %s attempt(s). The later row wins.", f"{found.regraded:,}")
    if found.termless:
        log.warning("%s row(s) have no term, so they are neither earlier nor later.", f"{found.termless:,}")
    if found.rows:  # A few events are not expected to have all that a state's settings name.
        _tell_unknown_names(found, settings, stored)
    if settings.scale == "percent":
        numbers = [value for value in map(Grading(settings).value, found.grades) if value is not None]
        if numbers and max(numbers) <= 10:
            log.warning("No grade is above 10. Is --scale percent right?")


def repeats(events: Events) -> Repeats:
    """Count the attempts that transcript rows repeat. The events must list each value once."""
    rows = events.kind == Kind.ROW.value
    ordered = _attempts(events) if rows.all() else _attempts(events)[rows]
    ordered.sort()
    again = ordered[1:][ordered[1:] == ordered[:-1]]
    if not again.size:
        return Repeats(0, 0)
    spelt = [grade.upper() for grade in events.grade.values]
    graded = pl.DataFrame({"attempt": _attempts(events), "grade": pl.Series(spelt).gather(events.grade.codes)})
    graded = graded.filter(pl.Series(rows), pl.col("attempt").is_in(pl.Series(again).implode()), pl.col("grade") != "")
    return Repeats(again.size, graded.unique().group_by("attempt").len().filter(pl.col("len") > 1).height)


def _attempts(events: Events) -> Any:
    """A number for each event's student, course and term. It is narrow if it can be, since those sort faster."""
    columns = events.student, events.course, events.term
    is_narrow = math.prod(len(column.values) for column in columns) < 2**31
    attempt: Any = events.student.codes.astype(np.int32 if is_narrow else np.int64)
    for column in columns[1:]:
        attempt *= len(column.values)
        attempt += column.codes
    return attempt


def _tell_unknown_names(found: Survey, settings: Settings, stored: Settings | None) -> None:
    """Warn of names in the settings that the input lacks. That is no fault, since a later input may have them.

    A setting that a state has `stored` was looked at with the input that brought it.
    """
    taxonomy, unknown = Taxonomy(settings), {}
    if settings.taxonomy:
        unknown["taxonomy"] = taxonomy.unknown(found.courses)
    if settings.membership:
        unknown["membership"] = sorted(Membership(settings).own.keys() - taxonomy.reached(found.courses))
    if settings.attributes:
        unknown["attributes"] = [name for name in entries(settings.attributes) if name not in found.attributes]
    for setting, names in unknown.items():
        if names and getattr(settings, setting) != getattr(stored, setting, None):
            listed = ", ".join(map(repr, names[:5])) + (f" and {len(names) - 5:,} more" if len(names) > 5 else "")
            log.warning("`%s` names what this input does not have: %s. Check the spelling.", setting, listed)


def _merged(spellings: Iterable[Any], settings: Settings) -> dict[str, list[str]]:
    """The courses that were written in more than one way, with those ways."""
    course_of = cells.cleaners(settings).course
    given: dict[str, list[Any]] = {}
    for spelling in spellings:
        with suppress(cells.BadValue):
            given.setdefault(course_of(spelling), []).append(spelling)
    written = {course: dict.fromkeys(map(cells.course_as_written, each)) for course, each in given.items() if each[1:]}
    return {course: list(names) for course, names in written.items() if len(names) > 1}
