"""Tables of baskets: a column for each item, as in mlxtend; a column of lists; or a cell or a row for each item."""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any

import numpy as np
import polars as pl

from rulefeed.connectors.columns.layout import header_score, named_columns
from rulefeed.connectors.feedback.notices import log
from rulefeed.connectors.formats import basket_text, baskets
from rulefeed.connectors.formats.baskets import ItemBaskets
from rulefeed.connectors.formats.table import Encoded, distinct_names, encode_series
from rulefeed.connectors.reading import Reading
from rulefeed.engine.errors import InputError
from rulefeed.engine.kernels.arrays import Longs

SHAPES = ("baskets", "one-hot")
"""The input formats that say how a table holds baskets, whatever kind of file or frame holds the table."""

_HELD = dict.fromkeys(["true", "t", "yes", "y", "x"], 1) | dict.fromkeys(
    ["false", "f", "no", "n", "?", "na", "nan", ""], 0
)


def read(frame: Any, reading: Reading) -> ItemBaskets:
    """The baskets of a polars or pandas frame, in the shape that `input_format` names."""
    columns = _columns(frame, reading)
    if reading.input_format == "baskets":
        return _by_row(columns)
    if len(columns) < 2 or _is_headless(columns):
        raise InputError("A one-hot table needs a header that names each column's item. Check it, and --delimiter.")
    holders = [_holders(column, reading.absent) for column in columns]
    first = columns[0].alias("")
    skipped = int(_is_index(columns[0]) or (holders[0] is None and first.n_unique() == len(first)))
    return _one_hot(columns, holders, skipped)


def recognised(frame: Any, reading: Reading) -> ItemBaskets | None:
    """The baskets of a table that can be nothing else.

    It has one column of lists, or columns named for a basket and its item, or only zeros and ones.
    """
    columns = _columns(frame, reading)
    if not columns or not len(columns[0]):
        return None
    if sum(map(_holds_lists, columns)) == 1 or basket_text.pair_columns([column.name for column in columns]):
        return _by_row(columns)
    holders, skipped = [_holders(column, reading.absent) for column in columns], int(_is_index(columns[0]))
    if len(columns) - skipped < 2 or _is_headless(columns) or any(rows is None for rows in holders[skipped:]):
        return None
    log.info("Reading a basket a row, with a column for each of %s items.", f"{len(columns) - skipped:,}")
    return _one_hot(columns, holders, skipped)


def one_hot_matrix(source: Any, reading: Reading) -> ItemBaskets | None:
    """The baskets of rows of zeros and ones, whose items are the numbers of the columns; or `None` for other input."""
    is_matrix = isinstance(source, np.ndarray) and source.ndim == 2 and source.dtype.kind in "biuf"
    is_binary = is_matrix and (source.dtype == bool or (source.shape[1] > 2 and np.isin(source, (0, 1)).all()))
    is_rows = is_matrix or (isinstance(source, list | tuple) and all(map(baskets.is_collection, source[:1])))
    if not (is_binary or (is_rows and reading.input_format == "one-hot")):
        return None
    try:
        matrix = np.array(source, float, ndmin=2)
    except (TypeError, ValueError):
        raise InputError("One-hot rows are equally long, and hold 1 and 0, or True and False.") from None
    columns = [pl.Series(str(place), column) for place, column in enumerate(matrix.T)]
    return _one_hot(columns, list(map(_holders, columns)))


def remedy(frame: Any, reading: Reading) -> str:
    """The option that would read a table as baskets, for one that could not be read as records."""
    columns = _columns(frame, reading)
    if len(columns) == 1 and " " in columns[0].name:
        return "If each line is a basket with spaces between its items: --input-format dat"
    if len(columns) > 2 and len(columns[0]) and 2 * sum(_holders(each) is not None for each in columns) > len(columns):
        return "If each column is an item, held or not: --input-format one-hot"
    header = [column.name for column in columns]
    if header_score(header, reading) > 1:
        return ""
    if len(columns) > 1 and len(columns[0]) and all(map(_holds_counts, columns[1:])):
        return "If each column counts an item, write 1 for every count, and use --input-format one-hot"
    return f"{basket_text.item_rows_remedy(header)}\nIf each row is a whole basket: --input-format baskets".lstrip()


def _columns(frame: Any, reading: Reading) -> list[pl.Series]:
    """Those that are not ignored. A pandas index only labels the baskets, and is left out."""
    columns = list(_from_pandas(frame)) if hasattr(frame, "iloc") else frame.lazy().collect().get_columns()
    names, ignored = [column.name for column in columns], set[str]()
    for name in reading.ignore:
        if not (found := named_columns(name, names)):
            raise InputError(f"--ignore names a column that is not there: {name!r}.")
        ignored.update(found)
    return [column for column in columns if column.name not in ignored]


def _from_pandas(frame: Any) -> Iterator[pl.Series]:
    """A sparse column is made dense. An item of a pivoted table is named by the last level of its heading."""
    for place, name in enumerate(distinct_names(list(map(str, frame.columns.get_level_values(-1))))):
        column = frame.iloc[:, place]
        if (values := column.to_numpy()).dtype.kind in "biuf":
            yield pl.Series(name, values, nan_to_null=True)
            continue
        cells = column.to_numpy(object, na_value=None).tolist()
        if any(map(baskets.is_collection, cells[:100])):
            lists = [list(map(baskets.item_name, cell)) if baskets.is_collection(cell) else None for cell in cells]
            yield pl.Series(name, lists, pl.List(pl.String))
        else:
            yield pl.Series(name, [None if cell is None else str(cell) for cell in cells], pl.String)


def _by_row(columns: list[pl.Series]) -> ItemBaskets:
    if lists := [column for column in columns if _holds_lists(column)]:
        if len(lists) > 1:
            raise InputError("Several columns hold lists. Leave out all but one with --ignore.")
        return baskets.from_series(lists[0])
    if pair := basket_text.pair_columns([column.name for column in columns]):
        return basket_text.from_pairs(*(columns[place] for place in pair))
    if (place := basket_text.list_column([column.name for column in columns])) is not None:
        return basket_text.from_written_lists(columns[place].cast(pl.String).fill_null("").to_list())
    rows = basket_text.item_cells([column.name for column in columns], pl.DataFrame(columns).rows())
    return baskets.from_lists(rows).renamed(basket_text.tidy)


def _one_hot(columns: list[pl.Series], holders: list[Longs | None], skipped: int = 0) -> ItemBaskets:
    """`holders` is that of each column. The first `skipped` columns only label the rows."""
    found = []
    for place, (column, rows) in islice(enumerate(zip(columns, holders, strict=True), 1), skipped, None):
        if rows is None:
            raise InputError(
                f"Column {place}, {column.name!r}, holds something other than 1 and 0, true and false, or yes and no. "
                "If it is not an item, leave it out with --ignore. If it counts an item, write 1 for every count."
            )
        found.append(rows)
    basket = np.concatenate(found)
    items = np.arange(len(found), dtype=np.int32).repeat(list(map(len, found)))
    names = [column.name for column in columns[skipped:]]
    return baskets.grouped(basket, Encoded(items, names), len(columns[0]))


def _holders(column: pl.Series, absent: Sequence[str] = ()) -> Longs | None:
    """The rows that have this column's item, or `None` if some cell says neither that they do nor that they do not."""
    if column.dtype.is_nested():
        return None
    if (column.dtype.is_numeric() or column.dtype == pl.Boolean) and not absent and not column.has_nulls():
        held = np.nan_to_num(column.to_numpy().astype(float))
    else:
        codes, values = encode_series(column.alias("").cast(pl.String))  # polars takes a name like ^a$ for a pattern.
        held = np.array([0 if value in absent else _held(value or "") for value in values], float)[codes]
    return np.flatnonzero(held) if ((held == 0) | (held == 1)).all() else None


def _held(cell: str) -> float:
    """1 or 0, if the cell is a way to write one of them."""
    try:
        return _HELD[word] if (word := cell.strip().lower()) in _HELD else float(word)
    except ValueError:
        return np.nan


def _holds_counts(column: pl.Series) -> bool:
    """Whether it has only numbers, under a name that is no number."""
    if column.dtype.is_nested() or column.name.rstrip("_").isdigit():
        return False
    return column.cast(pl.String).replace("", None).drop_nulls().cast(pl.Float64, strict=False).null_count() == 0


def _holds_lists(column: pl.Series) -> bool:
    return isinstance(column.dtype, pl.List | pl.Array)


def _is_index(column: pl.Series) -> bool:
    """pandas and R write the labels of the rows first, under no name."""
    return column.name in ("", "(column 1)", "Unnamed: 0")


def _is_headless(columns: list[pl.Series]) -> bool:
    """Whether the names of the columns are really a first row of data."""
    names = [column.name.rstrip("_").lower() for column in columns if not _is_index(column)]
    return len(set(names)) < len(names) and all(_held(name) in (0, 1) for name in names[1:])
