"""A rule and its mirror image, A ⇒ B and B ⇒ A, are about the same students. A person is shown them once."""

from dataclasses import replace

import numpy as np
import polars as pl

from rulefeed.engine.views import VIEWS
from rulefeed.results.tables import BY_EXCESS, RuleTable

# A rule and its mirror image tie in these orders.
_SYMMETRIC = (BY_EXCESS, "count", "total", "support", "lift", "leverage", "jaccard", "cosine", "kulczynski")


def once_each(rules: RuleTable, rows: int) -> pl.DataFrame:
    """The first rows of a table of one view, with `mirrored` true where a row stands for its mirror image too.

    Of the two, the one that comes first is kept, or if the order cannot tell them apart, the more confident.
    """
    if VIEWS[rules.views[0]].forward:  # There, B ⇒ A is about other students.
        return rules[:rows].to_polars().with_columns(mirrored=False)
    wanted = [np.zeros(0, np.uint64)]
    for part in rules[: 2 * rows].parts:
        wanted += [part.ids(), replace(part, sides=-part.sides).ids()]
    frame = rules.where(lambda part: np.isin(part.ids(), np.concatenate(wanted))).to_polars()
    left, right = (pl.col(side).list.join("\0") for side in ("antecedent", "consequent"))
    pair = pl.min_horizontal(left, right), pl.max_horizontal(left, right).alias("other")
    kept = pl.col("confidence").arg_max() if rules.order in _SYMMETRIC else pl.lit(0)
    pairs = frame.with_row_index().group_by(*pair, maintain_order=True).agg(pl.col("index").get(kept), pl.len())
    return frame[pairs["index"]].with_columns(mirrored=pairs["len"] > 1).head(rows)
