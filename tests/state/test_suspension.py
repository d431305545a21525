import pytest

import rulefeed
from rulefeed.api.mining import verify
from rulefeed.api.stored import rules
from rulefeed.connectors.events.records import to_events
from rulefeed.state.reader import Reader

SETTINGS = {"views": ["courses", "outcomes"], "max_itemsets": 500, "all_rules": True}
USUAL = [{"student": f"S{student}", "course": course} for student in range(12) for course in "AB"]
CROWD = [{"student": f"X{student}", "course": f"C{course}"} for student in range(10) for course in range(40)]


@pytest.fixture
def suspended(path):
    with rulefeed.Engine(path, **SETTINGS) as engine:
        engine.apply(USUAL)
        deltas = engine.commit(to_events(CROWD, engine.settings, engine.reading), suspend=True)
        assert {(delta.op, delta.reason) for delta in deltas} == {("removed", "suspended")}
    return path


def test_a_batch_that_passes_a_limit_is_refused_whole(path):
    with rulefeed.Engine(path, **SETTINGS) as engine:
        engine.apply(USUAL)
        with pytest.raises(rulefeed.LimitError, match="max_itemsets"):
            engine.apply(CROWD)
        assert (len(engine.attempts()), len(engine.rules()), engine.suspended) == (len(USUAL), 2, {})


def test_settings_that_pass_a_limit_are_refused(path):
    with rulefeed.Engine(path, ["courses"]) as engine:
        engine.apply(USUAL + CROWD)
    with pytest.raises(rulefeed.LimitError):
        rulefeed.Engine(path, max_itemsets=500)
    assert rules(path).summaries[0].suspended is None


def test_a_suspended_state_opens_takes_events_and_resumes_after_erasures(suspended):
    with rulefeed.Engine(suspended) as engine, Reader(suspended) as reader:
        assert (list(engine.suspended), len(engine.opening)) == (["courses"], 0)
        assert reader.current().suspended == engine.suspended
        engine.apply([{"student": "S0", "course": "Z"}])
        assert engine.checkpoint.suspended == ("courses",)
        deltas = engine.apply([{"type": "erase", "student": "X0"}])
        assert (deltas.tally()["added"], engine.checkpoint.suspended, reader.current().suspended) == (2, (), {})


def test_a_higher_limit_ends_a_suspension(suspended):
    with rulefeed.Engine(suspended, max_itemsets=10_000) as engine:
        assert len(engine.opening) == len(rules(suspended)) > 0


def test_readers_say_that_a_view_is_suspended(suspended, shell):
    assert "max_itemsets" in verify(suspended)[0].suspended
    assert "courses: 0 rules, suspended." in shell.ok(f"verify --state {suspended}").out
    assert "suspended" in shell.ok(f"rules --state {suspended}").err
    for start in ("", "--after 0"):
        line = f"subscribe --state {suspended} --until-caught-up {start}"
        assert shell.records(line)[-1]["suspended"] == ["courses"]
        assert "courses is suspended" in shell.ok(line).err


def test_a_subscriber_hears_of_a_suspension_that_made_no_delta(path, shell):
    with rulefeed.Engine(path, **SETTINGS) as engine:
        engine.commit(to_events(CROWD, engine.settings, engine.reading), suspend=True)
    [checkpoint] = shell.records(f"subscribe --state {path} --until-caught-up --after 0")
    assert (checkpoint["seq"], checkpoint["suspended"]) == (0, ["courses"])
