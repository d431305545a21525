"""The page, in Chromium."""

import re

from axe_playwright_python.sync_playwright import Axe
from browsers import settled
from playwright.sync_api import expect
from school import MARKUP, group


def advise(page, taken, planned=""):
    page.get_by_label("Courses taken").fill(taken)
    page.get_by_label("Planned courses").fill(planned)
    page.get_by_role("button", name="Advise").click()


def test_search_sort_history_and_a_course(page, engine):
    page.goto("/#rules?sort=lift")
    rows = page.locator("tbody tr")
    expect(page.locator(".bar b")).to_contain_text(f"of {len(engine.rules())} rules")
    expect(page.locator("plotly-chart .point")).to_have_count(len(engine.rules()))

    page.get_by_label("Search").fill("math 102")
    page.get_by_label("Kind").select_option("outcomes")
    found = engine.rules("outcomes").filter(course="MATH102")
    lifts = rows.locator("td:last-child")
    by_lift, by_confidence = ([f"{rule.lift:.2f}×" for rule in found.sort(by)] for by in ("lift", "confidence"))
    assert by_lift != by_confidence
    expect(lifts).to_have_text(by_lift)
    page.get_by_role("button", name="Confidence").press("Enter")
    expect(lifts).to_have_text(by_confidence)
    page.keyboard.press("Enter")
    expect(lifts).to_have_text(by_confidence[::-1])

    rows.filter(has_text="got C in MATH101").get_by_role("link", name="History").click()
    expect(rows.filter(has_text="Fall 2023")).to_contain_text("75% 30 of 40")
    page.go_back()
    expect(page.get_by_label("Search")).to_have_value("math 102")

    page.get_by_role("link", name="MATH102").first.click()
    expect(page.locator("h1")).to_have_text("MATH102")
    expect(page.locator("section", has_text="What leads to it")).to_contain_text("112 of 112")


def test_a_mistyped_course_gets_the_near_name_and_one_with_no_finding_its_risk_by_standing(page):
    page.goto("/#course?name=MTAH102")
    expect(page.get_by_role("alert")).to_contain_text("Did you mean MATH102?")
    page.goto("/#course?name=ART101")
    expect(page.locator("main")).to_contain_text("No factor stands out")
    expect(page.locator("tbody tr", has_text="No earlier result")).to_contain_text("20% 20 of 100")


def test_a_filter_means_what_was_typed_or_shows_nothing(page, engine, client):
    page.goto("/#rules")
    sure = len(engine.rules().filter(min_confidence=0.8))
    assert 0 < sure < len(engine.rules())
    for typed in ("80", "80%", "0.8"):
        page.get_by_label("Min. confidence").fill(typed)
        settled(page)
        expect(page.locator(".bar b")).to_contain_text(f"{sure} rules")
    assert client("/" + page.get_by_role("link", name="CSV").get_attribute("href"))[1].count(b"\n") == sure + 1

    for label, typed, complaint in (("Min. confidence", "800", "from 0 to 100"), ("Min. lift", "much", "is a number")):
        page.get_by_label(label).fill(typed)
        expect(page.get_by_role("alert")).to_contain_text(complaint)
        engine.apply(group(typed, 1, ["MATH101=A"]))
        expect(page.locator("#status")).to_contain_text(f"batch {engine.checkpoint.batch}")
        expect(page.get_by_role("alert")).to_contain_text(complaint)
        expect(page.locator("tbody tr, .bar a")).to_have_count(0)
        page.get_by_label(label).fill("")

    page.get_by_label("Kind").select_option("outcomes")
    page.get_by_label("Risks of course").fill("math 102")
    expect(page.locator("tbody td:first-child")).to_have_text([re.compile("C in MATH101 later got DFW in MATH102")])


def test_back_reload_and_a_shared_address_keep_the_place(page):
    page.set_viewport_size({"width": 1200, "height": 500})
    page.goto("/#rules")
    page.get_by_role("button", name="Go on to 26").click()
    settled(page)
    expect(page.locator(".bar b")).to_be_in_viewport()
    shown, address = page.locator(".bar b").inner_text(), page.url
    assert shown.startswith("26–")
    page.locator("tbody a.course").last.scroll_into_view_if_needed()
    page.wait_for_timeout(100)
    position = page.evaluate("scrollY")
    assert position > 200
    page.locator("tbody a.course").last.click()
    expect(page.locator(".figures")).to_be_visible()
    for way_back in (page.go_back, page.reload):
        way_back()
        expect(page.locator(".bar b")).to_have_text(shown)
        assert page.evaluate("scrollY") == position
    (other := page.context.new_page()).goto(address)
    expect(other.locator(".bar b")).to_have_text(shown)


def test_a_transcript_outlasts_back_and_reload_but_its_advice_not_an_edit(page):
    page.goto("/#advice")
    advise(page, "MATH101=C")
    page.get_by_role("link", name="MATH102").first.click()
    expect(page.locator("h1")).to_have_text("MATH102")
    for way_back in (page.go_back, page.reload):
        way_back()
        expect(page.get_by_label("Courses taken")).to_have_value("MATH101=C")
        expect(page.locator("main")).to_contain_text("1. MATH102")
    assert "MATH" not in page.url
    page.get_by_label("Courses taken").fill("MATH101=A")
    expect(page.locator("main")).not_to_contain_text("1. MATH102")


def test_advice_shows_what_was_understood_and_is_never_on_half_a_transcript(page):
    page.set_viewport_size({"width": 360, "height": 700})
    page.goto("/#advice")
    page.get_by_label("Courses taken").focus()
    page.keyboard.type("math 101 c\nMTAH102: F")
    for key in ("Tab", "Tab", "Enter"):
        page.keyboard.press(key)
    expect(page.get_by_role("alert")).to_contain_text("no course 'MTAH102'")
    expect(page.locator(".understood li")).to_have_text(["MATH101 C"])
    expect(page.locator(".reasons")).to_have_count(0)
    page.get_by_role("button", name="Use MATH102").click()
    expect(page.locator(".understood li")).to_have_text(["MATH101 C", "MATH102 F"])
    expect(page.get_by_label("Courses taken")).to_have_value("math 101 c\nMATH102: F")

    advise(page, "MATH101\tA\nART101\tB\nLONE100\tA\nOLD100\tB", "MATH101, MATH201, MATH202")
    flags = ["passed already", "far ahead: nearly all of its takers first took MATH102", "no such course"]
    for card, flag in zip(range(3), flags, strict=True):
        expect(page.locator(".reasons").nth(card)).to_contain_text(flag)
    page.emulate_media(media="print")
    expect(page.get_by_label("Courses taken")).to_be_hidden()
    assert [entry.is_visible() for entry in page.locator(".understood li").all()] == [True] * 4


def test_the_network_from_a_course_on_a_narrow_screen(page):
    page.set_viewport_size({"width": 390, "height": 800})
    page.goto("/#network")
    page.get_by_label("Find a course").fill("old 100")
    marked = page.locator("figure [aria-current]")
    expect(marked).to_have_attribute("data-course", "OLD100")
    box = marked.bounding_box()
    assert box["x"] >= 0 and box["x"] + box["width"] <= 390 == page.evaluate("document.documentElement.scrollWidth")
    assert ["OLD100" in row for row in page.locator("tbody tr").all_inner_texts()] == [True] * 3 + [False] * 3
    expect(page.locator("section", has_text="Its clusters").locator("li")).to_have_count(1)
    expect(page.locator("main")).to_contain_text("1 course in the whole network with no link")

    page.get_by_role("link", name="GraphML").focus()
    page.keyboard.press("Tab")
    expect(page.get_by_role("link", name="Cluster 1")).to_be_focused()


def test_every_page_is_accessible_and_fits_a_narrow_screen(page):
    """The pages that have findings are checked on a wide screen too, in `test_page_findings.py`."""
    page.set_viewport_size({"width": (width := 360), "height": 800})
    history = "rule?view=outcomes&antecedent=MATH101=C&consequent=MATH102=DFW"
    for address in ("", "rules", history, "courses", "course?name=MATH102", "network", "live", "advice"):
        page.goto(f"/#{address}")
        if address == "advice":
            advise(page, "MATH101=C")
        settled(page)
        for chart in page.locator("plotly-chart").all():
            expect(chart.locator("svg").first).to_be_visible()
        results = Axe().run(page)
        assert not results.violations_count, (address, results.generate_report())
        assert page.evaluate("document.documentElement.scrollWidth") == width, address


def test_markup_in_a_name_stays_text(page):
    def shows_it(selector):
        expect(page.locator(selector).first).to_contain_text(MARKUP)
        expect(page.locator("main img")).to_have_count(0)

    page.goto("/#rules?q=onerror")
    shows_it("tbody")
    page.locator("plotly-chart .point").last.hover(force=True)
    shows_it(".hovertext")
    page.get_by_role("link", name="History").first.click()
    shows_it(".statement")
    page.goto("/#courses")
    page.get_by_role("link", name=MARKUP).click()
    shows_it("h1")
    page.get_by_role("link", name="its network").click()
    shows_it("figure")
    page.locator("figure [aria-current] circle").last.click()
    shows_it("h1")
    page.goto("/#advice")
    advise(page, "ART101=F")
    shows_it("h2:has(a)")
