"""Every student's cases, filed by their owner, so that a rescan reads its own and no others."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rulefeed.engine.baskets import Baskets, Cases
from rulefeed.engine.itemsets.changes import GAINED, LOST, Owned, is_same
from rulefeed.engine.kernels.arrays import Ints, Longs, grown, offsets
from rulefeed.engine.kernels.jit import allocating_kernel, inner_kernel, kernel, prefetch, unsigned
from rulefeed.engine.roles import Targets

CASE = np.dtype([("student", np.int32), ("start", np.int32), ("end", np.int32)])
_NONE = -1
_AHEAD = 8


class Filed(NamedTuple):
    """Owner `o` has `size[o]` cases from `start[o]` on, in no order, and room for `room[o]`."""

    items: Ints  # A case's past is a slice of these.
    cases: NDArray[np.void]  # of `CASE`
    start: Longs
    size: Ints
    room: Ints


class Differences(NamedTuple):
    """An entry for each case that a batch changed and each owner that it had, before or after.

    The past is empty at a time when the case did not have that owner.
    """

    before: Baskets
    after: Baskets
    owned: Owned
    student: Ints


class CaseStore:
    """Invariant: each target has exactly its current cases. The context of everyone has those it had at the start.

    A changed student's pasts are appended to the items, so the store grows until it is made again.
    """

    def __init__(self, cases: Cases, items: int, spare: bool) -> None:
        size = cases.support(items)
        room = size + (size + 63) // 16 * (size > 0) if spare else size
        start = offsets(room)
        self.filed = Filed(cases.pasts.items, np.empty(start[-1], CASE), start[:-1], np.zeros_like(size), room)
        self._cases_used, self._items_used = int(start[-1]), len(cases.pasts.items)
        self._first_items = self._items_used
        _file(cases, self.filed)

    def is_littered(self) -> bool:
        """Whether most of the items belong to no case any more."""
        return self._items_used > 2 * self._first_items + 100_000

    def make_room(self, items: int) -> None:
        pasts, cases, start, size, room = self.filed
        self.filed = Filed(pasts, cases, *(grown(each, items) for each in (start, size, room)))  # type: ignore[arg-type]

    def update(self, differences: Differences, targets: Targets) -> None:
        new, offset = differences.after.items, self._items_used
        self._items_used += len(new)
        self.filed = self.filed._replace(items=grown(self.filed.items, self._items_used))
        self.filed.items[offset : self._items_used] = new
        done = 0
        while (done := _update(self.filed, differences, targets, offset, done)) < len(differences.student):
            self._move_to_end(differences.owned.owner[done])

    def _move_to_end(self, owner: int) -> None:
        _, cases, start, size, room = self.filed
        room[owner] = size[owner] + size[owner] // 2 + 8
        old, new = start[owner], self._cases_used
        start[owner], self._cases_used = new, new + int(room[owner])
        self.filed = self.filed._replace(cases=(cases := grown(cases, self._cases_used)))
        cases[new : new + size[owner]] = cases[old : old + size[owner]]


@allocating_kernel
def pasts_of(filed: Filed, first: int, end: int) -> Baskets:
    """Those of the cases of a range of owners, in turn."""
    size = 0
    for owner in range(first, end):
        size += filed.size[owner]
    pasts = Baskets(filed.items, np.empty(size, np.int32), np.empty(size, np.int32))
    _list_pasts(filed, first, end, pasts)
    return pasts


@kernel
def _list_pasts(filed: Filed, first: int, end: int, out: Baskets) -> None:
    size = 0
    for owner in range(first, end):
        for at in range(filed.start[owner], filed.start[owner] + filed.size[owner]):
            case = filed.cases[unsigned(at)]
            out.starts[unsigned(size)], out.ends[unsigned(size)] = case["start"], case["end"]
            size += 1


@kernel
def _file(cases: Cases, filed: Filed) -> None:
    for student in range(len(cases.first) - 1):
        for case in range(cases.first[student], cases.first[student + 1]):
            owner = unsigned(cases.owner[case])
            at = unsigned(filed.start[owner] + filed.size[owner])
            own = filed.cases[at]
            prefetch(filed.cases[at + unsigned(_AHEAD) :])
            own["student"], own["start"], own["end"] = student, cases.pasts.starts[case], cases.pasts.ends[case]
            filed.size[owner] += 1


@kernel
def _update(filed: Filed, differences: Differences, targets: Targets, offset: int, first: int) -> int:
    """Apply the entries from `first` on. Returns the first whose owner has no room, or else their number."""
    for entry in range(first, len(differences.student)):
        owner, held = differences.owned.owner[entry], differences.owned.held[entry]
        if owner % (2 * targets.bands + 1) == 2 * targets.bands:  # A context.
            continue
        start, student = filed.start[owner], differences.student[entry]
        at = end = start + filed.size[owner]
        if held == GAINED:
            if filed.size[owner] == filed.room[owner]:
                return entry
            filed.size[owner] += 1
        else:
            at -= 1
            while filed.cases[at]["student"] != student:
                at -= 1
        own = filed.cases[at]
        if held == LOST:
            last = filed.cases[end - 1]
            own["student"], own["start"], own["end"] = last["student"], last["start"], last["end"]
            filed.size[owner] -= 1
        else:
            after = differences.after
            own["student"], own["start"], own["end"] = student, offset + after.starts[entry], offset + after.ends[entry]
    return len(differences.student)


def differences_between(students: Ints, before: Cases, after: Cases, targets: Targets, items: int) -> Differences:
    """Match each student's cases by their course, and list those that differ. All items are below `items`."""
    entries = np.empty((7, 2 * (len(before.owner) + len(after.owner))), np.int32)
    unmatched = np.full(items // targets.slots, _NONE, np.int32)

    def listed(size: int) -> Differences:
        old_starts, old_ends, new_starts, new_ends, owner, held, student = entries[:, :size]
        old, new = Baskets(before.pasts.items, old_starts, old_ends), Baskets(after.pasts.items, new_starts, new_ends)
        return Differences(old, new, Owned(owner, held), student)

    return listed(_match(students, before, after, targets, unmatched, listed(entries.shape[1])))


@kernel
def _match(students: Ints, before: Cases, after: Cases, targets: Targets, unmatched: Ints, out: Differences) -> int:
    """`unmatched` has by course the student's case before, until it is matched. Returns the number of entries."""
    slots, size = 2 * targets.bands + 1, 0
    for place, student in enumerate(students):
        start = size
        for case in range(before.first[place], before.first[place + 1]):
            unmatched[before.owner[case] // slots] = case
        for case in range(after.first[place], after.first[place + 1]):
            course = after.owner[case] // slots
            size = _compare(before, after, (np.int64(unmatched[course]), np.int64(case)), targets, out, size)
            unmatched[course] = _NONE
        for case in range(before.first[place], before.first[place + 1]):
            course = before.owner[case] // slots
            if unmatched[course] != _NONE:
                size = _compare(before, after, (np.int64(case), np.int64(_NONE)), targets, out, size)
                unmatched[course] = _NONE
        for entry in range(start, size):
            out.student[entry] = student
    return size


@inner_kernel
def _compare(before: Cases, after: Cases, pair: tuple[Any, Any], targets: Targets, out: Differences, size: int) -> int:
    """Add the entries of a case before and after, either of which may be `_NONE`. Returns the new size of `out`."""
    old, new = pair
    old_owner, new_owner = before.owner[old] if old != _NONE else 0, after.owner[new] if new != _NONE else 0
    has_same_past = old != _NONE and new != _NONE and is_same(before.pasts, old, after.pasts, new)
    slots, held = 2 * targets.bands + 1, LOST * (old != _NONE) + GAINED * (new != _NONE)
    context = max(old_owner, new_owner) // slots * slots + slots - 1
    for owner, when in (
        (np.int64(old_owner), held & LOST if old_owner != new_owner else 0),
        (np.int64(new_owner), held & GAINED if old_owner != new_owner else held * (not has_same_past)),
        (context, held * (targets.among_takers and not has_same_past)),
    ):
        if when:
            out.owned.owner[size], out.owned.held[size] = owner, when
            out.before.starts[size] = out.before.ends[size] = out.after.starts[size] = out.after.ends[size] = 0
            if when & LOST:
                out.before.starts[size], out.before.ends[size] = before.pasts.starts[old], before.pasts.ends[old]
            if when & GAINED:
                out.after.starts[size], out.after.ends[size] = after.pasts.starts[new], after.pasts.ends[new]
            size += 1
    return size
