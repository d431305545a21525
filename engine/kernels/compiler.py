"""Numba, as the kernels use it: its options, its cache, and four instructions that it lacks."""

import logging
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numba
from llvmlite import ir
from numba.core import event
from numba.core.caching import FunctionCache
from numba.core.registry import cpu_target
from numba.core.runtime import rtsys
from numba.extending import intrinsic


def compiled(function: Callable[..., Any], **options: Any) -> Any:
    options |= {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
    dispatcher = numba.njit(**options)(function)
    with suppress(RuntimeError):  # Neither the package's folder nor the user's cache can be written.
        dispatcher._cache = _Cache(function)
    return dispatcher


def type_of(function: Any) -> Any:
    """That of a compiled function or an instruction, to a kernel that calls it."""
    cpu_target.typing_context.refresh()
    return cpu_target.typing_context.resolve_value_type(function)


class _Cache(FunctionCache):  # type: ignore[misc]
    def load_overload(self, signature: Any, context: Any) -> Any:
        rtsys.initialize(context)  # Numba would load all that compiling needs, which takes half a second.
        return self._load_overload(signature, context)

    def save_overload(self, *arguments: Any) -> None:
        with suppress(OSError):  # A full disk costs a compilation next time, and must not fail the job.
            super().save_overload(*arguments)


@intrinsic  # type: ignore[untyped-decorator]
def claim(_: Any, tasks: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        counter = context.make_array(tasks)(context, builder, arguments[0]).data
        return builder.atomic_rmw("add", counter, context.get_constant(numba.int64, 1), "monotonic")

    return numba.int64(tasks), generate


@intrinsic  # type: ignore[untyped-decorator]
def popcount(_: Any, word: Any) -> Any:
    return numba.int64(numba.uint64), lambda _, builder, __, arguments: builder.ctpop(arguments[0])


@intrinsic  # type: ignore[untyped-decorator]
def unsigned(_: Any, index: Any) -> Any:
    return numba.uint64(index), lambda _, builder, __, arguments: builder.zext(arguments[0], ir.IntType(64))


@intrinsic  # type: ignore[untyped-decorator]
def prefetch(_: Any, array: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        pointer, number = ir.PointerType(), ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [pointer, number, number, number])
        start = builder.bitcast(context.make_array(array)(context, builder, arguments[0]).data, pointer)
        builder.call(
            builder.module.declare_intrinsic("llvm.prefetch", [pointer], kind), [start, *map(number, (0, 3, 1))]
        )

    return numba.void(array), generate


class _CompilationNotice(event.Listener):  # type: ignore[misc]
    """Says once why the first run is slow. Kernels loaded from the cache raise no event."""

    said = False

    def on_start(self, started: Any) -> None:
        if not self.said and started.data["dispatcher"].py_func.__module__.startswith("rulefeed."):
            self.said = True
            logging.getLogger("rulefeed").warning("Compiling kernels, once. This takes up to half a minute.")

    def on_end(self, ended: Any) -> None:
        pass


event.register("numba:compile", _CompilationNotice())
