"""`export` replaces flat tables, all or none, and touches nothing else."""

import math
import shutil
from concurrent.futures import ThreadPoolExecutor

import polars as pl
import pytest

import rulefeed
from rulefeed.connectors.sql import tables
from rulefeed.demo.campus import campus

NAMES = {"findings", "rules", "rule_items", "courses", "course_terms"}
RECORDS = campus(1500, programmes=3, terms=10)
AWKWARD = ["007", "Robert'); DROP TABLE rules;--", 'a, "b" & c', "100% :x %(y)s", "数学", "\\."]
on_postgres = pytest.mark.parametrize("database", ["postgresql"], indirect=True)


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    path = tmp_path_factory.mktemp("export") / "campus.db"
    with rulefeed.Engine(path, views=["findings", "courses"]) as engine:
        engine.apply(RECORDS)
    return path


@pytest.fixture
def state(made, shell):
    return shutil.copy(made, "campus.db")


def contents(database):
    return {name: sorted(database.run(f"SELECT * FROM {name}"), key=repr) for name in database.tables()}


def test_the_tables_hold_what_rules_gives(shell, database, state):
    written = shell.records("export --state campus.db")
    assert {row["table"]: row["rows"] for row in written} == {name: len(r) for name, r in contents(database).items()}
    assert database.tables() == NAMES
    rules = list(rulefeed.rules(state))
    assert set(database.run("SELECT id, antecedent, consequent, count, lift FROM rules")) == {
        (rule.id, " & ".join(rule.antecedent), " & ".join(rule.consequent), rule.count, rule.lift) for rule in rules
    }
    assert set(database.run("SELECT id, side, item FROM rule_items")) == {
        (rule.id, side, item) for rule in rules for side in ("antecedent", "consequent") for item in vars(rule)[side]
    }
    findings = {
        (rule.id, rule.course, rule.kind, rule.factor, rule.excess) for rule in rules if rule.view == "findings"
    }
    assert findings and set(database.run("SELECT id, course, kind, factor, excess FROM findings")) == findings
    everything = {str(cell) for rows in contents(database).values() for row in rows for cell in row}
    assert everything.isdisjoint(RECORDS["student"])


def test_the_courses_and_their_terms(shell, database, state):
    with rulefeed.Engine(state) as engine:
        engine.apply([{"student": "MATH101", "course": "S0000042", "term": RECORDS["term"][0], "grade": "A"}])
    shell.ok("export --state campus.db")
    courses = {(each.course, each.students, each.dfw, each.excess) for each in rulefeed.courses(state)}
    assert set(database.run("SELECT course, students, dfw, excess FROM courses")) == courses
    offerings = RECORDS.group_by("course", "term").len().filter(pl.col("len") >= 10)
    counted = "SELECT course, term, students FROM course_terms WHERE students IS NOT NULL"
    assert set(database.run(counted)) == set(offerings.rows())
    terms = [term for term, _ in database.run("SELECT DISTINCT term, term_order FROM course_terms ORDER BY term_order")]
    assert terms == sorted(set(RECORDS["term"]), key=lambda term: (term[-4:], term.startswith("Fall")))
    assert "S0000042" not in str(contents(database))


def test_course_names_stay_text_and_join_to_a_table_of_courses(database):
    with rulefeed.Engine("odd.db", views=["courses"], all_rules=True, case_sensitive=True, min_count=2) as engine:
        engine.apply([{"student": student, "course": course} for student in "ab" for course in AWKWARD])
    database.put("catalogue", pl.DataFrame({"code": AWKWARD}))
    rulefeed.export("odd.db", database.url, measures="conviction")
    joined = database.run("SELECT DISTINCT code FROM catalogue JOIN rule_items ON code = course")
    assert sorted(joined) == sorted(zip(AWKWARD))
    assert not math.isfinite(rulefeed.rules("odd.db", measures="conviction")[0].conviction or math.inf)
    assert database.run("SELECT DISTINCT conviction FROM rules") == [(None,)]
    assert database.run("SELECT course, excess FROM findings") == []


def test_a_second_export_replaces_the_rows_and_keeps_a_dashboards_view(shell, database, state):
    shell.ok("export --state campus.db")
    database.run("CREATE VIEW dashboard AS SELECT id FROM rules")
    before = database.run("SELECT * FROM dashboard")
    with rulefeed.Engine(state, min_count=60) as engine:
        after = sorted(zip(engine.rules()["id"]))
    shell.ok("export --state campus.db --measures all")
    assert sorted(database.run("SELECT * FROM dashboard")) == after != sorted(before)
    assert database.run("SELECT count(jaccard) FROM rules") == [(len(after),)]
    shell.ok("export --state campus.db")
    assert database.run("SELECT count(*), count(jaccard) FROM rules") == [(len(after), 0)]


def test_a_failure_at_the_last_table_changes_nothing(shell, database, state, monkeypatch):
    def failing(connection, table, frame, fill=tables._fill):
        fill(connection, table, frame)
        if table.name == "course_terms":
            connection.exec_driver_sql("SELECT * FROM absent")

    with monkeypatch.context() as patch:
        patch.setattr(tables, "_fill", failing)
        assert "no row was changed" in shell.refusal("export --state campus.db")
    assert not database.tables()
    shell.ok("export --state campus.db")
    before = contents(database)
    rulefeed.Engine(state, min_count=60).close()
    monkeypatch.setattr(tables, "_fill", failing)
    shell.refusal("export --state campus.db --measures all")
    assert contents(database) == before


def test_somebody_elses_table_is_spared(shell, database, state):
    database.put("courses", pl.DataFrame({"course": ["MATH101"], "students": 120, "title": "Calculus"}))
    before = contents(database)
    assert "--prefix rulefeed_" in shell.refusal("export --state campus.db")
    assert contents(database) == before
    shell.ok("export --state campus.db --prefix rulefeed_")
    assert database.tables() == {"courses", *(f"rulefeed_{name}" for name in NAMES)}
    shell.ok("export --state campus.db --force")
    assert contents(database)["courses"] == contents(database)["rulefeed_courses"]
    database.run("CREATE VIEW mine_rules AS SELECT * FROM rules")
    assert "a view named mine_rules" in shell.refusal("export --state campus.db --prefix mine_ --force")


@on_postgres
def test_a_schema_and_exports_at_once(shell, database, state):
    assert "Report 2" in shell.refusal("export --state campus.db --schema 'Report 2'")
    database.run('CREATE SCHEMA "Report 2"')
    rulefeed.export(state, schema="Report 2")
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda _: rulefeed.export(state, schema="Report 2"), range(3)))
    assert database.run('SELECT count(*) FROM "Report 2".rules') == [(len(rulefeed.rules(state)),)]


@pytest.mark.parametrize(
    ("options", "remedy"),
    [
        ("", "RULEFEED_DATABASE"),
        ("--database nodriver://ann:SECRET@host/sis", "RULEFEED_DATABASE"),
        ("--database sqlite:///campus.db", "campus.db is a rulefeed state"),
        ("--database sqlite://", "in memory"),
        ("--database sqlite:///absent/results.db", "Cannot connect"),
        ("--database sqlite:///results.db --prefix 'a;b'", "--prefix is at most"),
    ],
)
def test_refusals(shell, state, monkeypatch, options, remedy):
    monkeypatch.delenv("RULEFEED_DATABASE", raising=False)
    assert remedy in shell.refusal(f"export --state campus.db {options}")
