"""The network as a picture: SVG that needs no script, style sheet or font of its own."""

from xml.etree.ElementTree import Element, SubElement, tostring

import numpy as np
import polars as pl

from rulefeed.engine.errors import SettingsError
from rulefeed.engine.kernels.arrays import Floats
from rulefeed.explore.network import STRENGTHS, Network, among, xml_text
from rulefeed.results.display import counted, percent

DRAWN, MOST_DRAWN = 70, 400  # courses
LINKS_EACH = 4
"""A programme links each of its courses to all the others, so only each course's strongest links are drawn."""

_STROKES = {
    "strong": {"stroke": "#33507a", "stroke-width": "2.6"},
    "medium": {"stroke": "#6f8bb3", "stroke-width": "1.4"},
    "weak": {"stroke": "#8993a3", "stroke-width": "1.1", "stroke-dasharray": "3 4"},
}
_ROOM = np.array([82.0, 50.0])  # that a course and its label take
_MARGIN, _LEGEND, _LABEL = 56, 44, 14


def svg(network: Network, top: int = DRAWN) -> str:
    """The first `top` courses that have a link. Each has its name in `data-course`."""
    if not 2 <= top <= MOST_DRAWN:
        raise SettingsError(f"--top is a number of courses from 2 to {MOST_DRAWN}, not {top}.")
    linked = network.courses.filter(~pl.col("isolated"))
    courses = linked.head(top).with_row_index()
    links = among(network.links, courses["course"]).with_columns(
        pl.col("source", "target").replace_strict(courses["course"], courses["index"], default=0).name.suffix("_at")
    )
    width = int(max(1100, 130 * np.sqrt(len(courses))))
    height = int(np.clip(85 * np.sqrt(len(courses)), 160, 0.66 * width))
    places = _layout(len(courses), links, np.array([width, height]) - 2 * _MARGIN) + _MARGIN

    summary = f"{len(courses):,} of {counted(len(linked), 'linked course')}, each with its strongest links"
    box = {"viewBox": f"0 0 {width} {height + _LEGEND}", "font-family": "system-ui, sans-serif", "font-size": "12"}
    root = Element("svg", {"xmlns": "http://www.w3.org/2000/svg", "aria-label": summary, "fill": "#1b2433", **box})
    SubElement(root, "rect", width="100%", height="100%", fill="white")
    for link in _strongest(links).reverse().iter_rows(named=True):
        line = _line(root, link["strength"], *places[link["source_at"]], *places[link["target_at"]])
        shared = f"{counted(link['count'], 'student')}, {percent(link['weight'])} of those who took either"
        SubElement(line, "title").text = xml_text(f"{link['source']} and {link['target']}: {shared}")
    radii = 4 + 8 * np.sqrt((courses["students"] / courses["students"].max()).to_numpy()) if len(courses) else []
    for course, (x, y), radius in zip(courses.iter_rows(named=True), places, radii, strict=True):
        _node(root, course["course"], course["students"], x, y, radius)
    for place, (strength, least) in enumerate(STRENGTHS.items()):
        x, y = 20 + 235 * place, height + _LEGEND / 2
        _line(root, strength, x, y, x + 36, y)
        SubElement(root, "text", x=f"{x + 44}", y=f"{y + 4}").text = f"{strength}: {percent(least)} or more shared"
    SubElement(root, "text", {"x": f"{width - 20}", "y": f"{y + 4}", "text-anchor": "end"}).text = summary
    return tostring(root, "unicode")


def _line(root: Element, strength: str, *ends: float) -> Element:
    corners = {name: f"{value:.1f}" for name, value in zip(("x1", "y1", "x2", "y2"), ends, strict=True)}
    return SubElement(root, "line", corners | _STROKES[strength], opacity="0.6")


def _node(root: Element, course: str, students: int, x: float, y: float, radius: float) -> None:
    name = xml_text(course)
    node = SubElement(root, "g", {"data-course": name, "transform": f"translate({x:.1f} {y:.1f})"})
    SubElement(node, "title").text = f"{name}: {counted(students, 'student')}"
    SubElement(node, "circle", {"r": f"{radius:.1f}", "fill": "#2457c5", "stroke": "white", "stroke-width": "1.5"})
    halo = {"stroke": "white", "stroke-width": "4", "stroke-linejoin": "round", "paint-order": "stroke"}
    label = SubElement(node, "text", {"y": f"{radius + 13:.1f}", "text-anchor": "middle", **halo})
    label.text = name if len(name) <= _LABEL else name[: _LABEL - 1] + "…"


def _strongest(links: pl.DataFrame) -> pl.DataFrame:
    ends = links.with_row_index().unpivot(["source", "target"], index="index").sort("index")
    return links[ends.group_by("value").head(LINKS_EACH)["index"].unique().sort()]


def _layout(size: int, links: pl.DataFrame, extent: Floats) -> Floats:
    """Stress majorisation on the lengths of shortest paths, started from classical scaling. It has no chance in it."""
    if size < 2:
        return np.tile(extent / 2, (size, 1))
    length = np.full((size, size), np.inf)
    one, other = links["source_at"].to_numpy(), links["target_at"].to_numpy()
    length[one, other] = length[other, one] = 1.3 - links["weight"].to_numpy()
    np.fill_diagonal(length, 0)
    for via in range(size):
        length = np.minimum(length, length[:, via, None] + length[via])
    length[np.isinf(length)] = length[np.isfinite(length)].max() + 0.5

    centring = np.eye(size) - 1 / size
    _, axes = np.linalg.eigh(centring @ length**2 @ centring)
    turns = np.arange(size)
    places = axes[:, :2] + 0.01 * np.column_stack([np.cos(turns), np.sin(turns)])  # Twins must start apart.
    weight = (1 - np.eye(size)) / (length + np.eye(size)) ** 2
    for _ in range(60):
        gaps = places[:, None] - places
        pull = weight * length / np.hypot(*gaps.T).clip(1e-9)
        places = (weight @ places + np.einsum("ij,ijk->ik", pull, gaps)) / weight.sum(axis=1, keepdims=True)
    places -= places.min(axis=0)
    return _spread(places / places.max(axis=0).clip(1e-9) * extent, extent)


def _spread(places: Floats, extent: Floats) -> Floats:
    """Push apart the courses whose labels would overlap."""
    for _ in range(80):
        gaps = (places[:, None] - places) / _ROOM
        distance = np.hypot(*gaps.T).clip(1e-9)
        push = np.einsum("ij,ijk->ik", (1 - distance).clip(0) / distance, gaps)
        places = (places + 0.5 * push * _ROOM).clip(0, extent)
    return places
