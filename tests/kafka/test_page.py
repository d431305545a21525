"""The explorer beside the service: from a topic to the page."""

from browsers import chromium, tab
from playwright.sync_api import expect
from school import group

from rulefeed.web.access import Access
from rulefeed.web.server import serving


def test_events_on_a_topic_reach_the_page(site, rows):
    site.send(rows)
    with site.serving():
        site.wait_for(len(rows))
        with serving("campus.db", Access(port=0, token="")) as url, chromium() as browser, tab(browser, url) as page:
            page.goto("/#courses?q=NEW102")
            expect(page.locator("main")).to_contain_text("No course matches")
            site.send(group("new", 40, ["NEW101=A", "NEW102=F"]))
            expect(page.locator("tbody")).to_contain_text("100% 40 of 40")

            page.get_by_role("link", name="Live").click()
            expect(page.locator(".figures")).to_contain_text("Caught up")
            expect(page.locator("#batches")).to_contain_text("NEW102")
