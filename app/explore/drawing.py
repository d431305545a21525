"""The network as a picture: SVG that needs no script, style sheet or font of its own."""

from itertools import cycle
from typing import Any
from xml.etree.ElementTree import Element, SubElement, tostring

import networkx as nx
import numpy as np
import polars as pl

from rulefeed.engine.errors import SettingsError
from rulefeed.engine.kernels.arrays import Floats
from rulefeed.explore.network import STRENGTHS, Network, among, graph_of, strongest, xml_text
from rulefeed.results.display import counted, percent

DRAWN, MOST_DRAWN = 70, 400  # courses
LEAST_WIDTH, MOST_WIDTH = 320, 4000
LINKS_EACH = 4
"""A programme links each of its courses to all the others, so only each course's strongest links are drawn."""

_STROKES = {
    "strong": {"stroke": "#33507a", "stroke-width": "2.6"},
    "medium": {"stroke": "#6f8bb3", "stroke-width": "1.4"},
    "weak": {"stroke": "#8993a3", "stroke-width": "1.1", "stroke-dasharray": "3 4"},
}
_CLUSTER_COLOURS = ("#2457c5", "#d9730d", "#17804d", "#b3266e", "#6b46c1", "#0b8793", "#8a6d00", "#c0392b", "#556070")
_ROOM = np.array([76.0, 46.0])  # the width and height that a course and its label take
_MARGIN = 44
_LEGEND_ENTRY = (240, 22)  # width and height
_LONGEST_LABEL = 14


def svg(network: Network, top: int = DRAWN, width: int | None = None) -> str:
    """The first `top` courses that have a link, coloured by cluster. Each has its name in `data-course`."""
    if not 2 <= top <= MOST_DRAWN:
        raise SettingsError(f"--top is a number of courses from 2 to {MOST_DRAWN}, not {top}.")
    if width is not None and not LEAST_WIDTH <= width <= MOST_WIDTH:
        raise SettingsError(f"width is from {LEAST_WIDTH} to {MOST_WIDTH:,}, not {width:,}.")
    linked = network.courses.filter(~pl.col("isolated"))
    courses = linked.head(top)
    links = among(network.links, courses["course"])
    own = links.filter(pl.any_horizontal(pl.col("source", "target") == (network.centre or "")))
    links = pl.concat([own, strongest(links, LINKS_EACH)]).unique(maintain_order=True)

    width = width or int(max(1100, 130 * np.sqrt(len(courses))))
    inner_width = width - 2 * _MARGIN
    inner_height = max(min(0.6 * width, 75 * np.sqrt(len(courses))), 2 * len(courses) * _ROOM.prod() / inner_width)
    names = courses["course"].to_list()
    places = dict(zip(names, _layout(names, links, np.array([inner_width, inner_height])) + _MARGIN, strict=True))

    summary = f"{len(courses):,} of {counted(len(linked), 'linked course')}, each with its strongest links"
    font = {"font-family": "system-ui, sans-serif", "font-size": "12", "fill": "#1b2433"}
    root = Element("svg", {"xmlns": "http://www.w3.org/2000/svg", "role": "img", "aria-label": summary, **font})
    SubElement(root, "rect", width="100%", height="100%", fill="white")
    for link in links.reverse().iter_rows(named=True):
        line = _line(root, link["strength"], *places[link["source"]], *places[link["target"]])
        shared = f"{counted(link['count'], 'student')}, {percent(link['weight'])} of those who took either"
        SubElement(line, "title").text = xml_text(f"{link['source']} and {link['target']}: {shared}")
    sized = courses.with_columns(radius=4 + 8 * (pl.col("students") / pl.col("students").max()).sqrt())
    # Colours go to the clusters in the picture alone, so that two of them share one only when there are many.
    colours = dict(zip(courses["clusters"].list.first().unique(maintain_order=True), cycle(_CLUSTER_COLOURS)))
    for course in sized.reverse().iter_rows(named=True):
        name = course["course"]
        _node(root, course, places[name], colours[course["clusters"][0]], name == network.centre)
    height = _legend(root, summary, width, inner_height + 2 * _MARGIN)
    root.set("viewBox", f"0 0 {width} {height:.0f}")
    return tostring(root, "unicode")


def _legend(root: Element, summary: str, width: int, top: float) -> float:
    """Draw it from `top` down, in as many rows as the width needs, and give its lower edge."""
    entry_width, entry_height = _LEGEND_ENTRY
    for place, (strength, least) in enumerate(STRENGTHS.items()):
        row, column = divmod(place, width // entry_width)
        x, y = 8 + entry_width * column, top + entry_height * (row + 0.5)
        _line(root, strength, x, y, x + 24, y)
        SubElement(root, "text", x=f"{x + 30}", y=f"{y + 4:.1f}").text = f"{strength}: {percent(least)} or more shared"
    SubElement(root, "text", x="8", y=f"{y + entry_height + 4:.1f}").text = summary
    return y + 2 * entry_height


def _line(root: Element, strength: str, *ends: float) -> Element:
    corners = {name: f"{value:.1f}" for name, value in zip(("x1", "y1", "x2", "y2"), ends, strict=True)}
    return SubElement(root, "line", corners | _STROKES[strength], opacity="0.5")


def _node(root: Element, course: dict[str, Any], place: Floats, colour: str, is_centre: bool) -> None:
    name, radius, cluster = xml_text(course["course"]), course["radius"], course["clusters"][0]
    node = SubElement(root, "g", {"data-course": name, "transform": f"translate({place[0]:.1f} {place[1]:.1f})"})
    SubElement(node, "title").text = f"{name}: {counted(course['students'], 'student')}, cluster {cluster}"
    if is_centre:
        node.attrib |= {"aria-current": "true", "font-weight": "700", "font-size": "15"}
        SubElement(
            node, "circle", {"r": f"{radius + 5:.1f}", "fill": "white", "stroke": "#1b2433", "stroke-width": "3"}
        )
    SubElement(node, "circle", {"r": f"{radius:.1f}", "fill": colour, "stroke": "white", "stroke-width": "1.5"})
    halo = {"stroke": "white", "stroke-width": "4", "stroke-linejoin": "round", "paint-order": "stroke"}
    label = SubElement(
        node, "text", {"y": f"{radius + (21 if is_centre else 13):.1f}", "text-anchor": "middle", **halo}
    )
    label.text = name if len(name) <= _LONGEST_LABEL else name[: _LONGEST_LABEL - 1] + "…"


def _layout(courses: list[str], links: pl.DataFrame, extent: Floats) -> Floats:
    """A row of x and y for each course, within the extent. The same links always give the same places."""
    if len(courses) < 2:
        return np.tile(extent / 2, (len(courses), 1))
    graph = graph_of(links)
    graph.add_nodes_from(courses)
    layout = nx.spring_layout(graph, seed=0)
    places = np.array([layout[course] for course in courses])
    places -= places.min(axis=0)
    return _spread(places / places.max(axis=0).clip(1e-9) * extent, extent)


def _spread(places: Floats, extent: Floats) -> Floats:
    """Push apart the courses whose labels would overlap."""
    for _ in range(60):
        across, down = ((axis[:, None] - axis) for axis in (places / _ROOM).T)
        distance = np.sqrt(across**2 + down**2).clip(1e-9)
        push = (1 - distance).clip(0) / distance
        moves = np.column_stack([(push * across).sum(axis=1), (push * down).sum(axis=1)])
        places = (places + 0.5 * moves * _ROOM).clip(0, extent)
    return places
