import re
import sqlite3
from contextlib import closing
from pathlib import Path

import orjson
import polars as pl
import pytest

import rulefeed
from rulefeed.live import replay
from rulefeed.live.engine import Engine

REPLAY = "replay records.csv --state campus.db"
WHOLE_LOG = "subscribe --state campus.db --after 0 --until-caught-up"


def ids(rules):
    return {rule["id"] for rule in rules}


def changes(records):
    return [record for record in records if record["op"] != "checkpoint"]


def term_lines(screen):
    """Events, added, changed, removed and rules, for each term."""
    lines = re.findall(r"^(\w+ \d{4})((?: +[\d,]+){5}) ", screen, re.MULTILINE)
    return {term: [int(number.replace(",", "")) for number in numbers.split()] for term, numbers in lines}


def test_after_each_term_the_deltas_fold_to_the_rules_of_that_time(shell, records, fold):
    records.reverse().write_csv("records.csv")
    deltas = shell.records(REPLAY)
    assert [delta["seq"] for delta in deltas] == list(range(1, len(deltas) + 1))
    for batch, term in enumerate(records["term"].unique(maintain_order=True), 1):
        assert {delta["term"] for delta in deltas if delta["batch"] == batch} == {term}
        so_far = fold(delta for delta in deltas if delta["batch"] <= batch)
        assert set(so_far) == ids(shell.records(f"mine records.csv --until '{term}'"))
    assert shell.records("rules --state campus.db") == shell.records("mine records.csv")
    assert "equal to a mine from scratch" in shell.ok("verify --state campus.db").out


def test_a_terms_summary_is_its_net_change_whatever_the_batch_size(shell, records):
    whole = term_lines(shell.ok("replay records.csv --tolerance 0").out)
    split = term_lines(shell.ok("replay records.csv --tolerance 0 --batch-size 90").out)
    assert [(term, line[0]) for term, line in whole.items()] == records.group_by(
        "term", maintain_order=True
    ).len().rows()
    assert split == whole
    assert sum(added - removed for _, added, _, removed, _ in whole.values()) == len(rulefeed.mine(records))


def test_typed_events_go_in_file_order(shell):
    events = [
        {"type": kind, "student": "S1", "course": course, "term": term}
        for kind, course, term in [
            ("enrol", "A", "Fall 2024"),
            ("enrol", "B", "Spring 2024"),
            ("drop", "A", "Fall 2024"),
        ]
    ]
    Path("events.jsonl").write_bytes(b"\n".join(map(orjson.dumps, events)))
    line = "replay events.jsonl --view courses --min-count 1 --all-rules --batch-size"
    assert [(delta["batch"], delta["op"]) for delta in shell.records(f"{line} 1")] == [
        *[(2, "added")] * 2,
        *[(3, "removed")] * 2,
    ]
    assert shell.records(f"{line} 3") == []


def test_baskets_from_two_files_add_up(shell):
    Path("one.dat").write_text("a b\n" * 12 + "c\n" * 20)
    Path("two.dat").write_text("a b\n" * 3 + "a\n")
    for file in ("one.dat", "two.dat", "one.dat"):
        shell.ok(f"replay {file} --state campus.db --batch-size 5")
    assert shell.records("rules --state campus.db") == shell.records("mine one.dat two.dat") != []
    assert "--view" in shell.refusal("replay one.dat --view grades")


def test_the_same_content_is_not_applied_twice_and_other_content_is(shell, records):
    shell.ok(REPLAY)
    Path("records.csv").rename("first.csv")
    records.with_columns(grade=pl.col("grade").replace("A", "F")).write_csv("records.csv")
    assert shell.records(REPLAY)
    assert "already has" in shell.ok("replay first.csv --state campus.db").err
    assert shell.records("rules --state campus.db") == shell.records("mine records.csv")


def test_a_state_remembers_a_bounded_number_of_inputs(shell, records, monkeypatch):
    monkeypatch.setattr(replay, "REMEMBERED", 2)
    for rows in (1, 2, 3):
        records.head(rows).write_csv(f"{rows}.csv")
        shell.ok(f"replay {rows}.csv --state campus.db")
    assert "already has" in shell.ok("replay 2.csv --state campus.db").err
    assert "already has" not in shell.ok("replay 1.csv --state campus.db").err


@pytest.mark.parametrize("then", ["--batch-size 333", "--term-order Fall,Spring"])
def test_an_interrupted_replay_goes_on_under_other_options(shell, records, monkeypatch, then):
    commit = Engine.commit

    def interrupted(engine, *arguments, **keywords):
        if engine.checkpoint.batch == 5:
            raise KeyboardInterrupt
        return commit(engine, *arguments, **keywords)

    with monkeypatch.context() as patch:
        patch.setattr(Engine, "commit", interrupted)
        ran = shell(f"{REPLAY} --batch-size 400")
    assert ran.code == 130
    assert "Error" not in ran.err
    assert ("Going on" in shell.ok(f"{REPLAY} {then}").err) == ("batch" in then)
    with Engine("campus.db") as engine:
        assert len(engine.attempts()) == len(records)


def test_settings_that_are_not_named_are_kept_and_a_change_goes_out_as_deltas(shell, records, fold):
    log = shell.records(f"{REPLAY} --view grades --min-count 25 --all-rules")
    log += shell.records(f"{REPLAY} --min-confidence 0.6")
    line = "mine records.csv --view grades --min-count 25 --min-confidence 0.6"
    assert set(fold(log)) == ids(shell.records(f"{line} --all-rules"))
    log += shell.records(f"{REPLAY} --no-all-rules")
    assert set(fold(log)) == ids(shell.records(line))
    assert changes(shell.records(WHOLE_LOG)) == log


def test_replace_terms_removes_what_an_extract_lacks(shell, records):
    last = pl.col("term") == records["term"][-1]
    vanished = last & (pl.int_range(pl.len()) % 25 == 0)
    records.filter(last).write_csv("monday.csv")
    records.filter(last & ~vanished).write_csv("tuesday.csv")
    records.filter(~vanished).write_csv("truth.csv")
    shell.ok(REPLAY)
    for extract, truth in [("monday", "records"), ("tuesday", "truth")] * 2:
        shell.ok(f"replay {extract}.csv --state campus.db --replace-terms")
        assert shell.records("rules --state campus.db") == shell.records(f"mine {truth}.csv")


def test_a_truncated_extract_is_refused_unless_forced(shell, records):
    records.head(len(records) - 1000).write_csv("cut.csv")
    shell.ok(REPLAY)
    before = Path("campus.db").read_bytes()
    assert "--force" in shell.refusal("replay cut.csv --state campus.db --replace-terms --min-count 5")
    assert Path("campus.db").read_bytes() == before
    shell.ok("replay cut.csv --state campus.db --replace-terms --force")
    assert shell.records("rules --state campus.db") == shell.records("mine cut.csv")


@pytest.mark.parametrize(
    ("last_row", "options"),
    [
        ("S9,X1,Fall 2016,Q", ""),
        ("S9,X1,Whenever,A", ""),
        ("", "--batch-size 0"),
        ("", "--aliases A=B,B=A"),
        ("", "--output missing/deltas.csv"),
    ],
)
def test_bad_input_makes_no_state_and_changes_none(shell, records, last_row, options):
    Path("bad.csv").write_text(records.write_csv() + last_row)
    line = f"replay bad.csv --state campus.db --min-count 7 {options}"
    assert "S9" not in shell.refusal(line)
    assert not list(Path().glob("campus.db*"))
    shell.ok(REPLAY)
    before = Path("campus.db").read_bytes()
    shell.refusal(line)
    assert Path("campus.db").read_bytes() == before


def test_rules_takes_options_as_filters(shell, records):
    shell.ok(REPLAY)
    everything = shell.records("rules --state campus.db")
    expected = [rule for rule in everything if rule["confidence"] >= 0.7 and rule["view"] == "grades"]
    assert shell.records("rules --state campus.db --min-confidence 0.7 --view grades") == expected != []
    assert shell.records("rules --state campus.db") == everything


def test_verify_fails_when_the_published_rules_are_wrong(shell, records):
    shell.ok(REPLAY)
    with closing(sqlite3.connect("campus.db")) as sql, sql:
        sql.execute("DELETE FROM log WHERE batch = 6")
    ran = shell("verify --state campus.db")
    assert ran.code == 1
    assert "NOT equal" in ran.out


def test_the_demo_shows_rules_changing(shell):
    screen = shell.ok("demo --students 800 --state demo.db --save-records demo.csv").out
    assert len(term_lines(screen)) == 10
    assert "added in grades" in screen
    assert "removed (" in screen
    first = next(line for line in screen.splitlines() if "=" in line).split()
    [risk] = [
        rule
        for rule in shell.records("rules --state demo.db --risks")
        if rule["antecedent"] + rule["consequent"] == first[:2]
    ]
    assert f"({risk['consequent_count']}/{risk['total']})" in first
    assert re.search(r"\d\n  added in outcomes: \S+ ⇒ \w+=DFW .* base rate", screen)
    assert shell.records("rules --state demo.db") == shell.records("mine demo.csv")
