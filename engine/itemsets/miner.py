"""The one miner: it finds the itemsets that a header item owns in that item's conditional pattern base.

Items here are header ranks, most frequent first. An item owns the itemsets in which it comes last, so its
base is the part before it of every basket that holds it. A cold mine is a rescan of every item.
"""

from typing import NamedTuple

import numpy as np

from rulefeed.engine.baskets import Baskets, tally
from rulefeed.engine.errors import LimitError
from rulefeed.engine.kernels.arrays import Ints, Longs, Words, offsets
from rulefeed.engine.kernels.jit import (
    WORKERS,
    allocating_kernel,
    claim,
    in_parallel,
    inner_kernel,
    is_parallel,
    kernel,
    popcount,
    unsigned,
)

PARENT, ITEM, COUNT = range(3)  # the fields of a row of `Found.rows`
LONGEST = 40  # An itemset this long has more subsets than any limit allows, and they are found first.
FULL = -1  # in the place of the next free row, when there is none
_MANY = 200_000  # items


class Bases(NamedTuple):
    """Base `k` is the baskets `first[k]` to `first[k + 1]` of `paths`."""

    paths: Baskets
    first: Longs

    def of(self, bases: range) -> "Bases":
        return Bases(self.paths, self.first[bases.start : bases.stop + 1])


class Found(NamedTuple):
    """The itemsets of base `k` are `rows[worker, start:end]`, where `worker, start, end = spans[k]`.

    A row is its parent's itemset and one earlier item. The first row is the owner alone, a parent comes before
    its children, and the children of one parent are consecutive and ascending.
    """

    rows: Ints
    spans: Longs

    def checked(self) -> "Found":
        """Itself, unless a worker ran out of rows, or all of them together used more than one has."""
        (_, starts, ends), limit = self.spans.T, self.rows.shape[1] - 1
        if (ends == FULL).any() or (ends - starts).sum() > limit:
            raise too_many("itemsets", limit)
        return self

    def __reduce__(self) -> tuple[type["Found"], tuple[Ints, Longs]]:
        """Only the rows in use go to another process."""
        return Found, (self.rows[:, : self.spans[:, 2].max(initial=0)], self.spans)


class Job(NamedTuple):
    """For each owner, find the itemsets of up to `length` items (0: any) whose count is at least its floor."""

    bases: Bases
    owners: Ints
    floors: Ints
    lineage: Ints  # by rank; see `Roles`
    length: int


def room(limit: int) -> Ints:
    """Rows for up to `limit` itemsets. They take no memory until they are used."""
    return np.zeros((WORKERS, limit + 1, 3), np.int32)


def mine(job: Job, rows: Ints) -> Found:
    found = Found(rows, np.zeros((len(job.owners), 3), np.int64))
    in_parallel(_mine, job, found, worth_it=job.bases.first[-1] - job.bases.first[0] > 1000)
    return found.checked()


def too_many(things: str, limit: int) -> LimitError:
    return LimitError(
        f"These settings give more than {limit:,} {things}. Raise `min_support` or `min_count`, or lower "
        "`max_length`. If the machine has the memory, raise `max_itemsets`."
    )


def project(baskets: Baskets, rank: Ints, *_: Ints) -> tuple[Baskets, Bases]:
    """Rename each item to its `rank` (-1 drops it). Returns the baskets, sorted, and the base of each rank.

    Many baskets are cut into a part for each core.
    """
    is_large = len(baskets.items) >= _MANY
    workers = WORKERS if is_parallel(is_large) else 1
    cuts = np.arange(workers + 1) * len(baskets.starts) // workers
    held = np.zeros((workers, rank.max(initial=-1) + 2), np.int64)  # Dropped items are counted in the last column.
    in_parallel(_count_parts, baskets, rank, cuts, held, worth_it=is_large)
    held = held[:, :-1]
    first = offsets(held.sum(axis=0))
    begins = np.ascontiguousarray(first[:-1] + held.cumsum(axis=0) - held)
    ranked, bases = _room_to_project(len(baskets.starts), first, workers)
    parts = _Parts(cuts, offsets(held.sum(axis=1) + 1), begins, begins.copy())
    in_parallel(_transpose_parts, baskets, rank, parts, ranked, bases, worth_it=is_large)
    return ranked, bases


class _Parts(NamedTuple):
    """By part: its first basket, its first item once it is ranked, and where its paths begin in each base."""

    cuts: Longs
    items: Longs  # Each part has a spare place at its end, for a dropped item to be written to.
    begins: Longs
    ends: Longs  # at first the same


@allocating_kernel
def projected(baskets: Baskets, rank: Ints, counts: Ints) -> tuple[Baskets, Bases]:
    """As `project`, for a kernel. `counts` says how many of the baskets hold each rank."""
    first, ends = np.zeros(len(counts) + 1, np.int64), np.empty(len(counts), np.int64)
    for item in range(len(counts)):
        ends[item], first[item + 1] = first[item], first[item] + counts[item]
    ranked, bases = _room_to_project(len(baskets.starts), first, 1)
    _transpose(baskets, rank, (0, len(baskets.starts), 0), first, ends, ranked, bases)
    return ranked, bases


@allocating_kernel
def _room_to_project(rows: int, first: Longs, spare: int) -> tuple[Baskets, Bases]:
    items, entries = np.empty(first[-1] + spare, np.int32), first[-1]
    paths = Baskets(items, np.empty(entries, np.int32), np.empty(entries, np.int32))
    return Baskets(items, np.empty(rows, np.int32), np.empty(rows, np.int32)), Bases(paths, first)


@kernel
def _count_parts(worker: int, tasks: Longs, baskets: Baskets, rank: Ints, cuts: Longs, held: Longs) -> None:
    while True:
        part = claim(tasks)
        if part >= len(held):
            return
        for basket in range(cuts[part], cuts[part + 1]):
            for item in baskets.items[baskets.starts[basket] : baskets.ends[basket]]:
                held[part, rank[unsigned(item)]] += 1


@kernel
def _transpose_parts(
    worker: int, tasks: Longs, baskets: Baskets, rank: Ints, parts: _Parts, ranked: Baskets, bases: Bases
) -> None:
    while True:
        part = claim(tasks)
        if part >= len(parts.begins):
            return
        span = parts.cuts[part], parts.cuts[part + 1], parts.items[part]
        _transpose(baskets, rank, span, parts.begins[part], parts.ends[part], ranked, bases)


@kernel
def _transpose(
    baskets: Baskets, rank: Ints, span: tuple[int, int, int], begins: Longs, fill: Longs, ranked: Baskets, bases: Bases
) -> None:
    """`span` is a range of baskets, and where their items go. Going through the ranks in order sorts every basket."""
    items, holders, size = ranked.items, bases.paths.starts, span[2]
    for basket in range(span[0], span[1]):
        ranked.starts[basket] = ranked.ends[basket] = size
        for item in baskets.items[baskets.starts[basket] : baskets.ends[basket]]:
            items[unsigned(size)] = renamed = rank[unsigned(item)]
            size += renamed >= 0
        for item in items[ranked.starts[basket] : size]:
            holders[unsigned(fill[unsigned(item)])] = basket
            fill[unsigned(item)] += 1
    for item in range(len(fill)):
        for path in range(begins[item], fill[item]):
            basket = unsigned(holders[path])
            bases.paths.starts[path], bases.paths.ends[path] = ranked.starts[basket], ranked.ends[basket]
            items[unsigned(ranked.ends[basket])] = item
            ranked.ends[basket] += 1


class Search(NamedTuple):
    """What stays the same throughout the search of one base. `rows` are the worker's own of `Found.rows`."""

    floor: int
    lineage: Ints
    rows: Ints


@allocating_kernel
def _mine(worker: int, tasks: Longs, job: Job, found: Found) -> None:
    rows, size = found.rows[worker], 0
    while True:
        task = len(job.owners) - 1 - claim(tasks)  # In dense data the last owners have the most work.
        if task < 0:
            return
        end = FULL
        if size < len(rows):
            base = base_of(job.bases, task)
            rows[size, PARENT], rows[size, ITEM], rows[size, COUNT] = -1, job.owners[task], len(base.starts)
            end = _mine_base(base, Search(job.floors[task], job.lineage, rows), (job.length or LONGEST) - 1, size)
        found.spans[task, 0], found.spans[task, 1], found.spans[task, 2] = worker, size, end
        if end == FULL:
            return
        size = end


@allocating_kernel
def base_of(bases: Bases, at: int) -> Baskets:
    first, last = bases.first[at], bases.first[at + 1]
    return Baskets(bases.paths.items, bases.paths.starts[first:last], bases.paths.ends[first:last])


@allocating_kernel
def _mine_base(base: Baskets, search: Search, more: int, root: int) -> int:
    """Extend the itemset in row `root` by up to `more` items. Returns the next free row, or `FULL`."""
    rows, first = search.rows, root + 1
    if more == 0 or len(base.starts) < search.floor:
        return first
    rank = np.zeros(rows[root, ITEM], np.int32)
    size = _add_children(base, search, rank, root, 0, first)
    members, paths = size - first, len(base.starts)
    if more == 1 or members < 2:
        return size

    counts, entries = np.empty(members, np.int32), 0
    for member in range(members):
        counts[member] = rows[first + member, COUNT]
        entries += counts[member]
    # Bitmaps cost a pass for every pair of members; projecting once more costs only the pairs that occur.
    if members * members * (paths / 64 + 8) < 6 * entries * (entries / paths + 8):
        return _mine_bitmaps(base, search, more - 1, rank, first, size)
    _, bases = projected(base, rank, counts)
    for member in range(1, members):
        base, rank, start = base_of(bases, member), np.zeros(member, np.int32), size
        size = _add_children(base, search, rank, first + member, first, start)
        if more > 2 and size - start > 1:
            size = _mine_bitmaps(base, search, more - 2, rank, start, size)
        if size == FULL:
            break
    return size


@kernel
def _add_children(base: Baskets, search: Search, rank: Ints, parent: int, names: int, first: int) -> int:
    """Add a row for each item that enough paths hold. `rank`, all 0 before, gets its place among them.

    Unless `names` is 0, the base's items are places among the rows from there on.
    """
    rows = search.rows
    tally(base, rank, 1)
    size = first
    for item in range(len(rank)):
        count, rank[item] = rank[item], -1
        if count >= search.floor:
            name = rows[names + item, ITEM] if names else item
            if clash(search.lineage, name, rows[parent, ITEM]):
                continue
            if size == len(rows):
                return FULL
            rows[size, PARENT], rows[size, ITEM], rows[size, COUNT] = parent, name, count
            rank[item] = size - first
            size += 1
    return size


@inner_kernel
def clash(lineage: Ints, item: int, other: int) -> bool:
    """Whether one item's lineage begins the other's, so that no itemset may hold both."""
    for level in range(lineage.shape[1]):
        if lineage[item, level] == 0 or lineage[other, level] == 0:
            return level > 0
        if lineage[item, level] != lineage[other, level]:
            return False
    return bool(lineage.shape[1] > 0)


@allocating_kernel
def _mine_bitmaps(base: Baskets, search: Search, more: int, rank: Ints, first: int, size: int) -> int:
    """Extend the siblings in rows `first` to `size` by up to `more` items, with a bit per path of `base`."""
    members = size - first
    levels = min(more, members)
    bitmaps = np.empty((members * levels + 1, (len(base.starts) + 63) // 64), np.uint64)
    _fill_bitmaps(base, rank, bitmaps[: members + 1])
    slots, stack = np.empty(len(bitmaps), np.int64), np.empty((levels + 1, 3), np.int64)
    return intersect(bitmaps, slots[:0], slots, stack, search, more, first, size)


@kernel
def _fill_bitmaps(base: Baskets, rank: Ints, bitmaps: Words) -> None:
    """Dropped items have rank -1, so their bits go to the spare last bitmap without a branch."""
    for member in range(len(bitmaps)):
        for word in range(bitmaps.shape[1]):
            bitmaps[member, word] = 0
    for path in range(len(base.starts)):
        word, bit = path >> 6, np.uint64(1 << (path & 63))
        for item in base.items[base.starts[path] : base.ends[path]]:
            bitmaps[rank[unsigned(item)], unsigned(word)] |= bit


@kernel
def intersect(
    bitmaps: Words, powers: Longs, slots: Longs, stack: Longs, search: Search, more: int, first: int, size: int
) -> int:
    """Eclat, depth first: each sibling is joined with those before it.

    The siblings are the rows from `first` to `size`, and theirs are the first `bitmaps`. A bit counts as 2 to the power
    that `powers` has for its word, or as 1 if `powers` is empty. Returns the next free row, or `FULL`.

    Each level of the search has a block of `slots`, which say where its members' bitmaps are, and a row of `stack`:
    its first row, its number of members, and the member to go on with. A member with the count of its parent adds
    nothing to a join, so the join shares the other member's count and bitmap.
    """
    floor, lineage, rows = search
    block, words = size - first, bitmaps.shape[1]
    level, members, member = 0, block, 1
    for slot in range(block):
        slots[slot] = slot
    while level > 0 or member < members:
        if member == members:
            level -= 1
            first, members, member = stack[level, 0], stack[level, 1], stack[level, 2]
            continue
        if size + member > len(rows):
            return FULL
        siblings, places, children, deeper = rows[first:], slots[level * block :], size, level + 1 < more
        own, whole = bitmaps[places[member]], rows[siblings[0, PARENT], COUNT]
        for sibling in range(member):
            other, count, shared = bitmaps[places[sibling]], 0, -1
            if siblings[sibling, COUNT] == whole or siblings[member, COUNT] == whole:
                shared = member if siblings[sibling, COUNT] == whole else sibling
                count = siblings[shared, COUNT]
            elif len(powers):
                for word in range(words):
                    count += popcount(own[word] & other[word]) << powers[word]
            else:
                for word in range(words):
                    count += popcount(own[word] & other[word])
            if count < floor or clash(lineage, siblings[member, ITEM], siblings[sibling, ITEM]):
                continue
            if deeper:
                place = block + size - children
                places[place] = level * block + place if shared < 0 else places[shared]
                both = bitmaps[places[place]]
                for word in range(words if shared < 0 else 0):
                    both[word] = own[word] & other[word]
            rows[size, PARENT], rows[size, ITEM], rows[size, COUNT] = first + member, siblings[sibling, ITEM], count
            size += 1
        member += 1
        if deeper and size - children > 1:
            stack[level, 0], stack[level, 1], stack[level, 2] = first, members, member
            level, first, members, member = level + 1, children, size - children, 1
    return size
