"""What a newcomer types first: help, its examples, the version and the Tab key."""

import os
import shlex
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

import rulefeed
from rulefeed.cli import COMMANDS, application

NAMES = [target.partition(":")[2].replace("_", "-") for target, _, _ in COMMANDS]
KEYS = {
    "rulefeed repl\trec\t--batch-s\t5": "replay records.csv --batch-size 5",
    "rulefeed rules --sta\tcam\t": "rules --state campus.db",
    "rulefeed mine --taxo\trec\t": "mine --taxonomy records.csv",
}


def python(*arguments, **options):
    return subprocess.run([sys.executable, *arguments], capture_output=True, text=True, timeout=120, **options)


@pytest.mark.parametrize("name", NAMES)
def test_help_ends_with_an_example_that_parses_when_pasted(name, shell, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    example = shell.ok(f"{name} --help").out.partition("Example: ")[2].replace("\\\n", "").strip()
    assert "\n" not in example
    program, *words = shlex.split(example)
    command, _, _ = application().parse_args(words)
    assert (program, command.__name__) == ("rulefeed", name.replace("-", "_"))


def test_the_version_is_the_projects(shell):
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text("utf-8"))["project"]
    assert shell.ok("--version").out.strip() == rulefeed.__version__ == project["version"]


def test_the_module_runs_as_the_command_and_gives_its_exit_code():
    ran = python("-m", "rulefeed", "mien")
    assert ran.returncode == 2
    assert 'Did you mean "mine"?' in ran.stderr


@pytest.mark.parametrize("flag", ["--help", "--version"])
def test_a_quick_question_imports_nothing_slow(flag):
    ran = python("-X", "importtime", "-m", "rulefeed", flag)
    imported = {line.rpartition("|")[2].strip() for line in ran.stderr.splitlines()}
    assert ran.returncode == 0
    assert imported & {"cyclopts", "numba", "numpy", "polars", "kafka"} == {"cyclopts"}


@pytest.mark.parametrize(
    ("name", "flag", "start"),
    [
        ("bash", "--norc", 'rulefeed() { echo "$@" >>typed; }'),
        ("zsh", "--no-rcs", 'rulefeed() { echo "$@" >>typed; }; autoload -U compinit; compinit -u -D'),
        ("fish", "--no-config", "function rulefeed; echo $argv >>typed; end"),
    ],
    ids=["bash", "zsh", "fish"],
)
def test_tab_completes_commands_options_and_files(name, flag, start, shell, tmp_path):
    if not shutil.which(name):
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{name} is not on PATH.")
    Path("script").write_text(shell.ok(f"--completion {name}").out, "utf-8")
    Path("records.csv").touch()
    Path("campus.db").touch()
    keys = "\n".join([start, "source ./script", *KEYS, "exit\n"])
    environment = os.environ | {"HOME": str(tmp_path), "TERM": "dumb"}
    python("-c", "import pty, sys; pty.spawn(sys.argv[1:])", name, flag, "-i", input=keys, env=environment)
    assert Path("typed").read_text().splitlines() == list(KEYS.values())
