"""A finding as a row of `Rules`: its one item on each side, and three more columns of `counts` after the usual four."""

from enum import IntEnum

NAME = "findings"

KIND, EXPECTED, MARGIN = 4, 5, 6
"""The further columns. `MARGIN` is half the width of the 95% interval for the excess of the count over `EXPECTED`."""

COLUMNS = 7
PARTS = 1000
"""`EXPECTED` and `MARGIN` are whole numbers of so many parts of a student."""


class Kind(IntEnum):
    """What sets the students of a finding apart from the course's other takers."""

    EARLIER = 0  # a weak result in an earlier course: `MATH101<=C`, or `MATH101=DFW` if no band but that is weak
    TOGETHER = 1  # another course in the same term: `CHEM101`
    ATTRIBUTE = 2  # `first_gen=Y`
    SHIFT = 3  # the term: `term=Spring 2026`


def item_of(kind: Kind, factor: str, weak_band: str) -> str:
    """The name of a finding's antecedent."""
    if kind == Kind.EARLIER:
        return f"{factor}={weak_band}" if weak_band.casefold() == "dfw" else f"{factor}<={weak_band}"
    return f"term={factor}" if kind == Kind.SHIFT else factor


def factor_of(kind: Kind, item: str) -> str:
    """The inverse of `item_of`."""
    if kind == Kind.EARLIER:
        return item.rpartition("=")[0].removesuffix("<")
    return item.removeprefix("term=") if kind == Kind.SHIFT else item
