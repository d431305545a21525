"""A small school whose figures can be worked out by hand, served on a free loopback port."""

import os
import shutil
from contextlib import closing
from http.client import HTTPConnection
from urllib.parse import urlsplit

import orjson
import pytest
from playwright.sync_api import expect, sync_playwright
from school import ROWS

import rulefeed
from rulefeed.web.access import Access
from rulefeed.web.server import serving

QUIET = "gpu quic background-networking component-update sync"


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
    chromium = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if not chromium:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("Chromium is not on PATH.")
    expect.set_options(timeout=60_000)
    with sync_playwright() as playwright:
        flags = ["--no-first-run", *(f"--disable-{feature}" for feature in QUIET.split())]
        with playwright.chromium.launch(executable_path=chromium, args=flags) as browser:
            yield browser


@pytest.fixture
def page(browser, client):
    """A tab in which any script error, dialog, or request to another server fails the test."""
    faults = []
    with browser.new_page(base_url=client.url) as page:
        page.set_default_timeout(60_000)
        page.on("pageerror", faults.append)
        page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
        page.on("request", lambda request: request.url.startswith(client.url) or faults.append(request.url))
        yield page
    assert faults == []


@pytest.fixture
def client_of():
    return Client
