"""From selected events to histograms: the stages that reconstruct and fill."""

from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from distributed import Client

from hwwbell.analysis.config import Config
from hwwbell.analysis.stages.blinding import shown_regions
from hwwbell.analysis.stages.channels import (
    COUNT,
    channel_names,
    check_models,
    fits_of,
    needs_of,
    observable_of,
    own_channel,
    plot_channels,
)
from hwwbell.analysis.stages.inputs import NOMINAL
from hwwbell.analysis.stages.plotted import edges_to_plot
from hwwbell.analysis.stages.scores_file import SCORES, scores_file
from hwwbell.analysis.stages.selection import Selection
from hwwbell.analysis.stages.tuning import tune_scores
from hwwbell.analysis.storage.histogram_file import HISTOGRAMS, as_file
from hwwbell.analysis.storage.small_cache import cached
from hwwbell.analysis.storage.work_folder import shared_models, work_folder
from hwwbell.files import code_version, digest
from hwwbell.models import store
from hwwbell.models.cards import MODEL_FILES
from hwwbell.models.score import BinnedScore
from hwwbell.processors.histogram import Binned, Histogram
from hwwbell.processors.reconstruct import Reconstruct
from hwwbell.processors.rows_table import RowsChunk, rows_metadata
from hwwbell.processors.scheduling.runner import made, run, whole
from hwwbell.processors.scheduling.workers import check_access
from hwwbell.processors.table_pieces import TablePieces
from hwwbell.urls import listing

__all__ = ["Filled", "fill", "fill_or_reuse", "reconstruct"]

FIT_ONLY = {
    *("fit_model", "bootstrap", "templates", "validation_toys", "min_effective_events"),
    *("tomography", "other_signal", "training", "wait_for_gpus"),
}
"""Settings that no histogram depends on."""


class Filled(NamedTuple):
    """The content of the two files that the histogram stage makes."""

    histograms: bytes
    scores: bytes

    def files(self) -> dict[str, bytes]:
        """By their names in the output folder."""
        return {HISTOGRAMS: self.histograms, SCORES: self.scores}


def _known_processes(config: Config) -> list[str]:
    """The processes that the cDDPM can be told, if it gives an I3 that is histogrammed."""
    if "i3" not in needs_of(config) or config.reconstruction.method != "cddpm":
        return []
    return list(store.read_card(config.models / MODEL_FILES["cddpm"])["tags"])


def reconstruct(
    client: Client, config: Config, selection: Selection, cache: Path, *, couplings: bool = False
) -> list[RowsChunk]:
    """Run the reconstruction, or reuse it. The tables come back with their normalisation.

    Their `rows` count each event once for each detector shift under which it is in a region. With
    `couplings`, the signal keeps its weights for anomalous couplings.
    """
    tags = set(_known_processes(config)) - set(config.with_role("data"))
    contexts = [
        part.varied.context(
            survey,
            true_tag=part.sample if part.sample in tags and part.label == NOMINAL else None,
            couplings=couplings and part.sample in config.signals,
        )
        for part, survey in zip(selection.inputs.parts, selection.surveys, strict=True)
    ]

    hashes, work = check_models(config), work_folder(config, cache)
    models = shared_models(config, cache, hashes)
    check_access(client, work, [f"{models}/{name}" for name in hashes])
    regions = {name: own.model_copy(update={"label": None}) for name, own in config.regions.items()}
    settings = config.preselection, regions, needs_of(config), config.reconstruction
    processor = Reconstruct(*settings, models, config.features)  # the tables' names cover those
    version = digest(code_version(), settings, hashes)
    versions = [digest(context, version) for context in contexts]
    folder = f"{work}/reconstruct"
    jobs = [
        TablePieces.of(chunk.given(contexts[chunk.part]), folder, versions[chunk.part])
        for chunk in selection.chunks
        if chunk.rows
    ]

    present = {f"{folder}/{name}" for name in listing(folder)}
    wanted = [url for job in jobs for url in job.entries if url in present]
    stored = whole(client, wanted, rows_metadata)
    left = [
        replace(job, entries={url: own for url, own in job.entries.items() if url not in stored})
        for job in jobs
    ]
    stored |= made(client, processor, [job for job in left if job.entries], "reconstruct")

    normalised = {chunk.part: chunk.context for chunk in selection.chunks}
    for part, own in normalised.items():
        shifts, reweightings = tuple(contexts[part].shifts), tuple(contexts[part].reweightings)
        normalised[part] = replace(own, shifts=shifts, reweightings=reweightings)
    return [
        RowsChunk(
            url, stored[url]["versions"], job.origin, job.chunk.part, normalised[job.chunk.part]
        )
        for job in jobs
        for url in job.entries
    ]


def _channels(config: Config, scores: list[BinnedScore]) -> dict[str, Binned]:
    """Each region's count, what each fit histograms in each of its regions, and the plots."""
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


def fill(
    client: Client,
    config: Config,
    tables: list[RowsChunk],
    label: str | None = "histogram",
) -> Filled:
    """Tune the scores and histogram the tables."""
    data = config.with_role("data")
    nominal = [table for table in tables if table.context.label == NOMINAL]
    scores = tune_scores(client, config, [t for t in nominal if t.context.sample not in data])
    channels = _channels(config, scores)
    filled = run(client, Histogram(tuple(config.regions), channels), tables, label)

    shown, histograms = shown_regions(config), {}
    for key, summed in filled.items():
        channel, sample, _ = key.split("/")
        # What blinding has left of a region's data is not shown.
        if sample not in data or channels[channel].region in shown:
            histograms[key] = summed.histogram(channels[channel])
    return Filled(as_file(histograms), scores_file(scores))


def fill_or_reuse(client: Client, config: Config, tables: list[RowsChunk], cache: Path) -> Filled:
    """`fill`, unless the cache has its result for these tables and settings."""
    contexts = {table.part: table.context for table in tables}
    names = [(table.key, table.part) for table in tables]
    key = digest(names, contexts, config.model_dump(exclude=FIT_ONLY), bool(config.templates.noise))
    files = cached(cache, "filled", key, lambda: fill(client, config, tables).files())
    return Filled(files[HISTOGRAMS], files[SCORES])
