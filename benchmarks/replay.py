"""`rulefeed replay` of 20 terms from CSV into a state, against a script. Both are timed as whole processes."""

import sys
import tempfile
from pathlib import Path

import rulefeed
from benchmarks import peers
from benchmarks.timing import RULEFEED, heading, process, row
from benchmarks.workloads import WORKLOADS, baskets, campus, results


def main():
    heading(
        "Replay of 20 terms",
        "Workload",
        "Script",
        "rulefeed",
        "Ratio",
        "Target",
        "Peak memory",
        "`rules --top 20`",
    )
    with tempfile.TemporaryDirectory(dir=".") as folder:
        file = Path(folder, "campus.csv")
        campus().write_csv(file)
        for name, workload in WORKLOADS.items():
            states = [Path(folder, f"{name}{run}.db") for run in range(3)]
            own, peak = min(
                process([*RULEFEED, "replay", file, "--state", state, *workload.options]) for state in states
            )
            expected = peers.expected_rules(baskets(results(campus())).to_list(), workload)
            assert peers.own_rules(rulefeed.rules(states[0])) == expected, "rulefeed and pyfim disagree"
            process([*RULEFEED, "verify", "--state", states[0]])
            script, _ = process([sys.executable, "-m", "benchmarks.remine", file, name])
            top, _ = min(process([*RULEFEED, "rules", "--state", state, "--top", 20]) for state in states)
            row(
                name,
                f"{script:.1f} s",
                f"{own:.2f} s",
                f"**{script / own:.1f}×**",
                "5×",
                f"{peak / 1e9:.2f} GB",
                f"{top:.2f} s",
            )
