"""All that rulefeed asks of Numba. This module is imported when the first kernel is called."""

import logging
from collections.abc import Callable
from typing import Any

import numba
from llvmlite import ir
from numba.core import event
from numba.extending import lower_builtin, type_callable, typeof_impl

from rulefeed.engine.kernels.instructions import TASK_STEP, claim, popcount, prefetch, unsigned


def compiled(function: Callable[..., Any], **options: Any) -> Any:
    """A function that Numba compiles, or loads from its cache, for the types of its first call."""
    return numba.njit(nogil=True, error_model="numpy", no_cfunc_wrapper=True, **options)(function)


def let_kernels_call(kind: type, compiled_form: Callable[[Any], Any]) -> None:
    """Where a kernel calls an object of this class, compile a call to `compiled_form(object)`."""
    typeof_impl.register(kind)(lambda callee, _: numba.typeof(compiled_form(callee)))


def _instruction(function: Callable[..., Any], takes: Any, gives: Any) -> Callable[[Callable[..., Any]], Any]:
    """Decorate the generator of the LLVM code that stands for `function` inside a kernel."""
    type_callable(function)(lambda _: lambda argument: gives)
    register: Callable[[Callable[..., Any]], Any] = lower_builtin(function, takes)
    return register


def _first_element(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    return context.make_array(signature.args[0])(context, builder, arguments[0]).data


@_instruction(claim, numba.types.Array, numba.int64)
def _claim(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    counter = _first_element(context, builder, signature, arguments)
    step = builder.load(builder.gep(counter, [ir.IntType(32)(TASK_STEP)]))
    return builder.atomic_rmw("add", counter, step, "monotonic")


@_instruction(popcount, numba.uint64, numba.int64)
def _popcount(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    return builder.ctpop(arguments[0])


@_instruction(unsigned, numba.types.Integer, numba.uint64)
def _unsigned(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    return builder.zext(arguments[0], ir.IntType(64))


@_instruction(prefetch, numba.types.Array, numba.void)
def _prefetch(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    pointer, number = ir.PointerType(), ir.IntType(32)
    start = builder.bitcast(_first_element(context, builder, signature, arguments), pointer)
    kind = ir.FunctionType(ir.VoidType(), [pointer, number, number, number])
    for_reading, into_every_cache, as_data = number(0), number(3), number(1)
    intrinsic = builder.module.declare_intrinsic("llvm.prefetch", [pointer], kind)
    builder.call(intrinsic, [start, for_reading, into_every_cache, as_data])
    return context.get_dummy_value()


class _CompilationNotice(event.Listener):  # type: ignore[misc]
    """Says once why the first run is slow. Kernels loaded from the cache raise no event."""

    said = False

    def on_start(self, started: Any) -> None:
        if not self.said and started.data["dispatcher"].py_func.__module__.startswith("rulefeed."):
            self.said = True
            logging.getLogger("rulefeed").warning("Compiling kernels, once. This can take a minute.")

    def on_end(self, ended: Any) -> None:
        pass


event.register("numba:compile", _CompilationNotice())
