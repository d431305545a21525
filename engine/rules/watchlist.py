"""One view's rules, kept equal to a mine from scratch as its itemsets move, and what changed in them."""

import math

import numpy as np

from rulefeed.engine.itemsets.buffers import EMPTY
from rulefeed.engine.itemsets.large import TrackedItemsets
from rulefeed.engine.itemsets.miner import too_many
from rulefeed.engine.kernels.arrays import Bytes, Flags, Ints, distinct, grown, where
from rulefeed.engine.kernels.jit import WORKERS, in_parallel
from rulefeed.engine.results import Op, Published, Rules, Summary, scale, summary_of
from rulefeed.engine.rules import lattice, significance, verdicts
from rulefeed.engine.rules.criteria import criteria_of
from rulefeed.engine.rules.lattice import MARKS, NEVER, Lattice, Needs, Splitting
from rulefeed.engine.rules.relatives import Kinship, Relatives
from rulefeed.engine.rules.restoring import restore_sent
from rulefeed.engine.rules.sides import ItemFilter
from rulefeed.engine.rules.sleep import NOTE, Sleep
from rulefeed.engine.rules.verdicts import Report, Tests, Verdicts
from rulefeed.engine.rules.watched import SENT, no_rules, with_room
from rulefeed.engine.vocabulary import Vocabulary

_USUAL_LENGTH = 6
_BLOCK = 8192  # rules in one task
_NO_NODES, _NO_OPS = np.zeros(0, np.int32), np.zeros(0, np.uint8)
_LAST_TESTS_FIRST = Op.SIGNIFICANCE, Op.INTEREST, Op.SETTINGS, Op.REGION, Op.IMPROVEMENT, Op.CONFIDENCE


class Watchlist:
    """The rules that hold or are near to holding. Invariant: every confident split of a tracked large itemset is in it.

    For each batch, call `follow` and then `publish`.
    """

    def __init__(self, view: str, itemsets: TrackedItemsets, items: Vocabulary) -> None:
        self.view, self.itemsets, self.items = view, itemsets, items
        self.size = 0  # the watched rules
        self.moved = self.flipped = _NO_NODES  # the nodes that the last batch moved; the rules that it added or removed
        self._holding = self._asleep = 0  # The rules from `_asleep` on are judged whatever their guards say.
        self._settings, self._contexts = itemsets.thresholds.settings, itemsets.contexts()
        self._criteria = criteria_of(itemsets.thresholds, itemsets.large, self._contexts.support)
        self._unit = scale(view) // itemsets.roles.layers
        self._filter, self._relatives = ItemFilter(itemsets, items), Relatives(itemsets, items)
        self._sleep = Sleep(itemsets.buffers.counts if itemsets.live else _NO_NODES)
        self._lattice, self._watched = Lattice(np.zeros((1, 1), np.int32), np.zeros(1, MARKS)), no_rules()
        self._lattice.marks[EMPTY]["level"] = self._lattice.marks[EMPTY]["due"] = NEVER
        self._splits = np.zeros(0, np.int64)  # by length
        self._critical, self._calibration = np.zeros(0), (0, 0)
        self._scratch = _NO_NODES, _NO_OPS
        self._news: tuple[Ints, Bytes] | None = None
        self._watch_all_due()

    def __len__(self) -> int:
        """The number of rules that hold."""
        return self._holding

    def follow(self, moved: list[Ints]) -> bool:
        """Take in the nodes that a batch moved or added. Returns False if the view must be mined afresh instead."""
        itemsets, was_large = self.itemsets, self._criteria.large
        self.moved = distinct(np.concatenate([*moved, [EMPTY]], dtype=np.int32))
        self._make_room()
        self._sleep.record(itemsets.buffers.trie.counts, self.moved)
        if itemsets.large != was_large:
            self._criteria = self._criteria._replace(large=itemsets.large)
            self._sleep.record_large(was_large, itemsets.large)

        counts, marks, needs = itemsets.buffers.counts, self._lattice.marks, self._needs()
        size, has_fallen = lattice.find_due(counts, marks, needs, self.moved, due := np.empty_like(self.moved))
        if has_fallen:  # Nothing leads from an antecedent to its unwatched splits, so all are looked through at once.
            old_needs = marks["need"][: len(counts)].copy()
            lattice.renew_margins(counts, marks, needs)
            self._watch(where((marks["level"] > 0) & (marks["due"] < NEVER)), old_needs)
        return self._watch_all_due() if itemsets.large < was_large else self._link_and_watch(due[:size])

    def judge(self) -> None:
        """Do now the part of `publish` that needs no `seq`."""
        self._news = self._verdicts()

    def publish(self, seq: int) -> tuple[Rules, Bytes]:
        """The rules that differ from what was last sent, and how. They count as sent, numbered from `seq`."""
        (rules, ops), self._news = self._news or self._verdicts(), None
        self.flipped = rules[ops != Op.CHANGED.value]
        self._holding += 2 * int(np.count_nonzero(ops == Op.ADDED.value)) - len(self.flipped)
        return self._report(rules, ops, seq), ops

    def current(self) -> Rules:
        """The published rules with their exact counts."""
        return self._report(self.holding(), _NO_OPS, 0)

    def published(self) -> Published:
        rows = self.holding()
        rules = self._watched.rules.take(rows)
        sent = np.column_stack([rules[name] for name in SENT])
        return Published(Rules(self.view, self.sides(rows), sent, self.items), rules["seq"].copy())

    def restore(self, published: Published) -> tuple[Rules, Bytes]:
        """Take over what was last sent. Returns the rules that are not watched any more, and why they fail."""
        lost = where(~restore_sent(published, self._watched, range(self.size)))
        gone, known = Published(published.rules.take(lost), published.seq[lost]), self.size
        if self.itemsets.track_if_large(gone.rules.sides):
            self._sleep = Sleep(self.itemsets.buffers.counts)  # No rule has gone to sleep yet.
            self._watch_all_due()
            lost = lost[~restore_sent(gone, self._watched, range(known, self.size))]
        rules, self._holding = published.rules.take(lost), len(published.rules) - len(lost)
        reasons = np.where(self.itemsets.are_large(rules.sides), Op.CONFIDENCE, Op.SUPPORT)
        reasons[(rules.sides < 0).sum(axis=1) > self._settings.max_consequent] = Op.SETTINGS
        reasons[(rules.sides != 0).sum(axis=1) > (self.itemsets.thresholds.length or NEVER)] = Op.SETTINGS
        return rules, reasons.astype(np.uint8)

    def summary(self) -> Summary:
        itemsets, emptied_by = self.itemsets, None if len(self) else self._emptied_by()
        layers = itemsets.roles.layers
        return summary_of(self.view, itemsets.students, itemsets.large, layers, itemsets.thresholds, emptied_by)

    def holding(self) -> Ints:
        return where(self._watched.rules["sent_count"][: self.size] > 0)

    def holds(self, rows: Ints) -> Flags:
        holds: Flags = self._watched.rules["sent_count"][rows] > 0
        return holds

    def sides(self, rows: Ints) -> Ints:
        return self._watched.sides.take(rows, axis=0)

    def nodes(self, rows: Ints) -> Ints:
        guards, rules = self._watched.guards.take(rows), self._watched.rules.take(rows)
        return np.column_stack([guards["itemset"], guards["antecedent"], rules["consequent"], rules["context"]])

    def counts(self, nodes: Ints) -> Ints:
        return self.itemsets.buffers.counts.take(nodes) * np.int32(self._unit)

    def _emptied_by(self) -> Op:
        """The last test that some rule reached when it was last judged."""
        failed, buffers = self._watched.failed[: self.size], self.itemsets.buffers
        for test in _LAST_TESTS_FIRST:
            if (failed == test.value).any():
                return test
        is_rule = (buffers.trie.length[: buffers.size] > 1) & (buffers.counts >= self.itemsets.large)
        return Op.CONFIDENCE if is_rule.any() else Op.SUPPORT

    def _needs(self) -> Needs:
        return Needs(self._criteria.large, self._criteria.confidence, self.itemsets.live)

    def _limit(self) -> int:
        """Itemsets and rules take memory by their length, so fewer are allowed where they are long."""
        return self._settings.max_itemsets * _USUAL_LENGTH // max(self.itemsets.buffers.longest, _USUAL_LENGTH)

    def _make_room(self) -> None:
        """Catch up with the nodes, the items and the lengths that the buffers have gained."""
        itemsets, (subsets, marks) = self.itemsets, self._lattice
        nodes, longest = itemsets.buffers.size, itemsets.buffers.longest
        if nodes - 1 > self._limit():
            raise too_many("itemsets of this length", self._limit())
        self._lattice = Lattice(grown(subsets, nodes, longest), grown(marks, nodes))
        if len(self._contexts.of) < len(itemsets.names):
            self._contexts = itemsets.contexts()
        if len(self._splits) <= longest:
            self._splits = np.array([self._contexts.splits(length) for length in range(longest + 1)])
        if itemsets.live:
            self._sleep.make_room(nodes, 0)
        if len(arrivals := self._relatives.catch_up()) and self._asleep:
            self._sleep.record_arrivals(arrivals)

    def _watch_all_due(self) -> bool:
        self._make_room()
        counts = self.itemsets.buffers.counts
        large = where(counts >= self._criteria.large)
        return self._link_and_watch(large[counts.take(large) >= self._lattice.marks["due"][large]])

    def _link_and_watch(self, nodes: Ints) -> bool:
        trie = self.itemsets.buffers.trie
        if len(nodes) and not lattice.link(trie, self._lattice, self._needs(), self._contexts.of, nodes):
            return False
        self._watch(nodes, _NO_NODES)
        return True

    def _watch(self, nodes: Ints, old_needs: Ints) -> None:
        buffers, how = self.itemsets.buffers, Splitting(self.itemsets.names, self._splits, old_needs)
        while len(nodes):
            splits = min(int(self._splits[-1]), 3 if self.itemsets.live else 8)
            likely = 0 if len(old_needs) else splits * len(nodes) // 2
            room = self.size + int(self._splits[-1]) + likely
            self._watched = with_room(self._watched, room, buffers.longest)
            done, self.size = lattice.watch(buffers.trie, self._lattice, how, nodes, self._watched, self.size)
            nodes = nodes[done:]
            if self.size > self._limit():
                raise too_many("candidate rules", self._limit())

    def _recalibrate(self) -> bool:
        """Set the critical values of the test of significance. Returns whether those in use have changed."""
        if self._settings.all_rules or self._settings.alpha == 1:
            return False
        old, self._calibration = (
            self._calibration,
            (significance.rounded_up(self.itemsets.large_items()), len(self._splits)),
        )
        if old != self._calibration:
            items, lengths = self._calibration
            self._critical = significance.critical_values(self._settings.alpha, items, self._contexts, range(lengths))
        return old[0] != self._calibration[0]

    def _verdicts(self) -> tuple[Ints, Bytes]:
        """Judge the rules that are awake. Returns those that have news, and their `Op`s."""
        itemsets, size, all_rules = self.itemsets, self.size, self._settings.all_rules
        if self._recalibrate() | self._filter.refresh():
            self._asleep = 0
        if itemsets.live:
            if size > self._asleep:
                self._sleep.make_room(itemsets.buffers.size, size - self._asleep)
            self._sleep.wake_by_further_guards(self._watched)

        trie, longest = itemsets.buffers.trie, itemsets.buffers.longest
        kinship = Kinship(self._relatives.family, trie.counts, self._criteria, self._filter.is_weaker)
        factorials = significance.log_factorials() if len(self._critical) else self._critical
        tests = Tests(
            *(trie, self._lattice.subsets, kinship, all_rules, self._filter.barred, self._critical, factorials),
            *(itemsets.roles.layers, self._unit, itemsets.live),
        )
        rules, ops = self._scratch = grown(self._scratch[0], size), grown(self._scratch[1], size)
        block = min(_BLOCK, size // 4 + 1)
        notes = np.empty((WORKERS, 8 + (0 if all_rules else 2**longest + longest * self._relatives.most_notes())), NOTE)
        out = Verdicts(rules[:size], ops, np.empty(math.ceil(size / block), np.int64), block, self._asleep, notes)
        work = size + 20 * (size - self._asleep)
        in_parallel(verdicts.judge, tests, self._sleep.drifts, self._watched, out, worth_it=work > 16 * _BLOCK)
        self._asleep, news = size * itemsets.live, verdicts.gather(out)
        return rules[:news], ops[:news].copy()

    def _report(self, rules: Ints, ops: Bytes, seq: int) -> Rules:
        sides = np.empty((len(rules), self._watched.sides.shape[1]), np.int32)
        out = Report(rules, sides, np.empty((len(rules), 4), np.int32), ops, seq, min(256, len(rules) // 4 + 1))
        counts = self.itemsets.buffers.trie.counts
        in_parallel(verdicts.report, counts, self._unit, self._watched, out, worth_it=len(rules) > 3000)
        return Rules(self.view, sides, out.counts, self.items)
