"""Which observables, in which regions, a configuration's fits need."""

from collections import defaultdict

from hwwbell.analysis.config import STATE, Config
from hwwbell.models import store
from hwwbell.models.cards import MODEL_FILES, check_reconstruction
from hwwbell.physics.angular import ANGULAR

__all__ = ["COUNT", "channel_names", "check_models", "fits", "needs_of", "observable_of"]

COUNT = "count"


def fits(config: Config) -> dict[str, tuple[str, tuple[str, ...]]]:
    """The observable and the regions of each test, and of the state measurement."""
    found = {test.key: (test.observable, test.regions) for test in config.tests}
    return found | ({STATE: ("score", config.state)} if config.state else {})


def observable_of(config: Config, fit: str, region: str) -> str:
    """What a fit histograms in a region."""
    settings = config.regions[region]
    return fits(config)[fit][0] if settings.role == "signal" else settings.feature or COUNT


def channel_names(config: Config, fit: str) -> dict[str, str]:
    """The channel that a fit uses in each of its regions. A score is tuned for its one fit."""
    observables = {region: observable_of(config, fit, region) for region in fits(config)[fit][1]}
    return {r: f"{r}-{f'score-{fit}' if x == 'score' else x}" for r, x in observables.items()}


def needs_of(config: Config) -> dict[str, tuple[str, ...]]:
    """The regions in which each observable is histogrammed."""
    needs = defaultdict(set)
    for fit, (_, regions) in fits(config).items():
        for region in regions:
            needs[observable_of(config, fit, region)].add(region)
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
