"""Shards and groups give the oracle's answer in every view, under random settings.

A job on a cluster takes seconds, so these run the executors' steps in this process. test_cluster.py uses Spark.
"""

import pickle
import random
from itertools import pairwise

import numpy as np
import oracle
import polars as pl
import pytest
from chances import CHOICES, random_event

import rulefeed
from rulefeed.api.keywords import split
from rulefeed.connectors.formats import files
from rulefeed.connectors.formats.delimited import Grid
from rulefeed.connectors.formats.files import Sheet
from rulefeed.connectors.reading import Reading
from rulefeed.demo.campus import campus, planted
from rulefeed.engine.scratch import KINDS, mine_itemsets, mine_rules
from rulefeed.engine.settings import Settings
from rulefeed.engine.views import BASKET_VIEWS, VIEWS
from rulefeed.results.tables import ItemsetTable, RuleTable


def copied(value):
    from pyspark import cloudpickle

    return pickle.loads(cloudpickle.dumps(value))


class InProcess:
    """A `Stage`. As on a cluster, values are copied from step to step and come in any order."""

    def __init__(self, results):
        results = list(results)
        random.Random(len(results)).shuffle(results)
        self._loads, self.notes = [pickle.dumps(load) for load, _ in results], [copied(note) for _, note in results]

    def loads(self):
        return map(pickle.loads, self._loads)

    def each(self, work):
        return InProcess(copied(work)(load) for load in self.loads())

    def regrouped(self, keys, split, work):
        by_key = zip(*map(split, self.loads()), strict=True)
        return InProcess(work(key, list(pieces)) for key, pieces in zip(range(keys), by_key, strict=True))


@pytest.fixture
def spread(monkeypatch):
    """The settings, and one view's source, of a frame that is cut into chunks at random."""
    from rulefeed.connectors.spark import chunks, scans, shards

    monkeypatch.setattr(chunks, "stage", lambda inputs, _: InProcess(inputs[0][1](inputs[0][0])))

    def source(chance, frame, view, until, options):
        cuts = [0, *sorted(chance.sample(range(1, len(frame)), 4)), len(frame)]
        sheets = (Sheet(Grid(frame[a:b], np.arange(b - a), {}), "index") for a, b in pairwise(cuts))
        stretches = [scans.Stretch(scans.Place(0, at, 0, ""), sheet, 0, True) for at, sheet in enumerate(sheets)]
        named, reading = split(options)
        settings = Settings().changed(named)
        parsed = chunks.read([scans.Scan(stretches, iter)], settings, reading, None)
        return settings, next(shards.sources(parsed, (view,), until, settings))

    return source


def case(seed):
    chance = random.Random(seed)
    events = [random_event(chance, "grow", 40) for _ in range(400)]
    options = {name: chance.choice(values) for name, values in CHOICES.items()}
    rows = (pl.json_normalize([event], max_level=0, encoder=None).cast(pl.String) for event in events)
    return chance, events, pl.concat(rows, how="diagonal"), options


@pytest.mark.parametrize("view", BASKET_VIEWS)
def test_rules_equal_the_oracles(spread, view):
    found = 0
    for seed in range(12):
        chance, events, frame, options = case(f"{view}{seed}")
        records = oracle.Records()
        for event in events:
            records.apply(event)
        settings, source = spread(chance, frame, view, None, options)
        rules, _ = mine_rules(source, VIEWS[view].thresholds(settings))
        assert oracle.as_dict(RuleTable([rules])) == oracle.view_rules(records, view, options), seed
        found += len(rules)
    assert found


@pytest.mark.parametrize("view", ["courses", "grades", "ranges", "fuzzy"])
@pytest.mark.parametrize("kind", KINDS)
def test_itemsets_equal_the_local_ones(spread, view, kind):
    found = 0
    for seed in range(4):
        chance, _, frame, options = case(f"{view}{kind}{seed}")
        until = chance.choice([None, oracle.TERMS[1]])
        settings, source = spread(chance, frame, view, until, options)
        itemsets, _ = mine_itemsets(source, VIEWS[view].thresholds(settings, rules=False), kind)
        local = rulefeed.itemsets(frame, view=view, kind=kind, until=until, **options)
        assert ItemsetTable(itemsets).to_polars().equals(local.to_polars()), seed
        found += len(local)
    assert found


def test_findings_equal_the_local_ones(spread):
    planted_campus = campus(1500, programmes=3, terms=8, effects=planted(programmes=3, terms=8))
    cases = [
        (planted_campus, {"attributes": "first_gen,programme", "aliases": "MATH111=MATH101"} | each)
        for each in ({}, {"window": 5})
    ]
    for seed in range(6):
        _, _, frame, options = case(f"findings{seed}")
        cases.append((frame, options | {"min_count": 1, "alpha": 1}))
    kinds = set()
    for frame, options in cases:
        settings, source = spread(random.Random(0), frame, "findings", None, options)
        rules, summary = mine_rules(source, VIEWS["findings"].thresholds(settings))
        local = rulefeed.mine(frame, view="findings", **options)
        assert RuleTable([rules]).to_polars().equals(local.to_polars())
        assert [summary] == local.summaries
        kinds.update(local["kind"])
    assert kinds == {"earlier", "together", "attribute", "shift"}


def test_institutions_with_the_same_ids_are_asked_about_across_chunks(spread):
    rows = [(name, f"S{student}", "C1") for name in ("North", "South") for student in range(200)]
    frame = pl.DataFrame(rows, ["institution", "student", "course"], orient="row")
    with pytest.raises(rulefeed.InputError, match="student=institution"):
        spread(random.Random(0), frame, "courses", None, {})
    _, source = spread(random.Random(0), frame, "courses", None, {"column": "student=institution+student"})
    assert source.pool.students == 400


def test_a_where_that_nothing_passes_is_told(spread, caplog):
    frame = pl.DataFrame({"student": list("abcde"), "course": "C1", "room": "1"})
    spread(random.Random(0), frame, "courses", None, {"where": "room=2"})
    assert "No row passes" in caplog.text


def test_only_a_view_that_needs_an_order_of_terms_asks_for_one(spread):
    frame = pl.DataFrame({"student": list("abcdef"), "course": "C1", "term": ["red", "green"] * 3})
    assert spread(random.Random(0), frame, "courses", None, {})[1].pool.students == 6
    with pytest.raises(rulefeed.InputError):
        spread(random.Random(0), frame, "next", None, {})


def test_a_sequence_column_orders_rows_across_chunks(spread):
    chance = random.Random(0)
    rows = [(f"S{at % 20}", f"C{at % 3}", chance.choice("ABCF"), chance.randrange(4)) for at in range(300)]
    frame, options = pl.DataFrame(rows, ["student", "course", "grade", "n"], orient="row"), {"min_count": 1}
    settings, source = spread(chance, frame, "grades", None, options | {"column": "sequence=n"})
    found = ItemsetTable(mine_itemsets(source, VIEWS["grades"].thresholds(settings, rules=False))[0]).to_polars()
    assert found.equals(rulefeed.itemsets(frame, view="grades", column="sequence=n", **options).to_polars())
    assert not found.equals(rulefeed.itemsets(frame, view="grades", **options).to_polars())


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
@pytest.mark.parametrize("end", ["\n", "\r\n", "\r\r\n", "\r"], ids=repr)
def test_a_csv_files_head_holds_no_row(encoding, end):
    import pyarrow as pa

    from rulefeed.connectors.spark import lines, scans

    text = end.join(["Results", "", "student,course,note", *(f'S{at},C1,"a{end}b"' for at in range(40)), ""])
    cut = pl.DataFrame({"c0": 0, "c1": 0, "c2": text.encode(encoding).split(b"\n")})
    [(_, head)] = lines._head({0: (0, "")}, Reading(), pa.table(cut[:30]).to_batches())
    assert (head == b"") == (end == "\r")
    assert "S0".encode(encoding)[-4:] not in head
    if head:
        start = cut["c2"].bin.contains("S20".encode(encoding)[-3 * len(encoding[4:]) :]).arg_max()
        first = lines._stretch(scans.Place(0, 0, 0, ""), cut[:start, 2:], head, {}, Reading())
        later = lines._stretch(scans.Place(0, 1, 0, ""), cut[start:, 2:], head, {}, Reading())
        whole = files.READERS["csv"](text.encode(encoding), Reading()).grid
        assert pl.concat([first.sheet.grid.frame, later.sheet.grid.frame]).equals(whole.frame)
        assert [*first.sheet.grid.lines, *later.sheet.grid.lines + first.size] == [*whole.lines]


def test_the_limit_on_itemsets_counts_all_groups(spread):
    chance, _, frame, _ = case(0)
    options = {"min_count": 1, "max_length": 3}
    most = len(rulefeed.itemsets(frame, **options))
    settings, source = spread(chance, frame, "courses", None, options | {"max_itemsets": most - 1})
    for mine in (mine_itemsets, mine_rules):
        with pytest.raises(rulefeed.LimitError, match="max_itemsets"):
            mine(source, VIEWS["courses"].thresholds(settings))


def test_a_type_column_means_one_thing_in_all_chunks(spread):
    frame = pl.DataFrame({"student": list("abcde"), "course": "C1", "room": "1", "type": ["drop", *["lab"] * 4]})
    with pytest.raises(rulefeed.InputError, match="--column type="):
        spread(random.Random(0), frame, "courses", None, {})
