"""Run the selection over the inputs, or reuse it."""

from collections import defaultdict
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from distributed import Client

from hwwbell.analysis.config import CHUNK_SIZE, Config
from hwwbell.analysis.stages.inputs import Inputs, Listed, Part, settle_part
from hwwbell.analysis.stages.normalisation import Cutflow, normalise
from hwwbell.analysis.storage.work_folder import work_folder
from hwwbell.errors import BadFilesError
from hwwbell.files import code_version, digest
from hwwbell.processors.file_parts import STORED, FilePart
from hwwbell.processors.runner import Chunk, run
from hwwbell.processors.select import Select
from hwwbell.processors.workers import check_access
from hwwbell.samples import record
from hwwbell.samples.sources import Source
from hwwbell.urls import listing

__all__ = ["Selection", "blind_regions", "select"]

MAX_CHUNKS_PER_TASK = 8
TASKS_PER_WORKER = 4


@dataclass(frozen=True)
class Selection:
    """The selected events."""

    inputs: Inputs
    chunks: list[Chunk]
    scales: list[float]
    """For each part, what turns its weights into expected events."""
    cutflow: Cutflow
    used: list[str]
    """The cached tables that it stands on."""

    def part(self, chunk: Chunk) -> Part:
        """The dataset that `chunk` is of."""
        return self.inputs.parts[chunk.part]

    def scaled(self, chunk: Chunk) -> Chunk:
        """`chunk` with its sample, label and scale in its context."""
        part = self.part(chunk)
        return chunk.told(sample=part.sample, label=part.label, scale=self.scales[chunk.part])


def blind_regions(config: Config, is_data: bool) -> list[str]:
    """The regions whose events are not to be looked at."""
    hidden = is_data and not config.unblind
    return [name for name, region in config.regions.items() if hidden and region.role == "signal"]


def _files(config: Config, listed: Listed, folder: str, size: int) -> list[FilePart]:
    """The dataset's files, each with a stem that names all that its tables depend on."""
    sample = config.samples[listed.sample]
    shared = {
        "decays": (listed.state or sample.decays or STORED) if sample.role == "signal" else None,
        "weights": listed.weights,
        "blind": blind_regions(config, sample.role == "data"),
        "repeated": [],
    }
    cuts = {name: region.cuts for name, region in config.regions.items()}
    settings = digest(code_version(), config.preselection, cuts, shared, size)
    return [
        FilePart(
            listed.reading,
            config.preselection,
            shared | {"origin": path},
            f"{folder}/{digest(fingerprint, settings)}",
            size,
            (),
        )
        for path, fingerprint in listed.files.items()
    ]


def _fill(client: Client, config: Config, wanted: list[FilePart], folder: str) -> None:
    """Write those of the `wanted` chunks that `folder` lacks."""
    present = {f"{folder}/{name}" for name in listing(folder)}
    missing = [(x, [i for i in x.chunks if x.url(i) not in present]) for x in wanted]
    slots = TASKS_PER_WORKER * max(sum(client.nthreads().values()), 1)
    step = int(np.clip(sum(len(chunks) for _, chunks in missing) // slots, 1, MAX_CHUNKS_PER_TASK))
    tasks = [
        replace(file, chunks=chunks[first : first + step])
        for file, chunks in missing
        for first in range(0, len(chunks), step)
    ]
    run(client, Select(config.preselection, config.regions), tasks, "select")


def _open(client: Client, config: Config, files: list[FilePart], folder: str) -> dict[str, Source]:
    """What each file is, by its stem. Its first table says so, and is made while it is open."""
    present = {f"{folder}/{name}" for name in listing(folder)}
    new = [file for file in files if file.url(0) not in present]
    is_plenty = len(new) >= TASKS_PER_WORKER * sum(client.nthreads().values())
    first = range(MAX_CHUNKS_PER_TASK if is_plenty else 1)
    tasks = [replace(file, chunks=first) for file in new]
    run(client, Select(config.preselection, config.regions), tasks, "select")
    return {
        x.stem: Source.from_json(record.read_metadata(x.url(0))["source"], x.reading) for x in files
    }


def _repeated_entries(urls: list[str]) -> list[list[int]]:
    """For each table, the entries whose event an earlier row has."""
    tables = [record.read_table(url, ["event_id", "entry"]) for url in urls]
    ids = np.concatenate([record.flat(table["event_id"]) for table in tables])
    repeated = np.ones(len(ids), bool)
    repeated[np.unique(ids, return_index=True)[1]] = False
    masks = np.split(repeated, np.cumsum([len(table) for table in tables])[:-1])
    return [record.flat(x["entry"])[mask].tolist() for x, mask in zip(tables, masks, strict=True)]


def _without_repeats(
    client: Client, parts: list[Part], chunks: list[tuple[int, FilePart]]
) -> list[tuple[int, FilePart]]:
    """The single chunks, each told which of its data events an earlier stream of its sample has."""
    numbered = {x.path for part in parts for x in part.dataset.sources if x.header.numbered}
    streams, chunks = defaultdict(list), list(chunks)
    for position, (index, file) in enumerate(chunks):
        part = parts[index]
        if part.dataset.cross_section is None and file.context["origin"] in numbered:
            streams[part.sample, part.label, part.dataset.scale].append(position)
    for members in streams.values():
        urls = [file.url(*file.chunks) for _, file in (chunks[i] for i in members)]
        found = client.submit(_repeated_entries, urls, pure=False).result()
        for position, entries in zip(members, found, strict=True):
            if entries:
                index, file = chunks[position]
                context, stem = (
                    file.context | {"repeated": entries},
                    f"{file.stem}{digest(entries)}",
                )
                chunks[position] = index, replace(file, context=context, stem=stem)
    return chunks


def _table(index: int, part: Part, file: FilePart) -> Chunk:
    url = file.url(*file.chunks)
    context: dict[str, Any] = {name: file.context[name] for name in ("origin", "weights", "blind")}
    context["decays"] = part.dataset.decays
    return Chunk(url, url.rpartition("/")[2], record.read_metadata(url), context, index)


def _select(
    client: Client, config: Config, listed: list[Listed], folder: str, size: int
) -> Selection:
    files = [_files(config, dataset, folder, size) for dataset in listed]
    sources = _open(client, config, [file for own in files for file in own], folder)
    parts = [
        settle_part(config, dataset, [sources[file.stem] for file in own])
        for dataset, own in zip(listed, files, strict=True)
    ]
    whole = [
        (index, replace(file, chunks=range(max(len(sources[file.stem].ranges(size)), 1))))
        for index, own in enumerate(files)
        for file in own
    ]
    _fill(client, config, [file for _, file in whole], folder)
    single = [(index, replace(file, chunks=[i])) for index, file in whole for i in file.chunks]
    # Only the chunks that turn out to hold repeated events are selected again.
    final = _without_repeats(client, parts, single)
    _fill(client, config, [file for _, file in final if file.context["repeated"]], folder)

    tables = [_table(index, parts[index], file) for index, file in final]
    inputs = Inputs(parts, {path: x for dataset in listed for path, x in dataset.skipped.items()})
    used = [file.url(*file.chunks) for _, file in single + final]
    return Selection(inputs, tables, *normalise(config, parts, tables), used)


def select(
    client: Client, config: Config, listed: list[Listed], cache: Path, chunk_size: int = CHUNK_SIZE
) -> Selection:
    """Run the selection, or reuse it, and settle the normalisation."""
    work = work_folder(config, cache)
    check_access(client, work, [path for dataset in listed for path in list(dataset.files)[:1]])
    while True:
        try:
            return _select(client, config, listed, f"{work}/select", chunk_size)
        except BadFilesError as error:
            kept = [dataset.without(error.causes) for dataset in listed]
            if not config.skip_bad_files or kept == listed:
                raise
            listed = kept
