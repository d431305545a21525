"""Page views as sequences: maximal forward references (Chen, Park and Yu), or pages with their fuzzy durations."""

from typing import NamedTuple

import numpy as np

from rulefeed.engine.analyses.sequences.steps import Sequences, changes
from rulefeed.engine.kernels.arrays import Floats, Ints, Longs, offsets
from rulefeed.engine.kernels.jit import kernel
from rulefeed.engine.settings import Settings
from rulefeed.engine.views.membership import Membership, fuzzify, layers


class Clicks(NamedTuple):
    """Page views by visitor and then by time. `time` and `seconds` (on the page) are NaN where the log has none."""

    visitor: Longs
    time: Floats
    seconds: Floats
    page: Ints
    pages: list[str]


class Visits(NamedTuple):
    """Visit `v` is the views `first[v]` to `first[v + 1]`."""

    first: Longs
    seconds: Floats
    page: Ints
    pages: list[str]


def split_visits(clicks: Clicks, timeout: float) -> Visits:
    """A visit ends after more than `timeout` seconds without a view. A page seen twice in a row is one view.

    Unless the log gives it, the time on a page runs to the next view, and so is unknown for a visit's last page.
    """
    pause = np.diff(clicks.time, prepend=np.nan)
    opens = changes(clicks.visitor) | (pause > timeout)
    seconds = np.where(np.isnan(clicks.seconds), np.roll(np.where(opens, np.nan, pause), -1), clicks.seconds)
    views = np.flatnonzero(opens | changes(clicks.page))
    first = np.append(np.flatnonzero(opens[views]), len(views))
    return Visits(first, np.add.reduceat(seconds, views), clicks.page[views], clicks.pages)


def forward_references(visits: Visits) -> Sequences:
    """Each path from the start of a visit to a page at which the visitor turned back or left."""
    back, depth = np.empty((2, len(visits.page)), np.int64)
    ends = np.empty(len(visits.page), np.int64)
    ends = ends[: _walk(visits.first, visits.page, np.full(len(visits.pages), -1), back, depth, ends)]
    first = offsets(depth[ends])
    items = np.empty(first[-1], np.int32)
    _retrace(visits.page, back, ends, first, items)
    return Sequences(items, np.arange(len(items) + 1), first, visits.pages)


def timed_pages(visits: Visits, settings: Settings) -> Sequences:
    """A step for each view, with an item such as `/notes=Long` for each region that its duration falls in."""
    membership, steps = Membership(settings), layers(settings)
    table = membership.table(visits.pages)
    width = table.shape[1]
    levels = np.empty((len(visits.page), width), np.uint8)
    fuzzify(table, visits.page, visits.seconds, steps, levels)
    view, region = np.nonzero(levels)
    names = [f"{page}={name}" for page in visits.pages for name in [*membership.of(page), *[""] * width][:width]]
    items, degrees = (visits.page[view] * width + region).astype(np.int32), levels[view, region] * (100 // steps)
    return Sequences(items, offsets(np.count_nonzero(levels, axis=1)), visits.first, names, degrees)


@kernel
def _walk(first: Longs, page: Ints, stacked: Longs, back: Longs, depth: Longs, ends: Longs) -> int:
    """Find the views that end a reference, and return their number. The stack is linked through `back`.

    `stacked` has for each page the view that put it on the stack, or -1.
    """
    found = 0
    for visit in range(len(first) - 1):
        top, forward = -1, False
        for view in range(first[visit], first[visit + 1] + 1):
            leaves = view == first[visit + 1]
            goal = -1 if leaves else stacked[page[view]]
            if goal < 0 and not leaves:
                back[view], depth[view] = top, depth[top] + 1 if top >= 0 else 1
                stacked[page[view]], top, forward = view, view, True
                continue
            if forward:
                ends[found] = top
                found, forward = found + 1, False
            while top != goal:
                stacked[page[top]], top = -1, back[top]
    return found


@kernel
def _retrace(page: Ints, back: Longs, ends: Longs, first: Longs, items: Ints) -> None:
    for reference, view in enumerate(ends):
        for place in range(first[reference + 1] - 1, first[reference] - 1, -1):
            items[place], view = page[view], back[view]
