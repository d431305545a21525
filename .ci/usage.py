"""A user's program, for strict mypy alone. No expression may be `Any`, and each `ignore` must silence an error."""

from typing import assert_type

import polars as pl

import rulefeed

rules = rulefeed.mine("records.csv", view="grades", min_support=0.01)
assert_type(rules.top(5, "lift").to_polars(), pl.DataFrame)
assert_type(rulefeed.itemsets("records.csv", kind="closed")["count"], pl.Series)
assert_type(rulefeed.sequences("records.csv").to_polars(), pl.DataFrame)
assert_type(rulefeed.__version__, str)

with rulefeed.Engine(state="campus.db", views=["grades"]) as engine:
    assert_type(engine, rulefeed.Engine)
    assert_type(engine.apply("events.jsonl").to_polars(), pl.DataFrame)
    assert_type(engine.stats()["students"], int)

rulefeed.mine("records.csv", view=3)  # type: ignore[arg-type]
rulefeed.mien("records.csv")  # type: ignore[attr-defined]
rules.top("five")  # type: ignore[arg-type]
