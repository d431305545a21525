import pytest

from rulefeed.demo.campus import campus


@pytest.fixture(scope="session")
def events():
    return campus(1500, programmes=3, terms=6).drop("programme").to_dicts()


@pytest.fixture
def path(tmp_path):
    return tmp_path / "campus.db"


@pytest.fixture
def on_disk(path):
    """Gives every byte of the state's files. Opening the lock's file would end the lock."""
    return lambda: b"".join(file.read_bytes() for file in path.parent.iterdir() if not file.name.endswith("-lock"))
