"""A tally holds what a dict does, as it grows."""

from collections import Counter

import numpy as np

from rulefeed.engine.summaries.tally import ABSENT, Tally, joined_key


def test_a_tally_sums_by_key_and_numbers_the_keys_as_it_meets_them():
    draw, tally, expected = np.random.default_rng(0), Tally(1), Counter()
    for size in (0, 1, 8, 63, 64, 65, 3000, 50_000):
        keys = joined_key(*draw.integers(0, draw.choice([200, 2**31], (2, size))))
        amounts = draw.integers(-3, 4, (size, 1), np.int32)
        assert ((tally.find(keys) == ABSENT) == [key not in expected for key in keys.tolist()]).all()
        rows = tally.add(keys, amounts)
        for key, amount in zip(keys.tolist(), amounts[:, 0].tolist(), strict=True):
            expected[key] += amount
        assert list(zip(tally.keys.tolist(), tally.sums[:, 0].tolist(), strict=True)) == list(expected.items())
        assert tally.keys[rows].tolist() == tally.keys[tally.find(keys)].tolist() == keys.tolist()
