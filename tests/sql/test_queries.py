"""A query gives what a file of its rows would give, or else nothing, and no message shows a secret."""

import socket
import traceback
from pathlib import Path

import polars as pl
import pytest
from postgres import PASSWORD

import rulefeed
from rulefeed.demo.campus import campus

ALL = "--query 'SELECT * FROM grades'"
RECORDS = campus(150, terms=4)
on_postgres = pytest.mark.parametrize("database", ["postgresql"], indirect=True)


def attempts(state="campus.db"):
    with rulefeed.Engine(state) as engine:
        return set(engine.attempts().select("student", "course", "term", "grade").rows())


@pytest.mark.parametrize(
    "command",
    [
        "mine --view courses --format jsonl",
        "itemsets --format jsonl",
        "sequences --format jsonl",
        "replay --view courses --format csv",
        "paths --column page=course --format jsonl",
        "inspect",
    ],
)
def test_a_query_gives_what_a_file_gives(shell, database, command):
    database.put("grades", RECORDS)
    RECORDS.write_csv("grades.csv")
    expected = shell.ok(f"{command} grades.csv").out
    assert expected.count("\n") > 5
    assert shell.ok(f"{command} {ALL}").out == expected.replace("grades.csv", "the query")


def test_python_takes_a_url_with_its_password(database, monkeypatch):
    monkeypatch.delenv("RULEFEED_DATABASE")
    database.put("grades", RECORDS)
    found = rulefeed.itemsets(database=database.url, query="SELECT * FROM grades")
    assert len(found) and found.to_polars().equals(rulefeed.itemsets(RECORDS).to_polars())


def test_values_of_any_type_and_awkward_text_come_through(shell, database):
    database.run("CREATE TABLE grades (id BIGINT, module TEXT, term CHAR(12), mark NUMERIC(4, 1), score FLOAT)")
    database.run("""INSERT INTO grades VALUES
        (9007199254740993, 'A, "B"; ''C'' 100% :X 数学', 'Fall 2024', 85.5, 1), (7, 'M', 'Fall 2024', NULL, 2)""")
    query = "SELECT id AS student, module, term, mark AS grade FROM grades WHERE module LIKE '%' -- :all\n;\n"
    Path("sis.toml").write_text(f'query = """{query}"""\nscale = "percent"\ncase_sensitive = true')
    shell.ok("replay --config sis.toml --state campus.db --view courses")
    assert attempts() == {
        ("9007199254740993", "A, \"B\"; 'C' 100% :X 数学", "Fall 2024", "85.5"),
        ("7", "M", "Fall 2024", ""),
    }


def test_the_nightly_load(shell, database):
    database.put("grades", RECORDS)
    nightly = f"replay {ALL} --replace-terms --state campus.db --view courses"
    shell.ok(nightly)
    student, course, *_ = RECORDS.row(0)
    database.run(f"UPDATE grades SET grade = 'W' WHERE student = '{student}' AND course = '{course}'")
    before = attempts()
    shell.ok(nightly)
    assert attempts() == set(database.run("SELECT student, course, term, grade FROM grades")) != before


def test_a_bad_row_is_named_by_its_number_and_no_rows_are_no_fault(shell, database):
    database.put("grades", pl.DataFrame({"student": ["S1", "S2"], "course": "M", "grade": ["A", "Z"]}))
    assert "the query, row 2: the grade is unknown" in shell.refusal(f"mine {ALL}")
    assert shell.records("itemsets --query 'SELECT * FROM grades WHERE 1 = 0'") == []


@on_postgres
def test_a_connection_that_breaks_part_way_applies_nothing(shell, database):
    rows = "SELECT 'S' || n AS student, 'M' AS course, 'Fall 2024' AS term FROM generate_series(1, 50000) AS n"
    shell.ok(f'replay --query "{rows} LIMIT 5" --state campus.db --view courses')
    cut = "WHERE CASE WHEN n < 40000 THEN true ELSE pg_terminate_backend(pg_backend_pid()) END"
    assert "nothing was applied" in shell.refusal(f'replay --query "{rows} {cut}" --replace-terms --state campus.db')
    assert len(attempts()) == 5


@pytest.mark.parametrize("database", ["sqlite"], indirect=True)
def test_a_query_that_fails_after_many_rows_applies_nothing(shell, database):
    database.run("CREATE TABLE grades (student)")
    counting = "WITH RECURSIVE c(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM c LIMIT 60000)"
    query = f"{counting} SELECT n AS student, json(iif(n < 55000, 1, 'x')) AS course FROM c"
    assert "nothing was applied: malformed JSON" in shell.refusal(f'replay --query "{query}" --state campus.db')
    assert not Path("campus.db").exists()


@pytest.mark.parametrize("statement", ["DELETE FROM grades RETURNING *", "DROP TABLE grades"])
def test_a_query_changes_nothing(shell, database, statement):
    database.put("grades", RECORDS[:3])
    shell.refusal(f"mine --query '{statement}'")
    assert database.run("SELECT count(*) FROM grades") == [(3,)]


def test_the_databases_own_complaint_is_shown(shell, database):
    database.put("grades", RECORDS[:3])
    assert "grades2024" in shell.refusal("mine --query 'SELECT * FROM grades2024'")


@on_postgres
@pytest.mark.parametrize("expression", ["student::int", "current_setting(student)"])
def test_no_error_quotes_a_record(shell, database, expression):
    database.put("grades", pl.DataFrame({"student": ["jsmith7"]}))
    assert "jsmith" not in shell.refusal(f"mine --query 'SELECT {expression} FROM grades'")


@pytest.mark.parametrize(
    "given",
    [
        "--database nodriver://ann:SECRET@host/sis",
        "--database 'nodriver://ann@host/sis?password=SECRET'",
        "--database 'nodriver:///?odbc_connect=UID%3Dann%3BPWD%3DSECRET'",
    ],
)
def test_a_password_on_the_command_line_is_refused(shell, given):
    assert "RULEFEED_DATABASE" in (message := shell.refusal(f"mine {given} {ALL}"))
    assert "SECRET" not in message


@pytest.mark.parametrize("command", ["mine", "export --state campus.db", "rules --state", "mine a.csv --top"])
def test_a_url_in_the_wrong_place_is_not_repeated(shell, command):
    assert "SECRET" not in shell.refusal(f"{command} nodriver://ann:SECRET@host/sis")


@on_postgres
def test_no_failure_shows_the_password(shell, database, postgres, monkeypatch):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        urls = {
            "password authentication failed": database.url.replace(PASSWORD, f"{PASSWORD}x"),
            "does not exist": postgres.url("absent"),
            "Connection refused": database.url.replace(str(postgres.port), str(deaf.getsockname()[1])),
            "%40": f"nodriver://ann:x@{PASSWORD}@host/sis",
            "cannot be read": database.url.replace("://", " "),
            "cannot use this nosuch URL": database.url.replace("postgresql", "nosuch"),
        }
        for cause, url in urls.items():
            monkeypatch.setenv("RULEFEED_DATABASE", url)
            with pytest.raises(rulefeed.RulefeedError, match=cause) as refused:
                rulefeed.itemsets(query="SELECT 1")
            assert PASSWORD not in "".join(traceback.format_exception(refused.value))


@on_postgres
def test_the_environment_lends_its_password_to_the_same_url(shell, database):
    database.put("grades", RECORDS[:3])
    shell.ok(f"inspect --database {database.url.replace(f':{PASSWORD}', '')} {ALL}")


@pytest.mark.parametrize(
    ("options", "remedy"),
    [
        ("", "FILES, or --database"),
        (ALL, "RULEFEED_DATABASE"),
        ("--database sqlite:///a.db", "--query"),
        (f"--database sqlite:///absent.db {ALL}", "absent.db does not exist"),
        (f"grades.csv --database sqlite:///a.db {ALL}", "either from files or from --database"),
    ],
)
def test_refusals(shell, monkeypatch, options, remedy):
    monkeypatch.delenv("RULEFEED_DATABASE", raising=False)
    assert remedy in shell.refusal(f"mine {options}")
    assert not list(Path().iterdir())


def test_typed_files_come_before_a_config_files_query(shell):
    RECORDS.write_csv("grades.csv")
    Path("sis.toml").write_text('database = "sqlite:///absent.db"\nquery = "SELECT 1"')
    shell.ok("replay grades.csv --config sis.toml --state campus.db --view courses")
    assert shell.records("itemsets --state campus.db --config sis.toml")
