"""Tuned functions as a picture: a row for each of the largest courses, and one for the fitness."""

import numpy as np
from matplotlib.figure import Figure

from rulefeed.engine.analyses.learning.genetic import Sample
from rulefeed.engine.views.membership import Regions

PLOTTED = 6  # courses


def figure_of(sample: Sample, even: Regions, tuned: dict[str, Regions], fitness: list[float]) -> Figure:
    shown = list(tuned)[:PLOTTED]
    figure = Figure(figsize=(9, 1.5 * len(shown) + 2), layout="constrained")
    grid, values = figure.add_gridspec(len(shown) + 1, 2), np.linspace(*sample.span, 400)
    for row, course in enumerate(shown):
        own = sample.courses == row
        counts, edges = np.histogram(sample.values[own], 25, sample.span, weights=sample.holders[own])
        for column, (stage, regions) in enumerate({"before": even, "after": tuned[course]}.items()):
            axes = figure.add_subplot(grid[row, column])
            axes.set_title(f"{course}, {stage}", fontsize="medium", parse_math=False)
            axes.stairs(counts / counts.max(), edges, fill=True, color="0.88")
            for name, points in regions.items():
                axes.plot(values, np.interp(values, *np.array(points).T), label=name.replace("$", r"\$"))
    figure.axes[0].legend(fontsize="small", loc="center left")
    axes = figure.add_subplot(grid[-1, :], xlabel="Generation", ylabel="Fitness")
    axes.plot(fitness)
    return figure
