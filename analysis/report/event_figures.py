"""Figures of the events: cutflow, Gell-Mann matrix, closure and stacked distributions."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure

from hwwbell.analysis.report.style import COLOURS, axis_label, step
from hwwbell.analysis.report.wording import cutflow_rows, sample_labels

__all__ = ["closure", "cutflow", "gell_mann", "stack"]

Results = dict[str, Any]


def _colours(results: Results) -> dict[str, str]:
    samples = results["provenance"]["configuration"]["samples"]
    backgrounds = [name for name in samples if samples[name]["role"] == "background"]
    by_role = {
        name: COLOURS[0] if x["role"] == "signal" else "black" for name, x in samples.items()
    }
    return by_role | {name: COLOURS[2 + i % 6] for i, name in enumerate(backgrounds)}


def cutflow(results: Results) -> Figure:
    """Expected events after each cut, up to the headline's first region."""
    rows = cutflow_rows(results, results["tests"][0]["regions"][0])
    figure = Figure((8, 4.8), layout="constrained")
    axes, edges = figure.subplots(), np.arange(len(rows) + 1)
    for name, label in sample_labels(results).items():
        values = [counts.get(name, np.nan) for _, counts in rows]
        step(axes, values, edges, label=label, color=_colours(results)[name], linewidth=2)
    axes.set_xticks(edges[:-1] + 0.5, [name for name, _ in rows], rotation=30, ha="right")
    axes.set(yscale="log", ylabel=f"Events in {results['luminosity']:g} fb⁻¹", xlim=edges[[0, -1]])
    axes.yaxis.set_major_formatter("{x:,.0f}")
    axes.minorticks_off()
    figure.legend(loc="outside right upper")
    return figure


def gell_mann(results: Results) -> Figure:
    """The truth-level correlation matrix beside the leading-order prediction."""
    figure, state = Figure((10, 4.6), layout="constrained"), results["tomography"]
    events = "preselected" if state["skimmed"] else "simulated"
    panels = {f"{state['events']:,} {events} events": "c", "Leading order, no cuts": "c_predicted"}
    for axes, (title, key) in zip(figure.subplots(1, 2), panels.items(), strict=True):
        image = axes.imshow(
            state[key], cmap="RdBu_r", vmin=-0.2, vmax=0.2, extent=(0.5, 8.5, 8.5, 0.5)
        )
        for (i, j), value in np.ndenumerate(np.array(state[key])):
            if abs(value) >= 0.015:
                colour = "white" if abs(value) > 0.12 else "black"
                axes.text(
                    j + 1, i + 1, f"{value:.2f}", ha="center", va="center", size=9, color=colour
                )
        axes.set(
            title=title, xlabel="j (W⁻)", ylabel="i (W⁺)", xticks=range(1, 9), yticks=range(1, 9)
        )
        axes.minorticks_off()
        axes.tick_params(length=0)
    figure.colorbar(image, ax=figure.axes, label="cᵢⱼ")
    return figure


def closure(results: Results) -> Figure:
    """Each process's reconstructed I3 over its truth."""
    samples, edges = results["closure"]["samples"], np.array(results["closure"]["edges"])
    figure = Figure((max(2.9 * len(samples), 6), 4.8), layout="constrained")
    grid = figure.subplots(2, len(samples), sharex=True, squeeze=False, height_ratios=(2, 1))
    curves = {
        "tagged": ("True tag (closure only)", COLOURS[0]),
        "nominal": ("As fitted", COLOURS[1]),
    }
    for (top, bottom), (name, shapes) in zip(grid.T, samples.items(), strict=True):
        truth, error = (np.array(shapes["truth"][key]) for key in ("share", "error"))
        step(top, truth / np.diff(edges), edges, histtype="fill", color="0.8", label="Truth")
        truth = np.where(truth > 0, truth, np.nan)
        bottom.stairs(1 + error / truth, edges, baseline=1 - error / truth, fill=True, color="0.8")
        for key, (label, colour) in curves.items():
            if key in shapes:
                step(top, shapes[key]["share"] / np.diff(edges), edges, color=colour, label=label)
                step(bottom, shapes[key]["share"] / truth, edges, color=colour)
        top.set_title(sample_labels(results)[name])
        bottom.set(xlabel="I₃", ylim=(0.45, 1.55), xlim=edges[[0, -1]])
        top.set_ylim(0, 1.1 * top.dataLim.y1)
    grid[0, 0].set_ylabel("Share of events per unit")
    grid[1, 0].set_ylabel("Over truth")
    figure.legend(*grid[0, 0].get_legend_handles_labels(), loc="outside upper center", ncols=3)
    return figure


def stack(results: Results, test: int, position: int) -> Figure:
    """One channel of a test: the stack with both hypotheses, and their ratio."""
    entry, labels, colours = results["tests"][test], sample_labels(results), _colours(results)
    channel = entry["channels"][position]
    edges, names = np.array(channel["edges"]), list(channel["backgrounds"])[::-1]
    widths, entangled, null = (
        np.diff(edges),
        np.array(channel["entangled"]),
        np.array(channel["null"]),
    )
    background = np.sum([np.zeros(len(widths)), *channel["backgrounds"].values()], axis=0)
    total = background + entangled
    figure = Figure((8, 6), layout="constrained")
    top, bottom = figure.subplots(2, sharex=True, height_ratios=(2, 1))

    # The top of the stack is drawn first, so that each layer covers the ones above it.
    layers = np.cumsum([*(channel["backgrounds"][name] for name in names), entangled], axis=0)
    shown = [(labels[name], colours[name]) for name in names] + [("Entangled signal", COLOURS[0])]
    for layer, (label, colour) in list(zip(layers, shown, strict=True))[::-1]:
        step(top, layer / widths, edges, histtype="fill", color=colour, label=label)
    name = "dephased" if entry["null"] == "separable" else entry["null"]
    line: dict[str, Any] = {"color": "black", "linestyle": "--", "label": f"With the {name} signal"}
    step(top, (background + null) / widths, edges, **line)
    for error, options in (
        (np.sqrt(total), {"color": "0.85", "label": "Poisson error"}),
        (
            channel["mc_error"],
            {
                "facecolor": "none",
                "edgecolor": "0.55",
                "hatch": "///",
                "linewidth": 0,
                "label": "MC statistics",
            },
        ),
    ):
        bottom.stairs(1 + error / total, edges, baseline=1 - error / total, fill=True, **options)
    step(bottom, (background + null) / total, edges, **line | {"label": None})
    bottom.axhline(1, color=COLOURS[0], linewidth=1)
    if channel["data"] is not None:
        counts, centres = np.array(channel["data"]), edges[:-1] + widths / 2
        top.errorbar(centres, counts / widths, np.sqrt(counts) / widths, fmt="ko", label="Data")
        bottom.errorbar(centres, counts / total, np.sqrt(counts) / total, fmt="ko")

    top.set(
        title=f"Region {channel['region']}, {results['luminosity']:g} fb⁻¹",
        ylabel="Events per unit",
    )
    if channel["observable"] == "score":
        top.set(yscale="log", ylabel="Events", ylim=(0.2 * total.min(), 2 * total.max()))
        top.yaxis.set_major_formatter("{x:,.0f}")
        top.minorticks_off()
        bottom.xaxis.get_major_locator().set_params(integer=True)
    bottom.set(
        xlabel=axis_label(channel["observable"]), ylabel="Over entangled", xlim=edges[[0, -1]]
    )
    figure.legend(loc="outside right upper")
    return figure
