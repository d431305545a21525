"""Among whom a view's rules are counted, and which splits of an itemset are rules."""

import math
from fractions import Fraction
from typing import NamedTuple

from rulefeed.engine.kernels.arrays import Ints

NO_CONTEXT = -1


class Contexts(NamedTuple):
    """A view of whole transcripts has one context, which is everyone, and any item may be a consequent.

    In a view that looks forward, a rule's consequent is one *target*. The rule is counted among the baskets of the
    target's *context*, such as `PHYS201=DFW` among the takers of PHYS201. Targets and contexts own all the itemsets.
    """

    of: Ints  # by owner: a target's context, and else `NO_CONTEXT`
    longest_consequent: int
    has_targets: bool = False
    support: Fraction = Fraction(0)  # the least share of its context that a rule counts, besides being large

    def ways_to_split(self, length: int) -> int:
        """The rules that so many items could form, for the correction in the test of significance."""
        return sum(math.comb(length, right) for right in range(1, min(self.longest_consequent + 1, length)))

    def splits(self, length: int) -> int:
        """The rules that a tracked itemset of so many items does form. With targets, its owner is the consequent."""
        return min(self.ways_to_split(length), 1) if self.has_targets else self.ways_to_split(length)
