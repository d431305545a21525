"""rulefeed in the forked workers of `multiprocessing`, after the parent has used it."""

import subprocess
import sys

import pytest

SCRIPT = """
import multiprocessing
import rulefeed
from rulefeed import mine

BASKETS = [["a", "b"], ["a", "b", "c"], ["c"]] * 2000
rules = mine(BASKETS, all_rules=True)
expected = rules.to_polars().rows()

def work(task):
    if task == "mine":
        return mine(BASKETS, all_rules=True)
    if task == "read":
        return rules.to_polars().rows()
    try:
        mine(BASKETS, min_count=0) if task == "bad" else rulefeed.Engine()
    except rulefeed.RulefeedError as error:
        return f"{type(error).__name__}: {error}"

with multiprocessing.get_context("fork").Pool(2) as pool:
    mined, read, bad, engine = pool.map_async(work, ["mine", "read", "bad", "engine"]).get(100)
assert mined.to_polars().rows() == read == expected != []
assert bad.startswith("SettingsError") and "min_count" in bad, bad
assert "spawn" in engine, engine
"""


@pytest.mark.skipif(sys.platform != "linux", reason="Forking is usual only on Linux.")
def test_a_forked_worker_gives_its_answer():
    subprocess.run([sys.executable, "-c", SCRIPT], check=True)
