"""Rules from cold against mlxtend and, if `Rscript` has it, R's arules. Each starts from its own form in memory."""

import shutil
import subprocess
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd
import polars as pl
from mlxtend.frequent_patterns import association_rules, fpgrowth

import rulefeed
from benchmarks import cold, peers
from benchmarks.timing import best, heading, ms, row

INPUTS = ("everyday", "mushroom")
METRICS = ["support", "confidence"]

ARULES = """
library(arules)
given <- commandArgs(TRUE)
baskets <- read.transactions(given[1])
limits <- list(support = as.numeric(given[3]), maxlen = as.integer(given[4]))
confidence <- as.numeric(given[5])
quiet <- list(verbose = FALSE)
miners <- list(
  function() apriori(baskets, c(limits, confidence = confidence, minlen = 2, maxtime = 0), control = quiet),
  function() ruleInduction(eclat(baskets, limits, control = quiet), confidence = confidence)
)
clock <- function(miner) system.time(miner())[["elapsed"]]
miner <- miners[[which.min(sapply(miners, clock))]]
cat(min(replicate(5, clock(miner))))
rules <- miner()
side <- function(items) labels(items, itemSep = " ", setStart = "", setEnd = "")
writeLines(paste(side(lhs(rules)), side(rhs(rules)), round(quality(rules)$support * length(baskets))), given[2])
"""


def mlxtend(lists, support, length, confidence):
    """Seconds, and {(antecedent, consequent): count}. Its apriori and hmine are slower than its fpgrowth here."""
    names, [matrix, *_] = cold.matrices(lists)
    frame = pd.DataFrame(matrix.astype(bool).toarray(), columns=names)

    def mine():
        itemsets = fpgrowth(frame, support, use_colnames=True, max_len=length)
        return association_rules(itemsets, len(lists), min_threshold=confidence, return_metrics=METRICS)

    taken, rules = best(mine)
    # It also makes rules with longer consequents, and cannot be told not to.
    columns = zip(rules["antecedents"], rules["consequents"], rules["support"], strict=True)
    return taken, {(left, *right): round(share * len(lists)) for left, right, share in columns if len(right) == 1}


def arules(lists, *limits):
    """The same, by the faster of its apriori and eclat. R's own clock leaves out its start and the files."""
    with TemporaryDirectory() as folder:
        script, baskets, rules = (Path(folder, name) for name in ("mine.R", "baskets", "rules"))
        script.write_text(ARULES)
        baskets.write_text("".join(" ".join(items) + "\n" for items in lists))
        done = subprocess.run(["Rscript", script, baskets, rules, *map(str, limits)], capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        lines = map(str.split, rules.read_text().splitlines())
    return float(done.stdout), {(frozenset(left), right): int(count) for *left, right, count in lines}


def has_arules():
    command = ["Rscript", "-e", "library(arules)"]
    return shutil.which("Rscript") and not subprocess.run(command, capture_output=True).returncode


def main():
    heading("Other miners", "Input", "Rules", "Peer", "Its time", "rulefeed", "Ratio")
    miners = [mlxtend]
    if has_arules():
        miners.append(arules)
    else:
        row("arules", "not found: put an Rscript that has it on the PATH")
    for baskets, _, workload in cold.inputs(INPUTS):
        lists = [list(map(str, items)) for items in baskets]
        own, frame = best(partial(cold.framed, rulefeed.mine, pl.Series(lists), **workload.settings))
        expected = {sides: counts[0] for sides, counts in peers.own_rules(frame).items()}
        # The peers compare floats, so their thresholds lie just under the exact ones.
        support, confidence = (workload.large(len(lists)) - 0.5) / len(lists), workload.min_confidence - 1e-9
        for miner in miners:
            taken, found = miner(lists, support, workload.max_length, confidence)
            assert found == expected
            row(workload.name, f"{len(found):,}", miner.__name__, ms(taken), ms(own), f"**{taken / own:.0f}×**")
