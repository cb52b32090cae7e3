"""Which distributions a run compares with data, and in which bins."""

from dataclasses import dataclass

import numpy as np

from hwwbell.analysis.config import Config
from hwwbell.models.inputs import edges_of_input
from hwwbell.physics.labels import COUNTED, RANGES

__all__ = ["Plotted", "edges_to_plot", "requested_plots"]

BIN_COUNTS = range(20, 7, -1)
ROUND_WIDTHS = np.outer(10.0 ** np.arange(-3, 4), [1, 2, 2.5, 5]).ravel()
USUAL_BIN_COUNT = 16


@dataclass(frozen=True)
class Plotted:
    """An observable in a region."""

    region: str
    observable: str


def requested_plots(config: Config) -> list[Plotted]:
    """What `plots` asks for. A study that keeps no test of the score has no score to plot."""
    has_score = any(test.observable == "score" for test in config.tests)
    return [
        Plotted(region, observable)
        for region in dict.fromkeys(config.plots.regions or config.regions)
        for observable in config.plots.requested
        if observable != "score" or has_score
    ]


def _range_within(usual: tuple[float, float], cut: tuple[float, float]) -> tuple[float, float]:
    """A feature's usual range, narrowed to a cut, or moved to a cut that lies beyond it."""
    low, high = max(usual[0], cut[0]), min(usual[1], cut[1])
    if low < high:
        return low, high
    length = usual[1] - usual[0]
    if cut[0] >= usual[1]:
        return cut[0], min(cut[1], cut[0] + length)
    return max(cut[0], cut[1] - length), cut[1]


def edges_to_plot(config: Config, plot: Plotted) -> tuple[float, ...]:
    """The bins of a plot that no fit has: the user's, or equal ones of a round width."""
    name = plot.observable
    if name in config.plots.bins:
        return config.plots.bins[name]
    if name in config.observables and (name == "i3" or name not in RANGES):
        return config.observables[name].bins
    if name not in RANGES:
        return edges_of_input(name)
    if name in COUNTED:
        return tuple(np.arange(RANGES[name][1] + 1) - 0.5)
    cut = config.regions[plot.region].cuts.get(name, (-np.inf, np.inf))
    low, high = _range_within(RANGES[name], cut)
    round_counts = (n for n in BIN_COUNTS if np.isclose((high - low) / n, ROUND_WIDTHS).any())
    return tuple(np.linspace(low, high, next(round_counts, USUAL_BIN_COUNT) + 1))
