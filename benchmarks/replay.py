"""`rulefeed replay` of 20 terms from CSV into a state, against a script. Both are timed as whole processes."""

import sys
import tempfile
from pathlib import Path

import rulefeed
from benchmarks import peers
from benchmarks.timing import RULEFEED, heading, process, row
from benchmarks.workloads import WORKLOADS, baskets, campus, results


def replayed(file, states, options):
    """The seconds and the peak memory of the quickest run, and the seconds that reading the top rules then takes."""
    seconds, peak = min(process([*RULEFEED, "replay", file, "--state", state, *options]) for state in states)
    process([*RULEFEED, "verify", "--state", states[0]])
    top, _ = min(process([*RULEFEED, "rules", "--state", state, "--top", 20]) for state in states)
    return seconds, f"{peak / 1e9:.2f} GB", f"{top:.2f} s"


def main():
    heading(
        "Replay of 20 terms", "Workload", "Script", "rulefeed", "Ratio", "Target", "Peak memory", "`rules --top 20`"
    )
    with tempfile.TemporaryDirectory(dir=".") as folder:
        file = Path(folder, "campus.csv")
        campus().write_csv(file)
        own, *others = replayed(file, [Path(folder, f"defaults{run}.db") for run in range(2)], [])
        row("defaults, which no script gives", "", f"{own:.2f} s", "", "", *others)
        expected_baskets = baskets(results(campus())).to_list()
        for name, workload in WORKLOADS.items():
            states = [Path(folder, f"{name}{run}.db") for run in range(2)]
            own, *others = replayed(file, states, workload.options)
            expected = peers.expected_rules(expected_baskets, workload)
            assert peers.own_rules(rulefeed.rules(states[0])) == expected, "rulefeed and pyfim disagree"
            script, _ = process([sys.executable, "-m", "benchmarks.remine", file, name])
            row(name, f"{script:.1f} s", f"{own:.2f} s", f"**{script / own:.1f}×**", "5×", *others)
