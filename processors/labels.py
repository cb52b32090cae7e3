"""The labels of a histogram's variations."""

from collections.abc import Iterable

__all__ = ["NOMINAL", "SIDES", "side_labels"]

NOMINAL = "nominal"
SIDES = {"up": 1, "down": -1}


def side_labels(variations: Iterable[str]) -> list[str]:
    """NAME_up and NAME_down for each variation. No other label ends so, whatever the names."""
    return [f"{name}_{side}" for name in variations for side in SIDES]
