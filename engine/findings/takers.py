"""A course's takers, and the factors that each of them has.

A taker is a student's first result in a course. A *group* is the takers of one course who have one factor, and its key
joins the course with the factor. Two factors make no finding themselves, but serve as yardsticks: `EVERYONE`, and the
term, whose group is an offering.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from rulefeed.engine.findings.fields import Kind
from rulefeed.engine.kernels.arrays import Flags, Ints, Longs, Words, offsets
from rulefeed.engine.kernels.jit import kernel
from rulefeed.engine.lists import entries
from rulefeed.engine.records.attempts import FIRST, FIRST_TAKEN, NONE, WEAK, Attempts, AttemptTable, Shorts
from rulefeed.engine.summaries.changes import Signs, by_course, fingerprints
from rulefeed.engine.summaries.standing import sessions_of, standing_before
from rulefeed.engine.summaries.tally import joined_key

EVERYONE = 0
"""The factor that every taker has. Any other has its kind + 1 above `_BITS` for a course, a term or a value."""

_BITS = 28
_EARLIER, _TOGETHER, _ATTRIBUTE, _SHIFT = (kind + 1 << _BITS for kind in Kind)


def kinds(groups: Longs) -> Ints:
    """The `Kind` of each group's factor; -1 for `EVERYONE`."""
    return (groups.astype(np.int32) >> _BITS) - 1


def subjects(groups: Longs) -> Ints:
    """The course, the term or the attribute's value of each group's factor."""
    return groups.astype(np.int32) & (1 << _BITS) - 1


class Span(NamedTuple):
    """For each taker, the courses from `start` to `end`."""

    courses: Ints
    start: Longs
    end: Longs

    def fingerprints(self) -> Words:
        """They do not depend on the order of the courses."""
        totals = np.append(np.uint64(0), fingerprints(self.courses).cumsum())
        return np.asarray(totals[self.end] - totals[self.start])


class Takers(NamedTuple):
    """The `k`th student has the takers from `starts[k]` to `starts[k + 1]`."""

    starts: Longs
    course: Ints
    term: Ints
    is_dated: Flags
    stratum: Ints
    points: Shorts
    is_dfw: Flags
    earlier: Span  # the courses in which the student's first result was weak, and came in an earlier term
    together: Span  # the courses that the student took for the first time in this term, which may include this one
    attributes: Ints  # a row of values as they stood in this term; 0 is none

    def offerings(self) -> Longs:
        return joined_key(self.course, self.term)

    def traits(self) -> list[np.ndarray]:
        """All that a taker adds to the sums."""
        spans = self.earlier.fingerprints(), self.together.fingerprints()
        return [self.offerings(), self.stratum, self.points, self.is_dfw, *spans, *self.attributes.T]


class Members(NamedTuple):
    """Takers in groups: a row for each factor of each taker. A taker's rows are side by side."""

    group: Longs
    taker: Ints


def attributes_of(table: AttemptTable, students: Ints, attempts: Attempts) -> Ints:
    """For each taker, a row of the attributes' values as they stood in that term."""
    rows, names = attempts.marked(FIRST), dict.fromkeys(entries(table.settings.attributes))
    values = np.zeros((np.count_nonzero(rows), len(names)), np.int32)
    for column, name in enumerate(names):
        holders = students[attempts.holders()[rows]]
        values[:, column] = table.transcripts.profiles.at(name, holders, attempts.rank[rows], table.ranks)
    return values


def takers_of(table: AttemptTable, attempts: Attempts, attributes: Ints) -> Takers:
    sessions, is_first = sessions_of(attempts), attempts.marked(FIRST)
    rows = np.flatnonzero(is_first)
    session = sessions.by_row(np.arange(len(sessions.first)))[rows]

    def span(is_listed: Flags, start: Longs, end: Longs) -> Span:
        places = offsets(is_listed)
        return Span(attempts.course[is_listed], places[start][session], places[end][session])

    is_dated = attempts.rank != NONE
    return Takers(
        np.searchsorted(rows, attempts.starts),
        attempts.course[rows],
        attempts.term[rows],
        is_dated[rows],
        standing_before(attempts, sessions).strata()[session],
        attempts.points[rows],
        attempts.band[rows] == table.dfw,
        span(is_first & attempts.marked(WEAK), sessions.first, sessions.starts[:-1]),
        span(attempts.marked(FIRST_TAKEN) & is_dated, sessions.starts[:-1], sessions.starts[1:]),
        attributes,
    )


def members(takers: Takers, sign: Signs) -> Iterator[Members]:
    """The groups of the takers that have a sign, in chunks of whole courses."""
    earlier, together = takers.earlier, takers.together
    work = 2 + takers.attributes.shape[1] + earlier.end - earlier.start + together.end - together.start
    for rows in by_course(takers.course, np.flatnonzero(sign), work):
        listed = Members(np.empty(most := work[rows].sum(), np.int64), np.empty(most, np.int32))
        size = _list_members(takers, rows, listed)
        yield Members(listed.group[:size], listed.taker[:size])


@kernel
def _list_members(takers: Takers, rows: Longs, out: Members) -> int:
    """Returns the size of `out`. A row is written before it is known to be wanted, which spares a branch."""
    size, earlier, together = 0, takers.earlier, takers.together
    for taker in rows:
        start, course = size, takers.course[taker]
        key = np.int64(course) << 32
        out.group[size], out.group[size + 1] = key | EVERYONE, key | _SHIFT | takers.term[taker]
        size += 1 + takers.is_dated[taker]
        for other in earlier.courses[earlier.start[taker] : earlier.end[taker]]:
            out.group[size] = key | _EARLIER | other
            size += 1
        for other in together.courses[together.start[taker] : together.end[taker]]:
            out.group[size] = key | _TOGETHER | other
            size += other != course
        for value in takers.attributes[taker]:
            out.group[size] = key | _ATTRIBUTE | value
            size += value != 0
        for at in range(start, size):
            out.taker[at] = taker
    return size
