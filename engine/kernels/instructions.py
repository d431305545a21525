"""Four machine instructions that Numba has no name for. Here they are as plain Python; `compiler` gives their code."""

from typing import Any

from rulefeed.engine.kernels.arrays import Longs

NEXT_TASK, TASK_STEP = range(2)  # the fields of `tasks`


def claim(tasks: Longs) -> int:
    """Take the next task number. Compiled, this is atomic, so no two threads get the same one."""
    task = int(tasks[NEXT_TASK])
    tasks[NEXT_TASK] += tasks[TASK_STEP]
    return task


def popcount(word: Any) -> int:
    """How many of the 64 bits of a word are set."""
    return int(word).bit_count()


def unsigned(index: Any) -> int:
    """An index that is known not to be negative. It needs no check for that, which costs a third of a tight loop."""
    return int(index)


def prefetch(array: Any) -> None:
    """Start to load the beginning of an array. It is for reads that lie far apart, and are known ahead."""
