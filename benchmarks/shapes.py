"""Inputs of different sizes and shapes, in every format. A file is made once, and kept in `build/inputs`."""

import gzip
import os
import re
import shutil
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np
import polars as pl

import rulefeed
from benchmarks.timing import RULEFEED, process
from benchmarks.workloads import OULAD, campus, oulad_file
from examples.oulad import grade_events
from rulefeed.results.exports import save
from rulefeed.results.workbook import SHEET_ROWS

FOLDER = Path("build/inputs")

# A sheet holds no more. The others make a Python object for each row, which for more rows takes several GB.
_MOST_ROWS = {"xlsx": SHEET_ROWS} | dict.fromkeys(["dicts", "json", "timed.jsonl"], 2_000_000)


@dataclass
class Shape:
    name: str
    generate: Callable[[], pl.DataFrame]  # transcript rows in term order
    settings: dict = field(default_factory=dict)

    @property
    def options(self):
        return [f"--{name.replace('_', '-')}={value}" for name, value in self.settings.items()]

    def rows(self):
        return pl.read_parquet(self.file("parquet"))

    def file(self, form):
        """The path of the input in one of `FORMS`."""
        if not (path := self._path(form)).exists():
            FOLDER.mkdir(parents=True, exist_ok=True)
            partial = path.with_name(f"partial-{os.getpid()}-{path.name}")
            FORMS[form](self, partial)
            partial.rename(path)
        return path

    def keep_state(self, state):
        """Take this for the input's state, in the place of one that older code made."""
        for path in FOLDER.glob(f"{self.name}.*db*"):
            path.unlink()
        state.rename(self._path("db"))

    def holds(self, form):
        return form not in _MOST_ROWS or len(self.rows()) <= _MOST_ROWS[form]

    @cached_property
    def student(self):
        return self.rows()["student"][-1]

    @cached_property
    def terms(self):
        return self.rows()["term"].unique(maintain_order=True).to_list()

    @cached_property
    def pair(self):
        """A much taken course, and one that many take in the term after it."""
        rows = self.rows().with_columns(turn=pl.col("term").rle_id())
        rows = rows.filter(pl.col("student").rank("dense") % (len(rows) // 200_000 + 1) == 0)
        pairs = rows.join(rows.with_columns(pl.col("turn") - 1), on=["student", "turn"], suffix="_later")
        counted = pairs.filter(pl.col("course") != pl.col("course_later")).group_by("course", "course_later").len()
        return counted.sort("len", "course", "course_later").row(-1)[:2]

    def _path(self, form):
        return FOLDER / f"{self.name}.{form}"


def _transcripts(students, courses, attempts, terms):
    """Each student takes different courses, the popular ones more often and in the catalogue's order, more or less."""
    random = np.random.default_rng(2)
    popularity = -np.log(random.permutation(courses) + courses / 5)
    course = np.argsort(-popularity - random.gumbel(size=(students, courses)))[:, :attempts]
    term = np.clip(np.rint((course / courses + random.normal(0, 0.15, course.shape)) * terms), 0, terms - 1).astype(int)
    result = random.normal(0, 0.6, (students, 1)) + random.normal(0, 0.3, courses)[course]
    grade = np.digitize(result + random.normal(0, 0.7, course.shape), [-1.4, -0.9, -0.2, 0.6])
    return (
        pl.DataFrame({"course": course.ravel(), "turn": term.ravel(), "grade": grade.ravel()})
        .with_columns(student=pl.int_range(pl.len()) // attempts)
        .sort("turn", maintain_order=True)
        .select(
            student=pl.format("S{}", pl.col("student") + 100_000),
            course=pl.format("UNIT{}", pl.col("course") + 1000),
            term=pl.format(
                "{} {}", pl.lit(pl.Series(["Spring", "Fall"])).gather(pl.col("turn") % 2), 2000 + pl.col("turn") // 2
            ),
            grade=pl.lit(pl.Series(list("FDCBA"))).gather("grade"),
        )
    )


def _oulad():
    events = grade_events(oulad_file("studentAssessment"), oulad_file("assessments"))
    return events.drop("type", "day").cast(pl.String).sort("term", maintain_order=True)


SHAPES = {
    shape.name: shape
    for shape in [
        Shape("tiny", lambda: _transcripts(20, 8, 5, 4), {"min_count": 3}),
        Shape("campus", campus),
        Shape("tenfold", lambda: campus(500_000)),
        Shape("crowded", lambda: _transcripts(150_000, 12, 6, 8)),
        Shape("long", lambda: _transcripts(5000, 2000, 150, 40)),
        *[Shape("oulad", _oulad, {"scale": "percent"})] * bool(OULAD),
    ]
}
WARM_UP = Shape("warm-up", lambda: campus(2000))


def _uneven(shape, path):
    """A blank line after every thousand, and a separator too many in between, as in a file that was edited by hand."""
    lines = pl.Series(shape.file("csv").read_text().splitlines())
    place = pl.int_range(len(lines), eager=True) % 1000
    path.write_text((lines + place.replace_strict({500: ",\n", 999: "\n\n"}, default="\n")).str.join().item())


def _events(shape, path):
    """Each has a time of its own."""
    time = pl.datetime(2024, 1, 1) + pl.duration(seconds=pl.int_range(pl.len()))
    shape.rows().with_columns(type=pl.lit("grade"), time=time.dt.strftime("%Y-%m-%dT%H:%M:%SZ")).write_ndjson(path)


def _baskets(shape, path):
    baskets = shape.rows().group_by("student", maintain_order=True).agg(pl.col("course").str.join(" "))
    baskets.select("course").write_csv(path, include_header=False)


def _spmf(shape, path):
    rows = shape.rows().with_columns(pl.col("course").rank("dense").cast(pl.String))
    steps = rows.group_by("student", "term", maintain_order=True).agg(pl.col("course").str.join(" ") + " -1 ")
    lines = steps.group_by("student", maintain_order=True).agg(pl.col("course").str.join() + "-2")
    lines.select("course").write_csv(path, include_header=False)


def _clicks(shape):
    """Each student visits the pages of their courses, one a minute."""
    minutes = pl.int_range(pl.len()).over("student") + pl.col("student").rank("dense")
    time = pl.datetime(2024, 1, 1) + pl.duration(minutes=minutes)
    return shape.rows().select(visitor="student", page="/course/" + pl.col("course"), time=time).sort("time")


def _access_log(shape, path):
    stamp = pl.col("time").dt.strftime("%d/%b/%Y:%H:%M:%S +0000")
    line = pl.format('{} - - [{}] "GET {} HTTP/1.1" 200 512 "-" "Mozilla/5.0"', "visitor", stamp, "page")
    _clicks(shape).select(line).write_csv(path, include_header=False, quote_style="never")


def _state(shape, path):
    process([*RULEFEED, "replay", shape.file("parquet"), "--state", path, *shape.options])


def _enrolled(shape, path):
    """The state, after the last term's students have enrolled in the same courses for a year later."""
    shutil.copy(shape.file("db"), path)
    later = re.sub(r"\d{4}", lambda year: str(int(year[0]) + 1), shape.terms[-1])
    with rulefeed.Engine(path) as engine:
        engine.apply(shape.rows().filter(term=shape.terms[-1]).with_columns(term=pl.lit(later), grade=pl.lit("")))


FORMS = {
    "csv": lambda shape, path: shape.rows().write_csv(path),
    "quoted.csv": lambda shape, path: shape.rows().write_csv(path, quote_style="always", line_terminator="\r\n"),
    "uneven.csv": _uneven,
    "csv.gz": lambda shape, path: path.write_bytes(gzip.compress(shape.file("csv").read_bytes(), 1)),
    "tsv": lambda shape, path: shape.rows().write_csv(path, separator="\t"),
    "jsonl": lambda shape, path: shape.rows().write_ndjson(path),
    "timed.jsonl": _events,
    "json": lambda shape, path: shape.rows().write_json(path),
    "parquet": lambda shape, path: shape.generate().write_parquet(path),
    "xlsx": lambda shape, path: save([shape.rows()], path),
    "dat": _baskets,
    "spmf": _spmf,
    "log": _access_log,
    "clicks.csv": lambda shape, path: _clicks(shape).write_csv(path),
    "db": _state,
    "enrolled.db": _enrolled,
}
