"""A real Spark, with two executors in processes of their own."""

import os
import shutil
import sys
from importlib.util import find_spec

import pytest

import rulefeed
from rulefeed.demo.campus import campus


@pytest.fixture(scope="session", autouse=True)
def _installed():
    if not (find_spec("pyspark") and (shutil.which("java") or os.environ.get("JAVA_HOME"))):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("These tests need the spark extra, and Java 17.")


@pytest.fixture(scope="module")
def spark():
    """Files are cut into parts of 64 KiB, so that small ones are read as large ones are."""
    from pyspark.sql import SparkSession

    rulefeed.mine(campus(50), view=["findings", "grades", "outcomes"])  # Else each executor would compile the kernels.
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYSPARK_PYTHON", sys.executable)
        patch.setenv("SPARK_LOCAL_IP", "127.0.0.1")
        options = {
            "spark.ui.enabled": "false",
            "spark.ui.showConsoleProgress": "false",
            "spark.log.level": "OFF",
            "spark.sql.files.maxPartitionBytes": "64k",
            "spark.sql.files.openCostInBytes": "1k",
            "spark.executor.extraJavaOptions": "-XX:TieredStopAtLevel=1",
            "spark.driver.extraJavaOptions": "-XX:TieredStopAtLevel=1",
        }
        with SparkSession.builder.master("local-cluster[2,1,1024]").config(map=options).getOrCreate() as session:
            yield session
