"""What each attempt adds to the summaries by term, by offering and by standing, and how a batch changes that."""

from typing import NamedTuple

import numpy as np

from rulefeed.engine.kernels.arrays import Flags, Ints, Longs
from rulefeed.engine.kernels.jit import inner_kernel, kernel
from rulefeed.engine.records.attempts import FIRST, FIRST_TAKEN, LAST_TAKEN, NONE, WEAK, Attempts, AttemptTable
from rulefeed.engine.summaries.standing import DEPTHS, STRATA, stratum_of
from rulefeed.engine.summaries.tables import progress

_BITS = 4


class Entries(NamedTuple):
    """For each attempt, a key of one summary and the amounts that it adds there: `_BITS` for each column, in order."""

    keys: Longs
    amounts: Longs


class ByTable(NamedTuple):
    terms: Entries
    offerings: Entries
    standings: Entries


def entries_of(table: AttemptTable, attempts: Attempts) -> ByTable:
    found = ByTable(
        *(Entries(*columns) for columns in np.empty((len(ByTable._fields), 2, len(attempts.term)), np.int64))
    )
    _describe(attempts, *progress(table, attempts), table.dfw, found)
    return found


def differences(
    before: Entries, old_starts: Longs, after: Entries, new_starts: Longs, columns: int
) -> tuple[Longs, Ints]:
    """Keys, and a row of amounts for each, that take the sums from some students' old entries to their new ones."""
    most = len(before.keys) + len(after.keys)
    keys, amounts = np.empty(most, np.int64), np.empty((most, columns), np.int32)
    size = _list_differences(before, old_starts, after, new_starts, keys, amounts)
    return keys[:size], amounts[:size]


@kernel
def _describe(attempts: Attempts, is_pending: Flags, is_marked: Flags, dfw: int, out: ByTable) -> None:
    """The amounts are those of `tables.COLUMNS`. A student's rows are in order of time, after those with no term."""
    for student in range(len(attempts.starts) - 1):
        start, end = attempts.starts[student], attempts.starts[student + 1]
        points = results = stratum = short_results = 0
        for row in range(start, end):
            term, marks, is_dated = attempts.term[row], attempts.marks[row], attempts.rank[row] != NONE
            opens_term = row == start or term != attempts.term[row - 1]
            if opens_term:
                stratum, short_results = stratum_of(points, results), results * (results <= DEPTHS[0])
            if is_dated and attempts.points[row] != NONE:
                points, results = points + attempts.points[row], results + 1

            is_first, is_dfw = marks & FIRST != 0, attempts.band[row] == dfw
            is_retake, is_failure = (attempts.band[row] != NONE) & (not is_first), is_first & is_dfw
            is_final, course = is_dated & (term == attempts.term[end - 1]), np.int64(attempts.course[row]) << 32
            out.terms.keys[row], out.terms.amounts[row] = term, opens_term
            out.offerings.keys[row], out.standings.keys[row] = course | term, course | term * STRATA + stratum
            out.offerings.amounts[row] = (
                _amount(0, is_pending[row])
                + _amount(1, is_marked[row])
                + _amount(2, True)
                + _amount(3, is_first)
                + _amount(4, is_failure)
                + _amount(5, is_failure & is_dated & (marks & LAST_TAKEN == 0))
                + _amount(6, is_failure & is_final)
                + _amount(7, (marks & FIRST_TAKEN != 0) & is_dated & (not is_final))
                + _amount(8, is_first & (marks & WEAK != 0))
            )
            out.standings.amounts[row] = (
                _amount(0, is_first)
                + _amount(1, is_failure)
                + _amount(2, is_retake)
                + _amount(3, is_retake & is_dfw)
                + _amount(4, is_first * short_results)
            )


@inner_kernel
def _amount(column: int, amount: int | np.bool_) -> np.int64:
    return np.int64(amount) << (column * _BITS)


@kernel
def _list_differences(
    before: Entries, old_starts: Longs, after: Entries, new_starts: Longs, keys: Longs, amounts: Ints
) -> int:
    """Rows mostly keep their places, so each is compared with the one that had its place. Gives the size."""
    size = 0
    for student in range(len(new_starts) - 1):
        old, new = old_starts[student], new_starts[student]
        while old < old_starts[student + 1] or new < new_starts[student + 1]:
            had, has = old < old_starts[student + 1], new < new_starts[student + 1]
            taken, added = before.amounts[old] if had else 0, after.amounts[new] if has else 0
            if had and has and before.keys[old] != after.keys[new] and taken:
                size, taken = _list(before.keys[old], taken, 0, keys, amounts, size), 0
            if taken != added:
                size = _list(after.keys[new] if has else before.keys[old], taken, added, keys, amounts, size)
            old, new = old + 1, new + 1
    return size


@inner_kernel
def _list(key: int, taken: int, added: int, keys: Longs, amounts: Ints, size: int) -> int:
    keys[size], mask = key, (1 << _BITS) - 1
    for column in range(amounts.shape[1]):
        amounts[size, column] = (added >> column * _BITS & mask) - (taken >> column * _BITS & mask)
    return size + 1
