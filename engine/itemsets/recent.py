"""A second opinion on the safety bound, for views that look forward.

Their large count is small, so a target's bound is used up after a few gains, while its base may be thousands of
baskets. But an untracked itemset can only have risen by the gains that hold it. So those baskets are kept, and mined
alone at the rise that would make one large. If all that they give is tracked, the rescan can wait.
"""

import numpy as np

from rulefeed.engine.baskets import Baskets
from rulefeed.engine.errors import LimitError
from rulefeed.engine.itemsets import miner
from rulefeed.engine.itemsets.buffers import CHILD, EMPTY, ITEM, SIBLING, Trie
from rulefeed.engine.itemsets.header import Header
from rulefeed.engine.kernels.arrays import Flags, Ints, grown, offsets
from rulefeed.engine.kernels.jit import kernel

OWNER, START, END = range(3)
POOL = 2**22  # items; when they are used up, every owner's next rescan is made in full


class RecentGains:
    """For each owner, the plain items of each basket that gained it or one of them since its last rescan."""

    def __init__(self, header: Header, length: int, room: Ints) -> None:
        self._header, self._length, self._room = header, length, room
        self._items, self._size = np.zeros(0, np.int32), 0
        self._gains = np.zeros((0, 3), np.int32)
        self._whole = np.zeros(0, bool)  # by owner: whether none of its gains has been let go

    def reset(self, owners: Ints) -> None:
        """These owners have just been rescanned."""
        self._whole = grown(self._whole, len(self._header))
        self._whole[owners] = True
        self._gains = self._gains.compress(~self._among(owners), axis=0)

    def record(self, before: Baskets, after: Baskets) -> None:
        """Both hold the same baskets, as sorted header ranks."""
        if self._size > POOL:
            self._size, self._gains, self._whole[:] = 0, self._gains[:0], False
        self._items, gains = (
            grown(self._items, self._size + len(after.items)),
            np.empty((len(after.items), 3), np.int32),
        )
        self._size, found = _record(before, after, self._header.first_owner, self._items, self._size, gains)
        self._gains = np.concatenate([self._gains, gains[:found]])

    def safe(self, owners: Ints, rises: Ints, trie: Trie) -> Flags:
        """For each of these owners, in ascending order: whether no untracked itemset has risen by as much."""
        gains = self._gains.compress(self._among(owners), axis=0)
        sizes, counts = np.bincount(gains[:, OWNER], minlength=len(self._header))[owners], self._header.counts[owners]
        # Past this, looking again at every gain costs more than the rescans that it saves.
        safe: Flags = self._whole[owners] & (2 * sizes <= counts) & (sizes**2 <= 64 * counts) & (rises > 1)
        if safe.any():
            gains = gains.take(gains[:, OWNER].argsort(), axis=0).compress(safe.repeat(sizes), axis=0)
            _, starts, ends = gains.T.copy()
            bases = miner.Bases(Baskets(self._items, starts, ends), offsets(sizes[safe]))
            first = np.full(len(bases.first) - 1, self._header.first_owner, np.int32)  # It stands for each owner.
            try:
                found = miner.mine(miner.Job(bases, first, rises[safe], self._header.lineage, self._length), self._room)
            except LimitError:
                return np.zeros_like(safe)
            _look_up(trie, owners[safe], found, tracked := np.ones(len(first), bool))
            safe[safe] = tracked
        return safe

    def _among(self, owners: Ints) -> Flags:
        chosen = np.zeros(len(self._header), bool)
        chosen[owners] = True
        return chosen.take(self._gains[:, OWNER])


@kernel
def _record(before: Baskets, after: Baskets, first_owner: int, items: Ints, size: int, gains: Ints) -> tuple[int, int]:
    """Plain items come first in a basket. Returns the new size of `items`, and the number of `gains`."""
    found = 0
    for basket in range(len(after.starts)):
        old, start, known, gained_plain = before.starts[basket], size, found, False
        for item in after.items[after.starts[basket] : after.ends[basket]]:
            while old < before.ends[basket] and before.items[old] < item:
                old += 1
            gained = old == before.ends[basket] or before.items[old] != item
            if item < first_owner:
                items[size], gained_plain = item, gained_plain or gained
                size += 1
            elif gained or gained_plain:
                gains[found, OWNER], gains[found, START], gains[found, END] = item, start, size
                found += 1
        if found == known:
            size = start
    return size, found


@kernel
def _look_up(trie: Trie, owners: Ints, found: miner.Found, tracked: Flags) -> None:
    """Clear the flag of each owner with a found itemset that the trie lacks. A row's COUNT becomes its node."""
    node = trie.node
    for task, owner in enumerate(owners):
        rows, start, end = found.rows[found.spans[task, 0]], found.spans[task, 1], found.spans[task, 2]
        rows[start, miner.COUNT] = child = trie.single[owner]
        for row in range(start + 1, end):
            if rows[row, miner.PARENT] != rows[row - 1, miner.PARENT]:
                child = node[rows[rows[row, miner.PARENT], miner.COUNT], CHILD]
            while child != EMPTY and node[child, ITEM] != rows[row, miner.ITEM]:
                child = node[child, SIBLING]
            if child == EMPTY:
                tracked[task] = False
                break
            rows[row, miner.COUNT] = child
