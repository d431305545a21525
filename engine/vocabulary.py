"""Names as small integers."""

from collections.abc import Collection
from hashlib import blake2b

import numpy as np

from rulefeed.engine.kernels.arrays import Ints, Words


class Vocabulary(dict[str, int]):
    """Numbers names as they are first looked up. Number 0 is the empty name, which stands for none."""

    def __init__(self, names: Collection[str] = ()) -> None:
        self.names = ["", *names]
        super().__init__(zip(self.names, range(len(self.names)), strict=True))
        self._hashes = np.zeros(1, np.uint64)

    def __missing__(self, name: str) -> int:
        self[name] = number = len(self.names)
        self.names.append(name)
        return number

    def numbers(self, names: Collection[str]) -> Ints:
        return np.fromiter(map(self.__getitem__, names), np.int32, len(names))

    def hashes(self) -> Words:
        """For each number, 64 bits that depend on its name alone; 0 for the empty name."""
        if new := self.names[len(self._hashes) :]:
            self._hashes = np.append(self._hashes, np.frombuffer(b"".join(map(name_hash, new)), "<u8"))
        return self._hashes


class Roster(Vocabulary):
    """A vocabulary that can forget a name, and gives its number to the next new one."""

    def __init__(self, names: Collection[str] = ()) -> None:
        super().__init__(names)
        self._free: list[int] = []

    def __missing__(self, name: str) -> int:
        if not self._free:
            return super().__missing__(name)
        self[name] = number = self._free.pop()
        self.names[number] = name
        return number

    def forget(self, number: int) -> None:
        del self[self.names[number]]
        self.names[number] = ""
        self._free.append(number)


def name_hash(name: str) -> bytes:
    return blake2b(name.encode(), digest_size=8).digest()
