"""Figures for a talk: the result, the test statistic, and the scans of alpha and luminosity."""

import numpy as np
from matplotlib.figure import Figure
from scipy.special import ndtr

from hwwbell.analysis.records.run import RunRecord
from hwwbell.analysis.records.tests import TestResult
from hwwbell.analysis.report import wording
from hwwbell.analysis.report.labels import DATA_LABELS, Labels, typeset
from hwwbell.analysis.report.style import BLUE, ORANGE, fill, logarithmic, slide, step

Q0_BINS = 40
LEAST_PROBABILITY = 1e-6
"""The lower end of the logarithmic axis of the distributions of q0."""
BEYOND_DISCOVERY = 7.5
"""The luminosity scan shows significances up to this one, unless the run's own is higher."""


def result(results: RunRecord, test: TestResult) -> Figure:
    """Draw data minus the fitted null, beside the Standard Model's prediction of that difference.

    Both are given in percent of the null's events, in the merged bins of `test.difference`.
    """
    assert test.difference
    bins, edges = test.difference, np.arange(len(test.difference) + 1) - 0.5
    events = np.array([[x.null, x.data - x.null, x.standard_model - x.null, x.error] for x in bins])
    seen, predicted, errors = 100 * events[:, 1:].T / events[:, 0]

    figure, axes = slide(results, ylabel="(Data − null) / null [%]", xlim=edges[[0, -1]])
    fill(axes, edges, np.zeros(len(bins)), predicted, facecolor=ORANGE, alpha=0.25)
    step(axes, predicted, edges, color=ORANGE, linewidth=2.5, label="Standard Model")
    axes.axhline(0, color=BLUE, linestyle="--", linewidth=2, label="Fitted null")
    label = DATA_LABELS[test.data_kind]
    axes.errorbar(edges[:-1] + 0.5, seen, errors, fmt="ko", ms=7, elinewidth=1.5, label=label)
    axes.set_xticks(range(len(bins)), [wording.rounded(x.null, 2) for x in bins])
    axes.tick_params(axis="x", length=0)
    axes.set_xlabel("Events in each merged bin, from null-like to Standard-Model-like")

    low, high = min(*(seen - errors), *predicted, -0.01), max(*(seen + errors), *predicted, 0.01)
    axes.set_ylim(
        low - 0.08 * (high - low),
        max(high + 0.3 * (high - low), low + 1.9 * (max((seen + errors)[:2]) - low)),
    )
    lines = [Labels(results, typeset).test(test), *wording.sentences("summary", results, test=test)]
    axes.text(0.03, 0.96, "\n".join(lines), transform=axes.transAxes, va="top", linespacing=1.4)
    axes.legend(loc="upper left", bbox_to_anchor=(0.01, 0.77))
    return figure


def q0(results: RunRecord) -> Figure:
    """Draw the distributions of the headline's q0 under both hypotheses, with the observed value.

    The distributions are the asymptotic ones of arXiv:1007.1727. q0 is at most q with the
    probability Phi(sqrt(q) - Z), where Z is 0 under the null and the expected Z otherwise.
    """
    test = results.headline
    observed = test.observed.z if test.observed else None
    figure, axes = slide(results, xlabel="Test statistic q₀ = Z²", ylabel="Probability per bin")
    edges = np.linspace(0, max(test.expected_z + 3, (observed or 0) + 0.5) ** 2, Q0_BINS + 1)
    for name, z, colour in (("Null", 0, BLUE), ("Standard Model", test.expected_z, ORANGE)):
        beyond = np.r_[1, ndtr(z - np.sqrt(edges[1:]))]  # the first bin holds q0 = 0
        step(axes, -np.diff(beyond), edges, color=colour, label=name)
    for share, opacity in ((0.68, 0.25), (0.95, 0.12)):
        low, high = test.expected_z_range(share)
        label = f"{share:.0%} range: {low:.1f} to {high:.1f}σ"
        axes.axvspan(low**2, high**2, 0, 0.72, color=ORANGE, alpha=opacity, lw=0, label=label)
    label = f"Median expected: {test.expected_z:.1f}σ"
    axes.axvline(test.expected_z**2, 0, 0.72, color=ORANGE, linestyle=":", label=label)
    if observed is not None:
        label = f"{DATA_LABELS[test.data_kind]}: {observed:.1f}σ"
        axes.axvline(observed**2, 0, 0.72, color="black", linewidth=2.5, zorder=3, label=label)
    logarithmic(axes, LEAST_PROBABILITY, 220)
    axes.set(xlim=(-0.01 * edges[-1], edges[-1]), yticks=[1e-6, 1e-4, 1e-2, 1])
    title = f"{Labels(results, typeset).test(test)}, with MC statistics"
    axes.legend(loc="upper left", title=title, alignment="left", ncols=2)
    return figure


def alpha_scan(results: RunRecord) -> Figure:
    """Draw the profile likelihood of alpha: the expected one, and that of any data beside it."""
    test = results.headline
    figure, axes = slide(results, xlabel="α (0: null, 1: Standard Model)", ylabel="−2 Δ ln L")
    expected = test.expected_alpha_scan if test.observed else test.alpha_scan
    for scan, label, colour, dashes in (
        (expected, "Expected, with MC statistics", ORANGE, "--"),
        (test.observed and test.alpha_scan, DATA_LABELS[test.data_kind], "black", "-"),
    ):
        if scan:
            axes.plot(scan.alpha, np.array(scan.deviance, float), label=label, c=colour, ls=dashes)
    for z in (1, 2):
        axes.axhline(z**2, color="0.75", linewidth=1, zorder=0)
        axes.text(0.02, z**2, f"{z}σ", transform=axes.get_yaxis_transform(), va="bottom", c="0.4")
    axes.set_ylim(0, 1.25 * max(axes.dataLim.y1, 4))
    axes.legend(loc="upper center", title=Labels(results, typeset).test(test))
    return figure


def luminosity_scan(results: RunRecord) -> Figure:
    """Draw the expected Z against luminosity, and mark the headline and the crossing of 5 sigma."""
    test, scan = results.headline, results.headline.scan
    titles = {"xlabel": "Integrated luminosity [fb⁻¹]", "ylabel": "Expected significance [σ]"}
    figure, axes = slide(results, xscale="log", **titles)
    axes.set_title(axes.get_title("right").rpartition(",")[0], loc="right")
    top = max(BEYOND_DISCOVERY, 1.7 * test.projected_z)
    shown = slice(np.count_nonzero(np.array(scan.projected) < 0.75 * top) + 1)
    luminosity = scan.luminosity[shown]
    if scan.projected_error:
        low, high = scan.projected[shown] + np.outer([-1, 1], scan.projected_error[shown])
        axes.fill_between(luminosity, low, high, color=ORANGE, alpha=0.2, linewidth=0)
    for values, label, colour, dashes in (
        (scan.projected, "Projected: all systematics, no MC statistics", ORANGE, "-"),
        (scan.expected, "With the templates' MC statistics", BLUE, "--"),
        (scan.statistics_only, "Without any systematics", "0.6", ":"),
    ):
        axes.plot(luminosity, values[shown], label=label, color=colour, linestyle=dashes)
    headline = f"{test.projected_z:.1f} ± {test.projected_z_error:.1f}σ"
    marks = [(test.luminosity_5sigma, 5, "5σ"), (results.luminosity, test.projected_z, headline)]
    for (x, z, text), weight in zip(marks, ("normal", "bold"), strict=True):
        if x and luminosity[0] <= x <= luminosity[-1]:
            axes.plot(x, z, "o", color=ORANGE, markersize=8)
            is_left = x**2 < luminosity[0] ** 1.5 * luminosity[-1] ** 0.5
            side = "left" if is_left else "right"
            text += f" at {wording.rounded(x, 3)} fb⁻¹"
            axes.annotate(
                text, (x, z), (-14, 7), weight=weight, ha=side, textcoords="offset points"
            )
    for z in (3, 5):
        axes.axhline(z, color="0.8", linewidth=1, zorder=0)
    axes.set(xlim=(luminosity[0], luminosity[-1]), ylim=(0, top))
    axes.xaxis.set_major_formatter("{x:g}")
    axes.xaxis.set_minor_formatter("")
    axes.legend(loc="upper left", title=Labels(results, typeset).test(test), alignment="left")
    return figure
