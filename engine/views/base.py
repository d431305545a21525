"""What every view says of itself, and what a view of baskets does besides."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import ClassVar

import numpy as np

from rulefeed.engine.baskets import Baskets
from rulefeed.engine.kernels.arrays import Ints
from rulefeed.engine.lists import entries
from rulefeed.engine.records import terms
from rulefeed.engine.records.grades import Grading
from rulefeed.engine.records.transcripts import Transcripts
from rulefeed.engine.roles import Roles
from rulefeed.engine.settings import Settings, Thresholds, exact
from rulefeed.engine.views.choice import Choice
from rulefeed.engine.views.filling import with_extras
from rulefeed.engine.vocabulary import Vocabulary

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


class BasketView(View, ABC):
    """Baskets depend on the settings and the current records, never on the order in which those arrived.

    Items belong to *nodes*: courses, their ancestors, and values of attributes. Each node has `slots` items in a row,
    of which an attribute's value uses the first.
    """

    roles: Roles
    """Covers every item that `baskets` has returned."""

    slots: int
    width = 1  # baskets per student

    def __init__(self, settings: Settings, transcripts: Transcripts, items: Vocabulary) -> None:
        self.settings, self.transcripts, self.items = settings, transcripts, items
        self.choice = Choice(settings, transcripts, Grading(settings) if self.graded else None, self.retakes())
        self.nodes = self.choice.courses
        self._attributes = list(dict.fromkeys(entries(settings.attributes)))
        self._shown = np.zeros(0, np.int32)

    def retakes(self) -> str:
        """Which of a student's attempts at a course counts; see `Choice`."""
        return self.settings.retakes

    @abstractmethod
    def fill(self, students: Ints) -> Baskets:
        """`width` baskets for each of these students. A student with any item has one in the first."""

    @abstractmethod
    def cast(self, shown: Ints) -> Roles:
        """The roles of the items of all nodes, given their names."""

    def suffixes(self, node: str) -> Sequence[str]:
        """What follows a node's name in the names of its items. Slots beyond these have no name."""
        return [band and f"={band}" for band in self.choice.bands]

    def baskets(self, students: Ints) -> Baskets:
        """What `fill` gives, and the attributes of each student who has an item there."""
        values = [self._values(attribute, students) for attribute in self._attributes]
        baskets = self.fill(students)
        new = self.nodes.names[len(self._shown) // self.slots :]
        if new or self.width != self.roles.width:
            names = [name for node in new for name in self._names(node)]
            self._shown = np.append(self._shown, self.items.numbers(names))
            self.roles = self.cast(self._shown)
        return with_extras(baskets, np.column_stack(values) * self.slots, self.roles) if values else baskets

    def everyone(self) -> Baskets:
        """The baskets of all students, by their numbers."""
        self.choice.start_over()
        return self.baskets(self.transcripts.everyone())

    def _values(self, attribute: str, students: Ints) -> Ints:
        """The node of each student's value."""
        profiles = self.transcripts.profiles
        ranks = np.array(terms.known_ranks(self.transcripts.terms.names, self.settings.term_order), np.int32)
        pairs, codes = np.unique(profiles.latest(attribute, students, ranks), return_inverse=True)
        return self.nodes.numbers([_ATTRIBUTE + profiles.pairs.names[pair] if pair else "" for pair in pairs])[codes]

    def _names(self, node: str) -> list[str]:
        names = [node[1:]] if node.startswith(_ATTRIBUTE) else [node and node + end for end in self.suffixes(node)]
        return names + [""] * (self.slots - len(names))
