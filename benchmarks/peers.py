"""pyfim and rusket, each given its fastest input form, and their answers in a form that can be compared."""

from fractions import Fraction
from itertools import combinations

import fim
import polars as pl


def pyfim_itemsets(miner, baskets, count, length):
    return miner(baskets, supp=-count, **({"zmax": length} if length else {}))


def pyfim_rules(miner, baskets, count, length, confidence, report="a"):
    return miner(baskets, target="r", supp=-count, conf=100 * confidence, zmin=2, zmax=length, mode="o", report=report)


PYFIM = (fim.fpgrowth, fim.eclat)


def expected_rules(baskets, workload):
    """{(antecedent, consequent): (count, antecedent_count, consequent_count)}, from pyfim.

    pyfim has no `min_improvement`. A simpler rule can only be in the way if its confidence is within that of the
    threshold, so pyfim mines down to there, and the filter is applied here.
    """
    total, improvement = len(baskets), Fraction(0 if workload.all_rules else "0.05")
    confidence = Fraction(str(workload.min_confidence))
    lowest = float(confidence - improvement) - 1e-9
    mined = pyfim_rules(fim.fpgrowth, baskets, workload.large(total), workload.max_length, lowest, report="abh")
    rules = {(frozenset(left), right): (both, body, head) for right, left, both, body, head in mined}
    if workload.all_rules:
        return rules

    def holds(left, right, both, body, head):
        simpler = [
            rules.get((frozenset(some), right), (0, 1)) for n in range(1, len(left)) for some in combinations(left, n)
        ]
        return both * confidence.denominator >= confidence.numerator * body and all(
            (both * theirs[1] - theirs[0] * body) * improvement.denominator >= improvement.numerator * body * theirs[1]
            for theirs in [(head, total), *simpler]
        )

    return {sides: counts for sides, counts in rules.items() if holds(*sides, *counts)}


def same_itemsets(frame, itemsets, counts):
    """Whether a frame of rulefeed's has just these itemsets, with these counts."""
    theirs = pl.DataFrame({"items": itemsets, "count": counts}).cast(frame.select("items", "count").schema)
    written = pl.col("items").list.sort().list.join(" ")
    return frame.select(written, "count").sort("items").equals(theirs.select(written, "count").sort("items"))


def own_rules(rules):
    """A table or a frame of rulefeed's, in the form of `expected_rules`."""
    frame = rules if isinstance(rules, pl.DataFrame) else rules.to_polars()
    columns = frame.select("antecedent", "consequent", "count", "antecedent_count", "consequent_count")
    return {(frozenset(left), right): tuple(counts) for left, [right], *counts in columns.iter_rows()}
