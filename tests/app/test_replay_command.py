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


def write_events(name, *events):
    Path(name).write_bytes(b"\n".join(map(orjson.dumps, events)))


def attempts():
    with Engine("campus.db") as engine:
        return engine.attempts()


def test_an_input_is_skipped_only_if_nothing_has_been_applied_since(shell):
    for name, grade in ("a", "A"), ("b", "F"):
        Path(f"{name}.csv").write_text(f"student,course,term,grade\nS1,X,T1,{grade}\nS2,X,T1,B\n")
    write_events("erase.jsonl", {"type": "erase", "student": "S1"})
    for file, grades, told in [
        ("a.csv", "AB", "2 attempts added, 0 regraded, 0 removed"),
        ("a.csv --min-count 2", "AB", "already has"),
        ("a.csv --min-count 3", "AB", "already has"),
        ("b.csv", "BF", "0 attempts added, 1 regraded, 0 removed"),
        ("a.csv", "AB", "0 attempts added, 1 regraded, 0 removed"),
        ("erase.jsonl", "B", "0 attempts added, 0 regraded, 1 removed"),
        ("b.csv", "BF", "1 attempt added, 0 regraded, 0 removed"),
        ("erase.jsonl", "B", "1 removed"),
    ]:
        assert told in shell.ok(f"replay {file} --state campus.db --view courses --format jsonl").err
        assert "".join(sorted(attempts()["grade"])) == grades
    with Engine("campus.db") as engine:
        engine.apply([{"student": "S1", "course": "X"}])
    assert "1 removed" in shell.ok("replay erase.jsonl --state campus.db").out


def test_a_dry_run_says_what_the_replay_then_does_and_changes_nothing(shell):
    def row(student, day, **fields):
        return {"type": None, "student": student, "course": "X", "term": "T1", "time": f"2024-01-0{day}", **fields}

    old = [row(student, 2, grade="A", section="1") for student in "abcd"]
    write_events("old.jsonl", *old, {"type": "erase", "student": "d", "time": "2024-01-03"})
    new = [row("a", 3, grade="B"), row("b", 1, grade="F"), row("c", 1, type="erase"), row("d", 2), row("e", 3)]
    write_events("new.jsonl", *new, row("e", 3, section="2"), row("e", 4, grade="C"))
    assert "3 attempts added" in shell.ok("replay old.jsonl --state campus.db --dry-run").out
    assert not list(Path().glob("campus.db*"))
    shell.ok("replay old.jsonl --state campus.db --view courses")
    before, line = Path("campus.db").read_bytes(), "replay new.jsonl --state campus.db --min-count 2"
    assert shell.records(f"{line} --dry-run") == [{"added": 1, "regraded": 1, "removed": 1, "outdated": 2}]
    assert Path("campus.db").read_bytes() == before
    ran = shell.ok(line)
    assert "1 attempt added, 1 regraded, 1 removed." in ran.out
    assert "2 events were ignored as older" in ran.err


def test_a_term_that_few_students_hold_is_not_named(shell):
    rows = [f"S{student},X,{term},A" for student in range(10) for term in (1, 2)]
    Path("rows.csv").write_text("\n".join(["student,course,term,grade", *rows, "S1,X,7654,A"]))
    ran = shell.ok("replay rows.csv --state campus.db")
    assert "7654" not in ran.out
    assert re.search(r"^2 +10 .*^\(rare term\) +1 ", ran.out, re.MULTILINE | re.DOTALL)


def test_an_input_that_the_records_refuse_is_refused_before_its_first_term(shell):
    Path("rows.csv").write_text("student,course,term\n" + "".join(f"S1,C{term},{term}\n" for term in range(1, 203)))
    assert "2 events would be refused" in shell.refusal("replay rows.csv --state campus.db --view next")
    assert not list(Path().glob("campus.db*"))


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


def test_a_long_replay_that_stops_leaves_readers_exact_summaries(shell, records, monkeypatch):
    monkeypatch.setattr(replay, "_MANY_EVENTS", 0)
    history = replay.Replay("records.csv", Path("campus.db"), replay.Batching())
    with history.open() as engine:
        for _ in zip(range(4), history.steps(engine), strict=False):
            pass
    records.filter(pl.col("term").rle_id() < 4).write_csv("start.csv")
    monkeypatch.setattr(replay, "_MANY_EVENTS", 10**9)
    for file in "start.csv", "records.csv":
        shell.ok(f"replay {file} --state {file}.db")
    assert shell.records("courses --state campus.db") == shell.records("courses --state start.csv.db") != []
    monkeypatch.setattr(replay, "_MANY_EVENTS", 0)
    shell.ok("replay records.csv --state whole.db")
    monkeypatch.setattr("rulefeed.state.reader._summarised", None)
    assert shell.records("courses --state whole.db") == shell.records("courses --state records.csv.db")


def test_settings_that_are_not_named_are_kept_and_a_change_goes_out_as_deltas(shell, records, fold):
    log = shell.records(f"{REPLAY} --view grades --min-count 25 --all-rules")
    log += shell.records(f"{REPLAY} --min-confidence 0.6")
    line = "mine records.csv --view grades --min-count 25 --min-confidence 0.6"
    assert set(fold(log)) == ids(shell.records(f"{line} --all-rules"))
    log += shell.records(f"{REPLAY} --no-all-rules")
    assert set(fold(log)) == ids(shell.records(line))
    assert changes(shell.records(WHOLE_LOG)) == log


def test_a_setting_changes_with_no_input_and_the_records_stay(shell, records):
    assert "Name the input" in shell.refusal("replay --state campus.db --min-count 5")
    shell.ok(f"{REPLAY} --view grades")
    assert "Name the input" in shell.refusal("replay --state campus.db")
    assert "0 attempts added, 0 regraded, 0 removed" in shell.ok("replay --state campus.db --min-confidence 0.6").out
    assert shell.records("rules --state campus.db") == shell.records(
        "mine records.csv --view grades --min-confidence 0.6"
    )


def test_an_input_is_not_blamed_for_lacking_a_remembered_attribute(shell, records):
    assert "does not have: 'pell'" in shell.ok(f"{REPLAY} --view courses --attributes pell").err
    records.head(3).write_csv("few.csv")
    assert "does not have" not in shell.ok("replay few.csv --state campus.db").err


def test_replace_terms_removes_what_an_extract_lacks(shell, records):
    last = pl.col("term") == records["term"][-1]
    vanished = last & (pl.int_range(pl.len()) % 25 == 0)
    records.filter(last).write_csv("monday.csv")
    records.filter(last & ~vanished).write_csv("tuesday.csv")
    records.filter(~vanished).write_csv("truth.csv")
    shell.ok(REPLAY)
    for extract, truth in [("monday", "records"), ("tuesday", "truth")] * 2:
        shell.ok(f"replay {extract}.csv --state campus.db --replace-terms --force")
        assert shell.records("rules --state campus.db") == shell.records(f"mine {truth}.csv")


def test_a_truncated_extract_is_refused_unless_forced(shell, records):
    records.head(len(records) - 1000).write_csv("cut.csv")
    shell.ok(REPLAY)
    before = Path("campus.db").read_bytes()
    assert "--force" in shell.refusal("replay cut.csv --state campus.db --replace-terms --min-count 5")
    ran = shell.ok("replay cut.csv --state campus.db --replace-terms --dry-run")
    assert "0 attempts added, 0 regraded, 1,000 removed" in ran.out and "refused without --force" in ran.out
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


def test_without_findings_a_term_shows_a_risk_and_rules_that_came_and_went(shell, records):
    screen = shell.ok("replay records.csv --view grades --view outcomes").out
    assert "added in grades" in screen and "removed (" in screen
    assert re.search(r"\d\n  added in outcomes: \S+ ⇒ \w+=DFW .* base rate", screen)


def test_the_demo_shows_rules_changing(shell):
    screen = shell.ok("demo --students 800 --state demo.db --save-records demo.csv").out
    assert len(term_lines(screen)) == 10
    assert re.search(r"\d\n  added in findings: .* had DFW in \w+, against ", screen)
    assert "Those are " in screen and "Lift" not in screen and len(screen.splitlines()) < 50
    assert shell.records("rules --state demo.db") == shell.records("mine demo.csv --attributes first_gen")


def test_the_bad_rows_are_the_right_ones_when_sequence_numbers_reorder_them(shell):
    good = [f"S{number},MATH101,Fall 202{number % 2},B,{50 - number}" for number in range(30)]
    Path("rows.csv").write_text("\n".join(["student,course,term,grade,n", *good, "S99,ART101,TBD,A,1"]))
    shell.ok("replay rows.csv --column sequence=n --skip-bad bad.csv")
    assert "ART101" in Path("bad.csv").read_text()
    assert "MATH101" not in Path("bad.csv").read_text()
