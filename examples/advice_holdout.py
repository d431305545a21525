"""How often advice names a course that the student then takes, beside two baselines.

    python examples/advice_holdout.py                    # the synthetic campus, five suggestions
    python examples/advice_holdout.py studentInfo.csv    # OULAD's seven modules, one suggestion

Each of the last two terms is held out in turn. All three methods learn from the terms before it, advise the students
who have a record in both periods, and choose among the same courses: offered, and not yet passed. A student is a hit if
they take a suggested course in that term. OULAD is by Kuzilek, Hlosta and Zdrahal (2017), Scientific Data 4, 170171.
"""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl

import rulefeed
from rulefeed.advising.catalogue import Catalogue
from rulefeed.demo.campus import campus

FAILING = ("D", "F", "W")


def oulad(student_info: str | Path) -> pl.DataFrame:
    grade = pl.col("final_result").replace_strict({"Distinction": "A", "Pass": "P", "Fail": "F", "Withdrawn": "W"})
    rows = pl.read_csv(student_info, infer_schema=False)
    return rows.select(student="id_student", course="code_module", term="code_presentation", grade=grade).sort("term")


def hit_rates(records: pl.DataFrame, term: str, top: int) -> dict[str, tuple[float, float]]:
    """By method: the share of students with a hit, and the hits per suggestion asked for. Rows are in term order."""
    past = records.head(records["term"].index_of(term))
    future = records.filter(term=term).join(past, on="student", how="semi")
    with TemporaryDirectory() as folder:
        state = Path(folder, "past.db")
        with rulefeed.Engine(state, views=["findings"]) as engine:
            engine.apply(past)
        advice = rulefeed.advise(state, everyone=True, top=top).to_polars()
        catalogue = Catalogue.of(state)
        offered = catalogue.names.filter(catalogue.offered)

    rates, students = {}, future["student"].n_unique()
    for method, suggested in {"rulefeed": advice, **baselines(past, future["student"], offered, top)}.items():
        hits = suggested.join(future, on=["student", "course"], how="semi")
        rates[method] = hits["student"].n_unique() / students, len(hits) / (students * top)
    return rates


def baselines(past: pl.DataFrame, advised: pl.Series, offered: pl.Series, top: int) -> dict[str, pl.DataFrame]:
    """The most taken courses; and those with the largest sum of cosine similarities to the student's own."""
    students, courses = (past[name].unique().sort() for name in ("student", "course"))
    cells = students.search_sorted(past["student"]).to_numpy(), courses.search_sorted(past["course"]).to_numpy()
    took, passed = np.zeros((2, len(students), len(courses)), np.float32)
    took[cells] = 1
    passing = ~past["grade"].is_in(FAILING).to_numpy()
    passed[cells[0][passing], cells[1][passing]] = 1

    together = took.T @ took
    takers = together.diagonal()
    similarity = together / np.sqrt(np.outer(takers, takers))
    np.fill_diagonal(similarity, 0)
    rows = students.search_sorted(advised.unique()).to_numpy()
    is_open = (passed[rows] == 0) & courses.is_in(offered.implode()).to_numpy()

    def best(scores: np.ndarray) -> pl.DataFrame:
        chosen = np.argsort(np.where(is_open, -scores, np.inf), axis=1, kind="stable")[:, :top]
        return pl.DataFrame({"student": students.gather(rows.repeat(top)), "course": courses.gather(chosen.ravel())})

    return {"most popular": best(takers), "item-to-item": best(took[rows] @ similarity)}


if __name__ == "__main__":
    records, top = (oulad(sys.argv[1]), 1) if sys.argv[1:] else (campus(seed=1).drop("programme"), 5)
    for term in records["term"].unique(maintain_order=True)[-2:]:
        for method, (hit_rate, precision) in hit_rates(records, term, top).items():
            print(f"{term:12} {method:13} hit rate at {top}: {hit_rate:6.1%}   precision: {precision:6.1%}")
