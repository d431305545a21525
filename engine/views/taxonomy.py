"""The hierarchy over courses (Srikant and Agrawal, 1995), and a student's results at each of its nodes."""

import re
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import orjson

from rulefeed.engine.baskets import Baskets
from rulefeed.engine.errors import SettingsError
from rulefeed.engine.kernels.arrays import Floats, Ints, grown, where
from rulefeed.engine.kernels.jit import kernel
from rulefeed.engine.records import courses
from rulefeed.engine.roles import Kin, Roles
from rulefeed.engine.settings import Settings
from rulefeed.engine.vocabulary import Vocabulary

MAX_DEPTH = 50
_SUBJECT = re.compile(r"((?:[^\W\d_]|&)+)(?:[ _.-]?\d|[_-]\w)")
_PARTS = 1e6  # Numbers are summed as whole millionths, so that their order cannot matter.
RESULTS, NUMBERS, SUM, WORST = range(4)


class Results(NamedTuple):
    """A basket of nodes for each student, and beside each node the student's result there."""

    nodes: Baskets
    band: Ints
    value: Floats  # NaN where no grade has a number
    pooled: Ints  # the places of those that sum up several numbers, and whose band is yet to be found from that


class Taxonomy:
    """What `taxonomy` and `subjects` put above each name. Names match as courses do, and show as they were written."""

    def __init__(self, settings: Settings) -> None:
        self._settings, self._aliases = settings, courses.aliases(settings)
        self._parents: dict[str, str] = {}
        self._spellings: dict[str, str] = {}
        for child, parent in sorted(orjson.loads(settings.taxonomy or "{}").items()):
            if not isinstance(parent, str) or not parent.strip() or not child.strip():
                raise SettingsError(f"`taxonomy` gives {child!r} the parent {parent!r}. Both must be names.")
            parent = self._spellings.setdefault(self._key(parent), parent.strip())
            if (other := self._parents.setdefault(self._key(child), parent)) != parent:
                raise SettingsError(f"`taxonomy` gives {child} two parents, {other} and {parent}. Keep one.")
        for name in self._spellings.values():
            self.lineage(name)

    def __bool__(self) -> bool:
        return bool(self._parents or self._settings.subjects)

    def lineage(self, name: str) -> list[str]:
        """The ancestors of a course or a node, widest first, and then itself."""
        line = [self._spelled(name)]
        while parent := self._parent(line[-1]):
            if parent in line:
                circle = " → ".join([*line[line.index(parent) :], parent])
                raise SettingsError(f"`taxonomy` goes in a circle: {circle}. Remove one of those rows.")
            if len(line) == MAX_DEPTH:
                raise SettingsError(f"`taxonomy` has more than {MAX_DEPTH} levels above {name}. Check its columns.")
            line.append(parent)
        return line[::-1]

    def reached(self, names: Iterable[str]) -> set[str]:
        """These courses and their ancestors, as names are matched."""
        return {self._key(node) for name in names for node in self.lineage(self._aliases.get(name, name))}

    def unknown(self, names: Iterable[str]) -> list[str]:
        """The leaves of the taxonomy that are neither among these courses nor above one."""
        return sorted(self._parents.keys() - self._spellings.keys() - self.reached(names))

    def _key(self, name: str) -> str:
        key = courses.canonical(name, self._settings.case_sensitive)
        return self._aliases.get(key, key)

    def _spelled(self, name: str) -> str:
        return self._spellings.get(self._key(name), name)

    def _parent(self, name: str) -> str | None:
        if parent := self._parents.get(self._key(name)):
            return parent
        subject = self._settings.subjects and self._key(name) not in self._spellings and _SUBJECT.match(name)
        return self._spelled(subject[1]) if subject else None


class Hierarchy:
    """A taxonomy in numbers. Ancestors join the courses in `nodes`, and `lines` has a lineage for each, 0-padded."""

    def __init__(self, settings: Settings, nodes: Vocabulary) -> None:
        self.taxonomy, self._nodes = Taxonomy(settings), nodes
        self._sums = (settings.rollup or ("sum" if settings.scale == "quantity" else "mean")) == "sum"
        self._lines, self._known = np.zeros((1, 1), np.int32), 1

    @property
    def lines(self) -> Ints:
        while self._known < len(self._nodes):
            line = self._nodes.numbers(self.taxonomy.lineage(self._nodes.names[self._known]))
            self._lines = grown(self._lines, len(self._nodes), len(line))
            self._lines[self._known, : len(line)] = line
            self._known += 1
        return self._lines[: self._known]

    def roles(self, shown: Ints, items: Vocabulary) -> Roles:
        """For as many items to each node as `shown` has. None goes with another of its node, or of an ancestor."""
        lines, slots = self.lines, len(shown) // len(self._nodes)
        roles = Roles(shown, lines.repeat(slots, axis=0))
        if not self.taxonomy:
            return roles
        parent, names = np.zeros_like(shown), self._nodes.names
        depths = np.count_nonzero(roles.lineage, axis=1)
        for item in np.flatnonzero((depths > 1) & (shown > 0)).tolist():
            above, own = names[roles.lineage[item, depths[item] - 2]], names[item // slots]
            parent[item] = items.get(above + items.names[shown[item]].removeprefix(own), 0)
        no_intervals = np.zeros((len(shown), 0), np.int32)
        return roles._replace(kin=Kin(parent, no_intervals, no_intervals))

    def extended(self, taken: Baskets, band: Ints, value: Floats) -> Results:
        """Results in courses, with those in their ancestors: the mean or the sum of the numbers, and the worst band."""
        lines = self.lines
        nodes = np.empty(len(taken.items) * lines.shape[1], np.int32)
        totals, bounds = np.empty((len(nodes), 4)), np.zeros(len(taken.starts) + 1, np.int32)
        _gather(taken, band, value, lines, np.full(len(lines), -1, np.int32), nodes, totals, bounds)
        results, numbers, total, worst = totals[: bounds[-1]].T
        value = np.where(numbers, total, np.nan) / (_PARTS if self._sums else _PARTS * numbers.clip(1))
        pooled = where((results > 1) & (numbers > 0))
        return Results(Baskets(nodes[: bounds[-1]], bounds[:-1], bounds[1:]), worst.astype(np.int32), value, pooled)


@kernel
def _gather(
    taken: Baskets, band: Ints, value: Floats, lines: Ints, place: Ints, nodes: Ints, totals: Floats, bounds: Ints
) -> None:
    """`place` has by node where it was last put."""
    size = 0
    for student in range(len(taken.starts)):
        for at in range(taken.starts[student], taken.ends[student]):
            for node in lines[taken.items[at]]:
                if node == 0:
                    break
                if place[node] < bounds[student]:
                    place[node], nodes[size] = size, node
                    totals[size, RESULTS] = totals[size, NUMBERS] = totals[size, SUM] = totals[size, WORST] = 0
                    size += 1
                total = totals[place[node]]
                total[RESULTS] += 1
                total[WORST] = max(total[WORST], band[at])
                if not np.isnan(value[at]):
                    total[NUMBERS] += 1
                    total[SUM] += np.rint(value[at] * _PARTS)
        bounds[student + 1] = size
