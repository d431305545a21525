"""The scheme by which rules sleep, and the allowance of forward views: sound as they are, and wrong if loosened."""

import math
import random
from itertools import product
from unittest import mock

import invariants
import numpy as np
import oracle
import pytest

import rulefeed
from rulefeed.engine.forward import live
from rulefeed.engine.forward.live import LiveForwardItemsets
from rulefeed.engine.itemsets.bound import SafetyBound
from rulefeed.engine.itemsets.changes import LOST
from rulefeed.engine.kernels.jit import interpreted
from rulefeed.engine.rules import criteria, lattice, relatives, significance
from rulefeed.engine.rules.sides import ItemFilter
from rulefeed.engine.rules.sleep import Sleep
from rulefeed.engine.rules.watchlist import Watchlist

CRITERIA = criteria.Criteria(12, (1, 10), (1, 2), (1, 20), (11, 10), 0.1)


def significant(counts):
    table = counts, 1, math.log(1e-4), significance.log_factorials()
    passes = significance.verdict_at(counts, 0.0, *table[1:])
    return passes, significance.slack_of(passes, *table)


TESTS = {
    "support": lambda counts: criteria.support_test(counts[0], CRITERIA),
    "confidence": lambda counts: criteria.confidence_test(*counts[:2], CRITERIA),
    "share": lambda counts: criteria.share_test(counts[0], counts[3], CRITERIA),
    "improvement": lambda counts: criteria.improvement_test(counts, CRITERIA),
    "interest": lambda counts: relatives._interest_test((*counts, 40, 100), True, CRITERIA),
    "significance": significant,
}


def farthest(count, drift):
    """The farthest that a count can get with less than this drift, up or down by its sign. Single steps drift least."""
    step, left = (1 if drift > 0 else -1), abs(drift) - 1e-9
    while count + step and (left := left - 1 / min(count, count + step)) > 0:
        count += step
    return count


def flips_within(test, stretch):
    """Whether some counts get another verdict from moves that add up to less than so many times their slack."""
    draw = random.Random(0)
    for _ in range(150):
        cells = [draw.randrange(4, most) for most in (40, 40, 90, 300)]
        counts = cells[0], cells[0] + cells[1], cells[0] + cells[2], sum(cells)
        verdict, slack = test(counts)
        for shares in product((-1, -0.5, 0, 0.5, 1), repeat=4):
            if sum(map(abs, shares)) == 1:
                drift = min(slack, 0.9) * stretch
                moved = tuple(farthest(count, share * drift) for count, share in zip(counts, shares, strict=True))
                both, left, marked, total = moved
                if both <= min(left, marked) and left + marked - both <= total and test(moved)[0] != verdict:
                    return True
    return False


@pytest.mark.parametrize("name", TESTS)
def test_no_verdict_changes_within_its_slack_but_some_do_beyond_it(name):
    with interpreted():
        assert not flips_within(TESTS[name], 1)
        assert flips_within(TESTS[name], 8 if name == "significance" else 2)


def test_no_measure_passes_the_tolerance_within_its_slack():
    sent = 500, 900, 2000, 5000

    def within(counts):
        return criteria.tolerance_test(counts, sent, CRITERIA)

    with interpreted():
        for start, place, sign in product(range(460, 550, 10), range(4), (-1, 1)):
            counts = [start, *sent[1:]]
            verdict, slack = within(tuple(counts))
            counts[place] *= math.exp(sign * slack)
            assert verdict == within(tuple(counts))[0]


def test_the_p_value_is_monotone_in_each_cell():
    def p(hits, misses, others, neither):
        return oracle.fisher(hits, hits + misses, hits + others, hits + misses + others + neither)

    for table in product((0, 1, 2, 5, 9), repeat=4):
        for cell, sign in enumerate((1, -1, -1, 1)):
            assert sign * (p(*table) - p(*(count + (at == cell) for at, count in enumerate(table)))) >= 0


class Class:
    """An engine whose rules are compared with a mine from scratch, and whose sleepers are woken, after each batch."""

    def __init__(self, view, **settings):
        self.view, self.settings = view, {"min_support": 0, "alpha": 1, "tolerance": 0.02} | settings
        self.engine = rulefeed.Engine(views=view, **self.settings)

    def apply(self, *parts):
        self.engine.apply([event for part in parts for event in part])
        invariants.check_sleepers(self.engine._core.views[self.view]._mined.watchlist)
        expected = rulefeed.mine(self.engine.attempts().drop("enrolled"), view=self.view, **self.settings)
        assert oracle.as_dict(self.engine.rules()) == oracle.as_dict(expected)
        return self

    def afresh(self):
        view = self.engine._core.views[self.view]
        view._mine_afresh(view.view.table.everyone(), view.published(), live=True)
        return self.apply()


def take(students, courses, grade="B", term=0, kind=None):
    return [
        {"type": kind, "student": student, "course": course, "grade": grade, "term": oracle.TERMS[term]}
        for student, course in product(students, courses.split())
    ]


def leave(students):
    return [{"type": "erase", "student": student} for student in students]


def the_total_moves():
    school = Class("courses", all_rules=True).apply(take(range(50), "A B"), take(range(50, 100), "C"))
    school.apply(take(range(100, 103), "C"))


def the_large_count_falls():
    school = Class("courses", min_support=0.2, all_rules=True).apply(take(range(20), "A B"), take(range(20, 100), "C"))
    school.apply(take([100], "C")).apply(leave([100]))


def a_simpler_rule_catches_up():
    school = Class("courses", max_length=3, tolerance=0.5)
    school.apply(take(range(400), "A B C"), take(range(400, 440), "A"), take(range(440, 600), "B"))
    school.apply(take(range(600, 1500), "D")).apply(leave(range(400, 425)))


def an_untracked_relative_arrives():
    school = Class("ranges", max_length=2, tolerance=0.5)
    school.apply(take(range(40), "X", "A"), take(range(40), "Y"), take(range(40, 80), "Y", "F"))
    school.apply(take(range(80, 120), "Y", "A"), take(range(120, 200), "Z")).afresh().apply(take(range(40), "Y", "A"))


def the_critical_values_fall():
    school = Class("courses", alpha=0.05, min_count=4, tolerance=0.9)
    school.apply(take(range(4), "A B"), take(range(4, 14), "C")).apply(take(range(4, 14), "D E F G H I J K L"))


def another_region_is_the_strongest():
    school = Class("fuzzy", regions="strongest", all_rules=True, tolerance=0.9)
    school.apply(take(range(50), "X Y", "A"), take(range(50, 99), "X", "F")).apply(take(range(99, 102), "X", "F"))


def an_antecedent_falls():
    school = Class("courses", all_rules=True).apply(take(range(20), "A B"), take(range(20, 100), "A"))
    school.apply(leave(range(40, 100)))


def takers(school):
    """400 students have a result in X and then one in T, independently."""
    for first, later in product("AC", "AF"):
        students = [f"{first}{later}{number}" for number in range(100)]
        school.apply(take(students, "X", first), take(students, "T", later, term=1))
    return school.afresh()


def a_new_antecedent_gains():
    school = takers(Class("outcomes", alpha=0.05))
    for student in range(16):
        school.apply(take([student], "N"), take([student], "T", "F", term=1))


def takers_with_no_past_arrive():
    school = Class("outcomes", alpha=0.05)
    school.apply(take(range(12), "N"), take(range(12), "M", "A"), take(range(30), "T", "F", term=1))
    school.apply(take(range(30, 42), "T", "A", term=1), take(range(30, 42), "M", "A")).afresh()
    school.apply(take(range(100, 400), "T", "A", term=1))


def the_exceptions_leave():
    school = takers(Class("outcomes", alpha=0.05))
    school.apply(take([f"A{later}{number}" for later in "AF" for number in range(40)], "N")).afresh()
    school.apply(leave(f"AA{number}" for number in range(40)))


def a_course_loses_its_takers():
    school = Class("next", all_rules=True).apply(take(range(2000), "W X"), take(range(30), "T", term=1)).afresh()
    school.apply(leave(range(100, 2000)))


def a_popular_course_leads_to_a_rare_one():
    school = Class("next", all_rules=True).apply(take(range(1100), "X"), take(range(5), "T", term=1)).afresh()
    rescans = school.engine.stats()["rescans"]
    school.apply(take(range(5, 60), "T", term=1))
    assert school.engine.stats()["rescans"] == rescans
    for first in range(60, 240, 20):
        school.apply(take(range(first, first + 20), "T", term=1))


def _without_the_total(sleep, counts, moved, record=Sleep.record):
    record(sleep, counts, moved[1:])


def _never_fallen(*arguments, find_due=lattice.find_due):
    return find_due(*arguments)[0], False


def _quietly(function):
    return lambda *arguments: function(*arguments) and False


def _allowing_more(owners, rises, falls, allowed, *others, rate=live._rate):
    rate(owners, rises, falls, np.minimum(allowed, 2**20) * 8, *others)


def _without_own_gains(owners, rises, *others, rate=live._rate):
    rate(owners, rises._replace(sums=np.zeros_like(rises.sums)), *others)


def _only_gains(bound, *arguments, record=SafetyBound.record):
    if bound._direction != LOST:
        record(bound, *arguments)


MUTATIONS = {
    the_total_moves: (Sleep, "record", _without_the_total),
    the_large_count_falls: (Sleep, "record_large", lambda *_: None),
    a_simpler_rule_catches_up: (Sleep, "wake_by_further_guards", lambda *_: None),
    an_untracked_relative_arrives: (Sleep, "record_arrivals", lambda *_: None),
    the_critical_values_fall: (Watchlist, "_recalibrate", _quietly(Watchlist._recalibrate)),
    another_region_is_the_strongest: (ItemFilter, "refresh", _quietly(ItemFilter.refresh)),
    an_antecedent_falls: (lattice, "find_due", _never_fallen),
    a_new_antecedent_gains: (live, "_rate", _allowing_more),
    takers_with_no_past_arrive: (live, "_rate", _without_own_gains),
    a_popular_course_leads_to_a_rare_one: (live, "_rate", _without_own_gains),
    the_exceptions_leave: (SafetyBound, "record", _only_gains),
    a_course_loses_its_takers: (LiveForwardItemsets, "is_stale", lambda _: False),
}


@pytest.mark.parametrize("story", MUTATIONS, ids=lambda story: story.__name__)
def test_each_part_of_the_scheme_is_needed(story):
    story()
    with mock.patch.object(*MUTATIONS[story]), pytest.raises(AssertionError):
        story()
