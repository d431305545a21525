import pytest

from rulefeed.demo.campus import campus


@pytest.fixture
def records(shell):
    """A small campus, saved as records.csv."""
    frame = campus(600, programmes=3, terms=6).drop("programme")
    frame.write_csv("records.csv")
    return frame
