"""Tables of baskets: a column for each item, as mlxtend has them; a column of lists; or an item in each cell."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import polars as pl

from rulefeed.connectors.columns.layout import header_score, named_columns
from rulefeed.connectors.feedback.notices import log
from rulefeed.connectors.formats import basket_text, baskets
from rulefeed.connectors.formats.baskets import ItemBaskets
from rulefeed.connectors.formats.table import Encoded, distinct_names
from rulefeed.connectors.reading import Reading
from rulefeed.engine.errors import InputError

SHAPES = ("baskets", "one-hot")
"""The input formats that say how a table holds baskets, whatever kind of file or frame holds the table."""

_PRESENT = ["1.0", "true", "t", "yes", "y", "x"]
_ABSENT = ["0.0", "false", "f", "no", "n", "", "?", "na", "nan"]


def read(frame: Any, reading: Reading) -> ItemBaskets:
    """The baskets of a polars or pandas frame, in the shape that `input_format` names."""
    columns = _columns(frame, reading)
    if reading.input_format == "baskets":
        return _by_row(columns)
    absent = [value.strip() for value in reading.absent]
    return _one_hot([column.cast(pl.String).replace(absent, "0") for column in columns] if absent else columns)


def recognised(frame: Any, reading: Reading) -> ItemBaskets | None:
    """The baskets of a table that can be nothing else: it has one column of lists, or only zeros and ones."""
    columns = _columns(frame, reading)
    if not columns or not len(columns[0]):
        return None
    if len(lists := [column for column in columns if _holds_lists(column)]) == 1:
        return baskets.from_series(lists[0])
    items = columns[_is_index(columns[0]) :]
    if len(items) < 2 or _is_headless(columns) or not all(_is_binary(column) for column in items):
        return None
    log.info("Reading a basket a row, with a column for each of %s items.", f"{len(items):,}")
    return _one_hot(columns)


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
    return _one_hot([pl.Series(str(place), column) for place, column in enumerate(matrix.T)], labelled=False)


def remedy(frame: Any, reading: Reading) -> str:
    """The option that would read a table as baskets, for one that could not be read as records."""
    columns = _columns(frame, reading)
    if len(columns) == 1 and " " in columns[0].name:
        return "If each line is a basket with spaces between its items: --input-format dat"
    if len(columns) > 2 and len(columns[0]) and 2 * sum(_is_binary(column) for column in columns) > len(columns):
        return "If each column is an item, held or not: --input-format one-hot"
    is_of_records = header_score((column.name for column in columns), reading) > 1
    return "" if is_of_records else "If each row is a basket of items: --input-format baskets"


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
    if (place := basket_text.list_column([column.name for column in columns])) is not None:
        return basket_text.from_written_lists(columns[place].cast(pl.String).fill_null("").to_list())
    return baskets.from_lists(pl.DataFrame(columns).rows()).renamed(basket_text.tidy)


def _one_hot(columns: list[pl.Series], *, labelled: bool = True) -> ItemBaskets:
    """If the table may be `labelled`, its first column is passed over when it tells the rows apart."""
    if len(columns) < 2 or _is_headless(columns):
        raise InputError("A one-hot table needs a header that names each column's item. Check it, and --delimiter.")
    first = columns[0]
    is_label = labelled and (_is_index(first) or (first.n_unique() == len(first) and not _is_binary(first)))
    items = columns[is_label:]
    for place, column in enumerate(items, is_label + 1):
        if not _is_binary(column):
            raise InputError(
                f"Column {place}, {column.name!r}, holds something other than 1 and 0, true and false, or yes and no. "
                "If it is not an item, leave it out with --ignore. If it counts an item, write 1 for every count."
            )
    holders = [_is_present(column).arg_true().to_numpy() for column in items]
    rows = np.concatenate(holders)
    codes = np.arange(len(items), dtype=np.int32).repeat(list(map(len, holders)))[np.argsort(rows, kind="stable")]
    sizes = np.bincount(rows, minlength=len(first))
    return baskets.from_encoded(sizes, Encoded(codes, [column.name for column in items]))


def _holds_lists(column: pl.Series) -> bool:
    return isinstance(column.dtype, pl.List | pl.Array)


def _is_index(column: pl.Series) -> bool:
    """pandas and R write the labels of the rows first, under no name."""
    return column.name in ("", "(column 1)", "Unnamed: 0")


def _is_headless(columns: list[pl.Series]) -> bool:
    """Whether the names of the columns are really a first row of data."""
    names = [column.name.rstrip("_").lower() for column in columns if not _is_index(column)]
    return len(set(names)) < len(names) and _is_binary(pl.Series(names[1:]))


def _is_binary(column: pl.Series) -> bool:
    is_plain = not (column.dtype.is_nested() or column.dtype in (pl.Object, pl.Binary))
    return is_plain and _is_among(column.unique(), _PRESENT + _ABSENT).all()


def _is_present(column: pl.Series) -> pl.Series:
    distinct = column.unique()
    return column.is_in(distinct.filter(_is_among(distinct, _PRESENT)).implode())


def _is_among(values: pl.Series, words: list[str]) -> pl.Series:
    """A number counts however it is written."""
    text = values.cast(pl.String).fill_null("").str.strip_chars()
    return text.cast(pl.Float64, strict=False).cast(pl.String).fill_null(text).str.to_lowercase().is_in(words)
