"""Frames written to a database's tables, in one transaction.

A table that is there keeps its identity, and only its rows are replaced. So its grants and indexes last, and so do the
views on it. Names are quoted by SQLAlchemy, and values never appear in a statement.
"""

from collections.abc import Mapping
from typing import Any

import polars as pl
import sqlalchemy as sql
from sqlalchemy.schema import CreateColumn

from rulefeed.connectors.sql.connection import connected, file_of, parsed
from rulefeed.engine.errors import SettingsError

_ROWS = 20_000  # This many are sent at a time.
_TEXT = sql.Text().with_variant(sql.Unicode(2000), "oracle", "mssql")  # Their TEXT and CLOB cannot be joined on.


def replace_tables(database: str, frames: Mapping[str, pl.DataFrame], schema: str, force: bool) -> None:
    """Make each table hold the rows of its frame. Without `force`, one that looks like somebody else's is refused."""
    url, names = parsed(database), sql.MetaData(schema or None)
    if (file := file_of(url)) is None and url.get_backend_name() == "sqlite" and "uri" not in url.query:
        raise SettingsError("That SQLite database would be in memory, and lost. Name a file: sqlite:///results.db")
    tables = {sql.Table(name, names, *map(_column, frame)): frame for name, frame in frames.items()}
    with connected(url, "The export failed, and no row was changed", " ".join([schema, *frames])) as connection:
        if connection.dialect.name == "sqlite":
            connection.exec_driver_sql("BEGIN IMMEDIATE")  # Python's driver would commit each CREATE by itself.
            if connection.exec_driver_sql("PRAGMA application_id").scalar() == int.from_bytes(b"RFED"):
                raise SettingsError(f"{file} is a rulefeed state. Export to another file.")
        # Oracle and MySQL commit at each change of structure, so all of those come before the first row.
        found = {table: _columns_found(connection, table, force) for table in tables}
        for table, columns in found.items():
            _prepare(connection, table, columns)
        for table, frame in tables.items():
            _fill(connection, table, frame)
        connection.commit()


def _column(values: pl.Series) -> sql.Column[Any]:
    dtype = values.dtype
    if dtype == pl.Boolean:
        return sql.Column(values.name, sql.Boolean)
    if dtype.is_numeric():
        return sql.Column(values.name, sql.BigInteger if dtype.is_integer() else sql.Double)
    return sql.Column(values.name, _TEXT)


def _columns_found(connection: sql.Connection, table: sql.Table, force: bool) -> set[str]:
    """The columns of the table of that name, if there is one."""
    inspector = sql.inspect(connection)
    remedy = "Export under other names with --prefix rulefeed_ or --schema NAME"
    if table.name in inspector.get_view_names(table.schema):
        raise SettingsError(f"The database has a view named {table.name}. {remedy}.")
    if not inspector.has_table(table.name, table.schema):
        return set()
    found = {column["name"].lower() for column in inspector.get_columns(table.name, table.schema)}
    if not force and not _is_earlier_export(found, table):
        raise SettingsError(
            f"The database has a table named {table.name} with other columns, so it is not an earlier export. "
            f"{remedy}, or drop it with --force."
        )
    return found


def _is_earlier_export(found: set[str], table: sql.Table) -> bool:
    """Whether the columns are mostly the same. They can differ a little, by `measures` or by version."""
    shared = found.intersection(table.columns.keys())
    return 2 * len(shared) > min(len(found), len(table.columns)) and len(shared) >= min(len(table.columns), 5)


def _prepare(connection: sql.Connection, table: sql.Table, found: set[str]) -> None:
    if found and not _is_earlier_export(found, table):
        table.drop(connection)
        found = set()
    if not found:
        table.create(connection)
        return
    for column in table.columns:
        if column.name not in found:
            definition = CreateColumn(column).compile(connection)
            connection.exec_driver_sql(f"ALTER TABLE {_quoted(connection, table)} ADD {definition}")


def _fill(connection: sql.Connection, table: sql.Table, frame: pl.DataFrame) -> None:
    numbers = pl.col(pl.Float64, pl.Float32)
    frame = frame.with_columns(pl.when(numbers.is_finite()).then(numbers))  # Few databases have infinity or NaN.
    if connection.dialect.name != "postgresql":
        connection.execute(table.delete())
        for rows in frame.iter_slices(_ROWS):
            connection.execute(table.insert(), rows.to_dicts())
        return
    name, quote = _quoted(connection, table), connection.dialect.identifier_preparer.quote
    connection.exec_driver_sql(f"LOCK TABLE {name} IN EXCLUSIVE MODE")  # Another export waits, and readers do not.
    connection.execute(table.delete())
    cursor: Any = connection.connection.cursor()
    with cursor.copy(f"COPY {name} ({', '.join(map(quote, frame.columns))}) FROM STDIN (FORMAT csv)") as copy:
        for rows in frame.iter_slices(_ROWS):
            copy.write(rows.write_csv(include_header=False, quote_style="non_numeric"))


def _quoted(connection: sql.Connection, table: sql.Table) -> str:
    return connection.dialect.identifier_preparer.format_table(table)
