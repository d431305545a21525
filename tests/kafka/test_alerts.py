"""The alerts topic holds exactly what `alerts` gives, and has each alert once."""

import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import polars as pl
import pytest
from brokers import free_ports
from crashing import crashing
from kafka import KafkaProducer, TopicPartition
from kafka.admin import ConfigResource

import rulefeed
from rulefeed.connectors.kafka.sink import Sink
from rulefeed.demo.campus import campus
from rulefeed.service import alerts
from rulefeed.service.intake import Intake
from rulefeed.service.monitor import Monitor
from rulefeed.service.publisher import Publisher
from rulefeed.state.writer import Writer

MIN_RISK = 0.25
STEPS = {  # A method, which of its calls crashes, and whether that is after the call.
    "read": (Intake, "commit", 1, False),
    "half stored": (Writer, "_bound_log", 1, True),
    "stored": (alerts.AlertFeed, "follow", 1, False),
    "reviewed": (Publisher, "publish", 1, False),
    "half sent": (KafkaProducer, "send", 30, True),
    "sent": (Sink, "_commit", 1, False),
    "committed": (Sink, "_commit", 1, True),
    "marked": (Monitor, "batch", 1, False),
}


@pytest.fixture(scope="module")
def records():
    """The graded terms of a small campus, and the results of its last term."""
    frame = campus(400, programmes=2, terms=5).drop("programme")
    is_last = pl.col("term") == frame["term"][-1]
    return frame.filter(~is_last), frame.filter(is_last).to_dicts()


def enrolments(results):
    return [row | {"type": "enrol", "grade": None} for row in results]


class Advisers:
    """A site whose state has the graded terms, as the readers of its alerts see it."""

    def __init__(self, site):
        self.site, self.topic = site, f"{site.output}.alerts"
        self.options = f"--alerts-topic {self.topic} --min-risk {MIN_RISK}"

    def run(self, options=""):
        return self.site.run(f"{self.options} {options}")

    def serving(self, **options):
        return self.site.serving(alerts_topic=self.topic, min_risk=MIN_RISK, **options)

    def read(self):
        self.site.settle()
        return self.site.read(self.topic)

    def standing(self):
        """The risk of each alert that stands. Each record must make sense where it comes."""
        by_id = {}
        for record in self.read():
            assert (record["id"] in by_id) == (record["op"] != "raised"), "An alert is missing, or repeated."
            by_id[record["id"]] = record
            if record["op"] == "withdrawn":
                del by_id[record["id"]]
        risks = {(each["student"], each["course"], each["term"]): each["risk"] for each in by_id.values()}
        assert len(risks) == len(by_id), "An alert is missing, or repeated."
        return risks

    def expected(self, min_risk=MIN_RISK):
        frame = rulefeed.alerts("campus.db", min_risk=min_risk).to_polars()
        return {tuple(attempt): risk for *attempt, risk in frame.select("student", "course", "term", "risk").rows()}

    def check(self):
        standing = self.standing()
        assert standing == self.expected() != {}
        return standing


@pytest.fixture(scope="module")
def history(records, tmp_path_factory):
    state = tmp_path_factory.mktemp("history") / "campus.db"
    with rulefeed.Engine(state, ["findings", "courses"], min_count=6, tolerance=0) as engine:
        engine.apply(records[0])
    return state


@pytest.fixture
def advisers(site, history):
    shutil.copy(history, "campus.db")
    site.mining, site.views = "", None
    return Advisers(site)


def test_alerts_are_raised_and_a_drop_a_grade_or_an_erasure_withdraws_them(site, advisers, records):
    site.send(enrolments(records[1]))
    log = advisers.run()
    standing, first = advisers.check(), advisers.read()[0]
    assert len(standing) < len(records[1]) and first["reasons"] and 0 < first["base_risk"] < 1

    dropped, graded, erased = list({attempt[0]: attempt for attempt in standing}.values())[:3]
    names = "student", "course", "term"
    drop, grade = (dict(zip(names, attempt, strict=True)) for attempt in (dropped, graded))
    site.send([drop | {"type": "drop"}, grade | {"grade": "B"}, {"type": "erase", "student": erased[0]}])
    before = len(advisers.read())
    log += advisers.run()
    assert advisers.check().keys().isdisjoint([dropped, graded, erased])
    later = advisers.read()[before:]
    withdrawn = {tuple(each[name] for name in names) for each in later if each["op"] == "withdrawn"}
    assert withdrawn >= {dropped, graded, (None, *erased[1:])} and erased[0] not in str(later)

    after_compaction = {record.key: record.value for record in site.records(advisers.topic)}
    assert erased[0] not in str(after_compaction)
    elsewhere = str([log, site.read(), site.letters()])
    assert not any(student in elsewhere for student, _, _ in standing)
    made = site.admin.describe_configs([ConfigResource("TOPIC", advisers.topic)])["topic"][advisers.topic]
    assert made["cleanup.policy"]["value"] == "compact" and "max.compaction.lag.ms" in made


def test_there_are_no_alerts_unless_a_topic_is_named(site, advisers, records):
    site.send(enrolments(records[1]))
    site.run()
    assert {name for name in site.admin.list_topics() if site.output in name} == {
        site.output,
        f"{site.output}.dead-letters",
    }
    advisers.run()
    advisers.check()


def test_by_default_only_timely_risks_of_a_half_or_more(site, advisers, records):
    stale = [row | {"term": records[0]["term"][0]} for row in records[0].tail(300).to_dicts()]
    site.send(enrolments(records[1] + stale))
    site.run(f"--alerts-topic {advisers.topic}")
    assert advisers.standing() == advisers.expected(None) != {}


@pytest.mark.parametrize("step", STEPS)
def test_a_crash_at_each_step_gives_each_alert_once(site, advisers, records, step):
    """The batch that crashes both raises and withdraws alerts, and has deltas and a dead letter."""
    early, late = records[1][::2], records[1][1::2]
    site.send(enrolments(early))
    advisers.run()
    before = advisers.standing()
    site.send([*early[:150], *enrolments(late), b"{"])
    with crashing(*STEPS[step]):
        advisers.run()
    if is_committed := step in ("committed", "marked"):
        site.settle()
    assert (len(site.read(advisers.topic)) > len(before)) == bool(site.letters()) == is_committed
    advisers.run()
    after = advisers.check()
    raised = [(each["student"], each["course"]) for each in advisers.read() if each["op"] == "raised"]
    assert len(raised) == len(set(raised)) and before.keys() - after.keys() and after.keys() - before.keys()


def test_a_real_process_that_is_killed_gives_each_alert_once(site, advisers, records):
    """Each time it dies as the next enrolments arrive, wherever in the commit that falls."""
    line = site.line(f"{advisers.options} --batch-size 50").replace("--until-caught-up", "")
    rows = enrolments(records[1])
    for part in range(2):
        with subprocess.Popen([Path(sys.executable).with_name("rulefeed"), *shlex.split(line)]) as process:
            try:
                site.send(rows[2 * part :: 4])
                site.wait_for(sum(len(rows[sent::4]) for sent in range(2 * part + 1)))
                site.until(lambda: site.read(advisers.topic))
                site.send(rows[2 * part + 1 :: 4])
            finally:
                process.kill()
    advisers.run()
    advisers.check()


def test_what_happened_while_it_was_down_is_made_up_for(site, advisers, records):
    site.send(enrolments(records[1]))
    advisers.run()
    student = next(iter(advisers.check()))[0]
    with rulefeed.Engine("campus.db") as engine:
        engine.apply([{"type": "erase", "student": student}, *records[1][-100:]])
    advisers.run()
    assert student not in str(advisers.check())
    count = len(advisers.read())
    advisers.run()
    assert len(advisers.read()) == count


def test_a_backlog_raises_no_alert_for_an_enrolment_whose_grade_is_in_it(site, advisers, records):
    site.send([*enrolments(records[1]), *records[1][100:]], partition=0)
    advisers.run("--batch-size 200")
    assert len(advisers.check()) == len(advisers.read())


def test_others_grades_reach_an_alert_while_it_runs(site, advisers, records, monkeypatch):
    monkeypatch.setattr(alerts, "REVIEW_SECONDS", 0)
    monkeypatch.setattr(alerts, "_SLICE", 150)
    port, half = free_ports(1), len(records[1]) // 2
    with advisers.serving(metrics_port=port) as service:
        site.send(enrolments(records[1][:half]))
        site.wait_for(half)
        before = advisers.check()
        site.send([row | {"grade": "F"} for row in records[1][half:]])
        site.wait_for(len(records[1]))
        site.until(lambda: advisers.standing() == advisers.expected() != before)
        assert not any(student in site.get(port, "/metrics")[1] for student, _, _ in before)
    service.result()


def test_a_topic_that_is_anothers_or_has_lost_alerts_is_refused(site, advisers, records):
    site.create(other := f"{advisers.topic}-other")
    site.send([b"{}"], other)
    assert "did not write" in site.refusal(f"--alerts-topic {other}")

    site.create(advisers.topic)
    site.send(enrolments(records[1]))
    assert "Retention will delete current alerts" in str(advisers.run())
    line = site.line(advisers.options, "other.db").replace(f"topic {site.output} ", f"topic {site.output}2 ")
    assert f"service that writes {site.output}" in site.shell.refusal(line)
    site.admin.delete_records({TopicPartition(advisers.topic, 0): 1})
    assert "Retention has taken alerts" in site.refusal(advisers.options)


def test_odd_events_do_not_stop_a_new_state_with_alerts(site, rows):
    enrol = {"type": "enrol", "student": "S1", "course": "NEW101"}
    odd = [
        enrol,
        enrol | {"term": "TBD"},
        enrol | {"term": "Fall 2090", "section": 2, "time": "2020-01-01"},
        {"type": "profile", "student": "S2", "attributes": {"programme": "CS"}},
        {"type": "erase", "student": "Nobody"},
        b"?",
        enrol | {"grade": "I", "type": "grade"},
        {"type": "erase", "student": "S1"},
    ]
    advisers, site.mining, site.views = Advisers(site), "", None
    with advisers.serving(settings={}) as service:
        for sent, message in enumerate([*odd, rows[:300], *odd[:3]], 1):
            site.send([message], partition=0)
            site.wait_for(sent)
    service.result()
    advisers.run()
    assert advisers.standing() == advisers.expected()
