"""The figure of a study's table."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure

from hwwbell.analysis.report.style import COLOURS

__all__ = ["study"]

MAX_BARS = 20
LABELS = {
    "luminosity": "Integrated luminosity [fb⁻¹]",
    "limit": "Limit on 1 − alpha",
    "p": "p-value",
}


def _column(rows: list[dict[str, Any]], name: str) -> Any:
    return np.array([row[name] for row in rows], float)


def study(results: dict[str, Any], key: str) -> Figure:
    """Bars if the rows are named cases, and curves if they are a scan."""
    entry = results["studies"][key]
    rows, plan = entry["rows"], entry["figure"]
    x, columns = plan["x"], plan["y"]
    quantity = LABELS.get(columns[0].split("_")[0], "Significance [σ]")
    figure = Figure((7.5, 4.5), layout="constrained")
    axes = figure.subplots()
    if rows and isinstance(rows[0][x], str):
        rows = rows[:MAX_BARS]
        figure.set_figheight(1.6 + 0.2 * len(rows) * (0.5 + len(columns) / 2))
        places, height = np.arange(len(rows)), 0.8 / len(columns)
        for i, name in enumerate(columns):
            offset = (i - (len(columns) - 1) / 2) * height
            axes.barh(places + offset, _column(rows, name), height, color=COLOURS[i], label=name)
        axes.set_yticks(places, [row[x] for row in rows])
        axes.tick_params(axis="y", which="both", length=0)
        axes.set(xlabel=quantity, ylim=(len(rows) - 0.5, -0.5))
    else:
        groups = dict.fromkeys(row.get(plan["group"]) for row in rows)
        for i, (group, name) in enumerate((group, name) for group in groups for name in columns):
            chosen = [row for row in rows if row.get(plan["group"]) == group]
            errors = _column(chosen, "z_error") if name == "z_from_toys" else None
            style: dict[str, Any] = {
                "marker": "o",
                "color": COLOURS[i % len(COLOURS)],
                "label": group or name,
            }
            axes.errorbar(_column(chosen, x), _column(chosen, name), errors, **style)
        axes.set(
            xlabel=LABELS.get(x, x),
            ylabel=quantity,
            xscale="log" if "x" in plan["log"] else "linear",
        )
        if rows:
            span = _column(rows, x)
            axes.set_xlim(0.9 * span.min(), 1.05 * span.max())
        axes.xaxis.set_major_formatter("{x:g}")
        axes.xaxis.set_minor_formatter("")
    figure.legend(loc="outside upper right", ncols=3)
    return figure
