"""The simple tests of a rule. Each gives its verdict, which is exact, and its slack (see `sleep`)."""

from fractions import Fraction
from typing import NamedTuple

import numpy as np

from rulefeed.engine.kernels.jit import inner_kernel
from rulefeed.engine.rules.sleep import gap
from rulefeed.engine.settings import Thresholds, exact

Counts = tuple[int, int, int, int]
Ratio = tuple[int, int]  # a numerator and a denominator

_ROUNDING = 1e-12  # A move of exactly the tolerance, such as 50 to 51, is not beyond it.


class Criteria(NamedTuple):
    large: int
    share: Ratio  # of its context, which a rule must count besides
    confidence: Ratio
    improvement: Ratio
    interest: Ratio
    tolerance: float


def criteria_of(thresholds: Thresholds, large: int, share: Fraction) -> Criteria:
    settings = thresholds.settings
    ratios = share, thresholds.confidence, exact(settings.min_improvement), exact(settings.min_interest)
    share_, confidence, improvement, interest = (ratio.as_integer_ratio() for ratio in ratios)
    return Criteria(large, share_, confidence, improvement, interest, float(settings.tolerance))


@inner_kernel
def support_test(both: int, criteria: Criteria) -> tuple[bool, float]:
    return both >= criteria.large, gap(both, criteria.large - 0.5)


@inner_kernel
def share_test(both: int, total: int, criteria: Criteria) -> tuple[bool, float]:
    return _ratio_test(both, total, criteria.share)


@inner_kernel
def confidence_test(both: int, left: int, criteria: Criteria) -> tuple[bool, float]:
    return _ratio_test(both, left, criteria.confidence)


@inner_kernel
def strength_test(both: int, left: int, criteria: Criteria) -> tuple[bool, float]:
    """Whether a rule is large and confident, as one must be to explain a relative."""
    is_large, slack = support_test(both, criteria)
    if not is_large:
        return False, slack
    is_confident, margin = confidence_test(both, left, criteria)
    return is_confident, min(slack, margin) if is_confident else margin


@inner_kernel
def _ratio_test(part: int, whole: int, least: Ratio) -> tuple[bool, float]:
    """A count that moves at all drifts by 1 / `whole` or more, so even a ratio that is on the line has that slack."""
    have, need = part * least[1], whole * least[0]
    return have >= need, max(gap(have, need), 1 / max(whole, 1))


@inner_kernel
def improvement_test(counts: Counts, criteria: Criteria) -> tuple[bool, float]:
    """Whether a rule's confidence is above another's, by `min_improvement`. The counts are two of each."""
    both, left, their_both, their_left = counts
    numerator, denominator = criteria.improvement
    gain = both * their_left - their_both * left
    improves = gain > 0 and not _is_less(gain, left * their_left, numerator, denominator)
    return improves, gap(both / left, their_both / their_left + numerator / denominator)


@inner_kernel
def _is_less(top: int, bottom: int, numerator: int, denominator: int) -> bool:
    """Whether one fraction is under another, exactly. Floats decide unless it is close: the products could overflow."""
    left, right = float(top) * denominator, float(bottom) * numerator
    if abs(left - right) > _ROUNDING * right:
        return left < right
    whole, rest = divmod(np.uint64(bottom), np.uint64(denominator))
    beyond = top - numerator * int(np.int64(whole))
    return bool(beyond < 0 or min(beyond, denominator) * denominator < numerator * np.int64(rest))


@inner_kernel
def tolerance_test(now: Counts, sent: Counts, criteria: Criteria) -> tuple[bool, float]:
    """Whether support, confidence and lift are all within the tolerance of what was sent.

    If not, the slack is that of the counts as they are sent again. With no tolerance, no count may differ.
    """
    tolerance = criteria.tolerance
    if tolerance == 0:
        return now[0] == sent[0] and now[1] == sent[1] and now[2] == sent[2] and now[3] == sent[3], 0.0
    both, left, right, total = now
    support, confidence = both * sent[3] / (sent[0] * total), both * sent[1] / (sent[0] * left)
    lift = confidence * (total * sent[2] / (sent[3] * right))
    moved = max(abs(support - 1), abs(confidence - 1), abs(lift - 1))
    is_within = moved <= tolerance + _ROUNDING
    return is_within, (tolerance - moved * is_within) / (1 + tolerance)
