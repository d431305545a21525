"""How kernels are declared, and run on several cores. Numba is imported when the first one is called.

Numba's cache does not notice an edit to a kernel that is called from another file, so kernels that call
each other stay in one file.
"""

import os
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cached_property
from importlib import import_module
from types import ModuleType
from typing import Any, TypeVar, cast

import numpy as np

from rulefeed.engine.kernels.arrays import Longs

Function = TypeVar("Function", bound=Callable[..., Any])

_CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
WORKERS = min(int(os.environ.get("NUMBA_NUM_THREADS") or _CORES), 8)
_pool = ThreadPoolExecutor(max(WORKERS - 1, 1), thread_name_prefix="rulefeed")


class _Deferred:
    """Stands for something that the compiler makes, both to Python and to other kernels."""

    def __init__(self, make: Callable[[ModuleType], Any]) -> None:
        self._make = make

    def __call__(self, *arguments: Any) -> Any:
        return self._made(*arguments)

    @cached_property
    def _made(self) -> Any:
        return self._make(_compiler())

    @property
    def _numba_type_(self) -> Any:
        return _compiler().type_of(self._made)


def _compiler() -> ModuleType:
    return import_module("rulefeed.engine.kernels.compiler")


def _compiled(function: Function, **options: Any) -> Function:
    return cast(Function, _Deferred(lambda compiler: compiler.compiled(function, **options)))


unsigned: Callable[[Any], int] = _Deferred(lambda compiler: compiler.unsigned)
"""An index that is known not to be negative. It needs no check for that, which costs a third of a tight loop."""
claim: Callable[[Longs], int] = _Deferred(lambda compiler: compiler.claim)
popcount: Callable[[Any], int] = _Deferred(lambda compiler: compiler.popcount)
prefetch: Callable[[Any], None] = _Deferred(lambda compiler: compiler.prefetch)
"""Start to load the beginning of an array. For reads that lie far apart, and are known ahead."""


def kernel(function: Function) -> Function:
    """Compile a function that makes no arrays. It then needs no reference counts, which are atomic and slow."""
    return _compiled(function, _nrt=False)


def inner_kernel(function: Function) -> Function:
    """Compile a `kernel` that only other kernels call. It is inlined, or each call would copy its tuples of arrays."""
    return _compiled(function, _nrt=False, forceinline=True, no_cpython_wrapper=True)


def allocating_kernel(function: Function) -> Function:
    """Compile a function that makes arrays."""
    return _compiled(function, _nrt=True)


def in_parallel(function: Callable[..., Any], *arguments: Any, worth_it: bool) -> None:
    """Run `function(worker, tasks, *arguments)` on each core. It takes task numbers with `claim(tasks)`."""
    tasks = np.zeros(1, np.int64)
    others = range(1, WORKERS if worth_it else 1)
    helpers = [_pool.submit(function, worker, tasks, *arguments) for worker in others]
    try:
        function(0, tasks, *arguments)
    finally:
        for helper in helpers:
            if not helper.cancel():
                helper.result()


@contextmanager
def meanwhile(function: Callable[..., Any], *arguments: Any) -> Iterator[None]:
    """Run a function on another core during a block of code, or after it if no core came free."""
    helper = _pool.submit(function, *arguments) if WORKERS > 1 else None
    try:
        yield
    finally:
        if helper is None or helper.cancel():
            function(*arguments)
        else:
            helper.result()
