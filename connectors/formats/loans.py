"""Arrow's CSV reader lets go of what it was given on a thread of its own, some time after the last block is read.

To let go of a Python object such a thread needs the interpreter. If that is exiting by then, the process is aborted.
"""

import weakref
from threading import Event
from typing import Self, TypeVar

Lent = TypeVar("Lent")

_MOST_SECONDS = 1


class Loans:
    """Its block ends when Arrow has let go of all that was lent. No variable may keep those objects, or the reader."""

    def __init__(self) -> None:
        self._returns: list[Event] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error: type[BaseException] | None, *_: object) -> None:
        if error is None:  # A traceback may hold the reader.
            for returned in self._returns:
                returned.wait(_MOST_SECONDS)

    def lend(self, lent: Lent) -> Lent:
        self._returns.append(returned := Event())
        weakref.finalize(lent, returned.set)
        return lent
