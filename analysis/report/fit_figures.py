"""Diagnostics of the fits: pulls, ranking, correlations and the closest separable state."""

from functools import partial
from itertools import pairwise

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from hwwbell.analysis.records.diagnostics import Pull
from hwwbell.analysis.records.run import RunRecord
from hwwbell.analysis.report.labels import DATA_NAMES, Labels, typeset
from hwwbell.analysis.report.style import BLUE, CENTRED, COLOURS, ORANGE, panels, room_for

RANKED = 15
"""The number of parameters in the ranking's figure."""
MAX_CORRELATED = 25
"""The correlation matrix shows so many parameters: those that correlate most with any other."""


def _pull_rows(
    results: RunRecord, shown: list[Pull], data_kind: str, top: float = 0.65
) -> tuple[Figure, Axes]:
    """Return a figure with each parameter's pull in a row.

    On the right stands the parameter's error over that of its prior, or a free rate's value.
    """
    titles = [Labels(results, typeset).parameter(pull.name) for pull in shown]
    height = 0.28 * max(len(shown), 2)
    figure, ((axes,),) = panels([4.8], [height], left=room_for(titles), right=1.5, top=top)
    axes.set_yticks(range(len(shown)), titles)
    axes.tick_params(axis="y", left=False, right=False)
    beside_rows = partial(axes.text, 1.02, transform=axes.get_yaxis_transform(), size=11)
    beside_rows(-0.6, "Error / prior", va="bottom")
    for row, pull in enumerate(shown):
        text = f"{pull.constraint:.2f}" if pull.constraint else ""
        text = text if pull.constrained else f"free: {pull.value:.2f} ± {pull.error:.2f}"
        style = {"color": ORANGE, "weight": "bold"} if pull.is_tight else {}
        beside_rows(row, text + " (tight)" * pull.is_tight, va="center", **style)
    values, errors = np.reshape([pull.in_priors for pull in shown], (-1, 2)).T
    label = f"Fit to {DATA_NAMES[data_kind]}"
    axes.errorbar(values, range(len(shown)), xerr=errors, fmt="ko", elinewidth=1.2, label=label)
    reach = np.nanmax([2, *(1.05 * (np.abs(values) + errors))])
    axes.set(xlabel="Pull [pre-fit standard deviations]", xlim=(-reach, reach))
    axes.set_ylim(max(len(shown), 1) - 0.5, -0.5)
    axes.locator_params("x", nbins=5, integer=True)
    for side in (-1, 1):
        axes.axvline(side, color="0.5", linestyle=":", linewidth=1, zorder=0)
    return figure, axes


def pulls(results: RunRecord) -> Figure:
    """Draw the systematics after the headline's fit, and after the fit of its null."""
    shown = [x for x in results.headline.pulls if x.constrained and not x.mc_statistics]
    figure, axes = _pull_rows(results, shown, results.headline.data_kind)
    under_null = [x.value_under_null for x in shown]
    axes.plot(under_null, range(len(shown)), "x", color=BLUE, label="Under the null")
    reach = np.max(1.1 * np.abs(under_null), initial=axes.get_xlim()[1])
    axes.set_xlim(-reach, reach)
    figure.legend(loc="upper center", ncols=2)
    return figure


def control_pulls(results: RunRecord) -> Figure:
    """Draw the free rates and the systematics after the fit of the control regions."""
    assert results.control_fit
    shown = [pull for pull in results.control_fit.pulls if not pull.mc_statistics]
    shown.sort(key=lambda pull: pull.constrained)
    figure, _ = _pull_rows(results, shown, results.control_fit.regions[0].data_kind)
    figure.legend(loc="upper center", title="Control regions alone")
    return figure


def ranking(results: RunRecord) -> Figure:
    """Draw the parameters that move alpha the most: their impacts as bars, and their pulls.

    The MC statistics of single bins would crowd out all else, so they are drawn only if their fit
    failed or if there is no other parameter.
    """
    test, pull_of = results.headline, {pull.name: pull for pull in results.headline.pulls}
    named = [x for x in test.ranking if x.failed or not pull_of[x.name].mc_statistics]
    impacts = (named or test.ranking)[:RANKED]
    figure, front = _pull_rows(results, [pull_of[x.name] for x in impacts], test.data_kind, top=1.1)
    axes, rows = front.twiny(), range(len(impacts))
    front.set(zorder=1, frame_on=False)
    for side, sign, colour in (("up", "+", COLOURS[2]), ("down", "−", COLOURS[3])):
        before = [getattr(impact, f"prefit_{side}") or 0 for impact in impacts]
        after = [getattr(impact, f"postfit_{side}") or 0 for impact in impacts]
        axes.barh(rows, before, fill=False, edgecolor=colour, label=f"{sign}1σ pre-fit")
        axes.barh(rows, after, color=colour, label=f"{sign}1σ post-fit")
    for row in (row for row in rows if impacts[row].failed):
        front.text(0, row, "a fit failed", color=ORANGE, weight="bold", **CENTRED)
    reach = 1.08 * np.nan_to_num(np.abs(axes.dataLim.intervalx), posinf=0).max(initial=0.01)
    axes.set(xlabel="Change of α", xlim=(-reach, reach))
    axes.locator_params("x", nbins=5)
    figure.legend(loc="upper center", ncols=5, columnspacing=1.2, handlelength=1.5)
    return figure


def correlations(results: RunRecord) -> Figure:
    """Draw the correlation matrix of alpha, the rates and the systematics."""
    test, labels = results.headline, Labels(results, typeset)
    assert test.correlations
    is_mc = [pull.name for pull in test.pulls if pull.mc_statistics]
    shown = test.correlations.strongest(MAX_CORRELATED, without=is_mc)
    titles = [labels.parameter(name) for name in shown.names]

    room = room_for(titles)
    figure, ((axes,),) = panels([6], [6], left=room, right=1.2, top=0.2, bottom=room)
    image = axes.imshow(shown.matrix, cmap="RdBu_r", vmin=-1, vmax=1, interpolation="none")
    axes.set_xticks(range(len(titles)), titles, rotation=60, ha="right", rotation_mode="anchor")
    axes.set_yticks(range(len(titles)), titles)
    axes.tick_params(left=False, right=False, top=False, bottom=False, labelsize=11)
    figure.colorbar(
        image, axes.inset_axes((1.03, 0, 0.04, 1)), label="Correlation", ticks=[-1, 0, 1]
    )
    return figure


def _bin_names(inner_edges: list[float]) -> list[str]:
    edges = [f"{edge:g}" for edge in inner_edges]
    middle = [f"{low}–{high}" for low, high in pairwise(edges)]
    return [f"< {edges[0]}", *middle, f"> {edges[-1]}"]


def closest_state(results: RunRecord) -> Figure:
    """Draw the closest separable state's populations and the Standard Model's, by W mass."""
    state = results.headline.closest_state
    assert state
    figure, (row,) = panels([5.4, 2.7], [3.2], left=0.85, top=0.7, bottom=1.25)
    states = (
        ("Standard Model", -0.2, ORANGE, state.standard_transverse, state.standard_longitudinal),
        ("Closest separable", 0.2, BLUE, state.transverse, state.longitudinal),
    )
    masses = (("Lighter", state.mass_edges, 1), ("Heavier", state.heavy_mass_edges, 0))
    for axes, (which, edges, other_mass) in zip(row, masses, strict=True):
        places = np.arange(len(edges) + 1)
        for name, offset, colour, *populations in states:
            transverse, longitudinal = np.sum(populations, axis=1 + other_mass)
            bars = partial(axes.bar, places + offset, width=0.38, color=colour)
            bars(transverse, label=f"{name}: transverse")
            bars(longitudinal, bottom=transverse, alpha=0.35, label=f"{name}: longitudinal")
        axes.set_xticks(places, _bin_names(edges), rotation=90)
        axes.set(xlabel=f"{which} W mass [GeV]", ylabel="Probability, before any cut")
        axes.tick_params(axis="x", top=False, bottom=False)
    figure.legend(*row[0].get_legend_handles_labels(), loc="upper center", ncols=2)
    return figure
