"""The channels that a configuration's fits and plots need.

A channel is the histogram of one observable in one region.
"""

import itertools
from typing import NamedTuple

import numpy as np

from hwwbell.analysis.config import STATE, Config, Null
from hwwbell.models import store
from hwwbell.models.cards import MODEL_FILES, check_reconstruction, require_detector
from hwwbell.models.inputs import score_input_bins
from hwwbell.physics.angular import ANGULAR
from hwwbell.physics.labels import COUNTED, RANGES

COUNT = "count"
"""The observable of a region that is one bin."""
MOST_BINS = 20
ROUND_WIDTHS = np.outer(10.0 ** np.arange(-3, 4), [1, 2, 2.5, 5]).ravel()


class Plotted(NamedTuple):
    """A distribution that is histogrammed: one observable in one region."""

    region: str
    observable: str


class PlannedFit(NamedTuple):
    """One fit that a run makes: a hypothesis test, or the measurement of the spin state."""

    name: str
    observable: str
    """The observable that the fit's signal regions histogram."""
    regions: tuple[str, ...]
    null: Null | None
    """The null hypothesis of a test, and None for the measurement of the state."""

    def channels(self, config: Config) -> dict[Plotted, str]:
        """Return the name of the fit's channel in each of its regions.

        A score is tuned for one fit, so its channel has that fit's name in it.
        """
        names, suffix = {}, f"-{self.name}" if self.observable == "score" else ""
        for region in self.regions:
            if (own := config.regions[region]).role == "signal":
                names[Plotted(region, self.observable)] = f"{region}-{self.observable}{suffix}"
            else:
                names[Plotted(region, own.feature or COUNT)] = own_channel(config, region)
        return names


def fits_of(config: Config) -> list[PlannedFit]:
    """Return each test, and the measurement of the state if there is one."""
    tests = [PlannedFit(x.key, x.observable, x.regions, x.against) for x in config.tests]
    return [*tests, PlannedFit(STATE, "score", config.state, None)] if config.state else tests


def scored_fits(config: Config) -> list[PlannedFit]:
    """Return the fits that histogram a score."""
    return [fit for fit in fits_of(config) if fit.observable == "score"]


def channel_names(config: Config, name: str) -> list[str]:
    """Return the channels of the fit so named, in the order of its regions."""
    return [x for fit in fits_of(config) if fit.name == name for x in fit.channels(config).values()]


def own_channel(config: Config, region: str) -> str:
    """Return the channel of a control or validation region, which is the same in every fit."""
    return f"{region}-{config.regions[region].feature or COUNT}"


def control_regions(config: Config) -> list[str]:
    """Return the control regions of the first test that has any, for the fit of them alone."""
    for test in config.tests:
        if regions := [name for name in test.regions if config.regions[name].role == "control"]:
            return regions
    return []


def plot_channels(config: Config) -> dict[Plotted, str]:
    """Return the channel of each distribution that is compared with data.

    The distributions are those of the fits, each region's own `feature`, and those that `plots`
    asks for. Where several fits have one observable in one region, the first fit's channel is used.
    """
    channels: dict[Plotted, str] = {}
    for fit in fits_of(config):
        channels |= {x: name for x, name in fit.channels(config).items() if x not in channels}
    for region, settings in config.regions.items():
        if settings.feature:
            channels[Plotted(region, settings.feature)] = own_channel(config, region)
    # A study that keeps no test of the score has no score to plot.
    has_score = any(test.observable == "score" for test in config.tests)
    requested = [name for name in config.plots.requested if name != "score" or has_score]
    for region, name in itertools.product(config.plots.regions or config.regions, requested):
        if Plotted(region, name) not in channels or name in config.plots.bins:
            channels[Plotted(region, name)] = f"{region}-{name}-plot"
    return {plot: name for plot, name in channels.items() if plot.observable != COUNT}


def needs_of(config: Config) -> dict[str, tuple[str, ...]]:
    """Return the regions in which each observable is histogrammed."""
    plots = sorted(plot_channels(config), key=lambda plot: (plot.observable, plot.region))
    by_observable = itertools.groupby(plots, lambda plot: plot.observable)
    return {name: tuple(plot.region for plot in own) for name, own in by_observable}


def check_models(config: Config, *, angles: bool = False) -> dict[str, str]:
    """Check the model files that the configuration needs, and return their hashes by file name.

    With `angles`, the neutrino reconstruction counts as needed even if no channel uses it.
    """
    needs, paths = needs_of(config), []
    if (angles or needs.keys() & ANGULAR) and config.reconstruction.method != "analytic":
        paths.append(check_reconstruction(config.reconstruction, config.models))
    if "score" in needs:
        paths.append(config.models / MODEL_FILES["score"])
        store.read_card(paths[-1])
    if any(region.bdt for region in config.regions.values()):
        paths.append(config.models / MODEL_FILES["bdt"])
    hashes = {path.name: store.file_hash(path) for path in paths}
    for path in () if config.reconstruction.allow_other_detector else paths:
        require_detector(path, config.detectors)
    return hashes


def _range_within(usual: tuple[float, float], cut: tuple[float, float]) -> tuple[float, float]:
    """Narrow a feature's usual range to a cut, or move it to a cut that lies beyond it."""
    (first, last), (low, high), length = usual, cut, usual[1] - usual[0]
    start = max(low, first if high > first else high - length)
    return start, min(high, last if low < last else low + length)


def edges_to_plot(config: Config, plot: Plotted) -> tuple[float, ...]:
    """Return the bins of a plot that no fit has: the user's, or equal ones of a round width."""
    name = plot.observable
    if name in config.plots.bins:
        return config.plots.bins[name]
    if name in config.observables and (name == "i3" or name not in RANGES):
        return config.observables[name].bins
    if name not in RANGES:
        return score_input_bins()[name]
    if name in COUNTED:
        return tuple(np.arange(RANGES[name][1] + 1) - 0.5)
    cut = config.regions[plot.region].cuts.get(name, (-np.inf, np.inf))
    low, high = _range_within(RANGES[name], cut)
    widths = ROUND_WIDTHS[np.round((high - low) / ROUND_WIDTHS, 6) <= MOST_BINS][:2]
    width = next((x for x in widths if np.isclose((high - low) / x, round((high - low) / x))), None)
    if width is None:  # no round width fits the range, so the outer bins reach beyond it
        width = widths[0]
        low, high = width * np.floor(low / width + 1e-9), width * np.ceil(high / width - 1e-9)
    return tuple(np.linspace(low, high, round((high - low) / width) + 1))
