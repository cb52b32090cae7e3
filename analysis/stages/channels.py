"""Which observables, in which regions, a configuration's fits and plots need."""

from collections import defaultdict
from dataclasses import dataclass

from hwwbell.analysis.config import STATE, Config, Null
from hwwbell.analysis.stages.plotted import Plotted, requested_plots
from hwwbell.models import store
from hwwbell.models.cards import MODEL_FILES, check_reconstruction, require_detector
from hwwbell.physics.angular import ANGULAR

__all__ = [
    "COUNT",
    "PlannedFit",
    "channel_names",
    "check_models",
    "control_regions",
    "fits_of",
    "needs_of",
    "observable_of",
    "own_channel",
    "plot_channels",
]

COUNT = "count"
"""The observable of a region that is one bin."""


@dataclass(frozen=True)
class PlannedFit:
    """A test, or the measurement of the state."""

    name: str
    observable: str
    """The observable that the fit's signal regions histogram."""
    regions: tuple[str, ...]
    null: Null | None
    """None for the state."""


def fits_of(config: Config) -> list[PlannedFit]:
    """Each test, and the state measurement if there is one."""
    tests = [
        PlannedFit(test.key, test.observable, test.regions, test.against) for test in config.tests
    ]
    return [*tests, PlannedFit(STATE, "score", config.state, None)] if config.state else tests


def _named(config: Config, name: str) -> PlannedFit:
    return next(fit for fit in fits_of(config) if fit.name == name)


def observable_of(config: Config, fit: str, region: str) -> str:
    """What a fit histograms in a region."""
    settings = config.regions[region]
    if settings.role == "signal":
        return _named(config, fit).observable
    return settings.feature or COUNT


def channel_names(config: Config, fit: str) -> dict[str, str]:
    """The channel that a fit uses in each of its regions. A score is tuned for its one fit."""
    names = {}
    for region in _named(config, fit).regions:
        observable = observable_of(config, fit, region)
        names[region] = (
            f"{region}-score-{fit}" if observable == "score" else f"{region}-{observable}"
        )
    return names


def own_channel(config: Config, region: str) -> str:
    """The channel of a control or validation region, which is the same in every fit."""
    return f"{region}-{config.regions[region].feature or COUNT}"


def control_regions(config: Config) -> list[str]:
    """The regions of the control-region fit: those of the first test that has any."""
    for test in config.tests:
        if regions := [name for name in test.regions if config.regions[name].role == "control"]:
            return regions
    return []


def plot_channels(config: Config) -> dict[Plotted, str]:
    """The channel of each distribution that is compared with data.

    These are what the first fit of each observable has in each region, a region's own `feature`,
    and what `plots` asks for.
    """
    channels: dict[Plotted, str] = {}
    for fit in fits_of(config):
        for region, name in channel_names(config, fit.name).items():
            channels.setdefault(Plotted(region, observable_of(config, fit.name, region)), name)
    for region, settings in config.regions.items():
        if settings.feature:
            channels[Plotted(region, settings.feature)] = own_channel(config, region)
    for plot in requested_plots(config):
        if plot not in channels or plot.observable in config.plots.bins:
            channels[plot] = f"{plot.region}-{plot.observable}-plot"
    return {plot: name for plot, name in channels.items() if plot.observable != COUNT}


def needs_of(config: Config) -> dict[str, tuple[str, ...]]:
    """The regions in which each observable is histogrammed."""
    needs = defaultdict(set)
    for plot in plot_channels(config):
        needs[plot.observable].add(plot.region)
    return {name: tuple(sorted(needs[name])) for name in sorted(needs)}


def check_models(config: Config, *, angles: bool = False) -> dict[str, str]:
    """The hash of each model file that the fits, or `angles`, need. All must be usable."""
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
