"""A PostgreSQL server of the tests' own, on a free port. Import the `postgres` fixture into a test or a conftest."""

import os
import shutil
import socket
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path
from secrets import token_hex

import pytest

USER, PASSWORD = "registrar", "correct-horse-7"


def programs():
    """The folder with `initdb` and `pg_ctl`, if there is one. Debian keeps it off the PATH."""
    found = shutil.which("initdb") or max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None)
    return found and Path(found).resolve().parent


class Postgres:
    """Its one user is a superuser. It asks for a password, and its log is detailed enough for Debezium."""

    host, user, password = "127.0.0.1", USER, PASSWORD

    def __init__(self, folder):
        self._folder = folder
        self._account = "postgres" if os.geteuid() == 0 else None  # The server refuses to run as root.
        with socket.create_server((self.host, 0)) as free:
            self.port = free.getsockname()[1]
        if self._account:
            shutil.chown(folder, self._account)
        (folder / "password").write_text(PASSWORD)
        login = f"--username={USER}", "--pwfile=password", "--auth=scram-sha-256"
        self._run("initdb", "data", *login, "--encoding=UTF8", "--locale=C", "--no-sync")
        settings = {"listen_addresses": self.host, "port": self.port, "unix_socket_directories": ""}
        settings |= {"wal_level": "logical", "fsync": "off"}
        with (folder / "data" / "postgresql.conf").open("a") as file:
            file.writelines(f"{name} = '{value}'\n" for name, value in settings.items())

    def start(self):
        self._run("pg_ctl", "start", "--pgdata=data", "--log=log", "--wait")

    def stop(self):
        self._run("pg_ctl", "stop", "--pgdata=data", "--mode=immediate", "--wait")

    def url(self, database="postgres"):
        return f"postgresql://{USER}:{PASSWORD}@{self.host}:{self.port}/{database}"

    def new_database(self):
        """The name of an empty one."""
        self.sql(f"CREATE DATABASE {(name := 'test_' + token_hex(4))}")
        return name

    def sql(self, script, database="postgres"):
        """Run statements as `psql` would from a file. Gives the lines that they print, with | between columns."""
        quiet = "--no-psqlrc", "--quiet", "--tuples-only", "--no-align", "--set=ON_ERROR_STOP=1"
        return self._run("psql", *quiet, self.url(database), given=script).splitlines()

    def _run(self, program, *arguments, given=""):
        command = [programs() / program, *arguments]
        done = subprocess.run(
            command, input=given, capture_output=True, encoding="utf-8", cwd=self._folder, user=self._account
        )
        assert done.returncode == 0, done.stderr
        return done.stdout


@contextmanager
def running():
    with tempfile.TemporaryDirectory() as folder:  # Under root, pytest's own folders are closed to the server.
        server = Postgres(Path(folder))
        server.start()
        try:
            yield server
        finally:
            server.stop()


@pytest.fixture(scope="session")
def postgres():
    if not programs():
        (pytest.fail if os.environ.get("CI") else pytest.skip)("PostgreSQL's server is not installed.")
    with running() as server:
        yield server
