"""Live batches of one view, with the durable commit and the deltas as a frame, against pyfim mining again."""

from functools import partial
from typing import NamedTuple
from unittest import mock

import numpy as np

from benchmarks import peers
from benchmarks.defaults import batch_times, cold_mine, engine_with
from benchmarks.timing import best, heading, ms, row
from benchmarks.workloads import DEEP, EVERYDAY, baskets, campus, results, stream
from rulefeed.engine.itemsets import prefufp
from rulefeed.engine.itemsets.bound import SafetyBound
from rulefeed.engine.itemsets.changes import GAINED

BATCHES = 200
TARGETS = {(DEEP, 100): 300, (EVERYDAY, 100): 200, (DEEP, 1000): 60, (EVERYDAY, 1000): 40}


class Run(NamedTuple):
    times: np.ndarray
    deltas: float  # per batch
    rescanned: float  # as a share of what rescanning every header item after every batch would read
    pyfim: float
    cold: float  # rulefeed's own mine


def run(workload, size, order="random", batches=BATCHES, rows=None, **settings):
    history, live, final = stream(campus() if rows is None else rows, size * batches, order)
    with engine_with(history, ["grades"], **workload.settings, **settings) as engine:
        at_start = engine.stats()["rescanned_rows"]
        applying, framing, deltas = batch_times(engine, live, size).T
        rescanned = engine.stats()["rescanned_rows"] - at_start
        rules = engine.rules()

    cold = cold_mine(final.drop("index"), rules, view="grades", **workload.settings)
    lists = baskets(results(final)).to_list()
    assert peers.own_rules(rules) == peers.expected_rules(lists, workload), "rulefeed and pyfim disagree"
    again = lists, workload.large(len(lists)), workload.max_length, workload.min_confidence
    pyfim = min(best(partial(peers.pyfim_rules, miner, *again))[0] for miner in peers.PYFIM)
    return Run(applying + framing, deltas.mean(), rescanned / (at_start * batches), pyfim, cold)


class GlobalBound(SafetyBound):
    """The published bound, at its kindest: each basket that gained anything counts against every item."""

    def reset(self, owners):
        self.moves[owners] = 0

    def record(self, changes):
        cells = changes.cells[1:]  # The first stands for no cell.
        self.moves[:] += len(np.unique(cells["start"][cells["held"] == GAINED]))


def report(label, workload, size, order, target, **options):
    times, deltas, rescanned, pyfim, cold = run(workload, size, order, **options)
    mean, slowest = times.mean(), np.percentile(times, 99)
    cells = (
        f"{deltas:,.0f}",
        f"{rescanned:.2%}",
        ms(mean),
        ms(slowest),
        ms(cold),
        f"{cold / mean:,.0f}×",
        ms(pyfim),
        f"**{pyfim / mean:,.0f}×**",
    )
    row(label, f"{size:,}", order, *cells, target)


def main():
    columns = "Deltas", "Rows rescanned", "Mean", "99th percentile", "Cold mine", "Ratio", "pyfim", "Ratio", "Target"
    heading("Live batches", "Workload", "Events", "Order", *columns)
    for (workload, size), target in TARGETS.items():
        for order in ("random", "class"):
            report(workload.name, workload, size, order, f"{target}×")
    with mock.patch.object(prefufp, "SafetyBound", GlobalBound):
        report("deep, one global bound", DEEP, 100, "random", "", batches=20, lower_support=0.0003)
