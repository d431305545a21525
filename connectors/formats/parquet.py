"""Parquet files."""

import io

import polars as pl
import pyarrow as pa
from pyarrow import parquet

from rulefeed.connectors.formats.limits import check_size
from rulefeed.engine.errors import InputError

_BYTES_PER_VALUE = 2  # The least that a value takes as text: a character and a separator.


def read_parquet(data: bytes) -> pl.DataFrame:
    try:
        check_size(_unpacked_size(data), len(data))
        return pl.read_parquet(io.BytesIO(data))
    except (pa.ArrowException, pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError):
        raise InputError("It is not Parquet, or is cut short. Check --input-format, or export it again.") from None


def _unpacked_size(data: bytes) -> int:
    """From the footer alone. A run of equal values takes next to no room in the file, so values are counted too."""
    footer = parquet.read_metadata(pa.BufferReader(data))
    groups = map(footer.row_group, range(footer.num_row_groups))
    chunks = (group.column(place) for group in groups for place in range(group.num_columns))
    return sum(max(chunk.total_uncompressed_size, _BYTES_PER_VALUE * chunk.num_values) for chunk in chunks)
