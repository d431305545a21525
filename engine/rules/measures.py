"""Every measure of a rule, from its four counts. A new measure is a function here, listed in `MEASURES`.

Where it can, a measure divides whole numbers once, so a value that equals a decimal threshold compares equal to it.
"""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from rulefeed.engine.errors import SettingsError
from rulefeed.engine.kernels.arrays import Floats, Ints, Longs
from rulefeed.engine.lists import entries
from rulefeed.engine.results import Rules, scale
from rulefeed.engine.rules.significance import log_p_values

COUNTS = ("count", "antecedent_count", "consequent_count", "total")
_Z = 1.959963984540054  # 95% of a normal distribution lies within this many standard deviations


class Counts(NamedTuple):
    both: Floats
    antecedent: Floats
    consequent: Floats
    total: Floats
    scale: int | Longs  # what one student adds to each

    def cells(self) -> tuple[Floats, Floats, Floats, Floats]:
        """Who holds both sides, the antecedent alone, the consequent alone, and neither.

        `next` counts a student who took both courses in the wrong order twice, so it can leave fewer than none.
        """
        neither = np.maximum(self.total - self.antecedent - self.consequent + self.both, 0)
        return self.both, self.antecedent - self.both, self.consequent - self.both, neither

    def excess(self) -> Floats:
        """How far the count is above that of independent sides, times the total."""
        return self.both * self.total - self.antecedent * self.consequent


def support(counts: Counts) -> Floats:
    """The share of students that hold both sides: 0 to 1."""
    return counts.both / counts.total


def confidence(counts: Counts) -> Floats:
    """The share of the antecedent's students that hold the consequent: 0 to 1."""
    return counts.both / counts.antecedent


def base_rate(counts: Counts) -> Floats:
    """The share of all students that hold the consequent, and in `outcomes` of the course's takers: 0 to 1."""
    return counts.consequent / counts.total


def lift(counts: Counts) -> Floats:
    """Confidence over the base rate: from 0, and 1 for independent sides."""
    return counts.both * counts.total / (counts.antecedent * counts.consequent)


def leverage(counts: Counts) -> Floats:
    """Support beyond that of independent sides: −0.25 to 0.25."""
    return counts.excess() / counts.total**2


def conviction(counts: Counts) -> Floats:
    """Exceptions that independent sides would have, over those seen: from 0, and infinite with none."""
    expected = counts.antecedent * (counts.total - counts.consequent)
    return _ratio(expected, (counts.antecedent - counts.both) * counts.total, np.inf)


def jaccard(counts: Counts) -> Floats:
    """Of the students that hold either side, the share that hold both: 0 to 1."""
    return counts.both / (counts.antecedent + counts.consequent - counts.both)


def cosine(counts: Counts) -> Floats:
    """The geometric mean of the confidences in both directions: 0 to 1."""
    return counts.both / np.sqrt(counts.antecedent * counts.consequent)


def kulczynski(counts: Counts) -> Floats:
    """The mean of the confidences in both directions: 0 to 1."""
    return counts.both * (counts.antecedent + counts.consequent) / (2 * counts.antecedent * counts.consequent)


def zhang(counts: Counts) -> Floats:
    """Confidence with the antecedent less that without it, over the larger of the two: −1 to 1."""
    both, antecedent, consequent, total, _ = counts
    return _ratio(counts.excess(), np.maximum(both * (total - antecedent), antecedent * (consequent - both)), 0)


def certainty(counts: Counts) -> Floats:
    """How much of the way from the base rate to 1 the confidence has gone: at most 1."""
    return _ratio(counts.excess(), counts.antecedent * (counts.total - counts.consequent), 0)


def odds_ratio(counts: Counts) -> Floats:
    """The consequent's odds with the antecedent over those without: from 0, and 1 if every student holds a side."""
    hits, misses, others, neither = counts.cells()
    return _ratio(hits * neither, misses * others, np.where(hits * neither > 0, np.inf, 1))


def p_value(counts: Counts) -> Floats:
    """The chance that independent sides are held together this often or more, by Fisher's exact test: 0 to 1."""
    return np.exp(_log_p_value(counts))


def confidence_low(counts: Counts) -> Floats:
    """The lower end of Wilson's 95% interval for the confidence: 0 to 1."""
    return _wilson_low(counts.both / counts.scale, counts.antecedent / counts.scale)


def confidence_high(counts: Counts) -> Floats:
    """The upper end of that interval: 0 to 1."""
    return 1 - _wilson_low((counts.antecedent - counts.both) / counts.scale, counts.antecedent / counts.scale)


def j_measure(counts: Counts) -> Floats:
    """The bits that the rule tells about the consequent, per student: 0 to 0.531."""

    def bits(seen: Floats, overall: Floats) -> Floats:
        times_expected = _ratio(seen * counts.total, counts.antecedent * overall, 1)
        return seen / counts.total * np.log2(np.where(seen > 0, times_expected, 1))

    misses = counts.antecedent - counts.both
    return bits(counts.both, counts.consequent) + bits(misses, counts.total - counts.consequent)


MEASURES: dict[str, Callable[[Counts], Floats]] = {
    function.__name__: function
    for function in (
        *(support, confidence, base_rate, lift, leverage, conviction),
        *(jaccard, cosine, kulczynski, zhang, certainty, odds_ratio),
        *(p_value, confidence_low, confidence_high, j_measure),
    )
}
USUAL = ("support", "confidence", "base_rate", "lift", "leverage", "conviction")
"""The measures that every rule carries."""

_GROUPS = {"all": tuple(MEASURES), "confidence_interval": ("confidence_low", "confidence_high")}


def measure_names(names: str | Iterable[str]) -> tuple[str, ...]:
    """The measures or counts that the user named, once each. A name may list several, between commas."""
    listed = entries((names if isinstance(names, str) else ",".join(names)).lower().replace("-", "_"))
    chosen = tuple(dict.fromkeys(name for entry in listed for name in _GROUPS.get(entry, [entry])))
    for name in chosen:
        if name not in MEASURES and name not in COUNTS:
            raise SettingsError(f"There is no measure {name!r}. Use one of {', '.join([*MEASURES, *COUNTS])}.")
    return chosen


def measure(name: str, rules: Rules) -> Floats:
    """A measure, or one of the four counts in students, for each rule."""
    counts = _counts(rules)
    return np.asarray(counts[COUNTS.index(name)]) / counts.scale if name in COUNTS else MEASURES[name](counts)


def rank(name: str, rules: Rules) -> Floats:
    """Least for the strongest rule by a measure. P-values keep their order where they are too small for a float."""
    return _log_p_value(_counts(rules)) if name == "p_value" else -measure(name, rules)


def counts_of(counts: Ints, scale: int | Longs) -> Counts:
    """Of rows of `Rules.counts`."""
    both, antecedent, consequent, total = counts.T[: len(COUNTS)].astype(np.float64, order="C")
    return Counts(both, antecedent, consequent, total, scale)


def _counts(rules: Rules) -> Counts:
    return counts_of(rules.counts, scale(rules.view))


def _ratio(top: Floats, bottom: Floats, otherwise: Floats | float) -> Floats:
    ratio: Floats = np.divide(top, bottom, out=np.full_like(bottom, otherwise), where=bottom > 0)
    return ratio


def _wilson_low(hits: Floats, trials: Floats) -> Floats:
    """In a form with no subtraction, which gives exactly 0 for no hits."""
    spread = _Z * np.sqrt(_Z**2 + 4 * hits * (trials - hits) / trials)
    return 2 * hits**2 / (trials * (2 * hits + _Z**2 + spread))


def _log_p_value(counts: Counts) -> Floats:
    """As in the test behind `alpha`, degrees become whole students, each cell rounded against the rule."""
    against = np.array([[1], [-1], [-1], [1]])
    return log_p_values(against * (against * np.array(counts.cells()) // counts.scale))
