"""The figure of a study's table, as its `Plot` describes it."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from hwwbell.analysis.records.study import Plot, Rows, StoredTable
from hwwbell.analysis.report.labels import WORDS, typeset
from hwwbell.analysis.report.style import COLOURS
from hwwbell.physics.labels import axis_label

MAX_BARS = 40
PANELS_PER_ROW = 3
LINE_COLOURS = (*COLOURS[:2], COLOURS[4], COLOURS[3], COLOURS[5], COLOURS[2], "black", COLOURS[7])
DASHES = ("-", "--", ":", "-.")


def _column(rows: Rows, name: str) -> Any:
    return np.array([row.get(name) for row in rows], float)


def _errors(rows: Rows, name: str) -> Any:
    errors = _column(rows, "z_error" if name == "z_from_toys" else f"{name}_error")
    return np.nan_to_num(errors) if np.isfinite(errors).any() else None


def _split(rows: Rows, name: str | None) -> Iterator[tuple[Any, Rows]]:
    for value in dict.fromkeys(row.get(name or "") for row in rows):
        yield value, [row for row in rows if row.get(name or "") == value]


def _label(name: str) -> str:
    label = WORDS["study_columns"].get(name) or axis_label(name)
    return typeset(label if " " in label or "$" in label else label.replace("_", " "))


def _bars(axes: Axes, rows: Rows, plot: Plot) -> None:
    rows = rows[:MAX_BARS]
    places, height = np.arange(len(rows)), 0.8 / len(plot.y)
    for i, name in enumerate(plot.y):
        offset, colour = (i - (len(plot.y) - 1) / 2) * height, LINE_COLOURS[i]
        values, errors = _column(rows, name), _errors(rows, name)
        axes.barh(places + offset, values, height, xerr=errors, label=_label(name), color=colour)
    axes.set_yticks(places, [typeset(row[plot.x]) for row in rows])
    axes.tick_params(axis="y", which="both", length=0)
    axes.use_sticky_edges = False
    axes.axvline(0, color="0.4", linewidth=0.8)
    axes.margins(x=0.04)
    axes.set(xlabel=plot.ylabel, ylim=(len(rows) - 0.5, -0.5))


def _curves(axes: Axes, rows: Rows, plot: Plot, groups: list[Any]) -> None:
    for group, chosen in _split(rows, plot.group):
        i = groups.index(group)  # the same colour in every panel
        for j, name in enumerate(plot.y):
            names = [typeset(str(group))] * (group is not None) + [_label(name)] * (len(plot.y) > 1)
            axes.errorbar(
                _column(chosen, plot.x),
                _column(chosen, name),
                _errors(chosen, name),
                marker="o" if len(chosen) < 25 else "",
                color=LINE_COLOURS[(i if plot.group else j) % len(LINE_COLOURS)],
                linestyle=DASHES[j % len(DASHES) if plot.group else 0],
                label=", ".join(names) or _label(name),
            )
    scales = {f"{x}scale": "log" if x in plot.log else "linear" for x in "xy"}
    axes.set(xlabel=plot.xlabel or _label(plot.x), ylabel=plot.ylabel, **scales)
    axes.margins(0.04)
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter("{x:g}")
        axis.set_minor_formatter("")


def _spectra(top: Axes, bottom: Axes, rows: Rows, plot: Plot) -> None:
    edges = np.r_[_column(rows, "low"), rows[-1]["high"]]
    widths, first = np.diff(edges), _column(rows, plot.y[0])
    first = np.where(first > 0, first, np.nan)
    for i, name in enumerate(plot.y):
        values, colour = _column(rows, name), ("black", *LINE_COLOURS)[i]
        if np.isnan(values).all():
            continue
        errors = np.nan_to_num(_column(rows, f"{name}_error"))
        for axes, scale in ((top, widths), (bottom, first)):
            low, middle, high = ((values + n * errors) / scale for n in (-1, 0, 1))
            axes.stairs(high, edges, baseline=low, fill=True, color=colour, alpha=0.2, linewidth=0)
            label = _label(name) if axes is top else None
            axes.stairs(middle, edges, baseline=None, color=colour, linewidth=1.4, label=label)
    ratios = np.array([_column(rows, name) / first for name in plot.y])
    reach = np.clip(1.3 * np.nanquantile(np.abs(ratios - 1), 0.95), 0.1, 1.5)
    tallest = np.nanmax([_column(rows, name) / widths for name in plot.y])
    top.set(ylabel=plot.ylabel, xlim=edges[[0, -1]], ylim=(0, 1.15 * tallest), xticklabels=[])
    bottom.set(xlabel=plot.xlabel or _label(plot.x), ylabel="Ratio", xlim=edges[[0, -1]])
    bottom.set_ylim(max(1 - reach, 0), 1 + reach)


def _matrix(axes: Axes, rows: Rows, plot: Plot, name: str, ends: tuple[float, float]) -> Any:
    (x, across), (y, up) = (
        np.unique(_column(rows, key), return_inverse=True) for key in (plot.x, plot.group or "")
    )
    cells = np.full((len(y), len(x)), np.nan)
    cells[up, across] = _column(rows, name)
    axes.set_xlabel(plot.xlabel or _label(plot.x), loc="center")
    axes.set_ylabel(_label(plot.group or ""), loc="center")
    if len(x) <= 8:
        axes.set(xticks=x, yticks=y)
        axes.invert_yaxis()
    colours = "RdBu_r" if ends[0] < 0 else "viridis"
    return axes.pcolormesh(x, y, cells, cmap=colours, vmin=ends[0], vmax=ends[1], rasterized=True)


def study(table: StoredTable) -> Figure:
    """Draw one table of a study, as its `Plot` describes."""
    rows, plot = table.rows, table.figure
    panels = [(title, chosen, plot.y[0]) for title, chosen in _split(rows, plot.panel)]
    if plot.kind == "matrix" and not plot.panel:
        panels = [(_label(name) * (len(plot.y) > 1), rows, name) for name in plot.y]
    is_bars = bool(rows) and plot.kind == "values" and isinstance(rows[0][plot.x], str)
    across = max(min(len(panels), 2 if is_bars or len(panels) == 4 else PANELS_PER_ROW), 1)
    heights = [4.6 if len(panels) < 2 else 3.6] * max(-(-len(panels) // across), 1)
    if is_bars:
        bars = [min(len(chosen), MAX_BARS) for _, chosen, _ in panels]
        longest = [max(bars[i : i + across]) for i in range(0, len(bars), across)]
        heights = [1 + 0.2 * count * (0.6 + len(plot.y) / 2) for count in longest]
    width = 8 if across == 1 else 12 if is_bars else 3.9 * across + 0.8
    figure = Figure((width, sum(heights) + 0.5), layout="constrained")
    grid = figure.add_gridspec(len(heights), across, height_ratios=heights)
    for position, (title, chosen, name) in enumerate(panels):
        cell: Any = grid[position]
        if plot.kind == "spectra":
            axes, ratio = cell.subgridspec(2, 1, height_ratios=(2, 1), hspace=0).subplots()
            _spectra(axes, ratio, chosen, plot)
        elif plot.kind == "matrix":
            values = np.array([_column(rows, column) for column in plot.y])
            top, axes = np.nanmax(np.abs(values)), figure.add_subplot(cell)
            image = _matrix(axes, chosen, plot, name, (-top * (np.nanmin(values) < 0), top))
        elif is_bars:
            _bars(axes := figure.add_subplot(cell), chosen, plot)
        else:
            groups = [group for group, _ in _split(rows, plot.group)]
            _curves(axes := figure.add_subplot(cell), chosen, plot, groups)
        axes.set_title(_label(title or ""))
    if plot.kind == "matrix":
        figure.colorbar(image, ax=figure.axes, label=plot.ylabel)
    legend = {
        x: h for a in figure.axes for h, x in zip(*a.get_legend_handles_labels(), strict=True)
    }
    if len(legend) > 1:
        columns = int(np.clip(11 * width // (max(map(len, legend)) + 8), 1, 5))
        figure.legend(
            list(legend.values()), list(legend), loc="outside upper center", ncols=columns
        )
    return figure
