"""Itemsets, rules and deltas as columns of integers. They become text only when someone reads them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import IntEnum
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rulefeed.engine.kernels.arrays import Bytes, Ints, Longs, Words, stacked
from rulefeed.engine.settings import Thresholds
from rulefeed.engine.views import VIEWS
from rulefeed.engine.vocabulary import Vocabulary, name_hash, scramble

Rows = NDArray[Any] | slice


def scale(view: str) -> int:
    """What one student adds to a rule's counts. A table with no rows may have no view."""
    return VIEWS[view].scale if view in VIEWS else 1


class Op(IntEnum):
    """What a delta says. Each of the later ones is `removed`, and names the test that the rule now fails."""

    ADDED = 1
    CHANGED = 2
    SUPPORT = 3
    CONFIDENCE = 4
    IMPROVEMENT = 5
    SIGNIFICANCE = 6
    SETTINGS = 7  # its view is no longer mined, or the settings now bar its length or one of its items
    INTEREST = 8  # the rule a level up the taxonomy predicts it
    REGION = 9  # one of its regions is not the strongest of its course
    SUSPENDED = 10  # its view has outgrown a limit, and has no rules until it fits again


@dataclass(frozen=True)
class Itemsets:
    members: NDArray[np.integer[Any]]  # a row of item numbers for each itemset, padded with 0
    count: Ints
    total: int
    items: Vocabulary
    scale: int = 1  # what one student adds to `count` and `total`

    def __len__(self) -> int:
        return len(self.count)


@dataclass(frozen=True)
class Rules:
    """Rules of one view. A row of `sides` has antecedent items, negated consequent items and 0s, unsorted."""

    view: str
    sides: Ints
    counts: Ints  # count, antecedent_count, consequent_count, total
    items: Vocabulary

    def __len__(self) -> int:
        return len(self.counts)

    def take(self, rows: Rows) -> "Rules":
        rows = _numbered(rows, len(self))
        return replace(self, sides=self.sides.take(rows, axis=0), counts=self.counts.take(rows, axis=0))

    def hashes(self) -> Words:
        """64 bits for each item on each side. A negated item indexes from the end."""
        return self.items.signed_hashes()

    def ids(self) -> Words:
        """64 bits for each rule that depend on the view and the names on each side alone."""
        return rule_ids(view_hashes(self.view).repeat(len(self)), self.sides, self.items)


@cache
def view_hashes(*views: str) -> Words:
    return np.frombuffer(b"".join(map(name_hash, views)), "<u8")


def rule_ids(hashes: Words, sides: Ints, items: Vocabulary) -> Words:
    """Turn the hash of each rule's view into the rule's id, in place."""
    either = items.signed_hashes()
    for column in sides.T:
        hashes += either[column.astype(np.intp)]
    return scramble(hashes)


@dataclass(frozen=True)
class Deltas:
    """What one batch changed in one view."""

    rules: Rules
    op: Bytes
    seq: Longs
    batch: int
    term: str | None

    def __len__(self) -> int:
        return len(self.op)

    def take(self, rows: Rows) -> "Deltas":
        rows = _numbered(rows, len(self))
        return replace(self, rules=self.rules.take(rows), op=self.op[rows], seq=self.seq[rows])


class Published(NamedTuple):
    """The current rules of a view as subscribers know them: the counts last sent, and with which `seq`."""

    rules: Rules
    seq: Longs


class Summary(NamedTuple):
    """What one view was mined with, for a reader of its results."""

    view: str
    total: int
    large: float  # the least count of a large itemset
    thresholds: Thresholds
    emptied_by: Op | None  # if nothing came out, the last test that something reached
    suspended: str | None = None  # if the view has outgrown a limit, which one and what to do about it
    dfw: int | None = None  # in `findings`: the DFWs of all takers


def summary_of(
    view: str, students: int, large: int, layers: int, thresholds: Thresholds, emptied_by: Op | None
) -> Summary:
    """`large` is in baskets, of which a student has `layers`."""
    return Summary(view, students, large / layers if large % layers else large // layers, thresholds, emptied_by)


class Checkpoint(NamedTuple):
    """Where a state stands after a batch."""

    state: str  # the state's random id
    seq: int
    batch: int
    term: str | None
    time: str | None = None  # when the batch was committed, in UTC, as 2026-01-31T09:30:00.000Z
    suspended: tuple[str, ...] = ()  # the views that have outgrown a limit, and have no rules for now


def joined(parts: Sequence[Rules]) -> Rules:
    """One or more parts of one view, end to end."""
    sides, counts = stacked([part.sides for part in parts]), stacked([part.counts for part in parts])
    return replace(parts[0], sides=sides, counts=counts)


def _numbered(rows: Rows, size: int) -> NDArray[Any]:
    """Taking whole rows by number is far quicker than indexing with a mask."""
    if isinstance(rows, slice):
        return np.arange(*rows.indices(size))
    return np.flatnonzero(rows) if rows.dtype == bool else rows
