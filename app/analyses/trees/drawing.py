"""A decision tree as a picture: the root on the left, and a row for each leaf."""

from pathlib import Path

import numpy as np
from matplotlib import colormaps, rc_context
from matplotlib.figure import Figure
from matplotlib.patches import Patch, Rectangle

from rulefeed.analyses.trees.leaves import Node, Tree
from rulefeed.engine.errors import LimitError
from rulefeed.results import pictures
from rulefeed.results.display import printable

MAX_LEAVES = 128
_ROW, _BOX, _BAR, _LINK, _LETTER = 0.85, 0.68, 0.12, 0.45, 0.078  # inches


def draw(tree: Tree, path: Path) -> None:
    pictures.check(path)
    if sum(node.is_leaf for node in tree.nodes) > MAX_LEAVES:
        raise LimitError(f"A picture holds {MAX_LEAVES} leaves at most. Lower --max-depth, or raise --min-count.")
    with rc_context({"text.parse_math": False, "font.size": 9}):  # A name with dollar signs is not a formula.
        pictures.save(_figure(tree), path, bbox_inches="tight", pad_inches=0.25)


def _figure(tree: Tree) -> Figure:
    """Each box has its test, its outcome's rate, and a bar with the shares of the outcomes that may be shown."""
    texts = [
        (str(node.tests[-1]) if node.tests else "All", f"{tree.labels[tree.outcome(node)]} {tree.rate(node)}")
        for node in tree.nodes
    ]
    wide = 0.2 + _LETTER * max(len(printable(line)) for lines in texts for line in lines)
    heights = _heights(tree.nodes)
    size = (max(len(node.tests) for node in tree.nodes) + 1) * (wide + _LINK) - _LINK, max(heights.values()) + _BOX
    figure = Figure(size)
    axes = figure.add_axes((0, 0, 1, 1), xlim=(0, size[0]), ylim=(size[1], 0))
    axes.set_axis_off()
    palette = colormaps["tab10" if len(tree.labels) <= 10 else "tab20"]
    colours = [palette(outcome % palette.N) for outcome in range(len(tree.labels))]
    for node, (test, rate) in zip(tree.nodes, texts, strict=True):
        left, top = len(node.tests) * (wide + _LINK), heights[node.tests]
        if node.tests:
            across = [left - _LINK, left - _LINK / 2, left - _LINK / 2, left]
            axes.plot(across, [heights[node.tests[:-1]] + _BOX / 2] * 2 + [top + _BOX / 2] * 2, color="0.6", lw=1)
        axes.add_patch(Rectangle((left, top), wide, _BOX, facecolor="0.97", edgecolor="0.6", clip_on=False))
        axes.text(left + 0.1, top + 0.22, printable(test), weight="bold")
        axes.text(left + 0.1, top + 0.44, printable(rate))
        if tree.shown(node.grown[tree.outcome(node)]) is not None:
            widths = wide * np.array([tree.shown(count) or 0 for count in node.grown]) / node.grown.sum()
            axes.barh(top + _BOX - _BAR / 2, widths, _BAR, left + widths.cumsum() - widths, color=colours)
    axes.set_title(f"{printable(tree.heading)}\n{tree.verdict}", loc="left", pad=14)
    keys = [Patch(color=colour) for colour in colours]
    axes.legend(keys, map(printable, tree.labels), loc="upper left", bbox_to_anchor=(0, 0), ncols=4, frameon=False)
    return figure


def _heights(nodes: list[Node]) -> dict[tuple[object, ...], float]:
    """By a node's tests, its distance from the top. A parent stands midway between its children."""
    leaves = [node for node in nodes if node.is_leaf]
    heights: dict[tuple[object, ...], float] = {leaf.tests: row * _ROW for row, leaf in enumerate(leaves)}
    for node in reversed(nodes[1:]):  # A node comes after its children, and its branch of yes after that of no.
        own = heights[node.tests]
        heights[node.tests[:-1]] = (heights.get(node.tests[:-1], own) + own) / 2
    return heights
