import json
import threading
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import polars as pl
import pytest

import rulefeed
from rulefeed.demo.campus import campus, planted

SHAPE = {"programmes": 3, "terms": 8}


def offering(term, failures, course="<B>1", students=200):
    grades = ("F" if number < failures else "B" for number in range(students))
    return [{"student": f"{term}-{n}", "course": course, "term": term, "grade": each} for n, each in enumerate(grades)]


@pytest.fixture(scope="module")
def terms():
    return campus(8000, seed=3, effects=planted(3, **SHAPE), **SHAPE).partition_by("term")


@pytest.fixture(scope="module")
def state(tmp_path_factory, terms):
    """Its path, and the checkpoint after each term."""
    path, checkpoints = tmp_path_factory.mktemp("digest") / "campus.db", []
    with rulefeed.Engine(path, ["findings"], tolerance=0) as engine:
        for term in terms:
            engine.apply(term)
            checkpoints.append(engine.checkpoint)
    return path, checkpoints


@pytest.fixture
def shifted(shell):
    """An engine whose one course has had six like terms, and then a bad one."""
    with rulefeed.Engine("small.db", ["findings"]) as engine:
        engine.apply([event for year in range(2018, 2024) for event in offering(f"Fall {year}", 20)])
        engine.apply(offering("Fall 2024", 120))
        yield engine


def test_it_names_the_five_planted_shifts_on_one_screen(shell, state, terms):
    lines = shell.ok(f"digest --state {state[0]} --since '{terms[-2]['term'][0]}'").out.splitlines()
    assert len(lines) <= 80
    shifts = [effect for effect in planted(3, **SHAPE) if effect.kind == "shift"]
    assert len(shifts) == 5
    for _, course, term in shifts:
        assert any(line.startswith(f"- In {term},") and course in line for line in lines), course


def test_a_seq_a_time_and_a_term_give_the_difference_of_two_mines(state, terms):
    def mined(rows):
        return {
            each.id: (each.count, each.antecedent_count, each.expected) for each in rulefeed.mine(rows, view="findings")
        }

    (path, checkpoints), before, after = state, mined(pl.concat(terms[:-2])), mined(pl.concat(terms))
    expected = {id: (before.get(id), after.get(id)) for id in before | after if before.get(id) != after.get(id)}
    then = checkpoints[-3]
    for since in (then.seq, f"seq:{then.seq}", then.time, datetime.fromisoformat(then.time), then.term.lower()):
        changes = rulefeed.digest(path, since)
        assert {change.op for change in changes} >= {"added", "changed"}
        assert expected == {
            change.id: (
                None
                if change.op == "added"
                else (change.count_before, change.antecedent_count_before, change.expected_before),
                None if change.op == "removed" else (change.count, change.antecedent_count, change.expected),
            )
            for change in changes
        }


def test_the_latest_term_means_its_start(shifted):
    assert (
        rulefeed.digest("small.db", "Fall 2024").title
        == rulefeed.digest("small.db").title
        == "Findings since the start of Fall 2024: 1 new, 0 changed, 0 gone"
    )


def test_a_finding_that_came_and_went_is_left_out_and_a_change_shows_both_figures(shifted):
    [found] = rulefeed.digest("small.db", timedelta(hours=1))
    seen = shifted.checkpoint.seq
    assert (found.op, found.kind, len(rulefeed.digest("small.db", seen))) == ("added", "shift", 0)
    shifted.apply(offering("Fall 2024", 150))
    [line] = [line for line in rulefeed.digest("small.db", seen).text().splitlines() if line.startswith("- ")]
    assert ("(120/200)" in line, "(150/200)" in line) == (True, True)
    shifted.apply(offering("Fall 2024", 20))
    assert [change.op for change in rulefeed.digest("small.db", seen)] == ["removed"]
    assert rulefeed.digest("small.db", 0).text().startswith("Findings since seq 0: no change")
    assert len(rulefeed.digest("small.db", datetime.now(UTC))) == 0


def test_its_forms(shell, shifted):
    line = "digest --state small.db --since 7d"
    page = shell.ok(f"{line} --format html").out
    assert ("&lt;B&gt;1" in page, "<B>" in page) == (True, False)
    for name, expected in (("d.html", page), ("d.txt", shell.ok(line).out)):
        shell.ok(f"{line} --output {name}")
        assert Path(name).read_text().split("UTC")[-1] == expected.split("UTC")[-1]
    [record] = shell.records(line)
    assert (record["op"], record["course"], record["count"], record["count_before"]) == ("added", "<B>1", 120, None)
    shell.ok(f"{line} --output d.csv")
    assert pl.read_csv("d.csv")["factor"].to_list() == ["Fall 2024"]


def test_refusals(shell, shifted):
    assert "7d" in shell.refusal("digest --state small.db --since whenever")
    assert "seq" in shell.refusal("digest --state small.db --since 99")
    assert "SECRET" not in shell.refusal("digest --state small.db --since 0 --notify nothing://SECRET")
    rulefeed.Engine("other.db", ["courses"]).close()
    assert "findings" in shell.refusal("digest --state other.db --since 0")


def test_it_is_sent_through_apprise(shell, shifted, monkeypatch):
    messages = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            messages.append(json.loads(self.rfile.read(int(self.headers["content-length"]))))
            self.send_response(500 if self.path == "/SECRET" else 200)
            self.end_headers()

        def log_message(self, *_):
            pass

    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        url, made = f"json://127.0.0.1:{server.server_port}", rulefeed.digest("small.db", 0)
        try:
            shell.ok(f"digest --state small.db --since 0 --notify {url}/text")
            monkeypatch.setenv("RULEFEED_NOTIFY", f"{url}/SECRET {url}/page?format=html")
            ran = shell("digest --state small.db --since 0")
        finally:
            server.shutdown()
    assert (ran.code, "SECRET" in ran.err) == (2, False)
    assert (messages[0]["title"], messages[0]["message"].strip()) == (made.title, made.text().strip())
    assert messages[-1]["message"].strip() == made.html().strip()
