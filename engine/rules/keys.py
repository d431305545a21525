"""A hash table of sets of items. A set's key is the sum of its items' hashes, so changing an item is two additions."""

from typing import NamedTuple

import numpy as np

from rulefeed.engine.kernels.arrays import Ints, Words
from rulefeed.engine.kernels.jit import inner_kernel, kernel, prefetch

MISSING = 0
_AHEAD = 16


class KeyIndex(NamedTuple):
    """Entries are numbered from 1. Invariant: at most half of the slots are taken, and their number is a power of 2."""

    keys: Words  # by entry
    slots: Ints  # An entry is in the first free one from its key's home on.


def free_slots(entries: int) -> Ints:
    return np.zeros(2 << entries.bit_length(), np.int32)


@kernel
def insert(index: KeyIndex, first: int, end: int) -> None:
    """Add a range of entries, whose keys are set."""
    for entry in range(first, end):
        expect(index, index.keys[min(entry + _AHEAD, end - 1)])
        index.slots[_slot(index, index.keys[entry])] = entry


@inner_kernel
def find(index: KeyIndex, key: np.uint64) -> int:
    """The entry that has the key, or `MISSING`."""
    return int(index.slots[_slot(index, key)])


@inner_kernel
def expect(index: KeyIndex, key: np.uint64) -> None:
    """Start to load the slot of a key that will soon be looked for."""
    prefetch(index.slots[_home(index, key) :])


@inner_kernel
def _home(index: KeyIndex, key: np.uint64) -> int:
    return int(np.int64(key & np.uint64(len(index.slots) - 1)))


@inner_kernel
def _slot(index: KeyIndex, key: np.uint64) -> int:
    slot = _home(index, key)
    while index.slots[slot] != MISSING and index.keys[index.slots[slot]] != key:
        slot = (slot + 1) & (len(index.slots) - 1)
    return slot
