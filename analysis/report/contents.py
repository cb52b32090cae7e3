"""Which figures a run has. Telling that needs no matplotlib."""

from typing import Any, NamedTuple

from hwwbell.analysis.records.run import RunRecord
from hwwbell.analysis.records.tests import ChannelYields, TestResult

__all__ = ["Planned", "figure_plan", "stacks"]


class Planned(NamedTuple):
    """A figure that has not been drawn yet."""

    function: str
    """Its name in `figures.DRAWERS`."""
    arguments: tuple[Any, ...]


def stacks(results: RunRecord) -> dict[str, tuple[TestResult, ChannelYields]]:
    """One figure for each observable in each region, from the first test that fits it."""
    found: dict[str, tuple[TestResult, ChannelYields]] = {}
    for test in results.tests:
        for channel in test.channels:
            if channel.observable != "count":
                found.setdefault(f"{channel.observable}_{channel.region}", (test, channel))
    return found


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
    return plan | {f"study_{key}": Planned("study", (x,)) for key, x in results.studies.items()}
