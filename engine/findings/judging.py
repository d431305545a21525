"""Which groups make findings. The answer depends on the current sums alone. Here a group is known by its block."""

from collections.abc import Callable
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from rulefeed.engine.findings.cells import Recount
from rulefeed.engine.findings.comparisons import COMPARISON, Comparisons, Overlapping, compare, compare_beside
from rulefeed.engine.findings.fields import PARTS, Kind
from rulefeed.engine.findings.groups import Groups
from rulefeed.engine.findings.shifts import Series, Shifts
from rulefeed.engine.findings.takers import kinds, subjects
from rulefeed.engine.kernels.arrays import Flags, Floats, Ints, Longs, grown, where
from rulefeed.engine.kernels.jit import kernel
from rulefeed.engine.results import Op
from rulefeed.engine.settings import Settings
from rulefeed.engine.summaries.tally import ABSENT, joined_key

RIVALS = 8
"""A finding must still stand beside each of so many of its course's strongest."""

_OWN_SHARE = 0.6  # of its excess, that must be left beside each of them
_RARE = 0.1  # Where the expected rate is under this, the least gain shrinks with it: a rise from 4% to 8% matters.
_Z = NormalDist().inv_cdf(0.975)


class Found(NamedTuple):
    groups: Longs
    counts: Ints  # the columns of `fields`


class _Tracked(NamedTuple):
    """Arrays by block."""

    course: Ints
    kind: Ints
    whole: Ints  # the block of all the course's takers. While they have too few DFWs for one, an offering has its own.


class _Candidates(NamedTuple):
    """The groups that are large enough, and whose chance is `alpha` at most before any correction."""

    block: Ints
    kind: Ints
    p: Floats
    weight: Floats


class Judge:
    """Holds each tracked group's comparison as of the last call of `findings`.

    `recount` is to count every taker who may be in one of the given groups.
    """

    def __init__(self, settings: Settings, groups: Groups, recount: Callable[[Recount], None]) -> None:
        self._groups, self._recount, self._least = groups, recount, settings.min_count
        self._alpha, self._least_gain = (1.0, 0.0) if settings.all_rules else (settings.alpha, settings.min_improvement)
        self._shifts, nothing = Shifts(self._least, self._alpha), np.zeros(0, np.int32)
        self._tracked, self._series = _Tracked(nothing, nothing, nothing), Series(nothing, nothing, nothing)
        self._comparisons: Comparisons = np.zeros(0, COMPARISON)
        self._unlikely = nothing  # the groups that chance does not explain, whatever their size

    def findings(self, ranks: Ints, name: Callable[[int], str]) -> Found:
        """`ranks` is by term. A group's `name` settles ties."""
        # 1. Where sums have moved, compare a group with its course's other takers, and an offering with its baseline.
        self._meet_new_groups(ranks)
        (course, kind, whole), cells = self._tracked, self._groups.cells
        moved = self._groups.take_moved()
        blocks = where(moved | moved.take(whole))
        compare(cells, blocks, whole[blocks], self._alpha, self._comparisons)
        self._shifts.judge(self._series, cells, self._comparisons, course[blocks[kind[blocks] == Kind.SHIFT]])

        # 2. Keep those that chance does not explain, that matter, and that stand beside their course's stronger ones.
        self._unlikely, limits = self._significant()
        matters = self._matters(self._comparisons[self._unlikely])
        blocks, limits = self._unlikely[matters], limits[matters]
        if self._alpha < 1:
            is_shift = kind[blocks] == Kind.SHIFT
            blocks = np.append(blocks[is_shift], self._standing_alone(blocks[~is_shift], limits[~is_shift], name))

        blocks = np.sort(blocks)
        own, everyone = self._comparisons[blocks], self._comparisons[whole[blocks]]
        expected, margin = np.rint(PARTS * np.array([own["dfw"] - own["excess"], _Z * np.sqrt(own["variance"])]))
        columns = own["dfw"], own["size"], everyone["dfw"], everyone["size"], kind[blocks], expected, margin
        return Found(self._groups.keys[blocks], np.array(columns).T.astype(np.int32, order="C"))

    def failed_tests(self, groups: Longs) -> list[Op]:
        """For groups that made no finding in the last call, the first test that each fails."""
        failed = []
        for block in self._groups.blocks(groups).tolist():
            if block == ABSENT or self._comparisons["dfw"][block] < self._least:
                failed.append(Op.SUPPORT)
            else:
                failed.append(Op.IMPROVEMENT if block in self._unlikely else Op.SIGNIFICANCE)
        return failed

    def emptied_by(self) -> Op:
        """If the last call gave no finding, the last test that any group reached."""
        kind = self._tracked.kind
        if not (self._comparisons["dfw"][: len(kind)][kind >= 0] >= self._least).any():
            return Op.SUPPORT
        return Op.IMPROVEMENT if len(self._unlikely) else Op.SIGNIFICANCE

    def _meet_new_groups(self, ranks: Ints) -> None:
        keys, known = self._groups.keys, len(self._tracked.course)
        if known == len(keys):
            return
        new, blocks = keys[known:], np.arange(known, len(keys), dtype=np.int32)
        added = (new >> 32).astype(np.int32), kinds(new), blocks
        self._tracked = course, kind, whole = _Tracked(*map(np.append, self._tracked, added))
        self._comparisons = grown(self._comparisons, len(keys))
        lacking = where(kind.take(whole) >= 0) if (kind[blocks] < 0).any() else blocks
        found = self._groups.blocks(joined_key(course[lacking], 0))
        whole[lacking[found != ABSENT]] = found[found != ABSENT]

        def moments(offerings: Ints) -> Longs:
            return joined_key(course[offerings], ranks[subjects(keys[offerings])])

        offerings = self._series.block
        if len(later := blocks[kind[blocks] == Kind.SHIFT]):
            later = later[np.argsort(moments(later))]
            offerings = np.insert(offerings, np.searchsorted(moments(offerings), moments(later)), later)
        self._series = Series(offerings, course.take(offerings), whole.take(offerings))

    def _significant(self) -> tuple[Ints, Floats]:
        """The groups that chance does not explain, and beside each the largest p-value at which that would be so.

        Each kind is corrected on its own, by the method of Benjamini and Hochberg (1995), with weights. A group weighs
        its share of its course's takers: nearly all are a handful who happen to share two courses, and they should not
        make a prerequisite harder to see. An offering weighs its size.
        """
        size = len(self._tracked.kind)
        found = _Candidates(*np.empty((2, size), np.int32), *np.empty((2, size)))
        size = _list_candidates(self._tracked, self._comparisons, self._least, self._alpha, found)
        block, kind, p, weight = found.block[:size], found.kind[:size], found.p[:size], found.weight[:size]
        if self._alpha == 1:
            return block, np.ones(size)
        totals, passing = self._groups.shares(), np.zeros(len(Kind))
        totals[Kind.SHIFT] = self._shifts.takers
        ratios, steps = p / (weight := weight / totals[kind]), self._alpha * np.arange(1, size + 1)
        for each in Kind:
            own = np.sort(ratios[kind == each])
            passing[each] = np.flatnonzero(own <= steps[: len(own)]).max(initial=-1) + 1
        limits = self._alpha * np.minimum(weight * passing[kind], 1)
        passes = (p <= limits) & (limits > 0)
        return block[passes], limits[passes]

    def _matters(self, comparisons: Comparisons) -> Flags:
        """The DFWs must bear out what the grade points say: by enough, and with an interval that does not reach 0."""
        excess = np.where(comparisons["z"] < 0, -comparisons["excess"], comparisons["excess"])
        margin = (self._alpha < 1) * _Z * np.sqrt(comparisons["variance"])
        least = self._least_gain * np.minimum(comparisons["size"], (comparisons["dfw"] - comparisons["excess"]) / _RARE)
        return np.asarray((excess >= margin + 1 / PARTS) & (excess >= least))

    def _standing_alone(self, blocks: Ints, limits: Floats, name: Callable[[int], str]) -> Ints:
        """Without the groups that only keep company with a stronger one, as a prerequisite's prerequisite does."""
        (course, kind, whole), keys = self._tracked, self._groups.keys
        order = self._strongest_first(blocks, name)
        blocks, limits, places = blocks[order], limits[order], np.arange(len(blocks))
        firsts = np.searchsorted(course[blocks], course[blocks])
        weaker, ahead = np.nonzero(np.arange(RIVALS) < (places - firsts)[:, None])
        group, rival, stands = blocks[weaker], blocks[firsts[weaker] + ahead], np.ones(len(blocks), bool)

        # An earlier course that is itself found to raise the risk in the rival's course is folded under the rival.
        is_found = np.zeros(len(keys) + 1, bool)
        is_found[blocks] = True
        steps = self._groups.blocks(joined_key(subjects(keys[rival]), keys[group].astype(np.int32)))
        stands[weaker[is_found[steps] & (kind[group] == Kind.EARLIER) & (kind[rival] == Kind.EARLIER)]] = False

        # The others are compared again, among takers who are alike in the rival too.
        is_open = stands[weaker]
        weaker, group, rival = weaker[is_open], group[is_open], rival[is_open]
        overlapping = Overlapping(group, rival, whole[group], self._overlaps(group, rival))
        beside = compare_beside(self._groups.cells, self._groups.overlaps.cells, overlapping)
        is_left = beside["excess"] >= _OWN_SHARE * self._comparisons["excess"][group]
        stands[weaker[~((beside["p"] <= limits[weaker]) & self._matters(beside) & is_left)]] = False
        return blocks[stands]

    def _strongest_first(self, blocks: Ints, name: Callable[[int], str]) -> Longs:
        """Their order, course by course. Courses that always go together tie, and arrival must not decide."""
        weakness, course = -self._comparisons["z"][blocks], self._tracked.course[blocks]
        order = np.lexsort([weakness, course])
        if ((np.diff(weakness[order]) == 0) & (np.diff(course[order]) == 0)).any():
            return np.lexsort([np.array(list(map(name, self._groups.keys[blocks].tolist()))), weakness, course])
        return order

    def _overlaps(self, one: Ints, other: Ints) -> Ints:
        """The blocks of these overlaps. Any that is not tracked yet is counted first."""
        overlaps = self._groups.overlaps
        blocks = overlaps.find(one, other)
        if (is_new := blocks == ABSENT).any():
            one, other = one[is_new], other[is_new]
            fresh = Recount(self._groups.keys[np.append(one, other)])
            places = fresh.overlaps.track(*fresh.blocks.reshape(2, -1))
            self._recount(fresh)
            blocks[is_new] = overlaps.track(one, other)
            overlaps.cells[blocks[is_new]] = fresh.overlaps.cells[places]
        return blocks


@kernel
def _list_candidates(tracked: _Tracked, comparisons: Comparisons, least: int, alpha: float, out: _Candidates) -> int:
    """Returns their number. Each needs `least` DFWs, and but for an offering as many other takers."""
    size = 0
    for block, kind in enumerate(tracked.kind):
        own = comparisons[block]
        if own["p"] <= alpha and own["dfw"] >= least and kind >= 0:
            takers, is_shift = comparisons[tracked.whole[block]]["size"], kind == Kind.SHIFT.value
            if own["z"] != 0 if is_shift else takers - own["size"] >= least:
                out.block[size], out.kind[size], out.p[size] = block, kind, own["p"]
                out.weight[size] = own["size"] if is_shift else own["size"] / takers
                size += 1
    return size
