"""The meaning of events, views and rules in plain Python, sharing no code with the product."""

from collections import Counter
from fnmatch import fnmatchcase
from fractions import Fraction
from functools import partial
from itertools import combinations
from math import ceil, comb, floor

import oracle_items
from oracle_items import BANDS, BEST_FIRST, POINTS

TERMS = ["Fall 2023", "Spring 2024", "Fall 2024", "Spring 2025"]
ALL = object()
DEFAULTS = {
    "min_support": 0.005,
    "min_count": 10,
    "min_confidence": 0.5,
    "max_consequent": 1,
    "min_improvement": 0.05,
    "alpha": 0.05,
    "all_rules": False,
    "retakes": "first",
    "window": 0,
    "attributes": "",
    "antecedents": "",
    "consequents": "",
    "min_interest": 1.1,
    "regions": "all",
}


class Records:
    """Registers by (student, course, term, section or "grade"), each a value and the time of its last write.

    Those of attributes are by (student, name, term, "attribute").
    """

    def __init__(self):
        self.registers = {}
        self.erased = {}
        self.outdated = 0

    def apply(self, event):
        kind, student, time = event.get("type"), event["student"], event.get("time")
        attempt = student, event.get("course"), event.get("term")
        if kind == "erase":
            self._erase(attempt, time)
        elif time and time < self.erased.get(student, 0):
            self.outdated += len(event["attributes"]) if kind == "profile" else 1
        elif kind == "profile":
            for name, value in event["attributes"].items():
                self.outdated += self._set_attribute((student, name, event.get("term")), value, time)
        else:
            lost = []
            if kind == "drop" and not event.get("section"):
                lost += [self._write(key, False, time) for key in self._sections(attempt)]
            elif kind != "grade":
                _, all_dropped = self.registers.get((*attempt, ("section", ALL)), (False, 0))
                for section in {event.get("section") or None, *[None] * (kind == "drop")}:
                    self.registers.setdefault((*attempt, ("section", section)), (False, all_dropped))
                    lost.append(self._write((*attempt, ("section", section)), kind != "drop", time))
            if kind == "grade" or (kind is None and event.get("grade")):
                lost.append(self._write((*attempt, "grade"), event.get("grade"), time))
            self.outdated += any(lost)

    def _erase(self, attempt, time):
        """Whatever the times of the registers."""
        student, course, _ = attempt
        if course:
            for key in [*self._sections(attempt), (*attempt, "grade")]:
                self.registers[key] = None, max(self.registers.get(key, (None, 0))[1], time or 0)
        else:
            self.erased[student] = max(time or 0, self.erased.get(student, 0))
            self.registers = {key: register for key, register in self.registers.items() if key[0] != student}

    def _sections(self, attempt):
        return {
            (*attempt, ("section", ALL)),
            *(key for key in self.registers if key[:3] == attempt and key[3] != "grade"),
        }

    def _set_attribute(self, key, value, time):
        """A null with no term clears every term's value. One with a term is kept as `ALL`: no value from then on."""
        student, name, term = key
        if time and time < self.registers.get((student, name, None, "cleared"), (None, 0))[1]:
            return bool(value or term)
        if value or term:
            return self._write((*key, "attribute"), value or ALL, time)
        self._write((student, name, None, "cleared"), None, time)
        own = [each for each in self.registers if each[:2] == (student, name) and each[3] == "attribute"]
        return sum(self._write(each, None, time) for each in own) > 0

    def _write(self, key, value, time):
        """True if the write would have changed the register, but is too old."""
        old, last = self.registers.get(key, (None, 0))
        if time and time < last:
            return (value or None) != (old or None)
        self.registers[key] = value, time or last
        return False

    def transcripts(self):
        """By student, the grade or None of each (course, term) that counts."""
        students = {}
        for (student, course, term, register), (value, _) in self.registers.items():
            if value and register != "attribute":
                attempts = students.setdefault(student, {})
                attempts[course, term] = value if register == "grade" else attempts.get((course, term))
        return students

    def attributes(self, student, names, term=TERMS[-1]):
        """The values that stood in a term."""
        earlier = [None, *TERMS[: TERMS.index(term) + 1]] if term else [None]
        found = set()
        for name in names:
            given = [self.registers.get((student, name, then, "attribute"), (None, 0))[0] for then in earlier]
            if (value := [ALL, *filter(None, given)][-1]) is not ALL:
                found.add(f"{name}={value}")
        return found


def chosen(attempts, graded, retakes):
    """The (grade, course, term) of each attempt that counts."""
    tries = {}
    for (course, term), grade in attempts.items():
        if not graded or BANDS.get(grade):
            tries.setdefault(course, []).append((term, grade if graded else None))

    def order(term, grade):
        place = TERMS.index(term) if term else 99
        if retakes == "best":
            return BEST_FIRST.index(BANDS[grade]), -POINTS.get(grade, -1), place
        return -place if retakes == "last" and term else place

    return [
        (grade, course, term)
        for course, each in tries.items()
        for term, grade in ([min(each, key=lambda pair: order(*pair))] if retakes else each)
    ]


def histories(records, view, settings):
    """For each student who has any, the attempts that count in a view and lie in the window, and the attributes.

    The attributes are a function of a term, which gives those that stood then: by default, the latest.
    """
    settings = DEFAULTS | settings
    retakes = {"courses": None, "outcomes": "first", "next": "first"}.get(view, settings["retakes"])
    transcripts = records.transcripts()
    students = [chosen(attempts, view not in ("courses", "next"), retakes) for attempts in transcripts.values()]
    if settings["window"]:
        holders = Counter(term for history in students for term in {term for _, _, term in history})
        occupied = [term for term in TERMS if holders[term]]
        while any(holders[term] >= settings["min_count"] for term in occupied[:-1]):
            if holders[occupied[-1]] >= settings["min_count"]:
                break
            occupied.pop()
        window = occupied[-settings["window"] :]
        students = [[attempt for attempt in history if attempt[2] in window] for history in students]
    attributes = [partial(records.attributes, student, settings["attributes"].split(",")) for student in transcripts]
    return [(history, held) for history, held in zip(students, attributes, strict=True) if history]


def baskets(records, view, settings):
    """For each student, the degree of each item."""
    found = [
        (oracle_items.basket(history, view, settings), held) for history, held in histories(records, view, settings)
    ]
    return [basket | dict.fromkeys(held(), 1) for basket, held in found if basket]


def itemsets(baskets, least, length, clash=lambda item, other: False):
    """A basket is a collection of items, or has a whole-numbered degree for each."""
    counts = Counter()

    def extend(itemset, degree, rest):
        for place, (item, own) in enumerate(rest):
            counts[longer := itemset | {item}] += min(degree, own)
            if len(longer) != length:
                extend(longer, min(degree, own), [pair for pair in rest[:place] if not clash(item, pair[0])])

    for basket in baskets:
        extend(frozenset(), 100, list((basket if isinstance(basket, dict) else dict.fromkeys(basket, 1)).items()))
    return {items: count for items, count in counts.items() if count >= least}


def fisher(hits, drawn, marked, total):
    """Degrees become whole students, each cell of the table rounded against the rule."""
    misses, others, neither = ceil(drawn - hits), ceil(marked - hits), floor(total - marked - drawn + hits)
    hits = floor(hits)
    drawn, marked, total = hits + misses, hits + others, hits + misses + others + neither
    ways = sum(comb(marked, k) * comb(total - marked, drawn - k) for k in range(hits, drawn + 1))
    return Fraction(ways, comb(total, drawn))


def exact(settings, name):
    return Fraction(str(settings[name]))


def allowed(side, patterns):
    wanted = [each for each in patterns.split(",") if each and each[0] != "!"] or ["*"]
    barred = [each[1:] for each in patterns.split(",") if each.startswith("!")]

    def matches(item, patterns):
        names = item.lower(), oracle_items.parts(item)[0].lower()
        return any(fnmatchcase(name, each.lower()) for name in names for each in patterns)

    return all(matches(item, wanted) and not matches(item, barred) for item in side)


def is_explained(left, right, count, settings):
    """Whether a large and confident rule with one item changed says as much."""
    both = count[left | right]
    confidence = Fraction(both, count[left])
    for item in left | right:
        parent = oracle_items.parent(item, settings)
        for other in [*oracle_items.intervals(item, wider=item in left), parent]:
            theirs, their_left = (
                frozenset(other if each == item else each for each in side) for side in (left | right, left)
            )
            if len(theirs) < len(left | right) or theirs not in count:
                continue
            their_confidence = Fraction(count[theirs], count[their_left])
            if their_confidence < exact(settings, "min_confidence"):
                continue
            if other != parent:
                if confidence <= their_confidence or confidence - their_confidence < exact(settings, "min_improvement"):
                    return True
                continue
            share, interest = (
                Fraction(count[frozenset([item])], count[frozenset([other])]),
                exact(settings, "min_interest"),
            )
            expected_confidence = their_confidence * (share if item in right else 1)
            if both < interest * share * count[theirs] and confidence < interest * expected_confidence:
                return True
    return False


def holds(left, right, counts_of, items, settings):
    """Whether a large split is a rule. `counts_of(antecedent)` gives its count with and without the consequent."""
    if not (allowed(left, settings["antecedents"]) and allowed(right, settings["consequents"])):
        return False
    both, antecedent = counts_of(left)
    if Fraction(both, antecedent) < exact(settings, "min_confidence"):
        return False
    if settings["all_rules"]:
        return True
    simpler = [frozenset(some) for size in range(len(left)) for some in combinations(left, size)]
    gain = Fraction(both, antecedent) - max(Fraction(*counts_of(some)) for some in simpler)
    if gain <= 0 or gain < exact(settings, "min_improvement"):
        return False
    length, step = len(left) + len(right), 2 ** max(items.bit_length() - 4, 0)
    splits = sum(comb(length, size) for size in range(1, min(settings["max_consequent"] + 1, length)))
    tested = 2 ** (length - 1) * comb(ceil(items / step) * step, length) * splits
    return settings["alpha"] == 1 or all(
        fisher(both, antecedent, *counts_of(some)) <= exact(settings, "alpha") / max(tested, 1)
        for some in simpler
        if len(some) in (0, len(left) - 1)
    )


def large_itemsets(baskets, settings):
    """Degrees are summed in hundredths, which is quicker than in fractions."""
    baskets = [basket if isinstance(basket, dict) else dict.fromkeys(basket, 1) for basket in baskets]
    hundredths = [{item: int(100 * degree) for item, degree in basket.items()} for basket in baskets]
    least = 100 * max(settings["min_count"], exact(settings, "min_support") * len(baskets))
    clashes = oracle_items.clashes(set().union(*baskets), settings)
    large = itemsets(hundredths, ceil(least), settings["max_length"], lambda *pair: pair in clashes)
    return {itemset: Fraction(both, 100) if both % 100 else both // 100 for itemset, both in large.items()}


def rules(baskets, **settings):
    """{(antecedent, consequent): (count, antecedent_count, consequent_count, total)}."""
    settings, total = DEFAULTS | settings, len(baskets)
    large = large_itemsets(baskets, settings)
    items = sum(len(itemset) == 1 for itemset in large)
    if settings["regions"] == "strongest":
        weak = oracle_items.weaker_regions(baskets, settings)
        large = {itemset: both for itemset, both in large.items() if not itemset & weak}
    count = {frozenset(): total, **large}
    found = {}
    for itemset, both in large.items():
        for size in range(1, min(settings["max_consequent"] + 1, len(itemset))):
            for right in map(frozenset, combinations(itemset, size)):
                left = itemset - right
                if not holds(
                    left, right, lambda some, right=right: (count[some | right], count[some]), items, settings
                ):
                    continue
                if settings["all_rules"] or not is_explained(left, right, count, settings):
                    found[tuple(sorted(left)), tuple(sorted(right))] = both, count[left], count[right], total
    return found


def forward_rules(students, among_takers, **settings):
    """The rules of `outcomes` (among a course's takers) or `next` (among all), one small database per target."""
    settings = DEFAULTS | {"min_support": 0, "min_confidence": 0.2} | settings | {"max_consequent": 1}
    with_target, takers = {}, {}
    students = [
        ([(f"{course}={BANDS[grade]}" if grade else course, course, term) for grade, course, term in history], held)
        for history, held in students
    ]
    for history, held in students:
        for item, course, term in history:
            past = held(term) | {
                old for old, _, then in history if term and then and TERMS.index(then) < TERMS.index(term)
            }
            with_target.setdefault((item, course), []).append(past)
            takers.setdefault(course, []).append(past)
    everyone = [{each for item, _, term in history for each in (item, *held(term))} for history, held in students]
    targets = sum(len(pasts) >= settings["min_count"] for pasts in with_target.values())
    found = {}
    for (target, course), pasts in with_target.items():
        among = takers[course] if among_takers else everyone

        def counts_of(some, pasts=pasts, among=among):
            return sum(some <= past for past in pasts), sum(some <= past for past in among)

        least = max(settings["min_count"], ceil(exact(settings, "min_support") * len(among)))
        for left in itemsets(pasts, least, max(settings["max_length"] - 1, 0)):
            if holds(left, {target}, counts_of, targets, settings):
                found[tuple(sorted(left)), (target,)] = *counts_of(left), len(pasts), len(among)
    return found


def view_rules(records, view, settings):
    settings = {"max_length": 2 if view in ("courses", "next") else 3, **settings}
    if view in ("outcomes", "next"):
        return forward_rules(histories(records, view, settings), view == "outcomes", **settings)
    return rules(baskets(records, view, settings), **(settings if view == "fuzzy" else settings | {"regions": "all"}))


def key(rule):
    return tuple(rule.antecedent), tuple(rule.consequent)


def counts(rule):
    four = rule.count, rule.antecedent_count, rule.consequent_count, rule.total
    return tuple(int(each) if each == int(each) else Fraction(str(each)) for each in four)


def as_dict(table):
    """A table of one view's rules, in the form that `rules` gives."""
    found = {key(rule): counts(rule) for rule in table}
    assert len(found) == len(table), "a rule appears twice"
    return found


def has_moved(now, sent, tolerance):
    def measures(both, left, right, total):
        return Fraction(both, total), Fraction(both, left), Fraction(both * total, left * right)

    if tolerance == 0:
        return now != sent
    pairs = zip(measures(*now), measures(*sent), strict=True)
    return any(abs(new - old) > Fraction(str(tolerance)) * old for new, old in pairs)
