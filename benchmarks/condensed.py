"""Closed and maximal itemsets of plain baskets, as frames, against the faster of pyfim's fpgrowth and eclat."""

import statistics
from functools import partial

import polars as pl

import rulefeed
from benchmarks import peers
from benchmarks.cold import fastest, framed, inputs
from benchmarks.timing import best, heading, ms, row


def compare(lists, count, kind):
    """The number of itemsets, pyfim's time, and the times from a Series and from lists."""
    mine = partial(framed, rulefeed.itemsets, kind=kind, min_support=0, min_count=count)
    mine(lists)  # Kernels are loaded outside the clock.
    (series, frame), (plain, _) = (best(partial(mine, form)) for form in (pl.Series(lists), lists))
    pyfim, expected = fastest([partial(miner, lists, target=kind[0], supp=-count) for miner in peers.PYFIM])
    found = frame.filter(pl.col("support") < 1)  # pyfim leaves out the set that every basket has.
    assert peers.same_itemsets(found, *map(list, zip(*expected, strict=True)))
    return len(frame), pyfim, series, plain


def main():
    columns = "Found", "pyfim", "rulefeed, Series", "Ratio", "rulefeed, lists", "Ratio"
    heading("Closed and maximal itemsets, of any length", "Input", "Kind", *columns)
    ratios = []
    for lists, workload, _ in inputs(["everyday", "deep", "chess", "mushroom", "retail"]):
        for kind in ("closed", "maximal"):
            found, pyfim, series, plain = compare(lists, workload.large(len(lists)), kind)
            ratios.append([pyfim / series, pyfim / plain])
            own = ms(series), f"**{ratios[-1][0]:.1f}×**", ms(plain), f"{ratios[-1][1]:.1f}×"
            row(workload.name, kind, f"{found:,}", ms(pyfim), *own)
    series, plain = map(statistics.geometric_mean, zip(*ratios, strict=True))
    row("Geometric mean (target 2×)", "", "", "", "", f"**{series:.1f}×**", "", f"{plain:.1f}×")
