"""`reconstruct`: the angles of an array or of any number of files, with bounded memory."""

import json
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

import awkward as ak
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from hwwbell.analysis.progress import console, progress
from hwwbell.errors import HwwbellError
from hwwbell.files import FORMAT_VERSION, atomic
from hwwbell.models import store
from hwwbell.models.cards import check_reconstruction, foreign_energy
from hwwbell.models.settings import Reconstruction
from hwwbell.physics.arrays import Columns
from hwwbell.physics.cuts import Preselection
from hwwbell.processors.angles import as_record, event_angles
from hwwbell.samples.formats.columns import Ranges
from hwwbell.samples.sources import Source
from hwwbell.settings import validate

if TYPE_CHECKING:
    from hwwbell.processors.cluster import Cluster

__all__ = ["Written", "reconstruct", "write_angles"]

SAMPLES_PER_BATCH = 100_000
WITHOUT_CLUSTER = 400_000
"""So many samples are drawn before a cluster would have paid for its start."""


def _of_ranges(
    source: Source, ranges: Ranges, settings: Reconstruction, models: Path
) -> Iterator[Columns]:
    stream = source.stream(ranges, skim=Preselection().could_pass)
    for (start, _), events in zip(ranges, stream, strict=True):
        try:
            yield event_angles(events, settings, models, start)
        except HwwbellError as error:
            raise HwwbellError(f"{source.path}: {error}") from error


def _of_range(source: Source, entries: tuple[int, int], *how: Any) -> Columns | HwwbellError:
    try:
        return next(_of_ranges(source, [entries], *how))
    except HwwbellError as error:  # returned, or Dask would print it with a traceback
        return error


def _computed(
    plan: list[tuple[Source, Ranges]], how: tuple[Reconstruction, Path], cluster: Any, workers: Any
) -> Iterator[Columns]:
    """The batches in order. A large job goes to a cluster, a few batches ahead of its reader."""
    size = how[0].samples * sum(source.events for source, _ in plan)
    is_small = workers == 1 or (workers is None and size < WITHOUT_CLUSTER)
    if (cluster is None and is_small) or any(source.is_sequential for source, _ in plan):
        for source, ranges in plan:
            yield from _of_ranges(source, ranges, *how)
        return
    from hwwbell.processors.cluster import connect
    from hwwbell.processors.workers import on_gpus

    with connect(cluster, workers) as client:

        def submit(source: Source, entries: tuple[int, int]) -> Any:
            with on_gpus(client):
                return client.submit(_of_range, source, entries, *how, pure=False)

        futures = (submit(source, entries) for source, ranges in plan for entries in ranges)
        ahead = deque(islice(futures, 3 * max(sum(client.nthreads().values()), 1)))
        while ahead:
            ahead.extend(islice(futures, 1))
            if isinstance(columns := ahead.popleft().result(), HwwbellError):
                raise columns
            yield columns


def _batches(
    sources: Sequence[Source], settings: Reconstruction, models: Path, cluster: Any, workers: Any
) -> Iterator[Columns]:
    """`event_angles` of all files, a bounded batch at a time, with each row's `file` number."""
    card, foreign = {}, set()
    if settings.method != "analytic":
        card = store.read_card(check_reconstruction(settings, models))
    for source in sources:
        source.require_detector()
        if warning := foreign_energy(card, source.metadata.get("collision_energy")):
            foreign.add(source.path)
            console.print(f"{source.path}: {warning}")
    has_truth = any(source.has_truth for source in sources)
    size = max(SAMPLES_PER_BATCH // settings.samples, 1000)
    plan: list[tuple[Source, Ranges]] = [(x, x.ranges(size) or [(0, 0)]) for x in sources]
    numbers = [number for number, (_, ranges) in enumerate(plan) for _ in ranges]
    batches = _computed(plan, (settings, models.resolve()), cluster, workers)
    for columns, number in zip(
        progress(batches, "reconstruct", len(numbers)), numbers, strict=True
    ):
        if not has_truth:
            del columns["i3_truth"]
        if sources[number].path in foreign:
            columns["out_of_range"] = np.ones(len(columns["entry"]), bool)
        yield {"file": np.full(len(columns["entry"]), number, np.int32), **columns}


def reconstruct(
    events: ak.Array | Sequence[Source],
    models: Path | str,
    *,
    cluster: "Cluster" = None,
    workers: int | None = None,
    **settings: Any,
) -> ak.Array:
    """Helicity angles and I3 of the preselected `events`, with each one's `entry`.

    `events` are files from `open_files`, or an array. That has the record's `lepton_*` and `met_*`
    fields, or else vectors in `leptons` (with `pdgId`) and `met`. `models` is a folder from
    training, or 'bundled'. `settings` are those of `reconstruction` in a configuration. Many events
    in files go to `cluster`, or to a local one of `workers`.
    """
    folder = store.BUNDLED_MODELS if models == "bundled" else Path(models)
    chosen = validate(Reconstruction, settings, "reconstruct")
    if isinstance(events, ak.Array):
        return ak.Array(event_angles(as_record(events), chosen, folder))
    return ak.concatenate(list(map(ak.Array, _batches(events, chosen, folder, cluster, workers))))


@dataclass(frozen=True)
class Written:
    """What `write_angles` did."""

    events: int
    rows: int
    out_of_range: int


def write_angles(
    sources: Sequence[Source],
    output: Path,
    settings: Reconstruction,
    models: Path,
    *,
    cluster: "Cluster" = None,
    workers: int | None = None,
) -> Written:
    """Stream the angles of all files into one Parquet file."""
    if str(output.resolve()) in (source.path for source in sources):
        raise HwwbellError(f"{output}: is an input, and would be overwritten")
    header = {
        "format_version": FORMAT_VERSION,
        "files": [str(source.path) for source in sources],
        "reconstruction": settings.model_dump(),
    }
    rows = beyond = 0
    with atomic(output) as scratch, ExitStack() as stack:
        writer = None
        for columns in _batches(sources, settings, models, cluster, workers):
            table = pa.table(columns, metadata={"hwwbell": json.dumps(header)})
            writer = writer or stack.enter_context(
                pq.ParquetWriter(scratch, table.schema, use_dictionary=False)
            )
            writer.write_table(table)
            rows, beyond = rows + len(table), beyond + int(np.sum(columns.get("out_of_range", 0)))
    return Written(sum(source.events for source in sources), rows, beyond)
