"""What happens to a real process: killed, out of disk, or left without a reader."""

import os
import shlex
import signal
import subprocess
import sys
from pathlib import Path

import pytest

resource = pytest.importorskip("resource", reason="These failures are made with POSIX signals and limits.")

REPLAY = "replay records.csv --state campus.db --batch-size 120"
WHOLE_LOG = "subscribe --after 0 --until-caught-up --state"


def start(line, setup="pass", stdout=subprocess.PIPE):
    script = f"import resource, sys, rulefeed.cli; {setup}; sys.exit(rulefeed.cli.main())"
    python = sys.executable, "-B"  # On a full disk, Python would leave bytecode that is cut short.
    return subprocess.Popen([*python, "-c", script, *shlex.split(line)], stdout=stdout, stderr=subprocess.PIPE)


def out_of_disk(line, room):
    process = start(line, f"resource.setrlimit(resource.RLIMIT_FSIZE, ({room}, {room}))")
    message = process.communicate()[1].decode()
    assert process.returncode == 2
    assert "Traceback" not in message
    return message


@pytest.fixture
def undisturbed(shell, records):
    """The deltas of the same replay with no failure. It also compiles what the processes will load."""
    return shell.records(REPLAY.replace("campus.db", "calm.db"))


def finishes_as_if_undisturbed(shell, undisturbed):
    shell.ok("verify --state campus.db")
    assert "Going on" in shell.ok(REPLAY).err
    assert shell.records("rules --state campus.db") == shell.records("mine records.csv")
    log = [record for record in shell.records(f"{WHOLE_LOG} campus.db") if "id" in record]
    assert [delta["seq"] for delta in log] == list(range(1, len(undisturbed) + 1))

    def content(deltas):
        return {(delta["batch"], delta["id"]): delta | {"seq": None} for delta in deltas}

    assert content(log) == content(undisturbed)


def test_killed_three_times_and_run_again(shell, undisturbed):
    for lines in (1, len(undisturbed) // 6, len(undisturbed) // 5):
        with start(f"{REPLAY} --format jsonl") as process:
            for _ in range(lines):
                process.stdout.readline()
            process.kill()
        assert process.returncode == -signal.SIGKILL
    finishes_as_if_undisturbed(shell, undisturbed)


def test_a_full_disk_leaves_the_last_whole_batch(shell, undisturbed):
    assert "space" in out_of_disk(REPLAY, room=600_000)
    finishes_as_if_undisturbed(shell, undisturbed)


@pytest.mark.parametrize("name", ["rules.csv", "rules.parquet", "rules.xlsx"])
def test_a_full_disk_leaves_the_last_export(shell, records, name):
    shell.ok(f"mine records.csv --all-rules --top 5 --output {name}")
    before = Path(name).read_bytes()
    assert f"Cannot write {name}" in out_of_disk(f"mine records.csv --all-rules --output {name}", room=20_000)
    assert Path(name).read_bytes() == before
    assert {path.name for path in Path().iterdir()} == {"records.csv", name}


@pytest.mark.parametrize("form", ["table", "jsonl"])
def test_a_closed_pipe_is_quiet(shell, records, form):
    shell.ok("replay records.csv --state campus.db")
    reading, writing = os.pipe()
    os.close(reading)
    process = start(f"{WHOLE_LOG} campus.db --format {form}", stdout=writing)
    os.close(writing)
    assert process.communicate()[1] == b""
    assert process.returncode == 141
