"""The findings, kept equal to a count from scratch as batches arrive, and what changed in them."""

from dataclasses import replace

import numpy as np

from rulefeed.engine.findings.cells import Recount
from rulefeed.engine.findings.fields import EXPECTED, Kind
from rulefeed.engine.findings.judging import Found
from rulefeed.engine.findings.rosters import Rosters
from rulefeed.engine.findings.scratch import Findings, fill
from rulefeed.engine.findings.takers import Takers, attributes_of, kinds, subjects, takers_of
from rulefeed.engine.kernels.arrays import Bytes, Flags, Floats, Ints, Longs, distinct
from rulefeed.engine.live_view import Change, Live, Sizes
from rulefeed.engine.records.attempts import FIRST, Attempts, AttemptTable
from rulefeed.engine.results import Op, Published, Rules, Summary, joined
from rulefeed.engine.rules.counts import ExactCounts, written_out
from rulefeed.engine.summaries.changes import Signs, both_sides, in_parts, signs
from rulefeed.engine.summaries.tally import joined_key, split_key
from rulefeed.engine.vocabulary import Vocabulary

_ROWS_AT_A_TIME = 2**20  # of a batch's attempts, which bounds the memory that it takes


class LiveFindings(Findings, Live):
    """A `Live` view. For each batch call `prepare`, change the records, then `count`, `name_findings` and `publish`.

    Invariant: the sums hold exactly the takers whose offerings count. A batch moves them by its own students' takers,
    and by the other takers of any offering that has begun or ceased to count.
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
        self._attributes = attributes_of(self._table, change.students, change.before)

    def count(self, change: Change) -> None:
        """Update the sums, and judge them. This names no item, so it can run beside the other views."""
        self._table.learn()
        if self._reorderings != self._table.reorderings:
            self._count_everyone(change.everyone)
        else:
            self._count_changes(change)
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

    def add(self, takers: Takers, sign: Signs) -> None:
        self._has_moved |= bool(sign.any())
        super().add(takers, sign)

    def _count_everyone(self, everyone: Attempts) -> None:
        self._has_moved = True
        super()._count_everyone(everyone)
        self._reorderings = self._table.reorderings
        self._list_everyone(everyone)

    def _list_everyone(self, everyone: Attempts) -> None:
        self._rosters, self._attempts = Rosters(), len(everyone.course)
        self._rosters.add(everyone.course, everyone.term, everyone.holders())

    def _count_changes(self, change: Change) -> None:
        students, before, after = change.students, change.before, change.after
        table, offerings, parts = self._table, self._offerings, in_parts(before, after, _ROWS_AT_A_TIME)
        self._attempts += len(after.course) - len(before.course)

        # 1. Find which offerings count now.
        known = len(offerings.tally)
        for part, old, new in parts:
            both = both_sides(old, new)
            offerings.add(table, both, sign := signs(both.starts, both.course, both.term, both.grade))
            if len(rows := np.flatnonzero(sign[len(old.course) :])):
                self._rosters.add(new.course[rows], new.term[rows], students[part][new.holders()[rows]])
        if len(self._rosters) > 2 * self._attempts:
            self._list_everyone(change.everyone)
        offerings.window.count(before, -1)
        offerings.window.count(after, 1)
        flipped = offerings.settle(table.ranks)

        # 2. Count the batch's own takers, and then the others of the offerings that have flipped. A new one has none.
        for part, old, new in parts:
            self._count_own_takers(students[part], old, new)
        if len(flipped := flipped[offerings.tally.find(flipped) < known]):
            listed = map(self._rosters.students, *(each.tolist() for each in split_key(flipped)))
            keys = (takers := self._takers(np.setdiff1d(np.concatenate(list(listed)), students))).offerings()
            self.add(takers, np.isin(keys, flipped) * (2 * offerings.count(keys).view(np.int8) - 1))

    def _count_own_takers(self, students: Ints, before: Attempts, after: Attempts) -> None:
        """These students are the next of those whose attributes were noted."""
        table, middle = self._table, np.count_nonzero(before.marked(FIRST))
        attributes = np.concatenate([self._attributes[:middle], attributes_of(table, students, after)])
        takers, self._attributes = takers_of(table, both_sides(before, after), attributes), self._attributes[middle:]
        was_any, is_any = np.diff(takers.starts).astype(bool).reshape(2, -1)
        self._students += int(is_any.sum() - was_any.sum())
        keys = takers.offerings()
        counts = np.append(self._offerings.counted_before(keys[:middle]), self._offerings.count(keys[middle:]))
        self.add(takers, signs(takers.starts, takers.fingerprints, counts, *takers.attributes.T) * counts)

    def _judge_changes(self) -> None:
        self._unnamed = self._found()
        self._has_moved, self._everyone = False, None

    def _recount(self, fresh: Recount) -> None:
        fill(
            fresh,
            self._everyone or self._takers(self._possible_members(fresh.groups.keys[fresh.blocks])),
            self._offerings,
        )

    def _possible_members(self, groups: Longs) -> Ints:
        """Of overlaps: the first half of `groups` has one group of each, and the second half the other."""
        students = []
        for pair in groups.reshape(2, -1).T:
            own = self._rosters.students(pair[0] >> 32)
            for course in subjects(pair)[kinds(pair) != Kind.ATTRIBUTE].tolist():
                own = own[np.isin(own, self._rosters.students(course), kind="table")]
            students.append(own)
        return distinct(np.concatenate(students))

    def _takers(self, students: Ints) -> Takers:
        attempts = self._table(students)
        return takers_of(self._table, attempts, attributes_of(self._table, students, attempts))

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
