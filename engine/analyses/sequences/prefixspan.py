"""The kernels of the sequence miner: PrefixSpan, depth first, with a task for each first item.

A pattern's hits are all the entries at which a match of it can end, each with its best degree. They alone decide how
the pattern can grow, which gives two short cuts. A pattern with the same hits as an earlier one has the same subtree,
which is copied. And if a pattern with one more item inside it keeps every hit, nothing in the subtree is closed.
"""

from typing import NamedTuple

import numpy as np

from rulefeed.engine.analyses.sequences.index import LATER, SEQUENCE, STEP, STOP, Index
from rulefeed.engine.analyses.sequences.steps import BACK, COUNT, IS_OF_KIND, KEY
from rulefeed.engine.kernels.arrays import Ints, Longs
from rulefeed.engine.kernels.jit import claim, inner_kernel, kernel, prefetch

ALL, CLOSED, MAXIMAL = range(3)
UNLIMITED = 2**31 - 1
FULL, CRAMPED = -1, -2  # out of rows, and out of working space

ENTRY, DEGREE = range(2)  # a hit
MARK, SUM, SIZE = range(3)  # a key's tally
PARENT, NODE_KEY, NODE_COUNT, LENGTH, FIRST_HIT, LAST_HIT = range(6)  # a pending pattern
ROW, VARIANTS = range(2)  # a prefix of the pattern being visited
_WHOLE = 255  # no degree is higher


class Job(NamedTuple):
    layout: Index
    roots: Longs  # the first items, in the order of their tasks
    floor: int
    length: int
    gap: int
    kind: int
    has_sets: bool
    prunes: bool


class Space(NamedTuple):
    """One worker's arrays."""

    rows: Ints
    pending: Longs  # a stack of the patterns that are frequent but not yet visited
    hits: Ints  # a stack of their hits
    keys: Ints  # the pattern being visited
    trail: Longs  # by prefix of it
    tally: Longs  # by key
    touched: Longs  # the keys whose tally is in use
    clock: Longs  # the level above which marks are those of the current sequence
    memo: Longs  # by hash of the hits: that hash, and the row that had them
    match: Ints  # by step of the pattern, and step of a sequence
    ahead: Ints
    behind: Ints  # by step of a sequence


@kernel
def grow(worker: int, tasks: Longs, job: Job, space: Space, sizes: Longs) -> None:
    """Take first items until none is left. `sizes` has each worker's number of rows, or why it gave up."""
    index, pending, size = job.layout, space.pending, 0
    while True:
        task = claim(tasks)
        if task >= len(job.roots):
            return
        item = job.roots[task]
        entries = index.occurrences[index.bounds[item] : index.bounds[item + 1]]
        for hit, entry in enumerate(entries):
            space.hits[hit, ENTRY], space.hits[hit, DEGREE] = entry, index.degrees[entry]
        _push(pending, 0, size, 2 * item + 1, index.counts[item], 1, 0, len(entries))
        top = 1
        while top:
            size, top = _visit(job, space, size, top - 1)
            sizes[worker], room = size, len(space.rows)
            for rows in sizes:
                room -= rows
                if rows < 0 or room < 0:
                    return


@inner_kernel
def _push(pending: Longs, top: int, parent: int, key: int, count: int, length: int, first: int, last: int) -> None:
    pending[top, PARENT], pending[top, NODE_KEY], pending[top, NODE_COUNT] = parent, key, count
    pending[top, LENGTH], pending[top, FIRST_HIT], pending[top, LAST_HIT] = length, first, last


@inner_kernel
def _write(rows: Ints, row: int, parent: int, key: int, count: int) -> None:
    rows[row, BACK], rows[row, KEY], rows[row, COUNT], rows[row, IS_OF_KIND] = row - parent, key, count, 1


@inner_kernel
def _visit(job: Job, space: Space, row: int, top: int) -> tuple[int, int]:
    """Give the pattern at `top` its row, and put its children in its place. Returns the new ends of both arrays."""
    rows, tally, node = space.rows, space.tally, space.pending[top]
    count, length, free = node[NODE_COUNT], node[LENGTH], node[LAST_HIT]
    if length > len(space.keys) or top + 2 * len(job.layout.counts) > len(space.pending):
        return CRAMPED, 0
    space.keys[length - 1] = node[NODE_KEY]
    keys, hits, more = space.keys[:length], space.hits[node[FIRST_HIT] : free], job.length - length
    slot, digest = _recall(space.memo, hits, more if job.length < UNLIMITED else 0)
    twin = space.memo[slot, 1] if space.memo[slot, 0] == digest else -1
    if job.prunes and ((twin >= 0 and _contains(job, rows, twin, keys)) or _is_absorbed(job, space, keys, hits, 0)):
        return row, top
    if row == len(rows) or (not job.prunes and _implied(job, space.trail, keys, row) > len(rows)):
        return FULL, 0
    _write(rows, row, node[PARENT], node[NODE_KEY], count)
    if more == 0:
        return row + 1, top
    if twin >= 0 and job.kind == ALL:
        return _copy_subtree(rows, twin, row), top
    space.memo[slot, 0], space.memo[slot, 1] = digest, row

    touched = space.touched[: _count_children(job, space, hits)]
    size, children, most = row + 1, top, 0
    for key in touched[::-1]:  # The earliest child is visited first, so that long patterns are met soon.
        found, entries = tally[key, SUM], tally[key, SIZE]
        most, tally[key, SUM], tally[key, SIZE] = max(most, found), 0, 0
        if found >= job.floor and more == 1:
            if size == len(rows):
                return FULL, 0
            _write(rows, size, row, key, found)
            size += 1
        elif found >= job.floor:
            _push(space.pending, top, row, key, found, length + 1, free, free + entries)
            tally[key, SIZE], free, top = free, free + entries, top + 1
    if free > len(space.hits):
        return CRAMPED, 0
    if top > children:
        _deliver_hits(job, space, hits)
        for child in range(children, top):
            tally[space.pending[child, NODE_KEY], SIZE] = 0
    if job.kind != ALL:
        need = count if job.kind == CLOSED else job.floor
        rows[row, IS_OF_KIND] = most < need and not _is_absorbed(job, space, keys, hits, need)
    return size, top


@inner_kernel
def _recall(memo: Longs, hits: Ints, more: int) -> tuple[int, int]:
    """Where the memo has a pattern with these hits that may take so many more items, and their 64-bit hash."""
    digest = more + 1
    for hit in range(len(hits)):
        digest = (digest ^ (digest >> 29)) * 0x3F58476D1CE4E5B9 + (hits[hit, ENTRY] << 8) + hits[hit, DEGREE]
    return (digest ^ (digest >> 29)) % len(memo), digest


@inner_kernel
def _contains(job: Job, rows: Ints, row: int, keys: Ints) -> bool:
    """Whether the pattern in `row` contains `keys`, with the last step of one inside that of the other."""
    end = place = len(keys) - 1
    while True:
        if rows[row, KEY] >> 1 == keys[place] >> 1 and (place == end or not keys[place + 1] & 1):
            place -= 1
            if place < 0:
                return True
        if rows[row, KEY] & 1:
            if place < end and keys[place + 1] & 1:
                end = place
            elif end == len(keys) - 1 or job.gap < UNLIMITED:
                return False
            place = end
        if not rows[row, BACK]:
            return False
        row -= rows[row, BACK]


@inner_kernel
def _implied(job: Job, trail: Longs, keys: Ints, row: int) -> int:
    """A number of patterns that must be frequent, given those found. It shows a hopeless search long before its end.

    What has been found under a prefix is also frequent under each variant of it that lacks some items before its
    last. With a gap, a variant keeps the first item of each step. Without, only distinct items make distinct variants.
    `VARIANTS` counts those with and without the last item, and is negated where that item must stay.
    """
    last = len(keys) - 1
    is_new = True
    for key in keys[:last]:
        is_new &= key >> 1 != keys[last] >> 1
    optional = is_new if job.gap == UNLIMITED else not keys[last] & 1
    variants = abs(trail[last - 1, VARIANTS]) if last else 1
    trail[last, ROW], trail[last, VARIANTS] = row, 2 * variants if optional else -variants
    most = 0
    for prefix in range(len(keys)):
        most = max(most, (row + 1 - trail[prefix, ROW]) * trail[prefix, VARIANTS] // 2)
    return most


@inner_kernel
def _copy_subtree(rows: Ints, twin: int, row: int) -> int:
    source, size = twin + 1, row + 1
    while source < row and 0 < rows[source, BACK] <= source - twin:
        if size == len(rows):
            return FULL
        _write(rows, size, size - rows[source, BACK], rows[source, KEY], rows[source, COUNT])
        source, size = source + 1, size + 1
    return size


@inner_kernel
def _reach(job: Job, hits: Ints, hit: int) -> tuple[int, int, int]:
    """The entries that can join a hit's step run from the first number to the second, and those that can follow it
    from there to the third. Any that can also follow the next hit are left to that one."""
    places, entry = job.layout.places, hits[hit, ENTRY]
    soon = hits[min(hit + 8, len(hits) - 1), ENTRY]
    prefetch(places[soon:])
    prefetch(job.layout.items[soon:])
    prefetch(job.layout.degrees[soon:])
    later, stop = places[entry, LATER], places[entry, STOP]
    if hit + 1 < len(hits):
        stop = min(stop, places[hits[hit + 1, ENTRY], LATER])
    return entry + 1 if job.has_sets else later, later, stop


@inner_kernel
def _note(space: Space, used: int, key: int, level: int, degree: int) -> int:
    """Raise the current sequence's part of a key's sum to `degree`. Returns how many keys are now touched."""
    tally = space.tally
    before, size = max(tally[key, MARK], level), tally[key, SIZE]
    after = max(before, level + degree)
    tally[key, MARK], tally[key, SUM], tally[key, SIZE] = after, tally[key, SUM] + after - before, size + 1
    space.touched[used] = key
    return used + int(size == 0)


@inner_kernel
def _count_children(job: Job, space: Space, hits: Ints) -> int:
    index, level = job.layout, space.clock[0]
    used, sequence, best = 0, -1, 0
    for hit in range(len(hits)):
        if index.places[hits[hit, ENTRY], SEQUENCE] != sequence:
            sequence, level, best = index.places[hits[hit, ENTRY], SEQUENCE], level + _WHOLE, 0
        best = max(best, hits[hit, DEGREE])
        start, later, stop = _reach(job, hits, hit)
        for entry in range(np.uint64(start), np.uint64(stop)):
            key = np.uint64(2 * index.items[entry] + (entry >= np.uint64(later)))
            used = _note(space, used, key, level, min(best, index.degrees[entry]))  # type: ignore[arg-type]
    space.clock[0] = level
    return used


@inner_kernel
def _deliver_hits(job: Job, space: Space, hits: Ints) -> None:
    """Write the hits of each frequent child, whose `SIZE` now says where its next one goes."""
    index, sequence, best = job.layout, -1, 0
    for hit in range(len(hits)):
        if index.places[hits[hit, ENTRY], SEQUENCE] != sequence:
            sequence, best = index.places[hits[hit, ENTRY], SEQUENCE], 0
        best = max(best, hits[hit, DEGREE])
        start, later, stop = _reach(job, hits, hit)
        for entry in range(np.uint64(start), np.uint64(stop)):
            key = np.uint64(2 * index.items[entry] + (entry >= np.uint64(later)))
            place = space.tally[key, SIZE]
            if place:
                space.hits[place, ENTRY], space.hits[place, DEGREE] = entry, min(best, index.degrees[entry])
                space.tally[key, SIZE] = place + 1


@kernel
def _is_absorbed(job: Job, space: Space, keys: Ints, hits: Ints, need: int) -> bool:
    """Whether one more item before the pattern's end leaves a count of `need`, or if that is 0, every hit as it is."""
    places, by_hit = job.layout.places, need == 0
    left = start = used = most = 0
    while start < len(hits):
        start, degree = _group(places, hits, start, by_hit)
        left += degree
    need, start = need or left, 0
    while most < need <= most + left:
        end, degree = _group(places, hits, start, by_hit)
        used, best = _count_insertions(job, space, keys, hits[start:end], by_hit, used)
        start, left, most = end, left - degree, max(most, best)
    for key in space.touched[:used]:
        space.tally[key, SUM] = space.tally[key, SIZE] = 0
    return most >= need


@inner_kernel
def _group(places: Ints, hits: Ints, start: int, by_hit: bool) -> tuple[int, int]:
    """The end and the best degree of the hits that count as one: a sequence's, or a single one."""
    end, degree, sequence = start + 1, hits[start, DEGREE], places[hits[start, ENTRY], SEQUENCE]
    while not by_hit and end < len(hits) and places[hits[end, ENTRY], SEQUENCE] == sequence:
        end, degree = end + 1, max(degree, hits[end, DEGREE])
    return end, degree


@inner_kernel
def _count_insertions(job: Job, space: Space, keys: Ints, hits: Ints, by_hit: bool, used: int) -> tuple[int, int]:
    """Note each item that can join a step, or come just before it, in a match that ends at one of these hits.

    Going back through the pattern, `behind[t]` is the best degree of its later steps if the current one is at `t`.
    Returns the number of touched keys, and the largest sum among those noted.
    """
    index, match, ahead, behind = job.layout, space.match, space.ahead, space.behind
    origin = index.first[index.places[hits[0, ENTRY], SEQUENCE]]
    span = index.places[hits[-1, ENTRY], STEP] - origin + 1
    step = _match_forward(job, space, keys, origin, span)
    for at in range(span):
        behind[at] = 0
    for hit in range(len(hits)):
        behind[index.places[hits[hit, ENTRY], STEP] - origin] = _WHOLE
    space.clock[0] += _WHOLE
    level, most, items, end = space.clock[0], 0, len(index.counts), len(keys)
    while step > 0:
        step, start = step - 1, end - 1
        while not keys[start] & 1:
            start -= 1
        # A later item in the last step makes one of the pattern's own children, which must not prune it.
        ceiling = keys[-1] >> 1 if by_hit and end == len(keys) else items
        best, nearest = 0, span
        for at in range(span - 1, -1, -1):
            onward, here = best if nearest - at <= job.gap else 0, min(match[step, at], behind[at])
            joining = min(ahead[step, at], here) if job.has_sets else 0
            opening = min(ahead[step, at], onward) if step == 0 or job.gap == UNLIMITED else 0
            behind[at], own = onward, start
            if here:
                best, nearest = max(best, here), at
            last = index.starts[origin + at + 1] if joining or opening else 0
            for entry in range(index.starts[origin + at], last):
                item, key = index.items[entry], 2 * (step * items + index.items[entry])
                if own < end and item == keys[own] >> 1:
                    own += 1
                elif joining and item < ceiling:
                    used = _note(space, used, key, level, joining)
                if opening:
                    used = _note(space, used, key + 1, level, min(opening, index.degrees[entry]))
                most = max(most, space.tally[key, SUM], space.tally[key + 1, SUM])
        end = start
    return used, most


@inner_kernel
def _match_forward(job: Job, space: Space, keys: Ints, origin: int, span: int) -> int:
    """`match[s, t]` is the degree to which step `origin + t` holds step `s` of the pattern, and `ahead[s, t]` the best
    degree of the pattern's earlier steps if `s` is there. Returns the number of steps in the pattern."""
    index, match, ahead = job.layout, space.match, space.ahead
    step = start = 0
    while start < len(keys):
        end = start + 1
        while end < len(keys) and not keys[end] & 1:
            end += 1
        best, nearest = 0, 0
        for at in range(span):
            ahead[step, at] = _WHOLE if step == 0 else best if at - nearest <= job.gap else 0
            if step and match[step - 1, at]:
                best, nearest = max(best, min(ahead[step - 1, at], match[step - 1, at])), at
            own, degree = start, 0
            last = index.starts[origin + at + 1] if ahead[step, at] else 0
            for entry in range(index.starts[origin + at], last):
                if own < end and index.items[entry] == keys[own] >> 1:
                    own, degree = own + 1, index.degrees[entry]
            match[step, at] = degree if own == end else 0
        step, start = step + 1, end
    return step
