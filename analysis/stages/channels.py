"""Which observables, in which regions, a configuration's fits need."""

from collections import defaultdict
from dataclasses import dataclass

from hwwbell.analysis.config import STATE, Config, Null
from hwwbell.models import store
from hwwbell.models.cards import MODEL_FILES, check_reconstruction
from hwwbell.physics.angular import ANGULAR

__all__ = ["COUNT", "Fit", "channel_names", "check_models", "fits_of", "needs_of", "observable_of"]

COUNT = "count"
"""The observable of a region that is one bin."""


@dataclass(frozen=True)
class Fit:
    """A test, or the measurement of the state."""

    name: str
    observable: str
    """What its signal regions histogram."""
    regions: tuple[str, ...]
    null: Null | None
    """None for the state."""


def fits_of(config: Config) -> list[Fit]:
    """Each test, and the state measurement if there is one."""
    tests = [Fit(test.key, test.observable, test.regions, test.against) for test in config.tests]
    return [*tests, Fit(STATE, "score", config.state, None)] if config.state else tests


def _named(config: Config, name: str) -> Fit:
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


def needs_of(config: Config) -> dict[str, tuple[str, ...]]:
    """The regions in which each observable is histogrammed."""
    needs = defaultdict(set)
    for fit in fits_of(config):
        for region in fit.regions:
            needs[observable_of(config, fit.name, region)].add(region)
    return {name: tuple(sorted(needs[name])) for name in sorted(needs.keys() - {COUNT})}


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
    return {path.name: store.file_hash(path) for path in paths}
