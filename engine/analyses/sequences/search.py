"""The one sequence miner, for course paths and click paths alike."""

from typing import NamedTuple

import numpy as np

from rulefeed.engine.analyses.sequences.index import indexed
from rulefeed.engine.analyses.sequences.prefixspan import ALL, CRAMPED, FULL, UNLIMITED, Job, Space, grow
from rulefeed.engine.analyses.sequences.steps import Patterns, Sequences
from rulefeed.engine.errors import LimitError
from rulefeed.engine.itemsets.miner import too_many
from rulefeed.engine.kernels.arrays import Longs
from rulefeed.engine.kernels.jit import WORKERS, in_parallel

KINDS = ("all", "closed", "maximal")
_MEMO = 2**18  # patterns that a worker remembers the hits of


class Search(NamedTuple):
    """Find the patterns of up to `length` items (0: any) whose count is at least `floor`.

    A step of a match is at most `gap` steps after the one before (0: any); sequences with degrees take no gap. A
    pattern is closed if no other that is found contains it and has its count, and maximal if none contains it. With a
    gap, a pattern contains another only in consecutive steps, since it need not otherwise be the rarer of the two.
    """

    floor: int
    length: int
    gap: int
    kind: int
    with_others: bool = False  # Patterns that are not of the kind are wanted too.


def mine(sequences: Sequences, search: Search, limit: int) -> Patterns:
    floor, length, gap, kind, with_others = search
    if max(len(sequences.items), len(sequences.starts), sequences.total * sequences.scale) > UNLIMITED:
        raise LimitError(f"The sequences hold more than {UNLIMITED:,} items or degrees. Mine a part of them.")
    index, names = indexed(sequences, floor, gap or UNLIMITED)
    prunes = kind != ALL and not length and not with_others
    roots = np.argsort(-index.counts)
    job = Job(index, roots, floor, length or UNLIMITED, gap or UNLIMITED, kind, sequences.degrees is None, prunes)
    depth, sizes = 8, np.full(WORKERS, CRAMPED)
    while CRAMPED in sizes:
        depth, sizes = depth * 4, np.zeros(WORKERS, np.int64)
        spaces = tuple(_space(job, depth, limit) for _ in range(WORKERS))
        in_parallel(_work, job, spaces, sizes, worth_it=len(index.items) > 1000)
        if FULL in sizes or sizes.clip(0).sum() > limit:
            raise too_many("patterns", limit)
    return Patterns(np.concatenate([space.rows[:size] for space, size in zip(spaces, sizes, strict=True)]), names)


def _space(job: Job, depth: int, limit: int) -> Space:
    """Room for patterns of `depth` items. Only the pages that get used take memory."""
    items, entries = len(job.layout.counts), len(job.layout.items)
    judged = 1 if job.kind == ALL else depth
    steps = np.diff(job.layout.first).max(initial=0)
    return Space(
        np.empty((limit, 4), np.int32),
        np.empty((depth * (items + 1), 6), np.int64),
        np.empty((depth * entries // 8, 2), np.int32),
        np.empty(depth, np.int32),
        np.empty((depth, 2), np.int64),
        np.zeros((2 * judged * items, 3), np.int64),
        np.empty(2 * judged * items + 1, np.int64),
        np.zeros(1, np.int64),
        np.zeros((min(_MEMO, 16 * entries + 1), 2), np.int64),
        np.empty((judged, steps), np.int32),
        np.empty((judged, steps), np.int32),
        np.empty(steps, np.int32),
    )


def _work(worker: int, tasks: Longs, job: Job, spaces: tuple[Space, ...], sizes: Longs) -> None:
    grow(worker, tasks, job, spaces[worker], sizes)
