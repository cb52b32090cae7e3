"""Figures of predictions beside data, and of the variations' templates."""

import textwrap
from collections.abc import Sequence
from functools import partial
from typing import Any, TypeVar

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from scipy.special import gammaincinv, ndtr

from hwwbell.analysis.records.comparisons import Comparison, Prediction, VariedRegion
from hwwbell.analysis.records.run import RunRecord
from hwwbell.analysis.records.tests import ChannelYields, TestResult
from hwwbell.analysis.report import style
from hwwbell.analysis.report.labels import DATA_LABELS, MATH, Labels, typeset
from hwwbell.analysis.report.style import BLUE, CENTRED, ORANGE, fill, step
from hwwbell.physics.arrays import Array
from hwwbell.physics.labels import COUNTED, unit

NULL: Any = {"color": BLUE, "linestyle": (0, (2.5, 1)), "linewidth": 2, "zorder": 1.9}
HATCHED: Any = {"facecolor": "none", "edgecolor": "0.55", "hatch": "////"}
POINTS: Any = {"color": "black", "marker": "o", "markersize": 4, "linestyle": "none"}
WIDTH = 4.8
"""The width of a panel with bins, in inches."""
KEY_ROW = 0.2
"""The height of a row of the key, in inches."""
LOG_ABOVE = 20
"""The axis is logarithmic if a quarter of the bins are under the largest by this factor."""
WELL_FILLED = 25
"""Bins with fewer events have large errors, which do not set the scale of the ratio."""
SMALLEST_P = 0.002
"""The toys cannot resolve a smaller p-value, which is given as an upper limit."""
SIDE_COLOURS = {"up": ORANGE, "down": BLUE}
Shown = TypeVar("Shown", Comparison, VariedRegion)
Panel = Sequence[Comparison | VariedRegion]
"""One column of a figure: a region with its bins, or all regions that are one bin each."""
Key = list[tuple[str, Any]]
"""The entries of a figure's key: each label, with the style of its patch or line."""
_ticks = partial(MaxNLocator, steps=[1, 2, 5, 10])


def _columns(regions: Sequence[Shown]) -> list[list[Shown]]:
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


def _wrapped(label: str) -> str:
    """Break a region's label into short lines, but never within a formula."""
    joined = MATH.sub(lambda formula: formula[0].replace(" ", "\0"), label)
    lines = textwrap.wrap(joined, 11, break_long_words=False, break_on_hyphens=False)
    return "\n".join(lines).replace("\0", " ")


def _label_bins(axes: Axes, panel: Panel, labels: Labels) -> None:
    edges, observable = _edges(panel), panel[0].observable
    axes.set_xlim(edges[0], edges[-1])
    if _is_counts(panel):
        axes.set_xticks(edges[:-1] + 0.5, [_wrapped(labels.region(x.region)) for x in panel])
        axes.tick_params(axis="x", top=False, bottom=False, labelsize=10)
    else:
        axes.xaxis.set_major_locator(_ticks(6, integer=observable in ("score", *COUNTED)))
        axes.set_xlabel(labels.axis(observable))


def _grid(columns: Sequence[Panel], heights: Sequence[float]) -> tuple[Figure, Array]:
    """Return a figure with rows of these heights, in inches, and its axes as (row, panel)."""
    widths = [0.9 * max(len(x), 2) if _is_counts(x) else WIDTH for x in columns]
    widths[0] = max(widths[0], WIDTH)  # the first panel holds the key
    return style.panels(widths, heights, left=1.05, beside=1.05)


def _over(values: Array, reference: Array) -> Array:
    """Return the ratio, which is NaN where nothing is expected."""
    return values / np.where(reference > 0, reference, np.nan)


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


def _set_heights(axes: Axes, total: Array, highest: float, room: float) -> None:
    """Scale the axis so that the share `room` at its top stays empty."""
    filled = total[total > 0]
    if len(filled) and np.quantile(filled, 0.25) * LOG_ABOVE < filled.max():
        lowest = max(0.1 * filled.min(), 1e-5 * highest)
        style.logarithmic(axes, lowest, lowest * (highest / lowest) ** (1 / (1 - room)))
    else:
        axes.set_ylim(0, (highest or 1) / (1 - room))
        axes.yaxis.set_major_locator(_ticks(6, prune="lower"))


def _draw_panel(
    top: Axes, bottom: Axes, regions: list[Comparison], colours: dict[str, str], room: float
) -> None:
    """Draw the stack, in the order of `colours` from the bottom, with its band, data and ratio."""
    edges, (widths, title) = _edges(regions), _bin_widths(regions)
    total = np.hstack([region.total.values for region in regions])
    errors = np.hstack([region.total.errors for region in regions])
    below = np.zeros_like(total)
    for name, colour in colours.items():
        above = below + np.hstack([region.samples[name].values for region in regions]) / widths
        fill(top, edges, below, above, facecolor=colour)
        below = above
    band = np.nan_to_num(_over(errors, total))
    fill(top, edges, (total - errors) / widths, (total + errors) / widths, **HATCHED)
    fill(bottom, edges, 1 - band, 1 + band, **HATCHED)
    bottom.axhline(1, color="0.3", linewidth=0.8)

    data = np.hstack([region.data or [np.nan] * len(region.total.values) for region in regions])
    data[(data == 0) & (total <= 0)] = np.nan
    centres, bars, ratio = (edges[:-1] + edges[1:]) / 2, _poisson_errors(data), _over(data, total)
    null = np.hstack([region.null or [np.nan] * len(region.total.values) for region in regions])
    sizes = np.fmax.reduce([band, np.abs(ratio - 1), np.abs(_over(null, total) - 1)])
    largest = sizes[total > min(WELL_FILLED, 0.1 * total.max())].max(initial=0)
    reach = float(np.clip(1.4 * largest, 0.02, 1))
    if regions[0].null:
        step(top, null / widths, edges, **NULL | {"linewidth": 1.2})
        step(bottom, _over(null, total), edges, **NULL)
    if np.isfinite(data).any():
        top.errorbar(centres, data / widths, bars / widths, elinewidth=1, **POINTS)
        bottom.errorbar(centres, ratio, _over(bars, total), elinewidth=1, **POINTS)
    for side, marker in ((1, "^"), (-1, "v")):  # arrows for the points that are off the scale
        if len(beyond := centres[side * (ratio - 1) > reach]):
            bottom.plot(beyond, np.full(len(beyond), 1 + 0.9 * side * reach), marker, color="black")
    for position, region in enumerate(regions):
        if region.data_kind == "blind":
            place = (position + 0.5) / len(regions), 0.5
            box = {"facecolor": "white", "edgecolor": "none"}
            bottom.text(*place, "Blind", transform=bottom.transAxes, bbox=box, **CENTRED)

    highest = np.fmax(total + errors, data + bars[1]) / widths
    _set_heights(top, total / widths, highest.max(), room)
    top.set_ylabel(title)
    bottom.set_ylim(1 - reach, 1 + reach)
    bottom.yaxis.set_major_locator(_ticks(3))
    bottom.ticklabel_format(axis="y", useOffset=False)


def _draw_key(axes: Axes, entries: Key, rows: int, height: float, depth: float) -> None:
    """Draw each entry's label beside a patch or a line of its style.

    The axes are `height` inches high, and the first row lies `depth` inches under their top. A
    legend of matplotlib's would take a fifth of the figure's drawing time.
    """
    column_width, half = 0.94 / -(-len(entries) // rows), 0.3 * KEY_ROW / height
    for position, (label, look) in enumerate(entries):
        column, row = divmod(position, rows)
        x, y = 0.035 + column * column_width, 1 - (depth + row * KEY_ROW) / height
        ends, place = np.array([x, x + 0.045]), axes.transAxes
        if "facecolor" in look:
            fill(axes, ends, [y - half], [y + half], transform=place, **look)
        else:
            points = ends.mean() if look is POINTS else ends
            axes.plot(points, y + 0 * points, scalex=False, scaley=False, transform=place, **look)
        axes.text(x + 0.06, y, label, size=10.5, va="center_baseline", transform=place)


def comparison(results: RunRecord, regions: list[Comparison], stage: str) -> Figure:
    """Draw the stacked prediction of some regions at one `stage`, with the data and the ratio."""
    labels, columns = Labels(results, typeset), _columns(regions)
    all_colours = style.sample_colours(results)
    colours = {name: all_colours[name] for name in reversed(regions[0].samples)}
    kinds = {region.data_kind for region in regions}
    entries = [(label, POINTS) for kind, label in DATA_LABELS.items() if kind in kinds]
    entries += [(labels.samples[x], {"facecolor": colours[x]}) for x in reversed(colours)]
    entries += [("Uncertainty", HATCHED), *([("Null", NULL)] if regions[0].null else [])]
    across = max(int(0.94 * WIDTH / (0.88 * style.room_for(label for label, _ in entries))), 1)
    rows = -(-len(entries) // min(across, 3))
    text_inches = 0.7 + KEY_ROW * rows
    height = 2.4 + text_inches

    figure, grid = _grid(columns, [height, 1.15])
    for (top, bottom), panel in zip(grid.T, columns, strict=True):
        _draw_panel(top, bottom, panel, colours, room=text_inches / height)
        _label_bins(bottom, panel, labels)
        top.set_xticks([] if _is_counts(panel) else bottom.get_xticks(), [])
        top.set_xlim(bottom.get_xlim())
        lines = [] if _is_counts(panel) else [labels.region(panel[0].region)]
        lines += [stage] if panel is columns[0] else []
        top.text(0.035, 0.965, "\n".join(lines), transform=top.transAxes, va="top")
        if len(panel) == 1 and (p := panel[0].p_value) is not None:
            text = f"p = {p:.2g}" if p >= SMALLEST_P else f"p < {SMALLEST_P}"
            top.text(0.965, 0.965, text, transform=top.transAxes, ha="right", va="top")
    grid[1, 0].set_ylabel("Data / pred.", loc="center")
    _draw_key(grid[0, 0], entries, rows, height, depth=0.68)
    style.heading(grid[0, 0], grid[0, -1], results)
    return figure


def hypotheses(results: RunRecord, test: TestResult, channel: ChannelYields) -> Figure:
    """Draw one fitted distribution before the fit, with the null and the band of MC statistics."""
    samples = results.provenance.configuration.samples
    signal = next(name for name, sample in samples.items() if sample.role == "signal")
    values = {signal: channel.entangled} | channel.backgrounds
    total = np.sum(list(values.values()), axis=0)
    # The figure draws only the bins, so the predictions need no sums over the region.
    prediction: Any = partial(Prediction.model_construct, errors=channel.mc_error)
    shown = Comparison(
        **channel.model_dump(include={"region", "observable", "edges"}),
        samples={name: prediction(values=own) for name, own in values.items()},
        total=prediction(values=total),
        null=total - channel.entangled + channel.null,
        data_kind="observed" if channel.data else "asimov",
        data=channel.data or total,
    )
    return comparison(results, [shown], f"Pre-fit; null: {test.null}")


def _draw_sides(axes: Axes, panel: list[VariedRegion], sample: str) -> None:
    """Draw a sample's templates up and down, as changes in percent, over its MC error."""

    def column(field: str) -> Array:
        parts = [getattr(x.samples.get(sample), field, np.zeros(len(x.edges) - 1)) for x in panel]
        return np.hstack(parts)

    nominal, edges, largest = column("nominal"), _edges(panel), 0.1
    noise = 100 * _over(column("mc_errors"), nominal)
    fill(axes, edges, -noise, noise, facecolor="0.88")
    axes.axhline(0, color="0.3", linewidth=0.8)
    for side, colour in SIDE_COLOURS.items():
        for field, dashes, width in ((f"raw_{side}", ":", 1.2), (side, "-", 1.6)):
            change = 100 * (_over(column(field), nominal) - 1)
            step(axes, change, edges, color=colour, linestyle=dashes, linewidth=width)
            largest = max(largest, np.nan_to_num(np.abs(change)).max())
    axes.set_ylim(-1.25 * largest, 1.25 * largest)
    axes.yaxis.set_major_locator(_ticks(4))


def varied_templates(results: RunRecord, variation: str) -> Figure:
    """Draw a variation's effect on each sample in each region of the first test."""
    labels = Labels(results, typeset)
    columns = _columns(results.headline.varied_templates[variation])
    changed = {name for panel in columns for region in panel for name in region.samples}
    samples = [name for name in labels.samples if name in changed]
    figure, grid = _grid(columns, [0.75, *[1.5] * len(samples)])
    for row, sample in zip(grid[1:], samples, strict=True):
        for axes, panel in zip(row, columns, strict=True):
            _draw_sides(axes, panel, sample)
            _label_bins(axes, panel, labels)
            if sample != samples[-1]:
                axes.set_xlabel("")
                axes.tick_params(labelbottom=False)
        row[0].set_ylabel(f"{labels.samples[sample]}\nchange [%]", loc="center", size=10)

    # The first row holds the text.
    for axes, panel in zip(grid[0], columns, strict=True):
        axes.set_axis_off()
        if not _is_counts(panel):
            axes.text(0, 0, labels.region(panel[0].region), size=10, va="bottom")
    entries: Key = [(side.title(), {"color": colour}) for side, colour in SIDE_COLOURS.items()]
    entries += [("Raw", {"color": "0.3", "linestyle": ":"}), ("MC error", {"facecolor": "0.88"})]
    grid[0, 0].text(0, 0.95, labels.parameter(variation), va="top")
    _draw_key(grid[0, 0], entries, rows=1, height=0.75, depth=0.38)
    style.heading(grid[0, 0], grid[0, -1], results)
    return figure
