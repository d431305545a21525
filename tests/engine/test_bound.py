"""The safety bound, against the true moves of every itemset."""

import random
from collections import Counter
from itertools import combinations

import numpy as np
import pytest

from rulefeed.engine.baskets import Baskets
from rulefeed.engine.itemsets.bound import SafetyBound
from rulefeed.engine.itemsets.changes import ALL_OWNERS, GAINED, LOST, changes_between

ITEMS = 9


def record(bound, before, after):
    def baskets(sets):
        bounds = np.cumsum([0, *map(len, sets)], dtype=np.int32)
        return Baskets(np.array([item for each in sets for item in sorted(each)], np.int32), bounds[:-1], bounds[1:])

    bound.record(changes_between(baskets(before), baskets(after), np.arange(ITEMS, dtype=np.int32), ITEMS, ALL_OWNERS))


def bound_of(length, shares, direction=GAINED):
    bound = SafetyBound(length, shares, direction)
    bound.make_room(ITEMS)
    return bound


@pytest.mark.parametrize("direction", [GAINED, LOST])
@pytest.mark.parametrize(("length", "shares"), [(2, 16), (3, 16), (3, 2), (4, 4), (0, 16)])
def test_no_itemset_moves_by_more_and_some_by_as_much(length, shares, direction):
    chance, bound, moves, is_reached = random.Random(length), bound_of(length, shares, direction), Counter(), False
    before = [set() for _ in range(12)]
    for _ in range(150):
        after = [basket ^ set(chance.sample(range(ITEMS), chance.choice([0, 0, 0, 1, 3]))) for basket in before]
        record(bound, before, after)
        for old, new in zip(before, after, strict=True) if direction == GAINED else zip(after, before, strict=True):
            for size in range(2, (length or ITEMS) + 1):
                moves.update(each for each in combinations(sorted(new), size) if not old.issuperset(each))
        assert all(move <= bound.moves[itemset[-1]] for itemset, move in moves.items())
        is_reached |= any(move == bound.moves[itemset[-1]] > 1 for itemset, move in moves.items())
        before, rescanned = after, chance.randrange(ITEMS)
        bound.reset(np.array([rescanned], np.int32))
        moves = Counter({itemset: move for itemset, move in moves.items() if itemset[-1] != rescanned})
    assert is_reached


def test_new_holders_who_have_nothing_in_common_count_as_one():
    bound = bound_of(3, 16)
    record(bound, [{item} for item in range(8)], [{item, 8} for item in range(8)])
    assert bound.moves[8] == 1


@pytest.mark.parametrize("held", [0, 1])
def test_a_counter_that_is_full_hides_nothing(held):
    bound = bound_of(2, 16)
    record(bound, [{held}] * 70_000, [{0, 1}] * 70_000)
    assert bound.moves[1] == 70_000
