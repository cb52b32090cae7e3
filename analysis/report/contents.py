"""Which figures a run has. Telling that needs no matplotlib."""

from typing import Any, NamedTuple

from hwwbell.analysis.records.run import RunRecord
from hwwbell.analysis.records.tests import ChannelYields, TestResult

__all__ = ["Planned", "figure_plan", "stacks"]


class Planned(NamedTuple):
    """A figure that has not been drawn yet."""

    function: str
    """The name of the drawing function in `figures.DRAWERS`."""
    arguments: tuple[Any, ...]
    experiment: str | None = None
    """The experiment in whose style the figure is drawn."""


def stacks(results: RunRecord) -> dict[str, tuple[TestResult, ChannelYields]]:
    """One figure for each observable in each region, from the first test that fits it."""
    found: dict[str, tuple[TestResult, ChannelYields]] = {}
    for test in results.tests:
        for channel in test.channels:
            if channel.observable != "count":
                found.setdefault(f"{channel.observable}_{channel.region}", (test, channel))
    return found


def _distributions(results: RunRecord) -> dict[str, tuple[Any, ...]]:
    """The figures that carry the experiment's label: each one's function, and what it shows."""
    shown = {f"data_mc_{x.region}_{x.observable}": ([x], "Pre-fit") for x in results.data_mc}
    for test in results.tests:
        shown[f"prefit_{test.name}"] = test.prefit, "Pre-fit"
        shown[f"postfit_{test.name}"] = test.postfit, "Post-fit"
    if fit := results.control_fit:
        shown["control_fit"] = fit.regions, "Fit of the control regions"
        shown |= {f"validation_{x.region}": ([x], "Predicted, not fitted") for x in fit.validation}
    figures: dict[str, tuple[Any, ...]] = {
        name: ("comparison", regions, stage) for name, (regions, stage) in shown.items() if regions
    }
    for name, regions in results.headline.varied_templates.items():
        if any(region.samples for region in regions):
            figures[f"templates_{name}"] = "varied_templates", name
    return figures


def figure_plan(results: RunRecord) -> dict[str, Planned]:
    """The figures that the results have the numbers for, by name."""
    test = results.headline
    needs = {
        "closure": results.closure and results.closure.samples,
        "gell_mann": results.tomography,
        "cutflow": True,
        "pulls": test.pulls,
        "ranking": test.pulls,
        "luminosity_scan": True,
        "closest_state": test.closest_state,
        "alpha_scan": test.alpha_scan,
        "correlations": test.correlations,
    }
    plan = {name: Planned(name, (results,)) for name, content in needs.items() if content}
    plan |= {name: Planned("stack", (results, *shown)) for name, shown in stacks(results).items()}
    experiment = results.provenance.configuration.plots.experiment
    for name, (function, *arguments) in _distributions(results).items():
        plan[name] = Planned(function, (results, *arguments), experiment)
    if results.control_fit and results.control_fit.pulls:
        plan["control_pulls"] = Planned("control_pulls", (results,))
    return plan | {f"study_{key}": Planned("study", (x,)) for key, x in results.studies.items()}
