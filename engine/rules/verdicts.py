"""Kernels that judge the watched rules that are awake, and report those that have news."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rulefeed.engine.itemsets.buffers import Trie
from rulefeed.engine.kernels.arrays import Bytes, Floats, Ints, Longs
from rulefeed.engine.kernels.jit import claim, inner_kernel, kernel, popcount, prefetch, unsigned
from rulefeed.engine.results import Op
from rulefeed.engine.rules.criteria import (
    Counts,
    confidence_test,
    improvement_test,
    share_test,
    strength_test,
    support_test,
    tolerance_test,
)
from rulefeed.engine.rules.lattice import without
from rulefeed.engine.rules.relatives import Kinship, relatives_test
from rulefeed.engine.rules.significance import slack_of, verdict_at
from rulefeed.engine.rules.sleep import ANY_SLACK, Drifts, is_awake, note, put_to_sleep, renew
from rulefeed.engine.rules.watched import Watched

_QUIET = 0  # a verdict besides those of `Op`: there is nothing to send
_AHEAD = 8


class Tests(NamedTuple):
    """All that a rule is judged by."""

    trie: Trie
    subsets: Ints  # see `Lattice`
    kinship: Kinship  # It has the criteria too.
    all_rules: bool  # There is no test of improvement.
    barred: Bytes  # see `ItemFilter`
    critical: Floats  # by length; empty if there is no test of significance
    factorials: Floats
    layers: int
    unit: int  # what one basket adds to a count that is sent
    live: bool  # Rules go to sleep after they are judged.


class Verdicts(NamedTuple):
    """The rules that have news: `sizes[b]` of them from the start of block `b` on."""

    rules: Ints
    ops: Bytes
    sizes: Longs
    block: int
    asleep: int  # Only the rules before this one may be asleep.
    notes: NDArray[np.void]  # scratch space: a row of `sleep.NOTE` for each worker


@kernel
def judge(worker: int, tasks: Longs, tests: Tests, drifts: Drifts, watched: Watched, out: Verdicts) -> None:
    guards, notes = watched.guards, out.notes[worker]
    while True:
        block = claim(tasks)
        if block >= len(out.sizes):
            break
        start = block * out.block
        end, rules, ops = min(start + out.block, len(out.rules)), out.rules[start:], out.ops[start:]
        awake = size = 0
        for rule in range(start, end):
            if rule >= out.asleep or is_awake(drifts, guards[unsigned(rule)]):
                rules[unsigned(awake)] = rule
                awake += 1
        awake = _back_to_sleep(tests, drifts, watched, rules[:awake], out.asleep)
        for at in range(awake):
            soon = rules[min(at + _AHEAD, awake - 1)]
            prefetch(watched.rules[soon:])
            if not tests.all_rules:
                prefetch(tests.subsets[guards[soon]["itemset"]])
            rule = rules[at]
            verdict, noted = _verdict(tests, watched, rule, notes)
            if tests.live:
                put_to_sleep(drifts, watched, rule, notes, noted)
            rules[size], ops[size] = rule, verdict
            size += verdict != _QUIET
        out.sizes[block] = size


@inner_kernel
def _back_to_sleep(tests: Tests, drifts: Drifts, watched: Watched, rules: Ints, asleep: int) -> int:
    """Most rules that wake still fail the very test that their guard is for, and those sleep again at once.

    Returns the number of the others, which are moved to the front of `rules`.
    """
    counts, size = tests.trie.counts, 0
    for at, rule in enumerate(rules):
        soon = watched.guards[rules[min(at + _AHEAD, len(rules) - 1)]]
        prefetch(counts[soon["itemset"] :])
        prefetch(counts[soon["antecedent"] :])
        prefetch(counts[max(soon["first"], 0) :])
        fails, slack = _still_fails(tests, watched.guards[rule], watched.failed[rule] * (rule < asleep))
        if fails:
            renew(drifts, watched.guards[rule], slack)
        rules[size] = rule
        size += not fails
    return size


@inner_kernel
def _still_fails(tests: Tests, guard: np.void, failed: int) -> tuple[bool, float]:
    """Whether the guard's own four counts show that its rule fails that test, and if so the slack."""
    if failed != Op.IMPROVEMENT.value and failed != Op.SIGNIFICANCE.value:
        return False, 0.0
    counts, criteria = tests.trie.counts, tests.kinship.criteria
    both, left = int(counts[guard["itemset"]]), int(counts[guard["antecedent"]])
    four = both, left, int(counts[guard["first"]]), int(counts[guard["second"]])
    if failed == Op.SIGNIFICANCE.value:
        critical = tests.critical[tests.trie.length[guard["itemset"]]]
        if verdict_at(four, 0.0, tests.layers, critical, tests.factorials):
            return False, 0.0
        return True, slack_of(False, four, tests.layers, critical, tests.factorials)
    is_strong, slack = strength_test(four[2], four[3], criteria)  # The other rule may be a relative.
    if not is_strong or left == 0:
        return False, 0.0
    improves, margin = improvement_test(four, criteria)
    return not improves, min(slack, margin)


@inner_kernel
def _verdict(tests: Tests, watched: Watched, rule: int, notes: NDArray[np.void]) -> tuple[int, int]:
    """What to send of a rule, and the number of notes that say how long that verdict stands."""
    record, criteria = watched.rules[rule], tests.kinship.criteria
    counts, is_published = _counts(tests.trie.counts, watched, rule), record["sent_count"] > 0
    failed, noted = _first_failure(tests, watched, rule, counts, notes)
    watched.failed[rule] = failed
    if failed:
        return failed * is_published, noted
    now = sent = _scaled(counts, tests.unit)
    if is_published:
        sent = _sent(record)
    is_within, slack = tolerance_test(now, sent, criteria)
    notes[0]["slack"] = min(notes[0]["slack"], slack)
    return Op.ADDED.value if not is_published else _QUIET if is_within else Op.CHANGED.value, noted


@inner_kernel
def _first_failure(
    tests: Tests, watched: Watched, rule: int, counts: Counts, notes: NDArray[np.void]
) -> tuple[int, int]:
    """The `Op` of the first test that a rule fails, or 0, and the number of notes.

    If it fails one, they are that test's. Otherwise they cover all, and the first is on the consequent and the total.
    """
    guard, record, criteria = watched.guards[rule], watched.rules[rule], tests.kinship.criteria
    both, left, _, total = counts
    is_large, by_support = support_test(both, criteria)
    if not is_large:
        return Op.SUPPORT.value, note(notes, 0, guard["itemset"], guard["antecedent"], by_support)
    has_share, by_share = share_test(both, total, criteria)
    if not has_share:
        return Op.SUPPORT.value, note(notes, 0, record["consequent"], record["context"], by_share)
    is_confident, by_confidence = confidence_test(both, left, criteria)
    if not is_confident:
        return Op.CONFIDENCE.value, note(notes, 0, guard["itemset"], guard["antecedent"], by_confidence)
    noted = note(notes, 0, record["consequent"], record["context"], ANY_SLACK)

    if not tests.all_rules:
        improves, noted = _improves(tests, guard, record["right"], notes)
        if not improves:
            return Op.IMPROVEMENT.value, noted
    if len(tests.barred):
        objection = 0
        for side in watched.sides[rule]:
            objection = max(objection, int(tests.barred[side]))
        if objection:
            return objection, note(notes, 0, guard["itemset"], guard["antecedent"], ANY_SLACK)
    if len(tests.kinship.family.hashes):
        objection, noted = relatives_test(tests.kinship, guard, watched.sides[rule], notes, noted)
        if objection:
            return objection, noted
    if len(tests.critical) and not _is_significant(tests, guard, record["right"], notes):
        return Op.SIGNIFICANCE.value, 1
    notes[0]["slack"] = min(notes[0]["slack"], by_support, by_share, by_confidence)
    return 0, noted


@inner_kernel
def _improves(tests: Tests, guard: np.void, right: int, notes: NDArray[np.void]) -> tuple[bool, int]:
    """Whether a rule beats each one with the same consequent and less on the left, and the number of notes.

    There is a note for each of those rules, in falling order of the positions dropped, or only for one that it does
    not beat. The first has dropped all.
    """
    node, counts, noted = guard["itemset"], tests.trie.counts, 0
    length = int(tests.trie.length[node])
    dropped = left = ~int(right) & ((1 << length) - 1)
    while dropped:
        simpler = without(tests.subsets, node, length, dropped)
        simpler_left = without(tests.subsets, node, length, dropped | right)
        four = int(counts[node]), int(counts[guard["antecedent"]]), int(counts[simpler]), int(counts[simpler_left])
        improves, slack = improvement_test(four, tests.kinship.criteria)
        if not improves:
            return False, note(notes, 0, simpler, simpler_left, slack)
        noted, dropped = note(notes, noted, simpler, simpler_left, slack), (dropped - 1) & left
    return True, noted


@inner_kernel
def _is_significant(tests: Tests, guard: np.void, right: int, notes: NDArray[np.void]) -> bool:
    """Test a rule against the simpler ones in the notes of `_improves` that have dropped one position, or all.

    Their slack is cut to that of the test. If the rule fails one, the first note becomes that one's.
    """
    counts, length = tests.trie.counts, int(tests.trie.length[guard["itemset"]])
    both, antecedent, critical = int(counts[guard["itemset"]]), int(counts[guard["antecedent"]]), tests.critical[length]
    dropped = left = ~int(right) & ((1 << length) - 1)
    at = 0
    while dropped:
        if dropped == left or popcount(np.uint64(dropped)) == 1:
            simpler, simpler_left = notes[at]["first"], notes[at]["second"]
            four = both, antecedent, int(counts[simpler]), int(counts[simpler_left])
            passes = verdict_at(four, 0.0, tests.layers, critical, tests.factorials)
            slack = slack_of(passes, four, tests.layers, critical, tests.factorials) if tests.live else 0.0
            if not passes:
                note(notes, 0, simpler, simpler_left, slack)
                return False
            notes[at]["slack"] = min(notes[at]["slack"], slack)
        at, dropped = at + 1, (dropped - 1) & left
    return True


@inner_kernel
def _counts(counts: Ints, watched: Watched, rule: int) -> Counts:
    guard, record = watched.guards[rule], watched.rules[rule]
    both, left = np.int64(counts[guard["itemset"]]), np.int64(counts[guard["antecedent"]])
    return int(both), int(left), int(np.int64(counts[record["consequent"]])), int(np.int64(counts[record["context"]]))


@inner_kernel
def _scaled(counts: Counts, unit: int) -> Counts:
    return counts[0] * unit, counts[1] * unit, counts[2] * unit, counts[3] * unit


@inner_kernel
def _sent(record: np.void) -> Counts:
    both, left = np.int64(record["sent_count"]), np.int64(record["sent_antecedent"])
    return int(both), int(left), int(np.int64(record["sent_consequent"])), int(np.int64(record["sent_total"]))


@inner_kernel
def set_sent(record: np.void, counts: Counts, seq: int) -> None:
    record["sent_count"], record["sent_antecedent"], record["sent_consequent"], record["sent_total"] = counts
    record["seq"] = seq


@kernel
def gather(out: Verdicts) -> int:
    """Close the gaps between the blocks. Returns the number of verdicts."""
    size = 0
    for block in range(len(out.sizes)):
        for at in range(block * out.block, block * out.block + out.sizes[block]):
            out.rules[size], out.ops[size] = out.rules[at], out.ops[at]
            size += 1
    return size


class Report(NamedTuple):
    """A row of sides and of counts for each of `rules`. If they are being sent, their `ops` and the first `seq`."""

    rules: Ints
    sides: Ints
    counts: Ints
    ops: Bytes
    seq: int
    block: int


@kernel
def report(worker: int, tasks: Longs, counts: Ints, unit: int, watched: Watched, out: Report) -> None:
    """Fill in the counts as they are now, and remember those that are sent. A removal gets those last sent."""
    while True:
        start = claim(tasks) * out.block
        if start >= len(out.rules):
            break
        end = min(start + out.block, len(out.rules))
        for rule in out.rules[start:end]:
            prefetch(watched.sides[rule])
            prefetch(watched.rules[rule:])
            prefetch(counts[watched.guards[rule]["itemset"] :])
            prefetch(counts[watched.guards[rule]["antecedent"] :])
        for row in range(start, end):
            rule = out.rules[row]
            shown = _scaled(_counts(counts, watched, rule), unit)
            if len(out.ops) and out.ops[row] <= Op.CHANGED.value:
                set_sent(watched.rules[rule], shown, out.seq + row)
            elif len(out.ops):
                shown = _sent(watched.rules[rule])
                set_sent(watched.rules[rule], (0, 0, 0, 0), out.seq + row)
            out.counts[row, 0], out.counts[row, 1], out.counts[row, 2], out.counts[row, 3] = shown
            for position in range(out.sides.shape[1]):
                out.sides[row, position] = watched.sides[rule, position]
