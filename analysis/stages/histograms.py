"""From selected events to histograms: the stages that reconstruct and fill."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import hist
from distributed import Client

from hwwbell.analysis.config import Config
from hwwbell.analysis.stages import channels
from hwwbell.analysis.stages.scores_file import SCORES, frozen_scores, read_scores, scores_file
from hwwbell.analysis.stages.selection import Selection
from hwwbell.analysis.stages.tuning import tune_scores
from hwwbell.analysis.storage.cache import cached, shared_models, work_folder
from hwwbell.analysis.storage.histogram_file import HISTOGRAMS, as_file, read_histograms
from hwwbell.files import code_version, digest
from hwwbell.models import store
from hwwbell.models.cards import MODEL_FILES
from hwwbell.models.score import BinnedScore
from hwwbell.processors.histogram import Binned, Histogram
from hwwbell.processors.inputs import Chunk, Input
from hwwbell.processors.reconstruct import Reconstruct, pieces_of
from hwwbell.processors.rows import stored_versions
from hwwbell.processors.scheduling.runner import run, whole_tables
from hwwbell.processors.scheduling.workers import check_access

NOT_FOR_TUNING = (
    *("fit_model", "bootstrap", "templates", "validation_toys", "min_effective_events", "inject"),
    *("tomography", "other_signal", "training", "wait_for_gpus", "plots", "observables"),
)
"""The settings that are withheld from the tuning, so that changing them keeps the tuned scores."""


class Filled(NamedTuple):
    """The content of `histograms.root`, and the tuned scores that were histogrammed."""

    histograms: bytes
    scores: Sequence[BinnedScore]


def reconstruct_step(config: Config, needs: dict[str, tuple[str, ...]]) -> Reconstruct:
    """Return the processor that computes observables. `needs` has the regions of each."""
    regions = {name: own.model_copy(update={"label": None}) for name, own in config.regions.items()}
    settings = config.preselection, regions, needs, config.reconstruction
    return Reconstruct(*settings, str(config.models), config.features)


def reconstruct(
    client: Client, config: Config, selection: Selection, cache: Path, *, couplings: bool = False
) -> list[Chunk]:
    """Run the reconstruction, or reuse it, and return its tables.

    A table's `rows` count each event once for each detector shift under which it is in a region.
    With `couplings`, the signal keeps its weights for anomalous couplings.
    """
    hashes, work = channels.check_models(config), work_folder(config, cache)
    models, folder = shared_models(config, cache, hashes), f"{work}/reconstruct"
    check_access(client, work, [f"{models}/{name}" for name in hashes])
    step, tags = reconstruct_step(config, channels.needs_of(config)), []
    shared = digest(code_version(), replace(step, models=""), hashes)
    if "i3" in step.needs and config.reconstruction.method == "cddpm":
        known = store.read_card(config.models / MODEL_FILES["cddpm"])["tags"]
        tags = [name for name in config.predicted if name in known]
    step = replace(step, models=models, tags=tags, couplings=couplings)
    versions: dict[int, str] = {}

    def version_of(dataset: Input) -> str:
        """Return a hash of what a dataset's tables depend on, beside its selected events."""
        if id(dataset) not in versions:
            own = dataset.variations, list(dataset.applied), dataset.measured, dataset.label
            is_tagged, has_couplings = dataset.sample in step.tags, dataset.role == "signal"
            flags = is_tagged and dataset.sample, couplings and has_couplings
            versions[id(dataset)] = digest(own, flags, shared)
        return versions[id(dataset)]

    tasks = [pieces_of(x, folder, version_of(x.dataset)) for x in selection.chunks if x.rows]
    chunks = [chunk for task in tasks for chunk in task]
    rows = whole_tables(client, folder, chunks, stored_versions)
    missing = {task[0].stem: [x for x in task if x.url not in rows] for task in tasks}
    rows |= run(client, step, list(filter(None, missing.values())), "reconstruct")
    return [replace(chunk, rows=rows[chunk.url]) for chunk in chunks]


def _step(config: Config, scores: Sequence[BinnedScore]) -> Histogram:
    """Return the processor that fills each region's count, each fit's channels, and the plots."""
    binned = {f"{name}-{channels.COUNT}": Binned(name, None, (0, 1)) for name in config.regions}
    for region, own in config.regions.items():
        if own.feature and own.bins:
            binned[channels.own_channel(config, region)] = Binned(region, own.feature, own.bins)

    def of_score(region: str, score: BinnedScore) -> Binned:
        return Binned(region, None, tuple(range(len(score.bins) + 1)), score=score)

    tuned = {(score.fit, score.region): score for score in scores}
    for fit in channels.fits_of(config):
        for (region, observable), name in fit.channels(config).items():
            if observable == "score":
                binned[name] = of_score(region, tuned[fit.name, region])
            elif name not in binned:
                binned[name] = Binned(region, observable, config.observables[observable].bins)
            if fit.null == "separable":
                binned[name] = replace(binned[name], mass_grid=config.separable.grid.refined())
    for plot, name in channels.plot_channels(config).items():
        if name not in binned and plot.observable == "score":
            # A region without a score of its own shows that of the first test that has one.
            binned[name] = of_score(plot.region, scores[0])
        elif name not in binned:
            binned[name] = Binned(*plot, channels.edges_to_plot(config, plot))
    binned = {x: replace(own, with_noise=bool(config.templates.noise)) for x, own in binned.items()}
    return Histogram(tuple(config.regions), binned, config.shown_regions)


def _fill(
    client: Client, step: Histogram, tables: list[Chunk], label: str | None
) -> dict[str, hist.Hist]:
    filled = run(client, step, [[table] for table in tables], label)
    return {key: filled[key].histogram(step.channels[key.split("/")[0]]) for key in sorted(filled)}


def fill(
    client: Client,
    config: Config,
    tables: list[Chunk],
    label: str | None = "histogram",
    scores: Sequence[BinnedScore] | None = None,
) -> Filled:
    """Histogram the reconstructed `tables`. Without tuned `scores`, they are tuned first."""
    scores = tune_scores(client, config, tables) if scores is None else scores
    return Filled(as_file(_fill(client, _step(config, scores), tables, label)), scores)


def _identities(tables: list[Chunk]) -> list[tuple[str, str, str, float]]:
    """Return what stands for each table in a cache key: its name, sample, label and scale."""
    return [(x.key, x.dataset.sample, x.dataset.label, x.dataset.scale) for x in tables]


def tune_or_reuse(
    client: Client, config: Config, tables: list[Chunk], cache: Path
) -> list[BinnedScore]:
    """Return the frozen scores, or those cached for these tables and settings, or tune them."""
    if config.score.frozen:
        return frozen_scores(config, config.score.frozen)
    tests = tuple(test for test in config.tests if test.observable == "score")
    config = config.model_copy(update=dict.fromkeys(NOT_FOR_TUNING) | {"tests": tests})

    def make() -> dict[str, bytes]:
        return {SCORES: scores_file(tune_scores(client, config, tables))}

    return read_scores(cached(cache, "tuned", (config, _identities(tables)), make)[SCORES])


def fill_or_reuse(
    client: Client, config: Config, tables: list[Chunk], scores: list[BinnedScore], cache: Path
) -> tuple[bytes, dict[str, hist.Hist]]:
    """Return the content of `histograms.root` and its histograms, from the cache if it has them."""
    step, filled = _step(config, scores), dict[str, hist.Hist]()

    def make() -> dict[str, bytes]:
        filled.update(_fill(client, step, tables, "histogram"))
        return {HISTOGRAMS: as_file(filled)}

    content = cached(cache, "filled", (step, _identities(tables)), make)[HISTOGRAMS]
    return content, filled or read_histograms(content)
