import base64
import re
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import quote, urlsplit
from urllib.request import ProxyHandler, build_opener

import orjson
import polars as pl
import pytest
from school import MARKUP, ROWS, group

import rulefeed
from rulefeed.cli import main
from rulefeed.connectors.events.records import to_events
from rulefeed.demo.campus import campus
from rulefeed.web import routes
from rulefeed.web.access import TOKEN, Access

NEWCOMERS = group("new", 40, ["NEW101=A"], ["NEW102=A"])
SECRET = "0123456789abcdef"


def eventually(condition):
    for _ in range(1200):
        if condition():
            return
        time.sleep(0.1)
    pytest.fail("It never came about.")


def batch(stream):
    """The events up to the next checkpoint, each with its `id:` line, if it has one, as `resume`."""
    events, resume = [], None
    for line in stream:
        if line.startswith(b"id: "):
            resume = int(line[4:])
        elif line.startswith(b"data: "):
            events.append(orjson.loads(line[6:]) | {"resume": resume})
            if events[-1]["op"] == "checkpoint":
                return events
    pytest.fail("The stream ended.")


def test_rules_are_the_engines_and_follow_it(client, engine):
    def served(query=""):
        rules = client.json(f"/api/rules?limit=1000{query}")["rules"]
        return [{name: value for name, value in rule.items() if name != "words"} for rule in rules]

    assert served() == list(map(vars, engine.rules())) != []
    chosen = engine.rules().filter(view=["next", "grades"], course="MATH102", min_lift=1.5).sort("confidence")
    query = "&view=next&view=grades&course=math+102&min_lift=1.5&sort=confidence&offset=1"
    assert served(query) == list(map(vars, chosen))[1:] != []
    assert served("&q=math+102") == served("&course=MATH102")
    assert served("&q=old+math2") == [rule for rule in served("&course=OLD100") if "MATH201" in str(rule)] != []
    assert pl.read_csv(client("/api/rules.csv")[1])["id"].equals(engine.rules()["id"])

    engine.apply(NEWCOMERS)
    eventually(lambda: served() == list(map(vars, engine.rules())))


def test_the_plot_is_thinned_and_keeps_the_highest_lift(client, engine, monkeypatch):
    assert len(client.json("/api/plot")["points"]["id"]) == len(engine.rules())
    monkeypatch.setattr(routes, "GRID", (2, 2))
    plot = client.json("/api/plot")
    assert len(plot["points"]["id"]) <= 4 < plot["matching"]
    assert max(plot["points"]["lift"]) == engine.rules()[0].lift


def test_a_course(client):
    course = client.json("/api/course?name=MATH102")

    def figures(part):
        return [("".join(rule["words"]), rule["count"], rule["antecedent_count"]) for rule in course[part]["rules"]]

    assert (course["students"], course["dfw"], course["offered"]) == (112, 42, True)
    assert figures("raises_risk") == [("Students who got C in MATH101 later got DFW in MATH102", 30, 40)]
    assert figures("leads_to")[0] == ("Students who took MATH101 later took MATH102", 112, 112)
    assert figures("leads_to")[1:] == [("Students who took OLD100 later took MATH102", 60, 60)]
    assert figures("follows") == [("Students who took MATH102 later took MATH201", 60, 112)]
    assert course["follows"]["rules"][0]["confidence_low"] == pytest.approx(0.444, abs=0.001)
    [safeguard] = client.json(f"/api/course?name={quote(MARKUP)}&part=lowers_risk")["lowers_risk"]["rules"]
    assert (safeguard["antecedent"], safeguard["consequent"], safeguard["count"]) == (["ART101=B"], [f"{MARKUP}=A"], 80)


def test_events_resume_without_gap_or_repeat(client, engine):
    with client.open("/api/events") as stream:
        *snapshot, start = batch(stream)
        assert {event["id"] for event in snapshot} == set(engine.rules()["id"])
        assert {event["resume"] for event in snapshot} == {None}
        sent = list(engine.apply(NEWCOMERS))
        *live, end = batch(stream)
    assert [event["resume"] for event in live] == list(range(start["resume"] + 1, end["resume"] + 1))
    assert [event["id"] for event in live] == [delta.id for delta in sent]

    sent += engine.apply(group("late", 40, ["NEW101=F"]))
    with client.open("/api/events?after=0", Last_Event_ID=str(live[2]["resume"])) as stream:
        resumed = batch(stream)[:-1] + batch(stream)[:-1]
    assert [event["seq"] for event in resumed] == [delta.seq for delta in sent[3:]]
    assert client("/api/events?after=999999")[0] == 410


def test_a_reader_that_never_reads_holds_nothing_up(client, engine, state):
    """An erasure empties the write-ahead log, which an open transaction would prevent."""
    engine.apply(campus(1500, programmes=4).drop("programme"))
    with client.open("/api/events?after=0") as stalled:
        batch(stalled)
        assert stalled.readline() and stalled.readline()

        def erasure_reaches_the_disk():
            engine.apply([*group("brief", 1, ["X=A"]), {"type": "erase", "student": "PUPIL-brief-0"}])
            return not state.with_name("school.db-wal").stat().st_size

        eventually(erasure_reaches_the_disk)
        assert client.json("/api/health")["batch"] == engine.checkpoint.batch


def test_no_student_and_no_small_count_is_served(client, engine, state):
    engine.close()
    with rulefeed.Engine(state, min_count=25) as stricter:
        assert min(stricter.opening["count"]) < 25
    eventually(lambda: client.json("/api/health")["min_count"] == 25)
    paths = ["rules", "plot", "courses", "course?name=MATH102", "network", "health"]
    answers = [client.json(f"/api/{path}") for path in paths]
    answers.append(client.json("/api/history?view=outcomes&antecedent=MATH101=A&consequent=MATH102=DFW"))
    answers.append(client.json("/api/advice", {"taken": "ART101=F,MATH102=F"}))
    for query in ("", "&notable=100"):
        with client.open(f"/api/events?after=0{query}") as stream:
            answers += batch(stream) + batch(stream)
    text = orjson.dumps(answers).decode()
    counts = re.findall(r'"(?:\w*count|total|students|graded|dfw)":(\d+)', text)
    assert min(map(int, counts)) >= 25 and "PUPIL" not in text

    for student in (ROWS[0]["student"], "nobody"):
        status, refusal = client("/api/advice", orjson.dumps({"student": student}))
        assert status == 400 and b"`rulefeed advise` alone" in refusal


def test_health(client, engine, state):
    deltas = engine.commit(to_events(NEWCOMERS, engine.settings, engine.reading), positions={"lag": 7})
    health = client.json("/api/health")
    assert (health["batch"], health["lag"], health["last_batch"]["deltas"]) == (2, 7, len(deltas))
    assert health["last_batch"]["rescans"] == engine.stats()["rescans"]
    assert b"rulefeed_input_lag 7.0" in client("/metrics")[1]
    assert client("/healthz") == (200, b"ok\n")

    engine.close()
    state.rename(state.with_name("away.db"))
    eventually(lambda: client("/healthz")[0] == 503)
    assert client.json("/api/rules")["rules"]


def test_bad_requests(client):
    for path, body, status, remedy in [
        ("/api/rules?min_lif=2", None, 400, "min_lift"),
        ("/api/rules?min_lift=nan", None, 400, "min_lift is a number"),
        ("/api/rules?min_confidence=much", None, 400, "is a number"),
        ("/api/rules?limit=1001", None, 400, "1,000"),
        ("/api/rules?offset=-1", None, 400, "from 0"),
        ("/api/rules?sort=best", None, 400, "confidence"),
        ("/api/rules?view=all", None, 400, "outcomes"),
        ("/api/rules.pdf", None, 404, "csv"),
        ("/api/rules?q=" + "x" * 5000, None, 414, "4,096"),
        ("/api/events?op=gone", None, 400, "added"),
        ("/api/history", None, 400, "id"),
        ("/api/course?name=NONE1", None, 404, "spelling"),
        ("/api/network.svg?top=999", None, 400, "400"),
        ("/api/advice", b"[", 400, "taken"),
        ("/api/advice", b'{"taken": 3}', 400, "taken"),
        ("/api/advice", b'{"taken": {"MATH101": []}}', 400, "scale"),
        ("/api/advice", b" " * 70_000, 413, "65,536"),
    ]:
        answer = client(path, body)
        assert answer[0] == status and remedy in orjson.loads(answer[1])["error"], (path, answer)


def test_the_host_header_must_name_the_server(client):
    assert [client("/", Host=name)[0] for name in ("localhost:1", "[::1]:1", "other.test", "")] == [200, 200, 400, 400]


@pytest.mark.parametrize("access", [Access(port=0, allowed_hosts=["rules.test"], token=SECRET)])
def test_a_token_is_asked_for_everywhere(client):
    for path in ("/", "/static/main.js", "/api/rules", "/api/events", "/metrics"):
        assert client(path)[0] == client(path, Authorization=f"Bearer {SECRET}0")[0] == 401
    assert client("/", Authorization="Basic é")[0] == 401
    password = base64.b64encode(f"dean:{SECRET}".encode()).decode()
    for credentials in (f"Bearer {SECRET}", f"Basic {password}"):
        assert client("/api/rules", Authorization=credentials, Host="Rules.test")[0] == 200


def test_refusals_to_start(client, state, capsys, monkeypatch):
    monkeypatch.delenv(TOKEN, raising=False)
    for options, remedy in [
        (f"--state {state} --host 0.0.0.0", TOKEN),
        (f"--state {state} --allow-host rules.test", TOKEN),
        (f"--state {state} --port {urlsplit(client.url).port}", "--port"),
        (f"--state {state} --port 70000", "65,535"),
        (f"--state {state}.missing --port 0", "rulefeed replay"),
    ]:
        assert main(["serve", *options.split()]) == 2
        assert remedy in capsys.readouterr().err


def test_the_demo_plays_into_the_page_and_stops_cleanly(monkeypatch):
    monkeypatch.delenv(TOKEN, raising=False)
    command = [sys.executable, "-c", "import sys, rulefeed.cli; sys.exit(rulefeed.cli.main())"]
    options = ["demo", "--serve", "--port=0", "--students=1000"]
    with subprocess.Popen([*command, *options], stderr=subprocess.PIPE, text=True) as demo:
        try:
            url = next(line for line in demo.stderr if line.startswith("Open ")).split()[1]
            assert next(line for line in demo.stderr if "rules" in line).startswith("Fall 2015")
            with build_opener(ProxyHandler({})).open(f"{url}api/health") as response:
                assert orjson.loads(response.read())["lag"] > 0
        finally:
            demo.send_signal(signal.SIGTERM)
        assert "Traceback" not in demo.stderr.read()
    assert demo.returncode == 0


def test_histories_asked_for_at_once_are_those_of_the_state(client, engine, state):
    rules = list(engine.rules()[::5]) * 3
    with ThreadPoolExecutor(3) as pool:
        answers = pool.map(lambda rule: client.json(f"/api/history?id={rule.id}")["terms"], rules)
    for rule, terms in zip(rules, answers, strict=True):
        assert [term["count"] for term in terms] == rulefeed.history(state, rule)["count"].to_list()
    assert len(rules) > 3


def test_readers_load_no_kernel(campus_state, tmp_path):
    script = """
import sys
from urllib.request import ProxyHandler, build_opener
from rulefeed.cli import main
from rulefeed.web.access import Access
from rulefeed.web.server import serving

for command in ("courses", "network", "report"):
    assert main([command, "--state", sys.argv[1]]) == 0
with serving(sys.argv[1], Access(port=0, token="")) as url:
    for path in "overview rules plot courses course?name=MATH102 network network.svg changes health advice".split():
        build_opener(ProxyHandler({})).open(f"{url}api/{path}", b'{"taken": "MATH101=C"}' if path == "advice" else None)
assert "numba" not in sys.modules
"""
    done = subprocess.run([sys.executable, "-c", script, campus_state[0]], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_an_answer_never_trails_a_commit_even_when_the_state_is_replaced(client, engine, state):
    engine.apply(NEWCOMERS)
    assert client.json("/api/course?name=NEW101")["students"] == 40
    assert client.json("/api/history?view=next&antecedent=NEW101&consequent=NEW102")["terms"][-1]["count"] == 40
    engine.close()
    with rulefeed.Engine(other := state.with_name("other.db")) as replacement:
        replacement.apply(NEWCOMERS[:50])
    for path in state.parent.glob("school.db*"):
        path.unlink()
    other.rename(state)
    eventually(lambda: client.json("/api/health")["students"] == 25)
    assert client.json("/api/history?view=next&antecedent=NEW101&consequent=NEW102")["terms"][-1]["count"] == 25
