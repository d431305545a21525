"""How kernels are declared, and run on several cores. Numba is imported when the first one is called."""

import os
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from functools import cache, cached_property, partial
from itertools import islice
from pathlib import Path
from types import ModuleType
from typing import Any, Generic, TypeVar, cast
from zlib import crc32

import numpy as np

from rulefeed.engine.kernels.instructions import claim as claim
from rulefeed.engine.kernels.instructions import popcount as popcount
from rulefeed.engine.kernels.instructions import prefetch as prefetch
from rulefeed.engine.kernels.instructions import unsigned as unsigned

Item = TypeVar("Item")
Function = TypeVar("Function", bound=Callable[..., Any])

_CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
WORKERS = min(int(os.environ.get("NUMBA_NUM_THREADS") or _CORES), 8)

_is_interpreted = ContextVar("is_interpreted", default=False)
_is_always_parallel = ContextVar("is_always_parallel", default=False)


def kernel(function: Function) -> Function:
    """Compile a function that makes no arrays. It then needs no reference counts, which are atomic and slow."""
    return cast(Function, _Kernel(function, _nrt=False))


def inner_kernel(function: Function) -> Function:
    """Compile a `kernel` into each kernel that calls it. A true call would copy its tuples of arrays."""
    return cast(Function, _Kernel(function, _nrt=False, forceinline=True))


def allocating_kernel(function: Function) -> Function:
    """Compile a function that makes arrays."""
    return cast(Function, _Kernel(function, _nrt=True))


def interpreted(is_small: bool = True) -> AbstractContextManager[None]:
    """Run the kernels of this block as plain Python, on one thread, if their work `is_small`.

    Loading Numba takes half a second, in which Python gets through about a million steps of a loop. The arithmetic is
    NumPy's, so a kernel that is run this way must not rely on Numba's widening of small integers.
    """
    return _setting(_is_interpreted, is_small)


class _Kernel:
    """A function that is compiled when it is first needed, whether by Python or by another kernel."""

    def __init__(self, function: Callable[..., Any], **options: Any) -> None:
        self._function, self._options, self.module = function, options, function.__module__

    def __call__(self, *arguments: Any) -> Any:
        if _is_interpreted.get():
            return self._function(*arguments)
        try:
            return self._for_python(*arguments)
        except OSError:  # Only the cache raises this. A full disk costs a compilation, and must not fail the job.
            self._for_python = self._compiled()
            return self._for_python(*arguments)

    @cached_property
    def _for_python(self) -> Any:
        # Numba's cache notices an edit to a kernel's own file only, but it names its files after the function.
        if others := sorted(_modules_with_kernels(self.module, set()) - {self.module}):
            digest = crc32(b"".join(Path(sys.modules[name].__file__ or "").read_bytes() for name in others))
            self._function.__qualname__ = f"{self._function.__name__}_{digest:08x}"
        try:
            return self._compiled(cache=True)
        except RuntimeError:  # Neither the package's folder nor the user's cache can be written.
            return self._compiled()

    @cached_property
    def for_kernels(self) -> Any:
        """Its code is cached as a part of each caller's."""
        return self._compiled(no_cpython_wrapper=True)

    def _compiled(self, **options: Any) -> Any:
        return _compiler()(self._function, **self._options, **options)


def _modules_with_kernels(module: str, found: set[str]) -> set[str]:
    """Add the module to `found`, and every module whose kernels its own kernels could reach."""
    found.add(module)
    for value in list(vars(sys.modules[module]).values()):
        is_own_module = isinstance(value, ModuleType) and value.__name__.startswith("rulefeed.")
        for each in list(vars(value).values()) if is_own_module else [value]:
            if isinstance(each, _Kernel) and each.module not in found:
                _modules_with_kernels(each.module, found)
    return found


@cache
def _compiler() -> Callable[..., Any]:
    from rulefeed.engine.kernels import compiler

    compiler.let_kernels_call(_Kernel, lambda callee: callee.for_kernels)
    return compiler.compiled


def is_parallel(worth_it: bool) -> bool:
    """Whether to share some work among the cores, given whether there is enough of it to pay for waking them."""
    return WORKERS > 1 and (worth_it or _is_always_parallel.get()) and not _is_interpreted.get()


def in_parallel(function: Callable[..., Any], *arguments: Any, worth_it: bool) -> None:
    """Run `function(worker, tasks, *arguments)` on each core. It takes task numbers with `claim(tasks)`."""
    workers = WORKERS if is_parallel(worth_it) else 1
    if dealt_in_turn := _is_always_parallel.get():
        tasks = [np.array([worker, workers]) for worker in range(workers)]
    else:
        tasks = [np.array([0, 1])] * workers
    helpers = [_pool().submit(function, worker, tasks[worker], *arguments) for worker in range(1, workers)]
    try:
        function(0, tasks[0], *arguments)
    finally:
        for helper in helpers:
            if dealt_in_turn or not helper.cancel():  # One that has not started would find no task left.
                helper.result()


class Task(Generic[Item]):
    """A call that another core makes, if one comes free before its result is wanted."""

    def __init__(self, function: Callable[..., Item], *arguments: Any, worth_it: bool = True) -> None:
        self._call = partial(function, *arguments)
        self._helper = _pool().submit(self._call) if is_parallel(worth_it) else None

    def result(self) -> Item:
        """Ask for it once."""
        if self._helper is None or (not _is_always_parallel.get() and self._helper.cancel()):
            return self._call()
        return self._helper.result()


@contextmanager
def meanwhile(function: Callable[..., Any], *arguments: Any, worth_it: bool = True) -> Iterator[None]:
    """Run a function on another core during a block of code, or after it if no core came free."""
    task = Task(function, *arguments, worth_it=worth_it)
    try:
        yield
    finally:
        task.result()


def ahead(items: Iterator[Item], worth_it: bool) -> Iterator[Item]:
    """Each item is made on another core, while the one before it is being used."""
    made = list(islice(items, 1))
    while made:
        item = made.pop()
        with meanwhile(made.extend, islice(items, 1), worth_it=worth_it):
            yield item


def always_parallel() -> AbstractContextManager[None]:
    """Let the small inputs of a test take every parallel path.

    Tasks are dealt to the workers in turn. Left to race, the first worker would finish them all before another woke.
    """
    return _setting(_is_always_parallel, True)


@contextmanager
def _setting(switch: ContextVar[bool], value: bool) -> Iterator[None]:
    token = switch.set(value)
    try:
        yield
    finally:
        switch.reset(token)


@cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(WORKERS - 1, thread_name_prefix="rulefeed")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)  # A forked process has none of its parent's threads.
