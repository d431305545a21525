"""A small school whose figures can be worked out by hand, served on a free loopback port."""

from contextlib import closing
from http.client import HTTPConnection
from urllib.parse import urlsplit

import orjson
import pytest
from browsers import chromium, tab
from school import ROWS

import rulefeed
from rulefeed.demo.campus import campus, planted
from rulefeed.web.access import Access
from rulefeed.web.server import serving


class Client:
    def __init__(self, url):
        self.url = url

    def open(self, path, body=None, **headers):
        connection = HTTPConnection(urlsplit(self.url).netloc, timeout=120)
        named = {name.replace("_", "-"): value for name, value in headers.items()}
        connection.request("GET" if body is None else "POST", path, body, {"Connection": "close", **named})
        return closing(connection.getresponse())

    def __call__(self, path, body=None, **headers):
        with self.open(path, body, **headers) as response:
            return response.status, response.read()

    def json(self, path, asked=None):
        status, body = self(path, asked and orjson.dumps(asked))
        assert status == 200, body
        return orjson.loads(body)


@pytest.fixture
def state(tmp_path):
    return tmp_path / "school.db"


@pytest.fixture
def engine(state):
    with rulefeed.Engine(state, case_sensitive=True) as engine:
        engine.apply(ROWS)
        yield engine


@pytest.fixture
def access():
    return Access(port=0, token="")


@pytest.fixture
def client(engine, state, access):
    with serving(state, access) as url:
        yield Client(url)


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def page(browser, client):
    with tab(browser, client.url) as page:
        yield page


@pytest.fixture
def client_of():
    return Client


@pytest.fixture(scope="session")
def campus_state(tmp_path_factory):
    """A campus with planted findings of every kind, and its records."""
    records = campus(4000, programmes=3, terms=8, effects=planted(programmes=3, terms=8)).drop("programme")
    path = tmp_path_factory.mktemp("campus") / "campus.db"
    with rulefeed.Engine(path, ["findings"], attributes="first_gen") as engine:
        engine.apply(records)
    return path, records
