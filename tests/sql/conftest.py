"""An empty database of each kind, named by the environment."""

import polars as pl
import pytest
import sqlalchemy
from postgres import postgres  # noqa: F401


class Database:
    def __init__(self, url):
        self.url = url
        driven = url.replace("postgresql:", "postgresql+psycopg:")
        self._engine = sqlalchemy.create_engine(driven, poolclass=sqlalchemy.NullPool)

    def run(self, statement):
        with self._engine.begin() as connection:
            result = connection.execution_options(no_parameters=True).exec_driver_sql(statement)
            return list(map(tuple, result)) if result.returns_rows else []

    def put(self, name, frame: pl.DataFrame):
        frame.to_pandas().to_sql(name, self._engine, index=False)

    def tables(self):
        return set(sqlalchemy.inspect(self._engine).get_table_names())


@pytest.fixture(params=["sqlite", "postgresql"])
def database(request, shell, monkeypatch, tmp_path):
    url = f"sqlite:///{tmp_path}/sis.db"
    if request.param == "postgresql":
        server = request.getfixturevalue("postgres")
        url = server.url(server.new_database())
    monkeypatch.setenv("RULEFEED_DATABASE", url)
    return Database(url)
