"""The questions that people bring, on a campus with planted effects."""

import re

import polars as pl
import pytest
from axe_playwright_python.sync_playwright import Axe
from browsers import settled, tab
from playwright.sync_api import expect
from school import ROWS, group

import rulefeed
from rulefeed.advising.catalogue import Catalogue
from rulefeed.explore.report import report
from rulefeed.results.display import sentence
from rulefeed.web.server import serving


@pytest.fixture
def client(campus_state, access, client_of):
    with serving(campus_state[0], access) as url:
        yield client_of(url)


def section(page, title):
    return page.locator("section").filter(has=page.get_by_role("heading", name=title, exact=True))


def test_the_front_page_leads_with_shifts_bottlenecks_and_findings(page, campus_state):
    findings = list(rulefeed.rules(campus_state[0]))
    page.goto("/")
    for kind, title in {
        "shift": "What changed in Spring 2019",
        "earlier": "Where a weak earlier result carries over",
        "together": "Courses that go badly in the same term",
        "attribute": "Groups of students who do worse",
    }.items():
        own = [each for each in findings if each.kind == kind and (kind != "shift" or each.factor == "Spring 2019")]
        assert own
        cells = section(page, title).locator("tbody td:first-child")
        expect(cells).to_have_text([f"{sentence(vars(each))} History" for each in own[:5]])

    courses = rulefeed.courses(campus_state[0]).to_polars()
    bottlenecks = section(page, "Bottlenecks")
    names = bottlenecks.locator("tbody td > a")
    expect(names).to_have_text(courses["course"].to_list()[:5])
    bottlenecks.get_by_role("button", name="Next").click()
    expect(names).to_have_text(courses["course"].to_list()[5:10])
    bottlenecks.get_by_role("button", name="Excess").click()
    expect(names).to_have_text(courses.sort(-pl.col("excess"), nulls_last=True)["course"].to_list()[:5])
    bottlenecks.get_by_role("button", name="Expected").click()
    by_expected = courses.sort(-pl.col("expected") / pl.col("graded"), nulls_last=True)
    expect(names).to_have_text(by_expected["course"].to_list()[:5])
    assert not (results := Axe().run(page)).violations_count, results.generate_report()

    section(page, "Courses that go badly in the same term").get_by_role("link", name="All of this kind").click()
    together = [f"{sentence(vars(each))} History" for each in findings if each.kind == "together"]
    expect(page.locator("tbody td:first-child")).to_have_text(together)


def test_a_course_has_its_terms_findings_split_and_feeders(page, campus_state):
    state, records = campus_state
    page.goto("/#course?name=math+102")
    expect(page.locator("h1")).to_have_text("MATH102")
    first = records.filter(course="MATH102").unique("student", keep="first").filter(term="Spring 2019")
    page.get_by_text("The figures").click()
    latest = section(page, "Term by term").locator("tbody tr").first
    expect(latest).to_contain_text(f"{first['grade'].is_in(list('DFW')).sum()} of {len(first)}")
    expect(section(page, "Risk by standing")).to_contain_text("Under 2.0")

    risks = section(page, "What raises the risk")
    expect(risks.locator("tbody tr").first).to_contain_text("After a C or worse in MATH101")
    expect(risks.get_by_role("img", name="95% interval").first).to_be_visible()
    risks.get_by_role("button", name="first_gen").first.click()
    split = rulefeed.history(state, "MATH101<=C => MATH102=DFW", by="first_gen")
    shares = [f"{row.count} of {row.antecedent_count}" for row in split]
    expect(risks.locator(".part tbody td:nth-child(2) small")).to_have_text(shares)
    assert len(shares) == 2
    intervals = [f"{row.confidence_low:.0%} to {row.confidence_high:.0%}" for row in split]
    expect(risks.locator(".part tbody td:nth-child(3) small")).to_have_text(intervals)

    expect(section(page, "What leads to it").locator("tbody a").first).to_have_text("MATH101")
    expect(section(page, "Where it raises the risk")).to_contain_text("had DFW in MATH201")
    settled(page)
    assert not (results := Axe().run(page)).violations_count, results.generate_report()


def test_a_finding_about_an_attribute_is_not_split_by_it(page, campus_state):
    finding = rulefeed.rules(campus_state[0], kind="attribute")[0]
    page.goto(f"/#course?name={finding.course}")
    row = section(page, "What raises the risk").locator("tbody tr", has_text="first_gen=Y")
    expect(row).to_be_visible()
    expect(row.get_by_role("button")).to_have_count(0)


def test_the_report_prints_on_two_pages_and_fits_a_narrow_screen(page, campus_state):
    page.set_viewport_size({"width": 390, "height": 800})
    page.set_content(report(Catalogue.of(campus_state[0]), "Review"))
    assert page.evaluate("document.documentElement.scrollWidth") == 390
    name = page.locator("td").first
    lines = "cell => { const text = new Range(); text.selectNodeContents(cell); return text.getClientRects().length }"
    assert name.evaluate(lines) == 1
    assert 1 <= len(re.findall(rb"/Type /Page\b", page.pdf(format="A4"))) <= 2


def test_the_front_page_says_why_records_with_no_terms_have_no_findings(browser, state, access):
    with rulefeed.Engine(state) as engine:
        engine.apply([row | {"term": None} for row in ROWS])
    with serving(state, access) as url, tab(browser, url) as page:
        page.goto("/")
        expect(page.locator(".notice")).to_contain_text("no graded term")


def test_a_history_marks_when_the_rule_held_and_outlives_it(browser, state, access):
    with rulefeed.Engine(state, ["outcomes"]) as engine:
        engine.apply(ROWS)
        with serving(state, access) as url, tab(browser, url) as page:
            page.goto("/#rules?risks_of=MATH102")
            page.get_by_role("link", name="History").click()
            expect(page.locator("#held")).to_have_text("It has held since Fall 2023.")
            engine.apply(group("recovered", 400, ["MATH101=C"], [], [], ["MATH102=A"]))
            assert not len(engine.rules().filter(course="MATH102", risks=True).filter(course="MATH101=C"))
            expect(page.locator("#held")).to_have_text("It held in Fall 2023, and no longer does.")
            expect(page.locator("tbody tr", has_text="held")).to_contain_text(["Fall 2023"])
            page.get_by_label("Count").select_option(label="Each term's takers alone")
            expect(page.locator("tbody tr").first).to_contain_text("too few to show")
