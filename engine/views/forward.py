"""`outcomes` and `next`: what earlier terms say about a later one.

A student has a basket for each term: the plain items of all earlier terms, and that term's attempts as targets. No
itemset has two targets, so a target owns exactly the itemsets "earlier items ⇒ this". Each course thus has its own
small database inside the one tree. The first attempt at a course is the one that counts.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from rulefeed.engine.baskets import Baskets
from rulefeed.engine.errors import CrowdedStudent, LimitError
from rulefeed.engine.kernels.arrays import Ints
from rulefeed.engine.kernels.jit import inner_kernel, kernel
from rulefeed.engine.records.transcripts import TERM, Transcripts
from rulefeed.engine.roles import CONTEXT, PLAIN, Roles
from rulefeed.engine.settings import Settings
from rulefeed.engine.views.base import BasketView
from rulefeed.engine.views.filling import MAX_ENTRIES
from rulefeed.engine.vocabulary import Vocabulary

MAX_TERMS = 200
"""Terms in one transcript. Every student gets as many baskets as the longest one needs."""


class _Numbering(NamedTuple):
    """A course has a plain item for each band, then a target for each, then a context."""

    bands: int
    among_takers: bool  # Else all targets have the context of course 0, held by a basket of the whole transcript.


class Forward(BasketView):
    """A transcript takes about its attempts × its terms / 2 items."""

    forward = True
    min_support = 0.0
    min_confidence = 0.2

    def __init__(self, settings: Settings, transcripts: Transcripts, items: Vocabulary) -> None:
        super().__init__(settings, transcripts, items)
        self.slots = 2 * len(self.choice.bands) + 1

    def retakes(self) -> str:
        return "first"

    def fill(self, students: Ints) -> Baskets:
        cells, rows = self.choice(students)
        times = self.choice.term_ranks[self.transcripts.registers.rows[rows, TERM]]
        numbering = _Numbering(len(self.choice.bands), self.among_takers)
        width, widest, entries = _sort_by_time(cells, times)
        if width > MAX_TERMS:
            remedy = "Check the term column, or name other views with `view`"
            raise CrowdedStudent(
                students[widest], f"one student would have more than {MAX_TERMS} terms in {self.name}. {remedy}"
            )
        width += not self.among_takers
        if entries + len(students) * width > MAX_ENTRIES:
            raise LimitError(f"The transcripts have too many terms for {self.name}. Name the other views with `view`.")
        self.width = self.width if width <= self.width else width + 2
        items = np.empty(entries + len(students), np.int32)
        bounds = np.zeros(len(students) * self.width + 1, np.int32)
        _fill(cells, times, numbering, self.width, items, bounds)
        return Baskets(items[: bounds[-1]], bounds[:-1], bounds[1:])

    def suffixes(self, node: str) -> Sequence[str]:
        return [*super().suffixes(node)] * 2

    def cast(self, shown: Ints) -> Roles:
        bands = len(self.choice.bands)
        context = np.full((len(self.nodes), self.slots), PLAIN, np.int32)
        context[:, bands:-1] = np.arange(len(context))[:, None] * self.slots * self.among_takers + 2 * bands
        context[:, -1] = CONTEXT
        lineage = (context != PLAIN).astype(np.int32).reshape(-1, 1)
        return Roles(shown, lineage, context.ravel(), self.width)


class Outcomes(Forward):
    """Earlier results ⇒ the result in a later course, among that course's takers."""

    name = "outcomes"
    title = "Earlier results and later ones"
    among_takers = True


class Next(Forward):
    """Earlier courses ⇒ a course in a later term, among all who took the earlier ones."""

    name = "next"
    title = "What students take later"
    graded = False
    rule_length = 2


@kernel
def _sort_by_time(cells: Baskets, times: Ints) -> tuple[int, int, int]:
    """Sort each transcript. Returns the most terms in one, whose that is, and the most items that baskets take."""
    width = widest = entries = 0
    for student in range(len(cells.starts)):
        start, end, terms = cells.starts[student], cells.ends[student], 0
        for unsorted in range(start + 1, end):
            cell, time, at = cells.items[unsorted], times[unsorted], unsorted
            while at > start and times[at - 1] > time:
                cells.items[at], times[at] = cells.items[at - 1], times[at - 1]
                at -= 1
            cells.items[at], times[at] = cell, time
        for at in range(start, end):
            if at == start or times[at] != times[at - 1]:
                terms, entries = terms + 1, entries + at - start
        entries += 2 * (end - start)
        if terms > width:
            width, widest = terms, student
    return width, widest, entries


@inner_kernel
def _plain(cell: int, bands: int) -> int:
    return cell // bands * (2 * bands + 1) + cell % bands


@kernel
def _fill(cells: Baskets, times: Ints, numbering: _Numbering, width: int, items: Ints, bounds: Ints) -> None:
    """Attempts with no term (time -1) come first. They are targets with no past, and are in nobody's past."""
    bands, size = numbering.bands, 0
    for student in range(len(cells.starts)):
        start, end, basket = cells.starts[student], cells.ends[student], student * width
        for at in range(start, end):
            cells.items[at] = _plain(cells.items[at], bands)
        if not numbering.among_takers and end > start:
            for at in range(start, end + 1):
                items[size] = cells.items[at] if at < end else 2 * bands
                size += 1
            basket += 1
            bounds[basket] = size
        past = at = start
        while at < end:
            time = times[at]
            for item in cells.items[past:at]:
                items[size] = item
                size += 1
            while at < end and times[at] == time:
                plain, at = cells.items[at], at + 1
                items[size] = plain + bands
                size += 1
                if numbering.among_takers:
                    items[size] = plain - plain % (2 * bands + 1) + 2 * bands
                    size += 1
            past = at if time < 0 else past
            basket += 1
            bounds[basket] = size
        for unused in range(basket, (student + 1) * width):
            bounds[unused + 1] = size
