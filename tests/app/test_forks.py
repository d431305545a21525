"""rulefeed in the forked workers of `multiprocessing`, after the parent has used it."""

import subprocess
import sys

import pytest

SCRIPT = """
import multiprocessing
import polars as pl
import rulefeed
from rulefeed import mine

BASKETS = [["a", "b"], ["a", "b", "c"], ["c"]] * 2000
rules = mine(BASKETS, all_rules=True)
expected = rules.to_polars().rows()
ROWS = [{"student": n, "course": f"C{n % 3 + term}", "term": term} for n in range(90) for term in (1, 2)]
tables = [mine(ROWS, all_rules=True), rulefeed.sequences(ROWS)]
pieces = pl.concat([pl.DataFrame(ROWS[:50]), pl.DataFrame(ROWS[50:])], rechunk=False)
records = [(list(table), table[1]) for table in tables]

def work(task):
    if task == "frame":
        return list(mine(pieces, all_rules=True))
    if task == "records":
        return [(list(table), table[1]) for table in tables]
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
    assert pool.apply_async(work, ["records"]).get(100) == records
    assert pool.apply_async(work, ["frame"]).get(100) == records[0][0]
assert mined.to_polars().rows() == read == expected != []
assert bad.startswith("SettingsError") and "min_count" in bad, bad
assert "spawn" in engine, engine
"""


@pytest.mark.skipif(sys.platform != "linux", reason="Forking is usual only on Linux.")
def test_a_forked_worker_gives_its_answer():
    subprocess.run([sys.executable, "-c", SCRIPT], check=True)
