"""The search of a course's cases for the antecedents of rules that hold, or are within the allowance of it.

A *group* is the cases whose pasts hold some set of items. The search goes depth first from the group of all cases, and
counts each group by band, so that it has the counts of the course's targets and of its context at once. A group is kept
if its rule may pass for some band, and so are the groups of all its subsets.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rulefeed.engine import baskets
from rulefeed.engine.baskets import Baskets, with_only
from rulefeed.engine.forward.allowance import OWN_GAINS, Allowance, Screen, allow, may_be_confident, may_pass
from rulefeed.engine.forward.store import Filed, pasts_of
from rulefeed.engine.itemsets.miner import COUNT, ITEM, PARENT, Bases, Found, base_of, projected, too_many
from rulefeed.engine.kernels.arrays import Bytes, Flags, Ints, Longs, Words, distinct, offsets
from rulefeed.engine.kernels.jit import (
    allocating_kernel,
    claim,
    in_parallel,
    inner_kernel,
    kernel,
    popcount,
    unsigned,
)
from rulefeed.engine.roles import Targets

_ALL = 0  # the group of all cases
_FULL = -1
_MOST_CUTS = 3
_FEW_SIBLINGS = 256  # For more, bitmaps cost more than projecting does.
_GROUP = np.dtype([("parent", np.int32), ("item", np.int32), ("size", np.int32)])  # `size` counts its items

_ANY_ITEMS = Baskets(*np.zeros((3, 0), np.int32))


class Plan(NamedTuple):
    """What a view's searches look for."""

    targets: Targets
    items: int  # All items are below this.
    screen: Screen
    longest: int  # the most items on the left of a rule
    cuts: Bytes  # by course, as `search` takes it: how often its allowance has been cut, for keeping too many groups


class _Job(NamedTuple):
    plan: Plan
    filed: Filed
    courses: Ints
    only: Baskets


class Searched(NamedTuple):
    found: Found  # for each course, the itemsets of its targets and then of its context
    targets: Ints
    allowed: Longs  # by target: its gains and its losses
    cases: int  # that were read


class _Groups(NamedTuple):
    """A parent comes before its children, which are consecutive and in ascending order of item."""

    records: NDArray[np.void]  # of `_GROUP`
    counts: Ints  # by group: its cases in each band, and last their sum


class _Level(NamedTuple):
    """Siblings that are to be extended. Below the first level, an item is a place among them."""

    groups: Ints
    bases: Bases  # by sibling: its cases, band by band, each with only the items of earlier siblings
    pairs: Ints  # by sibling, band and earlier sibling: the cases that hold both. If not empty, it replaces `bases`.


class _Scratch(NamedTuple):
    tally: Ints  # by band and item: the cases of one group that hold it. It is 0 between groups.
    is_frequent: Flags  # by item
    eight_flags: Words  # the same memory, to pass over eight items at once
    frequent: Ints  # the items that reach a floor in one group
    examples: Ints  # by band: see `_choose_examples`
    rank: Ints  # by item: its place among the children that are to be extended, or -1
    extended: Ints  # those children
    sizes: Ints  # and their cases
    is_needed: Flags  # by the view's item and by band: a rule that may pass has it. It is False between courses.


def search(plan: Plan, filed: Filed, courses: Ints, rows: Ints, only: Baskets = _ANY_ITEMS) -> Searched:
    """A course is given as its first target. The context of everyone counts as a course with one band.

    `rows` is from `miner.room`, and `only` may have for each course the only items to look at.
    """
    job, bands, limit = _Job(plan, filed, courses, only), plan.targets.bands, rows.shape[1] - 1
    targets = np.add.outer(courses, np.arange(bands, dtype=np.int32)).ravel()
    found, cases = Found(rows, np.zeros((len(courses) * (bands + 1), 3), np.int64)), int(filed.size[targets].sum())
    allowed = np.zeros((2, len(courses), bands), np.int64)
    in_parallel(_search, job, found, allowed, worth_it=len(courses) > 1 and cases > 2000)
    _, starts, ends = found.spans.T
    if (ends == _FULL).any() or (ends - starts).sum() > limit:
        raise too_many("itemsets", limit)
    return Searched(found, targets, allowed.reshape(2, -1).T, cases)


def only_items(groups: Ints, items: Ints) -> Baskets:
    """For each distinct group in ascending order, the items in its rows. Rows are padded with -1."""
    pairs = distinct(((groups[:, None].astype(np.int64) << 32) + items)[items >= 0])
    bounds = offsets(np.unique(pairs >> 32, return_counts=True)[1]).astype(np.int32)
    return Baskets(pairs.astype(np.int32), bounds[:-1], bounds[1:])


@allocating_kernel
def _search(worker: int, tasks: Longs, job: _Job, found: Found, allowed: Longs) -> None:
    bands, items, rows = job.plan.targets.bands, job.plan.items, found.rows[worker]
    scratch = _scratch(bands, items)
    groups = _Groups(np.empty(2 * items, _GROUP), np.empty((2 * items, bands + 1), np.int32))
    groups.records[_ALL]["size"] = 0
    floors, written, visits_left = np.zeros((job.plan.longest + 1, bands), np.int64), 0, len(rows)
    may_cut = job.plan.screen.allows and len(job.plan.screen.critical) > 0
    while True:
        task = claim(tasks)
        if task >= len(job.courses):
            return
        first, spans = job.courses[task], found.spans[task * (bands + 1) : (task + 1) * (bands + 1)]
        allowance, cases = Allowance(allowed[0, task], allowed[1, task], floors), _cases(job, task, groups)
        while True:
            allow(job.plan.screen, groups.counts[_ALL], job.plan.cuts[first], allowance)
            groups, size = _explore(job.plan, allowance, cases, scratch, groups, visits_left)
            places = np.empty((bands + 1, size), np.int32)
            is_lavish = _choose_kept(groups, allowance, scratch.is_needed, places) > 100 + len(cases.starts) // 4
            if not (is_lavish and may_cut and job.plan.cuts[first] < _MOST_CUTS):
                break
            job.plan.cuts[first] += 1
        visits_left -= size - 1
        for band in range(bands + job.plan.targets.among_takers):
            start, written = written, _write(groups, band, first + band, places[band], rows, written)
            spans[band, 0], spans[band, 1], spans[band, 2] = worker, start, written
            if written == _FULL or visits_left < 0:
                spans[band, 2] = _FULL
                return


@allocating_kernel
def _scratch(bands: int, items: int) -> _Scratch:
    tally, is_needed = np.zeros((bands, items), np.int32), np.zeros((items, bands), np.bool_)
    words, lists, examples = (
        np.zeros(items // 8 + 1, np.uint64),
        np.empty((4, items), np.int32),
        np.empty(bands, np.int32),
    )
    return _Scratch(tally, words.view(np.bool_), words, lists[0], examples, lists[1], lists[2], lists[3], is_needed)


@allocating_kernel
def _cases(job: _Job, task: int, groups: _Groups) -> Baskets:
    """The pasts of a course's cases, band by band. This also counts the group of all."""
    first, bands, counts = job.courses[task], job.plan.targets.bands, groups.counts[_ALL]
    pasts = pasts_of(job.filed, first, first + bands)
    for band in range(bands):
        counts[band] = job.filed.size[first + band]
    counts[bands] = len(pasts.starts)
    if not len(job.only.starts):
        return pasts
    return with_only(pasts, job.only.items[job.only.starts[task] : job.only.ends[task]], job.plan.items)


@allocating_kernel
def _explore(
    plan: Plan, allowance: Allowance, cases: Baskets, scratch: _Scratch, groups: _Groups, most: int
) -> tuple[_Groups, int]:
    """Find a course's groups, or stop after more than `most`. Returns them and their number."""
    first = np.zeros(2, np.int64)
    first[1] = len(cases.starts)
    no_pairs = np.zeros((0, 0, 0), np.int32)
    levels, size = [_Level(np.zeros(1, np.int32), Bases(cases, first), no_pairs)], 1
    done = np.zeros(plan.longest + 1, np.int64)  # by level: the siblings that have been extended
    while len(levels) > 0 and plan.longest > 0 and size <= most + 1:
        level, depth = levels[-1], len(levels) - 1
        if done[depth] == len(level.groups):
            levels.pop()
            continue
        if size + plan.items > len(groups.records):
            groups = _doubled(groups)
        done[depth], size, extended = _extend(plan, allowance, level, done[depth], scratch, groups, size)
        if extended > 1:
            parent, base = level.groups[done[depth] - 1], base_of(level.bases, done[depth] - 1)
            siblings, bases, pairs = scratch.extended[:extended].copy(), level.bases, no_pairs
            if depth + 2 == plan.longest and extended <= _FEW_SIBLINGS:
                pairs = np.zeros((extended, len(scratch.tally), extended), np.int32)
                _count_pairs(base, groups.counts[parent], scratch.rank, np.empty(extended + 1, np.uint64), pairs)
            else:
                bases = projected(base, scratch.rank, scratch.sizes[:extended])[1]
            levels.append(_Level(siblings, bases, pairs))
            done[depth + 1] = 1  # The first sibling has no earlier item.
    return groups, size


@allocating_kernel
def _doubled(groups: _Groups) -> _Groups:
    rows, columns = groups.counts.shape
    larger = _Groups(np.empty(2 * rows, _GROUP), np.empty((2 * rows, columns), np.int32))
    for row in range(rows):
        larger.records[row] = groups.records[row]
        for column in range(columns):
            larger.counts[row, column] = groups.counts[row, column]
    return larger


@kernel
def _extend(
    plan: Plan, allowance: Allowance, level: _Level, first: int, scratch: _Scratch, groups: _Groups, size: int
) -> tuple[int, int, int]:
    """Add the children of the siblings from `first` on, until the room is used up or some are to be extended in turn.

    Returns the siblings done, the new number of groups, and how many children of the last sibling are to be extended.
    """
    for sibling in range(first, len(level.groups)):
        parent = level.groups[sibling]
        items = plan.items if parent == _ALL else sibling
        if size + items > len(groups.records):
            return sibling, size, 0
        depth = groups.records[parent]["size"] + 1
        tally = level.pairs[sibling] if len(level.pairs) else scratch.tally
        if not len(level.pairs):
            _tally(level.bases.paths, level.bases.first[sibling], groups.counts[parent], tally)
        frequent = _list_frequent(plan.screen, allowance, depth, groups.counts[parent], items, tally, scratch)
        size, extended = _add_children(plan, allowance, level, parent, frequent, tally, scratch, groups, size)
        for band in range(0 if len(level.pairs) else len(tally)):
            row = scratch.tally[band]
            for item in range(items if groups.counts[parent, band] else 0):
                row[unsigned(item)] = 0
        if extended > 1:
            for item in range(items):
                scratch.rank[unsigned(item)] = -1
            for place in range(extended):
                scratch.rank[scratch.frequent[place]] = place
            return sibling + 1, size, extended
    return len(level.groups), size, 0


@inner_kernel
def _tally(paths: Baskets, first: int, sizes: Ints, tally: Ints) -> None:
    """Count the items of the paths from `first` on, which come band by band, `sizes` of each."""
    for band in range(len(tally)):
        end = first + sizes[band]
        baskets.tally(Baskets(paths.items, paths.starts[first:end], paths.ends[first:end]), tally[band], 1)
        first = end


@kernel
def _count_pairs(cases: Baskets, sizes: Ints, rank: Ints, holders: Words, pairs: Ints) -> None:
    """The cases come band by band, `sizes` of each, and are taken 64 at a time.

    `holders` has a bit for each of those by sibling, and then a spare word for the items whose rank is -1.
    """
    end = 0
    for band in range(pairs.shape[1]):
        start, end = end, end + sizes[band]
        for first in range(start, end, 64):
            for sibling in range(len(holders)):
                holders[sibling] = 0
            for case in range(first, min(first + 64, end)):
                bit = np.uint64(1) << np.uint64(case - first)
                for at in range(cases.starts[unsigned(case)], cases.ends[unsigned(case)]):
                    holders[rank[unsigned(cases.items[unsigned(at)])]] |= bit
            for sibling in range(len(pairs)):
                row, own = pairs[sibling, band], holders[sibling]
                for other in range(sibling if own else 0):
                    row[unsigned(other)] += popcount(own & holders[unsigned(other)])


@inner_kernel
def _list_frequent(
    screen: Screen, allowance: Allowance, depth: int, sizes: Ints, items: int, tally: Ints, scratch: _Scratch
) -> int:
    """List the items that reach a floor in some band, and at the first level the large ones. Returns their number."""
    is_frequent, size = scratch.is_frequent, 0
    for item in range(items):
        is_frequent[unsigned(item)] = False
    for band in range(len(tally)):
        floor, row = allowance.floors[depth, band], tally[band]
        least = np.int32(min(floor, screen.large) if depth == 1 else floor)
        for item in range(items if sizes[band] >= least else 0):
            is_frequent[unsigned(item)] |= row[unsigned(item)] >= least
    for word in range((items + 7) // 8):
        if scratch.eight_flags[word]:
            for item in range(8 * word, min(8 * word + 8, items)):
                scratch.frequent[unsigned(size)] = item
                size += is_frequent[unsigned(item)]
    return size


@inner_kernel
def _add_children(
    plan: Plan,
    allowance: Allowance,
    level: _Level,
    parent: int,
    frequent: int,
    tally: Ints,
    scratch: _Scratch,
    groups: _Groups,
    size: int,
) -> tuple[int, int]:
    """Add a group for each frequent item whose rule may pass, or a longer one's.

    Returns the new number of groups, and the number of those to be extended. Their items are left in `frequent`.
    """
    (records, counts), bands, extended = groups, len(scratch.tally), 0
    depth = records[parent]["size"] + 1
    _choose_examples(plan.screen.large, frequent if parent == _ALL else 0, scratch)
    for item in scratch.frequent[:frequent]:
        cases = 0
        for band in range(bands):
            counts[size, band] = tally[band, item]
            cases += tally[band, item]
        # The group of the same items without the parent's last is a sibling of the parent.
        other = _ALL if parent == _ALL else level.groups[item]
        own, counts[size, bands] = records[size], cases
        own["parent"], own["item"], own["size"] = parent, item if parent == _ALL else records[other]["item"], depth
        is_candidate = is_extended = False
        for band in range(bands):
            is_extended |= depth < plan.longest and counts[size, band] >= allowance.floors[depth + 1, band]
            if item == scratch.examples[band] or (
                counts[size, band] >= allowance.floors[depth, band]
                and (parent != _ALL or may_be_confident(plan.screen, allowance, band, item, counts[size, band]))
                and _may_beat(plan.screen, allowance, groups, band, size, _ALL)
                and (parent == _ALL or _may_beat(plan.screen, allowance, groups, band, size, other))
                and (parent == _ALL or _may_beat(plan.screen, allowance, groups, band, size, parent))
            ):
                is_candidate, group = True, size
                while group != _ALL:
                    scratch.is_needed[records[group]["item"], band], group = True, records[group]["parent"]
        if is_extended:
            scratch.frequent[extended], scratch.extended[extended], scratch.sizes[extended] = item, size, cases
            extended += 1
        size += is_candidate or is_extended
    return size, extended


@inner_kernel
def _may_beat(screen: Screen, allowance: Allowance, groups: _Groups, band: int, group: int, simpler: int) -> bool:
    counts, total = groups.counts, len(allowance.gains)
    four = counts[group, band], counts[group, total], counts[simpler, band], counts[simpler, total]
    return may_pass(screen, allowance, band, groups.records[group]["size"], four, OWN_GAINS if simpler == _ALL else 1)


@inner_kernel
def _choose_examples(large: int, frequent: int, scratch: _Scratch) -> None:
    """For each band, the large item whose rule is the most confident, or -1.

    It is kept even if chance explains it, so that a view with no rule can tell which test is the cause.
    """
    tally = scratch.tally
    for band in range(len(tally)):
        scratch.examples[band], best = -1, 0.0
        for item in scratch.frequent[:frequent]:
            if tally[band, item] >= large:
                cases = 0
                for each in range(len(tally)):
                    cases += tally[each, item]
                if tally[band, item] > best * cases:
                    scratch.examples[band], best = item, tally[band, item] / cases


@kernel
def _choose_kept(groups: _Groups, allowance: Allowance, is_needed: Flags, kept: Ints) -> int:
    """Set `kept`, by band and group, to 1 or 0. Its last row is the context's, which keeps what any band does.

    A target keeps the groups that reach a floor and have only needed items. Those include the subsets of each of them.
    Returns the number that the context keeps.
    """
    (records, counts), bands = groups, len(kept) - 1
    for band in range(bands + 1):
        kept[band, _ALL] = 1
    for group in range(1, kept.shape[1]):
        own, kept[bands, group] = records[group], 0
        for band in range(bands):
            is_frequent = own["size"] == 1 or counts[group, band] >= allowance.floors[own["size"], band]
            kept[band, group] = is_frequent and is_needed[own["item"], band] and kept[band, own["parent"]] > 0
            kept[bands, group] |= kept[band, group]
    size = 0
    for group in range(1, kept.shape[1]):
        size += kept[bands, group]
        for band in range(bands):
            is_needed[records[group]["item"], band] = False
    return size


@kernel
def _write(groups: _Groups, band: int, owner: int, places: Ints, rows: Ints, size: int) -> int:
    """Write the kept groups as `Found` has them. `places` flags them, and gets their rows. Returns the new size."""
    for group in range(len(places)):
        if places[group]:
            if size == len(rows):
                return _FULL
            own, places[group] = groups.records[group], size
            rows[size, PARENT] = -1 if group == _ALL else places[own["parent"]]
            rows[size, ITEM], rows[size, COUNT] = owner if group == _ALL else own["item"], groups.counts[group, band]
            size += 1
    return size
