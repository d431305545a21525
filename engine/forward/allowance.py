"""How far a course's cases may change before it is searched again, and so how near to holding a rule must be tracked.

Each target is allowed some gains and some losses: none of its itemsets may rise or fall by more, except that the target
alone may rise by `OWN_GAINS` times as much. A rule need not be tracked if it fails the test of support, confidence or
significance even after all of them have gone its way.
"""

import math
from typing import NamedTuple

import numpy as np

from rulefeed.engine.kernels.arrays import Floats, Ints, Longs
from rulefeed.engine.kernels.jit import inner_kernel, kernel
from rulefeed.engine.rules.significance import is_significant

UNLIMITED = 2**30

OWN_GAINS = 2
"""An item is seldom in more than half of a target's new cases, and the target's own count has little say in a test."""

UNTESTED_OWN_GAINS = 8
"""The same where there is no test of significance. A rule from a popular item may rise by that and its gains too."""

_MOST_SHARE = 0.8  # of the fewest hits that can be significant. A target is allowed no more gains than that.
_MANY_CASES = 3000  # A course with fewer is cheaper to search again, so it is allowed less and tracks less.


class Screen(NamedTuple):
    """What a rule must be able to pass."""

    large: int
    margin: int  # the gains that a target is allowed if there is no test of significance
    critical: Floats  # by the number of items on the left, and never rising with it; empty if there is no such test
    factorials: Floats
    confident: Ints  # by past item: a rule with only that on the left is not confident under this. It may be empty.
    popular: int  # A past item is popular if its `confident` is at least this. No rule under its floor can rise so far.
    allows: bool  # whether any gains or losses are allowed


def unscreened(large: int) -> Screen:
    """It passes the large itemsets, and allows for nothing."""
    return Screen(large, 0, np.zeros(0), np.zeros(0), np.zeros(0, np.int32), UNLIMITED, allows=False)


class Allowance(NamedTuple):
    """For one course. Invariant: the floors never fall from one row to the next, and none is under 1."""

    gains: Longs  # by band
    losses: Longs  # by band
    floors: Longs  # by the number of items on the left, and by band: a rule that counts less cannot come to hold


@kernel
def allow(screen: Screen, sizes: Ints, cuts: int, out: Allowance) -> None:
    """Fill in the allowance of a course, given the cases of each of its targets and last their sum.

    If there is a test of significance, the gains are cut by a fifth so many times.
    """
    cases = sizes[-1]
    for band in range(len(out.gains)):
        out.gains[band] = screen.margin * screen.allows
        if len(screen.critical) and screen.allows:
            fewest = screen.critical[1] / min(math.log((sizes[band] + 1) / (cases + 2)), -0.5)
            share = _MOST_SHARE * 0.8**cuts * math.sqrt(min(cases / _MANY_CASES, 1))
            out.gains[band] = int(share * min(max(fewest, screen.margin), cases))
    while not _set_floors(screen, sizes, out):
        for band in range(len(out.gains)):
            out.gains[band] = out.gains[band] * 7 // 8


@inner_kernel
def _set_floors(screen: Screen, sizes: Ints, out: Allowance) -> bool:
    """Returns False if the gains are so many that a rule could come to hold from a count of 0."""
    for band, gains in enumerate(out.gains):
        out.losses[band] = min(gains, gains // 3 + 2, sizes[band]) if len(screen.critical) else UNLIMITED
    for band, gains in enumerate(out.gains):
        hits = max(screen.large - gains, 0)
        for size in range(1, len(out.floors)):
            while hits <= sizes[band]:
                if may_pass(screen, out, band, size, (hits, hits, sizes[band], sizes[-1]), OWN_GAINS):
                    break
                hits += 1
            if hits == 0:
                return False
            out.floors[size, band] = hits
    return True


@inner_kernel
def may_pass(
    screen: Screen, allowance: Allowance, band: int, size: int, counts: tuple[int, int, int, int], growth: int
) -> bool:
    """Whether a rule with `size` items on the left can come to beat a simpler one in the test of significance.

    The counts are the rule's two and then the simpler rule's. That one's itemsets may rise by `growth` times the gains.
    """
    if not len(screen.critical):
        return True
    both, left, marked, among = counts
    gains, losses, other_gains, other_losses = allowance.gains[band], allowance.losses[band], 0, 0
    for other in range(len(allowance.gains)):
        other_gains, other_losses = other_gains + allowance.gains[other], other_losses + allowance.losses[other]
    other_gains, other_losses = (other_gains - gains) * growth, other_losses - losses
    hits, misses = both + gains, max(left - both - other_losses, 0)
    others, neither = max(marked - both - gains - losses, 0), among - marked - left + both + other_gains + other_losses
    return is_significant((hits, misses, others, neither), screen.critical[size], screen.factorials)


@inner_kernel
def may_be_confident(screen: Screen, allowance: Allowance, band: int, item: int, count: int) -> bool:
    """Of a rule with only this item on the left."""
    if not len(screen.confident):
        return True
    growth = UNTESTED_OWN_GAINS + 1 if screen.confident[item] >= screen.popular else 1
    return bool(count + growth * allowance.gains[band] >= screen.confident[item])
