"""The Spark session that a mine runs in, and its failures in words that a user can act on."""

import os
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

from py4j.protocol import Py4JError
from pyspark.errors import PySparkException, PySparkRuntimeError, PythonException
from pyspark.sql import SparkSession

from rulefeed.engine.errors import InputError, SettingsError

_DEFAULTS = {
    "spark.log.level": "OFF",
    "spark.ui.enabled": "false",
    "spark.ui.showConsoleProgress": "false",
    "spark.sql.sources.partitionColumnTypeInference.enabled": "false",  # A folder student=007 keeps its zeros.
}


@contextmanager
def session(master: object) -> Iterator[SparkSession]:
    """A session that is given stays open. One that is started for a master's URL ends with the mine."""
    with warnings.catch_warnings(), _explained():
        warnings.filterwarnings("ignore", "PySpark does not yet fully support pandas")  # No frame here is pandas'.
        with nullcontext(master) if isinstance(master, SparkSession) else _started(master) as spark:
            yield spark


def _started(master: object) -> SparkSession:
    if not isinstance(master, str):
        raise SettingsError("--spark is a master's URL, such as 'local[4]' or spark://host:7077, or a SparkSession.")
    if SparkSession.getActiveSession():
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
    try:
        yield
    except (PySparkException, Py4JError) as error:
        if isinstance(error, PythonException) and "ModuleNotFoundError" in str(error):
            raise SettingsError(
                "The executors' Python lacks rulefeed or its spark extra. Install it there, or set PYSPARK_PYTHON."
            ) from None
        raise InputError(f"Spark failed: {_cause(error)} Check the input, and the executors' logs.") from error


def _cause(error: Exception) -> str:
    """One sentence. The rest is a stack of calls."""
    java = getattr(error, "java_exception", None)
    return str(java.getMessage() if java else error).strip().partition("\n")[0].rstrip(".") + "."
