"""Figures of the headline fit."""

from functools import partial
from itertools import pairwise

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from hwwbell.analysis.records.diagnostics import Pull
from hwwbell.analysis.records.run import RunRecord
from hwwbell.analysis.report.labels import DATA_LABELS, NULLS, Labels
from hwwbell.analysis.report.style import CENTRED, COLOURS
from hwwbell.analysis.report.wording import luminosity_text

__all__ = [
    "alpha_scan",
    "closest_state",
    "control_pulls",
    "correlations",
    "luminosity_scan",
    "pulls",
    "ranking",
]

RANKED = 15
MAX_CORRELATED = 25
"""The correlation matrix shows so many parameters: those that correlate most with any other."""
ORANGE, BLUE, _, YELLOW = COLOURS[:4]


def luminosity_scan(results: RunRecord) -> Figure:
    """Draw the expected Z against luminosity, with the projection's 3 and 5 sigma crossings."""
    test, figure = results.headline, Figure((7.5, 4.8), layout="constrained")
    axes, scan = figure.subplots(), test.scan
    if scan.projected_error:
        low, high = scan.projected + np.outer([-1, 1], scan.projected_error)
        axes.fill_between(scan.luminosity, low, high, color=ORANGE, alpha=0.2, linewidth=0)
    for values, label, colour, dashes in (
        (scan.statistics_only, "Statistics only", "0.45", ":"),
        (scan.projected, "Projected: all systematics, no MC statistics", ORANGE, "-"),
        (scan.expected, "With the templates' MC statistics", BLUE, "--"),
    ):
        axes.plot(scan.luminosity, values, label=label, color=colour, linestyle=dashes, linewidth=2)
    lowest, highest = scan.luminosity[0], scan.luminosity[-1]
    for z, crossing in ((3, test.luminosity_3sigma), (5, test.luminosity_5sigma)):
        axes.axhline(z, color="0.75", linewidth=1, zorder=0)
        if crossing and lowest <= crossing <= highest:
            axes.plot(crossing, z, "o", color=ORANGE)
            text = f"{z}σ at {luminosity_text(crossing)} fb⁻¹"
            axes.annotate(text, (crossing, z), (-6, 5), textcoords="offset points", ha="right")
    axes.set(xscale="log", xlim=(lowest, highest), ylim=(0, None))
    axes.set(xlabel="Integrated luminosity [fb⁻¹]", ylabel="Expected significance [σ]")
    axes.xaxis.set_major_formatter("{x:g}")
    title = f"Against {NULLS[test.null]}: shows {test.shows}"
    axes.legend(loc="upper left", title=title, alignment="left")
    return figure


def _parameter_rows(results: RunRecord, shown: list[Pull]) -> tuple[Figure, Axes]:
    """Return a figure with a row for each parameter: its label left, and its constraint right."""
    figure = Figure((8, 1.5 + 0.27 * len(shown)), layout="constrained")
    axes, labels = figure.subplots(), Labels(results.provenance.configuration)
    axes.set_ylim(max(len(shown), 1) - 0.5, -0.5)
    axes.set_yticks(range(len(shown)), [labels.parameter(pull.name) for pull in shown])
    axes.tick_params(axis="y", which="both", length=0)
    beside_rows = axes.get_yaxis_transform()
    axes.text(1.02, -0.6, "Error / prior", transform=beside_rows, size=10, va="bottom")
    for row, pull in enumerate(shown):
        text = f"{pull.constraint:.2f}" if pull.constraint else "" if pull.constrained else "free"
        style = {"color": ORANGE, "weight": "bold"} if pull.is_tight else {}
        text += " (tight)" if pull.is_tight else ""
        axes.text(1.02, row, text, style, transform=beside_rows, size=10, va="center")
    return figure, axes


def pulls(results: RunRecord) -> Figure:
    """Draw the systematics after the fit, and where the null has to pull them."""
    shown = [x for x in results.headline.pulls if x.constrained and not x.mc_statistics]
    (figure, axes), rows = _parameter_rows(results, shown), range(len(shown))
    best, under_null = [x.value for x in shown], [x.value_under_null for x in shown]
    axes.axvspan(-1, 1, color="0.9")
    axes.errorbar(best, rows, xerr=[x.error for x in shown], fmt="ko", label="Best fit")
    axes.plot(under_null, rows, "x", color=ORANGE, label="Under the null")
    reach = np.max(1.1 * np.abs([*best, *under_null]), initial=2)
    axes.set(xlabel="Pull [pre-fit standard deviations]", xlim=(-reach, reach))
    figure.legend(loc="outside upper center", ncols=2)
    return figure


def control_pulls(results: RunRecord) -> Figure:
    """Draw the systematics, and the free rates with their values, after the control-region fit."""
    assert results.control_fit
    shown = [pull for pull in results.control_fit.pulls if not pull.mc_statistics]
    shown.sort(key=lambda pull: pull.constrained)
    figure, axes = _parameter_rows(results, shown)
    for row, pull in enumerate(shown):
        if pull.constrained:
            axes.errorbar(pull.value, row, xerr=pull.error, fmt="ko")
        else:
            axes.text(0, row, f"{pull.value:.3f} ± {pull.error:.3f}", **CENTRED)
    axes.axvspan(-1, 1, color="0.9", zorder=0)
    reach = max([2, *(abs(pull.value) + pull.error for pull in shown if pull.constrained)])
    axes.set(xlabel="Pull [pre-fit standard deviations]", xlim=(-reach, reach))
    is_asimov = results.control_fit.regions[0].data_kind == "asimov"
    axes.set_title(f"Fit of the control regions to {'Asimov data' if is_asimov else 'data'}")
    return figure


def ranking(results: RunRecord) -> Figure:
    """Draw the parameters that move alpha the most."""
    impacts = results.headline.ranking[:RANKED]
    pull_of = {pull.name: pull for pull in results.headline.pulls}
    figure, axes = _parameter_rows(results, [pull_of[impact.name] for impact in impacts])
    rows = range(len(impacts))
    for side, sign, colour in (("up", "+", BLUE), ("down", "−", YELLOW)):
        before = [getattr(impact, f"prefit_{side}") or 0 for impact in impacts]
        after = [getattr(impact, f"postfit_{side}") or 0 for impact in impacts]
        axes.barh(rows, before, fill=False, edgecolor=colour, label=f"{sign}1σ pre-fit")
        axes.barh(rows, after, color=colour, label=f"{sign}1σ post-fit")
    for row in (row for row in rows if impacts[row].failed):
        axes.text(0, row, "a fit failed", color=ORANGE, weight="bold", **CENTRED)
    axes.use_sticky_edges = False
    axes.set_xlabel("Change of α")
    figure.legend(loc="outside upper center", ncols=4)
    return figure


def correlations(results: RunRecord) -> Figure:
    """Draw the correlation matrix of alpha, the rates and the systematics."""
    test, labels = results.headline, Labels(results.provenance.configuration)
    assert test.correlations
    is_mc = [pull.name for pull in test.pulls if pull.mc_statistics]
    shown = test.correlations.strongest(MAX_CORRELATED, without=is_mc)
    titles = [labels.parameter(name) for name in shown.names]

    figure = Figure((8.5, 7.5), layout="constrained")
    axes = figure.subplots()
    image = axes.imshow(shown.matrix, cmap="RdBu_r", vmin=-1, vmax=1)
    axes.set_xticks(range(len(titles)), titles, rotation=60, ha="right", rotation_mode="anchor")
    axes.set_yticks(range(len(titles)), titles)
    axes.tick_params(length=0)
    figure.colorbar(image, label="Correlation", shrink=0.7)
    return figure


def alpha_scan(results: RunRecord) -> Figure:
    """Draw the profile likelihood of alpha."""
    test, figure = results.headline, Figure((6.5, 4.4), layout="constrained")
    assert test.alpha_scan
    axes, alphas = figure.subplots(), test.alpha_scan.alpha
    axes.plot(alphas, np.array(test.alpha_scan.deviance, float), color=BLUE, linewidth=2)
    for z in (1, 2):
        axes.axhline(z**2, color="0.75", linewidth=1, zorder=0)
        axes.text(
            0.5, z**2, f"{z}σ", transform=axes.get_yaxis_transform(), va="bottom", color="0.4"
        )
    axes.set(xlabel="α (0: null, 1: Standard Model)", ylabel="−2 Δ ln L")
    axes.set(xlim=(alphas[0], alphas[-1]), ylim=(0, None))
    axes.set_title(DATA_LABELS[test.data_kind] if test.observed else "Expected, with MC statistics")
    return figure


def _bin_names(inner_edges: list[float]) -> list[str]:
    edges = [f"{edge:g}" for edge in inner_edges]
    middle = [f"{low}–{high}" for low, high in pairwise(edges)]
    return [f"< {edges[0]}", *middle, f"> {edges[-1]}"]


def closest_state(results: RunRecord) -> Figure:
    """Draw the closest separable state's populations and the Standard Model's, by W mass."""
    state, figure = results.headline.closest_state, Figure((10, 4.6), layout="constrained")
    assert state
    panels = figure.subplots(1, 2, width_ratios=(2, 1))
    states = (
        ("Standard Model", -0.2, "0.3", state.standard_transverse, state.standard_longitudinal),
        ("Closest separable", 0.2, ORANGE, state.transverse, state.longitudinal),
    )
    masses = (("Lighter", state.mass_edges, 1), ("Heavier", state.heavy_mass_edges, 0))
    for axes, (which, edges, other_mass) in zip(panels, masses, strict=True):
        places = np.arange(len(edges) + 1)
        for name, offset, colour, *populations in states:
            transverse, longitudinal = np.sum(populations, axis=1 + other_mass)
            bars = partial(axes.bar, places + offset, width=0.38, color=colour)
            bars(transverse, label=f"{name}: transverse")
            bars(longitudinal, bottom=transverse, alpha=0.35, label=f"{name}: longitudinal")
        axes.set_xticks(places, _bin_names(edges), rotation=90)
        axes.set(xlabel=f"{which} W mass [GeV]", ylabel="Probability, before any cut")
        axes.tick_params(axis="x", length=0)
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside upper center", ncols=2)
    return figure
