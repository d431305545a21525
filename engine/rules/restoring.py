"""After a view is mined afresh, its watched rules take over what was last sent of each."""

from typing import NamedTuple

import numpy as np

from rulefeed.engine.kernels.arrays import Flags, Ints, Longs, Words
from rulefeed.engine.kernels.jit import claim, in_parallel, inner_kernel, kernel, prefetch
from rulefeed.engine.results import Published
from rulefeed.engine.rules.lattice import SENT, Watched

_BLOCK = 256


class _Sent(NamedTuple):
    """The published rules, by the sum of their items' hashes."""

    hashes: Words
    keys: Words
    slots: Ints  # a rule's row + 1, by open addressing; at most half are taken
    counts: Ints
    seq: Longs
    adopted: Flags


def adopted(published: Published, watched: Watched, size: int) -> Flags:
    """Copy the counts and the `seq` of each published rule that is watched, and say which those are."""
    rules, slots = published.rules, np.zeros(2 << len(published.seq).bit_length(), np.int32)
    keys, counts = np.empty(len(rules), np.uint64), np.ascontiguousarray(rules.counts)
    sent = _Sent(rules.hashes(), keys, slots, counts, published.seq, np.zeros(len(rules), bool))
    _index(np.ascontiguousarray(rules.sides), sent)
    in_parallel(_adopt, sent, watched, size, worth_it=size > 20 * _BLOCK)
    return sent.adopted


@inner_kernel
def _key(hashes: Words, sides: Ints) -> np.uint64:
    key = np.uint64(0)
    for side in sides:
        key += hashes[side]
    return key


@inner_kernel
def _home(sent: _Sent, key: np.uint64) -> int:
    return int(np.int64(key) & (len(sent.slots) - 1))


@kernel
def _index(sides: Ints, sent: _Sent) -> None:
    for row in range(len(sides)):
        sent.keys[row] = _key(sent.hashes, sides[row])
    for row, key in enumerate(sent.keys):
        prefetch(sent.slots[_home(sent, sent.keys[min(row + 16, len(sides) - 1)]) :])
        slot = _home(sent, key)
        while sent.slots[slot]:
            slot = (slot + 1) & (len(sent.slots) - 1)
        sent.slots[slot] = row + 1


@kernel
def _adopt(worker: int, tasks: Longs, sent: _Sent, watched: Watched, size: int) -> None:
    while True:
        start = claim(tasks) * _BLOCK
        if start >= size:
            return
        for rule in range(start, min(start + _BLOCK, size)):
            prefetch(sent.slots[_home(sent, _key(sent.hashes, watched.sides[rule])) :])
        for rule in range(start, min(start + _BLOCK, size)):
            key = _key(sent.hashes, watched.sides[rule])
            slot = _home(sent, key)
            while sent.slots[slot] and sent.keys[sent.slots[slot] - 1] != key:
                slot = (slot + 1) & (len(sent.slots) - 1)
            row = sent.slots[slot] - 1
            if row >= 0:
                sent.adopted[row], watched.seq[rule] = True, sent.seq[row]
                for column in range(4):
                    watched.rule[rule, SENT + column] = sent.counts[row, column]
