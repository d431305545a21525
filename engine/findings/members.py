"""Takers as members of groups, a few whole courses at a time.

One course's factors fit a plain table in the processor's cache. So its members are summed there first, and only its
distinct groups need be looked for among those of all courses.
"""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from rulefeed.engine.findings.factors import KINDS, TOGETHER, unpacked
from rulefeed.engine.findings.takers import Takers
from rulefeed.engine.kernels.arrays import Ints, Longs
from rulefeed.engine.kernels.jit import kernel, prefetch, unsigned
from rulefeed.engine.records.attempts import Shorts
from rulefeed.engine.summaries.changes import chunk_edges

_AHEAD = 32  # The factors of a course's takers lie far apart in memory, so each is asked for this many turns early.


class Members(NamedTuple):
    """Distinct groups, and a row for each factor of each taker."""

    groups: Longs
    sums: Ints  # by group: what its members add to its size and its DFWs, and then a 0
    place: Ints  # by member: that of its group in `groups`
    result: Shorts  # by member


def members_of(takers: Takers) -> Iterator[Members]:
    for first, end in pairwise(chunk_edges(takers.members)):
        most = int(takers.members[end] - takers.members[first]) + 1
        groups, sums = np.empty(most, np.int64), np.empty((most, 3), np.int32)
        out = Members(groups, sums, np.empty(most, np.int32), np.empty(most, np.int16))
        met, size = _list_members(takers, first, end, np.zeros(takers.factor_count, np.int32), out)
        yield Members(groups[:met], sums[:met], out.place[:size], out.result[:size])


@kernel
def _list_members(takers: Takers, first: int, end: int, places: Ints, out: Members) -> tuple[int, int]:
    """Returns how many groups and members these courses have.

    `places` has by factor 1 more than the place of its latest group. A group or a member is written before it is known
    to be wanted, which spares a branch.
    """
    met = size = 0
    for course in range(first, end):
        earlier, itself = met, KINDS * course + TOGETHER
        for row in range(takers.starts[course], takers.starts[course + 1]):
            taker, later = takers.rows[row], takers.rows[min(row + _AHEAD, len(takers.rows) - 1)]
            prefetch(takers.factors[later["start"] :])
            prefetch(takers.factors[later["end"] - 1 :])
            sign, _, _, dfw = unpacked(taker["result"])
            for at in range(unsigned(taker["start"]), unsigned(taker["end"])):
                factor = takers.factors[at]
                if places[unsigned(factor)] <= earlier:
                    out.groups[met] = course << 32 | factor
                    out.sums[met, 0] = out.sums[met, 1] = out.sums[met, 2] = 0
                    places[unsigned(factor)] = met = met + 1
                place, is_wanted = unsigned(places[unsigned(factor)] - 1), factor != itself
                out.sums[place, 0] += sign * is_wanted
                out.sums[place, 1] += sign * dfw * is_wanted
                out.place[unsigned(size)], out.result[unsigned(size)] = place, taker["result"]
                size += is_wanted
    return met, size
