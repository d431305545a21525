"""A vocabulary's names in alphabetical order. Every batch's frame needs it, so it is kept as names are added."""

import weakref
from threading import Lock
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from sortedcontainers import SortedKeyList

from rulefeed.engine.kernels.arrays import Longs
from rulefeed.engine.vocabulary import Vocabulary
from rulefeed.results.arrow import Names


class Alphabet(NamedTuple):
    """A rule's items as keys that sort them by side, and then by name.

    A consequent item's key is its place among the names. An antecedent item's is that plus their number, and padding
    has twice their number.
    """

    keys: NDArray[np.unsignedinteger[Any]]  # by entry of `Rules.sides`: a negated item indexes from the end
    items: Longs  # by place
    names: Names  # by place


class _Sorted:
    """The numbers of a vocabulary, sorted by name."""

    def __init__(self, edits: int) -> None:
        self.edits = edits  # the vocabulary's. After another one, the names are sorted afresh.
        self.names: list[str] = []
        self._items, self._by_item = SortedKeyList(key=self.names.__getitem__), Names([])

    def add(self, names: list[str]) -> None:
        known = len(self.names)
        self.names += names
        self._items.update(range(known, size := len(self.names)))
        self._by_item = self._by_item.followed_by(names)
        items = np.fromiter(self._items, np.int64, size)
        keys = np.empty(2 * size, np.min_scalar_type(2 * size))
        keys[-items], keys[items], keys[0] = np.arange(size), np.arange(size, 2 * size), 2 * size
        self.alphabet = Alphabet(keys, items, self._by_item.at(items))


_kept: dict[int, _Sorted] = {}  # by the id of each vocabulary that is alive. A dict cannot be a key itself.
_lock = Lock()  # The page's threads read one vocabulary.


def alphabet_of(items: Vocabulary) -> Alphabet:
    with _lock:
        kept = _kept.get(id(items))
        if kept is None:
            weakref.finalize(items, _kept.pop, id(items))
        if kept is None or kept.edits != items.edits:
            kept = _kept[id(items)] = _Sorted(items.edits)
        if new := items.names[len(kept.names) :]:
            kept.add(new)
        return kept.alphabet
