"""The miner's first step when the header has at most 64 items, as it has on dense data.

A basket is then one word, with the bit of rank 0 at the top. Equal baskets are merged into one with a weight, and the
words are sorted. Cutting them off at an owner's bit keeps them sorted, so those that become equal are neighbours, and
merge again. From there the search is the miner's own, on bitmaps.
"""

from typing import NamedTuple

import numpy as np

from rulefeed.engine.baskets import Baskets
from rulefeed.engine.itemsets.miner import COUNT, FULL, ITEM, LONGEST, PARENT, Found, Search, clash, intersect
from rulefeed.engine.kernels.arrays import Ints, Longs, Words
from rulefeed.engine.kernels.jit import allocating_kernel, claim, in_parallel, inner_kernel, kernel, popcount, unsigned

WORD = 64
_TOP = np.uint64(1 << WORD - 1)
_BLOCK = 4096  # baskets in one task
_WEIGHT_BITS = 31


class Merged(NamedTuple):
    """Distinct baskets in ascending order, and how many there are of each."""

    words: Words
    weights: Longs


class _Job(NamedTuple):
    baskets: Merged
    first_owner: int
    floor: int
    lineage: Ints
    length: int


def mine(baskets: Baskets, rank: Ints, owners: range, floor: int, lineage: Ints, length: int, rows: Ints) -> Found:
    """As `miner.mine`, with one floor for all owners. `rank` is by item, and -1 outside the header."""
    bits = np.where(rank >= 0, _TOP >> rank.clip(0).astype(np.uint64), np.uint64(0))
    words = np.empty(len(baskets.starts), np.uint64)
    in_parallel(_pack, baskets, bits, words, worth_it=len(baskets.items) > 200_000)
    job = _Job(Merged(*np.unique_counts(words)), owners.start, floor, lineage, length or LONGEST)
    found = Found(rows, np.zeros((len(owners), 3), np.int64))
    in_parallel(_mine, job, found, worth_it=len(baskets.items) > 5000)
    return found.checked()


@kernel
def _pack(worker: int, tasks: Longs, baskets: Baskets, bits: Words, words: Words) -> None:
    while True:
        first = claim(tasks) * _BLOCK
        if first >= len(words):
            return
        for basket in range(first, min(first + _BLOCK, len(words))):
            word = np.uint64(0)
            for item in baskets.items[baskets.starts[basket] : baskets.ends[basket]]:
                word |= bits[unsigned(item)]
            words[basket] = word


@allocating_kernel
def _mine(worker: int, tasks: Longs, job: _Job, found: Found) -> None:
    rows, size = found.rows[worker], 0
    room = Merged(np.empty_like(job.baskets.words), np.empty_like(job.baskets.weights))
    while True:
        task = len(found.spans) - 1 - claim(tasks)  # The last owners have the most work.
        if task < 0:
            return
        owner, end = job.first_owner + task, FULL
        if size < len(rows):
            distinct, count = _base_of(job.baskets, owner, room)
            rows[size, PARENT], rows[size, ITEM], rows[size, COUNT] = -1, owner, count
            end = size + 1
            if job.length > 1 and count >= job.floor:
                base = Merged(room.words[:distinct], room.weights[:distinct])
                end = _mine_base(base, Search(job.floor, job.lineage, rows), job.length - 1, size)
        found.spans[task, 0], found.spans[task, 1], found.spans[task, 2] = worker, size, end
        if end == FULL:
            return
        size = end


@kernel
def _base_of(baskets: Merged, owner: int, out: Merged) -> tuple[int, int]:
    """The owner's baskets, without it and the later items. Returns how many are distinct, and how many there are."""
    own = _TOP >> np.uint64(owner)
    earlier, size, count = ~(own - np.uint64(1)) ^ own, 0, 0
    for basket in range(len(baskets.words)):
        if baskets.words[basket] & own:
            word, weight = baskets.words[basket] & earlier, baskets.weights[basket]
            if size == 0 or out.words[size - 1] != word:
                out.words[size], out.weights[size] = word, 0
                size += 1
            out.weights[size - 1] += weight
            count += weight
    return size, count


@allocating_kernel
def _mine_base(base: Merged, search: Search, more: int, root: int) -> int:
    """Extend the owner in row `root` by up to `more` items. Returns the next free row, or `FULL`.

    A basket is entered once for each set bit of its weight, among the baskets that weigh that power of two. `starts`
    says where those of each power begin: always at a new word of the bitmaps.
    """
    starts = np.zeros(_WEIGHT_BITS + 1, np.int64)
    _count_by_power(base.weights, starts)
    entered, powers = np.zeros(starts[-1], np.uint64), np.empty(starts[-1] // WORD, np.int64)
    _enter(base, starts, entered, powers)

    owner = search.rows[root, ITEM]
    levels = max(min(more - 1, owner), 1)
    bitmaps = np.empty((owner * levels + 1, len(powers)), np.uint64)
    size = _add_children(entered, powers, search, root, bitmaps)
    if more == 1 or size - root < 3:  # There is no room, or there are no two children to join.
        return size
    slots, stack = np.empty(len(bitmaps), np.int64), np.empty((levels + 1, 3), np.int64)
    return intersect(bitmaps, powers, slots, stack, search, more - 1, root + 1, size)


@kernel
def _count_by_power(weights: Longs, starts: Longs) -> None:
    for weight in weights:
        power = 0
        while weight >> power:
            starts[power + 1] += (weight >> power) & 1
            power += 1
    for power in range(_WEIGHT_BITS):
        starts[power + 1] = starts[power] + (starts[power + 1] + WORD - 1) // WORD * WORD


@kernel
def _enter(base: Merged, starts: Longs, entered: Words, powers: Longs) -> None:
    """Fill `entered`, and turn each 64 of its words on their side: word `r` of them is then a bitmap of rank `r`."""
    for power in range(_WEIGHT_BITS):
        for word in range(starts[power] // WORD, starts[power + 1] // WORD):
            powers[word] = power
    for basket in range(len(base.words)):
        power, weight = 0, base.weights[basket]
        while weight >> power:
            if (weight >> power) & 1:
                entered[starts[power]] = base.words[basket]
                starts[power] += 1
            power += 1
    for word in range(len(powers)):
        _transpose(entered[word * WORD : (word + 1) * WORD])


@inner_kernel
def _transpose(square: Words) -> None:
    """Of 64 by 64 bits: swap the two quarters off the diagonal, and then do the same within each quarter."""
    half, low_bits = WORD // 2, np.uint64(0xFFFFFFFF)
    while half:
        shift = np.uint64(half)
        for block in range(0, WORD, 2 * half):
            for row in range(block, block + half):
                upper, lower = unsigned(row), unsigned(row + half)
                swapped = (square[upper] ^ (square[lower] >> shift)) & low_bits
                square[upper] ^= swapped
                square[lower] ^= swapped << shift
        half //= 2
        low_bits ^= low_bits << np.uint64(half)


@kernel
def _add_children(entered: Words, powers: Longs, search: Search, root: int, bitmaps: Words) -> int:
    """Add a row, and a bitmap, for each earlier item that enough of the owner's baskets hold."""
    rows, size, owner = search.rows, root + 1, search.rows[root, ITEM]
    for item in range(owner):
        bitmap, count = bitmaps[size - root - 1], 0
        for word in range(len(powers)):
            bitmap[word] = entered[word * WORD + item]
            count += popcount(bitmap[word]) << powers[word]
        if count >= search.floor and not clash(search.lineage, item, owner):
            if size == len(rows):
                return FULL
            rows[size, PARENT], rows[size, ITEM], rows[size, COUNT] = root, item, count
            size += 1
    return size
