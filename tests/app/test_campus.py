import polars as pl

from rulefeed.demo.campus import campus, prerequisites
from rulefeed.engine.records.terms import ranks


def test_a_seed_fixes_the_campus():
    assert campus(200, seed=1).equals(campus(200, seed=1))
    assert not campus(200, seed=1).equals(campus(200, seed=2))


def test_rows_are_distinct_attempts_in_term_order_with_some_retakes():
    frame = campus(1000)
    assert pl.Series(ranks(frame["term"].to_list(), "")).is_sorted()
    assert frame["term"].n_unique() == 20
    assert frame.select("student", "course", "term").is_unique().all()
    assert 0.01 < frame.select("student", "course").is_duplicated().mean() < 0.2


def test_failing_a_prerequisite_says_more_than_failing_another_course_of_that_term():
    first = campus(8000, programmes=2).unique(["student", "course"], keep="first", maintain_order=True)
    failed = first.with_columns(pl.col("grade").is_in(["D", "F", "W"])).pivot("course", index="student", values="grade")
    assert ("MATH111", "MATH112") in prerequisites(2)
    assert ("MATH101", "MATH112") not in prerequisites(2)
    assert failed.filter("MATH111")["MATH112"].mean() > failed.filter("MATH101")["MATH112"].mean() + 0.08
