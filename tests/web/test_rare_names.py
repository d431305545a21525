"""A name that few students hold may be a student's id in the wrong column, so nothing shows it."""

from pathlib import Path

import orjson
import pytest
from school import ROWS

import rulefeed
from rulefeed.web.server import serving

IN_COURSE, IN_TERM = "S0048213", "Fall 2031"
STRAYS = [
    {"student": "MATH101", "course": IN_COURSE, "term": "Fall 2023", "grade": "F"},
    {"student": "PUPIL-able-0", "course": "MATH201", "term": IN_TERM, "grade": "A"},
]
PATHS = (
    "courses network network.svg network.graphml health rules?limit=1000 rules.csv plot "
    "course?name=MATH201 overview changes courses?q=S0 "
    ""
    "history?view=next&antecedent=MATH102&consequent=MATH201"
)


@pytest.fixture
def engine(state):
    with rulefeed.Engine(state, case_sensitive=True) as engine:
        engine.apply(ROWS + STRAYS)
        yield engine


def is_discreet(text):
    return not any(name in text for name in (IN_COURSE, IN_TERM, "TINY100"))


def first_batch(client, query=""):
    with client.open(f"/api/events?after=0{query}") as stream:
        lines = []
        while not lines or '"op":"checkpoint"' not in lines[-1]:
            lines.append(stream.readline().decode())
    return "".join(lines)


def test_no_answer_has_a_rare_name(client):
    for path in PATHS.split():
        status, body = client(f"/api/{path}")
        assert status == 200 and is_discreet(body.decode()), path
    assert is_discreet(first_batch(client)) and is_discreet(first_batch(client, "&notable=9"))
    assert is_discreet(client("/api/advice", orjson.dumps({"taken": "S0048214=A, TINY101"}))[1].decode())


@pytest.mark.parametrize(
    "path", ["course?name=", "network?course=", "rules?risks_of=", "history?view=next&consequent=MATH102&antecedent="]
)
def test_a_rare_course_is_refused_as_an_absent_one_is(client, path):
    (status, rare), absent = client(f"/api/{path}{IN_COURSE}"), client(f"/api/{path}S0048214")
    assert status >= 400 and (status, rare.replace(IN_COURSE.encode(), b"S0048214")) == absent


def test_no_command_shows_a_rare_name(shell, engine, state):
    assert is_discreet(shell.ok(f"network --state {state}").out + shell.ok(f"report --state {state}").out)
    shell.ok(f"network --state {state} --output all.graphml")
    assert is_discreet(Path("all.graphml").read_text())


def test_the_log_loses_its_rare_names_when_min_count_rises(state, access, client_of):
    with rulefeed.Engine(state, ["courses"], min_count=1, min_support=0, alpha=1) as engine:
        engine.apply([*ROWS, *STRAYS, {"student": "MATH101", "course": "X1", "term": "Fall 2023"}])
        assert len(engine.rules().filter(course=IN_COURSE))
    rulefeed.Engine(state, min_count=10).close()
    with serving(state, access) as url:
        assert is_discreet(first_batch(client_of(url)))
