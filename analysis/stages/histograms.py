"""From selected events to histograms: the stages that reconstruct and fill."""

import json
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any

from distributed import Client

from hwwbell.analysis.config import Alternative, Config
from hwwbell.analysis.stages.channels import (
    COUNT,
    channel_names,
    check_models,
    fits,
    needs_of,
    observable_of,
)
from hwwbell.analysis.stages.inputs import NOMINAL
from hwwbell.analysis.stages.selection import Selection
from hwwbell.analysis.stages.tuning import tune_scores
from hwwbell.analysis.storage.histogram_file import HISTOGRAMS, as_file
from hwwbell.analysis.storage.work_folder import shared_models, work_folder
from hwwbell.files import FORMAT_VERSION
from hwwbell.models import store
from hwwbell.models.cards import MODEL_FILES
from hwwbell.processors.histogram import Binned, Histogram
from hwwbell.processors.reconstruct import Reconstruct
from hwwbell.processors.runner import Chunk, run, run_cached
from hwwbell.processors.workers import check_access, on_gpus

__all__ = ["fill", "reconstruct"]


def reconstruct(
    client: Client, config: Config, selection: Selection, cache: Path, *, couplings: bool = False
) -> list[Chunk]:
    """Run the reconstruction, or reuse it. The tables come back with their normalisation.

    With `couplings`, the signal keeps its weights for anomalous couplings.
    """
    needs, tags = needs_of(config), []
    if "i3" in needs and config.reconstruction.method == "cddpm":
        tags = list(store.read_card(config.models / MODEL_FILES["cddpm"])["tags"])
    chunks = []
    for chunk in selection.chunks:
        part = selection.part(chunk)
        varied = part.label == NOMINAL and config.samples[part.sample].role != "data"
        variations = {
            name: variation
            for name, variation in config.variations.items()
            if varied and not isinstance(variation, Alternative)
            if part.sample in (variation.samples or [part.sample])
        }
        chunks.append(
            chunk.told(
                variations=variations,
                true_tag=part.sample if varied and part.sample in tags else None,
                simulated=part.dataset.cross_section is not None,
                couplings=couplings and part.sample == config.signal,
            )
        )
    hashes, work = check_models(config), work_folder(config, cache)
    settings = config.preselection, config.regions, needs, config.reconstruction
    models = shared_models(config, cache, hashes)
    check_access(client, work, [f"{models}/{name}" for name in hashes])
    processor, folder = Reconstruct(*settings, models), f"{work}/reconstruct"
    with on_gpus(client) if hashes.keys() - {MODEL_FILES["bdt"]} else nullcontext():
        tables = run_cached(client, processor, chunks, folder, (settings, hashes))
    return [selection.scaled(table) for table in tables]


def _channels(config: Config, tuned: Any) -> dict[str, Binned]:
    composite = {test.key for test in config.tests if test.against == "separable"}
    channels = {f"{region}-{COUNT}": Binned(region, None, (0, 1)) for region in config.regions}
    for fit in fits(config):
        for region, name in channel_names(config, fit).items():
            observable = observable_of(config, fit, region)
            if observable == "score":
                edges = tuple(range(len(tuned[fit, region][1]) + 1))
                channels[name] = Binned(region, None, edges, score=tuned[fit, region])
            elif name not in channels:
                bins = config.regions[region].bins or config.observables[observable].bins
                channels[name] = Binned(region, observable, bins)
            if fit in composite:
                channels[name] = replace(channels[name], mass_grid=config.separable.grid.refined())
    return channels


def fill(
    client: Client, config: Config, tables: list[Chunk], label: str | None = "histogram"
) -> dict[str, bytes]:
    """Tune the scores and histogram the tables: the content of `scores.json` and `HISTOGRAMS`."""
    simulated = [
        table
        for table in tables
        if table.context["label"] == NOMINAL
        and config.samples[table.context["sample"]].role != "data"
    ]
    tuned = tune_scores(client, config, simulated)
    channels = _channels(config, tuned)
    histograms = run(client, Histogram(tuple(config.regions), channels), tables, label)
    scores = [
        {
            "fit": fit,
            "region": region,
            **vars(bins),
            **{k: x.tolist() for k, x in vars(score).items()},
        }
        for (fit, region), (score, bins) in tuned.items()
    ]
    tuning = json.dumps(
        {"format_version": FORMAT_VERSION, "scores": scores}, indent=1, allow_nan=False
    )
    return {HISTOGRAMS: as_file(histograms), "scores.json": tuning.encode()}
