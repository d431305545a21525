"""Real browsers for the tests of the page."""

import os
import shutil
import subprocess
from contextlib import contextmanager

import pytest
from brokers import free_ports
from playwright.sync_api import expect, sync_playwright

PATIENCE_MS = int(os.environ.get("RULEFEED_TEST_PATIENCE_MS", 60_000))
QUIET = "gpu quic background-networking component-update sync"


def program(*names):
    """The first of these that is installed. Without one, a test is skipped, or under CI fails."""
    path = os.pathsep.join([os.environ["PATH"], "/usr/sbin"])
    if found := next(filter(None, (shutil.which(name, path=path) for name in names)), None):
        return found
    return (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{names[0]} is not on PATH.")


@contextmanager
def chromium():
    path = program("chromium", "chromium-browser", "google-chrome")
    flags = ["--no-first-run", *(f"--disable-{feature}" for feature in QUIET.split())]
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=path, args=flags) as browser:
        yield browser


@contextmanager
def firefox(folder):
    """The distribution's own Firefox, which Playwright cannot drive, through Mozilla's Marionette."""
    from marionette_driver.marionette import Marionette

    port = free_ports(1)
    (profile := folder / "firefox").mkdir()
    offline = 'user_pref("network.dns.disabled", true);'  # or it would call its maker
    (profile / "user.js").write_text(f'user_pref("marionette.port", {port}); {offline}')
    command = [program("firefox-esr", "firefox"), "--marionette", "--headless", "--no-remote", "--profile", profile]
    with subprocess.Popen(command) as process:
        try:
            browser = Marionette(port=port)
            browser.start_session()
            browser.timeout.implicit = PATIENCE_MS / 1000
            yield browser
            browser.delete_session()
        finally:
            process.terminate()


@contextmanager
def tab(browser, url):
    """A tab in which any script error, dialog, or request to another server fails the test."""
    faults = []
    expect.set_options(timeout=PATIENCE_MS)
    with browser.new_context(base_url=url) as context:
        context.set_default_timeout(PATIENCE_MS)
        page = context.new_page()
        page.on("pageerror", faults.append)
        page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
        page.on("request", lambda request: request.url.startswith((url, "data:")) or faults.append(request.url))
        yield page
    assert faults == []


def settled(page):
    """Wait until the page has all its answers."""
    expect(page.locator("#status")).to_contain_text("Live")
    expect(page.locator("main")).not_to_contain_text("Loading…")
    expect(page.locator("[aria-busy=true]")).to_have_count(0)
