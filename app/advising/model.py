"""A logistic model of DFW from a student's standing and the course, fitted to the summaries' sums.

Every course and every coefficient is drawn toward the campus, so a small course or a short record says little. Retakes
have a model of their own, which is drawn toward that of first attempts.
"""

from typing import Any, NamedTuple

import numpy as np

from rulefeed.advising.catalogue import Catalogue
from rulefeed.engine.kernels.arrays import Flags, Floats, Ints
from rulefeed.engine.summaries.standing import DEPTHS, QUARTERS, STRATA, Standing

HALF_LIFE = 8
"""A result counts half as much after so many terms, since courses change."""

_WITHOUT_RECORDS = -1.5  # the log-odds of DFW before anything is known: 18%
_COURSE_SPREAD, _RETAKE_SPREAD = (
    0.7,
    0.4,
)  # how far a course's log-odds are expected to lie from where they are drawn to
_BENDS = (1, 2, 3)  # the grade points at which the slope may change
_SPREADS = np.array([5, 2, *[0.3] * len(_BENDS), *[1] * 2 * (len(DEPTHS) + 1)])  # the same for each of `_features`
_ORDINARY = 2.7  # grade points
_MOST_STEPS = 30


class _Fit(NamedTuple):
    """The log-odds of DFW are the course's own, plus the features of the standing times their coefficients."""

    courses: Floats
    coefficients: Floats


class RiskModel:
    def __init__(self, catalogue: Catalogue) -> None:
        course, cell, columns = catalogue.sums("standings")
        offering, stratum = catalogue.standings.offering, catalogue.standings.stratum
        order = np.unique(catalogue.ranks[catalogue.graded_terms])
        age = len(order) - np.searchsorted(order, catalogue.ranks, side="right")  # by term
        weight = (
            catalogue.counted[offering] * (catalogue.takers[course] > 0) * (0.5 ** (age / HALF_LIFE))[cell // STRATA]
        )

        # Row 0 stays empty. It serves the courses that are new, or that too few have taken for them to be shown.
        self._rows = np.cumsum(is_known := (catalogue.takers > 0) & (np.arange(len(catalogue.takers)) > 0)) * is_known
        cells, size = self._rows[course] * STRATA + stratum, (int(is_known.sum()) + 1) * STRATA
        sums = {
            name: np.bincount(cells, weight * each, size).astype(float).reshape(-1, STRATA)
            for name, each in columns.items()
        }

        start = _Fit(np.zeros(size // STRATA), np.append(_WITHOUT_RECORDS, np.zeros(len(_SPREADS) - 1)))
        first = _fitted(sums["graded"], sums["dfw"], start, _COURSE_SPREAD)
        self._fits = first, _fitted(sums["retakes"], sums["retake_dfw"], first, _RETAKE_SPREAD)
        self._usual_short = max(sums["short_results"].sum() / max(sums["graded"][:, 1 : QUARTERS + 1].sum(), 1), 1)

    def log_odds(self, course: Ints, standing: Standing, is_retake: Flags) -> Floats:
        """The means of short records bunch at the strata's edges, so they are read at the middles, as they were fitted.

        One that is shorter still than those usually are is drawn toward an ordinary standing.
        """
        stratum, trust = (
            standing.strata(),
            np.minimum(_reliability(standing.results) / _reliability(self._usual_short), 1),
        )
        mean = np.where(standing.depth() > 0, standing.mean(), _ORDINARY + trust * (_MEANS[stratum] - _ORDINARY))
        features, rows = _features(stratum, mean), np.append(self._rows, 0)[np.minimum(course, len(self._rows))]
        first, again = (fit.courses[rows] + _product(features, fit.coefficients) for fit in self._fits)
        return np.asarray(np.where(is_retake, again, first))


_MEANS = np.minimum((np.arange(-1, STRATA - 1) % QUARTERS + 0.5) / 4, 4)  # by stratum


def _features(stratum: Ints, mean: Floats) -> Floats:
    """A constant; the mean, with its bends; and for each length of record, a constant and a slope of its own."""
    depths = (stratum[:, None] - 1) // QUARTERS == np.arange(len(DEPTHS) + 1)
    centred = (stratum > 0) * (mean - _ORDINARY)
    bends = (stratum > 0)[:, None] * np.maximum(mean[:, None] - _BENDS, 0)
    return np.column_stack([np.ones(len(mean)), centred, bends, depths, depths * centred[:, None]])


def _reliability(results: Any) -> Any:
    """The share of a mean's variance that is the student's own, if that is a third for one result (Spearman–Brown)."""
    return results / (results + 2)


def logistic(log_odds: Floats) -> Floats:
    return np.asarray(1 / (1 + np.exp(-log_odds)))


def _product(matrix: Floats, other: Floats) -> Floats:
    """As `@`, which would wake the threads of BLAS. They then spin for longer than all of this work takes."""
    return np.asarray(np.einsum("ij,...j->i...", np.ascontiguousarray(matrix), np.ascontiguousarray(other.T)))


def _fitted(takers: Floats, dfw: Floats, prior: _Fit, course_spread: float) -> _Fit:
    """The most likely fit to sums by course and stratum, given normal priors.

    It takes Newton's steps. No course's effect touches another's, so those are eliminated first, and what is left is a
    system as small as the features.
    """
    features, (courses, coefficients) = _features(np.arange(STRATA, dtype=np.int32), _MEANS), prior
    for _ in range(_MOST_STEPS):
        risk = logistic(courses[:, None] + features @ coefficients)
        surprise, weight = dfw - takers * risk, takers * risk * (1 - risk)
        own_slope = surprise.sum(axis=1) - (courses - prior.courses) / course_spread**2
        own_curve, mixed = weight.sum(axis=1) + 1 / course_spread**2, _product(weight, features)
        slope = surprise.sum(axis=0) @ features - (coefficients - prior.coefficients) / _SPREADS**2
        curve = features.T * weight.sum(axis=0) @ features + np.diag(1 / _SPREADS**2)
        step = np.linalg.solve(
            curve - _product(mixed.T / own_curve, mixed), slope - _product(mixed.T, own_slope / own_curve)
        )
        own_step = (own_slope - _product(mixed, step)) / own_curve
        longest = abs(own_step[:, None] + features @ step).max()
        courses, coefficients = courses + own_step / max(longest / 2, 1), coefficients + step / max(longest / 2, 1)
        if longest < 1e-3:  # What remains is about the square of this.
            break
    return _Fit(courses, coefficients)
