"""Live batches through `Engine.apply`, durable commit and deltas included, against pyfim mining again."""

import tempfile
from functools import partial
from pathlib import Path
from typing import NamedTuple
from unittest import mock

import numpy as np

import rulefeed
from benchmarks import peers
from benchmarks.timing import best, heading, ms, row, seconds
from benchmarks.workloads import DEEP, EVERYDAY, baskets, campus, results, stream
from rulefeed.engine.itemsets import prefufp
from rulefeed.engine.itemsets.bound import SafetyBound
from rulefeed.engine.itemsets.changes import GAINED, SIDE, START

BATCHES = 200
TARGETS = {(DEEP, 100): 300, (EVERYDAY, 100): 100, (DEEP, 1000): 60, (EVERYDAY, 1000): 25}


class Run(NamedTuple):
    times: np.ndarray
    deltas: float  # per batch
    rescanned: float  # as a share of what rescanning every header item after every batch would read
    pyfim: float


def run(workload, size, order="random", batches=BATCHES, rows=None, **settings):
    history, live, final = stream(campus() if rows is None else rows, size * batches, order)
    events = live.to_dicts()
    with (
        tempfile.TemporaryDirectory(dir=".") as folder,
        rulefeed.Engine(Path(folder, "state.db"), ["grades"], **workload.settings, **settings) as engine,
    ):
        engine.apply(history)
        at_start = engine.stats()["rescanned_rows"]
        timed = []
        for start in range(0, len(events), size):
            taken, deltas = seconds(partial(engine.apply, events[start : start + size]))
            timed.append((taken, len(deltas)))
        rescanned = engine.stats()["rescanned_rows"] - at_start
        rules = peers.own_rules(engine.rules())

    lists = baskets(results(final)).to_list()
    assert rules == peers.expected_rules(lists, workload), "rulefeed and pyfim disagree"
    again = lists, workload.large(len(lists)), workload.max_length, workload.min_confidence
    pyfim = min(best(partial(peers.pyfim_rules, miner, *again))[0] for miner in peers.PYFIM)
    times, deltas = np.array(timed).T
    return Run(times, deltas.mean(), rescanned / (at_start * batches), pyfim)


class GlobalBound(SafetyBound):
    """The published bound, at its kindest: each basket that gained anything counts against every item."""

    def reset(self, owners, floors, items):
        if len(owners) > items / 2:  # A rescan of all leaves out the items that are not large.
            self.ceiling = floors.max(initial=1) - 1

    def record(self, changes):
        cells = changes.cells
        self.ceiling += len(np.unique(cells[cells[:, SIDE] == GAINED, START]))

    def ceilings(self, owners):
        return np.full(owners, self.ceiling)


def report(label, workload, size, order, target, **options):
    times, deltas, rescanned, pyfim = run(workload, size, order, **options)
    mean, slowest = times.mean(), np.percentile(times, 99)
    cells = (
        f"{deltas:,.0f}",
        f"{rescanned:.2%}",
        ms(mean),
        ms(slowest),
        ms(pyfim),
        f"**{pyfim / mean:,.0f}×**",
    )
    row(label, f"{size:,}", order, *cells, target)


def main():
    columns = "Deltas", "Rows rescanned", "Mean", "99th percentile", "pyfim", "Ratio", "Target"
    heading("Live batches", "Workload", "Events", "Order", *columns)
    for (workload, size), target in TARGETS.items():
        for order in ("random", "class"):
            report(workload.name, workload, size, order, f"{target}×")
    with mock.patch.object(prefufp, "SafetyBound", GlobalBound):
        report("deep, one global bound", DEEP, 100, "random", "", batches=20, lower_support=0.0003)
