"""Which groups make findings. The answer depends on the current sums alone. Here a group is known by its block."""

import math
from collections.abc import Callable
from statistics import NormalDist
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rulefeed.engine.findings.cells import Overlaps, first_from, overlap_of
from rulefeed.engine.findings.comparisons import COMPARISON, MOMENTS, Comparisons, compare_beside, compare_moved
from rulefeed.engine.findings.factors import EARLIER, KINDS, SHIFT, factor_in, kind_of
from rulefeed.engine.findings.fields import COLUMNS, EXPECTED, KIND, MARGIN, PARTS
from rulefeed.engine.findings.groups import END, Groups, Tracked
from rulefeed.engine.findings.shifts import Shifts
from rulefeed.engine.kernels.arrays import Flags, Floats, Ints, Longs, grown
from rulefeed.engine.kernels.jit import inner_kernel, kernel
from rulefeed.engine.results import Op
from rulefeed.engine.settings import Settings
from rulefeed.engine.summaries.standing import STRATA
from rulefeed.engine.summaries.tally import ABSENT

RIVALS = 8
"""A finding must still stand beside each of so many of its course's strongest."""

_OWN_SHARE = 0.6  # of its excess, that must be left beside each of them
_RARE = 0.1  # Where the expected rate is under this, the least gain shrinks with it: a rise from 4% to 8% matters.
_Z = NormalDist().inv_cdf(0.975)
_SHARE_PARTS = 2**20

_CANDIDATE = np.dtype(
    [
        ("block", np.int64),
        ("course", np.int64),
        ("weight", np.float64),  # of its test
        ("limit", np.float64),  # the largest p-value at which chance would not explain it
        ("weakness", np.float64),  # A course's strongest group has the least. Offerings come after all the others.
    ]
)


class Found(NamedTuple):
    groups: Longs
    counts: Ints  # the columns of `fields`


class _Evidence(NamedTuple):
    tracked: Tracked
    comparisons: Comparisons  # by block that is in use
    least: int
    alpha: float
    least_gain: float


class _Rivalry(NamedTuple):
    """The candidates in order, course by course and the strongest first, and room to compare them."""

    order: Longs
    courses: Longs  # in that order
    overlaps: Overlaps
    split: Ints
    moments: NDArray[Any]
    beside: Comparisons


class Judge:
    """Holds each tracked group's comparison as of the last call of `findings`."""

    def __init__(self, settings: Settings, groups: Groups) -> None:
        self._groups, self._least = groups, settings.min_count
        self._alpha, self._least_gain = (1.0, 0.0) if settings.all_rules else (settings.alpha, settings.min_improvement)
        self._shifts, self._comparisons = Shifts(self._least, self._alpha), np.zeros(0, COMPARISON)
        self._room = np.empty((2, 2 * STRATA, 4), np.int32), np.empty(2 * STRATA, MOMENTS), np.empty(1, COMPARISON)
        self._unlikely = np.zeros(0, np.int32)  # the groups that chance does not explain, whatever their size

    def findings(self, name: Callable[[int], str], recount: Callable[[Overlaps], None]) -> Found:
        """A group's `name` settles ties. `recount` is to add to some overlaps every taker who may be in one."""
        # 1. Where sums have moved, compare a group with its course's other takers, and an offering with its baseline.
        tracked, blocks = self._groups.tracked, self._groups.use.blocks
        self._comparisons = grown(self._comparisons, blocks)
        self._shifts.judge(tracked, self._comparisons, compare_moved(tracked, self._alpha, self._comparisons))

        # 2. Keep those that chance does not explain, and that matter.
        evidence = _Evidence(
            tracked, self._comparisons[:blocks], self._least, float(self._alpha), float(self._least_gain)
        )
        kept, unlikely, room = (
            np.empty(blocks, _CANDIDATE),
            np.empty(blocks, np.int32),
            np.empty((blocks, KINDS), np.int32),
        )
        size, significant = _list_significant(evidence, self._shifts.takers, np.empty(KINDS), room, kept, unlikely)
        kept, self._unlikely = kept[:size], unlikely[:significant]

        # 3. Keep those that stand beside their course's stronger ones. An overlap is counted when it is first needed.
        order = self._strongest_first(kept, name) if self._alpha < 1 else np.zeros(0, np.int64)
        found = Found(np.empty(size, np.int64), np.empty((size, COLUMNS), np.int32))
        lacking = np.empty((RIVALS * len(order), 2), np.int64)
        while True:
            rivalry = _Rivalry(order, kept["course"][order], self._groups.overlaps, *self._room)
            size, lacks = _list_standing(evidence, kept, rivalry, np.ones(len(kept), bool), found, lacking)
            if not lacks:
                return Found(found.groups[:size], found.counts[:size])
            recount(fresh := Overlaps.of(lacking[:lacks]))
            self._groups.overlaps = self._groups.overlaps.joined(fresh)

    def failed_tests(self, groups: Longs) -> list[Op]:
        """For groups that made no finding in the last call, the first test that each fails."""
        failed = []
        for block in self._groups.blocks(groups).tolist():
            if block == END or self._comparisons["dfw"][block] < self._least:
                failed.append(Op.SUPPORT)
            else:
                failed.append(Op.IMPROVEMENT if block in self._unlikely else Op.SIGNIFICANCE)
        return failed

    def emptied_by(self) -> Op:
        """If the last call gave no finding, the last test that any group reached."""
        if len(self._unlikely):
            return Op.IMPROVEMENT
        is_enough = self._comparisons["dfw"] >= self._least
        is_enough[self._groups.tracked.courses["whole"]] = False
        return Op.SIGNIFICANCE if is_enough.any() else Op.SUPPORT

    def _strongest_first(self, kept: NDArray[Any], name: Callable[[int], str]) -> Longs:
        """Their order, course by course. Courses that always go together tie, and arrival must not decide."""
        order = np.lexsort([kept["weakness"], kept["course"]])
        weakness = kept["weakness"][order]
        if len(ties := (weakness[1:] == weakness[:-1]).nonzero()[0]):
            tied = kept[order[ties := np.union1d(ties, ties + 1)]]
            names = np.array(list(map(name, self._groups.tracked.keys[tied["block"]].tolist())))
            order[ties] = order[ties][np.lexsort([names, tied["weakness"], tied["course"]])]
        return order


@kernel
def _list_significant(
    evidence: _Evidence, judged: Longs, totals: Floats, needing: Ints, out: NDArray[Any], unlikely: Ints
) -> tuple[int, int]:
    """List the groups that chance does not explain as `unlikely`, and those of them that matter in `out`.

    Each kind is corrected on its own, by the method of Benjamini and Hochberg (1995), with weights. It passes the most
    tests that it can such that each of them passes. So `needing[n, kind]` counts those that need `n` to pass, which
    takes no sorting. Returns the sizes of `out` and of `unlikely`.
    """
    comparisons, keys, alpha = evidence.comparisons, evidence.tracked.keys, evidence.alpha
    candidates = out[: _list_candidates(evidence, out)]
    _add_up_weights(evidence.tracked, judged, totals)
    needing[: len(candidates) + 1] = 0
    for each in candidates:
        kind = kind_of(keys[each["block"]])
        each["weight"] /= totals[kind]
        ratio = comparisons[each["block"]]["p"] / each["weight"] / alpha
        if ratio <= len(candidates):
            needing[math.ceil(ratio), kind] += 1
    for kind in range(KINDS):
        tests = passing = 0
        for needs in range(len(candidates) + 1):
            tests += needing[needs, kind]
            passing = needs if tests >= needs else passing
        needing[0, kind] = passing

    size = significant = 0
    for each in candidates:
        own, kind = comparisons[each["block"]], kind_of(keys[each["block"]])
        each["limit"] = 1 if alpha == 1 else alpha * min(each["weight"] * needing[0, kind], 1)
        if own["p"] <= each["limit"] and each["limit"] > 0:
            unlikely[significant], significant = each["block"], significant + 1
            each["weakness"] = abs(own["z"]) if kind == SHIFT else -own["z"]
            out[size] = each
            size += _matters(evidence, own)
    return size, significant


@inner_kernel
def _list_candidates(evidence: _Evidence, out: NDArray[Any]) -> int:
    """Those whose chance is `alpha` at most, with `least` DFWs, and but for an offering as many other takers.

    A group weighs its share of its course's takers: nearly all are a handful who happen to share two courses, and they
    should not make a prerequisite harder to see. An offering weighs its size. Returns their number.
    """
    (tracked, comparisons, least, alpha, _), size = evidence, 0
    for block in range(1, len(comparisons)):
        own = comparisons[block]
        if own["p"] <= alpha and own["dfw"] >= least:
            course, kind = tracked.keys[block] >> 32, kind_of(tracked.keys[block])
            takers = tracked.courses[course]["members"][KINDS]
            if own["z"] != 0 if kind == SHIFT else takers - own["size"] >= least:
                out[size]["block"], out[size]["course"] = block, course
                out[size]["weight"] = own["size"] if kind == SHIFT else own["size"] / takers
                size += 1
    return size


@inner_kernel
def _add_up_weights(tracked: Tracked, judged: Longs, totals: Floats) -> None:
    """By kind, over all groups of `least` takers or more. `judged` has by course the takers of such offerings.

    Results have no say in it, so it can weigh their tests. It is summed in whole parts, so order has none either.
    """
    totals[:] = 0
    for number in range(len(tracked.courses)):
        members = tracked.courses[number]["members"]
        if members[KINDS]:
            totals[SHIFT] += judged[number]
            for kind in range(SHIFT):
                totals[kind] += math.floor(members[kind] * _SHARE_PARTS / members[KINDS]) / _SHARE_PARTS


@inner_kernel
def _matters(evidence: _Evidence, own: Any) -> bool:
    """The DFWs must bear out what the grade points say: by enough, and with an interval that does not reach 0."""
    excess = -own["excess"] if own["z"] < 0 else own["excess"]
    margin = (evidence.alpha < 1) * _Z * math.sqrt(own["variance"])
    least = evidence.least_gain * min(own["size"], (own["dfw"] - own["excess"]) / _RARE)
    return bool(excess >= margin + 1 / PARTS and excess >= least)


@kernel
def _list_standing(
    evidence: _Evidence, kept: NDArray[Any], rivalry: _Rivalry, stands: Flags, out: Found, lacking: Longs
) -> tuple[int, int]:
    """Leave out the groups that only keep company with a stronger one. `stands` starts as True for each.

    Returns the size of `out`, and the number of pairs of groups in `lacking`, whose overlaps it needs to be right.
    """
    (tracked, comparisons, _, _, _), lacks, first = evidence, 0, 0
    cells, beside = tracked.cells, rivalry.beside[0]
    for place, at in enumerate(rivalry.order):
        first = first if rivalry.courses[first] == rivalry.courses[place] else place
        block = kept[at]["block"]
        group, whole = tracked.keys[block], tracked.courses[kept[at]["course"]]["whole"]
        if kind_of(group) == SHIFT:
            continue
        rivals = rivalry.order[first : min(place, first + RIVALS)]
        for other in rivals:
            stands[at] &= not _leads_to(tracked, kept, rivalry, group, tracked.keys[kept[other]["block"]])
        for other in rivals:
            if not stands[at]:
                break
            rival = kept[other]["block"]
            shared = overlap_of(rivalry.overlaps, group, tracked.keys[rival])
            if shared == ABSENT:
                lacking[lacks, 0], lacking[lacks, 1], lacks = group, tracked.keys[rival], lacks + 1
                continue
            both = rivalry.overlaps.cells[shared]
            compare_beside(cells[block], cells[rival], both, cells[whole], rivalry.split, rivalry.moments, beside)
            is_left = beside["excess"] >= _OWN_SHARE * comparisons[block]["excess"]
            stands[at] = beside["p"] <= kept[at]["limit"] and _matters(evidence, beside) and is_left

    size = 0
    for at in range(len(kept)):
        group, row = tracked.keys[kept[at]["block"]], out.counts[size]
        own, everyone = comparisons[kept[at]["block"]], comparisons[tracked.courses[group >> 32]["whole"]]
        row[0], row[1], row[2], row[3] = own["dfw"], own["size"], everyone["dfw"], everyone["size"]
        row[EXPECTED], row[MARGIN] = expected_and_margin(own["dfw"], own["excess"], own["variance"])
        out.groups[size], row[KIND] = group, kind_of(group)
        size += stands[at]
    return size, lacks


@kernel
def expected_and_margin(dfw: int, excess: float, variance: float) -> tuple[int, int]:
    """Those columns of a finding."""
    return round(PARTS * (dfw - excess)), round(PARTS * (_Z * math.sqrt(variance)))


@inner_kernel
def _leads_to(tracked: Tracked, kept: NDArray[Any], rivalry: _Rivalry, group: int, rival: int) -> bool:
    """Whether a group's earlier course is itself found to raise the risk in the rival's, as a prerequisite's is."""
    if kind_of(group) != EARLIER or kind_of(rival) != EARLIER:
        return False
    course = factor_in(rival) // KINDS
    for place in range(first_from(rivalry.courses, course), first_from(rivalry.courses, course + 1)):
        if factor_in(tracked.keys[kept[rivalry.order[place]]["block"]]) == factor_in(group):
            return True
    return False
