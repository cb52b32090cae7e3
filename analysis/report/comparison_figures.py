"""Figures of predictions beside data, and of the variations' templates.

A run draws dozens of them, so they have fixed margins: an automatic layout doubles their cost.
"""

import textwrap
from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any, TypeVar

import mplhep
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch, Polygon
from matplotlib.ticker import MaxNLocator, NullLocator
from scipy.special import gammaincinv, ndtr

from hwwbell.analysis.records.comparisons import Comparison, VariedRegion
from hwwbell.analysis.records.run import RunRecord
from hwwbell.analysis.report.labels import DATA_LABELS, Labels
from hwwbell.analysis.report.style import CENTRED, COLOURS, sample_colours
from hwwbell.physics.arrays import Array
from hwwbell.physics.labels import COUNTED, unit

__all__ = ["comparison", "varied_templates"]

HATCHED: Any = {"facecolor": "none", "edgecolor": "0.35", "hatch": "////", "linewidth": 0}
POINTS: Any = {"color": "black", "marker": "o", "markersize": 4, "linestyle": "none"}
LEFT, RIGHT, TOP, BOTTOM = 1.1, 0.2, 0.4, 0.75
"""The margins, in inches."""
GAP = 0.9
"""Between two panels, in inches."""
LOG_ABOVE = 20
"""The axis is logarithmic if a quarter of the bins are under the largest by this factor."""
WELL_FILLED = 25
"""Bins with fewer events have large errors, which do not set the scale of the ratio."""
SUPERSCRIPTS = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")
SIDE_COLOURS = {"up": COLOURS[0], "down": COLOURS[1]}
Shown = TypeVar("Shown", Comparison, VariedRegion)
Panel = Sequence[Comparison | VariedRegion]
"""One column of a figure: a region with its bins, or all regions that are one bin each."""
_ticks = partial(MaxNLocator, steps=[1, 2, 5, 10])


def _panels(regions: Sequence[Shown]) -> list[list[Shown]]:
    """Split regions into a figure's columns: each with bins alone, and all others together."""
    counts = [region for region in regions if region.observable == "count"]
    return [[x] for x in regions if x.observable != "count"] + ([counts] if counts else [])


def _is_counts(panel: Panel) -> bool:
    return panel[0].observable == "count"


def _edges(panel: Panel) -> Array:
    if _is_counts(panel):
        return np.arange(len(panel) + 1.0)
    # The score's bins are numbered from 0, and each is drawn around its number.
    return np.array(panel[0].edges) - 0.5 * (panel[0].observable == "score")


def _label_bins(axes: Axes, panel: Panel, labels: Labels) -> None:
    edges, observable = _edges(panel), panel[0].observable
    axes.set_xlim(edges[0], edges[-1])
    if _is_counts(panel):
        names = [textwrap.fill(labels.region(x.region), 11) for x in panel]
        axes.set_xticks(edges[:-1] + 0.5, names, size=9)
        axes.tick_params(axis="x", length=0)
    else:
        axes.xaxis.set_major_locator(_ticks(6, integer=observable in ("score", *COUNTED)))
        axes.set_xlabel(labels.axis(observable))


def _grid(panels: Sequence[Panel], heights: Sequence[float]) -> tuple[Figure, Array]:
    """Return a figure with rows of these heights, in inches, and its axes as (row, panel)."""
    widths = [1 + 0.9 * max(len(x), 2) if _is_counts(x) else 5.2 for x in panels]
    width, height = max(sum(widths), 5.2) + 0.8, sum(heights) + TOP + BOTTOM
    figure = Figure((width, height))
    margins: Any = {"left": LEFT / width, "right": 1 - RIGHT / width, "hspace": 0.06}
    margins |= {"top": 1 - TOP / height, "bottom": BOTTOM / height}
    margins["wspace"] = GAP / (np.mean(widths) - GAP)
    margins |= {"height_ratios": heights, "width_ratios": [each - GAP for each in widths]}
    return figure, figure.subplots(len(heights), len(panels), squeeze=False, gridspec_kw=margins)


def _heading(first: Axes, last: Axes, results: RunRecord) -> None:
    """Write the user's label above the figure's left, and the luminosity above its right."""
    plots = results.provenance.configuration.plots
    if plots.experiment:
        getattr(mplhep, plots.experiment.lower()).text(plots.label, ax=first, loc=0, fontsize=12)
    else:
        first.text(0, 1.015, plots.label, transform=first.transAxes, va="bottom", size=12)
    energy = f"√s = {plots.energy:g} TeV, " if plots.energy else ""
    text = f"{energy}{results.luminosity:g} fb⁻¹"
    last.text(1, 1.015, text, transform=last.transAxes, ha="right", va="bottom")


def _joined(parts: Iterable[Sequence[float] | Array]) -> Array:
    return np.concatenate(list(parts))


def _over(values: Array, reference: Array) -> Array:
    """Return the ratio, which is NaN where nothing is expected."""
    return values / np.where(reference > 0, reference, np.nan)


def _fill(axes: Axes, edges: Array, low: Array, high: Array, **style: Any) -> None:
    """Fill each bin from `low` to `high`. The caller sets the limits of the axes."""
    corners = np.repeat(edges, 2)[1:-1]
    heights = np.nan_to_num([*np.repeat(high, 2), *np.repeat(low, 2)[::-1]])
    axes.add_artist(Polygon(np.column_stack([[*corners, *corners[::-1]], heights]), **style))


def _poisson_errors(counts: Array) -> Array:
    """Return the distances down and up to the ends of Garwood's 68% interval: (2, bin)."""
    counts = counts.clip(0)
    low = np.nan_to_num(gammaincinv(counts, ndtr(-1)))
    return np.abs([counts - low, gammaincinv(counts + 1, ndtr(1)) - counts])


def _bin_widths(panel: Panel) -> tuple[Array, str]:
    """Return the divisor of each bin's events, and the title of the axis that results."""
    widths, its_unit = np.diff(_edges(panel)), unit(panel[0].observable)
    if panel[0].observable in ("count", "score", *COUNTED):
        return np.ones_like(widths), "Events"
    if np.allclose(widths, widths[0]):
        return np.ones_like(widths), f"Events / {widths[0]:.3g} {its_unit}".strip()
    return widths, f"Events / {its_unit or 'unit'}"


def _power_of_ten(value: float, _: Any) -> str:
    """Return a tick's label as plain text, since the report's style typesets no mathematics."""
    return "10" + str(round(np.log10(value))).translate(SUPERSCRIPTS)


def _set_heights(axes: Axes, total: Array, highest: float, room: float) -> None:
    """Scale the axis so that the share `room` at its top stays empty."""
    filled = total[total > 0]
    if len(filled) and np.quantile(filled, 0.25) * LOG_ABOVE < filled.max():
        lowest = max(0.1 * filled.min(), 1e-5 * highest)
        axes.set(yscale="log", ylim=(lowest, lowest * (highest / lowest) ** (1 / (1 - room))))
        axes.yaxis.set_major_formatter(_power_of_ten)
        axes.yaxis.set_minor_locator(NullLocator())
    else:
        axes.set_ylim(0, (highest or 1) / (1 - room))
        axes.yaxis.set_major_locator(_ticks(5, prune="lower"))


def _draw_panel(
    top: Axes, bottom: Axes, regions: list[Comparison], colours: dict[str, str], room: float
) -> None:
    """Draw the stack, in the order of `colours` from the bottom, with its band, data and ratio."""
    edges, (widths, title) = _edges(regions), _bin_widths(regions)
    total = _joined(region.total.values for region in regions)
    errors = _joined(region.total.errors for region in regions)
    below = np.zeros_like(total)
    for name, colour in colours.items():
        above = below + _joined(region.samples[name].values for region in regions) / widths
        _fill(top, edges, below, above, facecolor=colour, linewidth=0)
        below = above
    band = np.nan_to_num(_over(errors, total))
    _fill(top, edges, (total - errors) / widths, (total + errors) / widths, **HATCHED)
    _fill(bottom, edges, 1 - band, 1 + band, **HATCHED)
    bottom.axhline(1, color="0.3", linewidth=0.8)

    data = _joined(region.data or [np.nan] * len(region.total.values) for region in regions)
    data[(data == 0) & (total <= 0)] = np.nan
    centres, bars, ratio = (edges[:-1] + edges[1:]) / 2, _poisson_errors(data), _over(data, total)
    sizes = np.fmax(band, np.abs(ratio - 1))[total > min(WELL_FILLED, 0.1 * total.max())]
    reach = float(np.clip(1.4 * sizes.max(initial=0), 0.02, 1))
    if np.isfinite(data).any():
        top.errorbar(centres, data / widths, bars / widths, elinewidth=1, **POINTS)
        bottom.errorbar(centres, ratio, _over(bars, total), elinewidth=1, **POINTS)
    for side, marker in ((1, "^"), (-1, "v")):  # arrows for the points that are off the scale
        beyond = centres[side * (ratio - 1) > reach]
        bottom.plot(beyond, np.full(len(beyond), 1 + 0.9 * side * reach), marker, color="black")
    for position, region in enumerate(regions):
        if region.data_kind == "blind":
            place = (position + 0.5) / len(regions), 0.5
            box = {"facecolor": "white", "edgecolor": "none"}
            bottom.text(*place, "Blind", transform=bottom.transAxes, bbox=box, **CENTRED)

    highest = np.fmax(total + errors, data + bars[1]) / widths
    _set_heights(top, total / widths, highest.max(), room)
    top.set(ylabel=title, xlim=edges[[0, -1]])
    bottom.set_ylim(1 - reach, 1 + reach)
    bottom.yaxis.set_major_locator(_ticks(4))
    bottom.ticklabel_format(axis="y", useOffset=False)


def comparison(results: RunRecord, regions: list[Comparison], stage: str) -> Figure:
    """Draw the stacked prediction of some regions at one `stage`, with the data and the ratio."""
    labels, panels = Labels(results.provenance.configuration), _panels(regions)
    all_colours = sample_colours(results)
    colours = {name: all_colours[name] for name in reversed(regions[0].samples)}
    kinds = [kind for kind in DATA_LABELS if any(x.data_kind == kind for x in regions)]
    keys = [Line2D([], [], label=DATA_LABELS[kind], **POINTS) for kind in kinds]
    fills = [Patch(color=colours[name], label=labels.samples[name]) for name in reversed(colours)]
    entries = [*keys, *fills, Patch(label="Uncertainty", **HATCHED)]
    columns = 3 if max(len(str(entry.get_label())) for entry in entries) <= 14 else 2
    # The legend lies under two lines of text, and the panel grows with its rows.
    text_inches = 0.7 + 0.2 * np.ceil(len(entries) / columns)
    height = 2.4 + text_inches

    figure, grid = _grid(panels, [height, 1.15])
    for (top, bottom), panel in zip(grid.T, panels, strict=True):
        _draw_panel(top, bottom, panel, colours, room=text_inches / height)
        _label_bins(bottom, panel, labels)
        top.set_xticks([] if _is_counts(panel) else bottom.get_xticks(), [])
        top.set_xlim(bottom.get_xlim())
        lines = [] if _is_counts(panel) else [labels.region(panel[0].region)]
        lines += [stage] if panel is panels[0] else []
        top.text(0.035, 0.965, "\n".join(lines), transform=top.transAxes, va="top")
    grid[1, 0].set_ylabel("Data / pred.", loc="center")
    grid[0, 0].legend(
        entries,
        [entry.get_label() for entry in entries],
        loc="upper left",
        bbox_to_anchor=(0.025, 1 - 0.52 / height),
        borderaxespad=0,
        ncols=columns,
        fontsize=9.5,
        columnspacing=1.2,
        handlelength=1.4,
        labelspacing=0.3,
        frameon=False,
    )
    _heading(grid[0, 0], grid[0, -1], results)
    return figure


def _draw_sides(axes: Axes, panel: list[VariedRegion], sample: str) -> None:
    """Draw a sample's templates up and down, as changes in percent, over its MC error."""

    def column(field: str) -> Array:
        return _joined(
            getattr(x.samples[sample], field) if sample in x.samples else np.zeros(len(x.edges) - 1)
            for x in panel
        )

    nominal, edges, largest = column("nominal"), _edges(panel), 0.1
    noise = 100 * _over(column("mc_errors"), nominal)
    _fill(axes, edges, -noise, noise, facecolor="0.88", linewidth=0)
    axes.axhline(0, color="0.3", linewidth=0.8)
    for side, colour in SIDE_COLOURS.items():
        for field, dashes, width in ((f"raw_{side}", ":", 1.2), (side, "-", 1.6)):
            change = 100 * (_over(column(field), nominal) - 1)
            axes.stairs(change, edges, baseline=None, color=colour, linestyle=dashes, lw=width)
            largest = max(largest, np.nan_to_num(np.abs(change)).max())
    axes.set_ylim(-1.25 * largest, 1.25 * largest)
    axes.yaxis.set_major_locator(_ticks(4))


def varied_templates(results: RunRecord, variation: str) -> Figure:
    """Draw a variation's effect on each sample in each region of the first test."""
    labels = Labels(results.provenance.configuration)
    panels = _panels(results.headline.varied_templates[variation])
    changed = {name for panel in panels for region in panel for name in region.samples}
    samples = [name for name in labels.samples if name in changed]
    figure, grid = _grid(panels, [0.75, *[1.5] * len(samples)])
    for row, sample in zip(grid[1:], samples, strict=True):
        for axes, panel in zip(row, panels, strict=True):
            _draw_sides(axes, panel, sample)
            _label_bins(axes, panel, labels)
            if sample != samples[-1]:
                axes.set_xlabel("")
                axes.tick_params(labelbottom=False)
        row[0].set_ylabel(f"{labels.samples[sample]}\nchange [%]", loc="center", size=10)

    # The first row holds the text.
    for axes, panel in zip(grid[0], panels, strict=True):
        axes.set_axis_off()
        if not _is_counts(panel):
            axes.text(0, 0, labels.region(panel[0].region), size=10, va="bottom")
    entries = [
        *(Line2D([], [], color=x, label=side.title()) for side, x in SIDE_COLOURS.items()),
        Line2D([], [], color="0.3", linestyle=":", label="Raw"),
        Patch(color="0.88", label="MC error"),
    ]
    grid[0, 0].legend(
        handles=entries,
        title=labels.parameter(variation),
        alignment="left",
        loc="upper left",
        ncols=len(entries),
        borderpad=0,
        borderaxespad=0.2,
        columnspacing=1.2,
        frameon=False,
    )
    _heading(grid[0, 0], grid[0, -1], results)
    return figure
