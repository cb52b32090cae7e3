"""Figures of the events: cutflow, Gell-Mann matrix, closure and stacked distributions."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from hwwbell.analysis.records.run import RunRecord
from hwwbell.analysis.records.tests import ChannelYields, TestResult
from hwwbell.analysis.report.labels import Labels
from hwwbell.analysis.report.style import CENTRED, COLOURS, SIGNAL_COLOUR, sample_colours, step
from hwwbell.analysis.report.wording import cutflow_rows
from hwwbell.physics.arrays import Array
from hwwbell.physics.labels import axis_label

__all__ = ["closure", "cutflow", "gell_mann", "stack"]

TRUTH_COLOUR = "0.8"
SMALLEST_PRINTED = 0.015
"""Smaller elements of the Gell-Mann matrix are noise, and get no number."""


def cutflow(results: RunRecord) -> Figure:
    """Draw expected events after each cut, up to the headline's first region."""
    rows = cutflow_rows(results, results.headline.regions[0])
    figure, colours = Figure((8, 4.8), layout="constrained"), sample_colours(results)
    axes, edges = figure.subplots(), np.arange(len(rows) + 1)
    for name, label in Labels(results.provenance.configuration).samples.items():
        values = [events.get(name, np.nan) for _, events in rows]
        step(axes, values, edges, label=label, color=colours[name], linewidth=2)
    axes.set_xticks(edges[:-1] + 0.5, [name for name, _ in rows], rotation=30, ha="right")
    axes.set(yscale="log", ylabel=f"Events in {results.luminosity:g} fb⁻¹", xlim=edges[[0, -1]])
    axes.yaxis.set_major_formatter("{x:,.0f}")
    axes.minorticks_off()
    figure.legend(loc="outside right upper")
    return figure


def gell_mann(results: RunRecord) -> Figure:
    """Draw the truth-level correlation matrix beside the leading-order prediction."""
    figure, state = Figure((10, 4.6), layout="constrained"), results.tomography
    assert state
    panels = {f"{state.events:,} simulated events": state.c, "Leading order": state.c_predicted}
    for axes, (title, matrix) in zip(figure.subplots(1, 2), panels.items(), strict=True):
        image = axes.imshow(matrix, cmap="RdBu_r", vmin=-0.2, vmax=0.2, extent=(0.5, 8.5, 8.5, 0.5))
        for (row, column), value in np.ndenumerate(np.array(matrix)):
            if abs(value) >= SMALLEST_PRINTED:
                colour = "white" if abs(value) > 0.12 else "black"
                axes.text(column + 1, row + 1, f"{value:.2f}", size=9, color=colour, **CENTRED)
        axes.set(title=title, xlabel="j (W⁻)", ylabel="i (W⁺)")
        axes.set(xticks=range(1, 9), yticks=range(1, 9))
        axes.tick_params(length=0)
    figure.colorbar(image, ax=figure.axes, label="cᵢⱼ")
    return figure


def _band(axes: Axes, relative_error: Array, edges: Array, **style: Any) -> None:
    axes.stairs(1 + relative_error, edges, baseline=1 - relative_error, fill=True, **style)


def closure(results: RunRecord) -> Figure:
    """Draw each process's reconstructed I3 over its truth."""
    assert results.closure
    samples, edges = results.closure.samples, np.array(results.closure.edges)
    labels, widths = Labels(results.provenance.configuration), np.diff(edges)
    figure = Figure((max(2.9 * len(samples), 6), 4.8), layout="constrained")
    grid = figure.subplots(2, len(samples), sharex=True, squeeze=False, height_ratios=(2, 1))
    curves = {
        "tagged": ("Told the true process (closure only)", COLOURS[0]),
        "nominal": ("As fitted", COLOURS[1]),
    }
    for (top, bottom), (name, shapes) in zip(grid.T, samples.items(), strict=True):
        truth = np.array(shapes["truth"].share)
        step(top, truth / widths, edges, histtype="fill", color=TRUTH_COLOUR, label="Truth")
        truth = np.where(truth > 0, truth, np.nan)
        _band(bottom, shapes["truth"].error / truth, edges, color=TRUTH_COLOUR)
        for kind, (label, colour) in curves.items():
            if kind in shapes:
                step(top, shapes[kind].share / widths, edges, color=colour, label=label)
                step(bottom, shapes[kind].share / truth, edges, color=colour)
        top.set(title=labels.samples[name], ylim=(0, 1.1 * top.dataLim.y1))
        bottom.set(xlabel="I₃", ylim=(0.45, 1.55), xlim=edges[[0, -1]])
    grid[0, 0].set_ylabel("Share of events per unit")
    grid[1, 0].set_ylabel("Ratio to truth")
    figure.legend(*grid[0, 0].get_legend_handles_labels(), loc="outside upper center", ncols=3)
    return figure


def stack(results: RunRecord, test: TestResult, channel: ChannelYields) -> Figure:
    """Draw one channel of a test: the stack with both hypotheses, and their ratio."""
    labels, colours = Labels(results.provenance.configuration), sample_colours(results)
    edges, widths = np.array(channel.edges), np.diff(channel.edges)
    backgrounds = list(channel.backgrounds)[::-1]
    layers = np.cumsum([*(channel.backgrounds[x] for x in backgrounds), channel.entangled], axis=0)
    total = layers[-1]
    with_null = total - channel.entangled + channel.null
    figure = Figure((8, 6), layout="constrained")
    top, bottom = figure.subplots(2, sharex=True, height_ratios=(2, 1))

    styles = [(labels.samples[name], colours[name]) for name in backgrounds]
    styles.append(("Entangled signal", SIGNAL_COLOUR))
    # The top of the stack is drawn first, so that each layer covers the ones above it.
    for layer, (label, colour) in reversed(list(zip(layers, styles, strict=True))):
        step(top, layer / widths, edges, histtype="fill", color=colour, label=label)
    null_label = f"With the {test.null} signal"
    step(top, with_null / widths, edges, color="black", linestyle="--", label=null_label)

    _band(bottom, 1 / np.sqrt(total), edges, color="0.85", label="Poisson error")
    hatched = {"facecolor": "none", "edgecolor": "0.55", "hatch": "///", "linewidth": 0}
    _band(bottom, channel.mc_error / total, edges, label="MC statistics", **hatched)
    step(bottom, with_null / total, edges, color="black", linestyle="--")
    bottom.axhline(1, color=SIGNAL_COLOUR, linewidth=1)
    if channel.data is not None:
        counts, errors, centres = channel.data, np.sqrt(channel.data), edges[:-1] + widths / 2
        top.errorbar(centres, counts / widths, errors / widths, fmt="ko", label="Data")
        bottom.errorbar(centres, counts / total, errors / total, fmt="ko")

    title = f"{labels.region(channel.region)}, {results.luminosity:g} fb⁻¹"
    top.set(title=title, ylabel="Events per unit")
    if channel.observable == "score":
        top.set(ylabel="Events")
        bottom.xaxis.get_major_locator().set_params(integer=True)
    if channel.observable == "score" and total.max() > 30 * total.min():
        top.set(yscale="log", ylim=(0.2 * total.min(), 2 * total.max()))
        top.yaxis.set_major_formatter("{x:,.0f}")
        top.minorticks_off()
    bottom.set(xlabel=axis_label(channel.observable), xlim=edges[[0, -1]])
    bottom.set_ylabel("Ratio to entangled")
    figure.legend(loc="outside right upper")
    return figure
