import gzip
from itertools import combinations, product
from pathlib import Path

import numpy as np
import pytest

import rulefeed
from rulefeed.engine.baskets import plain_baskets
from rulefeed.engine.itemsets import condensed
from rulefeed.engine.itemsets.header import Header
from rulefeed.engine.itemsets.listing import Limits
from rulefeed.engine.roles import plain_roles

KINDS = ("closed", "maximal")


def counts(itemsets):
    found = {frozenset(items): count for items, count, _ in itemsets.to_polars().iter_rows()}
    assert len(found) == len(itemsets), "an itemset appears twice"
    return found


def condense(large, kind):
    """The definition, over all the large itemsets."""
    covered = {
        items - {item}
        for items, count in large.items()
        for item in items
        if kind == "maximal" or large.get(items - {item}) == count
    }
    return {items: count for items, count in large.items() if items not in covered}


def plainly(baskets, least, lineage):
    def clash(one, other):
        pairs = [(a, b) for a, b in zip(lineage[one], lineage[other], strict=True) if a and b]
        return bool(pairs) and all(a == b for a, b in pairs)

    large = {}
    for basket in baskets:
        subsets = [frozenset()]
        for item in basket:
            subsets += [some | {item} for some in subsets if not any(clash(item, other) for other in some)]
        for items in subsets[1:]:
            large[items] = large.get(items, 0) + 1
    return {items: count for items, count in large.items() if count >= least}


def random_baskets(chance, items):
    """Some items always come with another, and so are perfect."""
    held = chance.random((chance.integers(1, 200), items)) < chance.random(items) ** chance.uniform(0.2, 2)
    for one, other in chance.integers(0, items, (chance.integers(0, 4), 2)):
        held[:, one] |= held[:, other]
    return [(np.flatnonzero(row) + 1).tolist() for row in held]


def test_random_baskets_against_the_definition(monkeypatch):
    for seed in range(120):
        chance, items = np.random.default_rng(seed), 10
        lists = random_baskets(chance, items - 1)
        lineage = np.cumprod(chance.random((items, 3)) < 0.7, axis=1) * chance.integers(1, 4, (items, 3)) * (seed % 2)
        least, length = int(chance.integers(1, 12)), int(chance.choice([0, 0, 2, 3]))
        starts, codes = np.cumsum([0, *map(len, lists)]), np.array([item for each in lists for item in each], np.int32)
        baskets = plain_baskets(starts, codes - 1, items)
        header = Header(baskets.support(items), plain_roles(items)._replace(lineage=lineage.astype(np.int32)), least)
        large = plainly(lists, least, lineage.tolist())
        # The bitmaps of all baskets, those of each owner, none, and a mixture.
        for kind, (dense, handing) in product(KINDS, [(99, 99), (0, 99), (0, 0), (0, 1)]):
            monkeypatch.setattr(condensed, "DENSE", dense)
            monkeypatch.setattr(condensed, "HANDING", handing)
            limits = Limits(least, length, 10**6)
            members, found = condensed.mine(
                limits, header.shown, baskets, header, header.owners, maximal=kind == "maximal"
            )
            ours = sorted((sorted(filter(None, row)), n) for row, n in zip(members.tolist(), found, strict=True))
            expected = ((sorted(each), count) for each, count in condense(large, kind).items())
            assert ours == sorted(pair for pair in expected if len(pair[0]) <= (length or items)), seed


def test_the_worked_lattice():
    baskets = list(map(list, ["ABCDE", "ABDE", "ACDE", "ACD", "ACD", "BCD", "BCD", "BC", "BC", "BD", "DE", "DE"]))
    maximal = {"BCD": 3, "ABDE": 2, "ACDE": 2}
    closed = {"B": 7, "C": 8, "D": 10, "AD": 5, "BC": 5, "BD": 5, "CD": 6, "DE": 5, "ACD": 4, "ADE": 3, **maximal}
    assert len(rulefeed.itemsets(baskets, min_count=2, max_length=0)) == 25
    for kind, expected in {"closed": closed, "maximal": maximal}.items():
        assert {
            "".join(each.items): each.count for each in rulefeed.itemsets(baskets, min_count=2, kind=kind)
        } == expected


@pytest.mark.parametrize(("name", "count"), [("chess", 2200), ("mushroom", 813), ("retail", 100)])
def test_fimi_files_against_pyfim(data, name, count):
    fim = pytest.importorskip("fim")
    with gzip.open(path := data / "fimi" / f"{name}.dat.gz", "rt") as lines:
        baskets = [line.split() for line in lines]
    for kind in KINDS:
        ours = counts(rulefeed.itemsets(path, kind=kind, min_support=0, min_count=count))
        theirs = {frozenset(items): n for items, n in fim.fpgrowth(baskets, target=kind[0], supp=-count)}
        assert {items: n for items, n in ours.items() if n < len(baskets)} == theirs  # pyfim omits what all hold


@pytest.mark.parametrize("kind", KINDS)
def test_forty_shared_courses_are_one_itemset_with_its_true_count(shell, kind):
    Path("same.dat").write_text((" ".join(map(str, range(40))) + "\n") * 12)
    [found] = shell.records(f"itemsets same.dat --kind {kind}")
    assert (len(found["items"]), found["count"]) == (40, 12)
    assert "max length unlimited" in shell.ok(f"itemsets same.dat --kind {kind}").out
    assert "longer than --max-length 39" in shell.ok(f"itemsets same.dat --kind {kind} --max-length 39").err
    assert "--min-count 13" in shell.ok(f"itemsets same.dat --kind {kind} --min-count 13").err


@pytest.mark.parametrize("kind", KINDS)
def test_too_many_are_refused(kind):
    baskets = list(map(list, combinations(range(40), 39)))
    with pytest.raises(rulefeed.LimitError, match=f"{kind} itemsets.*`min_count`"):
        rulefeed.itemsets(baskets, kind=kind, min_count=20, max_itemsets=10_000)


def test_from_a_state(shell, records):
    shell.ok("replay records.csv --state campus.db --view grades --min-count 20")
    for options in ("--kind closed", "--kind maximal --view grades", "--kind closed --until SP17", "--max-length 2"):
        stored = shell.records(f"itemsets --state campus.db {options}")
        assert stored == shell.records(f"itemsets records.csv --min-count 20 {options}") != []
    for asked, used in [(5, 20), (60, 60)]:
        stored = rulefeed.itemsets(state="campus.db", kind="maximal", min_count=asked)
        assert counts(stored) == counts(rulefeed.itemsets(records, kind="maximal", min_count=used))
    assert "--retakes" in shell.refusal("itemsets --state campus.db --retakes last")
    assert "Fall 2015" in shell.refusal("itemsets --state campus.db --until 1999")
    assert "--state" in shell.refusal("itemsets records.csv --state campus.db")
    assert "--state" in shell.refusal("itemsets")
    assert "maximal" in shell.refusal("itemsets records.csv --kind open")
    assert "no itemsets" in shell.refusal("itemsets records.csv --kind closed --view outcomes")
