"""One view's rules, kept equal to a mine from scratch as its itemsets move, and what changed in them."""

import math
from fractions import Fraction

import numpy as np

from rulefeed.engine.itemsets.buffers import EMPTY
from rulefeed.engine.itemsets.header import OUTSIDE
from rulefeed.engine.itemsets.large import LargeItemsets
from rulefeed.engine.itemsets.miner import too_many
from rulefeed.engine.kernels.arrays import Bytes, Flags, Ints, distinct, grown, where
from rulefeed.engine.kernels.jit import in_parallel
from rulefeed.engine.results import Op, Published, Rules, Summary, scale, summary_of
from rulefeed.engine.rules import lattice
from rulefeed.engine.rules.lattice import (
    BLOCK,
    DUE,
    NEED,
    NEVER,
    QUIET,
    SENT,
    STANDS,
    Lattice,
    Report,
    Tests,
    Verdicts,
    Watched,
)
from rulefeed.engine.rules.relatives import Relatives
from rulefeed.engine.rules.restoring import adopted
from rulefeed.engine.rules.sides import Sides
from rulefeed.engine.rules.significance import Significance
from rulefeed.engine.rules.wakeups import rouse
from rulefeed.engine.settings import exact
from rulefeed.engine.vocabulary import Vocabulary

_USUAL_LENGTH = 6


class Watchlist:
    """The rules that hold or are near to holding. Invariant: every confident split of a large itemset is in it."""

    def __init__(self, view: str, itemsets: LargeItemsets, items: Vocabulary) -> None:
        self.view, self.itemsets, self.items = view, itemsets, items
        self.size = self._holding = 0
        self._settings = settings = itemsets.thresholds.settings
        self._significance = None if settings.all_rules or settings.alpha == 1 else Significance(settings.alpha)
        self._sides = Sides(itemsets, items)
        self._relatives = Relatives(itemsets, items) if itemsets.roles.kin and not settings.all_rules else None
        self._tests = Tests(
            large=NEVER,
            support=(itemsets.thresholds.support if itemsets.forward else Fraction(0)).as_integer_ratio(),
            confidence=itemsets.thresholds.confidence.as_integer_ratio(),
            improvement=exact(settings.min_improvement).as_integer_ratio(),
            tolerance=settings.tolerance,
            all_rules=settings.all_rules,
            screened=bool(self._significance or self._relatives or self._sides.restricted),
            forward=itemsets.forward,
            unit=scale(view) // itemsets.roles.layers,
        )
        self._lattice = Lattice(np.zeros((1, 1), np.int32), np.array([[0, NEVER, 0, 0]], np.int32), np.zeros(2))
        rule, sides, nothing = np.zeros((0, SENT + 4), np.int32), np.zeros((0, 1), np.int32), np.zeros(0, np.int32)
        clocks = np.zeros((0, 2), np.int32)
        self._watched = Watched(rule, nothing, clocks, np.zeros(0, np.float32), sides, np.zeros(0, np.int64))
        self._scratch = nothing, np.zeros(0, np.uint8)
        self._splits = np.zeros(0, np.int64)
        self._contexts = self.flipped = nothing
        self.follow([])
        self._lattice.marks[: itemsets.buffers.size, lattice.SEEN] = itemsets.buffers.counts

    def __len__(self) -> int:
        """The number of rules that hold."""
        return self._holding

    def follow(self, moved: list[Ints]) -> None:
        """Watch the rules that may have become confident, and wake those that may have flipped."""
        itemsets, buffers, was_large = self.itemsets, self.itemsets.buffers, self._tests.large
        self._make_room()
        trie, marks = buffers.trie, self._lattice.marks[: buffers.size]
        self._tests = tests = self._tests._replace(large=itemsets.large)

        nodes = distinct(np.concatenate([*moved, [EMPTY]], dtype=np.int32))
        self.moved = nodes.copy()
        due, fallen = np.empty((2, len(nodes)), np.int32)
        dues, falls = lattice.alarms(trie, self._lattice, tests, nodes, due, fallen)
        due = where(buffers.counts >= marks[:, DUE].clip(tests.large)) if tests.large < was_large else due[:dues]
        lattice.link(trie, self._lattice, tests, self._contexts, due, itemsets.live)
        if falls:  # Nothing leads from an antecedent to its unwatched splits. Look through all, once, for all of them.
            due = distinct(np.append(due, where(marks[:, DUE] != lattice.UNLINKED)))
        self._watch(due)
        marks[fallen[:falls], NEED] = 0

        if tests.forward:
            touched = np.zeros(len(itemsets.header), bool)
            touched[itemsets.touched] = True
            targets = where((self._contexts != OUTSIDE) & (touched | touched[self._contexts]))
            self._lattice.odometer[2 * trie.single[targets] + 1] += 1
        longest = self._settings.max_consequent if tests.all_rules else NEVER
        in_parallel(rouse, trie, self._lattice, self._watched, longest, nodes, worth_it=len(nodes) > 3000)
        if tests.large != was_large:
            self._wake_all()

    def publish(self, seq: int) -> tuple[Rules, Bytes]:
        """The rules that differ from what was last sent, and how. They count as sent, numbered from `seq`."""
        rules, ops = self._screened(*self._verdicts())
        self.flipped = rules[ops != Op.CHANGED]
        self._holding += 2 * int(np.count_nonzero(ops == Op.ADDED)) - len(self.flipped)
        return self._report(rules, ops, seq), ops

    def current(self) -> Rules:
        """The published rules with their exact counts."""
        return self._report(self.holding(), np.zeros(0, np.uint8), 0)

    def published(self) -> Published:
        rules, watched = self.holding(), self._watched
        sides, sent = watched.sides.take(rules, axis=0), watched.rule.take(rules, axis=0)[:, SENT:]
        return Published(Rules(self.view, sides, sent, self.items), watched.seq[rules])

    def adopt(self, published: Published) -> tuple[Rules, Bytes]:
        """Take over what was last sent. Returns the rules that are not watched any more, and why they fail."""
        gone = published.rules.take(~adopted(published, self._watched, self.size))
        self._holding = len(published.rules) - len(gone)
        reasons = np.where(self.itemsets.count(gone.sides), Op.CONFIDENCE, Op.SUPPORT)
        reasons[(gone.sides < 0).sum(axis=1) > self._settings.max_consequent] = Op.SETTINGS
        reasons[(gone.sides != 0).sum(axis=1) > (self.itemsets.thresholds.length or NEVER)] = Op.SETTINGS
        return gone, reasons.astype(np.uint8)

    def summary(self) -> Summary:
        itemsets, emptied_by = self.itemsets, None
        if not len(self):
            buffers, large, (numerator, denominator) = itemsets.buffers, self._tests.large, self._tests.confidence
            both, left = buffers.counts[self._watched.rule[: self.size, :2].T].astype(np.int64)
            self._wake_all()
            failed = self._objections(self._verdicts()[0])
            reached = {
                **{test: failed == test for test in (Op.SIGNIFICANCE, Op.INTEREST, Op.SETTINGS, Op.REGION)},
                Op.IMPROVEMENT: (both >= large)
                & (both * denominator >= left * numerator)
                & (not self._tests.all_rules),
                Op.CONFIDENCE: buffers.trie.length[: buffers.size][buffers.counts >= large] > 1,
            }
            emptied_by = next((test for test, rules in reached.items() if rules.any()), Op.SUPPORT)
        return summary_of(
            self.view, itemsets.students, itemsets.large, itemsets.roles.layers, itemsets.thresholds, emptied_by
        )

    def _wake_all(self) -> None:
        self._watched.wake[: self.size] = 0

    def _make_room(self) -> None:
        buffers, (subsets, marks, odometer) = self.itemsets.buffers, self._lattice
        room = buffers.size
        if room - 1 > self._limit():
            raise too_many("itemsets of this length", self._limit())
        self._lattice = Lattice(grown(subsets, room, buffers.longest), grown(marks, room), grown(odometer, 2 * room))
        if len(self._splits) <= buffers.longest:
            self._splits = np.array([self._ways_to_split(length) for length in range(buffers.longest + 1)])
        if len(self._contexts) < len(self.itemsets.header):
            self._contexts = self.itemsets.header.contexts()

    def _limit(self) -> int:
        """Itemsets and rules take memory by their length, so fewer are allowed where they are long."""
        return self._settings.max_itemsets * _USUAL_LENGTH // max(self.itemsets.buffers.longest, _USUAL_LENGTH)

    def _ways_to_split(self, length: int) -> int:
        most = 1 if self._tests.forward else self._settings.max_consequent
        return sum(math.comb(length, right) for right in range(1, min(most + 1, length)))

    def _watch(self, nodes: Ints) -> None:
        buffers, limit = self.itemsets.buffers, self._limit()
        splits = self._splits.clip(max=1) if self._tests.forward else self._splits
        while len(nodes):
            room = self.size + int(splits[-1]) + (1 + self.itemsets.live) * len(nodes)
            if room > len(self._watched.seq) or buffers.longest > self._watched.sides.shape[1]:
                roomy = self._watched._replace(sides=grown(self._watched.sides, room, buffers.longest))
                self._watched = Watched._make(grown(column, room) for column in roomy)
            names = self.itemsets.header.shown
            done, self.size = lattice.watch(
                buffers.trie, self._lattice, self._tests, names, splits, nodes, self._watched, self.size
            )
            nodes = nodes[done:]
            if self.size > limit:
                raise too_many("candidate rules", limit)

    def _verdicts(self) -> tuple[Ints, Bytes]:
        if self._significance and self._significance.recalibrate(self.itemsets, self._splits):
            self._wake_all()
        rules, ops = self._scratch = grown(self._scratch[0], self.size), grown(self._scratch[1], self.size)
        out = Verdicts(rules[: self.size], ops, np.empty(math.ceil(self.size / BLOCK), np.int64))
        arguments = self.itemsets.buffers.trie, self._lattice, self._tests, self._watched, out
        in_parallel(lattice.judge, *arguments, worth_it=self.size > 2 * BLOCK)
        size = lattice.gather(out)
        return rules[:size], ops[:size].copy()

    def _screened(self, rules: Ints, ops: Bytes) -> tuple[Ints, Bytes]:
        """The verdicts after the test of significance and the other later ones, without those that send nothing."""
        if not self._tests.screened:
            return rules, ops
        holding = where((ops <= Op.CHANGED) | (ops == STANDS))
        failed, before = self._objections(rules[holding]), ops[holding]
        ops[holding] = np.where(failed, failed * (before != Op.ADDED), before * (before != STANDS))
        return rules[ops != QUIET], ops[ops != QUIET]

    def _objections(self, rules: Ints) -> Bytes:
        """For each of these rules, the first of the later tests that it fails, or 0."""
        failed = np.zeros(len(rules), np.uint8)
        if self._sides.restricted:
            failed = self._sides.objections(self._watched.sides.take(rules, axis=0))
        if self._relatives:
            left = where(failed == 0)
            failed[left] = self._relatives.objections(self._lattice, self._watched, rules[left], self._sides.eligible())
        if self._significance:
            left = where(failed == 0)
            failed[left] = self._significance.objections(self.itemsets, self._lattice, self._watched, rules[left])
        return failed

    def _report(self, rules: Ints, ops: Bytes, seq: int) -> Rules:
        sides = np.empty((len(rules), self._watched.sides.shape[1]), np.int32)
        counts = np.empty((len(rules), 4), np.int32)
        arguments = self.itemsets.buffers.trie, self._lattice, self._tests, self._watched
        in_parallel(lattice.report, *arguments, Report(rules, sides, counts, ops, seq), worth_it=len(rules) > 3000)
        return Rules(self.view, sides, counts, self.items)

    def holding(self) -> Ints:
        return where(self._watched.rule[: self.size, SENT] > 0)

    def holds(self, rows: Ints) -> Flags:
        return self._watched.rule[rows, SENT] > 0

    def sides(self, rows: Ints) -> Ints:
        return self._watched.sides.take(rows, axis=0)

    def nodes(self, rows: Ints) -> Ints:
        nodes = self._watched.rule.take(rows, axis=0)[:, :4]
        nodes[:, 2] = self._watched.consequent[rows]
        nodes[:, 3] = self._lattice.subsets[nodes[:, 2], 0] if self._tests.forward else EMPTY
        return nodes

    def counts(self, nodes: Ints) -> Ints:
        return self.itemsets.buffers.counts.take(nodes) * self._tests.unit
