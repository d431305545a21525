"""The findings, kept equal to a count from scratch as batches arrive, and what changed in them."""

from dataclasses import replace

import numpy as np

from rulefeed.engine.findings.fields import COLUMNS, EXPECTED, NAME, Kind
from rulefeed.engine.findings.groups import Strata
from rulefeed.engine.findings.offerings import Rosters
from rulefeed.engine.findings.scratch import Findings, all_takers, fill
from rulefeed.engine.findings.takers import Takers, attributes_of, kinds, members, subjects, takers_of
from rulefeed.engine.kernels.arrays import Bytes, Flags, Floats, Ints, Longs, distinct, grown
from rulefeed.engine.live_view import Sizes
from rulefeed.engine.records.attempts import Attempts, AttemptTable
from rulefeed.engine.results import Op, Published, Rules, Summary, joined
from rulefeed.engine.rules.counts import ExactCounts, written_out
from rulefeed.engine.summaries.changes import Signs, both_sides, signs
from rulefeed.engine.summaries.tally import joined_key, split_key
from rulefeed.engine.vocabulary import Vocabulary

_FEW_GROUPS = 200  # To count more afresh, it is quicker to read every student than to find theirs.


class LiveFindings(Findings):
    """A `Live` view. For each batch call `prepare`, change the records, then `follow` and `publish`.

    Invariant: the sums hold exactly the takers whose offerings count. A batch moves them by its own students' takers,
    and by the other takers of any offering that has begun or ceased to count.
    """

    suspended = None  # Its sums grow with the records alone, so it has no limit to outgrow.

    def __init__(self, table: AttemptTable, everyone: Attempts, items: Vocabulary, published: Published | None) -> None:
        super().__init__(table, everyone, items)
        self._current = Rules(NAME, np.zeros((0, 2), np.int32), np.zeros((0, COLUMNS), np.int32), items)
        self._sent = published or Published(self._current, np.zeros(0, np.int64))
        self._judge_changes()
        self._current = self._judged.take(self._objections == 0)

    def prepare(self, students: Ints, before: Attempts) -> None:
        """Note the attributes of students whose records are about to change."""
        self._attributes = attributes_of(self._table, students, before)

    def follow(self, students: Ints, before: Attempts, after: Attempts) -> None:
        if self._reorderings != self._table.reorderings:
            self._count_everyone(self._table.everyone())
        else:
            self._count_changes(students, before, after)
        self._judge_changes()

    def publish(self, seq: int) -> tuple[Rules, Bytes]:
        (sent, sent_seq), now = self._sent, self._judged.take(self._objections == 0)
        _, old, new = np.intersect1d(_keys(sent), _keys(now), assume_unique=True, return_indices=True)
        ops = np.full(len(now), Op.ADDED, np.uint8)
        ops[new] = Op.CHANGED * _has_moved(sent.counts[old], now.counts[new], self._table.settings.tolerance)
        gone = sent.take(np.delete(np.arange(len(sent)), old))
        deltas, reasons = joined([now.take(ops != 0), gone]), self._reasons(gone)

        counts, seqs, is_quiet = now.counts.copy(), seq - 1 + np.cumsum(ops != 0), ops[new] == 0
        counts[new[is_quiet]], seqs[new[is_quiet]] = sent.counts[old[is_quiet]], sent_seq[old[is_quiet]]
        self._current, self._sent = now, Published(replace(now, counts=counts), seqs)
        return deltas, np.append(ops[ops != 0], reasons)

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

    def _count_everyone(self, everyone: Attempts) -> None:
        super()._count_everyone(everyone)
        self._reorderings, self._rosters = self._table.reorderings, Rosters()
        self._rosters.add(everyone.course, everyone.term, everyone.holders())
        self._changed = np.ones(len(self._table.courses), bool)

    def _count_changes(self, students: Ints, before: Attempts, after: Attempts) -> None:
        table, offerings, both = self._table, self._offerings, both_sides(before, after)
        self._changed = grown(self._changed, len(table.courses))
        takers = takers_of(table, both, np.concatenate([self._attributes, attributes_of(table, students, after)]))
        was_any, is_any = np.diff(takers.starts).astype(bool).reshape(2, -1)
        self._students += int(is_any.sum() - was_any.sum())

        # Which offerings count, before and after.
        keys, middle = takers.offerings(), takers.starts[len(students)]
        counted_before = offerings.count(keys[:middle])
        sign = signs(both.starts, both.course, both.term, both.grade)
        offerings.add(table, both, sign)
        offerings.window.count(before, -1)
        offerings.window.count(after, 1)
        flipped = offerings.settle(table.ranks)
        counts = np.append(counted_before, offerings.count(keys[middle:]))
        is_new = signs(both.starts, both.course, both.term)[len(before.course) :] > 0
        self._rosters.add(after.course[is_new], after.term[is_new], students[after.holders()[is_new]])

        # The batch's own takers, and then the others of the offerings that have flipped.
        due = self._add(takers, signs(takers.starts, *takers.traits(), counts) * counts)
        courses, terms = split_key(flipped)
        listed = map(self._rosters.of_offering, courses.tolist(), terms.tolist())
        if len(flipped) and len(others := np.setdiff1d(np.concatenate(list(listed)), students)):
            keys = (takers := self._takers(others)).offerings()
            due += self._add(takers, np.isin(keys, flipped) * (2 * offerings.count(keys).view(np.int8) - 1))
        self._judge.track(np.concatenate(due))

    def _add(self, takers: Takers, sign: Signs) -> list[Longs]:
        """Returns the groups that have come due."""
        self._changed[takers.course[sign != 0]], due = True, []
        for chunk in members(takers, sign):
            due.append(self._judge.census.count(chunk, takers, sign))
            self._judge.strata.count(chunk, takers, sign)
        return due

    def _judge_changes(self) -> None:
        self._judged = self._names.rules(self._found(self._changed))
        self._objections = self._names.objections(self._judged)
        self._changed[:], self._everyone = False, None

    def _recount(self, strata: Strata) -> None:
        groups = strata.groups.keys
        if not self._everyone and len(groups) > _FEW_GROUPS:
            self._everyone = all_takers(self._table, self._table.everyone())
        fill(strata, self._everyone or self._takers(self._possible_members(groups)), self._offerings)

    def _possible_members(self, groups: Longs) -> Ints:
        rosters, students = self._rosters, []
        for course, kind, subject in np.column_stack([groups >> 32, kinds(groups), subjects(groups)]).tolist():
            own = rosters.of_offering(course, subject) if kind == Kind.SHIFT else rosters.of_course(course)
            if kind in (Kind.EARLIER, Kind.TOGETHER):
                own = own[np.isin(own, rosters.of_course(subject), kind="table")]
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


def _has_moved(sent: Ints, now: Ints, tolerance: float) -> Flags:
    """Whether the support, the confidence, the lift or the expected rate has, by more than the tolerance."""
    if not tolerance:
        return np.asarray((sent != now).any(axis=1))

    def measures(counts: Ints) -> Floats:
        both, left, right, total = counts[:, :4].T.astype(float)
        return np.array([both / total, both / left, both * total / (left * right), counts[:, EXPECTED] / left])

    before, after = measures(sent), measures(now)
    return np.asarray((abs(after - before) > (tolerance + 1e-12) * before).any(axis=0))
