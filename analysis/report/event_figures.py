"""Figures of the events: the cutflow, the Gell-Mann matrix and the closure of I3."""

import numpy as np
from matplotlib.figure import Figure

from hwwbell.analysis.records.run import RunRecord
from hwwbell.analysis.report import style
from hwwbell.analysis.report.labels import Labels, typeset
from hwwbell.analysis.report.style import BLUE, CENTRED, ORANGE, fill, step
from hwwbell.analysis.report.wording import cutflow_rows

TRUTH_COLOUR = "0.8"
SMALLEST_PRINTED = 0.015
"""Smaller elements of the Gell-Mann matrix are noise, and get no number."""


def cutflow(results: RunRecord) -> Figure:
    """Draw expected events after each cut, up to the headline's first region."""
    labels = Labels(results, typeset)
    rows = cutflow_rows(labels, results.headline.regions[0])
    depth, key = style.room_for(name for name, _ in rows), style.room_for(labels.samples.values())
    figure, ((axes,),) = style.panels([6], [3.8], right=0.5 + key, bottom=0.3 + 0.55 * depth)
    edges, colours = np.arange(len(rows) + 1), style.sample_colours(results)
    for name, label in labels.samples.items():
        values = [events.get(name, np.nan) for _, events in rows]
        step(axes, values, edges, label=label, color=colours[name], linewidth=2)
    axes.set_xticks(edges[:-1] + 0.5, [name for name, _ in rows], rotation=30, ha="right")
    axes.set(ylabel=f"Events in {results.luminosity:g} fb⁻¹", xlim=edges[[0, -1]])
    style.logarithmic(axes, None, None)
    figure.legend(loc="upper right")
    return figure


def gell_mann(results: RunRecord) -> Figure:
    """Draw the truth-level correlation matrix beside the leading-order prediction."""
    state = results.tomography
    assert state
    figure, (pair,) = style.panels([3.8, 3.8], [3.8], left=0.65, right=1.3, beside=0.75)
    shown = {f"{state.events:,} simulated events": state.c, "Leading order": state.c_predicted}
    for axes, (title, matrix) in zip(pair, shown.items(), strict=True):
        image = axes.imshow(
            matrix,
            cmap="RdBu_r",
            vmin=-0.2,
            vmax=0.2,
            extent=(0.5, 8.5, 8.5, 0.5),
            interpolation="none",
        )
        for (row, column), value in np.ndenumerate(np.array(matrix)):
            if abs(value) >= SMALLEST_PRINTED:
                colour = "white" if abs(value) > 0.12 else "black"
                axes.text(column + 1, row + 1, f"{value:.2f}", size=9, color=colour, **CENTRED)
        axes.set(title=title, xlabel="j (W⁻)", ylabel="i (W⁺)")
        axes.set(xticks=range(1, 9), yticks=range(1, 9))
        axes.tick_params(left=False, right=False, top=False, bottom=False)
    figure.colorbar(
        image, axes.inset_axes((1.05, 0, 0.05, 1)), label="$c_{ij}$", ticks=[-0.2, 0, 0.2]
    )
    return figure


def closure(results: RunRecord) -> Figure:
    """Draw the reconstructed I3 of each process beside its true I3, and their ratio."""
    assert results.closure
    samples, edges = results.closure.samples, np.array(results.closure.edges)
    labels, widths = Labels(results, typeset), np.diff(edges)
    each = max(1.9, 6 / len(samples))
    figure, grid = style.panels([each] * len(samples), [2.3, 1.1], top=0.75, beside=0.55)
    curves = {
        "tagged": ("Told the true process (closure only)", ORANGE),
        "nominal": ("As fitted", BLUE),
    }
    for (top, bottom), (name, shapes) in zip(grid.T, samples.items(), strict=True):
        truth = np.array(shapes["truth"].share)
        fill(top, edges, 0 * truth, truth / widths, facecolor=TRUTH_COLOUR, label="Truth")
        truth = np.where(truth > 0, truth, np.nan)
        error = np.nan_to_num(shapes["truth"].error / truth)
        fill(bottom, edges, 1 - error, 1 + error, facecolor=TRUTH_COLOUR)
        for kind, (label, colour) in curves.items():
            if kind in shapes:
                step(top, shapes[kind].share / widths, edges, color=colour, label=label)
                step(bottom, shapes[kind].share / truth, edges, color=colour)
        highest = np.max([shape.share / widths for shape in shapes.values()])
        top.set(title=labels.samples[name], ylim=(0, 1.1 * highest), xlim=edges[[0, -1]], xticks=[])
        top.locator_params("y", nbins=3)
        bottom.set(xlabel="I₃", ylim=(0.45, 1.55), xlim=edges[[0, -1]])
        bottom.locator_params(nbins=3)
    grid[0, 0].set_ylabel("Share of events per unit")
    grid[1, 0].set_ylabel("Ratio")
    figure.legend(*grid[0, 0].get_legend_handles_labels(), loc="upper center", ncols=3)
    return figure
