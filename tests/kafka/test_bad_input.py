"""A mistake in the set-up stops the service before anything is lost. No message stops it."""

import json

import orjson
import polars as pl
import pytest
from brokers import free_ports
from kafka import TopicPartition

import rulefeed
from rulefeed.connectors.kafka import source
from rulefeed.service import loop

MATH = {"student": "S1", "course": "MATH101", "term": "Fall 2024", "grade": "A"}
THREE = [MATH, MATH | {"course": "PHYS101"}, MATH | {"course": "CHEM101"}]
LOW_LIMIT = "--max-itemsets 100000"  # Reaching the default takes seconds each time.


def at(institution, rows):
    return [row | {"institution": institution} for row in rows]


def key_of(row, names=("student", "course", "term")):
    return {name: row[name] for name in names}


@pytest.mark.parametrize("typo", ["institution=Nrth", "instituton=North"])
def test_a_filter_that_never_matches_keeps_the_offsets(site, rows, typo):
    site.send([*at("South", rows[300:700]), b"?", *at("North", rows[:300])], partition=0)
    message = site.refusal(f"--where {typo} --batch-size 100")
    assert f"None of the 701 records read matches --where {typo}" in message
    assert site.letters() == []
    site.run("--where institution=North --batch-size 100")
    site.check(rows[:300])
    assert [letter["offset"] for letter in site.letters()] == [400]
    site.send(at("South", rows[:5]))
    site.run("--where institution=North")


def test_records_that_were_replayed_without_the_filter_do_not_vouch_for_it(site, rows):
    pl.DataFrame(rows[:300]).write_csv("records.csv")
    site.shell.ok(f"replay records.csv --state campus.db {site.mining}")
    site.run()
    site.send(at("North", rows[300:600]))
    assert "None of the 300 records" in site.refusal("--where institution=Nrth")
    site.run("--where institution=North")
    assert site.rules(site.subscribe()) == site.mined(rows[:600])


def test_two_institutions_with_the_same_ids_are_asked_about(site, rows):
    site.send(at("North", rows[:300]) + at("South", rows[:300]))
    assert "--column student=institution+student" in site.refusal()
    assert "Terms in order" in str(site.run("--where institution=North"))
    site.check(rows[:300])


def test_a_later_institution_waits_in_dead_letters_until_the_user_decides(site, rows):
    site.send(at("North", rows[:300]))
    site.run()
    newcomer, erasure = MATH | {"student": "NEW"}, {"type": "erase", "student": rows[0]["student"]}
    site.send(at("South", [newcomer]), partition=0)  # An id that does not recur is no proof that the next will not.
    site.run()
    mixed = [b"?", rows[300], *at("South", rows[400:450]), *at(" north", rows[301:400]), *at("South", [erasure])]
    site.send(mixed, partition=0)
    site.run("--batch-size 40")
    site.run("--retry-dead-letters")
    site.check(rows[:400])
    letters = [letter for letter in site.letters() if "--ignore institution" in letter["reason"]]
    assert [json.loads(letter["value"]) for letter in letters] == at("South", [newcomer, *rows[400:450], erasure])
    site.run("--ignore institution --retry-dead-letters")
    site.check([*(row for row in rows[:450] if row["student"] != erasure["student"]), newcomer])


def test_a_stray_institution_in_the_first_batch_is_the_dead_letter(site, rows):
    site.send(at("Nrth", rows[:1]) + at("North", rows[:300]), partition=0)
    site.run()
    site.check(rows[:300])
    assert [letter["offset"] for letter in site.letters()] == [0]


def test_a_stray_first_message_does_not_settle_the_institution(site, rows):
    site.send(at("Test", [stray := MATH | {"student": "NEW"}]))
    site.run()
    site.send(at("North", rows[:300]))
    site.run()
    site.send(at("Test", rows[300:301]))
    site.run()
    site.check([stray, *rows[:300]])
    assert len(site.letters()) == 1


def test_a_filter_on_an_empty_topic_waits_a_while_for_its_first_match(site, rows, monkeypatch, caplog):
    caplog.set_level("INFO", "rulefeed")
    monkeypatch.setattr(loop, "MATCH_SECONDS", 0.3)
    site.run("--where institution=Nrth")
    caplog.clear()
    with site.serving(settings={"where": "institution=Nrth"}) as service:
        site.until(lambda: "Following" in caplog.text)
        site.send(at("North", rows[:300]))
        with pytest.raises(rulefeed.TopicError, match="None of the"):
            service.result(90)
    site.run("--where institution=North")
    site.check(rows[:300])


@pytest.mark.parametrize(
    "messages",
    [
        pytest.param(THREE, id="the student"),
        pytest.param([(key_of(row, ["student"]), row) for row in THREE], id="an object of the student"),
        pytest.param([(key_of(row, ["student", "course"]), row) for row in THREE], id="no term"),
        pytest.param([({"id": at}, row) for at, row in enumerate(THREE)], id="a surrogate"),
        pytest.param([(key_of(row), key_of(row) | {"type": "enrol"}) for row in THREE], id="parts of a row"),
    ],
)
def test_a_compacted_topic_whose_keys_do_not_name_rows_is_refused(site, messages):
    site.configure(site.input, cleanup_policy="compact")
    site.send(messages)
    assert f"{site.input} is compacted" in site.refusal()
    site.configure(site.input, cleanup_policy="delete")
    site.run()
    assert len(site.attempts()) == 3


def test_feed_publishes_nothing_to_a_compacted_topic(site):
    pl.DataFrame(THREE).write_csv("records.csv")
    site.configure(site.input, cleanup_policy="compact")
    assert "is compacted" in site.shell.refusal(f"feed records.csv --brokers {site.brokers} --topic {site.input}")
    site.run()
    assert site.attempts() == []


def test_a_compacted_topic_of_rows_and_tombstones(site):
    site.configure(site.input, cleanup_policy="compact,delete")
    site.send([*((key_of(row), row) for row in THREE), (key_of(THREE[1]), None), (key_of(THREE[2]), b"null")])
    site.run()
    site.send([MATH | {"student": "S2"}])  # One stray key no longer stops it.
    site.run()
    assert site.attempts() == [("S1", "MATH101", "A"), ("S2", "MATH101", "A")]


def test_the_tombstone_after_a_delete_is_known_across_a_restart(site):
    site.send([({"id": 7}, {"op": "c", "after": MATH}), ({"id": 7}, {"op": "d", "before": MATH})], partition=0)
    site.run()
    site.send([({"id": 7}, None), ({"id": 8}, None)], partition=0)
    site.run()
    site.settle()
    assert [letter["key"] for letter in site.letters()] == ['{"id":8}'] and site.attempts() == []


def test_a_first_start_says_that_retention_took_the_beginning(site, rows):
    site.send(rows[:300], partition=0)
    site.admin.delete_records({TopicPartition(site.input, 0): 120})
    assert f"taken the beginning of {site.input}, about 120 messages" in str(site.run())
    assert "Retention" not in str(site.run())


def test_a_view_that_outgrows_its_limit_is_suspended(site, rows, caplog):
    def checkpoint():
        return site.read()[-1]

    crowd = [
        MATH | {"student": f"X{student}", "course": f"C{course}"} for student in range(10) for course in range(800)
    ]
    port, leaver = free_ports(1), rows[0]["student"]
    site.send(rows[:600], partition=0)
    site.run(LOW_LIMIT)
    site.send([crowd, {"type": "erase", "student": leaver}], partition=0)
    said = [line["message"] for line in site.run("--batch-size 1") if "is suspended" in line["message"]]
    assert len(said) == 2 and all("--max-itemsets" in each for each in said)
    assert leaver not in {student for student, _, _ in site.attempts()}
    site.settle()
    assert sorted(checkpoint()["suspended"]) == sorted(site.subscribe()[-1]["suspended"]) == ["courses", "grades"]
    assert site.rules(site.read()) == {} and "suspended" in {delta.get("reason") for delta in site.read()}

    with site.serving(metrics_port=port) as service:
        site.until(lambda: "is suspended" in caplog.text)
        site.send(rows[600:], partition=0)
        site.wait_for(len(rows) + 2)
        assert site.get(port, "/healthz") == (503, "suspended: grades, courses\n")
        assert site.metrics(port)['view_suspended{view="courses"}'] == 1
        site.send([[{"type": "erase", "student": f"X{student}"} for student in range(10)]], partition=0)
        site.until(lambda: site.get(port, "/healthz")[0] == 200)
        assert site.metrics(port)['view_suspended{view="courses"}'] == 0
    service.result()
    site.check([row for row in rows[:600] if row["student"] != leaver] + rows[600:])
    assert checkpoint()["suspended"] == []


def test_the_other_views_go_on_beside_a_suspended_one(site, rows):
    """Ungraded courses are items of `courses` alone."""
    crowd = [{"student": f"X{student}", "course": f"C{course}"} for student in range(10) for course in range(800)]
    site.send([crowd, *rows], partition=0)
    site.run(f"--batch-size 1000 {LOW_LIMIT}")
    site.settle()
    assert site.read()[-1]["suspended"] == ["courses"]
    assert site.rules(site.read()) == {id: rule for id, rule in site.mined(rows).items() if rule[0] == "grades"} != {}


def test_an_odd_first_term_does_not_fail_the_later_ones(site, rows):
    site.send([MATH | {"term": "TBD"}])
    site.run("--view next")
    site.send(rows[:300])
    site.run("--view next")
    assert {letter["value"] for letter in site.letters()} <= {orjson.dumps(MATH | {"term": "TBD"}).decode()}
    assert len(site.attempts()) >= 300


def test_a_feed_whose_events_are_all_refused_is_failing(site, rows):
    site.send(rows[:300])
    site.run("--view next")
    site.send([MATH | {"student": f"S{number}", "term": f"Whenever {chr(65 + number)}"} for number in range(12)])
    assert f"EVERY message from {site.input}" in str(site.run("--view next"))


def test_an_id_in_the_wrong_field_stays_in_its_own_dead_letter(site, rows):
    secret, port = "jdoe", free_ports(1)
    site.send(rows[:300], partition=0)
    site.run("--view next")
    strays = [MATH | {"student": secret, field: secret} for field in ("term", "grade", "type", "time")]
    site.send([*strays, {secret: "A", "student": secret}, [MATH | {"term": "Whenever"}, strays[0]]], partition=0)
    log = site.run(f"--view next --metrics-port {port}")
    others = [letter for letter in site.letters() if json.loads(letter["value"])["student"] != secret]
    assert len(others) == 1 and secret not in str([log, others, site.read()])


def test_a_fetch_that_is_far_larger_than_a_chunk_is_taken_in_parts(site, rows, monkeypatch):
    monkeypatch.setattr(source, "CHUNK_BYTES", 5000)
    arrays = [rows[at : at + 100] for at in range(0, 900, 100)]
    site.send(arrays, transactional_id=site.input, compression_type="zstd", batch_size=2**20)
    site.until(lambda: len(site.records(site.input)) == 9)
    assert [line["events"] for line in site.run("--batch-size 250") if line["message"] == "batch"] == [300] * 3
    site.check(rows[:900])
