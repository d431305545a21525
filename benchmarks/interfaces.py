"""Every command, function, view and format, on every shape of input, varying one thing at a time.

`python -m benchmarks.interfaces [WORD ...]` runs a slice. A word names a table or an input, or is part of a row's name,
as in `commands campus advise`. RULEFEED_OULAD names the folder of OULAD's files, which are left out without it.
"""

import multiprocessing
import shutil
import sys
from collections import deque
from functools import lru_cache, partial
from pathlib import Path
from tempfile import TemporaryDirectory

import polars as pl

import rulefeed
from benchmarks.shapes import FOLDER, SHAPES, WARM_UP
from benchmarks.timing import RULEFEED, best, heading, ms, process, row
from rulefeed.connectors.formats.logs import LogReading, read_clicks
from rulefeed.connectors.formats.plain_sequences import read_plain
from rulefeed.connectors.reading import Reading
from rulefeed.connectors.sources import load
from rulefeed.engine.settings import Settings
from rulefeed.engine.views import VIEWS
from rulefeed.results.exports import WRITERS
from rulefeed.results.tables import Table

LIMIT = 90  # seconds for a cell
PATIENCE = 0.3  # A call is repeated until this many seconds have gone.
TABLE_ROWS = 100_000

COMMANDS = {
    "--help": lambda *_: ["--help"],
    "demo": lambda *_: ["demo"],
    "inspect": lambda shape, _: ["inspect", shape.file("csv"), *(each for each in shape.options if "scale" in each)],
    "mine": lambda shape, _: ["mine", *_records(shape)],
    "itemsets": lambda shape, _: ["itemsets", *_records(shape)],
    "replay": lambda shape, out: ["replay", *_records(shape), "--state", out / "state.db"],
    "sequences": lambda shape, _: ["sequences", *_records(shape)],
    "paths": lambda shape, _: ["paths", shape.file("log")],
    "tree": lambda shape, _: ["tree", *_records(shape), "--target", shape.pair[1]],
    "tune-membership": lambda shape, out: ["tune-membership", *_records(shape), "--output", out / "regions.json"],
    "rules": lambda shape, _: ["rules", *_state(shape)],
    "verify": lambda shape, _: ["verify", *_state(shape)],
    "subscribe": lambda shape, _: ["subscribe", *_state(shape), "--until-caught-up"],
    "history": lambda shape, _: ["history", *_state(shape)],
    "history RULE": lambda shape, _: ["history", " => ".join(shape.pair), "--view=next", *_state(shape)],
    "advise --student": lambda shape, _: ["advise", *_state(shape), "--student", shape.student],
    "advise --all": lambda shape, out: ["advise", *_state(shape), "--all", "--output", out / "advice.csv"],
    "alerts": lambda shape, _: ["alerts", "--state", shape.file("enrolled.db")],
    "backtest": lambda shape, _: ["backtest", *_state(shape)],
    "courses": lambda shape, _: ["courses", *_state(shape)],
    "digest": lambda shape, _: ["digest", *_state(shape), "--since", shape.terms[-2]],
    "export": lambda shape, out: ["export", *_state(shape), "--database", f"sqlite:///{out}/results.db"],
    "network": lambda shape, out: ["network", *_state(shape), "--output", out / "network.svg"],
    "report": lambda shape, out: ["report", *_state(shape), "--output", out / "report.html"],
    "serve": lambda shape, _: ["serve", *_state(shape), "--port=0"],
}
"""Each gives its arguments, for a shape and a folder to write in."""

_WITHOUT_INPUT = ("--help", "demo")


def _records(shape):
    return [shape.file("csv"), *shape.options]


def _state(shape):
    return ["--state", shape.file("db")]


def _on_rows(function, **options):
    return lambda shape, _: partial(function, shape.rows(), **shape.settings, **options)


def _opening(shape, out):
    copy = shutil.copy(shape.file("db"), out)
    return lambda: rulefeed.Engine(copy).close()


@lru_cache(maxsize=1)
def _engine(name, view):
    """An engine in memory that holds the whole of an input. One is kept, for the rows that follow."""
    _engine.cache_clear()
    shape = SHAPES.get(name, WARM_UP)
    engine = rulefeed.Engine(None, view, **shape.settings)
    engine.apply(shape.rows())
    return engine


def _batches(convert, view=None):
    def prepare(shape, _):
        engine, rows = _engine(shape.name, view), shape.rows()
        corrections = rows.sample(15_000, with_replacement=True).with_columns(pl.col("grade").shuffle())
        batches = iter([convert(batch) for batch in corrections.iter_slices(100)])
        return lambda: [engine.apply(next(batches)).to_polars() for _ in range(10)]

    return prepare


@lru_cache(maxsize=1)
def _table(name):
    """Rules, repeated or cut to `TABLE_ROWS`, so that the inputs differ in their items alone."""
    shape = SHAPES.get(name, WARM_UP)
    rules = rulefeed.mine(shape.rows(), view="grades", all_rules=True, min_confidence=0, max_length=2, **shape.settings)
    rows = TABLE_ROWS if name in SHAPES else 100
    [part] = rules.parts
    return type(rules)([part.take(pl.int_range(rows, eager=True).to_numpy() % len(part))])


def _loading(source):
    def prepare(shape, _):
        given = source(shape)
        return None if given is None else partial(load, given, Settings().changed(shape.settings), Reading())

    return prepare


def _file(form):
    return _loading(lambda shape: shape.file(form) if shape.holds(form) else None)


def _clicks(form):
    return lambda shape, _: partial(read_clicks, shape.file(form), LogReading(), Reading())


# Each of these prepares a call, for a shape and a folder to write in. `None` is one that cannot be made.
FUNCTIONS = {
    "mine": _on_rows(rulefeed.mine),
    "itemsets": _on_rows(rulefeed.itemsets),
    "sequences": _on_rows(rulefeed.sequences),
    "paths": lambda shape, _: partial(rulefeed.paths, pl.read_csv(shape.file("clicks.csv"), try_parse_dates=True)),
    "tree": lambda shape, out: _on_rows(rulefeed.tree, target=shape.pair[1])(shape, out),
    "tune_membership": _on_rows(rulefeed.tune_membership),
    "history": lambda shape, _: partial(rulefeed.history, shape.file("db"), " => ".join(shape.pair), view="next"),
    "compare": lambda shape, _: partial(rulefeed.compare, shape.file("db")),
    "advise": lambda shape, _: partial(rulefeed.advise, shape.file("db"), student=shape.student),
    "rules": lambda shape, _: partial(rulefeed.rules, shape.file("db")),
    "alerts": lambda shape, _: partial(rulefeed.alerts, shape.file("enrolled.db")),
    "backtest": lambda shape, _: partial(rulefeed.backtest, shape.file("db")),
    "courses": lambda shape, _: partial(rulefeed.courses, shape.file("db")),
    "digest": lambda shape, _: partial(rulefeed.digest, shape.file("db"), since=shape.terms[-2]),
    "export": lambda shape, out: partial(rulefeed.export, shape.file("db"), database=f"sqlite:///{out}/results.db"),
    "subscribe": lambda shape, _: lambda: deque(rulefeed.subscribe(state=shape.file("db"), until_caught_up=True), 0),
    "Engine(state)": _opening,
    "Engine.apply: 10 × 100 dicts": _batches(pl.DataFrame.to_dicts),
    "Engine.apply: 10 × 100, polars": _batches(pl.DataFrame.clone),
    "Engine.apply: 10 × 100, pandas": _batches(pl.DataFrame.to_pandas),
    "Engine.rules": lambda shape, _: _engine(shape.name, None).rules,
    "Engine.stats": lambda shape, _: _engine(shape.name, None).stats,
    "Engine.attempts": lambda shape, _: _engine(shape.name, None).attempts,
}
BY_VIEW = {
    **{f"{view}: mine": _on_rows(rulefeed.mine, view=view) for view in VIEWS},
    **{f"{view}: 10 × 100 events": _batches(pl.DataFrame.to_dicts, view) for view in VIEWS},
}
INPUTS = {
    **{form: _file(form) for form in ("csv", "quoted.csv", "uneven.csv", "csv.gz", "tsv", "jsonl", "json")},
    **{form: _file(form) for form in ("timed.jsonl", "parquet", "xlsx", "dat")},
    "spmf": lambda shape, _: partial(read_plain, shape.file("spmf"), Reading(), spmf=True),
    **{form: _clicks(form) for form in ("log", "clicks.csv")},
    "polars": _loading(lambda shape: shape.rows()),
    "pandas": _loading(lambda shape: shape.rows().to_pandas()),
    "dicts": _loading(lambda shape: shape.rows().to_dicts() if shape.holds("dicts") else None),
}
OUTPUTS = {
    "to_polars": lambda shape, _: _table(shape.name).to_polars,
    "to_pandas": lambda shape, _: _table(shape.name).to_pandas,
    "to_pandas, flat": lambda shape, _: partial(_table(shape.name).to_pandas, flat=True),
    "rule_items": lambda shape, _: _table(shape.name).rule_items,
    "to_mlxtend": lambda shape, _: _table(shape.name).to_mlxtend,
    "iteration": lambda shape, _: partial(deque, _table(shape.name), 0),
    "repr": lambda shape, _: _table(shape.name).__repr__,
    **{
        f"write: {form}": lambda shape, out, form=form: partial(_table(shape.name).write, out / f"rules.{form}")
        for form in WRITERS
    },
}
TABLES = {
    "commands": ("Commands", COMMANDS, list(SHAPES)),
    "functions": ("Python", FUNCTIONS, list(SHAPES)),
    "views": ("Every view", BY_VIEW, list(SHAPES)),
    "inputs": ("Input formats", INPUTS, list(SHAPES)),
    "outputs": ("Output formats", OUTPUTS, [name for name in SHAPES if name != "tenfold"]),
}
"""Each has a title, its rows, and the inputs of its columns. An output has as many rules whatever the input's size."""


def main(words=()):
    wanted = [word for word in words if word not in (*SHAPES, *TABLES)] or [""]
    FOLDER.mkdir(parents=True, exist_ok=True)
    for table in [name for name in TABLES if name in words] or TABLES:
        title, jobs, shapes = TABLES[table]
        shapes = [name for name in shapes if name in words or SHAPES.keys().isdisjoint(words)]
        if shapes and (names := [name for name in jobs if any(word in name for word in wanted)]):
            # The first column only compiles and loads the kernels.
            _, *columns = (_column(table, names, shape) for shape in [WARM_UP.name, *shapes])
            heading(title, "", *shapes)
            for name, *cells in zip(names, *columns, strict=True):
                row(f"`{name}`", *cells)


def _column(table, names, shape):
    if table == "functions":  # Making the states is no part of a cell's time limit.
        SHAPES.get(shape, WARM_UP).file("enrolled.db")
    return [_cell(table, name, shape) for name in names]


def _cell(table, name, shape):
    with TemporaryDirectory(dir=FOLDER) as out:
        try:
            return _command(name, shape, Path(out)) if table == "commands" else _WORKER.call(table, name, shape, out)
        except TimeoutError:
            return f"over {LIMIT} s"
        except Exception as error:  # One cell is not worth the whole run.
            print(f"{name} on {shape}: {error!r}", file=sys.stderr)
            return "failed"


def _command(name, shape, out):
    if name in _WITHOUT_INPUT and shape != "tiny":
        return "no input"
    arguments = COMMANDS[name](given := SHAPES.get(shape, WARM_UP), out)
    taken, peak = process([*RULEFEED, *arguments], limit=LIMIT, until="Ctrl-C stops" * (name == "serve"))
    if name == "replay":
        given.keep_state(out / "state.db")
    return f"{taken:.1f} s, {peak / 1e9:.2f} GB"


class _Worker:
    """A process that makes the calls, so that one which passes the limit can be stopped."""

    _pool = None

    def call(self, *arguments):
        self._pool = self._pool or multiprocessing.get_context("spawn").Pool(1)
        try:
            return self._pool.apply_async(_call, arguments).get(LIMIT)
        except multiprocessing.TimeoutError:
            self._pool = self._pool.terminate()
            raise TimeoutError from None


_WORKER = _Worker()


def _call(table, name, shape, out):
    call = TABLES[table][1][name](SHAPES.get(shape, WARM_UP), Path(out))
    return ms(best(lambda: _read(call()), PATIENCE)[0]) if call else "too many rows"


def _read(result):
    """A table is made into a frame inside the clock."""
    return result.to_polars() if isinstance(result, Table) else result


if __name__ == "__main__":
    main(sys.argv[1:])
