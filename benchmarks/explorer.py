"""The explorer's API over HTTP, and advice, on a campus of 50,000 students with over 100,000 rules."""

import statistics
import tempfile
from http.client import HTTPConnection
from pathlib import Path
from urllib.parse import urlsplit

import orjson

import rulefeed
from benchmarks.timing import RULEFEED, heading, ms, process, row, seconds
from benchmarks.workloads import campus
from rulefeed.advising.adviser import Adviser
from rulefeed.explore.catalogue import Catalogue
from rulefeed.web.access import Access
from rulefeed.web.server import serving
from rulefeed.web.snapshot import Snapshot

SETTINGS = {"min_support": 0.002, "min_confidence": 0.55, "alpha": 1}
QUERIES = [
    "rules",
    "rules?sort=confidence&min_lift=2&offset=1000",
    "rules?sort=confidence_low",
    "rules?q=math+201",
    "rules?course=MATH201",
    "rules?risks=1",
    "plot",
    "course?name=BIOL102",
    "courses",
    "network",
    "health",
]
REPEATS = 15


def main():
    with tempfile.TemporaryDirectory(dir=".") as folder:
        state, records = Path(folder, "campus.db"), campus()
        with rulefeed.Engine(state, **SETTINGS) as engine:
            engine.apply(records)
            rules = len(engine.rules())
            Snapshot(state)  # This loads kernels.
            while_writing, _ = seconds(lambda: Snapshot(state))
        assert rules >= 100_000, rules
        student = records.group_by("student", maintain_order=True).len().filter(len=20)["student"][0]
        taken = [f"{each['course']}={each['grade']}" for each in records.filter(student=student).iter_rows(named=True)]

        heading(f"The explorer, with {rules:,} rules", "Request", "Median", "Slowest", "Target")
        with serving(state, Access(port=0, token="")) as url:
            connection = HTTPConnection(urlsplit(url).netloc)
            for query in QUERIES:
                _timed(f"`/api/{query}`", lambda query=query: _ask(connection, query))
            _timed("`/api/advice`, 20 courses", lambda: _ask(connection, "advice", orjson.dumps({"taken": taken})))
            for query in ("network.svg", "history?view=next&antecedent=MATH101&consequent=MATH102"):
                _timed(f"`/api/{query.partition('?')[0]}`", lambda query=query: _ask(connection, query), 9, "")
            connection.close()
        adviser = Adviser(Catalogue.of(state))
        _timed("A stored student's advice, rules loaded", lambda: adviser.advise(adviser.stored(student)))
        _timed("Loading the page's rules, once the writer has closed", lambda: Snapshot(state), 1, "")
        row("Refreshing them beside a writer", ms(while_writing), "", "")

        heading("Advice as a whole process", "Command", "Time", "Target", "Peak memory")
        for name, options, target in [
            ("`advise --student`", ["--student", student], ""),
            ("`advise --all`, 50,000 students, to CSV", ["--all", "--output", Path(folder, "advice.csv")], "10 s"),
        ]:
            taken_seconds, peak = process([*RULEFEED, "advise", "--state", state, *options])
            row(name, f"{taken_seconds:.1f} s", target, f"{peak / 1e9:.2f} GB")


def _ask(connection, query, body=None):
    connection.request("POST" if body else "GET", f"/api/{query}", body)
    response = connection.getresponse()
    answer = response.read()
    assert response.status == 200, answer


def _timed(name, function, repeats=REPEATS, target="50 ms"):
    function()  # The first call may load kernels.
    times = [seconds(function)[0] for _ in range(repeats)]
    row(name, ms(statistics.median(times)), ms(max(times)), target)
