"""The files of the FIMI repository, and synthetic baskets of the same shapes for those that are not at hand.

RULEFEED_FIMI names a folder of .dat or .dat.gz files. A stand-in has `-like` in its name.
"""

import gzip
import os
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl


def _connect(random):
    """Games of Connect Four after eight moves: an item for each of the 42 cells, and one for the result."""
    games = np.arange(67_557)
    board, heights = np.zeros((len(games), 7, 14), np.int64), np.zeros((len(games), 7), np.int64)
    for move in range(8):
        column = random.integers(0, 7, len(games))
        board[games, column, heights[games, column]] = 1 + move % 2
        heights[games, column] += 1
    cells = np.column_stack(
        [board[:, :, :6].reshape(len(games), -1), random.choice(3, len(games), p=[0.66, 0.25, 0.09])]
    )
    return _of_attributes(cells)


def _survey(random, rows, usual_shares, values):
    """Answers to questions. Each has a usual one, and hidden traits make people depart from several at once."""
    traits, answers = random.normal(size=(6, rows)), []
    for share in usual_shares:
        leaning = traits[random.integers(len(traits))] + random.normal(0, 0.7, rows)
        unusual = leaning > np.quantile(leaning, share)
        answers.append(unusual * np.minimum(random.geometric(0.4, rows), values - 1))
    return _of_attributes(np.column_stack(answers))


def _of_attributes(cells):
    return pl.Series(cells + np.arange(cells.shape[1]) * (cells.max() + 1) + 1).arr.to_list()


def _clicks(random):
    """Visits to a news site: most are short, a few are very long, and a few pages are in a great many."""
    sizes = np.minimum(np.ceil(random.lognormal(1.3, 1.35, 990_000)), 2500).astype(np.int64)
    weights = 1 / np.arange(1.5, 41_271) ** 1.15
    return _of_pairs(
        np.arange(len(sizes)).repeat(sizes), random.choice(len(weights), sizes.sum(), p=weights / weights.sum())
    )


def _quest(random):
    """Shopping baskets of about 10 items, each filled from 2,000 patterns of about 4, which lose items on the way."""
    patterns = pl.Series([random.choice(1000, max(size, 1), replace=False) for size in random.poisson(4, 2000)])
    weights, baskets = random.exponential(size=2000), np.arange(100_000).repeat(1 + random.poisson(2.2, 100_000))
    chosen = patterns[random.choice(2000, len(baskets), p=weights / weights.sum())]
    holders, items = baskets.repeat(chosen.list.len()), chosen.explode().to_numpy()
    kept = random.random(len(items)) < 0.8
    return _of_pairs(holders[kept], items[kept])


def _of_pairs(baskets, items):
    pairs = pl.DataFrame({"basket": baskets, "item": items + 1}).unique().sort("basket", "item")
    return pairs.group_by("basket", maintain_order=True).agg("item")["item"]


class File(NamedTuple):
    support: float
    stand_in: Callable | None = None


FILES = {
    "chess": File(0.6),
    "mushroom": File(0.1),
    "retail": File(0.0001),
    "connect": File(0.92, _connect),
    "pumsb": File(0.75, lambda random: _survey(random, 49_046, np.linspace(0.998, 0.4, 74), 28)),
    "accidents": File(0.4, lambda random: _survey(random, 340_183, np.linspace(0.995, 0.2, 34), 14)),
    "kosarak": File(0.003, _clicks),
    "T10I4D100K": File(0.0005, _quest),
}


def baskets(name):
    """The name to show, and the baskets as lists of numbers, or `None` if there is no file and no stand-in."""
    if path := next(Path(os.environ.get("RULEFEED_FIMI", ".")).glob(f"{name}.dat*"), None):
        with (gzip.open if path.suffix == ".gz" else open)(path, "rt") as lines:
            return name, [list(map(int, line.split())) for line in lines]
    if stand_in := FILES[name].stand_in:
        return f"{name}-like", stand_in(np.random.default_rng(0)).to_list()
    return name, None
