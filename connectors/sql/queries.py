"""The rows of a query as a table of text, as an export of them would hold it. They are read whole or not at all."""

import io
from collections.abc import Sequence
from typing import Any

import polars as pl
from sqlalchemy import Connection

from rulefeed.connectors.formats.table import distinct_names
from rulefeed.connectors.sql.connection import connected, file_of, parsed
from rulefeed.engine.errors import InputError

_ROWS = 50_000  # This many are held as Python objects at a time.


def rows_of(database: str, query: str) -> pl.DataFrame:
    """The transaction is never committed, and is read-only where the database has such a mode."""
    url, query = parsed(database), query.strip().rstrip("; \t\r\n")
    if (file := file_of(url)) and not file.is_file():  # SQLite would make an empty one.
        raise InputError(f"The database {file} does not exist. An absolute path takes four slashes: sqlite:////...")
    with connected(url, "It failed, and nothing was applied", query) as connection:
        if connection.dialect.name == "postgresql":
            return _copied(connection, query)
        if connection.dialect.name == "sqlite":
            connection.exec_driver_sql("PRAGMA query_only = ON")
        return _fetched(connection, query)


def _copied(connection: Connection, query: str) -> pl.DataFrame:
    connection.exec_driver_sql("SET TRANSACTION READ ONLY; SET LOCAL DateStyle = ISO")
    cursor: Any = connection.connection.cursor()
    # The query may end in a comment, which the line break closes.
    with cursor.copy(f"COPY ({query}\n) TO STDOUT (FORMAT csv, HEADER)") as rows:
        (text := io.BytesIO()).writelines(rows)
    frame = pl.read_csv(text.getvalue(), has_header=False, infer_schema=False)
    frame.columns = list(distinct_names(frame.row(0)))
    return frame[1:]


def _fetched(connection: Connection, query: str) -> pl.DataFrame:
    # With no parameters, a % or a colon in the query means nothing to the driver.
    result = connection.execution_options(no_parameters=True, stream_results=True).exec_driver_sql(query)
    if not result.returns_rows:
        raise InputError("It gives no table. Write a SELECT.")
    schema = dict.fromkeys(distinct_names(list(result.keys())), pl.String)
    parts = [
        pl.DataFrame(list(map(_texts, zip(*rows, strict=True))), schema, orient="col")
        for rows in result.partitions(_ROWS)
    ]
    return pl.concat([pl.DataFrame(schema=schema), *parts])


def _texts(cells: Sequence[Any]) -> Sequence[str | None]:
    return cells if {str, type(None)}.issuperset(map(type, cells)) else list(map(_text, cells))


def _text(cell: Any) -> str | None:
    if isinstance(cell, float):
        return repr(cell).removesuffix(".0")
    if isinstance(cell, bytes | memoryview):
        return cell.hex()
    return None if cell is None else str(cell)
