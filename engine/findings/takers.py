"""A course's takers, and the factors that each of them has.

A taker is a student's first result in a course. A *group* is the takers of one course who have one factor, and its key
joins the course with the factor. Two factors serve as yardsticks too: `EVERYONE`, and the term, whose group is an
offering.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rulefeed.engine.findings.fields import Kind
from rulefeed.engine.kernels.arrays import Flags, Ints, Longs
from rulefeed.engine.kernels.jit import inner_kernel, kernel, prefetch
from rulefeed.engine.lists import entries
from rulefeed.engine.records.attempts import FIRST, FIRST_TAKEN, NONE, WEAK, Attempts, AttemptTable, Shorts
from rulefeed.engine.summaries.changes import Signs, by_course
from rulefeed.engine.summaries.standing import stratum_of
from rulefeed.engine.summaries.tally import joined_key

EVERYONE = 0
"""The factor that every taker has. Any other has its kind + 1 above `_BITS` for a course, a term or a value."""

_BITS = 28
_EARLIER, _TOGETHER, _ATTRIBUTE, _SHIFT = (kind + 1 << _BITS for kind in Kind)
_AHEAD = 6  # Takers of one course lie far apart in memory, so each is asked for this many turns before it is needed.

TAKER = np.dtype(
    [
        ("course", np.int32),
        ("term", np.int32),
        ("earlier_start", np.int32),  # in `Takers.earlier`
        ("earlier_end", np.int32),
        ("together_start", np.int32),  # in `Takers.together`
        ("together_end", np.int32),
        ("stratum", np.int8),
        ("points", np.int8),
        ("is_dfw", np.bool_),
        ("is_dated", np.bool_),
        ("groups", np.int32),  # the most that it is in
    ]
)


class Takers(NamedTuple):
    """The `k`th student has the `rows` from `starts[k]` to `starts[k + 1]`."""

    starts: Longs
    rows: NDArray[Any]  # of `TAKER`
    earlier: Ints  # the courses in which a student's first result was weak, in order of time
    together: Ints  # the courses that a student took for the first time, in order of time
    attributes: Ints  # for each taker a row of values, as they stood in that term; 0 is none
    fingerprints: Longs  # for each taker, 64 bits that stand for all that it adds to the sums, but for its attributes

    def offerings(self) -> Longs:
        return joined_key(self.rows["course"], self.rows["term"])


class Members(NamedTuple):
    """Takers in groups: a row for each factor of each taker. A taker's rows are side by side, `EVERYONE` first."""

    group: Longs
    result: Shorts  # as `unpacked` reads it; negative to take the member away


def kinds(groups: Longs) -> Ints:
    """The `Kind` of each group's factor; -1 for `EVERYONE`."""
    return (groups.astype(np.int32) >> _BITS) - 1


@inner_kernel
def kind_of(group: int) -> int:
    return (group >> _BITS & 0xF) - 1


def subjects(groups: Longs) -> Ints:
    """The course, the term or the attribute's value of each group's factor."""
    return groups.astype(np.int32) & (1 << _BITS) - 1


@inner_kernel
def unpacked(result: int) -> tuple[int, int, int, int]:
    """The sign, the stratum, the points and the DFW of a member's result."""
    bits = abs(result) - 1
    return 1 if result > 0 else -1, bits >> 7, bits >> 1 & 63, bits & 1


def are_dfw(results: Shorts) -> Flags:
    return np.asarray(results % 2 == 0)


def attributes_of(table: AttemptTable, students: Ints, attempts: Attempts) -> Ints:
    """For each taker, a row of the attributes' values as they stood in that term."""
    rows, names = attempts.marked(FIRST), dict.fromkeys(entries(table.settings.attributes))
    values = np.zeros((np.count_nonzero(rows), len(names)), np.int32)
    for column, name in enumerate(names):
        holders = students[attempts.holders()[rows]]
        values[:, column] = table.transcripts.profiles.at(name, holders, attempts.rank[rows], table.ranks)
    return values


def takers_of(table: AttemptTable, attempts: Attempts, attributes: Ints) -> Takers:
    size, starts = np.count_nonzero(attempts.marked(FIRST)), np.zeros(len(attempts.starts), np.int64)
    earlier, together = np.empty(size, np.int32), np.empty(len(attempts.course), np.int32)
    takers = Takers(starts, np.empty(size, TAKER), earlier, together, attributes, np.empty(size, np.int64))
    _list_takers(attempts, table.dfw, takers)
    return takers


def members(takers: Takers, sign: Signs) -> Iterator[Members]:
    """The groups of the takers that have a sign, in chunks."""
    work = takers.rows["groups"]
    for rows in by_course(takers.rows["course"], np.flatnonzero(sign), work):
        listed = Members(np.empty(most := work[rows].sum(), np.int64), np.empty(most, np.int16))
        size = _list_members(takers, rows, sign[rows], listed)
        yield Members(listed.group[:size], listed.result[:size])


@kernel
def _list_takers(attempts: Attempts, dfw: int, out: Takers) -> None:
    """It goes through each student a term at a time. A term's results count only for the terms after it."""
    size = weak = taken = 0
    for student in range(len(attempts.starts) - 1):
        row, last, first_weak = attempts.starts[student], attempts.starts[student + 1], weak
        points = results = weak_print = 0
        while row < last:
            end, first_taken, is_dated, taken_print = row, taken, attempts.rank[row] != NONE, 0
            while end < last and attempts.term[end] == attempts.term[row]:
                if is_dated and attempts.marks[end] & FIRST_TAKEN:
                    out.together[taken], taken = attempts.course[end], taken + 1
                    taken_print += scrambled(_TOGETHER | attempts.course[end])
                end += 1
            stratum, past_weak, past_print = stratum_of(points, results), weak, weak_print
            for own in range(row, end):
                if attempts.marks[own] & FIRST:
                    taker = out.rows[size]
                    taker["course"], taker["term"], taker["is_dated"] = (
                        attempts.course[own],
                        attempts.term[own],
                        is_dated,
                    )
                    taker["earlier_start"], taker["earlier_end"] = first_weak, past_weak
                    taker["together_start"], taker["together_end"] = first_taken, taken
                    taker["stratum"], taker["points"] = stratum, attempts.points[own]
                    taker["is_dfw"] = attempts.band[own] == dfw
                    taker["groups"] = 2 + out.attributes.shape[1] + past_weak - first_weak + taken - first_taken
                    offering = np.int64(attempts.course[own]) << 32 | attempts.term[own]
                    out.fingerprints[size] = scrambled(scrambled(offering) + _packed(taker)) + past_print + taken_print
                    size += 1
                    if is_dated and attempts.marks[own] & WEAK:
                        out.earlier[weak], weak = attempts.course[own], weak + 1
                        weak_print += scrambled(_EARLIER | attempts.course[own])
                if is_dated and attempts.points[own] != NONE:
                    points, results = points + attempts.points[own], results + 1
            row = end
        out.starts[student + 1] = size


@inner_kernel
def _packed(taker: Any) -> int:
    return int(1 + (np.int64(taker["stratum"]) << 7 | taker["points"] << 1 | taker["is_dfw"]))


@kernel
def _list_members(takers: Takers, rows: Longs, signs: Signs, out: Members) -> int:
    """Returns the size of `out`. A row is written before it is known to be wanted, which spares a branch."""
    size = 0
    for at, row in enumerate(rows):
        if at + 2 * _AHEAD < len(rows):
            prefetch(takers.rows[rows[at + 2 * _AHEAD] :])
            prefetch(takers.earlier[takers.rows[rows[at + _AHEAD]]["earlier_start"] :])
            prefetch(takers.together[takers.rows[rows[at + _AHEAD]]["together_start"] :])
        start, taker = size, takers.rows[row]
        key = np.int64(taker["course"]) << 32
        out.group[size], out.group[size + 1] = key | EVERYONE, key | _SHIFT | taker["term"]
        size += 1 + taker["is_dated"]
        for other in takers.earlier[taker["earlier_start"] : taker["earlier_end"]]:
            out.group[size] = key | _EARLIER | other
            size += 1
        for other in takers.together[taker["together_start"] : taker["together_end"]]:
            out.group[size] = key | _TOGETHER | other
            size += other != taker["course"]
        for column in range(takers.attributes.shape[1]):
            out.group[size] = key | _ATTRIBUTE | takers.attributes[row, column]
            size += takers.attributes[row, column] != 0
        result = signs[at] * _packed(taker)
        for member in range(start, size):
            out.result[member] = result
    return size


@inner_kernel
def scrambled(number: int) -> int:
    """SplitMix64: every bit of the result depends on every bit of the number."""
    word = np.uint64(number) + np.uint64(0x9E3779B97F4A7C15)
    word = (word ^ (word >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    word = (word ^ (word >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return int(np.int64(word ^ (word >> np.uint64(31))))
