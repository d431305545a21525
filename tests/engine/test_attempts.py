"""The table of attempts, against a choice made in plain Python."""

import random
from itertools import groupby

import pytest

from rulefeed.connectors.events.records import to_events
from rulefeed.connectors.reading import Reading
from rulefeed.engine.records.attempts import BEST, FIRST, FIRST_TAKEN, LAST, LAST_TAKEN, WEAK, AttemptTable
from rulefeed.engine.records.grades import Grading
from rulefeed.engine.records.transcripts import Transcripts
from rulefeed.engine.settings import Settings

TERMS = ["", "Fall 2023", "Spring 2024", "Fall 2024"]
GRADES = ["A", "B+", "B", "P", "F", "W", "I", ""]  # best first; the last two have no band


@pytest.mark.parametrize("seed", range(5))
def test_each_mark_is_on_the_attempt_that_counts(seed):
    draw, settings = random.Random(seed), Settings(aliases="OLD1=NEW1")
    keys = {(f"S{draw.randrange(20)}", draw.choice(["OLD1", "NEW1", "X2"]), draw.choice(TERMS)) for _ in range(120)}
    rows = [(*key, draw.choice(GRADES)) for key in draw.sample(sorted(keys), len(keys))]
    events = [dict(zip(("student", "course", "term", "grade"), row, strict=True), section="2") for row in rows]
    (transcripts := Transcripts()).add(to_events(events, settings, Reading()))

    expected = {}
    for student, course, term, grade in sorted(rows, key=lambda row: GRADES.index(row[3])):
        expected.setdefault((student, course.replace("OLD", "NEW"), term), [grade, 0])
    for _, group in groupby(sorted(expected), lambda key: key[:2]):
        taken = sorted(group, key=lambda key: TERMS.index(key[2]))
        dated_first = sorted(taken, key=lambda key: not key[2])
        graded = [key for key in dated_first if expected[key][0] not in ("I", "")]
        marks = {FIRST_TAKEN: dated_first[0], LAST_TAKEN: taken[-1]}
        if graded:
            best = min(graded, key=lambda key: GRADES.index(expected[key][0]))
            marks |= {FIRST: graded[0], LAST: max(graded, key=taken.index), BEST: best}
        for mark, key in marks.items():
            expected[key][1] |= mark
    for each in expected.values():
        each[1] |= WEAK * (each[0][:1] in ("C", "D", "F", "W"))

    attempts = (table := AttemptTable(settings, transcripts)).everyone()
    students, terms, grades = transcripts.students.names, transcripts.terms.names, transcripts.grades.names
    columns = attempts.holders(), attempts.course, attempts.term, attempts.grade, attempts.marks
    found = [
        ((students[s], table.courses[c], terms[t]), [grades[g], m]) for s, c, t, g, m in zip(*columns, strict=True)
    ]
    assert sorted(found) == sorted(expected.items())
    order = list(zip(attempts.holders(), attempts.rank, strict=True))
    assert order == sorted(order)


@pytest.mark.parametrize(
    ("settings", "grades", "weak"),
    [
        ({}, ["A", "B+", "P", "C+", "D", "W"], "C+"),
        ({"scale": "percent"}, ["98", "88", "P", "79", "62", "W"], "79"),
        ({"scale": "german"}, ["1.0", "2.0", "P", "3.0", "4.0", "W"], "3.0"),
        ({"scale": "ects"}, ["A", "B", "P", "C", "E", "F"], "C"),
        ({"bands": "First>=70,Upper>=60,Lower>=50,Third>=40,DFW"}, ["75", "65", "55", "45", "W"], "55"),
        ({"grade_map": "Distinction=A,Pass=Pass,Fail=DFW"}, ["Distinction", "Pass", "Fail"], "Fail"),
        ({"bands": "Pass>=50,DFW"}, ["80", "20"], "20"),
    ],
)
def test_grade_points_fall_with_the_grade_on_every_scale(settings, grades, weak):
    grading = Grading(Settings(**settings))
    points = list(map(grading.points, grades))
    assert points == sorted(set(points), reverse=True)
    assert points[0] <= 4 and points[-1] == 0
    assert list(filter(grading.is_weak, grades)) == grades[grades.index(weak) :]
