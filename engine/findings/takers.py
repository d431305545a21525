"""Takers with their factors, and how a batch changes them. A taker is a student's first result in a course."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rulefeed.engine.findings.factors import ATTRIBUTE, EARLIER, EVERYONE, KINDS, SHIFT, TOGETHER, factor_count, packed
from rulefeed.engine.findings.offerings import Offerings, offering_key
from rulefeed.engine.kernels.arrays import Flags, Ints, Longs, grown
from rulefeed.engine.kernels.jit import inner_kernel, kernel, unsigned
from rulefeed.engine.lists import entries
from rulefeed.engine.records.attempts import FIRST, FIRST_TAKEN, NONE, WEAK, Attempts, AttemptTable, Shorts
from rulefeed.engine.summaries.changes import Signs, without_rows
from rulefeed.engine.summaries.standing import stratum_of
from rulefeed.engine.summaries.tally import Index, found_row

TAKER = np.dtype([("offering", np.int32), ("start", np.int32), ("end", np.int32), ("result", np.int32)])
"""Its signed result is to be added to the groups of the `factors` from `start` to `end`."""


class Takers(NamedTuple):
    """Course `c` has the `rows` from `starts[c]` to `starts[c + 1]`, in the order of their students."""

    rows: NDArray[Any]  # of `TAKER`
    starts: Longs
    members: Longs  # by course: how many factors the takers of the courses before it have in all
    factors: Ints  # A student's takers of one term share theirs, so a taker's own course may be among them.
    factor_count: int
    students: int  # by how many those who have any result have grown


class Side(NamedTuple):
    """Some students before a batch, or after it."""

    attempts: Attempts
    attributes: Ints  # by attempt, a row of values as they stood in that term; 0 is none


class _Listing(NamedTuple):
    """What the kernel goes by, and works in."""

    dfw: int
    ranks: Ints
    offerings: Index
    signs: Signs  # by offering
    is_listed_whole: Flags  # by course
    weak: Ints  # for each side, the factors of the student's weak results so far
    has_factor: Flags  # by factor; all False between uses
    results: Shorts  # by course; all 0 between terms
    rows: NDArray[Any]  # room for the takers, in the order of their students
    factors: Ints  # and for their factors


class _Done(NamedTuple):
    """The students who have been listed, the rows and the factors that they fill, and `Takers.students`."""

    students: int = 0
    rows: int = 0
    factors: int = 0
    with_results: int = 0


class _Past(NamedTuple):
    """What a student's rows before `row` add up to."""

    row: int
    points: int
    results: int
    weak: int


def side_of(table: AttemptTable, students: Ints, attempts: Attempts) -> Side:
    names = dict.fromkeys(entries(table.settings.attributes))
    values = np.zeros((len(attempts.course), len(names)), np.int32)
    for column, name in enumerate(names):
        values[:, column] = table.transcripts.profiles.at(
            name, students[attempts.holders()], attempts.rank, table.ranks
        )
    return Side(attempts, values)


def takers_of(table: AttemptTable, side: Side, offerings: Offerings, signs: Signs) -> Takers:
    """Those whose offerings have a sign, with that sign."""
    nobody = Side(without_rows(side.attempts), side.attributes[:0])
    return changed_takers(table, nobody, side, offerings, signs, np.zeros(0, np.int64))


def changed_takers(
    table: AttemptTable, before: Side, after: Side, offerings: Offerings, signs: Signs, whole: Longs
) -> Takers:
    """What takes the sums from one side to the other, in the offerings that have a sign.

    A taker whose result is the same on both sides is listed with only the factors that it has lost or gained. In the
    courses that `whole` names, it is taken away and added again with all of them.
    """
    courses, most = len(table.courses), len(before.attributes) + len(after.attributes)
    (is_whole := np.zeros(courses, bool))[whole] = True
    listing = _Listing(
        dfw=table.dfw,
        ranks=table.ranks,
        offerings=offerings.tally.index,
        signs=signs,
        is_listed_whole=is_whole,
        weak=np.empty((2, courses + 1), np.int32),
        has_factor=np.zeros(factor_count(table), bool),
        results=np.zeros(courses, np.int16),
        rows=np.empty(most, TAKER),
        factors=np.empty(4 * most, np.int32),
    )
    done = _Done()
    while (done := _list_takers(before, after, listing, done)).students < len(after.attempts.starts) - 1:
        listing = listing._replace(factors=grown(listing.factors, 2 * len(listing.factors)))
    by_course = _by_course(listing.rows[: done.rows], offerings, courses)
    return Takers(*by_course, listing.factors[: done.factors], len(listing.has_factor), done.with_results)


def with_signs(takers: Takers, offerings: Offerings, signs: Signs) -> Takers:
    """Those whose offerings have a sign, with their results multiplied by it."""
    rows = takers.rows.take(np.flatnonzero(signs.take(takers.rows["offering"]) != 0))
    rows["result"] *= signs[rows["offering"]]
    return Takers(*_by_course(rows, offerings, len(takers.starts) - 1), takers.factors, takers.factor_count, 0)


def _by_course(rows: NDArray[Any], offerings: Offerings, courses: int) -> tuple[NDArray[Any], Longs, Longs]:
    """The first three fields of `Takers`."""
    ordered, (starts, members) = np.empty_like(rows), np.zeros((2, courses + 1), np.int64)
    _sort(rows, offerings.tally.index.keys, ordered, starts, members)
    return ordered, starts, members


@kernel
def _list_takers(before: Side, after: Side, listing: _Listing, done: _Done) -> _Done:
    """Go through both sides of each student a term at a time, until there is no room for a student's factors."""
    old, new = before.attempts, after.attempts
    for student in range(done.students, len(new.starts) - 1):
        size, used = done.rows, done.factors
        was, now = _Past(old.starts[student], 0, 0, 0), _Past(new.starts[student], 0, 0, 0)
        old_last, new_last = old.starts[student + 1], new.starts[student + 1]
        alike = _leading_alike(before, after, student)
        while was.row < old_last or now.row < new_last:
            is_old_next = now.row == new_last or (
                was.row < old_last and listing.ranks[old.term[was.row]] < listing.ranks[new.term[now.row]]
            )
            term = old.term[was.row] if is_old_next else new.term[now.row]
            old_end, new_end = _term_end(old, was.row, old_last, term), _term_end(new, now.row, new_last, term)
            if max(old_end - old.starts[student], new_end - new.starts[student]) > alike:
                room = was.weak + now.weak + old_end - was.row + new_end - now.row + 2 * (3 + after.attributes.shape[1])
                if used + 2 * room > len(listing.factors):
                    return done
                size, used = _list_term(before, was, old_end, after, now, new_end, listing, size, used)
            was, now = _after_term(old, was, old_end, listing.weak[0]), _after_term(new, now, new_end, listing.weak[1])
        done = _Done(student + 1, size, used, done.with_results + _has_result(new, student) - _has_result(old, student))
    return done


@inner_kernel
def _leading_alike(before: Side, after: Side, student: int) -> int:
    """How many rows a student's two sides begin with that are the same."""
    old, new = before.attempts, after.attempts
    most = min(old.starts[student + 1] - old.starts[student], new.starts[student + 1] - new.starts[student])
    for place in range(most):
        was, now = unsigned(old.starts[student] + place), unsigned(new.starts[student] + place)
        differs = (old.course[was] ^ new.course[now]) | (old.term[was] ^ new.term[now])
        differs |= (old.grade[was] ^ new.grade[now]) | (old.marks[was] ^ new.marks[now]) & (FIRST | FIRST_TAKEN)
        for column in range(after.attributes.shape[1]):
            differs |= before.attributes[was, column] ^ after.attributes[now, column]
        if differs:
            return place
    return int(most)


@inner_kernel
def _has_result(attempts: Attempts, student: int) -> int:
    for row in range(attempts.starts[student], attempts.starts[student + 1]):
        if attempts.marks[row] & FIRST:
            return 1
    return 0


@inner_kernel
def _term_end(attempts: Attempts, row: int, last: int, term: int) -> int:
    while row < last and attempts.term[unsigned(row)] == term:
        row += 1
    return row


@inner_kernel
def _after_term(attempts: Attempts, past: _Past, end: int, weak_factors: Ints) -> _Past:
    """A term's results count only for the terms after it, and those with no term for none."""
    _, points, results, weak = past
    for row in range(unsigned(past.row), unsigned(end)):
        counts = (attempts.rank[row] != NONE) & (attempts.points[row] != NONE)
        points, results = points + counts * attempts.points[row], results + counts
        weak_factors[unsigned(weak)] = KINDS * attempts.course[row] + EARLIER
        weak += counts & (attempts.marks[row] & (FIRST | WEAK) == FIRST | WEAK)
    return _Past(end, points, results, weak)


@inner_kernel
def _list_term(
    before: Side,
    was: _Past,
    old_end: int,
    after: Side,
    now: _Past,
    new_end: int,
    listing: _Listing,
    size: int,
    used: int,
) -> tuple[int, int]:
    """List the takers of one term. It takes and gives how many rows and factors are in use."""
    old, new, results, factors, first = before.attempts, after.attempts, listing.results, listing.factors, size
    had = used, _list_factors(before, was, old_end, listing.weak[0], factors, used)
    has = had[1], _list_factors(after, now, new_end, listing.weak[1], factors, had[1])
    lost = gained = has[1], has[1]
    if was.row < old_end and now.row < new_end:
        lost = _list_missing(had, has, listing.has_factor, factors, has[1])
        gained = _list_missing(has, had, listing.has_factor, factors, lost[1])

    stratum = stratum_of(now.points, now.results)
    for row in range(unsigned(now.row), unsigned(new_end)):
        results[unsigned(new.course[row])] = _result(new, row, stratum, listing.dfw)
    for row in range(unsigned(was.row), unsigned(old_end)):
        course, result = old.course[row], _result(old, row, stratum_of(was.points, was.results), listing.dfw)
        if result == results[course] and not (listing.is_listed_whole[course] and gained[1] > lost[0]):
            size, results[course] = _list(old, row, -result, lost, listing, size), 0
            size = _list(old, row, result, gained, listing, size)
        else:
            size = _list(old, row, -result, had, listing, size)
    for row in range(unsigned(now.row), unsigned(new_end)):
        course = unsigned(new.course[row])
        size, results[course] = _list(new, row, results[course], has, listing, size), 0
    return size, gained[1] if size > first else used


@inner_kernel
def _list_factors(side: Side, past: _Past, end: int, weak_factors: Ints, out: Ints, size: int) -> int:
    """Those of a term's takers. One is written before it is known to be wanted, which spares a branch."""
    attempts, row = side.attempts, past.row
    if row == end:
        return size
    out[size], size = EVERYONE, size + 1
    for column in range(side.attributes.shape[1]):
        out[size] = KINDS * side.attributes[row, column] + ATTRIBUTE
        size += side.attributes[row, column] != 0
    if attempts.rank[row] != NONE:
        out[size], size = KINDS * attempts.term[row] + SHIFT, size + 1
        for place in range(past.weak):
            out[unsigned(size + place)] = weak_factors[place]
        size += past.weak
        for own in range(unsigned(row), unsigned(end)):
            out[unsigned(size)] = KINDS * attempts.course[own] + TOGETHER
            size += attempts.marks[own] & FIRST_TAKEN != 0
    return size


@inner_kernel
def _list_missing(
    these: tuple[int, int], others: tuple[int, int], has_factor: Flags, factors: Ints, start: int
) -> tuple[int, int]:
    """From `start` on, list the factors of one stretch that another lacks. Returns their own stretch."""
    for at in range(others[0], others[1]):
        has_factor[factors[at]] = True
    end = start
    for at in range(these[0], these[1]):
        factors[end] = factors[at]
        end += not has_factor[factors[at]]
    for at in range(others[0], others[1]):
        has_factor[factors[at]] = False
    return start, end


@inner_kernel
def _result(attempts: Attempts, row: int, stratum: int, dfw: int) -> int:
    """0 if the row is no taker."""
    return packed(stratum, attempts.points[row], attempts.band[row] == dfw) * int(attempts.marks[row] & FIRST != 0)


@inner_kernel
def _list(attempts: Attempts, row: int, result: int, stretch: tuple[int, int], listing: _Listing, size: int) -> int:
    """List a taker with a stretch of the factors, unless that would add nothing. Returns how many there then are."""
    if result == 0 or stretch[0] == stretch[1]:
        return size
    taker, offering = listing.rows[unsigned(size)], unsigned(found_row(listing.offerings, offering_key(attempts, row)))
    taker["offering"], taker["result"] = offering, listing.signs[offering] * result
    taker["start"], taker["end"] = stretch
    return size + int(listing.signs[offering] != 0)


@kernel
def _sort(rows: NDArray[Any], offerings: Longs, out: NDArray[Any], starts: Longs, members: Longs) -> None:
    """By counting. `offerings` has their keys, and `starts` and `members` begin as 0."""
    for taker in rows:
        course = offerings[unsigned(taker["offering"])] >> 32
        starts[unsigned(course)] += 1
        members[unsigned(course + 1)] += taker["end"] - taker["start"]
    for course in range(1, len(starts)):
        starts[course] += starts[course - 1]
        members[course] += members[course - 1]
    for at in range(len(rows) - 1, -1, -1):
        own = unsigned(offerings[unsigned(rows[at]["offering"])] >> 32)
        starts[own] -= 1
        out[unsigned(starts[own])] = rows[at]
