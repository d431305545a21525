"""Commands that run in this process, in an empty folder; and data that may be found beside the repository."""

import json
import shlex
from pathlib import Path
from typing import NamedTuple

import orjson
import pytest

from rulefeed.cli import main

BESIDE = Path(__file__).resolve().parents[2] / "shared"


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    """With `--dist loadgroup`, the tests that share a broker, a cluster or a browser go to one process."""
    for item in items if config.pluginmanager.hasplugin("xdist") else ():
        if item.path.parent.name in ("kafka", "spark", "web"):
            item.add_marker(pytest.mark.xdist_group(item.path.parent.name))


def _folder(name, contents):
    if not (BESIDE / name).is_dir():
        pytest.skip(f"{contents} are not part of the repository, and were not found beside it.")
    return BESIDE / name


@pytest.fixture(scope="session")
def data():
    return _folder("data", "The MIDFIELD, OULAD and FIMI files")


@pytest.fixture(scope="session")
def example():
    """Loads a published worked example by name."""
    folder = _folder("examples", "The published worked examples")
    return lambda name: json.loads((folder / f"{name}.json").read_text())


class Ran(NamedTuple):
    code: int
    out: str
    err: str


class Shell:
    def __init__(self, capsys):
        self._capsys = capsys

    def __call__(self, line):
        code = main(shlex.split(line))
        return Ran(code, *self._capsys.readouterr())

    def ok(self, line):
        ran = self(line)
        assert ran.code == 0, ran.err
        return ran

    def records(self, line):
        return [orjson.loads(row) for row in self.ok(f"{line} --format jsonl").out.splitlines()]

    def refusal(self, line):
        """The one message of a command that exits with 2."""
        ran = self(line)
        assert (ran.code, ran.out) == (2, "")
        assert ran.err.count("Error: ") == 1
        return ran.err


@pytest.fixture
def shell(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Shell(capsys)


@pytest.fixture
def fold():
    def folded(deltas):
        """The rules that these deltas leave, by id. Each delta must make sense where it comes."""
        rules = {}
        for delta in deltas:
            if delta["op"] != "checkpoint":
                assert (delta["id"] in rules) == (delta["op"] != "added")
                rules[delta["id"]] = delta
                if delta["op"] == "removed":
                    del rules[delta["id"]]
        return rules

    return folded
