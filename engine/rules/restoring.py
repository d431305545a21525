"""After a view is mined afresh, its watched rules take over what was last sent of each."""

from typing import NamedTuple

import numpy as np

from rulefeed.engine.kernels.arrays import Flags, Ints, Longs, Words
from rulefeed.engine.kernels.jit import claim, in_parallel, inner_kernel, kernel
from rulefeed.engine.results import Published
from rulefeed.engine.rules.keys import MISSING, KeyIndex, expect, find, free_slots, insert
from rulefeed.engine.rules.verdicts import set_sent
from rulefeed.engine.rules.watched import Watched

_BLOCK = 256


class _Sent(NamedTuple):
    """The published rules. Entry `e` is row `e` − 1 of the other arrays."""

    hashes: Words  # by name, which is negated in a consequent
    entries: KeyIndex
    counts: Ints
    seq: Longs
    is_watched: Flags


def restore_sent(published: Published, watched: Watched, rules: range) -> Flags:
    """Copy the counts and the `seq` of each published rule that is among these watched ones, and say which are."""
    size, hashes = len(published.seq), published.rules.hashes()
    index = KeyIndex(np.zeros(size + 1, np.uint64), free_slots(size))
    _set_keys(np.ascontiguousarray(published.rules.sides), hashes, index.keys[1:])
    insert(index, 1, size + 1)
    sent = _Sent(hashes, index, np.ascontiguousarray(published.rules.counts), published.seq, np.zeros(size, bool))
    block = min(_BLOCK, len(rules) // 4 + 1)
    in_parallel(_restore, sent, watched, (rules.start, rules.stop, block), worth_it=len(rules) > 20 * _BLOCK)
    return sent.is_watched


@inner_kernel
def _key(hashes: Words, sides: Ints) -> np.uint64:
    key = np.uint64(0)
    for side in sides:
        key += hashes[side]
    return key


@kernel
def _set_keys(sides: Ints, hashes: Words, keys: Words) -> None:
    for row in range(len(sides)):
        keys[row] = _key(hashes, sides[row])


@kernel
def _restore(worker: int, tasks: Longs, sent: _Sent, watched: Watched, rules: tuple[int, int, int]) -> None:
    first, end, block = rules
    while True:
        start = first + claim(tasks) * block
        if start >= end:
            break
        for rule in range(start, min(start + block, end)):
            expect(sent.entries, _key(sent.hashes, watched.sides[rule]))
        for rule in range(start, min(start + block, end)):
            entry = find(sent.entries, _key(sent.hashes, watched.sides[rule]))
            if entry != MISSING:
                counts, sent.is_watched[entry - 1] = sent.counts[entry - 1], True
                set_sent(watched.rules[rule], (counts[0], counts[1], counts[2], counts[3]), sent.seq[entry - 1])
