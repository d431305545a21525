"""The Spark session that a mine runs in, and its failures in words that a user can act on."""

import os
import re
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from typing import Any

from py4j.protocol import Py4JError
from pyspark.errors import AnalysisException, PySparkException, PySparkRuntimeError
from pyspark.logger import PySparkLogger
from pyspark.sql import SparkSession

from rulefeed.engine.errors import InputError, SettingsError

_DEFAULTS = {
    "spark.log.level": "OFF",
    "spark.ui.enabled": "false",
    "spark.ui.showConsoleProgress": "false",
}
_KIND = re.compile(r"(?<=\[)[A-Z]+(?:[_.][A-Z]+)+(?=\])|\b(?:[A-Z][a-z]+)+Error\b")  # [CAST_INVALID_INPUT], KeyError
_REMEDIES = {
    "OutOfMemoryError": "Raise spark.executor.memory, or with a local master spark.driver.memory.",
    "PARQUET_TYPE_ILLEGAL": "If it has timestamps in nanoseconds, save them in microseconds.",
}


@contextmanager
def session(master: Any) -> Iterator[SparkSession]:
    """A session that is given stays open. One that is started for a master's URL ends with the mine."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "PySpark does not yet fully support pandas")  # No frame here is pandas'.
        with nullcontext(master) if hasattr(master, "createDataFrame") else _started(master) as spark, _explained():
            yield spark


def _started(master: object) -> SparkSession:
    if not isinstance(master, str):
        raise SettingsError("--spark is a master's URL, such as 'local[4]' or spark://host:7077, or a SparkSession.")
    with suppress(PySparkRuntimeError):  # There is none.
        SparkSession.active()
        raise SettingsError("A Spark session is running, and a process can have only one. Pass it: spark=session.")
    if master.startswith("local"):
        os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
        os.environ.setdefault("SPARK_LOCAL_IP", "127.0.0.1")  # Else its ports are open to the network.
    builder = SparkSession.Builder().master(master).appName("rulefeed")
    try:
        return builder.config(map={**_DEFAULTS}).getOrCreate()
    except (PySparkException, Py4JError) as error:
        remedy = "Check --spark, as in 'local[4]' or spark://host:7077."
        if isinstance(error, PySparkRuntimeError):
            remedy = "It needs Java 17 or later, on PATH or in JAVA_HOME."
        raise SettingsError(f"Spark did not start: {_cause(error)} {remedy}") from None


@contextmanager
def _explained() -> Iterator[None]:
    """What Spark says of a job that failed may quote a record, so only the kind of failure is passed on."""
    loggers = [PySparkLogger.getLogger(f"{kind}QueryContextLogger") for kind in ("DataFrame", "SQL")]
    for logger in loggers:
        logger.addFilter(_nothing)
    try:
        yield
    except AnalysisException as error:  # It comes before any row is read.
        remedy = _REMEDIES.get(error.getCondition() or "", "Check the input.")
        raise InputError(f"Spark cannot read this: {_cause(error)} {remedy}") from None
    except (PySparkException, Py4JError) as error:
        kinds = dict.fromkeys(_KIND.findall(str(error)))
        if "ModuleNotFoundError" in kinds:
            raise SettingsError(
                "The executors' Python lacks rulefeed or its spark extra. Install it there, or set PYSPARK_PYTHON."
            ) from None
        remedy = next(filter(None, map(_REMEDIES.get, kinds)), "The executors' logs have the details.")
        raise InputError(f"A Spark job failed ({', '.join([*kinds][:3]) or type(error).__name__}). {remedy}") from None
    finally:
        for logger in loggers:
            logger.removeFilter(_nothing)


def _nothing(_: object) -> bool:
    return False


def _cause(error: Exception) -> str:
    """One sentence. The rest is a stack of calls."""
    java = getattr(error, "java_exception", None)
    return str(java.getMessage() if java else error).strip().partition("\n")[0].rstrip(".") + "."
