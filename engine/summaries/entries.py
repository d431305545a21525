"""What each attempt adds to the summaries by term, by offering and by standing, and how a batch changes that."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from rulefeed.engine.kernels.arrays import Floats, Longs
from rulefeed.engine.kernels.jit import inner_kernel, kernel, unsigned
from rulefeed.engine.records.attempts import FIRST, FIRST_TAKEN, LAST_TAKEN, NONE, WEAK, Attempts, AttemptTable
from rulefeed.engine.summaries.standing import DEPTHS, STRATA, stratum_of
from rulefeed.engine.summaries.sums import Sums, Table, touch
from rulefeed.engine.summaries.tables import progress
from rulefeed.engine.summaries.tally import row_of

_BITS = 4
_TERMS, _OFFERINGS, _STANDINGS = range(3)
_KEY, _AMOUNTS = range(2)


class ByTable(NamedTuple):
    terms: Sums
    offerings: Sums
    standings: Sums


def count_entries(table: AttemptTable, before: Attempts, after: Attempts, tables: Mapping[str, Table]) -> None:
    """Take these tables from some students' old attempts to their new ones."""
    rows, terms = len(after.term), len(table.ranks)
    most = terms, min(rows, terms * len(table.courses)), rows
    sums = ByTable(*(tables[name].with_room(keys) for name, keys in zip(ByTable._fields, most, strict=True)))
    room = np.empty((2, max(len(before.term), rows), len(sums), 2), np.int64)
    _count(before, after, table.dfw, table.values, room, sums)


@kernel
def _count(before: Attempts, after: Attempts, dfw: int, values: Floats, room: Longs, sums: ByTable) -> None:
    """`room` is for one student's *entries*: by side, row and table, a key and amounts of `_BITS` for each column."""
    for student in range(len(after.starts) - 1):
        old, new = _describe(before, student, dfw, values, room[0]), _describe(after, student, dfw, values, room[1])
        for place in range(len(sums)):
            _add_differences(room[0, :old], room[1, :new], place, sums[place])


@inner_kernel
def _describe(attempts: Attempts, student: int, dfw: int, values: Floats, out: Longs) -> int:
    """The amounts are those of `tables.COLUMNS`. Returns how many rows the student has."""
    start, end = attempts.starts[student], attempts.starts[student + 1]
    points = results = stratum = short_results = 0
    last_term, final_term = NONE, attempts.term[end - 1] if end > start else NONE
    for place in range(end - start):
        row, own = unsigned(start + place), out[place]
        term, marks, is_dated = attempts.term[row], attempts.marks[row], attempts.rank[row] != NONE
        opens_term, last_term = term != last_term, term
        if opens_term:
            stratum, short_results = stratum_of(points, results), results * (results <= DEPTHS[0])
        if is_dated and attempts.points[row] != NONE:
            points, results = points + attempts.points[row], results + 1

        is_first, is_dfw = marks & FIRST != 0, attempts.band[row] == dfw
        is_retake, is_failure = (attempts.band[row] != NONE) & (not is_first), is_first & is_dfw
        is_final, course = is_dated & (term == final_term), np.int64(attempts.course[row]) << 32
        is_pending, is_marked = progress(attempts, row, dfw, values)
        own[_TERMS, _KEY], own[_TERMS, _AMOUNTS] = term, opens_term
        own[_OFFERINGS, _KEY], own[_STANDINGS, _KEY] = course | term, course | term * STRATA + stratum
        own[_OFFERINGS, _AMOUNTS] = (
            _amount(0, is_pending)
            + _amount(1, is_marked)
            + _amount(2, True)
            + _amount(3, is_first)
            + _amount(4, is_failure)
            + _amount(5, is_failure & is_dated & (marks & LAST_TAKEN == 0))
            + _amount(6, is_failure & is_final)
            + _amount(7, (marks & FIRST_TAKEN != 0) & is_dated & (not is_final))
            + _amount(8, is_first & (marks & WEAK != 0))
        )
        own[_STANDINGS, _AMOUNTS] = (
            _amount(0, is_first)
            + _amount(1, is_failure)
            + _amount(2, is_retake)
            + _amount(3, is_retake & is_dfw)
            + _amount(4, is_first * short_results)
        )
    return int(end - start)


@inner_kernel
def _amount(column: int, amount: int | np.bool_) -> np.int64:
    return np.int64(amount) << (column * _BITS)


@inner_kernel
def _add_differences(old: Longs, new: Longs, table: int, sums: Sums) -> None:
    """Rows mostly keep their places, so each is compared with the one that had its place."""
    for place in range(max(len(old), len(new))):
        had, has = place < len(old), place < len(new)
        taken, added = old[place, table, _AMOUNTS] if had else 0, new[place, table, _AMOUNTS] if has else 0
        if had and has and old[place, table, _KEY] != new[place, table, _KEY] and taken:
            _add(sums, old[place, table, _KEY], taken, 0)
            taken = 0
        if taken != added:
            _add(sums, new[place, table, _KEY] if has else old[place, table, _KEY], taken, added)


@inner_kernel
def _add(sums: Sums, key: int, taken: int, added: int) -> None:
    row = row_of(sums.tally, key)
    touch(sums, row)
    own, mask = sums.tally.sums[unsigned(row)], (1 << _BITS) - 1
    for column in range(len(own)):
        own[column] += (added >> column * _BITS & mask) - (taken >> column * _BITS & mask)
