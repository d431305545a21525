"""The table of watched rules: those that hold, or are near to it."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rulefeed.engine.kernels.arrays import Bytes, Ints, grown

GUARD = np.dtype(
    [
        ("itemset", np.int32),  # the rule's own two nodes
        ("antecedent", np.int32),
        ("first", np.int32),  # two more nodes; see `sleep`
        ("second", np.int32),
        ("limit", np.uint32),  # The rule wakes when the drifts of these four add up to more.
    ]
)
SENT = ["sent_count", "sent_antecedent", "sent_consequent", "sent_total"]
RULE = np.dtype(
    [
        ("seq", np.int64),  # of its last delta
        *((name, np.int32) for name in SENT),  # the counts in that delta, or 0s if the rule is not published
        ("consequent", np.int32),  # a node
        ("context", np.int32),  # the node whose count is its total
        ("right", np.int32),  # a bit for each position of its itemset that is in the consequent
        ("further", np.int32),  # the first of its further guards, or 0
    ]
)


class Watched(NamedTuple):
    """By rule. A rule keeps its row until its view is mined afresh. Only `guards` is read for every rule in a batch."""

    guards: NDArray[np.void]  # of `GUARD`
    rules: NDArray[np.void]  # of `RULE`
    sides: Ints  # the names of its items by position, negated in the consequent
    failed: Bytes  # the `Op` of the test that it failed when it was last judged, or 0


def no_rules() -> Watched:
    return Watched(np.zeros(0, GUARD), np.zeros(0, RULE), np.zeros((0, 1), np.int32), np.zeros(0, np.uint8))


def with_room(watched: Watched, rules: int, length: int) -> Watched:
    guards, records, sides, failed = watched
    return Watched(grown(guards, rules), grown(records, rules), grown(sides, rules, length), grown(failed, rules))
