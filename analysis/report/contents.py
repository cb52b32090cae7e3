"""Which figures a run has."""

from typing import Any

__all__ = ["figure_plan", "stacks"]


def stacks(results: dict[str, Any]) -> dict[str, tuple[str, int, int]]:
    """One figure for each observable in each region; a score is shown for its first test."""
    found: dict[str, tuple[str, int, int]] = {}
    for i, test in enumerate(results["tests"]):
        for j, channel in enumerate(test["channels"]):
            if channel["observable"] != "count":
                found.setdefault(f"{channel['observable']}_{channel['region']}", ("stack", i, j))
    return found


def figure_plan(results: dict[str, Any]) -> dict[str, tuple[Any, ...]]:
    """By the name of each figure, the function that draws it and its arguments."""
    names = ["closure"] * bool(results["closure"] and results["closure"]["samples"])
    names += ["gell_mann"] * bool(results["tomography"])
    names += ["cutflow", "pulls", "ranking", "luminosity_scan"]
    plan: dict[str, tuple[Any, ...]] = {name: (name,) for name in names} | stacks(results)
    return plan | {f"study_{key}": ("study", key) for key in results["studies"]}
