"""Run the selection over the inputs, and normalise what it keeps."""

from collections import defaultdict
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow.parquet as pq
from distributed import Client, as_completed

from hwwbell.analysis.config import Config
from hwwbell.analysis.inputs import NOMINAL, Inputs, Part
from hwwbell.analysis.progress import progress
from hwwbell.errors import BadFilesError, HwwbellError
from hwwbell.files import code_version, digest
from hwwbell.processors.runner import Chunk, run_cached
from hwwbell.processors.select import Select
from hwwbell.samples import record
from hwwbell.samples.sources import Source

__all__ = ["CHUNK_SIZE", "Selection", "select"]

CHUNK_SIZE = 50_000
PB_TO_FB = 1000

Totals = dict[tuple[str, str, str], Any]
"""Expected events and their variance, by region, step and sample."""


@dataclass(frozen=True)
class Selection:
    """The selected events."""

    inputs: Inputs
    chunks: list[Chunk]
    """Each with the index of its `part` of the inputs in its context."""
    scales: list[float]
    """For each part, what turns its weights into expected events."""
    cutflow: dict[str, dict[str, dict[str, list[float]]]]
    """Expected events and their error, by region ('' is the preselection), step and sample."""
    used: list[Path]
    """The cached tables that it stands on."""

    def part(self, chunk: Chunk) -> Part:
        """The dataset that `chunk` is of."""
        return self.inputs.parts[chunk.context["part"]]

    def scaled(self, chunk: Chunk) -> Chunk:
        """`chunk` with its sample, label and scale in its context."""
        part, scale = self.part(chunk), self.scales[chunk.context["part"]]
        added = {"sample": part.sample, "label": part.label, "scale": scale}
        return replace(chunk, context=chunk.context | added)


def _convert(
    source: Source, paths: dict[tuple[int, int], Path], weights: tuple[str, ...]
) -> dict[str, str]:
    """Write runs of entries as event tables, and return the fault if there is one."""
    try:
        for path, events in zip(paths.values(), source.stream(list(paths), weights), strict=True):
            record.write_table(path, events, {})
    except BadFilesError as error:
        return error.causes
    return {}


def _as_chunks(
    client: Client, config: Config, inputs: Inputs, folder: Path, size: int
) -> list[Chunk]:
    """Chunks that Coffea's Runner can read. Others are first written as Parquet, once."""
    hidden = [name for name, region in config.regions.items() if region.role == "signal"]
    chunks, conversions = [], []
    for index, part in enumerate(inputs.parts):
        is_blind = config.samples[part.sample].role == "data" and not config.unblind
        shared: dict[str, Any] = {
            "part": index,
            "decays": part.dataset.decays,
            "weights": part.weights,
        }
        shared |= {"blind": hidden if is_blind else [], "repeated": []}
        for source in part.dataset.sources:
            # The Runner reads whole columns, so a large table is cut up like any other format.
            as_it_is = (
                source.header.format == "hwwbell"
                and source.events <= max(size, CHUNK_SIZE)
                and "://" not in source.path
            )
            identity, missing = (source.fingerprint(), part.weights, code_version()), {}
            for start, stop in source.ranges(size):
                key, context = (
                    digest(identity, start, stop),
                    shared | {"origin": source.path, "first": start},
                )
                path = folder / f"{key}.parquet"
                if as_it_is:
                    chunks.append(Chunk(Path(source.path), start, stop, key, context))
                    continue
                chunks.append(Chunk(path, 0, stop - start, key, context))
                if not path.exists():
                    missing[start, stop] = path
            tasks = (
                [missing] if source.is_sequential else [dict([item]) for item in missing.items()]
            )
            conversions += [
                client.submit(_convert, source, x, part.weights, pure=False) for x in tasks if x
            ]
    done = (
        progress(as_completed(conversions, loop=client.loop), "read", len(conversions))
        if conversions
        else ()
    )
    if causes := {path: cause for future in done for path, cause in future.result().items()}:
        raise BadFilesError(causes)
    return chunks


def _without_repeats(inputs: Inputs, chunks: list[Chunk], tables: list[Chunk]) -> list[Chunk]:
    """The chunks, each told which of its data events an earlier stream of its sample has."""
    numbered = {source.path for source in inputs.sources if source.header.numbered}
    streams = defaultdict(list)
    for index, table in enumerate(tables):
        part = inputs.parts[table.context["part"]]
        if part.dataset.cross_section is None and table.context["origin"] in numbered:
            streams[part.sample, part.label, part.dataset.scale].append(index)
    chunks = list(chunks)
    for members in streams.values():
        found = [
            pq.read_table(tables[index].path, columns=["event_id", "entry"]) for index in members
        ]
        ids = np.concatenate([table["event_id"] for table in found])
        repeated = np.ones(len(ids), bool)
        repeated[np.unique(ids, return_index=True)[1]] = False
        masks = np.split(repeated, np.cumsum([len(table) for table in found]))
        for index, table, mask in zip(members, found, masks, strict=False):
            entries = table["entry"].to_numpy()[mask].tolist()
            chunks[index] = replace(
                chunks[index], context=chunks[index].context | {"repeated": entries}
            )
    return chunks


def _scale(part: Part, sums: list[tuple[str, Any]], luminosity: float) -> tuple[float, float]:
    """What turns a part's weights into expected events, and its events before any cut."""
    dataset, counted = part.dataset, defaultdict[str, float](float)
    for origin, entry in sums:
        counted[origin] += entry["sum_of_weights"]
    if 2 * sum(x["without_truth"] for _, x in sums) > sum(x["rows"] for _, x in sums):
        raise HwwbellError(
            f"{dataset.sources[0].path}: most signal events lack the four truth leptons, without "
            "which they cannot be reweighted to another spin state"
        )
    total = dataset.total_weight(counted)
    if dataset.cross_section is None:
        return dataset.scale, dataset.scale * total
    if total <= 0:
        raise HwwbellError(f"{dataset.sources[0].path}: the dataset's sum of weights is {total:g}")
    scale = dataset.scale * dataset.cross_section * PB_TO_FB * luminosity / total
    if dataset.sources[0].metadata.get("recipe", {}).get("true_pt"):  # a slice is part of its sum
        total = sum(source.metadata["cutflow"]["generated"] for source in dataset.sources)
    return scale, scale * total


def _stated_yield_factors(config: Config, totals: Totals) -> dict[str, float]:
    factors, stated = dict.fromkeys(config.samples, 1.0), config.yields
    if stated is None:
        return factors
    for name, events in stated.events.items():
        steps = [
            x[0] for key, x in totals.items() if key[2] == name and key[0] in ("", stated.region)
        ]
        if steps[-1] <= 0:
            raise HwwbellError(f"yields.events.{name}: has no events in '{stated.region}' to scale")
        factors[name] = float(events * config.luminosity / stated.luminosity / steps[-1])
    return factors


def _normalised(config: Config, inputs: Inputs, tables: list[Chunk], used: list[Path]) -> Selection:
    sums: dict[int, list[tuple[str, Any]]] = defaultdict(list)
    for table in tables:
        sums[table.context["part"]].append(
            (table.context["origin"], record.read_metadata(table.path))
        )
    scales, totals = [], defaultdict[Any, Any](lambda: np.zeros(2))
    for index, part in enumerate(inputs.parts):
        scale, generated = _scale(part, sums[index], config.luminosity)
        scales.append(scale)
        if part.label == NOMINAL and part.dataset.decays not in config.samples[part.sample].nulls:
            totals["", "all events", part.sample] += [generated, 0]
            for region, steps in (item for _, x in sums[index] for item in x["cutflow"].items()):
                for step, pair in steps.items():
                    totals[region, step, part.sample] += np.multiply(pair, [scale, scale**2])

    factors = _stated_yield_factors(config, totals)
    cutflow: dict[str, Any] = defaultdict(lambda: defaultdict(dict))
    for (region, step, sample), (value, variance) in totals.items():
        cutflow[region][step][sample] = [factors[sample] * value, factors[sample] * variance**0.5]
    scales = [
        scale * factors[part.sample] for scale, part in zip(scales, inputs.parts, strict=True)
    ]
    return Selection(inputs, tables, scales, {name: dict(x) for name, x in cutflow.items()}, used)


def select(
    client: Client, config: Config, inputs: Inputs, cache: Path, chunk_size: int = CHUNK_SIZE
) -> Selection:
    """Run the selection, or reuse it, and settle the normalisation."""
    processor = Select(config.preselection, config.regions)
    settings = config.preselection, {name: region.cuts for name, region in config.regions.items()}
    try:
        chunks = _as_chunks(client, config, inputs, cache / "read", chunk_size)
        first = run_cached(client, processor, chunks, cache / "select", settings)
    except BadFilesError as error:
        if not config.skip_bad_files:
            raise
        return select(client, config, inputs.without(error.causes), cache, chunk_size)
    # Only the chunks that turn out to hold repeated events are selected again.
    tables = run_cached(
        client, processor, _without_repeats(inputs, chunks, first), cache / "select", settings
    )
    return _normalised(config, inputs, tables, [chunk.path for chunk in (*chunks, *first, *tables)])
