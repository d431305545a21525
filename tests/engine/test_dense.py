"""The miner on merged baskets, and on a header too long for that, against counting every subset."""

from collections import Counter
from contextlib import nullcontext
from itertools import combinations

import numpy as np
import pytest

import rulefeed
from rulefeed.engine.kernels import jit


@pytest.mark.parametrize("items", [1, 7, 63, 64, 65, 90])
@pytest.mark.parametrize("length", [0, 1, 2, 3])
@pytest.mark.parametrize("cores", [nullcontext, jit.always_parallel])
def test_repeated_baskets_count_as_often_as_they_come(items, length, cores):
    chance = np.random.default_rng([items, length])
    shares = 1 / np.arange(1, items + 1)
    distinct = [sorted(set(chance.choice(items, 6, p=shares / shares.sum()).tolist())) for _ in range(150)]
    distinct += [[item] for item in range(items)] * 20  # So the header has every item.
    times = [*chance.geometric(0.2, 149), 1030, *[1] * (20 * items)]
    expected = Counter()
    for basket, weight in zip(distinct, times, strict=True):
        for size in range(1, (length or len(basket)) + 1):
            expected.update(dict.fromkeys(map(frozenset, combinations(map(str, basket), size)), weight))
    baskets = [basket for basket, weight in zip(distinct, times, strict=True) for _ in range(weight)]
    with cores():
        frame = rulefeed.itemsets([*baskets, []], min_support=0, min_count=20, max_length=length).to_polars()
    found = [(frozenset(names), count) for names, count, _ in frame.iter_rows()]
    assert Counter(found) == Counter(pair for pair in expected.items() if pair[1] >= 20)


def test_too_many_itemsets_of_merged_baskets_are_refused():
    baskets = [list(range(12))] * 10
    assert len(rulefeed.itemsets(baskets, max_length=0, max_itemsets=4095)) == 4095
    for most in (1, 11, 4094):
        with pytest.raises(rulefeed.LimitError, match="max_itemsets"):
            rulefeed.itemsets(baskets, max_length=0, max_itemsets=most)
