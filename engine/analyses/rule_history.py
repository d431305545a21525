"""One rule's four counts at the end of each term, read off the view's own baskets. Nothing is mined."""

from typing import NamedTuple

import numpy as np

from rulefeed.engine.analyses.past import Past
from rulefeed.engine.baskets import Baskets
from rulefeed.engine.kernels.arrays import Bytes, Ints, Longs
from rulefeed.engine.kernels.jit import kernel
from rulefeed.engine.roles import Roles
from rulefeed.engine.views.base import View

LEFT, RIGHT, CONTEXT = 1, 2, 3


class Sides(NamedTuple):
    """A rule as a view's items."""

    antecedent: list[int]
    consequent: list[int]


def trace(past: Past, view: View, sides: Sides) -> Ints:
    """A row of counts for each term. `view` reads `past.transcripts`."""
    counts = np.zeros((len(past.terms), 4), np.int32)
    for row, term in enumerate(past.terms):
        past.go_to(term)
        counts[row] = _counted(view.everyone(), view.roles, sides)
    return counts * (view.scale // view.roles.layers)


def totals(past: Past, view: View) -> Ints:
    """The view's total in each term. Without a window a basket never empties, so a student is read until it fills."""
    counts, waiting = np.zeros(len(past.terms), np.int32), past.transcripts.everyone()
    for row, term in enumerate(past.terms):
        past.go_to(term)
        due = np.flatnonzero(past.transcripts.registers.size[waiting])
        baskets, width = view.baskets(waiting[due]), view.roles.width
        waiting = np.delete(waiting, due[baskets.ends[::width] > baskets.starts[::width]])
        counts[row] = len(past.transcripts.students.names) - len(waiting)
    return counts * view.scale


def _counted(baskets: Baskets, roles: Roles, sides: Sides) -> Longs:
    part, counts = np.zeros(len(roles.shown), np.uint8), np.zeros(4, np.int64)
    part[sides.antecedent], part[sides.consequent] = LEFT, RIGHT
    if roles.context is not None:
        part[roles.context[sides.consequent]] = CONTEXT
    _count(baskets, part, (len(sides.antecedent), len(sides.consequent), int(roles.context is not None)), counts)
    if roles.context is None:
        counts[-1] = baskets.students(roles.width) * roles.layers
    return counts


@kernel
def _count(baskets: Baskets, part: Bytes, sizes: tuple[int, int, int], counts: Longs) -> None:
    """`part` says by item which part of the rule it is in, if any, and `sizes` how many items each part has."""
    for basket in range(len(baskets.starts)):
        left = right = context = 0
        for item in baskets.items[baskets.starts[basket] : baskets.ends[basket]]:
            if part[item]:
                left += part[item] == LEFT
                right += part[item] == RIGHT
                context += part[item] == CONTEXT
        has_left, has_right, is_among = left == sizes[0], right == sizes[1], context == sizes[2]
        counts[0] += has_left and has_right
        counts[1] += has_left and is_among
        counts[2] += has_right
        counts[3] += is_among
