"""One transaction on any database that SQLAlchemy knows, with errors that show no password and no record."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import sqlalchemy
from sqlalchemy import URL, Connection, exc

from rulefeed.connectors.sql.addresses import address
from rulefeed.engine.errors import InputError, SettingsError

_CONNECT_SECONDS = 20
_EXAMPLES = "postgresql://user@host/database or sqlite:///file.db"
_ABOUT_VALUES = ("DataError", "IntegrityError", "InternalError")  # The DB-API's errors whose text may quote a row.


def parsed(named: str | None) -> URL:
    """PostgreSQL is always reached through psycopg, for its COPY: that is several times as fast as fetching rows."""
    try:
        url = sqlalchemy.make_url(address(named))
    except SettingsError:
        raise
    except (exc.ArgumentError, ValueError):
        raise SettingsError(f"The database's URL cannot be read. Write it as {_EXAMPLES}.") from None
    if url.password and "@" in f"{url.host}{url.database}":
        raise SettingsError("The database's URL has more than one @. In a password, write it as %40.")
    if url.get_backend_name() in ("postgresql", "postgres"):
        settings = {"connect_timeout": str(_CONNECT_SECONDS), **url.query, "client_encoding": "utf8"}
        return url.set(drivername="postgresql+psycopg", query=settings)
    return url


def file_of(url: URL) -> Path | None:
    """The file of a SQLite database."""
    is_file = url.get_backend_name() == "sqlite" and url.database and "uri" not in url.query
    return Path(str(url.database)) if is_file else None


@contextmanager
def connected(url: URL, failure: str, statement: str = "") -> Iterator[Connection]:
    """What is not committed is rolled back. An error begins with `failure`, and may quote the user's `statement`."""
    try:
        engine = sqlalchemy.create_engine(url, poolclass=sqlalchemy.NullPool, hide_parameters=True)
    except ImportError as error:
        raise SettingsError(f"This database needs the driver {error.name}. Install it with pip.") from None
    except (exc.ArgumentError, ValueError, TypeError):
        raise SettingsError(f"SQLAlchemy cannot use this {url.drivername} URL. Write it as {_EXAMPLES}.") from None
    errors = exc.SQLAlchemyError, engine.dialect.loaded_dbapi.Error
    try:
        connection = engine.connect()
    except (*errors, TypeError) as error:  # A driver raises the last for a parameter that it does not know.
        raise InputError(f"Cannot connect to the database: {_reason(error, url)}") from None
    try:
        yield connection
    except errors as error:
        raise InputError(f"{failure}: {_without_values(_reason(error, url), statement)}") from None
    finally:
        connection.invalidate()  # This closes it. Asking a broken connection to roll back would hide what broke it.
        connection.close()


def _reason(error: Exception, url: URL) -> str:
    """The driver's own first line."""
    cause = getattr(error, "orig", None) or error
    if any(kind.__name__ in _ABOUT_VALUES for kind in type(cause).__mro__):
        return f"{type(cause).__name__}. The database's message is not shown, as it may quote a record."
    line = str(cause).strip().partition("\n")[0]
    return (line.replace(url.password, "***") if url.password else line).rstrip(".") + "."


def _without_values(reason: str, statement: str) -> str:
    """Quoted text with a digit or an @ may be a student's id, unless the user wrote it."""

    def shown(quoted: re.Match[str]) -> str:
        return "'...'" if re.search(r"[\d@]", quoted[2]) and quoted[2].lower() not in statement.lower() else quoted[0]

    return re.sub(r"""(?<!\w)(['"])([^'"]*)\1(?!\w)""", shown, reason)
