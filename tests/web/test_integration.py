"""The page in Firefox, and behind nginx as it is configured out of the box."""

import subprocess
import time
from contextlib import suppress
from urllib.parse import urlsplit

import orjson
import pytest
from brokers import free_ports
from browsers import firefox, program
from school import group

NEWCOMERS = group("new", 200, ["NEW101=A"], ["NEW102=A"])
NGINX = """
daemon off; master_process off; pid nginx.pid; error_log stderr;
events {{}}
http {{
  access_log off;
  client_body_temp_path temp; proxy_temp_path temp; fastcgi_temp_path temp; uwsgi_temp_path temp; scgi_temp_path temp;
  server {{ listen 127.0.0.1:{port}; location /rulefeed/ {{ proxy_pass {url}; }} }}
}}
"""


@pytest.fixture
def proxy(client, client_of, tmp_path):
    """A client of nginx, which serves the explorer under /rulefeed/ and buffers what it is not told to pass on."""
    port = free_ports(1)
    (tmp_path / "nginx.conf").write_text(NGINX.format(port=port, url=client.url))
    with subprocess.Popen([program("nginx"), "-e", "stderr", "-p", tmp_path, "-c", "nginx.conf"]) as nginx:
        try:
            proxied = client_of(f"http://127.0.0.1:{port}/rulefeed/")
            while nginx.poll() is None:
                with suppress(ConnectionRefusedError):
                    proxied("/rulefeed/healthz")
                    break
                time.sleep(0.05)
            yield proxied
        finally:
            nginx.terminate()


def checkpoint(stream):
    return next(orjson.loads(line[6:]) for line in stream if b'"op":"checkpoint"' in line)


def test_an_event_stream_passes_through_nginx_as_it_comes(proxy, engine):
    """These batches are too small to fill nginx's buffer, so they would never arrive if it held them back."""
    events = f"{urlsplit(proxy.url).path}api/events?notable=1"
    with proxy.open(events) as stream:
        first = checkpoint(stream)
        engine.apply(NEWCOMERS)
        assert (first["batch"], checkpoint(stream)["batch"]) == (1, 2)
    with proxy.open(events, Last_Event_ID=str(first["seq"])) as stream:
        assert checkpoint(stream)["seq"] == engine.checkpoint.seq


@pytest.mark.filterwarnings("ignore:'telnetlib' is deprecated")
def test_the_page_in_firefox_behind_nginx(proxy, engine, tmp_path):
    with firefox(tmp_path) as browser:

        def find(xpath):
            """It waits for the element, and fails if that never comes."""
            return browser.find_element("xpath", xpath)

        browser.navigate(f"{proxy.url}#rules")
        find("//plotly-chart//*[starts-with(@class, 'point ')]")
        find("//input[@name='q']").send_keys("NEW")
        find("//p[contains(., 'No rule matches')]")
        engine.apply(NEWCOMERS)
        find("//a[. = 'NEW102']").click()
        assert "200 of 200" in find("//section[h2 = 'What leads to it']//tbody").text
        find("//a[. = 'its network']").click()
        assert find("//figure//*[@aria-current]").get_attribute("data-course") == "NEW102"
        find("//a[. = 'Advice']").click()
        find("//textarea[@name='taken']").send_keys("MATH101=C")
        find("//button[. = 'Advise']").click()
        assert find("//h2/a").text == "MATH102"
