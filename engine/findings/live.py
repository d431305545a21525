"""The findings, kept equal to a count from scratch as batches arrive, and what changed in them."""

from dataclasses import replace
from functools import cache

import numpy as np

from rulefeed.engine.findings.cells import Overlaps
from rulefeed.engine.findings.factors import parts_of
from rulefeed.engine.findings.fields import EXPECTED, Kind
from rulefeed.engine.findings.judging import Found
from rulefeed.engine.findings.rosters import Rosters
from rulefeed.engine.findings.scratch import Findings, all_takers
from rulefeed.engine.findings.takers import Takers, changed_takers, side_of, takers_of
from rulefeed.engine.kernels.arrays import Bytes, Flags, Floats, Ints, Longs, distinct
from rulefeed.engine.live_view import Change, Live, Sizes
from rulefeed.engine.records.attempts import Attempts, AttemptTable
from rulefeed.engine.results import Op, Published, Rules, Summary, joined
from rulefeed.engine.rules.counts import ExactCounts, written_out
from rulefeed.engine.summaries.changes import Signs
from rulefeed.engine.summaries.tally import joined_key
from rulefeed.engine.vocabulary import Vocabulary

_LITTLE_WASTE = 2**16  # entries of lists, which are never worth a count from scratch


class LiveFindings(Findings, Live):
    """A `Live` view. For each batch call `prepare`, change the records, then `count`, `name_findings` and `publish`.

    Invariant: the sums hold exactly the takers whose offerings count. A batch moves them by its own students' takers,
    and by all the takers of any offering that has begun or ceased to count.
    """

    suspended = None  # Its sums grow with the records alone, so it has no limit to outgrow.
    _has_moved: bool  # whether any taker has been counted since the sums were judged
    _unnamed: Found | None  # between `count` and `name_findings`
    _current: Rules

    def __init__(self, table: AttemptTable, everyone: Attempts, items: Vocabulary, published: Published | None) -> None:
        super().__init__(table, everyone, items)
        self._judge_changes()
        self.name_findings()
        self._sent = published or Published(self._current.take(slice(0)), np.zeros(0, np.int64))

    def prepare(self, change: Change) -> None:
        """Note the attributes of students whose records are about to change."""
        self._before = side_of(self._table, change.students, change.before)

    def count(self, change: Change) -> None:
        """Update the sums, and judge them. This names no item, so it can run beside the other views."""
        self._table.learn()
        if self._reorderings != self._table.reorderings or self._is_wasteful():
            self._count_everyone(change.everyone)
        else:
            self._count_changes(change)
        del self._before
        if self._has_moved:
            self._judge_changes()

    def name_findings(self) -> None:
        if self._unnamed:
            self._judged, self._unnamed = self._names.rules(self._unnamed), None
            self._objections = self._names.objections(self._judged)
            self._current = self._judged.take(self._objections == 0) if self._objections.any() else self._judged

    def publish(self, seq: int) -> tuple[Rules, Bytes]:
        (sent, sent_seq), now = self._sent, self._current
        if np.array_equal(sent.sides, now.sides):
            old = new = np.arange(len(now))
        else:
            _, old, new = np.intersect1d(_keys(sent), _keys(now), assume_unique=True, return_indices=True)
        ops = np.full(len(now), Op.ADDED, np.uint8)
        ops[new] = Op.CHANGED * _is_news(sent.counts[old], now.counts[new], self._table.settings.tolerance)

        counts, seqs, is_quiet = now.counts.copy(), seq - 1 + np.cumsum(ops != 0), ops[new] == 0
        counts[new[is_quiet]], seqs[new[is_quiet]] = sent.counts[old[is_quiet]], sent_seq[old[is_quiet]]
        self._sent = Published(replace(now, counts=counts), seqs)
        if len(old) == len(sent):
            return now.take(ops != 0), ops[ops != 0]
        gone = sent.take(np.delete(np.arange(len(sent)), old))
        return joined([now.take(ops != 0), gone]), np.append(ops[ops != 0], self._reasons(gone))

    def rules(self) -> Rules:
        return self._current

    def published(self) -> Published:
        return self._sent

    def counts(self, whole: bool) -> ExactCounts:
        return written_out(self._current)

    def summary(self) -> Summary:
        return self._summary(self._objections)

    def sizes(self) -> Sizes:
        return Sizes(rules=len(self._current))

    @property
    def watched(self) -> int:
        return len(self._current)

    def _is_wasteful(self) -> bool:
        """The groups' lists and the rosters only grow. Counting everyone again clears out what they no longer need."""
        use, gone = self._groups.use, len(self._rosters) - self._attempts
        return use.cancelled > use.members // 8 + _LITTLE_WASTE or gone > self._attempts + _LITTLE_WASTE

    def _count_everyone(self, everyone: Attempts) -> None:
        self._rosters, self._attempts, self._reorderings = Rosters(), len(everyone.course), self._table.reorderings
        self._rosters.add(self._start_over(everyone), self._table.transcripts.everyone(), len(self._offerings.tally))
        self._everyone = all_takers(self._table, everyone, self._offerings)
        self._add(self._everyone)
        self._students, self._has_moved = self._everyone.students, True

    def _count_changes(self, change: Change) -> None:
        table, offerings, students = self._table, self._offerings, change.students
        before, after = self._before, side_of(table, students, change.after)

        # 1. Find which offerings count now.
        self._rosters.add(offerings.follow(table, before.attempts, after.attempts), students, len(offerings.tally))
        self._attempts += len(after.attributes) - len(before.attributes)
        counted = offerings.counted
        offerings.settle(table)

        # 2. Count the batch's own takers as if no offering had begun or ceased to count, but for those that are new.
        counted = np.concatenate([counted, offerings.counted[len(counted) :]])
        takers = changed_takers(table, before, after, offerings, counted, self._groups.overlaps.one >> 32)
        self._students += takers.students
        self._add(takers)

        # 3. Add or take away all the takers of those that have.
        flips = offerings.counted - counted
        if len(flipped := (flips != 0).nonzero()[0]):
            self._add(self._takers(self._rosters.students(flipped), flips))

    def _add(self, takers: Takers) -> None:
        if len(takers.rows):
            self._has_moved = True
            super()._add(takers)

    def _judge_changes(self) -> None:
        self._unnamed = self._found()
        self._has_moved, self._everyone = False, None

    def _recount(self, fresh: Overlaps) -> None:
        offerings = self._offerings
        signs = offerings.counted * offerings.are_of(fresh.one >> 32)
        fresh.add(self._everyone or self._takers(self._possible_members(fresh), signs))

    def _possible_members(self, overlaps: Overlaps) -> Ints:
        """The students who have an attempt at each course that one of these overlaps names."""

        @cache
        def roster(course: int) -> Ints:
            return self._rosters.students(np.flatnonzero(self._offerings.are_of(np.array([course]))))

        students = []
        for pair in zip(overlaps.one.tolist(), overlaps.other.tolist(), strict=True):
            own = roster(pair[0] >> 32)
            for _, kind, subject in map(parts_of, pair):
                own = own if kind == Kind.ATTRIBUTE else own[np.isin(own, roster(subject), kind="table")]
            students.append(own)
        return distinct(np.concatenate(students))

    def _takers(self, students: Ints, signs: Signs) -> Takers:
        return takers_of(self._table, side_of(self._table, students, self._table(students)), self._offerings, signs)

    def _reasons(self, gone: Rules) -> Bytes:
        """For each finding that was sent and holds no more, the test that it now fails."""
        if not len(gone):
            return np.zeros(0, np.uint8)
        barred = dict(zip(_keys(self._judged).tolist(), self._objections.tolist(), strict=True))
        failed = self._judge.failed_tests(self._names.groups(gone))
        return np.array(
            [barred.get(key, test) for key, test in zip(_keys(gone).tolist(), failed, strict=True)], np.uint8
        )


def _keys(rules: Rules) -> Longs:
    return joined_key(rules.sides.max(axis=1, initial=0), -rules.sides.min(axis=1, initial=0))


def _is_news(sent: Ints, now: Ints, tolerance: float) -> Flags:
    """Whether the support, the confidence, the lift or the expected rate has moved by more than the tolerance."""
    if not tolerance:
        return np.asarray((sent != now).any(axis=1))

    def measures(counts: Ints) -> Floats:
        both, left, right, total = counts[:, :4].T.astype(float)
        return np.array([both / total, both / left, both * total / (left * right), counts[:, EXPECTED] / left])

    before, after = measures(sent), measures(now)
    return np.asarray((abs(after - before) > (tolerance + 1e-12) * before).any(axis=0))
