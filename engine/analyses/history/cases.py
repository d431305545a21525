"""What each student adds to one rule's counts. Summing over any group of them then gives the rule in that group."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from rulefeed.engine.analyses.history.items import Item, Rule
from rulefeed.engine.findings.cells import DFW
from rulefeed.engine.findings.comparisons import excess_of
from rulefeed.engine.findings.factors import KINDS, strata_of
from rulefeed.engine.findings.fields import Kind
from rulefeed.engine.findings.judging import expected_and_margin
from rulefeed.engine.findings.offerings import Offerings
from rulefeed.engine.findings.shifts import BASELINE
from rulefeed.engine.findings.takers import Side, takers_of
from rulefeed.engine.kernels.arrays import Flags, Ints, Longs, distinct, offsets, where
from rulefeed.engine.records.attempts import FIRST, FIRST_TAKEN, NONE, Attempts, AttemptTable
from rulefeed.engine.records.window import Window
from rulefeed.engine.summaries.standing import STRATA
from rulefeed.engine.summaries.tally import joined_key
from rulefeed.engine.views import BASKET_VIEWS, VIEWS
from rulefeed.engine.vocabulary import Vocabulary


class Cases(NamedTuple):
    """A row for each student whom a rule is counted among. `left`, `right` and `both` are on the view's scale."""

    student: Ints
    rank: Ints  # of the term in which the student took the rule's course, or `NONE`
    left: Ints  # how far the student holds the antecedent
    right: Ints
    both: Ints
    stratum: Ints  # of a finding's taker; else 0
    points: Ints  # likewise

    def take(self, rows: Longs | Ints | Flags) -> "Cases":
        return Cases(*(column[rows] for column in self))


class Sums(NamedTuple):
    counts: list[int]  # the columns of `Rules.counts`
    others_with_consequent: int  # those who lack the antecedent


def cases_from(rule: Rule, table: AttemptTable) -> Callable[[], Cases]:
    """A function that gives the cases as the table's records then stand."""
    if rule.kind is not None:
        return lambda: _of_finding(rule, table)
    if VIEWS[rule.view].forward:
        return lambda: _of_forward_rule(rule, table)
    return _WholeTranscripts(rule, table)


def summed(rule: Rule, cases: Cases) -> Sums:
    unit, (left, right, both) = VIEWS[rule.view].scale, (cases.left, cases.right, cases.both)
    counts = [int(both.sum()), int(left.sum()), int(right.sum()), unit * len(left)]
    if rule.kind is not None:
        compared = cases.take(_with_previous_offerings(cases)) if rule.kind == Kind.SHIFT else cases
        counts += [rule.kind, *_expected_and_margin(compared)]
    return Sums(counts, int((right - np.minimum(left, right)).sum()))


def in_term(rule: Rule, cases: Cases, rank: int) -> Sums:
    """Among those who took the rule's course in this term."""
    is_own = cases.rank == rank
    if rule.kind == Kind.SHIFT:  # Any term can be asked what the finding asks of its own.
        return summed(
            rule, cases._replace(left=is_own.astype(np.int32), both=cases.right * is_own).take(cases.rank <= rank)
        )
    if VIEWS[rule.view].graded:
        return summed(rule, cases.take(is_own))
    # The takers of the consequent all hold it, so here the term is the antecedent's, and the base rate everyone's.
    own = summed(rule, cases._replace(left=cases.left * is_own, both=cases.both * is_own))
    return own._replace(others_with_consequent=own.counts[2] - own.counts[0])


def dating_courses(rule: Rule) -> list[int]:
    """The courses whose term a case belongs to: that of the last of them. There may be none."""
    left, right = ([item.course for item in side if item.course] for side in (rule.antecedent, rule.consequent))
    return (right or left) if VIEWS[rule.view].graded else left


def _of_forward_rule(rule: Rule, table: AttemptTable) -> Cases:
    view, (target,) = VIEWS[rule.view], rule.consequent
    mark, attempts = FIRST if view.graded else FIRST_TAKEN, table.everyone()
    (window := Window(table.settings, mark)).count(attempts, 1)
    attempts = attempts.where(attempts.marked(mark) & window.inside(table.ranks)[attempts.term])
    holders, students = attempts.holders(), len(attempts.starts) - 1

    def of_holders(rows: Flags) -> tuple[Flags, Ints]:
        """By student: whether they have one of these attempts, and its rank."""
        holds, rank = np.zeros(students, bool), np.full(students, NONE, np.int32)
        holds[holders[rows]], rank[holders[rows]] = True, attempts.rank[rows]
        return holds, rank

    def attempts_with(item: Item) -> Flags:
        if item.value:
            return np.asarray(
                table.transcripts.profiles.at(item.attribute, holders, attempts.rank, table.ranks) == item.value
            )
        return np.asarray((attempts.course == item.course) & ((attempts.band == item.band) | (item.band == NONE)))

    is_target = attempts.course == target.course
    is_taker, taken_in = of_holders(is_target)
    held_then, held_ever = is_taker.copy(), np.ones(students, bool)
    for item in rule.antecedent:
        holds, rank = of_holders(rows := attempts_with(item))
        held_then &= of_holders(rows & is_target)[0] if item.value else (rank != NONE) & (rank < taken_in)
        held_ever &= holds
    right = of_holders(attempts_with(target))[0]
    if view.among_takers:
        return _cases(taken_in, held_then, right, held_then & right).take(is_taker)
    return _cases(_dated(rule, attempts), held_ever, right, held_then).take(np.diff(attempts.starts) > 0)


class _WholeTranscripts:
    """The cases are read off the view's own baskets, of which a student has one for each layer."""

    def __init__(self, rule: Rule, table: AttemptTable) -> None:
        self._rule, self._table = rule, table
        self._view = BASKET_VIEWS[rule.view](table, Vocabulary())

    def __call__(self) -> Cases:
        rule, view = self._rule, self._view
        (items, starts, ends), layers = view.everyone(attempts := self._table.everyone()), view.roles.layers

        def baskets_with(side: tuple[Item, ...]) -> Flags:
            is_wanted = np.isin(view.roles.shown, [view.items.get(item.name, -1) for item in side])
            found = offsets(is_wanted.view(np.int8)[items])
            return np.asarray(found[ends] - found[starts] == len(side)).reshape(-1, layers)

        left, right = baskets_with(rule.antecedent), baskets_with(rule.consequent)
        degrees = (flags.sum(axis=1) * (view.scale // layers) for flags in (left, right, left & right))
        counted = attempts.where(attempts.marked(view.mark() or FIRST_TAKEN))
        return _cases(_dated(rule, counted), *degrees).take((ends > starts)[::layers])


def _dated(rule: Rule, attempts: Attempts) -> Ints:
    """By student, the rank of the last of their `dating_courses`, if they have them all. A course has one attempt."""
    courses, students = set(dating_courses(rule)), len(attempts.starts) - 1
    own = attempts.where(np.isin(attempts.course, list(courses)) & (attempts.rank != NONE))
    has_all, rank = where(np.diff(own.starts) == max(len(courses), 1)), np.full(students, NONE, np.int32)
    rank[has_all] = own.rank[own.starts[has_all + 1] - 1]
    return rank


def _cases(rank: Ints, *degrees: np.ndarray) -> Cases:
    """Of all students, by their numbers."""
    (left, right, both), nothing = (each.astype(np.int32) for each in degrees), np.zeros(len(rank), np.int32)
    return Cases(np.arange(len(rank), dtype=np.int32), rank, left, right, both, nothing, nothing)


def _of_finding(rule: Rule, table: AttemptTable) -> Cases:
    (factor,), (result,), attempts = rule.antecedent, rule.consequent, table.everyone()
    offerings = Offerings(table.settings)
    offerings.add_students(table, attempts)
    offerings.settle(table)
    signs = offerings.counted * offerings.are_of(np.array([result.course]))
    takers = takers_of(table, Side(attempts, np.zeros((len(attempts.course), 0), np.int32)), offerings, signs)
    rows = np.flatnonzero(attempts.marked(FIRST) & (attempts.course == result.course))
    rows = rows[signs[offerings.tally.find(joined_key(result.course, attempts.term[rows]))] != 0]
    student, rank = (np.searchsorted(attempts.starts, rows, side="right") - 1).astype(np.int32), attempts.rank[rows]

    if rule.kind == Kind.ATTRIBUTE:
        is_member = table.transcripts.profiles.at(factor.attribute, student, rank, table.ranks) == factor.value
    elif rule.kind == Kind.SHIFT:
        is_member = rank == factor.rank
    else:
        kind = Kind.EARLIER if rule.kind == Kind.EARLIER else Kind.TOGETHER
        found = offsets(np.asarray(takers.factors == KINDS * factor.course + kind))
        is_member = found[takers.rows["end"]] > found[takers.rows["start"]]
    left, right = is_member.astype(np.int32), (attempts.band[rows] == table.dfw).astype(np.int32)
    stratum, points = strata_of(takers.rows["result"]), attempts.points[rows].astype(np.int32)
    return Cases(student, rank, left, right, left & right, stratum, points)


def _with_previous_offerings(cases: Cases) -> Flags:
    """The takers of a shift's term, and of the offerings just before it."""
    term = cases.rank[cases.left > 0].max(initial=NONE)
    return np.isin(cases.rank, distinct(cases.rank[(cases.rank != NONE) & (cases.rank <= term)])[-BASELINE - 1 :])


def _expected_and_margin(cases: Cases) -> tuple[int, int]:
    """As a finding has them, from takers of the same standing who lack the factor."""
    sums = np.ones(len(cases.left)), cases.right, cases.points, cases.points**2
    cells = np.array(
        [[np.bincount(cases.stratum, each * weight, STRATA) for each in sums] for weight in (cases.left, 1)]
    )
    group, whole = cells.transpose(0, 2, 1).astype(np.int32, order="C")
    return expected_and_margin(int(group[:, DFW].sum()), *excess_of(group, whole))
