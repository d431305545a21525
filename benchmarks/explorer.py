"""The explorer on a campus of 50,000 students: its API over HTTP, and how soon the page shows a batch.

The server is a process of its own, and this one is the writer. The page is open in Chromium.
"""

import shutil
import statistics
import subprocess
import tempfile
import time
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from pathlib import Path
from urllib.parse import urlsplit

import orjson
import polars as pl
from playwright.sync_api import sync_playwright

import rulefeed
from benchmarks.timing import RULEFEED, heading, ms, process, row, seconds
from rulefeed.demo.campus import campus, planted

QUERIES = [
    "overview",
    "courses",
    "courses?sort=excess&limit=50",
    "course?name=BIOL102",
    "rules",
    "rules?sort=confidence&min_lift=2&offset=1000",
    "rules?sort=confidence_low&reverse=1",
    "rules?q=math+201",
    "rules?risks_of=MATH201",
    "plot",
    "history?view=findings&antecedent=MATH101<=C&consequent=MATH102=DFW",
    "history?view=findings&antecedent=MATH101<=C&consequent=MATH102=DFW&by=first_gen",
    "history?view=next&antecedent=MATH101&consequent=MATH102",
    "network",
    "network?course=MATH201",
    "network.svg",
    "changes",
    "health",
]
REPEATS, BATCHES, BATCH = 15, 5, 100
WATCH_PAGE = """() => {
  window.seen = {};
  const note = (selector) => (seen[document.querySelector(selector).textContent] ??= Date.now() / 1000);
  const observer = new MutationObserver(() => ["#status", ".figures dd"].forEach(note));
  observer.observe(document.body, { subtree: true, childList: true, characterData: true });
}"""


def main():
    records = campus(effects=planted()).drop("programme")
    student = records.group_by("student", maintain_order=True).len().filter(len=20)["student"][0]
    taken = [f"{each['course']}={each['grade']}" for each in records.filter(student=student).iter_rows(named=True)]
    with tempfile.TemporaryDirectory(dir=".") as folder:
        state = Path(folder, "campus.db")
        with rulefeed.Engine(state, attributes="first_gen") as engine:
            engine.apply(records)
            with _server(state) as url:
                _api(url, engine, _batches(records), orjson.dumps({"taken": taken}))
                _page(url, engine, _batches(records, seed=1), records["term"][-1])

        heading("Whole processes", "Command", "Time", "Target", "Peak memory")
        for options, target in [
            (["advise", "--student", student], "1 s"),
            (["advise", "--all", "--output", Path(folder, "advice.csv")], "10 s"),
            (["courses"], ""),
            (["network"], ""),
            (["report", "--output", Path(folder, "report.html")], ""),
        ]:
            elapsed, peak = process([*RULEFEED, *options, "--state", state])
            row(f"`{' '.join(options[:2])}`", f"{elapsed:.1f} s", target, f"{peak / 1e9:.2f} GB")


def _batches(records, seed=0):
    """Batches of events that are half regrades, and half results in courses that are new to their students."""
    rows = records.sample(200 * BATCH, seed=seed, shuffle=True).drop("first_gen")
    other = pl.when(pl.col("course") != "BIOL102").then("course").otherwise(pl.lit("BIOL101")).shuffle(seed)
    course = pl.when(pl.int_range(pl.len()) % 2 == 0).then("course").otherwise(other)
    return rows.with_columns(pl.col("grade").shuffle(seed), course=course).iter_slices(BATCH)


@contextmanager
def _server(state):
    with subprocess.Popen(
        [*RULEFEED, "serve", "--state", state, "--port=0"], stderr=subprocess.PIPE, text=True
    ) as server:
        try:
            yield next(line for line in server.stderr if line.startswith("Open ")).split()[1]
        finally:
            server.terminate()


def _api(url, engine, batches, transcript):
    """The first request after a batch also reads that batch, and works out what no other request has yet needed."""
    title = f"The API, with {len(engine.rules()):,} rules"
    heading(title, "Request", "Median", "Slowest", f"As the first after {BATCH} events", "Target")
    for query, body in [*((query, None) for query in QUERIES), ("advice", transcript)]:
        with closing(HTTPConnection(urlsplit(url).netloc)) as connection:

            def ask(query=query, body=body):
                connection.request("POST" if body else "GET", f"/api/{query}", body)
                response = connection.getresponse()
                answer = response.read()
                assert response.status == 200, answer

            ask()  # A history's first call loads the records.
            times, firsts = [seconds(ask)[0] for _ in range(REPEATS)], []
            for _ in range(BATCHES):
                engine.apply(next(batches))
                firsts.append(seconds(ask)[0])
        row(f"`/api/{query}`", *map(ms, (statistics.median(times), max(times), statistics.median(firsts))), "50 ms")


def _page(url, engine, batches, term):
    """Each batch also enrols a student in the course whose page is open. Its time is taken just before its commit."""
    delays = {"Its number is in the header": [], "The course's figures have it": []}
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=shutil.which("chromium")) as browser,
    ):
        page = browser.new_page()
        page.goto(f"{url}#course?name=BIOL102")
        page.wait_for_selector("plotly-chart svg")
        students = int(page.inner_text(".figures dd").replace(",", ""))
        page.evaluate(WATCH_PAGE)
        for number in range(REPEATS):
            page.wait_for_timeout(1000)
            if (follow := page.get_by_role("button", name="Keep up to date")).count():
                follow.click()
                page.wait_for_timeout(1000)
            newcomer = {"student": f"new{number}", "course": "BIOL102", "term": term}
            engine.apply([*next(batches).to_dicts(), newcomer])
            texts = f"Live · {term} · batch {engine.checkpoint.batch}", f"{students + number + 1:,}"
            time.sleep(0.5)
            stored = page.request.get(f"{url}api/health").json()["last_batch"]["time"]
            for text, delay in zip(texts, delays.values(), strict=True):
                delay.append(page.wait_for_function("text => seen[text]", arg=text).json_value() - stored)
    heading(f"From the commit of {BATCH} events to the page", "Until", "Median", "Slowest", "Target")
    for name, delay in delays.items():
        row(name, ms(statistics.median(delay)), ms(max(delay)), "250 ms")
