"""How factors, groups and results are packed into integers.

A *group* is the takers of one course who have one factor, and its key joins the course with the factor. Two factors
serve as yardsticks too: `EVERYONE`, and the term, whose group is an offering.
"""

from rulefeed.engine.findings.fields import Kind
from rulefeed.engine.kernels.arrays import Ints
from rulefeed.engine.kernels.jit import inner_kernel
from rulefeed.engine.records.attempts import AttemptTable

EARLIER, TOGETHER, ATTRIBUTE, SHIFT = map(int, Kind)
KINDS = len(Kind)

EVERYONE = 0
"""The factor that every taker has. Any other is its kind plus `KINDS` times its course, its term or its value."""


def factor_count(table: AttemptTable) -> int:
    """The length of a table by factor."""
    return KINDS * max(len(table.courses), len(table.ranks), len(table.transcripts.profiles.pairs))


def parts_of(group: int) -> tuple[int, Kind, int]:
    """The course, and the kind and the subject of the factor."""
    subject, kind = divmod(group & 0xFFFFFFFF, KINDS)
    return group >> 32, Kind(kind), subject


@inner_kernel
def factor_in(group: int) -> int:
    return group & 0xFFFFFFFF


@inner_kernel
def kind_of(group: int) -> int:
    """`KINDS` for the group of `EVERYONE`."""
    return group % KINDS + KINDS * (factor_in(group) == EVERYONE)


@inner_kernel
def packed(stratum: int, points: int, is_dfw: bool) -> int:
    """A taker's *result*, which is above 0. Negated, it takes the taker away."""
    return 1 + (stratum << 7 | points << 1 | is_dfw)


@inner_kernel
def unpacked(result: int) -> tuple[int, int, int, int]:
    """The sign, the stratum, the points and the DFW of a result."""
    bits = abs(result) - 1
    return 1 if result > 0 else -1, bits >> 7, bits >> 1 & 63, bits & 1


def strata_of(results: Ints) -> Ints:
    """Of results that are above 0."""
    return (results - 1) >> 7
