"""`outcomes` and `next`: what earlier terms say about a later one.

A student has a *case* for the first attempt at each course. Its owner is the attempt's *target*, such as
`PHYS201=DFW`, and its *past* is the items of all earlier terms with the attributes as they stood. A past is a prefix of
the student's items in order of time, so those are stored once, or once for each time that an attribute changed.
"""

from collections.abc import Sequence

import numpy as np

from rulefeed.engine.baskets import MAX_ENTRIES, Baskets, Cases
from rulefeed.engine.errors import LimitError
from rulefeed.engine.kernels.arrays import Ints
from rulefeed.engine.kernels.jit import inner_kernel, kernel, unsigned
from rulefeed.engine.records.attempts import FIRST, FIRST_TAKEN, NONE, Attempts, AttemptTable
from rulefeed.engine.roles import Roles, Targets
from rulefeed.engine.views.base import BasketView
from rulefeed.engine.vocabulary import Vocabulary


class Forward(BasketView[Cases]):
    forward = True
    min_support = 0.0
    min_confidence = 0.2

    def __init__(self, table: AttemptTable, items: Vocabulary) -> None:
        super().__init__(table, items)
        self._targets = Targets(len(self.bands), self.among_takers)
        self.slots = self._targets.slots

    def mark(self) -> int:
        return FIRST if self.graded else FIRST_TAKEN

    def fill(self, students: Ints, attempts: Attempts) -> Cases:
        taken, rows = self.chosen(attempts, self.slots)
        values = np.zeros((len(rows), len(self.attributes)), np.int32)
        for column, name in enumerate(self.attributes):
            holders, profiles = students.repeat(taken.ends - taken.starts), self.table.transcripts.profiles
            values[:, column] = self.items_of_values(profiles.at(name, holders, attempts.rank[rows], self.table.ranks))
        if (entries := _most_entries(taken, values) * (2 - self.among_takers)) > MAX_ENTRIES:
            raise LimitError(f"The transcripts are too many for {self.name}. Name the other views with `view`.")
        starts, ends, owner = np.empty((3, len(rows) + len(students)), np.int32)
        cases = Cases(
            Baskets(np.empty(entries + 1, np.int32), starts, ends), owner, np.zeros(len(students) + 1, np.int32)
        )
        entries, size = _fill(taken, rows, attempts.rank, values, self._targets, cases), cases.first[-1]
        return Cases(Baskets(cases.pasts.items[:entries], starts[:size], ends[:size]), owner[:size], cases.first)

    def suffixes(self, node: str) -> Sequence[str]:
        return [*super().suffixes(node)] * 2

    def roles_of(self, shown: Ints) -> Roles:
        return Roles(shown, np.zeros((len(shown), 0), np.int32), targets=self._targets)


class Outcomes(Forward):
    """Earlier results ⇒ the result in a later course, among that course's takers."""

    name = "outcomes"
    title = "Earlier results and later ones"
    among_takers = True


class Next(Forward):
    """Earlier courses ⇒ a course in a later term, among all who took the earlier ones.

    A student has one more case, which the context of everyone owns. It holds all their courses, and every value of an
    attribute that stood at one of them.
    """

    name = "next"
    title = "What students take later"
    graded = False
    rule_length = 2


@inner_kernel
def _has_new_values(values: Ints, row: int) -> bool:
    differences = 0
    for column in range(values.shape[1]):
        differences |= values[row, column] ^ values[row - 1, column]
    return differences != 0


@kernel
def _most_entries(taken: Baskets, values: Ints) -> int:
    entries = 0
    for student in range(len(taken.starts)):
        start, end, copies = taken.starts[student], taken.ends[student], 1
        for row in range(start + 1, end if values.shape[1] else 0):
            copies += _has_new_values(values, row)
        entries += copies * (end - start + values.shape[1])
    return entries


@kernel
def _fill(taken: Baskets, rows: Ints, ranks: Ints, values: Ints, targets: Targets, out: Cases) -> int:
    """Beside each item of `taken` are its row of `ranks` and a row of `values`. Returns the number of items written.

    Attempts with no term come first. They are targets with only attributes in their past, and are in nobody's past.
    """
    (items, starts, ends), size, case = out.pasts, 0, 0
    for student in range(len(taken.starts)):
        first, end = taken.starts[student], taken.ends[student]
        start = written = dated = first
        for row in range(first, end):
            if row == first or _has_new_values(values, row):
                start, written = size, dated
                for value in values[row]:
                    items[size] = value
                    size += value != 0
            rank = ranks[unsigned(rows[unsigned(row)])]
            if rank == NONE:
                written = dated = row + 1
            while written < row and ranks[unsigned(rows[unsigned(written)])] < rank:
                items[unsigned(size)] = taken.items[unsigned(written)]
                size, written = size + 1, written + 1
            starts[unsigned(case)], ends[unsigned(case)] = start, size
            out.owner[unsigned(case)] = taken.items[unsigned(row)] + targets.bands
            case += 1
        if end > first and not targets.among_takers:
            if values.shape[1] or dated > first:
                start, written = size, first
                size = _write_distinct(values[first:end], items, size)
            for row in range(written, end):  # Otherwise the last past needs only the last term added.
                items[unsigned(size)] = taken.items[unsigned(row)]
                size += 1
            starts[case], ends[case], out.owner[case] = start, size, 2 * targets.bands
            case += 1
        out.first[student + 1] = case
    return size


@inner_kernel
def _write_distinct(values: Ints, items: Ints, size: int) -> int:
    """Write each of a student's values once. Returns the new size of `items`."""
    start = size
    for row in range(len(values)):
        for column in range(values.shape[1]):
            is_new = values[row, column] != 0 and (row == 0 or values[row, column] != values[row - 1, column])
            for earlier in range(start, size if is_new else 0):
                is_new &= items[earlier] != values[row, column]
            items[size] = values[row, column]
            size += is_new
    return size
