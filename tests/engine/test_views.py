"""What every view must do. A new view passes these by being listed in `VIEWS`."""

import polars as pl
import pytest

import rulefeed
from rulefeed.demo.campus import campus
from rulefeed.engine.views import VIEWS

SETTINGS = {"min_count": 8, "min_support": 0.04, "max_length": 2, "alpha": 0.5, "tolerance": 0}
COUNTS = ["id", "count", "antecedent_count", "consequent_count", "total"]

pytestmark = pytest.mark.parametrize("view", VIEWS)


@pytest.fixture(scope="module")
def rows():
    return campus(900, programmes=2, terms=8).with_columns(half=pl.col("student").str.tail(1).cast(int) % 2)


def counts(table):
    return table.to_polars().select(COUNTS).sort("id")


def mined(rows, view, **settings):
    rules = counts(rulefeed.mine(rows, view=view, **SETTINGS | settings))
    assert len(rules)
    return rules


def test_it_describes_itself(view):
    described = VIEWS[view]
    assert (described.name, bool(described.title)) == (view, True)
    assert described.forward or not described.among_takers


@pytest.mark.parametrize("settings", [{}, {"window": 5, "attributes": "half"}])
def test_batches_in_any_order_give_the_rules_and_their_deltas_add_up_to_them(view, rows, settings, tmp_path):
    shuffled, held = rows.sample(fraction=1, shuffle=True, seed=0), {}
    with rulefeed.Engine(tmp_path / "state.db", view, **SETTINGS | settings) as engine:
        for batch in [shuffled.head(-600), *shuffled.tail(600).iter_slices(150)]:
            for op, id, *four in engine.apply(batch).to_polars().select("op", *COUNTS).rows():
                assert (held.pop(id, None) is None) == (op == "added")
                held |= {} if op == "removed" else {id: (id, *four)}
        expected = mined(rows, view, **settings)
        assert counts(engine.rules()).equals(expected)
        assert counts(rulefeed.rules(tmp_path / "state.db")).equals(expected)
    assert sorted(held.values()) == expected.rows()


def test_nothing_new_sends_nothing_and_erasures_undo_everything(view, rows, tmp_path):
    def erasures(part):
        return part.select("student", type=pl.lit("erase")).unique()

    leaving = pl.col("student").str.ends_with("7")
    with rulefeed.Engine(tmp_path / "state.db", view, **SETTINGS) as engine:
        engine.apply(rows)
    with rulefeed.Engine(tmp_path / "state.db") as engine:
        assert len(engine.opening) == len(engine.apply([])) == len(engine.apply(rows.tail(300))) == 0
        engine.apply(erasures(rows.filter(leaving)))
        left = counts(engine.rules())
        assert left.equals(mined(rows.filter(~leaving), view))
        removed = engine.apply(erasures(rows)).to_polars()
        assert (sorted(removed["id"]), set(removed["op"])) == (left["id"].to_list(), {"removed"})
        assert len(engine.rules()) == 0


def test_patterns_only_leave_rules_out(view, rows):
    whole = rulefeed.mine(rows, view=view, **SETTINGS).to_polars()
    course = whole["consequent"][0][0][:7]
    kept = whole.filter(pl.col("consequent").list.first().str.starts_with(course))
    assert mined(rows, view, consequents=f"{course}*").equals(kept.select(COUNTS).sort("id"))


@pytest.mark.parametrize("confidence", [0, 0.7])
def test_the_textbook_rules_are_those_that_a_watchlist_gives(view, rows, confidence):
    settings = {"all_rules": True, "max_length": 3, "min_support": 0.1, "min_confidence": confidence}
    listed, watched = (rulefeed.mine(rows, view=view, **SETTINGS | settings, consequents=each) for each in ("", "*"))
    assert len(listed) or VIEWS[view].forward
    assert listed.to_polars().equals(watched.to_polars())
    assert [each._replace(thresholds=None) for each in listed.summaries] == [
        each._replace(thresholds=None) for each in watched.summaries
    ]
