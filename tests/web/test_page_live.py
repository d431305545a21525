"""The page while batches arrive, and while the server does not answer."""

from urllib.parse import urlsplit

from browsers import settled, tab
from playwright.sync_api import expect
from school import group

import rulefeed
from rulefeed.connectors.events.records import to_events
from rulefeed.web.access import Access
from rulefeed.web.server import serving


def newcomers(name, size=200):
    return group(name, size, [f"{name}101=A"], [f"{name}102=A"])


def test_rows_that_are_being_read_stay_until_the_new_are_asked_for(page, engine):
    page.goto("/#courses?sort=students")
    names = page.locator("tbody td > a")
    expect(names.first).to_have_text("MATH101")
    engine.apply(group("more", 1, ["MATH101=A"]))
    expect(page.locator("tbody tr").first).to_contain_text("113")
    expect(page.locator("#offer")).to_be_empty()

    before = names.all_inner_texts()
    engine.apply(newcomers("NEW"))
    offer = page.get_by_role("button", name="Show the new")
    expect(offer).to_be_visible()
    assert names.all_inner_texts() == before
    offer.click()
    expect(names.first).to_have_text("NEW101")

    engine.apply(newcomers("BIG", 300))
    page.get_by_role("button", name="Keep up to date").click()
    expect(names.first).to_have_text("BIG101")
    engine.apply(newcomers("HUGE", 400))
    expect(names.first).to_have_text("HUGE101")


def test_an_empty_list_fills_by_itself(page, engine):
    page.goto("/#rules?q=LATE")
    expect(page.locator("main")).to_contain_text("No rule matches")
    engine.apply(group("late", 50, ["LATE101=A", "LATE102=A"]))
    expect(page.locator("tbody")).to_contain_text("Students who took LATE101 also took LATE102")


def test_live_keeps_its_batches_and_its_term_after_an_old_quiet_correction(page, engine):
    page.goto("/#live")
    expect(page.get_by_role("heading", name="Batch 1")).to_be_visible()
    engine.apply(newcomers("NEW"))
    latest = page.locator("#batches section").first
    expect(latest).to_contain_text("Batch 2")
    expect(latest).to_contain_text("NEW102")

    assert not len(engine.apply(group("able", 1, ["MATH101=A-"])))
    page.reload()
    expect(page.locator("#status")).to_have_text("Live · Spring 2024 · batch 3")
    expect(latest).to_contain_text("Batch 2")

    latest.hover()
    engine.apply(newcomers("MORE"))
    expect(page.get_by_role("button", name="Show the new")).to_be_visible()
    expect(latest).to_contain_text("Batch 2")


def test_a_suspended_view_is_named_on_every_page(page, engine, state):
    engine.close()
    crowded = group("crowded", 12, [f"BIG{number}=A" for number in range(300)])
    with rulefeed.Engine(state, max_itemsets=20_000) as limited:
        limited.commit(to_events(crowded, limited.settings, limited.reading), suspend=True)
        assert "courses" in limited.suspended
    page.goto("/#rules")
    expect(page.locator("main")).to_contain_text("The view courses is suspended")


def test_eight_tabs_all_work_and_outlive_the_first(page, engine):
    tabs = [page, *(page.context.new_page() for _ in range(7))]
    for each in tabs:
        each.goto("/#courses")
        expect(each.locator("tbody")).to_contain_text("MATH101")
    page.close()
    engine.apply(newcomers("NEW"))
    for each in tabs[1:]:
        expect(each.locator("#status")).to_contain_text("batch 2")


def test_a_page_opened_in_an_outage_fills_in_afterwards(browser, engine, state, access):
    with (first := serving(state, access)) as url, tab(browser, url) as page:
        page.goto("/#advice")
        expect(page.locator("#status")).to_contain_text("Live")
        first.__exit__(None, None, None)
        page.get_by_role("link", name="Courses", exact=True).click()
        expect(page.locator("main")).to_contain_text("This will fill in")
        expect(page.locator("#status")).to_contain_text("No answer from the server")
        with serving(state, Access(port=urlsplit(url).port, token="")):
            expect(page.locator("tbody")).to_contain_text("MATH101")
            expect(page.locator("#status")).to_contain_text("Live")


def test_a_page_that_was_busy_itself_does_not_blame_the_server(page):
    page.goto("/#courses")
    settled(page)
    page.evaluate("""() => {
        const status = document.querySelector("#status");
        window.kinds = [];
        new MutationObserver(() => kinds.push(status.className)).observe(status, { attributes: true });
    }""")
    with page.expect_request("**/api/health?after=*"):
        pass
    page.evaluate("for (const end = Date.now() + 4500; Date.now() < end; );")
    with page.expect_response("**/api/health?after=*"):
        pass
    assert page.evaluate("kinds") == []


def test_a_server_that_hangs_is_not_called_live(page):
    page.goto("/#courses")
    expect(page.locator("#status")).to_contain_text("Live")
    page.route("**/api/**", lambda route: None)
    expect(page.locator("#status")).to_contain_text("No answer from the server")
    expect(page.locator("tbody")).to_contain_text("MATH101")
    page.unroute_all(behavior="ignoreErrors")
    expect(page.locator("#status")).to_contain_text("Live")
