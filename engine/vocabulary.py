"""Names as small integers."""

from collections.abc import Collection, Iterable
from hashlib import blake2b

import numpy as np

from rulefeed.engine.kernels.arrays import Ints, Words

_ROUNDS = [tuple(map(np.uint64, each)) for each in [(30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)]]
_LAST_SHIFT = np.uint64(31)


class Vocabulary(dict[str, int]):
    """Numbers names as they are first looked up. Number 0 is the empty name, which stands for none.

    A name that has been deleted leaves the empty name in its place, so that the others keep their numbers.
    """

    def __init__(self, names: Collection[str] = ()) -> None:
        self.names = ["", *names]
        super().__init__(zip(self.names, range(len(self.names)), strict=True))
        self[""] = 0
        self.edits = 0  # how often a number has lost or changed its name
        self._hashes = self._signed_hashes = np.zeros(1, np.uint64)

    def __len__(self) -> int:
        """How many numbers have been given out, which is the length of a table by number."""
        return len(self.names)

    def __missing__(self, name: str) -> int:
        self[name] = number = len(self.names)
        self.names.append(name)
        return number

    def numbers(self, names: Collection[str]) -> Ints:
        return np.fromiter(map(self.__getitem__, names), np.int32, len(names))

    def extend(self, names: Iterable[str]) -> None:
        """Give the next numbers to these new names, of which some may have been deleted."""
        for name in names:
            self.setdefault(name, len(self.names))
            self.names.append(name)

    def forget(self, number: int) -> None:
        del self[self.names[number]]
        self.names[number] = ""
        self.edits += 1

    def hashes(self) -> Words:
        """For each number, 64 bits that depend on its name alone; 0 for the empty name."""
        if new := self.names[len(self._hashes) :]:
            self._hashes = np.append(self._hashes, np.frombuffer(b"".join(map(name_hash, new)), "<u8"))
        return self._hashes

    def signed_hashes(self) -> Words:
        """`hashes`, and then other bits for each negated number, which indexes from the end."""
        if len(self._signed_hashes) < 2 * len(self.names) - 1:
            hashes = self.hashes()
            self._signed_hashes = np.concatenate([hashes, scramble(hashes[:0:-1].copy())])
        return self._signed_hashes


class Roster(Vocabulary):
    """A vocabulary that gives the number of a deleted name to the next new one."""

    def __init__(self, names: Collection[str] = ()) -> None:
        super().__init__(names)
        self._free: list[int] = []

    def numbers(self, names: Collection[str]) -> Ints:
        if len(names) > len(self):  # Most are new, and one at a time they would take several times as long.
            new = [name for name in dict.fromkeys(names) if name not in self]
            self.update(zip(new, range(len(self), len(self) + len(new)), strict=True))
            self.names += new
        return super().numbers(names)

    def __missing__(self, name: str) -> int:
        if not self._free:
            return super().__missing__(name)
        self[name] = number = self._free.pop()
        self.names[number] = name
        self.edits += 1
        return number

    def forget(self, number: int) -> None:
        super().forget(number)
        self._free.append(number)


def name_hash(name: str) -> bytes:
    return blake2b(name.encode(), digest_size=8).digest()


def scramble(words: Words) -> Words:
    """The finaliser of SplitMix64, in place: a one-to-one map in which every bit affects every other."""
    for shift, factor in _ROUNDS:
        words ^= words >> shift
        words *= factor
    words ^= words >> _LAST_SHIFT
    return words
