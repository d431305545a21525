"""Which groups make findings. The answer depends on the current sums alone."""

from collections.abc import Callable
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from rulefeed.engine.findings import shifts
from rulefeed.engine.findings.comparisons import COMPARISON, Comparisons, Overlapping, compare, compare_beside
from rulefeed.engine.findings.fields import PARTS, Kind
from rulefeed.engine.findings.groups import Census, Strata, overlap_keys
from rulefeed.engine.findings.takers import kinds, subjects
from rulefeed.engine.kernels.arrays import Flags, Floats, Ints, Longs, grown, where
from rulefeed.engine.results import Op
from rulefeed.engine.settings import Settings
from rulefeed.engine.summaries.standing import STRATA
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
    """Arrays by row of the strata's groups."""

    course: Ints
    kind: Ints
    whole: Ints  # the row of all the course's takers, or `ABSENT` while they have too few DFWs to be tracked


class Judge:
    """Holds the sums, and each tracked group's comparison as of the last call of `findings`.

    `recount` counts, into new strata, every taker who is in one of their groups.
    """

    def __init__(self, settings: Settings, recount: Callable[[Strata], None]) -> None:
        self.census, self.strata, self._recount = Census(settings.min_count), Strata(), recount
        self._least = settings.min_count
        self._alpha, self._least_gain = (1, 0) if settings.all_rules else (settings.alpha, settings.min_improvement)
        self._tracked = _Tracked(*np.zeros((3, 0), np.int32))
        self._comparisons: Comparisons = np.zeros(0, COMPARISON)
        self._unlikely: Ints = np.zeros(0, np.int32)  # the groups that chance does not explain, whatever their size

    def track(self, groups: Longs) -> None:
        """Start to keep the strata of groups that have come due."""
        if len(groups):
            (fresh := Strata()).track(groups)
            self._recount(fresh)
            rows = self.strata.track(groups)
            self.strata.cells[rows] = fresh.cells[: len(groups)]

    def findings(self, changed: Flags, ranks: Ints, name: Callable[[int], str]) -> Found:
        """`changed` flags the courses whose sums have moved. `ranks` is by term. A group's `name` settles ties."""
        self._compare(changed)
        rows, limits = self._significant()
        rows = rows if self._alpha == 1 else self._standing_alone(rows, limits, name)
        shifted, against_baselines = self._shifted(ranks)
        rows, own = np.append(rows, shifted), np.append(self._comparisons[rows], against_baselines)

        whole = self._comparisons[self._tracked.whole[rows]]
        expected, margin = np.rint(PARTS * np.array([own["dfw"] - own["excess"], _Z * np.sqrt(own["variance"])]))
        columns = own["dfw"], own["size"], whole["dfw"], whole["size"], self._tracked.kind[rows], expected, margin
        return Found(self.strata.groups.keys[rows], np.column_stack(columns).astype(np.int32))

    def failed_tests(self, groups: Longs) -> list[Op]:
        """For groups that made no finding in the last call, the first test that each fails."""
        failed = []
        for row in self.strata.groups.find(groups).tolist():
            if row == ABSENT or self._comparisons["dfw"][row] < self._least:
                failed.append(Op.SUPPORT)
            else:
                failed.append(Op.IMPROVEMENT if row in self._unlikely else Op.SIGNIFICANCE)
        return failed

    def emptied_by(self) -> Op:
        """If the last call gave no finding, the last test that any group reached."""
        kind = self._tracked.kind
        if not (self._comparisons["dfw"][: len(kind)][kind >= 0] >= self._least).any():
            return Op.SUPPORT
        return Op.IMPROVEMENT if len(self._unlikely) else Op.SIGNIFICANCE

    def _compare(self, changed: Flags) -> None:
        groups, known = self.strata.groups, len(self._tracked.course)
        if len(new := groups.keys[known:]):
            course, kind, whole = self._tracked
            course, kind = np.append(course, new >> 32).astype(np.int32), np.append(kind, kinds(new))
            whole = np.append(whole, np.full(len(new), ABSENT, np.int32))
            whole[whole == ABSENT] = groups.find(course[whole == ABSENT].astype(np.int64) << 32)
            self._tracked, self._comparisons = _Tracked(course, kind, whole), grown(self._comparisons, len(course))
        course, _, whole = self._tracked
        rows = where(changed[course])  # An offering whose course is not tracked is compared with itself.
        compare(
            self.strata.cells,
            rows,
            np.where(whole[rows] == ABSENT, rows, whole[rows]),
            float(self._alpha),
            self._comparisons,
        )

    def _significant(self) -> tuple[Ints, Floats]:
        """The groups that raise the risk by enough, and beside each the largest p-value at which it would pass.

        A group weighs its share of its course's takers. Nearly all of the groups are a handful who happen to share two
        courses, and they should not make a prerequisite harder to see.
        """
        (_, kind, whole), every = self._tracked, self._comparisons
        rows = where((every["p"][: len(kind)] <= self._alpha) & (kind != Kind.SHIFT) & (kind >= 0))
        rows = rows[np.minimum(every["dfw"][rows], every["size"][whole[rows]] - every["size"][rows]) >= self._least]
        own, kind, limits = every[rows], kind[rows], np.ones(len(rows))
        shares, all_shares = own["size"] / every["size"][whole[rows]], self.census.shares()
        for each in (Kind.EARLIER, Kind.TOGETHER, Kind.ATTRIBUTE):
            limits[kind == each] = self._limits(own["p"][kind == each], shares[kind == each] / (all_shares[each] or 1))
        self._unlikely = rows[own["p"] <= limits]
        passes = (own["p"] <= limits) & self._matters(own, 1)
        return rows[passes], limits[passes]

    def _limits(self, chances: Floats, weights: Floats) -> Floats:
        """The method of Benjamini and Hochberg (1995), with weights. Those of all that are tested add up to 1."""
        if self._alpha == 1:
            return np.ones(len(chances))
        passing = np.flatnonzero(np.sort(chances / weights) <= self._alpha * np.arange(1, len(chances) + 1))
        return np.minimum(weights * (passing[-1] + 1), 1) * self._alpha if len(passing) else np.full(len(chances), -1.0)

    def _matters(self, comparisons: Comparisons, direction: Floats | int) -> Flags:
        """The DFWs must bear out what the grade points say: by enough, and with an interval that does not reach 0."""
        excess, margin = direction * comparisons["excess"], (self._alpha < 1) * _Z * np.sqrt(comparisons["variance"])
        least = self._least_gain * np.minimum(comparisons["size"], (comparisons["dfw"] - comparisons["excess"]) / _RARE)
        return np.asarray((excess >= margin + 1 / PARTS) & (excess >= least))

    def _standing_alone(self, rows: Ints, limits: Floats, name: Callable[[int], str]) -> Ints:
        """Without the groups that only keep company with a stronger one, as a prerequisite's prerequisite does."""
        course, _, whole = self._tracked
        order = self._strongest_first(rows, name)
        rows, limits = rows[order], limits[order]
        places = np.arange(len(rows))
        firsts = np.maximum.accumulate(places * (np.diff(course[rows], prepend=-1) != 0))
        weaker, ahead = np.nonzero(np.arange(RIVALS) < (places - firsts)[:, None])
        group, rival = rows[weaker], rows[firsts[weaker] + ahead]

        overlapping = Overlapping(group, rival, whole[group], self._overlaps(group, rival))
        beside, split = np.empty(len(group), COMPARISON), np.empty((2, 2 * STRATA, 4), np.int32)
        compare_beside(self.strata.cells, self.strata.shared, overlapping, split, beside)
        stands = (beside["p"] <= limits[weaker]) & self._matters(beside, 1)
        stands &= ~self._leads_to(group, rival, rows)
        stands &= beside["excess"] >= _OWN_SHARE * self._comparisons["excess"][group]
        return np.delete(rows, weaker[~stands])

    def _leads_to(self, group: Ints, rival: Ints, found: Ints) -> Flags:
        """Whether each group's earlier course is itself `found` to raise the risk in its rival's earlier course."""
        keys, kind = self.strata.groups.keys, self._tracked.kind
        steps = joined_key(subjects(keys[rival]), keys[group].astype(np.int32))
        return np.asarray((kind[group] == Kind.EARLIER) & (kind[rival] == Kind.EARLIER) & np.isin(steps, keys[found]))

    def _strongest_first(self, rows: Ints, name: Callable[[int], str]) -> Longs:
        """Their order, course by course. Courses that always go together tie, and arrival must not decide."""
        keys = [-self._comparisons["z"][rows], self._tracked.course[rows]]
        ordered = np.array(keys)[:, np.lexsort(keys)]
        if (ordered[:, 1:] == ordered[:, :-1]).all(axis=0).any():
            keys.insert(0, np.array(list(map(name, self.strata.groups.keys[rows].tolist()))))
        return np.lexsort(keys)

    def _overlaps(self, one: Ints, other: Ints) -> Ints:
        """The rows of these overlaps. Any that is not tracked yet is counted first."""
        strata = self.strata
        rows = strata.overlaps.find(overlap_keys(one, other))
        if (is_new := rows == ABSENT).any():
            one, other, fresh = one[is_new], other[is_new], Strata()
            places = fresh.track_overlaps(fresh.track(strata.groups.keys[one]), fresh.track(strata.groups.keys[other]))
            self._recount(fresh)
            rows[is_new] = strata.track_overlaps(one, other)
            strata.shared[rows[is_new]] = fresh.shared[places]
        return rows

    def _shifted(self, ranks: Ints) -> tuple[Ints, Comparisons]:
        """The offerings that are shifts, each compared with its baseline. An offering weighs its size."""
        (course, kind, whole), every, cells = self._tracked, self._comparisons, self.strata.cells
        rows = where((kind == Kind.SHIFT) & (whole != ABSENT) & (every["size"][: len(kind)] >= self._least))
        rows = rows[every["dfw"][whole[rows]] >= self._least]
        time = ranks[subjects(self.strata.groups.keys[rows])]
        rows = rows[np.argsort(course[rows].astype(np.int64) * len(ranks) + time, kind="stable")]

        offerings = shifts.Offerings(course[rows], every["shortfall"][rows], every["noise"][rows])
        z, chances, baselines = shifts.shifts_of(offerings)
        sizes, places = every["size"][rows], where((chances <= self._alpha) & (z != 0))
        places = places[every["dfw"][rows[places]] >= self._least]
        places = places[chances[places] <= self._limits(chances[places], sizes[places] / max(sizes.sum(), 1))]

        own, baselines = cells[rows[places]], baselines[places]
        previous = (cells[rows[baselines]] * (baselines >= 0)[:, :, None, None]).sum(axis=1, dtype=np.int32)
        found, numbers = np.empty(len(own), COMPARISON), np.arange(len(own), dtype=np.int32)
        compare(np.concatenate([own, own + previous]), numbers, numbers + np.int32(len(own)), 1.0, found)
        self._unlikely, matters = np.append(self._unlikely, rows[places]), self._matters(found, np.sign(z[places]))
        return rows[places][matters], found[matters]
