"""From selected events to histograms: the stages that reconstruct and fill."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import hist
from distributed import Client

from hwwbell.analysis.config import Config
from hwwbell.analysis.stages.channels import (
    COUNT,
    channel_names,
    check_models,
    edges_to_plot,
    fits_of,
    needs_of,
    observable_of,
    own_channel,
    plot_channels,
)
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

__all__ = ["Filled", "fill", "fill_or_reuse", "reconstruct", "reconstruct_step", "tune_or_reuse"]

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
    """Return the processor that works out each observable in the regions that it `needs`."""
    regions = {name: own.model_copy(update={"label": None}) for name, own in config.regions.items()}
    settings = config.preselection, regions, needs, config.reconstruction
    return Reconstruct(*settings, str(config.models), config.features)


def reconstruct(
    client: Client, config: Config, selection: Selection, cache: Path, *, couplings: bool = False
) -> list[Chunk]:
    """Run the reconstruction, or reuse it, and return its tables.

    Their `rows` count each event once for each detector shift under which it is in a region. With
    `couplings`, the signal keeps its weights for anomalous couplings.
    """
    hashes, work = check_models(config), work_folder(config, cache)
    models, folder = shared_models(config, cache, hashes), f"{work}/reconstruct"
    check_access(client, work, [f"{models}/{name}" for name in hashes])
    step, tags = reconstruct_step(config, needs_of(config)), []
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


def _channels(config: Config, scores: Sequence[BinnedScore]) -> dict[str, Binned]:
    """Return all channels: each region's count, each fit's histograms, and the plots."""
    channels = {f"{region}-{COUNT}": Binned(region, None, (0, 1)) for region in config.regions}
    for score in scores:
        name, edges = channel_names(config, score.fit)[score.region], range(len(score.bins) + 1)
        channels[name] = Binned(score.region, None, tuple(edges), score=score)
    for region, own in config.regions.items():
        if own.feature and own.bins:
            channels[own_channel(config, region)] = Binned(region, own.feature, own.bins)
    for fit in fits_of(config):
        for region, name in channel_names(config, fit.name).items():
            if name not in channels:
                observable = observable_of(config, fit.name, region)
                channels[name] = Binned(region, observable, config.observables[observable].bins)
    for plot, name in plot_channels(config).items():
        if name not in channels and plot.observable == "score":
            # A region without a score of its own shows that of the first test that has one.
            first = channels[channel_names(config, scores[0].fit)[scores[0].region]]
            channels[name] = replace(first, region=plot.region)
        elif name not in channels:
            channels[name] = Binned(plot.region, plot.observable, edges_to_plot(config, plot))
    for test in config.tests:
        if test.against == "separable":
            for name in channel_names(config, test.key).values():
                channels[name] = replace(channels[name], mass_grid=config.separable.grid.refined())
    with_noise = bool(config.templates.noise)
    return {name: replace(own, with_noise=with_noise) for name, own in channels.items()}


def _step(config: Config, scores: Sequence[BinnedScore]) -> Histogram:
    return Histogram(tuple(config.regions), _channels(config, scores), config.shown_regions)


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
