"""An input that would unpack past the limit is refused before it fills memory, whatever packs it."""

import bz2
import gzip
import io
import lzma
import os
import sqlite3
import tracemalloc
import zipfile
from pathlib import Path

import polars as pl
import pytest

from rulefeed.connectors.formats import limits

ROWS = b"student,course\n" + b"S1,MATH101\n" * 100_000


def test_a_gzip_of_nine_gigabytes_is_refused_early(shell):
    Path("bomb.csv.gz").write_bytes(gzip.compress(b"S1,MATH101\n" * 1_000_000) * 820)
    tracemalloc.start()
    try:
        message = shell.refusal("mine bomb.csv.gz")
        assert tracemalloc.get_traced_memory()[1] < 2**29
    finally:
        tracemalloc.stop()
    assert "bomb.csv.gz: It unpacks to more than 128 MiB and 200 times its size" in message
    assert "--min-count" not in message


def zipped(data):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/sharedStrings.xml", data)
    return buffer.getvalue()


def parquet(frame):
    frame.write_parquet(buffer := io.BytesIO())
    return buffer.getvalue()


PACKED = {
    "mine a.csv.gz": lambda: gzip.compress(ROWS),
    "mine blank.csv.gz": lambda: gzip.compress(b"student,course" + b"\n" * 30_000),
    "mine a.dat": lambda: gzip.compress(ROWS),
    "sequences a.spmf.gz": lambda: gzip.compress(ROWS),
    "paths a.log.gz": lambda: gzip.compress(ROWS),
    "mine a.xlsx": lambda: zipped(ROWS),
    "mine a.ods": lambda: zipped(ROWS),
    "mine runs.parquet": lambda: parquet(pl.select(student=pl.repeat("S1", 10**6), course=pl.lit("M"))),
    "mine lists.parquet": lambda: parquet(pl.select(items=pl.repeat(1, 10**6).implode())),
    "mine long.parquet": lambda: parquet(pl.DataFrame({"student": ["x" * 10**6], "course": "M"})),
}


@pytest.mark.parametrize("command", PACKED)
def test_every_kind_of_compression_has_the_limit(shell, monkeypatch, command):
    monkeypatch.setattr(limits, "FREE_BYTES", 2**16)
    Path(command.split()[1]).write_bytes(PACKED[command]())
    assert "the limit for a compressed file" in shell.refusal(command)


def test_a_small_file_may_shrink_any_number_of_times(read):
    assert set(read(gzip.compress(ROWS), "student course", name="a.csv.gz")) == {("S1", "MATH101")}


def test_a_zip_that_understates_its_size_is_damaged(read):
    honest = zipped(ROWS)
    lying = honest.replace(len(ROWS).to_bytes(4, "little"), (100).to_bytes(4, "little"))
    with pytest.raises(zipfile.BadZipFile):
        limits.checked_zip(lying)
    assert "damaged" in read.refusal(lying, name="a.xlsx")


def test_a_plain_file_and_standard_input_have_a_limit_too(shell, monkeypatch):
    Path("huge.csv").touch()
    os.truncate("huge.csv", 5 * 2**30)
    assert "huge.csv: It holds more than 4 GiB" in shell.refusal("mine huge.csv")
    monkeypatch.setattr(limits, "MAX_BYTES", 1000)
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(ROWS)))
    assert "the limit for one file" in shell.refusal("mine -")


def test_running_out_of_memory_while_reading_blames_the_file(shell, monkeypatch):
    monkeypatch.setattr(limits, "gunzip", lambda _: bytes(2**62))
    Path("a.csv.gz").write_bytes(gzip.compress(b"x"))
    assert "a.csv.gz: It does not fit in memory" in (message := shell.refusal("mine a.csv.gz"))
    assert "--min-count" not in message


@pytest.mark.parametrize(
    ("program", "compress"),
    [("bzip2", bz2.compress), ("xz", lzma.compress), ("gzip", lambda data: gzip.compress(gzip.compress(data)))],
)
@pytest.mark.parametrize("command", ["mine", "paths"])
def test_other_compression_is_named_and_never_unpacked(shell, command, program, compress):
    Path("packed").write_bytes(compress(ROWS[:100]))
    assert f"compressed with {program}" in shell.refusal(f"{command} packed")


@pytest.mark.parametrize("command", ["mine", "inspect", "replay", "sequences", "paths"])
def test_a_state_or_another_database_is_named(shell, command):
    Path("in.csv").write_bytes(ROWS[:26])
    shell.ok("replay in.csv --state campus.db --view courses")
    assert "campus.db: It is a rulefeed state" in shell.refusal(f"{command} campus.db")
    sqlite3.connect("other.db").execute("CREATE TABLE grades (student)").connection.close()
    assert "--database sqlite:///FILE" in shell.refusal(f"{command} other.db")
