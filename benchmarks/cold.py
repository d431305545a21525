"""`rulefeed.itemsets` and `rulefeed.mine` on plain baskets, against pyfim and rusket.

`python -m benchmarks.cold chess everyday` runs those inputs alone. See `fimi` for where the files come from.
"""

import math
import statistics
import sys
from functools import partial
from typing import NamedTuple

import numpy as np
import polars as pl
import rusket
from scipy import sparse

import rulefeed
from benchmarks import fimi, peers
from benchmarks.timing import best, heading, ms, row, seconds
from benchmarks.workloads import DEEP, EVERYDAY, Workload, baskets, campus, results

CAMPUS = {workload.name: workload for workload in (EVERYDAY, DEEP)}
INPUTS = (*CAMPUS, *fimi.FILES)


class Timed(NamedTuple):
    """Seconds, but for `found`."""

    found: int
    pyfim: float
    rusket: float
    from_lists: float  # to a frame
    from_series: float  # to a frame
    unread: float  # from a Series to a table


def inputs(names=INPUTS):
    """Each input's baskets, with its settings for itemsets and for rules."""
    for name in names:
        if name in CAMPUS:
            plain = CAMPUS[name]._replace(name=f"campus, {name}", all_rules=True)
            yield baskets(results(campus())).to_list(), plain, plain
            continue
        shown, lists = fimi.baskets(name)
        if lists is None:
            print(f"{name} was not found. Set RULEFEED_FIMI.", file=sys.stderr)
            continue
        count = math.ceil(fimi.FILES[name].support * len(lists))
        yield lists, Workload(shown, 0, count, 0, True), Workload(shown, 0, count, 4, True, 0.6)


def framed(mine, source, **settings):
    return mine(source, **settings).to_polars()


def matrices(lists):
    """The item names, and rusket's inputs: a sparse matrix and, if it is not mostly empty, a dense one."""
    items = pl.Series(lists).explode()
    names, columns = items.unique().sort(), items.rank("dense").to_numpy() - 1
    starts = np.cumsum([0, *map(len, lists)])
    matrix = sparse.csr_matrix((np.ones(len(columns), np.uint8), columns, starts))
    matrix.sort_indices()
    return names.to_list(), [
        matrix,
        *([matrix.toarray()] if matrix.nnz > 0.02 * np.prod(matrix.shape) else []),
    ]


def rusket_itemsets(miner, matrix, count, length):
    return miner(matrix, (count - 0.5) / matrix.shape[0], max_len=length or None, use_colnames=False)


def fastest(calls):
    """The best time of the call that is quickest on one try, and its result."""
    once, call = min(((seconds(call)[0], call) for call in calls), key=lambda pair: pair[0])
    taken, result = best(call)
    return min(once, taken), result


def own_times(mine, lists, workload):
    """The three times of rulefeed that `Timed` has, and the frame."""
    series = pl.Series(lists)
    framed(mine, series, **workload.settings)  # Kernels are loaded outside the clock.
    (from_lists, _), (from_series, frame) = (
        best(partial(framed, mine, each, **workload.settings)) for each in (lists, series)
    )
    return (from_lists, from_series, best(partial(mine, series, **workload.settings))[0]), frame


def compare(lists, for_itemsets, for_rules):
    """Time itemsets and then rules, and check that the answers are equal."""
    total, (names, matrixes) = len(lists), matrices(lists)
    miners = [rusket.fpgrowth, *[rusket.eclat] * (len(matrixes) > 1)]  # Its eclat takes up to a minute on sparse data.
    ruskets = [partial(rusket_itemsets, miner, matrix) for miner in miners for matrix in matrixes]

    limits = for_itemsets.large(total), for_itemsets.max_length
    own, frame = own_times(rulefeed.itemsets, lists, for_itemsets)
    pyfim, expected = fastest([partial(peers.pyfim_itemsets, miner, lists, *limits) for miner in peers.PYFIM])
    other, theirs = fastest([partial(miner, *limits) for miner in ruskets])
    # pyfim leaves out the sets made only of items that every basket has.
    assert peers.same_itemsets(frame.filter(pl.col("support") < 1), *map(list, zip(*expected, strict=True)))
    places = pl.Series(theirs["itemsets"].tolist())
    named = places.list.eval(pl.element().replace_strict(range(len(names)), names))
    assert peers.same_itemsets(frame, named, np.rint(theirs["support"].to_numpy() * total))
    yield "itemsets", Timed(len(frame), pyfim, other, *own)

    limits, confidence = (for_rules.large(total), for_rules.max_length), for_rules.min_confidence
    own, frame = own_times(rulefeed.mine, lists, for_rules)
    pyfim, _ = fastest([partial(peers.pyfim_rules, miner, lists, *limits, confidence) for miner in peers.PYFIM])
    expected = peers.expected_rules(lists, for_rules)
    assert peers.own_rules(frame) == {
        (frozenset(map(str, left)), str(right)): n for (left, right), n in expected.items()
    }
    # rusket also makes rules with longer consequents, and cannot be told not to.
    other, theirs = fastest([partial(miner, *limits) for miner in ruskets])
    rules = partial(rusket.association_rules, theirs, total, min_threshold=confidence, return_metrics=["confidence"])
    yield "rules", Timed(len(frame), pyfim, other + best(rules)[0], *own)


def main(names=()):
    timed = {
        (workloads[0].name, job): times
        for lists, *workloads in inputs(names or INPUTS)
        for job, times in compare(lists, *workloads)
    }

    heading("From cold, as a frame", "Input", "Job", "Found", "pyfim", "From lists", "Ratio", "From a Series", "Ratio")
    ratios = [(each.pyfim / each.from_lists, each.pyfim / each.from_series) for each in timed.values()]
    for (case, each), (lists, series) in zip(timed.items(), ratios, strict=True):
        own = ms(each.from_lists), f"**{lists:.1f}×**", ms(each.from_series), f"{series:.1f}×"
        row(*case, f"{each.found:,}", ms(each.pyfim), *own)
    lists, series = map(statistics.geometric_mean, zip(*ratios, strict=True))
    row("Geometric mean (target 2×, none under 1×)", "", "", "", "", f"**{lists:.1f}×**", "", f"{series:.1f}×")

    heading("From cold, with no frame", "Input", "Job", "pyfim", "rusket", "rulefeed", "Ratio")
    ratios = [min(each.pyfim, each.rusket) / each.unread for each in timed.values()]
    for (case, each), ratio in zip(timed.items(), ratios, strict=True):
        row(*case, ms(each.pyfim), ms(each.rusket), ms(each.unread), f"**{ratio:.1f}×**")
    row("Geometric mean (target 3×, none under 1.5×)", "", "", "", "", f"**{statistics.geometric_mean(ratios):.1f}×**")


if __name__ == "__main__":
    main(sys.argv[1:])
