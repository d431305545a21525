import json
import subprocess
import sys
from dataclasses import fields
from importlib.metadata import version
from pathlib import Path

import pytest

import rulefeed
from rulefeed.cli import COMMANDS
from rulefeed.cli.terminal import flag
from rulefeed.connectors.reading import Reading
from rulefeed.engine.settings import Settings


def baskets(*lines):
    Path("baskets.dat").write_text("\n".join(lines))
    return "baskets.dat"


def sides(rules):
    return sorted(("".join(rule["antecedent"]), "".join(rule["consequent"])) for rule in rules)


def test_every_format_has_the_rules_that_python_gives(shell, records):
    expected = [vars(rule) for rule in rulefeed.mine(records, view="grades", min_count=12, alpha=1)]
    line = "mine records.csv --view grades --min-count 12 --alpha 1"
    assert len(expected) > 100
    assert shell.records(line) == expected
    assert json.loads(shell.ok(f"{line} --format json").out) == expected
    assert shell.ok(f"{line} --output rules.csv").out == ""
    assert shell.ok(f"{line} --format csv").out == Path("rules.csv").read_text()
    assert len(Path("rules.csv").read_text().splitlines()) == 1 + len(expected)


def test_the_screen_gives_counts_the_max_length_and_what_it_left_out(shell, records):
    rules = rulefeed.mine(records, view="courses")
    screen = shell.ok("mine records.csv --view courses").out
    assert f"({rules[0].count}/{min(rules[0].antecedent_count, rules[0].consequent_count)})" in screen
    assert "max length 2" in screen
    for rows, option in ((15, ""), (40, "--top 40")):
        _, _, _, *shown, left_out = shell.ok(f"mine records.csv --view courses {option}").out.strip().splitlines()
        mirrored = sum(row.rstrip().endswith("%") for row in shown)
        assert len(shown) == rows
        assert left_out.startswith(f"{len(rules) - rows - mirrored} more not shown")


def test_names_on_the_screen_are_neither_markup_nor_escapes(shell):
    file = baskets("[bold]a[/b] :smile:\x1b[2J")
    screen = shell.ok(f"mine {file} --min-count 1 --all-rules").out
    assert "[bold]a[/b]" in screen
    assert ":smile:\\x1b[2J" in screen
    assert "\x1b" not in screen


def test_sort_top_and_filters(shell, records):
    rules = shell.records("mine records.csv --course MATH101 --min-lift 1.5 --sort count --top 3")
    expected = rulefeed.mine(records).filter(course="MATH101", min_lift=1.5).top(3, "count")
    assert rules == list(map(vars, expected))
    assert len(rules) == 3
    assert "passes --course" in shell.ok("mine records.csv --course NONE").err


def test_thresholds_are_exact_and_inclusive(shell):
    found = shell.records(f"itemsets {baskets(*['a'] * 7, *['b'] * 93)} --min-support 0.07 --min-count 1")
    assert found[1] == {"items": ["a"], "count": 7, "support": 0.07}
    file = baskets("a b", "a b", "a b a", "a")
    assert ("a", "b") in sides(shell.records(f"mine {file} --min-count 1 --min-confidence 0.75 --all-rules"))


def test_a_longer_rule_of_equal_confidence_is_dropped_unless_all_rules(shell):
    line = f"mine {baskets(*['a b c', 'a c', 'b', 'd'] * 10)} --max-length 3 --alpha 1"
    assert ("a", "c") in sides(shell.records(line))
    assert ("ab", "c") not in sides(shell.records(line))
    assert ("ab", "c") in sides(shell.records(f"{line} --all-rules"))


def test_every_split_appears_once(shell):
    rules = shell.records(f"mine {baskets('a b c')} --min-count 1 --max-length 3 --max-consequent 2 --all-rules")
    splits = [pair for pair in sides(rules) if len("".join(pair)) == 3]
    assert splits == [("a", "bc"), ("ab", "c"), ("ac", "b"), ("b", "ac"), ("bc", "a"), ("c", "ab")]


def test_too_many_itemsets_are_refused_with_the_remedies(shell):
    file = baskets(*[" ".join(map(str, range(40)))] * 12)
    assert "--max-length" in shell.refusal(f"itemsets {file} --max-length 0")


@pytest.mark.parametrize(
    ("options", "threshold"),
    [
        ("--min-count 20", "--min-count 20"),
        ("--min-support 0.9", "--min-support 0.9"),
        ("--min-confidence 0.9", "--min-confidence 0.9"),
        ("--min-improvement 0.5", "--min-improvement 0.5"),
        ("", "--alpha 0.05"),
        ("--max-length 1", "--max-length"),
    ],
)
def test_an_empty_result_names_the_threshold_that_emptied_it(shell, options, threshold):
    ran = shell.ok(f"mine {baskets(*['a b'] * 12, *['a', 'b'] * 6, *['c'] * 8)} {options} --format csv")
    assert ran.out.startswith("id,view,antecedent,")
    assert len(ran.out.splitlines()) == 1
    assert threshold in ran.err.splitlines()[-1]


def test_a_file_with_only_a_header(shell):
    Path("none.csv").write_text("student,course,term,grade\n")
    ran = shell.ok("mine none.csv")
    assert "grades: 0 rules among 0 students" in ran.out
    assert "--min-count" in ran.err
    assert shell.ok("itemsets none.csv --format csv").out == "items,count,support\n"
    assert shell.records("replay none.csv") == []


@pytest.mark.parametrize(
    ("line", "remedy"),
    [
        ("mine records.csv --min-support 20", "--min-count"),
        ("mine records.csv --min-suport 0.1", "--min-support"),
        ("mine records.csv --min-count many", "--min-count"),
        ("mine records.csv --view marks", "grades"),
        ("mine records.csv --sort size", "lift"),
        ("mine records.csv --top 0", "--top"),
        ("mine records.csv --min-lift nan", "--min-lift"),
        ("mine records.csv --format xlsx", "--output"),
        ("mine records.csv --output rules.txt", ".xlsx"),
        ("mine records.csv --output rules.csv --format json", "--format"),
        ("mine records.csv --output ./records.csv", "would replace"),
        ("mine records.csv --config none.toml", "none.toml"),
        ("mine records.csv --config records.csv", "TOML"),
        ("mine missing.csv", "missing.csv"),
        ("mine", "FILES"),
        ("mien", "mine"),
        ("rules --state missing.db", "replay"),
        ("demo --students 0", "--students"),
    ],
)
def test_bad_usage_gets_one_message(shell, records, line, remedy):
    assert remedy in shell.refusal(line)
    assert [path.name for path in Path().iterdir()] == ["records.csv"]


def test_options_override_the_config_file(shell, records):
    records.rename({"student": "who"}).write_csv("renamed.csv")
    Path("site.toml").write_text('view = "grades"\nmin_count = 99\nalpha = 1\n[column]\nstudent = "who"\n')
    rules = shell.records("mine renamed.csv --config site.toml --min-count 15")
    assert rules == shell.records("mine records.csv --view grades --alpha 1 --min-count 15") != []


@pytest.mark.parametrize(
    ("text", "remedy"),
    [("min_cont = 5", "min_count"), ("view = 3", "grades"), ("port = -1", "--port"), ("format = 'csv'", "'format'")],
)
def test_a_bad_config_key_is_refused(shell, records, text, remedy):
    Path("site.toml").write_text(text)
    assert remedy in shell.refusal("mine records.csv --config site.toml")


def test_one_config_file_serves_every_command(shell, records):
    Path("site.toml").write_text('min_count = "15"\nbatch_size = "500"\nstrength = "strong"\ntitle = "Our campus"')
    shell.ok("replay records.csv --state campus.db --config site.toml")
    assert shell.records("rules --state campus.db --config site.toml") == shell.records(
        "mine records.csv --min-count 15"
    )
    network = "network --state campus.db"
    strong = shell.records(f"{network} --strength strong")
    assert shell.records(f"{network} --config site.toml") == strong != shell.records(network)
    assert "Our campus" in shell.ok("report --state campus.db --config site.toml").out
    Path("site.toml").write_text('allow_host = ["rules.test"]')
    assert "token" in shell.refusal("serve --state missing.db --config site.toml")


def test_help(shell):
    assert shell.ok("--version").out.strip() == version("rulefeed")
    for target, _, _ in COMMANDS:
        name = target.partition(":")[2].replace("_", "-")
        assert f"Example: rulefeed {name}" in shell.ok(f"{name} --help").out
    page = shell.ok("replay --help").out
    assert all(flag(declared.name) in page for declared in (*fields(Settings), *fields(Reading)))


def test_reading_results_does_not_wait_for_numba(shell):
    shell.ok("demo --students 100 --save-records a.csv --state a.db")
    commands = "inspect a.csv", "rules --state a.db", "subscribe --state a.db --until-caught-up"
    script = "import sys, rulefeed.cli as c; assert not any(c.main(each.split()) for each in sys.argv[1:]);"
    subprocess.run([sys.executable, "-c", script + "assert 'numba' not in sys.modules", *commands], check=True)


def test_mining_does_not_wait_for_scipy_and_leaves_the_interpreter_as_it_was(tmp_path):
    (baskets := tmp_path / "baskets.dat").write_text("1 2\n" * 20)
    script = (
        "import gc, sys; from rulefeed.cli import main; before = gc.get_threshold(); assert not main(sys.argv[1:]);"
        "assert 'numba' in sys.modules and 'scipy' not in sys.modules and gc.get_threshold() == before; import scipy"
    )
    subprocess.run([sys.executable, "-c", script, "itemsets", baskets], check=True)
