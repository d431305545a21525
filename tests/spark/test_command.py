"""`--spark` starts a session of its own, so these are whole processes."""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path


def run(line, **environment):
    command = [sys.executable, "-m", "rulefeed", *shlex.split(line)]
    return subprocess.run(command, capture_output=True, text=True, env=os.environ | environment)


def test_the_manuals_command(shell):
    shell.ok("demo --students 600 --save-records records.parquet")
    [line] = re.findall(
        r"(?m)^rulefeed (.*--spark 'local.*)$", (Path(__file__).parents[2] / "docs/spark.md").read_text()
    )
    ran = run(line, JAVA_TOOL_OPTIONS="-XX:TieredStopAtLevel=1")
    assert (ran.returncode, ran.stdout) == (0, shell.ok(re.sub(r"--spark \S+", "", line)).out)
    assert "If" in ran.stdout


def test_without_java(shell):
    ran = run("mine a.csv --spark local", JAVA_HOME="no-java-here")
    assert ran.returncode == 2
    assert "It needs Java 17" in ran.stderr
    assert "Traceback" not in ran.stderr


def test_a_state_is_not_read_by_spark(shell):
    assert "one machine" in shell.refusal("itemsets --state a.db --spark local")
