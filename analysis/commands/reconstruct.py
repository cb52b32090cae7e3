"""`reconstruct`: the angles of an array or of any number of files, with bounded memory."""

from collections import deque
from collections.abc import Generator, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any

import awkward as ak
import numpy as np

from hwwbell.analysis.progress import console, progress
from hwwbell.analysis.storage.angles_file import Written, write_angles
from hwwbell.errors import BadFilesError, HwwbellError
from hwwbell.models import store
from hwwbell.models.cards import check_reconstruction, foreign_energy
from hwwbell.models.settings import Reconstruction
from hwwbell.physics.arrays import Columns
from hwwbell.physics.cuts import Preselection
from hwwbell.processors.angles import as_record, event_angles
from hwwbell.processors.scheduling.memory import keep_freed_memory
from hwwbell.processors.scheduling.placement import check_placement
from hwwbell.samples.checks import check_events
from hwwbell.samples.formats.settings import Reading
from hwwbell.samples.patterns import open_files
from hwwbell.samples.sources import Source
from hwwbell.settings import validate

if TYPE_CHECKING:
    from hwwbell.processors.scheduling.cluster import Cluster

__all__ = ["reconstruct", "reconstruct_to_file"]

Ranges = Sequence[tuple[int, int]]
Outcome = Columns | HwwbellError
BATCHES_PER_THREAD = 3
MAX_BATCH, MIN_BATCH = 50_000, 1000
"""In events."""


@dataclass(frozen=True)
class Effort:
    """How many draws are worth a batch, and how many a local cluster, which takes time to start."""

    per_batch: int
    per_cluster: int


STEPWISE, IN_ONE_STEP = Effort(100_000, 400_000), Effort(500_000, 20_000_000)
EVENTS_PER_CLUSTER = 5_000_000
"""Threads wait for each other as they read. Beyond this, that costs more than starting workers."""


@dataclass(frozen=True)
class Batch:
    """Some consecutive events, of a file or of an array."""

    source: Source | None
    entries: tuple[int, int]
    events: ak.Array | None = None
    """None if whoever reconstructs them is to read them from `source`."""


@dataclass(frozen=True)
class Reconstructor:
    """How batches are reconstructed, and where."""

    settings: Reconstruction
    models: Path
    cluster: "Cluster"
    workers: int | None

    @cached_property
    def card(self) -> dict[str, Any]:
        """The model's, if that can do what is asked. The analytic method has none."""
        if self.settings.method == "analytic":
            return {}
        return store.card_of(check_reconstruction(self.settings, self.models))

    @property
    def model(self) -> tuple[Reconstruction, Path, dict[str, Any]]:
        """What `_angles` takes after its batch."""
        return self.settings, self.models, self.card

    @property
    def effort(self) -> Effort:
        """That of the chosen sampler."""
        return IN_ONE_STEP if self.settings.uses_student(self.card) else STEPWISE

    @property
    def batch_size(self) -> int:
        """The most events in a batch."""
        return min(max(self.effort.per_batch // self.settings.samples, MIN_BATCH), MAX_BATCH)

    def is_here(self, events: int) -> bool:
        """Whether so many events are reconstructed in this process."""
        if self.workers is not None:
            return self.workers == 1
        is_little = events * self.settings.samples < self.effort.per_cluster
        return self.cluster is None and is_little and events < EVENTS_PER_CLUSTER

    def angles(self, batches: Iterator[Batch], events: int) -> Generator[Columns, None, None]:
        """The angles of each of the `batches` in turn, which have so many `events` in all."""
        if not self.is_here(events):
            results = self._on_cluster(batches)
        elif self.effort is IN_ONE_STEP:
            results = self._in_threads(batches)
        else:  # such a batch can take minutes, and Ctrl-C reaches only this thread
            results = (_angles(batch, *self.model) for batch in batches)
        with closing(results):
            for result in results:
                if isinstance(result, HwwbellError):
                    raise result
                yield result

    def _in_threads(self, batches: Iterator[Batch]) -> Generator[Outcome, None, None]:
        """Give each of torch's cores whole batches. Sharing one small matrix product gains less."""
        import torch

        cores = torch.get_num_threads()
        with ExitStack() as stack:
            stack.callback(torch.set_num_threads, cores)
            pool = ThreadPoolExecutor(cores, initializer=torch.set_num_threads, initargs=(1,))
            stack.callback(pool.shutdown, cancel_futures=True)
            futures = (pool.submit(_angles, x, *self.model) for x in batches)
            yield from _in_order(futures, cores)

    def _on_cluster(self, batches: Iterator[Batch]) -> Generator[Outcome, None, None]:
        from hwwbell.processors.scheduling.cluster import connect
        from hwwbell.processors.scheduling.workers import share

        with connect(self.cluster, self.workers) as client:

            def submit(batch: Batch) -> Any:
                return client.submit(_angles, share(client, batch), *self.model, pure=False)

            yield from _in_order(map(submit, batches), max(sum(client.nthreads().values()), 1))


def _in_order(futures: Iterator[Any], threads: int) -> Iterator[Outcome]:
    """The results of tasks that start when `futures` is advanced.

    Only a few of them are under way at once, which bounds the memory.
    """
    started: deque[Any] = deque()
    for future in futures:
        started.append(future)
        if len(started) > BATCHES_PER_THREAD * threads:
            yield started.popleft().result()
    while started:
        yield started.popleft().result()


def _read(source: Source, ranges: Ranges) -> Iterator[ak.Array]:
    return source.stream(ranges, skim=Preselection().could_pass)


def _angles(batch: Batch, settings: Reconstruction, models: Path, card: dict[str, Any]) -> Outcome:
    """A fault is returned: Dask would print a traceback for anything raised here."""
    try:
        events = batch.events
        if events is None and batch.source:
            (events,) = _read(batch.source, [batch.entries])
        if batch.source is None:  # a file's events are checked as they are read
            check_events(events, batch.entries[0])
        return event_angles(events, settings, models, card, first=batch.entries[0])
    except HwwbellError as error:
        if batch.source is None or isinstance(error, BadFilesError):
            return error
        return BadFilesError({batch.source.path: str(error)})


def _file_batches(source: Source, ranges: Ranges, is_here: bool) -> Iterator[Batch]:
    """The batches, which are read here if that spares opening the file for each.

    Text can only be read from its start, so it is always read here, and sent to the workers.
    """
    if source.is_sequential or (is_here and len(ranges) > 1):
        for entries, events in zip(ranges, _read(source, ranges), strict=True):
            yield Batch(source, entries, events)
    else:
        yield from (Batch(source, entries) for entries in ranges)


def _foreign_files(sources: Sequence[Source], job: Reconstructor) -> set[str]:
    """Name the files whose collision energy the model was not trained at, and give their paths."""
    paths = set()
    for source in sources:
        if warning := foreign_energy(job.card, source.metadata.get("collision_energy")):
            paths.add(source.path)
            console.print(f"{source.path}: {warning}")
    return paths


def _of_files(sources: Sequence[Source], job: Reconstructor) -> Generator[Columns, None, None]:
    """`event_angles` of all files, a bounded batch at a time, with each row's `file` number."""
    if not sources:
        raise HwwbellError("no files are given")
    for source in sources:
        source.require_detector()
    foreign = _foreign_files(sources, job)
    has_truth = any(source.has_truth for source in sources)
    events = sum(source.events for source in sources)
    ranges = [source.ranges(job.batch_size) or [(0, 0)] for source in sources]
    file_numbers = [number for number, own in enumerate(ranges) for _ in own]
    batches = chain.from_iterable(
        _file_batches(source, own, job.is_here(events))
        for source, own in zip(sources, ranges, strict=True)
    )
    with closing(job.angles(batches, events)) as results:
        shown = progress(results, "reconstruct", len(file_numbers))
        for columns, number in zip(shown, file_numbers, strict=True):
            rows = len(columns["entry"])
            if not has_truth:
                del columns["i3_truth"]
            if sources[number].path in foreign:
                columns["out_of_range"] = np.ones(rows, bool)
            yield {"file": np.full(rows, number, np.int32), **columns}


def _of_array(events: ak.Array, job: Reconstructor) -> Generator[Columns, None, None]:
    record, size = as_record(events), job.batch_size
    batches = (
        Batch(None, (start, start + size), ak.to_packed(record[start : start + size]))
        for start in range(0, max(len(record), 1), size)
    )
    # Events in memory go to other processes only on request.
    workers = 1 if job.cluster is None and job.workers is None else job.workers
    return replace(job, workers=workers).angles(batches, len(record))


def _model_folder(models: Path | str) -> Path:
    return store.BUNDLED_NAMES[models] if models in store.BUNDLED_NAMES else Path(models).resolve()


def reconstruct(
    events: ak.Array | Source | str | Path | Sequence[Source | str | Path],
    models: Path | str,
    *,
    reading: Reading | None = None,
    cluster: "Cluster" = None,
    workers: int | None = None,
    **settings: Any,
) -> ak.Array:
    """Reconstruct the leptons' helicity angles, and from them I3, for each preselected event.

    Args:
        events: Paths, patterns or `bundled:NAME`; files from `open_files`; or an array. That has
            the event record's `lepton_*` and `met_*` fields, or else vectors in `leptons` (with
            `pdgId`) and `met`.
        models: A folder that `train` wrote, `bundled` or `bundled_with_pile_up`.
        reading: How to read files that are given by path.
        cluster: A Dask client, a scheduler's address, or a YAML file that describes a batch queue.
        workers: Without a `cluster`, the number of local workers. By default, only many events in
            files start a local cluster.
        **settings: The keys of `reconstruction` in a configuration, such as `method` or `samples`.

    Returns:
        A row for each preselected event: its `entry` in the input, `cos_theta_plus`, `phi_plus`,
        `cos_theta_minus`, `phi_minus`, `i3` and more. Rows from files have the `file`'s number.

    Examples:
        >>> angles = hwwbell.reconstruct("bundled:hww_sm", "bundled", method="analytic")
        >>> {"entry", "cos_theta_plus", "phi_minus", "i3"} <= set(angles.fields)
        True
    """
    chosen = validate(Reconstruction, settings, "reconstruct")
    job = Reconstructor(chosen, _model_folder(models), cluster, check_placement(cluster, workers))
    is_many = isinstance(events, Iterable) and not isinstance(events, ak.Array | str)
    given: list[Any] = list(events) if is_many else [events]  # type: ignore[arg-type]
    if all(isinstance(item, str | Path) for item in given):
        results = _of_files(open_files(given, reading), job)
    elif reading is not None:
        raise HwwbellError("reconstruct: 'reading' is for paths; these events are read already")
    elif all(isinstance(item, Source) for item in given):
        results = _of_files(given, job)
    elif isinstance(events, ak.Array):
        results = _of_array(events, job)
    else:
        raise HwwbellError("reconstruct: give paths, files from `open_files`, or an awkward array")
    with closing(results):
        parts = list(results)
    return ak.Array({name: np.concatenate([part[name] for part in parts]) for name in parts[0]})


def _chosen_models(model: str | None, settings: Reconstruction, sources: Sequence[Source]) -> Path:
    """The folder that the option --model stands for. Files like the bundle's may leave it out."""
    if settings.method == "analytic":
        if model is not None:
            raise HwwbellError("--model: the analytic method uses none")
    elif model is None:
        for source in sources:
            if source.header.format not in ("hwwbell", "delphes"):
                raise HwwbellError(
                    f"{source.path}: is not from Delphes, whose ATLAS card the bundled models "
                    "know; pass --model DIR from `hwwbell train`, or --model bundled to use them "
                    "all the same"
                )
    return _model_folder(model or "bundled")


def reconstruct_to_file(
    sources: Sequence[Source],
    output: Path,
    model: str | None,
    *,
    cluster: "Cluster" = None,
    workers: int | None = None,
    **settings: Any,
) -> Written:
    """The command: as `reconstruct`, with the rows streamed into one Parquet file."""
    keep_freed_memory()  # the function leaves its caller's process as it is
    chosen = validate(Reconstruction, settings, "options")
    models = _chosen_models(model, chosen, sources)
    job = Reconstructor(chosen, models, cluster, check_placement(cluster, workers))
    with closing(_of_files(sources, job)) as results:
        return write_angles(output, results, [source.path for source in sources], chosen)
