import io
import json
import sys
from pathlib import Path

import polars as pl
import pytest

import rulefeed
from rulefeed.demo.campus import campus
from rulefeed.engine.analyses.history.earlier_rules import view_of
from rulefeed.engine.analyses.history.rule_history import Histories
from rulefeed.engine.analyses.past import records_until
from rulefeed.engine.rules.measures import COUNTS
from rulefeed.engine.scratch import census, source_of
from rulefeed.state.reader import Reader
from rulefeed.timeline.history import Timeline

RISK = "'MATH101=DFW => MATH102=DFW'"
EVERY_RULE = {"min_count": 8, "min_support": 0, "min_confidence": 0, "all_rules": True}


@pytest.fixture(scope="module")
def transcripts():
    """In no order, with some rows that have no term and some that have no band. `mode` changes by term."""
    frame, row = campus(300, programmes=2, terms=5).sample(fraction=1, shuffle=True, seed=0), pl.int_range(pl.len())
    return frame.with_columns(
        mode=pl.when(pl.struct("student", "term").rank("dense") % 3 > 0)
        .then(pl.lit("day"))
        .otherwise(pl.lit("evening")),
        term=pl.when(row % 97 > 0).then("term"),
        grade=pl.when(row % 7 > 0).then("grade").otherwise(pl.lit("I")),
    )


@pytest.fixture
def state(shell, records):
    shell.ok("replay records.csv --state campus.db")
    return "campus.db"


TERMS = ["Fall 2015", "Spring 2016", "Fall 2016", "Spring 2017", "Fall 2017"]
CHOOSY = {"min_support": 0.03, "min_confidence": 0.3, "all_rules": False, "alpha": 0.9}


@pytest.mark.parametrize(
    ("view", "settings"),
    [
        ("courses", {"max_length": 3, "max_consequent": 2, "aliases": "MATH111=MATH101"}),
        ("courses", CHOOSY),
        ("grades", {"retakes": "last"}),
        ("grades", {"window": 2}),
        ("grades", {"subjects": True, "max_length": 2, "all_rules": False, "alpha": 1}),
        ("grades", {"attributes": "programme,mode", "max_length": 2}),
        ("ranges", {"max_length": 2, **CHOOSY}),
        ("fuzzy", {"max_length": 2, **CHOOSY}),
        ("outcomes", CHOOSY),
        ("outcomes", {"window": 3, "attributes": "programme,mode"}),
        ("next", CHOOSY),
        ("next", {"attributes": "programme,mode"}),
        ("findings", {"attributes": "mode"}),
        ("findings", {"dated": True, "all_rules": False, "alpha": 0.6, "min_count": 5}),
        ("findings", {"dated": True, "window": 3}),
    ],
)
def test_each_term_is_as_a_mine_until_then(transcripts, view, settings, tmp_path):
    settings = EVERY_RULE | settings
    transcripts = transcripts.drop_nulls("term") if settings.pop("dated", False) else transcripts
    with rulefeed.Engine(state := tmp_path / "state.db", [view], **settings) as engine:
        engine.apply(transcripts)
    mined = [rulefeed.mine(transcripts, view=view, until=term, **settings) for term in TERMS]
    by_id = [{rule.id: vars(rule) for rule in then} for then in mined]
    ever = sorted((by_id[2] | by_id[4]).values(), key=lambda rule: (rule["count"], rule["id"]))
    lapsed, held = [rule for rule in ever if rule["id"] not in by_id[3]], set()
    with Timeline(state) as timeline:
        for rule in [*ever[:: len(ever) // 6 + 1], *lapsed[:: len(lapsed) // 3 + 1]]:
            history = timeline.history(rule)
            for row, term, then in zip(history, TERMS, by_id, strict=True):
                assert (row.term, row.held) == (term, rule["id"] in then)
                held.add(row.held)
                if row.held:
                    assert then[rule["id"]].items() <= vars(row).items()
                elif settings["all_rules"] and view != "findings":
                    assert (row.count, row.support, row.confidence, row.lift, row.leverage) == (None,) * 5
            assert all(count is None or count >= settings["min_count"] for name in COUNTS for count in history[name])
    assert held == {False, True}


@pytest.mark.parametrize("view", ["next", "courses"])
def test_students_of_other_courses_decide_whether_a_rule_held(tmp_path, view):
    """All who take A take B. That is no news until others come, and may be chance once there are many courses."""
    rows = [(student, course, term) for student in range(10) for course, term in (("A", 1), ("B", 2))]
    rows += [(student, "C", 3) for student in range(10, 20)]
    rows += [(student, f"D{course}", term) for student in range(10, 20) for course in range(200) for term in (4, 5)]
    with rulefeed.Engine(state := tmp_path / "state.db", [view]) as engine:
        engine.apply(pl.DataFrame(rows, ["student", "course", "term"], orient="row"))
    assert rulefeed.history(state, "A => B")["held"].to_list() == [False, False, True, False, False]


def test_a_timeline_follows_batches_and_corrections_to_earlier_terms(transcripts, tmp_path):
    rule = "MATH101 => MATH102"
    with rulefeed.Engine(state := tmp_path / "state.db", ["courses"]) as engine:
        engine.apply(transcripts)
        with Timeline(state) as timeline:
            before = timeline.history(rule).to_polars()
            engine.apply([{"student": f"N{new}", "course": "ART1", "term": TERMS[1]} for new in range(40)])
            after = timeline.history(rule).to_polars()
    assert (after["total"] - before["total"]).to_list() == [0, 40, 40, 40, 40]
    assert after.equals(rulefeed.history(state, rule).to_polars())


@pytest.mark.parametrize("view", ["next", "outcomes", "grades", "fuzzy"])
def test_censuses_that_have_followed_batches_are_those_from_scratch(transcripts, tmp_path, view):
    ids = transcripts["student"].unique().sort()
    regraded = transcripts.sample(200, seed=1).with_columns(pl.col("grade").shuffle(0), mode=pl.lit("weekend"))
    rare = {"student": ids[0], "course": "RARE1", "term": TERMS[0], "grade": "A"}
    batches = [
        regraded,
        [rare],
        [{"type": "erase", "student": student} for student in ids[100:160]],
        transcripts.head(900).with_columns(student="N" + pl.col("student"), course=pl.col("course") + "X"),
        [{"type": "erase", "student": ids[0]}],
        [rare | {"student": student, "term": "Spring 2015"} for student in ids[:20]],
    ]
    with rulefeed.Engine(state := tmp_path / "state.db", [view], attributes="mode", **EVERY_RULE) as engine:
        engine.apply(transcripts)
        with Reader(state) as reader:
            histories = Histories(engine.settings)
            for batch in batches:
                engine.apply(batch)
                histories.follow(records := reader.followed_transcripts())
                for term, followed in histories._censuses_of(view).items():
                    then = view_of(view, engine.settings, records_until(records, term.name, engine.settings))
                    assert followed == census(source_of(then), then.thresholds(engine.settings))


def takers(term, first_gen, size, weak, failing, failing_otherwise):
    """So many take MATH101, and PHYS201 in `term`. Of those who were `weak` in the first, `failing` fail the second."""
    for student in range(size):
        fails = student < failing or weak <= student < weak + failing_otherwise
        fields = {"student": f"{term} {first_gen} {student}", "first_gen": first_gen}
        # An A beside the F leaves the weak students the standing of the others.
        yield fields | {"course": "MATH101", "term": term - 1, "grade": "F" if student < weak else "A"}
        yield fields | {"course": "ART101", "term": term - 1, "grade": "A" if student < weak else "F"}
        yield fields | {"course": "PHYS201", "term": term, "grade": "F" if fails else "B"}


RISKS = {"findings": "MATH101<=C => PHYS201=DFW", "outcomes": "MATH101=DFW => PHYS201=DFW"}


@pytest.mark.parametrize("view", [*RISKS, "grades"])
def test_per_term_shows_a_redesign_that_the_running_counts_blur(shell, view):
    failing = [(2, 60), (3, 60), (4, 60), (5, 20), (6, 4)]
    pl.DataFrame(row for term, count in failing for row in takers(term, "N", 300, 90, count, 46)).write_csv("r.csv")
    shell.ok(f"replay r.csv --state s.db --view {view} --min-confidence 0.3")
    line = f"history '{RISKS.get(view, RISKS['outcomes'])}' --state s.db"
    running, apart = shell.records(line)[1:], shell.records(f"{line} --per-term")[1:]
    assert [row["count"] for row in running] == [60, 120, 180, 200, 204]
    assert [(row["count"], row["antecedent_count"], row["total"]) for row in apart] == [
        (count, 90, 300) for count in (60, 60, 60, 20, None)
    ]
    assert (apart[3]["confidence_low"], apart[3]["confidence_high"]) == pytest.approx((0.1487, 0.3185), abs=1e-4)
    assert (apart[4]["confidence_low"], apart[4]["confidence_high"]) == pytest.approx((0, 0.1792), abs=1e-4)
    assert [row["verdict"] for row in apart] == ["higher"] * 3 + ["no clear difference", "lower"]
    assert [row["held"] for row in apart] == [row["held"] for row in running]
    screen = shell.ok(f"{line} --per-term --plot terms.svg").out
    assert all(text in screen for text in ("67% (60/90)", "22% (20/90)", "15% to 32%", "under 10 of 90"))
    assert "95% interval" in Path("terms.svg").read_text()


def test_a_shift_per_term_gives_every_offering_against_those_before(shell):
    failing = [(2, 60), (3, 60), (4, 60), (5, 0)]
    pl.DataFrame(row for term, count in failing for row in takers(term, "N", 300, 90, count, 42)).write_csv("r.csv")
    shell.ok("replay r.csv --state s.db --view findings")
    (shift,) = [rule for rule in shell.records("rules --state s.db") if rule["kind"] == "shift"]
    *_, before, last = shell.records(f"history {shift['id']} --state s.db --per-term")
    assert (before["count"], before["verdict"], last["verdict"]) == (102, "no clear difference", "lower")
    assert (last["count"], last["expected"], last["held"], before["held"]) == (42, shift["expected"], True, False)


@pytest.mark.parametrize("view", RISKS)
def test_by_an_attribute_a_small_group_is_not_taken_for_no_effect(shell, view):
    groups = [("N", 900, 300, 180, 120), ("Y", 900, 300, 60, 120), ("U", 30, 12, 4, 4), ("S1234567", 3, 1, 1, 0)]
    pl.DataFrame(row for group in groups for row in takers(2, *group)).write_csv("r.csv")
    shell.ok(f"replay r.csv --state s.db --view {view} --attributes first_gen")
    rows = shell.records(line := f"history '{RISKS[view]}' --state s.db --by First_Gen")
    assert [(row["value"], row["count"], row["antecedent_count"], row["verdict"]) for row in rows] == [
        ("N", 180, 300, "higher"),
        ("U", None, 12, "too few to tell"),
        ("Y", 60, 300, "no clear difference"),
        (None, None, None, "too few to tell"),
    ]
    assert rows[0]["difference_low"] < rows[0]["difference"] == pytest.approx(0.4, abs=0.001)
    assert "first_gen=Y" in (screen := shell.ok(f"{line} --plot groups.png").out) and "S1234567" not in screen
    assert [row["count"] for row in shell.records(f"{line} --per-term") if row["term"] == "2"] == [180, None, 60, None]
    assert "no value of 'cohort'" in shell.refusal(f"history '{RISKS[view]}' --state s.db --by cohort")
    if view == "findings":
        own = f"first_gen=N => {RISKS[view].split()[-1]}"
        assert "another attribute" in shell.refusal(f"history '{own}' --state s.db --by first_gen")


def test_per_term_of_what_is_taken_later_follows_each_terms_takers_of_the_antecedent(transcripts, tmp_path):
    with rulefeed.Engine(state := tmp_path / "state.db", ["next"], **EVERY_RULE) as engine:
        engine.apply(transcripts)
    rank = pl.col("term").replace_strict(TERMS, range(5))
    first = transcripts.group_by("student").agg(
        rank.filter(pl.col("course") == course).min().alias(course) for course in ("MATH101", "MATH102")
    )
    for place, row in enumerate(rulefeed.history(state, "MATH101 => MATH102", per_term=True)):
        own = first.filter(MATH101=place)
        expected = own.filter(pl.col("MATH102") > place).height, own.height
        assert (row.count, row.antecedent_count) == tuple(count if count >= 8 else None for count in expected)


def test_a_name_that_few_hold_is_neither_shown_nor_confirmed(shell):
    rows = [{"student": student, "course": course, "term": 1} for student in range(12) for course in "AB"]
    pl.DataFrame([*rows, {"student": 1, "course": "S1234567", "term": 7654}]).write_csv("r.csv")
    shell.ok("replay r.csv --state s.db --view courses")
    assert [row["term"] for row in shell.records("history 'A => B' --state s.db")] == ["1"]
    rare, absent = (shell.refusal(f"history 'A => {name}' --state s.db") for name in ("S1234567", "S7777777"))
    assert rare.replace("S1234567", "S7777777") == absent
    assert "7654" not in shell.refusal("itemsets --state s.db --until 2")


def test_a_rule_is_named_by_its_id_its_text_or_its_json(shell, state):
    rule = shell.records(f"rules --state {state} --view outcomes --risks")[0]
    terms = shell.records(f"history {rule['id']} --state {state}")
    assert terms[-1].items() >= {"term": "Spring 2018", "held": True, **rule}.items()
    text = f"{' & '.join(rule['antecedent'])} ⇒ {rule['consequent'][0]}".lower()
    assert shell.records(f"history '{text}' --state {state} --view outcomes") == terms
    assert list(map(vars, rulefeed.history(state, rule))) == terms


def test_the_table_the_chart_and_the_picture(shell, state, monkeypatch):
    line = f"history {RISK} --state {state} --view outcomes"
    first, *_, last = shell.records(line)
    ran = shell.ok(f"{line} --plot risk.svg --measures p_value")
    assert first["count"] is None
    assert "--min-count" in ran.err
    assert f"({last['count']}/{last['antecedent_count']})" in ran.out
    assert "P value" in ran.out
    bar = ran.out.splitlines()[-2].removeprefix("Spring 2018 ")
    assert (len(bar), bar.index("|")) == (round(50 * last["confidence"]), round(50 * last["base_rate"]))
    assert f"of {last['antecedent_count']}" in Path("risk.svg").read_text()
    monkeypatch.setattr(sys, "stdout", plain := io.TextIOWrapper(io.BytesIO(), "ascii"))
    shell.ok(line)
    assert b"\\" not in plain.buffer.getvalue()


def test_two_terms_compared(shell, state):
    old, new = ({rule["id"]: rule for rule in shell.records(f"mine records.csv --until {t}")} for t in ("FA16", "FA17"))
    changes = rulefeed.compare(state, "FA16", "Fall 2017")
    assert set(changes.only("appeared")["id"]) == new.keys() - old.keys() != set()
    assert set(changes.only("vanished")["id"]) == old.keys() - new.keys() != set()
    shifts = {key: new[key]["confidence"] - old[key]["confidence"] for key in old.keys() & new.keys()}
    moved = [key for key, shift in shifts.items() if abs(shift) > 0.02 * old[key]["confidence"]]
    assert changes.only("moved")["id"].to_list() == sorted(moved, key=lambda key: (-abs(shifts[key]), key)) != []
    assert all(row.count_before == old[row.id]["count"] for row in changes.only("moved"))
    line = f"history --state {state} --before FA16 --after FA17"
    assert shell.records(f"{line} --top 2") == list(map(vars, changes.top(2)))
    assert len(changes.top(2)) == 6
    assert all("MATH101" in json.dumps(row) for row in shell.records(f"{line} --course math101 --view next"))
    assert "moved from Fall 2017 to Spring 2018" in shell.ok(f"history --state {state}").out


def test_refusals(shell, state):
    for options, remedy in [
        (RISK, "grades or outcomes"),
        ("MATH101", "=>"),
        ("0123456789abcdef", "No current rule"),
        ("'MATH101 => NONE9'", "no item 'NONE9'"),
        ("'MATH101 => MATH101' --view courses", "twice"),
        ("'MATH101 => MATH102 & MATH201' --view next", "one item on the right"),
        (f"{RISK} --view grades --plot risk.txt", ".png"),
        (f"{RISK} --view grades --plot missing/risk.png", "Cannot write"),
        (f"{RISK} --before FA16", "Leave them out"),
        ("--plot risk.png", "one rule"),
        ("--per-term", "one rule"),
        ("'MATH101=C => MATH102=DFW' --view findings", "no item 'MATH101=C'"),
        ("--before 1999", "Fall 2015"),
        ("--before FA17 --after FA16", "earlier"),
        ("--top 0", "--top"),
    ]:
        assert remedy in shell.refusal(f"history --state {state} {options}")
    Path("plain.dat").write_text("a b\n")
    shell.ok("replay plain.dat --state plain.db")
    assert "no terms" in shell.refusal("history 'a => b' --state plain.db")
    assert "no two terms" in shell.refusal("history --state plain.db")
