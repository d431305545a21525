"""The bottlenecks, and a course's figures, against plain counts of the records."""

from collections import Counter, defaultdict

import pytest
from school import ROWS, group

import rulefeed
from rulefeed.advising.catalogue import Catalogue
from rulefeed.advising.courses import courses
from rulefeed.demo.campus import campus
from rulefeed.explore.course import by_standing, by_term
from rulefeed.explore.network import Network

TENTHS = {"A": 40, "A-": 37, "B+": 33, "B": 30, "B-": 27, "C+": 23, "C": 20, "C-": 17, "D": 10, "F": 0, "W": 0}
LEAST = 10


def first_attempts(rows, terms):
    """Each with its student's standing, whether it was a DFW, and whether it was in the student's last term."""
    transcripts = defaultdict(list)
    for row in rows:
        transcripts[row["student"]].append((terms.index(row["term"]), row["course"], row["grade"]))
    for transcript in transcripts.values():
        for term, course, grade in transcript:
            if not any(other == course and earlier < term for earlier, other, _ in transcript):
                past = [TENTHS[grade] for earlier, _, grade in transcript if earlier < term]
                standing = (4 * sum(past) // (10 * len(past)), (len(past) > 5) + (len(past) > 12)) if past else None
                yield course, terms[term], standing, grade in "DFW", term == max(transcript)[0]


def test_the_figures_are_those_of_the_records(tmp_path):
    rows = campus(700, programmes=2, terms=6).drop("programme").to_dicts()
    with rulefeed.Engine(state := tmp_path / "campus.db", ["findings"]) as engine:
        engine.apply(rows[: len(rows) // 2])
        engine.apply(rows[len(rows) // 2 :])
        findings = list(engine.rules())
    terms = list(dict.fromkeys(row["term"] for row in rows))
    last_graded = {row["course"]: terms.index(row["term"]) for row in rows if row["grade"] != "W"}
    attempts = [each for each in first_attempts(rows, terms) if terms.index(each[1]) <= last_graded.get(each[0], -1)]
    takers, failures = Counter(each[2] for each in attempts), Counter(each[2] for each in attempts if each[3])

    def figures(own):
        dfw = sum(each[3] for each in own)
        expected = sum(failures[each[2]] / takers[each[2]] for each in own)
        return (len(own), dfw if dfw >= LEAST else None, pytest.approx(expected)) if len(own) >= LEAST else (None,) * 3

    students = Counter(course for course, _ in {(row["course"], row["student"]) for row in rows})
    table = list(courses(state))
    assert {row.course: row.students for row in table} == {name: n for name, n in students.items() if n >= LEAST}
    for row in table:
        own = [each for each in attempts if each[0] == row.course]
        lost = sum(is_dfw and is_last and term != terms[-1] for _, term, _, is_dfw, is_last in own)
        assert (row.graded, row.dfw, row.expected, row.lost) == (*figures(own), lost if lost >= LEAST else None)
        assert row.later_courses == [
            each.course for each in findings if (each.kind, each.factor) == ("earlier", row.course)
        ]
    losses = [row.lost or 0 for row in table]
    assert losses == sorted(losses, reverse=True) and losses[0] and any(row.later_courses for row in table)

    catalogue, own = Catalogue.of(state), [each for each in attempts if each[0] == "MATH102"]
    assert by_term(catalogue, "MATH102").select("term", "graded", "dfw", "expected").rows() == [
        (term, *figures(those)) for term in terms if (those := [each for each in own if each[1] == term])
    ]
    standings = by_standing(catalogue, "MATH102").select("standing", "graded", "dfw", "expected").rows()
    assert ("Under 2.0", *figures([each for each in own if each[2] and each[2][0] < 8])) in standings
    assert ("3.0 to 3.5", *figures([each for each in own if each[2] and 12 <= each[2][0] < 14])) in standings


def test_early_withdrawals_do_not_count_until_most_have_a_grade(tmp_path):
    enrolled = [row | {"grade": None} for row in group("now", 40, [], [], [], ["MATH101=A"])]
    with rulefeed.Engine(state := tmp_path / "school.db") as engine:
        engine.apply(ROWS + enrolled + group("gone", 15, [], [], [], ["MATH101=W"]))
    [course] = (row for row in courses(state) if row.course == "MATH101")
    assert (course.students, course.graded, course.dfw) == (167, 112, None)
    assert by_term(Catalogue.of(state), "MATH101").select("students", "graded", "under_way").row(-1) == (55, None, True)


def test_terms_with_too_few_failures_are_pooled(tmp_path):
    rows = []
    for before, failures in enumerate([4, 12, 3, 8]):
        rows += group(f"failed{before}", failures, *[[]] * before, ["ART101=F"])
        rows += group(f"passed{before}", 50 - failures, *[[]] * before, ["ART101=A"])
    with rulefeed.Engine(state := tmp_path / "school.db") as engine:
        engine.apply(rows)
    rates = by_term(Catalogue.of(state), "ART101").select("dfw_rate", "pooled_rate").rows()
    assert rates == [(None, None), (0.24, None), (None, 0.11), (None, 0.11)]


def test_the_command(shell):
    with rulefeed.Engine("school.db") as engine:
        engine.apply(ROWS)
    [first] = shell.records("courses --state school.db --top 1")
    assert (first["course"], first["students"], first["dfw"], first["lost"]) == ("MATH102", 112, 42, 30)
    assert first["excess"] == pytest.approx(42 - first["expected"])
    text = shell.ok("courses --state school.db").out
    assert "38% (42/112)" in text and "TINY100" not in text
    shell.ok("courses --state school.db --output courses.csv")
    rulefeed.Engine("empty.db").close()
    assert shell.records("courses --state empty.db") == []


def test_each_programme_is_a_cluster(tmp_path):
    with rulefeed.Engine(state := tmp_path / "campus.db", ["courses"], max_length=1) as engine:
        engine.apply(campus(4000).drop("programme"))
    network = Network.of(Catalogue.of(state))
    homes = dict(network.courses.select("course", "clusters").iter_rows())
    majors = [homes[name][0] for name in homes if name.endswith("311")]
    assert len(network.clusters) == len(set(majors)) == len(majors) == 30
