"""The bottlenecks: for each course, how many got DFW against what was expected, and what came of it."""

from os import PathLike

import numpy as np
import polars as pl

from rulefeed.advising.catalogue import Catalogue
from rulefeed.engine.findings import fields
from rulefeed.results import display
from rulefeed.results.tables import Ordered, RuleTable

_FIELDS = ("course", "students", "graded", "dfw", "dfw_rate", "expected", "excess", "lost", "later_courses", "offered")
_NAMED = 3  # later courses in a table's cell


def courses(state: str | PathLike[str]) -> "CourseTable":
    """A record for each course of a state, with the one that lost the most students first.

    `expected` is the DFWs that its takers would have had at the campus's rates for their standing, and `excess` how
    many more they had. `lost` is how many of its DFW students never came back, and `later_courses` are those in which
    a weak result in it raises the risk. A count under `min_count` is null.
    """
    return CourseTable(bottlenecks(Catalogue.of(state)))


def bottlenecks(catalogue: Catalogue) -> pl.DataFrame:
    _, term, sums = catalogue.offerings
    # A student who has missed only a summer term, or a term that is still enrolling, has not left.
    settled = catalogue.graded_terms[: 1 - catalogue.terms_a_year]
    by_number = {
        "course": catalogue.names,
        "students": catalogue.takers,
        "graded": catalogue.by_course(sums["graded"] * catalogue.counted),
        "dfw": catalogue.by_course(sums["dfw"] * catalogue.counted),
        "expected": catalogue.by_course(catalogue.expected),
        "lost": catalogue.by_course(sums["left"] * (catalogue.counted & np.isin(term, settled))),
        "offered": catalogue.offered,
    }
    return (
        pl.DataFrame(by_number)[list(catalogue.numbers.values())]
        .with_columns(catalogue.masked("students", "graded", "dfw", "lost"))
        .with_columns(against_expected())
        .join(_later_courses(catalogue), on="course", how="left")
        .with_columns(pl.col("later_courses").fill_null([]))
        .select(_FIELDS)
        .sort(-pl.col("lost"), -pl.col("excess"), -pl.col("students"), "course", nulls_last=True)
    )


def against_expected() -> list[pl.Expr]:
    """The figures that follow from the masked columns `graded` and `dfw`, and from `expected`."""
    return [
        (pl.col("dfw") / pl.col("graded")).alias("dfw_rate"),
        pl.when(pl.col("graded").is_not_null()).then("expected"),
        (pl.col("dfw") - pl.col("expected")).alias("excess"),
    ]


def _later_courses(catalogue: Catalogue) -> pl.DataFrame:
    """By course: those in which a weak result in it raises the risk, with the largest excess first."""
    findings = RuleTable(catalogue.rules(fields.NAME).parts, views=[fields.NAME]).to_polars()
    return findings.filter(kind="earlier").group_by("factor").agg(later_courses="course").rename({"factor": "course"})


class CourseTable(Ordered):
    """A row for each course, with the one that lost the most students first."""

    noun = "course"

    def cells(self, frame: pl.DataFrame) -> display.Cells:
        return CELLS


def _listed(names: list[str]) -> str:
    more = f" and {len(names) - _NAMED} more" if len(names) > _NAMED else ""
    return display.printable(", ".join(names[:_NAMED])) + more


CELLS: display.Cells = {
    "Course": lambda row: display.printable(row["course"]),
    "Never came back": lambda row: "too few" if row["lost"] is None else display.amount(row["lost"]),
    "DFW": lambda row: "too few" if row["dfw"] is None else display.share(row["dfw"], row["graded"]),
    "Expected": lambda row: "" if row["expected"] is None else display.percent(row["expected"] / row["graded"]),
    "Excess": lambda row: "" if row["excess"] is None else f"{round(row['excess']):+,}",
    "Later courses": lambda row: _listed(row["later_courses"]),
}
