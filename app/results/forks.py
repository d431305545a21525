"""Working in a forked process, such as a worker of `multiprocessing` on Linux.

A fork copies polars' pools of threads but not the threads, so once polars has run a query, the next one in a forked
process waits for ever. There, rulefeed's functions do their work in a new interpreter, and send the result back.
"""

import os
import pickle
import subprocess
import sys
from collections.abc import Callable
from functools import wraps
from io import BytesIO
from typing import Any, ParamSpec, TypeVar

import polars as pl

from rulefeed.engine.errors import RulefeedError

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

_REMEDY = 'Start the process with multiprocessing.get_context("spawn") or get_context("forkserver").'
_first_user: int | None = None  # the id of the process in which polars' threads were started


def is_forked() -> bool:
    """Whether this process is a fork of one that had used rulefeed. Asking counts as using it."""
    global _first_user
    _first_user = _first_user or os.getpid()
    return _first_user != os.getpid()


def refuse_if_forked(what: str) -> None:
    """For what lasts beyond one call, and so cannot be handed to another interpreter."""
    if is_forked():
        raise RulefeedError(f"{what} cannot run in a fork of a process that has used rulefeed. {_REMEDY}")


def fork_safe(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Let a function be called in a forked process. Its arguments and its result are pickled there."""

    @wraps(function)
    def safe(*arguments: Arguments.args, **keywords: Arguments.kwargs) -> Result:
        if not is_forked():
            return function(*arguments, **keywords)
        result: Result = _in_new_interpreter(safe, arguments, keywords)
        return result

    return safe


class _Pickler(pickle.Pickler):
    """polars would use its threads to pickle a frame, so each column goes by way of Arrow."""

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, pl.DataFrame):
            return pl.DataFrame, (value.get_columns(),)
        if isinstance(value, pl.Series):
            return pl.Series, (value.name, value.rechunk().to_arrow(), value.dtype)
        return NotImplemented


def _in_new_interpreter(function: Callable[..., Any], *arguments: Any) -> Any:
    """`multiprocessing` would run the user's script again, and lets no worker of a pool have children."""
    try:
        _Pickler(call := BytesIO(), pickle.HIGHEST_PROTOCOL).dump((function, *arguments))
    except (pickle.PicklingError, TypeError, AttributeError) as error:
        raise RulefeedError(f"In a forked process the arguments must be picklable: {error}. {_REMEDY}") from None
    start = f"import sys; sys.path = {list(map(str, sys.path))!r}; import {__name__} as forks; forks.answer()"
    ran = subprocess.run([sys.executable, "-c", start], input=call.getvalue(), stdout=subprocess.PIPE, check=False)
    if ran.returncode:
        raise RulefeedError(f"The interpreter that works for this forked process ended with code {ran.returncode}.")
    result, failure = pickle.loads(ran.stdout)
    if failure:
        raise failure
    return result


def answer() -> None:
    """In the new interpreter: make the call on standard input, and write its result or its exception."""
    function, arguments, keywords = pickle.load(sys.stdin.buffer)
    try:
        outcome: tuple[Any, Exception | None] = function(*arguments, **keywords), None
    except Exception as failure:
        outcome = None, failure
    pickle.dump(outcome, sys.stdout.buffer, pickle.HIGHEST_PROTOCOL)
