"""Run the selection over the inputs, or reuse it."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
from distributed import Client

from hwwbell.analysis.config import CHUNK_SIZE, Config
from hwwbell.analysis.stages.blinding import blind_cuts
from hwwbell.analysis.stages.inputs import Inputs, Listed, Part, check_together, settle_parts
from hwwbell.analysis.stages.normalisation import Cutflow, normalise
from hwwbell.analysis.stages.part_variations import (
    Varied,
    check_flavours,
    check_jets,
    check_true_met,
)
from hwwbell.analysis.stages.repeats import refuse_copies, repeated_entries
from hwwbell.analysis.storage.work_folder import TABLE, work_folder
from hwwbell.errors import BadFilesError
from hwwbell.files import code_version, digest
from hwwbell.physics.file_variations import ObjectShift
from hwwbell.physics.variations import Shift, Survey
from hwwbell.processors.file_parts import FilePart
from hwwbell.processors.labels import NOMINAL, SIDES
from hwwbell.processors.rows import RowsContext
from hwwbell.processors.scheduling.runner import Chunk, Metadata, made, whole
from hwwbell.processors.scheduling.workers import check_access
from hwwbell.processors.select import Select, SelectContext, Summary, selected_metadata
from hwwbell.samples.sources import Source
from hwwbell.urls import listing

__all__ = ["Selection", "select"]

MAX_CHUNKS_PER_TASK = 8
TASKS_PER_WORKER = 4
MAX_VERSIONS = 2_000_000
"""The most events in a chunk, counting each once more for each shift. This bounds the memory."""
WEIGHTS_PER_SHIFT = 10
"""So many alternative weights need the memory of one shift."""


@dataclass(frozen=True)
class Selection:
    """The selected events."""

    inputs: Inputs
    chunks: list[Chunk[RowsContext]]
    surveys: list[Survey]
    """For each part, what its selected events offer to the variations."""
    cutflow: Cutflow
    used: list[str]
    """The cached tables that it stands on."""

    def part(self, chunk: Chunk) -> Part:
        """The dataset that `chunk` is of."""
        return self.inputs.parts[chunk.part]

    def nominal(self, sample: str) -> list[Chunk[RowsContext]]:
        """A sample's chunks, without those that stand for a variation."""
        own = [chunk for chunk in self.chunks if chunk.context.sample == sample]
        return [chunk for chunk in own if chunk.context.label == NOMINAL]


@dataclass(frozen=True)
class Selector:
    """Makes the tables of selected events, one for each chunk of each file, or finds them made."""

    client: Client
    config: Config
    folder: str
    chunk_size: int
    stored: dict[str, Metadata] = field(default_factory=dict)
    """By URL, the metadata of the tables that have been made or found whole."""

    def _size(self, varied: Varied) -> int:
        """The most events in a chunk of a dataset with these variations."""
        is_shift = [isinstance(each, Shift | ObjectShift) for each in varied.applied.values()]
        weights = len(varied.weight_columns) + len(SIDES) * is_shift.count(False)
        versions = 1 + len(SIDES) * sum(is_shift) + weights // WEIGHTS_PER_SHIFT
        return min(self.chunk_size, MAX_VERSIONS // versions)

    def files(self, listed: Listed) -> dict[str, FilePart]:
        """A dataset's files by path, each with a stem that names all that its tables depend on."""
        config, sample = self.config, self.config.samples[listed.sample]
        is_signal = sample.role == "signal"
        context = SelectContext(
            decays=listed.state or sample.decays,
            weights=listed.varied.weight_columns,
            extras=listed.extras,
            pt_weights=listed.dataset.pt_weights,
            response=None if listed.is_data else config.detector,
            blind=blind_cuts(config) if sample.role == "data" else (),
        )
        cuts = {name: region.cuts for name, region in config.regions.items()}
        selection = config.preselection, cuts, config.features
        size = self._size(listed.varied)
        shared = digest(code_version(), selection, context, is_signal, size)
        return {
            path: FilePart(
                origin=path,
                reading=listed.reading,
                preselection=config.preselection,
                context=context,
                is_signal=is_signal,
                stem=f"{self.folder}/{digest(fingerprint, shared)}",
                size=size,
            )
            for path, fingerprint in listed.files.items()
        }

    def find_tables(self, files: Sequence[FilePart]) -> None:
        """Note those tables of `files` that an earlier run left, and that are not damaged."""
        stems = {file.stem for file in files}
        stem_length = len(f"{self.folder}/{digest()}")  # a table without repeats has a longer one
        left = [f"{self.folder}/{name}" for name in listing(self.folder) if TABLE.fullmatch(name)]
        wanted = [url for url in left if url[:stem_length] in stems]
        self.stored.update(whole(self.client, wanted, selected_metadata))

    def describe(self, files: Sequence[FilePart]) -> dict[str, Source]:
        """What each file is, by its stem. Its first table says so, and is made while it is open."""
        new = [file for file in files if file.url(0) not in self.stored]
        first_chunks = range(MAX_CHUNKS_PER_TASK if len(new) >= self._enough_tasks() else 1)
        self._run([replace(file, chunks=first_chunks) for file in new])
        return {
            file.stem: Source.from_json(self.stored[file.url(0)]["source"], file.reading)
            for file in files
        }

    def complete(self, files: Sequence[FilePart]) -> None:
        """Write the tables of those chunks of `files` that the folder lacks."""
        missing = [[i for i in file.chunks if file.url(i) not in self.stored] for file in files]
        per_task = sum(map(len, missing)) // self._enough_tasks()
        per_task = int(np.clip(per_task, 1, MAX_CHUNKS_PER_TASK))
        self._run(
            [
                replace(file, chunks=chunks[first : first + per_task])
                for file, chunks in zip(files, missing, strict=True)
                for first in range(0, len(chunks), per_task)
            ]
        )

    def _enough_tasks(self) -> int:
        """As many as keep all workers busy to the end."""
        return TASKS_PER_WORKER * max(sum(self.client.nthreads().values()), 1)

    def _run(self, tasks: list[FilePart]) -> None:
        processor = Select(self.config.preselection, self.config.regions, self.config.features)
        self.stored.update(made(self.client, processor, tasks, "select"))


@dataclass(frozen=True)
class Piece:
    """One chunk of a file."""

    part: int
    """The position of its dataset among the inputs."""
    file: FilePart
    chunk: int

    @property
    def url(self) -> str:
        """That of its table."""
        return self.file.url(self.chunk)

    def table(self, stored: dict[str, Metadata]) -> Chunk[Summary]:
        """Its table, which is among those `stored`."""
        summary = Summary.model_validate(stored[self.url])
        return Chunk(self.url, summary.rows, self.file.origin, self.part, summary)

    def without(self, entries: tuple[int, ...]) -> "Piece":
        """The same without some repeated events, which gives another table."""
        context = replace(self.file.context, repeated=entries)
        stem = self.file.stem + digest(entries)
        file = replace(self.file, context=context, stem=stem, chunks=[self.chunk])
        return replace(self, file=file)


def _select_files(selector: Selector, listing: list[Listed]) -> tuple[list[Part], list[Piece]]:
    """Open and check every file, and then select from all of its chunks."""
    config, files_of = selector.config, [selector.files(listed) for listed in listing]
    all_files = [file for files in files_of for file in files.values()]
    selector.find_tables(all_files)
    sources = selector.describe(all_files)
    sources_of = [[sources[file.stem] for file in files.values()] for files in files_of]
    check_together(config, listing, sources_of)

    parts, pieces, whole_files = list[Part](), list[Piece](), list[FilePart]()
    for listed, files, own_sources in zip(listing, files_of, sources_of, strict=True):
        for part in settle_parts(config, listed, own_sources):
            for source in part.dataset.sources:
                file = files[source.path]
                chunks = range(max(len(source.ranges(file.size)), 1))
                whole_files.append(replace(file, chunks=chunks))
                pieces += [Piece(len(parts), file, chunk) for chunk in chunks]
            parts.append(part)
    selector.complete(whole_files)
    return parts, pieces


def _surveys(config: Config, parts: list[Part], tables: list[Chunk[Summary]]) -> list[Survey]:
    """Each part's survey, once it is certain that its variations can be applied."""
    sources = [{source.path: source for source in part.dataset.sources} for part in parts]
    of_part, of_sample = [Survey()] * len(parts), dict[str, Survey]()
    for table in tables:
        part, survey = parts[table.part], table.context.survey
        check_true_met(part.varied, table.origin, survey)
        check_flavours(part.varied, sources[table.part][table.origin], survey)
        of_part[table.part] += survey
        if part.label == NOMINAL and not part.dataset.is_data:
            of_sample[part.sample] = of_sample.get(part.sample, Survey()) + survey
    for sample, survey in of_sample.items():
        check_jets(config, sample, survey)
    return of_part


def _select(selector: Selector, listing: list[Listed]) -> Selection:
    client, config = selector.client, selector.config
    parts, pieces = _select_files(selector, listing)
    tables = [piece.table(selector.stored) for piece in pieces]
    used = [table.url for table in tables]
    refuse_copies(client, parts, tables)

    # The few chunks that hold data events of an earlier stream are selected again without them.
    repeated = repeated_entries(client, parts, tables)
    redone = {
        position: piece.without(repeated[piece.url])
        for position, piece in enumerate(pieces)
        if piece.url in repeated
    }
    selector.complete([piece.file for piece in redone.values()])
    for position, piece in redone.items():
        tables[position] = piece.table(selector.stored)
        used.append(piece.url)

    surveys = _surveys(config, parts, tables)
    scales, cutflow = normalise(config, parts, tables)
    contexts = [
        RowsContext(part.sample, part.label, scale, is_signal=part.sample in config.signals)
        for part, scale in zip(parts, scales, strict=True)
    ]
    chunks = [table.given(contexts[table.part]) for table in tables]
    skipped = {path: cause for listed in listing for path, cause in listed.skipped.items()}
    return Selection(Inputs(parts, skipped), chunks, surveys, cutflow, used)


def select(
    client: Client, config: Config, listed: list[Listed], cache: Path, chunk_size: int = CHUNK_SIZE
) -> Selection:
    """Run the selection, or reuse it, and settle the normalisation."""
    work = work_folder(config, cache)
    check_access(client, work, [path for dataset in listed for path in list(dataset.files)[:1]])
    selector = Selector(client, config, f"{work}/select", chunk_size)
    while True:
        try:
            return _select(selector, listed)
        except BadFilesError as error:
            is_input = any(path in dataset.files for dataset in listed for path in error.causes)
            if not (config.skip_bad_files and is_input):
                raise
            listed = [dataset.without(error.causes) for dataset in listed]
