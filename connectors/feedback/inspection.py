"""How an input is understood, as facts for `rulefeed inspect` to show."""

from collections import Counter
from typing import NamedTuple

import numpy as np

from rulefeed.connectors.columns.layout import Layout
from rulefeed.connectors.feedback.notices import Repeats, repeats
from rulefeed.connectors.feedback.problems import report
from rulefeed.connectors.sources import Input, checked, gathered
from rulefeed.connectors.values import discretion
from rulefeed.engine.errors import InputError
from rulefeed.engine.events import Column, Kind
from rulefeed.engine.records import terms
from rulefeed.engine.records.grades import Grading
from rulefeed.engine.settings import Settings


class Inspection(NamedTuple):
    """What the good rows hold, and what would stop a run."""

    layouts: list[tuple[str, Layout]]  # Each with the name of its input.
    kinds: dict[str, int]
    students: int
    courses: int
    terms: dict[str, int]  # The rows of each, earliest first.
    grades: dict[str | None, dict[str, int]]  # The rows of each grade, by band, best first.
    repeats: Repeats
    problems: list[str]


def inspected(inputs: list[Input], settings: Settings) -> Inspection:
    problems = []
    try:
        inputs = checked(inputs, settings, ordered=True)
    except InputError as error:
        problems.append(str(error))
    events = gathered(inputs, settings)
    bad = [each.bad for each in inputs if each.bad.faults]
    problems += [f"Found {report(bad)}"] if bad else []

    rank = dict(zip(events.term.values, terms.known_ranks(events.term.values, settings.term_order), strict=True))
    in_order = sorted(_counts(events.term).items(), key=lambda counted: rank[counted[0]])
    rows_by_term = _discreet(in_order, discretion.showable_terms(events.term, events.student))

    grading = Grading(settings)
    shown = set(events.grade.values)
    if settings.scale == "quantity" or settings.bands:  # Any number may pass for a grade, an id among them.
        shown = discretion.showable(events.grade, events.student, discretion.is_mark)
    by_band: dict[str | None, list[tuple[str, int]]] = {band: [] for band in (*grading.bands, None)}
    for grade, count in Counter(_counts(events.grade)).most_common():
        by_band[grading.band(grade)].append((grade, count))

    kinds = np.bincount(events.kind, minlength=len(Kind))
    return Inspection(
        list(
            {
                (rows.source, str(one)): (rows.source, one) for parsed, rows, *_ in inputs for one in parsed.layouts
            }.values()
        ),
        {kind.name.lower(): int(kinds[kind]) for kind in Kind if kinds[kind]},
        len(_counts(events.student)),
        len(_counts(events.course)),
        rows_by_term,
        {band: _discreet(counts, shown) for band, counts in by_band.items() if counts},
        repeats(events),
        problems,
    )


def _discreet(counts: list[tuple[str, int]], shown: set[str]) -> dict[str, int]:
    """`counts`, with those of the values that may not be shown added up."""
    found = Counter[str]()
    for value, count in counts:
        found[value if value in shown else discretion.HIDDEN] += count
    return dict(found)


def _counts(column: Column) -> dict[str, int]:
    counts = np.bincount(column.codes, minlength=len(column.values)).tolist()
    return {value: count for value, count in zip(column.values, counts, strict=True) if value and count}
