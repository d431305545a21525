"""What every view says of itself, and what a view of baskets does besides."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import ClassVar, Generic, TypeVar

import numpy as np

from rulefeed.engine.baskets import Baskets, Cases
from rulefeed.engine.kernels.arrays import Flags, Ints
from rulefeed.engine.kernels.jit import kernel, unsigned
from rulefeed.engine.lists import entries
from rulefeed.engine.records.attempts import Attempts, AttemptTable
from rulefeed.engine.records.window import Window
from rulefeed.engine.roles import Roles
from rulefeed.engine.settings import Settings, Thresholds, exact
from rulefeed.engine.vocabulary import Vocabulary

Contents = TypeVar("Contents", Baskets, Cases)

_ATTRIBUTE = "\0"  # It starts the name of a node that is an attribute's value. No course has a control character.


class View:
    """What a view says of itself: its name, its traits, its default thresholds, and the words for its items."""

    name: ClassVar[str]
    title: ClassVar[str]  # a heading for its rules
    graded: ClassVar[bool] = True  # Its items say something of results.
    forward: ClassVar[bool] = False  # A rule's consequent comes in a later term than its antecedent.
    among_takers: ClassVar[bool] = False  # A rule is counted among those who took its consequent's course.
    scale: ClassVar[int] = 1  # what one student adds to a count as it is kept
    min_support: ClassVar[float] = 0.005
    min_confidence: ClassVar[float] = 0.5
    rule_length: ClassVar[int] = 3
    itemset_length: ClassVar[int] = 3

    @classmethod
    def needs_order(cls, settings: Settings) -> bool:
        """Whether its rules depend on which of two terms is the earlier."""
        return bool(cls.graded or cls.forward or settings.window or settings.attributes)

    @classmethod
    def deed(cls, item: str) -> tuple[str, str]:
        """What an item's holders did, as words that lead up to a course, and that course. Its name may hold `=`."""
        course, _, result = item.rpartition("=")
        return (f"got {result} in ", course) if cls.graded else ("took ", item)

    @classmethod
    def thresholds(cls, settings: Settings, *, rules: bool = True) -> Thresholds:
        """The thresholds for mining this view's rules, or else its itemsets."""
        length = cls.rule_length if rules else cls.itemset_length
        return Thresholds(
            settings,
            exact(cls.min_support if settings.min_support is None else settings.min_support),
            exact(cls.min_confidence if settings.min_confidence is None else settings.min_confidence),
            length if settings.max_length is None else settings.max_length,
        )


class BasketView(View, ABC, Generic[Contents]):
    """Baskets depend on the settings and the current records, never on the order in which those arrived.

    Items belong to *nodes*: courses, their ancestors, and values of attributes. Each node has `slots` items in a row,
    of which an attribute's value uses the first.
    """

    roles: Roles
    """Covers every item that `baskets` has returned."""

    slots: int

    def __init__(self, table: AttemptTable, items: Vocabulary) -> None:
        self.table, self.settings, self.items = table, table.settings, items
        self.bands = table.bands if self.graded else ("",)
        self.nodes = Vocabulary()
        self.window = Window(self.settings, self.mark())
        self.attributes = list(dict.fromkeys(entries(self.settings.attributes)))
        self._inside = np.zeros(0, bool)  # by term: whether it is in the window
        self._reorderings = table.reorderings
        self._node_of_course = self._shown = np.zeros(0, np.int32)

    @abstractmethod
    def mark(self) -> int:
        """The mark of the attempt that counts among a student's at a course, or 0 if any does."""

    @abstractmethod
    def fill(self, students: Ints, attempts: Attempts) -> Contents:
        """The baskets of these students, from their attempts."""

    @abstractmethod
    def roles_of(self, shown: Ints) -> Roles:
        """The roles of the items of all nodes, given their names."""

    def suffixes(self, node: str) -> Sequence[str]:
        """What follows a node's name in the names of its items. Slots beyond these have no name."""
        return [band and f"={band}" for band in self.bands]

    def baskets(self, students: Ints, attempts: Attempts) -> Contents:
        """What `fill` gives. Any new items get their names and their roles."""
        baskets = self.fill(students, attempts)
        if new := self.nodes.names[len(self._shown) // self.slots :]:
            names = [name for node in new for name in self._names(node)]
            self._shown = np.append(self._shown, self.items.numbers(names))
            self.roles = self.roles_of(self._shown)
        return baskets

    def everyone(self, attempts: Attempts | None = None) -> Contents:
        """The baskets of all students, by their numbers. Pass `table.everyone()` if it is at hand."""
        self.place_window(attempts := attempts or self.table.everyone())
        return self.baskets(self.table.transcripts.everyone(), attempts)

    def place_window(self, everyone: Attempts) -> None:
        """This, or `everyone`, comes before asking for any other baskets."""
        self.window.holders[:] = 0
        self.window.count(everyone, 1)
        self.settle_window()

    def settle_window(self) -> bool:
        """Catch up with the window's holders and the order of terms. Returns whether anyone's baskets may change."""
        old, reorderings = self._inside, self._reorderings
        self._inside, self._reorderings = self.window.inside(self.table.ranks), self.table.reorderings
        has_moved = bool(self.settings.window) and not np.array_equal(old, self._inside[: len(old)])
        return has_moved or reorderings != self._reorderings

    def chosen(self, attempts: Attempts, slots: int) -> tuple[Baskets, Ints]:
        """The attempts that count: for each student a basket of node × `slots` + band, and beside each item its row."""
        if new := self.table.courses[len(self._node_of_course) :]:
            self._node_of_course = np.append(self._node_of_course, self.nodes.numbers(new))
        items, rows = np.empty((2, len(attempts.course)), np.int32)
        bounds, last_holder = np.zeros(len(attempts.starts), np.int32), np.full(len(self.nodes), -1, np.int32)
        numbering = self._node_of_course, slots, self.graded
        _choose(attempts, self.mark(), self._inside, numbering, last_holder, items, rows, bounds)
        return Baskets(items[: bounds[-1]], bounds[:-1], bounds[1:]), rows[: bounds[-1]]

    def items_of_values(self, pairs: Ints) -> Ints:
        """The item of each attribute's value, given its number among the profiles' pairs. 0 stays 0."""
        names, (distinct, codes) = self.table.transcripts.profiles.pairs.names, np.unique(pairs, return_inverse=True)
        nodes = self.nodes.numbers([_ATTRIBUTE + names[pair] if pair else "" for pair in distinct.tolist()])
        return nodes[codes] * np.int32(self.slots)

    def _names(self, node: str) -> list[str]:
        names = [node[1:]] if node.startswith(_ATTRIBUTE) else [node and node + end for end in self.suffixes(node)]
        return names + [""] * (self.slots - len(names))


@kernel
def _choose(
    attempts: Attempts,
    mark: int,
    inside: Flags,
    numbering: tuple[Ints, int, bool],
    last_holder: Ints,
    items: Ints,
    rows: Ints,
    bounds: Ints,
) -> None:
    """`last_holder` has by node the last student who got it, so that with no mark a course is still taken once."""
    (node_of_course, slots, graded), size = numbering, 0
    for student in range(len(bounds) - 1):
        for row in range(attempts.starts[student], attempts.starts[student + 1]):
            at = unsigned(row)
            node = unsigned(node_of_course[unsigned(attempts.course[at])])
            counts = attempts.marks[at] & mark != 0 if mark else last_holder[node] != student
            if counts and inside[unsigned(attempts.term[at])]:
                items[unsigned(size)] = np.int64(node) * slots + attempts.band[at] * graded
                rows[unsigned(size)], last_holder[node] = row, student
                size += 1
        bounds[student + 1] = size
