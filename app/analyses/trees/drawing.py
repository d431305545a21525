"""A decision tree as a picture: the root on the left, and a row for each leaf."""

from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from rulefeed.engine.errors import LimitError
from rulefeed.results import pictures
from rulefeed.results.display import printable

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MAX_LEAVES = 128
_ROW, _BOX, _BAR, _LINK, _LETTER = 0.85, 0.68, 0.12, 0.45, 0.078  # inches


class Box(NamedTuple):
    """A node as it is drawn."""

    answers: tuple[bool, ...]  # to the tests on the way from the root
    test: str
    rate: str
    shares: list[float]  # by outcome, for its bar; none if they may not be shown
    is_leaf: bool


def draw(boxes: list[Box], outcomes: list[str], title: list[str], path: Path) -> None:
    """`boxes` are in preorder, with the branch of yes first."""
    pictures.check(path)
    from matplotlib import rc_context

    if sum(box.is_leaf for box in boxes) > MAX_LEAVES:
        raise LimitError(f"A picture holds {MAX_LEAVES} leaves at most. Lower --max-depth, or raise --min-count.")
    with rc_context({"text.parse_math": False, "font.size": 9}):  # A name with dollar signs is not a formula.
        pictures.save(_figure(boxes, outcomes, title), path, bbox_inches="tight", pad_inches=0.25)


def _figure(boxes: list[Box], outcomes: list[str], title: list[str]) -> "Figure":
    from matplotlib import colormaps
    from matplotlib.figure import Figure
    from matplotlib.patches import Patch, Rectangle

    wide = 0.2 + _LETTER * max(len(printable(line)) for box in boxes for line in (box.test, box.rate))
    heights = _heights(boxes)
    size = (max(len(box.answers) for box in boxes) + 1) * (wide + _LINK) - _LINK, max(heights.values()) + _BOX
    figure = Figure(size)
    axes = figure.add_axes((0, 0, 1, 1), xlim=(0, size[0]), ylim=(size[1], 0))
    axes.set_axis_off()
    palette = colormaps["tab10" if len(outcomes) <= 10 else "tab20"]
    colours = [palette(outcome % palette.N) for outcome in range(len(outcomes))]
    for answers, test, rate, shares, _ in boxes:
        left, top = len(answers) * (wide + _LINK), heights[answers]
        if answers:
            across = [left - _LINK, left - _LINK / 2, left - _LINK / 2, left]
            axes.plot(across, [heights[answers[:-1]] + _BOX / 2] * 2 + [top + _BOX / 2] * 2, color="0.6", lw=1)
        axes.add_patch(Rectangle((left, top), wide, _BOX, facecolor="0.97", edgecolor="0.6", clip_on=False))
        axes.text(left + 0.1, top + 0.22, printable(test), weight="bold")
        axes.text(left + 0.1, top + 0.44, printable(rate))
        if shares:
            widths = wide * np.array(shares)
            axes.barh(top + _BOX - _BAR / 2, widths, _BAR, left + widths.cumsum() - widths, color=colours)
    axes.set_title("\n".join(map(printable, title)), loc="left", pad=14)
    keys = [Patch(color=colour) for colour in colours]
    axes.legend(keys, map(printable, outcomes), loc="upper left", bbox_to_anchor=(0, 0), ncols=4, frameon=False)
    return figure


def _heights(boxes: list[Box]) -> dict[tuple[bool, ...], float]:
    """By a box's answers, its distance from the top. A parent stands midway between its children."""
    heights = {leaf.answers: row * _ROW for row, leaf in enumerate(box for box in boxes if box.is_leaf)}
    for answers, *_ in reversed(boxes[1:]):  # A box now comes after its children.
        heights[answers[:-1]] = (heights.get(answers[:-1], heights[answers]) + heights[answers]) / 2
    return heights
