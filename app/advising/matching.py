"""Which rules apply to which students. Rules are sorted strongest first, so the least number is the best.

A student is a basket of the items that they hold. A course that is still to be passed is there negated too, later.
"""

from typing import NamedTuple

import numpy as np

from rulefeed.engine.baskets import Baskets
from rulefeed.engine.kernels.arrays import Flags, Ints, Longs, offsets
from rulefeed.engine.kernels.jit import allocating_kernel, inner_kernel, kernel


def grouped(keys: Ints, values: Ints, groups: int) -> Baskets:
    """The values of each key, in their order."""
    bounds = offsets(np.bincount(keys, minlength=groups)).astype(np.int32)
    return Baskets(values[np.argsort(keys, kind="stable")].astype(np.int32), bounds[:-1], bounds[1:])


class Paths(NamedTuple):
    """Rules "item ⇒ later course"."""

    leaving: Baskets  # by item: the rules that start from it
    course: Ints  # by rule
    prerequisites: Baskets  # by course: what nearly all of its takers took before it


class Reasons(NamedTuple):
    """Rules about a course."""

    about: Baskets  # by course: its rules
    antecedents: Ints  # a row of items for each rule, padded with 0


@allocating_kernel
def suggest(students: Baskets, paths: Paths, offered: Flags, courses: Ints, ready: Flags) -> None:
    """Fill a row for each student with the open courses that have the best rules, leaving 0 where there are too few.

    A student is `ready` for a course when each of its prerequisites is held, or is a prerequisite of one that is. Such
    courses come first. The marks hold the last student who set them, so they need no clearing.
    """
    closed, known = np.full((2, len(offered)), -1, np.int32)
    keys, rules = np.empty(courses.shape[1], np.int64), len(paths.course)
    for student in range(len(students.starts)):
        held = students.items[_span(students, student)]
        for item in held:
            closed[abs(item)], known[abs(item)] = student if item > 0 else -1, student
            for earlier in paths.prerequisites.items[_span(paths.prerequisites, abs(item))]:
                known[earlier] = student
        keys[:] = 2 * rules  # A key is a rule, and comes after all of them if the student is not ready.
        for item in held:
            for rule in paths.leaving.items[_span(paths.leaving, max(item, 0))]:
                if rule >= keys[-1]:
                    break
                course = paths.course[rule]
                if offered[course] and closed[course] != student:
                    needed = paths.prerequisites.items[_span(paths.prerequisites, course)]
                    _insert(keys, rule + (0 if _all_marked(needed, known, student) else rules), paths.course)
        for place, key in enumerate(keys):
            if key < 2 * rules:
                courses[student, place], ready[student, place] = paths.course[key % rules], key < rules


@kernel
def explain(students: Baskets, student: Longs, course: Ints, reasons: Reasons, held: Ints, found: Ints) -> None:
    """For each pair of a student and a course, fill a row with the first rules that apply. `held` starts as -1."""
    for pair in range(len(student)):
        who, size = student[pair], 0
        if held[0] != who:
            held[0] = who
            for item in students.items[_span(students, who)]:
                held[abs(item)] = who
        for rule in reasons.about.items[_span(reasons.about, course[pair])]:
            if _all_marked(reasons.antecedents[rule], held, who):
                found[pair, size] = rule
                size += 1
                if size == found.shape[1]:
                    break


@inner_kernel
def _span(baskets: Baskets, number: int) -> slice:
    return slice(baskets.starts[number], baskets.ends[number])


@inner_kernel
def _all_marked(items: Ints, marks: Ints, student: int) -> bool:
    marked = 0
    while marked < len(items) and marks[items[marked]] == student:
        marked += 1
    return marked == len(items)


@inner_kernel
def _insert(keys: Longs, key: int, course: Ints) -> None:
    """Keep the least keys in order, with one at most for each course."""
    rules, place = len(course), 0
    while place < len(keys) - 1 and keys[place] < 2 * rules and course[keys[place] % rules] != course[key % rules]:
        place += 1
    if key < keys[place]:
        while place and key < keys[place - 1]:
            keys[place] = keys[place - 1]
            place -= 1
        keys[place] = key
