"""A rule's sums in some groups of students as a frame, with intervals, and with no count that is too small to show."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from rulefeed.engine.analyses.history.cases import Sums
from rulefeed.engine.analyses.history.items import Rule
from rulefeed.engine.analyses.history.rule_history import Group
from rulefeed.engine.findings.fields import EXPECTED, MARGIN, PARTS
from rulefeed.engine.kernels.arrays import Floats
from rulefeed.engine.results import scale
from rulefeed.engine.rules.measures import COUNTS, Counts, confidence_high, confidence_low
from rulefeed.engine.settings import Settings
from rulefeed.results import frames

HIGHER, LOWER, NO_DIFFERENCE, TOO_FEW = "higher", "lower", "no clear difference", "too few to tell"
_NARROW = 0.1  # An interval that stays within ten points of 0 says something.
_WORDS = ("id", "view", *frames.SIDES, "course", "kind", "factor")


def history_frame(
    rule: Rule, groups: Sequence[Group], overall: Sums, measures: Sequence[str], settings: Settings
) -> pl.DataFrame:
    sums, least = [group.sums for group in groups], settings.min_count
    rules = rule.repeated(np.array([each.counts for each in sums], np.int32))
    with np.errstate(divide="ignore", invalid="ignore"):
        frame = frames.rule_frame(rules, [*measures, "confidence_low", "confidence_high"])
        difference, low, high, widest = _differences(rule, sums, least)
        whole, whole_low, whole_high, _ = (float(each[0]) for each in _differences(rule, [overall], least))
        _, most = _wilson(np.full(len(sums), least - 1.0 / scale(rule.view)), frame["antecedent_count"].to_numpy())
    # A group has no difference to speak of only if its interval is narrow, and rules out a clear one of the whole.
    whole = whole if whole_low > 0 or whole_high < 0 else 0
    is_narrow = abs(difference) + widest < max(abs(whole) / 2, _NARROW)
    is_unlike_whole = (abs(difference - whole) > widest) | (whole == 0)
    verdict = np.select([low > 0, high < 0, is_narrow & is_unlike_whole], [HIGHER, LOWER, NO_DIFFERENCE], TOO_FEW)
    differences = {"difference": difference, "difference_low": low, "difference_high": high}
    frame = frame.with_columns(pl.Series(name, values, nan_to_null=True) for name, values in differences.items())

    # Where only the count is too small, the interval covers every count that it could be.
    needs = {name: name for name in COUNTS} | {"base_rate": "consequent_count"}
    bounds = {"confidence_low": pl.lit(0.0), "confidence_high": pl.lit(pl.Series(most))}
    figures = (
        pl.when(pl.col(needs.get(name, "count")) >= least)
        .then(name)
        .when(pl.col("antecedent_count") >= least)
        .then(bounds.get(name))
        .alias(name)
        for name in frame.columns
        if name not in _WORDS
    )
    labels = pl.DataFrame([group.labels for group in groups], infer_schema_length=None)
    shown = frame.lazy().with_columns(figures).collect()
    return pl.concat([labels, shown.with_columns(verdict=pl.Series(verdict))], how="horizontal")


def _differences(rule: Rule, sums: Sequence[Sums], least: int) -> tuple[Floats, Floats, Floats, Floats]:
    """The confidence less the others' rate, its 95% interval, and how far it may be out at most. NaN for too few.

    The interval is Newcombe's (1998), from Wilson's for each rate. A finding has its own, among similar students. That
    one is too narrow where few of them lack the factor, so it alone never shows that a difference is small.
    """
    counts, unit = np.array([each.counts for each in sums], float), scale(rule.view)
    both, left, _, total = counts[:, :4].T / unit
    others = total - left
    theirs = np.minimum(np.array([each.others_with_consequent for each in sums]) / unit, others)
    left = np.where((left >= least) & (others >= least), left, np.nan)
    (own_low, own_high), (their_low, their_high) = _wilson(both, left), _wilson(theirs, others)
    difference = both / left - theirs / others
    below = np.hypot(both / left - own_low, their_high - theirs / others)
    above = np.hypot(own_high - both / left, theirs / others - their_low)
    widest = np.maximum(below, above)
    if rule.kind is not None:
        below = above = np.where(counts[:, MARGIN] > 0, counts[:, MARGIN] / PARTS / left, np.nan)
        difference, widest = (both - counts[:, EXPECTED] / PARTS) / left + 0 * above, np.maximum(widest, above)
    return difference, difference - below, difference + above, widest


def _wilson(hits: Floats, trials: Floats) -> tuple[Floats, Floats]:
    counts = Counts(hits, trials, hits, trials, 1)
    return confidence_low(counts), confidence_high(counts)
