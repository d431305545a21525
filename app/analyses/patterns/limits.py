"""Which patterns are asked for, of course paths and click paths alike."""

from dataclasses import dataclass
from fractions import Fraction
from typing import NamedTuple

from rulefeed.engine.analyses.sequences.search import KINDS
from rulefeed.engine.options import Options, option
from rulefeed.engine.settings import exact


@dataclass(frozen=True)
class Shape(Options):
    kind: str = option(
        "all", "Closed: no longer pattern has the same count. Maximal: no longer one is frequent.", choices=KINDS
    )
    min_steps: int = option(1, "Only patterns of at least this many steps.", least=1)


class Basis(NamedTuple):
    """What patterns were counted among, and by which limits."""

    total: int
    unit: str  # What `total` counts, such as students.
    min_count: float
    min_support: float
    length: int  # The most items in a pattern, or 0 for no limit.
    gap: int = 0  # The most steps from one of a pattern's steps to the next, or 0 for no limit.

    @property
    def large(self) -> Fraction:
        """The least count of a frequent pattern, as an exact fraction."""
        return max(exact(self.min_count), exact(self.min_support) * self.total)
