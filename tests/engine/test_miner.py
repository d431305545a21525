"""The miner and the rules, against published examples, the oracle and pyfim."""

import gzip
import random
from fractions import Fraction

import numpy as np
import oracle
import pytest

import rulefeed
from rulefeed.engine.baskets import plain_baskets
from rulefeed.engine.itemsets import miner
from rulefeed.engine.itemsets.header import Header
from rulefeed.engine.roles import plain_roles


def itemsets(baskets, **settings):
    frame = rulefeed.itemsets(baskets, min_support=0, **settings).to_polars()
    found = {frozenset(items): count for items, count in frame.select("items", "count").iter_rows()}
    assert len(found) == len(frame)
    return found


@pytest.mark.parametrize("name", ["apriori-four-transactions", "fp-tree-five-transactions"])
def test_published_itemsets(example, name):
    worked = example(name)
    baskets = [basket["items"] for basket in worked["input"]["transactions"]]
    expected = {frozenset(itemset["items"]): itemset["count"] for itemset in worked["expected"]["itemsets"]}
    assert itemsets(baskets, min_count=worked["parameters"]["min_count"], max_length=0) == expected


def test_a_projection_in_parts_equals_one_made_whole(monkeypatch):
    chance = np.random.default_rng(0)
    sizes = chance.integers(0, 9, 500)
    baskets = plain_baskets(np.append(0, sizes.cumsum()), chance.integers(0, 30, sizes.sum(), np.int32), 31)
    header = Header(baskets.support(31), plain_roles(31), 60)
    assert 0 < len(header) < 30

    def projected():
        ranked, bases = miner.project(baskets, header.rank)
        return [[each.items[a:b].tolist() for a, b in zip(*each[1:], strict=True)] for each in (ranked, bases.paths)]

    whole = projected()
    monkeypatch.setattr(miner, "_MANY", 0)
    for workers in (1, 2, 7):
        monkeypatch.setattr(miner, "WORKERS", workers)
        assert projected() == whole


def test_published_rules(example):
    worked = example("apriori-four-transactions")
    baskets = [basket["items"] for basket in worked["input"]["transactions"]]
    rules = rulefeed.mine(baskets, min_count=2, max_length=0, max_consequent=2, all_rules=True)
    measures = "count", "support", "confidence", "lift"
    assert {oracle.key(rule): [getattr(rule, name) for name in measures] for rule in rules} == {
        (tuple(rule["antecedent"]), tuple(rule["consequent"])): [float(Fraction(rule[name])) for name in measures]
        for rule in worked["expected"]["rules"]
    }


def test_the_published_fp_tree(example):
    worked = example("fp-tree-five-transactions")
    rows = [(item, basket["id"]) for basket in worked["input"]["transactions"] for item in basket["items"]]
    events = [{"student": student, "course": item} for item, student in sorted(rows)]  # Ties go by first mention.
    settings = {"min_count": 3, "lower_support": 0.6, "case_sensitive": True}
    with rulefeed.Engine(views=["courses"], **settings) as engine:
        engine.apply(events)
        live = engine._core.views["courses"]
        live._mine_afresh(live.view.table.everyone(), live.published(), live=True)
        tree, header = live._mined.itemsets.tree, live._mined.itemsets.header
        names = [engine._core.items.names[item] for item in header.shown]

    def path(node):
        return [*path(tree.nodes.up[node]["parent"]), names[tree.nodes.up[node]["item"]]] if node else []

    expected = worked["expected"]["alphabetical_order"]
    assert list(zip(names, header.counts, strict=True)) == [(row["item"], row["count"]) for row in expected["header"]]
    assert {tuple(path(node)): tree.nodes.records[node]["count"] for node in range(1, len(tree) + 1)} == {
        tuple(node["path"]): node["count"] for node in expected["nodes"]
    }


@pytest.mark.parametrize(("items", "size", "count", "length"), [(12, 9, 40, 0), (300, 8, 2, 0), (150, 14, 3, 4)])
def test_dense_and_sparse_baskets_against_the_oracle(items, size, count, length):
    chance = random.Random(items)
    weights = [1 / (item + 3) for item in range(items)]
    baskets = [set(map(str, chance.choices(range(items), weights, k=size))) for _ in range(700)]
    assert itemsets(baskets, min_count=count, max_length=length) == oracle.itemsets(baskets, count, length)


@pytest.mark.parametrize(
    ("name", "count", "size"), [("chess", 1918, 254_944), ("mushroom", 813, 574_431), ("retail", 9, 240_852)]
)
def test_fimi_files_against_pyfim(data, name, count, size):
    fim = pytest.importorskip("fim", reason="pyfim is in the `peers` dependency group.")
    path = data / "fimi" / f"{name}.dat.gz"
    with gzip.open(path, "rt") as lines:
        baskets = [line.split() for line in lines]

    found = itemsets(path, min_count=count, max_length=0)
    assert len(found) == size
    in_some_only = {items: count for items, count in found.items() if count < len(baskets)}  # as pyfim reports
    assert in_some_only == {frozenset(items): count for items, count in fim.fpgrowth(baskets, supp=-count)}

    rules = rulefeed.mine(path, min_support=0, min_count=count, min_confidence=0.6, max_length=4, all_rules=True)
    theirs = fim.fpgrowth(baskets, target="r", supp=-count, conf=60, zmin=2, zmax=4, mode="o", report="abh")
    assert oracle.as_dict(rules) == {
        (tuple(sorted(left)), (right,)): (*counts, len(baskets)) for right, left, *counts in theirs
    }


def test_too_many_rules_are_refused_although_the_itemsets_fit():
    baskets = [list("abcdefghijkl")] * 10  # Rules of 12 items count double.
    assert len(rulefeed.itemsets(baskets, max_length=0, max_itemsets=10_000)) == 4095
    with pytest.raises(rulefeed.LimitError, match="more than 5,000 candidate rules"):
        rulefeed.mine(baskets, max_length=0, max_itemsets=10_000)
