"""Frames against plain Python: their order, their names, and the flat form."""

import sqlite3
from contextlib import closing, nullcontext

import numpy as np
import polars as pl
import pytest

import rulefeed
from rulefeed.engine.kernels import jit
from rulefeed.engine.results import Rules
from rulefeed.engine.vocabulary import Vocabulary
from rulefeed.results.ordering import ascending
from rulefeed.results.tables import RuleTable

TEXTBOOK = {"min_count": 1, "min_support": 0, "min_confidence": 0, "all_rules": True}


@pytest.mark.parametrize("seed", range(6))
def test_rows_sort_as_tuples_do(seed):
    chance = np.random.default_rng(seed)
    nearly_equal = 1 + np.arange(4) * np.finfo(float).eps
    floats = chance.choice([-np.inf, -2.5, -0.0, 0.0, np.inf, *nearly_equal, *chance.normal(size=10**seed)], 3000)
    whole = chance.integers(-3, 3, 3000).astype(np.int32)
    ids = chance.choice(np.array([0, 2**63, 2**64 - 4096], np.uint64), 3000) + chance.permutation(3000).astype(
        np.uint64
    )
    keys = list(zip(floats.tolist(), whole.tolist(), ids.tolist(), strict=True))
    assert ascending(floats, whole, ids).tolist() == sorted(range(3000), key=keys.__getitem__)


@pytest.mark.parametrize(("names", "size"), [(12, 9), (60, 9), (900, 6)])
@pytest.mark.parametrize("kind", ["all", "closed"])
def test_itemsets_come_by_count_and_then_by_name(names, size, kind):
    chance = np.random.default_rng(names)
    items = [f"{'é' * (item % 9)}{item}" for item in range(names)]  # Some are too long to lie in a view.
    baskets = [chance.choice(items, size, replace=False).tolist() for _ in range(150)]
    with jit.always_parallel():
        table = rulefeed.itemsets(baskets, kind=kind, min_count=1, min_support=0, max_length=0)
        rows = table.to_polars().select("count", "items").rows()
    assert rows == sorted(((count, sorted(items)) for count, items in rows), key=lambda row: (-row[0], row[1]))
    assert len({tuple(items) for _, items in rows}) == len(table)
    for count, items in rows[::200]:
        assert count == sum(set(items) <= set(basket) for basket in baskets)
    assert table[:300].to_polars().equals(table.to_polars()[:300])


@pytest.mark.parametrize("length", [3, 10])
@pytest.mark.parametrize("cores", [nullcontext, jit.always_parallel])
def test_each_side_is_sorted_and_each_id_is_the_rules_own(length, cores):
    items = ["z", "A", "a course with a long name", "Toán", "b", "twelve bytes", "thirteen byte", "é", "0", "~"]
    with cores():
        rules = rulefeed.mine([items, items[:4]], max_length=length, max_consequent=2, **TEXTBOOK)
        frame = rules.to_polars()
    [part] = rules.parts
    expected = {
        f"{id:016x}": tuple(
            sorted(part.items.names[sign * item] for item in row if sign * item > 0) for sign in (1, -1)
        )
        for id, row in zip(part.ids().tolist(), part.sides.tolist(), strict=True)
    }
    assert {id: (left, right) for id, left, right in frame.select("id", "antecedent", "consequent").rows()} == expected
    assert frame.equals(frame.sort(["lift", "count", "id"], descending=[True, True, False]))


def test_parts_that_number_their_items_apart_make_one_frame():
    one, other = (rulefeed.mine([basket], **TEXTBOOK) for basket in (["a", "b"], ["c", "b"]))
    together = RuleTable([*one.parts, *other.parts]).to_polars()
    assert together.equals(pl.concat([one.to_polars(), other.to_polars()]).sort("id"))


def test_frames_follow_a_vocabulary_that_gains_and_loses_names():
    items = Vocabulary(["m", "a name too long for a view"])

    def antecedent(*names):
        sides = np.array([[*items.numbers(names), -items["m"]]], np.int32)
        return RuleTable([Rules("courses", sides, np.ones((1, 4), np.int32), items)])[0].antecedent

    for new in ("z", "b", "another long name here", "A"):
        assert antecedent(new, items.names[2]) == sorted([new, items.names[2]])
    gone = items["b"]
    items.forget(gone)
    assert antecedent("z", "b", "A") == ["A", "b", "z"]
    assert items["b"] != gone


def test_the_flat_form_goes_into_a_database_and_every_name_can_be_recovered(tmp_path):
    rules = rulefeed.mine([["=A1", "R & D", "b"]], max_length=3, **TEXTBOOK)
    with closing(sqlite3.connect(":memory:")) as database:
        rules.to_pandas(flat=True).to_sql("rules", database, index=False)
        stored = {antecedent for (antecedent,) in database.execute("SELECT antecedent FROM rules")}
    assert stored == {"=A1", "b", '["R & D"]', "=A1 & b", '["=A1","R & D"]', '["R & D","b"]'}
    rules.write(tmp_path / "flat.parquet", flat=True)
    assert pl.read_parquet(tmp_path / "flat.parquet").equals(rules.to_polars(flat=True))
    assert rules.to_polars().schema["antecedent"] == pl.List(pl.String)
