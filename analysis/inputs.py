"""The configuration's files: finding them, selecting from them, and normalising them."""

from collections import defaultdict
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from distributed import Client, as_completed

from hwwbell.analysis.config import Alternative, Config
from hwwbell.analysis.progress import progress
from hwwbell.errors import HwwbellError
from hwwbell.files import code_version, digest
from hwwbell.physics.cuts import Preselection
from hwwbell.physics.variations import Weights
from hwwbell.processors.runner import Chunk, run_cached
from hwwbell.processors.select import Select
from hwwbell.samples import record
from hwwbell.samples.datasets import OpenDataset, open_dataset
from hwwbell.samples.sources import Source

__all__ = ["CHUNK_SIZE", "Part", "Selection", "open_inputs", "select"]

CHUNK_SIZE = 50_000
NOMINAL = "nominal"
PB_TO_FB = 1000


@dataclass(frozen=True)
class Part:
    """One dataset of a sample, nominal or standing for a variation."""

    sample: str
    label: str
    dataset: OpenDataset
    weights: tuple[str, ...]
    """The alternative weights to read."""


def open_inputs(config: Config) -> list[Part]:
    """Find and check every file, before any work."""
    listed = [(name, NOMINAL, sample.datasets) for name, sample in config.samples.items()]
    for name, variation in config.variations.items():
        if isinstance(variation, Alternative):
            listed += [
                (variation.sample, f"{name}_{x}", getattr(variation, x)) for x in ("up", "down")
            ]
    parts, seen = [], set()
    for name, label, datasets in listed:
        sample = config.samples[name]
        weights = [
            column
            for variation in config.variations.values()
            if isinstance(variation, Weights) and name in (variation.samples or [name])
            for column in (variation.up, variation.down)
            if column and label == NOMINAL and sample.role != "data"
        ]
        for dataset in datasets:
            part = Part(name, label, open_dataset(dataset, sample), tuple(dict.fromkeys(weights)))
            for source in part.dataset.sources:
                if (label, source.path) in seen:
                    raise HwwbellError(f"{source.path}: listed twice")
                seen.add((label, source.path))
                _check_skim(source, config.preselection)
                if weights and source.events:
                    source.read(0, 1, part.weights)
            parts.append(part)
    return parts


def _check_skim(source: Source, wanted: Preselection) -> None:
    made = Preselection()
    looser = (
        wanted.leading_pt < made.leading_pt
        or wanted.subleading_pt < made.subleading_pt
        or wanted.max_abs_eta > made.max_abs_eta
    )
    if looser and source.metadata.get("skim") == "preselection":
        raise HwwbellError(f"{source.path}: was skimmed with tighter cuts than 'preselection'")


def _convert(source: Source, start: int, stop: int, weights: tuple[str, ...], path: Path) -> None:
    record.write_table(path, source.read(start, stop, weights), {})


def _as_chunks(
    client: Client, parts: list[Part], blind: dict[str, list[str]], folder: Path, size: int
) -> list[Chunk]:
    """Chunks that Coffea's Runner can read. Others are first written as Parquet, once."""
    chunks, conversions = [], []
    for index, part in enumerate(parts):
        for source in part.dataset.sources:
            context = {
                "origin": source.path,
                "part": index,
                "decays": part.dataset.decays,
                "weights": part.weights,
                "blind": blind[part.sample],
            }
            for start, stop in source.ranges(size):
                key = digest(source.fingerprint(), start, stop, part.weights, code_version())
                # The Runner reads whole columns, so a large table is cut up like any other format.
                if source.format == "hwwbell" and source.events <= max(size, CHUNK_SIZE):
                    chunks.append(Chunk(source.path, start, stop, key, context | {"first": start}))
                    continue
                path = folder / f"{key}.parquet"
                chunks.append(Chunk(path, 0, stop - start, key, context | {"first": start}))
                if not path.exists():
                    conversions.append(
                        client.submit(_convert, source, start, stop, part.weights, path, pure=False)
                    )
    if conversions:
        for future in progress(
            as_completed(conversions, loop=client.loop), "read", len(conversions)
        ):
            future.result()
    return chunks


@dataclass(frozen=True)
class Selection:
    """The selected events."""

    parts: list[Part]
    chunks: list[Chunk]
    """Each with the index of its `part` in its context."""
    scales: list[float]
    """For each part, what turns its weights into expected events."""
    cutflow: dict[str, dict[str, dict[str, list[float]]]]
    """Expected events and their error, by region ('' is the preselection), step and sample."""
    used: list[Path]
    """The cached tables that it stands on."""

    def scaled(self, chunk: Chunk) -> Chunk:
        """`chunk` with its sample, label and scale in its context."""
        part, scale = self.parts[chunk.context["part"]], self.scales[chunk.context["part"]]
        added = {"sample": part.sample, "label": part.label, "scale": scale}
        return replace(chunk, context=chunk.context | added)


def _cross_section_scale(
    part: Part, sums: list[tuple[Path, Any]], luminosity: float
) -> tuple[float, float]:
    """The scale to expected events, and the expected events before any cut."""
    total = generated = 0.0
    for source in part.dataset.sources:
        # A skim knows the events that it was drawn from; another file is all that there were.
        counted = sum(entry["sum_of_weights"] for origin, entry in sums if origin == source.path)
        stored = source.metadata.get("sum_of_weights", counted)
        is_slice = source.metadata.get("recipe", {}).get("true_pt")
        total += stored
        generated += source.metadata["cutflow"]["generated"] if is_slice else stored
    if part.dataset.cross_section is None:
        return 1.0, generated
    if total <= 0:
        raise HwwbellError(
            f"{part.dataset.sources[0].path}: the dataset's sum of weights is {total:g}"
        )
    scale = part.dataset.cross_section * PB_TO_FB * luminosity / total
    return scale, scale * generated


def select(
    client: Client, config: Config, parts: list[Part], cache: Path, chunk_size: int = CHUNK_SIZE
) -> Selection:
    """Run the selection, or reuse it, and settle the normalisation."""
    hidden = [name for name, region in config.regions.items() if region.role == "signal"]
    blind = {
        name: hidden if sample.role == "data" and not config.unblind else []
        for name, sample in config.samples.items()
    }
    inputs = _as_chunks(client, parts, blind, cache / "read", chunk_size)
    processor = Select(config.preselection, config.regions)
    cuts = {name: region.cuts for name, region in config.regions.items()}
    chunks = run_cached(client, processor, inputs, cache / "select", (config.preselection, cuts))

    sums: dict[int, list[tuple[Path, Any]]] = defaultdict(list)
    for chunk in chunks:
        sums[chunk.context["part"]].append(
            (chunk.context["origin"], record.read_metadata(chunk.path))
        )
    scales = []
    totals: dict[tuple[str, str, str], Any] = defaultdict(lambda: np.zeros(2))
    for index, part in enumerate(parts):
        entries = [entry for _, entry in sums[index]]
        if 2 * sum(x["without_truth"] for x in entries) > sum(x["rows"] for x in entries):
            raise HwwbellError(
                f"{part.dataset.sources[0].path}: most signal events lack the four truth leptons, "
                "without which they cannot be reweighted to another spin state"
            )
        scale, generated = _cross_section_scale(part, sums[index], config.luminosity)
        scales.append(scale)
        if part.label == NOMINAL:
            totals["", "all events", part.sample] += [generated, 0]
            for region, steps in (item for x in entries for item in x["cutflow"].items()):
                for step, pair in steps.items():
                    totals[region, step, part.sample] += np.multiply(pair, [scale, scale**2])

    factors = _stated_yield_factors(config, totals)
    cutflow: dict[str, Any] = defaultdict(lambda: defaultdict(dict))
    for (region, step, sample), (value, variance) in totals.items():
        cutflow[region][step][sample] = [factors[sample] * value, factors[sample] * variance**0.5]
    scales = [scale * factors[part.sample] for scale, part in zip(scales, parts, strict=True)]
    used = [chunk.path for chunk in (*inputs, *chunks)]
    return Selection(parts, chunks, scales, {name: dict(x) for name, x in cutflow.items()}, used)


def _stated_yield_factors(
    config: Config, totals: dict[tuple[str, str, str], Any]
) -> dict[str, float]:
    factors = dict.fromkeys(config.samples, 1.0)
    for name, events in config.yields.events.items() if config.yields else ():
        assert config.yields
        steps = [
            x
            for key, x in totals.items()
            if key[2] == name and key[0] in ("", config.yields.region)
        ]
        if steps[-1][0] <= 0:
            raise HwwbellError(
                f"yields.events.{name}: has no events in '{config.yields.region}' to scale"
            )
        factors[name] = float(events * config.luminosity / config.yields.luminosity / steps[-1][0])
    return factors
