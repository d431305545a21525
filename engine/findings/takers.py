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
    scratch = np.empty((2, courses + 1), np.int32), np.zeros(factor_count(table), bool), np.zeros(courses, np.int16)
    listing = _Listing(table.dfw, table.ranks, offerings.tally.index, signs, is_whole, *scratch)
    rows, factors, done = np.empty(most, TAKER), np.empty(4 * most, np.int32), (0, 0, 0, 0)
    while (done := _list_takers(before, after, listing, rows, factors, done))[0] < len(after.attempts.starts) - 1:
        factors = grown(factors, 2 * len(factors))
    _, size, used, students = done
    starts, members = np.zeros((2, courses + 1), np.int64)
    takers = Takers(np.empty(size, TAKER), starts, members, factors[:used], len(listing.has_factor), students)
    _sort(rows[:size], listing.offerings.keys, takers)
    return takers


def with_signs(takers: Takers, offerings: Offerings, signs: Signs) -> Takers:
    """Those whose offerings have a sign, with their results multiplied by it."""
    rows = takers.rows.take(np.flatnonzero(signs.take(takers.rows["offering"]) != 0))
    rows["result"] *= signs[rows["offering"]]
    starts, members = np.zeros((2, len(takers.starts)), np.int64)
    _sort(
        rows, offerings.tally.keys, chosen := takers._replace(rows=np.empty_like(rows), starts=starts, members=members)
    )
    return chosen


@kernel
def _list_takers(
    before: Side, after: Side, listing: _Listing, rows: NDArray[Any], factors: Ints, done: tuple[int, int, int, int]
) -> tuple[int, int, int, int]:
    """Go through both sides of each student a term at a time, until `factors` is full.

    It takes and gives the students that are done, the rows and the factors that they fill, and `Takers.students`.
    """
    old, new = before.attempts, after.attempts
    for student in range(done[0], len(new.starts) - 1):
        _, size, used, students = done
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
                if used + 2 * room > len(factors):
                    return done
                size, used = _list_term(before, was, old_end, after, now, new_end, listing, rows, size, factors, used)
            was, now = _after_term(old, was, old_end, listing.weak[0]), _after_term(new, now, new_end, listing.weak[1])
        done = student + 1, size, used, students + _has_result(new, student) - _has_result(old, student)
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
    rows: NDArray[Any],
    size: int,
    factors: Ints,
    used: int,
) -> tuple[int, int]:
    """List the takers of one term. Returns how many rows and factors are then in use."""
    old, new, results, first = before.attempts, after.attempts, listing.results, size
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
            size, results[course] = _list(old, row, -result, lost, listing, rows, size), 0
            size = _list(old, row, result, gained, listing, rows, size)
        else:
            size = _list(old, row, -result, had, listing, rows, size)
    for row in range(unsigned(now.row), unsigned(new_end)):
        course = unsigned(new.course[row])
        size, results[course] = _list(new, row, results[course], has, listing, rows, size), 0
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
def _list(
    attempts: Attempts, row: int, result: int, stretch: tuple[int, int], listing: _Listing, out: NDArray[Any], size: int
) -> int:
    if result == 0 or stretch[0] == stretch[1]:
        return size
    taker, offering = out[unsigned(size)], unsigned(found_row(listing.offerings, offering_key(attempts, row)))
    taker["offering"], taker["result"] = offering, listing.signs[offering] * result
    taker["start"], taker["end"] = stretch
    return size + int(listing.signs[offering] != 0)


@kernel
def _sort(rows: NDArray[Any], offerings: Longs, out: Takers) -> None:
    """By counting. `offerings` has their keys. The `starts` and `members` of `out` begin as 0."""
    for taker in rows:
        course = offerings[unsigned(taker["offering"])] >> 32
        out.starts[unsigned(course)] += 1
        out.members[unsigned(course + 1)] += taker["end"] - taker["start"]
    for course in range(1, len(out.starts)):
        out.starts[course] += out.starts[course - 1]
        out.members[course] += out.members[course - 1]
    for at in range(len(rows) - 1, -1, -1):
        own = unsigned(offerings[unsigned(rows[at]["offering"])] >> 32)
        out.starts[own] -= 1
        out.rows[unsigned(out.starts[own])] = rows[at]
