"""Live batches on a campus: exact with both cores at work, and with few rescans."""

import oracle
import polars as pl
import pytest

import rulefeed
from rulefeed.demo.campus import campus


@pytest.fixture(scope="module")
def rows():
    return campus(4000, programmes=3, terms=10).drop("programme")


@pytest.mark.parametrize("settings", [{"all_rules": True, "min_count": 25}, {}])
def test_a_term_in_small_batches_and_then_half_of_it_erased(rows, settings):
    settings = {"min_support": 0, "min_count": 20, **settings}
    history, live = rows.head(-6000), rows.tail(6000).sample(fraction=1, shuffle=True, seed=0)
    views, sent = ["grades", "outcomes"], {}

    def fold(deltas):
        for id, op, *counts in deltas.to_polars().select("id", "op", pl.selectors.contains("count"), "total").rows():
            sent[id] = op != "removed" and counts

    with rulefeed.Engine(views=views, **settings) as engine:
        fold(engine.apply(history))
        for batch in [*live.iter_slices(200), *live.tail(3000).with_columns(type=pl.lit("erase")).iter_slices(1000)]:
            fold(engine.apply(batch))
        rules = engine.rules()
    expected = rulefeed.mine(pl.concat([history, live.head(3000)]), view=views, **settings)
    assert len(expected) > 100
    assert rules.to_polars().equals(expected.to_polars())
    assert {id for id, counts in sent.items() if counts} == set(rules["id"])
    assert not any(oracle.has_moved(oracle.counts(rule), sent[rule.id], 0.02) for rule in rules)


def test_pairs_of_earlier_results_count_the_same_by_bitmaps_and_by_projecting(rows):
    """Only the last item on the left is counted by bitmaps."""
    three, four = (rulefeed.mine(rows, view="outcomes", all_rules=True, min_count=30, max_length=n) for n in (3, 4))
    assert len(three) > len(three.filter(max_length=2)) + 1000
    assert three.to_polars().equals(four.filter(max_length=3).to_polars())


def test_rescans_read_a_small_part_of_the_tree(rows):
    with rulefeed.Engine(views=["grades"], min_support=0, min_count=25, all_rules=True) as engine:
        engine.apply(rows.head(-3000))
        everything = engine.stats()["rescanned_rows"]
        for batch in rows.tail(3000).sample(fraction=1, shuffle=True, seed=0).iter_slices(20):
            engine.apply(batch)
        stats = engine.stats()
    assert 0 < stats["rescanned_rows"] - everything < 0.05 * 150 * everything
    assert stats["pre_large"] > 0


def test_a_batch_that_adds_nothing_causes_no_rescan(rows):
    with rulefeed.Engine(views=["grades"], min_support=0) as engine:
        engine.apply(rows)
        rescans = engine.stats()["rescans"]
        assert len(engine.apply(rows.tail(500))) == 0
        engine.apply([{"type": "erase", "student": student} for student in rows["student"].head(200)])
        assert engine.stats()["rescans"] == rescans


def test_the_pre_large_threshold_is_not_what_is_refused():
    events = [{"student": student, "course": f"C{course}"} for student in range(3) for course in range(14)]
    more = [{"student": 9, "course": f"C{course}"} for course in range(4)]
    settings = {"min_count": 4, "lower_support": 0, "max_length": 0, "max_itemsets": 1000, "all_rules": True}
    with rulefeed.Engine(views=["courses"], **settings) as engine:
        engine.apply(events)
        assert len(engine.apply(more)) == 28
        with pytest.raises(rulefeed.LimitError, match="`min_count`"):
            engine.apply([{"student": 9, "course": f"C{course}"} for course in range(14)])
        assert len(engine.rules()) == 28


def test_an_antecedent_that_falls_as_its_itemset_rises_adds_its_rule_once():
    def enrol(students, course, kind="enrol"):
        return [{"type": kind, "student": student, "course": course} for student in students]

    with rulefeed.Engine(views=["courses"], all_rules=True) as engine:
        engine.apply(enrol(range(100), "A") + enrol(range(91, 151), "B"))
        deltas = engine.apply(enrol(range(81), "A", "drop") + enrol([150], "A"))
        assert [(delta.op, *oracle.key(delta)) for delta in deltas] == [("added", ("A",), ("B",))]
        assert len(engine.rules()) == 1
