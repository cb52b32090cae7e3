"""Figures of the headline fit: luminosity scan, pulls and ranking."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure

from hwwbell.analysis.report.style import COLOURS

__all__ = ["luminosity_scan", "pulls", "ranking"]

Results = dict[str, Any]
RANKED = 15


def luminosity_scan(results: Results) -> Figure:
    """Expected significance against luminosity, with the projection's 3 and 5 sigma crossings."""
    test, figure = results["tests"][0], Figure((7.5, 4.8), layout="constrained")
    axes, scan = figure.subplots(), test["scan"]
    curves = {
        "statistics_only": ("Statistics only", "0.45", ":"),
        "projected": ("Projected: all systematics, no MC statistics", COLOURS[0], "-"),
        "expected": ("With the templates' MC statistics", COLOURS[1], "--"),
    }
    for key, (label, colour, dashes) in curves.items():
        axes.plot(
            scan["luminosity"], scan[key], label=label, color=colour, linestyle=dashes, linewidth=2
        )
    for z in (3, 5):
        axes.axhline(z, color="0.75", linewidth=1, zorder=0)
        crossing = test[f"luminosity_{z}sigma"]
        if crossing and scan["luminosity"][0] <= crossing <= scan["luminosity"][-1]:
            axes.plot(crossing, z, "o", color=COLOURS[0])
            axes.annotate(
                f"{z}σ at {crossing:.0f} fb⁻¹",
                (crossing, z),
                (-8, 5),
                textcoords="offset points",
                ha="right",
            )
    axes.set(xscale="log", xlim=scan["luminosity"][:: len(scan["luminosity"]) - 1], ylim=(0, None))
    axes.set(xlabel="Integrated luminosity [fb⁻¹]", ylabel="Asymptotic expected significance [σ]")
    axes.xaxis.set_major_formatter("{x:g}")
    axes.legend(
        loc="upper left", title=f"Against {test['null']}: shows {test['shows']}", alignment="left"
    )
    return figure


def _rows(count: int) -> tuple[Figure, Any]:
    figure = Figure((7.5, 1.5 + 0.27 * count), layout="constrained")
    axes = figure.subplots()
    axes.set_ylim(max(count, 1) - 0.5, -0.5)
    axes.tick_params(axis="y", which="both", length=0)
    return figure, axes


def pulls(results: Results) -> Figure:
    """The constrained parameters after the fit, and where the null has to pull them."""
    rows = [x for x in results["tests"][0]["pulls"] if x["constrained"] and not x["mc_statistics"]]
    (figure, axes), places = _rows(len(rows)), np.arange(len(rows))
    axes.axvspan(-1, 1, color="0.9")
    errors = [row["error"] for row in rows]
    axes.errorbar([row["value"] for row in rows], places, xerr=errors, fmt="ko", label="Best fit")
    axes.plot(
        [row["value_under_null"] for row in rows],
        places,
        "x",
        color=COLOURS[0],
        label="Under the null",
    )
    axes.set_yticks(places, [row["name"] for row in rows])
    reach = max(
        2, *(1.1 * abs(row[key]) for row in rows for key in ("value", "value_under_null")), 2
    )
    axes.set(xlabel="Pull [pre-fit standard deviations]", xlim=(-reach, reach))
    figure.legend(loc="outside upper right", ncols=2)
    return figure


def ranking(results: Results) -> Figure:
    """The parameters that move alpha the most."""
    rows = results["tests"][0]["ranking"][:RANKED]
    (figure, axes), places = _rows(len(rows)), np.arange(len(rows))
    for side, sign, colour in (("up", "+", COLOURS[1]), ("down", "−", COLOURS[3])):
        before, after = (
            [row[f"{stage}_{side}"] for row in rows] for stage in ("prefit", "postfit")
        )
        axes.barh(places, before, fill=False, edgecolor=colour, label=f"{sign}1σ pre-fit")
        axes.barh(places, after, color=colour, label=f"{sign}1σ post-fit")
    axes.set_yticks(places, [row["name"] for row in rows])
    axes.use_sticky_edges = False
    axes.set_xlabel("Change of alpha")
    figure.legend(loc="outside upper right", ncols=4)
    return figure
