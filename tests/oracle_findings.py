"""Findings as docs/findings.md defines them, in plain Python that shares no code with the product.

It knows the letter scale alone. An attempt is (student, course, term, grade), and a term has a rank, or None.
"""

from collections import defaultdict
from math import erfc, sqrt
from statistics import NormalDist
from typing import NamedTuple

POINTS = {"A+": 40, "A": 40, "A-": 37, "B+": 33, "B": 30, "B-": 27, "C+": 23, "C": 20, "C-": 17}
POINTS |= {"D+": 13, "D": 10, "D-": 7, "F": 0, "W": 0, "P": 28}
KINDS = ("earlier", "together", "attribute", "shift")
TINY = 1e-6


class Taker(NamedTuple):
    stratum: tuple
    points: int
    factors: set

    @property
    def dfw(self):
        return self.points < 17


class Comparison(NamedTuple):
    size: int
    dfw: int
    z: float
    p: float
    shortfall: float
    noise: float
    excess: float
    variance: float


def takers(attempts, rank, attributes, inside):
    """By course. `attributes(student, term)` gives the values that stood then, as items."""
    pending, marked, transcripts = defaultdict(int), defaultdict(int), defaultdict(list)
    for student, course, term, grade in attempts:
        pending[course, term] += not grade
        marked[course, term] += grade not in ("", "W")
        transcripts[student].append((rank(term) is None, rank(term), course, term, grade))
    found, last_graded = defaultdict(list), defaultdict(lambda: -1)
    for (course, term), results in marked.items():
        if results > pending[course, term] and rank(term) is not None:
            last_graded[course] = max(last_graded[course], rank(term))
    for student, own in transcripts.items():
        taken, firsts = {}, {}
        for _, time, course, term, grade in sorted(own):
            taken.setdefault(course, time)
            if grade in POINTS:
                firsts.setdefault(course, (time, term, POINTS[grade]))
        for course, (time, term, points) in firsts.items():
            is_over = not pending[course, term] and (-1 if time is None else time) < last_graded[course]
            if not (marked[course, term] > pending[course, term] or is_over) or not inside(term):
                continue
            past, factors = [], {("attribute", item) for item in attributes(student, term)}
            if time is not None:
                past = [
                    POINTS[grade]
                    for undated, when, _, _, grade in own
                    if not undated and when < time and grade in POINTS
                ]
                weak = [
                    name for name, (when, _, got) in firsts.items() if when is not None and when < time and got < 25
                ]
                factors |= {("earlier", name) for name in weak} | {("shift", term)}
                factors |= {("together", name) for name, when in taken.items() if when == time and name != course}
            stratum = (4 * sum(past) // (10 * len(past)), len(past) > 5, len(past) > 12) if past else ()
            found[course].append(Taker(stratum, points, factors))
    return found


def compared(everyone, factor, rival=None):
    strata = defaultdict(list)
    for taker in everyone:
        strata[taker.stratum, rival in taker.factors].append(taker)
    size = dfw = gap = weight = variance = third = noise = excess = excess_variance = 0
    for whole in strata.values():
        if group := [taker for taker in whole if factor in taker.factors]:
            n, k, failed = len(whole), len(group), sum(taker.dfw for taker in group)
            mean, rate = sum(taker.points for taker in whole) / n, sum(taker.dfw for taker in whole) / n
            spread = sum((taker.points - mean) ** 2 for taker in whole) / max(n - 1, 1)
            size, dfw, noise = size + k, dfw + failed, noise + k * spread
            gap += sum(mean - taker.points for taker in group)
            weight += k * (n - k) / n
            variance += k * (n - k) / n * spread
            third += (
                k
                * (n - k)
                * (n - 2 * k)
                / n**2
                * 2
                * spread**2
                * (2 * mean - 40)
                / (mean * (40 - mean) + spread + TINY)
            )
            if k < n:
                excess += failed - k * (rate * n - failed + rate) / (n - k + 1)
                excess_variance += (
                    (k - k * k / (n * (n - k + 1))) ** 2 * rate * (1 - rate) * n * n / ((n - 1) * k * (n - k))
                )
    z, p = 0, 1
    if gap > TINY and variance > TINY:
        error = sqrt(variance + (0.5 * weight) ** 2)
        z, skew = gap / error, third / error**3
        z = min(6 / skew * ((1 + skew * z / 2) ** (1 / 3) - 1) + skew / 6, z) if skew > TINY else z
        p = erfc(z / sqrt(2)) / 2
    return Comparison(size, dfw, z, p, gap / size, noise / size**2, excess, excess_variance)


def limits(chances, weights, alpha):
    """For each of `chances`, the largest that would pass. `weights` has all that are tested."""
    if alpha == 1:
        return dict.fromkeys(chances, 1)
    share = {key: weights[key] / sum(weights.values()) for key in chances}
    ordered = sorted(chances[key] / share[key] for key in chances)
    passing = max((place for place, value in enumerate(ordered, 1) if value <= alpha * place), default=0)
    return {key: alpha * min(share[key] * passing, 1) if passing else -1 for key in chances}


def matters(comparison, alpha, least_gain, direction=1):
    margin = (alpha < 1) * NormalDist().inv_cdf(0.975) * sqrt(comparison.variance)
    least = least_gain * min(comparison.size, 10 * (comparison.dfw - comparison.excess))
    return direction * comparison.excess >= max(margin + 0.001, least)


def item(kind, factor):
    return {"earlier": f"{factor}<=C", "shift": f"term={factor}"}.get(kind, factor)


def raised(courses, groups, least, alpha, least_gain):
    passing = {}
    for kind in KINDS[:3]:
        shares = {
            key: own.size / len(courses[key[0]])
            for key, own in groups.items()
            if key[1][0] == kind and own.size >= least
        }
        counted = [key for key in shares if min(groups[key].dfw, len(courses[key[0]]) - groups[key].size) >= least]
        for key, limit in limits({key: groups[key].p for key in counted}, shares, alpha).items():
            if groups[key].p <= limit and matters(groups[key], alpha, least_gain):
                passing[key] = limit
    for course, everyone in courses.items():
        factors = sorted(
            (each for name, each in passing if name == course),
            key=lambda each: (-round(groups[course, each].z, 9), item(*each)),
        )
        for place, factor in enumerate(factors):
            own = groups[course, factor]
            for rival in factors[: min(place, 8)] if alpha < 1 else ():
                beside = compared(everyone, factor, rival)
                leads_to_it = factor[0] == rival[0] == "earlier" and (rival[1], factor) in passing
                is_weak = beside.p > passing[course, factor] or beside.excess < 0.6 * own.excess
                if leads_to_it or is_weak or not matters(beside, alpha, least_gain):
                    break
            else:
                yield course, factor, own


def against_baselines(series, usual):
    """Each offering's z and baseline, where it has them. `series` has a course's offerings in order, by factor."""
    baseline, shift = [], None
    for factor, own in series.items():
        if not baseline:
            baseline = [factor]
            continue
        weights = {each: 1 / (series[each].noise + usual + TINY) for each in baseline}
        total, squares, freedom = (
            sum(weights.values()),
            sum(weight**2 for weight in weights.values()),
            len(baseline) - 1,
        )
        level = sum(weight * series[each].shortfall for each, weight in weights.items()) / total
        scatter = sum(weight * (series[each].shortfall - level) ** 2 for each, weight in weights.items())
        further = freedom and max((scatter - freedom) / (total - squares / total), 0) * freedom / (freedom + 8)
        z = (own.shortfall - level) / sqrt(
            own.noise + usual + further + 1 / total + further * squares / total**2 + TINY
        )
        if shift:
            step = own.shortfall - series[shift].shortfall
            from_shift = step / sqrt(own.noise + series[shift].noise + 2 * (usual + further) + TINY)
            has_lasted = abs(step) < abs(own.shortfall - level)
            if abs(z if has_lasted else from_shift) < 2.5:
                continue
            baseline, z = ([shift], from_shift) if has_lasted else (baseline, z)
        yield factor, z, baseline
        shift, baseline = (factor, baseline) if abs(z) >= 3.5 else (None, [*baseline, factor][-12:])


def shifted(courses, groups, rank, least, alpha, least_gain):
    series, steps = defaultdict(dict), []
    offerings = [key for key, own in groups.items() if key[1][0] == "shift" and own.size >= least]
    for course, factor in sorted(offerings, key=lambda key: rank(key[1][1])):
        if sum(taker.dfw for taker in courses[course]) >= least:
            own = groups[course, factor]
            for last in list(series[course].values())[-1:]:
                steps.append(
                    (own.shortfall - last.shortfall) ** 2 / NormalDist().inv_cdf(0.75) ** 2 - own.noise - last.noise
                )
            series[course][factor] = own
    usual = max(sorted(steps)[(len(steps) - 1) // 2] / 2, 0) if steps else 0
    usual = (round(sqrt(usual) / 0.2) * 0.2) ** 2
    judged = {(course, factor): rest for course in series for factor, *rest in against_baselines(series[course], usual)}
    chances = {
        key: erfc(abs(z) / sqrt(2)) for key, (z, _) in judged.items() if abs(z) > 1e-9 and groups[key].dfw >= least
    }
    sizes = {(course, factor): own.size for course in series for factor, own in series[course].items()}
    for (course, factor), limit in limits(chances, sizes, alpha).items():
        z, baseline = judged[course, factor]
        own = compared([taker for taker in courses[course] if taker.factors & {factor, *baseline}], factor)
        if chances[course, factor] <= limit and matters(own, alpha, least_gain, 1 if z > 0 else -1):
            yield course, factor, own


def findings(attempts, rank, attributes=lambda *_: (), inside=lambda _: True, least=10, alpha=0.05, least_gain=0.05):
    """By (course, kind, factor): the four counts, the DFWs expected, and the margin of the excess."""
    courses = takers(attempts, rank, attributes, inside)
    factors = {course: set().union(*(taker.factors for taker in everyone)) for course, everyone in courses.items()}
    groups = {(course, factor): compared(courses[course], factor) for course in courses for factor in factors[course]}
    found = [
        *raised(courses, groups, least, alpha, least_gain),
        *shifted(courses, groups, rank, least, alpha, least_gain),
    ]
    return {
        (course, *factor): (
            *(own.dfw, own.size, sum(taker.dfw for taker in courses[course]), len(courses[course])),
            *(own.dfw - own.excess, NormalDist().inv_cdf(0.975) * sqrt(own.variance)),
        )
        for course, factor, own in found
    }
