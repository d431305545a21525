"""Membership functions: to what degree a result is Low, Middle or High."""

from collections.abc import Mapping
from itertools import pairwise
from typing import Any

import numpy as np
import orjson

from rulefeed.engine.errors import SettingsError
from rulefeed.engine.kernels.arrays import Bytes, Floats, Ints
from rulefeed.engine.kernels.jit import inner_kernel, kernel
from rulefeed.engine.records import courses
from rulefeed.engine.records.grades import Grading
from rulefeed.engine.settings import Settings

Regions = dict[str, list[list[float]]]
"""By the name of a region, its breakpoints: a value and a degree each."""

MAX_REGIONS = 16
_EXAMPLE = '{"Low": [[59, 1], [69, 0]], "High": [[78, 0], [90, 1]]}'
_ROUNDING = 1e-9  # A degree of exactly 0.35 goes up, however the division came out.


class Membership:
    """The functions that `membership` gives. Its lists are regions for all courses, and its objects are courses."""

    def __init__(self, settings: Settings) -> None:
        self._settings, aliases = settings, courses.aliases(settings)
        given = orjson.loads(settings.membership or "{}")
        shared = {name: points for name, points in given.items() if not isinstance(points, dict)}
        self._shared = _checked(shared, "") if shared else None
        self.own: dict[str, Regions] = {}
        for name in given.keys() - shared.keys():
            key = courses.canonical(name, settings.case_sensitive)
            if aliases.get(key, key) in self.own:
                raise SettingsError(f"`membership` gives {key} functions twice. Keep one set.")
            self.own[aliases.get(key, key)] = _checked(given[name], f" of {name}")

    def shared(self) -> Regions:
        """The regions of a course that has none of its own."""
        if self._shared is None:
            peaks = Grading(self._settings).peaks
            if peaks is None and not self.own:
                raise SettingsError(
                    "These numbers have no default regions. Give `membership` FILE; `tune-membership` writes one."
                )
            self._shared = {} if peaks is None else _three(*peaks)
        return self._shared

    def of(self, name: str) -> Regions:
        return self.own.get(courses.canonical(name, self._settings.case_sensitive)) or self.shared()

    def table(self, names: list[str]) -> Floats:
        """By name, region and breakpoint: a value and a degree. A region that is not there has degree 0."""
        known = [self.shared(), *self.own.values()]
        longest = max(len(points) for regions in known for points in regions.values())
        table = np.zeros((len(names), max(map(len, known)), longest, 2))
        for row, name in zip(table, names, strict=True):
            for region, points in zip(row, self.of(name).values(), strict=False):
                region[:] = points + points[-1:] * (longest - len(points))
        return table


def layers(settings: Settings) -> int:
    """The steps from degree 0 to degree 1."""
    return round(1 / settings.resolution)


def _three(low: float, middle: float, high: float) -> Regions:
    """Regions whose degrees add up to 1. High is the better end, whichever way the scale runs."""
    return {
        "Low": sorted([[low, 1], [middle, 0]]),
        "Middle": sorted([[low, 0], [middle, 1], [high, 0]]),
        "High": sorted([[middle, 0], [high, 1]]),
    }


def _checked(regions: Mapping[str, Any], owner: str) -> Regions:
    if not 0 < len(regions) <= MAX_REGIONS:
        raise SettingsError(f"`membership` has {len(regions)} regions{owner}. Give 1 to {MAX_REGIONS}: {_EXAMPLE}")
    for name, points in regions.items():
        fault = None
        if not name.strip() or "=" in name:
            fault = "needs a name without '='"
        elif not (isinstance(points, list) and points and all(map(_is_point, points))):
            fault = "is not a list of [value, degree] pairs"
        elif not all(0 <= degree <= 1 for _, degree in points):
            fault = "has a degree outside 0 to 1"
        elif any(left[0] >= right[0] for left, right in pairwise(points)):
            fault = "has values that do not rise"
        if fault:
            raise SettingsError(f"`membership`: the region {name!r}{owner} {fault}. Write it as in {_EXAMPLE}")
    return dict(regions)


def _is_point(point: Any) -> bool:
    return isinstance(point, list) and len(point) == 2 and all(type(number) in (int, float) for number in point)


@inner_kernel
def level_of(points: Floats, value: float, steps: int) -> int:
    """The degree of `value` in steps, rounded half up. Breakpoints are joined by lines, and flat outside them."""
    after = 0
    while after < len(points) and points[after, 0] <= value:
        after += 1
    degree = points[max(after - 1, 0), 1]
    if 0 < after < len(points):
        start = points[after - 1, 0]
        degree += (points[after, 1] - degree) * (value - start) / (points[after, 0] - start)
    return int(degree * steps + 0.5 + _ROUNDING)


@kernel
def fuzzify(table: Floats, nodes: Ints, values: Floats, steps: int, levels: Bytes) -> None:
    """Fill in each result's degree in each region of its node. A result with no number is in none."""
    for at, node in enumerate(nodes):
        for region in range(table.shape[1]):
            levels[at, region] = 0 if np.isnan(values[at]) else level_of(table[node, region], values[at], steps)
