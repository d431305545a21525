"""How many planted effects the findings bring out, and how many false ones come with them, on two kinds of campus."""

from collections import Counter

import numpy as np
import polars as pl

import rulefeed
from benchmarks.timing import heading, row
from rulefeed.demo.campus import Effect, campus, planted, prerequisites

LETTERS = np.array(["F", "D", "C", "B", "A"])


def strands(students, seed, effects):
    """The demo's campus: compulsory strands in which a result carries over, retakes, and students who leave."""
    if not effects:
        return campus(students, seed, carry_over=0), set()
    truth = {Effect("earlier", later, earlier) for earlier, later in prerequisites()}
    return campus(students, seed, effects=planted(seed)), truth | set(planted(seed))


def levels(students, seed, effects, carry_over=0.6):
    """A campus with free choice, whole letters, and offerings that vary anyway.

    Each of 40 subjects has 8 levels of 4 courses. A student takes a level a term: two courses in a major, one in a
    minor and one anywhere. A course above the first level leans on one of the level below, if that was taken.
    """
    random, subjects, terms = np.random.default_rng(seed), 40, 20
    popularity = 1 / np.arange(4, subjects + 4)
    major, minor = random.choice(subjects, (2, students), p=popularity / popularity.sum())
    entry, ability = random.integers(0, terms, students), random.normal(0, 0.6, students)
    is_first_generation, names = (
        random.random(students) < 0.3,
        [f"D{c // 32}L{c // 4 % 8}N{c % 4}" for c in range(1280)],
    )
    term_names = [f"{'Fall' if term % 2 else 'Spring'} {2010 + term // 2}" for term in range(terms)]
    difficulty, whim = random.normal(0, 0.3, len(names)), random.normal(0, 0.08, (len(names), terms))
    leans_on = np.arange(len(names)) // 4 * 4 - 4 + random.integers(0, 4, len(names))

    beside, gap, truth = np.full(len(names), -2), np.zeros(len(names)), set()
    if effects:
        truth = {Effect("earlier", names[c], names[leans_on[c]]) for c in range(len(names)) if c // 4 % 8}
        for place, course in enumerate(random.choice([c for c in range(128) if c // 4 % 8 < 4], 13, replace=False)):
            if place < 5:
                beside[course] = course // 4 * 4 + (course + 1) % 4
                truth.add(Effect("together", names[course], names[beside[course]]))
            elif place < 10:
                whim[course, term := random.integers(8, terms)] += 0.6
                truth.add(Effect("shift", names[course], term_names[term]))
            else:
                gap[course] = 0.6
                truth.add(Effect("attribute", names[course], "first_gen=Y"))

    parts, last, luck = [], np.full((students, 4), -1), np.zeros((students, 4))
    for level in range(8):
        subject = np.column_stack([major, major, minor, random.integers(0, subjects, students)])
        course = subject * 32 + level * 4 + random.random((students, 4)).argsort(axis=1)
        term = np.broadcast_to((entry + level)[:, None], course.shape)
        carried = ((leans_on[course][:, :, None] == last[:, None]) * luck[:, None]).sum(axis=2)
        last, luck = course, random.normal(0, 0.7, course.shape) + carry_over * bool(effects) * carried
        harm = (
            0.6 * (beside[course][:, :, None] == course[:, None]).any(axis=2)
            + gap[course] * is_first_generation[:, None]
        )
        result = ability[:, None] - difficulty[course] - whim[course, term % terms] + luck - harm
        grade = np.where(random.random(course.shape) < 0.03, "W", LETTERS[np.digitize(result, [-1.5, -1, -0.25, 0.55])])
        parts.append([np.nonzero(term < terms)[0], course[term < terms], term[term < terms], grade[term < terms]])
    student, course, term, grade = map(np.concatenate, zip(*parts, strict=True))
    records = {
        "student": pl.Series(student).cast(pl.String),
        "course": pl.Series(names).gather(course),
        "term": pl.Series(term_names).gather(term),
        "grade": grade,
        "first_gen": pl.Series(["N", "Y"]).gather(is_first_generation[student].astype(int)),
    }
    return pl.DataFrame(records), truth


def findings(records):
    found = rulefeed.mine(records, view="findings", attributes="first_gen" * ("first_gen" in records))
    return {Effect(*each) for each in found.to_polars().select(Effect._fields).iter_rows()}


def named_by_outcomes(records):
    """The pairs of courses in the rules of `outcomes` that raise a risk."""
    rules = rulefeed.mine(records, view="outcomes").filter(risks=True)
    return {
        Effect("earlier", rule.consequent[0][:-4], item.partition("=")[0]) for rule in rules for item in rule.antecedent
    }


def main(seeds=(101, 102), students=50_000):
    columns = (
        "`earlier` findings",
        "True",
        "True pairs in `outcomes`",
        "Of the 13 others",
        "False others",
        "With no effect",
    )
    heading("Planted effects", "Campus", "Seed", *columns)
    for make in (strands, levels):
        for seed in seeds:
            records, truth = make(students, seed, effects=True)
            found = findings(records)
            tally = Counter((effect.kind == "earlier", effect in truth) for effect in found)
            earlier = tally[True, True] + tally[True, False]
            cells = [make.__name__, seed, earlier, f"{tally[True, True]} ({tally[True, True] / earlier:.0%})"]
            cells += [len(named_by_outcomes(records) & truth), tally[False, True], tally[False, False]]
            cells += [len(findings(make(students, seed, effects=False)[0]))]
            row(*cells)
