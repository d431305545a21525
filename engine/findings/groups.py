"""The findings' sums. Every group has its size and its DFWs. One that could make a finding has sums by stratum too."""

from typing import NamedTuple

import numpy as np

from rulefeed.engine.findings.fields import Kind
from rulefeed.engine.findings.takers import Members, Takers, kinds
from rulefeed.engine.kernels.arrays import Flags, Floats, Ints, Longs, grown
from rulefeed.engine.kernels.jit import inner_kernel, kernel, unsigned
from rulefeed.engine.summaries.changes import Signs
from rulefeed.engine.summaries.standing import STRATA
from rulefeed.engine.summaries.tally import ABSENT, Tally, joined_key

SIZE, DFW, POINTS, SQUARES = range(4)
"""The sums of a stratum's takers. Points are in tenths, so the squares of a million takers fit."""

_TRACKED = 2  # The census has this flag after a group's size and its DFWs.
_PARTS = 2**20


class Census:
    """Counts every group, and says when one is due to be tracked by stratum.

    A group is due once it has `least` DFWs, and an offering once it has as many takers. None is due twice.
    """

    def __init__(self, least: int) -> None:
        self.tally, self._least = Tally(3), least
        self.dfw = 0  # of all takers
        self._members = np.zeros((0, len(Kind) + 1), np.int64)  # of groups of `least` or more, by course and kind

    def shares(self) -> Floats:
        """By kind: the sum, over the groups of `least` takers or more, of their shares of their courses.

        Results have no say in it, so it can weigh their tests. It is summed in integers, so order has none either.
        """
        members = self._members[self._members[:, -1] > 0]
        return np.asarray((members[:, :-1] * _PARTS // members[:, -1:]).sum(axis=0) / _PARTS)

    def count(self, members: Members, takers: Takers, sign: Signs) -> Longs:
        """Returns the groups that have come due."""
        taker = members.taker
        return self.add(members.group, sign[taker], (sign * takers.is_dfw)[taker])

    def add(self, groups: Longs, sizes: Signs | Ints, failures: Signs | Ints) -> Longs:
        rows, due = self.tally.rows(groups), np.empty(len(groups), np.int64)
        news = _News(groups, rows, kinds(groups), sizes.astype(np.int32), failures.astype(np.int32))
        self._members = grown(self._members, (groups.max(initial=0) >> 32) + 1)
        dues, failed = _add_to_census(self.tally.sums, news, self._least, self._members, due)
        self.dfw += failed
        return due[:dues].copy()


class Strata:
    """Sums by stratum for the groups that are tracked, and for the overlaps of some pairs of them.

    A tracked group has a row of `groups` and of `cells`. An overlap, whose key joins two such rows in rising order,
    has a row of `overlaps` and of `shared`.
    """

    def __init__(self) -> None:
        self.groups, self.overlaps = Tally(1), Tally(0)  # A group's one sum flags it as part of some overlap.
        self.cells, self.shared = np.zeros((2, 0, STRATA, 4), np.int32)

    def track(self, groups: Longs) -> Ints:
        """Returns their rows. Those that are new start empty."""
        rows = self.groups.rows(groups)
        self.cells = grown(self.cells, len(self.groups))
        return rows

    def track_overlaps(self, one: Ints, other: Ints) -> Ints:
        self.groups.sums[one] = self.groups.sums[other] = 1
        rows = self.overlaps.rows(overlap_keys(one, other))
        self.shared = grown(self.shared, len(self.overlaps))
        return rows

    def count(self, members: Members, takers: Takers, sign: Signs) -> None:
        rows = self.groups.find(members.group)
        results = _Results(takers.stratum, takers.points, takers.is_dfw, sign)
        _add_to_cells(self.cells, rows, members.taker, results)
        if len(self.overlaps):
            takes_part = np.append(self.groups.sums[:, 0] > 0, False)[rows]
            rows, taker = rows[takes_part], members.taker[takes_part]
            keys, taker = _pairs(rows, taker)
            _add_to_cells(self.shared, self.overlaps.find(keys), taker, results)


def overlap_keys(one: Ints, other: Ints) -> Longs:
    return joined_key(np.minimum(one, other), np.maximum(one, other))


def _pairs(rows: Ints, taker: Ints) -> tuple[Longs, Ints]:
    """The overlap of each two rows that have one taker, and that taker. A taker's rows are side by side."""
    keys, takers, gap = [np.zeros(0, np.int64)], [taker[:0]], 1
    while len(places := np.flatnonzero(taker[gap:] == taker[:-gap])):
        keys.append(overlap_keys(rows[places], rows[places + gap]))
        takers.append(taker[places])
        gap += 1
    return np.concatenate(keys), np.concatenate(takers)


class _News(NamedTuple):
    """What to add to the census. A group may come any number of times."""

    group: Longs
    row: Ints
    kind: Ints
    size: Ints
    dfw: Ints


class _Results(NamedTuple):
    """By taker."""

    stratum: Ints
    points: np.ndarray
    is_dfw: Flags
    sign: Signs


@kernel
def _add_to_census(sums: Ints, news: _News, least: int, members: Longs, due: Longs) -> tuple[int, int]:
    """Returns the number of groups that it has put in `due`, and the DFWs that it has added to whole courses."""
    dues = failed = 0
    for at in range(len(news.row)):
        row, kind = unsigned(news.row[at]), news.kind[at]
        was = sums[row, SIZE]
        sums[row, SIZE] += news.size[at]
        sums[row, DFW] += news.dfw[at]
        failed += news.dfw[at] * (kind < 0)
        members[news.group[at] >> 32, kind] += sums[row, SIZE] * (sums[row, SIZE] >= least) - was * (was >= least)
        if not sums[row, _TRACKED] and sums[row, SIZE if kind == Kind.SHIFT.value else DFW] >= least:
            sums[row, _TRACKED], due[dues] = 1, news.group[at]
            dues += 1
    return dues, failed


@kernel
def _add_to_cells(cells: Ints, rows: Ints, takers: Ints, results: _Results) -> None:
    for at, row in enumerate(rows):
        if row != ABSENT:
            _add_result(cells, unsigned(row), unsigned(takers[at]), results)


@inner_kernel
def _add_result(cells: Ints, row: int, taker: int, results: _Results) -> None:
    stratum, sign, points = unsigned(results.stratum[taker]), results.sign[taker], results.points[taker]
    cells[row, stratum, SIZE] += sign
    cells[row, stratum, DFW] += sign * results.is_dfw[taker]
    cells[row, stratum, POINTS] += sign * points
    cells[row, stratum, SQUARES] += sign * points * points
