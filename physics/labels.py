"""The printed symbol, the unit and the plotted range of each observable and feature."""

from pathlib import Path

from hwwbell.yaml_files import read_yaml

DESCRIPTIONS = read_yaml(Path(__file__).with_name("labels.yaml"))
COUNTED = [name for name, entry in DESCRIPTIONS.items() if entry.get("counted")]
"""The features that are whole numbers."""
SYMBOLS = {name: entry["symbol"] for name, entry in DESCRIPTIONS.items()}
RANGES = {name: tuple(entry["range"]) for name, entry in DESCRIPTIONS.items() if "range" in entry}
"""The range that holds most events, which is what a plot shows unless it is given edges."""


def symbol(observable: str) -> str:
    """Return the printed name of an observable or a feature, without its unit."""
    return SYMBOLS.get(observable, observable)


def unit(observable: str) -> str:
    """Return the unit of an observable or a feature, which is empty if it has none."""
    return DESCRIPTIONS.get(observable, {}).get("unit", "")


def axis_label(observable: str) -> str:
    """Return the printed name of an observable or a feature, with its unit."""
    if observable == "score":
        return "Bin of the learned score"
    return symbol(observable) + (f" [{unit(observable)}]" if unit(observable) else "")
