"""Helicity angles and I3 for the events of any file, apart from any fit."""

import json
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import awkward as ak
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from hwwbell.analysis.progress import progress
from hwwbell.errors import HwwbellError
from hwwbell.files import atomic
from hwwbell.models import store
from hwwbell.models.cards import check_reconstruction, out_of_range, refuse_if_many
from hwwbell.models.reconstruction import reconstruct_angles
from hwwbell.models.settings import PAPER_SIGNAL_REGION, Reconstruction
from hwwbell.physics.arrays import Columns
from hwwbell.physics.cglmp import event_i3
from hwwbell.physics.cuts import Preselection, passes
from hwwbell.physics.frames import polar_angles
from hwwbell.samples import record
from hwwbell.samples.checks import check_events
from hwwbell.samples.sources import Source
from hwwbell.settings import validate

__all__ = ["Written", "event_angles", "reconstruct", "write_angles"]

SAMPLES_PER_BATCH = 100_000


def event_angles(
    events: ak.Array, settings: Reconstruction, models: Path, first: int = 0
) -> Columns:
    """A row for each preselected event of the record `events`, whose entries start at `first`."""
    check_events(events, first)
    selected = Preselection().apply(record.detector(events))
    dileptons, events = selected.events, events[selected.mask]
    columns = {
        "entry": first + np.flatnonzero(selected.mask),
        "event_id": record.flat(events["event_id"]),
        "weight": record.flat(events["weight"]),
        "signal_region": passes(dileptons, PAPER_SIGNAL_REGION),
    }
    if settings.method != "analytic":
        card = store.read_card(check_reconstruction(settings, models))
        columns["out_of_range"] = refuse_if_many(out_of_range(dileptons, card), settings.method)
    angles = reconstruct_angles(dileptons, columns["event_id"], settings, models)
    for charge, unit in (("plus", angles.plus[0]), ("minus", angles.minus[0])):
        columns[f"cos_theta_{charge}"], columns[f"phi_{charge}"] = polar_angles(unit)
    i3, truth = angles.i3, record.true_decay(events)
    columns["i3"] = i3[0]
    if settings.samples > 1:
        columns["i3_mean"], columns["i3_std"] = i3.mean(axis=0), i3.std(axis=0, ddof=1)
    if angles.solved is not None:
        columns["solved"] = angles.solved
    return columns | {"i3_truth": event_i3(truth.plus, truth.minus)}


def reconstruct(events: ak.Array, models: Path | str, **settings: Any) -> ak.Array:
    """Helicity angles and I3 of the preselected `events`, with each one's `entry`.

    `events` needs the record's `lepton_*` and `met_*` fields, and may have the rest. `models` is a
    folder from training, or 'bundled'. `settings` are those of `reconstruction` in a configuration.
    """
    needed = [name for name in record.FIELDS if name.startswith(("lepton_", "met_"))]
    if missing := [name for name in needed if name not in events.fields]:
        raise HwwbellError(f"the events lack {', '.join(missing)}")
    fields = {"event_id": np.arange(len(events)), "weight": np.ones(len(events))}
    fields |= {
        x: record.flat(events[x])
        for x in events.fields
        if x in record.FIELDS and events[x].ndim == 1
    }
    leptons = {x: record.flat(events[f"lepton_{x}"]) for x in ("pt", "eta", "phi", "pdg")}
    leptons["event"] = np.repeat(np.arange(len(events)), ak.num(events["lepton_pt"]))
    whole = record.assemble(leptons, record.no_jets(), fields)
    folder = store.BUNDLED_MODELS if models == "bundled" else Path(models)
    return ak.Array(event_angles(whole, validate(Reconstruction, settings, "reconstruct"), folder))


@dataclass(frozen=True)
class Written:
    """What `write_angles` did."""

    events: int
    rows: int
    out_of_range: int


def write_angles(
    sources: Sequence[Source], output: Path, settings: Reconstruction, models: Path
) -> Written:
    """Stream `event_angles` of all files into one Parquet file, with each row's `file` number."""
    for source in sources:
        source.require_detector()
        if source.path == str(output.resolve()):
            raise HwwbellError(f"{output}: is an input, and would be overwritten")
    has_truth = any(source.has_truth for source in sources)
    size = max(SAMPLES_PER_BATCH // settings.samples, 1000)
    plan = [source.ranges(size) or [(0, 0)] for source in sources]
    batches = (
        (number, source, start, events)
        for number, (source, ranges) in enumerate(zip(sources, plan, strict=True))
        for (start, _), events in zip(ranges, source.stream(ranges), strict=True)
    )
    header = {
        "format_version": record.FORMAT_VERSION,
        "files": [str(source.path) for source in sources],
        "reconstruction": settings.model_dump(),
    }
    rows = beyond = 0
    with atomic(output) as scratch, ExitStack() as stack:
        writer = None
        for number, source, start, events in progress(batches, "reconstruct", sum(map(len, plan))):
            try:
                columns = event_angles(events, settings, models, start)
            except HwwbellError as error:
                raise HwwbellError(f"{source.path}: {error}") from error
            if not has_truth:
                del columns["i3_truth"]
            columns = {"file": np.full(len(columns["entry"]), number, np.int32), **columns}
            table = pa.table(columns, metadata={"hwwbell": json.dumps(header)})
            writer = writer or stack.enter_context(
                pq.ParquetWriter(scratch, table.schema, use_dictionary=False)
            )
            writer.write_table(table)
            rows, beyond = rows + len(table), beyond + int(np.sum(columns.get("out_of_range", 0)))
    return Written(sum(source.events for source in sources), rows, beyond)
