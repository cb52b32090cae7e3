"""Run the selection over the inputs, or reuse it, and check and normalise what it gives."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
from distributed import Client

from hwwbell.analysis.config import CHUNK_SIZE, Config
from hwwbell.analysis.stages.headers import check_together, settle
from hwwbell.analysis.stages.inputs import without_bad_files
from hwwbell.analysis.stages.normalisation import ByFile, Cutflow, normalise
from hwwbell.analysis.stages.repeats import mark_repeats, refuse_copies, refuse_observed
from hwwbell.analysis.storage.cache import work_folder
from hwwbell.errors import BadFilesError, HwwbellError, naming
from hwwbell.files import code_version, digest
from hwwbell.processors.blinding import Blinding
from hwwbell.processors.calibrate import with_tallies
from hwwbell.processors.inputs import Chunk, Input
from hwwbell.processors.scheduling.runner import run, whole_tables
from hwwbell.processors.scheduling.workers import check_access
from hwwbell.processors.select import Select, stored_summary
from hwwbell.processors.summary import Summary, check_summary, total
from hwwbell.samples.sources import PROBE, Source, open_source, opened
from hwwbell.samples.variations import NOMINAL
from hwwbell.samples.variations.survey import Survey

MAX_CHUNKS_PER_TASK = 8
TASKS_PER_WORKER = 4


@dataclass(frozen=True)
class Selection:
    """The outcome of the selection: the tables of selected events, their datasets and cutflow."""

    inputs: list[Input]
    """The datasets with their opened files, one for each separate generation."""
    chunks: list[Chunk]
    """The tables of selected events. Each one's dataset has its normalisation."""
    cutflow: Cutflow
    used: list[str]
    """The URLs of all cached tables that the selection stands on."""

    @property
    def sources(self) -> list[Source]:
        """The opened files of all datasets, without any that were skipped."""
        return [source for dataset in self.inputs for source in dataset.sources]

    def nominal(self, sample: str) -> list[Chunk]:
        """Return a sample's chunks, without those that stand for a variation."""
        own = [chunk for chunk in self.chunks if chunk.dataset.sample == sample]
        return [chunk for chunk in own if chunk.dataset.label == NOMINAL]


def select_step(config: Config, chunk_size: int = CHUNK_SIZE) -> Select:
    """Return the processor that selects events for a configuration."""
    cuts = {name: region.cuts for name, region in config.regions.items()}
    tested = tuple(cuts[name] for name in config.tested_regions)
    blinding = Blinding(config.preselection, config.features, tested, config.unblind)
    return Select(config.preselection, cuts, config.features, blinding, chunk_size)


def _described(summary: Summary, path: str, dataset: Input) -> Source:
    """Return a file's header and metadata, which the `summary` of its first chunk carries."""
    assert summary.source
    return replace(summary.source, path=path, reading=dataset.reading)


def _is_skipped(config: Config, path: str, dataset: Input) -> bool:
    """Say whether a file cannot be opened, and `skip_bad_files` leaves it out."""
    try:
        if config.skip_bad_files:
            open_source(path, dataset.reading, selects=not dataset.settings.calibrate)
    except BadFilesError:
        return True
    return False


def try_first_files(config: Config, inputs: Sequence[Input]) -> None:
    """Select the first events of each dataset, to find its faults before a cluster is started."""
    step, tried = select_step(config), []
    firsts = [(dataset, path) for dataset in inputs for path in list(dataset.files)[:1]]
    for dataset, path in firsts:
        if _is_skipped(config, path, dataset):
            continue
        dataset = with_tallies(replace(dataset, files={path: ""}), config.preselection, PROBE)
        with opened(path, dataset.reading) as file:
            source = file.source()
            (batch,) = file.batches([(0, min(source.events, PROBE))])
            _, summary = step.selected(file, source, batch, dataset)
        if source.events:
            alone = replace(dataset, sources=(_described(summary, path, dataset),))
            (settled,) = settle(config, alone)
            with naming(path):
                check_summary(settled, summary, config.preselection)
            tried.append((dataset, {path: summary}))
    refuse_observed(tried)


@dataclass(frozen=True)
class Tables:
    """The cached tables of selected events, one for each chunk of each file, in `folder`."""

    client: Client
    step: Select
    folder: str
    summaries: dict[str, Summary] = field(default_factory=dict)
    """The summary of each table that has been made or found whole, by its URL."""

    def first_chunks(self, dataset: Input) -> dict[str, Chunk]:
        """Return the first chunk of each of a dataset's files, by path."""
        step = replace(self.step, chunk_size=self.step.size_for(dataset))
        blinding = step.blinding if dataset.is_data else None  # unblinding keeps the simulation's
        settings = step.preselection, step.regions, step.features, step.chunk_size, blinding
        shared, light = digest(code_version(), settings, dataset.treatment), dataset.without_files()
        return {
            path: Chunk(light, path, f"{self.folder}/{digest(fingerprint, shared)}")
            for path, fingerprint in dataset.files.items()
        }

    def open(self, firsts: Sequence[Chunk]) -> None:
        """Find earlier tables, and select the first chunks of new files to learn what they are."""
        self.summaries.update(whole_tables(self.client, self.folder, firsts, stored_summary))
        new = list({x.url: x for x in firsts if x.url not in self.summaries}.values())
        numbers = range(MAX_CHUNKS_PER_TASK if len(new) >= self._enough_tasks() else 1)
        self._run([[replace(first, number=number) for number in numbers] for first in new])

    def complete(self, chunks: Iterable[Chunk]) -> None:
        """Write the tables of those `chunks` that the folder lacks."""
        missing: dict[str, dict[int, Chunk]] = defaultdict(dict)
        for chunk in chunks:
            if chunk.url not in self.summaries:
                missing[chunk.stem][chunk.number] = chunk
        per_task = sum(map(len, missing.values())) // self._enough_tasks()
        size = int(np.clip(per_task, 1, MAX_CHUNKS_PER_TASK))
        of_files = [list(own.values()) for own in missing.values()]
        self._run([own[i : i + size] for own in of_files for i in range(0, len(own), size)])

    def _enough_tasks(self) -> int:
        """Return how many tasks keep all workers busy to the end."""
        return TASKS_PER_WORKER * max(sum(self.client.nthreads().values()), 1)

    def _run(self, tasks: list[list[Chunk]]) -> None:
        self.summaries.update(run(self.client, self.step, tasks, "select"))


def _with_tallies(client: Client, config: Config, listed: Sequence[Input]) -> list[Input]:
    """Return the datasets with what their corrections measure in them, which workers count."""
    jobs = [
        client.submit(with_tallies, dataset, config.preselection, pure=False)
        if any(each.is_tallied for each in dataset.corrections.values())
        else None
        for dataset in listed
    ]
    return [job.result() if job else dataset for job, dataset in zip(jobs, listed, strict=True)]


def _select_files(
    config: Config, tables: Tables, listed: Sequence[Input]
) -> tuple[list[Input], list[list[Chunk]]]:
    """Open, check and select every file, and return the datasets and their chunks."""
    listed = _with_tallies(tables.client, config, listed)
    firsts = [tables.first_chunks(dataset) for dataset in listed]
    tables.open([chunk for own in firsts for chunk in own.values()])
    described = [
        replace(x, sources=tuple(_described(tables.summaries[own[p].url], p, x) for p in own))
        for x, own in zip(listed, firsts, strict=True)
    ]
    check_together(config, described)

    inputs, chunks = [], []
    for dataset, first in zip(described, firsts, strict=True):
        size = tables.step.size_for(dataset)
        for part in settle(config, dataset):
            counts = {x.path: max(len(x.ranges(size)), 1) for x in part.sources}
            inputs.append(part)
            chunks.append([replace(first[x], number=i) for x in counts for i in range(counts[x])])
    tables.complete(chunk for own in chunks for chunk in own)
    with_rows = [[replace(x, rows=tables.summaries[x.url].rows) for x in own] for own in chunks]
    return inputs, with_rows


def _checked_survey(config: Config, dataset: Input, by_file: ByFile) -> Survey:
    """Return a dataset's survey if its sums pass the checks. A fault names a file that has it."""
    whole = total(list(by_file.values()))
    try:
        check_summary(dataset, whole, config.preselection)
    except HwwbellError:
        for path, summary in [*by_file.items(), (next(iter(by_file)), whole)]:
            with naming(path):
                check_summary(dataset, summary, config.preselection)
    return whole.survey


def _check_named_samples(config: Config, inputs: list[Input], surveys: list[Survey]) -> None:
    """Fail if a variation names a sample whose selected events lack the objects that it acts on."""
    of_sample: dict[str, Survey] = defaultdict(Survey)
    for dataset, survey in zip(inputs, surveys, strict=True):
        if dataset.label == NOMINAL and not dataset.is_data:
            of_sample[dataset.sample] += survey
    for name, variation in config.variations.items():
        for sample in of_sample.keys() & (variation.samples or ()):
            if what := variation.lacks(of_sample[sample]):
                raise HwwbellError(
                    f"variations.{name}.samples: cannot change '{sample}', which has no {what}"
                )


def _by_file(tables: Tables, chunks: list[Chunk]) -> ByFile:
    """Add up the summaries of each file's chunks."""
    of_file = defaultdict(list)
    for chunk in chunks:
        of_file[chunk.origin].append(tables.summaries[chunk.url])
    return {path: total(summaries) for path, summaries in of_file.items()}


def _select_readable(
    config: Config, tables: Tables, listed: Sequence[Input]
) -> tuple[list[Input], list[list[Chunk]]]:
    """Call `_select_files`, and repeat it without the files that `skip_bad_files` leaves out."""
    while True:
        try:
            return _select_files(config, tables, listed)
        except BadFilesError as error:
            is_input = any(path in dataset.files for dataset in listed for path in error.causes)
            if not (config.skip_bad_files and is_input):
                raise
            listed = [without_bad_files(dataset, error.causes) for dataset in listed]


def select(
    client: Client, config: Config, listed: list[Input], cache: Path, chunk_size: int = CHUNK_SIZE
) -> Selection:
    """Run the selection, or reuse it; check the events against their settings; and normalise."""
    work = work_folder(config, cache)
    check_access(client, work, [path for dataset in listed for path in list(dataset.files)[:1]])
    tables = Tables(client, select_step(config, chunk_size), f"{work}/select")
    inputs, chunks = _select_readable(config, tables, listed)

    used = [chunk.url for own in chunks for chunk in own]
    refuse_copies(client, inputs, chunks)
    mark_repeats(client, inputs, chunks)
    tables.complete(chunk for own in chunks for chunk in own)  # selects the marked chunks again
    counted = [_by_file(tables, own) for own in chunks]
    refuse_observed(list(zip(inputs, counted, strict=True)))
    surveys = [_checked_survey(config, *each) for each in zip(inputs, counted, strict=True)]
    _check_named_samples(config, inputs, surveys)

    scales, cutflow = normalise(config, inputs, counted)
    normalised, final = [], []
    for dataset, survey, scale, own in zip(inputs, surveys, scales, chunks, strict=True):
        normalised.append(replace(dataset.surveyed(survey), scale=scale))
        light = normalised[-1].without_files()
        final += [replace(x, dataset=light, rows=tables.summaries[x.url].rows) for x in own]
    return Selection(normalised, final, cutflow, used + [chunk.url for chunk in final])
