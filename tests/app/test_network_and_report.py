import html
import re
from pathlib import Path
from xml.etree import ElementTree

import networkx
import pytest
from school import MARKUP, ROWS, group

import rulefeed
from rulefeed.demo.campus import campus, planted
from rulefeed.explore.wording import statement
from rulefeed.results.display import sentence


@pytest.fixture
def school(shell):
    overlap = group("both", 11, ["ART101=B", "MATH101=A"]) + group("rare", 15, ["ART101=B", "RARE100=A"])
    with rulefeed.Engine("school.db", case_sensitive=True) as engine:
        engine.apply(ROWS + overlap)
    return "--state school.db"


def test_links_have_their_counts_and_strengths(shell, school):
    shell.ok(f"network {school} --output school.graphml")
    graph = networkx.read_graphml("school.graphml")
    assert graph.edges["MATH101", "MATH102"] == {"count": 112, "weight": 112 / 123, "strength": "strong"}
    assert graph.edges["MATH101", "MATH201"] == {"count": 60, "weight": 60 / 123, "strength": "medium"}
    assert graph.edges["ART101", "RARE100"] == {"count": 15, "weight": 15 / 126, "strength": "weak"}
    assert not graph.has_edge("ART101", "MATH101")
    assert set(networkx.isolates(graph)) == {"LONE100"}
    assert graph.nodes[MARKUP]["students"] == 100

    strong = shell.records(f"network {school} --strength strong --course ART101")
    assert [(link["source"], link["target"]) for link in strong] == [(MARKUP, "ART101")]
    text = shell.ok(f"network {school}").out
    assert "1. MATH101, MATH102, MATH201, OLD100: about 60 students" in text and "LONE100" in text


def test_clusters_overlap(shell):
    rows = group("one", 20, ["CORE=A", "A1=A", "A2=A"]) + group("other", 15, ["CORE=A", "B1=A", "B2=A"])
    with rulefeed.Engine("two.db") as engine:
        engine.apply(rows)
    shell.ok("network --state two.db --output two.graphml")
    clusters = dict(networkx.read_graphml("two.graphml").nodes(data="clusters"))
    assert clusters == {"CORE": "1 2", "A1": "1", "A2": "1", "B1": "2", "B2": "2"}


def test_the_picture_keeps_names_as_text_and_apart(shell, school):
    shell.ok(f"network {school} --output school.svg")
    picture = ElementTree.parse("school.svg")
    assert {element.tag.split("}")[1] for element in picture.iter()} == {
        "svg",
        "rect",
        "line",
        "title",
        "g",
        "circle",
        "text",
    }
    places = {node.get("data-course"): node.get("transform") for node in picture.iterfind("{*}g")}
    assert MARKUP in places and len(set(places.values())) == len(places) == 7


def test_the_clusters_in_a_picture_have_colours_of_their_own(shell):
    """There are fewer colours than clusters, and the two most taken are the first and the tenth."""
    sizes = [(30, 4), *[(10, 3)] * 8, (40, 2)]
    with rulefeed.Engine("ten.db", ["courses"]) as engine:
        for name, (students, courses) in zip("ABCDEFGHIJ", sizes, strict=True):
            engine.apply(group(name, students, [f"{name}{number}=A" for number in range(courses)]))
    shell.ok("network --state ten.db --top 6 --output ten.svg")
    nodes = ElementTree.parse("ten.svg").iterfind("{*}g")
    colours = {(node.get("data-course")[0], node.find("{*}circle").get("fill")) for node in nodes}
    assert len(colours) == len({colour for _, colour in colours}) == 2


def test_the_report_masks_small_groups_and_loads_nothing(shell):
    with rulefeed.Engine("school.db", ["outcomes"], case_sensitive=True) as engine:
        engine.apply(ROWS)
    shell.ok("report --state school.db --output report.html --title '<b>Dean' --top 1000")
    page = Path("report.html").read_text("utf-8")
    assert not re.search("<(script|link|img|b>Dean)|href=|PUPIL", page) and html.escape(MARKUP) in page
    assert "got C in MATH101 later got DFW in MATH102</td><td>75% (30/40)" in page
    assert "1 masked, for having fewer than 10 exceptions" in page and "(20/20)" not in page


def test_the_report_gives_shifts_bottlenecks_and_findings(shell):
    effects = planted(programmes=3, terms=8)
    with rulefeed.Engine("campus.db", ["findings"], attributes="first_gen") as engine:
        engine.apply(campus(4000, programmes=3, terms=8, effects=effects).drop("programme"))
        findings = list(engine.rules())
    page = shell.ok("report --state campus.db --top 2").out
    text = html.unescape(re.sub("<[^>]+>", "", page))
    for kind in ("shift", "earlier", "together", "attribute"):
        first, *others = (sentence(vars(each)) for each in findings if each.kind == kind)
        assert first in text and not any(other in text for other in others[1:])
    assert "What changed in Spring 2019" in text
    assert re.findall("<tr><td>(.*?)<", page) == rulefeed.courses("campus.db")[:2]["course"].to_list()


def test_no_term_of_unknown_order_is_earlier_than_another(shell):
    with rulefeed.Engine("odd.db", views=["courses"]) as engine:
        engine.apply([row | {"term": "Red" if row["course"] == "MATH101" else "Blue"} for row in ROWS])
    assert "MATH101 & MATH102: strong" in shell.ok("network --state odd.db").out
    assert "results up to" not in shell.ok("report --state odd.db").out
    assert shell.records("courses --state odd.db")[0]["lost"] is None


def test_an_empty_state(shell):
    rulefeed.Engine("empty.db").close()
    assert "0 courses" in shell.ok("network --state empty.db").out
    for name in ("empty.svg", "empty.graphml"):
        shell.ok(f"network --state empty.db --output {name}")
        ElementTree.parse(name)
    assert "Nothing stands out" in shell.ok("report --state empty.db").out


@pytest.mark.parametrize(
    ("line", "remedy"),
    [
        ("network --output a.png", ".svg"),
        ("network --output missing/a.svg", "folder"),
        ("network --strength firm", "strong, medium, weak"),
        ("network --course NONE1", "spelling"),
        ("network --cluster 9", "has 2"),
        ("network --output a.svg --top 1", "from 2"),
        ("report --output a.pdf", "report.html"),
        ("report --output school.db", "another file"),
    ],
)
def test_refusals(shell, school, line, remedy):
    assert remedy in shell.refusal(f"{line} {school}")


@pytest.mark.parametrize(
    ("view", "antecedent", "consequent", "expected"),
    [
        ("courses", ["A=1", "B", "mode=night"], ["C"], "took A=1, took B and had mode night also took C"),
        ("grades", ["<b>=A"], ["C=DFW"], "got A in <b> also got DFW in C"),
        ("ranges", ["A=1>=B"], ["C<=C"], "got B or better in A=1 also got C or worse in C"),
        ("fuzzy", ["A=High"], ["C=Low"], "scored High in A also scored Low in C"),
    ],
)
def test_sentences(view, antecedent, consequent, expected):
    rule = {"view": view, "antecedent": antecedent, "consequent": consequent}
    assert statement(rule, ["mode"]) == f"Students who {expected}"
