"""Follows a page of the manual as a reader would: each block in turn, in one folder.

A `sh` or `python` block is run. A `text` block must be part of what has been printed since the last of those began,
whatever the spacing; `...` in it stands for the rest of a line, or on its own for any lines. A command that never ends
is left running, as in another terminal, and is stopped at the end of the page.
"""

import json
import os
import re
import runpy
import shlex
import shutil
import signal
import subprocess
import sys
import time
import tomllib
from contextlib import ExitStack
from functools import cache
from pathlib import Path
from secrets import token_hex

import pytest
from brokers import free_ports

from rulefeed.cli import main

ROOT = Path(__file__).resolve().parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]

EXEMPT_PAGES = {
    "install.md": "Installs.",
    "performance.md": "Benchmarks.",
    "spark.md": "tests/spark runs its blocks, which need Java.",
}
EXEMPT_COMMANDS = {
    r"python3 -m venv ": "An install.",
    r"docker compose ": "An install, of the image.",
    r"deploy/local-kafka start ": "An install, of a broker. The tests' own broker stands in for it.",
    r"python examples/advice_holdout\.py$": "A benchmark, on 50,000 students. The same script is run on OULAD.",
}

BROKER = "localhost:9092"
ENDLESS = {  # and what each prints once it is under way
    r"rulefeed run (?!.*--until-caught-up)": "Following",
    r"rulefeed subscribe (?!.*--until-caught-up)": "seq",
    r"rulefeed serve .*--port": "Open http",
    r"curl -N ": "checkpoint",
}
_TERMINAL = Path("terminal.log")  # what those print
TOOLS = ("cat", "curl", "echo", "head", "sqlite3")
READERS = {"json": json.loads, "toml": tomllib.loads}


def blocks(page):
    """The language and the text of each."""
    return [] if page.name in EXEMPT_PAGES else re.findall(r"(?ms)^```(\w*)\n(.*?)^```$", page.read_text("utf-8"))


def commands(block):
    """Those that are to be run, each on one line but for its here-document."""
    found = re.findall(r"(?ms)^(\S[^\n]*<<'EOF'\n.*?^EOF|\S[^\n]*)$", re.sub(r"\\\n *", "", block))
    bare = (re.sub(r" +# .*", "", command) for command in found)
    return [command for command in bare if not any(re.match(exempt, command) for exempt in EXEMPT_COMMANDS)]


def examples(page):
    return "".join(text for language, text in blocks(page) if language in ("sh", "python"))


def with_examples(*, broker):
    return [page for page in PAGES if examples(page) and (BROKER in examples(page)) == broker]


@cache
def samples(base):
    """A folder with the files that the README makes."""
    (folder := base / "samples").mkdir()
    assert main(["demo", f"--save-records={folder}/records.csv", f"--state={folder}/campus.db"]) == 0
    return folder


def shows(printed, shown):
    def line(text):
        return r"(?:.*\n)*?" if text == "..." else ".*".join(map(re.escape, text.split("..."))) + r"\n"

    def lines(text):
        return [" ".join(each.split()) for each in text.splitlines() if each.strip()]

    return re.search("(?m)^" + "".join(map(line, lines(shown))), "".join(f"{each}\n" for each in lines(printed)))


class Reader:
    """The page's broker, topics and ports are replaced with the test's own."""

    def __init__(self, request, brokers=None):
        self._fixture, self._brokers = request.getfixturevalue, brokers
        self._capfd, self._monkeypatch = map(self._fixture, ("capfd", "monkeypatch"))
        self._own = {"8000": str(free_ports(1)), BROKER: brokers}
        self._names, self._running, self._printed = {}, [], ""
        for name in [name for name in os.environ if name.startswith("RULEFEED_")]:
            self._monkeypatch.delenv(name)
        self._monkeypatch.setenv("no_proxy", "127.0.0.1")
        self._monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
        self._monkeypatch.syspath_prepend(ROOT / "examples")
        self._monkeypatch.chdir(self._fixture("tmp_path"))

    def follow(self, page):
        self._furnish(examples(page))
        steps = [(language, self._localised(text)) for language, text in blocks(page)]
        with ExitStack() as self._stack, _TERMINAL.open("w+", encoding="utf-8", errors="replace") as self._terminal:
            for (language, text), (_, following) in zip(steps, [*steps[1:], ("", "")], strict=False):
                if language == "text":
                    self._await(lambda text=text: shows(self._printed, text), text)
                elif language in READERS:
                    READERS[language](text)
                else:
                    assert language in ("sh", "python"), f"A block of {language!r} would go unchecked."
                    self._listen()
                    self._printed = ""
                    if language == "python":
                        exec(text, self._names)
                    else:
                        self._shell(text, 2 if following.startswith("Error: ") else 0)
            for process in reversed(self._running):
                assert process.poll() is None, f"{process.args} has stopped."
                process.terminate()
                assert process.wait(30) in (0, -signal.SIGTERM)

    def _furnish(self, code):
        """A tutorial makes its own files. Other pages use the README's, or public data under their published names."""
        if "studentInfo.csv" in code:
            for file in self._fixture("data").glob("*.csv*"):
                Path(file.name.removeprefix("oulad_").removesuffix(".gz")).symlink_to(file)
        elif "rulefeed demo --save-records" not in code:
            shutil.copytree(samples(self._fixture("tmp_path_factory").getbasetemp()), ".", dirs_exist_ok=True)

    def _localised(self, text):
        def own(name):
            return self._own.setdefault(name[0], f"{name[0]}-{token_hex(4)}")

        return re.sub(rf"{BROKER}|(?:(?<=--port )|(?<=127\.0\.0\.1:))8000|(?<![\w-])\w+-(?:events|rules)\b", own, text)

    def _shell(self, block, expected):
        codes = [self._run(command) for command in commands(block)]
        self._listen()
        assert codes in ([], [0] * (len(codes) - 1) + [expected]), f"{block}\n{self._printed}"

    def _run(self, command):
        program, *arguments = shlex.split(command.partition("\n")[0])
        for address in re.findall(r"(?:--brokers |https?://)([^\s/]+)", command):
            assert address in (self._brokers, f"127.0.0.1:{self._own['8000']}"), f"{address} is not the test's own."
        if program in TOOLS and not shutil.which(program):
            pytest.skip(f"This page needs {program}.")
        for endless, sign in ENDLESS.items():
            if re.match(endless, command):
                return self._start([program, *arguments], sign)
        if program == "rulefeed":
            assert not {"serve", "--serve"} & set(arguments), "A server needs --port, and a line in ENDLESS."
            return main(arguments)
        if program == "python":
            self._monkeypatch.setattr(sys, "argv", arguments)
            runpy.run_path(str(ROOT / arguments[0]), run_name="__main__")
            return 0
        assert set(re.findall(r"(?:^|; )(\w+)", command.partition("\n")[0])) <= set(TOOLS), f"{command} is unknown."
        return subprocess.run(["bash", "-c", command]).returncode

    def _start(self, arguments, sign):
        self._listen()
        start = len(self._printed)
        with _TERMINAL.open("a") as terminal:
            process = self._stack.enter_context(subprocess.Popen(arguments, stdout=terminal, stderr=terminal))
        self._stack.callback(process.kill)
        self._running.append(process)
        self._await(lambda: sign in self._printed[start:], sign)
        return 0

    def _listen(self):
        out, err = self._capfd.readouterr()
        self._printed += err + out + self._terminal.read()

    def _await(self, condition, wanted):
        """Only a command that is still running can print more."""
        deadline = time.monotonic() + 60
        while self._listen() or not condition():
            alive = self._running and all(process.poll() is None for process in self._running)
            assert alive and time.monotonic() < deadline, f"Expected:\n{wanted}\nPrinted:\n{self._printed[-4000:]}"
            time.sleep(0.05)
