"""Sequences laid out for the miner: only the frequent items, in alphabetical order, and where each occurs."""

from typing import NamedTuple

import numpy as np

from rulefeed.engine.analyses.sequences.steps import Sequences
from rulefeed.engine.kernels.arrays import Bytes, Ints, Longs, offsets
from rulefeed.engine.kernels.jit import kernel

LATER, STOP, SEQUENCE, STEP = range(4)


class Index(NamedTuple):
    """An entry is an item in a step. A step stays even if none of its items does, so that gaps keep their size.

    `places` has for each entry the first entry of a `LATER` step, the first that the next step of a pattern can no
    longer reach (`STOP`), its `SEQUENCE` and its `STEP`. Item `i` is at the entries `occurrences[bounds[i]:bounds[i +
    1]]`, and has the count `counts[i]`.
    """

    items: Ints
    degrees: Bytes
    places: Ints
    starts: Longs
    first: Longs
    occurrences: Ints
    bounds: Longs
    counts: Longs


class _Steps(NamedTuple):
    items: Ints
    degrees: Bytes
    starts: Longs


def indexed(sequences: Sequences, floor: int, gap: int) -> tuple[Index, list[str]]:
    """The index of the items whose count reaches `floor`, and their names. A step reaches `gap` steps ahead."""
    items, starts, first, names, degrees = sequences
    degrees = np.ones(len(items), np.uint8) if degrees is None else degrees
    counts, marks = np.zeros((2, len(names)), np.int64)
    _count(items, degrees, starts[first], counts, marks)
    frequent = sorted(np.flatnonzero(counts >= floor).tolist(), key=names.__getitem__)
    rank = np.full(len(names), -1, np.int32)
    rank[frequent] = np.arange(len(frequent))
    kept, sizes = _Steps(np.empty_like(items), np.empty_like(degrees), np.zeros_like(starts)), np.zeros_like(counts)
    size = _keep(_Steps(items, degrees, starts), rank, kept, sizes)
    places, occurrences, bounds = np.empty((size, 4), np.int32), np.empty(size, np.int32), offsets(sizes)
    index = Index(kept.items[:size], kept.degrees, places, kept.starts, first, occurrences, bounds, counts[frequent])
    _place(index, gap, bounds.copy())
    return index, [names[item] for item in frequent]


@kernel
def _count(items: Ints, degrees: Bytes, bounds: Longs, counts: Longs, marks: Longs) -> None:
    """Sum each item's best degree in each sequence. A mark is that degree above a level that rises by sequence."""
    for sequence in range(len(bounds) - 1):
        level = sequence << 8
        for entry in range(bounds[sequence], bounds[sequence + 1]):
            item = items[entry]
            before = max(marks[item], level)
            marks[item] = max(before, level + degrees[entry])
            counts[item] += marks[item] - before


@kernel
def _keep(given: _Steps, rank: Ints, kept: _Steps, sizes: Longs) -> int:
    """Copy the items that have a rank, each step in order and without repeats, and count each rank's entries."""
    items, degrees, size = kept.items, kept.degrees, 0
    for step in range(len(given.starts) - 1):
        start = size
        for entry in range(given.starts[step], given.starts[step + 1]):
            item, place = rank[given.items[entry]], size
            while item >= 0 and place > start and items[place - 1] > item:
                place -= 1
            if item >= 0 and (place == start or items[place - 1] != item):
                for moved in range(size, place, -1):
                    items[moved], degrees[moved] = items[moved - 1], degrees[moved - 1]
                items[place], degrees[place] = item, given.degrees[entry]
                size += 1
                sizes[item] += 1
        kept.starts[step + 1] = size
    return size


@kernel
def _place(index: Index, gap: int, fill: Longs) -> None:
    places, starts = index.places, index.starts
    for sequence in range(len(index.first) - 1):
        end = index.first[sequence + 1]
        for step in range(index.first[sequence], end):
            for entry in range(starts[step], starts[step + 1]):
                places[entry, LATER], places[entry, STOP] = starts[step + 1], starts[min(step + 1 + gap, end)]
                places[entry, SEQUENCE], places[entry, STEP] = sequence, step
                index.occurrences[fill[index.items[entry]]] = entry
                fill[index.items[entry]] += 1
