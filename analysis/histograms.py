"""From selected events to histograms: which channels a configuration needs, and their file."""

from collections import defaultdict
from dataclasses import replace
from pathlib import Path
from typing import Any

import hist
import uproot
from distributed import Client

from hwwbell.analysis.config import Alternative, Config
from hwwbell.analysis.inputs import NOMINAL
from hwwbell.analysis.selection import Selection
from hwwbell.analysis.tuning import STATE, tune_scores
from hwwbell.files import atomic, write_json
from hwwbell.models import store
from hwwbell.models.cards import MODEL_FILES, check_reconstruction
from hwwbell.processors.cluster import on_gpus
from hwwbell.processors.histogram import Binned, Histogram
from hwwbell.processors.reconstruct import Reconstruct
from hwwbell.processors.runner import Chunk, run, run_cached

__all__ = ["channel_names", "check_models", "fill", "fits", "read_histograms", "reconstruct"]

FORMAT_VERSION = 1
COUNT = "count"


def fits(config: Config) -> dict[str, tuple[str, tuple[str, ...]]]:
    """The observable and the regions of each test, and of the state measurement."""
    found = {test.key: (test.observable, test.regions) for test in config.tests}
    return found | ({STATE: ("score", config.state)} if config.state else {})


def _observable(config: Config, fit: str, region: str) -> str:
    settings = config.regions[region]
    return fits(config)[fit][0] if settings.role == "signal" else settings.feature or COUNT


def channel_names(config: Config, fit: str) -> dict[str, str]:
    """The channel that a fit uses in each of its regions. A score is tuned for its one fit."""
    observables = {region: _observable(config, fit, region) for region in fits(config)[fit][1]}
    return {r: f"{r}-{f'score-{fit}' if x == 'score' else x}" for r, x in observables.items()}


def _needs(config: Config) -> dict[str, tuple[str, ...]]:
    needs = defaultdict(set)
    for fit, (_, regions) in fits(config).items():
        for region in regions:
            needs[_observable(config, fit, region)].add(region)
    return {name: tuple(sorted(needs[name])) for name in sorted(needs.keys() - {COUNT})}


def check_models(config: Config) -> dict[str, str]:
    """The hash of each model file that the configuration uses, all of which must be usable."""
    needs, paths = _needs(config), []
    if "i3" in needs and config.reconstruction.method != "analytic":
        paths.append(check_reconstruction(config.reconstruction, config.models))
    if "score" in needs:
        paths.append(config.models / MODEL_FILES["score"])
        store.read_card(paths[-1])
    if any(region.bdt for region in config.regions.values()):
        paths.append(config.models / MODEL_FILES["bdt"])
    return {path.name: store.file_hash(path) for path in paths}


def reconstruct(client: Client, config: Config, selection: Selection, cache: Path) -> list[Chunk]:
    """Run the reconstruction, or reuse it. The tables come back with their normalisation."""
    needs, tags = _needs(config), []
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
        true_tag = part.sample if varied and part.sample in tags else None
        context = chunk.context | {"variations": variations, "true_tag": true_tag}
        context["simulated"] = part.dataset.cross_section is not None
        chunks.append(replace(chunk, context=context))
    processor = Reconstruct(
        config.preselection, config.regions, needs, config.reconstruction, config.models
    )
    settings = (
        config.preselection,
        config.regions,
        needs,
        config.reconstruction,
        check_models(config),
    )
    with on_gpus(client, config.wait_for_gpus):
        tables = run_cached(client, processor, chunks, cache / "reconstruct", settings)
    return [selection.scaled(table) for table in tables]


def _channels(config: Config, tuned: Any) -> dict[str, Binned]:
    composite = {STATE, *(test.key for test in config.tests if test.against == "separable")}
    channels = {f"{region}-{COUNT}": Binned(region, None, (0, 1)) for region in config.regions}
    for fit in fits(config):
        for region, name in channel_names(config, fit).items():
            observable = _observable(config, fit, region)
            if observable == "score":
                edges = tuple(range(len(tuned[fit, region][1]) + 1))
                channels[name] = Binned(region, None, edges, score=tuned[fit, region])
            elif name not in channels:
                bins = config.regions[region].bins or config.observables[observable].bins
                channels[name] = Binned(region, observable, bins)
            if fit in composite:
                channels[name] = replace(channels[name], mass_edges=config.separable.fine_edges())
    return channels


def fill(
    client: Client,
    config: Config,
    tables: list[Chunk],
    folder: Path,
    label: str | None = "histogram",
) -> None:
    """Tune the scores, then write them to `scores.json` and the histograms to `histograms.root`."""
    simulated = [
        table
        for table in tables
        if table.context["label"] == NOMINAL
        and config.samples[table.context["sample"]].role != "data"
    ]
    tuned = tune_scores(client, config, simulated)
    channels = _channels(config, tuned)
    histograms = run(client, Histogram(tuple(config.regions), channels), tables, label)
    with atomic(folder / "histograms.root") as scratch, uproot.recreate(scratch) as file:
        file["format_version"] = str(FORMAT_VERSION)
        file.update(dict(sorted(histograms.items())))
    scores = [
        {
            "fit": fit,
            "region": region,
            **vars(bins),
            **{k: x.tolist() for k, x in vars(score).items()},
        }
        for (fit, region), (score, bins) in tuned.items()
    ]
    write_json(folder / "scores.json", {"format_version": FORMAT_VERSION, "scores": scores})


def read_histograms(path: Path, channels: Any = None) -> dict[str, hist.Hist]:
    """The histograms of `channels`, or all, under 'channel/sample/label'."""
    with uproot.open({str(path): None}, handler=uproot.MemmapSource) as file:
        names = file.keys(cycle=False, filter_classname="TH3*")
        return {
            x: file[x].to_hist() for x in names if not channels or x.partition("/")[0] in channels
        }
