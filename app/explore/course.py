"""One course: its results by term and by standing, what comes before and after it, and what changes the risk in it."""

import numpy as np
import polars as pl

from rulefeed.advising.catalogue import Catalogue
from rulefeed.advising.courses import against_expected
from rulefeed.engine.findings import fields
from rulefeed.engine.records.grades import Grading
from rulefeed.engine.results import Rules
from rulefeed.engine.rules.measures import Counts, confidence_high, confidence_low, measure
from rulefeed.engine.summaries.standing import QUARTERS, STRATA
from rulefeed.engine.vocabulary import Vocabulary
from rulefeed.results.tables import RuleTable

_CUTS = (2.0, 2.5, 3.0, 3.5)  # grade points
_STANDINGS = ("No earlier result", "Under 2.0", "2.0 to 2.5", "2.5 to 3.0", "3.0 to 3.5", "3.5 or more")
_STANDING_OF_STRATUM = np.append(0, 1 + np.digitize(np.arange(STRATA - 1) % QUARTERS / 4, _CUTS))


def by_term(catalogue: Catalogue, course: str) -> pl.DataFrame:
    """The rows of `course_terms` for one course. A term with too few DFWs to show may have a `pooled_rate`."""
    rows = catalogue.offerings.rows_of(catalogue.numbers[course])
    _, term, sums = catalogue.offerings
    names = [catalogue.term_names[number] for number in term[rows]]
    results = dict(zip(names, np.column_stack([sums["dfw"][rows], sums["graded"][rows]]).tolist(), strict=True))
    terms = course_terms(catalogue, rows).drop("course")
    pooled = _pooled({name: results[name] for name in terms.filter(~pl.col("under_way"))["term"]}, catalogue.least)
    return terms.with_columns(pooled_rate=pl.Series([pooled.get(name) for name in terms["term"]], dtype=pl.Float64))


def _pooled(results: dict[str, list[int]], least: int) -> dict[str, float]:
    """The rate of each term that has too few DFWs, together with enough such terms just before or after it.

    `results` has the DFWs and the graded attempts of each term, in order of time. Pools are filled from the latest.
    """
    rates: dict[str, float] = {}
    pool, dfw, graded = list[str](), 0, 0
    for term, (own_dfw, own_graded) in reversed(results.items()):
        pool, dfw, graded = [*pool, term], dfw + own_dfw, graded + own_graded
        if dfw >= least:
            rates |= dict.fromkeys(pool if own_dfw < least else (), dfw / graded)
            pool, dfw, graded = [], 0, 0
    return rates


def course_terms(catalogue: Catalogue, rows: slice = slice(None)) -> pl.DataFrame:
    """A row for each offering, the earliest first. One that is `under_way` has too few grades to count yet."""
    course, term, sums = catalogue.offerings
    counts, shown = catalogue.counted[rows], catalogue.terms
    offerings = pl.DataFrame(
        {
            "course": catalogue.names.gather(course[rows]),
            "number": term[rows],
            "students": sums["enrolled"][rows],
            "graded": sums["graded"][rows] * counts,
            "dfw": sums["dfw"][rows] * counts,
            "expected": catalogue.expected[rows],
            "under_way": ~counts & (sums["pending"][rows] > 0),
        }
    ).filter(pl.Series(counts) | pl.col("under_way"), pl.col("course").is_in(list(catalogue.numbers)))
    terms = pl.DataFrame({"term": list(shown), "number": list(shown.values())}, {"term": pl.String, "number": pl.Int32})
    offerings = terms.join(offerings, on="number", maintain_order="left_right").drop("number")
    return _rates(catalogue, offerings.with_columns(catalogue.masked("students")))


def by_standing(catalogue: Catalogue, course: str) -> pl.DataFrame:
    """A row for each standing that `min_count` of its takers had: their mean result in earlier terms."""
    standings, number = catalogue.standings, catalogue.numbers[course]
    rows = slice(*np.searchsorted(standings.course, [number, number + 1]))
    stratum, graded = standings.stratum[rows], standings.graded[rows]
    sums = pl.DataFrame({"graded": graded, "dfw": standings.dfw[rows], "expected": graded * standings.rates[stratum]})
    totals = {each.name: np.bincount(_STANDING_OF_STRATUM[stratum], each, len(_STANDINGS)) for each in sums}
    return _rates(catalogue, pl.DataFrame({"standing": _STANDINGS, **totals})).drop_nulls("graded")


def _rates(catalogue: Catalogue, sums: pl.DataFrame) -> pl.DataFrame:
    """With the rate of DFW, its 95% interval from `low` to `high`, and its excess over what was expected."""
    sums = sums.with_columns(catalogue.masked("graded", "dfw")).with_columns(against_expected())
    dfw, graded = (sums[name].cast(pl.Float64).to_numpy() for name in ("dfw", "graded"))
    counts = Counts(dfw, graded, dfw, graded, 1)
    ends = {"low": confidence_low(counts), "high": confidence_high(counts)}
    return sums.with_columns(pl.Series(name, end, nan_to_null=True) for name, end in ends.items())


def findings(catalogue: Catalogue, course: str) -> RuleTable:
    """The findings about its results."""
    return concluding(catalogue.rules(fields.NAME), f"{course}=DFW")


def consequences(catalogue: Catalogue, course: str) -> RuleTable:
    """The findings about other courses in which it is the factor."""
    either = catalogue.rules(fields.NAME).filter(course=course).parts
    return RuleTable(
        [part.take(part.sides.min(axis=1, initial=0) != -part.items.get(f"{course}=DFW", 0)) for part in either]
    )


def leads_to(catalogue: Catalogue, course: str) -> RuleTable:
    """Every rule "took another course ⇒ later took this one" that `min_count` students hold."""
    return _paths(catalogue, course, is_earlier=False)


def follows(catalogue: Catalogue, course: str) -> RuleTable:
    """Every rule "took this course ⇒ later took another" that `min_count` students hold."""
    return _paths(catalogue, course, is_earlier=True)


def raises_risk(catalogue: Catalogue, course: str) -> RuleTable:
    """The rules of `outcomes` after which more of its takers get DFW."""
    return risks_of(catalogue.rules("outcomes"), course)


def lowers_risk(catalogue: Catalogue, course: str) -> RuleTable:
    """The rules of `outcomes` after which more of its takers get its best band."""
    best = concluding(catalogue.rules("outcomes"), f"{course}={Grading(catalogue.settings).bands[0]}")
    return RuleTable([part.take(measure("lift", part) > 1) for part in best.parts])


LISTS = {
    "findings": (findings, "excess"),
    "consequences": (consequences, "excess"),
    "leads_to": (leads_to, "count"),
    "follows": (follows, "count"),
    "raises_risk": (raises_risk, "confidence_low"),
    "lowers_risk": (lowers_risk, "confidence_low"),
}
"""The lists of rules about a course, each with its usual order."""


def concluding(rules: RuleTable, item: str) -> RuleTable:
    """The rules that have this item on their right."""
    numbers = ((part, part.items.get(item)) for part in rules.parts if part.view in rules.views)
    return RuleTable([part.take(np.nonzero(part.sides == -number)[0]) for part, number in numbers if number])


def risks_of(rules: RuleTable, course: str) -> RuleTable:
    """The rules that raise the risk of DFW in this course."""
    return concluding(rules, f"{course}=DFW").filter(risks=True)


def _paths(catalogue: Catalogue, course: str, *, is_earlier: bool) -> RuleTable:
    number, (one, other, sums), takers = catalogue.numbers[course], catalogue.pairs, catalogue.takers
    rows = np.flatnonzero((one == number) != (other == number))
    is_one = one[rows] == number
    count = np.where(is_one == is_earlier, sums["forward"][rows], sums["backward"][rows])
    partner = np.where(is_one, other[rows], one[rows])[count >= catalogue.least]
    count = count[count >= catalogue.least]

    order = slice(None, None, 1 if is_earlier else -1)
    items = Vocabulary([course, *catalogue.names.gather(partner)])
    sides = np.column_stack([np.ones_like(partner), 2 + np.arange(len(partner))][order]) * [1, -1]
    sizes = [np.full_like(count, takers[number]), takers[partner]][order]
    counts = np.column_stack([count, *sizes, np.full_like(count, takers[0])])
    return RuleTable([Rules("next", sides.astype(np.int32), counts, items)]).with_measures("confidence_low")
